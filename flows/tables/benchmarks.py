"""The text formats of benchmark collections: ARFF (Weka, OpenML), its dialect KEEL, and LIBSVM."""

import io
import re
from collections.abc import Iterator
from itertools import chain, compress

import arff
import numpy as np

from flows.errors import InputError
from flows.tables.layout import Table, check_size, table_from_arrays

type Line = tuple[int, str]  # the line's number in the file, and its text

_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_ARFF_START = re.compile(r"(?:[\s\ufeff]|[%#][^\r\n]*+)*+@(relation|attribute)\b", re.IGNORECASE)
_DECLARATION = re.compile(r"@(attribute|data|input|output)(?:s\b)?\s*(.*)", re.IGNORECASE)
# The name, then the first value of a nominal attribute or else the type. KEEL leaves out the space before a brace.
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(?:\{{\s*({_QUOTED}|[^,}}]*)|(\w*))")
_UP_TO_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s}}'\"])%)*")
_WEIGHT = re.compile(r",\s*\{\s*([^\s{}]+)\s*\}$")
_LIBSVM_ROW = re.compile(r"([-+\d.eE]++|[\d,]++(?=(\s+\d+:\S+){2}))(\s+qid:\d+)?(\s+\d+:[^\s:]+)*")


def is_arff(text: str) -> bool:
    return _ARFF_START.match(text) is not None


def is_libsvm(head: list[str]) -> bool:
    """Most rows decide, so that a damaged one is reported as such."""
    rows = [row for _, row in _libsvm_rows(head)]
    fitting = [row for row in rows if _LIBSVM_ROW.fullmatch(row)]
    return 2 * len(fitting) > len(rows) and any(":" in row for row in fitting)


def libsvm_table(text: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    try:
        points, labels = load_svmlight_file(io.BytesIO(text.encode()))
    except (ValueError, OverflowError) as error:
        raise InputError(f"is not in LIBSVM's form, one label and then index:value pairs: {error}") from None
    check_size(*points.shape)
    return table_from_arrays(points.toarray(), labels, np.array([line for line, _ in _libsvm_rows(text.split("\n"))]))


def _libsvm_rows(lines: list[str]) -> Iterator[Line]:
    return ((line, row) for line, text in enumerate(lines, 1) if (row := text.partition("#")[0].strip()))


def arff_table(text: str) -> Table:
    """liac-arff refuses dates, tabs and KEEL's ranges in a header, and truncates integers, so it only splits rows."""
    lines = _arff_lines(text)
    names: list[str] = []
    first_values: dict[int, str] = {}
    roles: dict[str, list[str]] = {}
    for line, content in lines:
        declaration = _DECLARATION.match(content)
        keyword, rest = (declaration[1].lower(), declaration[2]) if declaration else ("", "")
        if keyword == "data":
            break
        if keyword == "attribute":
            if not (attribute := _ATTRIBUTE.match(rest)) or (attribute[3] or "").lower() == "relational":
                raise InputError(f"row {line}: an @attribute needs a name, and must not be relational")
            if attribute[2]:
                first_values[len(names)] = attribute[2].strip()
            names.append(_name(attribute[1]))
        elif keyword:
            roles[keyword] = [_name(name) for name in rest.split(",") if name.strip()]
    rows = list(lines)
    if not names or not rows:
        raise InputError("needs @attribute lines, then @data, then rows")
    check_size(len(rows), len(names))
    outputs, inputs = (_columns(roles.get(role, []), names) for role in ("output", "input"))
    # Each row has its own form.
    grid, is_sparse = np.empty((len(rows), len(names)), dtype=object), np.array([row[0] == "{" for _, row in rows])
    grid[is_sparse] = _sparse_cells(list(compress(rows, is_sparse)), len(names), first_values)
    grid[~is_sparse] = _dense_cells(list(compress(rows, ~is_sparse)), len(names))
    grid[np.equal(grid, np.array(None))] = "?"
    return Table(
        names,
        list(grid.T),
        np.array([line for line, _ in rows]),
        label=outputs[-1] if outputs else None,
        set_aside=frozenset(range(len(names))).difference(inputs) if inputs else frozenset(outputs),
    )


def _columns(wanted: list[str], names: list[str]) -> list[int]:
    columns = {name.lower(): column for column, name in enumerate(names)} | {name: c for c, name in enumerate(names)}
    found = [columns.get(name, columns.get(name.lower(), -1)) for name in wanted]
    if -1 in found:
        raise InputError(f"@inputs or @outputs names {wanted[found.index(-1)]!r}, which is no @attribute")
    return found


def _name(text: str) -> str:
    text = text.strip()
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _arff_lines(text: str) -> Iterator[Line]:
    for line, content in enumerate(text.split("\n"), 1):
        if "%" in content and (kept := _UP_TO_COMMENT.match(content)):
            content = kept[0]
        if content := content.strip():
            yield line, content


def _dense_cells(rows: list[Line], width: int) -> np.ndarray:
    if not any("," in row for _, row in rows):  # Weka also takes tabs and spaces
        rows = [(line, ",".join(re.findall(rf"{_QUOTED}|\S+", row))) for line, row in rows]
    rows = [(line, row.removesuffix(",") if row.count(",") >= width else row) for line, row in rows]
    cells = chain.from_iterable(_split(rows, width, arff.DENSE_GEN))
    return np.fromiter(cells, object, len(rows) * width).reshape(-1, width)


def _sparse_cells(rows: list[Line], width: int, first_values: dict[int, str]) -> np.ndarray:
    """A value that is left out is 0, or the first that its attribute declares."""
    grid = np.full((len(rows), width), "0", dtype=object)
    for column, value in first_values.items():
        grid[:, column] = _name(value)
    for cells, given in zip(grid, _split(rows, width, arff.LOD_GEN), strict=True):
        cells[list(given)] = list(given.values())
    return grid


def _split(rows: list[Line], width: int, form: int) -> Iterator:
    header = ["@relation rows", *(f"@attribute a{column} string" for column in range(width)), "@data"]
    decoded = arff.load(chain(header, map(_unweighted, rows)), return_type=form)["data"]
    for line, row in rows:
        try:
            yield next(decoded)
        except InputError:
            raise
        except (arff.ArffException, ValueError):
            raise InputError(
                f"row {line}: {row[:40]!r} does not fit the {width} attributes, or has an unquoted space in a value"
            ) from None


def _unweighted(row: Line) -> str:
    line, content = row
    if content[-1] != "}" or not (weight := _WEIGHT.search(content)):
        return content
    if float(weight[1]) != 1:
        raise InputError(f"row {line} has the weight {weight[1]}, but rows must count equally")
    return content[: weight.start()]
