"""Integrals over the bulk mesh that err on the low side.

The integrands of the bounds have kinks and jumps, at which the difference of two fixed rules says little. So each
cell is sampled at random points: the sum is unbiased whatever the integrand, and its variance can be measured. A
point comes with its images under the cyclic shifts of the corners, which makes the rule exact for linear functions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np

from flows.arrays import Floats, Ints
from flows.fem.huber.mesh import BulkMesh

# The allowance, in standard deviations. A normal variable exceeds it once in 10⁹ times.
DEVIATIONS = 6.0
# By dimension: the allowance aimed at, and the draws in each cell of a first pass.
ALLOWANCE = {2: 1.2e-4, 3: 6e-4}
FIRST_DRAWS = {2: 4, 3: 2}
MOST_EXTRA_DRAWS = 1_000_000
BLOCK = 4096

# From cells (n,) and barycentric coordinates (n, k, d + 1): some functions' values (functions, n·k).
type Integrand = Callable[[Ints, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Integral:
    """The integral of an integrand's first function, from a number of draws in each cell. Methods are collective."""

    mesh: BulkMesh
    integrand: Integrand
    by_cell: Floats  # (functions, cells)
    variances: Floats  # of one draw in each cell
    estimate: float
    allowance: float

    @staticmethod
    def of(mesh: BulkMesh, integrand: Integrand, draws: Ints | None = None) -> "Integral":
        random = np.random.default_rng([mesh.comm.rank, draws is None])
        if draws is None:
            draws = np.full(len(mesh.cells), FIRST_DRAWS[mesh.dimension])
        by_cell, variances = _sampled(mesh, integrand, draws, random)
        allowance = DEVIATIONS * np.sqrt(mesh.total(np.sum(variances / draws)))
        return Integral(mesh, integrand, by_cell, variances, mesh.total(by_cell[0].sum()), allowance)

    def from_below(self) -> float:
        """The estimate less the allowance, after more draws if that is large."""
        mesh, aim = self.mesh, ALLOWANCE[self.mesh.dimension]
        if self.allowance < 1.5 * aim:
            return self.estimate - self.allowance
        # Neyman's allocation, from the spread around each cell. Keeping the first draws would bias the sum.
        spread = np.sqrt(mesh.cell_means(mesh.node_sums(self.variances) / mesh.node_sums(np.ones(len(mesh.cells)))))
        whole = mesh.total(spread.sum())
        draws = np.ceil(spread * min(whole * (DEVIATIONS / aim) ** 2, MOST_EXTRA_DRAWS / whole)).astype(np.int64)
        again = Integral.of(mesh, self.integrand, np.maximum(draws, FIRST_DRAWS[mesh.dimension]))
        return again.estimate - again.allowance


@numba.njit(cache=True, fastmath=True)
def interpolate(values: Floats, corners: Ints, weights: Floats) -> Floats:
    """Nodal vectors at the barycentric coordinates (n, k, d + 1) of the cells with these corners, as (n·k, columns)."""
    count, shifts, _ = weights.shape
    result = np.zeros((count * shifts, values.shape[1]))
    for cell in range(count):
        for corner in range(corners.shape[1]):
            for column in range(values.shape[1]):
                value = values[corners[cell, corner], column]
                for shift in range(shifts):
                    result[cell * shifts + shift, column] += weights[cell, shift, corner] * value
    return result


def _sampled(mesh: BulkMesh, integrand: Integrand, draws: Ints, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean over each cell's draws of every function's integral, and the variance of one draw of the first."""
    corners = mesh.dimension + 1
    shifts = (np.arange(corners)[:, None] + np.arange(corners)) % corners
    ends = np.cumsum(draws)
    stops = np.unique(np.searchsorted(ends, np.arange(BLOCK, draws.sum(), BLOCK)))
    means, variances = [], []
    for block in np.split(np.arange(len(draws)), stops):
        counts = draws[block]
        cells, starts = np.repeat(block, counts), np.cumsum(counts) - counts
        weights = random.standard_exponential((len(cells), corners))
        weights /= (weights @ np.ones(corners))[:, None]
        values = integrand(cells, weights.take(shifts, axis=1))
        values = values.reshape(len(values), len(cells), corners) @ np.ones(corners) * mesh.volumes[cells] / corners
        means.append(np.add.reduceat(values, starts, axis=1) / counts)
        variances.append(np.add.reduceat((values[0] - np.repeat(means[-1][0], counts)) ** 2, starts) / (counts - 1))
    return np.concatenate(means, axis=1), np.concatenate(variances)
