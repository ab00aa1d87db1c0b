"""`flows audit`: a boundary mesh against the certified optimum."""

import csv
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands.bound import PLOT_SUFFIXES, Format, _check_target
from flows.commands.options import listed_budgets, listed_names
from flows.commands.run import CASE_SUFFIXES, _given
from flows.errors import InputError
from flows.requirements import require_solvers

if TYPE_CHECKING:
    from flows.case import Case
    from flows.geometry.boundary import Boundary


def audit(
    mesh: Annotated[Path, Argument(metavar="MESH", help="A curve or surface, or a frame in a run's folder.")],
    source: Annotated[Path, Argument(metavar="CASE", help="A case file (.toml), a run.json, or a labelled table.")],
    epsilon: Annotated[str | None, Option(metavar="LIST", help="The budgets. Default: those of the case.")] = None,
    box: Annotated[
        str | None, Option(metavar="X0,X1,Y0,Y1,…", help="The walls on which an open mesh ends. Class 1 is behind it.")
    ] = None,
    complement: Annotated[bool, Option("--complement", help="Swap the two sides of the mesh.")] = False,
    label: Annotated[str | None, Option(metavar="COLUMN", help="Table: the labels, by header or number.")] = None,
    features: Annotated[str | None, Option(metavar="LIST", help="Table: the columns that are x, y and z.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Table: the labels of class 0 and class 1.")] = None,
    density: Annotated[str | None, Option(metavar="KIND", help="Table: mixture (the default) or kde.")] = None,
    standardize: Annotated[bool, Option("--standardize", help="Table: the mesh and ε are in standard units.")] = False,
    style: Annotated[Format, Option("--format", help="What goes to standard output.")] = Format.table,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw where the risk is lost at the largest ε: .png, .pdf or .svg.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the plot if it exists.")] = False,
) -> None:
    """The risks of the classifier that a mesh bounds, and its gap to the optimum.

    A closed mesh encloses class 1.
    """
    require_solvers()
    if plot is not None:
        _check_target(plot, PLOT_SUFFIXES, source, overwrite)
    from flows import parallel
    from flows.auditing.auditor import Auditor

    parallel.abort_on_failure()
    columns = {"label": label, "features": listed_names(features), "classes": listed_names(classes)}
    case = _case(source, listed_budgets(epsilon), _given(columns | {"density": density, "standardize": standardize}))
    boundary = _boundary(mesh, box, case)
    boundary = _turned(boundary) if complement else boundary
    auditors = [Auditor(case, epsilon=budget) for budget in case.epsilon]
    try:
        audits = [auditor.audit(boundary) for auditor in auditors]
    except InputError as error:
        raise InputError(f"{mesh}: {error}") from None
    if not parallel.is_root():
        return
    rows = [found.summary() for found in audits]
    if style == Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows([list(rows[0]), *(row.values() for row in rows)])
    elif style == Format.json:
        print(json.dumps(rows, indent=1))
    else:
        print(*audits, sep="\n")
    if audits[0].risk > 0.5:
        print("The mesh is wrong more often than right; --complement swaps its sides.", file=sys.stderr)
    if plot is not None:
        audits[-1].plot(plot, mesh.name)


def _case(source: Path, budgets: list[float] | None, table: dict) -> "Case":
    from flows.case import case_from_table, load_case

    if source.suffix.lower() not in CASE_SUFFIXES:
        if budgets is None:
            raise InputError(f"{source}: a table needs --epsilon, such as --epsilon 0.1,0.2.")
        return case_from_table(source, epsilon=budgets, **table)
    if table:
        raise InputError(f"{source}: --{next(iter(table))} is for tables; in a case file, set it under [data].")
    case = load_case(source)
    return replace(case, epsilon=tuple(budgets or case.epsilon))


def _boundary(path: Path, box: str | None, case: "Case") -> "Boundary":
    from flows.geometry.meshfile import read_boundary
    from flows.output import layout
    from flows.output.checkpoint import read_solution

    # A frame alone does not tell its box, nor whether an empty boundary is all or nothing; its checkpoint does.
    full = path.resolve()
    frame = re.fullmatch(layout.FRAME, f"{full.parent.name}/{full.name}")
    if frame and full.exists() and layout.read_record(full.parents[1]):
        row = read_solution(full.parents[1] / layout.checkpoint(frame["method"], float(frame["epsilon"])))[0]
        if row.boundary is None:
            raise InputError(f"{path}: this frame has no boundary; its status is {row.status!r}.")
        return row.boundary
    if box is None:
        try:
            return read_boundary(path)
        except InputError as error:
            hint = ". If it ends on the walls of a box, give that with --box." if " is open" in str(error) else ""
            raise InputError(f"{error}{hint}") from None
    try:
        walls = [float(word) for word in box.split(",")]
    except ValueError:
        walls = []
    if len(walls) != 2 * case.dimension:
        raise InputError(f"--box: {box!r} is not {2 * case.dimension} numbers, the low and high end of each axis.")
    return read_boundary(path, list(zip(walls[::2], walls[1::2], strict=True)))


def _turned(boundary: "Boundary") -> "Boundary":
    from flows.geometry.orientation import REVERSED

    order = REVERSED.get((boundary.cells.shape[1], boundary.dimension), [0])
    return replace(boundary, cells=boundary.cells[:, order], corner_inside=not boundary.corner_inside)
