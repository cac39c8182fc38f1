"""Distances between two samples of embeddings, for measuring distribution shift.

None of them is zero between two samples of one distribution, and each falls as the samples grow. So compare
only values from samples of the same size.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vct107.utils.errors import InputError

__all__ = ["NotConvergedWarning", "centroid", "energy", "frechet", "otdd", "sinkhorn"]

_Sample = NDArray[np.float64]
_Gaussian = tuple[_Sample, _Sample]  # The mean, and a factor F such that F'F is the covariance.
_MAX_OTDD_ROWS = 10_000
_MARGINAL_ERROR = 1e-3  # Relative. The error of the returned dual value is about its square.
_MOST_COST_OVER_REG = 200  # Up to this, the kernel exp(-cost / reg) and its scalings stay within float64.


class NotConvergedWarning(RuntimeWarning):
    """Warns that Sinkhorn's algorithm reached `max_iter`, so that the distance is only approximate.

    Examples
    --------
    >>> import warnings
    >>> from vct107_bench.distances import NotConvergedWarning, sinkhorn
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     distance = sinkhorn([0, 1, 5], [0, 4, 5], max_iter=1)
    >>> NotConvergedWarning in [warning.category for warning in caught]
    True
    """


def centroid(X: ArrayLike, Y: ArrayLike) -> float:
    """Return the Euclidean distance between the means of two samples.

    Parameters
    ----------
    X, Y : array-like of shapes (n, n_features) and (m, n_features)
        The samples. A 1-D array is a sample with one feature.

    Returns
    -------
    float
        The distance, in the units of the features.

    Examples
    --------
    >>> from vct107_bench.distances import centroid
    >>> centroid([[0, 0], [2, 0]], [[4, 4]])
    5.0
    """
    x, y = _check_samples(X, Y)
    return float(np.linalg.norm(x.mean(axis=0) - y.mean(axis=0)))


def frechet(X: ArrayLike, Y: ArrayLike) -> float:
    """Return the squared Fréchet distance between Gaussians fitted to two samples, as in FID.

    For the covariances A and B it is |mean X - mean Y|^2 + tr(A + B - 2 sqrt(A B)). The last trace is
    computed as a sum of singular values, which needs no matrix square root and is exact even with fewer
    rows than features.

    Parameters
    ----------
    X, Y : array-like of shapes (n, n_features) and (m, n_features)
        The samples. A 1-D array is a sample with one feature.

    Returns
    -------
    float
        The distance, in the squared units of the features.

    References
    ----------
    Dowson and Landau, "The Fréchet Distance between Multivariate Normal Distributions", Journal of
    Multivariate Analysis, 1982.

    Examples
    --------
    >>> from vct107_bench.distances import frechet
    >>> round(frechet([0, 1, 2], [3, 4, 5]), 6)  # The variances are equal, and the means 3 apart.
    9.0
    """
    x, y = _check_samples(X, Y)
    return _gaussian_frechet(_fit_gaussian(x), _fit_gaussian(y))


def energy(X: ArrayLike, Y: ArrayLike) -> float:
    """Return the energy distance between two samples: 2 E|x - y| - E|x - x'| - E|y - y'|.

    The means run over all pairs, including each row with itself.

    Parameters
    ----------
    X, Y : array-like of shapes (n, n_features) and (m, n_features)
        The samples. A 1-D array is a sample with one feature.

    Returns
    -------
    float
        The distance, in the units of the features.

    References
    ----------
    Székely and Rizzo, "Energy Statistics: A Class of Statistics Based on Distances", Journal of Statistical
    Planning and Inference, 2013.

    Examples
    --------
    >>> from vct107_bench.distances import energy
    >>> energy([0, 2], [4, 6])
    6.0
    """
    x, y = _check_samples(X, Y)
    across, within_x, within_y = (
        np.sqrt(_squared_distances(a, b)).mean() for a, b in ((x, y), (x, x), (y, y))
    )
    return max(0.0, float(2 * across - within_x - within_y))


def sinkhorn(X: ArrayLike, Y: ArrayLike, *, reg: float | None = None, max_iter: int = 2000) -> float:
    """Return the debiased Sinkhorn divergence between two samples, for the cost |x - y|^2.

    It is OT(X, Y) - (OT(X, X) + OT(Y, Y)) / 2, where OT is the least sum of a transport plan's cost and
    `reg` times its KL divergence from independence. As `reg` falls, it tends to the squared Wasserstein
    distance.

    Parameters
    ----------
    X, Y : array-like of shapes (n, n_features) and (m, n_features)
        The samples. A 1-D array is a sample with one feature.
    reg : float, optional
        The strength of the entropic regularisation. By default, a tenth of the mean cost within the samples.
    max_iter : int, default=2000
        The limit on Sinkhorn iterations. `NotConvergedWarning` is issued if they are too few.

    Returns
    -------
    float
        The divergence, in the squared units of the features.

    References
    ----------
    Cuturi, "Sinkhorn Distances: Lightspeed Computation of Optimal Transport", NeurIPS 2013.

    Feydy et al., "Interpolating between Optimal Transport and MMD using Sinkhorn Divergences".

    Examples
    --------
    >>> from vct107_bench.distances import sinkhorn
    >>> round(sinkhorn([0, 1], [3, 4]), 2)  # Every point moves by 3.
    9.0
    """
    x, y = _check_samples(X, Y)
    # Translating a sample adds exactly the squared shift, and centred samples converge sooner.
    mean_x, mean_y = x.mean(axis=0), y.mean(axis=0)
    x, y, squared_shift = x - mean_x, y - mean_y, float(((mean_x - mean_y) ** 2).sum())
    costs = _squared_distances(x, y), _squared_distances(x, x), _squared_distances(y, y)
    return max(0.0, squared_shift + _sinkhorn_divergence(costs, reg, max_iter))


def otdd(
    X: ArrayLike,
    x_labels: ArrayLike,
    Y: ArrayLike,
    y_labels: ArrayLike,
    *,
    reg: float | None = None,
    max_iter: int = 2000,
) -> float:
    """Return the optimal transport dataset distance (OTDD) between two labelled samples.

    It is the divergence of `sinkhorn` for the cost (|x - y|^2 + W^2) / 2, where W^2 is `frechet` between the
    class of x and the class of y. So the names of the labels do not matter, and the samples need share none.

    Parameters
    ----------
    X, Y : array-like of shapes (n, n_features) and (m, n_features)
        The samples, of at most 10,000 rows each.
    x_labels, y_labels : array-like of shapes (n,) and (m,)
        Their labels.
    reg : float, optional
        The strength of the entropic regularisation. By default, a tenth of the mean cost within the samples.
        The paper uses 0.1.
    max_iter : int, default=2000
        The limit on Sinkhorn iterations. `NotConvergedWarning` is issued if they are too few.

    Returns
    -------
    float
        The distance, in the squared units of the features: no square root is taken.

    References
    ----------
    Alvarez-Melis and Fusi, "Geometric Dataset Distances via Optimal Transport", NeurIPS 2020.

    Examples
    --------
    >>> from vct107_bench.distances import otdd
    >>> X = [0, 1, 8, 9]
    >>> round(otdd(X, ["a", "a", "b", "b"], X, [1, 1, 0, 0]), 2)  # Only the labels' names differ.
    0.0
    """
    x, y = _check_samples(X, Y)
    if max(len(x), len(y)) > _MAX_OTDD_ROWS:
        raise InputError(f"otdd takes at most {_MAX_OTDD_ROWS:,} embeddings a side. Draw a sample.")
    a, b = _LabelledSample.of(x, x_labels), _LabelledSample.of(y, y_labels)
    costs = a.costs_to(b), a.costs_to(a), b.costs_to(b)
    return max(0.0, _sinkhorn_divergence(costs, reg, max_iter))


class _LabelledSample(NamedTuple):
    """A sample with the class index of each row, and a Gaussian fitted to each class."""

    embeddings: _Sample
    codes: NDArray[np.intp]
    classes: list[_Gaussian]

    @classmethod
    def of(cls, embeddings: _Sample, labels: ArrayLike) -> "_LabelledSample":
        if np.shape(labels) != (len(embeddings),):
            raise InputError(
                f"{len(embeddings):,} embeddings need as many labels, not an array of {np.shape(labels)}."
            )
        codes = np.unique(np.asarray(labels), return_inverse=True)[1]
        return cls(
            embeddings, codes, [_fit_gaussian(embeddings[codes == code]) for code in range(codes.max() + 1)]
        )

    def costs_to(self, other: "_LabelledSample") -> _Sample:
        """Return OTDD's ground cost between each of its rows and each of `other`'s."""
        classes = np.array([[_gaussian_frechet(a, b) for b in other.classes] for a in self.classes])
        return np.asarray(
            (_squared_distances(self.embeddings, other.embeddings) + classes[np.ix_(self.codes, other.codes)])
            / 2
        )


def _sinkhorn_divergence(costs: tuple[_Sample, _Sample, _Sample], reg: float | None, max_iter: int) -> float:
    """Return the Sinkhorn divergence from the cost matrices of (X, Y), (X, X) and (Y, Y)."""
    if reg is None:
        reg = float(costs[1].mean() + costs[2].mean()) / 20 or 1.0
    if not 0 < reg < np.inf or max_iter < 1:
        raise InputError("Sinkhorn needs a reg above 0, and a max_iter of at least 1.")
    problems = _transport(costs[0], reg, max_iter), *(_self_transport(c, reg, max_iter) for c in costs[1:])
    (across, within_x, within_y), errors = zip(*problems, strict=True)
    if max(errors) > _MARGINAL_ERROR:
        message = (
            f"Sinkhorn did not converge in {max_iter} iterations at reg={reg:.3g}. Raise one of the two."
        )
        warnings.warn(message, NotConvergedWarning, stacklevel=3)
    return float(across - (within_x + within_y) / 2)


def _transport(costs: _Sample, reg: float, max_iter: int) -> tuple[float, float]:
    """Solve entropic optimal transport, and return the dual value and the marginals' relative error."""
    if costs.max() > _MOST_COST_OVER_REG * reg:
        return _transport_in_logs(costs, reg, max_iter)
    kernel, (n, m) = np.exp(-costs / reg), costs.shape
    u = np.ones(n)
    for iteration in range(max_iter):  # These are POT's steps, without its checks, which take longer.
        v = 1 / (m * (u @ kernel))
        u = 1 / (n * (kernel @ v))
        if iteration % 10 == 0 or iteration == max_iter - 1:
            error = float(np.linalg.norm(v * (u @ kernel) - 1 / m) * np.sqrt(m))
            if error < _MARGINAL_ERROR:
                break
    return float(reg * (np.log(u).mean() + np.log(v).mean() + np.log(n * m))), error


def _transport_in_logs(costs: _Sample, reg: float, max_iter: int) -> tuple[float, float]:
    """Do as `_transport` does, many times more slowly, with a `reg` of any size."""
    from ot.bregman import sinkhorn_log  # POT imports torch, which takes seconds.

    a, b = (np.full(n, 1 / n) for n in costs.shape)
    size = np.linalg.norm(b)
    with np.errstate(over="ignore"):  # Its log also holds the potentials' exponentials, which are not used.
        plan, log = sinkhorn_log(
            a, b, costs, reg, numItermax=max_iter, stopThr=_MARGINAL_ERROR * size, log=True, warn=False
        )
    value = reg * (log["log_u"].mean() + log["log_v"].mean() + np.log(plan.size))
    return float(value), float(np.linalg.norm(plan.sum(axis=0) - b) / size)


def _self_transport(costs: _Sample, reg: float, max_iter: int) -> tuple[float, float]:
    """Do as `_transport` does, for a sample onto itself.

    There alternating updates take thousands of iterations, and averaged ones about ten. No row of the kernel
    can vanish, since its diagonal costs nothing.
    """
    kernel, potential = np.exp(-costs / reg) / len(costs), np.zeros(len(costs))
    np.fill_diagonal(kernel, 1 / len(costs))  # Whatever rounding left of that cost.
    for _ in range(max_iter):
        step = -np.log(kernel @ np.exp(potential)) - potential
        potential += step / 2
        if (error := float(np.abs(step).max())) <= _MARGINAL_ERROR:
            break
    return 2 * reg * float(potential.mean()), error


def _squared_distances(x: _Sample, y: _Sample) -> _Sample:
    """Return the squared Euclidean distance between each row of `x` and each row of `y`."""
    centre = x.mean(axis=0)  # Far from the origin, the expansion below would cancel badly.
    a = x - centre
    b = a if y is x else y - centre  # NumPy then computes only half of the product.
    squared_norms = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    costs = squared_norms - 2 * (a @ b.T)
    return np.where(costs > 1e-12 * squared_norms, costs, 0)


def _fit_gaussian(sample: _Sample) -> _Gaussian:
    """Fit a Gaussian, whose factor has at most min(n, d) rows. A single row has zero covariance."""
    factor = (sample - sample.mean(axis=0)) / np.sqrt(max(1, len(sample) - 1))
    if len(factor) > factor.shape[1]:
        factor = np.linalg.qr(factor, mode="r")
    return sample.mean(axis=0), np.asarray(factor)


def _gaussian_frechet(first: _Gaussian, second: _Gaussian) -> float:
    (mean_a, a), (mean_b, b) = first, second
    covariance_term = (a**2).sum() + (b**2).sum() - 2 * np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return max(0.0, float(((mean_a - mean_b) ** 2).sum() + covariance_term))


def _check_samples(X: ArrayLike, Y: ArrayLike) -> tuple[_Sample, _Sample]:
    """Validate two samples, and return them as 2-D arrays of float64."""
    x, y = (np.asarray(sample, dtype=np.float64) for sample in (X, Y))
    x, y = (sample[:, None] if sample.ndim == 1 else sample for sample in (x, y))
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or not (x.size and y.size):
        raise InputError(
            f"A distance needs samples of shapes (n, d) and (m, d), not {x.shape} and {y.shape}."
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("A sample holds NaN or infinity.")
    return x, y


Distance = Callable[[ArrayLike, ArrayLike], float]
DISTANCES: dict[str, Distance] = {
    "centroid": centroid,
    "fid": frechet,
    "energy": energy,
    "sinkhorn": sinkhorn,
}
