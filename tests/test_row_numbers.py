import numpy as np
import pandas as pd
import pytest

from flows import InputError, read_samples


def frame(count):
    """Sorted by class, so that row numbers would separate the classes."""
    points = np.random.default_rng(count).normal(size=(count, 2)).round(3)
    return pd.DataFrame({"width": points[:, 0], "height": points[:, 1], "kind": np.arange(count) * 2 // count})


def with_first(table, name, values):
    return pd.concat([pd.DataFrame({name: values}), table], axis=1)


def read(folder, table, name="t.csv", **options):
    writer = {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[name.split(".")[1]]
    writer(folder / name, **({"index": False} | options))
    return read_samples(folder / name)


def assert_same(samples, table):
    assert samples.points.tolist() == table[["width", "height"]].to_numpy().tolist()
    assert (samples.labels.tolist(), samples.dropped) == (table["kind"].tolist(), 0)


NUMBERINGS = {
    "from 0": np.arange,
    "from 1": lambda count: np.arange(count) + 1,
    "shuffled": lambda count: np.random.default_rng(0).permutation(count),
    "filtered": lambda count: np.arange(count) ** 2 + 100,
    "joined": lambda count: np.arange(count) % (count // 2),
}


@pytest.mark.parametrize("numbering", NUMBERINGS)
@pytest.mark.parametrize("name", ["X", "X.1", "Id", "index", "PassengerId", "row_id", "No.", "...1", "Unnamed: 0.1"])
def test_row_numbers_are_left_out_and_named(tmp_path, name, numbering):
    samples = read(tmp_path, with_first(frame(30), name, NUMBERINGS[numbering](30)))
    assert_same(samples, frame(30))
    assert samples.left_out == (name,) and f"identifiers: {name}." in samples.omissions()
    assert read_samples(tmp_path / "t.csv", features=[name, "width"]).feature_names == (name, "width")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("column", ["X", "Id"])
def test_row_numbers_of_a_short_table(tmp_path, name, column):
    assert_same(read(tmp_path, with_first(frame(6), column, range(1, 7)), name), frame(6))


@pytest.mark.parametrize("header", [True, False])
def test_a_long_count_needs_no_known_name(tmp_path, header):
    assert_same(read(tmp_path, with_first(frame(30), "Lfd", range(1, 31)), header=header), frame(30))


@pytest.mark.parametrize("name", ["Id", "X", "x", "Lfd"])
@pytest.mark.parametrize("first", ["Total", "465"])
def test_a_row_of_sums_does_not_hide_row_numbers(tmp_path, name, first):
    content = with_first(frame(30), name, range(1, 31)).to_csv(index=False)
    (tmp_path / "t.csv").write_text(f"{content}{first},1.5,2.5,\n")
    assert read_samples(tmp_path / "t.csv").feature_names == ("width", "height")


def test_filtered_row_names_from_r(tmp_path):
    table = frame(30).set_axis(np.arange(30) * 3 + 2)
    assert_same(read(tmp_path, table, index=True, index_label=False, sep=" "), table)


@pytest.mark.parametrize(
    ("name", "values"),
    [("X", [0, 5, 9, 1, 6, 20]), ("id", [0, 5, 9, 1, 5, 20]), ("index", np.arange(6) + 0.5), ("dose", range(6))],
)
def test_features_stay(tmp_path, name, values):
    samples = read(tmp_path, with_first(frame(6), name, values))
    assert (samples.feature_names, samples.left_out) == ((name, "width", "height"), ())


@pytest.mark.parametrize("names", ["xy", "XY"])
def test_a_coordinate_that_counts_the_rows_stays_and_is_named(tmp_path, names):
    samples = read(tmp_path, with_first(frame(30).rename(columns={"width": names[1]}), names[0], range(30)))
    assert samples.feature_names[0] == names[0] and f"counts the rows: {names[0]}." in samples.omissions()


def test_row_numbers_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"no numeric feature .* row numbers, Id"):
        read(tmp_path, with_first(frame(6)[["kind"]], "Id", range(6)))


@pytest.mark.parametrize("levels", [["key"], ["key", "site"]])
def test_a_named_index_in_parquet_is_neither_feature_nor_label(tmp_path, levels):
    table = frame(6).assign(key=np.arange(6) ** 2 / 2, site=list("ababab"))[[*frame(6), *levels]].set_index(levels)
    samples = read(tmp_path, table, "t.parquet", index=None)
    assert_same(samples, table)
    assert samples.left_out == ("key",)
    assert read_samples(tmp_path / "t.parquet", features=["key"]).points[-1, 0] == 12.5


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("label", [2, "label", 0])
@pytest.mark.parametrize("kind", [int, float])
def test_the_numbered_header_of_a_data_frame(tmp_path, name, index, label, kind):
    table = frame(12).astype({"kind": kind}).set_axis([0, 1, label], axis=1)
    assert_same(read(tmp_path, table, name, index=index), frame(12))


@pytest.mark.parametrize(("first", "rows"), [("0,1,p", 5), (",0,p", 4), ("0,1,q", 5)])
def test_a_first_row_is_not_taken_for_a_numbered_header(tmp_path, first, rows):
    (tmp_path / "t.csv").write_text(f"{first}\n5,0,p\n9,9,p\n1,0,q\n20,20,q\n")
    samples = read_samples(tmp_path / "t.csv")
    assert (samples.points.shape, samples.dropped) == ((rows, 2), 5 - rows)


def test_a_column_keeps_the_name_that_it_had_without_a_header(tmp_path):
    """Records of runs name columns so."""
    read(tmp_path, frame(6).set_axis(range(3), axis=1), index=True)
    assert_same(read_samples(tmp_path / "t.csv", "column 4", ["column 2", "column 3"]), frame(6))


def test_shuffled_row_numbers_under_an_unknown_name_are_pointed_out(tmp_path):
    samples = read(tmp_path, frame(30).rename_axis("bird").sample(frac=1, random_state=0), index=True)
    assert samples.feature_names[0] == "bird" and "counts the rows: bird." in samples.omissions()
    assert read(tmp_path, with_first(frame(30), "age", np.arange(30) % 25)).counting == ()


def test_the_numbered_header_of_an_array_with_one_feature_is_no_row(tmp_path):
    rows = frame(30)[["width", "kind"]].to_numpy()
    assert read(tmp_path, pd.DataFrame(rows)).points.tolist() == rows[:, :1].tolist()
    (tmp_path / "t.csv").write_text("0,1\n0.5,0\n1.5,0\n2.5,0\n3.5,0\n4.5,0\n")
    assert read_samples(tmp_path / "t.csv").labels.tolist() == [1, 0, 0, 0, 0, 0]
