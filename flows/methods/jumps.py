"""Locate the jumps of a global minimiser by bisection in ε."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from flows import risk
from flows.errors import SolverError
from flows.geometry.boundary import Boundary
from flows.geometry.remesh import euler_characteristic
from flows.methods.separation import distances_to, promised_nodes
from flows.methods.setting import Setting
from flows.results import Event, Solution

# A jump is located to this share of its ε, or of the first budget if that is more.
PRECISION = 1e-3


def locate_jumps(
    setting: Setting, method: str, rows: Sequence[Solution], solve: Callable[[float], Solution]
) -> list[Event]:
    """`rows` are the minimisers at increasing ε from 0, and `solve` finds one more."""

    def shape(row: Solution) -> Boundary:
        assert row.boundary is not None
        return setting.working(row.boundary)

    def change(low: Solution, high: Solution) -> float:
        return risk.disagreement(setting.domain.classes, shape(low), shape(high))

    def between(low: Solution, high: Solution, least: float) -> list[Event]:
        epsilon = (low.epsilon + high.epsilon) / 2
        if high.epsilon - low.epsilon <= PRECISION * max(epsilon, least):
            return [_event(setting, method, epsilon, shape(low), shape(high))]
        middle = solve(epsilon)
        if middle.boundary is None:
            raise SolverError(f"a jump could not be located, since at ε = {epsilon:.6g} {method} {middle.status}")
        halves = [(low, middle), (middle, high)]
        changes = [change(*half) for half in halves]
        # A steady motion falls evenly into the two halves; a jump lies wholly in one.
        return [
            event
            for half, own in zip(halves, changes, strict=True)
            if own > max(0.62 * sum(changes), setting.tolerance) or _kind(shape(half[0])) != _kind(shape(half[1]))
            for event in between(*half, least)
        ]

    rows = [row for row in rows if row.boundary is not None]
    return [
        event
        for low, high in pairwise(rows)
        if change(low, high) > 0
        for event in between(low, high, rows[1].epsilon / 10)
    ]


def _kind(boundary: Boundary) -> tuple[int, int, bool]:
    return boundary.component_count, euler_characteristic(boundary), boundary.is_empty and boundary.corner_inside


def _event(setting: Setting, method: str, epsilon: float, before: Boundary, after: Boundary) -> Event:
    kind = "the minimiser jumps"
    if after.is_empty:
        kind += " to the whole space" if after.corner_inside else " to the empty set"
    points = promised_nodes(setting.domain, before)
    place = None
    if len(points):
        gaps = np.minimum(distances_to(after, points), 1e9)
        place = setting.centre + setting.scale * points[gaps >= gaps.max() / 2].mean(axis=0)
    return Event(method, epsilon, kind, place)
