"""Gaussian mixtures."""

import math

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats
from flows.compiling import compiled
from flows.densities.density import Density
from flows.densities.landmarks import Landmarks
from flows.errors import InputError
from flows.parameters import checked_array

REACH = 6.0
# A term this far below the largest, in the logarithm, does not change their sum in double precision.
NEGLIGIBLE = 38.0
FASTMATH = {"reassoc", "contract", "nsz"}


class GaussianMixture(Density):
    """Σₖ wₖ N(μₖ, Σₖ), from weights (m,), means (m, d) and covariances (m, d, d). The weights are normalised."""

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        self.weights = normalised(weights)
        self.means = checked_array(means, "means").copy()
        count = len(self.weights)
        if self.means.ndim != 2 or len(self.means) != count or not 1 <= self.means.shape[1] <= 3:
            raise InputError(f"the means must have shape ({count}, d) with d from 1 to 3, not {self.means.shape}")
        self.dimension = d = self.means.shape[1]
        matrices = checked_array(covariances, "covariances")
        if matrices.shape != (count, d, d):
            raise InputError(f"the covariances must have shape {(count, d, d)}, not {matrices.shape}")
        self.covariances = np.array([checked_covariance(matrix, d) for matrix in matrices])
        whitening = np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))
        # Column k: the log of each term's peak in the marginal density of the first k coordinates.
        factors = np.diagonal(whitening, axis1=1, axis2=2) / math.sqrt(2 * math.pi)
        self._log_peaks = np.cumsum(np.log(np.column_stack([self.weights, factors])), axis=1)
        # One row a term, padded with zeros to three dimensions: the mean, then the whitening's lower triangle.
        self._terms = np.zeros((count, 9))
        self._terms[:, :d] = self.means
        self._terms[:, 3 : 3 + d * (d + 1) // 2] = whitening[:, *np.tril_indices(d)]
        self._landmarks = Landmarks(self.means, self.covariances, np.full(count, REACH))

    def log_density(self, points: Floats) -> Floats:
        return _log_density(as_points(points), self._terms, self._log_peaks[:, -1].copy())

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return _log_density_and_gradient(as_points(points), self._terms, self._log_peaks[:, -1].copy())

    def cumulative(self, points: Floats) -> Floats:
        return _cumulative(as_points(points), self._terms, self._log_peaks[:, points.shape[1] - 1].copy())

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.means
        offsets = self.means - mean
        return mean, np.tensordot(self.weights, self.covariances, 1) + (self.weights * offsets.T) @ offsets

    def extent(self, log_level: float) -> Floats:
        # The sum is below the level where each of its m terms is below 1/m of it.
        excess = self._log_peaks[:, -1] + math.log(len(self.weights)) - log_level
        high = excess >= min(excess.max(), 0)
        radii = np.sqrt(2 * np.maximum(excess, 0)[:, None] * np.diagonal(self.covariances, axis1=1, axis2=2))
        return np.column_stack([(self.means - radii)[high].min(axis=0), (self.means + radii)[high].max(axis=0)])

    def landmarks(self) -> Landmarks:
        return self._landmarks

    def rescaled(self, centre: Floats, scale: float) -> "GaussianMixture":
        return GaussianMixture(self.weights, (self.means - centre) / scale, self.covariances / scale**2)

    def describe(self) -> dict[str, object]:
        terms = zip(self.weights.tolist(), self.means.tolist(), self.covariances.tolist(), strict=True)
        return {"gaussians": [{"weight": weight, "mean": mean, "cov": cov} for weight, mean, cov in terms]}


def as_points(points: Floats) -> Floats:
    """One array type for the kernels, so that each compiles once."""
    points = np.ascontiguousarray(points, dtype=np.float64)
    return points if points.flags.writeable else points.copy()


def normalised(weights: ArrayLike) -> Floats:
    """Positive weights that sum to 1. Those that already do keep their last digits, so that a run repeats exactly."""
    values = checked_array(weights, "weights").copy()
    if values.ndim != 1 or len(values) == 0 or values.min() <= 0:
        raise InputError("the weights must be a list of positive numbers")
    if values.max() <= 1 and abs(values.sum() - 1) < 1e-14:
        return values
    values /= values.max()
    return values / values.sum()


def checked_covariance(values: ArrayLike, dimension: int) -> Floats:
    """A symmetric positive definite matrix, judged whatever the units of its axes."""
    matrix = checked_array(values, "a covariance")
    if matrix.shape != (dimension, dimension):
        raise InputError(
            f"the covariance must be a {dimension} × {dimension} matrix, as the mean has length {dimension}"
        )
    if np.diagonal(matrix).min() <= 0:
        raise InputError(f"the covariance {matrix.tolist()} is not positive definite: a variance is not positive")
    deviations = np.sqrt(np.diagonal(matrix))
    correlation = matrix / deviations / deviations[:, None]
    if np.abs(correlation - correlation.T).max() > 1e-9:
        raise InputError(f"the covariance {matrix.tolist()} is not symmetric")
    if np.linalg.eigvalsh(correlation)[0] < 1e-13:
        raise InputError(f"the covariance {matrix.tolist()} is not positive definite")
    return (matrix + matrix.T) / 2


@compiled(fastmath=FASTMATH, inline="always")
def padded_point(points: Floats, i: int) -> tuple[float, float, float]:
    d = points.shape[1]
    return points[i, 0], points[i, 1] if d > 1 else 0.0, points[i, 2] if d > 2 else 0.0


@compiled(fastmath=FASTMATH, inline="always")
def _whitened(terms: Floats, k: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    x, y, z = x - terms[k, 0], y - terms[k, 1], z - terms[k, 2]
    return terms[k, 3] * x, terms[k, 4] * x + terms[k, 5] * y, terms[k, 6] * x + terms[k, 7] * y + terms[k, 8] * z


@compiled(fastmath=FASTMATH, inline="always")
def _fill_logs(logs: Floats, terms: Floats, log_peaks: Floats, x: float, y: float, z: float) -> float:
    """Write the logarithm of each term at a point, and return the largest."""
    top = -np.inf
    for k in range(len(terms)):
        u, v, w = _whitened(terms, k, x, y, z)
        logs[k] = log_peaks[k] - (u * u + v * v + w * w) / 2
        top = max(top, logs[k])
    return top


@compiled(fastmath=FASTMATH)
def _log_density(points: Floats, terms: Floats, log_peaks: Floats) -> Floats:
    result = np.empty(len(points))
    logs = np.empty(len(terms))
    for i in range(len(points)):
        x, y, z = padded_point(points, i)
        top = _fill_logs(logs, terms, log_peaks, x, y, z)
        total = 0.0
        for k in range(len(terms)):
            if logs[k] > top - NEGLIGIBLE:
                total += 1.0 if logs[k] == top else math.exp(logs[k] - top)
        result[i] = top + math.log(total) if total > 1 else top
    return result


@compiled(fastmath=FASTMATH)
def _log_density_and_gradient(points: Floats, terms: Floats, log_peaks: Floats) -> tuple[Floats, Floats]:
    result, gradient = np.empty(len(points)), np.empty(points.shape)
    logs = np.empty(len(terms))
    for i in range(len(points)):
        x, y, z = padded_point(points, i)
        top = _fill_logs(logs, terms, log_peaks, x, y, z)
        # ∇log ρ = −Σₖ shareₖ Wₖᵀ Wₖ (x − μₖ), with Wₖ the whitening
        total = gx = gy = gz = 0.0
        for k in range(len(terms)):
            if logs[k] >= top - NEGLIGIBLE and top > -np.inf:
                share = 1.0 if logs[k] == top else math.exp(logs[k] - top)
                u, v, w = _whitened(terms, k, x, y, z)
                total += share
                gx += share * (terms[k, 3] * u + terms[k, 4] * v + terms[k, 6] * w)
                gy += share * (terms[k, 5] * v + terms[k, 7] * w)
                gz += share * terms[k, 8] * w
        result[i] = top + math.log(total) if total > 1 else top
        factor = -1 / max(total, 1.0)
        gradient[i, 0] = factor * gx
        if points.shape[1] > 1:
            gradient[i, 1] = factor * gy
        if points.shape[1] > 2:
            gradient[i, 2] = factor * gz
    return result, gradient


@compiled(fastmath=FASTMATH)
def _cumulative(points: Floats, terms: Floats, log_peaks: Floats) -> Floats:
    """Σₖ wₖ N(x₁ … x_{j−1}) Φ(last whitened coordinate), for points with j coordinates."""
    result = np.zeros(len(points))
    j = points.shape[1]
    for i in range(len(points)):
        x, y, z = padded_point(points, i)
        for k in range(len(terms)):
            u, v, w = _whitened(terms, k, x, y, z)
            square, last = (0.0, u) if j == 1 else (u * u, v) if j == 2 else (u * u + v * v, w)
            if square < 1500 and last > -39:  # beyond these the term underflows
                share = 1.0 if last > 8.5 else math.erfc(-last * math.sqrt(0.5)) / 2
                result[i] += share * math.exp(log_peaks[k] - square / 2)
    return result
