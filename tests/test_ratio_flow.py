"""The V₀ flow with the ratio extension, through critical points and changes of topology."""

import numpy as np
import pytest
import pyvista
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from shapes import ROOT, dense_points, gaussians, level_set, named_case, pair

import flows
from flows.geometry.curving import centred, faired
from flows.geometry.locator import encloses
from flows.geometry.remesh import remeshed
from flows.methods.gauge import Gauge
from flows.methods.mending import mended
from flows.methods.setting import Setting


def meridian_flow(classes, radii, x, end):
    """A surface of revolution about the x axis, as a graph r(x) with flat ends, by differences and a stiff solver."""
    step = x[1] - x[0]

    def rate(_, r):
        padded = np.r_[r[1], r, r[-2]]
        slope, bend = (padded[2:] - padded[:-2]) / (2 * step), np.diff(padded, 2) / step**2
        stretch = np.hypot(1, slope)
        at = classes.sample(np.column_stack([x, r, 0 * r]))
        drift = (at.grad_log_rho[:, 1] - slope * at.grad_log_rho[:, 0]) / stretch
        return (
            -stretch * (1 / (r * stretch) - bend / stretch**3 + drift) / (np.linalg.norm(at.grad_log_ratio, axis=1) / 2)
        )

    def pinched(_, r):
        return r.min() - 0.01

    pinched.terminal = True
    return solve_ivp(
        rate, (0, end), np.array(radii), "LSODA", events=pinched, dense_output=True, rtol=1e-7, lband=1, uband=1
    )


def test_a_neck_pinches_when_a_surface_of_revolution_says(tmp_path):
    bar = (0.006, [0, 0, 0], np.diag([1, 0.15, 0.15]) ** 2)
    classes = pair(gaussians((1, [0, 0, 0], 2)), gaussians((0.5, [-2.6, 0, 0], 0.5), bar, (0.5, [2.6, 0, 0], 0.5)))
    before, after = 0.01, 0.1
    result = flows.solve(flows.Case(classes, [before, after], ["flow"]), tmp_path)
    assert [(row.status, row.components) for row in result.solutions] == [("ok", 1), ("ok", 1), ("ok", 2)]
    x = np.linspace(-2.6, 2.6, 1001)
    radii = [brentq(lambda r, a=a: classes.log_ratio(np.array([[a, r, 0]]))[0], 0, 3) for a in x]
    exact = meridian_flow(classes, radii, x, after)
    pinches = [event for event in result.events if event.kind == "a neck pinches"]
    assert pinches[0].epsilon == pytest.approx(exact.t[-1], abs=result.tolerance / 5)
    assert np.abs(pinches[0].place) == pytest.approx([abs(x[exact.y[:, -1].argmin()]), 0, 0], abs=0.1)
    points = dense_points(result.solution("flow", before).boundary)
    neck = points[np.abs(points[:, 0]) < 0.6]
    expected = np.interp(neck[:, 0], x, exact.sol(before))
    assert np.hypot(*neck[:, 1:].T) == pytest.approx(expected, abs=result.tolerance)
    frames = [pyvista.read(tmp_path / "frames" / f"flow_{epsilon}.vtu") for epsilon in (before, after)]
    assert [len(frame.split_bodies()) for frame in frames] == [1, 2]


def test_a_curve_sweeps_over_a_critical_point():
    # log(f₁/f₀) has its only maximum at the point below, which the set holds at first and then leaves behind.
    classes, critical = pair(gaussians((1, [0, 0], 1)), gaussians((1, [1, 0], 0.8)), 0.7), np.array([[25 / 9, 0]])
    case = flows.Case(classes, [0.5], ["flow"])
    result = flows.solve(case)
    assert [(row.status, bool(encloses(row.boundary, critical)[0])) for row in result.solutions] == [
        ("ok", True),
        ("ok", False),
    ]


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_ball_collapses_onto_a_critical_point(dimension):
    classes = pair(
        gaussians((1, [0] * dimension, 2)), gaussians((1, [0] * dimension, 1)), 0.77 if dimension == 2 else 0.85
    )
    result = flows.solve(flows.Case(classes, [1.0], ["flow"]))

    def slowness(r, _):
        at = classes.sample(r * np.eye(dimension)[:1])
        return -(3 * r / 8) / ((dimension - 1) / r + at.grad_log_rho[0, 0])

    life = solve_ivp(slowness, (np.linalg.norm(result.solutions[0].boundary.points[0]), 1e-6), [0.0], rtol=1e-9).y[
        0, -1
    ]
    (event,) = result.events
    assert (result.solutions[1].status, result.solutions[1].components) == ("ok", 0)
    assert event.kind == "a component vanishes" and event.epsilon == pytest.approx(life, abs=result.tolerance)


def test_a_flow_that_goes_extinct_finishes_its_folder(tmp_path):
    flows.solve(named_case("disc2", methods=["flow"], epsilon=[0.4]), tmp_path)
    row = flows.load_result(tmp_path).solution("flow", 0.4)
    assert row.status == "ok" and row.boundary.is_empty and len(row.speed) == 0


def test_a_circle_is_right_or_says_that_it_has_left_the_data():
    # The narrow component makes a speck, whose vanishing must not excuse the circle.
    classes = pair(gaussians((0.997, [0, 0], 2), (0.003, [0, 0], 0.055)), gaussians((1, [0, 0], 1)))
    bayes, *rows, far = flows.solve(flows.Case(classes, [6, 9, 20], ["flow"])).solutions

    def speed(_, r):
        return -(1 / r + classes.sample(np.array([[r[0], 0]])).grad_log_rho[0, 0]) / (3 * r / 8)

    start = np.linalg.norm(bayes.boundary.points, axis=1).max()
    for row, radius in zip(rows, solve_ivp(speed, (0, 9), [start], t_eval=[6, 9], rtol=1e-10).y[0], strict=True):
        assert row.status == "ok" and np.linalg.norm(row.boundary.points, axis=1) == pytest.approx(radius, abs=1.5e-4)
    assert far.status.endswith("moved out into the tails of the data")


def test_equal_densities_give_no_speed():
    same, circle = gaussians((1, [0, 0], 1)), flows.read_boundary(ROOT / "meshes" / "circle.obj")
    row = flows.solve(flows.Case(pair(same, same), [0.1], ["flow"], start=circle)).solution("flow", 0.1)
    assert row.status.startswith("undefined: f₁/f₀ is constant")


def test_necks_that_are_cut_together_make_an_event_each():
    def hourglasses(x):
        along, across = np.abs(x[:, 0]) - 0.9, np.hypot(x[:, 1], x[:, 2])
        return np.minimum(0.1 + along**2 - across, np.minimum(1.7 - np.abs(x[:, 0]), 0.5 - across))

    rough = level_set(hourglasses, 3, cells=60)
    surface = centred(faired(remeshed(rough, np.full(len(rough.points), 0.06))))
    domain = Setting.of(flows.Case(None, [1], start=surface)).domain

    class Blunt(Gauge):
        def thinnest(self, points):
            return np.where(np.abs(np.abs(points[:, 0]) - 0.9) < 0.15, 0.12, 0.01)

    cut, changes = mended(surface, Blunt(domain, 3e-3, flowing=True))
    assert cut.component_count == 3 and {change.kind for change in changes} == {"a neck pinches"}
    assert sorted(change.place[0] for change in changes) == pytest.approx([-0.9, 0.9], abs=0.2)
