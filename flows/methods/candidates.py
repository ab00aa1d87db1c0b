"""The sets that compete to be the global minimiser at one ε, with their values."""

from dataclasses import dataclass

import numpy as np

from flows import risk
from flows.densities.softening import may_jump
from flows.geometry.boundary import Boundary
from flows.geometry.locator import short_of_reach
from flows.methods.answer import Answer
from flows.methods.gauge import Gauge
from flows.methods.separation import alike
from flows.methods.setting import Setting
from flows.methods.stationary import AT_REST, FIRST_ACCURACY, RESTLESS
from flows.methods.trouble import is_sound

# On a coarse surface the sweep is far nearer the truth than its doubt, and nearer than a scan, whose error would
# decide between like candidates. By dimension, in units of the accuracy of values.
TRUSTED_DOUBT = {2: 0.0, 3: 60.0}
SHORT_REACH = "not smooth: the reach is under ε near"
UNSETTLED_REACH = "not smooth: the boundary did not come to rest, and its reach is under ε near"
SOLVED = (AT_REST, SHORT_REACH)
NO_SOLUTION = "not smooth: no solution of (N) that was found is as good as this set"
NO_REST = "not converged: no boundary at rest that was found is as good as this set"


@dataclass(frozen=True)
class Candidate:
    answer: Answer
    boundary: Boundary
    value: float


class Candidates:
    """For (AT) if `attacked`, and else for (R′). The two constant classifiers are always among them."""

    def __init__(self, setting: Setting, attacked: bool, epsilon: float) -> None:
        self.setting, self.attacked, self.epsilon = setting, attacked, epsilon
        self.unsolved = NO_SOLUTION if attacked else NO_REST  # the status of a set that does not solve the law
        self.members: list[Candidate] = []
        self.trouble: str | None = None  # why a start led nowhere
        for whole_space in (True, False):
            self.add(Answer(Boundary.empty(setting.domain.box, whole_space), AT_REST))

    def add(self, answer: Answer, value: float | None = None) -> None:
        if answer.boundary is not None and (answer.boundary.is_empty or is_sound(answer.boundary)):
            self.members.append(Candidate(answer, answer.boundary, value or self.value(answer.boundary)))
        elif answer.status == AT_REST:
            self.trouble = "not converged: the boundary passes through itself"
        else:
            self.trouble = answer.status

    def value(self, boundary: Boundary, rough: bool = False) -> float:
        """If `rough`, without the slow scan that corners need."""
        classes, accuracy = self.setting.domain.classes, self.setting.value_accuracy
        plain = risk.risk(classes, boundary, accuracy)
        if not self.attacked:
            return plain + self.epsilon * risk.perimeter(classes, boundary, accuracy)
        trusted = np.inf if rough else TRUSTED_DOUBT[boundary.dimension] * accuracy
        return plain + risk.attack_loss(classes, boundary, self.epsilon, accuracy, trusted)

    def is_below(self, boundary: Boundary, bar: float) -> bool:
        """Whether the value is. The sweep of the band mostly decides that, whatever its doubt."""
        classes, accuracy = self.setting.domain.classes, self.setting.value_accuracy
        if (plain := risk.risk(classes, boundary, accuracy)) >= bar:
            return False
        if self.attacked and plain + risk.least_attack_loss(classes, boundary, self.epsilon, accuracy) >= bar:
            return False
        return self.value(boundary) < bar

    def best(self) -> Candidate:
        """Among values that quadrature cannot tell apart, the first that solves the law."""
        least = min(candidate.value for candidate in self.members)
        tied = [candidate for candidate in self.members if candidate.value <= least + self.tie]
        solved = [candidate for candidate in tied if candidate.answer.status == AT_REST]
        if not solved:
            return tied[0]
        least = min(candidate.value for candidate in solved)
        return next(candidate for candidate in solved if candidate.value <= least + self.margin)

    @property
    def tie(self) -> float:
        """By how much a set must beat a solution to refute it. At a jump, a solution's error costs to first order."""
        return self.setting.value_accuracy * (10 if may_jump(self.setting.domain.classes) else 1 / 3)

    @property
    def margin(self) -> float:
        """The least difference that counts between solutions. The values of smooth curves are very accurate."""
        return self.setting.value_accuracy / (300 if self.setting.domain.dimension == 2 else 3)

    def is_known(self, shape: Boundary) -> bool:
        return any(alike(self.setting.domain, shape, known) for known in self.solutions())

    def solutions(self) -> list[Boundary]:
        return [known.boundary for known in self.members if known.answer.status.startswith(SOLVED)]

    def with_reach_checked(self, answer: Answer) -> Answer:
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
        return Answer(boundary, f"{UNSETTLED_REACH if answer.status == RESTLESS else SHORT_REACH} {place}")
