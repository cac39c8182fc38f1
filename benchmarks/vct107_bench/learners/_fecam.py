"""FeCAM (Goswami et al., 2023), as its authors run it on ViT features."""

from typing import Literal

import numpy as np
from sklearn.preprocessing import normalize

from vct107_bench.learners import _device
from vct107_bench.learners._base import Codes, Floats, Learner, check_choice, check_positive, updated_means
from vct107_bench.learners._device import Array, Cpu


class FeCAM(Learner):
    """Predicts the class with the least Mahalanobis distance, on unit vectors.

    A covariance S is shrunk to S + `shrinkage` * mean(diag S) * I, and scaled to a unit diagonal. There is no
    Tukey transform, which signed features do not allow. Without any spread, as with one example, it is I.

    `covariance`: "per_class" is the thesis's FeCAM-n. "shared" is FeCAM-1, the covariance of all vectors;
    "within" shares that of the vectors less their class's mean.
    `update`: "pooled" equals learning all periods at once. "published", for "per_class", averages a class's
    old matrix with its new period's, so later periods weigh more.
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

    def _start(self, n_classes: int, n_features: int) -> None:
        check_choice("covariance", self.covariance, "per_class", "shared", "within")
        check_choice("update", self.update, "pooled", *["published"] * (self.covariance == "per_class"))
        check_positive("shrinkage", self.shrinkage)
        self.means_: Floats = np.zeros((n_classes, n_features))
        # Sums of squares about the class means, or the averaged covariances. A factor changes no correlation.
        self.scatters_ = np.zeros(
            (n_classes if self.covariance == "per_class" else 1, n_features, n_features)
        )

    def _insert_classes(self, before: Codes) -> None:
        super()._insert_classes(before)
        self.means_ = np.insert(self.means_, before, 0, axis=0)
        if self.covariance == "per_class":
            self.scatters_ = np.insert(self.scatters_, before, 0, axis=0)

    def _learn(self, X: Floats, y: Codes) -> None:
        X = normalize(X)
        for code in np.unique(y):
            new, before = X[y == code], self.counts_[code]
            centred, moved = new - new.mean(axis=0), new.mean(axis=0) - self.means_[code]
            scatter = self.scatters_[code if self.covariance == "per_class" else 0]
            if self.update == "published":
                scatter += centred.T @ centred / max(1, len(new) - 1)
                scatter /= 2 if before else 1
            else:
                scatter += centred.T @ centred + np.outer(moved, moved) * before * len(new) / (
                    before + len(new)
                )
        self.means_ = updated_means(self.means_, self.counts_, X, y)

    def _scores(self, X: Floats) -> Floats:
        X, device = normalize(X), _device.on(self.device, len(X) * self.scatters_.size)
        if self.covariance == "per_class":
            rows, pairs = device.put(X), zip(self.scatters_, device.put(self.means_), strict=True)
            whitened = (self._whiten(device, scatter, rows - mean) for scatter, mean in pairs)
            return -np.stack([device.get(device.xp.einsum("nd,nd->n", w, w)) for w in whitened], axis=1)
        scatter = self.scatters_[0]
        if self.covariance == "shared":
            offsets = self.means_ - np.average(self.means_, axis=0, weights=self.counts_)
            scatter = scatter + (offsets.T * self.counts_) @ offsets
        both = self._whiten(device, scatter, device.put(np.concatenate([X, self.means_])))
        white, means = np.split(device.get(both), [len(X)])
        return np.asarray(
            2 * white @ means.T - (means**2).sum(axis=1) - (white**2).sum(axis=1, keepdims=True)
        )

    def _whiten(self, device: Cpu, scatter: Floats, rows: Array) -> Array:
        if (variance := scatter.diagonal().mean()) < 1e-20:
            return rows
        shrunk = scatter + self.shrinkage * variance * np.eye(len(scatter))
        spreads = np.sqrt(shrunk.diagonal())
        return device.whiten(device.put(shrunk / np.outer(spreads, spreads)), rows)

    def _stored(self) -> int:
        return self.means_.size + self.scatters_.size
