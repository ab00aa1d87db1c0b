"""Boundaries on and across jumps of the densities."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from shapes import dense_points, level_set

from flows import CallableDensity, Case, Classes, Formula, GaussianMixture, solve
from flows.densities.softening import may_jump, softened
from flows.domain import Domain
from flows.fem.laws import adversarial_law, perimeter_law
from flows.geometry.boundary import Boundary
from flows.methods.discontinuities import JUMPS, jump_along, jump_near
from flows.methods.discontinuous import sharpened
from flows.methods.stationary import AT_REST

BOX = np.array([[-1.0, 1.0], [-1.0, 1.0]])
STEP = "where(x**2 + y**2 < 0.25, 3, 0.5)"
# f₀, and f₁ inside and outside the disc of STEP.
FLAT, HIGH, LOW = np.array([1 / 8, 3, 0.5]) / [1, 4 + 1.25 * np.pi, 4 + 1.25 * np.pi]
DISC_RISK = FLAT * np.pi / 4 + LOW * (4 - np.pi / 4)


def formulas(first, second, weight=0.5):
    return Classes((weight, 1 - weight), (Formula(first, BOX), Formula(second, BOX)))


def domain_of(classes):
    return Domain(classes.rescaled(np.zeros(2), 1.0), BOX, -1.0, -18.0)


def circle(radius, count=200):
    angles = 2 * np.pi * np.arange(count) / count
    cells = (np.arange(count)[:, None] + [0, 1]) % count
    return Boundary(radius * np.column_stack([np.cos(angles), np.sin(angles)]), cells, BOX, False)


def samples(boundary):
    return boundary.interpolate(boundary.points, np.linspace(0, 1, 9)[:, None]).reshape(-1, 2)


def radii(boundary):
    return np.hypot(*samples(boundary).T)


def test_jumps_are_told_from_kinks_cusps_and_walls():
    for text in ("where(x < 0, 1 - x, 1 + 3*x)", "where(x < 0.1, 1, 1 + sqrt(abs(x - 0.1)))", "where(x < 2, 2 + x, 0)"):
        for radius in (0.5, 1.0):
            assert jump_near(domain_of(formulas("1", text)), circle(radius), 0.01) is None
    slight = domain_of(formulas("1", "3 + 2*x + where(x < 0.123, 0, 0.002)"))
    assert jump_near(slight, circle(0.5), 0.01)[0] == pytest.approx(0.123, abs=1e-9)
    assert jump_along(slight, circle(0.5), 0.001) is None
    step = domain_of(formulas("1", STEP))
    assert jump_along(step, circle(0.5), 0.001) is not None
    assert jump_near(step, circle(0.52), 0.01) is None
    assert jump_near(step, circle(0.6), 0.01, epsilon=0.1) is not None
    normal = GaussianMixture([1.0], [[0.0, 0.0]], [np.eye(2)])
    assert not may_jump(Classes((0.5, 0.5), (normal, normal)))
    assert may_jump(Classes((0.5, 0.5), (normal, Formula("1", BOX))))


@pytest.mark.parametrize(
    "text",
    [STEP, "2 + sign(x - y)", "1 + ((x > 0) | ~(y < 0.3)) * exp(y)", "where(-0.5 < x < 0.5, sqrt(0.3 - x*x), 0.1)"],
)
def test_softening_keeps_the_values_away_from_jumps_and_has_the_right_gradient(text):
    sharp = formulas("1", text).rescaled(np.array([0.1, -0.2]), 0.5)
    soft = softened(sharp, 1e-3, sharp.support).densities[1]
    points = np.random.default_rng(1).uniform(*sharp.support.T, (20_000, 2))
    away = np.min([distance for distance, _ in soft.layers(points)], axis=0) > 0.04
    assert soft.log_density(points[away]) == pytest.approx(sharp.densities[1].log_density(points[away]), abs=1e-9)
    near, step = points[~away], np.array([1e-8, 0])
    slopes = (soft.log_density(near + step) - soft.log_density(near - step)) / 2e-8
    assert soft.log_density_and_gradient(near)[1][:, 0] == pytest.approx(slopes, abs=1, rel=0.02)


def test_a_disc_on_which_the_density_steps_stays_and_then_vanishes():
    result = solve(Case(formulas("1", STEP), [0.02, 0.4], ["flow", "perimeter"]))
    per = np.pi * (FLAT + LOW)
    for row in (result.solution("bayes"), result.solution("perimeter", 0.02)):
        assert row.status == "ok"
        assert np.abs(radii(row.boundary) - 0.5).max() < result.tolerance
        assert row.risk == pytest.approx(DISC_RISK, abs=2e-5)
        assert row.perimeter == pytest.approx(per, rel=2e-4)
    assert DISC_RISK + 0.4 * per > 0.5
    late = result.solution("perimeter", 0.4)
    assert (late.status, late.components) == ("ok", 0)
    assert result.solution("flow", 0.02).status.startswith("undefined: the boundary runs along a jump")


@pytest.mark.parametrize("tolerance", [1e-3, 1e-4, 1e-5])
def test_the_attacked_disc_grows_by_epsilon(tolerance):
    answer = sharpened(domain_of(formulas("1", STEP)), tolerance, adversarial_law(0.05), 0.05, circle(0.545), "")
    assert answer.status == AT_REST
    assert np.abs(radii(answer.boundary) - 0.55).max() <= answer.error <= tolerance


def test_a_straight_boundary_meets_a_round_support_squarely():
    classes = formulas("where(x**2 + y**2 < 1, 1 + 0.8*x, 0)", "where(x**2 + y**2 < 1, 1 - 0.8*x, 0)")
    result = solve(Case(classes, [0.05], ["flow", "perimeter"]))
    row = result.solution("perimeter", 0.05)
    points = samples(row.boundary)
    assert row.status == result.solution("bayes").status == "ok"
    assert np.abs(points[np.hypot(*points.T) < 1, 0]).max() < result.tolerance
    assert row.objective == pytest.approx(0.5 - 1.6 / (3 * np.pi) + 0.1 / np.pi, abs=1e-5)
    assert result.solution("flow", 0.05).status.startswith(JUMPS)


def test_refraction_follows_snells_law():
    """With G = 0 the law is that of light. Two wells of ρ on the walls hold the ends of the ray."""
    wells = "(1 - 0.9*exp(-((x + 1)**2 + (y + 0.4)**2)/0.02) - 0.9*exp(-((x - 1)**2 + (y - 0.4)**2)/0.02))"
    text = f"where(x < 0, 1, 2) * {wells}"
    line = np.linspace([-1, -0.4], [1, 0.4], 60)
    start = Boundary(line, np.arange(59)[:, None] + [0, 1], BOX, True)
    answer = sharpened(domain_of(formulas(text, text)), 1e-4, lambda at: np.zeros(len(at.points)), 0.0, start, "")
    assert answer.status == AT_REST
    x, y = samples(answer.boundary).T
    rays = [np.polyfit(x[part], y[part], 1) for part in ((x > -0.4) & (x < -0.02), (x > 0.02) & (x < 0.4))]
    left, right = (np.sin(np.arctan(slope)) for slope, _ in rays)
    assert left == pytest.approx(2 * right, abs=2e-4)
    fermat = minimize_scalar(lambda y: np.hypot(1, y + 0.4) + 2 * np.hypot(1, 0.4 - y)).x
    assert rays[0][1] == pytest.approx(fermat, abs=0.02)


def test_a_function_that_jumps_on_the_boundary_is_never_ok():
    step = CallableDensity(lambda points: np.log(np.where((points**2).sum(axis=1) < 0.25, 3, 0.5)), BOX)
    classes = replace(formulas("1", "1"), densities=(Formula("1", BOX), step))
    row = solve(Case(classes, [0.02], ["perimeter"])).solution("perimeter", 0.02)
    assert row.status.startswith(JUMPS)
    assert row.lower_bound <= DISC_RISK + 0.02 * np.pi * (FLAT + LOW) <= row.objective
    assert np.abs(radii(row.boundary) - 0.5).max() < 0.01


def test_the_bayes_boundary_keeps_the_corners_of_a_jump():
    result = solve(Case(formulas("1", "where((abs(x) < 0.5) & (abs(y) < 0.4), 3, 0.5)"), [0.0], ["flow"]))
    row = result.solution("bayes")
    x, y = np.abs(samples(row.boundary)).T
    assert row.status == "ok"
    assert np.abs(np.maximum(x - 0.5, y - 0.4)).max() < result.tolerance
    assert np.hypot(x - 0.5, y - 0.4).min() < result.tolerance
    assert (row.risk, row.perimeter) == pytest.approx((0.3, 3.6 * (1 / 8 + 1 / 16)), abs=3e-5)


def test_a_curved_bayes_boundary_leaves_a_round_support():
    first, second = (f"where(x**2 + y**2 < 1, 1 {sign} 0.5*(x + 0.6*y*y - 0.15), 0)" for sign in "+-")
    result = solve(Case(formulas(first, second), [0.0], ["flow"]))
    row = result.solution("bayes")
    x, y = samples(row.boundary).T
    assert row.status == "ok"
    assert np.abs(x + 0.6 * y * y - 0.15)[np.hypot(x, y) < 1].max() < result.tolerance


def test_a_flow_ends_where_it_reaches_a_jump():
    weight = "where(hypot(x, y) < 0.42, 0.7, 1)"
    classes = formulas(f"{weight} * hypot(x, y)", f"{weight} * max(1 - hypot(x, y), 0)", 0.75)
    result = solve(Case(classes, [0.01, 0.25], ["flow"], tolerance=1e-3))
    assert result.solution("flow", 0.01).status == "ok"
    assert result.solution("flow", 0.25).status.startswith(JUMPS)


def test_the_box_of_one_class_is_a_jump_for_a_class_with_tails():
    normal = GaussianMixture([1.0], [[0.0, 0.0]], [2.25 * np.eye(2)])
    classes = Classes((0.5, 0.5), (normal, Formula("1", BOX))).rescaled(np.zeros(2), 1.0)
    domain = Domain(classes, 9 * BOX, -2.0, -18.0)
    start = circle(1.0)
    start = replace(start, points=start.points / np.abs(start.points).max(axis=1, keepdims=True), box=domain.box)
    answer = sharpened(domain, 1e-4, perimeter_law(0.05), 0.0, start, "")
    x, y = np.abs(samples(answer.boundary)).T
    assert answer.status == AT_REST
    assert np.abs(x[y < 0.7] - 1).max() <= answer.error <= 1e-4


def test_a_flat_bayes_boundary_leaves_a_ball_of_support():
    first, second = (Formula(f"where(x*x + y*y + z*z < 1, 1 {sign} 0.8*x, 0)", [[-1, 1]] * 3) for sign in "+-")
    row = solve(Case(Classes((0.55, 0.45), (first, second)), [0.0], ["flow"])).solution("bayes")
    points = row.boundary.points
    assert row.status == "ok" and points[np.linalg.norm(points, axis=1) < 1, 0] == pytest.approx(-0.125, abs=1e-4)


@pytest.mark.parametrize(("law", "offset"), [(perimeter_law(0.03), 0.0), (adversarial_law(0.05), 0.05)])
def test_a_sphere_settles_on_a_step_or_epsilon_beyond_it(law, offset):
    box = np.array([[-1.0, 1.0]] * 3)
    densities = Formula("1", box), Formula("where(x*x + y*y + z*z < 0.25, 3, 0.5)", box)
    domain = Domain(Classes((0.5, 0.5), densities).rescaled(np.zeros(3), 1.0), box, -1.0, -18.0)
    start = level_set(lambda x: 0.505 + offset - np.linalg.norm(x, axis=1), 3, half_width=1.0)
    answer = sharpened(domain, 2e-3, law, offset, start, "")
    assert answer.status == AT_REST
    assert np.abs(np.linalg.norm(dense_points(answer.boundary), axis=1) - 0.5 - offset).max() <= 2e-3
