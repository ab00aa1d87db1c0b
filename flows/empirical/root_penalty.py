"""The least ‖Aθ − b‖₂ + radius·‖θ‖_q, as a cone program for Clarabel. q is dual to p: 1/p + 1/q = 1."""

import clarabel
import numpy as np
from scipy import sparse

from flows.arrays import Floats
from flows.errors import SolverError

# The solver aims at the first gap, as a share of ‖b‖, and its answer is accepted up to the second.
TOLERANCE = 1e-12
ACCEPTED = 1e-8
# The share of the longest step to take, and the gap to aim at. Where power cones stall, other steps get past.
ATTEMPTS = [(0.99, TOLERANCE), (0.8, TOLERANCE), (0.5, TOLERANCE), (0.95, TOLERANCE), (0.7, ACCEPTED / 10)]


def dual_exponent(p: float) -> float:
    return np.inf if p == 1 else 1 + 1 / (p - 1)


def norm(vector: Floats, p: float) -> float:
    """‖vector‖ₚ, with no overflow at large p."""
    largest = np.abs(vector).max()
    return float(largest * np.linalg.norm(vector / largest, p)) if largest else 0.0


def dual_direction(theta: Floats, p: float) -> Floats:
    """The v with ‖v‖ₚ = 1 and ⟨θ, v⟩ = ‖θ‖_q; zero if θ is."""
    if not theta.any():
        return np.zeros_like(theta)
    direction = np.sign(theta) * (np.abs(theta) / np.abs(theta).max()) ** (dual_exponent(p) - 1)
    return direction / norm(direction, p)


def minimise_root_penalty(matrix: Floats, target: Floats, radius: float, p: float) -> Floats:
    theta, size = np.zeros(matrix.shape[1]), np.linalg.norm(target)
    if norm(matrix.T @ target, p) <= radius * size:  # zero is in the subdifferential at θ = 0
        return theta
    if radius == 0:
        return np.linalg.lstsq(matrix, target)[0]
    # In the variables φ = scales·θ/‖b‖, both terms have coefficients up to 1, whatever the units of the columns.
    lengths, q = np.linalg.norm(matrix, axis=0), dual_exponent(p)
    used = lengths > 0
    scales = np.maximum(lengths[used], radius)
    theta[used] = size * _solve_cones(matrix[:, used] / scales, target / size, radius / scales, q) / scales
    if q > 1:
        return theta
    # An interior point only comes near the zeros of a lasso. Make them exact, unless that is worse.
    sparser = np.where(np.abs(theta) * np.maximum(lengths, radius) > 1e-8 * size, theta, 0)
    before, after = (np.linalg.norm(matrix @ x - target) + radius * norm(x, q) for x in (theta, sparser))
    return sparser if after <= before + 10 * TOLERANCE * size else theta


def _solve_cones(matrix: Floats, target: Floats, weights: Floats, q: float) -> Floats:
    """Minimise r + c·t over (φ, t, s, r), where ‖Aφ − b‖₂ ≤ r and ‖wφ/c‖_q ≤ t, with c the largest weight."""
    d, largest = len(weights), weights.max()
    penalty, cones = _norm_cone(weights / largest, q)
    fit = sparse.hstack([sparse.coo_array(matrix), sparse.coo_array((len(matrix), penalty.shape[1] - d))])
    rows = sparse.block_array([[penalty, None], [None, np.ones((1, 1))], [fit, None]], format="csc")
    shift = np.concatenate([np.zeros(penalty.shape[0] + 1), -target])
    cones.append(clarabel.SecondOrderConeT(len(target) + 1))
    cost, no_square = np.zeros(rows.shape[1]), sparse.csc_array((rows.shape[1],) * 2)
    cost[[d, -1]] = largest, 1
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter = False, 500
    for settings.max_step_fraction, tolerance in ATTEMPTS:
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        solution = clarabel.DefaultSolver(no_square, cost, -rows, shift, cones, settings).solve()
        # Every φ is feasible, so judge it by its own value: the solver's status also counts the noise in its slacks.
        phi = np.array(solution.x[:d])
        gap = np.linalg.norm(matrix @ phi - target) + norm(weights * phi, q) - solution.obj_val_dual
        if abs(gap) <= ACCEPTED and solution.r_dual <= ACCEPTED:
            return phi
    raise SolverError(f"the regression did not converge ({solution.status}); try features of similar scale")


def _norm_cone(weights: Floats, q: float) -> tuple[sparse.sparray, list[object]]:
    """A matrix that takes (φ, t, extra variables s) into the cones, for some s, exactly if ‖wφ‖_q ≤ t."""
    d = len(weights)
    scaled, ones, eye, one = sparse.diags_array(weights), np.ones((d, 1)), sparse.eye_array(d), np.ones((1, 1))
    if q == 2:
        return sparse.block_array([[None, one], [scaled, None]]), [clarabel.SecondOrderConeT(d + 1)]
    if q == np.inf:
        return sparse.block_array([[scaled, ones], [-scaled, ones]]), [clarabel.NonnegativeConeT(2 * d)]
    if q == 1:  # |wⱼφⱼ| ≤ sⱼ,  Σs ≤ t
        rows = sparse.block_array([[scaled, None, eye], [-scaled, None, eye], [None, one, -ones.T]])
        return rows, [clarabel.NonnegativeConeT(2 * d + 1)]
    # |wⱼφⱼ| ≤ sⱼ^(1/q) t^(1 − 1/q),  Σs ≤ t
    rows = sparse.block_array([[None, None, eye], [None, ones, None], [scaled, None, None], [None, one, -ones.T]])
    by_cone = np.append(np.arange(3 * d).reshape(3, d).T, 3 * d)
    return rows.tocsr()[by_cone], [*[clarabel.PowerConeT(1 / q)] * d, clarabel.NonnegativeConeT(1)]
