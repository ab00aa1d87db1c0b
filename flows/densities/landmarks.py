"""Where a density has detail, so that meshes and quadrature rules cannot step over it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flows.arrays import Floats
from flows.compiling import compiled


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


@compiled(fastmath={"reassoc", "contract"})
def _coarseness(corners: Floats, means: Floats, whitening: Floats, reach: Floats) -> Floats:
    cells, count, k = corners.shape
    result, white = np.zeros(cells), np.empty((count, k))
    lows, highs = np.empty(k), np.empty(k)
    # Successive landmarks of one shape, as a kernel estimate has, share the whitened cell.
    centres, starts = np.zeros((len(means), k)), []
    for mark in range(len(means)):
        if mark == 0 or (whitening[mark] != whitening[mark - 1]).any():
            starts.append(mark)
        for row in range(k):
            for column in range(row + 1):
                centres[mark, row] += whitening[mark, row, column] * (means[mark, column] - means[starts[-1], column])
    starts.append(len(means))
    runs = np.array(starts)
    for cell in range(cells):
        for run in range(len(runs) - 1):
            start = runs[run]
            for row in range(k):
                low, high = np.inf, -np.inf
                for corner in range(count):
                    value = 0.0
                    for column in range(row + 1):
                        value += whitening[start, row, column] * (corners[cell, corner, column] - means[start, column])
                    white[corner, row] = value
                    low, high = min(low, value), max(high, value)
                lows[row], highs[row] = low, high
            for mark in range(start, runs[run + 1]):
                gap = 0.0  # squared distance from the mean to the cell's bounding box
                for row in range(k):
                    gap += max(lows[row] - centres[mark, row], centres[mark, row] - highs[row], 0.0) ** 2
                if np.sqrt(gap) > reach[mark]:
                    continue
                for first in range(count):
                    for second in range(first):
                        length = 0.0
                        for row in range(k):
                            length += (white[first, row] - white[second, row]) ** 2
                        result[cell] = max(result[cell], length)
                break
    return np.sqrt(result)
