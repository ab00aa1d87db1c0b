"""How far the methods' sets are from each other, and how well V₀ foretells the minimisers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flows import parallel, risk
from flows.arrays import Floats, Mask
from flows.densities.classes import Classes
from flows.endpoints.intervals import compare_on_line, signed_distance_on_line
from flows.geometry.boundary import Boundary, length
from flows.geometry.extremes import largest
from flows.geometry.locator import signed_distance
from flows.ledger import Comparison, Ledger
from flows.methods.separation import hausdorff, promised_level
from flows.methods.setting import Setting
from flows.orders import with_errors
from flows.results import Distance, Solution, VelocityCheck
from flows.shape import ON_LEVEL, bayes_velocity, is_significant, level_shape, node_sizes

SEARCH_SHARE = 0.1  # of the rows' errors, to which a maximum is searched for
SPEED_SHARE = 1e-3  # a maximum of speeds is found to this share of itself, which is part of its error
NEGLIGIBLE_SPEED = 1e-9
# If ∇ℓ changes by no more than this share on the way to ℓ = 0, so many Newton steps leave only rounding.
STEADY, NEWTON_STEPS = 0.05, 3


def compare(setting: Setting, ledger: Ledger) -> Comparison:
    """Collective, in 2D and 3D."""
    return _comparison(partial(_distance, setting), ledger)


def compare_intervals(classes: Classes, ledger: Ledger) -> Comparison:
    """Collective, in 1D."""
    return _comparison(partial(compare_on_line, classes), ledger)


def _comparison(measure: Callable[[Solution, Solution], Distance], ledger: Ledger) -> Comparison:
    pairs = ledger.pairs()
    distances = parallel.shared([partial(measure, *pair) for pair in pairs])
    distances = [with_errors(distance, *pair) for distance, pair in zip(distances, pairs, strict=True)]
    classes, minimisers = ledger.case.classes, ledger.minimisers()
    if classes is None or not minimisers:
        return Comparison(distances, [])
    return Comparison(
        distances, parallel.on_root(lambda: check_velocity(classes, ledger.row("bayes", 0.0), minimisers))
    )


def _distance(setting: Setting, first: Solution, second: Solution) -> Distance:
    assert first.boundary is not None and second.boundary is not None
    shapes = setting.working(first.boundary), setting.working(second.boundary)
    error = ((first.error_estimate or 0.0) + (second.error_estimate or 0.0)) / setting.scale or setting.tolerance
    farthest = hausdorff(setting.domain, *shapes, SEARCH_SHARE * error) * setting.scale
    mass = risk.disagreement(setting.domain.classes, *shapes)
    return Distance(first.epsilon, first.method, second.method, farthest if np.isfinite(farthest) else None, mass)


def check_velocity(classes: Classes, bayes: Solution, minimisers: list[Solution]) -> list[VelocityCheck]:
    """max |δ/ε − V₀| for each row that has a boundary, where δ is the signed distance to it from the Bayes boundary.

    The maximum is over the part of the Bayes boundary where the tolerance applies and V₀ is defined.
    """
    if bayes.boundary is None or bayes.boundary.is_empty:
        return []
    crossing = Crossing(classes, bayes.boundary.quadratic())
    if not np.isfinite(fastest := crossing.largest(lambda _, speeds: speeds, accuracy=NEGLIGIBLE_SPEED)):
        return []
    checks = []
    for row in minimisers:
        if row.boundary is not None and not row.boundary.is_empty:
            floor = (row.error_estimate or 0.0) / row.epsilon
            difference = crossing.largest(partial(_miss, row), SEARCH_SHARE * floor + NEGLIGIBLE_SPEED)
            error = None if row.error_estimate is None else float(floor + crossing.share * difference)
            checks.append(VelocityCheck(row.epsilon, row.method, difference, error, fastest))
    return checks


class Crossing:
    """The Bayes boundary where it is a strict crossing of the classes, with V₀ on it."""

    def __init__(self, classes: Classes, boundary: Boundary) -> None:
        self.classes, self.boundary, self.level = classes, boundary, promised_level(classes, boundary)
        self.share = 0.0 if boundary.dimension == 1 else SPEED_SHARE
        sizes = node_sizes(classes, boundary)
        self._size = float(np.median(sizes[is_significant(classes.sample(boundary.points))]))
        self._at_nodes = self._speeds(boundary.points)

    def largest(self, function: Callable[[Floats, Floats], Floats], accuracy: float) -> float:
        """Of the size of a function of the points and of V₀ at them."""

        def survey(points: Floats) -> tuple[Floats, Mask]:
            points, speeds, counts = self._at_nodes if points is self.boundary.points else self._speeds(points)
            return np.abs(function(points, speeds)), counts

        return largest(self.boundary, survey, accuracy, self.share)

    @np.errstate(all="ignore")
    def _speeds(self, points: Floats) -> tuple[Floats, Floats, Mask]:
        """The points after Newton steps to ℓ = 0, which leave none of the mesh's error; V₀; and which count."""
        start = sample = self.classes.sample(points)
        strict = np.ones(len(points), dtype=bool)
        for _ in range(NEWTON_STEPS):
            steps = sample.grad_log_ratio * (sample.log_ratio / length(sample.grad_log_ratio) ** 2)[:, None]
            strict &= length(steps) <= ON_LEVEL * self._size
            sample = self.classes.sample(points := points - np.where(strict[:, None], steps, 0.0))
        # Where the mesh rounds off a crossing of the boundary with itself, ∇ℓ turns within the mesh's error.
        strict &= length(sample.grad_log_ratio - start.grad_log_ratio) <= STEADY * length(start.grad_log_ratio)
        speeds = bayes_velocity(sample, level_shape(self.classes, points, sample, np.full(len(points), self._size)))
        strict &= np.isfinite(speeds)
        return points, np.where(strict, speeds, np.nan), strict & (sample.log_rho >= self.level)


def _miss(row: Solution, points: Floats, speeds: Floats) -> Floats:
    """δ/ε − V₀, where δ is positive at the points that the set has grown past."""
    assert row.boundary is not None
    if row.boundary.dimension == 1:
        return signed_distance_on_line(row.boundary, points[:, 0]) / row.epsilon - speeds
    return signed_distance(row.boundary.quadratic(), points) / row.epsilon - speeds
