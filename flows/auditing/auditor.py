"""Audits of models, functions and meshes."""

import warnings
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from flows import risk
from flows.arrays import Floats
from flows.auditing.decision import Decision
from flows.auditing.exact import exact_boundary
from flows.auditing.findings import Audit
from flows.auditing.islands import learnt_points, margin_of
from flows.auditing.tracing import Tracer, traced_on_line
from flows.auditing.view import View
from flows.auditing.wrapping import NotExactError
from flows.case import Case
from flows.densities.classes import Classes
from flows.densities.fitting import fit_classes
from flows.endpoints import measure_on_line
from flows.errors import InputError, SolverError
from flows.geometry.boundary import Boundary
from flows.geometry.locator import self_intersections
from flows.geometry.orientation import oriented_outwards
from flows.geometry.repair import place
from flows.geometry.stretch import Stretch
from flows.methods.setting import frame
from flows.output.coordinates import stretched_solution
from flows.parameters import checked_array, checked_number, checked_positive
from flows.requirements import require_solvers
from flows.results import DEFAULT_GAP, OK, Solution, is_certified
from flows.samples import Samples

# By dimension: how near a model's boundary is traced, as a share of the data's scale, and the quadrature's accuracy.
TRACING = {1: 0.0, 2: 1e-4, 3: 4e-3}
ACCURACY = {2: 3e-7, 3: 3e-6}
LOG_NEGLIGIBLE = -20.0
# Shares of its sides by which the box's walls move in, so that no symmetric boundary runs into a corner.
UNEVEN_WALLS = 1e-6 * np.sqrt([[2, 3], [5, 7], [11, 13]]) * [1, -1]
MOST_MASS_OUTSIDE = 1e-5
MOST_PROBES = 50_000  # of the table's rows, and of those that a model keeps
DRAWS = 10_000  # random probes around the densities' peaks, and as many all over the box
# By dimension: two values of L_ε that are nearer than this may be those of one set, measured twice.
SAME_RISK = {1: 1e-9, 2: 1e-5, 3: 1e-4}
TOO_INTRICATE = "tolerance not met: the boundary is too intricate to trace in full"


def audit(
    classifier: Any,
    data: Classes | Case | ArrayLike,
    labels: ArrayLike | None = None,
    *,
    epsilon: float,
    density: Literal["mixture", "kde"] = "mixture",
    seed: int = 0,
    tolerance: float | None = None,
) -> Audit:
    """The risks of a classifier and its gap to the optimum. See `Auditor`, which solves once for many classifiers."""
    return Auditor(data, labels, epsilon=epsilon, density=density, seed=seed).audit(classifier, tolerance)


class Auditor:
    """A problem at one ε: two classes, a case, or points (n, d ≤ 3) with labels, to which densities are fitted.

    Of two labels, the later in sorted order is class 1, as in scikit-learn. Classifiers, and the boundaries that are
    returned, are in the table's own coordinates even if a case is standardized; ε is then in standard deviations.
    """

    def __init__(
        self,
        data: Classes | Case | ArrayLike,
        labels: ArrayLike | None = None,
        *,
        epsilon: float,
        density: Literal["mixture", "kde"] = "mixture",
        seed: int = 0,
    ) -> None:
        self.epsilon = checked_number(epsilon, "epsilon")
        self._better: Solution | None = None
        self._names: tuple[object, ...] | None = None
        self._features: tuple[str, ...] | None = None
        if isinstance(data, Classes | Case) == (labels is not None):
            raise InputError("give either points and their labels, or a Case or Classes without labels")
        if isinstance(data, Case):
            if data.classes is None:
                raise InputError("the case has no classes, so a classifier has no risk in it")
            self.case = replace(data, epsilon=(self.epsilon,), methods=("adversarial",), start=None, locate_jumps=False)
            if data.data_source is not None:
                self._names, self._features = (tuple(data.data_source[key]) for key in ("classes", "features"))
            elif data.samples is not None:
                self._names, self._features = data.samples.class_names, data.samples.feature_names
        elif isinstance(data, Classes):
            self.case = Case(data, self.epsilon, ["adversarial"])
        else:
            rows = self._samples(data, labels)
            fitted = fit_classes(rows.points, rows.labels, density, seed, rows.feature_names, rows.class_names)
            self.case = Case(fitted, self.epsilon, ["adversarial"], samples=rows, seed=seed)
        assert self.case.classes is not None
        self._centre, self._scale = frame(self.case.classes)
        self._classes, self._budget = self.case.classes.rescaled(self._centre, self._scale), self.epsilon / self._scale
        # From working coordinates to the table's.
        self._stretch = Stretch(self.case.stretch.points(self._centre), self.case.stretch.scale * self._scale)

    def _samples(self, data: Any, labels: Any) -> Samples:
        points, targets = checked_array(data, "the points"), np.asarray(labels).ravel()
        points = points.reshape(len(points), -1)
        if any(label is None or label != label for label in targets.tolist()):
            raise InputError("a label is missing")
        names, index = np.unique(targets, return_inverse=True)
        if len(names) != 2:
            raise InputError(f"the labels must have two distinct values, not {len(names)}")
        self._names = tuple(names.tolist())
        self._features = tuple(map(str, data.columns)) if hasattr(data, "columns") else None
        features = self._features or tuple(f"feature {k + 1}" for k in range(points.shape[1]))
        return Samples(points, index, features, (str(names[0]), str(names[1])))

    @property
    def optimum(self) -> Solution:
        """The minimiser of L_ε with its lower bound, or an audited classifier that beat it. Collective under mpirun."""
        return self._better or stretched_solution(self._solved, self.case.stretch)

    @cached_property
    def _solved(self) -> Solution:
        require_solvers()
        from flows.runner import solve

        row = solve(self.case).solution("adversarial", self.epsilon)
        if row.adversarial_risk is None or row.lower_bound is None or row.status.startswith("failed"):
            raise SolverError(f"the optimum at ε = {self.epsilon:g} was not found: {row.status}")
        return row

    def audit(self, classifier: Any, tolerance: float | None = None) -> Audit:
        """Audit a fitted model, a `Boundary`, or a function of points (n, d) that is true or positive for class 1.

        `tolerance` is how near a model's or a function's boundary is traced, in the units of ε.
        """
        if isinstance(classifier, Boundary):
            boundaries, status = [self._checked(classifier)], OK
        else:
            nearness = None if tolerance is None else checked_positive(tolerance, "tolerance") / self._scale
            boundaries, status = self._boundaries(classifier, nearness or TRACING[self.case.dimension])
        values = [self._measured(boundary) for boundary in boundaries]
        (plain, perimeter, attacked), error = values[-1], abs(values[-1][2] - values[0][2])
        boundary, perimeter = self._stretch.boundary(boundaries[-1]), perimeter / self._scale
        self._offer(boundary, plain, perimeter, attacked)
        return Audit(self.epsilon, status, plain, attacked, perimeter, error, boundary, self.optimum, self.case)

    def _offer(self, boundary: Boundary, plain: float, perimeter: float, attacked: float) -> None:
        """A set that beats the optimum takes its place. Within the error of measuring, only its value does."""
        best, noise = self.optimum, SAME_RISK[boundary.dimension]
        assert best.adversarial_risk is not None and best.lower_bound is not None
        if attacked >= best.adversarial_risk:
            return
        bound = best.lower_bound
        if attacked < best.adversarial_risk - noise:
            status = "not refined: an audited classifier, which beats the solver's set"
            if attacked < bound - noise:
                status, bound = "not certified: an audited classifier is below the solver's lower bound", 0.0
            best = Solution(best.method, self.epsilon, status, boundary.quadratic(), plain, perimeter)
        bound = min(bound, attacked)
        certified = is_certified(attacked, bound, self.case.gap or DEFAULT_GAP[boundary.dimension])
        self._better = replace(best, adversarial_risk=attacked, lower_bound=bound, certified=certified)

    def _measured(self, boundary: Boundary) -> tuple[float, float, float]:
        """L₀, Per and L_ε."""
        classes = self._classes
        if boundary.dimension == 1:
            return measure_on_line(classes, boundary, self._budget)
        boundary, accuracy = boundary.quadratic(), ACCURACY[boundary.dimension]
        plain = risk.risk(classes, boundary, accuracy)
        # Per_ε divides the loss by ε.
        loss = risk.attack_loss(classes, boundary, self._budget, accuracy * np.clip(10 * self._budget, 1e-3, 1))
        return plain, risk.perimeter(classes, boundary, accuracy), plain + loss

    def _boundaries(self, classifier: Any, tolerance: float) -> tuple[list[Boundary], str]:
        """The classifier's boundary in working coordinates, exactly or else roughly and then finely; and a status."""
        view, margin, status = self._view(classifier), None, OK
        try:
            if (exact := exact_boundary(view)) is not None:
                return [exact], OK
            margin = margin_of(view)
        except NotExactError as reason:
            status = f"lower bound: {reason}; small islands may be missed"
        kept = np.random.default_rng(0).permutation(learnt_points(view))[:MOST_PROBES]
        probes = np.vstack([view.survey, kept])
        if self.case.dimension == 1:
            return [traced_on_line(view.labels, view.box, probes, margin)], status
        tracer = Tracer(self._classes, view.labels, view.box, self._budget, probes, self._typical_points)
        boundaries, complete = tracer.boundaries(tolerance, margin)
        if not complete:
            warnings.warn(f"{TOO_INTRICATE}; L_ε may be too low", RuntimeWarning, stacklevel=3)
            status = TOO_INTRICATE if status == OK else f"{status}; {TOO_INTRICATE}"
        return boundaries, status

    def _view(self, classifier: Any) -> View:
        # The adversary can leave the support.
        box = self._classes.extent(LOG_NEGLIGIBLE) + np.array([-1.01, 1.01]) * self._budget
        box += UNEVEN_WALLS[: len(box)] * np.ptp(box, axis=1)[:, None]
        survey = np.vstack([self._typical_points, np.random.default_rng(1).uniform(*box.T, size=(DRAWS, len(box)))])
        survey = survey[((survey > box[:, 0]) & (survey < box[:, 1])).all(axis=1)]
        decision = Decision(classifier, self._names, self._features, self._stretch.points(survey))
        return View(decision, self._stretch, box, survey)

    @cached_property
    def _typical_points(self) -> Floats:
        """Random points around the densities' peaks, and the table's rows."""
        random, marks = np.random.default_rng(0), self._classes.landmarks
        peaks = random.integers(len(marks.means), size=DRAWS)
        spread = np.linalg.cholesky(marks.covariances)[peaks] @ random.normal(size=(DRAWS, self.case.dimension, 1))
        points = marks.means[peaks] + spread[:, :, 0]
        if self.case.samples is None:
            return points
        rows = random.permutation(self.case.samples.points)[:MOST_PROBES]
        return np.vstack([points, (rows - self._centre) / self._scale])

    def _checked(self, mesh: Boundary) -> Boundary:
        """A given boundary in working coordinates."""
        if mesh.dimension != self.case.dimension:
            raise InputError(f"the mesh lies in {mesh.dimension} dimensions, but the data in {self.case.dimension}")
        if self._is_standardized(mesh):
            raise InputError(
                "the boundary is in standardized coordinates, as `solve` returns it, not in the table's own; "
                "take it from `in_data_coordinates(result, case)`"
            )
        working = self._stretch.preimage(mesh)
        if mesh.dimension == 1 or mesh.is_empty:
            return working
        if len(crossing := self_intersections(working)):
            raise InputError(f"the mesh passes through itself near {place(mesh.points[crossing[0]])}")
        if len(mesh.rim) and (outside := _mass_outside(self._classes, working.box)) > MOST_MASS_OUTSIDE:
            raise InputError(
                f"the mesh is open, and {outside:.2g} of the mass lies beyond its box {mesh.box.tolist()}, "
                "where it gives no label; extend the mesh"
            )
        return working

    def _is_standardized(self, mesh: Boundary) -> bool:
        """Whether it comes straight from a solve of this case, as its box shows."""
        if np.allclose(self.case.stretch.box(mesh.box), mesh.box):
            return False
        solved = self._solved.boundary
        return solved is not None and np.allclose(mesh.box, solved.box, rtol=1e-9)


def _mass_outside(classes: Classes, box: Floats) -> float:
    corners = np.array(list(product(*box)))
    skin = oriented_outwards(
        Boundary(corners, ConvexHull(corners).simplices.astype(np.int64), box + np.array([-1, 1]), False)
    )
    terms = zip(classes.weights, classes.densities, strict=True)
    return 1 - sum(w * risk.probability(rho, skin.quadratic(), MOST_MASS_OUTSIDE / 30) for w, rho in terms)
