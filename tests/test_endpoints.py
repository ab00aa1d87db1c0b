"""One dimension, against closed forms, published values and brute force."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq, fsolve
from scipy.special import ndtr

from flows import Classes, GaussianMixture, InputError, endpoint_branch, load_case
from flows.endpoints import compare_on_line, measure_on_line, solve_line
from flows.endpoints.intervals import boundary_at, disagreement
from flows.endpoints.line import resolve
from flows.endpoints.minimiser import Objective
from flows.endpoints.search import descents
from flows.geometry.stretch import Stretch
from flows.results import OK, Result, Solution

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

METHODS = ["flow", "curvature", "perimeter", "adversarial"]
BOX = np.array([[-5.0, 5.0]])


def gaussians(first, second, prior=0.5):
    """Each class is a list of (weight, mean, standard deviation)."""
    tables = np.array(first, dtype=float), np.array(second, dtype=float)
    return Classes((prior, 1 - prior), tuple(GaussianMixture(t[:, 0], t[:, 1:2], t[:, 2:, None] ** 2) for t in tables))


@pytest.fixture
def formulas(tmp_path):
    def build(first, second, box, prior=0.5):
        path = tmp_path / "case.toml"
        path.write_text(
            f"epsilon = [0.1]\nbox = [{list(box)}]\n[class0]\nweight = {prior}\nformula = '{first}'\n"
            f"[class1]\nweight = {1 - prior}\nformula = '{second}'\n"
        )
        return load_case(path).classes

    return build


def solve(classes, methods, epsilons, tolerance=1e-8, extension="ratio"):
    solutions, events = solve_line(classes, methods, epsilons, tolerance, extension=extension)
    return Result(solutions, events=events)


def ends(solution):
    return solution.boundary.points[:, 0]


def value(solution):
    return solution.objective if solution.method == "perimeter" else solution.adversarial_risk


def assert_certified(result, gap=1e-10):
    for solution in result.solutions:
        assert solution.status == OK, solution
        if solution.method in ("perimeter", "adversarial"):
            assert 0 <= value(solution) - solution.lower_bound < gap


def close(expected, within=1e-9):
    return pytest.approx(expected, abs=within, rel=0)


def f(classes, label, x):
    """fᵢ and fᵢ′ of a mixture, written out again."""
    mixture = classes.densities[label]
    deviations = np.sqrt(mixture.covariances.ravel())
    z = (np.asarray(x)[..., None] - mixture.means.ravel()) / deviations
    terms = classes.weights[label] * mixture.weights * np.exp(-z * z / 2) / (deviations * np.sqrt(2 * np.pi))
    return terms.sum(axis=-1), -(terms * z / deviations).sum(axis=-1)


def cumulative(classes, label, x):
    mixture = classes.densities[label]
    z = (x[:, None] - mixture.means.ravel()) / np.sqrt(mixture.covariances.ravel())
    return classes.weights[label] * ndtr(z) @ mixture.weights


def random_classes(seed):
    random = np.random.default_rng(seed)
    first, second = (
        np.column_stack([random.uniform(0.1, 1, k), random.uniform(-4, 4, k), np.exp(random.uniform(-2.5, 0.5, k))])
        for k in random.integers(1, 7, 2)
    )
    return gaussians(first, second, random.uniform(0.3, 0.7))


LINE1 = gaussians([(1, 2, 2)], [(1, 0, 1)])
LINE1_TABLE = {
    0.0: (-2.5709172435, 1.2375839101, 0.2266940674),
    0.1: (-2.8332092276, 1.3133925338, 0.2467254349),
    0.5: (-3.9183449881, 1.6808783183, 0.3272529205),
    1.0: (-5.3265763226, 2.3595559869, 0.4193273015),
}


def test_line1():
    result = solve(LINE1, ["adversarial", "perimeter"], list(LINE1_TABLE))
    assert result.solutions[0].method == "bayes"
    assert_certified(result, gap=1e-12)
    branch = endpoint_branch(LINE1, list(LINE1_TABLE))
    assert branch.end is None and branch.loses_optimality is None
    for row, (epsilon, expected) in zip(branch.endpoints, LINE1_TABLE.items(), strict=True):
        solution = result.solution("adversarial", epsilon)
        assert [*ends(solution), solution.adversarial_risk] == close(expected, 1e-10)
        assert row == close(expected[:2])
        assert not solution.boundary.corner_inside


def test_jump1(formulas):
    result = solve(formulas("1 + x", "1 - x", (-1, 1), 1 / 3), ["adversarial", "perimeter"], [0.1, 0.2, 0.25, 0.6])
    assert_certified(result)
    for epsilon in (0.1, 0.2):
        solution = result.solution("adversarial", epsilon)
        assert [*ends(solution), value(solution)] == close([(1 + epsilon) / 3, 2 * (1 + epsilon) ** 2 / 9])
    after = result.solution("adversarial", 0.25)
    assert after.components == 0 and after.boundary.corner_inside and value(after) == close(1 / 3)
    assert {event.kind: event.epsilon for event in result.events if event.method == "adversarial"} == {
        "the minimiser jumps to the whole line": close(1.5**0.5 - 1),
        "the branch stops being optimal": close(1.5**0.5 - 1),
        "the branch ends: the densities jump or vanish": close(0.5, 1e-6),
    }
    # (R′): the endpoint is (1 + ε)/3 and the objective (8 + 16ε − ε²)/36, which reaches 1/3 at 8 − √60.
    assert [event.epsilon for event in result.events if event.method == "perimeter"] == close([8 - 60**0.5])


@pytest.mark.parametrize(("shift", "scale"), [(1e4, 1), (0, 1e3), (0, 1e-3), (1e4, 1e-3)])
def test_units_do_not_matter(shift, scale):
    classes, epsilons = random_classes(3), np.array([0.05, 0.6])
    plain = solve(classes, METHODS, epsilons)
    moved = classes.rescaled(np.array([-shift / scale]), 1 / scale)
    for method in METHODS:
        unit = scale**2 if method == "curvature" else scale
        result = solve(moved, [method], epsilons * unit, 1e-5 * scale)
        for epsilon in epsilons:
            found, expected = result.solution(method, epsilon * unit), plain.solution(method, epsilon)
            assert found.status.split(":")[0] == expected.status.split(":")[0]
            assert (ends(found) - shift) / scale == close(ends(expected), 1e-6)
            assert found.risk == close(expected.risk, 1e-7)
        events = [event for event in plain.events if event.method == method]
        assert [event.kind for event in result.events] == [event.kind for event in events]
        assert [event.epsilon / unit for event in result.events] == close([event.epsilon for event in events], 1e-6)


def best_on_grid(costs_in, costs_out, cut):
    """The least cost of labelling cells in a row, with a cost for each cut."""
    inside = outside = 0.0
    for one, zero, price in zip(costs_in.tolist(), costs_out.tolist(), cut.tolist(), strict=True):
        inside, outside = one + min(inside, outside + price), zero + min(outside, inside + price)
    return min(inside, outside)


def paired_mass(first, second, reach):
    """Greedy matching of two rows of cells at most `reach` cells apart, which is optimal on a line."""
    second, j, total = second.tolist(), 0, 0.0
    for i, left in enumerate(first.tolist()):
        j = max(j, i - reach)
        while left > 0 and j < min(len(second), i + reach + 1):
            taken = min(left, second[j])
            left, second[j], total = left - taken, second[j] - taken, total + taken
            j += second[j] == 0
    return total


@pytest.mark.parametrize("seed", range(20))
def test_minimisers_against_brute_force(seed):
    classes, h = random_classes(seed), 1e-3
    x = np.arange(-16, 16, h)
    mass0, mass1 = (np.diff(cumulative(classes, label, x)).clip(0) for label in (0, 1))
    rho, line = f(classes, 0, x[:-1])[0] + f(classes, 1, x[:-1])[0], resolve(classes)
    for epsilon in (0.02, 0.15, 0.7):
        perimeter, adversarial = Objective(line, weight=epsilon), Objective(line, shift=epsilon)
        risk, length, _ = measure_on_line(classes, perimeter.minimiser(), epsilon)
        assert -1e-12 < best_on_grid(mass0, mass1, epsilon * rho) - (risk + epsilon * length) < 1e-4
        assert 0 <= risk + epsilon * length - perimeter.lower_bound() < 1e-11
        attained = measure_on_line(classes, adversarial.minimiser(), epsilon)[2]
        assert -1e-12 < paired_mass(mass0, mass1, round(2 * epsilon / h)) - attained < 1e-4
        assert 0 <= attained - adversarial.lower_bound() < 1e-11


def random_steps(random):
    """A formula on (0, 4) that is linear or zero on each of four cells, and its values."""
    heights = random.integers(0, 4, (4, 2)) * (random.random((4, 1)) < 0.7)
    heights[random.integers(4)] = 2
    text = "0"
    for k, (left, right) in reversed(list(enumerate(heights))):
        text = f"where(x < {k + 1}, {left} + {right - left} * (x - {k}), {text})"
    share = (np.arange(1000) + 0.5) / 1000
    return text, (heights @ [1 - share, share]).ravel()


@pytest.mark.parametrize("seed", range(5))
def test_discontinuous_densities_against_brute_force(formulas, seed):
    random, h = np.random.default_rng(seed), 1e-3
    (first, mass0), (second, mass1) = random_steps(random), random_steps(random)
    mass0, mass1 = 0.45 * mass0 / mass0.sum(), 0.55 * mass1 / mass1.sum()
    rho = np.minimum(mass0 + mass1, np.r_[0, mass0[:-1] + mass1[:-1]]) / h
    result = solve(formulas(first, second, (0, 4), 0.45), METHODS, [0.03, 0.25, 0.4])
    for solution in result.solutions:
        assert solution.status == OK or (solution.method == "flow" and solution.status.startswith("ill-posed"))
        if solution.method == "perimeter":
            assert value(solution) == close(best_on_grid(mass0, mass1, solution.epsilon * rho), 1e-3)
        if solution.method == "adversarial":
            assert value(solution) == close(paired_mass(mass0, mass1, round(2 * solution.epsilon / h)), 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_witnesses_are_feasible(seed):
    classes, epsilon = random_classes(seed), 0.2
    x, q = (values[1:-1] for values in Objective(resolve(classes), weight=epsilon).witness())
    field = q - cumulative(classes, 1, x) + cumulative(classes, 0, x)
    assert np.all(np.abs(field) <= epsilon * (f(classes, 0, x)[0] + f(classes, 1, x)[0]) + 1e-14)
    x, q = (values[1:-1] for values in Objective(resolve(classes), shift=epsilon).witness())
    quantile = q + cumulative(classes, 0, x)
    assert np.all(np.diff(quantile) > -1e-14)
    assert np.all(quantile > cumulative(classes, 1, x - 2 * epsilon) - 1e-14)
    assert np.all(quantile < cumulative(classes, 1, x + 2 * epsilon) + 1e-14)


@pytest.mark.parametrize("seed", range(4))
def test_jumps_and_branch_against_a_dense_scan(seed):
    classes, epsilons = random_classes(seed), np.linspace(0, 0.6, 61)
    line, branch = resolve(classes), endpoint_branch(classes, epsilons)
    jumps = [event.epsilon for event in solve(classes, ["adversarial"], [0.6]).events if "minimiser" in event.kind]
    sets = [Objective(line, shift=epsilon).minimiser() for epsilon in epsilons]
    for k in np.flatnonzero(np.diff([len(each.points) for each in sets])):
        in_the_tails = classes.log_rho(sets[k].points).min() < -14
        assert in_the_tails or any(epsilons[k] < jump < epsilons[k + 1] for jump in jumps)
    for jump in jumps:
        before, after = (Objective(line, shift=jump + side).minimiser() for side in (-1e-8, 1e-8))
        assert disagreement(classes, before, after)[1].sum() > 1e-7
        assert measure_on_line(classes, before, jump)[2] == close(measure_on_line(classes, after, jump)[2])
    last = branch.loses_optimality or branch.end
    for k in np.flatnonzero(epsilons < (last.epsilon if last else 1)):
        assert np.abs(branch.endpoints[k] - sets[k].points).min(axis=0).max() < 1e-8


def test_branch_ends_at_a_fold():
    classes = gaussians([(1, -1, 0.4), (0.3, 1, 2)], [(1, 1, 1), (0.2, -0.5, 0.3)])
    branch = endpoint_branch(classes, [0.01, 2.0])
    assert branch.end.kind == "the branch ends: the crossing is not strict"
    assert branch.loses_optimality.epsilon < branch.end.epsilon and np.isnan(branch.endpoints[1]).all()

    def fold(unknowns, normal):
        x, epsilon = unknowns
        return np.subtract(f(classes, 0, x + normal * epsilon), f(classes, 1, x - normal * epsilon))

    found = [branch.end.place[0], branch.end.epsilon]
    normal = min((1, -1), key=lambda n: np.abs(fold(found, n)).max())
    assert fsolve(fold, found, args=(normal,), xtol=1e-12)[1] == close(branch.end.epsilon, 1e-8)


def speed(classes, law, x, normal):
    (f0, slope0), (f1, slope1) = f(classes, 0, x), f(classes, 1, x)
    resistances = {
        "ratio": (f0 + f1) * np.abs(slope1 / f1 - slope0 / f0) / 2,
        "literal": normal * (slope0 - slope1),
        "curvature": f0 + f1,
    }
    return -(slope0 + slope1) / resistances[law]


@pytest.mark.parametrize(("law", "end"), [("ratio", 1.0), ("literal", 0.11), ("curvature", 1.0)])
def test_flows_against_an_ode_solver(law, end):
    times = [0.01, 0.05, end]
    result = solve(LINE1, ["curvature"], times) if law == "curvature" else solve(LINE1, ["flow"], times, extension=law)
    start, normals = ends(result.solutions[0]), np.array([-1, 1])
    exact = solve_ivp(
        lambda _, x: speed(LINE1, law, x, normals), (0, end), start, "DOP853", times, rtol=1e-13, atol=1e-13
    )
    assert_certified(result)
    for solution, expected in zip(result.solutions[1:], exact.y.T, strict=True):
        assert ends(solution) == close(expected, 1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_random_flows_take_the_time_that_quadrature_says(seed):
    random = np.random.default_rng(seed)
    tables = np.stack(
        [random.uniform(0.2, 1, (2, 3)), random.normal(0, 1.5, (2, 3)), random.uniform(0.3, 1.5, (2, 3))], 2
    )
    classes = gaussians(*tables, prior=random.uniform(0.3, 0.7))
    result = solve(classes, ["flow"], [0.3])
    assert_certified(result)
    for start, end in zip(*map(ends, result.solutions), strict=True) if not result.events else ():
        x = np.linspace(start, end, 200_001)
        speeds = speed(classes, "ratio", x, 1)
        # An endpoint that has all but reached a minimum of ρ does not tell the time.
        assert abs(speeds[-1]) < 1e-2 or np.trapezoid(1 / speeds, x) == close(0.3, 1e-6)


def test_an_endpoint_passes_a_critical_point_of_the_ratio():
    classes, critical = gaussians([(1, 0, 1)], [(1, 1, 0.8)], prior=0.7), 25 / 9
    bayes, row = solve(classes, ["flow"], [1.0]).solutions
    start, end = ends(bayes)[0], ends(row)[0]
    assert row.status == OK and start < critical < end
    assert quad(lambda x: 1 / speed(classes, "ratio", x, -1), start, end, points=[critical])[0] == close(1.0)


def test_an_endpoint_never_passes_where_a_density_comes_down_to_zero(formulas):
    result = solve(formulas("2 - x", "max(1 - x, 0)", (0, 2)), ["flow"], [1.0, 100.0])
    assert_certified(result)
    assert ends(result.solution("flow", 100.0)) == close([1])


def test_methods_agree_to_second_order():
    result = solve(LINE1, ["flow", "perimeter", "adversarial"], [0.002, 0.004])
    for pair in [("flow", "perimeter"), ("flow", "adversarial"), ("perimeter", "adversarial")]:
        small, large = (compare_on_line(LINE1, *(result.solution(m, e) for m in pair)) for e in (0.002, 0.004))
        assert large.hausdorff / small.hausdorff == close(4, 0.1)


def test_an_ill_posed_endpoint_stops_and_the_other_goes_on():
    result = solve(LINE1, ["flow"], [0.1, 1.0], extension="literal")
    (stop,), start, late = result.events, ends(result.solutions[0]), result.solution("flow", 1.0)
    assert f(LINE1, 0, stop.place[0])[1] == close(f(LINE1, 1, stop.place[0])[1], 1e-12)
    assert ends(late)[0] == close(stop.place[0])
    for k, normal, epsilon in [(0, -1, stop.epsilon), (1, 1, 1.0)]:
        assert quad(lambda x, n: 1 / speed(LINE1, "literal", x, n), start[k], ends(late)[k], normal)[0] == close(
            epsilon
        )
    assert result.solution("flow", 0.1).status == OK
    assert late.status.startswith("ill-posed") and late.status.endswith("endpoint 1 of 2")


def test_an_interval_vanishes(formulas):
    # ρ ∝ 1 + x² and g ∝ 1/4 − x², so both ends move inwards at speed 1.
    result = solve(
        formulas("0.75 + 2*x**2", "1.25", (-1, 1), prior=17 / 32),
        ["flow", "curvature"],
        [0.2, 0.7],
        extension="literal",
    )
    assert_certified(result)
    assert ends(result.solution("flow", 0.2)) == close([-0.3, 0.3])
    assert result.solution("flow", 0.7).components == 0 and not result.solution("flow", 0.7).boundary.corner_inside
    assert [(event.kind, event.epsilon) for event in result.events] == [("an interval vanishes", close(0.5))]
    # Under curvature flow they only approach each other: log x + x²/2 falls at the rate 2.
    half = brentq(lambda x: np.log(2 * x) + (x * x - 0.25) / 2 + 1.4, 1e-3, 1, xtol=1e-14)
    assert ends(result.solution("curvature", 0.7)) == close([-half, half])


def test_intervals_merge(formulas):
    # ρ′ = g′, so each end moves at speed 1 to the nearest zero of f₁.
    result = solve(formulas("1", "1 + cos(2*pi*x)", (0, 3)), ["flow"], [0.2, 0.3], extension="literal")
    assert_certified(result)
    assert ends(result.solution("flow", 0.2)) == close([0.45, 0.55, 1.45, 1.55, 2.45, 2.55])
    assert result.solution("flow", 0.3).components == 0 and result.solution("flow", 0.3).boundary.corner_inside
    assert [(event.kind, event.epsilon) for event in result.events] == [("two intervals merge", close(0.25, 1e-7))] * 3


def test_an_endpoint_leaves_through_a_wall(formulas):
    result = solve(formulas("1 + x", "1 - x", (-1, 1), 1 / 3), ["flow"], [1.0, 3.0], extension="literal")
    assert_certified(result)
    assert ends(result.solution("flow", 1.0)) == close([2 / 3])
    assert result.solution("flow", 3.0).risk == close(1 / 3)
    assert [(event.kind, event.epsilon) for event in result.events] == [("an endpoint leaves the domain", close(2))]


def test_a_narrow_component_is_found():
    classes = gaussians([(1, -2, 3)], [(0.96, 4, 2), (0.04, -5.1234, 0.01)])
    result = solve(classes, METHODS, [1e-5, 2e-3])
    assert_certified(result)
    for solution in result.solutions:
        assert solution.epsilon > 1e-5 or np.sum(np.abs(ends(solution) + 5.1234) < 0.05) == 2


def test_a_component_between_two_nodes_is_found():
    prior = 1 / (1 + 0.5 * np.exp(1e-6))
    bayes = solve(gaussians([(1, 0.3, 2), (1e-30, 7.7, 2)], [(1, 0.3, 1)], prior), [], []).solutions[0]
    assert ends(bayes) == close(0.3 + np.array([-1, 1]) * np.sqrt(8e-6 / 3), 1e-9)


@pytest.mark.parametrize("distance", [2, 80])
def test_tails_do_not_spoil_the_status(distance):
    result = solve(gaussians([(1, 0, 1)], [(1, distance, 1.05)]), METHODS, [0.1, 0.3])
    assert_certified(result)
    assert all(solution.components == 1 for solution in result.solutions) and not result.events


def test_an_ill_posed_tail_does_not_stop_the_flow():
    classes = gaussians([(1, -1, 1), (1e-5, 6, 0.2)], [(1, 1, 1)])
    result = solve(classes, ["flow"], [1e-3, 0.1, 0.5], extension="literal")
    assert_certified(result)
    assert result.solutions[0].components == 3
    assert ends(result.solution("flow", 0.5))[0] == close(0, 1e-4)


@pytest.mark.parametrize(("other", "prior"), [((1, 0, 1), 0.5), ((1, 0, 1), 0.3), ((1, 0, 1), 0.7), ((1, 0, 0.9), 0.8)])
def test_no_boundary(other, prior):
    result = solve(gaussians([(1, 0, 1)], [other], prior), METHODS, [0.0, 0.3])
    assert_certified(result)
    for solution in result.solutions:
        assert solution.components == 0 and solution.boundary.corner_inside == (prior <= 0.5)
        assert solution.adversarial_risk == close(min(prior, 1 - prior), 1e-15)


def test_a_gap_is_split_in_the_middle(formulas):
    result = solve(formulas("where(x < 1, 1, 0)", "where(x > 2, 1, 0)", (0, 4)), METHODS, [0.2, 0.6])
    assert_certified(result)
    for solution in result.solutions:
        # Past ε = 1/2 the classes meet, and it is cheaper to give up the thinner one.
        past = solution.method == "adversarial" and solution.epsilon > 0.5
        assert ends(solution) == close([1.6 if past else 1.5])
        assert solution.risk == close(0) and solution.perimeter == 0
    assert value(result.solution("adversarial", 0.6)) == close(0.05)


def test_endpoints_at_a_jump(formulas):
    # f₀ = 1/6 on (0, 3); f₁ = 1/2 on (1, 2).
    result = solve(formulas("1", "where(abs(x - 1.5) < 0.5, 1, 0)", (0, 3)), METHODS, [0.1])
    perimeter, adversarial = result.solution("perimeter", 0.1), result.solution("adversarial", 0.1)
    assert [*ends(perimeter), perimeter.perimeter] == close([1, 2, 1 / 3])
    assert [*ends(adversarial), value(adversarial)] == close([0.9, 2.1, 1.4 / 6])
    assert ends(result.solution("curvature", 0.1)) == close([1, 2])
    assert result.solution("flow", 0.1).status.startswith("ill-posed: the densities jump")
    assert_certified(Result([solution for solution in result.solutions if solution.method != "flow"]))


def test_a_flat_crossing_has_an_honest_error(formulas):
    result = solve(formulas("1 - x**3", "1 + x**3", (-1, 1)), ["flow"], [0.1], extension="literal")
    bayes, flow = result.solutions
    assert abs(ends(bayes)[0]) <= bayes.error_estimate < 1e-3
    assert bayes.status.startswith("tolerance not met") and flow.status.startswith("ill-posed")


def test_a_status_names_its_place_in_the_coordinates_of_the_table(formulas):
    classes = formulas("3 - abs(x - 0.5) - (x - 0.5)", "3 - abs(x - 0.5) + (x - 0.5)", (-0.5, 1.5))
    rows, _ = solve_line(classes, ["curvature"], [0.1], 1e-8, Stretch(np.array([100.0]), np.array([4.0])))
    assert "at x = 102," in rows[1].status


def test_a_start_on_a_sharp_peak_is_ill_posed(formulas):
    result = solve(formulas("3 - abs(x) - x", "3 - abs(x) + x", (-1, 1)), ["curvature"], [0.1])
    assert result.solution("curvature", 0.1).status.startswith("ill-posed: ρ has a sharp peak")


def test_thin_intervals_are_measured_with_true_distances():
    risk, perimeter, adversarial = measure_on_line(LINE1, boundary_at(np.array([0, 0.1, 0.3, 2]), BOX, False), 0.25)
    zero, one = (np.diff(cumulative(LINE1, label, np.array([0, 0.1, 0.3, 2]))) for label in (0, 1))
    assert risk == close(0.5 + (zero - one)[::2].sum(), 1e-14)
    assert perimeter == close(sum(f(LINE1, label, [0, 0.1, 0.3, 2])[0].sum() for label in (0, 1)), 1e-14)
    widened, safe = cumulative(LINE1, 0, np.array([-0.25, 2.25])), cumulative(LINE1, 1, np.array([0.55, 1.75]))
    assert adversarial == close(np.diff(widened)[0] + 0.5 - np.diff(safe)[0], 1e-14)


def test_comparison_with_an_empty_boundary():
    half, whole = (Solution("flow", 0.1, OK, boundary_at(np.array(x), BOX, True)) for x in ([0.0], []))
    distance = compare_on_line(LINE1, half, whole)
    assert distance.hausdorff is None and distance.mass == close(0.25 + ndtr(-1) / 2, 1e-14)
    assert compare_on_line(LINE1, whole, whole).hausdorff == 0


def test_a_pair_of_roots_within_one_cell_is_found():
    roots = descents(lambda x: (1 - x) * ((x + 2.00001) ** 2 - 1e-12), np.linspace(-5, 5, 2**14 + 1))
    assert roots == close([-2.000011, 1], 1e-12)


@pytest.mark.parametrize(("methods", "epsilons"), [(["flows"], [0.1]), (["flow"], [-1]), (["flow"], [np.nan])])
def test_bad_input(methods, epsilons):
    with pytest.raises(InputError):
        solve_line(LINE1, methods, epsilons, 1e-6)
