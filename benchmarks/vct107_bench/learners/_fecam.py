"""FeCAM (Goswami et al., 2023), as its authors run it on ViT features."""

from typing import Literal

import numpy as np
from sklearn.preprocessing import normalize

from vct107_bench.learners import _device
from vct107_bench.learners._base import Codes, Floats, Learner, check_choice, check_positive, updated_means
from vct107_bench.learners._device import Array, NumpyBackend


class FeCAM(Learner):
    """Mahalanobis nearest-class-mean classifier (FeCAM).

    Embeddings are scaled to unit length. A covariance S is shrunk to S + `shrinkage` * mean(diag S) * I and
    then scaled to a unit diagonal. Without any variance, as with one example, it is the identity. There is no
    Tukey transform, since embeddings can be negative.

    Parameters
    ----------
    covariance : {"per_class", "shared", "within"}, default="per_class"
        "per_class" keeps one matrix for each class (FeCAM-n in the thesis). "shared" keeps the covariance of
        all embeddings (FeCAM-1). "within" keeps the pooled within-class covariance.
    update : {"pooled", "published"}, default="pooled"
        "pooled" equals learning all periods at once. "published" averages a class's old matrix with that of
        its new period, so later periods weigh more. It needs `covariance="per_class"`.
    shrinkage : float, default=1.0
        What is added to the diagonal, as a multiple of the mean variance.
    device : str, default="cpu"
        Where to compute the scores: "cpu", "cuda", "cuda:N" or "auto".

    Attributes
    ----------
    classes_, counts_ : ndarray of shape (n_classes,)
        The labels, and the number of examples seen of each.
    means_ : ndarray of shape (n_classes, n_features)
        The class means of the unit-length embeddings.
    scatters_ : ndarray of shape (n_classes or 1, n_features, n_features)
        The scatter matrices about the class means, or the averaged covariances if `update="published"`.

    References
    ----------
    Goswami et al., "FeCAM: Exploiting the Heterogeneity of Class Distributions in Exemplar-Free Continual
    Learning", NeurIPS 2023.

    Examples
    --------
    >>> from vct107_bench.learners import FeCAM
    >>> X = [[1.0, 0.1], [1.0, 0.3], [0.1, 1.0], [0.3, 1.0]]
    >>> FeCAM().fit(X, ["car", "car", "bus", "bus"]).predict([[0.9, 0.2]]).tolist()
    ['car']
    """

    def __init__(
        self,
        covariance: Literal["per_class", "shared", "within"] = "per_class",
        *,
        update: Literal["pooled", "published"] = "pooled",
        shrinkage: float = 1.0,
        device: str = "cpu",
    ) -> None:
        self.covariance = covariance
        self.update = update
        self.shrinkage = shrinkage
        self.device = device

    def _initialise(self, n_classes: int, n_features: int) -> None:
        check_choice("covariance", self.covariance, "per_class", "shared", "within")
        if self.covariance == "per_class":
            check_choice("update", self.update, "pooled", "published")
        else:
            check_choice("update", self.update, "pooled")
        check_positive("shrinkage", self.shrinkage)
        self.means_: Floats = np.zeros((n_classes, n_features))
        # Scatters need no division by the counts, since `_whiten` scales them to a unit diagonal.
        n_matrices = n_classes if self.covariance == "per_class" else 1
        self.scatters_ = np.zeros((n_matrices, n_features, n_features))

    def _insert_classes(self, before: Codes) -> None:
        super()._insert_classes(before)
        self.means_ = np.insert(self.means_, before, 0, axis=0)
        if self.covariance == "per_class":
            self.scatters_ = np.insert(self.scatters_, before, 0, axis=0)

    def _learn(self, X: Floats, y: Codes) -> None:
        X = normalize(X)
        for code in np.unique(y):
            new = X[y == code]
            n_old, n_new = self.counts_[code], len(new)
            centred = new - new.mean(axis=0)
            scatter = self.scatters_[code if self.covariance == "per_class" else 0]
            if self.update == "published":
                scatter += centred.T @ centred / max(1, n_new - 1)
                if n_old:
                    scatter /= 2
            else:
                shift = new.mean(axis=0) - self.means_[code]
                scatter += centred.T @ centred + np.outer(shift, shift) * n_old * n_new / (n_old + n_new)
        self.means_ = updated_means(self.means_, self.counts_, X, y)

    def _scores(self, X: Floats) -> Floats:
        X = normalize(X)
        backend = _device.select_backend(self.device, len(X) * self.scatters_.size)
        if self.covariance == "per_class":
            rows, pairs = backend.put(X), zip(self.scatters_, backend.put(self.means_), strict=True)
            whitened = (self._whiten(backend, scatter, rows - mean) for scatter, mean in pairs)
            return -np.stack([backend.get(backend.xp.einsum("nd,nd->n", w, w)) for w in whitened], axis=1)
        scatter = self.scatters_[0]
        if self.covariance == "shared":  # The total scatter is that within plus that between the classes.
            offsets = self.means_ - np.average(self.means_, axis=0, weights=self.counts_)
            scatter = scatter + (offsets.T * self.counts_) @ offsets
        both = self._whiten(backend, scatter, backend.put(np.concatenate([X, self.means_])))
        queries, means = np.split(backend.get(both), [len(X)])
        return np.asarray(
            2 * queries @ means.T - (means**2).sum(axis=1) - (queries**2).sum(axis=1, keepdims=True)
        )

    def whitening_matrices(self) -> Floats:
        """Return a matrix W for each of `scatters_`. The squared distance of an offset z is |z W|^2."""
        identity = np.eye(self.means_.shape[1])
        return np.stack([self._whiten(NumpyBackend(), scatter, identity) for scatter in self.scatters_])

    def _whiten(self, backend: NumpyBackend, scatter: Floats, rows: Array) -> Array:
        """Whiten `rows` by the correlation matrix of the shrunk `scatter`."""
        variance = scatter.diagonal().mean()
        if variance < 1e-20:
            return rows
        shrunk = scatter + self.shrinkage * variance * np.eye(len(scatter))
        std = np.sqrt(shrunk.diagonal())
        return backend.whiten(backend.put(shrunk / np.outer(std, std)), rows)

    def _count_stored(self) -> int:
        return self.means_.size + self.scatters_.size
