"""Lower bounds on the least L₀ + ε Per and on the least L_ε, for the true densities in the whole space.

Both integrands are at least 0 beyond the walls, where the field is 0, so leaving that part out is safe.
"""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Ints
from flows.fem.bound_field import DualField
from flows.fem.bound_quadrature import Integral, interpolate
from flows.fem.bulk_newton import State
from flows.geometry.boundary import dot, unit


@dataclass(frozen=True, eq=False)
class Certificate:
    """A dual field p for a solved state, and its value ½ ∫ ρ − |g + div p|. All methods are collective."""

    state: State
    epsilon: float
    field: DualField
    value: Integral
    gaps: Floats  # each cell's part of the gap between that value and the objective of A = {w > 0}

    @staticmethod
    def of(state: State, epsilon: float) -> "Certificate":
        """The gap is ½ ∫ |g + div p| − sign(w) (g + div p)  +  ∫_{∂A} ερ + p·n."""
        field = DualField.of(state, epsilon)
        mesh, classes = field.mesh, state.problem.domain.classes
        d = mesh.dimension
        # p = ε (ρ·smooth + steady)
        smooth, steady = field.q * ~field.rough[:, None], field.q * field.least[:, None]
        div_smooth, div_steady = mesh.divergences(smooth), mesh.divergences(steady)
        # Adding ½ div(u p), whose integral is 0, cancels div p away from ∂A, and most of the variance with it.
        u = np.where(state.w > 0, 1.0, -1.0)
        grad_u = mesh.gradients(u)
        nodal = np.column_stack([mesh.points, smooth, steady, u, state.w])

        def integrand(cells: Ints, weights: Floats) -> Floats:
            values, each = interpolate(nodal, mesh.cells[cells], weights), np.repeat(cells, weights.shape[1])
            points, q, r = values[:, :d], values[:, d : 2 * d], values[:, 2 * d : 3 * d]
            sample = classes.sample(np.ascontiguousarray(points))
            rho, slope = np.exp(sample.log_rho), grad_u.take(each, axis=0)
            div_p = epsilon * (rho * (dot(sample.grad_log_rho, q) + div_smooth[each]) + div_steady[each])
            null = values[:, -2] * div_p + epsilon * (rho * dot(q, slope) + dot(r, slope))
            balance = rho * sample.contrast + div_p
            return np.stack([(rho - np.abs(balance) + null) / 2, np.abs(balance) * (balance * values[:, -1] < 0)])

        value = Integral.of(mesh, integrand)
        cut, gaps = mesh.cut_cells(state.w), value.by_cell[1].copy()
        corners, inward = mesh.cells[cut], unit(mesh.gradients(state.w)[cut])
        areas = mesh.volumes[cut] * np.abs(dot(grad_u[cut], inward)) / 2
        rho = np.exp(state.problem.sample.log_rho[corners].mean(axis=1))
        flux = dot(rho[:, None] * smooth[corners].mean(axis=1) + steady[corners].mean(axis=1), inward)
        gaps[cut] += epsilon * areas * np.maximum(rho - flux, 0)
        return Certificate(state, epsilon, field, value, gaps)

    @property
    def gap(self) -> float:
        return self.field.mesh.total(self.gaps.sum())

    def perimeter_bound(self) -> float:
        return self._clipped(self.value.from_below())

    def transport_bound(self) -> float:
        """The field suits a small ε. If it does badly here, moving the mass less far pairs more of it."""
        best = self._paired(self.epsilon)
        for share in (0.7, 0.5, 0.25, 0.0) if best.estimate < self.value.estimate - self.value.allowance else ():
            best = max(best, self._paired(share * self.epsilon), key=lambda paired: paired.estimate - paired.allowance)
        return self._clipped(best.from_below())

    def _paired(self, reach: float) -> Integral:
        """Pair x − rq with x + rq, for r ≤ ε:

            min L_ε ≥ ∫ min(a, b, a + b),    a = f₀(x − rq) det(I − r∇q),    b = f₁(x + rq) det(I + r∇q).

        Both maps keep the walls, so they have degree 1, and L_ε(A) ≥ ∫ a·[x − rq ∈ A⊕ε] + b·[x + rq ∈ Aᶜ⊕ε] even
        where they fold. For every x at least one of the two brackets is 1.
        """
        field, problem = self.field, self.state.problem
        mesh, classes = problem.mesh, problem.domain.classes
        shares = np.where(field.rough, field.least / np.maximum(np.exp(problem.sample.log_rho), 1e-300), 1.0)
        images = [mesh.points + sign * reach * shares[:, None] * field.q for sign in (-1, 1)]
        stretches = [mesh.stretches(image) for image in images]

        def integrand(cells: Ints, weights: Floats) -> Floats:
            a, b = (
                np.exp(classes.log_f(label, interpolate(images[label], mesh.cells[cells], weights)))
                * np.repeat(stretches[label][cells], weights.shape[1])
                for label in (0, 1)
            )
            return np.minimum(np.minimum(a, b), a + b)[None]

        return Integral.of(mesh, integrand)

    def _clipped(self, bound: float) -> float:
        return float(np.clip(bound, 0, min(self.state.problem.domain.classes.weights)))
