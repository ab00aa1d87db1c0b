"""The global minimisers of (R′) and (AT): polish what the global solvers propose, keep the best, and certify it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from flows import risk
from flows.densities.shore import is_void
from flows.geometry.boundary import Boundary
from flows.geometry.surgery import without_component
from flows.methods.answer import Answer, value
from flows.methods.candidates import Candidates
from flows.methods.proposals import BayesSet, Proposal
from flows.methods.ray_bound import best_along_rays, gain_over_bayes
from flows.methods.rivals import try_simpler
from flows.methods.search import Search
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST
from flows.results import DEFAULT_GAP, OK, Solution, is_certified

# By dimension, the points of the first lattice.
LATTICE_POINTS = {2: 40_000, 3: 200_000}
NOT_CERTIFIED = "not certified"
# More effort is worth while if the last left less than this share of the gap.
LEAST_PROGRESS = 0.8
# The roughness of a contour of the bulk mesh may cost it this many default gaps.
ROUGH_GAPS = 15


def worth_more_effort(row: Solution, earlier: Solution | None = None) -> bool:
    """A finer global solve can close a gap, unless the last hardly did, or mend a start. It cannot smooth a corner."""
    if not row.status.startswith((OK, NOT_CERTIFIED, "not smooth", "tolerance not met")):
        return True
    return not row.certified and (earlier is None or _gap(row) < LEAST_PROGRESS * _gap(earlier))


def _gap(row: Solution) -> float:
    return value(row) - (row.lower_bound or 0.0)


def minimiser(
    setting: Setting,
    method: str,
    epsilon: float,
    proposal: Proposal,
    earlier: Solution | None,
    known: Sequence[Solution],
) -> Solution:
    """The best set at one ε, in the data's units.

    `earlier` is the outcome of a lesser effort. `known` are finished rows, whose sets compete while the gap is open;
    the mesh of the first may serve again.
    """
    if proposal.failure is not None:
        return earlier or Solution(method, epsilon, proposal.failure)
    bound = max(proposal.bounds[method], (earlier and earlier.lower_bound) or 0.0)
    if earlier is not None and not worth_more_effort(row := _judged(setting, earlier, bound)):
        return row
    if earlier is None and (bayes := _untouched_bayes(setting, method, epsilon, proposal.bayes)):
        return _judged(setting, bayes, bound)
    search = _search(setting.above(bound), method, epsilon, earlier)
    contours = [_without_specks(search.setting, contour) for contour in proposal.contours[method]]
    neighbour = known[0].boundary if known[0].status == OK and not setting.solves_apart else None
    if contours and earlier is None and neighbour is not None:
        search.try_continuing(setting.working(neighbour).coarsened(), contours[0])
    for contour in contours:
        search.try_start(contour)
    try_simpler(search.pool)

    def is_open() -> bool:
        return not is_certified(search.pool.best().value, bound, setting.gap)

    for row in known:
        if is_open() and row.boundary is not None:
            search.try_rival(setting.working(row.boundary))
    if is_open() and proposal.bayes is not None:
        bound = max(bound, _consult_rays(search, proposal.bayes, earlier, bound))
    if search.attacked and is_open() and (proposal.effort or search.pool.best().answer.status != AT_REST):
        bound = max(bound, _consult_lattice(search, proposal.effort))
    for contour in proposal.amendments.get(method, []):
        if is_open():
            search.try_if_promising(_without_specks(search.setting, contour), ROUGH_GAPS)
    for contour in contours:
        if is_open():
            search.try_unsolved(contour)
    search.try_settling()
    best = search.pool.best()
    if is_open():
        search.try_pinning()
    row = _winner(search, method, epsilon, earlier)
    narrow = earlier is None and setting.gap < DEFAULT_GAP[setting.domain.dimension]
    if proposal.bayes is not None and (narrow or search.pool.best() is not best):
        bound = max(bound, _rays_of_winner(search, row, proposal.bayes, bound))
    return _judged(setting, row, bound)


def unbeaten(setting: Setting, row: Solution, others: Sequence[Solution]) -> Solution:
    """The row itself, unless another row's set is better for its problem; then the best that those sets lead to."""
    setting = setting.above(bound := row.lower_bound or 0.0)
    pool, bar = Candidates(setting, row.method == "adversarial", row.epsilon / setting.scale), value(row)
    bar -= max(pool.tie, setting.value_accuracy)

    def is_better(other: Solution) -> bool:
        assert other.boundary is not None
        if not pool.attacked or other.epsilon == row.epsilon:
            return value(replace(other, method=row.method, epsilon=row.epsilon)) < bar
        return pool.is_below(setting.working(other.boundary), bar)

    better = [other.boundary for other in others if other.boundary is not None and is_better(other)]
    if not better:
        return row
    search = _search(setting, row.method, row.epsilon, row)
    for boundary in better:
        search.try_rival(setting.working(boundary))
    try_simpler(search.pool)
    return _judged(setting, _winner(search, row.method, row.epsilon, row), bound)


def _untouched_bayes(setting: Setting, method: str, epsilon: float, bayes: BayesSet | None) -> Solution | None:
    """The Bayes set, if its boundary runs between the supports and costs nothing."""
    if bayes is None or (boundary := bayes.boundary) is None or boundary.is_empty:
        return None
    if not is_void(setting.domain.classes, boundary.points).all():
        return None
    row = setting.solution(method, epsilon, Answer(boundary, OK, 0.0))
    return row if value(row) == row.risk and is_certified(value(row), bayes.least, setting.gap) else None


def _search(setting: Setting, method: str, epsilon: float, earlier: Solution | None) -> Search:
    search = Search(Candidates(setting, method == "adversarial", epsilon / setting.scale))
    if earlier is not None and earlier.boundary is not None:
        solved = earlier.status.startswith((OK, NOT_CERTIFIED))
        error = earlier.error_estimate / setting.scale if solved and earlier.error_estimate is not None else None
        if not earlier.boundary.is_empty:
            answer = Answer(setting.working(earlier.boundary), AT_REST if solved else earlier.status, error)
            search.pool.add(answer, value(earlier))
    return search


def _winner(search: Search, method: str, epsilon: float, earlier: Solution | None) -> Solution:
    """Refinement can go astray, and must not lose a set that was better."""
    best, row = search.pool.best(), search.setting.solution(method, epsilon, search.winner())
    if value(row) > best.value + search.setting.allowed_gap(best.value) / 2 and row.status != OK:
        row = search.setting.solution(method, epsilon, Answer(best.boundary, row.status))
    if earlier is not None and value(earlier) < value(row) - max(search.pool.tie, 3 * search.setting.value_accuracy):
        return earlier
    return row


def _judged(setting: Setting, row: Solution, bound: float) -> Solution:
    """With its bound, and the status that the gap gives it."""
    gap, certified = value(row) - bound, is_certified(value(row), bound, setting.gap)
    if gap < -3 * setting.above(bound).value_accuracy:
        return replace(row, status=f"failed: the lower bound exceeds the value by {-gap:.1e}", certified=False)
    if row.perimeter == 0 and value(row) == row.risk and not row.status.startswith("failed"):
        row = replace(row, status=OK, error_estimate=0.0)  # a boundary that meets no mass has no law to obey
    if row.status.startswith((OK, NOT_CERTIFIED)):
        status = f"{NOT_CERTIFIED}: the value is {gap:.1e} above the lower bound"
        row = replace(row, status=OK if certified else status)
    return replace(row, lower_bound=min(bound, value(row)), certified=certified and row.boundary is not None)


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


def _consult_rays(search: Search, bayes: BayesSet, earlier: Solution | None, floor: float) -> float:
    """The best bound from the normals of the best boundary, or else the Bayes boundary. Their optima give a start."""
    setting, best, bound = search.setting, search.pool.best(), 0.0
    allowed = setting.allowed_gap(best.value)
    if earlier is not None and best.value > value(earlier) - allowed:
        return bound  # they have had their turn
    terms = search.terms
    shape = bayes.boundary if best.boundary.is_empty else best.boundary
    for boundary in [] if shape is None or shape.is_empty else _with_densest_component(setting, shape):
        needed = search.pool.best().value - allowed - bayes.least
        gain = gain_over_bayes(setting.domain, boundary, *terms, needed, allowed / 4)
        if gain < needed and bayes.least + gain > floor - allowed:  # no other bound is better, so the rays may be right
            assert setting.grid is not None
            start = best_along_rays(setting.domain, setting.grid, boundary, *terms, allowed)
            search.try_if_promising(_without_specks(setting, start), 0.0)
            if (lower := search.pool.best().value - allowed - bayes.least) < needed - allowed / 2 and gain < lower:
                gain = gain_over_bayes(setting.domain, boundary, *terms, lower, allowed / 4)
        bound = max(bound, bayes.least + gain)
        if is_certified(search.pool.best().value, bound, setting.gap):
            break
    return bound


def _rays_of_winner(search: Search, row: Solution, bayes: BayesSet, bound: float) -> float:
    """For a narrow gap or a rough start, the earlier normals may not have been true enough."""
    setting = search.setting
    if row.boundary is None or row.boundary.is_empty or is_certified(value(row), bound, setting.gap):
        return bound
    allowed, boundary = setting.allowed_gap(value(row)), setting.working(row.boundary)
    needed = value(row) - allowed - bayes.least
    return bayes.least + gain_over_bayes(setting.domain, boundary, *search.terms, needed, allowed / 4)


def _with_densest_component(setting: Setting, boundary: Boundary) -> list[Boundary]:
    """The rays of one component run on through the others."""
    if boundary.component_count == 1:
        return [boundary]
    labels = boundary.node_components
    densest = labels[setting.domain.classes.log_rho(boundary.points).argmax()]
    return [boundary, boundary.restricted(labels[boundary.cells[:, 0]] == densest)]


def _consult_lattice(search: Search, effort: int) -> float:
    """Pair the classes on a lattice; try its shape, and return its bound."""
    from flows.empirical.lattice import pair_on_lattice

    setting, points = search.setting, LATTICE_POINTS[search.setting.domain.dimension] * 3**effort
    negligible = setting.allowed_gap(search.pool.best().value) / 20
    lattice = pair_on_lattice(setting.domain, search.epsilon, points, negligible)
    if lattice is None:
        return 0.0
    search.try_start(_without_specks(setting, lattice.boundary))
    search.try_unsolved(lattice.boundary)
    return lattice.lower_bound
