"""What the learners share: scikit-learn's conventions, and a count of each class."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.intp]


class Learner(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """What it has learned is in attributes that end in `_`: arrays and numbers, so it needs no pickle.

    `classes_` has the classes, and `counts_` their examples so far. One with none is never predicted.
    """

    classes_: NDArray[Any]
    counts_: NDArray[np.int64]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn from one period."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from one more period.

        The first call's `classes`, or else its `y`, names the classes. Only `add_classes` brings others.
        """
        is_first = not hasattr(self, "classes_")
        vectors, labels = validate_data(self, X, y, dtype=np.float64, reset=is_first)
        if labels.dtype.kind not in "iuU":  # For those it would only warn of classes with one example.
            check_classification_targets(labels)
        known = np.unique(labels if classes is None else classes) if is_first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError("`classes` differs from that of the first call to partial_fit.")
        if (unknown := np.setdiff1d(labels, known)).size:
            raise ValueError(f"y holds {unknown[:5].tolist()}, which the first call's `classes` did not.")
        if is_first:
            self._start(len(known), vectors.shape[1])
            self.classes_, self.counts_ = known, np.zeros(len(known), np.int64)
        codes = np.searchsorted(known, labels)
        self._learn(vectors, codes)
        self.counts_ = self.counts_ + np.bincount(codes, minlength=len(known))
        return self

    def add_classes(self, classes: ArrayLike) -> Self:
        """Make room for classes that a later `partial_fit` brings. No prediction changes until then."""
        check_is_fitted(self)
        new = np.setdiff1d(classes, self.classes_)
        if new.size:
            self._insert_classes(np.searchsorted(self.classes_, new))
            self.classes_ = np.union1d(self.classes_, new)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class, (n, k); for two classes, the second's lead, (n,)."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.class_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @property
    def stored_parameters(self) -> int:
        """The numbers that it must keep to go on learning, counted as in the thesis's Table 4.3."""
        check_is_fitted(self)
        return self._stored()

    def class_scores(self, X: ArrayLike) -> Floats:
        """Return a score for each class, as (n, k) also for two classes. The highest is predicted."""
        check_is_fitted(self)
        scores = self._scores(validate_data(self, X, dtype=np.float64, reset=False))
        return np.where(self.counts_ > 0, scores, np.finfo(np.float32).min)

    def _insert_classes(self, before: Codes) -> None:
        """Insert an empty class before each of these, in every array that has an entry for each class."""
        self.counts_ = np.insert(self.counts_, before, 0)

    @abstractmethod
    def _start(self, n_classes: int, n_features: int) -> None:
        """Check the settings, and make the empty state."""

    @abstractmethod
    def _learn(self, X: Floats, y: Codes) -> None:
        """`counts_` is still that of the periods before."""

    @abstractmethod
    def _scores(self, X: Floats) -> Floats: ...

    @abstractmethod
    def _stored(self) -> int: ...


def updated_means(means: Floats, counts: NDArray[np.int64], X: Floats, y: Codes) -> Floats:
    sums = means * counts[:, None]
    np.add.at(sums, y, X)
    return np.asarray(sums / np.maximum(1, counts + np.bincount(y, minlength=len(counts)))[:, None])


def check_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} should be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} should be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
        raise ValueError(f"{name} should be a number above 0, not {value!r}.")
