"""One run of a flow at one accuracy, with step control, remeshing and changes of topology."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from flows.arrays import Floats, Mask
from flows.domain import LOG_DECLINE, Domain
from flows.errors import SolverError, TooFineError
from flows.fem.laws import Contact, Law, bayes_mobility, crossing_strength
from flows.fem.motion import moving
from flows.fem.stepping import Step, take_step
from flows.geometry.boundary import Boundary
from flows.geometry.element import CHILDREN, EDGES
from flows.geometry.locator import nearest
from flows.geometry.roughness import turning
from flows.methods.gauge import Gauge
from flows.methods.mending import dropped, mended
from flows.results import Event

# The crossing counts as lost where −∇g·n/ρ is below this share of its mean on the component.
DEGENERATE = 2e-3
# A step's estimate is the error of a method one order lower, and diffusion damps what is left of it.
STEP_SLACK = 12
PATIENCE = 15  # tiny steps in a row
MOST_STEPS = 20_000
MOST_WORK = 4_000_000
ILL_POSED = "∇g·n reaches 0"


@dataclass(eq=False)
class Trajectory:
    """Components on which the V₀ flow has become ill-posed stand still; `stops` says where and when."""

    method: str
    mobility: Law
    gauge: Gauge
    boundary: Boundary
    time: float = 0.0
    span: float = np.inf  # of the next step
    first_span: float = np.inf  # of the first step that was accepted
    speed: Floats = field(init=False)
    events: list[Event] = field(default_factory=list)
    steps: int = 0
    crawling: int = 0  # tiny steps in a row
    work: int = 0  # cells times steps
    first_domain: Domain = field(init=False)
    first_peak: float = field(init=False)

    def __post_init__(self) -> None:
        self.first_domain = self.gauge.domain
        self.first_peak = self.first_domain.around(self.boundary.points).log_peak
        self.speed = np.zeros(len(self.boundary.points))
        self._stop_where_degenerate(self._margins(self.boundary), None, 0.0)

    @property
    def stops(self) -> list[Event]:
        return [event for event in self.events if event.kind == ILL_POSED]

    def stopped(self, boundary: Boundary) -> Mask:
        """The nodes of the components that have stopped."""
        if boundary.is_empty or not self.stops:
            return np.zeros(len(boundary.points), dtype=bool)
        nodes = nearest(boundary, np.array([stop.place for stop in self.stops])).nodes[:, 0]
        return np.isin(boundary.node_components, boundary.node_components[nodes])

    @property
    def has_ended(self) -> bool:
        """Whether the flow has stopped wherever it matters."""
        moving = self.boundary.points[~self.stopped(self.boundary)]
        domain = self.gauge.domain
        return bool(self.stops) and not (domain.classes.log_rho(moving) >= domain.log_promised).any()

    @property
    def has_left_the_data(self) -> bool:
        """Whether the whole boundary has drifted to where the floor under ρ begins to tell."""
        lowest = self.first_domain.log_peak - LOG_DECLINE
        return not self.events and self.gauge.domain.log_peak <= lowest < self.first_peak

    def advance(self, end: float) -> None:
        while self.time < end and not self.boundary.is_empty and not self.has_ended:
            self._step(end)

    def _step(self, end: float) -> None:
        base, gauge = self.boundary, self.gauge
        held = self.stopped(base)
        importance = gauge.importance(base.points)
        self.speed = np.where(held, 0, self.speed)
        limit = np.minimum(0.5 / turning(base), 3 * base.node_means(base.cell_sizes) / gauge.zoom)
        limit = limit.clip(max=np.ptp(base.box, axis=1).min() / 8)
        allowed = np.minimum(STEP_SLACK * gauge.accuracy / importance, limit / 4)
        precision = np.minimum(gauge.accuracy / importance / 2, limit / 40)
        while True:
            self.steps += 1
            self.work += len(base.cells)
            if self.work > MOST_WORK or self.steps > MOST_STEPS:
                raise TooFineError("the flow needs more steps and cells than the limit")
            self.crawling = self.crawling + 1 if self.span < 1e-3 * np.cbrt(gauge.accuracy) * end else 0
            if self.crawling > PATIENCE and self._stop_if_nearly_degenerate():
                return
            if self.span < 1e-13 * end:
                raise SolverError(f"the steps became too small after {self.steps} of them")
            fastest = float((np.abs(self.speed) / limit).max())
            count = np.ceil((end - self.time) / min(self.span, 0.75 / (fastest + 1e-300), end - self.time) - 0.05)
            span = (end - self.time) / count
            attempt = partial(
                take_step, mobility=self.mobility, span=span, speed=self.speed, precision=precision, limit=limit
            )
            step = moving(gauge.domain, base, held, attempt)
            excess = np.inf if step is None else float((step.error / allowed).max())
            if step is not None and excess <= 1:
                break
            # A step that is too long for the stiff modes loses an order.
            self.span = span * (0.3 if step is None else max(0.85 / np.sqrt(excess), 0.1))
        self.span = span * min(0.85 / np.cbrt(excess + 1e-300), 3)
        self.first_span = self.first_span if self.time else span
        self.time = end if count == 1 else self.time + span
        self._accept(step, span, end)

    def _stop_if_nearly_degenerate(self) -> bool:
        """The speed has no bound as the crossing is lost, which may be between the nodes at the edge of the promise."""
        # The longer the steps stay tiny, the further outside the promised part the cause may lie.
        beyond, least = min(self.crawling / 2000, 0.5), 0.02 if self.crawling < 12 * PATIENCE else 0.05
        margins = np.where(self.stopped(self.boundary), 1, self._margins(self.boundary, beyond))
        if margins.min() > least:
            return False
        self._stop_where_degenerate(margins - margins.min(), None, 0.0)
        self.span, self.crawling = np.inf, 0
        return True

    def _accept(self, step: Step, span: float, end: float) -> None:
        before = self._margins(self.boundary)
        moved = self.boundary = step.boundary
        self.gauge = replace(self.gauge, domain=self.first_domain.around(moved.points))
        self._stop_where_degenerate(self._margins(moved), before, span)
        lives = self._lives(moved, step.speed)
        doomed = 2 * lives < end - self.time
        living, last_changes = dropped(moved, doomed, self.gauge)
        self.boundary, changes = mended(living, self.gauge)
        for change, delay in zip(last_changes + changes, [*lives[doomed], *np.zeros(len(changes))], strict=True):
            if change.matters:
                self.events.append(Event(self.method, self.time + delay, change.kind, change.place))
        self.speed = step.speed
        if self.boundary is not moved and not self.boundary.is_empty:
            self.speed = nearest(moved, self.boundary.points).interpolate(step.speed)

    def _lives(self, boundary: Boundary, speed: Floats) -> Floats:
        """How long each small ball or thin ring that shrinks all over has left; inf for other components."""
        # With V proportional to H, the radius H/Σκ² goes to 0 like the square root of the time left.
        curvature = turning(boundary)
        lives = boundary.mean_curvature / (2 * curvature**2 * np.where(speed == 0, np.nan, -speed))
        collapsing = (lives > 0) & (curvature * self.gauge.thinnest(boundary.points) > 1 / 11)
        lives = np.where(collapsing & ~boundary.on_walls.any(axis=(1, 2)), lives, np.inf)
        return boundary.component_means(lives)

    def _margins(self, boundary: Boundary, beyond: float = 0.0) -> Floats:
        """How far each node is from losing the strict crossing: 1 is usual, and 0 is lost."""
        if self.mobility is not bayes_mobility or boundary.is_empty:
            return np.ones(len(boundary.points))
        at = Contact(self.gauge.domain, boundary.points, boundary.normals)
        strength, log_rho = crossing_strength(at), at.sample.log_rho
        weights = np.exp(at.log_weight - at.log_weight.max()) * boundary.node_means(boundary.cell_sizes) ** (
            boundary.dimension - 1
        )
        components = boundary.node_components
        usual = (np.bincount(components, weights * np.abs(strength)) / np.bincount(components, weights))[components]
        heights = log_rho - self.gauge.domain.log_promised + beyond
        return _within_promise(boundary, strength / (usual + 1e-300) - DEGENERATE, heights)

    def _stop_where_degenerate(self, margins: Floats, before: Floats | None, span: float) -> None:
        for node in np.argsort(margins)[: np.count_nonzero(margins <= 0)]:
            if not self.stopped(self.boundary)[node]:
                overshoot = 0.0 if before is None else margins[node] / (margins[node] - max(before[node], 1e-300))
                self.events.append(
                    Event(self.method, self.time - span * overshoot, ILL_POSED, self.boundary.points[node])
                )


def _within_promise(boundary: Boundary, margins: Floats, heights: Floats) -> Floats:
    """1 where the height is negative. The last node within takes the margin at height 0, if that is less.

    Otherwise a finer mesh would find a loss of the crossing that a coarser one steps over.
    """
    result = np.where(heights >= 0, margins, 1.0)
    within = (heights >= 0)[boundary.cells]
    cells = boundary.cells[within.any(axis=1) & ~within.all(axis=1)]
    k = boundary.dimension - 1
    ends = cells[:, CHILDREN[k][:, EDGES[k]]].reshape(-1, 2)
    first, second = ends[(heights[ends[:, 0]] >= 0) != (heights[ends[:, 1]] >= 0)].T
    share = heights[first] / (heights[first] - heights[second])
    at_edge = margins[first] + share * (margins[second] - margins[first])
    np.minimum.at(result, np.where(heights[first] >= 0, first, second), at_edge)
    return result
