"""`flows audit`: a boundary mesh against the certified optimum."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands.options import (
    PLOT_SUFFIXES,
    ClassNames,
    DensityKind,
    Format,
    Label,
    Source,
    Standardize,
    Style,
    check_target,
    listed_budgets,
    table_options,
)
from flows.errors import InputError, context
from flows.requirements import require_solvers

if TYPE_CHECKING:
    from flows.geometry.boundary import Boundary


def audit(
    mesh: Annotated[Path, Argument(metavar="MESH", help="A curve or surface, or a frame in a run's folder.")],
    source: Source,
    epsilon: Annotated[str | None, Option(metavar="LIST", help="The budgets. Default: those of the case.")] = None,
    box: Annotated[
        str | None, Option(metavar="X0,X1,Y0,Y1,…", help="The walls on which an open mesh ends. Class 1 is behind it.")
    ] = None,
    complement: Annotated[bool, Option("--complement", help="Swap the two sides of the mesh.")] = False,
    label: Label = None,
    features: Annotated[str | None, Option(metavar="LIST", help="Table: the columns that are x, y and z.")] = None,
    classes: ClassNames = None,
    density: DensityKind = None,
    standardize: Standardize = False,
    style: Style = Format.table,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw where the risk is lost at the largest ε: .png, .pdf or .svg.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the plot if it exists.")] = False,
) -> None:
    """The risks of the classifier that a mesh bounds, and its gap to the optimum.

    A closed mesh encloses class 1. The mesh and its box are in the table's own coordinates, also with --standardize.
    """
    require_solvers()
    check_target(plot, PLOT_SUFFIXES, source, overwrite)
    from flows import parallel
    from flows.auditing.auditor import Auditor
    from flows.commands.source import read_case
    from flows.geometry.orientation import complement_of

    parallel.abort_on_failure()
    table = table_options(label, features, classes, density, standardize)
    case = parallel.on_root(lambda: read_case(source, {"epsilon": listed_budgets(epsilon)}, table))
    boundary = _frame(mesh) or _mesh(mesh, box, case.dimension)
    boundary = complement_of(boundary) if complement else boundary
    auditors = [Auditor(case, epsilon=budget) for budget in case.epsilon]
    with context(str(mesh)):
        audits = [auditor.audit(boundary) for auditor in auditors]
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


def _frame(path: Path) -> "Boundary | None":
    """The boundary in the table's coordinates, if the file is a frame in a run's folder."""
    from flows.geometry.stretch import Stretch
    from flows.output import layout
    from flows.output.checkpoint import read_solution

    # A frame alone does not tell its box, nor whether an empty boundary is all or nothing; its checkpoint does.
    full = path.resolve()
    frame = re.fullmatch(layout.FRAME, f"{full.parent.name}/{full.name}")
    if not (frame and full.exists() and (record := layout.read_record(full.parents[1]))):
        return None
    row = read_solution(full.parents[1] / layout.checkpoint(frame["method"], float(frame["epsilon"])))[0]
    if row.boundary is None:
        raise InputError(f"{path}: this frame has no boundary; its status is {row.status!r}.")
    return Stretch.recorded(record["case"].get("data"), row.boundary.dimension).boundary(row.boundary)


def _mesh(path: Path, box: str | None, dimension: int) -> "Boundary":
    from flows.geometry.meshfile import read_boundary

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
    if len(walls) != 2 * dimension:
        raise InputError(f"--box: {box!r} is not {2 * dimension} numbers, the low and high end of each axis.")
    return read_boundary(path, list(zip(walls[::2], walls[1::2], strict=True)))
