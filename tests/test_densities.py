"""Mixtures and kernel estimates against SciPy, and what every density must satisfy."""

import pickle

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from flows import CallableDensity, Formula, GaussianMixture, InputError, KernelDensity


def random_mixture(d, seed=0):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(4, d, d)) / 2
    return GaussianMixture(rng.uniform(1, 2, 4), rng.normal(size=(4, d)), roots @ roots.mT + 0.3 * np.eye(d))


def random_kde(d, count=300):
    rng = np.random.default_rng(d)
    return KernelDensity(rng.normal(size=(count, d)), 0.1 * np.eye(d) + 0.05, rng.uniform(1, 3, count))


def slanted_log(points):
    return -(points**2).sum(axis=1) + points.prod(axis=1) / 4


KINDS = {
    "mixture": random_mixture,
    "kde": random_kde,
    "formula": lambda d: Formula(f"(2 + sin({'*'.join('xyz'[:d])})) * exp(-x^2)", [[-2, 3], [-2, 2], [-3, 2]][:d]),
    "callable": lambda d: CallableDensity(slanted_log, [[-2, 3], [-2, 2], [-3, 2]][:d]),
}


@pytest.fixture(scope="module", params=[(kind, d) for kind in KINDS for d in (1, 2, 3)], ids=str)
def density(request):
    kind, d = request.param
    return KINDS[kind](d).rescaled(np.array([0.2, -0.1, 0.3][:d]), 1.7)


def some_points(d, count=20):
    return np.random.default_rng(5).uniform(-0.9, 0.9, (count, d))


def slope(function, points, axis, step=1e-4):
    shift = step * np.eye(points.shape[1])[axis]
    return (function(points + shift) - function(points - shift)) / (2 * step)


def test_gradient_matches_differences(density):
    points = some_points(density.dimension)
    logs, gradient = density.log_density_and_gradient(points)
    np.testing.assert_allclose(logs, density.log_density(points), atol=1e-13)
    for axis in range(density.dimension):
        np.testing.assert_allclose(gradient[:, axis], slope(density.log_density, points, axis), atol=1e-5)


def test_cumulative_integrates_each_marginal(density):
    points = some_points(density.dimension, 5)
    marginal = np.exp(density.log_density(points))
    for k in range(density.dimension, 0, -1):
        np.testing.assert_allclose(slope(density.cumulative, points[:, :k], k - 1), marginal, rtol=1e-4, atol=1e-7)
        assert np.abs(density.cumulative(np.column_stack([points[:, : k - 1], np.full(5, -50.0)]))).max() < 1e-14
        marginal = density.cumulative(np.column_stack([points[:, : k - 1], np.full(5, 50.0)]))
    np.testing.assert_allclose(marginal, 1, atol=1e-6)


def test_moments_match_a_product_rule(density):
    nodes, weights = np.polynomial.legendre.leggauss(56)
    box, d = density.extent(-16.0), density.dimension
    points = box.mean(axis=1) + np.ptp(box, axis=1) / 2 * nodes[np.indices((56,) * d).reshape(d, -1).T]
    masses = weights[np.indices((56,) * d).reshape(d, -1)].prod(axis=0) * np.exp(density.log_density(points))
    mean, covariance = density.moments()
    np.testing.assert_allclose(mean, np.average(points, axis=0, weights=masses), atol=1e-3)
    np.testing.assert_allclose(covariance, np.cov(points.T, aweights=masses, bias=True), atol=1e-3)


def test_density_is_low_outside_its_extent(density):
    points = np.random.default_rng(0).uniform(-6, 6, (3000, density.dimension))
    box = density.extent(-9.0)
    outside = ((points < box[:, 0]) | (points > box[:, 1])).any(axis=1)
    logs, gradient = density.log_density_and_gradient(points[outside])
    assert logs.max() < -9 and np.isfinite(gradient).all()


def test_pickles_and_takes_no_points(density):
    points = some_points(density.dimension)
    assert (pickle.loads(pickle.dumps(density)).log_density(points) == density.log_density(points)).all()
    assert density.log_density(points[:0]).shape == density.cumulative(points[:0]).shape == (0,)
    assert density.log_density_and_gradient(points[:0])[1].shape == (0, density.dimension)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_mixture_matches_scipy_far_into_the_tails(d):
    mixture, points = random_mixture(d), some_points(d) * np.geomspace(1, 1e4, 20)[:, None]
    terms = [multivariate_normal(*pair).logpdf(points) for pair in zip(mixture.means, mixture.covariances, strict=True)]
    expected = logsumexp(terms, axis=0, b=mixture.weights[:, None])
    np.testing.assert_allclose(mixture.log_density(points), expected, rtol=1e-12)


@pytest.mark.parametrize(("d", "error"), [(1, 1e-11), (2, 1e-7), (3, 5e-5)])
def test_kde_matches_the_direct_sum_with_outliers_and_in_the_tails(d, error):
    rng = np.random.default_rng(0)
    centres = np.vstack([rng.normal(size=(500, d)), np.full((1, d), 1e6)])
    covariance = 0.05 * np.eye(d) + 0.02
    kde, direct = KernelDensity(centres, covariance), GaussianMixture(np.ones(501), centres, [covariance] * 501)
    points = np.vstack([rng.normal(size=(400, d)) * np.geomspace(0.5, 30, 400)[:, None], centres[-1:] + 0.1])
    for ours, exact in zip(kde.log_density_and_gradient(points), direct.log_density_and_gradient(points), strict=True):
        np.testing.assert_allclose(ours, exact, atol=max(10 * error, 1e-6))
    np.testing.assert_allclose(kde.log_density(points[:50]), direct.log_density(points[:50]), atol=error)
    for k in range(1, d + 1):
        np.testing.assert_allclose(kde.cumulative(points[:, :k]), direct.cumulative(points[:, :k]), atol=error / 10)


def test_few_landmarks_cover_a_kde():
    kde = random_kde(2, 20_000)
    marks = kde.landmarks()
    offsets = (kde.points[:, None] - marks.means) @ np.linalg.inv(np.linalg.cholesky(kde.covariance)).T
    assert len(marks.means) <= 96 and marks.reach.max() < 8
    assert (np.linalg.norm(offsets, axis=2) <= marks.reach - 4.9).any(axis=1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [[0, 0]], [[[1, 2], [2, 1]]]), "not positive definite"),
        (([1], [[0, 0]], [[[1, 0.5], [0, 1]]]), "not symmetric"),
        (([1], [[np.nan]], [[[1]]]), "NaN"),
        (([-1], [[0]], [[[1]]]), "positive"),
        (([1, 1], [[0]], [[[1]]]), "shape"),
    ],
)
def test_bad_mixtures_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(*arguments)
