"""Integrals over the bulk mesh that err on the low side."""

from dataclasses import dataclass, field

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.fem.huber.mesh import BulkMesh
from flows.geometry.strata import DEVIATIONS, Integrand, finer_divisions, sampled_means

MOST_PARTS = 1_000_000
MOST_PASSES = 3
BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Integral:
    """The integral of an integrand's first function. Methods are collective."""

    mesh: BulkMesh
    integrand: Integrand
    divisions: Ints  # of each cell's edges
    by_cell: Floats  # (functions, cells)
    variances: Floats  # of the first of these
    estimate: float
    allowance: float
    _bounds: dict[float, float] = field(default_factory=dict)  # by aim

    @staticmethod
    def of(mesh: BulkMesh, integrand: Integrand, divisions: Ints | None = None, seed: int = 0) -> "Integral":
        if divisions is None:
            divisions = np.ones(len(mesh.cells), dtype=np.int64)
        random = np.random.default_rng([mesh.comm.rank, seed])
        means, variances = sampled_means(integrand, divisions, mesh.dimension, random, BLOCK)
        by_cell, variances = means * mesh.volumes, variances * mesh.volumes**2
        allowance = DEVIATIONS * np.sqrt(mesh.total(variances.sum()))
        return Integral(mesh, integrand, divisions, by_cell, variances, mesh.total(by_cell[0].sum()), allowance)

    def from_below(self, aim: float) -> float:
        """The estimate less the allowance, which is brought down to about `aim`. Old draws would bias a new sum."""
        if aim in self._bounds:
            return self._bounds[aim]
        integral = self
        for seed in range(1, MOST_PASSES + 1):
            parts = self.mesh.total((integral.divisions**self.mesh.dimension).sum())
            if integral.allowance < 1.5 * aim or (seed > 1 and parts > MOST_PARTS / 2):
                break
            integral = Integral.of(self.mesh, self.integrand, integral._finer(aim), seed)
        return self._bounds.setdefault(aim, integral.estimate - integral.allowance)

    def _finer(self, aim: float) -> Ints:
        mesh = self.mesh

        def around(values: Floats) -> Floats:
            return mesh.cell_means(mesh.node_sums(values) / mesh.node_sums(np.ones(len(values))))

        return finer_divisions(self.divisions, mesh.dimension, self.variances, aim, MOST_PARTS, around, mesh.total)


@compiled(fastmath=True)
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
