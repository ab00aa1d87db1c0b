"""The options that several commands share, and their checks."""

import csv
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flows.errors import InputError

PLOT_SUFFIXES = (".png", ".pdf", ".svg")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Source = Annotated[Path, Argument(metavar="CASE", help="A case file (.toml), a run.json, or a labelled table.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="Table: the labels, by header or number.")]
ClassNames = Annotated[str | None, Option(metavar="A,B", help="Table: the labels of class 0 and class 1.")]
DensityKind = Annotated[str | None, Option(metavar="KIND", help="Table: mixture (the default) or kde.")]
Standardize = Annotated[bool, Option("--standardize", help="Table: measure ε in standard deviations of each feature.")]
Style = Annotated[Format, Option("--format", help="What goes to standard output.")]


def listed_names(text: str | None) -> list[str] | None:
    """A list separated by commas; a name that holds a comma goes in double quotes."""
    return None if text is None else [word.strip() for word in next(csv.reader([text], skipinitialspace=True))]


def listed_budgets(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"--epsilon: {text!r} is not a list of numbers, such as 0.1,0.2.") from None


def table_options(
    label: str | None, features: str | None, classes: str | None, density: str | None, standardize: bool
) -> dict[str, object]:
    """As the keys of [data] in a case file."""
    columns = {"label": label, "features": listed_names(features), "classes": listed_names(classes)}
    return columns | {"density": density, "standardize": standardize}


def check_target(path: Path | None, suffixes: tuple[str, ...], source: Path, overwrite: bool) -> None:
    """Refuse a file to write, if one is named, before any work is done."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path}: this is the table itself; name another file.")
    if path.exists(follow_symlinks=False) and not overwrite:
        raise InputError(f"{path}: the file exists. Name another, or add --overwrite.")
