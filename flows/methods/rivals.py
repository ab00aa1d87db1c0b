"""Challenge the best candidate: follow other starts, and leave out components."""

from functools import cache

import numpy as np

from flows import risk
from flows.geometry.boundary import Boundary
from flows.geometry.surgery import simplifications, without_component
from flows.methods.answer import Answer
from flows.methods.candidates import SHORT_REACH, Candidate, Candidates
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST, CurvatureEquation

MOST_COMPONENTS_TRIED = 30
# A rival that has not beaten the best set is given up after so many rounds, or once its cells have multiplied so.
GRACE, MOST_GROWTH = {2: 20, 3: 8}, 3


def followed(pool: Candidates, equation: CurvatureEquation, start: Boundary) -> Answer | None:
    """The solution near a start, unless there is one already and this start shows no sign of beating it."""
    best = pool.best()
    if best.boundary.is_empty or all(known.is_empty for known in pool.solutions()):
        return equation.shape_from(start)
    lead, least, first_cells, abandoned = None, best.value - pool.margin, 0, False

    def hopeless(moving: Boundary, rounds: int) -> bool:
        nonlocal lead, least, first_cells, abandoned
        first_cells = first_cells or len(moving.cells)
        stale = rounds >= GRACE[moving.dimension] or len(moving.cells) > MOST_GROWTH * first_cells
        if stale and (value := pool.value(moving, rough=True)) < least:
            lead, least = moving, value
        abandoned = lead is None and (stale or pool.is_known(moving))
        return abandoned

    shape = equation.shape_from(start, hopeless)
    # The rounds are no descent. A better set on the way still shows that the best solution is no minimiser.
    if lead is not None and (
        shape.boundary is None or pool.value(shape.boundary, rough=True) > least + 3 * pool.margin
    ):
        pool.add(Answer(lead, pool.unsolved))
    return None if abandoned else shape


def try_simpler(pool: Candidates) -> None:
    """Try the best set without each of its components, which can pay before the proposals show it."""
    best = pool.best()
    if best.boundary.is_empty:  # a set that loses to a constant may still have a component that pays
        best = min(pool.members, key=lambda candidate: (candidate.boundary.is_empty, candidate.value))
    while 1 < best.boundary.component_count <= MOST_COMPONENTS_TRIED:
        options = simplifications(best.boundary)
        values = [pool.value(option) for option in options]
        if min(values, default=np.inf) > best.value - pool.setting.value_accuracy:
            return
        # The other components do not feel the loss, so they rest as before; only their reach can change.
        status = AT_REST if best.answer.status.startswith(SHORT_REACH) else best.answer.status
        simpler = options[int(np.argmin(values))]
        best = Candidate(pool.with_reach_checked(Answer(simpler, status)), simpler, min(values))
        pool.members.append(best)


def without_specks(setting: Setting, contour: Boundary) -> Boundary:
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
