"""The solvers as a scikit-learn classifier."""

import warnings
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from flows.arrays import Floats
from flows.case import Case
from flows.densities.fitting import fit_classes
from flows.errors import InputError, SolverError
from flows.geometry.extension import extended_distance
from flows.parameters import checked_number
from flows.requirements import require_solvers
from flows.results import OK

METHODS = ("adversarial", "perimeter", "flow", "curvature")


class RobustBoundaryClassifier(ClassifierMixin, BaseEstimator):
    """Fits a density to each of two classes in 1 to 3 features, and solves for the boundary.

    Parameters
    ----------
    epsilon : the adversary's budget, in the data's units.
    method : "adversarial" (the least L_ε), "perimeter" (the least L₀ + ε Per), "flow" or "curvature".
    density : "mixture" or "kde".
    tolerance : the largest distance from the true boundary; by default from the data's scale.
    seed : for fitting the mixtures.
    extension : how "flow" extends V₀ off the Bayes boundary, "ratio" or "literal".

    Attributes
    ----------
    classes_ : the two labels.
    densities_ : the fitted `Classes`.
    solution_ : the boundary with its risks and lower bound, as a `Solution`.
    status_ : "ok" if the tolerance was met. Otherwise the reason, which `fit` also gives as a ConvergenceWarning.
    """

    def __init__(
        self,
        epsilon: float = 0.1,
        method: str = "adversarial",
        density: Literal["mixture", "kde"] = "mixture",
        tolerance: float | None = None,
        seed: int = 0,
        extension: Literal["ratio", "literal"] = "ratio",
    ) -> None:
        self.epsilon = epsilon
        self.method = method
        self.density = density
        self.tolerance = tolerance
        self.seed = seed
        self.extension = extension

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        epsilon = checked_number(self.epsilon, "epsilon")
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise InputError(f"seed must be a whole number ≥ 0, not {self.seed!r}")
        rows, targets = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(targets)
        names, labels = np.unique(targets, return_inverse=True)
        if len(names) == 1:
            raise InputError(f"y has only one class, {names.tolist()[0]!r}; two are needed")
        if len(names) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(names)} classes")
        features = list(getattr(self, "feature_names_in_", []))
        densities = fit_classes(self._points(rows), labels, self.density, self.seed, features, list(map(str, names)))
        require_solvers()
        from flows.runner import solve

        case = Case(densities, epsilon, [self.method], self.tolerance, extension=self.extension)
        solution = solve(case).solution(self.method, epsilon)
        verdict = f"{self.method} at ε = {epsilon:g}: {solution.status}"
        if solution.boundary is None or solution.status.startswith("failed"):
            raise SolverError(verdict)
        if solution.status != OK:
            warnings.warn(f"{verdict}. The classifier is the last or best set found.", ConvergenceWarning, stacklevel=2)
        self.classes_, self.densities_, self.solution_, self.status_ = names, densities, solution, solution.status
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The distance to the boundary, positive for `classes_[1]`. No smaller move changes a point's prediction.

        If one class wins everywhere, any radius is certified; the diagonal of the solver's box plus ε stands for it.
        """
        check_is_fitted(self, "solution_")
        boundary = self.solution_.boundary
        assert boundary is not None
        distances = extended_distance(boundary, self._points(validate_data(self, X, reset=False, dtype=np.float64)))
        if boundary.is_empty:
            return np.sign(distances) * (np.linalg.norm(np.ptp(boundary.box, axis=1)) + self.solution_.epsilon)
        return distances

    def certified_radius(self, X: ArrayLike) -> Floats:
        """How far each point must move, in the Euclidean norm, to change its prediction."""
        return np.abs(self.decision_function(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _points(self, rows: Floats) -> Floats:
        if rows.shape[1] > 3:
            raise InputError(f"X has {rows.shape[1]} features, but the limit is 3; select some, or reduce them by PCA")
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
