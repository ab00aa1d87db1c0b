"""Formulas and callables against closed forms."""

from math import pi, sqrt

import numpy as np
import pytest

from flows import CallableDensity, Formula, InputError
from flows.densities.expression import FUNCTIONS, parse


def cube(d, half=1.0):
    return [[-half, half]] * d


@pytest.mark.parametrize(
    ("text", "box", "mass", "error"),
    [
        ("1 + x", cube(1), 2, 1e-13),
        ("where(x < 0.3, 1, 2)", cube(1), 2.7, 1e-12),
        ("2 + floor(3*x)", [[0, 0.9]], 2.6, 1e-11),
        ("sqrt(1 - x^2)", cube(1), pi / 2, 1e-11),
        ("sin(x)/x", cube(1), 1.892166140734366, 1e-12),
        ("1 + 1000*exp(-(x - 0.1234)^2/2e-10)", cube(1), 2 + 0.01 * sqrt(2 * pi), 1e-10),
        ("1e-200*(1 + (10000.2 < x < 10000.2001))", [[9999, 10001]], 2.0001e-200, 1e-10),
        ("where(x**2 + y**2 <= 1, sqrt(x**2 + y**2), 0)", cube(2), 2 * pi / 3, 1e-8),
        ("where(x**2 + y**2 <= 1, sqrt(1 - x**2 - y**2), 0)", cube(2, 1.3), 2 * pi / 3, 1e-8),
        ("(x - 0.31)^2 + (y - 0.2)^2 < 1e-6", cube(2), pi * 1e-6, 1e-8),
        ("(abs(x) + abs(y) < 0.7) & (x > 0)", cube(2), 0.49, 1e-8),
        ("exp(-(hypot(x, y) - 1)^2/2e-4)", cube(2, 2), 0.02 * pi * sqrt(2 * pi), 1e-8),
        ("exp(-(x^2 + y^2)/8) + 800*exp(-((x - 3.3)^2 + (y - 1.1)^2)/2e-4)", cube(2, 15), 8.16 * pi, 1e-8),
        ("2 + sin(40*x)*cos(30*y)", cube(2), 8, 1e-8),
        ("x^2 + y^2 + z^2 < 1", cube(3, 1.2), 4 * pi / 3, 1e-5),
    ],
)
def test_formulas_are_normalised(text, box, mass, error):
    density = Formula(text, box)
    point = density.landmarks().means[-1:] + 1e-7
    assert np.exp(density.log_density(point)) * mass / parse(text, len(box)).value(point.T) == pytest.approx(
        1, abs=error
    )


def test_cumulative_crosses_jumps():
    disc = Formula("x^2 + y^2 <= 1", cube(2))
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (3000, 2))
    points[:10, 0] = 1 - np.geomspace(1e-9, 1e-3, 10)  # lines that graze the rim
    x = np.clip(points[:, 0], -1, 1)
    half = np.sqrt(1 - x**2)
    np.testing.assert_allclose(disc.cumulative(points), (np.clip(points[:, 1], -half, half) + half) / pi, atol=1e-9)
    np.testing.assert_allclose(disc.cumulative(points[:, :1]), 0.5 + (x * half + np.arcsin(x)) / pi, atol=1e-8)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_its_exact_derivative(name):
    arguments = ["x*y + 0.1", "y^x / 2 - x", "-y"][: len(FUNCTIONS[name]) - 1]
    expression = parse(f"{name}({', '.join(arguments)})", 2)
    points = np.random.default_rng(0).uniform(0.1, 0.9, (2, 30))
    slopes = expression.value_and_slopes(points, [0, 1])[1]
    for axis, shift in enumerate(1e-6 * np.eye(2)[:, :, None]):
        difference = (expression.value(points + shift) - expression.value(points - shift)) / 2e-6
        np.testing.assert_allclose(slopes[axis], difference, rtol=1e-6, atol=1e-8)


def test_gradient_is_finite_at_a_tip_and_zero_where_the_density_is():
    cone = Formula("where(x^2 + y^2 < 1, 2 - sqrt(x^2 + y^2) + 0*sqrt(1 - x^2), 0)", cube(2, 2))
    logs, gradient = cone.log_density_and_gradient(np.array([[0, 0], [0.5, 0], [1.5, 0], [3, 0]]))
    assert (logs[2:] == -np.inf).all()
    np.testing.assert_allclose(gradient, [[0, 0], [-2 / 3, 0], [0, 0], [0, 0]])


def test_a_narrow_slanted_peak_is_a_landmark():
    text = "1 + 50*exp(-((x + y - 0.5)^2/1e-4 + (x - y - 0.1)^2/25e-4)/4)"
    marks = Formula(text, cube(2, 15)).landmarks()
    assert len(marks.means) <= 3
    np.testing.assert_allclose(marks.means[1], [0.3, 0.2], atol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.linalg.eigvalsh(marks.covariances[1])), [0.01, 0.05], rtol=0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x", r"negative \(-1\) at x = -1"),
        ("1 - 2*exp(-(x - 0.1234)^2/1e-12)", "negative"),
        ("sqrt(x)", "not finite"),
        ("1/x^2", "not finite"),
        ("1/abs(x - 0.3)", "not finite"),
        ("abs(x - 0.3)^-0.5", "not finite"),
        ("9**9**9**9", "not finite"),
        ("0*x", "zero all over"),
        ("2 + sin(1e9*x)", "too quickly|too narrow"),
        ("x + y", "unknown name 'y'"),
        ("gamma(x)", "unknown function 'gamma'"),
        ("where(x, 1)", "takes 3 arguments"),
        ("x > 0 & x < 1", "brackets"),
        ("2 x", "not a formula"),
        ("__import__('os').getcwd()", "not allowed"),
        ("x.real", "not allowed"),
        ("-" * 300 + "x", "nests more than"),
        ("x+" * 4000 + "x", "nests more than"),
        ("1" + " " * 10_000, "the limit is 10,000"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_formulas_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text, cube(1))


def test_callable_with_a_jump_and_a_large_constant():
    density = CallableDensity(lambda p: np.where((p**2).sum(axis=1) < 0.64, 5000.0, -np.inf), cube(2))
    logs, gradient = density.log_density_and_gradient(np.array([[0.8 - 1e-9, 0], [0.9, 0]]))
    assert np.exp(logs) == pytest.approx([1 / (0.64 * pi), 0], rel=1e-6)
    assert (gradient == 0).all()


def test_callable_keeps_its_tails_and_uses_its_gradient():
    density = CallableDensity(lambda p: -(p[:, 0] ** 2) / 2, cube(1, 100), gradient=lambda p: -p)
    logs, gradient = density.log_density_and_gradient(np.array([[90.0]]))
    assert logs[0] == pytest.approx(-4050 - np.log(2 * pi) / 2, abs=1e-10) and gradient[0, 0] == -90


@pytest.mark.parametrize(
    ("function", "message"), [(lambda p: 0.0, "one number for each"), (lambda p: p * np.nan, "nan")]
)
def test_bad_callables_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        CallableDensity(function, cube(1))
