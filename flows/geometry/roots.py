"""Where a function changes sign along segments. It may jump there."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import find_root

from flows.arrays import Floats
from flows.geometry.boundary import Boundary

type Level = Callable[[Floats], Floats]
"""A function of points (n, d) that is positive in a set A."""


def crossings(level: Level, starts: Floats, ends: Floats, precision: float) -> Floats:
    """A point on each segment where `level` changes sign, to `precision` of its length; the middle if there is none."""
    steps = ends - starts

    def along(share: Floats, index: Floats) -> Floats:
        return np.arcsinh(level(starts[index] + share[:, None] * steps[index]))

    if not len(starts):
        return starts
    found = find_root(along, (0.0, 1.0), args=(np.arange(len(starts)),), tolerances={"xatol": precision, "fatol": 0})
    return starts + np.where(found.success, found.x, 0.5)[:, None] * steps


def snapped(boundary: Boundary, level: Level, directions: Floats, reach: Floats) -> tuple[Boundary, Floats]:
    """Move each node along its outward direction onto the nearest zero of `level` within its reach.

    Also returns how far from the zero level each node may still be: 0, or its reach if it found no zero.
    """
    points = boundary.points.copy()
    inside = level(points) > 0
    steps = np.where(inside, reach, -reach)[:, None] * directions
    ends, lost = points.copy(), np.ones(len(points), dtype=bool)
    for share in (1 / 256, 1 / 32, 1 / 8, 1 / 3, 1):
        ends[lost] = np.clip(points[lost] + share * steps[lost], *boundary.box.T)
        lost[lost] = (level(ends[lost]) > 0) == inside[lost]
    points[~lost] = crossings(level, points[~lost], ends[~lost], 1e-9)
    return boundary.moved(points), np.where(lost, reach, 0.0)
