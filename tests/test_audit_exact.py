"""Audits of trees and neighbours, against attacks that use nothing but the model's `predict`."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import distance_transform_edt
from scipy.stats import norm, qmc
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from flows import Auditor, Classes, GaussianMixture
from flows.auditing import blocks, tracing
from flows.geometry.boundary import area_vectors, length, unit
from flows.geometry.extension import extended_distance

EPSILON = 0.2


@cache
def auditor(d):
    densities = tuple(GaussianMixture([1], [sign * np.eye(d)[0]], [np.eye(d)]) for sign in (-1, 1))
    return Auditor(Classes((0.5, 0.5), densities), epsilon=EPSILON)


def sample(d, n, seed):
    labels = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + np.outer(2 * labels - 1, np.eye(d)[0]), labels


def on_grid(model, axes):
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return model.predict(points.reshape(-1, len(axes))).reshape(points.shape[:-1]) == 1


def lost(edges, label, shares):
    """The mass of a class in these shares of a grid's cells."""
    for axis, own in enumerate(edges):
        shares = np.tensordot(np.diff(norm.cdf(own - (2 * label - 1) * (axis == 0))), shares, 1)
    return shares / 2


def attack_on_pixels(model, d, count):
    """L_ε if the adversary must move to the centre of a pixel: a lower bound, but for the error of the sum."""
    edges = np.linspace(-5, 5, count + 1)
    inside, pixel = on_grid(model, [(edges[1:] + edges[:-1]) / 2] * d), 10 / count
    distances = [distance_transform_edt(own, pixel) for own in (~inside, inside)]
    return sum(lost([edges] * d, k, np.clip(0.5 + (EPSILON - distances[k]) / pixel, 0, 1)) for k in (0, 1))


def attack_on_blocks(model, cuts, count):
    """L₀ and L_ε of a model that is constant between cuts, by a distance transform that is exact for any block."""
    walls = [np.r_[-9, own, 9] for own in cuts]
    inside = on_grid(model, [(own[1:] + own[:-1]) / 2 for own in walls])
    edges = np.linspace(-5.5, 5.5, count + 1)
    x, attacked = (edges[1:] + edges[:-1]) / 2, 0
    for label, wrong in enumerate((inside, ~inside)):
        squares = np.where(wrong, 0, np.inf)
        for own in walls:
            gaps = (x[:, None] - x[:, None].clip(own[:-1], own[1:])) ** 2
            reached = [(row <= row.min() + 4 * EPSILON**2, row.reshape(-1, *[1] * (len(cuts) - 1))) for row in gaps]
            squares = np.stack([(squares[near] + row[near]).min(axis=0) for near, row in reached], axis=-1)
        shares = np.clip(0.5 + (EPSILON - np.sqrt(squares)) * count / 11, 0, 1)
        attacked += lost([edges] * len(cuts), label, shares)
    return lost(walls, 0, inside) + lost(walls, 1, ~inside), attacked


def assert_is_boundary(found, model, probes=None):
    """The mesh is closed up to the walls, has the model's labels on its two sides, and leaves no probe out."""
    mesh, d = found.boundary, found.boundary.dimension
    assert found.status == "ok" and found.error_estimate == 0 and 0 <= found.gap <= found.gap_bound
    probes = 1.5 * np.random.default_rng(5).normal(size=(5000, d)) if probes is None else probes
    probes = probes[(np.abs(probes) < 5).all(axis=1)]
    wrong = probes[tracing.sides(mesh, probes) != model.predict(probes)]
    assert len(wrong) == 0 or np.abs(extended_distance(mesh, wrong)).max() < 2e-8
    if d > 1:
        assert mesh.on_walls[mesh.rim].any(axis=(2, 3)).all()
        facets = mesh.points[mesh.cells]
        areas = area_vectors(facets[:, 1:] - facets[:, :1])
        centres, steps = facets.mean(axis=1), 2e-6 * unit(areas)
        right = (model.predict(centres - steps) == 1) & (model.predict(centres + steps) == 0)
        assert np.average(right, weights=length(areas)) > 0.995  # the rest lines slivers thinner than the steps


def boosting(**options):
    return ensemble.GradientBoostingClassifier(**{"n_estimators": 30, "random_state": 0} | options)


def forest():
    return ensemble.RandomForestClassifier(6, random_state=0)


def tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


@pytest.mark.parametrize(("d", "count", "allowed"), [(1, 20_000, 1e-6), (2, 1500, 3e-5), (3, 220, 1e-3)])
@pytest.mark.parametrize("make", [boosting, forest])
def test_ensembles_in_a_pipeline_against_a_distance_transform(make, d, count, allowed):
    model = make_pipeline(StandardScaler(), make()).fit(*sample(d, 300 if d < 3 else 60, d))
    trees = [member.tree_ for member in np.ravel(model[1].estimators_)]
    cuts = [np.unique(np.concatenate([t.threshold[t.feature == axis] for t in trees])) for axis in range(d)]
    cuts = [mean + scale * own for mean, scale, own in zip(model[0].mean_, model[0].scale_, cuts, strict=True)]
    found, (plain, attacked) = auditor(d).audit(model), attack_on_blocks(model, cuts, count)
    assert_is_boundary(found, model)
    assert found.risk == pytest.approx(plain, abs=1e-5)
    assert found.adversarial_risk == pytest.approx(attacked, abs=allowed)


@pytest.mark.parametrize(
    "inner", [boosting(), ensemble.HistGradientBoostingClassifier(max_iter=20), KNeighborsClassifier()]
)
def test_a_wrapping_changes_nothing(inner):
    points, labels = sample(2, 300, 0)
    bare = auditor(2).audit(inner.fit(points, labels))
    halved = make_pipeline(FunctionTransformer(lambda x: x / 2), "passthrough", make_pipeline(inner))
    forms = [inner.predict, inner.predict_proba, FrozenEstimator(inner), make_pipeline(inner).predict]
    audits = [auditor(2).audit(form) for form in forms]
    for model in halved, GridSearchCV(halved, {}, cv=2), OneVsRestClassifier(inner):
        audits.append(auditor(2).audit(model.fit(points, labels)))
    assert {found.status for found in audits} == {"ok"}
    assert [found.adversarial_risk for found in audits] == pytest.approx([bare.adversarial_risk] * 7, abs=2e-6)


MODELS = {
    "histograms": make_pipeline(MinMaxScaler(), ensemble.HistGradientBoostingClassifier(max_iter=15)),
    "extra trees": make_pipeline(RobustScaler(), ensemble.ExtraTreesClassifier(4, random_state=0)),
    "AdaBoost": ensemble.AdaBoostClassifier(tree(), n_estimators=8, random_state=0),
    "bagged features": ensemble.BaggingClassifier(max_features=1, random_state=0),
    "bagged pipelines": ensemble.BaggingClassifier(make_pipeline(StandardScaler(), tree()), 5, random_state=0),
    "voting": ensemble.VotingClassifier([("a", forest()), ("b", boosting(n_estimators=5))], voting="soft"),
    "stacking": ensemble.StackingClassifier([("a", forest()), ("b", tree())], cv=2),
    "calibrated": CalibratedClassifierCV(forest(), cv=2),
    "threshold": FixedThresholdClassifier(boosting(), threshold=0.3),
    "monotone": make_pipeline(FunctionTransformer(lambda x: -x[:, ::-1]), PowerTransformer(), forest()),
    "turned": make_pipeline(PCA(whiten=True), forest()),
    "projected": make_pipeline(PCA(1), forest()),
    "turned neighbours": make_pipeline(PCA(whiten=True), KNeighborsClassifier(4)),
    "selected neighbours": make_pipeline(SelectKBest(k=1), KNeighborsClassifier(3)),
    "neighbours' threshold": FixedThresholdClassifier(KNeighborsClassifier(7), threshold=0.25),
}


@pytest.mark.parametrize(
    ("name", "d"),
    [(name, d) for name in MODELS for d in (1, 2)] + [("turned", 3), ("projected", 3), ("selected neighbours", 3)],
)
def test_every_wrapping_gives_the_boundary_of_its_predictions(name, d):
    model = MODELS[name].fit(*sample(d, 100 if d < 3 else 30, 1))
    found = auditor(d).audit(model)
    assert_is_boundary(found, model)
    if d < 3:
        assert found.adversarial_risk > attack_on_pixels(model, d, {1: 20_000, 2: 200}[d]) - 1e-4


def test_named_columns_and_swapped_classes():
    points, labels = sample(2, 100, 2)
    table = pd.DataFrame(points * [3, 1] + [1000, 0], columns=["a", "b"])
    own = Auditor(table, np.where(labels, 10, 9), epsilon=EPSILON)
    for last in forest(), KNeighborsClassifier(4):
        # As text, "10" comes before "9".
        front = make_column_transformer((StandardScaler(), ["b"]), ("passthrough", ["a"])).set_output(
            transform="pandas"
        )
        model = make_pipeline(front, last).fit(table, np.where(labels, "10", "9"))
        found, moved = own.audit(model), table + np.random.default_rng(0).normal(size=points.shape)
        assert found.status == "ok"
        assert (tracing.sides(found.boundary, moved.to_numpy()) == (model.predict(moved) == "10")).all()


@pytest.mark.parametrize(("d", "count"), [(1, 5000), (2, 300), (3, 40)])
def test_pixel_attacks_converge_to_the_audit_of_neighbours(d, count):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(*sample(d, 100 if d < 3 else 40, 3))
    found = auditor(d).audit(model)
    coarse, fine = (found.adversarial_risk - attack_on_pixels(model, d, k * count) for k in (1, 2))
    assert 0 < fine < 0.7 * coarse
    # Pixels converge at first order only. Distances to the mesh, whose facets `predict` confirms, tell more.
    assert_is_boundary(found, model)
    normal = norm.ppf(qmc.Sobol(d, seed=0).random_base2(16))
    shares = [sign * extended_distance(found.boundary, normal + sign * np.eye(d)[0]) <= EPSILON for sign in (-1, 1)]
    assert found.adversarial_risk == pytest.approx(np.mean(shares), abs={1: 2e-5, 2: 3e-4, 3: 8e-4}[d])


@pytest.mark.parametrize("seed", range(18))
def test_neighbours_around_every_corner_of_their_diagram(seed):
    """Every island has a corner that is equally far from d + 1 rows."""
    random, d = np.random.default_rng(seed), 1 + seed % 3
    points, labels = sample(d, {1: 40, 2: 24, 3: 14}[d], seed)
    if seed % 2:  # on a lattice, with ties and repeated rows
        points = np.round(points * (8 if d == 1 else 1.5)) * (0.1 if d == 1 else 0.7)
        _, first, index = np.unique(points + 0.0, axis=0, return_index=True, return_inverse=True)
        labels = labels[first][index]
    model = KNeighborsClassifier(int(random.integers(1, 9))).fit(points, labels)
    groups = points[np.array(list(combinations(range(len(points)), d + 1)))]
    edges, heights = groups[:, 1:] - groups[:, :1], (groups**2).sum(axis=2)
    sound = np.abs(np.linalg.det(edges)) > 1e-6
    corners = np.linalg.solve(2 * edges[sound], (heights[sound, 1:] - heights[sound, :1])[:, :, None])[:, :, 0]
    probes = corners[:, None] + 1e-5 * random.normal(size=(len(corners), 20, d))
    assert_is_boundary(auditor(d).audit(model), model, probes.reshape(-1, d))


class Altered(DecisionTreeClassifier):
    def predict(self, X):
        return super().predict(X) | (np.abs(X) < 1e-9).all(axis=1)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KNeighborsClassifier(weights="distance"), "weighted"),
        (make_pipeline(PowerTransformer(), KNeighborsClassifier()), "not affine"),
        (
            make_pipeline(PolynomialFeatures(include_bias=False), FunctionTransformer(lambda x: x[:, 1:]), tree()),
            "monotone",
        ),
        (ensemble.VotingClassifier([("a", tree()), ("b", LogisticRegression())], voting="soft"), "other members"),
        (boosting(init=LogisticRegression()), "jump"),
        (Altered(), "only labels"),
    ],
)
def test_what_is_not_exact_says_so(model, reason):
    found = auditor(1).audit(model.fit(*sample(1, 60, 0)))
    assert found.status.startswith("lower bound") and reason in found.status and found.gap_bound is None


def test_ties_metrics_and_limits_give_lower_bounds(monkeypatch):
    points, labels = sample(1, 60, 0)
    assert "ties" in auditor(1).audit(KNeighborsClassifier().fit(points.round(), labels)).status
    assert auditor(1).audit(KNeighborsClassifier(1, algorithm="brute").fit(points.round(), labels)).status == "ok"
    assert "not Euclidean" in auditor(2).audit(KNeighborsClassifier(p=1).fit(*sample(2, 10, 0)), 1e-2).status
    model = boosting().fit(points, labels)
    exact = auditor(1).audit(model)
    monkeypatch.setattr(blocks, "MOST_FACETS", 1)
    found = auditor(1).audit(model)
    assert found.status.startswith("lower bound") and found.adversarial_risk <= exact.adversarial_risk + 1e-7


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(min_samples_split=99), KNeighborsClassifier(21)])
def test_a_model_that_always_says_the_same(model, d):
    found = auditor(d).audit(model.fit(*sample(d, 21, 0)))
    assert found.status == "ok" and found.boundary.is_empty and found.adversarial_risk == pytest.approx(0.5)


def test_thresholds_that_no_single_precision_number_parts_leave_no_sliver():
    model = ensemble.RandomForestClassifier(3, max_depth=1, random_state=0).fit([[-1], [1]] * 9, [0, 1] * 9)
    # Between the first two thresholds, two of the three trees would vote for class 1.
    for member, threshold, votes in zip(model, (-1 + 1e-10, -1 + 2e-10, 0), ([0, 1], [1, 0], [0, 1]), strict=True):
        member.tree_.threshold[0] = threshold
        member.tree_.value[1:, 0] = np.eye(2)[votes]
    found = auditor(1).audit(model)
    assert found.status == "ok" and found.adversarial_risk == pytest.approx(norm.sf(1 - EPSILON))
