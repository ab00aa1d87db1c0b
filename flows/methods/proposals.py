"""What the bulk solver has to say at each ε: shapes to start from, and lower bounds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from flows.arrays import Floats
from flows.densities.softening import may_jump
from flows.fem.bulk import Bulk, Sketch
from flows.geometry.boundary import Boundary, length
from flows.methods.setting import Setting

# Levels of w this near 0 are within the bulk solver's error, so a different shape there may be the minimiser.
DOUBTFUL_LEVEL = 0.03
# By dimension, in working units: budgets within this span share the certificates at its ends.
SHARED_SPAN = {2: 0.035, 3: 0.07}


@dataclass(frozen=True)
class Proposal:
    contours: dict[str, list[Boundary]] = field(default_factory=dict)  # by method, the likeliest first
    bounds: dict[str, float] = field(default_factory=dict)
    effort: int = 0
    interpolated: bool = False  # whether the bound comes from certificates at other budgets
    failure: str | None = None  # the status, if the bulk solver broke down


class Proposer:
    """All calls are collective. `budgets` are those of the case, and like every ε here in the data's units."""

    def __init__(self, setting: Setting, bulk: Bulk, budgets: Sequence[float], bayes_bound: float) -> None:
        self._setting, self._bulk, self._bayes_bound = setting, bulk, bayes_bound
        domain = setting.domain
        self._span = 0 if may_jump(domain.classes) else SHARED_SPAN[domain.dimension] * setting.scale
        self._ends = _ends(budgets, self._span)
        self._certified: dict[float, float | None] = {0.0: bayes_bound}  # None if the gap was wide

    def propose(self, epsilon: float, methods: Sequence[str], effort: int) -> tuple[Proposal, Sketch]:
        working = epsilon / self._setting.scale
        if self._setting.origin.is_empty:  # a constant classifier has no perimeter and cannot be attacked
            bounds = dict.fromkeys(methods, self._bayes_bound)
            return Proposal({method: [] for method in methods}, bounds, effort), self._bulk.sketch(working)
        if not effort and list(methods) == ["perimeter"] and (chord := self._chord(epsilon)) is not None:
            sketch = self._bulk.sketch(working)
            return Proposal(_contours(sketch, methods), {"perimeter": chord}, interpolated=True), sketch
        solution = self._bulk.solve(working, effort)
        bound_of = {"perimeter": solution.lower_bound, "adversarial": solution.transport_bound}
        bounds = {method: max(bound_of[method](), self._bayes_bound) for method in methods}
        if "perimeter" in bounds and not effort:
            self._certified[epsilon] = bounds["perimeter"] if solution.is_tight else None
        return Proposal(_contours(solution, methods), bounds, effort), solution

    def _chord(self, epsilon: float) -> float | None:
        """The least L₀ + ε Per is concave in ε, so a chord between two lower bounds is one too."""
        place = bisect_left(self._ends, epsilon)
        ends = self._ends[place - 1 : place + 1]
        if len(ends) < 2 or ends[1] > ends[0] + self._span or (ends[1] == epsilon and epsilon not in self._certified):
            return None
        for end in ends:
            if end not in self._certified:
                self._bulk.start_at(epsilon / self._setting.scale)
                solution = self._bulk.solve(end / self._setting.scale)
                self._certified[end] = solution.lower_bound() if solution.is_tight else None
        low, high = (self._certified[end] for end in ends)
        if low is None or high is None:
            return None
        return max(float(np.interp(epsilon, ends, [low, high])), self._bayes_bound)


def _ends(budgets: Sequence[float], span: float) -> list[float]:
    """0, and the budgets that get a certificate. Sharing must spare two of them to be worth the wider gap."""
    ends, rest = [0.0], [epsilon for epsilon in budgets if epsilon > 0]
    while rest:
        count = sum(epsilon <= ends[-1] + span for epsilon in rest)
        ends.append(rest[count - 1 if count > 2 else 0])
        rest = rest[rest.index(ends[-1]) + 1 :]
    return ends


def _contours(sketch: Sketch, methods: Sequence[str]) -> dict[str, list[Boundary]]:
    def beside(doubt: Floats | float) -> list[Boundary]:
        return [sketch.contour(level) for level in (-doubt, doubt) if sketch.strays(level)]

    shapes = [sketch.contour(), *beside(DOUBTFUL_LEVEL)]
    contours = dict.fromkeys(methods, shapes)
    if "adversarial" in methods:
        # (N) differs from the law of (R′) by terms in ε²|∇log ρ|², which can change its course in the tails.
        sample, domain = sketch.state.problem.sample, sketch.state.problem.domain
        felt = np.clip(1 + (sample.log_rho - domain.log_significant) / domain.felt_depth, 0, 0.3) / 0.3
        drift = np.minimum(sketch.epsilon * length(sample.grad_log_rho), 1)
        contours["adversarial"] = shapes + beside(DOUBTFUL_LEVEL + felt * drift**2 / 2)
    return contours
