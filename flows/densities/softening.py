"""Which densities can jump, and formulas whose jumps are blended over a small width."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.densities.expression import COMPARISONS, TESTS, VARIABLES, Expression, Values, parse
from flows.densities.formula import Formula
from flows.densities.landmarks import Landmarks
from flows.densities.rescaled import Rescaled

type Jet = tuple[Values, dict[int, Values]]

ZERO, ONE = Expression(0.0), Expression(1.0)
SOFTENED = {*TESTS, "sign", "where"} - {"Eq", "NotEq"}
NOT_SOFTENED = {"floor", "atan2", "Eq", "NotEq"}


def may_jump(classes: Classes) -> bool:
    """False if both densities are known to be continuous within the walls."""
    return _has_inner_walls(classes) or any(
        density.support is not None and ((heads := _heads(density)) is None or bool(heads & (SOFTENED | NOT_SOFTENED)))
        for density in classes.densities
    )


def can_soften(classes: Classes) -> bool:
    """Whether all jumps come from the inequalities and the boxes of formulas."""
    boxed = (_heads(density) for density in classes.densities if density.support is not None)
    return all(heads is not None and not heads & {"floor", "Eq", "NotEq"} for heads in boxed)


def softened(classes: Classes, width: float, walls: Floats) -> Classes:
    """Rescaled classes with each jump within the box `walls` blended over `width`."""
    first, second = (
        density if density.support is None else Softened(density, width, walls) for density in classes.densities
    )
    return Classes(classes.weights, (first, second))


def _has_inner_walls(classes: Classes) -> bool:
    first, second = (density.support for density in classes.densities)
    if first is None or second is None:
        return first is not second
    return not np.array_equal(first, second)


def _heads(density: Density) -> set[str | float] | None:
    """The operations of a formula; None for any other density."""
    source = density.original if isinstance(density, Rescaled) else density
    return {part.head for part in parse(source.text, source.dimension).parts()} if isinstance(source, Formula) else None


@dataclass(frozen=True)
class _Step(Expression):
    """The test φ > 0 as a logistic function of the distance φ/|∇φ|."""

    width: float = 1.0

    def distance(self, coordinates: Sequence[Values]) -> Jet:
        """Its slopes are taken as the unit normal, which errs by a share of the order of the width."""
        level, slopes = self.arguments[0].value_and_slopes(coordinates, range(len(coordinates)))
        size = np.sqrt(sum(slope**2 for slope in slopes.values())) + 1e-300
        return np.nan_to_num(level / size, nan=-1e300), {axis: np.nan_to_num(s / size) for axis, s in slopes.items()}

    def value_and_slopes(self, coordinates: Sequence[Values], axes: Sequence[int]) -> Jet:
        distance, normal = self.distance(coordinates)
        # Beyond 36 widths the test is exactly 0 or 1, so a branch has no say far from its own region.
        share = np.where(distance < -36 * self.width, 0.0, expit(distance / self.width))
        return share, {axis: share * (1 - share) / self.width * normal[axis] for axis in axes if axis in normal}


class _Branch(Expression):
    """Counts as 0 where it has no value, as a square root just beyond the edge of its region."""

    def value_and_slopes(self, coordinates: Sequence[Values], axes: Sequence[int]) -> Jet:
        value, slopes = self.arguments[0].value_and_slopes(coordinates, axes)
        finite = {axis: np.where(np.isfinite(value * slope), slope, 0.0) for axis, slope in slopes.items()}
        return np.where(np.isfinite(value), value, 0.0), finite


def _soft(part: Expression, width: float) -> Expression:
    def apply(head: str, *arguments: Expression) -> Expression:
        return Expression(head, arguments)

    def truth(test: Expression) -> Expression:
        return _soft(test, width) if test.head in TESTS else apply("NotEq", test, ZERO)

    if part.last_axis < 0:
        return part
    if part.head in COMPARISONS:
        sides = part.arguments if part.head in ("Gt", "GtE") else part.arguments[::-1]
        return _Step("step", (apply("Sub", *sides),), width)
    if part.head == "sign":
        return apply("Sub", apply("Mult", Expression(2.0), _Step("step", part.arguments, width)), ONE)
    if part.head in ("Not", "Invert"):
        return apply("Sub", ONE, truth(part.arguments[0]))
    if part.head in ("And", "BitAnd"):
        return apply("Mult", *map(truth, part.arguments))
    if part.head in ("Or", "BitOr"):  # a sum leaves no groove between two regions that touch
        return apply("min", ONE, apply("Add", *map(truth, part.arguments)))
    if part.head == "where":
        test = truth(part.arguments[0])
        yes, no = (_Branch("branch", (_soft(branch, width),)) for branch in part.arguments[1:])
        return apply("Add", apply("Mult", test, yes), apply("Mult", apply("Sub", ONE, test), no))
    return Expression(part.head, tuple(_soft(argument, width) for argument in part.arguments))


class Softened(Density):
    """A rescaled formula with its tests, and its sides within `walls`, blended. Its integrals are the sharp one's."""

    def __init__(self, sharp: Density, width: float, walls: Floats) -> None:
        assert isinstance(sharp, Rescaled) and isinstance(sharp.original, Formula)
        self.sharp, self.width, self.dimension = sharp, width, sharp.dimension
        self.support = self._walls = walls
        box = sharp.original.box
        expression = parse(sharp.original.text, self.dimension)
        self._expression = _soft(expression, width * sharp.scale)
        for axis, name in enumerate(VARIABLES[: self.dimension]):
            for side, head in enumerate(("Gt", "Lt")):
                if abs(sharp.extent(0)[axis, side] - walls[axis, side]) > 1e-9:
                    test = Expression(head, (Expression(name), Expression(float(box[axis, side]))))
                    branch = _Branch("branch", (self._expression,))
                    self._expression = Expression("Mult", (_soft(test, width * sharp.scale), branch))
        self._steps = [part for part in dict.fromkeys(self._expression.parts()) if isinstance(part, _Step)]
        # The normalising factor, from the densest of some points.
        probes = np.random.default_rng(0).uniform(box[:, 0], box[:, 1], (4096, self.dimension))
        probes = np.concatenate([probes, np.clip(sharp.original.landmarks().means, *box.T)])
        with np.errstate(all="ignore"):
            raw = np.nan_to_num(np.broadcast_to(expression.value(list(probes.T)), len(probes)))
            best = probes[[raw.argmax()]]
            self._log_factor = (
                sharp.original.log_density(best)[0] - np.log(raw.max()) + self.dimension * np.log(sharp.scale)
            )

    def _columns(self, points: Floats) -> list[Floats]:
        return list((self.sharp.centre + self.sharp.scale * points).T.copy())

    @np.errstate(all="ignore")
    def layers(self, points: Floats) -> list[tuple[Floats, Floats]]:
        """For each test, the distance (n,) to where it switches, and the normal (n, d) there."""
        result = []
        for step in self._steps:
            distance, slopes = step.distance(self._columns(points))
            normal = np.column_stack([np.broadcast_to(slopes.get(k, 0.0), len(points)) for k in range(self.dimension)])
            result.append((np.minimum(np.abs(distance) / self.sharp.scale, 1e9), normal))
        return result

    def log_density(self, points: Floats) -> Floats:
        return self.log_density_and_gradient(points)[0]

    @np.errstate(all="ignore")
    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        raw, slopes = self._expression.value_and_slopes(
            self._columns(np.clip(points, *self._walls.T)), range(self.dimension)
        )
        inside = (np.abs(points - np.clip(points, *self._walls.T)) < 1e-9).all(axis=1)
        values = np.where(inside & (raw > 0) & (raw < np.inf), raw, 0.0)
        gradient = np.column_stack([slopes.get(axis, 0.0) / values for axis in range(self.dimension)])
        return np.log(values) + self._log_factor, self.sharp.scale * np.where(np.isfinite(gradient), gradient, 0.0)

    def cumulative(self, points: Floats) -> Floats:
        return self.sharp.cumulative(points)

    def moments(self) -> tuple[Floats, Floats]:
        return self.sharp.moments()

    def extent(self, log_level: float) -> Floats:
        return self.sharp.extent(log_level)

    def landmarks(self) -> Landmarks:
        return self.sharp.landmarks()

    def rescaled(self, centre: Floats, scale: float) -> "Softened":
        return Softened(self.sharp.rescaled(centre, scale), self.width / scale, (self._walls - centre[:, None]) / scale)

    def describe(self) -> dict[str, object]:
        return self.sharp.describe() | {"width": self.width}
