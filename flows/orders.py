"""How fast the methods approach each other as ε falls, as far as their own errors let that show."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flows.results import OK, Distance, Order, Result, Solution

# `risk.disagreement` integrates to this share of the mass, or else to this much. On a line only rounding is left.
MASS_SHARE, MASS_ACCURACY, MASS_ROUNDING = 0.01, 1e-7, 1e-15
# An order is a limit for ε → 0, so it is fitted from the least usable ε up to this many times that.
FITTED_SPAN = 5.0
# No power law holds better than this share over such a span, so more exact points get no more weight.
MISFIT = 0.1


class Point(NamedTuple):
    epsilon: float
    value: float
    error: float | None
    ok: bool  # whether both rows are

    @property
    def is_above_floor(self) -> bool:
        return self.error is not None and self.value > self.error


@dataclass(frozen=True)
class Curve:
    """One measure of the difference between two things, at the positive budgets in their order."""

    quantity: str
    first: str
    second: str
    points: list[Point]


def with_errors(distance: Distance, first: Solution, second: Solution) -> Distance:
    """A boundary that is off by e moves a distance by e, and the mass between the sets by e·Per."""
    if first.error_estimate is None or second.error_estimate is None or first.boundary is None:
        return distance
    swept = first.error_estimate * (first.perimeter or 0.0) + second.error_estimate * (second.perimeter or 0.0)
    on_line = first.boundary.dimension == 1
    mass_error = swept + (MASS_ROUNDING if on_line else max(MASS_SHARE * distance.mass, MASS_ACCURACY))
    hausdorff_error = None if distance.hausdorff is None else float(first.error_estimate + second.error_estimate)
    return replace(distance, hausdorff_error=hausdorff_error, mass_error=float(mass_error))


def curves(result: Result) -> list[Curve]:
    unsure = {(row.method, row.epsilon) for row in result.solutions if row.status != OK}
    found: dict[tuple[str, str, str], list[Point]] = {}

    def add(key: tuple[str, str, str], epsilon: float, value: float | None, error: float | None, ok: bool) -> None:
        if epsilon > 0 and value is not None:
            found.setdefault(key, []).append(Point(epsilon, value, error, ok))

    for quantity in ("hausdorff", "mass"):
        for apart in result.distances:
            ok = unsure.isdisjoint([(apart.first, apart.epsilon), (apart.second, apart.epsilon)])
            measured = getattr(apart, quantity), getattr(apart, f"{quantity}_error")
            add((quantity, apart.first, apart.second), apart.epsilon, *measured, ok)
    for check in result.velocities:
        ok = unsure.isdisjoint([("bayes", 0.0), (check.method, check.epsilon)])
        add(("velocity", "V0", check.method), check.epsilon, check.difference, check.error, ok)
    return [Curve(*key, sorted(points, key=lambda point: point.epsilon)) for key, points in found.items()]


def observed_orders(result: Result) -> list[Order]:
    """For each curve that has two budgets or more."""
    return [_order(curve) for curve in curves(result) if len(curve.points) > 1]


def _order(curve: Curve) -> Order:
    """The slope of log value against log ε, by weighted least squares."""
    usable = [point for point in curve.points if point.ok and point.is_above_floor]
    names = curve.quantity, curve.first, curve.second
    if len(usable) < 2:
        return Order(*names, points=len(usable))
    used = usable[:2] + [point for point in usable[2:] if point.epsilon <= FITTED_SPAN * usable[0].epsilon]
    epsilon, values, errors = np.array([point[:3] for point in used]).T
    shares = errors / values
    weights = 1 / (shares**2 + MISFIT**2)
    offsets = np.log(epsilon) - np.average(np.log(epsilon), weights=weights)
    # slope = Σ cᵢ log valueᵢ, so to first order the errors move it by at most Σ |cᵢ| errorᵢ / valueᵢ.
    factors = weights * offsets / (weights @ offsets**2)
    slope, error = float(factors @ np.log(values)), float(np.abs(factors) @ shares)
    return Order(*names, slope, error, len(used), used[0].epsilon, used[-1].epsilon)
