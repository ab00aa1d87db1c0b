"""A feasible dual field for (R′), from the solution of the Huber problem.

    p = ε Σᵢ ρᵢ φᵢ qᵢ,    with hat functions φᵢ, |qᵢ| ≤ 1, and qᵢ·n = 0 on the walls.

ρᵢ is ρ itself, or, for a node near a jump of ρ, the least ρ around it. So p is continuous and |p| ≤ ερ everywhere.
"""

from dataclasses import dataclass, replace

import numba
import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.fem.bound_jumps import rough_nodes
from flows.fem.bulk_mesh import BulkMesh
from flows.fem.bulk_newton import State

# The field is improved in batches of steps, until one gains less than this, by dimension.
BATCH, MOST_BATCHES = 15, 60
LEAST_GAIN = {2: 2e-6, 3: 3e-5}
# The least width over which |g + div p|/ρ is rounded off; a smaller one shortens the steps.
LEAST_WIDTH = 0.01


@dataclass(frozen=True, eq=False)
class DualField:
    """q points into the minimiser."""

    mesh: BulkMesh
    q: Floats
    rough: Mask  # the nodes near a jump of ρ
    least: Floats  # ρᵢ at those nodes, and 0 at the others

    @staticmethod
    def of(state: State, epsilon: float) -> "DualField":
        """Collective."""
        problem, mesh = state.problem, state.problem.mesh
        q = mesh.node_sums(state.z * mesh.volumes[:, None]) / mesh.node_sums(mesh.volumes)[:, None]
        return DualField(mesh, q, *rough_nodes(problem)).improved(state, epsilon, problem.sample.contrast)

    def improved(self, state: State, epsilon: float, contrast: Floats) -> "DualField":
        """Collective. Lower ∫ |ρ·contrast + div p| by accelerated projected gradient steps; the result is feasible.

        In a cell the integrand is near |mean + linear part|, whose integral is a Huber function of the mean.
        """
        mesh, problem = self.mesh, state.problem
        box = problem.domain.box
        free = np.abs(mesh.points[:, :, None] - box).min(axis=2) > 1e-9 * np.ptp(box, axis=1)
        fluxes, sources, widths, stiffness = _model(
            mesh.cells, mesh.hats, epsilon, mesh.volumes, problem.sample.log_rho, contrast, self.rough, self.least
        )
        steps = 1 / np.maximum(mesh.combine(stiffness), 1e-200)
        q = np.zeros_like(self.q)
        ahead = self.q.copy()
        _advance(q, ahead, np.zeros_like(q), steps, free, 0.0)
        last = np.inf
        for step in range(BATCH * MOST_BATCHES):
            value, gradient = _gradient(mesh.cells, fluxes, sources, widths, ahead)
            if step % BATCH == 0:
                value = mesh.total(value)
                if last - value < LEAST_GAIN[mesh.dimension]:
                    break
                last = value
            _advance(q, ahead, mesh.combine(gradient), steps, free, step / (step + 3))
        return replace(self, q=q)


@numba.njit(cache=True, error_model="numpy")
def _model(
    cells: Ints,
    hats: Floats,
    epsilon: float,
    volumes: Floats,
    log_rho: Floats,
    contrast: Floats,
    rough: Mask,
    least: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """In each cell, ∫ g + div p ≈ source + Σᵢ fluxᵢ·qᵢ, and the Huber width. On the nodes, a bound on the Hessian."""
    count, corners, d = hats.shape
    fluxes, stiffness = np.zeros_like(hats), np.zeros(len(log_rho))
    sources, widths, sizes = np.zeros(count), np.empty(count), np.empty(corners)
    rho = np.exp(log_rho)
    roots = np.exp(np.maximum(log_rho, -150.0) / corners)
    for cell in range(count):
        nodes = cells[cell]
        central, mean, square, jumps = 1.0, 0.0, 0.0, True
        for node in nodes:
            central *= roots[node]
            mean += contrast[node] / corners
            square += contrast[node] ** 2
            jumps &= rough[node]
        # Through the face opposite corner j, ρ φᵢ has the flux −volume ∇φⱼ ρ, with log ρ taken at the centre of φᵢ.
        # Neighbours agree on it, so the model conserves mass as div p does.
        for i in range(corners):
            for j in range(corners):
                if j != i:
                    value = least[nodes[i]] if rough[nodes[i]] else central * roots[nodes[i]] / roots[nodes[j]]
                    for axis in range(d):
                        fluxes[cell, i, axis] -= epsilon * volumes[cell] * value * hats[cell, j, axis]
            sizes[i] = 0.0
            for axis in range(d):
                sizes[i] += fluxes[cell, i, axis] ** 2
            sizes[i] = np.sqrt(sizes[i])
        sources[cell] = volumes[cell] * central * mean
        if jumps:
            central = sources[cell] = 0.0
            for node in nodes:
                central += max(rho[node], 1e-60) / corners
                sources[cell] += volumes[cell] * rho[node] * contrast[node] / corners
        deviation = np.sqrt(max(square - corners * mean**2, 0.0) / (corners * (corners + 1)))
        widths[cell] = volumes[cell] * central * max(2 * deviation, LEAST_WIDTH)
        for i in range(corners):
            stiffness[nodes[i]] += sizes[i] * sizes.sum() / widths[cell]
    return fluxes, sources, widths, stiffness


@numba.njit(cache=True, error_model="numpy", fastmath=True)
def _gradient(cells: Ints, fluxes: Floats, sources: Floats, widths: Floats, q: Floats) -> tuple[float, Floats]:
    value, result = 0.0, np.zeros_like(q)
    for cell in range(len(cells)):
        total = sources[cell]
        for corner in range(cells.shape[1]):
            for axis in range(q.shape[1]):
                total += fluxes[cell, corner, axis] * q[cells[cell, corner], axis]
        sign = min(max(total / widths[cell], -1.0), 1.0)
        value += sign * (total - sign * widths[cell] / 2) / 2
        for corner in range(cells.shape[1]):
            for axis in range(q.shape[1]):
                result[cells[cell, corner], axis] += sign * fluxes[cell, corner, axis]
    return value, result


@numba.njit(cache=True, error_model="numpy")
def _advance(q: Floats, ahead: Floats, gradient: Floats, steps: Floats, free: Mask, momentum: float) -> None:
    """q ← the feasible point nearest to a step from `ahead`; `ahead` ← that point, extrapolated."""
    for node in range(len(q)):
        square = 0.0
        for axis in range(q.shape[1]):
            ahead[node, axis] = (ahead[node, axis] - steps[node] * gradient[node, axis]) * free[node, axis]
            square += ahead[node, axis] ** 2
        for axis in range(q.shape[1]):
            value = ahead[node, axis] / max(np.sqrt(square), 1.0)
            ahead[node, axis] = value + momentum * (value - q[node, axis])
            q[node, axis] = value
