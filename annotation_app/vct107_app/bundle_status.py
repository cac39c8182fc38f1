"""Report on a bundle, or on a folder that bundles were imported into, for `vct107 status`."""

from collections import Counter
from pathlib import Path
from typing import Any

from vct107.utils.console import count, shell_word
from vct107_app.bundle import WorkBundle, read_bundle
from vct107_app.bundle_service import BundleService


def describe(path: Path) -> dict[str, Any]:
    """Return the counts by annotator under "bundle", the same in words, and the next command."""
    return _describe_folder(path) if path.is_dir() else _describe_file(path)


def _describe_file(path: Path) -> dict[str, Any]:
    bundle = read_bundle(path)
    if isinstance(bundle, WorkBundle):
        counts: dict[str, Any] = {"sheets_left": {bundle.annotator: len(bundle.screens)}, "verdicts": {}}
        note = f"Work on {bundle.name!r} for {bundle.annotator}: {count(len(bundle.screens), 'sheet')}."
        command = f"vct107 bundle import work {shell_word(path)}"
    else:
        verdicts = Counter(verdict.annotator for verdict in bundle.verdicts)
        counts = {"sheets_left": {}, "verdicts": dict(verdicts)}
        note = f"Verdicts on {bundle.name!r}: {', '.join(f'{n:,} by {who}' for who, n in verdicts.items())}."
        command = f"vct107 bundle import DIR {shell_word(path)}  # DIR is their workspace"
    return {"bundle": {"name": bundle.name} | counts, "notes": [note], "next": command}


def _describe_folder(folder: Path) -> dict[str, Any]:
    service = BundleService(folder)
    with service.log:
        verdicts = dict(service.log.query("SELECT annotator, count(*) FROM verdicts GROUP BY 1"))
        left = {name: 0 if service.has_lapsed(name) else len(service.left(name)) for name in service.roster}
        notes = [f"Work on {service.name!r}, imported from bundles."]
        notes += [
            f"{name}: {count(verdicts.get(name, 0), 'verdict')} given, {count(sheets, 'sheet')} left"
            for name, sheets in left.items()
        ]
        command = f"vct107 annotate {shell_word(folder)}"
        if left and not any(left.values()):
            step = service.next_step(service.roster[0])
            notes += [f"{step.heading}.", step.text]
            command = step.command or f"vct107 bundle import {shell_word(folder)} FILE  # a new bundle"
    counts = {"name": service.name, "sheets_left": left, "verdicts": verdicts}
    return {"bundle": counts, "notes": notes, "next": command}
