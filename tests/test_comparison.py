"""The errors of distances, the check of V₀ and the observed orders, against balls whose radii come from SciPy."""

import csv
import json
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.stats import chi2
from shapes import gaussians, level_set, named_case, pair

import flows
from flows.commands.terminal import print_closing
from flows.geometry.extremes import largest
from flows.orders import observed_orders
from flows.output.charts import distance_charts
from flows.results import Distance, Result, Solution

BUDGETS = [0.0016, 0.00625, 0.025, 0.05, 0.1]


class Ball:
    """N(0, 4I) against N(0, I), with equal priors."""

    def __init__(self, d):
        self.d, self.classes = d, pair(gaussians((1, np.zeros(d), 2)), gaussians((1, np.zeros(d), 1)))
        self.bayes = np.sqrt(8 / 3 * d * np.log(2))

    def f(self, r):
        return np.exp(-(r**2) / 8) / 2**self.d, np.exp(-(r**2) / 2)

    def weighted_curvature(self, r):
        f0, f1 = self.f(r)
        return (self.d - 1) / r - r * (f0 / 4 + f1) / (f0 + f1)

    def speed(self, r):
        return -self.weighted_curvature(r) / (3 / 8 * r)

    def radius(self, method, e):
        if method == "flow":
            return solve_ivp(lambda _, r: self.speed(r), (0, e), [self.bayes], rtol=1e-13, atol=1e-14).y[0, -1]
        laws = {
            "perimeter": lambda r: np.diff(self.f(r))[0] / sum(self.f(r)) - e * self.weighted_curvature(r),
            "adversarial": lambda r: self.f(r + e)[0] * ((r + e) / (r - e)) ** (self.d - 1) - self.f(r - e)[1],
        }
        return brentq(laws[method], self.bayes - 0.5, self.bayes + 0.5, xtol=1e-15)

    def mass(self, r):
        return (chi2.cdf(r**2 / 4, self.d) + chi2.cdf(r**2, self.d)) / 2


@pytest.mark.parametrize("d", [1, 2, 3])
def test_each_error_covers_the_truth_and_the_orders_are_those_of_the_theory(d):
    ball = Ball(d)
    result = flows.solve(flows.Case(ball.classes, BUDGETS))
    assert len(result.distances) == 15 and len(result.velocities) == 10
    for apart in result.distances:
        radii = np.array([ball.radius(method, apart.epsilon) for method in (apart.first, apart.second)])
        assert abs(apart.hausdorff - np.ptp(radii)) <= apart.hausdorff_error <= 2 * result.tolerance
        assert abs(apart.mass - np.ptp(ball.mass(radii))) <= apart.mass_error <= result.tolerance + 0.01 * apart.mass
    for check in result.velocities:
        exact = abs((ball.radius(check.method, check.epsilon) - ball.bayes) / check.epsilon - ball.speed(ball.bayes))
        assert abs(check.difference - exact) <= check.error <= result.tolerance / check.epsilon + exact / 500
        assert check.largest_speed == pytest.approx(ball.speed(ball.bayes), rel=1e-5)
    seen = [order for order in result.orders if order.order is not None]
    assert len(result.orders) == 8 and {order.quantity for order in seen} == {"hausdorff", "mass", "velocity"}
    for order in seen:
        assert order.order == pytest.approx(1 if order.quantity == "velocity" else 2, abs=0.05 + order.error / 2)
    if d == 3:  # the distances from the flow flatten, and a fit through all points would show that
        distances = [apart.hausdorff for apart in result.distances if apart.second == "perimeter"]
        assert np.polyfit(np.log(BUDGETS), np.log(distances), 1)[0] < 1.5


def test_the_velocity_check_follows_the_endpoints_of_the_published_example():
    classes = named_case("line1").classes
    (check,) = flows.solve(flows.Case(classes, [0.1], ["adversarial"])).velocities
    bayes, moved = np.array([-2.5709172435, 1.2375839101]), np.array([-2.8332092276, 1.3133925338])
    # Where f₀ = f₁, db/dε = −(f₀′ + f₁′)/(f₀′ − f₁′), with f₀′/f₀ = (2 − x)/4 and f₁′/f₁ = −x.
    speeds = -((2 - bayes) / 4 - bayes) / ((2 - bayes) / 4 + bayes)
    assert check.difference == pytest.approx(np.abs((moved - bayes) * [-1, 1] / 0.1 - speeds).max(), abs=1e-8)


def test_there_is_no_velocity_check_at_a_jump_or_for_an_empty_set():
    steps = pair(flows.Formula("1 + (x > 0) + x / 9", [[-1, 1]]), flows.Formula("1 + (x < 0)", [[-1, 1]]))
    assert not flows.solve(flows.Case(steps, [0.1], ["perimeter"])).velocities
    checks = flows.solve(named_case("jump1", epsilon=[0, 0.1, 0.3], methods=["adversarial"])).velocities
    assert [(check.epsilon, check.difference) for check in checks] == [(0.1, pytest.approx(0, abs=1e-9))]


def power_law(power, floor, noise, budgets):
    values = [e**power + floor * share for e, share in zip(budgets, noise, strict=True)]
    return Result(
        distances=[Distance(e, "flow", "perimeter", abs(v), 0.0, floor) for e, v in zip(budgets, values, strict=True)]
    )


@given(st.floats(1, 3), st.floats(-12, -4), st.lists(st.floats(-0.5, 0.5), min_size=12, max_size=12))
def test_a_floor_moves_the_order_by_less_than_its_error(power, log_floor, noise):
    order = observed_orders(power_law(power, 10**log_floor, noise, 0.5 ** np.arange(12)))[0]
    assert abs(order.order - power) <= order.error + 1e-9


def test_rows_that_are_not_ok_give_no_order():
    result = power_law(2, 1e-6, [0, 0], [0.1, 0.2])
    assert observed_orders(result)[0].order == pytest.approx(2)
    order = observed_orders(replace(result, solutions=[Solution("flow", 0.2, "ill-posed: it stopped")]))[0]
    assert (order.order, order.points) == (None, 1)


def test_a_chart_has_the_floor_and_the_slope_and_hollow_marks_below_the_floor():
    (chart,) = distance_charts(power_law(2, 1e-3, [0.5] * 3, [0.001, 0.01, 0.1]))
    distances, floor, _, slope = chart.series
    assert [counts for _, _, counts in distances.points] == [False, False, True]
    assert [value for _, value, _ in floor.points] == [1e-3] * 3
    (x0, y0, _), (x1, y1, _) = slope.points
    assert np.log(y1 / y0) / np.log(x1 / x0) == pytest.approx(2)


def test_the_comparison_is_printed_and_stored_and_the_report_keeps_far_endpoints(tmp_path, capsys):
    result = flows.solve(named_case("line1", epsilon=[0.001, 0.002, 1]), tmp_path)
    loaded = flows.load_result(tmp_path)
    assert (loaded.distances, loaded.velocities, loaded.orders) == (result.distances, result.velocities, result.orders)
    for name in ("distances", "velocities", "orders"):
        rows = list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        assert rows == [{key: str(value) for key, value in vars(item).items()} for item in getattr(result, name)]
    print_closing(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"flow – perimeter +2\.00 ± 0\.00", capsys.readouterr().out) and "2.00 ± 0.00" in page

    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    ((low, high),), row = data["window"], data["rows"][-1]
    ends = low + (high - low) * np.frombuffer(b64decode(row["points"]), "<f4")
    interval = ends[np.frombuffer(b64decode(row["cells"]), "<u2")]
    assert low > -5 and interval == pytest.approx([-5.3265763226, 2.3595559869], abs=1e-5)


@pytest.mark.parametrize("d", [2, 3])
def test_a_maximum_is_found_between_the_nodes_and_at_the_edge_of_a_part(d):
    plane = level_set(lambda x: 0.1 - x[:, -1], d, 5).quadratic()
    centre = np.array([0.123, 0.456, 0.1])[-d:]

    def away(x):
        return np.linalg.norm(x - centre, axis=1)

    assert largest(plane, lambda x: (np.cos(away(x)), away(x) >= 0), 1e-7) == pytest.approx(1, abs=1e-7)
    assert largest(plane, lambda x: (x[:, 0], away(x) <= 1), 1e-5) == pytest.approx(centre[0] + 1, abs=1e-4)
    assert largest(plane, lambda x: (x[:, 0], away(x) < 0), 1e-5) == -np.inf


def test_the_errors_cover_a_finer_run_where_the_distance_is_largest_at_the_edge_of_the_promise():
    classes = pair(gaussians((1, [0, 0], [[1, 0.3], [0.3, 0.5]])), gaussians((1, [1.5, 0.5], [[0.6, 0], [0, 0.9]])))
    coarse, fine = (flows.solve(flows.Case(classes, [0.15], tolerance=tolerance)) for tolerance in (1e-4, 3e-6))
    for rough, exact in zip(coarse.distances, fine.distances, strict=True):
        assert abs(rough.hausdorff - exact.hausdorff) <= rough.hausdorff_error < rough.hausdorff / 10
    for rough, exact in zip(coarse.velocities, fine.velocities, strict=True):
        assert abs(rough.difference - exact.difference) <= rough.error < rough.difference / 10


def test_the_mesh_of_a_crossing_does_not_decide_the_check_of_v0():
    """V₀ is 0 on both axes of `xor2`, so the difference is the width by which the minimiser opens their crossing."""
    result = flows.solve(named_case("xor2", epsilon=[0.02], methods=["perimeter"]))
    (check,) = result.velocities
    opening = np.linalg.norm(result.solution("perimeter", 0.02).boundary.points, axis=1).min()
    assert check.largest_speed < 0.1 * check.difference
    assert check.difference == pytest.approx(opening / 0.02, rel=0.1)
