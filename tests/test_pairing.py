import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial.distance import cdist

import flows
from flows.empirical.pairing import solver, table

NORMS = [1, 2, np.inf]
each_norm = pytest.mark.parametrize("norm", NORMS)


@pytest.fixture(params=["trees", "table"], scope="module")
def path(request):
    """Both ways of finding neighbours, whatever the dimension."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "prefers_table", lambda *_: request.param == "table")
        yield


def exact_edges(integers, labels, reach, norm):
    """In Python's unbounded integers."""
    steps = np.abs(integers.astype(object)[:, None] - integers.astype(object))
    near = steps.max(axis=2) <= reach if norm == np.inf else (steps**norm).sum(axis=2) <= reach**norm
    return near.astype(bool) & (labels[:, None] < labels)


def scipy_flow(edges, labels, weights):
    n = len(labels)
    capacities = np.zeros((n + 2, n + 2), dtype=np.int32)
    capacities[:n, :n], capacities[n, :n], capacities[:n, n + 1] = (
        edges * 10**9,
        weights * (1 - labels),
        weights * labels,
    )
    return maximum_flow(csr_array(capacities), n, n + 1).flow_value


def lightest_cover(edges, labels, weights):
    sources = np.flatnonzero(labels == 0)
    choices = (np.array(bits, dtype=bool) for bits in itertools.product([0, 1], repeat=len(sources)))
    return min(weights[sources[own]].sum() + weights[edges[sources[~own]].any(axis=0)].sum() for own in choices)


def check_witness(witness, edges, weights, value):
    assert edges[*witness.pairs.T].all()
    used = np.zeros_like(weights)
    np.add.at(used, witness.pairs, witness.amounts[:, None])
    assert (witness.amounts > 0).all() and (used <= weights).all()
    assert not edges[~witness.cover][:, ~witness.cover].any()
    assert witness.amounts.sum() == weights[witness.cover].sum() == value


@st.composite
def small_samples(draw):
    """Few distinct coordinates, so that duplicates and ties abound."""
    d, n = draw(st.integers(1, 4)), draw(st.integers(2, 9))
    integers = np.array(draw(st.lists(st.integers(0, 4), min_size=n * d, max_size=n * d))).reshape(n, d)
    labels = np.array([0, 1, *draw(st.lists(st.integers(0, 1), min_size=n - 2, max_size=n - 2))])
    weights = np.array([1, *draw(st.lists(st.sampled_from([0, 1, 2, 7, 2**55 + 1]), min_size=n - 1, max_size=n - 1))])
    return integers, labels, weights


@each_norm
@given(small_samples(), st.sampled_from([0, 10**5, -(10**13)]), st.integers(0, 9))
def test_agrees_with_brute_force(path, norm, sample, offset, decimals):
    integers, labels, weights = sample
    reaches = [3, 0, 1, 5, 2, 3]
    budgets = [float(Fraction(reach, 2 * 10**decimals)) for reach in reaches]
    result = flows.bound((integers + offset) / 10**decimals, labels, budgets, norm=norm, weights=weights)
    for reach, epsilon, value in zip(reaches, budgets, result.pairs, strict=True):
        edges = exact_edges(integers, labels, reach, norm)
        assert value == lightest_cover(edges, labels, weights)
        check_witness(result.witness(epsilon), edges, weights, value)


@each_norm
@pytest.mark.parametrize(("n", "d"), [(32, 1), (513, 1), (900, 2), (600, 3), (400, 7), (300, 40)])
@pytest.mark.parametrize("heaviest", [1, 10**5])
def test_agrees_with_scipy(path, norm, n, d, heaviest):
    random = np.random.default_rng(n)
    labels = np.arange(n) % 2
    points = random.normal(size=(n, d)) * (1 + labels[:, None] / d)
    points[::7] = points[random.integers(n, size=len(points[::7]))]
    weights = np.rint(heaviest ** random.random(n)).astype(np.int64)
    distances = cdist(points, points, "minkowski", p=norm)
    budgets = [0, *np.quantile(distances[distances > 0], [0.001, 0.01, 0.05, 0.4]) * 0.500001]
    result = flows.bound(points, labels, budgets, norm=norm, weights=weights)
    for epsilon, value in zip(budgets, result.pairs, strict=True):
        edges = (distances <= 2 * epsilon) & (labels[:, None] < labels)
        assert value == scipy_flow(edges, labels, weights)
        check_witness(result.witness(epsilon), edges, weights, value)


@each_norm
@pytest.mark.parametrize("offset", [0, 10**4])
@pytest.mark.parametrize("digits", [1, 4, 10])
@pytest.mark.parametrize("d", [3, 60])
def test_ties_are_paired_and_a_digit_further_is_not(path, norm, offset, digits, d):
    unit = 10**digits
    tie = np.zeros(d, dtype=np.int64)
    tie[:2] = 3 * unit // 10, 4 * unit // 10
    epsilon = {1: 0.35, 2: 0.25, np.inf: 0.2}[norm]
    further = tie.copy()
    further[1 if norm == np.inf else 2] += 1  # across the tie, where a digit adds least to a Euclidean distance
    starts = offset * unit + np.random.default_rng(0).integers(unit, size=(40, d)) + 5 * unit * np.arange(40)[:, None]
    for step, expected in ((tie, 40), (further, 0)):
        points = np.concatenate([starts, starts + step]) / unit
        assert flows.bound(points, np.arange(80) // 40, epsilon, norm=norm).pairs == [expected]


@each_norm
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("divisor", [10, 255])
def test_ties_among_computed_and_single_precision_numbers(path, norm, dtype, divisor):
    integers, labels = np.random.default_rng(1).integers(60, size=(300, 2)), np.arange(300) % 2
    result = flows.bound((integers / divisor).astype(dtype), labels, np.arange(6) / (2 * divisor), norm=norm)
    expected = [scipy_flow(exact_edges(integers, labels, reach, norm), labels, 1) for reach in range(6)]
    assert result.pairs.tolist() == expected


def test_an_outlier_blurs_no_other_distance(path):
    points = [[0.0], [1 / 3], [10.0], [10 + 1 / 3 + 1e-9], [1e90]]
    assert flows.bound(points, [0, 1, 0, 1, 1], [0, 1 / 6, 1e100]).pairs.tolist() == [0, 1, 2]


def test_only_equal_points_are_paired_without_a_budget(path):
    points = [1e-200, 1e-250, 1 / 3, np.nextafter(1 / 3, 1), 0.0, -0.0]
    assert flows.bound(points, [0, 1] * 3, 0).pairs == [1]


def test_budgets_may_take_several_passes_of_products(monkeypatch):
    points, labels = np.random.default_rng(2).normal(size=(200, 30)), np.arange(200) % 2
    budgets = np.linspace(2, 3.2, 7)
    monkeypatch.setattr(table, "MOST_BYTES", 2 * table.table_bytes(100, 100))
    monkeypatch.setattr(table, "_BLOCK", 48)
    expected = [scipy_flow((cdist(points, points) <= 2 * e) & (labels[:, None] < labels), labels, 1) for e in budgets]
    assert flows.bound(points, labels, budgets).pairs.tolist() == expected


def test_row_order_changes_neither_value_nor_witness(path):
    random = np.random.default_rng(3)
    points, labels = random.normal(size=(3000, 2)), random.integers(2, size=3000)
    order = np.argsort(points[:, 0])
    first, second = flows.bound(points, labels, 0.03), flows.bound(points[order], labels[order], 0.03)
    assert [part.pairs for part in first.trend()] == [part.pairs for part in second.trend()]
    assert np.array_equal(first.witness(0.03).cover[order], second.witness(0.03).cover)
    assert set(map(tuple, first.witness(0.03).pairs)) == set(map(tuple, order[second.witness(0.03).pairs]))


def test_a_long_chain_is_paired_whole():
    """Every point has two neighbours, and only one of the two choices leads to a perfect pairing."""
    assert flows.bound(np.arange(20_000), np.arange(20_000) % 2, 0.5).pairs == [10_000]


def test_real_weights():
    result = flows.bound([0, 1, 2, 9], [0, 1, 0, 1], 0.5, weights=[0.1, 0.25, 0.2, 0.45])
    assert result.risk == pytest.approx([0.25], rel=1e-15)
    assert result.witness(0.5).amounts.sum() == pytest.approx(0.25, rel=1e-15)


@each_norm
def test_the_classifier_loses_only_its_cover(norm):
    random = np.random.default_rng(4)
    labels = np.array(["cat", "dog"])[random.integers(2, size=400)]
    points = random.normal(size=(400, 2)) + (labels == "dog")[:, None]
    result = flows.bound(points, labels, 0.1, norm=norm)
    witness = result.witness(0.1)
    moves = random.normal(size=(20, 400, 2))
    attacks = points + 0.1 * moves / np.linalg.norm(moves, norm, axis=2, keepdims=True)
    attacks[0, witness.pairs] = witness.midpoints[:, None]
    assert np.linalg.norm(attacks - points, norm, axis=2).max() <= 0.1 + 1e-12
    wrong = np.any([witness.predict(attack) != labels for attack in attacks], axis=0)
    assert np.array_equal(wrong, witness.cover) and wrong.mean() == result.risk[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [[0.0], [np.nan]]}, r"points\[1, 0\] is nan"),
        ({"points": [["a"], ["b"]]}, "real numbers"),
        ({"points": np.empty((0, 2))}, "shape"),
        ({"labels": [1, 1]}, "two distinct"),
        ({"labels": [0, np.nan]}, "row 1 is missing"),
        ({"labels": [0, 1, 1]}, "2 points"),
        ({"epsilon": -1}, "epsilon is -1"),
        ({"epsilon": [np.nan]}, "epsilon is nan"),
        ({"epsilon": []}, "list of 1 to"),
        ({"norm": 3}, "1, 2 or inf"),
        ({"weights": [1, -1]}, "at least 0"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(flows.InputError, match=message):
        flows.bound(**{"points": [[0.0], [1.0]], "labels": [0, 1], "epsilon": 1} | change)
