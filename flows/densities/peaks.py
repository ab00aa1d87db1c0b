"""The peaks of a function on a box, as ellipsoids."""

from collections.abc import Callable
from itertools import combinations, product

import numpy as np

from flows.arrays import Floats

SURVEY_POINTS = {1: 4097, 2: 257, 3: 49}  # along each axis
MAX_PEAKS = 128
# A value is a surprise if it is so many times the survey's around it, and at least that share of the highest known.
SURPRISE, FAINTEST = 1.5, 1e-9
PROBES = 2.0 ** np.arange(-28, 0.1, 0.5)  # distances from a peak, as shares of the box

type Profile = Callable[[Floats], Floats]  # the logarithm of a function, at points (n, d)


def survey_points(box: Floats) -> Floats:
    """A uniform grid, of shape (m, …, m, d)."""
    axes = [np.linspace(low, high, SURVEY_POINTS[len(box)]) for low, high in box]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def heights(profile: Profile, box: Floats, points: Floats) -> Floats:
    """At points (…, d), moved into the box; finite, so that they can be compared and subtracted."""
    values = profile(np.clip(points, *box.T).reshape(-1, len(box)))
    return np.nan_to_num(values, nan=-1e300, neginf=-1e300, posinf=1e300).reshape(points.shape[:-1])


def summits(profile: Profile, box: Floats) -> Floats:
    """The highest local maxima on a grid, each followed uphill, so that a peak between the grid's points is found."""
    from scipy.ndimage import maximum_filter, minimum_filter

    grid = survey_points(box)
    values = heights(profile, box, grid)
    tops = (values == maximum_filter(values, 3)) & (values > minimum_filter(values, 3))
    return climbed(profile, box, grid[tops][np.argsort(-values[tops], kind="stable")[:MAX_PEAKS]])


def climbed(profile: Profile, box: Floats, points: Floats) -> Floats:
    """The local maxima uphill of some points."""
    if len(points) == 0:
        return points
    moves = np.array(list(product((0, -1, 1), repeat=len(box)))) * np.ptp(box, axis=1)
    steps = np.full(len(points), 0.5 / SURVEY_POINTS[len(box)])
    for _ in range(120):
        best = heights(profile, box, points[:, None] + steps[:, None, None] * moves).argmax(axis=1)
        points = np.clip(points + steps[:, None] * moves[best], *box.T)
        steps[best == 0] /= 2
        if steps.max() < 1e-14:
            break
    return points


class Lookout:
    """Notes where a function is seen far above the points of its survey nearby, which have stepped over a peak."""

    def __init__(self, box: Floats, surveyed: Floats) -> None:
        from scipy.ndimage import maximum_filter

        self._box, self._expected = box, SURPRISE * maximum_filter(surveyed, 3)
        self._sightings: dict[tuple[int, ...], tuple[float, Floats]] = {}  # the highest at each point of the survey

    def watch(self, points: Floats, values: Floats) -> None:
        shares = (points - self._box[:, 0]) / np.ptp(self._box, axis=1)
        nearest = np.rint(shares * (len(self._expected) - 1)).astype(np.int64)
        surprises = np.flatnonzero(values > np.maximum(self._expected[*nearest.T], FAINTEST))
        for k in surprises[np.argsort(-values[surprises])[:MAX_PEAKS]]:
            if values[k] > self._sightings.get(key := tuple(nearest[k]), (0.0,))[0]:
                self._sightings[key] = values[k], points[k]

    def places(self) -> Floats:
        highest = sorted(self._sightings.values(), key=lambda sighting: -sighting[0])[:MAX_PEAKS]
        return np.array([point for _, point in highest]).reshape(-1, len(self._box))


def falls(profile: Profile, box: Floats, points: Floats) -> Floats:
    """How much lower the profile is at the probes on both sides along each axis, as (points, 2, d, probes)."""
    offsets = np.multiply.outer([-1, 1], np.diag(np.ptp(box, axis=1)))[:, :, None] * PROBES[:, None]
    around = heights(profile, box, points[:, None, None, None] + offsets)
    return heights(profile, box, points)[:, None, None, None] - around


def ellipsoids(profile: Profile, box: Floats, points: Floats) -> list[tuple[Floats, Floats]]:
    """The mean and covariance of a Gaussian like the peak at each point. The edge of a cliff is no peak."""
    if len(points) == 0:
        return []
    fallen = falls(profile, box, points) > 0.5
    distances = np.where(fallen.any(axis=3), PROBES[fallen.argmax(axis=3)], np.inf)
    nearer = distances.min(axis=1)
    walls = np.abs(points[:, None] - box.T) / np.ptp(box, axis=1)
    farther = np.where(np.isinf(distances), walls, distances).max(axis=1)
    narrowest = nearer.min(axis=1)
    chosen = (farther <= 8 * nearer).all(axis=1) & (narrowest > PROBES[8]) & (narrowest < 1 / 8)
    result = []
    for point, shares in zip(points[chosen], np.minimum(nearer[chosen], 1), strict=True):
        widths = shares * np.ptp(box, axis=1) / 2**0.25  # the middle of the step between two probes
        result.append((point, _correlation(profile, box, point, widths) * np.outer(widths, widths)))
    return result


def _correlation(profile: Profile, box: Floats, point: Floats, widths: Floats) -> Floats:
    """The shape of a slanted peak in units of its widths along the axes, from second differences."""
    steps = np.diag(widths) / 4
    precision = np.eye(len(box))
    for i, j in combinations(range(len(box)), 2):
        moves = np.array([steps[i], steps[j], steps[i] + steps[j], steps[i] - steps[j]])
        values = heights(profile, box, point + np.multiply.outer([-1, 0, 1], moves))
        first, second, rising, falling = np.minimum(2 * values[1] - values[0] - values[2], 1e6)
        if min(first, second) > 0:
            precision[i, j] = precision[j, i] = np.clip((rising - falling) / (4 * np.sqrt(first * second)), -1, 1)
    values, vectors = np.linalg.eigh(precision)
    return (vectors / np.maximum(values, 1 / 400)) @ vectors.T


def distinct(peaks: list[tuple[Floats, Floats]]) -> list[tuple[Floats, Floats]]:
    """Without those that repeat the place and the shape of an earlier one."""
    kept: list[tuple[Floats, Floats]] = []
    for mean, covariance in peaks:
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        means = np.array([other for other, _ in kept]).reshape(-1, len(mean))
        near = np.flatnonzero(np.linalg.norm((means - mean) @ whitening.T, axis=1) < 1)
        if not any(np.abs(np.log(np.linalg.eigvalsh(whitening @ kept[k][1] @ whitening.T))).max() < 1.4 for k in near):
            kept.append((mean, covariance))
    return kept
