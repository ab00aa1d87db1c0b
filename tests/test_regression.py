import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from flows import InputError, RobustLinearRegression

NORMS = [1, 1.05, 1.5, 2, 3, 40, np.inf]


def data(seed, n, d):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(n, d)) * random.uniform(0.5, 3, d) + 5
    return rows, rows[:, :3] @ [2, -1, 0.5] + random.normal(size=n) + 7


@given(st.integers(0, 10**6), st.sampled_from(NORMS), st.sampled_from([(40, 5), (8, 20)]), st.floats(1e-4, 3))
def test_worst_case_attains_the_objective_within_the_budget(seed, p, shape, epsilon):
    rows, y = data(seed, *shape)
    model = RobustLinearRegression(epsilon, p).fit(rows, y)
    moved = model.worst_case(rows, y)
    assert np.mean((model.predict(moved) - y) ** 2) == pytest.approx(model.objective_, rel=1e-7)
    assert np.mean(np.linalg.norm(moved - rows, p, axis=1) ** 2) <= epsilon * (1 + 1e-9)
    other = np.random.default_rng(seed).normal(size=shape)
    other *= np.sqrt(epsilon / np.mean(np.linalg.norm(other, p, axis=1) ** 2))
    assert np.mean((model.predict(rows + other) - y) ** 2) <= model.objective_ * (1 + 1e-9)


@pytest.mark.parametrize("p", NORMS)
def test_against_a_direct_search(p):
    rows, y = data(0, 30, 3)
    q = np.inf if p == 1 else 1 / (1 - 1 / p)

    def objective(x):
        return (np.sqrt(np.mean((rows @ x[1:] + x[0] - y) ** 2)) + np.sqrt(0.2) * np.linalg.norm(x[1:], q)) ** 2

    best = minimize(objective, [7, 2, -1, 0.5], method="Nelder-Mead", tol=1e-12, options={"maxfev": 5000})
    model = RobustLinearRegression(0.2, p).fit(rows, y)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-9)
    assert [model.intercept_, *model.coef_] == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("shape", [(50, 6), (6, 15)])
@pytest.mark.parametrize("intercept", [True, False])
def test_no_budget_is_least_squares(shape, intercept):
    rows, y = data(1, *shape)
    ours, plain = RobustLinearRegression(0, 3, intercept), LinearRegression(fit_intercept=intercept)
    assert ours.fit(rows, y).coef_ == pytest.approx(plain.fit(rows, y).coef_)
    assert ours.objective_ == pytest.approx(np.mean((plain.predict(rows) - y) ** 2))


@pytest.mark.parametrize("shape", [(80, 10), (30, 60)])
def test_infinity_norm_is_the_square_root_lasso(shape):
    """Which is the lasso whose penalty is √ε times its own root mean squared error."""
    rows, y = data(2, *shape)
    error = y.std()
    for _ in range(100):
        lasso = Lasso(np.sqrt(0.4) * error, tol=1e-13, max_iter=10**5).fit(rows, y)
        error = np.sqrt(np.mean((lasso.predict(rows) - y) ** 2))
    model = RobustLinearRegression(0.4, np.inf).fit(rows, y)
    assert model.coef_ == pytest.approx(lasso.coef_, abs=1e-5)
    assert ((model.coef_ == 0) == (lasso.coef_ == 0)).all()


@pytest.mark.parametrize("p", NORMS)
def test_more_features_than_rows_interpolates_with_the_least_norm(p):
    """With one row, the least ‖θ‖_q is |y|/‖x‖ₚ."""
    row = np.array([[3.0, -1, 2, 0.5]])
    model = RobustLinearRegression(0.01, p, fit_intercept=False).fit(row, [4])
    assert model.objective_ == pytest.approx(0.01 * (4 / np.linalg.norm(row[0], p)) ** 2, rel=1e-8)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_and_constant_columns_do_not_matter(scale):
    rows, y = data(3, 40, 4)
    plain = RobustLinearRegression(0.1, 3).fit(rows, y)
    scaled = RobustLinearRegression(0.1 * scale**2, 3).fit(scale * np.c_[rows + 1e4, np.full(40, 0.1)], y / scale)
    assert scaled.coef_ * scale**2 == pytest.approx([*plain.coef_, 0], abs=1e-5)
    assert scaled.objective_ * scale**2 == pytest.approx(plain.objective_)


def test_a_large_budget_leaves_the_mean():
    rows, y = data(4, 20, 3)
    model = RobustLinearRegression(1e4).fit(rows, y)
    assert not model.coef_.any() and (model.intercept_, model.objective_) == pytest.approx((y.mean(), y.var()))


def test_search_over_a_pipeline_with_a_frame():
    rows, y = data(5, 60, 4)
    frame, pipeline = (
        pd.DataFrame(rows, columns=list("abcd")),
        make_pipeline(StandardScaler(), RobustLinearRegression()),
    )
    search = GridSearchCV(pipeline, {"robustlinearregression__epsilon": [1e-3, 100]}).fit(frame, y)
    assert search.best_params_ == {"robustlinearregression__epsilon": 1e-3}
    assert pickle.loads(pickle.dumps(search)).score(frame, y) > 0.9


@pytest.mark.parametrize(
    "options", [{"epsilon": -1}, {"epsilon": np.inf}, {"p": 0.5}, {"p": "2"}, {"fit_intercept": 3}]
)
def test_bad_parameters(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
        RobustLinearRegression(**options).fit(*data(0, 9, 3))


@parametrize_with_checks([RobustLinearRegression(), RobustLinearRegression(0.1, 3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
