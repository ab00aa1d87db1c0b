"""Refine the bulk mesh and lower δ until the zero level of w can be trusted, and the duality gap is small."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.densities.softening import may_jump
from flows.fem.bounds import Certificate, Transport
from flows.fem.bounds.transport import LARGE_MESH
from flows.fem.bulk.effort import CELL_BUDGET, Effort
from flows.fem.huber.mesh import BulkMesh
from flows.fem.huber.newton import State
from flows.geometry.boundary import Boundary, dot, length, unit

# By dimension, what a cell on the contour may span: the angle between normals, and the change of log ρ.
TURNING = {2: 0.2, 3: 0.35}
LOG_CHANGE = {2: 1.0, 3: 2.5}
# Refinement for the contour stops when less than this share of its cells is too coarse, and none by much.
STRAGGLERS = 0.05
# A round for the gap refines the cells that hold this share of it. It has stalled if it leaves that much.
REFINED_SHARE = 0.75
STALLED = 0.85
# With more effort, rounds go on after a stall while the mesh has less than this share of its budget.
CHEAP_SHARE = 0.03
# A round works on the whole mesh, so it refines this share of the cells at least.
FEWEST_REFINED = 0.06
# A round divides the gap by about this, so its ascent need aim no lower.
ROUND_GAIN = 3
# Every round solves on the whole mesh again. The rounds for the contour may visit this many budgets of cells.
VISITS = 5
MOST_ROUNDS = 8
# δ falls by this factor at a time, and at most to this share of its first value.
DELTA_FACTOR = 4
LEAST_DELTA = 1 / 64


def certified(
    state: State, epsilon: float, effort: Effort, first_delta: float, earlier: Certificate | None
) -> Certificate:
    """Collective. From a solved state, refine until the contour is resolved and the duality gap is small.

    The gap is what shows a wrong choice between components, which cells far from the contour can cause.
    `earlier` is the outcome of a lesser effort.
    """
    limit = state.problem.mesh.cell_count + effort.cells
    value, gap = (0.0, np.inf) if earlier is None else (earlier.value.estimate, earlier.gap)

    def certify(state: State, last_gap: float) -> Certificate:
        aim = max(effort.aim(value), min(last_gap / ROUND_GAIN, effort.aim(1.0)))
        return Certificate.of(_steep(state, epsilon, LEAST_DELTA * first_delta), epsilon, aim)

    certificate = first = certify(_resolved(state, epsilon, effort.level, limit), gap)
    at_jumps = may_jump(state.problem.domain.classes)  # small cells there only slow the ascent, once it has stalled
    stalls, gap_limit = 0, first.field.mesh.cell_count + effort.cells_for_gap
    for _ in range(MOST_ROUNDS):
        last, state = certificate, certificate.state
        aim = effort.aim(value := max(last.value.estimate + last.gap / 2, value))
        # On the contour, about half of the gap is the fault of its linear cells.
        small = (last.gap + last.gap_off_contour) / 2 < aim
        # A first look at a large mesh could add too few cells to matter.
        small |= not effort.level and state.problem.mesh.cell_count > LARGE_MESH and last.gap < effort.aim(1.0)
        if small or stalls > (last.gap_off_contour > aim) or effort.is_met(last.value, last.gap):
            break
        edges = _widest_gaps(state.problem.mesh, last.gaps, last.field.rough, gap_limit)
        if not state.problem.mesh.total(edges.sum()):
            break
        delta = min(first_delta, DELTA_FACTOR * state.delta)
        certificate = certify(replace(state.refined(edges), delta=delta).solved(epsilon), last.gap)
        dear = certificate.field.mesh.cell_count > effort.level * CHEAP_SHARE * effort.cells
        stalls = stalls + 1 if dear and certificate.gap > STALLED * last.gap else 0
        if stalls and at_jumps:
            certificate = min(last, certificate, key=lambda own: own.gap)
            break
    if certificate is first or effort.is_met(certificate.value, certificate.gap):
        return certificate
    state = _resolved(certificate.state, epsilon, effort.level, limit + effort.cells)
    return certificate if state is certificate.state else certify(state, certificate.gap)


def transported(first: Transport, guide: Boundary, value: float, effort: Effort) -> Transport:
    """Collective. Ascend and refine in turn, until the gap to the guide, which has this value, is small or stalls."""
    aim, limit = effort.aim(value), first.mesh.cell_count + effort.cells
    transport = first.guided(guide)
    transport = best = transport.ascended(max(aim, min(transport.gap, value) / ROUND_GAIN**3), rough=True)
    stalls = 0
    for _ in range(MOST_ROUNDS):
        if transport.gap < aim or stalls > effort.level or effort.is_met(transport.value, transport.gap):
            break
        edges = _widest_gaps(transport.mesh, transport.gaps, transport.field.rough, limit)
        if transport.mesh.total(edges.sum()):
            transport = transport.refined(edges, guide)
        transport = transport.ascended(max(aim, best.gap / ROUND_GAIN**3))
        stalls = stalls + 1 if transport.gap > STALLED * best.gap else 0
        best = min(best, transport, key=lambda own: own.gap)
        # The ascent cannot see a jump move, and on a large mesh it is too dear to try again.
        if stalls and (may_jump(first.domain.classes) or first.mesh.cell_count > LARGE_MESH):
            break
    return best


def sketched(state: State, epsilon: float, first_delta: float) -> State:
    """Collective. From a solved state, refine until the contour is resolved."""
    limit = state.problem.mesh.cell_count + CELL_BUDGET[state.problem.mesh.dimension]
    return _steep(_resolved(state, epsilon, 0, limit), epsilon, LEAST_DELTA * first_delta)


def slope_holds(state: State) -> bool:
    """Collective. Whether |∇w| ≥ δ on the contour, wherever the tolerance applies."""
    mesh = state.problem.mesh
    return not mesh.total(np.count_nonzero(length(mesh.gradients(state.w)[_contour_cells(state, 0)]) < state.delta))


def _steep(state: State, epsilon: float, least_delta: float) -> State:
    """Lower δ until the slope holds."""
    while state.delta > 1.01 * least_delta and not slope_holds(state):
        state = replace(state, delta=state.delta / DELTA_FACTOR).solved(epsilon)
    return state if slope_holds(state) else _off_the_plateau(state)


def _off_the_plateau(state: State) -> State:
    """Where w is flat at 0, its zero level is noise. Take the nearest level that is steep, on the better side."""
    problem, owned = state.problem, slice(state.problem.mesh.nodes.owned)
    for factor in (0.25, 1, 4, 16):
        # Giving the plateau to A lowers the objective by ∫ m w over it.
        gains = problem.masses * state.w * (np.abs(state.w) < factor * state.delta)
        side = -1 if problem.mesh.total(gains[owned].sum()) >= 0 else 1
        shifted = replace(state, level=side * factor * state.delta)
        if slope_holds(shifted):
            return shifted
    return state


def _resolved(state: State, epsilon: float, effort: int, limit: int) -> State:
    mesh = state.problem.mesh
    rounds = VISITS * CELL_BUDGET[mesh.dimension] // mesh.cell_count
    for _ in range(min(max(rounds, effort > 0), MOST_ROUNDS)):
        mesh = state.problem.mesh
        cells = _contour_cells(state, state.problem.domain.felt_depth)
        excess = _excess(state, cells, epsilon) * 2**effort
        few = mesh.total(np.count_nonzero(excess > 1)) <= STRAGGLERS * mesh.total(len(cells))
        if few and mesh.largest(excess) < 2:
            break
        edges = _edges_within_budget(mesh, cells, excess, limit)
        if not mesh.total(edges.sum()):
            break
        state = state.refined(edges).solved(epsilon)
    return state


def _widest_gaps(mesh: BulkMesh, gaps: Floats, rough: Mask, limit: int) -> Mask:
    """The edges of the cells that hold most of the gap, for a mesh of about `limit` cells."""
    threshold, wanted = mesh.largest(gaps), REFINED_SHARE * mesh.total(gaps.sum())
    while mesh.total(gaps[gaps > threshold].sum()) < wanted:
        threshold /= 1.3
    fewest = min(FEWEST_REFINED * mesh.cell_count, mesh.total(np.count_nonzero(gaps > threshold / 1e3)))
    while mesh.total(np.count_nonzero(gaps > threshold)) < fewest:
        threshold /= 1.3
    # At a jump of ρ the field is held down by all the cells around a node, so they must shrink together.
    gaps = np.maximum(gaps, mesh.cell_maxima(mesh.node_maxima(gaps) * rough[: len(mesh.points)]))
    cells = np.flatnonzero(gaps > threshold)
    return _edges_within_budget(mesh, cells, 2 * gaps[cells] / threshold, limit)


def _edges_within_budget(mesh: BulkMesh, cells: Ints, excess: Floats, limit: int) -> Mask:
    """The edges that make these cells too large by `excess`, worst first, for a mesh of about `limit` cells."""
    # Splitting an edge adds about this many cells, with those that conformity needs.
    cost = {2: 3, 3: 10}[mesh.dimension]
    threshold = 1.0
    while True:
        chosen = excess > threshold
        edges = mesh.edges_longer(cells[chosen], mesh.diameters[cells[chosen]] / np.minimum(excess[chosen], 2))
        if cost * mesh.total(edges.sum()) <= max(limit - mesh.cell_count, 0):
            return edges
        threshold *= 1.25


def _contour_cells(state: State, depth: float) -> Ints:
    cells = state.problem.mesh.cut_cells(state.height)
    return cells[state.problem.depths[cells] < depth]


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
