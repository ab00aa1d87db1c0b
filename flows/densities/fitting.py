"""Class densities from labelled points. A fit does not depend on the rows' order, nor on a feature's unit or offset."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.densities.kde import KernelDensity
from flows.densities.mixture import GaussianMixture
from flows.errors import InputError
from flows.parameters import checked_array

MAX_COMPONENTS = 8
SEARCH_ROWS = 3000  # the number of components is searched on this many rows, and judged on all
STARTS = 3
THINNEST = 0.003  # no component is thinner than this share of its class, in any direction


def fit_classes(
    points: ArrayLike,
    labels: ArrayLike,
    density: Literal["mixture", "kde"] = "mixture",
    seed: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] = ("0", "1"),
) -> Classes:
    """Fit a density to each class of points (n, d), d ≤ 3, with labels 0 and 1. The priors are the classes' shares.

    "mixture" is the Gaussian mixture of at most 8 components with the least BIC; "kde" is a Gaussian kernel estimate
    with Scott's bandwidth. The names are for messages.
    """
    data, label = checked_array(points, "points"), np.asarray(labels)
    data = data[:, None] if data.ndim == 1 else data
    if data.ndim != 2 or not 1 <= data.shape[1] <= 3:
        raise InputError(f"the points must have shape (n, d) with 1 to 3 features, not {data.shape}")
    if label.shape != (len(data),) or not np.isin(label, (0, 1)).all():
        raise InputError("there must be one label for each point, either 0 or 1")
    if density not in ("mixture", "kde"):
        raise InputError(f'density must be "mixture" or "kde", not {density!r}')
    names = feature_names or [f"feature {column + 1}" for column in range(data.shape[1])]
    order = np.lexsort(data.T[::-1])
    groups = [data[order[label[order] == index]] for index in (0, 1)]
    for rows, name in zip(groups, class_names, strict=True):
        _check_spread(rows, name, names)
    # Gaussians of half a step's deviation, one on each recorded value, add up to an almost even density.
    rounding = np.diag([(_step(column) / 2) ** 2 for column in data.T])
    first, second = (
        _mixture(rows, rounding, seed) if density == "mixture" else _kde(rows, rounding) for rows in groups
    )
    return Classes((len(groups[0]) / len(data), len(groups[1]) / len(data)), (first, second))


def _check_spread(rows: Floats, name: str, features: Sequence[str]) -> None:
    count, d = rows.shape
    if count < (least := max(3, d + 1)):
        raise InputError(f"class {name} has only {count} sample{'s' * (count != 1)}; a density needs at least {least}")
    for feature, column in zip(features, rows.T, strict=True):
        if np.ptp(column) <= 1e-13 * np.abs(column).max():
            raise InputError(
                f"{feature} is constant ({column[0]:g}) in class {name}, which so has no density; leave it out"
            )
        if not 1e-100 < np.ptp(column) < 1e100:
            raise InputError(f"{feature} spans {np.ptp(column):g}; change its unit to bring that within 1e±100")
    values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(rows.T)))
    if values[0] < 1e-6:
        tied = " and ".join(feature for feature, part in zip(features, vectors[:, 0], strict=True) if abs(part) > 0.01)
        raise InputError(f"{tied} are collinear in class {name}, which so has no density; leave one of them out")


def _step(column: Floats) -> float:
    """The step to which a feature was rounded; about the gap between neighbours if it was not."""
    gaps = np.diff(np.unique(column))
    return float(np.quantile(gaps[gaps > 1e-9 * np.ptp(column)], 0.25, method="lower"))


def _covariance(rows: Floats) -> Floats:
    return np.atleast_2d(np.cov(rows.T))


def _at_least_identity(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, 1)[..., None, :]) @ vectors.mT


def _kde(rows: Floats, rounding: Floats) -> Density:
    # Scott's rule: H = n^(−2/(d+4)) Σ
    bandwidth = len(rows) ** (-2 / (rows.shape[1] + 4)) * _covariance(rows)
    root = np.sqrt(rounding)
    units = np.outer(np.diagonal(root), np.diagonal(root))
    if np.linalg.eigvalsh(bandwidth / units)[0] < 1:
        bandwidth = _at_least_identity(bandwidth / units) * units
    starts = np.flatnonzero(np.append(True, np.diff(rows, axis=0).any(axis=1)))
    return KernelDensity(rows[starts], bandwidth, np.diff(starts, append=len(rows)))


def _mixture(rows: Floats, rounding: Floats, seed: int) -> Density:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture as Estimator

    count, d = rows.shape
    distinct = 1 + np.count_nonzero(np.diff(rows, axis=0).any(axis=1))
    # In coordinates where the least covariance allowed is the identity, scikit-learn's reg_covar = 1 enforces it.
    root = np.linalg.cholesky(rounding + max(1 / distinct, THINNEST**2) * _covariance(rows))
    centre = rows.mean(axis=0)
    data = (rows - centre) @ np.linalg.inv(root).T
    few = np.random.default_rng(seed).permutation(count)[:SEARCH_ROWS]
    # Rounded, so that a change of unit cannot break k-means' ties another way.
    standard = ((rows[few] - centre) / rows.std(axis=0)).round(6)
    parameters = (d + 1) * (d + 2) // 2

    def floored(model: Any) -> GaussianMixture:
        return GaussianMixture(model.weights_, model.means_, _at_least_identity(model.covariances_ - np.eye(d)))

    def bic(model: Any) -> float:
        if len(model.weights_) > 1 and model.weights_.min() * count < 2 * parameters:
            return np.inf  # a handful of rows in a line is chance
        return len(model.weights_) * parameters * np.log(count) - 2 * floored(model).log_density(data).sum()

    # One thread, so that the last digits do not depend on the machine's load or the number of ranks.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best = Estimator(1, reg_covar=1, init_params="random_from_data", random_state=seed).fit(data)
        least = bic(best)
        for size in range(2, min(MAX_COMPONENTS, distinct // (2 * parameters)) + 1):
            if size > best.n_components + 3:
                break
            for start in _starts(standard, data[few], size, seed):
                model = Estimator(size, reg_covar=1, **start).fit(data[few])
                if (score := bic(model)) < least - 1e-6:
                    best, least = model, score
        if best.n_components > 1:
            best.set_params(warm_start=True, tol=1e-6, max_iter=int(np.clip(600_000 // count, 2, 100))).fit(data)
    fit = floored(best)
    return GaussianMixture(fit.weights, centre + fit.means @ root.T, root @ fit.covariances @ root.T)


def _starts(standard: Floats, data: Floats, size: int, seed: int) -> list[dict[str, Floats]]:
    """First guesses from the distinct partitions that k-means finds among the standardized rows."""
    from sklearn.cluster import KMeans

    starts = {}
    for attempt in range(STARTS):
        parts = KMeans(size, n_init=1, random_state=(seed + attempt) % 2**32).fit_predict(standard)
        groups = [data[parts == part] for part in range(size)]
        if min(map(len, groups)) > 1:
            starts[tuple(sorted(map(len, groups)))] = {
                "weights_init": np.bincount(parts) / len(parts),
                "means_init": np.array([group.mean(axis=0) for group in groups]),
                "precisions_init": np.linalg.inv([_covariance(group) + np.eye(data.shape[1]) for group in groups]),
            }
    return list(starts.values())
