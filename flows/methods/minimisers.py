"""The global minimisers of (R′) and (AT): polish what the global solvers propose, keep the best, and certify it."""

from dataclasses import dataclass, replace

import numpy as np

from flows import risk
from flows.errors import SolverError
from flows.fem.bulk import BulkSolution
from flows.fem.laws import adversarial_law, perimeter_law
from flows.geometry.boundary import Boundary
from flows.geometry.surgery import simplifications
from flows.methods.answer import Answer
from flows.methods.gauge import Gauge
from flows.methods.separation import alike
from flows.methods.setting import Setting
from flows.methods.stationary import precise_solution
from flows.methods.upkeep import from_contour
from flows.results import OK, Solution

# By dimension: how far above its lower bound a certified minimiser's value may be, …
LARGEST_GAP = {2: 1e-3, 3: 5e-3}
# … and the points of the first lattice.
LATTICE_POINTS = {2: 30_000, 3: 150_000}
# Levels of w this near 0 are within the bulk solver's error, so a different shape there may be the minimiser.
DOUBTFUL_LEVEL = 0.03


@dataclass(frozen=True)
class Proposal:
    """What the bulk solver has to say at one ε."""

    contours: list[Boundary]
    bounds: dict[str, float]  # by method
    effort: int = 0

    @staticmethod
    def of(setting: Setting, bulk: BulkSolution, methods: list[str], effort: int) -> "Proposal":
        """Collective."""
        middle, *others = (bulk.contour(level) for level in (0, -DOUBTFUL_LEVEL, DOUBTFUL_LEVEL))
        rivals = [other for other in others if not alike(setting.domain, middle, other, cells=2)]
        bounds = {"perimeter": bulk.lower_bound, "adversarial": bulk.transport_bound}
        return Proposal([*rivals, middle], {method: bounds[method]() for method in methods}, effort)


def value(row: Solution) -> float:
    """What the row's method minimises."""
    result = row.objective if row.method == "perimeter" else row.adversarial_risk
    return np.inf if result is None else result


def minimiser(setting: Setting, method: str, epsilon: float, proposal: Proposal, earlier: Solution | None) -> Solution:
    """The best set at one ε, in the data's units. `earlier` is the outcome of a lesser effort."""
    search = _Search(setting, method, epsilon)
    bound = max(proposal.bounds[method], earlier.lower_bound or 0.0 if earlier else 0.0)
    if earlier is not None and earlier.boundary is not None:
        search.rows.append(replace(earlier, status=OK) if earlier.status.startswith("not certified") else earlier)
    for contour in proposal.contours:
        search.polish(contour)
    if method == "adversarial":
        bound = max(bound, search.consult_lattice(bound, proposal))
    search.simplify()
    best, largest = search.best(), LARGEST_GAP[setting.domain.dimension]
    gap = value(best) - bound
    if gap < -setting.value_accuracy:
        return replace(best, status=f"failed: the lower bound exceeds the value by {-gap:.1e}")
    if best.status == OK and gap > largest:
        best = replace(best, status=f"not certified: the value is {gap:.1e} above the lower bound")
    return replace(best, lower_bound=min(bound, value(best)))


class _Search:
    """The sets tried so far. The two constant classifiers are always among them."""

    def __init__(self, setting: Setting, method: str, epsilon: float) -> None:
        self.setting, self.method, self.epsilon = setting, method, epsilon
        self.radius = epsilon / setting.scale
        self.rows: list[Solution] = []
        self.trouble: str | None = None  # why a proposal led nowhere
        for whole_space in (True, False):
            self.add(Answer(Boundary.empty(setting.domain.box, whole_space), OK, 0.0))

    def add(self, answer: Answer) -> None:
        if answer.boundary is None:
            self.trouble = answer.status
        else:
            self.rows.append(self.setting.solution(self.method, self.epsilon, answer))

    def best(self) -> Solution:
        """Among values that quadrature cannot tell apart, the first that met the tolerance."""
        least = min(map(value, self.rows))
        tied = [row for row in self.rows if value(row) <= least + self.setting.value_accuracy / 3]
        best = next((row for row in tied if row.status == OK), tied[0])
        return replace(best, status=self.trouble) if self.trouble and best.status == OK and not best.components else best

    def polish(self, start: Boundary) -> None:
        setting, attacked = self.setting, self.method == "adversarial"
        law = (adversarial_law if attacked else perimeter_law)(self.radius)
        try:
            answer = precise_solution(setting.domain, law, start, setting.tolerance, uses_curvature=attacked)
        except SolverError as error:
            answer = Answer(None, f"failed: {error}")
        self.add(self._with_reach_checked(answer) if attacked else answer)

    def _with_reach_checked(self, answer: Answer) -> Answer:
        """(N) describes a minimiser only where the reach exceeds ε."""
        boundary = answer.boundary
        if boundary is None or boundary.is_empty:
            return answer
        lack = np.maximum(*(risk.short_of_reach(boundary, side, self.radius) for side in (1, -1)))
        lack *= Gauge(self.setting.domain.around(boundary.points), 1).importance(boundary.points)
        if lack.max() <= self.setting.tolerance:
            return answer
        return Answer(boundary, f"not smooth: the reach is under ε near {self.setting.place(boundary.points[lack.argmax()])}")

    def simplify(self) -> None:
        """Try the best set without each of its components, which may pay before the proposals show it."""
        setting, best = self.setting, self.best()
        if best.boundary is None or not 1 < best.boundary.component_count <= 30:
            return
        options = simplifications(setting.working(best.boundary))
        values = [value(setting.solution(self.method, self.epsilon, Answer(option, OK))) for option in options]
        if values and min(values) < value(best) - setting.value_accuracy:
            simpler = replace(options[int(np.argmin(values))], box=setting.domain.box)
            self.add(Answer(simpler, best.status if best.status != OK else "not converged: a component was left out"))
            self.polish(simpler)
            self.simplify()

    def consult_lattice(self, bound: float, proposal: Proposal) -> float:
        """Pair the classes on a lattice unless the best set is settled already; try its shape, and return its bound."""
        from flows.empirical.lattice import pair_on_lattice

        setting, best, d = self.setting, self.best(), self.setting.domain.dimension
        if best.status == OK and value(best) - bound < LARGEST_GAP[d] / 10 and len(proposal.contours) == 1:
            return bound
        lattice = pair_on_lattice(setting.domain, self.radius, LATTICE_POINTS[d] * 4**proposal.effort)
        shapes = [] if lattice is None else [lattice.boundary]
        known = best.status == OK and best.boundary is not None
        if lattice and not (known and alike(setting.domain, lattice.boundary, setting.working(best.boundary), cells=2)):  # type: ignore[arg-type]
            self.polish(lattice.boundary)
        if self.best().status != OK or value(self.best()) - max(bound, lattice.lower_bound if lattice else 0) > LARGEST_GAP[d] / 10:
            # Where (N) fails, the shapes as they are may be the best there is.
            for shape in [*shapes, proposal.contours[-1]]:
                try:
                    mesh = from_contour(shape, Gauge(setting.domain.around(shape.points), max(setting.tolerance, 1e-4)))
                except SolverError:
                    continue
                self.add(Answer(mesh, "not smooth: no solution of (N) with reach above ε is as good as this set"))
        return bound if lattice is None else lattice.lower_bound
