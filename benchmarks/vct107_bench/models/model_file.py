"""A saved model and its file: a NumPy archive of plain arrays and one JSON text. Opening it runs no code."""

import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt

from vct107.encoder.spec import EncoderSpec
from vct107.maths.similarity import near_any
from vct107.utils.errors import InputError, check_format_version
from vct107.utils.files import replacing
from vct107.utils.periods import MONTH_OR_YEAR
from vct107_bench.learners import RanPAC
from vct107_bench.learners.registry import LEARNERS, make_learner
from vct107_bench.models import backbone_folders
from vct107_bench.models.archive import Archive
from vct107_bench.models.learned import LearnedImages, Mask

if TYPE_CHECKING:
    from vct107.encoder.model import Encoder

FORMAT_VERSION = 2

_MAX_METADATA_BYTES = 64_000_000  # At four bytes a letter, it holds 100,000 labels of 150 letters.
# The arrays of the reference, in the order of the fields of `Examples`.
_REFERENCE_ARRAYS = "reference.vectors", "reference.labels", "reference.owners"
# What zipfile and NumPy raise for damaged bytes, and a learner for arrays that do not fit together.
DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, SyntaxError),
    *(AttributeError, LookupError, TypeError, ValueError),
)


class ModelMetadata(BaseModel):
    """The JSON text of a model's file, which is stored as the array "about"."""

    format_version: int = FORMAT_VERSION
    learner: str
    C: float | None
    seed: int
    labels: list[str]
    periods: list[str]  # Those learned, in order.
    # The month up to which it has learned, since its last period may be unfinished.
    last_month: str | None = Field(None, pattern=MONTH_OR_YEAR)
    is_adapted: bool = False  # Whether `fit --chosen` gave it its present weights.
    unrecorded_periods: list[str] = []  # Those learned in format 1, of which it cannot tell every image.
    # The images of each label in the latest data, before any cap for each class. Format 1 has none.
    class_counts: dict[str, NonNegativeInt] = {}
    encoder: EncoderSpec
    source: str  # The backbone's Hub name, or its folder as `backbone_folders` saves it.


class _Versioned(BaseModel):
    format_version: object = None


class Examples(NamedTuple):
    """A batch of embeddings, with the class index and the owner of each."""

    embeddings: NDArray[np.float32]
    labels: NDArray[np.int64]
    owners: NDArray[np.str_]  # Hashes of their names, or "" for none.

    def concatenate(self, more: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.embeddings, more.embeddings]),
            np.concatenate([self.labels, more.labels]),
            np.concatenate([self.owners, more.owners]),
        )

    def take(self, rows: NDArray[Any]) -> "Examples":
        return Examples(self.embeddings[rows], self.labels[rows], self.owners[rows])


@dataclass
class SavedModel:
    """A learner on a frozen backbone, with all that is needed to update and to monitor it."""

    metadata: ModelMetadata
    learner: Any
    reference: Examples  # The latest images of each class, for `monitor` to compare with.
    learned: LearnedImages = field(default_factory=LearnedImages)
    directory: Path = Path()  # The folder of its file.

    @classmethod
    def read(cls, path: Path, device: str = "cpu") -> Self:
        """Open a model's file, and refuse one that is damaged or that `fit` did not write."""
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file of `vct107 fit`, or a new one.")
        try:
            file = path.open("rb")
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. `vct107 fit` makes a model."
            ) from error
        try:
            with file, zipfile.ZipFile(file) as members:
                return cls._from_archive(path, Archive(path, members), device)
        except InputError:
            raise
        except DAMAGE_ERRORS as error:
            raise InputError(
                f"{path} is not a model that `vct107 fit` wrote, or is damaged. "
                "Restore it from a copy, or fit a model under a new name."
            ) from error

    @classmethod
    def _from_archive(cls, path: Path, archive: Archive, device: str) -> Self:
        text = archive.read("about", _MAX_METADATA_BYTES).item()
        check_format_version(path, _Versioned.model_validate_json(text).format_version, FORMAT_VERSION)
        metadata = ModelMetadata.model_validate_json(text)
        if metadata.learner not in LEARNERS:  # A file must not name code to import.
            raise InputError(f"{path} has the learner {metadata.learner!r}, which this vct107 lacks.")
        state = archive.names - {"about", *_REFERENCE_ARRAYS}
        if metadata.format_version > 1:
            state.discard("learned")
        if state not in _possible_states(metadata.learner):
            raise ValueError("It has other arrays than its learner keeps.")
        learner = make_learner(metadata.learner, metadata.seed, metadata.C, device)
        for name in state:
            array = archive.read(name)
            setattr(learner, name.removeprefix("learner."), array if array.ndim else array.item())
        model = cls(metadata, learner, Examples(*map(archive.read, _REFERENCE_ARRAYS)), directory=path.parent)
        model._check_arrays()
        if metadata.format_version > 1:
            model.learned = LearnedImages(archive.read("learned").astype(np.uint64, casting="equiv"))
        else:
            model._upgrade_format_1()
        return model

    def _check_arrays(self) -> None:
        codes, reference = np.arange(len(self.metadata.labels)), self.reference
        self.learner.predict(reference.embeddings[:1])
        fits = np.array_equal(self.learner.classes_, codes) and self.learner.counts_.shape == codes.shape
        fits = fits and reference.labels.shape == reference.owners.shape == reference.embeddings.shape[:1]
        if not (fits and all(np.isin(labels, codes).all() for _, labels in self._kept_embeddings())):
            raise ValueError("Its arrays do not fit its labels.")

    def _upgrade_format_1(self) -> None:
        """Rebuild the record of learned images, which format 1 lacks, from the embeddings that it kept."""
        for embeddings, _ in self._kept_embeddings():
            self.learned.add_embeddings(embeddings)
        if max(len(labels) for _, labels in self._kept_embeddings()) < self.learner.counts_.sum():
            self.metadata.unrecorded_periods = [*self.metadata.periods]
        self.metadata.format_version = FORMAT_VERSION

    def _kept_embeddings(self) -> list[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        """Return the embeddings and labels of the reference, and of the learner's buffer if it has one."""
        kept = [(self.reference.embeddings, self.reference.labels)]
        if hasattr(self.learner, "buffer_"):
            kept.append((self.learner.buffer_, self.learner.buffer_codes_))
        return kept

    def keeps_copies(self, embeddings: NDArray[np.float32], codes: NDArray[np.int64], cosine: float) -> Mask:
        """Tell which embeddings are near copies of one that it keeps of the class in `codes`."""
        is_copy = np.zeros(len(embeddings), bool)
        for kept, labels in self._kept_embeddings():
            for code in np.intersect1d(codes, labels):
                is_copy[codes == code] |= near_any(embeddings[codes == code], kept[labels == code], cosine)
        return is_copy

    def write(self, path: Path) -> None:
        """Save the model, replacing the file in one step."""
        arrays = {f"learner.{name}": value for name, value in _state(self.learner).items()}
        arrays |= dict(zip(_REFERENCE_ARRAYS, self.reference, strict=True))
        arrays["learned"] = self.learned.hashes
        source = backbone_folders.as_saved(self.metadata.source, self.metadata.encoder.revision, path.parent)
        metadata = self.metadata.model_copy(update={"source": source})
        with replacing(path) as file:
            np.savez(file, about=metadata.model_dump_json(), allow_pickle=False, **arrays)

    def encoder(self, device: str, folder: Path | None = None) -> "Encoder":
        """Load the backbone at the revision that the model learned from, from `folder` if it has moved."""
        source, spec = self.backbone_source(folder), self.metadata.encoder
        from vct107.encoder.model import Encoder

        return Encoder(source, revision=spec.revision, device=device, pooling=spec.pooling)

    def backbone_source(self, folder: Path | None = None) -> str:
        """Return the backbone's Hub name or folder, which is `folder` if it has moved."""
        if self.metadata.encoder.is_precomputed:
            raise InputError(
                "The model learned precomputed embeddings, and has no backbone to embed images alike. "
                "`fit` and `monitor` take a workspace of such embeddings. For a model that reads images, "
                "fit a new one with --backbone NAME, on data that has them."
            )
        revision = self.metadata.encoder.revision
        return backbone_folders.find(self.metadata.source, revision, self.directory, folder)


def _state(learner: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(learner).items() if name.endswith("_")}


def _possible_states(learner: str) -> list[set[str]]:
    """Return the names of the arrays that such a learner saves, as seen on one that learned two examples."""
    samples = [make_learner(learner, 0)]
    if isinstance(samples[0], RanPAC):  # It keeps other arrays once its examples outnumber its projections.
        samples.append(RanPAC(n_projections=1))
    return [{f"learner.{name}" for name in _state(sample.fit(np.eye(2), [0, 1]))} for sample in samples]
