"""The global minimisers of (R′) and (AT): polish what the global solvers propose, keep the best, and certify it."""

from dataclasses import dataclass, replace

import numpy as np

from flows import risk
from flows.fem.bulk import BulkSolution
from flows.geometry.boundary import Boundary
from flows.geometry.surgery import without_component
from flows.methods.answer import Answer
from flows.methods.search import Search
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST
from flows.results import OK, Solution

# By dimension: how far above its lower bound a certified minimiser's value may be, …
LARGEST_GAP = {2: 1e-3, 3: 5e-3}
# … and the points of the first lattice.
LATTICE_POINTS = {2: 40_000, 3: 200_000}
# Levels of w this near 0 are within the bulk solver's error, so a different shape there may be the minimiser.
DOUBTFUL_LEVEL = 0.03


@dataclass(frozen=True)
class Proposal:
    """What the bulk solver has to say at one ε."""

    contours: list[Boundary]
    bounds: dict[str, float]  # by method
    effort: int = 0

    @staticmethod
    def of(setting: Setting, bulk: BulkSolution, methods: list[str], effort: int, bayes_bound: float) -> "Proposal":
        """Collective."""
        if setting.origin.is_empty:  # a constant classifier has no perimeter and cannot be attacked
            return Proposal([], dict.fromkeys(methods, bayes_bound), effort)
        bounds = {"perimeter": bulk.lower_bound, "adversarial": bulk.transport_bound}
        contours = [bulk.contour(level) for level in (0, -DOUBTFUL_LEVEL, DOUBTFUL_LEVEL)]
        return Proposal(contours, {method: max(bounds[method](), bayes_bound) for method in methods}, effort)


def value(row: Solution) -> float:
    """What the row's method minimises."""
    result = row.objective if row.method == "perimeter" else row.adversarial_risk
    return np.inf if result is None else result


def worth_more_effort(row: Solution) -> bool:
    """A finer global solve can close a gap or mend a start; it cannot make a corner smooth."""
    if row.status.startswith("not smooth") and row.boundary is not None:
        return value(row) - (row.lower_bound or 0) > LARGEST_GAP[row.boundary.dimension]
    return row.status != OK and not row.status.startswith("tolerance not met")


def minimiser(setting: Setting, method: str, epsilon: float, proposal: Proposal, earlier: Solution | None) -> Solution:
    """The best set at one ε, in the data's units. `earlier` is the outcome of a lesser effort."""
    d, attacked = setting.domain.dimension, method == "adversarial"
    search = Search(setting, attacked, epsilon / setting.scale)
    bound = proposal.bounds[method]
    if earlier is not None and earlier.boundary is not None:
        bound = max(bound, earlier.lower_bound or 0.0)
        status = AT_REST if earlier.status.startswith("not certified") else earlier.status
        search.add(Answer(setting.working(earlier.boundary), status))
    for contour in proposal.contours:
        search.try_start(_without_specks(setting, contour))
    if attacked and proposal.contours:
        bound = max(bound, _consult_lattice(search, bound, proposal))
    search.try_simpler()
    row = setting.solution(method, epsilon, search.winner())
    gap = value(row) - bound
    if gap < -setting.value_accuracy:
        return replace(row, status=f"failed: the lower bound exceeds the value by {-gap:.1e}")
    if row.status == OK and gap > LARGEST_GAP[d]:
        row = replace(row, status=f"not certified: the value is {gap:.1e} above the lower bound")
    return replace(row, lower_bound=min(bound, value(row)))


def _without_specks(setting: Setting, contour: Boundary) -> Boundary:
    """Leave out the components far in the tails that cut off no mass."""
    domain = setting.domain
    if contour.is_empty:
        return contour
    faint = contour.component_maxima(domain.classes.log_rho(contour.points)) < domain.log_significant - 3
    for label in np.flatnonzero(faint)[::-1]:
        simpler = without_component(contour, label)
        if simpler is not None:
            before, after = (
                risk.risk(domain.classes, b.quadratic(), setting.value_accuracy) for b in (contour, simpler)
            )
            contour = simpler if after < before + setting.value_accuracy / 3 else contour
    return contour


def _consult_lattice(search: Search, bound: float, proposal: Proposal) -> float:
    """Pair the classes on a lattice, unless the transport bound leaves no room; try its shape, and return its bound."""
    domain, best = search.setting.domain, search.best()
    close = LARGEST_GAP[domain.dimension] / 3
    if best.answer.status == AT_REST and best.value - bound < close:
        return bound
    from flows.empirical.lattice import pair_on_lattice

    lattice = pair_on_lattice(domain, search.epsilon, LATTICE_POINTS[domain.dimension] * 3**proposal.effort)
    if lattice is not None:
        bound = max(bound, lattice.lower_bound)
        search.try_start(_without_specks(search.setting, lattice.boundary))
    best = search.best()
    if best.answer.status != AT_REST or best.value - bound > 3 * close:
        # Where (N) fails, a proposed shape as it is may be the best there is.
        search.try_unsolved(proposal.contours[0] if lattice is None else lattice.boundary)
    return bound
