"""Refine the bulk mesh and lower δ until the zero level of w can be trusted."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.fem.bulk_newton import State
from flows.geometry.boundary import dot, length, unit

# By dimension, what a cell on the contour may span: the angle between normals, and the change of log ρ.
TURNING = {2: 0.2, 3: 0.5}
LOG_CHANGE = {2: 1.0, 3: 2.5}
# By dimension, the cells that refinement may add in one solve at the least effort.
CELL_BUDGET = {2: 60_000, 3: 200_000}
MOST_ROUNDS = 6
# Refinement stops when less than this share of the cells on the contour is too coarse by a little.
STRAGGLERS = 0.05


def resolved(state: State, epsilon: float, effort: int) -> State:
    """Collective. From a solved state, refine and solve again until the contour is resolved or the budget spent."""
    d = state.problem.mesh.dimension
    limit = state.problem.mesh.cell_count + CELL_BUDGET[d] * 2**effort
    for _ in range(MOST_ROUNDS):
        mesh = state.problem.mesh
        cells = _contour_cells(state, 2)
        excess = _excess(state, cells, epsilon) * 2**effort
        few = mesh.total(np.count_nonzero(excess > 1)) <= STRAGGLERS * mesh.total(len(cells))
        if few and mesh.largest(excess) < 2:
            break
        edges = edges_within_budget(state, cells, excess, limit)
        if not mesh.total(edges.sum()):
            break
        state = state.refined(edges).solved(epsilon)
    return state


def steep(state: State, epsilon: float) -> tuple[State, bool]:
    """Collective. Lower δ until |∇w| ≥ δ along the contour, and tell whether that was reached."""
    for _ in range(3):
        if _slope_holds(state):
            return state, True
        state = replace(state, delta=state.delta / 4).solved(epsilon)
    return state, _slope_holds(state)


def edges_within_budget(state: State, cells: Ints, excess: Floats, limit: int) -> Mask:
    """Collective. The edges that make these cells too large by `excess`, worst first, for at most `limit` cells."""
    mesh = state.problem.mesh
    # Splitting an edge adds about this many cells, with those that conformity needs.
    cost = {2: 3, 3: 10}[mesh.dimension]
    threshold = 1.0
    while True:
        chosen = excess > threshold
        sizes = mesh.diameters[cells[chosen]] / np.minimum(excess[chosen], 2)
        edges = mesh.edges_longer(cells[chosen], sizes)
        if cost * mesh.total(edges.sum()) <= max(limit - mesh.cell_count, 0):
            return edges
        threshold *= 1.25


def _contour_cells(state: State, depth: float) -> Ints:
    cells = state.problem.mesh.cut_cells(state.w)
    return cells[state.problem.depths[cells] < depth]


def _slope_holds(state: State) -> bool:
    mesh = state.problem.mesh
    return not mesh.total(np.count_nonzero(length(mesh.gradients(state.w)[_contour_cells(state, 0)]) < state.delta))


def _excess(state: State, cells: Ints, epsilon: float) -> Floats:
    """The size of each of these cells over the size that resolves the contour."""
    problem, mesh = state.problem, state.problem.mesh
    d, corners = mesh.dimension, mesh.cells[cells]
    slopes = mesh.gradients(state.w)
    normals = unit(mesh.node_sums(slopes * mesh.volumes[:, None]))[corners]
    first, second = np.triu_indices(d + 1, 1)
    turning = length(normals[:, first] - normals[:, second]).max(axis=1)
    drift = problem.sample.grad_log_rho[corners]
    # |H| ≤ 1/ε + |∇log ρ| on a minimiser. What turns faster is noise, as on a jump of the densities or a plateau.
    turning = np.minimum(turning, mesh.diameters[cells] * (0.5 / epsilon + length(drift).max(axis=1)))
    turning[length(slopes[cells]) < state.delta] /= 2
    sides = mesh.points[corners[:, first]] - mesh.points[corners[:, second]]
    change = np.minimum(np.abs(dot(drift[:, first], sides)), np.abs(dot(drift[:, second], sides)))
    # Where ρ is low the boundary holds little mass, so cells may be larger.
    slack = 1 + np.maximum(problem.depths[cells] + 5, 0) / 7
    return np.maximum(turning / TURNING[d], change.max(axis=1) / LOG_CHANGE[d]) / slack
