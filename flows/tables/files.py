"""Delimited text, spreadsheets, Parquet and NumPy archives, as tables."""

import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from flows.errors import InputError
from flows.tables.layout import HEAD, Row, Table, check_size, table_from_rows

MAX_BYTES = 1_000_000_000  # also after unpacking
DELIMITERS = "\t;|, "  # by preference: commas and spaces also occur inside cells


def read_table(path: Path) -> Table:
    readers = {".xlsx": _spreadsheet, ".xlsm": _spreadsheet, ".parquet": _parquet, ".pq": _parquet, ".npz": _arrays}
    try:
        _check_bytes(path.stat().st_size)
        return readers.get(path.suffix.lower(), _text)(path)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"cannot be read without a package that is missing: {error}") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    except (EOFError, KeyError, SyntaxError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"is damaged, or is not a {path.suffix or 'text'} file: {error}") from None


def _check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"the table is too large: the limit is {MAX_BYTES:,} bytes, unpacked")


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(member.file_size for member in archive.infolist()))


def _text(path: Path) -> Table:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_bytes(len(content))
    if not content.strip():
        raise InputError("is empty")
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError("is not a text table; the other forms are .gz, .xlsx, .parquet and .npz")
    lines = io.TextIOWrapper(io.BytesIO(str(decoded).encode()), "utf-8-sig")
    delimiter = _delimiter(list(islice(lines, HEAD)))
    lines.seek(0)
    return table_from_rows(_rows(map(str.strip, lines) if delimiter == " " else lines, delimiter), delimiter)


def _delimiter(head: list[str]) -> str:
    # The sniffer counts characters in each line, so it gets the lower rows of numbers, without quoted text or padding.
    unquoted = re.sub(r'"[^"]*"|\'', "q", "".join(line for line in head if not line.lstrip().startswith("#")))
    lines = [re.sub(" +", " ", line).strip(" ") for line in unquoted.split("\n") if line.strip(DELIMITERS + "\r")]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :][-40:]), DELIMITERS).delimiter
    except csv.Error:
        raise InputError(
            "has no columns: no comma, semicolon, tab, bar or space divides its rows into equal numbers of cells"
        ) from None


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            if reader.line_num > line + 1 and max(cell.count(delimiter) for cell in cells) >= len(cells) - 1:
                raise csv.Error  # a cell that holds whole rows
            yield line + 1, cells
            line = reader.line_num
    except csv.Error:
        raise InputError(f"row {line + 1}: a quotation mark is never closed, or a cell is too long") from None


def _spreadsheet(path: Path) -> Table:
    import openpyxl

    _check_archive(path)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it drops
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and _has_numbers(sheet)]
        if len(sheets) > 1:
            raise InputError(f"has tables in several sheets ({', '.join(s.title for s in sheets)}); save one by itself")
        rows = list(_sheet_rows(sheets[0] if sheets else book.worksheets[0]))
    width = max((len(cells) for _, cells in rows), default=0)
    check_size(len(rows), width)
    return table_from_rows(((line, cells + [""] * (width - len(cells))) for line, cells in rows), None)


def _has_numbers(sheet: Any) -> bool:
    sheet.reset_dimensions()  # the size that a sheet states is often wrong
    head = islice(sheet.values, HEAD)
    return sum(any(isinstance(value, int | float) for value in row) for row in head) > 1


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.values, 1):
        cells = ["" if value is None else str(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _parquet(path: Path) -> Table:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        # A data frame's row numbers are stored as a last column.
        table = file.read([name for name in file.schema_arrow.names if not name.startswith("__index_level_")])
    columns = []
    for column in table.columns:
        if pa.types.is_float32(column.type):  # through the shortest decimal, which is the one that was typed
            column = column.cast(pa.string()).cast(pa.float64())
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            columns.append(column.to_numpy().astype(np.float64))
        else:
            columns.append(np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], dtype=object))
    return Table(table.column_names, columns, np.arange(1, table.num_rows + 1), None)


def _arrays(path: Path) -> Table:
    _check_archive(path)
    with np.load(path) as archive:
        if not {"X", "y"} <= set(archive.files):
            raise InputError(f"needs the arrays X and y, but has {', '.join(archive.files) or 'none'}")
        points, labels = archive["X"], archive["y"]
    if points.dtype.kind not in "biuf" or points.ndim == 0 or points.size == 0 or labels.size != len(points):
        raise InputError(
            f"X must hold a row of numbers for each label in y; the shapes are {points.shape} and {labels.shape}"
        )
    points = points.reshape(len(points), -1)
    check_size(*points.shape)
    names = (
        labels.ravel().astype(np.float64) if labels.dtype.kind in "iuf" else labels.ravel().astype(str).astype(object)
    )
    header = [f"x{column + 1}" for column in range(points.shape[1])] + ["y"]
    return Table(header, [*points.T.astype(np.float64, order="C"), names], np.arange(1, len(points) + 1))
