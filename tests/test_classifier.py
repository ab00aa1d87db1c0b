import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_classifiers_train, check_estimator

import flows.requirements
import flows.runner
from flows import Boundary, InputError, RobustBoundaryClassifier, SolverError
from flows.geometry.contour import contour
from flows.geometry.extension import extended_distance
from flows.geometry.grid import Grid


def mirrored(d, count=200):
    """Class 1 is the mirror image of class 0 in the plane x = 0, which is so the boundary."""
    points = np.random.default_rng(0).normal(size=(count, d)) - 1.5 * np.eye(d)[0]
    points = np.vstack([points, points * [1, -1, -1][:d]])
    return np.vstack([points, points * [-1, 1, 1][:d]]), np.repeat([0, 1], 2 * count)


class FirstFeature(RobustBoundaryClassifier):
    """Quick to solve, and open to the four checks that fit more than three features."""

    def _points(self, rows):
        return rows[:, :1]


def test_scikit_learns_checks():
    # One feature is too few for the accuracy that this check asks, so it runs on the classifier itself.
    check_classifiers_train("RobustBoundaryClassifier", RobustBoundaryClassifier())
    excused = {"check_classifiers_train": "one feature"}
    results = check_estimator(FirstFeature(), expected_failed_checks=excused, on_fail=None, on_skip=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert len(results) > 50
    assert not failed


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_decision_is_the_signed_distance_also_far_away(d):
    model = RobustBoundaryClassifier(0.2).fit(*mirrored(d))
    near = np.random.default_rng(1).uniform(-2, 2, size=(50, d))
    assert model.status_ == "ok"
    assert model.decision_function(near) == pytest.approx(near[:, 0], abs=2e-3)
    far = near * [1e6, 1e7, 1e5][:d]
    assert model.decision_function(far) == pytest.approx(far[:, 0], abs=1)
    assert model.certified_radius(near) == pytest.approx(np.abs(near[:, 0]), abs=2e-3)
    assert (model.predict(far) == (far[:, 0] > 0)).all()


@pytest.mark.parametrize("d", [2, 3])
def test_no_move_within_the_radius_changes_the_label_beyond_the_walls(d):
    grid, random = Grid.coarse(np.tile([-1.0, 1.0], (d, 1)), 6), np.random.default_rng(0)
    values = grid.points @ [1, 0.7, -0.4][:d] + 0.5 * np.sin(3 * grid.points[:, 1]) + 0.1
    shape = contour(grid.points, grid.cells, values, grid.box, bool(values[grid.highest_corner] > 0))
    points, directions = 3 * random.normal(size=(60, 1, d)), random.normal(size=(3000, d))
    radii = extended_distance(shape, points[:, 0])
    steps = radii[:, None, None] * directions / np.linalg.norm(directions, axis=1)[:, None]
    for share, flips in ((0.999, False), (1.05, True)):
        moved = extended_distance(shape, (points + share * steps).reshape(-1, d)).reshape(len(points), -1)
        assert ((moved * radii[:, None] < 0).any(axis=1) == flips).all()


def test_the_radius_is_finite_if_one_class_wins_everywhere():
    points, labels = mirrored(2)
    model = RobustBoundaryClassifier(5.0).fit(points[100:], labels[100:])
    assert model.solution_.boundary.is_empty
    scores = model.decision_function(100 * points)
    assert np.isfinite(scores).all()
    assert (scores > 5).all()


def test_frames_words_pipelines_searches_and_pickles():
    points, labels = mirrored(2, 40)
    table, words = pd.DataFrame(points * [100, 1], columns=["a", "b"]), np.array(["no", "yes"])[labels]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), RobustBoundaryClassifier())
    grid = {"robustboundaryclassifier__method": ["perimeter", "flow"]}
    search = pickle.loads(pickle.dumps(GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(table, words)))
    assert search.best_score_ > 0.85
    assert search.predict(pd.DataFrame({"a": [-90.0, 90.0], "b": [0.0, 0.0]})).tolist() == ["no", "yes"]


def test_a_status_other_than_ok_is_never_silent(monkeypatch):
    solve = flows.runner.solve

    def ending(status):
        def changed(case):
            result = solve(case)
            return replace(result, solutions=[replace(row, status=status) for row in result.solutions])

        monkeypatch.setattr(flows.runner, "solve", changed)

    ending("not smooth: a corner")
    with pytest.warns(ConvergenceWarning, match="a corner"):
        model = RobustBoundaryClassifier().fit(*mirrored(1))
    assert model.status_ == "not smooth: a corner"
    assert isinstance(model.solution_.boundary, Boundary)
    ending("failed: no reason")
    with pytest.raises(SolverError, match="no reason"):
        RobustBoundaryClassifier().fit(*mirrored(1))


def test_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(flows.requirements, "find_spec", lambda name: None if name == "dolfinx" else name)
    with pytest.raises(ImportError, match=r"conda install.*fenics-dolfinx"):
        RobustBoundaryClassifier().fit(*mirrored(2))


@pytest.mark.parametrize(
    "parameter",
    [{"epsilon": -1}, {"epsilon": np.nan}, {"method": "x"}, {"density": "x"}, {"tolerance": 0}, {"seed": -1}],
)
def test_bad_parameters_are_named(parameter):
    with pytest.raises(InputError, match=next(iter(parameter))):
        RobustBoundaryClassifier(**parameter).fit(*mirrored(1))


def test_more_than_three_features_are_refused():
    with pytest.raises(InputError, match="4 features, but the limit is 3"):
        RobustBoundaryClassifier().fit(np.random.default_rng(0).normal(size=(20, 4)), np.arange(20) % 2)
