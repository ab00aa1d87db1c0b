"""The search for a global minimiser at one ε. Each start is solved on a coarse mesh; only the best is refined."""

from dataclasses import replace

from flows.densities.softening import may_jump
from flows.errors import SolverError
from flows.fem.laws import Law, adversarial_law, perimeter_law
from flows.geometry.boundary import Boundary, length
from flows.geometry.locator import encloses
from flows.methods.answer import Answer, status_of
from flows.methods.candidates import NO_REST, Candidate, Candidates
from flows.methods.discontinuities import JUMPS, jump_near, rough_margin
from flows.methods.discontinuous import sharpened
from flows.methods.gauge import Gauge
from flows.methods.meshing import from_contour
from flows.methods.ray_bound import moved_along_rays
from flows.methods.rivals import followed
from flows.methods.separation import alike, promised_nodes
from flows.methods.stationary import AT_REST, FIRST_ACCURACY, RESTLESS, CurvatureEquation
from flows.results import DEFAULT_GAP, OK
from flows.risk import within_reach

MOST_EXTENSIONS = 3
# Coarse meshes of one shape differ in value by up to so many of the pool's margins.
MESH_NOISE = 20
# At a crossing, the slope of log(f₁/f₀) is under this share of its largest on the curve.
CROSSING_SLOPE = 1e-3


class Search:
    def __init__(self, pool: Candidates) -> None:
        self.pool, self.setting, self.attacked, self.epsilon = pool, pool.setting, pool.attacked, pool.epsilon
        self._doubt: str | None = None  # why a start at a jump led nowhere; its value is too rough to rule it out

    @property
    def _law(self) -> Law:
        return (adversarial_law if self.attacked else perimeter_law)(self.epsilon)

    @property
    def terms(self) -> tuple[float, float]:
        """The adversary's reach, and the weight of Per."""
        epsilon = within_reach(self.epsilon, self.setting.domain.box)
        return (epsilon, 0.0) if self.attacked else (0.0, epsilon)

    def _equation(self, near: Boundary) -> CurvatureEquation:
        domain = self.setting.domain.lowered_to(near.points)
        return CurvatureEquation(domain, self.setting.tolerance, self._law, self.attacked)

    def _jump_status(self, boundary: Boundary | None, margin: float) -> str | None:
        """What to say of a boundary on which the law sees a density jump."""
        offset = self.epsilon * self.attacked
        place = None if boundary is None else jump_near(self.setting.domain, boundary, margin, offset)
        return None if place is None else f"{JUMPS} {self.setting.place(place)}"

    def try_start(self, start: Boundary) -> None:
        """Solve the law from a rough or a smooth boundary, unless it is close to a solution already found."""
        if not self.pool.is_known(start):
            self._solve_from(start)

    def _solve_from(self, start: Boundary, patient: bool = False) -> None:
        if status := self._jump_status(start, rough_margin(start)):
            self._try_at_jump(start, status)
            return
        equation = self._equation(start)
        shape = equation.shape_from(start) if patient else followed(self.pool, equation, start)
        if shape is None:
            return
        if shape.boundary is not None and (status := self._jump_status(shape.boundary, 3 * self.setting.tolerance)):
            self._try_at_jump(shape.boundary.linear(), status)
        else:
            self.pool.add(self.pool.with_reach_checked(shape))

    def try_if_promising(self, contour: Boundary, gaps: float) -> None:
        """A start that is worth solving only if, as it is, it is within so many default gaps of the best set."""
        bar, count = self.pool.best().value * (1 + gaps * DEFAULT_GAP[contour.dimension]), len(self.pool.members)
        self.try_unsolved(contour)
        if any(added.value < bar for added in self.pool.members[count:]):
            self.try_start(contour)

    def try_rival(self, rival: Boundary) -> None:
        """A finished set that is better than the best is polished, and competes as it is if that fails."""

        def is_better() -> bool:
            return self.pool.is_below(rival, self.pool.best().value - self.setting.value_accuracy)

        if is_better():
            self.try_start(rival.coarsened().linear())
            if is_better():
                self.pool.add(Answer(rival, self._jump_status(rival, 3 * self.setting.tolerance) or self.pool.unsolved))

    def prefer_opening_of(self, bayes: Boundary) -> None:
        """Where a Bayes curve crosses itself, two openings can tie. That of its mesh wins, since the flows take it."""
        domain, pool = self.setting.domain, self.pool
        if bayes.is_empty or len(pool.solutions()) < 2 or not len(nodes := promised_nodes(domain, bayes)):
            return
        slopes = length(domain.classes.sample(nodes).grad_log_ratio)
        if slopes.min() > CROSSING_SLOPE * slopes.max():
            return
        # The curve's two bends lie on either side of the crossing, and the opening between them.
        crossing = nodes[slopes <= 3 * slopes.min()].mean(axis=0, keepdims=True)
        least = pool.best().value
        for rival in sorted(pool.members, key=lambda candidate: candidate.value):
            tied = rival.answer.status == AT_REST and rival.value < least + MESH_NOISE * pool.margin
            if tied and encloses(rival.boundary, crossing) == encloses(bayes, crossing):
                pool.add(rival.answer, least - 2 * pool.margin)
                return

    def try_settling(self) -> None:
        """The best boundary may have needed only more rounds, as one does that creeps through the tails."""
        for _ in range(MOST_EXTENSIONS):
            best = self.pool.best()
            if best.answer.status not in (RESTLESS, NO_REST):
                return
            self._solve_from(best.boundary, patient=True)
            if self.pool.best() is best:
                return

    def try_pinning(self) -> None:
        """Where jumps of the densities hold an unsolved best set, the problems on its normals show where."""
        domain = self.setting.domain
        while may_jump(domain.classes) and (best := self.pool.best()).answer.status != AT_REST:
            allowed = self.setting.allowed_gap(best.value)
            self.pool.add(replace(best.answer, boundary=moved_along_rays(domain, best.boundary, *self.terms, allowed)))
            if self.pool.best().value > best.value - allowed / 10:
                return

    def try_continuing(self, known: Boundary, contour: Boundary) -> None:
        """Solve the law on the mesh of a nearby solution, if that has the contour's shape. It spares a remeshing."""
        domain = self.setting.domain
        if known.is_empty or may_jump(domain.classes) or not alike(domain, contour, known):
            return
        shape = self._equation(contour).continued(known)
        if shape.status == AT_REST and shape.boundary is not None and not shape.boundary.is_empty:
            self.pool.add(self.pool.with_reach_checked(shape))

    def _try_at_jump(self, contour: Boundary, status: str) -> None:
        """The contour itself stays a candidate, unless a curve near it meets the tolerance."""
        answer = self._sharpened(contour, status)
        if answer is not None:
            self.pool.add(answer)
        if answer is None or answer.status != AT_REST:
            self.pool.trouble = self._doubt = status if answer is None else answer.status
        if answer is None or answer.error in (None, 0):  # a wide layer may be all that made it vanish
            self.try_unsolved(contour, status)

    def _sharpened(self, contour: Boundary, status: str) -> Answer | None:
        domain, offset = self.setting.domain.around(contour.points), self.epsilon * self.attacked
        answer = sharpened(domain, self.setting.tolerance, self._law, offset, contour, status)
        return answer and self.pool.with_reach_checked(answer)

    def try_unsolved(self, contour: Boundary, status: str | None = None) -> None:
        """Where the law fails, a proposed shape may be the best there is."""
        if contour.is_empty:
            return
        gauge = Gauge(self.setting.domain.around(contour.points), FIRST_ACCURACY[contour.dimension])
        try:
            self.pool.add(Answer(from_contour(contour, gauge), status or self.pool.unsolved))
        except SolverError as error:
            self.pool.trouble = status_of(error)

    def winner(self) -> Answer:
        """The best set, refined to the tolerance if it solves the law."""
        best = self.pool.best()
        if best.answer.status != AT_REST:
            return best.answer
        if best.boundary.is_empty:
            return Answer(best.boundary, self.pool.trouble or OK, None if self.pool.trouble else 0.0)
        answer = self._refined(best)
        if answer.status == OK and self._doubt:
            return replace(answer, status=self._doubt)
        return replace(answer, status=OK) if answer.status == AT_REST else answer

    def _refined(self, best: Candidate) -> Answer:
        if best.answer.error is not None:  # it was refined before, or comes from softened layers
            return best.answer
        answer, margin = best.answer, 3 * self.setting.tolerance
        if not (status := self._jump_status(best.boundary, 10 * margin)):
            answer = self.pool.with_reach_checked(self._equation(best.boundary).refined(best.boundary))
            status = self._jump_status(answer.boundary, margin)
        if status is None:
            return answer
        return self._sharpened(best.boundary.linear(), status) or Answer(answer.boundary, status)
