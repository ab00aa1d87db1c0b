import csv
import io
import json
import runpy
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.stats import chi, ncx2, norm, qmc
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import flows
from flows import Auditor, Classes, GaussianMixture, InputError
from flows.cli import app

ROOT = Path(__file__).parent.parent
EPSILON = 0.2


def pair(d, shift=0.0, scale=1.0):
    means = [shift + sign * scale * np.eye(d)[0] for sign in (-1, 1)]
    return Classes((0.5, 0.5), tuple(GaussianMixture([1], [mean], [scale**2 * np.eye(d)]) for mean in means))


@cache
def auditor(d):
    return Auditor(pair(d), epsilon=EPSILON)


@cache
def sample(d=2):
    labels = np.arange(120) % 2
    return np.random.default_rng(0).normal(size=(120, d)) + np.outer(2 * labels - 1, np.eye(d)[0]), labels


@pytest.mark.parametrize(("d", "allowed"), [(1, 1e-9), (2, 1e-6), (3, 5e-5)])
def test_a_half_space_against_closed_forms(d, allowed, tmp_path):
    normal = np.array([1, 0.5, -0.3])[:d] / np.linalg.norm([1, 0.5, -0.3][:d])
    found = auditor(d).audit(lambda x: x @ normal - 0.3)
    margins = normal[0] + np.array([0.3, -0.3])
    plain, attacked = norm.sf(margins).mean(), norm.sf(margins - EPSILON).mean()
    assert found.status == "ok"
    assert (found.risk, found.adversarial_risk) == pytest.approx((plain, attacked), abs=allowed)
    assert found.perimeter == pytest.approx(norm.pdf(margins).mean(), abs=allowed)
    assert found.nonlocal_perimeter == pytest.approx((attacked - plain) / EPSILON, abs=5 * allowed)
    assert found.gap == pytest.approx(attacked - norm.sf(1 - EPSILON), abs=2 * allowed)
    assert found.gap <= found.gap_bound < found.gap + 5e-3
    found.plot(tmp_path / "audit.png", "costs $5 and $6")
    assert (tmp_path / "audit.png").read_bytes().startswith(b"\x89PNG")


def test_the_picture_shows_all_of_the_risk():
    found = auditor(2).audit(lambda x: (x**2).sum(axis=1) < 1)
    loss, excess = (axes.images[0] for axes in found.figure().axes[1:3])
    x0, x1, y0, y1 = loss.get_extent()
    assert loss.get_array().mean() * (x1 - x0) * (y1 - y0) == pytest.approx(found.adversarial_risk, rel=0.1)
    assert excess.get_array().mean() * (x1 - x0) * (y1 - y0) == pytest.approx(found.gap, rel=0.1)


def test_units_and_offsets_change_nothing():
    here = auditor(2).audit(lambda x: x[:, 0] > np.sin(x[:, 1]))
    there = flows.audit(
        lambda x: (x[:, 0] - 1e4) / 1e-3 > np.sin((x[:, 1] - 1e4) / 1e-3), pair(2, 1e4, 1e-3), epsilon=1e-3 * EPSILON
    )
    assert (there.adversarial_risk, there.perimeter / 1e3) == pytest.approx(
        (here.adversarial_risk, here.perimeter), 1e-4
    )


@pytest.mark.parametrize(("d", "allowed"), [(2, 2e-5), (3, 1e-3)])
def test_hard_labels_with_corners(d, allowed):
    # For the orthant {x > 0} and a standard Gaussian, the distance on k negative coordinates has the law χ_k.
    standard = GaussianMixture([1], [np.zeros(d)], [np.eye(d)])
    found = flows.audit(lambda x: (x > 0).all(axis=1), Classes((0.3, 0.7), (standard, standard)), epsilon=EPSILON)
    grown = (1 + sum(count * chi.cdf(EPSILON, k + 1) for k, count in enumerate({2: [2, 1], 3: [3, 3, 1]}[d]))) / 2**d
    exact = 0.3 * grown + 0.7 * (1 - norm.sf(EPSILON) ** d)
    assert found.adversarial_risk == pytest.approx(exact, abs=allowed)
    assert abs(found.adversarial_risk - exact) < found.error_estimate + allowed / 10
    assert found.perimeter == pytest.approx(d * norm.pdf(0) / 2 ** (d - 1), abs=10 * allowed)


def draws(classes):
    normal = norm.ppf(qmc.Sobol(classes.dimension, seed=0).random_base2(16))
    for label, (weight, rho) in enumerate(zip(classes.weights, classes.densities, strict=True)):
        for share, mean, covariance in zip(rho.weights, rho.means, rho.covariances, strict=True):
            yield label, weight * share, mean + normal @ np.linalg.cholesky(covariance).T


@pytest.mark.parametrize("d", [2, 3])
def test_a_tree_against_the_distances_to_its_leaves(d):
    model = DecisionTreeClassifier(random_state=0).fit(*sample(d))
    found, tree, leaves = auditor(d).audit(model), model.tree_, []

    def descend(node, low, high):
        if tree.children_left[node] < 0:
            return leaves.append((tree.value[node].argmax(), low, high))
        cut = np.arange(d) == tree.feature[node]
        descend(tree.children_left[node], low, np.where(cut, tree.threshold[node], high))
        descend(tree.children_right[node], np.where(cut, tree.threshold[node], low), high)

    descend(0, np.full(d, -np.inf), np.full(d, np.inf))
    plain = attacked = 0
    for own, low, high in leaves:
        for label, mean in enumerate((-np.eye(d)[0], np.eye(d)[0])):
            plain += (own != label) * (norm.cdf(high - mean) - norm.cdf(low - mean)).prod() / 2
    for label, weight, x in draws(found.case.classes):
        gaps = [np.linalg.norm(x - x.clip(low, high), axis=1) for own, low, high in leaves if own != label]
        attacked += weight * np.mean(np.min(gaps, axis=0) <= EPSILON)
    assert found.risk == pytest.approx(plain, abs=1e-5)
    assert found.adversarial_risk == pytest.approx(attacked, abs=6e-4)


@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingClassifier])
def test_ensembles_agree_with_their_traced_labels(kind):
    model = kind(n_estimators=3, max_depth=2, random_state=0).fit(*sample())
    exact, traced = auditor(2).audit(model), auditor(2).audit(lambda x: model.predict(x))
    assert len(exact.boundary.cells) < 30 < len(traced.boundary.cells)
    assert exact.adversarial_risk == pytest.approx(traced.adversarial_risk, abs=5e-5)


def test_an_island_far_below_the_survey_is_found_from_its_training_point():
    points, labels = sample()
    centre = points[labels == 0][np.argmin(np.abs(points[labels == 0] - [-1, 0]).sum(axis=1))]
    own = Auditor(points, labels, epsilon=EPSILON)
    plain = own.audit(lambda x: x[:, 0] > 0)
    spotted = own.audit(lambda x: (x[:, 0] > 0) | (KDTree([centre]).query(x)[0] < 2e-3))
    ball = np.pi * EPSILON**2 * np.exp(own.case.classes.log_f(0, centre[None])[0])
    assert spotted.adversarial_risk - plain.adversarial_risk == pytest.approx(ball, rel=0.05)


@pytest.mark.parametrize("seed", range(9))
def test_scores_lead_to_islands_that_no_grid_meets(seed):
    random, d = np.random.default_rng(seed), 1 + seed % 3
    centre = np.r_[-1, 0, 0][:d] + random.uniform(-0.4, 0.4, d)
    radius, width = 10 ** random.uniform(-6, -4), {1: 1e-3, 2: 0.02, 3: 0.15}[d]

    def score(x):
        squares = ((x - centre) ** 2).sum(axis=1)
        if seed < 3:  # a cone, whose tip just passes 0
            return np.maximum(x[:, 0], radius - np.sqrt(squares))
        # A narrow bump on a slope, likewise.
        return x[:, 0] * (1 - np.exp((radius**2 - squares) / (2 * width**2)))

    found = auditor(d).audit(score)
    ball = ncx2.cdf((EPSILON + radius) ** 2, d, ((centre + np.eye(d)[0]) ** 2).sum()) / 2
    assert found.status == "ok" and found.boundary.component_count == (3 if d == 1 else 2)
    assert found.adversarial_risk - norm.sf(1 - EPSILON) == pytest.approx(ball, rel=0.02)


def test_labels_and_steps_give_only_a_lower_bound():
    model = GradientBoostingClassifier(n_estimators=5).fit(*sample(1))
    steps = [lambda x: x > 0, lambda x: np.sign(x), lambda x: model.predict_proba(x), lambda x: x + np.round(x)]
    for classifier in steps:
        found = auditor(1).audit(classifier)
        assert found.status.startswith("lower bound") and "at least" in str(found) and "at most" not in str(found)
        assert found.gap_bound is None and found.summary()["gap_bound"] is None and found.gap >= 0


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=1e4),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.3),
        SVC(gamma=30),
        MLPClassifier((8,), solver="lbfgs", max_iter=2000, alpha=0.1, random_state=0),
    ],
)
def test_models_with_scores_agree_with_their_labels(model):
    found = auditor(1).audit(model.fit(*sample(1)))
    assert found.status == "ok"
    assert found.adversarial_risk == pytest.approx(auditor(1).audit(lambda x: model.predict(x)).adversarial_risk)


def test_a_score_for_each_class():
    model = LogisticRegression().fit(*sample(1))
    forms = [model.predict_proba, model.predict_log_proba, model.decision_function, lambda x: model.predict_proba(x)]
    forms += [lambda x: model.predict_log_proba(x), lambda x: np.c_[np.zeros(len(x)), model.decision_function(x)] - 50]
    audits = [auditor(1).audit(form) for form in forms]
    assert {found.status for found in audits} == {"ok"}
    assert [found.risk for found in audits] == pytest.approx([auditor(1).audit(model).risk] * 6, abs=1e-9)


@pytest.mark.parametrize(("bound", "status"), [(0.2, "not refined"), (0.29, "not certified")])
def test_a_classifier_that_beats_the_optimum_replaces_it(bound, status):
    own = Auditor(pair(1), epsilon=EPSILON)
    own._solved = replace(own._solved, adversarial_risk=0.3, lower_bound=bound)
    best = own.audit(lambda x: x - 0.1)
    assert best.gap == 0 <= best.gap_bound and best.optimum.status.startswith(status)
    assert best.optimum.boundary.points[0, 0] == pytest.approx(0.1)
    worse = own.audit(lambda x: x - 0.3)
    assert worse.gap == worse.adversarial_risk - best.adversarial_risk > 0


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_optimum_itself_has_no_negative_gap(d):
    found = auditor(d).audit(lambda x: x[:, 0])
    assert 0 <= found.gap < 1e-4 and found.gap <= found.gap_bound and found.optimum.status == "ok"


def test_nearest_neighbours_against_sampling():
    model = KNeighborsClassifier(1).fit(*sample())
    found = flows.audit(model, *sample(), epsilon=0.05)
    exact = sum(weight * np.mean(model.predict(x) != label) for label, weight, x in draws(found.case.classes))
    assert found.risk == pytest.approx(exact, abs=5e-4)


def test_labels_keep_their_meaning():
    table, words = pd.DataFrame(sample()[0][:, :1], columns=["size"]), np.array(["wet", "dry"])[sample()[1]]
    own, model = Auditor(table, words, epsilon=EPSILON), LogisticRegression().fit(table, words)
    cut = -model.intercept_[0] / model.coef_[0, 0]
    forms = [model, lambda x: x < cut, lambda x: cut - x[:, 0], lambda x: np.where(x < cut, "wet", "dry")]
    risks = [own.audit(form).risk for form in forms]
    assert risks[0] < 0.25
    assert risks == pytest.approx([risks[0]] * 4, abs=1e-9)
    numbered = Auditor(table, 2 - sample()[1], epsilon=EPSILON)
    assert numbered.audit(lambda x: np.where(x < cut, 2, 1)).risk == pytest.approx(risks[0], abs=1e-9)
    assert own.audit(lambda x: np.ones(len(x), bool)).adversarial_risk == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (lambda x: 1 / (1 + np.exp(-x[:, 0])), "sign tells no class"),
        (lambda x: -np.logaddexp(0, -x[:, 0]), "sign tells no class"),
        (lambda x: np.log(norm.cdf(9 * x[:, 0]) + 1e-12), "sign tells no class"),
        (lambda x: np.hstack([x, x, x]), "one label or score for each row"),
        (lambda x: np.where(x > 0, np.nan, -1), "NaN"),
        (lambda x: np.where(x > 0, "a", "b"), "must return True and False"),
        (LogisticRegression().fit(*sample()), "takes 2 features"),
        (LogisticRegression().fit([[0], [1], [2]], [0, 1, 2]), "3 classes"),
        ("model.pkl", "must be a fitted model"),
    ],
)
def test_ambiguous_classifiers_are_refused(classifier, message):
    with pytest.raises(InputError, match=message):
        auditor(1).audit(classifier)


def command(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False).stdout


def write_curve(path, points, closed):
    order = " ".join(map(str, [*range(1, len(points) + 1), *[1] * closed]))
    path.write_text("".join(f"v {x} {y} 0\n" for x, y in points) + f"l {order}\n")
    return path


def test_the_command_on_a_closed_mesh(tmp_path):
    angles = np.arange(400) * np.pi / 200
    mesh = write_curve(tmp_path / "circle.obj", 1.5 * np.column_stack([np.cos(angles), np.sin(angles)]), True)
    given = mesh, ROOT / "scripts/cases/ball2.toml", "--epsilon", 0.1
    (row,) = csv.DictReader(io.StringIO(command(*given, "--format", "csv", "--plot", tmp_path / "a.pdf")))
    assert float(row["adversarial_risk"]) == pytest.approx((chi.cdf(0.8, 2) + chi.sf(1.4, 2)) / 2, abs=2e-5)
    assert (tmp_path / "a.pdf").exists()
    (turned,) = json.loads(command(*given, "--format", "json", "--complement"))
    assert turned["risk"] == pytest.approx(1 - float(row["risk"]))


def test_the_command_on_an_open_mesh_and_on_a_frame(tmp_path):
    case = ROOT / "scripts/cases/tilted2.toml"
    short = write_curve(tmp_path / "short.obj", [(0, 1), (0, -1)], False)
    with pytest.raises(InputError, match="--box"):
        command(short, case)
    with pytest.raises(InputError, match="of the mass lies beyond its box"):
        command(short, case, "--box=-1,1,-1,1")
    line = write_curve(tmp_path / "line.obj", [(30, 40), (-30, -40)], False)
    assert "L₀       0.08876" in command(line, case, "--box=-40,40,-40,40", "--epsilon", 0)
    result = flows.solve(flows.Case(flows.load_case(case).classes, 0.1, ["adversarial"]), tmp_path / "run")
    (row,) = json.loads(
        command(tmp_path / "run/frames/adversarial_0.1.vtu", tmp_path / "run/run.json", "--format=json")
    )
    assert row["adversarial_risk"] == pytest.approx(result.solution("adversarial", 0.1).adversarial_risk, abs=1e-5)
    assert row["gap"] == pytest.approx(0, abs=1e-5)


CENTRE, SCALE = np.array([5000.0, -3.0]), np.array([4.0, 0.5])


def measurements(tmp_path, d=2):
    """A table whose features have units of their own, and its standardized case."""
    points, labels = sample(d)
    table = pd.DataFrame(CENTRE[:d] + SCALE[:d] * points, columns=["mass", "width"][:d])
    table.assign(kind=labels).to_csv(tmp_path / "t.csv", index=False)
    return table, flows.case_from_table(tmp_path / "t.csv", epsilon=EPSILON, methods=["adversarial"], standardize=True)


def test_a_standardized_case_reads_classifiers_in_the_coordinates_of_its_table(tmp_path):
    table, case = measurements(tmp_path)
    own, stump = Auditor(case, epsilon=EPSILON), DecisionTreeClassifier(max_depth=1).fit(table, sample()[1])
    cut, spread = stump.tree_.threshold[0], table["mass"].std(ddof=0)
    exact = 0
    for sign, rho in zip((-1, 1), case.classes.densities, strict=True):
        margins = sign * (rho.means[:, 0] - (cut - table["mass"].mean()) / spread) - EPSILON
        exact += rho.weights @ norm.sf(margins / np.sqrt(rho.covariances[:, 0, 0])) / 2
    for classifier in (stump, lambda x: x[:, 0] > cut):
        found = own.audit(classifier)
        assert found.adversarial_risk == pytest.approx(exact, abs=1e-5)
        assert found.boundary.points[:, 0] == pytest.approx(cut, abs=1e-3)
    loss = found.figure().axes[1].images[0]
    x0, x1, y0, y1 = loss.get_extent()
    assert x0 < cut < x1 and loss.get_array().mean() * (x1 - x0) * (y1 - y0) == pytest.approx(exact, rel=0.1)
    assert own.audit(own.optimum.boundary).gap == pytest.approx(0, abs=1e-5)

    line = write_curve(tmp_path / "line.obj", [(cut, 20), (cut, -20)], False)
    options = "--box=4800,5200,-20,20", "--epsilon", EPSILON, "--standardize", "--format=json"
    (row,) = json.loads(command(line, tmp_path / "t.csv", *options))
    assert row["adversarial_risk"] == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("d", [1, 2])
def test_frames_keep_their_place_between_standardized_and_plain_cases(tmp_path, d):
    standard = measurements(tmp_path, d)[1]
    plain = flows.case_from_table(tmp_path / "t.csv", epsilon=EPSILON, methods=["adversarial"])
    results = {
        "standard": flows.solve(standard, tmp_path / "standard"),
        "plain": flows.solve(plain, tmp_path / "plain"),
    }
    # L₀ has no unit, and both cases fit the same densities.
    for run, case in product(results, repeat=2):
        frame = tmp_path / run / f"frames/adversarial_{EPSILON}.vtu"
        (row,) = json.loads(command(frame, tmp_path / case / "run.json", "--epsilon", 0, "--format=json"))
        assert row["risk"] == pytest.approx(results[run].solution("adversarial", EPSILON).risk, abs=1e-5)

    own, result = Auditor(standard, epsilon=EPSILON), results["standard"]
    with pytest.raises(InputError, match="in_data_coordinates"):
        own.audit(result.solution("bayes").boundary)
    moved = flows.in_data_coordinates(result, standard).solution("adversarial", EPSILON)
    assert own.audit(moved.boundary).gap == pytest.approx(0, abs=1e-5)


def test_the_moons_example(tmp_path):
    audits = runpy.run_path(str(ROOT / "scripts/examples/audit_moons.py"))["main"](tmp_path)
    assert 0 < audits["RBF SVM"].gap < 0.02 < audits["logistic regression"].gap
    assert len(list(tmp_path.glob("*.png"))) == 3
