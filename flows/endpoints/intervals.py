"""Unions of intervals: their risks from true distances, and how two of them differ."""

import numpy as np

from flows.arrays import Floats, Mask
from flows.densities.classes import Classes
from flows.domain import SIGNIFICANT_SHARE
from flows.geometry.boundary import Boundary
from flows.results import Distance, Solution


def boundary_at(points: Floats, box: Floats, corner_inside: bool) -> Boundary:
    return Boundary(np.sort(points)[:, None], np.arange(len(points))[:, None], box, bool(corner_inside))


def log_f(classes: Classes, label: int, x: Floats) -> Floats:
    return classes.log_f(label, x.reshape(-1, 1)).reshape(x.shape)


def log_rho(classes: Classes, x: Floats) -> Floats:
    return classes.log_rho(x.reshape(-1, 1)).reshape(x.shape)


def mass_below(classes: Classes, label: int, x: Floats) -> Floats:
    """Fᵢ(x) = ∫_{t ≤ x} fᵢ, also at ±∞."""
    share, finite = (x > 0).astype(np.float64), np.isfinite(x)
    if finite.any():
        share[finite] = classes.densities[label].cumulative(x[finite][:, None])
    return classes.weights[label] * share


def endpoint_weights(classes: Classes, x: Floats, box: Floats) -> Floats:
    """What an endpoint adds to Per: ρ, and where ρ jumps its lower limit, without which (R′) has no minimiser."""
    rounding = 2e-14 * np.ptp(box) + 4 * np.spacing(np.abs(box).max())
    values = np.exp(log_rho(classes, x + rounding * np.array([[0], [-1], [1]])))
    lower = values.min(axis=0)
    return np.where(lower < (1 - 1e-6) * values[0], lower, values[0])


def significant(classes: Classes, x: Floats) -> Mask:
    """Which points of a boundary the tolerance applies to."""
    levels = log_rho(classes, x)
    return levels >= levels.max(initial=-np.inf) + np.log(SIGNIFICANT_SHARE)


def pieces_inside(boundary: Boundary, starts: Floats) -> Mask:
    """Whether A holds what lies just right of each start."""
    to_the_right = len(boundary.points) - np.searchsorted(boundary.points[:, 0], starts, side="right")
    return (to_the_right % 2 == 0) == boundary.corner_inside


def signed_distance_on_line(boundary: Boundary, x: Floats) -> Floats:
    """To the nearest endpoint; positive in A."""
    return np.where(pieces_inside(boundary, x), 1, -1) * np.abs(x[:, None] - boundary.points[:, 0]).min(axis=1)


def adversarial_risk(classes: Classes, boundary: Boundary, epsilon: float) -> float:
    """L_ε(A) = ∫_{A⊕ε} f₀ + ∫_{Aᶜ⊕ε} f₁, on the whole line."""
    cuts = np.r_[-np.inf, boundary.points[:, 0], np.inf]
    inside, total = pieces_inside(boundary, cuts[:-1]), 0.0
    for label, chosen in enumerate([inside, ~inside]):
        low, high = cuts[:-1][chosen] - epsilon, cuts[1:][chosen] + epsilon
        low[1:] = np.maximum(low[1:], high[:-1])  # what two widened intervals share counts once
        total += float((mass_below(classes, label, high) - mass_below(classes, label, low)).sum())
    return max(total, 0.0)


def measure_on_line(classes: Classes, boundary: Boundary, epsilon: float) -> tuple[float, float, float]:
    """L₀, Per and L_ε of a set."""
    perimeter = float(endpoint_weights(classes, boundary.points[:, 0], boundary.box).sum())
    return adversarial_risk(classes, boundary, 0.0), perimeter, adversarial_risk(classes, boundary, epsilon)


def disagreement(classes: Classes, first: Boundary, second: Boundary) -> tuple[Floats, Floats]:
    """The line cut at the points of both sets, and the mass on each piece that only one of them holds."""
    cuts = np.r_[-np.inf, np.union1d(first.points, second.points), np.inf]
    masses = np.diff(mass_below(classes, 0, cuts) + mass_below(classes, 1, cuts)).clip(0)
    return cuts, masses * (pieces_inside(first, cuts[:-1]) != pieces_inside(second, cuts[:-1]))


def compare_on_line(classes: Classes, first: Solution, second: Solution) -> Distance:
    """How far two solutions at one ε differ. Both must have a boundary."""
    if first.boundary is None or second.boundary is None:
        raise ValueError("only solutions that have a boundary can be compared")
    x, y = first.boundary.points[:, 0], second.boundary.points[:, 0]
    hausdorff = 0.0 if len(x) == len(y) == 0 else None
    if len(x) and len(y):
        gaps = np.abs(x[:, None] - y)
        there, back = gaps.min(axis=1)[significant(classes, x)], gaps.min(axis=0)[significant(classes, y)]
        hausdorff = float(max(there.max(), back.max()))
    mass = float(disagreement(classes, first.boundary, second.boundary)[1].sum())
    return Distance(first.epsilon, first.method, second.method, hausdorff, mass)
