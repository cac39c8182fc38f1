"""RanPAC (McDonnell et al., 2023): ridge regression on a wide random projection."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils import check_random_state

from vct107_bench.learners import _device
from vct107_bench.learners._base import Codes, Floats, Learner, check_count, check_positive
from vct107_bench.learners._device import Array, Cpu
from vct107_bench.learners._ridge import best_ridge, solve

_ROWS_AT_ONCE = 2048


class RanPAC(Learner):
    """With h = relu(x W), it sums G = H'H and C = H'Y over all periods, and scores by h (G + ridge I)^-1 C.

    W is standard normal, (d, `n_projections`). With `ridge=None`, each period chooses `ridge_` anew from 1e-8
    to 1e8, by the squared error on a fifth of that period's own examples, as published.
    With `balanced`, a period's classes weigh the same in those sums; as published, its examples do.

    While it has seen fewer examples than projections, it keeps H and Y instead of G and C. They are smaller,
    and give the same scores through the dual form. `stored_parameters` counts W, G and C throughout.
    """

    def __init__(
        self,
        n_projections: int = 10_000,
        *,
        ridge: float | None = None,
        balanced: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.n_projections = n_projections
        self.ridge = ridge
        self.balanced = balanced
        self.random_state = random_state
        self.device = device

    def _start(self, n_classes: int, n_features: int) -> None:
        check_count("n_projections", self.n_projections, 1)
        if self.ridge is not None:
            check_positive("ridge", self.ridge)
        random = check_random_state(self.random_state)
        self.projection_ = random.standard_normal((n_features, self.n_projections)).astype(np.float32)
        self.hidden_: Floats = np.empty((0, self.n_projections))
        self.targets_: Floats = np.empty((0, n_classes))
        self.ridge_ = 1.0

    def _insert_classes(self, before: Codes) -> None:
        super()._insert_classes(before)
        for name in ("targets_", "sums_", "coef_"):
            if hasattr(self, name):
                setattr(self, name, np.insert(getattr(self, name), before, 0, axis=1))

    def _learn(self, X: Floats, y: Codes) -> None:
        device, targets = (
            _device.on(self.device, len(X) ** 2 * self.n_projections),
            np.eye(len(self.classes_))[y],
        )
        if self.balanced:  # Since relu(a x) = a relu(x), scaling the rows gives weighted least squares.
            counts = np.bincount(y)
            scale = np.sqrt(len(y) / np.count_nonzero(counts) / counts[y])[:, None]
            X, targets = scale * X, scale * targets
        order = check_random_state(self.random_state).permutation(len(X))
        # Under five examples, the last choice stands.
        searches, self.ridge_ = self.ridge is None and len(X) >= 5, float(self.ridge or self.ridge_)
        fitted, held = np.split(order, [int(0.8 * len(X)) if searches else len(X)])
        if len(fitted) >= self.n_projections:
            gram, sums = self._sums(device, X[fitted], targets[fitted])
            if searches:
                hidden, wanted = self._hidden(device, X[held]), device.put(targets[held])
                self.ridge_ = best_ridge(device, gram, sums, hidden, wanted)
                device.add_gram(gram, hidden)
                sums += hidden.T @ wanted
            self._add_sums(device, gram, sums)
            return
        hidden, wanted, n = self._hidden(device, X[order]), device.put(targets[order]), len(fitted)
        if searches:
            products = hidden[:n] @ hidden[:n].T, wanted[:n], hidden[n:] @ hidden[:n].T, wanted[n:]
            self.ridge_ = best_ridge(device, *products)
        if hasattr(self, "gram_") or len(self.hidden_) + len(X) >= self.n_projections:
            self._add_sums(device, hidden.T @ hidden, hidden.T @ wanted)
            return
        self.hidden_ = np.concatenate([self.hidden_, device.get(hidden)])
        self.targets_ = np.concatenate([self.targets_, targets[order]])
        hidden, wanted = device.put(self.hidden_), device.put(self.targets_)
        self.coef_: Floats = device.get(hidden.T @ solve(device, hidden @ hidden.T, self.ridge_, wanted))

    def _sums(self, device: Cpu, X: Floats, targets: Floats) -> tuple[Array, Array]:
        """H'H, of which only the lower triangle counts, and H'Y."""
        gram, sums = (
            device.put(np.zeros((self.n_projections, n))) for n in (self.n_projections, targets.shape[1])
        )
        for rows in _blocks(len(X)):
            hidden = self._hidden(device, X[rows])
            device.add_gram(gram, hidden)
            sums += hidden.T @ device.put(targets[rows])
        return gram, sums

    def _add_sums(self, device: Cpu, gram: Array, sums: Array) -> None:
        if hasattr(self, "gram_"):
            gram += device.put(self.gram_)
            sums += device.put(self.sums_)
        else:
            if len(self.hidden_):
                device.add_gram(gram, device.put(self.hidden_))
                sums += device.put(self.hidden_.T @ self.targets_)
            del self.hidden_, self.targets_
        self.gram_: Floats = device.get(gram)
        self.sums_: Floats = device.get(sums)
        self.coef_ = device.get(solve(device, gram, self.ridge_, sums))

    def _hidden(self, device: Cpu, X: Floats) -> Array:
        hidden = device.put(X) @ device.put(self.projection_.astype(np.float64))
        return device.xp.clip(hidden, 0, None, out=hidden)

    def _scores(self, X: Floats) -> Floats:
        device = _device.on(self.device, X.size * self.n_projections)
        coef = device.put(self.coef_)
        return np.concatenate([device.get(self._hidden(device, X[rows]) @ coef) for rows in _blocks(len(X))])

    def _stored(self) -> int:
        return int(self.projection_.size + len(self.coef_) ** 2 + self.coef_.size)


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE))
