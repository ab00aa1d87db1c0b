"""Gaussian kernel density estimates."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats
from flows.densities.density import Density
from flows.densities.kernel_lattice import KernelLattice
from flows.densities.kernel_tree import KernelTree
from flows.densities.landmarks import Landmarks
from flows.densities.mixture import GaussianMixture, checked_covariance, normalised
from flows.densities.rescaled import Rescaled
from flows.errors import InputError
from flows.parameters import checked_array

MAX_LANDMARKS = 96
KERNEL_REACH = 5.0


class KernelDensity(Density):
    """Σᵢ wᵢ N(pᵢ, H), from points (n, d), the kernel's covariance H (d, d), and weights (n,), equal by default."""

    def __init__(self, points: ArrayLike, covariance: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.points = checked_array(points, "points").copy()
        if self.points.ndim != 2 or len(self.points) == 0 or not 1 <= self.points.shape[1] <= 3:
            raise InputError(f"the points must have shape (n, d) with d from 1 to 3, not {self.points.shape}")
        count, self.dimension = self.points.shape
        self.covariance = checked_covariance(covariance, self.dimension)
        self.weights = normalised(np.ones(count) if weights is None else weights)
        if len(self.weights) != count:
            raise InputError(f"there are {count} points, but {len(self.weights)} weights")
        self._mean = (self.weights * self.points.T).sum(axis=1)
        # Triangular, so that the first k whitened coordinates depend on the first k coordinates alone.
        self._whitening = np.tril(np.linalg.inv(np.linalg.cholesky(self.covariance)))
        self._log_jacobian = float(np.log(np.diagonal(self._whitening)).sum())
        self._white = self._whitened(self.points)

    def __reduce__(self) -> tuple[type, tuple[Floats, ...]]:
        return KernelDensity, (self.points, self.covariance, self.weights)

    def log_density(self, points: Floats) -> Floats:
        return self.log_density_and_gradient(points)[0]

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        white = self._whitened(points)
        sums, gradient = self._lattice.sums(white)
        faint = sums < self._lattice.least
        sums[faint] = 1
        logs, gradient = np.log(sums), gradient / sums[:, None]
        logs[faint], gradient[faint] = self._tree.log_sums(white[faint])
        return logs + self._log_jacobian, gradient @ self._whitening

    def cumulative(self, points: Floats) -> Floats:
        white = self._whitened(points)
        result = self._lattice.cumulative(white)
        if self._lattice.outlying.any():
            result += self.weights[self._lattice.outlying].sum() * self._outliers.cumulative(white)
        return result * np.diagonal(self._whitening)[: points.shape[1] - 1].prod()

    def moments(self) -> tuple[Floats, Floats]:
        offsets = self.points - self._mean
        return self._mean, self.covariance + (self.weights * offsets.T) @ offsets

    def extent(self, log_level: float) -> Floats:
        log_peak = self._log_jacobian - self.dimension / 2 * math.log(2 * math.pi)
        radii = np.sqrt(2 * max(log_peak - log_level, 0) * np.diagonal(self.covariance))
        return np.column_stack([self.points.min(axis=0) - radii, self.points.max(axis=0) + radii])

    def landmarks(self) -> Landmarks:
        return self._landmarks

    def rescaled(self, centre: Floats, scale: float) -> Density:
        return Rescaled(self, centre, scale)

    def describe(self) -> dict[str, object]:
        return {
            "kde": {"cov": self.covariance.tolist(), "points": self.points.tolist(), "weights": self.weights.tolist()}
        }

    def _whitened(self, points: Floats) -> Floats:
        k = points.shape[1]
        return np.ascontiguousarray((np.clip(points, -1e140, 1e140) - self._mean[:k]) @ self._whitening[:k, :k].T)

    @cached_property
    def _lattice(self) -> KernelLattice:
        return KernelLattice(self._white, self.weights)

    @cached_property
    def _tree(self) -> KernelTree:
        return KernelTree(self._white, self.weights)

    @cached_property
    def _outliers(self) -> GaussianMixture:
        chosen = self._lattice.outlying
        unit = np.tile(np.eye(self.dimension), (int(chosen.sum()), 1, 1))
        return GaussianMixture(self.weights[chosen], self._white[chosen], unit)

    @cached_property
    def _landmarks(self) -> Landmarks:
        """Balls that cover the points, each centred on the point farthest from those before it."""
        columns = np.ascontiguousarray(self._white.T)
        squares, owner = np.full(len(self.points), np.inf), np.zeros(len(self.points), dtype=np.int64)
        centres: list[int] = []
        while len(centres) < MAX_LANDMARKS and squares.max() > 1:
            centre = int(squares.argmax())
            new = np.square(columns - columns[:, [centre]]).sum(axis=0)
            owner[new < squares] = len(centres)
            squares = np.minimum(squares, new)
            centres.append(centre)
        radii = np.zeros(len(centres))
        np.maximum.at(radii, owner, np.sqrt(squares))
        return Landmarks(self.points[centres], np.tile(self.covariance, (len(centres), 1, 1)), radii + KERNEL_REACH)
