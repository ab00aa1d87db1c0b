"""The V₀ flow and weighted mean-curvature flow. Two runs, one with smaller cells and steps, give the error estimate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flows.domain import Domain
from flows.errors import SolverError, TooFineError
from flows.fem.laws import Contact, flow_law
from flows.geometry.boundary import Boundary
from flows.geometry.curving import centred
from flows.methods.answer import Answer, status_of
from flows.methods.crossings import OPENING, self_crossings
from flows.methods.discontinuities import JUMPS, jump_along, jump_near
from flows.methods.gauge import Gauge
from flows.methods.literal import ILL_POSED, LiteralTrajectory
from flows.methods.meshing import resized, suits
from flows.methods.polyhedron import from_polyhedron
from flows.methods.separation import distances_to
from flows.methods.setting import Setting
from flows.methods.stationary import BayesEquation
from flows.methods.trajectory import MOST_WORK, JumpReachedError, Trajectory
from flows.mobility import Mobility
from flows.results import OK, Event

# A run that aims at an error k times smaller achieves that in the limit; the estimate counts on k to this power.
# Curves are cheap to refine, so they count on less.
SAFE_POWER = {2: 1 / 2, 3: 2 / 3}
MOST_LEVELS = 5
NO_MOBILITY = 1e-9  # rounding, and what the tails' drag adds where the data lives


def time_unit(setting: Setting, mobility: Mobility) -> float:
    """The data's ε for one working unit. It is a length in the V₀ flow, and an area in mean-curvature flow."""
    return setting.scale**2 if mobility is Mobility.UNIT else setting.scale


def follow(
    setting: Setting, method: str, origin: Boundary, epsilons: Sequence[float], extension: str
) -> Iterator[Answer]:
    """An answer for each of the increasing `epsilons`, which are in the data's units."""
    domain, margin = setting.domain, 3 * setting.tolerance
    if (place := jump_along(domain, origin, margin)) is not None:
        status = f"undefined: the boundary runs along a jump of the density near {setting.place(place)}"
        return iter([Answer(None, status)] * len(epsilons))
    if (place := jump_near(domain, origin, margin)) is not None:
        return iter([Answer(None, f"{JUMPS} {setting.place(place)}")] * len(epsilons))
    mobility = Mobility.of(method, extension)
    if mobility is Mobility.RATIO and not origin.is_empty and _largest_mobility(domain, mobility, origin) < NO_MOBILITY:
        return iter([Answer(None, "undefined: f₁/f₀ is constant around the start, so V₀ is infinite")] * len(epsilons))
    return _followed(_Runs(setting, mobility, origin), epsilons)


def _largest_mobility(domain: Domain, mobility: Mobility, boundary: Boundary) -> float:
    return float(flow_law(mobility)(Contact(domain, boundary.points, boundary.normals)).max())


def _followed(runs: "_Runs", epsilons: Sequence[float]) -> Iterator[Answer]:
    setting, unit = runs.setting, time_unit(runs.setting, runs.mobility)
    reported, openings = 0, []
    if setting.grid is not None and runs.mobility is not Mobility.LITERAL:
        places = self_crossings(setting.domain, runs.origin, setting.tolerance)
        openings = [Event(runs.mobility.method, 0.0, OPENING, place) for place in places]
    for epsilon in epsilons:
        answer = runs.answer(epsilon / unit)
        # A finer run finds the earlier events again, a little sooner or later.
        events, openings = [*openings, *answer.events[reported:]], []
        yield replace(answer, events=tuple(setting.event(event, unit) for event in events))
        reported = max(reported, len(answer.events))


class _Runs:
    """The two finest trajectories so far, and why the finer one broke off, if it did."""

    def __init__(self, setting: Setting, mobility: Mobility, origin: Boundary) -> None:
        self.setting, self.mobility, self.origin = setting, mobility, origin
        self.trajectory = LiteralTrajectory if mobility is Mobility.LITERAL else Trajectory
        self.levels = 0
        # Coarser than this, a mesh is too far from the limit for its error to say much.
        accuracy = min(setting.tolerance / 2, 3e-3)
        self.gauge = Gauge(setting.domain, accuracy, flowing=True)
        self.start: Boundary | None = None  # of the latest run
        self.runs: list[Trajectory] = []
        self.failure: SolverError | None = None

    def answer(self, time: float) -> Answer:
        for run in list(self.runs):
            self._advance(run, time)
        while True:
            error = self._error()
            near = min(error, 6 * self.gauge.accuracy if self.levels < 2 else np.inf) < 2.5 * self.setting.tolerance
            gain = 3 if near else 8
            if error <= self.setting.tolerance or not self._worth_another_level(time, gain):
                return self._judged(time, error)
            self._add_level(time, gain)

    def _worth_another_level(self, time: float, gain: float) -> bool:
        if isinstance(self.failure, TooFineError) or self.levels == MOST_LEVELS:
            return False
        if not self.runs:
            return True
        # Long after a stop, no accuracy can make the row `ok`.
        stopped = any(stop.epsilon < 0.9 * time for stop in self.runs[-1].stops)
        return gain * self.runs[-1].work < MOST_WORK / (100 if stopped else 1)

    def _add_level(self, time: float, gain: float) -> None:
        gauge = self.gauge = self.gauge.finer(gain if self.levels else 1)
        self.levels += 1
        span = self.runs[-1].first_span / np.sqrt(gain) if self.runs else np.inf
        try:
            self.start = self._start(gauge, gain, time)
            run = self.trajectory(self.mobility, gauge, self.start, span=span)
        except SolverError as failure:
            self.failure = failure
            return
        self.runs.append(run)
        self._advance(run, time)
        del self.runs[:-2]

    def _start(self, gauge: Gauge, gain: float, time: float) -> Boundary:
        if self.origin.is_empty:
            return self.origin
        if self.setting.grid is None:
            blur = np.sqrt(time / _largest_mobility(gauge.domain, self.mobility, self.origin))
            return from_polyhedron(self.origin, gauge, blur)
        settle = BayesEquation(gauge.domain, gauge.accuracy).settle
        if self.start is not None and gain == 8:  # halving the cells is far quicker than remeshing
            halved = settle(centred(self.start.subdivided()), gauge)[0]
            if suits(halved, gauge.sizes(halved, gauge.importance(halved.points)), surplus=1.3):
                return halved
        sizes = gauge.sizes(self.origin, gauge.importance(self.origin.points))
        return settle(centred(resized(self.origin, sizes)), gauge)[0]

    def _advance(self, run: Trajectory, time: float) -> None:
        try:
            run.advance(time)
        except SolverError as failure:
            self.failure = failure
            if isinstance(failure, JumpReachedError):
                self.failure = TooFineError(f"{failure} near {self.setting.place(failure.place)}")
            self.runs.remove(run)

    def _error(self) -> float:
        """On the components that still move. A flow that has ended needs a second run only to confirm it."""
        if len(self.runs) < 2:
            return np.inf
        if all(run.has_ended for run in self.runs):
            return 0.0
        worst = 0.0
        for own, other in (self.runs, self.runs[::-1]):
            points = own.boundary.points[~own.stopped(own.boundary)]
            gaps = np.fmin(distances_to(other.boundary, points), 10.0)
            worst = max(worst, float((gaps * self.runs[1].gauge.importance(points)).max(initial=0)))
        gain = self.runs[0].gauge.accuracy / self.runs[1].gauge.accuracy
        return worst / (gain ** SAFE_POWER[self.origin.dimension] - 1)

    def _judged(self, time: float, error: float) -> Answer:
        if not self.runs:
            assert self.failure is not None
            return Answer(None, status_of(self.failure))
        run, unit = self.runs[-1], time_unit(self.setting, self.mobility)
        events, known = tuple(run.events), error if np.isfinite(error) else None
        if run.stops:
            places = (
                f"at {self.setting.place(s.place)}, ε = {s.epsilon * unit:.3g}"
                for s in run.stops
                if s.place is not None
            )
            stops = "; ".join(dict.fromkeys(places))
            if run.has_ended:
                return Answer(None, f"ill-posed: {ILL_POSED} {stops}", None, events)
            rest = f"{len(run.stops)} of {run.boundary.component_count} components stopped there, and the others go on"
            return Answer(run.boundary, f"ill-posed: {ILL_POSED} {stops}; {rest}", known, events)
        status = OK
        if error > self.setting.tolerance:
            status = f"tolerance not met: {self.failure or 'finer runs would pass the limit on steps and cells'}"
        elif run.has_left_the_data:
            status = "tolerance not met: the boundary has moved out into the tails of the data"
        return Answer(run.boundary, status, known, events, run.speed * self.setting.scale / unit)
