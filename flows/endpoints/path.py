"""The path of one endpoint under the V₀ flow or the curvature flow.

On the line H = 0, so dx/dε = −(log ρ)′/μ. This depends on x alone: an endpoint moves one way, down the slope of ρ,
until something stops it, and ε(x) = ∫ μ/|(log ρ)′| |dx|. That integral is neither stiff at narrow components nor
singular where μ reaches 0.
"""

import numpy as np

from flows.arrays import Floats, Mask
from flows.endpoints.intervals import log_f, log_rho
from flows.endpoints.line import VOID, Line
from flows.endpoints.search import descents, edge, integral_errors, integrals, subdivided, with_dips
from flows.mobility import Mobility

TAIL_SPEED = 100.0  # the floor on μ in the tails is |(log ρ)′| over this
LEVEL = 1e-12  # a slope of log ρ below this, at the data's scale, is rounding error
STRICT = 1e-7  # a crossing is strict if μ exceeds this, at the data's scale
MOST_SPLITS = 32  # cells halved in one round
NOT_STRICT, JUMP, CUSP = "∇g·n reaches 0", "the densities jump", "ρ has a sharp peak"


class Path:
    """Where an endpoint is at each ε, if it meets no other. Below `log_tail` it goes on even if ill-posed."""

    def __init__(
        self, line: Line, mobility: Mobility, start: float, normal: float, error: float, log_tail: float
    ) -> None:
        self.line, self.mobility, self.normal, self.start_error = line, mobility, normal, error
        self.trouble: str | None = None  # why the flow is ill-posed from `trouble_place` and `trouble_time` on
        self.start = self._settled(start)
        self.direction = float(np.sign(self._forces(np.array([self.start]))[0][0]))
        self.trouble_place = self.end = self.start
        if self.direction and not self.trouble:
            self.end, self.trouble = self._next_stop(self.start)
            self.trouble_place = self.end
        self.floored = bool(self.direction and self.trouble and self._level(self.end) < log_tail)
        if self.floored:
            self.end = self._next_stop(self.end)[0]
        self._tabulate()
        self.trouble_time = float(np.interp(self.direction * self.trouble_place, self.marks, self.times))
        self.rest = self._resting_place()

    def _level(self, x: float) -> float:
        return float(log_rho(self.line.classes, np.array(x)))

    def _forces(self, x: Floats) -> tuple[Floats, Floats]:
        """−(log ρ)′ and μ."""
        sample = self.line.classes.sample(x.reshape(-1, 1))
        push = -sample.grad_log_rho.reshape(x.shape)
        push[np.abs(push) < LEVEL / self.line.scale] = 0
        return push, self.mobility.at(sample, np.full((x.size, 1), self.normal)).reshape(x.shape)

    def _settled(self, start: float) -> float:
        """The start, on the low side of a jump of ρ. Notes whether the flow is ill-posed from the outset."""
        line = self.line
        sides = line.jumps[np.abs(line.jumps[:, 0] - start) <= 2 * line.rounding][:1].ravel()
        if len(sides):
            levels = log_rho(line.classes, sides)
            if self.mobility is not Mobility.UNIT and (np.ptp(levels) > 1e-9 or self._forces(sides)[0].any()):
                self.trouble = JUMP
            return float(sides[levels.argmin()])
        strict = self.mobility is not Mobility.LITERAL or self._forces(np.array([start]))[1][0] > STRICT / line.scale
        if not strict and self._level(start) > VOID:
            self.trouble = NOT_STRICT
        beside = np.array([-1, 1])
        if np.all(beside * self._forces(start + beside * self.start_error)[0] > 1e-3 / line.scale):
            self.trouble = self.trouble or CUSP  # it could go down either side
        return start

    def _next_stop(self, start: float) -> tuple[float, str | None]:
        """The first place ahead that the endpoint does not pass, and the reason if the flow is ill-posed there."""
        line, way, free = self.line, self.direction, self.trouble is not None
        nodes = with_dips(lambda x: self._forces(x)[1], with_dips(lambda x: self._forces(x)[0], line.nodes))
        near, far = (line.jumps if way > 0 else line.jumps[:, ::-1]).T
        before, after = log_rho(line.classes, near), log_rho(line.classes, far)
        # Curvature flow falls down a step of ρ and rests against a step up; V₀ is undefined at either.
        barring = (after > VOID) & (after > before + 1e-9 if self.mobility is Mobility.UNIT or free else True)
        limit = np.min(way * near[barring & (way * (near - start) >= 0)], initial=np.inf)
        marks = np.sort(way * nodes)
        ahead = way * np.unique(np.r_[way * start, marks[marks > way * start]].clip(max=limit))

        def moving(x: Floats) -> Mask:
            push, resistance = self._forces(x)
            if self.mobility is Mobility.RATIO:  # μ has no bound where a density comes down to 0
                return (way * push > 0) & (np.minimum(*(log_f(line.classes, label, x) for label in (0, 1))) > VOID)
            return (way * push > 0) & ((resistance > 0) | free)

        halted = np.flatnonzero(~moving(ahead[1:]))
        if len(halted) == 0:
            return float(ahead[-1]), JUMP if self.mobility is not Mobility.UNIT and np.isfinite(limit) else None
        inner, outer = edge(moving, ahead[halted[:1]], ahead[halted[:1] + 1])
        lost = self.mobility is Mobility.LITERAL and self._forces(outer)[1][0] <= 0
        return float(inner[0]), NOT_STRICT if lost and self._level(outer[0]) > VOID else None

    def _slowness(self, marks: Floats) -> Floats:
        """dε/|dx|. A mark is a position measured in the direction of travel."""
        push, resistance = self._forces(self.direction * marks)
        slowness = resistance / np.maximum(np.abs(push), LEVEL / self.line.scale)
        floor = (marks > self.direction * self.trouble_place) / TAIL_SPEED if self.floored else 0.0
        return np.maximum(slowness, floor)

    def _tabulate(self) -> None:
        line, way = self.line, self.direction
        self.precision = 1e-13 * line.scale + line.rounding
        self.blur = 1e-7 * line.scale + 64 * line.rounding  # a double zero is known only to √rounding
        first, last = way * self.start, way * self.end - self.precision
        marks = np.unique(np.r_[first, np.clip(way * line.nodes, first, max(first, last))])
        if self.mobility is Mobility.RATIO and len(marks) > 1:
            marks = np.union1d(marks, self._critical_points(marks))

        def is_rough(left: Floats, right: Floats) -> Mask:
            allowed = integrals(self._slowness, left, right) * (self.precision / 8 / (right - left))
            excess = integral_errors(self._slowness, left, right) / np.maximum(np.abs(allowed), 1e-200)
            # Only the worst: a noisy gradient is rough everywhere, and belongs in the error estimate.
            return excess > np.sort(excess)[-MOST_SPLITS - 1 : -MOST_SPLITS].max(initial=1)

        self.marks = marks = subdivided(marks, is_rough, self.precision)
        self.times = np.r_[0, np.cumsum(integrals(self._slowness, marks[:-1], marks[1:]))]
        self.time_errors = np.r_[0, np.cumsum(integral_errors(self._slowness, marks[:-1], marks[1:]))]
        # A smooth minimum of ρ is approached ever more slowly, and never reached.
        close, farther = self._slowness(last - self.blur * np.array([1, 16]))
        self.arrival = np.inf if len(marks) > 1 and close > 4 * farther > 0 else float(self.times[-1])

    def _critical_points(self, marks: Floats) -> Floats:
        """Of log(f₁/f₀). There μ has a kink, which could hide from the estimate of the quadrature's error."""

        def slope(marks: Floats) -> Floats:
            return self.line.classes.sample(self.direction * marks.reshape(-1, 1)).grad_log_ratio.reshape(marks.shape)

        return np.r_[descents(slope, marks), descents(lambda x: -slope(x), marks)]

    def _resting_place(self) -> float:
        """Where the endpoint is after its arrival: ±∞ if it leaves, and the middle of a gap that it runs into."""
        line, beyond = self.line, self.end + self.direction * self.precision
        if not self.direction or (line.box[0, 0] < beyond < line.box[0, 1] and self._level(beyond) > VOID):
            return self.end
        gaps = self.direction * line.gaps
        return float(self.direction * np.min(gaps[gaps >= self.direction * self.end], initial=np.inf))

    def at(self, epsilon: float) -> tuple[float, float]:
        """The position, and an estimate of its error."""
        if epsilon == 0 or (len(self.marks) == 1 and self.rest == self.end):
            return self.start, self.start_error * self._instability(epsilon)
        if epsilon >= self.times[-1]:
            return self.rest if epsilon >= self.arrival else self.end, 2 * self.precision
        cell = int(np.searchsorted(self.times, epsilon, side="right")) - 1
        left, right = self.marks[cell : cell + 1], self.marks[cell + 1 : cell + 2]
        mark = edge(lambda x: self.times[cell] + integrals(self._slowness, left + 0 * x, x) <= epsilon, left, right)[0]
        # An error in the start or in the quadrature is a delay, and shows in proportion to the present speed.
        at_start, now = self._slowness(np.r_[self.marks[0], mark])
        delay = self.start_error * at_start + 2 * self.time_errors[cell + 1] + 1e-14 * epsilon
        return float(self.direction * mark[0]), float(min(delay / max(now, 1e-300), self.line.scale) + self.precision)

    def _instability(self, epsilon: float) -> float:
        """How much an error has grown by ε, for an endpoint balanced on a peak of ρ."""
        step = 1e3 * self.precision + self.start_error
        push, resistance = self._forces(self.start + step * np.array([-1, 1]))
        if self.direction or self.trouble or self.start in self.line.jumps or resistance.min() <= 0:
            return 1.0
        return float(np.exp(np.clip(epsilon * np.diff(push / resistance)[0] / (2 * step), 0, 100)))
