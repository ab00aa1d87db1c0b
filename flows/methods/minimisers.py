"""The global minimisers of (R′) and (AT): polish what the global solvers propose, keep the best, and certify it."""

from dataclasses import replace
from functools import cache

import numpy as np

from flows import risk
from flows.geometry.boundary import Boundary
from flows.geometry.surgery import without_component
from flows.methods.answer import Answer
from flows.methods.candidates import Candidates
from flows.methods.proposals import Proposal
from flows.methods.rivals import try_mixing, try_simpler
from flows.methods.search import Search
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST
from flows.results import OK, Solution

# By dimension: how far above its lower bound a certified minimiser's value may be, …
LARGEST_GAP = {2: 1e-3, 3: 5e-3}
# … and the points of the first lattice.
LATTICE_POINTS = {2: 40_000, 3: 200_000}
# An interpolated bound may leave this share of the largest gap; beyond it, the budget gets a certificate of its own.
INTERPOLATED_SHARE = 0.6


def value(row: Solution) -> float:
    """What the row's method minimises."""
    result = row.objective if row.method == "perimeter" else row.adversarial_risk
    return np.inf if result is None else result


def worth_more_effort(row: Solution) -> bool:
    """A finer global solve can close a gap or mend a start; it cannot make a corner smooth."""
    if row.status.startswith("not smooth") and row.boundary is not None:
        return value(row) - (row.lower_bound or 0) > LARGEST_GAP[row.boundary.dimension]
    return row.status != OK and not row.status.startswith("tolerance not met")


def minimiser(
    setting: Setting, method: str, epsilon: float, proposal: Proposal, earlier: Solution | None, neighbour: Solution
) -> Solution:
    """The best set at one ε, in the data's units.

    `earlier` is the outcome of a lesser effort, and `neighbour` a finished row whose mesh may serve again.
    """
    if proposal.failure is not None:
        return earlier or Solution(method, epsilon, proposal.failure)
    d, attacked = setting.domain.dimension, method == "adversarial"
    search = Search(pool := Candidates(setting, attacked, epsilon / setting.scale))
    bound = proposal.bounds[method]
    if earlier is not None and earlier.boundary is not None:
        bound = max(bound, earlier.lower_bound or 0.0)
        status = AT_REST if earlier.status.startswith("not certified") else earlier.status
        pool.add(Answer(setting.working(earlier.boundary), status))
    contours = [_without_specks(setting, contour) for contour in proposal.contours[method]]
    if contours and earlier is None and neighbour.status == OK and neighbour.boundary is not None:
        search.try_continuing(setting.working(neighbour.boundary).coarsened(), contours[0])
    for contour in contours:
        search.try_start(contour)
    if attacked and contours:
        bound = max(bound, _consult_lattice(search, bound, proposal))
    try_mixing(pool, search.try_start)
    try_simpler(pool)
    row = setting.solution(method, epsilon, search.winner())
    gap = value(row) - bound
    if gap < -setting.value_accuracy:
        return replace(row, status=f"failed: the lower bound exceeds the value by {-gap:.1e}")
    if row.status == OK and gap > LARGEST_GAP[d] * (INTERPOLATED_SHARE if proposal.interpolated else 1):
        row = replace(row, status=f"not certified: the value is {gap:.1e} above the lower bound")
    return replace(row, lower_bound=min(bound, value(row)))


def _without_specks(setting: Setting, contour: Boundary) -> Boundary:
    """Leave out the components far in the tails that cut off no mass."""
    domain = setting.domain
    if contour.is_empty:
        return contour
    faint = contour.component_maxima(domain.classes.log_rho(contour.points)) < domain.log_significant - 3

    @cache
    def risk_of(shape: Boundary) -> float:
        return risk.risk(domain.classes, shape.quadratic(), setting.value_accuracy)

    for label in np.flatnonzero(faint)[::-1]:
        simpler = without_component(contour, label)
        if simpler is not None and risk_of(simpler) < risk_of(contour) + setting.value_accuracy / 3:
            contour = simpler
    return contour


def _consult_lattice(search: Search, bound: float, proposal: Proposal) -> float:
    """Pair the classes on a lattice, unless the transport bound leaves no room; try its shape, and return its bound."""
    domain, best = search.setting.domain, search.pool.best()
    close = LARGEST_GAP[domain.dimension] / 3
    if best.answer.status == AT_REST and best.value - bound < close:
        return bound
    from flows.empirical.lattice import pair_on_lattice

    lattice = pair_on_lattice(domain, search.epsilon, LATTICE_POINTS[domain.dimension] * 3**proposal.effort)
    if lattice is not None:
        bound = max(bound, lattice.lower_bound)
        search.try_start(_without_specks(search.setting, lattice.boundary))
    best = search.pool.best()
    if best.answer.status != AT_REST or best.value - bound > 3 * close:
        # Where (N) fails, a proposed shape as it is may be the best there is.
        search.try_unsolved(proposal.contours["adversarial"][0] if lattice is None else lattice.boundary)
    return bound
