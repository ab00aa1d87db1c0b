"""A lower bound on the least L₀ + ε Per, for the true densities in the whole space.

The integrand is at least 0 beyond the walls, where the field is 0, so leaving that part out is safe.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.fem.bounds.ascent import Ascent
from flows.fem.bounds.balance import Balancing, perimeter_balance
from flows.fem.bounds.field import DualField
from flows.fem.bounds.quadrature import Integral, interpolate
from flows.fem.huber.mesh import BulkMesh
from flows.fem.huber.newton import State
from flows.geometry.boundary import dot, length, unit

# A batch of steps of the ascent must gain this share of the gap aimed at.
LEAST_GAIN = 0.008
# The cells that are left out of the ascent hold at most this share of that gap.
NEGLECTED = 0.1
# Cells in which s/ρ has the right sign by this margin need no steps.
MARGIN = 0.02


@dataclass(frozen=True, eq=False)
class Certificate:
    """A dual field p for a solved state, and its value ½ ∫ ρ − |g + div p|. All methods are collective."""

    state: State
    epsilon: float
    field: DualField
    value: Integral
    gap_off_contour: float  # in the cells that touch none that the contour cuts
    gaps: Floats  # each cell's part of the gap between that value and the objective of A = {w > 0}

    @staticmethod
    def of(state: State, epsilon: float, aim: float) -> "Certificate":
        """The gap is ½ ∫ |g + div p| − sign(w) (g + div p)  +  ∫_{∂A} ερ − |p|.

        The last term takes p to be normal to ∂A, since the kinks of a linear contour are no fault of the field.
        `aim` is the gap that would do.
        """
        field, mesh, classes = DualField.of(state), state.problem.mesh, state.problem.domain.classes
        loose = _loose_nodes(field, state, epsilon, aim)
        ascent = Ascent(field, partial(perimeter_balance, classes, epsilon), epsilon, state.height > 0, loose)
        field = ascent.improved(LEAST_GAIN * aim)
        # Adding ½ div(u p), whose integral is 0, cancels div p away from ∂A, and most of the variance with it.
        nodal = np.column_stack([np.where(state.height > 0, 1.0, -1.0), state.height])
        grad_u = mesh.gradients(nodal[:, 0].copy())

        def integrand(cells: Ints, weights: Floats) -> Floats:
            corners = mesh.cells[cells]
            sample = classes.sample(interpolate(mesh.points, corners, weights))
            rho, (u, w) = np.exp(sample.log_rho), interpolate(nodal, corners, weights).T
            flux, divergence = field.flux(cells, weights, rho, sample.grad_log_rho)
            null = epsilon * (u * divergence + dot(flux, np.repeat(grad_u[cells], weights.shape[1], axis=0)))
            balance = rho * sample.contrast + epsilon * divergence
            return np.stack([(rho - np.abs(balance) + null) / 2, np.abs(balance) * (balance * w < 0)])

        value = Integral.of(mesh, integrand)
        gaps = value.by_cell[1]
        cut, centres, areas = on_contour(mesh, state.height)
        rho = np.exp(state.problem.sample.log_rho[mesh.cells[cut]].mean(axis=1))
        # A corner beyond the support says nothing of ρ on the contour.
        rho[rho == 0] = np.exp(classes.log_rho(interpolate(mesh.points, mesh.cells[cut], centres)[rho == 0]))
        flux, _ = field.flux(cut, centres, rho, np.zeros((len(cut), mesh.dimension)))
        beside = mesh.cell_maxima(mesh.node_sums(grad_u.any(axis=1).astype(float))) > 0
        gap_off_contour = mesh.total(gaps[~beside].sum())
        gaps[cut] += epsilon * areas * np.maximum(rho - length(flux), 0)
        return Certificate(state, epsilon, field, value, gap_off_contour, gaps)

    @property
    def gap(self) -> float:
        return self.field.mesh.total(self.gaps.sum())

    @property
    def balancing(self) -> Balancing:
        return partial(perimeter_balance, self.state.problem.domain.classes, self.epsilon)


def heavy_nodes(mesh: BulkMesh, densities: Floats, aim: float) -> Mask:
    """Collective. With these densities in the cells, the corners of all but some that hold a small share of `aim`."""
    masses, threshold = densities * mesh.volumes, NEGLECTED * aim
    while mesh.total(masses[masses < threshold].sum()) > NEGLECTED * aim:
        threshold /= 3
    return mesh.node_sums((masses >= threshold).astype(float)) > 0


def on_contour(mesh: BulkMesh, height: Floats) -> tuple[Ints, Floats, Floats]:
    """The cells that the zero level cuts, the barycentric coordinates (n, 1, d + 1) of a central zero, and its area."""
    cut = mesh.cut_cells(height)
    values = height[mesh.cells[cut]]
    inside = values > 0
    above, below = ((np.abs(values) * side).sum(axis=1, keepdims=True) for side in (inside, ~inside))
    weights = np.where(inside, below, above)
    rise, inward = (np.einsum("nc,nci->ni", nodal, mesh.hats[cut]) for nodal in (inside, values))
    areas = mesh.volumes[cut] * np.abs(dot(rise, unit(inward)))
    return cut, (weights / weights.sum(axis=1, keepdims=True))[:, None], areas


def _loose_nodes(field: DualField, state: State, epsilon: float, aim: float) -> Mask:
    """The nodes of the cells that the contour cuts or in which s may have the wrong sign, where there is mass."""
    mesh, sample = field.mesh, state.problem.sample
    q, signs = field.q[: len(mesh.points)], np.where(state.height > 0, 1.0, -1.0)
    nodal = signs * (sample.contrast + epsilon * dot(sample.grad_log_rho, q))
    wrong = mesh.cell_maxima(-nodal) - signs[mesh.cells[:, 0]] * epsilon * mesh.divergences(q)
    troubled = (wrong > -MARGIN) | mesh.cell_maxima(field.rough)
    troubled[mesh.cut_cells(state.height)] = True
    return heavy_nodes(mesh, troubled * np.exp(mesh.cell_maxima(sample.log_rho)), aim)
