"""Densities typed as formulas."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats, Ints
from flows.densities import peaks
from flows.densities.boxed import BoxedDensity, checked_box, place
from flows.densities.expression import COMPARISONS, Expression, parse
from flows.densities.quadrature import sign_changes
from flows.errors import InputError

SCAN_POINTS = 25  # along a line, in the search for jumps
NUDGE = 1e-11 * np.sqrt([1, 2, 3])  # as shares of the box, in a direction that no edge is likely to follow


class Formula(BoxedDensity):
    """The density proportional to a formula in x, y and z on a box (d, 2), and zero outside it."""

    first_panels = 4  # the formula's own structure shows where more are needed

    def __init__(self, text: str, box: ArrayLike) -> None:
        box = checked_box(box)
        self.text, self._expression = text, parse(text, len(box))
        parts = [part for part in dict.fromkeys(self._expression.parts()) if part.arguments]
        # Jumps, kinks and steep steps lie where a switch is zero, and narrow peaks where an exponent is largest.
        self._switches = {switch: switch.last_axis for part in parts if (switch := _switch(part))}
        self._exponents = {part.arguments[0]: part.last_axis for part in parts if part.head == "exp"}
        with np.errstate(all="ignore"):
            values = _evaluated(self._expression, peaks.survey_points(box).reshape(-1, len(box)).T)
        self._noise = 1e-13 * np.abs(values[np.isfinite(values)]).max(initial=0)
        super().__init__(box)

    def describe(self) -> dict[str, object]:
        return {"formula": self.text, "box": self.box.tolist()}

    @np.errstate(all="ignore")
    def _logs(self, points: Floats) -> Floats:
        return np.log(self._checked(_evaluated(self._expression, points.T), points.T))

    @np.errstate(all="ignore")
    def _logs_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        columns = np.ascontiguousarray(points.T)
        raw, slopes = self._expression.value_and_slopes(list(columns), range(self.dimension))
        values = self._checked(np.broadcast_to(raw, len(points)), columns)
        return np.log(values), np.column_stack([slopes.get(axis, 0.0) / values for axis in range(self.dimension)])

    @np.errstate(all="ignore")
    def _values(self, coordinates: Sequence[Floats]) -> Floats:
        return self._checked(_evaluated(self._expression, coordinates), coordinates) / math.exp(self._log_top)

    def _checked(self, values: Floats, coordinates: Sequence[Floats] | Floats) -> Floats:
        """Refuse negative and non-finite values, except for rounding errors and single points such as sin(0)/0."""
        if values.size == 0 or (values.min() >= 0 and values.max() < np.inf):
            return values
        bad = ~((values >= -self._noise) & (values < np.inf))
        points = np.column_stack([np.broadcast_to(column, values.shape)[bad] for column in coordinates])
        inwards = np.where(points < self.box.mean(axis=1), 1, -1)
        near = points + inwards * (NUDGE[: self.dimension] * self._sides + 4 * self._rounding)
        again = _evaluated(self._expression, near.T)
        if (wrong := ~((again >= -self._noise) & (again < np.inf)) | np.isinf(values[bad])).any():
            value = values[bad][wrong][0]
            cause = "negative" if -np.inf < value < 0 else "not finite"
            raise InputError(f"the density is {cause} ({value:.3g}) at {place(points[wrong][0])}")
        result = values.copy()
        result[bad] = again
        return np.maximum(result, 0)

    def _profiles(self) -> list[tuple[peaks.Profile, peaks.Profile]]:
        pairs = [(exponent, exponent) for exponent in self._exponents]
        for switch in self._switches:
            # A switch has an extreme value on each small island, and is least in size on a peak of its reciprocal.
            size = Expression("log", (Expression("abs", (switch,)),))
            reciprocal = Expression("USub", (size,))
            pairs += [(switch, size), (Expression("USub", (switch,)), size), (reciprocal, reciprocal)]
        return [(partial(_at_points, up), partial(_at_points, shape)) for up, shape in pairs if up.last_axis >= 0]

    @np.errstate(all="ignore")
    def _line_cuts(self, leading: Floats) -> list[tuple[Ints, Floats]]:
        count, axis = leading.shape
        columns = np.ascontiguousarray(leading.T)
        scan = np.linspace(self.box[axis, 0], self.box[axis, 1], SCAN_POINTS)
        lines, places = np.arange(count).repeat(SCAN_POINTS), np.tile(scan, count)

        def value(guide: Expression, lines: Ints, places: Floats) -> Floats:
            return _evaluated(guide, [*columns.take(lines, axis=1), places])

        def slope(guide: Expression, lines: Ints, places: Floats) -> Floats:
            slopes = guide.value_and_slopes([*columns.take(lines, axis=1), places], [axis])[1]
            return np.broadcast_to(slopes.get(axis, 0.0), places.shape)

        cuts = []
        for guide in (guide for guide, last in (self._switches | self._exponents).items() if last == axis):
            precision = float(self._clearance[axis]) / 2
            slopes = slope(guide, lines, places)
            after, turns = sign_changes(partial(slope, guide), lines, places, slopes, 1e-7 * (scan[-1] - scan[0]))
            cuts.append((lines[after], turns))
            if guide in self._switches:
                # With the turning points in the scan, even a line that grazes an edge finds both crossings.
                owners, stops = np.insert(lines, after + 1, lines[after]), np.insert(places, after + 1, turns)
                after, roots = sign_changes(
                    partial(value, guide), owners, stops, value(guide, owners, stops), precision
                )
                cuts.append((owners[after], roots))
        return cuts


def _switch(part: Expression) -> Expression | None:
    """The expression near whose zeros, or least values, this operation is rough."""
    first, last = part.arguments[0], part.arguments[-1]
    if part.head in COMPARISONS or part.head in ("min", "max"):
        return Expression("Sub", (first, last))
    if part.head in ("abs", "sign", "tanh", "erf", "atan", "cosh", "Div"):
        return last
    return first if part.head == "Pow" and last.head == "USub" else None


def _evaluated(expression: Expression, coordinates: Sequence[Floats] | Floats) -> Floats:
    shape = np.broadcast_shapes(*(column.shape for column in coordinates))
    return np.broadcast_to(expression.value(list(coordinates)), shape)


@np.errstate(all="ignore")
def _at_points(expression: Expression, points: Floats) -> Floats:
    return _evaluated(expression, points.T)
