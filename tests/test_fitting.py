import numpy as np
import pytest
from scipy.stats import gaussian_kde

from flows import InputError, fit_classes

MEANS = np.array([[-3.0, 0.0], [0.0, 3.0], [3.0, 0.0]])


def three_and_one(count, seed=0):
    rng = np.random.default_rng(seed)
    first = MEANS[rng.integers(3, size=3 * count)] + 0.6 * rng.normal(size=(3 * count, 2))
    second = rng.normal(size=(count, 2)) @ [[1, 0.5], [0, 1]]
    return np.vstack([first, second]), np.repeat([0, 1], [3 * count, count])


def test_mixture_recovers_components_and_priors():
    points, labels = three_and_one(2000)
    classes = fit_classes(points, labels)
    first, second = classes.densities
    assert classes.weights == (0.75, 0.25) and (len(first.weights), len(second.weights)) == (3, 1)
    np.testing.assert_allclose(first.means[np.argsort(first.means[:, 0])], MEANS, atol=0.05)
    np.testing.assert_allclose(first.covariances, [0.36 * np.eye(2)] * 3, atol=0.04)
    np.testing.assert_allclose(second.covariances[0], np.cov(points[labels == 1].T, bias=True), rtol=1e-9)


@pytest.mark.parametrize("density", ["mixture", "kde"])
def test_fit_ignores_order_units_and_offset(density):
    points, labels = three_and_one(60)
    points, order = points.round(1), np.random.default_rng(1).permutation(len(points))
    fit = fit_classes(points, labels, density)
    shuffled = fit_classes(points[order], labels[order], density)
    assert [d.describe() for d in shuffled.densities] == [d.describe() for d in fit.densities]
    moved = points * [1e3, 1e-2] + [5e4, 1e4]
    np.testing.assert_allclose(fit_classes(moved, labels, density).log_ratio(moved), fit.log_ratio(points), atol=1e-6)


def test_kde_is_scotts():
    points, labels = three_and_one(100)
    ours = fit_classes(points, labels, "kde").densities[0].log_density(points)
    np.testing.assert_allclose(ours, gaussian_kde(points[labels == 0].T).logpdf(points.T), atol=1e-7)


@pytest.mark.parametrize("density", ["mixture", "kde"])
def test_integers_give_no_spikes(density):
    points = np.random.default_rng(0).poisson(1.0, (3000, 2)).astype(float)
    marks = fit_classes(points, np.arange(3000) % 2, density).landmarks
    assert np.linalg.eigvalsh(marks.covariances).min() >= 0.25 - 1e-9


def test_small_gaussian_classes_get_no_thin_components():
    rng = np.random.default_rng(0)
    fits = [fit_classes(rng.normal(size=(60, 2)), np.arange(60) % 2) for _ in range(10)]
    assert sum(len(fit.landmarks.means) for fit in fits) <= 21


def test_identical_classes_get_identical_fits():
    points = three_and_one(40)[0]
    first, second = fit_classes(np.vstack([points, points]), np.repeat([0, 1], len(points))).densities
    assert first.describe() == second.describe()


X = np.random.default_rng(0).normal(size=(40, 2))


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        (np.column_stack([X, np.full(40, 0.1)]), np.arange(40) % 2, r"feature 3 is constant \(0.1\)"),
        (np.column_stack([X, 2 * X[:, 0] + 1]), np.arange(40) % 2, "feature 1 and feature 3 are collinear"),
        (X, np.arange(40) < 1, "class 1 has only 1 sample;"),
        (X, np.arange(40) < 2, "class 1 has only 2 samples"),
        (X, np.arange(40) % 3, "either 0 or 1"),
        (X * np.nan, np.arange(40) % 2, "NaN"),
        (np.hstack([X, X**2]), np.arange(40) % 2, "1 to 3 features"),
    ],
)
def test_awkward_data_is_named(points, labels, message):
    with pytest.raises(InputError, match=message):
        fit_classes(points, labels)
