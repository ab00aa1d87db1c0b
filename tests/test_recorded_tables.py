"""What a run says and records of its table."""

import json
from pathlib import Path

import pytest

import flows
from flows import cli
from flows.commands.terminal import print_opening

TABLES = Path(__file__).parent / "tables"
CONTROL = "85ed3722a43bd40155d6aff10f097ea21b6b4183e727137486f7b4ecbfdbdb23"
# As release 0.1.0 recorded them: the label, the features, the classes, and the hash of the rows.
RELEASED = {
    "saved_twice.csv": (
        "kind",
        ["X", "width"],
        ["p", "q"],
        "38c461e7cd013bdc2cb842ee83b89a5039f76b84a704e67c6de49418a2c55b82",
    ),
    "signs.csv": (
        "kind",
        ["width", "height"],
        [">50K", "â‰¤50K"],
        "1407004f318424c11e0966a23bbf01d177e0d2bb7ba5c77256a8a2e142a75754",
    ),
    "quoted_label.csv": ("column 3", ["column 1", "column 2"], ["'-1'", "'1'"], CONTROL),
    "attribute_names.arff": ("column 3", ["column 1", "column 2"], ["p", "q"], CONTROL),
    "numbered_header.csv": ("column 4", ["column 2", "column 3"], ["0", "1"], CONTROL),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_record_reads_the_same_rows(tmp_path, name):
    data = dict(zip(["label", "features", "classes", "sha256"], RELEASED[name], strict=True))
    case = {"epsilon": [0.5], "data": data | {"file": str(TABLES / name), "density": "kde"}}
    (tmp_path / "run.json").write_text(json.dumps({"program": "adversarial-flows", "format": 1, "case": case}))
    repeated = flows.load_case(tmp_path / "run.json")
    assert (repeated.samples.points.shape, repeated.data_source["sha256"]) == ((6, 2), data["sha256"])


def test_the_commands_name_the_row_numbers(capsys):
    table, note = TABLES / "saved_twice.csv", "Left out as row numbers or identifiers: column 1, X."
    print_opening(flows.case_from_table(table, epsilon=0.5))
    assert note in capsys.readouterr().out
    cli.app(["bound", str(table), "--epsilon", "0.5"], standalone_mode=False)
    assert note in capsys.readouterr().out
    cli.app(["bound", str(table), "--epsilon", "0.5", "--format", "json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["left_out"] == ["column 1", "X"]
