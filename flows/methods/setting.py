"""A case in working coordinates, which are centred and of unit scale, and the way back to the data's own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flows import risk
from flows.arrays import Floats
from flows.bayes import bayes_contour
from flows.case import Case
from flows.densities.classes import Classes
from flows.densities.mixture import GaussianMixture
from flows.densities.softening import may_jump
from flows.domain import Domain, log_floor_for
from flows.errors import InputError
from flows.geometry.boundary import Boundary
from flows.geometry.grid import Grid
from flows.geometry.locator import self_intersections
from flows.geometry.stretch import Stretch
from flows.methods.answer import Answer
from flows.methods.bayes_polygon import misfits, polygon
from flows.methods.discontinuities import JUMPS, domain_and_grid, jump_along, jump_near, lower_perimeter
from flows.results import DEFAULT_GAP, NEGLIGIBLE_GAP, OK, Event, Solution

# By dimension, as shares of the data's scale.
DEFAULT_TOLERANCE = {1: 1e-8, 2: 1e-4, 3: 1e-3}
START_TOLERANCE = {2: 1e-3, 3: 1e-2}  # a user's mesh has corners
LOOSEST_TOLERANCE = 1e-2  # coarser meshes would not keep the shape
# With densities that jump, values count as at least this share of the lesser prior.
JUMP_VALUE = 0.1
# The longest principal axis of the data over the shortest, by dimension.
MOST_ELONGATION = {2: 1e5, 3: 200.0}


@dataclass(frozen=True)
class Setting:
    centre: Floats
    scale: float
    tolerance: float
    domain: Domain
    grid: Grid | None  # resolves the Bayes set; None with a start mesh
    origin: Boundary  # the start mesh, or the rough Bayes contour
    stretch: Stretch  # from the case's coordinates to its table's
    has_classes: bool = True
    gap: float = 1.0  # the largest (value − lower bound) / value of a certified row
    least_value: float = 1.0  # of the probabilities to compute

    @staticmethod
    def of(case: Case, box: Floats | None = None) -> "Setting":
        """`box`, in the data's units, takes the place of the one that would be chosen."""
        if case.start is not None:
            return _from_start(case, case.start, box)
        assert case.classes is not None
        _check_elongation(case.classes)
        centre, scale = frame(case.classes)
        tolerance = _working_tolerance(case, scale, DEFAULT_TOLERANCE)
        box = None if box is None else (box - centre[:, None]) / scale
        domain, grid = domain_and_grid(case.classes.rescaled(centre, scale), tolerance, box)
        origin, gap = bayes_contour(domain, grid, tolerance), case.gap or DEFAULT_GAP[case.dimension]
        return Setting(centre, scale, tolerance, domain, grid, origin, case.stretch, gap=gap)

    @property
    def value_accuracy(self) -> float:
        """The quadrature error allowed in a probability."""
        return min(self.tolerance, 1e-4, self.allowed_gap(self.least_value)) / 30

    @cached_property
    def solves_apart(self) -> bool:
        """Whether each minimiser starts from nothing, so that it does not depend on the other rows.

        In the tails, solutions with equal values can take different courses, and in 2D the tolerance is fine enough to
        feel that. A Bayes boundary without tails has no such choice.
        """
        faint = self.domain.classes.log_rho(self.origin.points) < self.domain.log_promised
        return self.domain.dimension == 2 and bool(faint.any())

    def allowed_gap(self, value: float) -> float:
        return max(self.gap * value, NEGLIGIBLE_GAP)

    def above(self, least_value: float) -> "Setting":
        """For values that are at least this, to be computed well within their gap.

        At a jump of the densities the boundary's own error outweighs that, and its integrals are slow.
        """
        classes = self.domain.classes
        return replace(self, least_value=max(least_value, JUMP_VALUE * min(classes.weights) * may_jump(classes)))

    def place(self, point: Floats) -> str:
        """A point in the table's own coordinates, to the tolerance."""
        digits = np.ceil(-np.log10(10 * self.tolerance * self.scale * self.stretch.scale)).astype(int)
        coordinates = self.stretch.points(self.centre + self.scale * point)
        return f"({', '.join(f'{round(x, n) + 0.0:.10g}' for x, n in zip(coordinates, digits, strict=True))})"

    def event(self, event: Event, time_unit: float) -> Event:
        place = None if event.place is None else self.centre + self.scale * event.place
        return replace(event, epsilon=float(event.epsilon * time_unit), place=place)

    def has_box_of(self, boundary: Boundary) -> bool:
        """Whether a boundary in the data's units has its walls where this setting has."""
        box = self.domain.box
        offsets = (boundary.box - self.centre[:, None]) / self.scale - box
        return bool((np.abs(offsets) < 1e-8 * np.ptp(box, axis=1)[:, None]).all())

    def working(self, boundary: Boundary) -> Boundary:
        return replace(
            boundary, points=(boundary.points - self.centre) / self.scale, box=self.domain.box
        ).with_rim_on_walls()

    def _checked_at_jumps(self, bayes: Answer) -> Answer:
        """A jump can put a corner between the nodes of the Bayes boundary, where its error estimate does not look."""
        domain, boundary = self.domain, bayes.boundary
        if boundary is None or (place := jump_near(domain, boundary, 3 * self.tolerance)) is None:
            return bayes
        if bayes.status == OK and not misfits(domain, boundary, self.tolerance).any():
            return bayes
        cornered = polygon(domain, self.origin, self.tolerance) if domain.dimension == 2 else None
        return cornered or Answer(boundary, f"{JUMPS} {self.place(place)}")

    def solution(self, method: str, epsilon: float, answer: Answer) -> Solution:
        """An answer with its values, in the data's units, like `epsilon`."""
        if method == "bayes":
            answer = self._checked_at_jumps(answer)
        if answer.boundary is None:
            return Solution(method, epsilon, answer.status)
        boundary, classes, accuracy = answer.boundary, self.domain.classes, self.value_accuracy
        error = None if answer.error is None else answer.error * self.scale
        placed = boundary.transformed(self.centre, self.scale)
        row = Solution(method, epsilon, answer.status, placed, error_estimate=error, speed=answer.speed)
        if not self.has_classes:
            return replace(row, perimeter=risk.area(boundary) * self.scale ** (boundary.dimension - 1))
        if method == "bayes" and jump_along(self.domain, boundary, self.tolerance) is not None:
            perimeter = lower_perimeter(self.domain, boundary, self.tolerance, accuracy)
        else:
            perimeter = risk.perimeter(classes, boundary, accuracy)
        plain = risk.risk(classes, boundary, accuracy)
        if method == "bayes" and (finer := self.above(plain).value_accuracy) < accuracy:  # it is a lower bound too
            plain = risk.risk(classes, boundary, finer)
        return replace(
            row,
            risk=plain,
            perimeter=perimeter / self.scale,
            adversarial_risk=plain + risk.attack_loss(classes, boundary, epsilon / self.scale, accuracy),
        )


def frame(classes: Classes) -> tuple[Floats, float]:
    """The data's mean, and its scale: the geometric mean of its principal standard deviations."""
    mean, covariance = classes.moments()
    return mean, float(np.exp(np.linalg.slogdet(covariance)[1] / (2 * len(mean))))


def _working_tolerance(case: Case, scale: float, defaults: dict[int, float]) -> float:
    return min(case.tolerance / scale, LOOSEST_TOLERANCE) if case.tolerance else defaults[case.dimension]


def _check_elongation(classes: Classes) -> None:
    variances = np.linalg.eigvalsh(classes.moments()[1])
    ratio, limit = np.sqrt(variances[-1] / max(variances[0], 1e-300)), MOST_ELONGATION[classes.dimension]
    if ratio > limit:
        raise InputError(
            f"the data is {ratio:.3g} times wider in one direction than in another; the limit is {limit:g}. "
            "Standardize the features (--standardize), or leave out one that the others determine."
        )


def _from_start(case: Case, start: Boundary, given: Floats | None) -> Setting:
    d = start.dimension
    low, high = start.points.min(axis=0), start.points.max(axis=0)
    centre, scale = (low + high) / 2, float((high - low).max() / 2)
    tolerance = _working_tolerance(case, scale, START_TOLERANCE)
    start = start.quadratic().transformed(-centre / scale, 1 / scale)
    if len(crossing := self_intersections(start)):
        place = np.array2string(
            case.stretch.points(centre + scale * start.points[crossing[0]]), precision=6, separator=", "
        )
        raise InputError(f"{case.mesh_source or 'start'}: the mesh passes through itself near {place}")
    if case.classes is None:
        # So wide a Gaussian is constant to rounding.
        flat = GaussianMixture([1.0], [np.zeros(d)], [1e16 * np.eye(d)])
        classes = Classes((0.5, 0.5), (flat, flat))
    else:
        classes = case.classes.rescaled(centre, scale)
    log_peak = float(classes.log_rho(start.points).max())
    log_floor = log_floor_for(log_peak, tolerance / 100)
    box = start.box if case.classes is None else classes.extent(log_floor)
    if classes.support is None:
        box = np.column_stack([np.minimum(box[:, 0], start.box[:, 0]), np.maximum(box[:, 1], start.box[:, 1])])
    elif (np.clip(start.points, *box.T) != start.points).any():
        raise InputError(f"{case.mesh_source or 'start'}: the mesh reaches outside the box of the densities")
    box = box if given is None else (given - centre[:, None]) / scale
    domain = Domain(classes, box, log_peak, log_floor)
    return Setting(
        centre, scale, tolerance, domain, None, replace(start, box=box), case.stretch, case.classes is not None
    )
