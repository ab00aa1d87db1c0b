"""The budgets at which a global minimiser jumps."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from flows.endpoints.intervals import disagreement
from flows.endpoints.line import Line
from flows.endpoints.minimiser import Objective
from flows.geometry.boundary import Boundary
from flows.results import Event

NEGLIGIBLE_MASS = 1e-7
SCAN_STEPS = 16
RESOLUTION = 1e-10  # relative to the data's scale


def locate_jumps(line: Line, method: str, epsilons: Sequence[float]) -> list[Event]:
    """Scan from 0 to the largest ε, and halve each step over which the endpoints do not move almost uniformly."""

    @cache
    def minimiser(epsilon: float) -> Boundary:
        return Objective.of(line, method, epsilon).minimiser()

    def moved(low: float, high: float) -> float:
        return float(disagreement(line.classes, minimiser(low), minimiser(high))[1].sum())

    def search(low: float, high: float) -> Iterator[Event]:
        middle = (low + high) / 2
        halves = [half for half in pairwise([low, middle, high]) if moved(*half) > NEGLIGIBLE_MASS]
        if high - low < RESOLUTION * (line.scale + high) + line.rounding:
            # A steep but continuous path shares its movement between the halves; a jump does not.
            if any(moved(*half) > 0.95 * moved(low, high) for half in halves):
                yield _jump(line, method, middle, minimiser(low), minimiser(high))
        elif not _uniform(line, minimiser(low), minimiser(middle), minimiser(high)):
            for half in halves:
                yield from search(*half)

    last = max(epsilons, default=0)
    # No set beats the constant classifier again once it has won, since every other set's value grows with ε.
    settled = float(np.ptp(line.box))
    while settled < last and not minimiser(settled).is_empty:
        settled *= SCAN_STEPS
    last = min(last, settled)
    scan = np.union1d(np.linspace(0, last, SCAN_STEPS + 1), np.minimum(epsilons, last)).tolist()
    return [event for step in pairwise(scan) for event in search(*step)]


def _uniform(line: Line, *sets: Boundary) -> bool:
    if len({(len(each.points), each.corner_inside) for each in sets}) > 1:
        return False
    first, middle, last = (each.points for each in sets)
    return bool(np.all(np.abs(first + last - 2 * middle) <= np.abs(last - first) / 8 + 1e-7 * line.scale))


def _jump(line: Line, method: str, epsilon: float, before: Boundary, after: Boundary) -> Event:
    if after.is_empty:
        kind = f"the minimiser jumps to the {'whole line' if after.corner_inside else 'empty set'}"
    elif len(before.points) == len(after.points):
        kind = "an endpoint of the minimiser jumps"
    else:
        kind = f"the minimiser jumps from {len(before.points)} to {len(after.points)} endpoints"
    cuts, masses = disagreement(line.classes, before, after)
    ends = cuts[masses.argmax() :][:2]
    ends = ends[np.isfinite(ends)]
    return Event(method, epsilon, kind, ends.mean(keepdims=True) if len(ends) else None)
