"""The global minimisers of (R′) and (AT): polish what the global solvers propose, keep the best, and certify it."""

from collections.abc import Sequence
from dataclasses import replace

from flows.densities.shore import is_void
from flows.methods.answer import Answer, value
from flows.methods.candidates import Candidates
from flows.methods.closing import Closing
from flows.methods.proposals import BayesSet, Proposal
from flows.methods.rivals import try_simpler, without_specks
from flows.methods.search import Search
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST
from flows.results import OK, Solution, is_certified

NOT_CERTIFIED = "not certified"
# More effort is worth while if the last left less than this share of the gap.
LEAST_PROGRESS = 0.8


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
    contours = [without_specks(search.setting, contour) for contour in proposal.contours[method]]
    neighbour = known[0].boundary if known[0].status == OK and not setting.solves_apart else None
    if contours and earlier is None and neighbour is not None:
        search.try_continuing(setting.working(neighbour).coarsened(), contours[0])
    for contour in contours:
        search.try_start(contour)
    try_simpler(search.pool)
    if earlier is None and proposal.bayes is not None and proposal.bayes.boundary is not None:
        search.prefer_opening_of(proposal.bayes.boundary)
    closing = Closing(search, proposal.bayes, bound, None if earlier is None else value(earlier))
    rivals = [setting.working(row.boundary) for row in known if row.boundary is not None]
    closing.pursue(rivals, proposal.amendments.get(method, []), contours, proposal.effort)
    search.try_settling()
    row = _winner(search, method, epsilon, earlier)
    return _judged(setting, row, closing.bound_for(row))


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
