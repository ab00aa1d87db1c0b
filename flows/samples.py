"""Labelled points, from a table."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flows.arrays import Floats, Ints
from flows.errors import InputError, context
from flows.tables.files import read_table
from flows.tables.layout import MANY_ROWS, Table
from flows.tables.numbers import MISSING, number
from flows.tables.row_numbers import holds_row_numbers, row_number_columns

UNLABELLED, OTHER_CLASS = -1, -2


@dataclass(frozen=True, eq=False)
class Samples:
    points: Floats  # (n, d)
    labels: Ints  # (n,), 0 or 1
    feature_names: tuple[str, ...]
    class_names: tuple[str, str]
    dropped: int = 0  # rows with a missing value in a used column
    label_name: str = "label"
    left_out: tuple[str, ...] = ()  # numeric columns that the default features omit: row numbers and identifiers
    counting: tuple[str, ...] = ()  # default features that count the rows, but whose name or place suggests data

    def omissions(self) -> str:
        """What of the table is not used, for the user to check."""
        text = f"Rows dropped for a missing value: {self.dropped:,}."
        if self.left_out:
            text += f" Left out as row numbers or identifiers: {_listing(self.left_out)}."
        if self.counting:
            text += f" Used although it counts the rows: {_listing(self.counting)}."
        return text + " To choose otherwise, name the features." * bool(self.left_out or self.counting)

    def standardized(self) -> "Samples":
        """Each feature less its mean, in units of its standard deviation."""
        centre, scale = self.centre_and_scale()
        names = tuple(f"{name} (standardized)" for name in self.feature_names)
        return replace(self, points=(self.points - centre) / scale, feature_names=names)

    def centre_and_scale(self) -> tuple[Floats, Floats]:
        """Each feature's mean and standard deviation (1 if it is constant), whatever the order of the rows."""
        ordered = np.sort(self.points, axis=0)
        return ordered.mean(axis=0), np.where(ordered[0] < ordered[-1], ordered.std(axis=0), 1.0)


def read_samples(
    path: str | Path,
    label: str | int | None = None,
    features: Sequence[str | int] | None = None,
    classes: Sequence[str | int] | None = None,
    max_features: int | None = None,
) -> Samples:
    """Two classes of points from delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, or .npz with arrays X and y.

    A column is named by its header, or by its number from 1. `label` defaults to the last column and `features` to
    every other numeric one but row numbers. `classes` names class 0, then class 1; if there are just two, they default
    to sorted order.
    """
    with context(str(path)):
        return _samples(read_table(Path(path)), label, features, classes, max_features)


def _samples(
    table: Table,
    label: str | int | None,
    features: Sequence[str | int] | None,
    classes: Sequence[str | int] | None,
    max_features: int | None,
) -> Samples:
    label_column = _default_label(table) if label is None else _column(table, label)
    labels, class_names = _labels(table, label_column, classes)
    chosen = np.flatnonzero(labels >= 0)
    columns, left_out = _feature_columns(table, features, label_column, chosen)
    names = tuple(map(table.name, columns))
    if max_features is not None and len(columns) > max_features:
        raise InputError(f"there are {len(columns)} features; choose at most {max_features} of: {_listing(names)}")
    points = np.array([table.numbers(column, chosen) for column in columns]).T
    complete = ~np.isnan(points).any(axis=1)
    dropped = int(np.sum(labels == UNLABELLED) + np.sum(~complete))
    labels = labels[chosen[complete]]
    for index, name in enumerate(class_names):
        if not np.any(labels == index):
            raise InputError(f"every row of class {name} has a missing value in one of {_listing(names)}")
    points = np.ascontiguousarray(points[complete])
    defaults = zip(columns, points[:MANY_ROWS].T, strict=True) if features is None else ()
    counting = tuple(table.name(column) for column, head in defaults if holds_row_numbers(table, column, head))
    return Samples(points, labels, names, class_names, dropped, table.name(label_column), left_out, counting)


def _listing(names: Sequence[str]) -> str:
    return ", ".join(" ".join(name[:40].split()) for name in names[:20]) + (
        f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    )


def _unquoted(name: str) -> str:
    return name[1:-1].strip() if len(name) > 1 and name[0] == name[-1] == "'" else name


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKD", _unquoted(name)).casefold().replace("_", " ").split())


def _default_label(table: Table) -> int:
    if table.label is not None:
        return table.label
    # Rows that end in a delimiter leave an empty column after it.
    backwards = (column for column in reversed(range(len(table.columns))) if column not in table.set_aside)
    return next((column for column in backwards if any(cell != "" for cell in table.columns[column])), 0)


def _column(table: Table, name: str | int) -> int:
    names = [table.name(column) for column in range(len(table.columns))]
    text = str(name).strip()
    if isinstance(name, str):
        found = [column for column, other in enumerate(names) if other == text]
        found = found or [column for column, other in enumerate(names) if _folded(other) == _folded(text)]
        if len(found) > 1:
            numbers = " and ".join(str(column + 1) for column in found)
            raise InputError(f"columns {numbers} are each called {text!r}; name one by its number")
        if found:
            return found[0]
    place = text.removeprefix("column ")  # as messages and records of runs call it
    if place.isdecimal() and 1 <= int(place) <= len(names):
        return int(place) - 1
    choices = f"the columns are {_listing(names)}" if table.header else "the table has no header"
    raise InputError(f"there is no column {text!r}; {choices}; columns are also numbered, from 1 to {len(names)}")


def _feature_columns(
    table: Table, features: Sequence[str | int] | None, label: int, chosen: Ints
) -> tuple[list[int], tuple[str, ...]]:
    """The features, and the names of the numeric columns that the default leaves out."""
    if features is None:
        numeric = [c for c in range(len(table.columns)) if c != label and table.is_numeric(c, chosen)]
        row_numbers = row_number_columns(table, numeric)
        columns, left_out = [c for c in numeric if c not in row_numbers], tuple(map(table.name, row_numbers))
    else:
        columns = [_column(table, name) for name in ([features] if isinstance(features, str) else features)]
        left_out = ()
    if not columns:
        aside = f", and the row numbers, {_listing(left_out)}" if left_out else ""
        raise InputError(f"there is no numeric feature beside the label, {table.name(label)}{aside}")
    if label in columns:
        raise InputError(f"{table.name(label)} cannot be both the label and a feature")
    if len(set(columns)) < len(columns):
        raise InputError(f"the feature {table.name(max(columns, key=columns.count))} is named twice")
    return columns, left_out


def _class_name(cell: object, mark: str | None) -> str:
    """One spelling for 1, 1.0 and +1."""
    text = _unquoted(unicodedata.normalize("NFC", str(cell)).strip())
    value = number(text, mark or ("," if "," in text else "."))
    return text if value is None or not abs(value) < 2**53 else repr(value + 0.0).removesuffix(".0")


def _class_order(name: str) -> tuple[float, str]:
    value = number(name, ".")
    return math.inf if value is None or math.isnan(value) else value, _folded(name)


def _labels(table: Table, column: int, classes: Sequence[str | int] | None) -> tuple[Ints, tuple[str, str]]:
    """For each row 0, 1, UNLABELLED or OTHER_CLASS; and the two classes' names."""
    cells = table.columns[column]
    if cells.dtype != object:
        values, index = np.unique(cells, return_inverse=True)
        cells = values.astype(str).astype(object)[index]
    spellings = {cell: _class_name(cell, table.mark) for cell in dict.fromkeys(cells)}
    names = sorted(dict.fromkeys(spellings.values()), key=_class_order)
    present = [name for name in names if name.lower() not in MISSING]
    found = f"{table.name(column)} has {len(present):,} class{'es' * (len(present) != 1)} ({_listing(present)})"
    if classes is None and len(present) != 2:
        advice = "name two classes, or another label column" if len(present) > 2 else "name a label column with two"
        raise InputError(f"{found}; {advice}")
    if classes is not None and (isinstance(classes, str) or len(classes) != 2):
        raise InputError(f"name exactly two classes; {found}")
    wanted = present if classes is None else [_class_name(name, ".") for name in classes]
    for place, name in enumerate(wanted):
        alike = [other for other in names if _folded(other) == _folded(name) and other != wanted[1 - place]]
        if len(alike) > 1:
            raise InputError(f"{table.name(column)} spells a class in several ways ({_listing(alike)}); use one")
        if not alike:
            raise InputError(
                f"the two classes must differ; {found}" if name in names else f"no class {name!r}: {found}"
            )
        wanted[place] = alike[0]
    codes = dict.fromkeys(names, UNLABELLED) | dict.fromkeys(present, OTHER_CLASS) | {wanted[0]: 0, wanted[1]: 1}
    of_cell = {cell: codes[name] for cell, name in spellings.items()}
    return np.fromiter(map(of_cell.get, cells), np.int64, len(cells)), (wanted[0], wanted[1])
