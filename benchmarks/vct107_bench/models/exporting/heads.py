"""A fitted learner as a torch module from embeddings to its scores."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import normalize

from vct107_bench.learners import NCM, FeCAM, Probe, RanPAC, StreamingLDA

NEVER = -1e30  # The score of a class that has had no example.


class LinearForm(NamedTuple):
    """The scores `weight @ x + bias`, where x is the embedding, perhaps scaled to unit length."""

    weight: NDArray[np.float64]
    bias: NDArray[np.float64]
    has_unit_length: bool


def linear_form(learner: Any) -> LinearForm | None:
    """Return the learner's scores as a linear map, or None if they are none.

    The map is read from its scores of the unit vectors and their opposites. A term that is the same for all
    classes, as FeCAM has with one covariance, is lost. It changes no probability.
    """
    has_one_covariance = isinstance(learner, FeCAM) and learner.covariance != "per_class"
    if not (has_one_covariance or isinstance(learner, Probe | NCM | StreamingLDA)):
        return None
    axes, is_learned = np.eye(learner.n_features_in_), learner.counts_ > 0
    plus, minus = (learner.class_scores(sign * axes) for sign in (1, -1))
    plus, minus = (scores - scores[:, is_learned].mean(axis=1, keepdims=True) for scores in (plus, minus))
    bias = np.where(is_learned, (plus + minus).mean(axis=0) / 2, NEVER)
    return LinearForm((plus - minus).T / 2, bias, not isinstance(learner, StreamingLDA))


def head_of(learner: Any) -> nn.Module:
    """Return a module whose outputs have the same softmax as the learner's scores."""
    if form := linear_form(learner):
        return _LinearHead(form)
    return _RanPACHead(learner) if isinstance(learner, RanPAC) else _MahalanobisHead(learner)


def _fixed(array: NDArray[Any]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array, dtype=torch.float32).contiguous(), requires_grad=False)


def _bias_against_unlearned(learner: Any) -> nn.Parameter:
    return _fixed(np.where(learner.counts_ > 0, 0, NEVER))


class _LinearHead(nn.Module):
    def __init__(self, form: LinearForm) -> None:
        super().__init__()
        self.weight, self.bias = _fixed(form.weight.T), _fixed(form.bias)
        self.has_unit_length = form.has_unit_length

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        return (normalize(embeddings) if self.has_unit_length else embeddings) @ self.weight + self.bias


class _RanPACHead(nn.Module):
    def __init__(self, learner: RanPAC) -> None:
        super().__init__()
        self.projection, self.weight = _fixed(learner.projection_), _fixed(learner.coef_)
        self.bias = _bias_against_unlearned(learner)

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        return (embeddings @ self.projection).relu() @ self.weight + self.bias


class _MahalanobisHead(nn.Module):
    """FeCAM with a covariance for each class."""

    def __init__(self, learner: FeCAM) -> None:
        super().__init__()
        self.means, self.whitening = _fixed(learner.means_[:, None]), _fixed(learner.whitening_matrices())
        self.bias = _bias_against_unlearned(learner)

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        whitened = (normalize(embeddings) - self.means) @ self.whitening  # (classes, images, features)
        return self.bias - whitened.square().sum(dim=2).T
