"""How far the methods' sets are from each other, and how well V₀ foretells the minimisers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flows import parallel, risk
from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.endpoints.intervals import compare_on_line, signed_distance_on_line
from flows.geometry.boundary import Boundary
from flows.geometry.locator import signed_distance
from flows.ledger import Comparison, Ledger
from flows.methods.separation import hausdorff
from flows.methods.setting import Setting
from flows.orders import with_errors
from flows.results import Distance, Solution, VelocityCheck
from flows.shape import bayes_shape, bayes_velocity, is_significant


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
    farthest = hausdorff(setting.domain, *shapes) * setting.scale
    mass = risk.disagreement(setting.domain.classes, *shapes)
    return Distance(first.epsilon, first.method, second.method, farthest if np.isfinite(farthest) else None, mass)


def check_velocity(classes: Classes, bayes: Solution, minimisers: list[Solution]) -> list[VelocityCheck]:
    """max |δ/ε − V₀| for each row that has a boundary, where δ is the signed distance to it from the Bayes boundary.

    The maximum is over the Bayes nodes at which the tolerance applies and V₀ is defined.
    """
    if bayes.boundary is None or bayes.boundary.is_empty:
        return []
    origin = bayes.boundary.quadratic()
    sample = classes.sample(origin.points)
    shape, offsets = bayes_shape(classes, origin, sample)
    speeds = bayes_velocity(sample, shape)
    if not (used := is_significant(sample) & np.isfinite(offsets) & np.isfinite(speeds)).any():
        return []
    points, speeds, offset = origin.points[used], speeds[used], offsets[used].max()
    checks = []
    for row in minimisers:
        if row.boundary is not None and not row.boundary.is_empty:
            difference = np.abs(_displacements(row.boundary, points) / row.epsilon - speeds).max()
            error = None if row.error_estimate is None else float((row.error_estimate + offset) / row.epsilon)
            checks.append(VelocityCheck(row.epsilon, row.method, float(difference), error, float(np.abs(speeds).max())))
    return checks


def _displacements(boundary: Boundary, points: Floats) -> Floats:
    """Positive at the points that the set has grown past."""
    if boundary.dimension == 1:
        return signed_distance_on_line(boundary, points[:, 0])
    return signed_distance(boundary.quadratic(), points)
