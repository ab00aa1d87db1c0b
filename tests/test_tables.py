import gzip
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows import InputError, read_samples
from flows.tables import files, layout

HEADER = ["length", "depth", "kind"]


def typed_rows(count=30, seed=0):
    rng = random.Random(seed)
    return [[f"{rng.gauss(0, 50):.2f}", f"{rng.gauss(9, 3):.1f}", ["élan", "zèbre"][row % 2]] for row in range(count)]


def text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


ROWS = typed_rows()
CLEAN = text([HEADER, *ROWS])


def assert_clean(samples, rows=ROWS):
    assert samples.points.tolist() == [[float(row[0]), float(row[1])] for row in rows]
    assert samples.labels.tolist() == [row % 2 for row in range(len(rows))]
    assert samples.dropped == 0


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": text([[f'"{cell.replace(".", ",")}"' for cell in row] for row in [HEADER, *ROWS]]),
    "runs of spaces": text([[f"{cell:>12}" for cell in row] for row in [HEADER, *ROWS]], ""),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows encoding": CLEAN.encode("cp1252"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "titles": "Survey of 2020, second draft\nYear,2020\n\n" + CLEAN,
    "padded titles": "Survey,,\n,,\n" + CLEAN + ",,\n",
    "comments": "# a; b\n# c, d, e\n" + CLEAN + "#1.5,2.5,élan\n# the end\n",
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": text([HEADER, ["mm", "mm", ""], *ROWS]),
    "note below": CLEAN + "\nSource: a survey\n",
    "upper case": text([[name.upper() for name in HEADER], *ROWS]),
    "delimiter after each row": text([HEADER, *[[*row, ""] for row in ROWS]]),
    "row numbers": text([["", *HEADER], *[[str(n), *row] for n, row in enumerate(ROWS)]]),
    "row numbers from R": text([HEADER, *[[f'"{n}"', *row] for n, row in enumerate(ROWS, 1)]], " "),
    "single quotes": text([[f"'{cell}'" for cell in row] for row in [HEADER, *ROWS]]),
    "both kinds of quotes": text([[f'"{name}"' for name in HEADER], *[[a, b, f"'{c}'"] for a, b, c in ROWS]]),
    "minus signs": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(saved, form):
    path = saved(FORMS[form])
    assert_clean(read_samples(path))
    assert_clean(read_samples(path, "kind", ["length", "depth"], ["élan", "zèbre"]))


@settings(max_examples=300)
@given(
    delimiter=st.sampled_from([",", ", ", ";", "; ", "\t", " ", "   ", "|"]),
    comma=st.booleans(),
    header=st.booleans(),
    quoted=st.booleans(),
    title=st.sampled_from(["", "A title\n", "# made in 2020, by a script\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    labels=st.sampled_from([("a", "b"), ("1", "2"), ("-1", "+1"), ("0.0", "1.0"), ("no", "yes")]),
    rows=st.builds(typed_rows, st.integers(4, 40), st.integers(0, 99)),
)
def test_forms_combine(tmp_path_factory, delimiter, comma, header, quoted, title, ending, labels, rows):
    cells = [HEADER] * header + [[*row[:2], labels[n % 2]] for n, row in enumerate(rows)]
    body = text([[f'"{cell}"' if quoted else cell for cell in row] for row in cells], delimiter)
    body = body.replace(".", ",") if comma and (quoted or delimiter[0] in ";\t|") else body
    path = tmp_path_factory.getbasetemp() / "combined.txt"
    path.write_bytes((title + body).replace("\n", ending).encode())
    assert_clean(read_samples(path), rows)


def test_packed_forms(saved, tmp_path):
    frame = pd.read_csv(saved(CLEAN), float_precision="round_trip")
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    np.savez(tmp_path / "t.npz", X=frame[HEADER[:2]].to_numpy(), y=frame["kind"].to_numpy(str))
    saved(gzip.compress(CLEAN.encode()), "t.csv.gz")
    for name in ("t.xlsx", "t.npz", "t.csv.gz"):
        assert_clean(read_samples(tmp_path / name))


def test_parquet_with_single_precision_and_an_index(saved, tmp_path):
    pytest.importorskip("pyarrow.parquet", exc_type=ImportError)
    frame = pd.read_csv(saved(CLEAN), float_precision="round_trip").astype({"length": "float32", "kind": "category"})
    frame.set_axis([row**2 for row in range(len(frame))]).to_parquet(tmp_path / "t.parquet")
    assert_clean(read_samples(tmp_path / "t.parquet"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(st.lists(st.text("≤≥ΔσµéÃ°²€中яßža", min_size=1, max_size=4), min_size=2, max_size=2))
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, encoding, words):
    path = tmp_path_factory.getbasetemp() / "unicode.csv"
    path.write_text(f"{words[0]},{words[1]}T,kind\n1,2,a{words[0]}\n3,4,b{words[1]}\n", encoding=encoding)
    samples = read_samples(path)
    assert samples.feature_names == (words[0], words[1] + "T")
    assert samples.class_names == ("a" + words[0], "b" + words[1])


@pytest.mark.parametrize("delimiter", [",", ", ", " ", ";"])
def test_single_quotes_may_hold_the_delimiter(saved, delimiter):
    labels = ["'a, b; c'", "'d''s kind'"]
    samples = read_samples(saved(text([[*row[:2], labels[n % 2]] for n, row in enumerate(ROWS)], delimiter)))
    assert_clean(samples)
    assert samples.class_names == ("a, b; c", "d's kind")


def test_apostrophes_are_no_quotes(saved):
    samples = read_samples(saved("a,b,c\n1'000.5,2,'t Hooft\n3,4,Student's\n5,6,'t Hooft\n"))
    assert (samples.points[:, 0].tolist(), samples.class_names) == ([1000.5, 3, 5], ("'t Hooft", "Student's"))


@given(st.lists(st.floats(-1e30, 1e30).map(lambda value: float(f"{value:.12g}")), min_size=2, max_size=2))
@settings(max_examples=20)
def test_stored_numbers_ignore_the_decimal_mark_of_text_cells(tmp_path_factory, values):
    stored, typed = [1.625, 2.125, *values], ["1,5", "2,25", "1.000,5", 4.125]
    path = tmp_path_factory.getbasetemp() / "marks.xlsx"
    pd.DataFrame({"a": stored, "b": typed, "kind": [0.125, 1.375] * 2}).to_excel(path, index=False)
    samples = read_samples(path)
    assert samples.points.T.tolist() == [stored, [1.5, 2.25, 1000.5, 4.125]]
    assert samples.class_names == ("0.125", "1.375")


@pytest.mark.parametrize("mark", ".,")
def test_decimals_are_correctly_rounded(saved, mark):
    rng = random.Random(1)
    typed = [f"{rng.randrange(10**5)}.{rng.randrange(10**18)}" for _ in range(300)]
    path = saved(text([[cell.replace(".", mark), str(n % 2)] for n, cell in enumerate(typed)], ";"))
    assert read_samples(path).points[:, 0].tolist() == [float(Fraction(Decimal(cell))) for cell in typed]


def test_thousands_separators_follow_the_decimal_mark(saved):
    for content in ("a;b;c\n1,5;3.750;0\n2,25;12.000;1\n", 'a,b,c\n1.5,"3,750",0\n2.25,"12,000",1\n'):
        assert read_samples(saved(content)).points.tolist() == [[1.5, 3750], [2.25, 12000]]


@pytest.mark.parametrize("header", [[], [HEADER]])
@pytest.mark.parametrize("gap", [["NA", "NA", "élan"], ["#DIV/0!", "1", "élan"], ["1", "?", "zèbre"], ["1", "2", ""]])
def test_rows_with_missing_values_are_counted(saved, header, gap):
    samples = read_samples(saved(text([*header, gap, *ROWS, gap])))
    assert (len(samples.points), samples.dropped) == (len(ROWS), 2)


def test_only_used_columns_and_classes_count(saved):
    path = saved(CLEAN + "NA,1,élan\nNA,NA,other\n")
    samples = read_samples(path, 3, ["2"], ["ZÈBRE", "élan"])
    assert (len(samples.points), samples.dropped, samples.class_names) == (31, 0, ("zèbre", "élan"))


def test_numeric_classes_sort_by_value(saved):
    assert read_samples(saved("1.5,10\n2.5,9\n3.5,10.0\n")).labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "1.x,2,élan\n", {}, "row 32, length: '1.x' is not a number"),
        ("1.x,2,élan\n" + text(ROWS), {}, "row 1, column 1: '1.x' is not a number"),
        (text([HEADER, *[[a, b + " mm", c] for a, b, c in ROWS]]), {}, "row 2, depth: .* leave out the unit"),
        ("####,2,élan\n" + text(ROWS), {}, "row 1, column 1: '####' is not a number"),
        (CLEAN + "1_0,2,élan\n", {}, "is not a number"),
        (CLEAN + "inf,2,élan\n", {}, "row 32, length: inf is not a finite"),
        (CLEAN + "1,élan\n", {}, "row 32 has 2 cells"),
        (text([HEADER, ["1", "élan"], *ROWS]), {}, "row 2 has 2 cells"),
        (CLEAN + "1,2,3,élan\n", {}, "row 32 has 4 cells"),
        (CLEAN.replace(".", ","), {}, "row 1 names 3 columns, but the rows below it have 5"),
        (text([HEADER, ["1", "2", '"élan'], *ROWS]), {}, "row 2: a quotation mark is never closed"),
        (CLEAN + '"1,5",2,élan\n', {}, "does not fit the table's decimal point"),
        ("a\tb\n1,234\t0\n2,345\t1\n", {}, "'1,234' is ambiguous"),
        (CLEAN + "1,2,yak\n", {}, r"kind has 3 classes \(élan, yak, zèbre\)"),
        (CLEAN + "1,2,Élan\n", {"classes": ["élan", "zèbre"]}, "spells a class in several ways"),
        (CLEAN, {"classes": ["élan", "yak"]}, "no class 'yak'"),
        (CLEAN, {"classes": ["élan", "élan"]}, "must differ"),
        (CLEAN, {"label": "sort"}, "no column 'sort'; the columns are length, depth, kind"),
        (CLEAN, {"features": [1, 3]}, "both the label and a feature"),
        (CLEAN, {"features": [1, "length"]}, "named twice"),
        (CLEAN, {"max_features": 1}, "choose at most 1 of: length, depth"),
        (CLEAN.replace("depth", "length"), {"features": ["length"]}, "columns 1 and 2"),
        ("a,b\n", {}, "no rows of numbers"),
        ("", {}, "is empty"),
        (bytes(range(256)), {}, "not a text table"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_faults_are_named(saved, content, options, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read_samples(saved(content), **options)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npz", "t.csv.gz", "t.bz2", "t.xz"])
def test_damaged_files_are_refused(saved, name):
    with pytest.raises(InputError, match=name):
        read_samples(saved(CLEAN, name))


def test_limits(saved, monkeypatch):
    monkeypatch.setattr(layout, "MAX_VALUES", 50)
    with pytest.raises(InputError, match="50 values"):
        read_samples(saved(CLEAN))
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="1,000 bytes"):
        read_samples(saved(gzip.compress(CLEAN.encode() * 9), "t.gz"))


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("penguins.csv", {"label": "species", "classes": ["Adelie", "Chinstrap"]}, (219, 5)),
        ("banknote_authentication.csv", {}, (1372, 4)),
        ("synth.tr", {}, (250, 2)),
        ("Skin_NonSkin.txt", {}, (245_057, 3)),
        ("winequality-red.csv", {"classes": [5, 6]}, (1319, 11)),
        ("mnist_5k.csv.gz", {"classes": [3, 7]}, (1000, 784)),
    ],
)
def test_public_tables(shared_file, name, options, shape):
    assert read_samples(shared_file(f"data/{name}"), **options).points.shape == shape
