"""Curves at rest on or across a jump of the densities: blend the jump over a width, and let the width fall."""

from contextlib import suppress

import numpy as np

from flows import risk
from flows.arrays import Floats
from flows.densities.softening import can_soften
from flows.domain import Domain
from flows.errors import SolverError
from flows.fem.laws import Law
from flows.geometry.boundary import Boundary
from flows.geometry.curving import faired
from flows.geometry.remesh import component_diameters, remeshed
from flows.methods.answer import Answer
from flows.methods.discontinuities import jump_from_void
from flows.methods.gauge import Gauge
from flows.methods.layers import LayerEquation
from flows.methods.separation import distances_to
from flows.methods.stationary import AT_REST

WIDEST, NARROWEST = 1e-2, 1e-8


def sharpened(
    domain: Domain, tolerance: float, law: Law, offset: float, contour: Boundary, unverified: str
) -> Answer | None:
    """The solution near a contour of a law that samples `offset` beside the boundary.

    It is AT_REST, with an error estimate, only if it meets the tolerance. None if no width could be solved.
    """
    if not can_soften(domain.classes) or jump_from_void(domain, contour, offset) is not None:
        return None
    gauge, best, work, change = Gauge(domain, tolerance), None, 0, np.inf
    width = min(WIDEST, domain.classes.landmarks.finest / 20, max(component_diameters(contour).min() / 50, tolerance))
    with suppress(SolverError):
        # The steps of a contour that follows a jump are no detail of the solution.
        sizes = np.maximum(gauge.first_sizes(contour, gauge.importance(contour.points), passes=5), 6 * width)
        last = faired(_without_notches(remeshed(contour, sizes)))
        while width > NARROWEST:
            equation = LayerEquation(domain, tolerance, law, offset, width, work)
            if (boundary := equation.rested(last)) is None:
                break
            if boundary.is_empty:
                return Answer(boundary, AT_REST, 0.0)
            earlier, change = change, _separation(gauge, last, boundary)
            best, last = Answer(boundary, unverified), boundary
            # The error is about δ log δ, so all further halvings add up to little more than the last.
            remaining = 1.5 * max(change, earlier / 2)
            if width <= tolerance and remaining <= 0.7 * tolerance:
                fine, error = equation.halved(boundary)
                if remaining + error <= tolerance and _is_faithful(equation, fine):
                    return Answer(fine, AT_REST, remaining + error)
            width, work = width / 2, equation.work
    return best


def _without_notches(curve: Boundary) -> Boundary:
    """Average over a few cells, and add back the average of what that removed, so that the curve does not shrink."""
    free = ~curve.on_walls.any(axis=(1, 2))[:, None]

    def averaged(values: Floats) -> Floats:
        for _ in range(12):
            centres = values[curve.cells].mean(axis=1, keepdims=True)
            values = np.where(free, curve.node_sums(centres) / curve.valences[:, None], values)
        return values

    smooth = averaged(curve.points)
    return curve.moved(np.clip(smooth + averaged(curve.points - smooth), *curve.box.T))


def _separation(gauge: Gauge, first: Boundary, second: Boundary) -> float:
    pairs = ((first, second), (second, first))
    return max(float((distances_to(other, own.points) * gauge.importance(own.points)).max()) for own, other in pairs)


def _is_faithful(equation: LayerEquation, boundary: Boundary) -> bool:
    """Tests that overlap can blend into a groove that the formula does not have, and a curve would settle in it."""
    if equation.offset:
        return jump_from_void(equation.sharp, boundary, equation.offset) is None
    accuracy = equation.tolerance / 30
    sharp, soft = (risk.perimeter(domain.classes, boundary, accuracy) for domain in (equation.sharp, equation.domain))
    return sharp - soft <= 10 * equation.tolerance * sharp + 2 * accuracy
