"""Whole runs against answers that were computed without finite elements."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import norm
from shapes import dense_points, distance_to_reference, named_case, pair, promised_points, reference

import flows
from flows.geometry.locator import nearest

VALUES = ("risk", "perimeter", "objective", "adversarial_risk")
LARGEST_GAP = {2: 1e-3, 3: 5e-3}


def check_against_reference(name, result, tolerance, to_original=lambda points: points, scale=1.0, flow="flow"):
    for row in result.solutions:
        entry = reference(name, flow if row.method == "flow" else row.method, round(row.epsilon / scale, 9))
        assert row.status == "ok" and row.error_estimate <= tolerance * scale
        assert distance_to_reference(to_original(dense_points(row.boundary)), entry) <= tolerance
        for key in VALUES:
            assert getattr(row, key) * (scale if key == "perimeter" else 1) == pytest.approx(entry[key], abs=tolerance)
        if row.method in ("perimeter", "adversarial"):
            least = entry["objective" if row.method == "perimeter" else "adversarial_risk"]
            assert 0 <= least - row.lower_bound <= LARGEST_GAP[row.boundary.dimension]


@pytest.mark.parametrize("name", ["ball2", "bean2", "ball3", "peanut3"])
def test_every_method_meets_the_tolerance(name):
    case = named_case(name)
    check_against_reference(name, flows.solve(case), case.tolerance)


@pytest.mark.parametrize("name", ["ball2", "bean2", "ball3", "peanut3"])
def test_the_literal_flow_meets_the_tolerance(name):
    case = named_case(name, methods=["flow"], extension="literal")
    check_against_reference(name, flows.solve(case), case.tolerance, flow="flow, literal")


@pytest.mark.parametrize(("name", "tolerance"), [("bean2", 1e-6), ("ball3", 1e-4)])
def test_a_tighter_tolerance_is_met(name, tolerance):
    check_against_reference(name, flows.solve(named_case(name, tolerance=tolerance, epsilon=[0.1])), tolerance)


@pytest.mark.parametrize(("name", "scale"), [("bean2", 1e3), ("bean2", 1e-3), ("peanut3", 1e-3)])
def test_turning_shifting_and_scaling_change_nothing(name, scale):
    case = named_case(name)
    d = case.dimension
    turn = Rotation.from_rotvec([0, 0, 0.7] if d == 2 else [0.3, -0.5, 0.7]).as_matrix()[:d, :d]
    moved = tuple(
        flows.GaussianMixture(old.weights, 1e4 + scale * old.means @ turn.T, scale**2 * turn @ old.covariances @ turn.T)
        for old in case.classes.densities
    )
    classes = flows.Classes(case.classes.weights, moved)
    result = flows.solve(flows.Case(classes, [0.1 * scale], tolerance=case.tolerance * scale))
    check_against_reference(name, result, case.tolerance, lambda points: (points - 1e4) @ turn / scale, scale)


def test_an_open_boundary_is_the_best_half_plane():
    case = named_case("tilted2", methods=["adversarial"])
    mean, covariance = case.classes.densities[1].moments()
    angles = np.linspace(-1, 0, 200_001)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    for row in flows.solve(case).solutions:
        margins = (normals @ mean - row.epsilon) / np.sqrt(((normals @ covariance) * normals).sum(axis=1))
        assert row.status == "ok"
        assert np.abs(promised_points(case.classes, row.boundary) @ normals[margins.argmax()]).max() <= 1e-3
        assert row.adversarial_risk == pytest.approx(norm.sf(margins.max()), abs=1e-5)
        assert row.method == "bayes" or 0 <= norm.sf(margins.max()) - row.lower_bound <= 1e-3


@pytest.mark.parametrize(("extension", "methods"), [("ratio", None), ("literal", ["flow"])])
def test_each_method_leaves_the_disc_in_its_own_way(extension, methods):
    budgets = [0.05, 0.08, 0.1, 0.2, 0.3, 0.4]
    case = named_case("disc2", epsilon=budgets, methods=methods, locate_jumps=True, extension=extension)
    result = flows.solve(case)
    flow = {"ratio": (np.log(2) / 2, lambda e: 1 - np.exp(2 * e) / 2), "literal": (1 / 4, lambda e: np.sqrt(1 / 4 - e))}
    radii = {
        "bayes": (1, lambda e: 0.5),
        "flow": flow[extension],
        "perimeter": (3 / 32, lambda e: (1 + np.sqrt(1 - 8 * e)) / 4),
        "adversarial": (0.0888253, lambda e: (1 + np.sqrt(1 - 8 * e - 16 * e**2)) / 4),
    }
    for row in result.solutions:
        end, radius = radii[row.method]
        assert row.status == "ok" and row.components == (row.epsilon < end)
        if row.components:
            assert np.linalg.norm(dense_points(row.boundary), axis=1) == pytest.approx(radius(row.epsilon), abs=1e-3)
        else:
            assert row.risk == pytest.approx(1 / 3)
    assert sorted(event.method for event in result.events) == sorted(case.methods)
    for event in result.events:
        assert event.epsilon == pytest.approx(radii[event.method][0], abs=2e-4)


def test_every_method_opens_a_crossing():
    result = flows.solve(named_case("xor2"))
    assert all(row.status == "ok" and row.components == 2 for row in result.solutions[1:])
    (event,) = result.events
    assert (event.method, event.epsilon, event.kind) == ("flow", 0, "a crossing opens")
    assert event.place == pytest.approx([0, 0], abs=1e-6)


def test_a_crossing_opens_like_the_cube_root_of_the_budget():
    # Near the origin μ is proportional to the distance from it, so the flow is self-similar.
    rows = flows.solve(named_case("xor2", methods=["flow"], epsilon=[1e-4, 8e-4])).solutions[1:]
    early, late = (nearest(row.boundary, np.zeros((1, 2))).distances[0] for row in rows)
    assert late / early == pytest.approx(2, abs=0.01)


def test_each_crossing_of_a_chequerboard_is_one_event():
    densities = (flows.Formula(f"2 {sign} sin(4*x)*sin(2*y)", [[-1, 1]] * 2) for sign in "+-")
    result = flows.solve(flows.Case(pair(*densities), [0.002], ["flow"]))
    places = np.array(sorted(event.place.tolist() for event in result.events))
    assert result.solution("flow", 0.002).status == "ok"
    assert places == pytest.approx(np.outer([-1, 0, 1], [np.pi / 4, 0]), abs=1e-6)


def test_a_near_miss_is_no_crossing():
    classes = flows.Classes((0.5001, 0.4999), named_case("xor2").classes.densities)
    result = flows.solve(flows.Case(classes, [0.1], ["flow"]))
    assert result.solution("flow", 0.1).status == "ok" and not result.events


def test_the_literal_flow_names_a_degenerate_crossing():
    for row in flows.solve(named_case("xor2", methods=["flow"], extension="literal")).solutions[1:]:
        assert row.status.startswith("ill-posed") and "(0, 0)" in row.status and row.boundary is None


def test_distances_between_methods_on_a_ball():
    case = named_case("ball2", epsilon=[0.1], methods=["flow", "perimeter"], tolerance=1e-6)
    (distance,) = flows.solve(case).distances
    radii = np.array([reference("ball2", method, 0.1)["cos"][0] for method in case.methods])
    inside = 1 - (np.exp(-(radii**2) / 8) + np.exp(-(radii**2) / 2)) / 2
    assert distance.hausdorff == pytest.approx(np.ptp(radii), abs=2e-6)
    assert distance.mass == pytest.approx(np.ptp(inside), rel=0.01)
