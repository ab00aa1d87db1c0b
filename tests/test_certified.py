"""Minimisers with small risks, uniform densities and thin spikes get their right values, and a bound that shows it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from shapes import ROOT, gaussians, named_case, pair, reference

import flows
from flows.band.bundle import Bundle
from flows.densities.boxed import BoxedDensity
from flows.geometry.boundary import Boundary
from flows.geometry.locator import encloses
from flows.geometry.strata import DEVIATIONS, sampled_means
from flows.methods.minimisers import value
from flows.methods.ray_bound import gain_over_bayes
from flows.methods.setting import Setting

sys.path.insert(0, str(ROOT / "scripts"))
from sweep_lines import faults, random_problem
from sweep_mixtures import random_classes


def given(name, **changes):
    return replace(flows.load_case(ROOT / "tests" / "inputs" / f"{name}.toml"), **changes)


def assert_right(row, least, within, gap=2e-3):
    assert (row.status, row.certified) == ("ok", True)
    assert value(row) == pytest.approx(least, abs=within)
    assert (1 - gap) * value(row) - 1e-7 <= row.lower_bound <= least + within / 10


def labels(row, *places):
    return encloses(row.boundary, np.array(places, dtype=float)).tolist()


@pytest.fixture
def without_rays(monkeypatch):
    monkeypatch.setattr("flows.methods.closing.Closing._try_normals", lambda *_: -1.0)


@pytest.fixture
def without_lattice(monkeypatch):
    monkeypatch.setattr("flows.methods.closing.Closing._consult_lattice", lambda *_: None)


@pytest.mark.parametrize(("name", "least", "gap"), [("strip2", 0.0039495, 2e-3), ("strip3", 0.0116859, 1e-2)])
def test_a_light_strip_is_found(name, least, gap):
    row = flows.solve(given(name)).solutions[1]
    assert_right(row, least, 1e-6, gap)
    across = [0] * (row.boundary.dimension - 1)
    assert labels(row, [-1.5, *across], [-0.35, *across], [0.4, *across], [3.5, *across]) == [False, True, False, True]


def test_a_rare_cluster_is_kept():
    row = flows.solve(given("rare")).solutions[1]
    assert_right(row, 0.00098828, 1e-7)
    assert labels(row, [2.5, 0], [6.8, 0]) == [False, True]


def test_squares_apart_are_parted_by_the_line_between_them():
    result = flows.solve(given("squares_apart"))
    row = result.solutions[1]
    assert_right(row, 0, 1e-12)
    assert row.boundary.points[:, 0] == pytest.approx(1.1, abs=0.01)


def test_squares_that_overlap():
    result = flows.solve(given("squares_overlap"))
    for method, epsilon, least in [
        ("perimeter", 0.05, 0.14),
        ("perimeter", 0.2, 0.2),
        ("adversarial", 0.05, 0.16),
        ("adversarial", 0.2, 0.28),
    ]:
        assert_right(result.solution(method, epsilon), least, 2e-5)


def test_a_disc_within_a_disc():
    result = flows.solve(given("discs"))
    assert_right(row := result.solutions[1], 0.32, 3e-5)
    assert np.hypot(*row.boundary.points.T) == pytest.approx(1.3, abs=result.tolerance)


def test_a_disc_within_a_ring_that_keeps_clear_of_it():
    """The boundary runs where there is no mass, ε from the disc, and (N) cannot place it."""
    ring, disc = (flows.Formula(text, [[-3, 3]] * 2) for text in ("1.44 < x**2 + y**2 < 4", "x**2 + y**2 < 1"))
    bayes, row = flows.solve(flows.Case(pair(ring, disc), [0.2], ["adversarial"])).solutions
    least = (1.4**2 - 1.2**2) / (4 - 1.2**2) / 2
    assert bayes.status == "ok" and bayes.risk < 1e-7
    assert row.certified and row.lower_bound < least <= row.adversarial_risk + 1e-7


def test_thin_spikes():
    row = flows.solve(given("thin_spikes")).solutions[1]
    assert (row.status, row.certified) == ("ok", True) and 0.013168 <= row.lower_bound < row.objective <= 0.013340


@pytest.mark.parametrize("seed", range(8))
def test_a_line_times_a_gaussian_has_the_answer_of_the_line(seed):
    line, case = random_problem(2, seed)
    bayes, *rows = flows.solve(case).solutions
    for row in rows:
        assert row.certified and not list(faults(line, row, 2e-3))
        assert row.lower_bound >= bayes.risk - 1e-7


def test_the_exact_answer_of_the_line():
    line, _ = random_problem(2, 0)
    line = replace(line, priors=(0.5, 0.5), components=(np.array([[1.0, -1, 1]]), np.array([[1.0, 1, 1]])))
    assert line.least("adversarial", 0.3) == pytest.approx(ndtr(-0.7), abs=1e-12)
    assert line.least("adversarial", 1.2) == pytest.approx(0.5, abs=1e-12)
    assert line.least("perimeter", 0.3) == pytest.approx(ndtr(-1) + 0.3 * np.exp(-0.5) / np.sqrt(2 * np.pi), abs=1e-12)


@pytest.mark.parametrize("name", ["ball2", "bean2"])
def test_a_narrow_gap_is_reached_on_request(name):
    result = flows.solve(named_case(name, methods=["perimeter", "adversarial"], epsilon=[0.025, 0.1], gap=1e-5))
    for row in result.solutions[1:]:
        least = reference(name, row.method, row.epsilon)[
            "objective" if row.method == "perimeter" else "adversarial_risk"
        ]
        assert_right(row, least, 3e-7, 1e-5)


def test_the_dual_fields_alone_reach_a_narrower_gap(without_rays, without_lattice):
    result = flows.solve(named_case("bean2", methods=["perimeter", "adversarial"], epsilon=[0.1], gap=1e-4))
    assert_right(result.solutions[1], reference("bean2", "perimeter", 0.1)["objective"], 3e-7, 1e-4)
    assert_right(result.solutions[2], reference("bean2", "adversarial", 0.1)["adversarial_risk"], 3e-7, 1e-4)


def test_the_field_of_adversarial_training_certifies_a_large_budget(without_rays, without_lattice):
    classes = pair(gaussians((1, [-1, 0], 1)), gaussians((1, [1, 0], 1)))
    assert_right(flows.solve(flows.Case(classes, [0.7], ["adversarial"])).solutions[1], ndtr(-0.3), 1e-6)
    assert flows.solve(flows.Case(random_classes(2, 6), [0.5], ["adversarial"])).solutions[1].certified


@pytest.mark.parametrize("method", ["perimeter", "adversarial"])
def test_the_gap_shows_where_a_set_is_wrong(monkeypatch, without_rays, without_lattice, method):
    """With no contour to start from, the search knows only the constant classifiers."""
    monkeypatch.setattr("flows.methods.proposals._contours", lambda _: [])
    monkeypatch.setattr("flows.methods.search.Search.try_rival", lambda *_: None)
    row = flows.solve(named_case("ball2", methods=[method], epsilon=[0.1])).solutions[1]
    assert_right(
        row, reference("ball2", method, 0.1)["objective" if method == "perimeter" else "adversarial_risk"], 1e-6
    )


def test_a_row_takes_a_better_set_from_another_row(monkeypatch):
    """Its own search is made to end with the empty set, which a wide gap lets pass."""
    monkeypatch.setattr("flows.methods.proposals._contours", lambda _: [])
    result = flows.solve(named_case("ball2", methods=["perimeter", "adversarial"], epsilon=[0.05, 0.1], gap=0.9))
    for row in result.solutions[1:]:
        least = reference("ball2", row.method, row.epsilon)
        assert_right(row, least["objective" if row.method == "perimeter" else "adversarial_risk"], 1e-6, 0.9)


@pytest.mark.parametrize("seed", range(3))
def test_the_normals_of_any_curve_give_a_lower_bound(seed):
    random, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 60, endpoint=False)
    setting = Setting.of(case := named_case("bean2"))
    radii = random.uniform(0.5, 1.5) * (1 + 0.3 * np.cos(random.integers(2, 5) * angles + random.uniform(0, 6)))
    points = random.normal(0, 0.3, 2) + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    cells = (2 * np.arange(30)[:, None] + [0, 2, 1]) % 60
    curve, epsilon = Boundary(points, cells, setting.domain.box, False), 0.1 / setting.scale
    bayes = flows.solve(replace(case, methods=["perimeter"], epsilon=[0.0])).solutions[0].risk
    for method, key, terms in (
        ("perimeter", "objective", (0, epsilon)),
        ("adversarial", "adversarial_risk", (epsilon, 0)),
    ):
        most = reference("bean2", method, 0.1)[key] - bayes
        assert most / 3 < gain_over_bayes(setting.domain, curve, *terms, most, 1e-4) < most


def test_rays_end_in_the_middle_of_a_strip_that_is_thinner_than_its_cells():
    heights, cells = np.linspace(-4, 4, 9), 2 * np.arange(4)[:, None] + [0, 2, 1]
    points = np.concatenate([np.column_stack([np.full(9, x), np.sign(x) * heights]) for x in (0.1, -0.1)])
    strip = Boundary(points, np.concatenate([cells, 9 + cells]), np.array([[-4.0, 4.0]] * 2), False)
    ends = Bundle.of(strip, np.arange(8), np.full((8, 1), 0.3)).ends
    assert (ends[:, 0] >= -0.1).all() and ends == pytest.approx(np.tile([-0.1, 3.9], (8, 1)), abs=5e-3)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_stratified_means_are_unbiased_and_converge_fast(dimension):
    def square(_, weights):
        return weights[..., -1].reshape(1, -1) ** 2

    allowances = []
    for divisions in (2, 8):
        means, variances = sampled_means(square, np.full(200, divisions), dimension, np.random.default_rng(0), 4096)
        allowances.append(DEVIATIONS * np.sqrt(variances.sum()) / 200)
        assert means.mean() == pytest.approx(2 / (dimension + 1) / (dimension + 2), abs=allowances[-1])
    assert allowances[0] / allowances[1] == pytest.approx(4 ** (2 + dimension / 2), rel=0.25)


@pytest.mark.parametrize("name", ["line1", "ball2"])
def test_a_huge_budget_gives_a_constant_classifier(name):
    for row in flows.solve(named_case(name, methods=["perimeter", "adversarial"], epsilon=[1e300])).solutions[1:]:
        assert_right(row, 0.5, 1e-12)


def hidden_peak():
    """No point of the density's survey is near enough to the narrow peak to see it."""

    def log_density(points):
        wide, narrow = (points**2).sum(axis=1) / 2, ((points - [2.53, 1.21]) ** 2).sum(axis=1) / (2 * 0.03**2)
        return np.logaddexp(np.log(0.8) - wide, np.log(0.2 / 0.03**2) - narrow)

    return pair(flows.CallableDensity(log_density, [[-50, 50]] * 2), gaussians((1, [0, 0], 2)))


def test_a_peak_that_the_quadrature_comes_across_becomes_a_landmark():
    row = flows.solve(flows.Case(hidden_peak(), [0.0], ["flow"])).solutions[0]
    assert row.status == "ok" and row.risk == pytest.approx(0.24584, abs=1e-5)


def test_a_peak_that_only_a_minimiser_finds_is_fed_back(monkeypatch, tmp_path):
    monkeypatch.setattr("flows.densities.peaks.SURPRISE", np.inf)
    flows.solve(flows.Case(hidden_peak(), [0.0, 0.02], ["perimeter"]), tmp_path)
    bayes, at_zero, row = flows.load_result(tmp_path).solutions
    assert bayes.status == at_zero.status == row.status == "ok" and row.components == 2
    assert bayes.risk == at_zero.risk == pytest.approx(0.24584, abs=1e-5)


def test_a_contradiction_that_stays_taints_the_bayes_row_and_the_flow(monkeypatch):
    monkeypatch.setattr("flows.densities.peaks.SURPRISE", np.inf)
    monkeypatch.setattr(BoxedDensity, "informed", lambda self, _: self)
    bayes, flow, row = flows.solve(flows.Case(hidden_peak(), [0.02], ["flow", "perimeter"])).solutions
    assert bayes.status == flow.status == "not optimal: the set of perimeter at ε = 0.02 has less risk"
    assert row.status == "ok" and 0.2458 < row.lower_bound < row.objective < 0.253


def test_a_gap_that_stays_open_is_not_certified(monkeypatch):
    monkeypatch.setattr("flows.schedule.MOST_EFFORT", {2: 0})
    row = flows.solve(named_case("xor2", methods=["perimeter"], epsilon=[0.1], gap=1e-6)).solutions[1]
    assert row.status.startswith("not certified") and row.certified is False
    assert 1e-6 < 1 - row.lower_bound / row.objective < 2e-3


def test_a_minimiser_with_a_short_reach_is_not_smooth_but_certified():
    row = flows.solve(flows.Case(random_classes(2, 8), [0.5], ["adversarial"])).solutions[1]
    assert row.status.startswith("not smooth") and row.certified


def test_a_boundary_that_does_not_rest_is_not_converged(monkeypatch):
    monkeypatch.setattr("flows.methods.stationary.relaxed", lambda motion, **_: (motion.base, False))
    monkeypatch.setattr("flows.schedule.MOST_EFFORT", {2: 0})
    row = flows.solve(named_case("ball2", methods=["perimeter"], epsilon=[0.1])).solutions[1]
    assert row.status.startswith("not converged") and row.error_estimate is None
    assert row.lower_bound < reference("ball2", "perimeter", 0.1)["objective"] < row.objective


def test_a_density_with_hidden_steps_is_unresolved():
    comb = flows.CallableDensity(lambda x: np.log(1 + 5 * (np.abs(37 * x[:, 0] % 1 - 0.31234) < 1e-3)), [[-1, 1]])
    rows = flows.solve(flows.Case(pair(comb, gaussians((1, [0], 1))), [0.1], ["perimeter"])).solutions
    assert all(row.status.startswith("unresolved density") for row in rows)


ON_RANKS = f"""
import sys
sys.path.insert(0, {str(ROOT / "scripts")!r})
import flows, flows.methods.proposals, flows.methods.search
from flows.fem.huber.linear import PETSc
from flows.methods.closing import Closing
from flows.parallel import WORLD
from sweep_mixtures import random_classes

# Only the field for (AT) and its gap are left to find the set and to certify it.
Closing._consult_rays = Closing._consult_lattice = lambda *_: None
flows.methods.proposals._contours = lambda _: []
flows.methods.search.Search.try_rival = lambda *_: None
case = flows.Case(random_classes(2, 6), [0.3], ["adversarial"])
row = flows.solve(case).solutions[1]
assert row.status == "ok" and abs(row.adversarial_risk - 0.107161) < 1e-6, row


class FailsAfterwards(PETSc.KSP):
    def solve(self, *vectors):
        super().solve(*vectors)
        if WORLD.rank == 1:
            raise PETSc.Error(71)


PETSc.KSP = FailsAfterwards
assert flows.solve(case).solutions[1].status.startswith("failed: A linear solve")
"""


def test_three_ranks_share_the_field_and_a_failure_on_one():
    command = ["mpirun", "-n", "3", sys.executable, "-m", "mpi4py", "-c", ON_RANKS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
