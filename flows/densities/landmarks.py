"""Where a density has detail, so that meshes and quadrature rules cannot step over it."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from flows.arrays import Floats


@dataclass(frozen=True)
class Landmarks:
    """Ellipsoids: within `reach` standard deviations of a mean, the density varies on the scale of that covariance."""

    means: Floats  # (m, d)
    covariances: Floats  # (m, d, d)
    reach: Floats  # (m,); may be inf

    def __add__(self, other: "Landmarks") -> "Landmarks":
        return Landmarks(
            np.concatenate([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
            np.concatenate([self.reach, other.reach]),
        )

    @cached_property
    def finest(self) -> float:
        """The least standard deviation in any direction."""
        return float(np.sqrt(np.linalg.eigvalsh(self.covariances).min()))

    @cached_property
    def _whitening(self) -> Floats:
        """Lower triangular, so its leading blocks whiten the marginals."""
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    def coarseness(self, corners: Floats, slack: float = 0.0) -> Floats:
        """The diameter of each cell in units of the finest landmark that reaches it; 0 if none does.

        `corners` has shape (cells, corners, k). With k < d the cells lie in the space of the first k coordinates
        and are compared with the marginal density. A landmark of finite reach counts `slack` less far.
        """
        k = corners.shape[2]
        means = np.ascontiguousarray(self.means[:, :k])
        return _coarseness(np.ascontiguousarray(corners), means, self._whitening, self.reach - slack)


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _coarseness(corners: Floats, means: Floats, whitening: Floats, reach: Floats) -> Floats:
    cells, count, k = corners.shape
    result = np.zeros(cells)
    white = np.empty((count, k))
    for cell in range(cells):
        for mark in range(len(means)):
            gap = 0.0  # squared distance from the mean to the cell's bounding box
            for row in range(k):
                low, high = np.inf, -np.inf
                for corner in range(count):
                    value = 0.0
                    for column in range(row + 1):
                        value += whitening[mark, row, column] * (corners[cell, corner, column] - means[mark, column])
                    white[corner, row] = value
                    low, high = min(low, value), max(high, value)
                gap += max(low, -high, 0.0) ** 2
            if np.sqrt(gap) > reach[mark]:
                continue
            for first in range(count):
                for second in range(first):
                    length = 0.0
                    for row in range(k):
                        length += (white[first, row] - white[second, row]) ** 2
                    result[cell] = max(result[cell], length)
    return np.sqrt(result)
