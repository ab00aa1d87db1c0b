"""From rows of cells to named columns: titles, comments and empty rows go, and the header is found."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from flows.arrays import Floats, Ints
from flows.errors import InputError
from flows.tables.numbers import decimal_mark, is_missing, is_number, is_quantity, number

MAX_VALUES = 100_000_000
MAX_COLUMNS = 100_000
HEAD = 500  # the layout is read from this many rows
# In fewer rows, a feature's whole numbers may well be distinct, or have been typed as 1, 2, 3, …
MANY_ROWS = 20
# What pandas and R's readr call a first column that had no name.
UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)*|\.\.\.1")

type Row = tuple[int, list[str]]  # the row's number in the file, and its cells


@dataclass(frozen=True, eq=False)
class Table:
    header: Sequence[str] | None
    columns: Sequence[np.ndarray]  # of floats, or of strings as objects
    rows: Ints  # each row's number in the file
    mark: str | None = "."  # the decimal mark, if it is known
    label: int | None = None  # the column that the file declares to be the label
    set_aside: frozenset[int] = frozenset()  # the columns that it declares to be no features

    def name(self, column: int) -> str:
        return (self.header[column] if self.header else "") or f"column {column + 1}"

    def is_numeric(self, column: int, chosen: Ints) -> bool:
        """Whether most cells that are filled hold numbers, so that no typing error or unit hides a column."""
        cells = self.columns[column]
        if cells.dtype != object:
            return not np.isnan(cells[chosen]).all()
        filled = list(islice((cells[row] for row in chosen if not is_missing(cells[row])), 25))
        return len(filled) > 0 and 2 * sum(map(is_quantity, filled)) >= len(filled)

    def numbers(self, column: int, chosen: Ints) -> Floats:
        """The chosen rows of a column, with NaN for missing values."""
        cells = self.columns[column][chosen]
        values = cells if cells.dtype != object else self._parsed(cells, column, chosen)
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise InputError(f"row {self.rows[chosen[row]]}, {self.name(column)}: {cells[row]} is not a finite number")
        return values

    def _parsed(self, cells: np.ndarray, column: int, chosen: Ints) -> Floats:
        if self.mark != "," and "_" not in "".join(cells):
            try:
                return cells.astype(np.float64)
            except ValueError:
                pass  # missing values, or another spelling
        distinct = dict.fromkeys(cells)
        mark = self.mark or decimal_mark(distinct)
        for cell in distinct:
            distinct[cell] = value = number(cell, mark or ".")
            if value is None and is_number(cell):
                cause = f"does not fit the table's decimal {'comma' if mark == ',' else 'point'}; use one mark"
            elif value is None:
                cause = "is not a number" + "; leave out the unit" * is_quantity(cell)
            elif mark is None and "," in cell:
                cause = "is ambiguous: save it with a decimal point and no thousands separator"
            else:
                continue
            row = self.rows[chosen[np.argmax(cells == cell)]]
            raise InputError(f"row {row}, {self.name(column)}: {cell.strip()[:40]!r} {cause}")
        return np.fromiter(map(distinct.get, cells), np.float64, len(cells))


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_VALUES:
        raise InputError(f"the table is too large: the limits are {MAX_COLUMNS:,} columns and {MAX_VALUES:,} values")


def table_from_arrays(points: np.ndarray, labels: np.ndarray, rows: Ints) -> Table:
    header = [f"x{column + 1}" for column in range(points.shape[1])] + ["y"]
    labels = labels.astype(np.float64) if labels.dtype.kind in "iuf" else labels.astype(str).astype(object)
    return Table(header, [*points.T.astype(np.float64, order="C"), labels], rows)


def table_from_rows(rows: Iterable[Row], delimiter: str | None) -> Table:
    """`delimiter` is None for a spreadsheet."""
    filled = (row for row in rows if row[1] and (row[1][0].strip() or "".join(row[1]).strip()))
    head = list(islice(filled, HEAD))
    width, numeric = _shape([cells for _, cells in head])
    header, first = _header(head, width, numeric, delimiter)
    cells: list[str] = []  # one flat list: a million small ones would keep the garbage collector busy
    lines: list[int] = []
    note = None
    for line, row in chain(head[first:], filled):
        if "#" in row[0] and _is_comment(row) and (0 in numeric or len(row) != width):
            continue
        if len(row) != width:
            if len(row) == 1 and not is_number(row[0]):
                note = note or line
                continue
            row = _fitted(row, width, line, numeric, delimiter)
        if note:
            raise InputError(f"row {note} has 1 cell, but the table has {width} columns")
        cells += row
        lines.append(line)
        if len(cells) > MAX_VALUES:
            check_size(len(lines), width)
    grid = np.array(cells, dtype=object).reshape(-1, width)
    spread = grid[:: max(1, grid.size // 5000), numeric].ravel()
    # Semicolons separate cells where the comma is the decimal mark.
    mark = decimal_mark(spread) or ("," if delimiter == ";" and "," in "".join(spread) else None)
    return Table(header, list(grid.T), np.array(lines, dtype=np.int64), mark)


def _is_comment(row: list[str]) -> bool:
    """Spreadsheets also start their errors with #, and show a number that is too wide as ####."""
    return row[0].lstrip().startswith("#") and not is_missing(row[0]) and not (row[1:] and row[0].endswith("###"))


def _fitted(row: list[str], width: int, line: int, numeric: list[int], delimiter: str | None) -> list[str]:
    """Some programs add empty cells at the end of a row, and some leave out empty text there."""
    lost = len(row) < width and (
        delimiter == " " or any(c >= len(row) or number(row[c], ".") is number(row[c], ",") is None for c in numeric)
    )
    if lost or "".join(row[width:]).strip():
        raise InputError(f"row {line} has {len(row)} cells, but the table has {width} columns")
    return (row + [""] * width)[:width]


def _shape(head: list[list[str]]) -> tuple[int, list[int]]:
    """The number of columns, and those that hold numbers, from the lower rows, which are below any title."""
    check_size(1, max(map(len, head), default=0))
    data = [row for row in head if not _is_comment(row) and any(map(is_number, row))]
    if not data:
        raise InputError("has no rows of numbers")
    data = data[len(data) // 2 :][-25:]
    width = Counter(map(len, reversed(data))).most_common(1)[0][0]
    columns = zip(*(row for row in data if len(row) == width), strict=True)
    numeric = [
        index
        for index, column in enumerate(columns)
        if (count := sum(map(is_number, column))) and 2 * count >= len(column) - sum(map(is_missing, column))
    ]
    return width, numeric


def _header(head: list[Row], width: int, numeric: list[int], delimiter: str | None) -> tuple[list[str] | None, int]:
    """The column names, if there are any, and the index of the first row of data."""
    rows = [cells for _, cells in head]
    header: list[str] | None = None
    first, misfit = 0, None
    for index, (line, row) in enumerate(head):
        names = [cell.strip() for cell in row]
        if comment := _is_comment(row) and (len(row) != width or names[0] != "#"):
            names[0] = names[0].lstrip("# ")
            names = names if names[0] else names[1:]
        if len(names) == width - 1 and _start_with_row_numbers(rows[index + 1 :], delimiter):
            names.insert(0, "")  # R writes no name over its row numbers
        if len(names) < width and not any("".join(below[len(names) :]).strip() for below in rows[index + 1 :]):
            names += [""] * (width - len(names))  # the rows end in a delimiter
        if header is None and len(names) == width and _is_numbered_header(names, rows[index + 1 :]):
            return names, index + 1
        cells = [names[column] for column in numeric if column < len(names)]
        numbers = sum(map(is_number, cells))
        words = len(cells) - numbers - sum(map(is_missing, cells))
        named = sum(map(bool, names))
        fits = len(names) >= width and not any(names[width:])
        if numbers >= max(words, 1) and not comment and (fits or header):
            if header or 2 * named > width or not is_number(names[1]) or is_number(names[0]):
                break
            first = index + 1  # a key and its value, above the table
        elif words > numbers and named > 1 and fits:
            # The header is the lowest of the fullest rows: titles lie above it, and units below.
            if header is None or named >= sum(map(bool, header)):
                header = names[:width]
            first = index + 1
        elif header is None and not numbers >= 2 > words and (words or comment or named == 1 or not fits):
            first = index + 1
            is_title = comment or named == 1 or delimiter == " " or any(map(is_number, names))
            misfit = None if is_title else f"row {line} names {len(names)} columns, but the rows below it have {width}"
    if header is None and misfit:
        raise InputError(misfit + ("; do their numbers have decimal commas?" if delimiter == "," else ""))
    return header, first


def _start_with_row_numbers(rows: list[list[str]], delimiter: str | None) -> bool:
    if not all(row[0].isdecimal() for row in rows):
        return False
    numbers = [float(row[0]) for row in rows]
    if any(numbers == list(range(start, start + len(rows))) for start in (0, 1)):
        return True
    # A filter leaves gaps. But between commas, numbers with gaps may be the halves of one with a decimal comma.
    return delimiter != "," and len(rows) >= MANY_ROWS and bool((np.diff(numbers) > 0).all())


def _is_numbered_header(names: list[str], below: list[list[str]]) -> bool:
    """Whether a row is 0, 1, 2, …, as a data frame names its columns, and is unlike the rows below it.

    Row numbers may stand before those names, and a label after them.
    """
    start = next((column for column, name in enumerate(names) if not UNNAMED.fullmatch(name)), 0)
    start += names[start].lower() in ("index", "id")
    own = names[start:]
    if len(own) < 2 or own[:-1] != list(map(str, range(len(own) - 1))):
        return False
    columns = list(zip(*(map(str.strip, row) for row in below if len(row) == len(names)), strict=True))
    if not columns:
        return False
    labels, is_numbered = set(columns[-1]), own[-1] == str(len(own) - 1)
    # With one feature, 0,1 may well be the only row of its class.
    if len(names) > 2 and own[-1] not in labels and (is_numbered or len(labels) <= len(columns[-1]) / 2):
        return True
    if start:
        index = columns[0]
        is_distinct = all(map(str.isdecimal, index)) and len(set(index)) == len(index)
        return (is_distinct and is_numbered and len(own) > 2) or index == tuple(map(str, range(len(index))))
    # A data frame writes 0 as 0.0 in a column of floats.
    return len(columns[0]) > 4 and not any(map(str.isdecimal, chain(*columns[:2])))
