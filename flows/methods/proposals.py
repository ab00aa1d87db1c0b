"""What the bulk solver has to say at each ε: shapes to start from, and lower bounds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flows.densities.softening import may_jump
from flows.fem.bulk import Bulk, BulkSolution, Sketch
from flows.geometry.boundary import Boundary
from flows.methods.answer import value
from flows.methods.setting import Setting
from flows.results import NEGLIGIBLE_GAP, OK, Solution, is_certified
from flows.risk import within_reach

# Levels of w this near 0 are within the bulk solver's error, so a different shape there may be the minimiser.
DOUBTFUL_LEVEL = 0.03
# More effort does not mend a field for (AT) that falls short by so many certified gaps.
HOPELESS = 3
# By dimension, in working units: budgets within this span share the certificates at its ends.
SHARED_SPAN = {2: 0.035, 3: 0.07}


@dataclass(frozen=True)
class BayesSet:
    """In working coordinates."""

    boundary: Boundary | None
    least: float  # the Bayes risk is no lower

    @staticmethod
    def of(setting: Setting, row: Solution) -> "BayesSet":
        """From an `ok` row. Its risk is too high by at most the mass of |g| within the error of its boundary."""
        assert row.boundary is not None and row.risk is not None
        boundary, classes = setting.working(row.boundary), setting.domain.classes
        if boundary.is_empty:
            return BayesSet(boundary, row.risk)
        error = (row.error_estimate or 0.0) / setting.scale
        sides = (classes.sample(boundary.points + step * boundary.normals) for step in (-error, error))
        g = np.max([np.exp(side.log_rho) * np.abs(side.contrast) for side in sides], axis=0)
        excess = error * g[boundary.cells].max(axis=1) @ boundary.cell_sizes ** (boundary.dimension - 1)
        return BayesSet(boundary, max(row.risk - float(excess) - setting.above(row.risk).value_accuracy, 0.0))


@dataclass(frozen=True)
class Proposal:
    contours: dict[str, list[Boundary]] = field(default_factory=dict)  # by method, the likeliest first
    bounds: dict[str, float] = field(default_factory=dict)
    effort: int = 0
    bayes: BayesSet | None = None
    amendments: dict[str, list[Boundary]] = field(default_factory=dict)  # of the best set so far, where its gap is
    failure: str | None = None  # the status, if the bulk solver broke down


class Proposer:
    """All calls are collective. `budgets` are those of the case, and like every ε here in the data's units."""

    def __init__(self, setting: Setting, bulk: Bulk, budgets: Sequence[float], bayes: Solution) -> None:
        self._setting, self._bulk = setting, bulk
        # No value is below the Bayes risk. If the Bayes row is in doubt, the first bulk solve bounds it.
        self._bayes = BayesSet.of(setting, bayes) if bayes.status == OK else None
        # A risk below the least gap may be all rounding.
        self._bayes_risk = bayes.risk if bayes.status == OK and (bayes.risk or 0) > NEGLIGIBLE_GAP else None
        self._bayes_row = bayes
        self._stalled: dict[float, float] = {}  # by ε: the value that the field for (AT) stayed far below
        domain = setting.domain
        alone = may_jump(domain.classes) or setting.solves_apart
        self._span = 0 if alone else SHARED_SPAN[domain.dimension] * setting.scale
        self._ends = _ends(budgets, self._span)
        self._certified: dict[float, float | None] = {0.0: self._bayes_risk}  # None if the gap was wide

    def propose(self, epsilon: float, methods: Sequence[str]) -> tuple[Proposal, Sketch]:
        """A first look."""
        working = self._working(epsilon)
        if self._setting.solves_apart:
            self._bulk.forget_all_but(working)
        if self._setting.origin.is_empty:  # a constant classifier has no perimeter and cannot be attacked
            bounds = dict.fromkeys(methods, self._bayes_risk or 0.0)
            return Proposal({method: [] for method in methods}, bounds), self._bulk.sketch(working)
        if list(methods) == ["perimeter"] and (chord := self._chord(epsilon)) is not None:
            sketch = self._bulk.sketch(working)
            return Proposal({"perimeter": _contours(sketch)}, {"perimeter": chord}, bayes=self._bayes), sketch
        solution = self._bulk.solve(working)
        bound_of = {"perimeter": solution.lower_bound, "adversarial": solution.transport_bound}
        if self._bayes is None:
            shape = self._bayes_row.boundary
            self._bayes = BayesSet(shape and self._setting.working(shape), solution.bayes_bound())
        bounds = {method: max(bound_of[method](), self._bayes_risk or self._bayes.least) for method in methods}
        if "adversarial" in bounds and working < epsilon / self._setting.scale:  # all mass in the box can be paired
            bounds["adversarial"] = max(min(self._setting.domain.classes.weights) - NEGLIGIBLE_GAP / 2, 0.0)
        if "perimeter" in bounds:
            self._certified[epsilon] = bounds["perimeter"] if solution.is_tight else None
        return Proposal(dict.fromkeys(methods, _contours(solution)), bounds, bayes=self._bayes), solution

    def improve(self, rows: Sequence[Solution], effort: int) -> tuple[Proposal, Sketch]:
        """For rows at one ε that a lesser effort left uncertified or unsolved."""
        working, bounds, amendments = self._working(rows[0].epsilon), {}, {}
        contours: dict[str, list[Boundary]] = {row.method: [] for row in rows}
        if self._setting.solves_apart:
            self._bulk.forget_all_but(working)
        solution = first = self._bulk.solve(working)
        for row in sorted(rows, key=lambda row: row.method):
            method, best = row.method, row.boundary and self._setting.working(row.boundary)
            needed = np.inf if best is None else value(row) - self._setting.allowed_gap(value(row))
            if method == "adversarial" and best is not None and not row.certified:
                bounds[method], amendments[method] = self._transported(first, row, best, effort, needed)
                continue
            solution = self._bulk.solve(working, effort, needed if method == "perimeter" else 0.0)
            bounds[method] = solution.lower_bound() if method == "perimeter" else solution.transport_bound()
            contours[method] = _contours(solution)
            if (
                method == "perimeter"
                and best is not None
                and not is_certified(value(row), bounds[method], self._setting.gap)
            ):
                amendments[method] = solution.amendments(best, value(row))
        return Proposal(contours, bounds, effort, self._bayes, amendments), solution

    def _transported(
        self, solution: BulkSolution, row: Solution, best: Boundary, effort: int, needed: float
    ) -> tuple[float, list[Boundary]]:
        """A field that stalled far from this same set would only stall again."""
        allowed = self._setting.allowed_gap(value(row))
        if effort > 1 and abs(self._stalled.get(row.epsilon, np.inf) - value(row)) < allowed:
            return 0.0, []
        bound, starts = solution.transported(best, value(row), replace(solution.effort, level=effort, needed=needed))
        if bound < needed - HOPELESS * allowed:
            self._stalled[row.epsilon] = value(row)
        return bound, starts

    def _working(self, epsilon: float) -> float:
        """Both least values grow with ε, so the bounds of a budget that reaches everywhere hold for larger ones."""
        return within_reach(epsilon / self._setting.scale, self._setting.domain.box)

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
        return max(float(np.interp(epsilon, ends, [low, high])), self._bayes_risk or 0.0)


def _ends(budgets: Sequence[float], span: float) -> list[float]:
    """0, and the budgets that get a certificate. Sharing must spare two of them to be worth the wider gap."""
    ends, rest = [0.0], [epsilon for epsilon in budgets if epsilon > 0]
    while rest:
        count = sum(epsilon <= ends[-1] + span for epsilon in rest)
        ends.append(rest[count - 1 if count > 2 else 0])
        rest = rest[rest.index(ends[-1]) + 1 :]
    return ends


def _contours(sketch: Sketch) -> list[Boundary]:
    """The likeliest first.

    A rival that matters to the value shows in the gap. The other levels are for ties far below it, in the tails, which
    the tolerance of a curve can feel. A surface's is too wide for that, and their surgery can take minutes.
    """
    levels = (-DOUBTFUL_LEVEL, DOUBTFUL_LEVEL) if sketch.state.problem.mesh.dimension == 2 else ()
    return [sketch.contour(), *(sketch.contour(level) for level in levels if sketch.strays(level))]
