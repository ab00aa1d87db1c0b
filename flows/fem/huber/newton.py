"""The Huber problem, whose zero level is the minimiser of (R′), by a primal-dual Newton method.

    minimise ∫ ε ρ̃ φ_δ(|∇w|) + ½ m w² − g w        over continuous, piecewise linear w.

{w > 0} minimises ε ∫_{∂A} ρ̃ − ∫_A g whatever the weight m ≥ 0 is. With m = g/ℓ and ℓ = ½ log(f₁/f₀), w stays near
ℓ, which linear cells follow far better than the step g/ρ = tanh ℓ. In the tails m vanishes beside ρ̃, so w extends
the sign that it has where the mass is, and no boundary starts there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.domain import Domain
from flows.errors import SolverError
from flows.fem.huber.linear import LinearSolver
from flows.fem.huber.mesh import BulkMesh
from flows.geometry.boundary import length

MOST_ITERATIONS = 80
# Newton stops at a step of this share of |w| plus its change across a cell.
LAST_STEP = 0.03
# |ℓ| levels off at this value, since it is infinite where a density vanishes.
LARGEST_DATUM = 6.0
# The solver holds ρ below this multiple of its peak on the boundary, as a logarithm. No boundary goes that high.
LOG_CEILING = 12.0
# Only δ on the contour matters. Beyond this |w|, δ grows by that factor times the square of the excess. Otherwise the
# dual field would move mass just to level w, and its errors in a dense peak would outweigh a small risk.
SURE_LEVEL, SLACKENING = 1.0, 300.0


class Problem:
    """The densities on a mesh: lumped on the nodes, with ρ̃ constant in each cell. ρ is in units of its peak."""

    def __init__(self, domain: Domain, mesh: BulkMesh) -> None:
        self.domain, self.mesh = domain, mesh
        self.sample = sample = domain.classes.sample(mesh.points)
        self.data = LARGEST_DATUM * np.tanh(sample.log_ratio / (2 * LARGEST_DATUM))
        log_rho = np.minimum(sample.log_rho - domain.log_peak, LOG_CEILING)
        ratio = np.divide(sample.contrast, self.data, out=np.ones_like(log_rho), where=np.abs(self.data) > 1e-6)
        self.masses = np.exp(log_rho) * ratio * mesh.node_sums(mesh.volumes) / (mesh.dimension + 1)
        floored = np.minimum(domain.floored(sample.log_rho) - domain.log_peak, LOG_CEILING)
        self.weights = np.exp(mesh.cell_means(floored)) * mesh.volumes

    @cached_property
    def depths(self) -> Floats:
        """How far log ρ lies below the level at which the tolerance applies, at each cell's densest corner."""
        return self.domain.log_significant - self.mesh.cell_maxima(self.sample.log_rho)


@dataclass(frozen=True, eq=False)
class State:
    """An iterate: w on the nodes and the dual vector z ≈ ∇w / max(|∇w|, δ) in the cells."""

    problem: Problem
    w: Floats
    z: Floats
    delta: float
    newton_iterations: int = 0
    linear_iterations: int = 0
    level: float = 0.0  # the minimiser is {w > level}; not 0 only where w is flat at 0, since minimisers tie

    @property
    def height(self) -> Floats:
        return self.w - self.level

    @staticmethod
    def first(problem: Problem) -> "State":
        """Collective. The solution for ε = 0, with a δ that is small beside the usual slope of ℓ."""
        mesh = problem.mesh
        owned = slice(mesh.nodes.owned)
        masses = problem.masses[owned]
        size = mesh.total(np.vdot(masses, np.abs(problem.data[owned]))) / mesh.total(masses.sum())
        return State(problem, problem.data, np.zeros((len(mesh.cells), mesh.dimension)), 0.2 * np.clip(size, 1e-9, 1))

    def refined(self, edges: Mask) -> "State":
        """Collective. The same iterate on a mesh in which these edges are split."""
        coarse = self.problem.mesh
        mesh, parents = coarse.refined(edges)
        w = coarse.prolonged(self.w, mesh, parents)
        return State(Problem(self.problem.domain, mesh), w, self.z[parents], self.delta)

    def solved(self, epsilon: float) -> "State":
        """Collective. Newton's method from this iterate."""
        problem, mesh = self.problem, self.problem.mesh
        w, z = self.w.copy(), self.z.copy()
        watched = np.flatnonzero(problem.depths < problem.domain.felt_depth)
        owned = np.arange(len(w)) < mesh.nodes.owned
        deltas = np.full(len(mesh.cells), np.inf)
        with LinearSolver(mesh) as solver:
            for iteration in range(1, MOST_ITERATIONS + 1):
                # Within a solve δ only falls, so that it settles.
                depth = np.maximum(-mesh.cell_maxima(-w), -mesh.cell_maxima(w))
                deltas = np.minimum(deltas, self.delta + SLACKENING * np.maximum(depth - SURE_LEVEL, 0) ** 2)
                slopes = mesh.gradients(w)
                residual, diagonal, couplings = _linearise(
                    mesh.cells, mesh.cell_edges, len(mesh.edges), mesh.hats, epsilon * problem.weights, slopes, z,
                    deltas, len(w),
                )  # fmt: skip
                residual = mesh.nodes.combine(residual) + problem.masses * (w - problem.data)
                step = solver.solve(diagonal + owned * problem.masses, couplings, -residual)
                _update_dual(z, slopes, mesh.gradients(step), deltas)
                w += step
                spread = np.maximum(length(slopes), self.delta) * mesh.diameters - mesh.cell_maxima(-np.abs(w))
                if mesh.largest((mesh.cell_maxima(np.abs(step)) / spread)[watched]) < LAST_STEP:
                    newton, linear = self.newton_iterations + iteration, self.linear_iterations + solver.iterations
                    return State(problem, w, z, self.delta, newton, linear)
        raise SolverError(f"The bulk solver for (R′) did not converge in {MOST_ITERATIONS} Newton iterations.")


@compiled(error_model="numpy", fastmath=True)
def _linearise(
    cells: Ints,
    cell_edges: Ints,
    edge_count: int,
    hats: Floats,
    weights: Floats,
    slopes: Floats,
    z: Floats,
    deltas: Floats,
    node_count: int,
) -> tuple[Floats, Floats, Floats]:
    """This rank's part of the perimeter term: its residual, and its Jacobian on the nodes and on the edges."""
    d = slopes.shape[1]
    residual, diagonal, couplings = np.zeros(node_count), np.zeros(node_count), np.zeros(edge_count)
    along_slope, along_dual = np.empty(d + 1), np.empty(d + 1)
    for cell in range(len(cells)):
        square = 0.0
        for axis in range(d):
            square += slopes[cell, axis] ** 2
        delta = deltas[cell]
        size = max(np.sqrt(square), delta)
        weight, bend = weights[cell] / size, 0.5 / size if size > delta else 0.0
        for i in range(d + 1):
            along_slope[i] = along_dual[i] = 0.0
            for axis in range(d):
                along_slope[i] += hats[cell, i, axis] * slopes[cell, axis]
                along_dual[i] += hats[cell, i, axis] * z[cell, axis]
            residual[cells[cell, i]] += weight * along_slope[i]
        # ∇φ·(I − sym(z ⊗ ∇w)/|∇w|)∇ψ / |∇w|, with the edges in Basix's order.
        edge = 0
        for i in range(d - 1, -1, -1):
            for j in range(d, i, -1):
                entry = -bend * (along_slope[i] * along_dual[j] + along_slope[j] * along_dual[i])
                for axis in range(d):
                    entry += hats[cell, i, axis] * hats[cell, j, axis]
                couplings[cell_edges[cell, edge]] += weight * entry
                diagonal[cells[cell, i]] -= weight * entry
                diagonal[cells[cell, j]] -= weight * entry
                edge += 1
    return residual, diagonal, couplings


@compiled(error_model="numpy", fastmath=True)
def _update_dual(z: Floats, slopes: Floats, changes: Floats, deltas: Floats) -> None:
    """Solve max(|∇w|, δ) z = ∇w to first order in the step, and clip z to the unit ball."""
    for cell in range(len(z)):
        square = growth = 0.0
        for axis in range(z.shape[1]):
            square += slopes[cell, axis] ** 2
            growth += slopes[cell, axis] * changes[cell, axis]
        size = max(np.sqrt(square), deltas[cell])
        growth = growth / size if size > deltas[cell] else 0.0
        square = 0.0
        for axis in range(z.shape[1]):
            z[cell, axis] = (slopes[cell, axis] + changes[cell, axis] - growth * z[cell, axis]) / size
            square += z[cell, axis] ** 2
        for axis in range(z.shape[1]):
            z[cell, axis] /= max(np.sqrt(square), 1.0)
