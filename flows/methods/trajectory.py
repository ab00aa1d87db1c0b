"""One run of a flow at one accuracy, with step control, remeshing and changes of topology."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from flows.arrays import Floats, Mask
from flows.domain import Domain
from flows.errors import SolverError, TooFineError
from flows.fem.laws import flow_law
from flows.fem.motion import moving
from flows.fem.stepping import Step, take_step
from flows.geometry.boundary import Boundary
from flows.geometry.locator import nearest
from flows.geometry.roughness import turning
from flows.methods.discontinuities import jump_near, jump_passed
from flows.methods.gauge import Gauge
from flows.methods.mending import dropped, mended
from flows.methods.separation import promised_nodes
from flows.methods.trouble import VANISHING
from flows.mobility import Mobility
from flows.results import Event

# A step's estimate is the error of a method one order lower, and diffusion damps what is left of it.
STEP_SLACK = 12
MOST_STEPS = 20_000
MOST_WORK = 20_000_000  # cells times steps: about ten minutes


class JumpReachedError(TooFineError):
    """The speed of a flow is unbounded on a jump of a density."""

    def __init__(self, place: Floats) -> None:
        super().__init__("the density jumps on the boundary")
        self.place = place


@dataclass(eq=False)
class Trajectory:
    mobility: Mobility
    gauge: Gauge
    boundary: Boundary
    time: float = 0.0
    span: float = np.inf  # of the next step
    first_span: float = np.inf  # of the first step that was accepted
    speed: Floats = field(init=False)
    events: list[Event] = field(default_factory=list)
    stops: list[Event] = field(default_factory=list)  # the events at which a component came to stand still
    steps: int = 0
    work: int = 0  # cells times steps
    first_domain: Domain = field(init=False)
    has_left_the_data: bool = False  # whether what was last in the promised part has moved out of it, and not vanished

    def __post_init__(self) -> None:
        self.first_domain = self.gauge.domain
        self.speed = np.zeros(len(self.boundary.points))

    def stopped(self, boundary: Boundary) -> Mask:
        """The nodes of the components that have stopped."""
        return np.zeros(len(boundary.points), dtype=bool)

    @property
    def has_ended(self) -> bool:
        """Whether the flow has stopped wherever it matters."""
        if not self.stops:
            return False
        moving, domain = self.boundary.points[~self.stopped(self.boundary)], self.gauge.domain
        return not (domain.classes.log_rho(moving) >= domain.log_promised).any()

    def _is_in_the_data(self, boundary: Boundary) -> bool:
        return len(promised_nodes(self.first_domain, boundary)) > 0

    def advance(self, end: float) -> None:
        while self.time < end and not self.boundary.is_empty and not self.has_ended:
            before = self.boundary
            self._step(end)
            place = jump_passed(self.first_domain, before, self.boundary)
            if place is None:
                place = jump_near(self.first_domain, self.boundary, 3 * self.gauge.accuracy)
            if place is not None:
                raise JumpReachedError(place)

    def _step(self, end: float) -> None:
        base, gauge = self.boundary, self.gauge
        held = self.stopped(base)
        importance = gauge.importance(base.points)
        self.speed = np.where(held, 0, self.speed)
        limit = np.minimum(0.5 / turning(base), 3 * base.node_means(base.cell_sizes) / gauge.zoom)
        limit = limit.clip(max=np.ptp(base.box, axis=1).min() / 8)
        allowed = np.minimum(STEP_SLACK * gauge.accuracy / importance, limit / 4)
        precision = np.minimum(gauge.accuracy / importance / 2, limit / 40)
        law = flow_law(self.mobility)
        attempt = partial(take_step, mobility=law, speed=self.speed, precision=precision, limit=limit)
        while True:
            self.steps += 1
            self.work += len(base.cells)
            if self.work > MOST_WORK or self.steps > MOST_STEPS:
                raise TooFineError("the flow needs more steps and cells than the limit")
            if self._halts(end):
                return
            if self.span < 1e-14 * self.time + 1e-30 * end:
                raise SolverError(f"the steps became too small after {self.steps} of them")
            fastest = float((np.abs(self.speed) / limit).max())
            count = np.ceil((end - self.time) / min(self.span, 0.75 / (fastest + 1e-300), end - self.time) - 0.05)
            span = (end - self.time) / count
            step = moving(gauge.domain, base, held, partial(attempt, span=span))
            excess = np.inf if step is None else float((step.error / allowed).max())
            if step is not None and excess <= 1:
                break
            # A step that is too long for the stiff modes loses an order.
            self.span = span * (0.3 if step is None else max(0.85 / np.sqrt(excess), 0.1))
        self.span = span * min(0.85 / np.cbrt(excess + 1e-300), 3)
        self.first_span = self.first_span if self.time else span
        self.time = end if count == 1 else self.time + span
        self._move(step, span)
        self._mend(base, step, end)

    def _halts(self, end: float) -> bool:
        """Whether a component has just been stopped, in place of the next attempt at a step."""
        return False

    def _move(self, step: Step, span: float) -> None:
        self.boundary = step.boundary
        # The promised part follows the boundary downhill, and the floor under ρ must keep its distance.
        domain = self.first_domain.around(step.boundary.points)
        decline = max(min(self.first_domain.log_peak, 0) - domain.log_peak, 0)
        self.gauge = replace(self.gauge, domain=replace(domain, log_floor=domain.log_floor - decline))

    def _mend(self, base: Boundary, step: Step, end: float) -> None:
        moved = step.boundary
        lives = self._lives(moved, step.speed)
        doomed = 2 * lives < end - self.time
        living, last_changes = dropped(moved, doomed, self.gauge)
        easing = turning(moved) < turning(base) if living is moved else None
        self.boundary, changes = mended(living, self.gauge, easing=easing)
        for change, delay in zip(last_changes + changes, [*lives[doomed], *np.zeros(len(changes))], strict=True):
            if change.matters:
                self.events.append(Event(self.mobility.method, self.time + delay, change.kind, change.place))
        if self.boundary.is_empty or self._is_in_the_data(self.boundary):
            self.has_left_the_data = False
        elif self._is_in_the_data(base):
            self.has_left_the_data = all(change.kind != VANISHING for change in last_changes + changes)
        self.speed = step.speed
        if self.boundary is not moved:
            self.speed = nearest(moved, self.boundary.points).interpolate(step.speed)

    def _lives(self, boundary: Boundary, speed: Floats) -> Floats:
        """How long each small ball or thin ring that shrinks all over has left; inf for other components."""
        # With V proportional to H, the radius H/Σκ² goes to 0 like the square root of the time left.
        curvature = turning(boundary)
        lives = boundary.mean_curvature / (2 * curvature**2 * np.where(speed == 0, np.nan, -speed))
        # At a critical point of log(f₁/f₀) the end comes faster still, and the steps could not follow it.
        small = (curvature * self.gauge.thinnest(boundary.points) > 1 / 11) | (lives < self.gauge.accuracy / 10)
        collapsing = (lives > 0) & small
        lives = np.where(collapsing & ~boundary.on_walls.any(axis=(1, 2)), lives, np.inf)
        return boundary.component_means(lives)
