import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from flows.cli import main

PENGUINS = "--label species --classes Adelie,Chinstrap --features bill_length_mm,bill_depth_mm"


@pytest.fixture
def run(monkeypatch, capsys):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["flows", "bound", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("=a,b,kind\n10000.1,0.3,x\n10000.4,0.7,y\n10005,0,x\n10005.3,0.5,y\n1,,y\n")
    return path


@pytest.mark.parametrize(
    ("name", "options", "n", "expected"),
    [
        ("penguins.csv", PENGUINS, 219, {0.25: 4, 0.5: 5, 1: 10, 2: 24}),
        ("banknote_authentication.csv", "", 1372, {0.5: 0, 1: 13, 2: 166}),
        ("synth.tr", "", 250, {0.05: 31, 0.1: 53, 0.2: 91}),
        ("Skin_NonSkin.txt", "", 245057, {0: 11, 1: 28, 2: 84, 4: 465, 8: 1299}),
        ("Skin_NonSkin.txt", "--norm inf", 245057, {0: 11, 1: 55, 2: 198, 4: 877, 8: 2090}),
        ("mnist_5k.csv.gz", "--classes 3,7", 1000, {765: 9, 1020: 136, 1275: 449}),
    ],
)
def test_real_data(run, shared_file, name, options, n, expected):
    budgets = ",".join(map(str, expected))
    status, out, _ = run(shared_file(f"data/{name}"), *options.split(), "--epsilon", budgets, "--format", "csv")
    rows = [f"{float(epsilon)},{pairs / n},{pairs},{n}" for epsilon, pairs in expected.items()]
    assert (status, out.splitlines()) == (0, ["epsilon,risk,pairs,n", *rows])


@pytest.mark.parametrize(
    "words",
    [
        "control.csv",
        "saved_twice.csv",
        "numbered_header.csv",
        "numbered_header.csv --classes 0,1",
        "signs.csv --classes ≤50K,>50K",
        "quoted_label.csv --classes=-1,1",
        "comment_commas.arff",
        "sparse.arff",
        "sparse.libsvm",
        "attribute_names.arff --label kind",
        "null_cell.dat",
    ],
)
def test_one_table_in_many_forms(run, words):
    """(0, 0) pairs with (1, 0), and (5, 0) with (5, 1)."""
    name, *options = words.split()
    status, out, _ = run(Path(__file__).parent / "tables" / name, *options, "--epsilon", "0.5", "--format", "csv")
    assert (status, out) == (0, f"epsilon,risk,pairs,n\n0.5,{2 / 6},2,6\n")


def test_table_and_json(run, table):
    assert "optimum of this sample" in run(table, "--epsilon", "0.25")[1]
    content = json.loads(run(table, "--epsilon", "0.25", "--norm", "inf", "--format", "json")[1])
    assert content["rows"] == [{"epsilon": 0.25, "risk": 0.5, "pairs": 2, "n": 4}]
    assert (content["dropped"], content["norm"], content["classes"]) == (1, "inf", ["x", "y"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trend_of_an_npz(run, tmp_path, dtype):
    """Each row is tied with its neighbours of the other class."""
    np.savez(tmp_path / "line.npz", X=(100 + np.arange(200)[:, None] / 10).astype(dtype), y=np.arange(200) % 2)
    out = run(tmp_path / "line.npz", "--epsilon", "0.05", "--trend", "--format", "csv")[1]
    _, risk, _, n = np.loadtxt(out.splitlines()[1:], delimiter=",").T
    assert n.tolist() == [26, 50, 100, 200] and risk[0] < risk[-2] < risk[-1] == 0.5


def test_files_are_written_and_not_replaced_unasked(run, table, tmp_path):
    plot, attack = tmp_path / "risk.png", tmp_path / "attack.csv"
    assert run(table, "--epsilon", "0,0.25", "--plot", plot, "--attack", attack)[0] == 0
    assert plot.read_bytes().startswith(b"\x89PNG")
    header, line = attack.read_text().splitlines()
    assert header == "epsilon,class0 =a,class0 b,class1 =a,class1 b,midpoint =a,midpoint b"
    assert json.loads(f"[{line}]") == pytest.approx([0.25, 10000.1, 0.3, 10000.4, 0.7, 10000.25, 0.5], rel=1e-15)
    status, out, err = run(table, "--epsilon", "1", "--attack", attack)
    assert (status, out, attack.read_text().splitlines()) == (2, "", [header, line]) and "--overwrite" in err
    assert run(table, "--epsilon", "1", "--attack", attack, "--overwrite")[0] == 0
    assert len(attack.read_text().splitlines()) == 3
    assert "the table itself" in run(table, "--epsilon", "1", "--attack", table, "--overwrite")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--epsilon a", "not a list of numbers"),
        ("--epsilon -1", "epsilon is -1"),
        ("--epsilon 1 --norm 3", "1, 2 or inf"),
        ("--epsilon 1 --label nope", "no column 'nope'"),
        ("--epsilon 1 --plot risk.txt", "must end in .png"),
    ],
)
def test_bad_input(run, table, options, message):
    status, out, err = run(table, *options.split())
    assert (status, out) == (2, "") and message in err


def test_needs_neither_dolfinx_nor_mpi(table):
    code = (
        "import sys; sys.modules.update(dolfinx=None, mpi4py=None, petsc4py=None); import flows.cli; flows.cli.main()"
    )
    words = [sys.executable, "-c", code, "bound", table, "--epsilon", "0.25", "--format", "csv"]
    assert subprocess.run(words, capture_output=True, text=True).stdout == "epsilon,risk,pairs,n\n0.25,0.25,1,4\n"
