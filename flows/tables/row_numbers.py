"""Columns that number the rows. As features they separate any table that is sorted by class, so its risk would be 0."""

import re

import numpy as np

from flows.arrays import Floats
from flows.errors import InputError
from flows.tables.layout import MANY_ROWS, UNNAMED, Table
from flows.tables.numbers import number

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|idx|no|nr)\.?|id[\W_].*|#|index|_*index_level_\d+_*|level_\d+|obs|rn"
    r"|(row|record|case|sample|subject|patient|instance|observation|serial)[\W_]?(id|no|num|number|names?|index)?)"
    r"|.*[a-z]I[dD]"
)
# What R calls a column that had no name. It may also be a coordinate.
_FROM_R = re.compile(r"X(\.\d+)?")
_FIRST_AXIS = re.compile(r"x[\W_]?[01]?", re.IGNORECASE)
_NEXT_AXIS = re.compile(r"y[\W_]?[01]?|x[\W_]?[12]", re.IGNORECASE)
# A subject may have been measured twice, and a table may end in a row of sums.
NEARLY_ALL = 0.9


def row_number_columns(table: Table, numeric: list[int]) -> list[int]:
    """Those of the `numeric` columns that are no features. The less a name says, the more the values must."""
    names = [table.header[column] if table.header else None for column in numeric]
    found: list[int] = []
    for place, (column, name) in enumerate(zip(numeric, names, strict=True)):
        others = len(numeric) - len(found) - 1
        is_leading = place == len(found)
        if column in table.set_aside or (name is not None and UNNAMED.fullmatch(name)):
            numbers_rows = True
        elif name and _IDENTIFIER.fullmatch(name):
            values = _values(table, column)
            numbers_rows = _identifies(values) and (is_leading or len(values) >= MANY_ROWS or _counts(np.sort(values)))
        elif name and _FROM_R.fullmatch(name):
            values = _values(table, column)
            was_filtered = is_leading and (bool(found) or len(values) >= MANY_ROWS) and _identifies(values)
            is_coordinate = others == 0 or (name == "X" and "Y" in names)
            numbers_rows = not is_coordinate and (was_filtered or _counts(np.sort(values)))
        else:
            is_x = bool(_FIRST_AXIS.fullmatch(name or ""))
            is_coordinate = is_x and any(_NEXT_AXIS.fullmatch(other or "") for other in names if other != name)
            numbers_rows = (is_leading and others >= 2 and not is_coordinate) and (
                _counts_many_rows(table, column) or (is_x and bool(found) and _counts(_values(table, column)))
            )
        if numbers_rows:
            found.append(column)
    return found


def holds_row_numbers(table: Table, column: int, head: Floats) -> bool:
    """Of many rows, in any order. `head` has the column's first values, which spare most columns a second parse."""
    may = len(table.rows) >= MANY_ROWS and float(head.max()) <= len(table.rows) and _identifies(head)
    return may and _counts(np.sort(_values(table, column)))


def _counts_many_rows(table: Table, column: int) -> bool:
    return len(table.rows) >= MANY_ROWS and all(_counts(_values(table, column, stop)) for stop in (MANY_ROWS, None))


def _values(table: Table, column: int, stop: int | None = None) -> Floats:
    """The numbers in a column, without its gaps and words, such as the Total of a last row."""
    try:
        values = table.numbers(column, np.arange(stop or len(table.rows)))
    except InputError:
        values = np.array([number(str(cell), table.mark or ".") for cell in table.columns[column][:stop]], dtype=float)
    return values[np.isfinite(values)]


def _counts(values: Floats) -> bool:
    offsets = values - np.arange(len(values))
    return len(values) > 1 and any(np.mean(offsets == start) >= NEARLY_ALL for start in (0, 1))


def _identifies(values: Floats) -> bool:
    """Whole numbers that are nearly all distinct, or that count up in runs, as those of joined tables do."""
    if len(values) < 2 or (values < 0).any() or (values % 1).any():
        return False
    return len(np.unique(values)) >= NEARLY_ALL * len(values) or bool(np.mean(np.diff(values) == 1) > 0.5)
