import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from flows import GraphTVClassifier, InputError, graph_total_variation
from flows.empirical import random_adversary
from flows.empirical.mincut import minimum_cut

seeds = st.integers(0, 10**6)


def gaussian(t):
    return np.exp(-(t**2))


def proposals(points, epsilon, kernel):
    distances = cdist(points, points) / epsilon
    weights = (distances <= 1 + 1e-9) if kernel is None else kernel(distances)
    return weights / weights.sum(axis=1, keepdims=True)


def expected_loss(u, labels, chances):
    """The adversary keeps the worse of the point and the proposal."""
    losses = np.abs(u - labels[:, None])
    return (chances * np.maximum(losses, np.diag(losses)[:, None])).sum(axis=1)[labels >= 0].mean()


@given(seeds, st.sampled_from([None, gaussian]))
def test_against_brute_force_with_duplicates_and_unlabelled_points(seed, kernel):
    random = np.random.default_rng(seed)
    points = random.integers(0, 3, (12, 2)) / 10
    labels = np.append([0, 1], random.integers(-1, 2, 10))
    epsilon = random.choice([0.05, 0.1, 0.15, 0.2])
    chances = proposals(points, epsilon, kernel)
    distinct, nodes = np.unique(points, axis=0, return_inverse=True)
    candidates = np.array(list(itertools.product([0, 1], repeat=len(distinct))))[:, nodes]
    model = GraphTVClassifier(epsilon, kernel).fit(points, labels)
    assert model.objective_ == pytest.approx(min(expected_loss(u, labels, chances) for u in candidates), abs=1e-13)
    assert model.objective_ == pytest.approx(expected_loss(model.transduction_, labels, chances), abs=1e-13)
    assert (model.predict(points) == model.transduction_).all()


@given(seeds)
def test_cut_is_exact_far_beyond_32_bits(seed):
    random = np.random.default_rng(seed)
    arcs, ends = random.integers(0, 2, (7, 7)), random.integers(1, 6, (2, 7))
    arcs, ends = arcs + 1e-11 * random.random((7, 7)), ends + 1e-11 * random.random((2, 7))

    def cost(u):
        return ends[0] @ (1 - u) + ends[1] @ u + u @ arcs @ (1 - u)

    least = min(cost(np.array(u)) for u in itertools.product([0, 1], repeat=7))
    assert cost(minimum_cut(csr_array(arcs), *ends).astype(int)) - least < 1e-12


@pytest.mark.parametrize("kernel", [None, gaussian])
def test_functional_against_a_simulated_adversary(kernel):
    random = np.random.default_rng(0)
    points, labels, u = random.random((30, 2)), random.integers(-1, 2, 30), random.random(30)
    rows = random.choice(np.flatnonzero(labels >= 0), 200_000)
    drawn = (proposals(points, 0.3, kernel).cumsum(axis=1)[rows] < random.random((len(rows), 1))).sum(axis=1)
    before, after = np.abs(u[rows] - labels[rows]), np.abs(u[drawn] - labels[rows])
    gains = np.where(after > before, after, before) - before
    error = 4 * gains.std() / np.sqrt(len(rows))
    assert 0.3 * graph_total_variation(u, points, labels, 0.3, kernel) == pytest.approx(gains.mean(), abs=error)


@pytest.mark.parametrize(("d", "epsilon"), [(2, 0.3), (40, 2.5)])
def test_equal_densities_give_the_usual_graph_total_variation(d, epsilon):
    random = np.random.default_rng(1)
    points, u = 1e7 + random.random((50, d)), random.normal(size=50)
    near = cdist(points, points) <= epsilon
    usual = (near * np.abs(u - u[:, None]) / near.mean(axis=1, keepdims=True)).sum() / (2 * 50**2 * epsilon)
    assert graph_total_variation(u, points, None, epsilon) == pytest.approx(usual)


def test_cutoff_truncates_the_kernel():
    random = np.random.default_rng(2)
    points, u = random.random((50, 2)), random.random(50)
    truncated = graph_total_variation(u, points, None, 0.1, lambda t: gaussian(t) * (t <= 2))
    assert graph_total_variation(u, points, None, 0.1, gaussian, cutoff=2) == pytest.approx(truncated)


@pytest.mark.parametrize("kernel", [None, lambda t: t <= 1])
def test_points_exactly_epsilon_apart_are_neighbours(kernel):
    steps = np.arange(40)
    points = np.round(1e4 + steps / 10, 1)[:, None]
    whole = graph_total_variation(steps % 2, steps[:, None], None, 1)
    assert 0.1 * graph_total_variation(steps % 2, points, None, 0.1, kernel) == pytest.approx(whole)


def test_zero_and_huge_budgets():
    points, labels = [[0], [0], [0], [1], [2]], [1, 1, 0, 0, 0]
    assert GraphTVClassifier(0).fit(points, labels).transduction_.tolist() == [1, 1, 1, 0, 0]
    assert GraphTVClassifier(1e300).fit(points, labels).objective_ == pytest.approx(2 / 5)


def test_unlabelled_points_out_of_reach_follow_the_nearest():
    model = GraphTVClassifier(0.5).fit([[0], [2], [8], [10]], [0, -1, -1, 1])
    assert model.transduction_.tolist() == [0, 0, 1, 1]


def test_labels_of_plus_and_minus_one_are_two_classes():
    with pytest.warns(UserWarning, match="read as a class"):
        model = GraphTVClassifier().fit([[0], [1]], [-1, 1])
    assert model.score([[0], [1]], [-1, -1]) == 0.5


@pytest.mark.parametrize("mark", [-1, "-1"])
def test_search_over_a_pipeline_with_a_frame_and_words(mark):
    points, labels = make_moons(400, noise=0.15, random_state=0)
    frame, truth = pd.DataFrame(points, columns=["a", "b"]), np.array(["low", "up"], dtype=object)[labels]
    words = np.where(np.arange(400) % 2, truth, mark)
    pipeline = make_pipeline(StandardScaler(), GraphTVClassifier())
    folds = [(np.arange(300), np.arange(300, 400))]
    search = GridSearchCV(pipeline, {"graphtvclassifier__epsilon": [0.2, 50]}, cv=folds).fit(frame, words)
    assert search.best_params_ == {"graphtvclassifier__epsilon": 0.2} and search.best_score_ > 0.9
    assert (pickle.loads(pickle.dumps(search)).predict(frame) == truth).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({"epsilon": -1}, [0, 1, 1], "epsilon"),
        ({"epsilon": np.nan}, [0, 1, 1], "epsilon"),
        ({"kernel": "box"}, [0, 1, 1], "kernel must be a function"),
        ({"kernel": np.negative}, [0, 1, 1], "negative"),
        ({"kernel": gaussian, "cutoff": -1}, [0, 1, 1], "cutoff"),
        ({}, [0, 1, 2], "3 classes"),
        ({}, ["a", None, "b"], "None in row 1"),
        ({}, [0, 0, -1], "one class"),
        ({}, [-1, -1, -1], "every row is unlabelled"),
    ],
)
def test_bad_input(options, labels, cause):
    with pytest.raises(InputError, match=cause):
        GraphTVClassifier(**options).fit([[0], [1], [2]], labels)


def test_too_many_neighbours(monkeypatch):
    monkeypatch.setattr(random_adversary, "MAX_NEIGHBOUR_PAIRS", 1000)
    with pytest.raises(InputError, match="lower epsilon"):
        GraphTVClassifier(10).fit(*make_moons(100))


@pytest.mark.filterwarnings("ignore:y holds only")
@parametrize_with_checks([GraphTVClassifier(0.5)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_needs_no_finite_elements():
    code = "import flows, sys; flows.GraphTVClassifier, flows.RobustLinearRegression, flows.solve_relaxation\n"
    subprocess.run([sys.executable, "-c", code + "assert not {'dolfinx', 'mpi4py'} & set(sys.modules)"], check=True)
