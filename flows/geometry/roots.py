"""Where a function changes sign along segments. It may jump there."""

from collections.abc import Callable

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, length

type Level = Callable[[Floats], Floats]
"""A function of points (n, d) that is positive in a set A."""


def crossings(level: Level, starts: Floats, ends: Floats, precision: float) -> Floats:
    """A point on each segment where `level` changes sign, to `precision` of its length; the middle if there is none."""
    steps = ends - starts

    def along(shares: Floats, chosen: Ints) -> Floats:
        return np.arcsinh(level(starts[chosen] + shares[:, None] * steps[chosen]))

    # Regula falsi with Anderson and Björck's damping of the end that stays. SciPy's finder costs 1 ms a call.
    shares, open_ = np.full(len(starts), 0.5), np.arange(len(starts))
    old, new = np.zeros(len(starts)), np.ones(len(starts))
    at_old, at_new = along(old, open_), along(new, open_)
    keep, step = (at_old > 0) != (at_new > 0), 0
    while keep.any():
        open_, old, new, at_old, at_new = (values[keep] for values in (open_, old, new, at_old, at_new))
        least = np.minimum(precision / 2 / np.abs(new - old), 0.5)
        step += 1
        # Halving bounds the number of steps at a jump.
        fraction = np.clip(at_new / (at_new - at_old), least, 1 - least) if step < 5 or step % 2 else 0.5
        trial = new + fraction * (old - new)
        value = along(trial, open_)
        crossed = (value > 0) != (at_new > 0)
        damping = np.clip(1 - value / np.where(at_new == 0, np.inf, at_new), 0.1, 1)
        old, at_old = np.where(crossed, new, old), np.where(crossed, at_new, damping * at_old)
        new, at_new = trial, value
        shares[open_] = np.where(np.abs(at_new) <= np.abs(at_old), new, old)
        keep = np.abs(new - old) > precision
    return starts + shares[:, None] * steps


def snapped(
    boundary: Boundary, level: Level, directions: Floats, reach: Floats, sight: Floats
) -> tuple[Boundary, Floats]:
    """Move each node along its outward direction towards the nearest zero of `level`, by at most its reach.

    Also returns how far from the zero level each node may still be. A node with no zero within its `sight` stays.
    """
    start = boundary.points
    inside = level(start) > 0
    steps = np.where(inside, reach, -reach)[:, None] * directions
    ends, lost = start.copy(), np.ones(len(start), dtype=bool)
    for share in (1 / 256, 1 / 32, 1 / 8, 1 / 3, 1, 2, np.inf):
        if not lost.any():
            break
        ends[lost] = np.clip(start[lost] + np.minimum(share, sight / reach)[lost, None] * steps[lost], *boundary.box.T)
        lost[lost] = (level(ends[lost]) > 0) == inside[lost]
    zeros = start.copy()
    zeros[~lost] = crossings(level, start[~lost], ends[~lost], 1e-9)
    # A node that lagged behind its neighbours would make a kink, and never catch up.
    left = np.maximum(length(zeros - start) - reach, 0)
    points = zeros - (left / (left + reach))[:, None] * (zeros - start)
    return boundary.moved(points), np.where(lost, reach, left)
