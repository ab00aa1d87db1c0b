"""Least squares against an adversary with a transport budget, as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from flows.arrays import Floats
from flows.empirical.root_penalty import dual_direction, dual_exponent, minimise_root_penalty, norm
from flows.errors import InputError
from flows.parameters import checked_number


class RobustLinearRegression(RegressorMixin, BaseEstimator):
    """Minimises the largest mean squared error over all moves of the rows with a mean of ‖x − x̃‖ₚ² up to ε.

    That error is (√MSE(θ) + √ε ‖θ‖_q)², with 1/p + 1/q = 1. The intercept is neither attacked nor penalised.

    Parameters
    ----------
    epsilon : the budget, in the squared units of the features. 0 gives least squares.
    p : the adversary's norm, from 1 to inf. inf gives the square-root lasso.
    fit_intercept : whether to fit an intercept.

    Attributes
    ----------
    coef_, intercept_ : the minimiser.
    objective_ : its worst-case mean squared error.
    """

    def __init__(self, epsilon: float = 0.01, p: float = 2, fit_intercept: bool = True) -> None:
        self.epsilon = epsilon
        self.p = p
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        radius, p = self._radius_and_norm()
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        table = np.column_stack([rows, targets.astype(float)])
        means = np.zeros(table.shape[1])
        if self.fit_intercept:
            for _ in range(2):  # the second pass removes the rounding error of a large mean
                mean = table.mean(axis=0)
                table -= mean
                means += mean
        # With [X y]/√n = QR,  √MSE(θ) = ‖R (θ, −1)‖.
        reduced = np.linalg.qr(table, mode="r") / np.sqrt(len(table))
        self.coef_ = minimise_root_penalty(reduced[:, :-1], reduced[:, -1], radius, p)
        self.intercept_ = float(means[-1] - means[:-1] @ self.coef_)
        error = np.linalg.norm(reduced @ np.append(self.coef_, -1))
        self.objective_ = float(error + radius * norm(self.coef_, dual_exponent(p))) ** 2
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_

    def worst_case(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """The rows of X, moved within the budget so as to raise this model's mean squared error most.

        On the training data, that error is `objective_`.
        """
        check_is_fitted(self)
        radius, p = self._radius_and_norm()
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=False)
        # x̃ᵢ = xᵢ + √ε (rᵢ/√MSE) v.  Without residuals, any moves of mean square 1 will do.
        residuals = rows @ self.coef_ + self.intercept_ - targets
        shares = residuals / np.sqrt(np.mean(residuals**2)) if residuals.any() else np.ones(len(rows))
        return rows + radius * np.outer(shares, dual_direction(self.coef_, p))

    def _radius_and_norm(self) -> tuple[float, float]:
        return checked_number(self.epsilon, "epsilon") ** 0.5, checked_number(self.p, "p", least=1, infinite=True)
