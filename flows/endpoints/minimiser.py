"""Global minimisers of (AT) and (R′), and the dual witnesses that certify them.

With Fᵢ the cumulative mass of class i, both objectives are w₀ if A holds the far right, w₁ if not, plus a cost for
each endpoint x with outward normal n:

    c(x, n) = n (F₀(x + ns) − F₁(x − ns)) + λ ρ(x),      (s, λ) = (ε, 0) for (AT) and (0, ε) for (R′).

For (AT) the sum counts overlaps twice, so it is never below L_ε. It equals L_ε if no interval or gap is shorter than
2ε, and removing a shorter one lowers it, so the two have the same least value. The endpoints of a minimiser are local
minima of c, and the best alternating choice among these is a shortest path.
"""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats
from flows.endpoints.intervals import boundary_at, endpoint_weights, log_f, log_rho, mass_below
from flows.endpoints.line import VOID, Line
from flows.endpoints.search import descents
from flows.geometry.boundary import Boundary

# An endpoint must gain more than the rounding error of its cost. This drops crossings far out in the tails.
LEAST_GAIN = 4e-15


@dataclass(frozen=True)
class Objective:
    line: Line
    shift: float = 0.0  # s
    weight: float = 0.0  # λ

    @staticmethod
    def of(line: Line, method: str, epsilon: float) -> "Objective":
        return Objective(line, shift=epsilon) if method == "adversarial" else Objective(line, weight=epsilon)

    def cost(self, x: Floats, normal: int, favour: float = 0.0) -> Floats:
        """c(x, n), with f₁ raised by the share `favour`."""
        classes, step = self.line.classes, normal * self.shift
        cost = normal * (mass_below(classes, 0, x + step) - (1 + favour) * mass_below(classes, 1, x - step))
        return cost + self.weight * endpoint_weights(classes, x, self.line.box) if self.weight else cost

    def gain(self, x: Floats, normal: int) -> Floats:
        """Positive where moving an endpoint outwards lowers c or leaves it level; NaN where it meets no mass."""
        classes, step = self.line.classes, normal * self.shift
        if self.weight:
            # g/ρ − λ ∇ρ·n/ρ
            sample = classes.sample(x.reshape(-1, 1))
            gain, level = sample.contrast - self.weight * normal * sample.grad_log_rho[:, 0], sample.log_rho
        else:
            # log f₁(x − ns) − log f₀(x + ns)
            log0, log1 = log_f(classes, 0, x + step), log_f(classes, 1, x - step)
            gain, level = log1 - log0, np.maximum(log0, log1)
        return np.where(level > VOID, gain + self.line.tie, np.nan).reshape(x.shape)

    def local_minima(self, normal: int) -> Floats:
        line = self.line
        nodes = np.union1d(line.nodes - self.shift, line.nodes + self.shift)
        minima = descents(lambda x: normal * self.gain(x, normal), nodes)
        if not self.weight:
            return minima
        # λρ also has minima where ρ jumps or vanishes. A jump to zero is the edge of a gap, or a wall.
        levels = log_rho(line.classes, line.jumps)
        low_sides = np.where(levels[:, 0] < levels[:, 1], *line.jumps.T)[levels.min(axis=1) > VOID]
        return np.r_[minima, low_sides, line.gaps]

    def minimiser(self, least_gain: float = LEAST_GAIN) -> Boundary:
        candidates = []
        for normal in (1, -1):
            x = self.local_minima(normal)
            costs = self.cost(x, normal, self.line.tie) + least_gain
            candidates += [(place, normal > 0, cost) for place, cost in zip(x.tolist(), costs.tolist(), strict=True)]
        # The cheapest endpoints so far that leave us outside A, and inside it.
        best: list[tuple[float, tuple[float, ...]]] = [(0.0, ()), (0.0, ())]
        for place, leaves, cost in sorted(candidates):
            total, points = best[leaves]
            if total + cost < best[not leaves][0]:
                best[not leaves] = total + cost, (*points, place)
        w0, w1 = self.line.classes.weights
        inside = bool(best[1][0] + w0 <= best[0][0] + (1 + self.line.tie) * w1)
        return boundary_at(np.array(best[inside][1]), self.line.box, inside)

    def errors(self, boundary: Boundary) -> Floats:
        """For each endpoint, twice the distance over which the gain stays within its own uncertainty."""
        line = self.line
        steps = np.geomspace(line.rounding, np.ptp(line.box), 64)
        errors = np.full(len(boundary.points), line.rounding)
        for k, (x, normal) in enumerate(zip(boundary.points[:, 0], boundary.normals[:, 0], strict=True)):
            if not (self.weight and x in line.jumps):
                unsure = self.gain(x + normal * steps, int(normal)) > -3 * line.tie
                errors[k] = 2 * steps[-1 if unsure.all() else unsure.argmin()]
        return errors

    def witness(self) -> tuple[Floats, Floats]:
        """Nodes x and values q of the function of least variation with −c(x − s, 1) ≤ q ≤ c(x + s, −1).

        It runs from 0 to w₁ − w₀ and moves only when a bound pushes it. The nodes include every turning point of the
        bounds that can push, so q extends between them with no further variation.
        (R′): p = q − (F₁ − F₀) is a field with |p| ≤ ερ, and g + p′ = q′.
        (AT): class 0 at x is paired, in order, with class 1 at the quantile q + F₀, which lies within 2ε of x;
        q falls by the mass of class 0 that finds no partner.
        """
        line, s = self.line, self.shift
        x = np.unique(np.r_[line.nodes, self.local_minima(1) + s, self.local_minima(-1) - s])
        values = [0.0]
        for low, high in zip((-self.cost(x - s, 1)).tolist(), self.cost(x + s, -1).tolist(), strict=True):
            values.append(min(max(values[-1], low), high))
        w0, w1 = line.classes.weights
        return np.r_[-np.inf, x, np.inf], np.r_[values, w1 - w0]

    def lower_bound(self) -> float:
        """w₁ − ∫ (q′)₊, less what errors in the masses and in the nodes could add to it."""
        x, q = self.witness()
        moves = np.diff(q)
        moving = np.flatnonzero(np.abs(moves) > 1e-15)
        turns = x[1:][moving[:-1][np.diff(np.sign(moves[moving])) != 0]]
        reached = turns + self.shift * np.array([[-2], [0], [2]])
        misplaced = self.line.rounding * np.exp(log_rho(self.line.classes, reached)).sum()
        slack = (len(turns) + 2) * (LEAST_GAIN + self.line.mass_error) + misplaced
        return max(float(self.line.classes.weights[1] - moves.clip(0).sum() - slack), 0.0)
