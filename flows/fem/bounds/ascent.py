"""Raise the value of a dual field, by accelerated projected gradient steps on the cells where it falls short.

The value is ½ ∫ ρ − |s|, where the balance s changes by a divergence, div p. The steps lower ∫ φ(s) − div(u p) at Gauss
points, where φ is a Huber function and u = ±1 is the label of the best set at the nodes. The second term integrates to
0, but without it the steps would feed on the error of the rule.
"""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Mask
from flows.fem.bounds.balance import Balancing
from flows.fem.bounds.field import PLACES, DualField
from flows.fem.bounds.kernels import advance, linearise, loss_and_gradient, stiffness
from flows.fem.bounds.quadrature import BLOCK
from flows.fem.huber.shared import MAXIMUM, SUM
from flows.geometry.boundary import length

# Steps come in batches, until one gains too little.
BATCH, MOST_BATCHES = 10, 30
# φ is round where |s|/ρ is below this multiple of the spread of g/ρ in the cell, or below the least width.
WIDTH, LEAST_WIDTH = 2.0, 0.02
# A step changes s by about the width. So errors in q of these sizes, which put errors of ε/h times as much into
# s/ρ, are first removed with a φ that wide.
ERRORS = (0.1, 0.01)
# The barycentric coordinates of the rule of degree 2.
GAUSS = {d: (1 - 1 / np.sqrt(d + 2)) / (d + 1) + np.eye(d + 1) / np.sqrt(d + 2) for d in (2, 3)}


class Ascent:
    """s at the Gauss points of the cells at `loose` nodes, as an affine function of the change of q.

    Methods are collective. Each cell has its own unit of ρ, so that single precision is enough for the matrices.
    """

    def __init__(self, field: DualField, balancing: Balancing, epsilon: float, inside: Mask, loose: Mask) -> None:
        self.field, self.balancing, self.epsilon = field, balancing, epsilon
        mesh, d = field.mesh, field.mesh.dimension
        self.signs = np.where(inside, 1.0, -1.0)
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
        self.masses, self.drifts = np.empty((2, len(self.cells)))
        for start in range(0, len(self.cells), BLOCK):
            self._fill(slice(start, start + BLOCK))

    def improved(self, least_gain: float, trust: float = np.inf, rough: bool = True) -> DualField:
        """A field that is feasible however far the steps get.

        A batch of steps must gain `least_gain`. No density at the end of a move changes by more than `trust` in its
        logarithm. `rough` tells that the field may have large errors.
        """
        mesh = self.field.mesh
        drifts = np.zeros(len(self.pull))
        if np.isfinite(trust):
            np.maximum.at(drifts, self.unknowns.ravel(), self.drifts.repeat(self.unknowns.shape[1]))
        radii = trust / np.maximum(self.epsilon * self._combine(drifts, MAXIMUM), 1)
        for error in ERRORS if rough else ():
            widths = np.maximum(self.widths, error * self.epsilon / mesh.diameters[self.cells, None])
            if self._shortfall(widths) > 30 * least_gain:
                self._run(widths, radii, least_gain)
        self._run(self.widths, radii, least_gain)
        q = self.field.q.copy()
        q[self.moving] += self.change[:-1]
        return replace(self.field, q=q)

    def _shortfall(self, widths: Floats) -> float:
        """The mass of s with the wrong sign by more than these widths, before any step."""
        wrong = -self.sources * self.signs[self.field.mesh.cells[self.cells]]
        return self.field.mesh.total((self.masses @ np.where(wrong > widths, wrong, 0)).sum())

    def _run(self, widths: Floats, radii: Floats, least_gain: float) -> None:
        mesh, d = self.field.mesh, self.field.mesh.dimension
        steps = 1 / (
            self._combine(stiffness(self.unknowns, self.matrices, widths, self.masses, len(self.pull))) + 1e-200
        )
        start, sliding = self.field.q[self.moving], self.field.sliding[self.moving]
        ahead, losses = self.change.copy(), []
        for step in range(BATCH * MOST_BATCHES):
            loss, gradient = loss_and_gradient(
                self.unknowns, self.matrices, self.sources, widths, self.masses, self.pull, ahead, (0,) * d
            )
            if step % BATCH == 0:
                losses.append(mesh.total(loss))
                if step > BATCH and losses[-2] - losses[-1] < least_gain:  # the first batch only gathers speed
                    break
            advance(start, self.change, ahead, self._combine(gradient), steps, radii, sliding, step / (step + 3))

    def _combine(self, values: Floats, mode: int = SUM) -> Floats:
        self.nodes.combine(values[: len(self.nodes.numbers)], mode)
        self.edges.combine(values[len(self.nodes.numbers) : -1], mode)
        return values

    def _fill(self, part: slice) -> None:
        field, mesh, d = self.field, self.field.mesh, self.field.mesh.dimension
        cells = self.cells[part]
        rows, balance = field.rows(cells), self.balancing(field, cells, np.tile(GAUSS[d], (len(cells), 1, 1)))
        s, size = balance.s.reshape(-1, d + 1), balance.size.reshape(-1, d + 1)
        unit = size.max(axis=1, keepdims=True)
        self.masses[part], self.sources[part] = mesh.volumes[cells] * unit[:, 0] / (d + 1), s / unit
        spread = balance.contrast.reshape(-1, d + 1).std(axis=1, keepdims=True)
        self.widths[part] = np.maximum(size / unit, 0.1) * np.maximum(WIDTH * spread, LEAST_WIDTH)
        vectors = balance.vectors.reshape(-1, d + 1, d) / unit[:, :, None]
        self.drifts[part] = length(vectors).max(axis=1)
        linearise(
            self.epsilon, GAUSS[d], PLACES[d], mesh.hats[cells], vectors,
            balance.tensors.reshape(-1, d + 1, d, d) / unit[:, :, None, None], field.rough[rows],
            field.least[rows] / unit, self.signs[mesh.cells[cells]], self.masses[part], self.unknowns[part],
            self.matrices[part], self.pull, (0,) * d,
        )  # fmt: skip
