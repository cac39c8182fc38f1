"""The release described in Croissant 1.0, the JSON-LD that dataset search engines and loaders read."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from vct107._periods import Unit, months_of, period_name
from vct107._release.index import COLUMNS, SPLITS, Release

_CR_TERMS = [
    "citeAs", "column", "equivalentProperty", "extract", "field", "fileObject", "fileProperty", "fileSet",
    "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField", "path", "recordSet",
    "references", "regex", "repeated", "replace", "samplingRate", "separator", "source", "subField",
    "transform",
]  # fmt: skip
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _CR_TERMS},
}
_PARQUET = "application/x-parquet"


def describe(release: Release, description: str | None, sha256_of: Mapping[str, str]) -> dict[str, Any]:
    """A record set for each split, and one that names the labels."""
    splits = [split for split in SPLITS if any(file.split == split for file in release.files)]
    files = [
        {"@type": "cr:FileObject", "@id": path, "name": path, "contentUrl": path}
        | {"encodingFormat": _PARQUET, "sha256": sha256}
        for path, sha256 in sha256_of.items()
    ]
    file_sets = [
        {"@type": "cr:FileSet", "@id": f"{split}-files", "name": f"{split}-files", "encodingFormat": _PARQUET}
        | {"includes": f"data/*-{split}-*.parquet"}
        for split in splits
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": release.name,
        "description": description or "Dated, labelled photos, for measuring how image classifiers age.",
        "identifier": release.id,
        "license": "Each photo keeps its own licence, which the column license names.",
        "temporalCoverage": _coverage(release.periods),
        "distribution": [*files, *file_sets],
        "recordSet": [_labels(release), *(_photos(split, release) for split in splits)],
    }


def _coverage(periods: list[str]) -> str:
    """Return an ISO 8601 interval: of years where they are whole, and else of months."""
    first, last = months_of(periods[0])[0], months_of(periods[-1])[-1]
    unit: Unit = "year" if (first % 12, last % 12) == (0, 11) else "month"
    return "/".join(period_name(range(month, month + 1), unit) for month in (first, last))


def _labels(release: Release) -> dict[str, Any]:
    return {
        "@type": "cr:RecordSet",
        "@id": "labels",
        "name": "labels",
        "key": {"@id": "labels/number"},
        "field": [_field("labels", "number", "sc:Integer"), _field("labels", "name", "sc:Text")],
        "data": [{"labels/number": n, "labels/name": name} for n, name in enumerate(release.labels)],
    }


def _photos(split: str, release: Release) -> dict[str, Any]:
    fields = []
    for name, meaning in (COLUMNS | dict.fromkeys(release.columns, "A column of the source.")).items():
        field = _field(split, quote(name, safe=""), "sc:Integer" if name in {"label", "year"} else "sc:Text")
        source = {"fileSet": {"@id": f"{split}-files"}, "extract": {"column": name}}
        fields.append(field | {"description": meaning, "source": source})
    if release.pixels:
        source = {"fileSet": {"@id": f"{split}-files"}, "extract": {"column": "image"}}
        source["transform"] = {"jsonPath": "bytes"}
        fields.append(_field(split, "image", "sc:ImageObject") | {"source": source})
    return {"@type": "cr:RecordSet", "@id": split, "name": split, "field": fields}


def _field(record_set: str, name: str, data_type: str) -> dict[str, Any]:
    return {"@type": "cr:Field", "@id": f"{record_set}/{name}", "name": name, "dataType": data_type}
