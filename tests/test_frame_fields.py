"""The normal, H and V₀ in the frames of real runs, against curvatures that were computed without a mesh."""

from dataclasses import replace

import meshio
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from shapes import level_set, named_case, pair, reference

import flows
from flows.output.frames import write_frame
from flows.results import Solution
from flows.shape import mesh_shape


@pytest.fixture
def frame(tmp_path):
    """The points of a row's frame, and its fields."""

    def read(row, case):
        write_frame(tmp_path / "frame.vtu", row, case)
        mesh, d = meshio.read(tmp_path / "frame.vtu"), case.dimension
        return mesh.points[:, :d], mesh.point_data | {"normal": mesh.point_data["normal"][:, :d]}

    return read


def exact_shape(points, entry):
    """n and H of the curve r(t), turned about the x axis in 3D."""
    aside = points[:, 1] if points.shape[1] == 2 else np.hypot(*points[:, 1:].T) + 1e-9
    t, k = np.arctan2(aside, points[:, 0]), np.arange(len(entry["cos"]))
    waves = np.exp(1j * t[:, None] * k) * (np.array(entry["cos"]) - 1j * np.array(entry["sin"]))
    r, slope, bend = ((waves @ (1j * k) ** order).real for order in range(3))
    normal = (r - 1j * slope) * np.exp(1j * t) / np.hypot(r, slope)
    curvature = (r**2 + 2 * slope**2 - r * bend) / np.hypot(r, slope) ** 3
    if points.shape[1] == 3:
        curvature += normal.imag / (r * np.sin(t))
    return np.column_stack([normal.real, (normal.imag / aside)[:, None] * points[:, 1:]]), curvature


def exact_speed(classes, points, normals, curvature):
    """V₀ = (∇ρ·n + ρH) / (∇g·n), with SciPy's Gaussians."""

    def f(label, x):
        mixture = classes.densities[label]
        terms = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
        return classes.weights[label] * sum(w * multivariate_normal(mean, cov).pdf(x) for w, mean, cov in terms)

    slope0, slope1 = ((f(i, points + 1e-5 * normals) - f(i, points - 1e-5 * normals)) / 2e-5 for i in (0, 1))
    return (slope0 + slope1 + (f(0, points) + f(1, points)) * curvature) / (slope1 - slope0)


@pytest.mark.parametrize(("name", "accuracy"), [("bean2", 1e-3), ("peanut3", 1e-2)])
def test_the_fields_meet_the_references(frame, name, accuracy):
    case = named_case(name, epsilon=[0, 1e-5, 0.05], methods=["perimeter", "adversarial"])
    for row in flows.solve(case).solutions:
        # After 1e-5, the curvature has not yet changed by the accuracy.
        entry = reference(name, row.method, 0.05) if row.epsilon == 0.05 else reference(name, "bayes", 0.0)
        points, fields = frame(row, case)
        normals, curvature = exact_shape(points, entry)
        speeds, allowed = exact_speed(case.classes, points, normals, curvature), accuracy if row.epsilon else 1e-4
        assert np.abs(fields["mean_curvature"] - curvature).max() < allowed
        assert np.abs(fields["V0"] - speeds).max() < allowed * np.abs(speeds).max()
        assert np.abs(fields["normal"] - normals).max() < (accuracy / 3 if row.epsilon else 1e-6)
        assert np.abs(row.boundary.mean_curvature - curvature).max() > 3 * allowed


def test_the_error_falls_with_the_tolerance(frame):
    errors = []
    for tolerance in (1e-4, 1e-6):
        case = named_case("ball2", epsilon=[0.1], methods=["perimeter"], tolerance=tolerance)
        points, fields = frame(flows.solve(case).solutions[1], case)
        exact = exact_shape(points, reference("ball2", "perimeter", 0.1))[1]
        errors.append(np.abs(fields["mean_curvature"] - exact).max())
    assert errors[1] < errors[0] / 10


def sphere(d, radius):
    rough = level_set(lambda x: radius - np.linalg.norm(x, axis=1), d, 14, 1.31 * radius).quadratic()
    return rough.moved(radius * rough.points / np.linalg.norm(rough.points, axis=1, keepdims=True))


def bell(kind, variance, d):
    box = [[-6.0, 6.0]] * d
    if kind == "formula":
        return flows.Formula(f"exp(-({' + '.join(f'{x}**2' for x in 'xyz'[:d])}) / {2 * variance})", box)
    if kind == "function":
        return flows.CallableDensity(lambda x: -np.square(x).sum(axis=1) / (2 * variance), box)
    if kind == "kde":
        return flows.KernelDensity(np.zeros((2, d)), variance * np.eye(d))
    return flows.GaussianMixture([1], np.zeros((1, d)), [variance * np.eye(d)])


@pytest.mark.parametrize(("kind", "d"), [("formula", 2), ("function", 2), ("kde", 2), ("kde", 3), ("mixture", 3)])
def test_a_standardized_bayes_boundary_is_an_exact_ellipsoid_for_every_kind_of_density(frame, kind, d):
    centre, scale = np.array([100.0, -5, 3])[:d], np.array([2000.0, 2, 5])[:d]
    data = {"file": "t.csv", "standardize": True, "centre": centre.tolist(), "scale": scale.tolist()}
    case = flows.Case(pair(bell(kind, 1, d), bell(kind, 0.25, d)), [0.1], data_source=data)
    r = np.sqrt(2 * d * np.log(2) / 3)
    points, fields = frame(Solution("bayes", 0.0, "ok", sphere(d, r)), case)
    gradient = (points - centre) / scale**2
    steepness = np.linalg.norm(gradient, axis=1)
    normals = gradient / steepness[:, None]
    assert fields["mean_curvature"] == pytest.approx((1 - normals**2) @ scale**-2 / steepness, rel=1e-3)
    # ∇log f₀ = −x and ∇log f₁ = −4x.
    assert fields["V0"] * steepness / r == pytest.approx((-2.5 * r + (d - 1) / r) / (-1.5 * r), rel=1e-3)


def test_a_boundary_that_ends_on_a_wall_has_its_curvature_there(frame):
    box = [[0, 3], [0, 3]]
    case = flows.Case(pair(flows.Formula("1", box), flows.Formula("exp(-x**2 - y**2)", box)), [0.05], ["perimeter"])
    for row, accuracy in zip(flows.solve(case).solutions, (1e-6, 1e-3), strict=True):
        points, fields = frame(row, case)
        assert points.min() == pytest.approx(0, abs=1e-12)
        assert fields["mean_curvature"] == pytest.approx(1 / np.linalg.norm(points, axis=1), abs=accuracy)


@pytest.mark.parametrize("method", ["bayes", "perimeter", "adversarial"])
def test_along_a_jump_the_curvature_is_the_meshs_own_and_the_bayes_speed_is_undefined(frame, method):
    box = [[-2, 2], [-2, 2]]
    case = flows.Case(pair(flows.Formula("3 + x", box), flows.Formula("1 + 9 * (x**2 + y**2 < 1)", box)), [0.1])
    circle = flows.solve(named_case("ball2", epsilon=[0], methods=["flow"])).solutions[0].boundary
    circle = circle.moved(0.99999 * circle.points / np.linalg.norm(circle.points, axis=1, keepdims=True))
    _, fields = frame(Solution(method, 0.1 * (method != "bayes"), "ok", circle, error_estimate=1e-5), case)
    assert fields["mean_curvature"] == pytest.approx(1, abs=0.01)
    assert method != "bayes" or not fields["V0"].any()


def test_a_set_that_was_not_solved_and_the_tails_get_no_law(frame):
    case = named_case("tilted2", epsilon=[0.2], methods=["perimeter"])
    row = flows.solve(case).solutions[1]
    own, fields = mesh_shape(row.boundary).mean_curvature, frame(row, case)[1]
    tails = fields["rho"] < 1e-3 * fields["rho"].max()
    assert tails.any() and fields["mean_curvature"][tails] == pytest.approx(own[tails], abs=1e-12)
    unsolved = replace(row, status="not converged: the boundary did not come to rest", error_estimate=None)
    assert frame(unsolved, case)[1]["mean_curvature"] == pytest.approx(own, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "extension", "accuracy"),
    [("bean2", "ratio", 2e-3), ("bean2", "literal", 2e-3), ("peanut3", "ratio", 2e-2)],
)
def test_a_flows_curvature_follows_from_its_speed(frame, name, extension, accuracy):
    case = named_case(name, epsilon=[0.05], methods=["flow"], extension=extension)
    row = flows.solve(case).solutions[1]
    points, fields = frame(row, case)
    curvature = exact_shape(points, reference(name, "flow" if extension == "ratio" else "flow, literal", 0.05))[1]
    assert np.abs(fields["mean_curvature"] - curvature).max() < accuracy


def test_a_circle_under_curvature_flow_has_the_speed_of_its_radius(frame):
    case = flows.Case(None, [1e6], start=sphere(2, 2e3), tolerance=0.2)
    _, fields = frame(flows.solve(case).solutions[1], case)
    assert fields["V0"] == pytest.approx(-1 / np.sqrt(2e3**2 - 2 * 1e6), rel=2e-3)
