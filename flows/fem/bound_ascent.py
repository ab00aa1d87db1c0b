"""Raise the value of a dual field, by accelerated projected gradient steps on the cells where it falls short.

The value is ½ ∫ ρ − |s| with s = g + div p. The steps lower ∫ φ(s) − div(u p) at Gauss points, where φ is a Huber
function and u = ±1 is the sign of w at the nodes. The second term integrates to 0, but without it the steps would
feed on the error of the rule.
"""

from dataclasses import replace

import numba
import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.fem.bound_field import PLACES, DualField
from flows.fem.bound_quadrature import BLOCK, interpolate
from flows.fem.bulk_newton import State
from flows.geometry.boundary import dot

# Steps come in batches, until one gains less than this, by dimension.
BATCH, MOST_BATCHES = 10, 60
LEAST_GAIN = {2: 1e-6, 3: 2e-5}
# φ is round where |s|/ρ is below this multiple of the spread of g/ρ in the cell, or below the least width.
WIDTH, LEAST_WIDTH = 2.0, 0.02
MARGIN = 0.02
# The barycentric coordinates of the rule of degree 2.
GAUSS = {d: (1 - 1 / np.sqrt(d + 2)) / (d + 1) + np.eye(d + 1) / np.sqrt(d + 2) for d in (2, 3)}


def improved(field: DualField, state: State, epsilon: float) -> DualField:
    """Collective."""
    mesh, d = field.mesh, field.mesh.dimension
    loose = _loose_nodes(field, state, epsilon)
    cells = np.flatnonzero(mesh.cell_maxima(loose))
    loose_edges = loose[mesh.edges[:, 0]] | loose[mesh.edges[:, 1]]
    nodes, edges = mesh.nodes.subset(loose), mesh.shared_edges.subset(loose_edges)
    moving = np.flatnonzero(np.concatenate([loose, loose_edges]))
    # Rows that stay fixed all point to a spare last one, which holds 0.
    places = np.full(len(field.q), len(moving), dtype=np.int32)
    places[moving] = np.arange(len(moving))
    unknowns = places[field.rows(cells)]

    def combine(values: Floats) -> Floats:
        nodes.combine(values[: len(nodes.numbers)])
        edges.combine(values[len(nodes.numbers) : -1])
        return values

    matrices = np.empty((len(cells), d + 1, unknowns.shape[1] * d), dtype=np.float32)
    sources, widths, masses = (np.empty((len(cells), d + 1)) for _ in range(3))
    pull, stiffness = np.zeros((len(moving) + 1, d)), np.zeros(len(moving) + 1)
    signs = np.where(state.height > 0, 1.0, -1.0)
    for start in range(0, len(cells), BLOCK):
        part = slice(start, start + BLOCK)
        block, corners = cells[part], mesh.cells[cells[part]]
        weights = np.tile(GAUSS[d], (len(block), 1, 1))
        sample = state.problem.domain.classes.sample(interpolate(mesh.points, corners, weights))
        rho = np.exp(np.maximum(sample.log_rho, -100))
        s = rho * sample.contrast + epsilon * field.flux(block, weights, rho, sample.grad_log_rho)[1]
        rho = rho.reshape(-1, d + 1)
        # Each cell has its own unit of ρ, so that single precision is enough.
        unit = rho.max(axis=1, keepdims=True)
        masses[part], sources[part] = mesh.volumes[block, None] * unit / (d + 1), s.reshape(-1, d + 1) / unit
        spread = sample.contrast.reshape(-1, d + 1).std(axis=1, keepdims=True)
        widths[part] = np.maximum(rho / unit, 0.1) * np.maximum(WIDTH * spread, LEAST_WIDTH)
        rows = field.rows(block)
        _linear_part(
            epsilon, GAUSS[d], PLACES[d], mesh.hats[block], rho / unit, sample.grad_log_rho.reshape(-1, d + 1, d),
            field.rough[rows], field.least[rows] / unit, signs[corners], masses[part], widths[part], unknowns[part],
            matrices[part], pull, stiffness, (0,) * d,
        )  # fmt: skip

    steps = 1 / np.maximum(combine(stiffness), 1e-200)
    start_q, sliding = field.q[moving], field.sliding[moving]
    change, ahead, last = np.zeros_like(pull), np.zeros_like(pull), np.inf
    for step in range(BATCH * MOST_BATCHES):
        value, gradient = _gradient(unknowns, matrices, sources, widths, masses, pull, ahead, (0,) * d)
        if step % BATCH == 0:
            value = mesh.total(value)
            if step != BATCH and last - value < LEAST_GAIN[d]:
                break
            last = value
        _advance(start_q, change, ahead, combine(gradient), steps, sliding, step / (step + 3))
    q = field.q.copy()
    q[moving] += change[:-1]
    return replace(field, q=q)


def _loose_nodes(field: DualField, state: State, epsilon: float) -> Mask:
    """The nodes of the cells that the contour cuts or in which s may have the wrong sign, where there is mass."""
    mesh, sample = field.mesh, state.problem.sample
    q, signs = field.q[: len(mesh.points)], np.where(state.height > 0, 1.0, -1.0)
    nodal = signs * (sample.contrast + epsilon * dot(sample.grad_log_rho, q))
    shortfall = mesh.cell_maxima(-nodal) - signs[mesh.cells[:, 0]] * epsilon * mesh.divergences(q)
    troubled = (shortfall > -MARGIN) | mesh.cell_maxima(field.rough)
    troubled[mesh.cut_cells(state.height)] = True
    return mesh.node_sums(1.0 * (troubled & (state.problem.depths < 0))) > 0


@numba.njit(cache=True, error_model="numpy", fastmath=True)
def _linear_part(
    epsilon: float,
    gauss: Floats,
    places: Ints,
    hats: Floats,
    rho: Floats,
    drift: Floats,
    rough: Mask,
    least: Floats,
    signs: Floats,
    masses: Floats,
    widths: Floats,
    unknowns: Ints,
    matrices: Floats,
    pull: Floats,
    stiffness: Floats,
    axes: tuple[int, ...],
) -> None:
    """Fill `matrices` with ∂s/∂q; add ∂/∂q ∫ div(u p) to `pull`, and a bound on the Hessian to `stiffness`."""
    d = len(axes)
    count = (d + 1) * (d + 2) // 2
    values, gradients = np.empty(count), np.empty((count, d))
    sizes, slope = np.empty(count), np.empty(d)
    for cell in range(len(hats)):
        for point in range(d + 1):
            values[:], gradients[:], slope[:], sign = 0.0, 0.0, 0.0, 0.0
            for i in range(d + 1):
                sign += gauss[point, i] * signs[cell, i]
                for axis in range(d):
                    slope[axis] += signs[cell, i] * hats[cell, i, axis]
                for j in range(d + 1):
                    values[places[i, j]] += gauss[point, i] * gauss[point, j]
                    for axis in range(d):
                        gradients[places[i, j], axis] += 2 * gauss[point, i] * hats[cell, j, axis]
            for a in range(count):
                factor = epsilon * (least[cell, a] if rough[cell, a] else rho[cell, point])
                square = 0.0
                for axis in range(d):
                    entry = gradients[a, axis] + (0.0 if rough[cell, a] else values[a] * drift[cell, point, axis])
                    matrices[cell, point, a * d + axis] = factor * entry
                    null = sign * entry + values[a] * slope[axis]
                    pull[unknowns[cell, a], axis] += masses[cell, point] * factor * null
                    square += entry * entry
                sizes[a] = factor * np.sqrt(square)
            scale = masses[cell, point] * sizes.sum() / widths[cell, point]
            for a in range(count):
                stiffness[unknowns[cell, a]] += scale * sizes[a]


@numba.njit(cache=True, error_model="numpy", fastmath=True)
def _gradient(
    unknowns: Ints,
    matrices: Floats,
    sources: Floats,
    widths: Floats,
    masses: Floats,
    pull: Floats,
    change: Floats,
    axes: tuple[int, ...],
) -> tuple[float, Floats]:
    """This rank's part of the loss, up to a constant, and of the gradient of twice the loss."""
    d = len(axes)
    count = (d + 1) * (d + 2) // 2
    value, result = -np.dot(pull.ravel(), change.ravel()), -pull
    local, back = np.empty(count * d, dtype=np.float32), np.empty(count * d, dtype=np.float32)
    for cell in range(len(unknowns)):
        for a in range(count):
            for axis in range(d):
                local[a * d + axis] = change[unknowns[cell, a], axis]
                back[a * d + axis] = 0
        for point in range(d + 1):
            rise = np.float32(0)
            for entry in range(count * d):
                rise += matrices[cell, point, entry] * local[entry]
            s = sources[cell, point] + rise
            sign = np.float32(min(max(s / widths[cell, point], -1.0), 1.0))
            value += masses[cell, point] * sign * (s - sign * widths[cell, point] / 2)
            for entry in range(count * d):
                back[entry] += sign * matrices[cell, point, entry]
        for a in range(count):
            for axis in range(d):
                result[unknowns[cell, a], axis] += masses[cell, 0] * back[a * d + axis]
    return value / 2, result


@numba.njit(cache=True, error_model="numpy")
def _advance(
    start: Floats, change: Floats, ahead: Floats, gradient: Floats, steps: Floats, sliding: Mask, momentum: float
) -> None:
    """start + change ← the feasible point nearest to a step from start + ahead; ahead ← change, extrapolated."""
    for row in range(len(start)):
        square = 0.0
        for axis in range(start.shape[1]):
            moved = start[row, axis] + ahead[row, axis] - steps[row] * gradient[row, axis]
            ahead[row, axis] = moved * sliding[row, axis]
            square += ahead[row, axis] ** 2
        scale = 1 / np.sqrt(square) if square > 1 else 1.0
        for axis in range(start.shape[1]):
            value = scale * ahead[row, axis] - start[row, axis]
            ahead[row, axis] = value + momentum * (value - change[row, axis])
            change[row, axis] = value
