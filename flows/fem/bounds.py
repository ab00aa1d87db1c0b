"""Lower bounds on the least L₀ + ε Per and on the least L_ε, for the true densities in the whole space.

Both integrands are at least 0 beyond the walls, where the field is 0, so leaving that part out is safe.
"""

import numpy as np

from flows.arrays import Floats, Ints
from flows.fem.bound_field import DualField
from flows.fem.bound_quadrature import integral_from_below, interpolate
from flows.fem.bulk_adapt import CELL_BUDGET, edges_within_budget
from flows.fem.bulk_newton import State
from flows.geometry.boundary import dot, unit

# By dimension, the duality gap at which refinement stops.
GAP = {2: 3e-4, 3: 2.5e-3}
MOST_ROUNDS = 8
# A round refines the cells that hold this share of the gap.
REFINED_SHARE = 0.75


def perimeter_bound(state: State, epsilon: float) -> tuple[float, State, DualField]:
    """Collective. The bound on (R′), with the solution and the field on the mesh that it needed."""
    d = state.problem.mesh.dimension
    limit = state.problem.mesh.cell_count + 2 * CELL_BUDGET[d]
    best, gap = 0.0, np.inf
    for remaining in reversed(range(MOST_ROUNDS)):
        mesh = state.problem.mesh
        field = DualField.of(state, epsilon)
        bound, gaps = _bound_and_gaps(state, field, epsilon)
        best = max(best, bound)
        gap, last_gap = mesh.total(gaps.sum()), gap
        if gap < GAP[d] or 0.85 * last_gap < gap < 2 * GAP[d] or not remaining:
            break
        threshold = mesh.largest(gaps)
        while mesh.total(gaps[gaps > threshold].sum()) < REFINED_SHARE * gap:
            threshold /= 1.3
        cells = np.flatnonzero(gaps > threshold)
        edges = edges_within_budget(state, cells, 2 * gaps[cells] / threshold, limit)
        if not mesh.total(edges.sum()):
            break
        state = state.refined(edges).solved(epsilon)
    return min(best, *state.problem.domain.classes.weights), state, field


def transport_bound(state: State, field: DualField, epsilon: float) -> float:
    """Collective. Pair x − εq with x + εq:

        min L_ε ≥ ∫ min(a, b, a + b),    a = f₀(x − εq) det(I − ε∇q),    b = f₁(x + εq) det(I + ε∇q).

    Both maps keep the walls, so they have degree 1, and L_ε(A) = ∫ a·[x − εq ∈ A⊕ε] + b·[x + εq ∈ Aᶜ⊕ε] even where
    they fold. For every x at least one of the two brackets is 1.
    """
    mesh, classes = field.mesh, state.problem.domain.classes
    rho = np.exp(state.problem.sample.log_rho)
    shifts = epsilon * field.q * np.where(field.rough, field.least / np.maximum(rho, 1e-300), 1.0)[:, None]
    images = mesh.points - shifts, mesh.points + shifts

    def integrand(cells: Ints, weights: Floats) -> Floats:
        corners = mesh.cells[cells]
        a, b = (
            np.exp(classes.log_f(label, interpolate(image, corners, weights)))
            * np.repeat(_determinants(image[corners].transpose(0, 2, 1) @ mesh.hats[cells]), weights.shape[1])
            for label, image in enumerate(images)
        )
        return np.minimum(np.minimum(a, b), a + b)[None]

    return float(np.clip(integral_from_below(mesh, integrand)[0], 0, min(classes.weights)))


def _bound_and_gaps(state: State, field: DualField, epsilon: float) -> tuple[float, Floats]:
    """½ ∫ ρ − |g + div p| less its allowance, and each cell's part of the gap to the objective of A = {w > 0}:

    ½ ∫ |g + div p| − sign(w) (g + div p)  +  ∫_{∂A} ερ + p·n.
    """
    mesh, classes = field.mesh, state.problem.domain.classes
    d = mesh.dimension
    # p = ε (ρ·smooth + steady)
    smooth, steady = field.q * ~field.rough[:, None], field.q * field.least[:, None]
    div_smooth, div_steady = mesh.divergences(smooth), mesh.divergences(steady)
    nodal = np.column_stack([mesh.points, smooth, state.w])

    def integrand(cells: Ints, weights: Floats) -> Floats:
        values, each = interpolate(nodal, mesh.cells[cells], weights), np.repeat(cells, weights.shape[1])
        sample = classes.sample(np.ascontiguousarray(values[:, :d]))
        rho = np.exp(sample.log_rho)
        spreading = dot(sample.grad_log_rho, values[:, d:-1]) + div_smooth[each]
        balance = rho * (sample.contrast + epsilon * spreading) + epsilon * div_steady[each]
        return np.stack([(rho - np.abs(balance)) / 2, np.abs(balance) * (balance * values[:, -1] < 0)])

    bound, (_, gaps) = integral_from_below(mesh, integrand)
    cut = mesh.cut_cells(state.w)
    corners, inward = mesh.cells[cut], unit(mesh.gradients(state.w)[cut])
    areas = mesh.volumes[cut] * np.abs(np.einsum("ck,cki,ci->c", state.w[corners] > 0, mesh.hats[cut], inward))
    rho = np.exp(state.problem.sample.log_rho[corners].mean(axis=1))
    flux = dot(rho[:, None] * smooth[corners].mean(axis=1) + steady[corners].mean(axis=1), inward)
    gaps[cut] += epsilon * areas * np.maximum(rho - flux, 0)
    return bound, gaps


def _determinants(matrices: Floats) -> Floats:
    """Several times faster than LAPACK on small matrices."""
    if matrices.shape[1] == 2:
        return matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0]
    return dot(matrices[:, 0], np.cross(matrices[:, 1], matrices[:, 2]))
