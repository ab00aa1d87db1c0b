import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.stats import norm

from flows import Classes, GaussianMixture, GridClasses, InputError, solve_relaxation

seeds = st.integers(0, 10**6)


def random_problem(seed):
    random = np.random.default_rng(seed)
    d = random.integers(1, 4)
    shape = tuple(random.integers(2, [30, 10, 5][d - 1], d))
    f0, f1 = random.random((2, *shape)) ** 3 * (random.random((2, *shape)) < 0.8)
    spacing = random.choice([0.1, 0.1, 0.15, 0.4], d)
    spacing[0] = 0.1
    return GridClasses(f0 + 1e-3, f1, spacing), random.choice([0.1, 0.15, 0.2, 0.23, 0.3, 5]), random


def within(grid, epsilon):
    points = grid.points.reshape(-1, len(grid.shape))
    return cdist(points, points) <= epsilon + 1e-9


def linear_program(grid, epsilon):
    """min Σ f₀·high + f₁·(1 − low), where low(x) ≤ u(z) ≤ high(x) for z in the ball around x."""
    centres, members = np.nonzero(within(grid, epsilon))
    f0, f1 = grid.masses.reshape(2, -1) / grid.masses.sum()
    eye = sparse.eye_array(len(f0), format="csr")
    rows = sparse.block_array([[eye[members], -eye[centres], None], [-eye[members], None, eye[centres]]])
    cost = np.concatenate([0 * f0, f0, -f1])
    return (linprog(1e3 * cost, rows, np.zeros(rows.shape[0]), bounds=(0, 1)).fun / 1e3 + f1.sum()) * grid.masses.sum()


def two_gaussians(d):
    means = np.outer([-1, 1], np.eye(d)[0])
    return Classes((0.5, 0.5), tuple(GaussianMixture([1], [mean], [np.eye(d)]) for mean in means))


@given(seeds)
def test_against_the_definitions(seed):
    grid, epsilon, random = random_problem(seed)
    u = random.random(grid.shape)
    f0, f1 = grid.masses.reshape(2, -1)
    balls = np.where(within(grid, epsilon), u.ravel(), np.nan)
    high, low = np.nanmax(balls, axis=1), np.nanmin(balls, axis=1)
    variation = (f0 @ (high - u.ravel()) + f1 @ (u.ravel() - low)) / epsilon
    assert grid.total_variation(u, epsilon) == pytest.approx(variation)
    assert grid.adversarial_risk(u, epsilon) == pytest.approx(f0 @ high + f1 @ (1 - low))
    rho = (f0 + f1).reshape(grid.shape) / grid.spacing.prod()
    minkowski = GridClasses.equal(rho, grid.spacing).total_variation(u, epsilon)
    assert minkowski == pytest.approx((f0 + f1) @ (high - low) / (2 * epsilon))


@given(seeds)
def test_perimeter_is_the_cost_of_the_adversary_and_submodular(seed):
    grid, epsilon, random = random_problem(seed)
    a, b = random.random((2, *grid.shape)) < random.random()
    first, second, union, common = (grid.perimeter(inside, epsilon) for inside in (a, b, a | b, a & b))
    assert grid.adversarial_risk(a, epsilon) == pytest.approx(grid.risk(a) + epsilon * first)
    assert min(first, second, union, common) >= 0
    assert union + common <= first + second + 1e-12


@given(seeds)
def test_coarea_convexity_and_homogeneity(seed):
    grid, epsilon, random = random_problem(seed)
    levels = np.sort(random.normal(size=6))
    u, v = random.choice(levels, (2, *grid.shape))
    of_u, of_v, of_mean, scaled = (grid.total_variation(w, epsilon) for w in (u, v, 0.3 * u + 0.7 * v, 2.5 * u - 4))
    assert of_u == pytest.approx(np.diff(levels) @ [grid.perimeter(u >= level, epsilon) for level in levels[1:]])
    assert of_mean <= 0.3 * of_u + 0.7 * of_v + 1e-12
    assert scaled == pytest.approx(2.5 * of_u)


def test_a_single_node_is_charged_a_whole_ball():
    grid = GridClasses(np.ones((401, 401)), np.zeros((401, 401)), 0.005)
    point = (np.abs(grid.points - 1) < 1e-9).all(axis=-1)
    assert grid.perimeter(point, 0.5) == pytest.approx(np.pi * 0.5, rel=1e-3)


def test_perimeter_of_a_half_line_converges_at_second_order():
    grid = GridClasses.sample(two_gaussians(1), [[-8, 8]], 16000)
    # Per_ε = (Φ(ε − 1) − Φ(−1))/ε, whose first-order term is εφ(1)/2.
    errors = [grid.perimeter(grid.points[:, 0] > 0, e) - norm.pdf(1) * (1 + e / 2) for e in (0.2, 0.1)]
    assert abs(errors[1]) < 3e-5 and errors[0] / errors[1] > 4


@given(seeds)
def test_relaxation_equals_a_linear_program(seed):
    grid, epsilon, random = random_problem(seed)
    result = solve_relaxation(grid, epsilon)
    u = result.minimiser
    assert result.value == pytest.approx(linear_program(grid, epsilon), rel=1e-7, abs=1e-12)
    assert 0 <= result.value - result.dual_bound <= 1e-12 * grid.masses.sum()
    assert grid.risk(u) + epsilon * grid.total_variation(u, epsilon) == pytest.approx(result.value)
    assert grid.adversarial_risk(u >= random.uniform(0.01, 1), epsilon) == pytest.approx(result.value)


def test_band_widens_when_a_thick_component_vanishes():
    f1 = np.ones(60)
    f1[15:45] = 1.01
    grid = GridClasses(np.full(60, 1.005), f1, 1)
    result = solve_relaxation(grid, 1)
    assert result.value == pytest.approx(linear_program(grid, 1))
    assert len(np.unique(result.minimiser)) == 1


@pytest.mark.parametrize(("f0", "f1", "epsilon", "value"), [(1, 1, 1, 9), (0, 2, 1, 0), (2, 1, 0, 9), (1, 3, 1e9, 9)])
def test_relaxation_without_a_boundary(f0, f1, epsilon, value):
    result = solve_relaxation(GridClasses(np.full((3, 3), f0), np.full((3, 3), f1), 1), epsilon)
    assert (result.value, result.dual_bound) == pytest.approx((value, value))


def test_relaxation_of_two_gaussians_converges_at_second_order():
    errors = []
    for cells in (48, 96):
        grid = GridClasses.sample(two_gaussians(2), [[-6, 6]] * 2, cells)
        result = solve_relaxation(grid, 0.25)
        errors.append(abs(result.value - norm.cdf(0.25 - 1)))
        central = np.abs(grid.points).max(axis=-1) < 3
        assert (result.minimiser == (grid.points[..., 0] > 0))[central].all()
    assert errors[1] < 2e-4 and errors[0] / errors[1] > 3.8


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda grid: GridClasses([1, np.nan], [1, 1], 1), "f0 holds NaN"),
        (lambda grid: GridClasses([1, 1], [1, -1], 1), "negative"),
        (lambda grid: GridClasses([1, 1], [1], 1), "f1 must have the shape"),
        (lambda grid: GridClasses([1, 1], [1, 1], 0), "spacing"),
        (lambda grid: GridClasses.sample(two_gaussians(2), [[0, 1]] * 2, 10**6), "nodes"),
        (lambda grid: grid.total_variation([0, 1], 0.5), "below the grid's spacing"),
        (lambda grid: grid.perimeter([0, 0.5], 1), "True and False"),
        (lambda grid: solve_relaxation(grid, -1), "epsilon"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call(GridClasses([1, 1], [1, 1], 1))


def test_wiggly_boundary_example(tmp_path):
    example = runpy.run_path(str(Path(__file__).parent.parent / "scripts/examples/wiggly_boundary.py"))
    length, values = example["main"](tmp_path / "wiggly.png")
    assert length > 1.6 and values[0] < 1.1
    assert (np.diff(values[:-1]) > 0).all() and values[-1] == pytest.approx(length, rel=0.01)
    assert (tmp_path / "wiggly.png").stat().st_size > 10_000
