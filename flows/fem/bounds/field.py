"""A feasible dual field for (R′):

    p = ε Σₐ ρₐ Bₐ qₐ,    |qₐ| ≤ 1,    qₐ·n = 0 on the walls.

The Bₐ are the quadratic Bernstein functions of the nodes and the edges, which are positive and sum to 1. ρₐ is ρ
itself, or, near a jump of ρ, the least ρ where Bₐ lives. So p is continuous, and |p| ≤ ερ everywhere.
Linear functions would leave a gap of first order wherever w is flat and near 0, as it is around a jump in ε.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.fem.bounds.jumps import rough_nodes
from flows.fem.huber.mesh import BulkMesh
from flows.fem.huber.newton import State
from flows.geometry.boundary import length

# With Bₐ = Σ λᵢλⱼ over the pairs of corners that name it: its place in a cell, edges in Basix's order.
PLACES = {
    2: np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]]),
    3: np.array([[0, 9, 8, 7], [9, 1, 6, 5], [8, 6, 2, 4], [7, 5, 4, 3]]),
}


@dataclass(frozen=True, eq=False)
class DualField:
    """Arrays have a row for each node, then for each edge. q points into the minimiser."""

    mesh: BulkMesh
    q: Floats
    sliding: Mask  # for each row and axis: false on a wall across that axis
    rough: Mask  # near a jump of ρ
    least: Floats  # ρₐ there, and 0 elsewhere

    @staticmethod
    def of(state: State) -> "DualField":
        """Collective. The mean of the dual vectors around each node, joined linearly."""
        mesh, box = state.problem.mesh, state.problem.domain.box
        q = mesh.node_sums(state.z * mesh.volumes[:, None]) / mesh.node_sums(mesh.volumes)[:, None]
        rough, least = rough_nodes(state.problem)
        if mesh.total(rough.sum()):
            # Across a jump it is the flux ρz that is continuous.
            rho = np.exp(mesh.cell_means(state.problem.sample.log_rho)) * mesh.volumes
            flux = (mesh.node_sums(state.z * rho[:, None]) / mesh.node_sums(mesh.volumes)[:, None])[rough]
            q[rough] = flux / np.maximum(np.maximum(length(flux), least[rough]), 1e-100)[:, None]
        sliding = _sliding(mesh, box)
        q *= sliding[: len(q)]
        first, second = mesh.edges.T
        both = rough[first] & rough[second]
        return DualField(
            mesh,
            np.concatenate([q, (q[first] + q[second]) / 2]),
            sliding,
            np.concatenate([rough, both]),
            np.concatenate([least, both * np.maximum(least[first], least[second])]),
        )

    @staticmethod
    def smooth(mesh: BulkMesh, box: Floats, q: Floats) -> "DualField":
        """With these coefficients, made feasible, and no regard for jumps of ρ."""
        sliding = _sliding(mesh, box)
        q = q * sliding / np.maximum(length(q), 1)[:, None]
        return DualField(mesh, q, sliding, np.zeros(len(q), dtype=bool), np.zeros(len(q)))

    def prolonged(self, fine: BulkMesh, parents: NDArray[np.int32]) -> Floats:
        """Collective. The same field on a refinement: an edge with the ends λ and μ has Σ λᵢμⱼqᵢⱼ."""
        mesh, d = self.mesh, self.mesh.dimension
        parts = []
        for shared, entities, ends in (
            (fine.nodes, fine.cells, np.arange(len(fine.points))[:, None].repeat(2, axis=1)),
            (fine.shared_edges, fine.cell_edges, fine.edges),
        ):
            parent = np.empty(len(ends), dtype=np.int64)
            parent[entities] = parents[:, None]
            offsets = fine.points[ends] - mesh.points[mesh.cells[parent, :1]]
            weights = offsets @ mesh.hats[parent].transpose(0, 2, 1) + np.eye(d + 1)[0]
            rows, q = self.rows(parent), np.zeros((len(ends), d))
            for (i, j), place in np.ndenumerate(PLACES[d]):
                q += (weights[:, 0, i] * weights[:, 1, j])[:, None] * self.q[rows[:, place]]
            q[shared.owned :] = 0
            parts.append(shared.combine(q))
        return np.concatenate(parts)

    def rows(self, cells: Ints) -> Ints:
        return np.column_stack([self.mesh.cells[cells], len(self.mesh.points) + self.mesh.cell_edges[cells]])

    def at(self, cells: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """Σ Bₐqₐ and its gradient, at the barycentric coordinates (n, k, d + 1) of these cells, in n·k rows."""
        d = self.mesh.dimension
        return _evaluate(self.q, self.rows(cells), self.mesh.hats[cells], weights, PLACES[d], (0,) * d)

    def flux(self, cells: Ints, weights: Floats, rho: Floats, grad_log_rho: Floats) -> tuple[Floats, Floats]:
        """p/ε and div p/ε at such points, given ρ and ∇log ρ there."""
        q, gradient = self._parts[0].at(cells, weights)
        flux = rho[:, None] * q
        divergence = np.einsum("ni,ni->n", flux, grad_log_rho) + rho * np.einsum("nii->n", gradient)
        for steady in self._parts[1:]:
            q, gradient = steady.at(cells, weights)
            flux, divergence = flux + q, divergence + np.einsum("nii->n", gradient)
        return flux, divergence

    @cached_property
    def _parts(self) -> list["DualField"]:
        """p/ε is ρ times the first, plus the second if there are jumps."""
        if not self.rough.any():
            return [replace(self)]
        return [replace(self, q=self.q * factor[:, None]) for factor in (~self.rough, self.least)]


def _sliding(mesh: BulkMesh, box: Floats) -> Mask:
    free = np.abs(mesh.points[:, :, None] - box) > 1e-9 * np.ptp(box, axis=1)[:, None]
    return np.concatenate([free, free[mesh.edges[:, 0]] | free[mesh.edges[:, 1]]]).all(axis=2)


@compiled(fastmath=True)
def _evaluate(
    q: Floats, rows: Ints, hats: Floats, weights: Floats, places: Ints, axes: tuple[int, ...]
) -> tuple[Floats, Floats]:
    d = len(axes)  # known when compiling, so the loops unroll
    count, each = weights.shape[:2]
    values, gradients = np.zeros((count * each, d)), np.zeros((count * each, d, d))
    local = np.empty((d + 1, d, d + 1))
    for cell in range(count):
        for i in range(d + 1):
            for j in range(d + 1):
                for axis in range(d):
                    local[j, axis, i] = q[rows[cell, places[i, j]], axis]
        for point in range(each):
            # q = Σⱼ λⱼvⱼ and ∇q = 2 Σⱼ vⱼ ⊗ ∇λⱼ, with vⱼ = Σᵢ λᵢqᵢⱼ.
            for j in range(d + 1):
                for axis in range(d):
                    v = 0.0
                    for i in range(d + 1):
                        v += weights[cell, point, i] * local[j, axis, i]
                    values[cell * each + point, axis] += weights[cell, point, j] * v
                    for along in range(d):
                        gradients[cell * each + point, axis, along] += 2 * v * hats[cell, j, along]
    return values, gradients
