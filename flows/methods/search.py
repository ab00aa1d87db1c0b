"""Candidates for a global minimiser at one ε. Each is solved on a coarse mesh; only the best is refined."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flows import risk
from flows.band.rays import swept_mass
from flows.densities.softening import may_jump
from flows.errors import SolverError
from flows.fem.laws import Law, adversarial_law, perimeter_law
from flows.geometry.boundary import Boundary
from flows.geometry.levels import hybrids
from flows.geometry.locator import short_of_reach
from flows.geometry.surgery import simplifications
from flows.methods.answer import Answer, status_of
from flows.methods.discontinuities import JUMPS, jump_near, rough_margin
from flows.methods.discontinuous import sharpened
from flows.methods.gauge import Gauge
from flows.methods.mending import is_sound
from flows.methods.meshing import from_contour
from flows.methods.separation import alike, is_felt
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST, FIRST_ACCURACY, RESTLESS, CurvatureEquation
from flows.results import OK

MOST_COMPONENTS_TRIED = 30
MOST_HYBRIDS = {2: 12, 3: 4}
# A rival that has not beaten the best set is given up after so many rounds, or with so many times its cells.
GRACE, MOST_GROWTH = {2: 20, 3: 8}, 4
SHORT_REACH = "not smooth: the reach is under ε near"
SOLVED = (AT_REST, SHORT_REACH)
NO_SOLUTION = "not smooth: no solution of (N) that was found is as good as this set"


@dataclass(frozen=True)
class Candidate:
    answer: Answer
    boundary: Boundary
    value: float


class Search:
    """For (AT) if `attacked`, and else for (R′). The two constant classifiers are always among the candidates."""

    def __init__(self, setting: Setting, attacked: bool, epsilon: float) -> None:
        self.setting, self.attacked, self.epsilon = setting, attacked, epsilon
        self._candidates: list[Candidate] = []
        self._trouble: str | None = None  # why a start led nowhere
        self._doubt: str | None = None  # why a start at a jump did; its value is too rough to rule it out
        for whole_space in (True, False):
            self.add(Answer(Boundary.empty(setting.domain.box, whole_space), AT_REST))

    def value(self, boundary: Boundary) -> float:
        classes, accuracy = self.setting.domain.classes, self.setting.value_accuracy
        if self.attacked:
            return risk.risk(classes, boundary, accuracy) + risk.attack_loss(classes, boundary, self.epsilon, accuracy)
        return risk.risk(classes, boundary, accuracy) + self.epsilon * risk.perimeter(classes, boundary, accuracy)

    def _rough_value(self, boundary: Boundary) -> float:
        """The value without the slow scan that corners need."""
        if not self.attacked:
            return self.value(boundary)
        classes, accuracy = self.setting.domain.classes, self.setting.value_accuracy
        return risk.risk(classes, boundary, accuracy) + swept_mass(classes, boundary, self.epsilon, accuracy)[0]

    def add(self, answer: Answer) -> None:
        if answer.boundary is not None and (answer.boundary.is_empty or is_sound(answer.boundary)):
            self._candidates.append(Candidate(answer, answer.boundary, self.value(answer.boundary)))
        else:
            self._trouble = (
                "not converged: the boundary passes through itself" if answer.status == AT_REST else answer.status
            )

    def best(self) -> Candidate:
        """Among values that quadrature cannot tell apart, the first that solves the law."""
        least = min(candidate.value for candidate in self._candidates)
        tied = [
            candidate for candidate in self._candidates if candidate.value <= least + self.setting.value_accuracy / 3
        ]
        solved = [candidate for candidate in tied if candidate.answer.status == AT_REST]
        if not solved:
            return tied[0]
        least = min(candidate.value for candidate in solved)
        return next(candidate for candidate in solved if candidate.value <= least + self._margin)

    @property
    def _margin(self) -> float:
        """The least difference that counts between solutions. The values of smooth curves are very accurate."""
        return self.setting.value_accuracy / (300 if self.setting.domain.dimension == 2 else 3)

    @property
    def _law(self) -> Law:
        return (adversarial_law if self.attacked else perimeter_law)(self.epsilon)

    def _equation(self, near: Boundary) -> CurvatureEquation:
        domain = self.setting.domain.lowered_to(near.points)
        return CurvatureEquation(domain, self.setting.tolerance, self._law, self.attacked)

    def _jump_status(self, boundary: Boundary | None, margin: float) -> str | None:
        """What to say of a boundary on which the law sees a density jump."""
        offset = self.epsilon * self.attacked
        place = None if boundary is None else jump_near(self.setting.domain, boundary, margin, offset)
        return None if place is None else f"{JUMPS} {self.setting.place(place)}"

    def _is_known(self, shape: Boundary) -> bool:
        return any(alike(self.setting.domain, shape, known) for known in self._solutions())

    def _solutions(self) -> list[Boundary]:
        return [known.boundary for known in self._candidates if known.answer.status.startswith(SOLVED)]

    def try_start(self, start: Boundary) -> None:
        """Solve the law from a rough or a smooth boundary, unless it is close to a solution already found."""
        if self._is_known(start):
            return
        if status := self._jump_status(start, rough_margin(start)):
            self._try_at_jump(start, status)
            return
        best = self.best()
        is_rival = not best.boundary.is_empty and any(not known.is_empty for known in self._solutions())
        shape = self._as_rival(start, best) if is_rival else self._equation(start).shape_from(start)
        if shape is None:
            return
        if shape.boundary is not None and (status := self._jump_status(shape.boundary, 3 * self.setting.tolerance)):
            self._try_at_jump(shape.boundary.linear(), status)
        else:
            self.add(self._with_reach_checked(shape))

    def _as_rival(self, start: Boundary, best: Candidate) -> Answer | None:
        """Follow a start while it may still beat the best solution; None if it is given up."""
        lead, least, abandoned = None, best.value - self._margin, False

        def hopeless(moving: Boundary, rounds: int) -> bool:
            nonlocal lead, least, abandoned
            stale = rounds >= GRACE[moving.dimension] or len(moving.cells) > MOST_GROWTH * len(best.boundary.cells)
            if stale and (value := self._rough_value(moving)) < least:
                lead, least = moving, value
            abandoned = lead is None and (stale or self._is_known(moving))
            return abandoned

        shape = self._equation(start).shape_from(start, hopeless)
        # The rounds are no descent. A better set on the way still shows that the best solution is no minimiser.
        if lead is not None and (
            shape.boundary is None or self._rough_value(shape.boundary) > least + 3 * self._margin
        ):
            self.add(Answer(lead, NO_SOLUTION if self.attacked else RESTLESS))
        return None if abandoned else shape

    def try_continuing(self, known: Boundary, contour: Boundary) -> None:
        """Solve the law on the mesh of a nearby solution, if that has the contour's shape. It spares a remeshing."""
        domain = self.setting.domain
        if known.is_empty or may_jump(domain.classes) or not alike(domain, contour, known):
            return
        shape = self._equation(contour).continued(known)
        if shape.status == AT_REST and shape.boundary is not None and not shape.boundary.is_empty:
            self.add(self._with_reach_checked(shape))

    def _try_at_jump(self, contour: Boundary, status: str) -> None:
        """The contour itself stays a candidate, unless a curve near it meets the tolerance."""
        answer = self._sharpened(contour, status)
        if answer is not None:
            self.add(answer)
        if answer is None or answer.status != AT_REST:
            self._trouble = self._doubt = status if answer is None else answer.status
        if answer is None or answer.error in (None, 0):  # a wide layer may be all that made it vanish
            self.try_unsolved(contour, status)

    def _sharpened(self, contour: Boundary, status: str) -> Answer | None:
        domain, offset = self.setting.domain.around(contour.points), self.epsilon * self.attacked
        answer = sharpened(domain, self.setting.tolerance, self._law, offset, contour, status)
        return answer and self._with_reach_checked(answer)

    def try_unsolved(self, contour: Boundary, status: str = NO_SOLUTION) -> None:
        gauge = Gauge(self.setting.domain.around(contour.points), FIRST_ACCURACY[contour.dimension])
        try:
            self.add(Answer(from_contour(contour, gauge), status))
        except SolverError as error:
            self._trouble = status_of(error)

    def try_mixing(self) -> None:
        """Where another solution differs from the best in several places, it may be right in some of them."""
        domain, tries = self.setting.domain, MOST_HYBRIDS[self.setting.domain.dimension]
        met: list[Boundary] = []
        for rival in sorted(self._candidates, key=lambda candidate: candidate.value):
            shape = rival.boundary
            if not rival.answer.status.startswith(SOLVED) or any(alike(domain, shape, other) for other in met):
                continue
            met.append(shape)
            while tries and (best := self.best()) is not rival and not (best.boundary.is_empty or shape.is_empty):
                for start in hybrids(best.boundary, shape, partial(is_felt, domain))[:tries]:
                    tries -= 1
                    self.try_start(start)
                    if self.best() is not best:
                        break
                else:
                    break

    def try_simpler(self) -> None:
        """Try the best set without each of its components, which can pay before the proposals show it."""
        best = self.best()
        if best.boundary.is_empty:  # a set that loses to a constant may still have a component that pays
            best = min(self._candidates, key=lambda candidate: (candidate.boundary.is_empty, candidate.value))
        while 1 < best.boundary.component_count <= MOST_COMPONENTS_TRIED:
            options = simplifications(best.boundary)
            values = [self.value(option) for option in options]
            if min(values, default=np.inf) > best.value - self.setting.value_accuracy:
                return
            # The other components do not feel the loss, so they rest as before; only their reach can change.
            status = AT_REST if best.answer.status.startswith(SHORT_REACH) else best.answer.status
            simpler = options[int(np.argmin(values))]
            best = Candidate(self._with_reach_checked(Answer(simpler, status)), simpler, min(values))
            self._candidates.append(best)

    def winner(self) -> Answer:
        """The best set, refined to the tolerance if it solves the law."""
        best = self.best()
        if best.answer.status != AT_REST:
            return best.answer
        if best.boundary.is_empty:
            return Answer(best.boundary, self._trouble or OK, None if self._trouble else 0.0)
        answer = self._refined(best)
        if answer.status == OK and self._doubt:
            return replace(answer, status=self._doubt)
        return replace(answer, status=OK) if answer.status == AT_REST else answer

    def _refined(self, best: Candidate) -> Answer:
        if best.answer.error is not None:  # only softened layers give a candidate an estimate
            return best.answer
        answer, margin = best.answer, 3 * self.setting.tolerance
        if not (status := self._jump_status(best.boundary, 10 * margin)):
            answer = self._with_reach_checked(self._equation(best.boundary).refined(best.boundary))
            status = self._jump_status(answer.boundary, margin)
        if status is None:
            return answer
        return self._sharpened(best.boundary.linear(), status) or Answer(answer.boundary, status)

    def _with_reach_checked(self, answer: Answer) -> Answer:
        """(N) describes a minimiser only where the reach exceeds ε."""
        boundary = answer.boundary
        if not self.attacked or boundary is None or boundary.is_empty:
            return answer
        lack = np.maximum(*(short_of_reach(boundary, side, self.epsilon) for side in (1, -1)))
        lack *= Gauge(self.setting.domain.around(boundary.points), 1).importance(boundary.points)
        # A coarse shape is judged coarsely, so that one which nearly passes is still refined.
        coarse = FIRST_ACCURACY[boundary.dimension] if answer.error is None else 0
        if lack.max() <= max(self.setting.tolerance, coarse):
            return answer
        place = self.setting.place(boundary.points[lack.argmax()])
        return Answer(boundary, f"{SHORT_REACH} {place}")
