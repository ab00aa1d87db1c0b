"""Raise the value of a dual field, by accelerated projected gradient steps on the cells where it falls short.

The value is ½ ∫ ρ − |s| with s = g + div p. The steps lower ∫ φ(s) − div(u p) at Gauss points, where φ is a Huber
function and u = ±1 is the sign of w at the nodes. The second term integrates to 0, but without it the steps would
feed on the error of the rule.
"""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Mask
from flows.fem.bounds.field import PLACES, DualField
from flows.fem.bounds.kernels import advance, linearise, loss_and_gradient, stiffness
from flows.fem.bounds.quadrature import BLOCK, interpolate
from flows.fem.huber.newton import State
from flows.geometry.boundary import dot

# Steps come in batches, until one gains less than this, by dimension.
BATCH, MOST_BATCHES = 10, 30
LEAST_GAIN = {2: 2e-6, 3: 3e-5}
# φ is round where |s|/ρ is below this multiple of the spread of g/ρ in the cell, or below the least width.
WIDTH, LEAST_WIDTH = 2.0, 0.02
# A step changes s by about the width. So errors in q of these sizes, which put errors of ε/h times as much into
# s/ρ, are first removed with a φ that wide.
ERRORS = (0.1, 0.01)
# Cells in which s/ρ has the right sign by this margin need no steps.
MARGIN = 0.02
# The barycentric coordinates of the rule of degree 2.
GAUSS = {d: (1 - 1 / np.sqrt(d + 2)) / (d + 1) + np.eye(d + 1) / np.sqrt(d + 2) for d in (2, 3)}


def improved(field: DualField, state: State, epsilon: float) -> DualField:
    """Collective. The result is feasible however far the steps get."""
    ascent = _Ascent(field, state, epsilon)
    for error in ERRORS:
        widths = np.maximum(ascent.widths, error * epsilon / field.mesh.diameters[ascent.cells, None])
        if ascent.shortfall(widths) > 30 * LEAST_GAIN[field.mesh.dimension]:
            ascent.run(widths)
    ascent.run(ascent.widths)
    q = field.q.copy()
    q[ascent.moving] += ascent.change[:-1]
    return replace(field, q=q)


class _Ascent:
    """s at the Gauss points of some cells, as an affine function of the change of q. Methods are collective.

    Each cell has its own unit of ρ, so that single precision is enough for the matrices.
    """

    def __init__(self, field: DualField, state: State, epsilon: float) -> None:
        self.field, self.state, self.epsilon = field, state, epsilon
        mesh, d = field.mesh, field.mesh.dimension
        self.signs = np.where(state.height > 0, 1.0, -1.0)
        loose = self._loose_nodes()
        loose_edges = loose[mesh.edges[:, 0]] | loose[mesh.edges[:, 1]]
        self.nodes, self.edges = mesh.nodes.subset(loose), mesh.shared_edges.subset(loose_edges)
        self.cells = np.flatnonzero(mesh.cell_maxima(loose))
        self.moving = np.flatnonzero(np.concatenate([loose, loose_edges]))
        # Rows that stay fixed all point to a spare last one, which holds 0.
        places = np.full(len(field.q), len(self.moving), dtype=np.int32)
        places[self.moving] = np.arange(len(self.moving))
        self.unknowns = places[field.rows(self.cells)]
        self.change, self.pull = np.zeros((2, len(self.moving) + 1, d))
        self.matrices = np.empty((len(self.cells), d + 1, self.unknowns.shape[1] * d), dtype=np.float32)
        self.sources, self.widths = np.empty((2, len(self.cells), d + 1))
        self.masses = np.empty(len(self.cells))
        for start in range(0, len(self.cells), BLOCK):
            self._fill(slice(start, start + BLOCK))

    def shortfall(self, widths: Floats) -> float:
        """The mass of s with the wrong sign by more than these widths, before any step."""
        wrong = -self.sources * self.signs[self.field.mesh.cells[self.cells]]
        return self.field.mesh.total((self.masses @ np.where(wrong > widths, wrong, 0)).sum())

    def run(self, widths: Floats) -> None:
        mesh, d = self.field.mesh, self.field.mesh.dimension
        steps = 1 / (
            self._combine(stiffness(self.unknowns, self.matrices, widths, self.masses, len(self.pull))) + 1e-200
        )
        start, sliding = self.field.q[self.moving], self.field.sliding[self.moving]
        ahead, last = self.change.copy(), np.inf
        for step in range(BATCH * MOST_BATCHES):
            loss, gradient = loss_and_gradient(
                self.unknowns, self.matrices, self.sources, widths, self.masses, self.pull, ahead, (0,) * d
            )
            if step % BATCH == 0:
                loss = mesh.total(loss)
                if step > BATCH and last - loss < LEAST_GAIN[d]:  # the first batch only gathers speed
                    return
                last = loss
            advance(start, self.change, ahead, self._combine(gradient), steps, sliding, step / (step + 3))

    def _combine(self, values: Floats) -> Floats:
        self.nodes.combine(values[: len(self.nodes.numbers)])
        self.edges.combine(values[len(self.nodes.numbers) : -1])
        return values

    def _fill(self, part: slice) -> None:
        field, mesh, d = self.field, self.field.mesh, self.field.mesh.dimension
        cells = self.cells[part]
        corners, rows, weights = mesh.cells[cells], field.rows(cells), np.tile(GAUSS[d], (len(cells), 1, 1))
        sample = self.state.problem.domain.classes.sample(interpolate(mesh.points, corners, weights))
        rho = np.exp(np.maximum(sample.log_rho, -100))
        s = rho * sample.contrast + self.epsilon * field.flux(cells, weights, rho, sample.grad_log_rho)[1]
        rho = rho.reshape(-1, d + 1)
        unit = rho.max(axis=1, keepdims=True)
        self.masses[part], self.sources[part] = mesh.volumes[cells] * unit[:, 0] / (d + 1), s.reshape(-1, d + 1) / unit
        spread = sample.contrast.reshape(-1, d + 1).std(axis=1, keepdims=True)
        self.widths[part] = np.maximum(rho / unit, 0.1) * np.maximum(WIDTH * spread, LEAST_WIDTH)
        linearise(
            self.epsilon, GAUSS[d], PLACES[d], mesh.hats[cells], rho / unit, sample.grad_log_rho.reshape(-1, d + 1, d),
            field.rough[rows], field.least[rows] / unit, self.signs[corners], self.masses[part], self.unknowns[part],
            self.matrices[part], self.pull, (0,) * d,
        )  # fmt: skip

    def _loose_nodes(self) -> Mask:
        """The nodes of the cells that the contour cuts or in which s may have the wrong sign, where there is mass."""
        mesh, problem = self.field.mesh, self.state.problem
        q = self.field.q[: len(mesh.points)]
        nodal = self.signs * (problem.sample.contrast + self.epsilon * dot(problem.sample.grad_log_rho, q))
        wrong = mesh.cell_maxima(-nodal) - self.signs[mesh.cells[:, 0]] * self.epsilon * mesh.divergences(q)
        troubled = (wrong > -MARGIN) | mesh.cell_maxima(self.field.rough)
        troubled[mesh.cut_cells(self.state.height)] = True
        return mesh.node_sums(1.0 * (troubled & (problem.depths < 0))) > 0
