"""Folders that release 0.1.0 wrote, the record of a run, and the lock on its folder.

released/format-1 holds those folders without their report and picture. iris.csv is Fisher's data, from scikit-learn.
"""

import csv
import json
import pickle
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import flows
from flows import InputError, cli, load_case, load_result
from flows.output.checkpoint import same_solution
from flows.output.folder import Folder
from flows.output.record import source_commit
from flows.results import Solution

ROOT = Path(__file__).parent.parent
LINE, BEAN = (ROOT / f"scripts/cases/{name}.toml" for name in ("line1", "bean2"))
IRIS = ["--label", "species", "--classes", "versicolor,virginica", "--features", "sepal width (cm),petal width (cm)"]
FINISHED = ["line1", "iris", "ball3"]


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/format-1", tmp_path / "released"))


def command(*words):
    assert not cli.app(list(map(str, words)), standalone_mode=False)


def table(folder, name="summary.csv"):
    return list(csv.DictReader(Path(folder, name).read_text().splitlines()))


def record(folder):
    return json.loads(Path(folder, "run.json").read_text())


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", FINISHED)
def test_a_released_folder_opens_whole_and_stays_as_it_was(name):
    before, result = contents(name), load_result(name)
    for items, file in ((result.solutions, "summary.csv"), (result.distances, "distances.csv")):
        for item, row in zip(items, table(name, file), strict=True):
            assert {key: "" if (value := getattr(item, key)) is None else str(value) for key in row} == row
    assert len(result.events) == len(table(name, "events.csv"))
    assert load_case(f"{name}/run.json").extension == "literal"
    assert contents(name) == before
    command("report", name, "--figures")
    assert before.items() < contents(name).items() and Path(name, "report.html").exists()


def test_old_rows_are_certified_by_the_relative_gap_and_their_distances_have_errors():
    iris, line = load_result("iris"), load_result("line1")
    # Both were `ok` by the absolute gap of 1e-3, but lie 0.28% and 0.40% above their bounds.
    assert [row.certified for row in iris.solutions] == [None, None, False, False]
    assert [row.certified for row in line.solutions[4:]] == [True] * 6
    assert iris.distances[0].hausdorff_error == pytest.approx(1.368e-5 + 1.535e-6, rel=1e-3)
    assert [apart.hausdorff_error is None for apart in line.distances[3:6]] == [True, True, False]
    assert {order.points for order in line.orders} == {1, 2}


@pytest.mark.parametrize("name", ["line1", "iris"])
def test_a_released_run_repeats_as_literal(name):
    command("run", f"{name}/run.json", "--methods", "flow", "-o", "again")
    assert record("again")["case"]["extension"] == "literal"
    for old, new in zip(table(name), table("again"), strict=False):
        assert new["status"].partition(":")[0] == old["status"].partition(":")[0]
        assert float(new["risk"]) == pytest.approx(float(old["risk"]), abs=2e-6)


def test_a_frame_of_a_released_folder_is_audited(capsys):
    command("audit", "iris/frames/flow_0.1.vtu", "iris/run.json", "--format", "json")
    (found,) = json.loads(capsys.readouterr().out)
    assert found["adversarial_risk"] == pytest.approx(float(table("iris")[1]["adversarial_risk"]), abs=2e-5)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("line1", [LINE]),
        ("ball3", ["ball3/run.json"]),
        ("iris", ["iris.csv", *IRIS, "--standardize", "--epsilon", "0.1"]),
    ],
)
def test_the_old_command_resumes_a_finished_folder_and_keeps_its_rows(name, source):
    before = table(name)
    command("run", *source, "-o", name, "--resume")
    for old, new in zip(before, table(name), strict=True):
        assert float(new["adversarial_risk"]) == pytest.approx(float(old["adversarial_risk"]), abs=1e-11)
    now = record(name)
    assert (now["format"], now["case"]["extension"]) == (2, "literal")
    assert [earlier["versions"]["adversarial-flows"] for earlier in now["earlier"]] == ["0.1.0"]
    assert len(load_result(name).velocities) == sum(row["method"] in ("perimeter", "adversarial") for row in before)


def test_an_unfinished_folder_is_finished_as_literal_unless_another_extension_is_named():
    case, before = pickle.loads(pickle.dumps(replace(load_case(BEAN), epsilon=[0.025, 0.05, 0.1]))), contents(".")
    case = replace(case, tolerance=None)
    assert case.extension == "ratio"
    with pytest.raises(InputError, match='extension "ratio", because the run was begun with "literal"'):
        flows.solve(replace(case, extension="ratio"), "unfinished", resume=True)
    assert contents(".") == before
    result = flows.solve(case, "unfinished", resume=True)
    # By Fourier collocation. The ratio extension gives 0.204230.
    assert result.solution("flow", 0.1).risk == pytest.approx(0.2046110, abs=5e-6)
    assert (kept := Path("unfinished/checkpoints/bayes_0.0.npz")).read_bytes() == before[kept]
    again = flows.solve(case, "unfinished", resume=True)
    assert all(map(same_solution, again.solutions, result.solutions))


def test_a_fit_may_differ_by_rounding_but_no_more():
    case = load_case("iris/run.json")

    def shifted(by):
        densities = tuple(density.rescaled(np.full(2, by), 1.0) for density in case.classes.densities)
        return replace(case, classes=replace(case.classes, densities=densities))

    Folder.create("iris", shifted(1e-14), resume=True)
    with pytest.raises(InputError, match="changed in class0, class1"):
        Folder.create("iris", shifted(1e-6), resume=True)


def test_a_later_format_is_refused_but_can_be_overwritten():
    Path("line1/run.json").write_text(json.dumps(record("line1") | {"format": 3}))
    case = load_case(LINE)
    for read in (load_result, lambda f: load_case(f"{f}/run.json"), lambda f: flows.solve(case, f, resume=True)):
        with pytest.raises(InputError, match=r"run\.json: written in format 3"):
            read("line1")
    flows.solve(case, "line1", overwrite=True)
    now = record("line1")
    assert (now["format"], now["case"]["extension"]) == (2, "ratio") and "MPI" in now["mpi"] and "earlier" not in now


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_commit_is_that_of_the_packages_own_checkout(tmp_path, monkeypatch):
    def checkout(name, project, package="flows"):
        root = tmp_path / name
        (root / package).mkdir(parents=True)
        (root / package / "__init__.py").write_text("")
        (root / "pyproject.toml").write_text(f'[project]\nname = "{project}"\n')
        for words in ("init", "add .", "-c user.name=n -c user.email=n@example.org commit -m one", "rev-parse HEAD"):
            said = subprocess.run(["git", *words.split()], cwd=root, check=True, capture_output=True, text=True)
        return root / package, said.stdout.strip()

    (own, commit), (copied, _) = checkout("own", "adversarial-flows"), checkout("paper", "paper")
    installed, _ = checkout("around", "adversarial-flows", "venv/site-packages/flows")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "paper/.git"))
    monkeypatch.chdir(tmp_path / "paper")
    assert source_commit(own) == (commit, False)
    assert source_commit(copied) == source_commit(installed) == (None, None)
    (own / "__init__.py").write_text("edited")
    assert source_commit.__wrapped__(own) == (commit, True)
    shutil.copytree(own.parent, archive := tmp_path / "paper/archive", ignore=shutil.ignore_patterns(".git"))
    assert source_commit(archive / "flows") == (None, None)


def test_a_live_run_keeps_others_out_and_a_killed_one_does_not():
    code = (
        "import flows, sys\n"
        "def pause(done, *_):\n"
        "    if done: print('writing', flush=True); sys.stdin.read()\n"
        f"flows.solve(flows.load_case({str(LINE)!r}), 'out', progress=pause)"
    )
    other = replace(load_case(LINE), epsilon=[0.2], methods=["flow"])
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"writing\n"
        before = contents("out")
        for options in ({}, {"overwrite": True}, {"resume": True}):
            with pytest.raises(InputError, match="another run is writing"):
                flows.solve(other, "out", **options)
        words = ["mpirun", "-n", "2", "flows", "run", LINE, "-o", "out", "--overwrite"]
        ended = subprocess.run(words, capture_output=True, text=True, timeout=120)
        assert ended.returncode == 2 and ended.stderr.count("another run is writing") == 1
        assert contents("out") == before
        first.kill()
    assert len(flows.solve(other, "out", overwrite=True).solutions) == 2
    assert not list(Path("out").glob(".*"))


def test_an_interrupted_run_frees_its_folder():
    def interrupt(done, *_):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept_alive:  # noqa: F841
        flows.solve(load_case(LINE), "out", progress=interrupt)
    assert len(flows.solve(load_case(LINE), "out", resume=True).solutions) == 10


def test_rows_of_two_cases_never_mix_even_without_the_lock():
    case, row = load_case(LINE), Solution("flow", 0.1, "failed: no set")
    with ExitStack() as hold:
        first = Folder.create("out", case, hold=hold)
        first.store(row)
        Path("out").rename("moved")
        second = Folder.create("out", replace(case, tolerance=0.5))
        with pytest.raises(InputError, match="taken over"):
            first.store(row)
    shutil.copytree("moved/checkpoints", "out/checkpoints")
    with pytest.raises(InputError, match=r"flow_0\.1\.npz.*another case"):
        second.finished()
