import bz2
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows import InputError, read_samples
from flows.tables import layout

POINTS = [[0, 0], [5, 0], [9.5, 9], [1, 0], [5, 1], [20, -20]]
HEADER = "@relation demo\n@attribute width real\n@attribute height real\n@attribute kind {p,q}\n@data\n"
BODY = "0,0,p\n5,0,p\n9.5,9,p\n1,0,q\n5,1,q\n20,-20,q\n"
SPARSE = "{}\n{0 5}\n{0 9.5, 1 9}\n{0 1,2 q}\n{0 5,1 1,2 q}\n{0 20,1 -20,2 'q'}\n"
FORMS = {
    "upper case and tabs": HEADER.replace("@attribute ", "@ATTRIBUTE\t").replace(" real", "\tNUMERIC") + BODY,
    "comments": "% it's a, b\n\n" + HEADER.replace("real", "real % cm") + "%\n" + BODY.replace("p\n", "p % it's so\n"),
    "Windows": "\ufeff" + (HEADER + BODY).replace("\n", "\r\n"),
    "integers that are not whole": HEADER.replace("real", "integer") + BODY,
    "spaces": HEADER + BODY.replace(",", " , "),
    "tabs between values": HEADER + BODY.replace(",", "\t"),
    "commas after rows": HEADER + BODY.replace("\n", ",\n"),
    "weights of one": HEADER + BODY.replace("\n", ", {1}\n"),
    "quotes": HEADER.replace("width", "'width'").replace("p,q", "'p' , 'q'") + BODY.replace("p", "'p'"),
    "dates and text": HEADER.replace("demo", "a\n@attribute day date 'y-M'\n@attribute 'a note' string")
    + "".join(f'"2020-01",\'5% off, it\\\'s "new"\',{row}\n' for row in BODY.split()),
    "sparse, without the first class": HEADER + SPARSE,
    "sparse rows after a dense one": HEADER + SPARSE.replace("{}", "0,0,p"),
    "a dense row among sparse ones": HEADER + SPARSE.replace("{0 5}", "5,0,p"),
    "KEEL": "@relation a b\n@attribute kind{p, q}\n@attribute width real[0.0,20.0]\n@attribute height integer [0, 9]\n"
    "@attribute cost real\n@inputs width, height\n@outputs Kind\n@data\n"
    + "".join(f"{'pq'[n // 3]}, {x}, {y}, 7\n" for n, (x, y) in enumerate(POINTS)),
}


def read(folder, content, name="table", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_samples(folder / name, **options)


@pytest.mark.parametrize("form", FORMS)
def test_arff_forms(tmp_path, form):
    samples = read(tmp_path, FORMS[form])
    assert (samples.points.tolist(), samples.labels.tolist(), samples.dropped) == (POINTS, [0, 0, 0, 1, 1, 1], 0)
    assert (samples.feature_names, samples.class_names) == (("width", "height"), ("p", "q"))


@pytest.mark.parametrize("rows", [BODY + "?,1,p\n1,<null>,q\n1,1,?\n", SPARSE + "{0 ?}\n{1 ?,2 q}\n{2 ?}\n"])
def test_missing_values_are_counted(tmp_path, rows):
    samples = read(tmp_path, HEADER + rows)
    assert (samples.points.tolist(), samples.dropped) == (POINTS, 3)


def test_a_class_that_is_left_out_is_the_first_declared_and_not_zero(tmp_path):
    samples = read(tmp_path, HEADER.replace("p,q", "1,0") + SPARSE.replace("q", "0"))
    assert samples.labels.tolist() == [1, 1, 1, 0, 0, 0]


@given(st.integers(0, 10**6), st.sampled_from([0, 1]), st.sampled_from([("", bytes), (".gz", gzip.compress)]))
def test_sparse_forms_give_the_dense_array(tmp_path_factory, seed, base, packing):
    random = np.random.default_rng(seed)
    points = random.normal(size=(8, 5)) * (random.random((8, 5)) < 0.4)
    points[3] = 1 / 3
    rows = [[(k, value) for k, value in enumerate(row) if value] for row in points.tolist()]
    libsvm = [f"{n % 2 * 2 - 1:+} " + " ".join(f"{k + base}:{v}" for k, v in row) for n, row in enumerate(rows)]
    arff = ["@relation r", *(f"@attribute a{k} numeric" for k in range(5)), "@attribute c {0,1}", "@data"]
    arff += ["{" + ",".join(f"{k} {v}" for k, v in row + [(5, 1)] * (n % 2)) + "}" for n, row in enumerate(rows)]
    for lines in (["# a comment", *libsvm], arff):
        samples = read(tmp_path_factory.getbasetemp(), packing[1]("\n".join(lines).encode()), "sparse" + packing[0])
        assert (samples.points.tolist(), samples.labels.tolist()) == (points.tolist(), [0, 1] * 4)


@pytest.mark.parametrize(("name", "pack"), [("a1a.bz2", bz2.compress), ("a1a.t.xz", lzma.compress)])
def test_libsvm_as_it_is_published(tmp_path, name, pack):
    samples = read(tmp_path, pack(b"-1 1:2 3:1 \n+1 2:4 \n"), name, features=[3, "x1"])
    assert samples.points.tolist() == [[1, 2], [0, 0]]


def test_times_of_day_are_not_libsvm(tmp_path):
    samples = read(tmp_path, "Saved: today\n1,0,2020-01-01 12:30\n2,1,2020-01-01 12:45\n3,1,2020-01-02 9:00\n", label=2)
    assert samples.points.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + BODY + "1,p\n", "row 12: '1,p' does not fit the 3 attributes"),
        (HEADER + BODY + "1,x,p\n", "row 12, height: 'x' is not a number"),
        (HEADER + BODY + "1,2,p,{3}\n", "row 12 has the weight 3"),
        (HEADER + SPARSE + "{3 1}\n", "row 12: .* does not fit"),
        (HEADER.replace("width real", "bag relational") + BODY, "row 2: .* relational"),
        (HEADER.replace("@data", "@outputs sort\n@data") + BODY, "names 'sort'"),
        (HEADER, "then rows"),
        ("1 1:2\n-1 1:3\n1 1:x\n", "LIBSVM"),
        ("1,2 1:2 2:1\n2 1:3 2:5\n", "LIBSVM's form, one label"),
        ("1 1:2\n-1 2000000000:3\n", "too large"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_sparse_rows_count_in_full_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_VALUES", 17)
    with pytest.raises(InputError, match="17 values"):
        read(tmp_path, HEADER + SPARSE)
