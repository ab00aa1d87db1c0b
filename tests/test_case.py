import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flows import Boundary, Case, Classes, GaussianMixture, InputError, case_from_table, load_case

CASES = sorted((Path(__file__).parent.parent / "scripts" / "cases").glob("*.toml"))
TOP = "epsilon = [0.2, 0.1]\n"
FIRST = "[class0]\nweight = 1\ngaussians = [{ mean = [0, 0], cov = [[4, 0], [0, 4]] }]\n"
SECOND = "[class1]\nweight = 2\ngaussians = [{ mean = [1, 0], cov = [[1, 0], [0, 1]] }]\n"
GOOD = TOP + FIRST + SECOND
FORMULA = '[class1]\nweight = 1\nformula = "x"\n'
START = '[start]\nmesh = "solid.obj"\n'
SOLID = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 1 4 3\n"


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "case.toml").write_text(text)
        return load_case(tmp_path / "case.toml")

    (tmp_path / "solid.obj").write_text(SOLID)
    return from_text


@pytest.fixture
def repeat(tmp_path):
    def through_json(case):
        (tmp_path / "run.json").write_text(json.dumps({"case": case.describe()}))
        return load_case(tmp_path / "run.json")

    return through_json


@pytest.fixture
def table(tmp_path):
    points = np.random.default_rng(0).normal(size=(60, 2)) * [1, 100]
    lines = [f"{a:.3f},{b:.1f},{row % 2}\n" for row, (a, b) in enumerate(points)]
    (tmp_path / "t.csv").write_text("a,b,kind\n" + "".join(lines))
    return tmp_path / "t.csv"


def assert_same(first, second):
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (9, first.dimension))
    assert first.describe() == second.describe()
    assert (first.classes.log_ratio(points) == second.classes.log_ratio(points)).all()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_record_repeats_the_case_exactly(path, repeat):
    case = load_case(path)
    assert_same(case, repeat(case))


def test_defaults(load):
    case = load("\ufeff" + GOOD.replace("0.2, 0.1", "0.2, 0, 0.1, 0.2"))
    assert (case.epsilon, case.methods) == ((0, 0.1, 0.2), ("flow", "perimeter", "adversarial"))
    assert case.classes.weights == pytest.approx((1 / 3, 2 / 3))
    assert Case(case.classes, epsilon=np.array([0.1, 0.2, 0])).describe() == case.describe()


@pytest.mark.parametrize("density", ["mixture", "kde"])
def test_data_in_a_file_and_in_python_agree_and_repeat(load, repeat, table, density):
    case = load(TOP + f'[data]\nfile = "t.csv"\nlabel = 3\nclasses = [0, 1]\nstandardize = true\ndensity = "{density}"')
    np.testing.assert_allclose(case.samples.points.std(axis=0), 1)
    assert_same(case, case_from_table(table, epsilon=[0.1, 0.2], density=density, standardize=True))
    assert_same(case, repeat(case))


def test_a_changed_table_changes_the_case(repeat, table):
    mixture, kde = (case_from_table(table, epsilon=0.1, density=density) for density in ("mixture", "kde"))
    table.write_text(table.read_text() + "0.5,3,1\n")
    assert case_from_table(table, epsilon=0.1, density="kde").describe() != kde.describe()
    assert_same(mixture, repeat(mixture))
    with pytest.raises(InputError, match="has changed since this run"):
        repeat(kde)


def test_a_start_mesh_is_in_the_coordinates_of_a_standardized_table(load, repeat, tmp_path):
    points = np.random.default_rng(0).normal([0.3, 1, -2], [1, 5, 20], (40, 3))
    np.savetxt(tmp_path / "t.csv", np.column_stack([points, np.arange(40) % 2]), delimiter=",")
    data = '[data]\nfile = "t.csv"\nstandardize = true\n'
    case = load(TOP + START + data)
    assert np.allclose(points.mean(axis=0) + points.std(axis=0) * case.start.points, load(TOP + START).start.points)
    assert repeat(case).describe() == case.describe()
    with pytest.raises(InputError, match="the mesh lies in 3 dimensions, the classes in 2"):
        load(TOP + START + data + "features = [1, 2]")


def test_a_start_mesh_repeats_unless_it_changed(load, repeat, tmp_path):
    case = load(TOP + START)
    assert (case.methods, case.dimension, case.classes) == (("curvature",), 3, None)
    assert repeat(case).describe() == case.describe()
    (tmp_path / "solid.obj").write_text(SOLID.replace("v 0 0 1", "v 0 0 2"))
    with pytest.raises(InputError, match="has changed since this run"):
        repeat(case)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("epsilon", "epsilons"), "epsilons: unknown key; did you mean epsilon"),
        (GOOD + "tolerance = 1e-3", "class1.tolerance: this key belongs at the top"),
        (GOOD.replace("0.1]", "-0.1]"), r"epsilon\[2\]: must be greater than or equal to 0"),
        (GOOD.replace("0.1]", "nan]"), r"epsilon\[2\]: must be a finite number"),
        (GOOD.replace("0.2, 0.1", "0.1," * 1001), "epsilon: has 1001 entries; the limit is 1000"),
        (GOOD.replace("0.2, 0.1", ""), "epsilon: has 0 entries"),
        ("resolution = 100000\n" + GOOD, "resolution: must be less than or equal to 10000"),
        ("tolerance = 0\n" + GOOD, "tolerance: must be greater than 0"),
        ('methods = ["fast"]\n' + GOOD, r"methods\[1\]: must be 'flow', "),
        (GOOD.replace("weight = 2", "weight = 0"), "class1.weight: must be greater than 0"),
        (GOOD.replace("[[1, 0], [0, 1]]", "[[1, 2], [2, 1]]"), r"class1.gaussians\[1\].cov: .* not positive definite"),
        (GOOD.replace("[[1, 0], [0, 1]]", "[[1, 0.5], [0, 1]]"), r"class1.gaussians\[1\].cov: .* not symmetric"),
        (GOOD.replace("[[1, 0], [0, 1]]", "[[1]]"), r"class1.gaussians\[1\].cov: .* 2 × 2"),
        (GOOD.replace("[1, 0], cov = [[1, 0], [0, 1]]", "[1], cov = [[1]]"), "class0 has dimension 2, but class1"),
        (TOP + FIRST, "class1: this table is missing"),
        (TOP, "a case needs"),
        (TOP + FIRST + FORMULA, "box: this key is missing"),
        ("box = [[-1, 1], [-1, 1]]\n" + TOP + FIRST + FORMULA, "class1.formula: the density is negative"),
        ("box = [[1, -1], [-1, 1]]\n" + TOP + FIRST + FORMULA, "box: .* low end first"),
        ("box = [[-1, 1], [-1, 1]]\n" + GOOD, "box: only formulas"),
        (GOOD + '[data]\nfile = "t.csv"', "data: give either"),
        (TOP + '[data]\nfile = "none.csv"', r"data: .*none\.csv: cannot be read"),
        ('methods = ["flow"]\n' + TOP + START, 'methods: "flow" needs two classes'),
        ('methods = ["perimeter"]\n' + TOP + START, 'methods: "perimeter" has no starting mesh'),
        (GOOD + START, "start: the mesh lies in 3 dimensions"),
        (GOOD + "=", "is not valid TOML: .*line 8"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_name_the_file_the_key_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=rf"case\.toml: {message}"):
        load(text)


@pytest.mark.parametrize(
    "start",
    [
        Boundary.empty(np.array([[0.0, 1]] * 2), False),
        Boundary(np.zeros((1, 1)), np.zeros((1, 1), int), np.array([[-1.0, 1]]), False),
    ],
)
def test_a_start_that_is_no_curve_or_surface_is_refused(start):
    with pytest.raises(InputError, match="start: must be a curve or a surface"):
        Case(None, 0.1, start=start)


def test_a_case_made_in_python_is_checked():
    normal = GaussianMixture([1], [[0]], [[[1]]])
    case = Case(Classes((1, 3), (normal, normal)), 0.1)
    assert case.classes.weights == pytest.approx((0.25, 0.75))
    with pytest.raises(InputError, match="tolerance: must be greater than 0"):
        replace(case, tolerance=-1.0)
    with pytest.raises(InputError, match="weights must be a list of positive"):
        Case(Classes((1, -1), (normal, normal)), 0.1)
