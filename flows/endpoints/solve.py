"""Run the methods on the line, and judge each result against the tolerance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.endpoints.branch import checked_budgets, follow_branch
from flows.endpoints.flow import Flow
from flows.endpoints.intervals import measure_on_line, significant
from flows.endpoints.jumps import locate_jumps
from flows.endpoints.line import Line, resolve
from flows.endpoints.minimiser import Objective
from flows.errors import InputError
from flows.geometry.boundary import Boundary
from flows.geometry.stretch import Stretch
from flows.mobility import FLOWS, Mobility
from flows.results import DEFAULT_GAP, MINIMISERS, NEGLIGIBLE_GAP, OK, Event, Solution, is_certified

NAMED_STOPS = 4  # in a status; the events list them all


def solve_line(
    classes: Classes,
    methods: Sequence[str],
    epsilons: Sequence[float],
    tolerance: float,
    stretch: Stretch | None = None,
    extension: str = "ratio",
    gap: float | None = None,
) -> tuple[list[Solution], list[Event]]:
    """The `bayes` row, then a row for each method and ε; and each method's events up to the largest ε.

    `stretch` takes the places that a status names to the table's coordinates. `extension` and `gap` are as in a case.
    """
    stretch = stretch or Stretch.identity(1)
    for method in methods:
        if method not in ("bayes", *FLOWS, *MINIMISERS):
            raise InputError(f"unknown method {method!r}; the methods are {', '.join(FLOWS + MINIMISERS)}")
    epsilons, line = checked_budgets(epsilons), resolve(classes)
    bayes = Objective(line).minimiser()
    errors = Objective(line).errors(bayes)
    solutions, events = [_row(line, "bayes", 0.0, bayes, errors, tolerance)], []
    for method in methods:
        found = []
        if method in FLOWS:
            flow = Flow(line, Mobility.of(method, extension), bayes, errors)
            solutions += [_flow_row(flow, epsilon, tolerance, stretch) for epsilon in epsilons]
            found = flow.events(epsilons)
        elif method in MINIMISERS:
            solutions += [
                _minimiser_row(line, method, epsilon, tolerance, gap or DEFAULT_GAP[1]) for epsilon in epsilons
            ]
            found = locate_jumps(line, method, epsilons)
        if method == "adversarial":
            branch = follow_branch(line, epsilons, found)
            found += [event for event in (branch.loses_optimality, branch.end) if event]
        events += sorted(found, key=lambda event: event.epsilon)
    return solutions, events


def _row(line: Line, method: str, epsilon: float, boundary: Boundary, errors: Floats, tolerance: float) -> Solution:
    error = float(errors[significant(line.classes, boundary.points[:, 0])].max(initial=0))
    status = OK if error <= tolerance else f"tolerance not met: an endpoint is uncertain by {error:.1e}"
    if line.mass_error > NEGLIGIBLE_GAP:
        status = f"unresolved density: its integrals are uncertain by {line.mass_error:.1e}"
    measures = measure_on_line(line.classes, boundary, epsilon)
    return Solution(method, epsilon, status, boundary, *measures, error_estimate=error)


def _flow_row(flow: Flow, epsilon: float, tolerance: float, stretch: Stretch) -> Solution:
    row = _row(flow.line, flow.method, epsilon, *flow.at(epsilon), tolerance)
    stops = [
        f"{path.trouble} at x = {stretch.points(np.array([path.trouble_place]))[0]:.8g}, "
        f"ε = {path.trouble_time:.6g}, for endpoint {flow.paths.index(path) + 1} of {len(flow.paths)}"
        for path in flow.troubled(epsilon)
    ]
    if len(stops) > NAMED_STOPS:
        stops[NAMED_STOPS:] = [f"and {len(stops) - NAMED_STOPS} more"]
    return replace(row, status=f"ill-posed: {'; '.join(stops)}", error_estimate=None) if stops else row


def _minimiser_row(line: Line, method: str, epsilon: float, tolerance: float, gap: float) -> Solution:
    objective = Objective.of(line, method, epsilon)
    boundary = objective.minimiser()
    row = _row(line, method, epsilon, boundary, objective.errors(boundary), tolerance)
    value, bound = row.adversarial_risk if method == "adversarial" else row.objective, objective.lower_bound()
    assert value is not None
    certified = bound <= value and is_certified(value, bound, gap)
    if row.status == OK and not certified:
        row = replace(row, status=f"not certified: the value and the lower bound differ by {value - bound:.1e}")
    return replace(row, lower_bound=bound, certified=certified)
