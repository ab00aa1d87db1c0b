"""`flows run`: the main job."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flows.commands.options import (
    ClassNames,
    DensityKind,
    Label,
    Source,
    Standardize,
    listed_budgets,
    listed_names,
    table_options,
)
from flows.errors import SolverError
from flows.requirements import require_solvers


def run(
    source: Source,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that the folder holds.")] = False,
    resume: Annotated[bool, Option("--resume", help="Finish the run that the folder holds.")] = False,
    epsilon: Annotated[str | None, Option(metavar="LIST", help="The budgets, such as 0.1,0.2.")] = None,
    methods: Annotated[
        str | None, Option(metavar="LIST", help="Some of flow, perimeter, adversarial (the default) and curvature.")
    ] = None,
    tolerance: Annotated[float | None, Option(help="The largest distance from the true boundary.")] = None,
    resolution: Annotated[int | None, Option(help="At least this many bulk cells along each side.")] = None,
    seed: Annotated[int | None, Option(help="The seed for fitting densities.")] = None,
    locate_jumps: Annotated[bool, Option("--locate-jumps", help="Find each ε at which a minimiser jumps.")] = False,
    extension: Annotated[
        str | None, Option(metavar="KIND", help="How flow extends V₀: ratio (the default) or literal.")
    ] = None,
    gap: Annotated[float | None, Option(help="The largest (value − lower bound) / value of a certified row.")] = None,
    label: Label = None,
    features: Annotated[
        str | None, Option(metavar="LIST", help="Table: one to three columns. Default: all other numeric ones.")
    ] = None,
    classes: ClassNames = None,
    density: DensityKind = None,
    standardize: Standardize = False,
) -> None:
    """Solve a case and write an output folder.

    Options take the place of a case file's values. Under mpirun the ranks share the work.
    """
    require_solvers()
    from flows import parallel
    from flows.commands import terminal
    from flows.commands.source import read_case

    parallel.abort_on_failure()
    settings = {
        "epsilon": listed_budgets(epsilon),
        "methods": listed_names(methods),
        "tolerance": tolerance,
        "resolution": resolution,
        "seed": seed,
        "locate_jumps": locate_jumps,
        "extension": extension,
        "gap": gap,
    }
    table = table_options(label, features, classes, density, standardize)
    case = parallel.on_root(lambda: read_case(source, settings, table))
    from flows.runner import solve

    if parallel.is_root():
        terminal.print_opening(case)
    with terminal.progress_bar(shown=parallel.is_root()) as progress:
        result = solve(case, output, overwrite=overwrite, resume=resume, progress=progress)
    if parallel.is_root():
        terminal.print_closing(result, output)
    if failed := [row for row in result.solutions if row.status.startswith("failed")]:
        raise SolverError(f"{failed[0].method} at ε = {failed[0].epsilon:g} {failed[0].status}")
