"""All the endpoints of the Bayes set under one flow: they move independently until two meet or one leaves."""

from functools import cache
from itertools import pairwise

import numpy as np

from flows.arrays import Floats
from flows.domain import SIGNIFICANT_SHARE
from flows.endpoints.intervals import boundary_at, log_rho, significant
from flows.endpoints.line import Line
from flows.endpoints.path import Path
from flows.geometry.boundary import Boundary
from flows.mobility import Mobility
from flows.results import Event

JUST_BEFORE = 1 - 1e-6


class Flow:
    def __init__(self, line: Line, mobility: Mobility, bayes: Boundary, errors: Floats) -> None:
        self.line, self.method, self.bayes = line, mobility.method, bayes
        starts = bayes.points[:, 0]
        log_tail = log_rho(line.classes, starts).max(initial=-np.inf) + np.log(SIGNIFICANT_SHARE)
        rows = zip(starts, bayes.normals[:, 0], errors, strict=True)
        self.paths = [Path(line, mobility, start, normal, error, log_tail) for start, normal, error in rows]
        self.lifetimes = dict.fromkeys(self.paths, np.inf)
        self.changes: list[Event] = []
        self.right_exits: list[float] = []  # each changes the label of the far right
        self._remove_endpoints()

    def _remove_endpoints(self) -> None:
        """Find, in order, when each endpoint meets its neighbour or leaves the box."""
        alive, meeting = list(self.paths), cache(self._meeting)
        while alive:
            endings: list[tuple[float, float, tuple[Path, ...]]] = [(*meeting(*two), two) for two in pairwise(alive)]
            outermost = [(alive[0], -np.inf), (alive[-1], np.inf)]
            endings += [(path.arrival, path.end, (path,)) for path, outside in outermost if path.rest == outside]
            epsilon, place, gone = min(endings, key=lambda ending: ending[0], default=(np.inf, 0.0, ()))
            if epsilon == np.inf:
                return
            kind = "an interval vanishes" if gone[0].normal < 0 else "two intervals merge"
            kind = kind if len(gone) == 2 else "an endpoint leaves the domain"
            self.changes.append(Event(self.method, epsilon, kind, np.array([place])))
            if len(gone) == 1 and gone[0].direction > 0:
                self.right_exits.append(epsilon)
            self.lifetimes |= dict.fromkeys(gone, epsilon)
            alive = [path for path in alive if path not in gone]

    def _meeting(self, left: Path, right: Path) -> tuple[float, float]:
        """The ε and the place at which two neighbours meet; ε is infinite if they never do."""
        if left.floored or right.floored:
            # Only under the floor can one overtake another on the way, so the tables are accurate enough.
            times = np.union1d(left.times, right.times)
            x, y = (np.interp(times, p.times, np.r_[p.direction * p.marks[:-1], p.end]) for p in (left, right))
            for k in np.flatnonzero(x[1:] > y[1:] + left.precision)[:1]:
                apart = [y[k + 1] - x[k + 1], y[k] - x[k]]
                time, place = (float(np.interp(0, apart, values[[k + 1, k]])) for values in (times, x))
                return time, place
        together = np.isfinite(left.rest) and abs(left.rest - right.rest) < left.blur
        return max(left.arrival, right.arrival) if together else np.inf, left.rest

    def at(self, epsilon: float) -> tuple[Boundary, Floats]:
        """The set, and an estimate of the error of each of its endpoints."""
        alive = [path for path in self.paths if self.lifetimes[path] > epsilon]
        points, errors = np.array(sorted(path.at(epsilon) for path in alive)).reshape(-1, 2).T
        flips = sum(time <= epsilon for time in self.right_exits)
        return boundary_at(points, self.line.box, self.bayes.corner_inside != (flips % 2 == 1)), errors

    def troubled(self, epsilon: float) -> list[Path]:
        """The endpoints that became ill-posed before ε, where the tolerance applies."""
        # The two ends of a symmetric interval reach ∇g·n = 0 just as it vanishes, which is no trouble.
        paths = [p for p in self.paths if p.trouble and p.trouble_time < min(epsilon, JUST_BEFORE * self.lifetimes[p])]
        return [path for path in paths if not path.floored or self._stands_out(path, epsilon)]

    def _stands_out(self, path: Path, epsilon: float) -> bool:
        """Whether an endpoint in the tails has come to matter, by the others moving out as far."""
        epsilon = min(epsilon, JUST_BEFORE * self.lifetimes[path])
        return bool(significant(self.line.classes, np.r_[path.at(epsilon)[0], self.at(epsilon)[0].points[:, 0]])[0])

    def events(self, epsilons: list[float]) -> list[Event]:
        stops = [
            Event(self.method, p.trouble_time, f"an endpoint is ill-posed: {p.trouble}", np.array([p.trouble_place]))
            for p in dict.fromkeys(path for epsilon in epsilons for path in self.troubled(epsilon))
        ]
        return stops + [event for event in self.changes if event.epsilon <= max(epsilons, default=0)]
