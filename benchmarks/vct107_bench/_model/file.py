"""A model's file: a NumPy archive of plain arrays and one JSON text. Opening it runs no code."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from vct107._encoder_spec import EncoderSpec, folder_revision
from vct107._errors import InputError, check_format_version
from vct107._files import replacing
from vct107_bench.learners._registry import LEARNERS, make_learner

if TYPE_CHECKING:
    from vct107._encoder import Encoder

FORMAT_VERSION = 1


class About(BaseModel):
    format_version: int = FORMAT_VERSION
    learner: str
    C: float | None
    seed: int
    labels: list[str]
    periods: list[str]  # Those learned, in order.
    encoder: EncoderSpec
    source: str  # The backbone's Hub name, or its folder.


class _Versioned(BaseModel):
    format_version: object = None


class Examples(NamedTuple):
    vectors: NDArray[np.float32]
    labels: NDArray[np.int64]
    owners: NDArray[np.str_]  # Hashes of their names, or "" for none.

    def then(self, more: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.vectors, more.vectors]),
            np.concatenate([self.labels, more.labels]),
            np.concatenate([self.owners, more.owners]),
        )

    def rows(self, chosen: NDArray[Any]) -> "Examples":
        return Examples(self.vectors[chosen], self.labels[chosen], self.owners[chosen])


@dataclass
class Model:
    about: About
    learner: Any
    reference: Examples  # The latest photos of each class, for `monitor` to compare with.

    @classmethod
    def read(cls, path: Path, device: str = "cpu") -> Self:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file of `vct107 fit`: only predict takes adapters.")
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                text = str(archive["about"])
                check_format_version(
                    path, _Versioned.model_validate_json(text).format_version, FORMAT_VERSION
                )
                about, arrays = About.model_validate_json(text), dict(archive)
            if about.learner not in LEARNERS:  # A file must not name code to import.
                raise InputError(f"{path} has the learner {about.learner!r}, which this vct107 lacks.")
            learner = make_learner(about.learner, about.seed, about.C, device)
            state = {
                name.removeprefix("learner."): array
                for name, array in arrays.items()
                if name.startswith("learner.")
            }
            vars(learner).update(
                {name: array if array.ndim else array.item() for name, array in state.items()}
            )
            model = cls(about, learner, Examples(*(arrays[f"reference.{name}"] for name in Examples._fields)))
            learner.predict(model.reference.vectors[:1])
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. `vct107 fit` makes a model."
            ) from error
        except InputError:
            raise
        except (zipfile.BadZipFile, ValidationError, AttributeError, LookupError, ValueError) as error:
            raise InputError(f"{path} is not a model that `vct107 fit` wrote, or is damaged.") from error
        return model

    def write(self, path: Path) -> None:
        arrays = {
            f"learner.{name}": value for name, value in vars(self.learner).items() if name.endswith("_")
        }
        arrays |= {f"reference.{name}": array for name, array in self.reference._asdict().items()}
        with replacing(path) as file:
            np.savez(file, about=self.about.model_dump_json(), allow_pickle=False, **arrays)

    def encoder(self, device: str, folder: Path | None = None) -> "Encoder":
        """Its backbone, at the revision that it learned from. `folder` is for one that has moved."""
        if self.about.encoder.is_precomputed:
            raise InputError(
                "The model learned precomputed embeddings, and has no backbone to embed images alike. "
                "`fit` and `monitor` take a workspace of such embeddings. For a model that reads images, "
                "fit a new one with --backbone NAME, on data that has them."
            )
        from vct107._encoder import Encoder

        source, spec = Path(folder or self.about.source), self.about.encoder
        is_local = folder is not None or source.is_absolute()
        if is_local and not (source.is_dir() and folder_revision(source) == spec.revision):
            raise InputError(
                f"The backbone {spec.model} is not in {source}, or has changed. "
                "Give its folder with --backbone."
            )
        return Encoder(str(source) if is_local else self.about.source, revision=spec.revision, device=device)
