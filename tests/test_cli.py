"""The commands run, report and example, as a user calls them."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from flows import cli, load_case, read_boundary
from flows.commands.source import read_case
from flows.results import Result, Solution

LINE = Path(__file__).parent.parent / "scripts/cases/line1.toml"
PETALS = ["--label", "species", "--classes", "versicolor,virginica", "--features", "petal length (cm)"]


@pytest.fixture
def flows(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder, and gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["flows", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code or 0, *capsys.readouterr()

    return call


def on_two_ranks(*command):
    return subprocess.run(["mpirun", "-n", "2", *map(str, command)], capture_output=True, text=True, timeout=120)


def summary(folder):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text().splitlines()))


def test_help_imports_nothing_heavy():
    code = "import sys, flows.cli; print(*{'numpy', 'mpi4py', 'pydantic', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_run_repeats_from_its_record_and_options_override_the_case(flows):
    status, output, _ = flows("run", LINE, "-o", "first", "--epsilon", "0.2, 0.1", "--methods", "flow,adversarial")
    assert status == 0 and "report.html" in output
    assert {(row["method"], row["epsilon"]) for row in summary("first")} == {
        ("bayes", "0.0"),
        *((method, epsilon) for method in ("flow", "adversarial") for epsilon in ("0.1", "0.2")),
    }
    assert flows("run", "first/run.json", "-o", "second")[0] == 0
    assert summary("first") == summary("second")
    assert flows("run", "first/run.json", "-o", "second")[0] == 2
    assert flows("run", LINE, "-o", "second", "--resume")[0] == 2
    assert flows("run", "first/run.json", "-o", "second", "--resume")[0] == 0
    assert summary("first") == summary("second")
    Path("first/report.html").unlink()
    assert flows("report", "first")[0] == 0 and Path("first/report.html").exists()


def test_a_table_runs_and_dropped_rows_are_counted(flows):
    flows("example", "iris")
    with Path("iris.csv").open("a") as table:
        table.write("6.0,3.0,,1.5,virginica\n")
    status, output, _ = flows("run", "iris.csv", *PETALS, "--epsilon", "0.1", "-o", "out")
    assert status == 0 and "versicolor (50 rows)" in output and "missing value: 1." in output


def test_another_seed_fits_the_densities_again(flows):
    flows("example", "iris")
    case = read_case(Path("iris.toml"), {"seed": 5, "epsilon": [0.3]}, {})
    Path("seeded.toml").write_text("seed = 5\n" + Path("iris.toml").read_text().replace("0.025, 0.05, 0.1", "0.3"))
    assert json.dumps(case.describe()) == json.dumps(load_case("seeded.toml").describe())


@pytest.mark.parametrize(("status", "expected"), [("stopped: ∇g·n reaches 0", 0), ("failed: no [convergence]", 1)])
def test_only_a_failed_row_fails_the_command(flows, monkeypatch, status, expected):
    monkeypatch.setattr("flows.runner.solve", lambda *_, **__: Result([Solution("flow", 0.1, status)]))
    code, output, _ = flows("run", LINE, "-o", "out")
    assert code == expected and status in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", LINE], "--output"),
        (["run", "absent.toml", "-o", "out"], "absent.toml"),
        (["run", "absent.csv", "-o", "out"], "absent.csv"),
        (["run", LINE, "-o", "out", "--epsilon", "0.1;0.2"], "--epsilon"),
        (["run", LINE, "-o", "out", "--epsilon", "-1"], "epsilon"),
        (["run", LINE, "-o", "out", "--methods", "flwo"], "flwo"),
        (["run", LINE, "-o", "out", "--tolerance", "nan"], "tolerance"),
        (["run", LINE, "-o", "out", "--label", "y"], "--label"),
        (["run", LINE, "-o", "out", "--resume", "--overwrite"], "exclude"),
        (["run", LINE, "-o", LINE], "needs a folder"),
        (["report", "."], "not an output folder"),
        (["example", "bean"], "bean2"),
    ],
)
def test_bad_input_gives_one_message(flows, arguments, cause):
    status, _, errors = flows(*arguments)
    assert status == 2 and cause in errors and errors.count("\n") == 1
    assert not Path("out").exists()


def test_a_missing_solver_says_what_to_install(flows, monkeypatch):
    monkeypatch.setitem(sys.modules, "dolfinx", None)
    status, _, errors = flows("run", LINE, "-o", "out")
    assert status == 1 and "fenics-dolfinx" in errors
    with pytest.raises(ImportError, match="fenics-dolfinx"):
        from flows import solve  # noqa: F401
    monkeypatch.setitem(sys.modules, "pyvista", None)
    with pytest.raises(ImportError, match="pip install meshio h5py"):
        read_boundary("any.obj")


def test_every_example_loads_and_an_edited_one_is_kept(flows):
    names = flows("example")[1].split()
    assert {"bean2", "iris"} <= set(names)
    for name in names:
        assert flows("example", name, "-o", "cases")[0] == 0
        assert load_case(f"cases/{name}.toml").epsilon
    Path("cases/bean2.toml").write_text("edited")
    assert flows("example", "bean2", "-o", "cases/bean2.toml")[0] == 2
    assert Path("cases/bean2.toml").read_text() == "edited"


@pytest.mark.parametrize("arguments", [["--unknown"], ["absent.toml", "-o", "out"]])
def test_two_ranks_give_one_message(arguments):
    ended = on_two_ranks("flows", "run", *arguments)
    assert ended.returncode == 2 and ended.stderr.count("\n") == 1 and not ended.stdout


def test_a_rank_that_fails_alone_ends_the_others():
    code = (
        "from mpi4py import MPI; from flows.commands import failure; failure.PATIENCE_SECONDS = 0.1\n"
        "failure.fail('no room', 1) if MPI.COMM_WORLD.rank else MPI.COMM_WORLD.Barrier()"
    )
    ended = on_two_ranks(sys.executable, "-c", code)
    assert ended.returncode != 0 and "no room" in ended.stderr


@pytest.mark.parametrize("density", ["mixture", "kde"])
def test_a_run_repeats_and_resumes_after_its_files_have_moved(flows, tmp_path, density):
    flows("example", "iris", "-o", "here")
    options = [*PETALS, "--epsilon", "0.1", "--standardize", "--density", density]
    assert flows("run", "here/iris.csv", *options, "-o", "here/out")[0] == 0
    assert str(tmp_path) not in Path("here/out/run.json").read_text()
    Path("here").rename("there")
    assert "50 rows" in flows("run", "there/out/run.json", "-o", "together")[1]
    Path("there/out").rename("alone")
    status, _, errors = flows("run", "alone/run.json", "-o", "apart")
    if density == "kde":
        assert status == 2 and "Put a copy at alone/iris.csv" in errors
        Path("alone/iris.csv").write_bytes(Path("there/iris.csv").read_bytes())
        assert flows("run", "alone/run.json", "-o", "apart")[0] == 0
    assert summary("alone") == summary("together") == summary("apart")
    assert Path("alone/frames/flow_0.1.vtu").read_bytes() == Path("apart/frames/flow_0.1.vtu").read_bytes()
    Path("there/iris.csv").rename("renamed.csv")
    assert flows("run", "renamed.csv", *options, "-o", "alone", "--resume")[0] == 0
    Path("renamed.csv").write_text(Path("renamed.csv").read_text() + "6.0,3.0,4.0,1.5,virginica\n")
    assert flows("run", "renamed.csv", *options, "-o", "alone", "--resume")[0] == 2


def test_a_lambda_density_reaches_the_other_rank():
    code = (
        "import flows, numpy as np; from flows import parallel\n"
        "bell = lambda s: flows.CallableDensity(lambda x: -np.square(x[:, 0] / s) / 2, [[-20, 20]])\n"
        "density = parallel.on_root(lambda: bell(2))\n"
        "assert abs(density.moments()[1].item() - 4) < 1e-6"
    )
    ended = on_two_ranks(sys.executable, "-c", code)
    assert ended.returncode == 0, ended.stderr


def test_an_ascii_terminal_gets_the_closing_table(tmp_path):
    command = ["flows", "run", LINE, "-o", tmp_path, "--epsilon", "0.1", "--methods", "flow"]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ended.returncode == 0 and "report.html" in ended.stdout


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_run_outlives_the_reader_of_its_output(tmp_path, unbuffered):
    command = ["flows", "run", LINE.with_name("ball2.toml"), "-o", tmp_path, "--epsilon", "0.1", "--methods", "flow"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as process:
        assert process.stdout.readline() == b"1 of 2 rows done\n"
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0
    assert [row["status"] for row in summary(tmp_path)] == ["ok", "ok"] and (tmp_path / "report.html").exists()


def test_a_run_on_a_line_imports_no_finite_elements(tmp_path):
    code = (
        "import atexit, sys, flows.cli\n"
        "atexit.register(lambda: print('Loaded:', *{'dolfinx', 'ufl', 'basix', 'petsc4py'} & set(sys.modules)))\n"
        "flows.cli.main()"
    )
    output = subprocess.check_output([sys.executable, "-c", code, "run", LINE, "-o", tmp_path], text=True)
    assert output.endswith("report.html\nLoaded:\n")
