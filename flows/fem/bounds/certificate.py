"""Lower bounds on the least L₀ + ε Per and on the least L_ε, for the true densities in the whole space.

Both integrands are at least 0 beyond the walls, where the field is 0, so leaving that part out is safe.
"""

from dataclasses import dataclass, replace

import numba
import numpy as np

from flows.arrays import Floats, Ints
from flows.densities.classes import Classes
from flows.fem.bounds.ascent import improved
from flows.fem.bounds.field import DualField
from flows.fem.bounds.quadrature import Integral, interpolate
from flows.fem.huber.newton import State
from flows.geometry.boundary import dot, length, unit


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
    def of(state: State, epsilon: float) -> "Certificate":
        """The gap is ½ ∫ |g + div p| − sign(w) (g + div p)  +  ∫_{∂A} ερ − |p|.

        The last term takes p to be normal to ∂A, since the kinks of a linear contour are no fault of the field.
        """
        field = improved(DualField.of(state), state, epsilon)
        mesh, classes = field.mesh, state.problem.domain.classes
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
        cut = mesh.cut_cells(state.height)
        corners, inward = mesh.cells[cut], unit(mesh.gradients(state.w)[cut])
        rho = np.exp(state.problem.sample.log_rho[corners].mean(axis=1))
        flux, _ = field.flux(cut, _on_contour(state.height[corners])[:, None], rho, np.zeros_like(inward))
        areas = mesh.volumes[cut] * np.abs(dot(grad_u[cut], inward)) / 2
        beside = mesh.cell_maxima(mesh.node_sums(grad_u.any(axis=1).astype(float))) > 0
        gap_off_contour = mesh.total(gaps[~beside].sum())
        gaps[cut] += epsilon * areas * np.maximum(rho - length(flux), 0)
        return Certificate(state, epsilon, field, value, gap_off_contour, gaps)

    @property
    def gap(self) -> float:
        return self.field.mesh.total(self.gaps.sum())

    def perimeter_bound(self) -> float:
        return self._clipped(self.value.from_below())

    def transport_bound(self) -> float:
        """The field suits a small ε. Where it does badly, moving the mass less far pairs more of it."""
        field, log_rho = self.field, self.state.problem.sample.log_rho
        if field.rough.any():
            rho = np.exp(np.concatenate([log_rho, log_rho[field.mesh.edges].max(axis=1)]))
            shares = np.where(field.rough, np.minimum(field.least / np.maximum(rho, 1e-300), 1), 1)
            field = replace(field, q=field.q * shares[:, None])
        classes = self.state.problem.domain.classes
        tries = [_paired(classes, field, self.epsilon)]
        if tries[0].estimate < self.value.estimate - self.value.allowance:
            tries += [_paired(classes, field, share * self.epsilon) for share in (0.75, 0.5, 0.25, 0.0)]
        return self._clipped(max(tries, key=lambda paired: paired.estimate - paired.allowance).from_below())

    def _clipped(self, bound: float) -> float:
        return float(np.clip(bound, 0, min(self.state.problem.domain.classes.weights)))


def _paired(classes: Classes, field: DualField, reach: float) -> Integral:
    """The mass that pairs x − rq with x + rq, for r ≤ ε:

        min L_ε ≥ ∫ min(a, b, a + b),    a = f₀(x − rq) det(I − r∇q),    b = f₁(x + rq) det(I + r∇q).

    Both maps keep the walls, so they have degree 1, and L_ε(A) ≥ ∫ a·[x − rq ∈ A⊕ε] + b·[x + rq ∈ Aᶜ⊕ε] even where
    they fold. For every x at least one of the two brackets is 1.
    """
    mesh = field.mesh

    def integrand(cells: Ints, weights: Floats) -> Floats:
        points, (q, gradient) = interpolate(mesh.points, mesh.cells[cells], weights), field.at(cells, weights)
        a = np.exp(classes.log_f(0, points - reach * q)) * _stretches(gradient, -reach)
        b = np.exp(classes.log_f(1, points + reach * q)) * _stretches(gradient, reach)
        return np.minimum(np.minimum(a, b), a + b)[None]

    return Integral.of(mesh, integrand)


def _on_contour(values: Floats) -> Floats:
    """The barycentric coordinates of a central zero in cells with these values at their corners."""
    inside = values > 0
    above, below = ((np.abs(values) * side).sum(axis=1, keepdims=True) for side in (inside, ~inside))
    weights = np.where(inside, below, above)
    return weights / weights.sum(axis=1, keepdims=True)


@numba.njit(cache=True, fastmath=True)
def _stretches(gradients: Floats, step: float) -> Floats:
    """det(I + step·gradient), several times faster than by LAPACK."""
    result, matrix = np.zeros(len(gradients)), np.eye(3)
    for point in range(len(gradients)):
        for i in range(gradients.shape[1]):
            for j in range(gradients.shape[1]):
                matrix[i, j] = (i == j) + step * gradients[point, i, j]
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            result[point] += matrix[i, 0] * (matrix[j, 1] * matrix[k, 2] - matrix[j, 2] * matrix[k, 1])
    return result
