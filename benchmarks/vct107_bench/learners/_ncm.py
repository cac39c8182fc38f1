"""The nearest class mean."""

import numpy as np
from sklearn.preprocessing import normalize

from vct107_bench.learners._base import Codes, Floats, Learner, updated_means


class NCM(Learner):
    """Predicts the class whose running mean, `means_` (k, d), has the highest cosine to the vector."""

    def _start(self, n_classes: int, n_features: int) -> None:
        self.means_: Floats = np.zeros((n_classes, n_features))

    def _insert_classes(self, before: Codes) -> None:
        super()._insert_classes(before)
        self.means_ = np.insert(self.means_, before, 0, axis=0)

    def _learn(self, X: Floats, y: Codes) -> None:
        self.means_ = updated_means(self.means_, self.counts_, X, y)

    def _scores(self, X: Floats) -> Floats:
        return np.asarray(normalize(X) @ normalize(self.means_).T)

    def _stored(self) -> int:
        return self.means_.size
