"""Changes of topology, walls, tails and awkward densities."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from shapes import ROOT, dense_points, enclosed_volume, gaussians, level_set, named_case, pair, promised_points

import flows
from flows.geometry.locator import nearest, self_intersections
from flows.geometry.remesh import euler_characteristic

SQUARE = [[-1, 1], [-1, 1]]


def classical_flow(name, times, **options):
    return flows.solve(flows.Case(None, times, start=flows.read_boundary(ROOT / "meshes" / name), **options))


def test_a_sphere_shrinks_and_vanishes():
    result = classical_flow("sphere.obj", [0.1, 0.2, 0.3])
    for time in (0.1, 0.2):
        row = result.solution("curvature", time)
        assert row.status == "ok"
        assert np.linalg.norm(dense_points(row.boundary), axis=1) == pytest.approx(np.sqrt(1 - 4 * time), abs=4e-3)
    assert result.solution("curvature", 0.3).components == 0
    (event,) = result.events
    assert event.kind == "a component vanishes" and event.epsilon == pytest.approx(0.25, abs=1e-3)


def test_a_non_convex_curve_loses_area_at_the_rate_two_pi():
    start, *rows = classical_flow("flower.obj", [0.02, 0.1, 0.3]).solutions
    for row in rows:
        assert row.status == "ok"
        assert enclosed_volume(start.boundary) - enclosed_volume(row.boundary) == pytest.approx(
            2 * np.pi * row.epsilon, abs=2e-3
        )


def test_a_dumbbell_becomes_two_components_and_then_none():
    result = classical_flow("dumbbell.obj", [0.01, 0.1, 0.5])
    assert [(row.status, row.components) for row in result.solutions] == [("ok", 1), ("ok", 1), ("ok", 2), ("ok", 0)]
    assert [event.kind for event in result.events] == ["a neck pinches", *["a component vanishes"] * 2]
    assert np.abs(result.events[0].place).max() < 0.2


@pytest.mark.parametrize("name", ["torus.obj", "spot_low_resolution.obj"])
def test_real_meshes_run_to_extinction(shared_file, name):
    rows = flows.solve(
        flows.Case(None, [0.01, 0.2], start=flows.read_boundary(shared_file(f"meshes/{name}")))
    ).solutions
    assert [(row.status, row.components) for row in rows] == [("ok", 1), ("ok", 1), ("ok", 0)]
    assert np.isfinite(rows[1].boundary.points).all() and rows[1].perimeter < rows[0].perimeter


def test_a_stalk_leaves_its_wall():
    # The two formulas add up to a constant, and the Bayes set is a ball on a stalk that is thinnest at the floor.
    shape = "tanh(8*max(0.5 - sqrt(x**2 + y**2 + (z - 0.1)**2), min(0.3 + 0.15*z - hypot(x, y), -z)))"
    outside, inside = (flows.Formula(f"2 {sign} {shape}", [[-1, 1]] * 3) for sign in "-+")
    odds = 3 * np.exp(inside.log_density(np.full((1, 3), 0.99)) - outside.log_density(np.full((1, 3), 0.99)))[0]
    result = flows.solve(flows.Case(pair(outside, inside, odds / (1 + odds)), [0.025], ["curvature"], tolerance=5e-3))
    before, after = result.solutions
    assert after.status == "ok" and len(before.boundary.rim) > 0 and len(after.boundary.rim) == 0
    (event,) = result.events
    assert event.kind == "a rim meets or leaves a wall" and event.place == pytest.approx([0, 0, -1], abs=0.05)


def test_two_discs_that_meet_in_a_valley_merge():
    wide, narrow = (gaussians((0.5, [-1.5, 0], a), (0.5, [1.2, 0], b)) for a, b in ((0.7, 0.45), (0.5, 0.35)))
    result = flows.solve(flows.Case(pair(wide, narrow), [0.5, 1.2], ["curvature"]))
    _, apart, merged = result.solutions
    outside = "tolerance not met: the boundary has moved out into the tails of the data"  # the valley was its last mass
    assert [(row.status, row.components) for row in result.solutions] == [("ok", 2), ("ok", 2), (outside, 1)]
    (event,) = result.events
    assert event.kind == "two parts merge" and 0.5 < event.epsilon < 1.2 and np.abs(event.place).max() < 0.2
    assert merged.risk == pytest.approx(0.5, abs=1e-5) and merged.perimeter < apart.perimeter / 1000


def test_a_loose_tolerance_does_not_lose_the_shape():
    for row in flows.solve(named_case("ball3", epsilon=[0.1], tolerance=1.0)).solutions:
        assert row.status == "ok" and row.risk == pytest.approx(0.214, abs=2e-3)


def test_features_whose_scales_differ_a_thousandfold():
    classes = pair(*(gaussians((1, [shift, 0], np.diag([1, 1e6]))) for shift in (-1, 1)))
    for row in flows.solve(flows.Case(classes, [0.2], tolerance=1e-3)).solutions:
        assert row.status == "ok" and np.abs(promised_points(classes, row.boundary)[:, 0]).max() <= 1e-3


def test_a_mesh_that_passes_through_itself_is_refused():
    circles = level_set(lambda x: 0.5 - np.hypot(np.abs(x[:, 0]) - 1, x[:, 1]), 2)
    with pytest.raises(flows.InputError, match="passes through itself"):
        flows.solve(flows.Case(None, [0.1], start=circles.moved(circles.points - [0.7, 0] * np.sign(circles.points))))


def test_weighted_curvature_flow_of_a_circle_follows_its_radial_equation():
    case = named_case("ball2", methods=["curvature"], epsilon=[0.3])
    bayes, row = flows.solve(case).solutions

    def speed(_, r):
        wide, narrow = np.exp(-(r**2) / 8) / 4, np.exp(-(r**2) / 2)
        return r * (wide / 4 + narrow) / (wide + narrow) - 1 / r

    radius = solve_ivp(speed, (0, 0.3), [np.linalg.norm(bayes.boundary.points[0])], rtol=1e-10).y[0, -1]
    assert row.status == "ok"
    assert np.linalg.norm(dense_points(row.boundary), axis=1) == pytest.approx(radius, abs=1e-4)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_narrow_gaussian_is_found(dimension):
    axes = np.eye(dimension)
    place = -3.3 * axes[0] + 1.2 * axes[1]
    classes = pair(gaussians((1, 0 * place, 3)), gaussians((0.96, 4 * axes[0], 1.5), (0.04, place, 0.01)))
    for row in flows.solve(flows.Case(classes, [0.02], ["perimeter"])).solutions:
        assert row.status == "ok" and row.components == 2
        assert nearest(row.boundary, place[None]).distances[0] < 0.1


def test_a_stopped_component_does_not_hold_up_the_others():
    calm = ((1, [-12, 0], 2),), ((1, [-12, 0], 1),)
    crossed = ((0.5, [13, -1], 0.7), (0.5, [11, 1], 0.7)), ((0.5, [13, 1], 0.7), (0.5, [11, -1], 0.7))
    classes = pair(*(gaussians(*ball, *xor) for ball, xor in zip(calm, crossed, strict=True)))
    row = flows.solve(flows.Case(classes, [0.1], ["flow"], tolerance=1e-3, extension="literal")).solution("flow", 0.1)
    assert row.status.startswith("ill-posed") and "the others go on" in row.status
    radii = np.linalg.norm(row.boundary.points - [-12, 0], axis=1)
    assert radii[radii < 3] == pytest.approx(2.0233226851, abs=1e-3) and (radii < 3).sum() > 20


@pytest.mark.parametrize(("second", "prior"), [(1.0, 0.5), (0.9, 0.9)], ids=["identical", "wins nowhere"])
def test_a_constant_classifier_is_ok(second, prior):
    classes = pair(gaussians((1, [0, 0], 1)), gaussians((1, [0, 0], second)), prior)
    for row in flows.solve(flows.Case(classes, [0.1])).solutions:
        assert (row.status, row.components) == ("ok", 0) and row.adversarial_risk == pytest.approx(1 - prior)


def test_classes_far_apart_are_split_down_the_middle():
    classes = pair(gaussians((1, [-40, 0], 1)), gaussians((1, [40, 0], 1)))
    for row in flows.solve(flows.Case(classes, [0.5], tolerance=1e-4)).solutions:
        assert row.status == "ok" and row.adversarial_risk < 1e-9
        assert np.abs(promised_points(classes, row.boundary)[:, 0]).max() <= 1e-4


def test_the_walls_do_not_change_the_answer():
    case = named_case("tilted2", epsilon=[0.1], methods=["flow", "perimeter"], tolerance=1e-4)
    wide, narrow = flows.solve(replace(case, tolerance=1e-6)), flows.solve(case)
    for near, far in zip(narrow.solutions, wide.solutions, strict=True):
        assert (np.ptp(far.boundary.box, axis=1) > np.ptp(near.boundary.box, axis=1) + 1).all()
        assert nearest(far.boundary, promised_points(case.classes, near.boundary)).distances.max() <= 1e-4


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_quarter_ball_in_a_corner_behaves_like_the_whole(dimension):
    def radii(low):
        squares = "+".join(f"{name}**2" for name in "xyz"[:dimension])
        box = [[low, 1]] * dimension
        classes = pair(flows.Formula("1", box), flows.Formula(f"exp(-3*({squares}))", box))
        rows = flows.solve(flows.Case(classes, [0.05], ["flow", "perimeter"], tolerance=1e-3)).solutions
        assert all(row.status == "ok" for row in rows)
        return [(np.linalg.norm(row.boundary.points, axis=1), row.objective) for row in rows]

    for (part, part_value), (whole, whole_value) in zip(radii(0), radii(-1), strict=True):
        assert part == pytest.approx(whole.mean(), abs=1e-3) and part_value == pytest.approx(whole_value, abs=1e-4)


def test_a_boundary_on_grid_nodes_has_no_holes():
    classes = pair(flows.Formula("1 + x", SQUARE), flows.Formula("1 - x", SQUARE))
    for row in flows.solve(flows.Case(classes, [0.1])).solutions:
        assert (row.status, row.components) == ("ok", 1) and np.abs(row.boundary.points[:, 0]).max() < 1e-5
        assert row.perimeter == pytest.approx(0.5)
        assert row.adversarial_risk == pytest.approx((1 + row.epsilon) ** 2 / 4, abs=1e-6)


def test_a_bayes_boundary_of_genus_one():
    angles = np.arange(12) * np.pi / 6
    ring = gaussians(*((1, [1.5 * np.cos(a), 1.5 * np.sin(a), 0], 0.4) for a in angles))
    classes = pair(gaussians((1, [0, 0, 0], 1.5)), ring)
    for row in flows.solve(flows.Case(classes, [0.03], ["perimeter"])).solutions:
        assert row.status == "ok" and row.components == 1 and euler_characteristic(row.boundary) == 0
        assert not len(self_intersections(row.boundary))


def test_a_tolerance_out_of_reach_is_never_ok():
    for row in flows.solve(named_case("ball3", epsilon=[0.1], methods=["perimeter"], tolerance=1e-12)).solutions:
        assert row.status.startswith("tolerance not met")


def test_data_that_is_far_wider_than_thick_is_refused():
    classes = pair(*(gaussians((1, [shift, 0, 0], np.diag([1, 1, 1e6]))) for shift in (0, 1)))
    with pytest.raises(flows.InputError, match="standardize"):
        flows.solve(flows.Case(classes, [0.1]))


@pytest.mark.parametrize(
    "features", [["bill_length_mm", "bill_depth_mm"], ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]]
)
def test_penguins_are_certified(shared_file, features):
    table = {"label": "species", "classes": ["Adelie", "Chinstrap"], "features": features}
    case = flows.case_from_table(shared_file("data/penguins.csv"), epsilon=[0.5], methods=["perimeter"], **table)
    bayes, row = flows.solve(case).solutions
    assert bayes.status == row.status == "ok"
    assert row.lower_bound <= row.objective < bayes.risk + 0.5 * bayes.perimeter
