"""Many one-dimensional integrals at once, by adaptive Clenshaw–Curtis quadrature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from flows.arrays import Floats, Ints
from flows.errors import InputError

DEGREE = 16
# The ends are nodes, so that neither a jump near an end nor a peak on it can hide.
NODES = chebyshev.chebpts2(DEGREE + 1)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE))
WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(TO_SERIES, lbnd=-1))
MAX_PANELS_A_LINE = 20_000
MAX_PANELS = 1_000_000
TOO_ROUGH = "the density varies too quickly, or is too noisy, to be integrated"


@dataclass(frozen=True)
class Panels:
    """Intervals on each of which a polynomial matches the integrand of one line."""

    lines: Ints
    lows: Floats
    highs: Floats
    values: Floats  # (c, panels, nodes)

    def moments(self, count: int, centre: float) -> Floats:
        """∫ (t − centre)ᵖ f dt for p = 0, 1, 2 on each of `count` lines, as (3c, count)."""
        half, middle = (self.highs - self.lows) / 2, (self.highs + self.lows) / 2 - centre
        m0, m1, m2 = (half ** (power + 1) * (self.values @ (WEIGHTS * NODES**power)) for power in range(3))
        parts = np.concatenate([m0, m1 + middle * m0, m2 + middle * (2 * m1 + middle * m0)])
        return np.array([np.bincount(self.lines, part, count) for part in parts], dtype=np.float64)


class RunningIntegral:
    """t ↦ the integral up to t, for the panels of a single line."""

    def __init__(self, panels: Panels) -> None:
        order = np.argsort(panels.lows)
        self.lows, self.halves = panels.lows[order], (panels.highs - panels.lows)[order] / 2
        self.series = chebyshev.chebint(TO_SERIES @ panels.values[0, order].T, lbnd=-1) * self.halves
        totals = self.series.sum(axis=0)
        self.series[0] += np.cumsum(totals) - totals

    def __call__(self, places: Floats) -> Floats:
        panel = np.maximum(np.searchsorted(self.lows, places, "right") - 1, 0)
        local = np.clip((places - self.lows[panel]) / self.halves[panel] - 1, -1, 1)
        return np.maximum(chebyshev.chebval(local, self.series[:, panel], tensor=False), 0)


def resolved_panels(
    integrand: Callable[[Ints, Floats], Floats],
    lines: Ints,
    cuts: Floats,
    absolute: float,
    relative: float,
    clearance: float,
) -> Panels:
    """Halve the intervals between each line's `cuts` until the error on each is within one of the tolerances.

    `integrand(lines, places)` maps shapes (p,) and (p, nodes) to (c, p, nodes); the first component is the one judged.
    It is evaluated no nearer than `clearance` to a cut, where it may jump.
    """
    order = np.lexsort((cuts, lines))
    lines, cuts = lines[order], cuts[order]
    keep = (lines[1:] == lines[:-1]) & (cuts[1:] > cuts[:-1])
    lines, lows, highs = lines[1:][keep], cuts[:-1][keep], cuts[1:][keep]
    limit = min(MAX_PANELS_A_LINE * (int(lines.max(initial=0)) + 1), MAX_PANELS)
    finished = []
    while True:
        middles, halves = (highs + lows) / 2, (highs - lows) / 2
        places = middles[:, None] + halves[:, None] * NODES
        inset = np.minimum(clearance, halves / 64)
        places[:, 0], places[:, -1] = lows + inset, highs - inset
        values = integrand(lines, places)
        # The last terms of the Chebyshev series stand for those left out.
        errors = np.abs(values[0] @ TO_SERIES[-3:].T).sum(axis=1)
        done = (errors * halves <= absolute) | (errors <= relative * (values[0] @ WEIGHTS)) | (halves <= clearance)
        finished.append((lines[done], lows[done], highs[done], values[:, done]))
        if done.all():
            all_lines, all_lows, all_highs, all_values = zip(*finished, strict=True)
            joined = np.concatenate
            return Panels(joined(all_lines), joined(all_lows), joined(all_highs), joined(all_values, axis=1))
        lines, middles = np.tile(lines[~done], 2), middles[~done]
        lows, highs = np.concatenate([lows[~done], middles]), np.concatenate([middles, highs[~done]])
        if (limit := limit - len(lines)) < 0:
            raise InputError(TOO_ROUGH)


def sign_changes(
    function: Callable[[Ints, Floats], Floats], lines: Ints, places: Floats, values: Floats, precision: float
) -> tuple[Ints, Floats]:
    """Where a function changes sign between successive places of a line, by bisection, and after which of them."""
    positive = values > 0
    after = np.flatnonzero((positive[1:] != positive[:-1]) & (lines[1:] == lines[:-1]))
    lows, steps, lines, positive = places[after], places[after + 1] - places[after], lines[after], positive[after]
    for _ in range(int(np.log2(steps.max(initial=precision) / precision)) + 1 if len(after) else 0):
        steps /= 2
        lows += steps * ((function(lines, lows + steps) > 0) == positive)
    return after, lows + steps / 2
