"""Delimited text, spreadsheets, Parquet and NumPy archives, as tables."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from bs4.dammit import UnicodeDammit

from flows.errors import InputError
from flows.tables.benchmarks import arff_table, is_arff, is_libsvm, libsvm_table
from flows.tables.layout import HEAD, Row, Table, check_size, table_from_arrays, table_from_rows

MAX_BYTES = 1_000_000_000  # also after unpacking
DELIMITERS = "\t;|, "  # by preference: commas and spaces also occur inside cells
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # without a byte-order mark, the first that fits is taken
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SINGLE_QUOTED = re.compile(rf"(?<![^{DELIMITERS}\n])(?:'[^'\n]*')+(?![^{DELIMITERS}\n])")
_DAMAGE = (EOFError, KeyError, SyntaxError, ValueError, csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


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
    except _DAMAGE as error:
        raise InputError(f"is damaged, or is not a {path.suffix or 'text'} file: {error}") from None


def _check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"the table is too large: the limit is {MAX_BYTES:,} bytes, unpacked")


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(member.file_size for member in archive.infolist()))


def _text(path: Path) -> Table:
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_bytes(len(content))
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        raise InputError("is empty")
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise InputError("is not a text table; the other forms are .gz, .bz2, .xz, .xlsx, .parquet and .npz")
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8-sig")
    if is_arff(text):
        return arff_table(lines.read())
    head = list(islice(lines, HEAD))
    lines.seek(0)
    if is_libsvm(head):
        return libsvm_table(lines.read())
    quote = "'" if '"' not in text and "'" in text and any(map(_SINGLE_QUOTED.search, head)) else '"'
    delimiter = _delimiter(head, quote)
    return table_from_rows(_rows(map(str.strip, lines) if delimiter == " " else lines, delimiter, quote), delimiter)


def _delimiter(head: list[str], quote: str) -> str:
    # The sniffer counts characters in each line, so it gets the lower rows of numbers, without quoted text or padding.
    unquoted = "".join(line for line in head if not line.lstrip().startswith("#"))
    unquoted = re.sub(r'"[^"]*"|\'', "q", _SINGLE_QUOTED.sub("q", unquoted) if quote == "'" else unquoted)
    lines = [re.sub(" +", " ", line).strip(" ") for line in unquoted.split("\n") if line.strip(DELIMITERS + "\r")]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :][-40:]), DELIMITERS).delimiter
    except csv.Error:
        raise InputError(
            "has no columns: no comma, semicolon, tab, bar or space divides its rows into equal numbers of cells"
        ) from None


def _rows(lines: Iterator[str], delimiter: str, quote: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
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
    table = table_from_rows(((line, cells + [""] * (width - len(cells))) for line, cells in rows), None)
    names = [repr(float(name)) if re.fullmatch(r"-?\d+e-?\d+", name) else name for name in table.header or ()]
    return replace(table, header=names or None)


def _sheet_cell(value: object) -> str:
    """A stored number is spelled without a decimal mark, 1.625 as 1625e-3, so that no mark in text cells changes it."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    mantissa, _, exponent = repr(value).partition("e")
    whole, _, fraction = mantissa.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}" if fraction else repr(value)


def _has_numbers(sheet: Any) -> bool:
    sheet.reset_dimensions()  # the size that a sheet states is often wrong
    head = islice(sheet.values, HEAD)
    return sum(any(isinstance(value, int | float) for value in row) for row in head) > 1


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.values, 1):
        cells = list(map(_sheet_cell, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _parquet(path: Path) -> Table:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    # A data frame's index is stored as the last columns.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    aside = frozenset(c for c, name in enumerate(names) if name in index or name.startswith("__index_level_"))
    columns = []
    for column in table.columns:
        if pa.types.is_float32(column.type):  # through the shortest decimal, which is the one that was typed
            column = column.cast(pa.string()).cast(pa.float64())
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            columns.append(column.to_numpy().astype(np.float64))
        else:
            columns.append(np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], dtype=object))
    return Table(names, columns, np.arange(1, table.num_rows + 1), None, set_aside=aside)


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
    return table_from_arrays(points, labels.ravel(), np.arange(1, len(points) + 1))
