"""`flows run`: the main job."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.commands.options import listed_budgets, listed_names
from flows.errors import InputError, SolverError
from flows.requirements import require_solvers

if TYPE_CHECKING:
    from flows.case import Case

CASE_SUFFIXES = (".toml", ".json")


def run(
    source: Annotated[Path, Argument(metavar="CASE", help="A case file (.toml), a run.json, or a labelled table.")],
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
    label: Annotated[str | None, Option(metavar="COLUMN", help="Table: the labels, by header or number.")] = None,
    features: Annotated[
        str | None, Option(metavar="LIST", help="Table: one to three columns. Default: all other numeric ones.")
    ] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Table: the labels of class 0 and class 1.")] = None,
    density: Annotated[str | None, Option(metavar="KIND", help="Table: mixture (the default) or kde.")] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Table: measure ε in standard deviations of each feature.")
    ] = False,
) -> None:
    """Solve a case and write an output folder.

    Options take the place of a case file's values. Under mpirun the ranks share the work.
    """
    require_solvers()
    from flows import parallel
    from flows.commands import terminal

    parallel.abort_on_failure()

    def load() -> "Case":
        from flows.case import case_from_table, load_case

        settings = _given(
            {
                "epsilon": listed_budgets(epsilon),
                "methods": listed_names(methods),
                "tolerance": tolerance,
                "resolution": resolution,
                "seed": seed,
                "locate_jumps": locate_jumps,
            }
        )
        table = _given(
            {
                "label": label,
                "features": listed_names(features),
                "classes": listed_names(classes),
                "density": density,
                "standardize": standardize,
            }
        )
        if source.suffix.lower() in CASE_SUFFIXES:
            if table:
                raise InputError(f"{source}: --{next(iter(table))} is for tables; in a case file, set it under [data].")
            return _overridden(load_case(source), settings)
        if not source.is_file():
            raise InputError(f"{source}: there is no such file.")
        if epsilon is None:
            raise InputError(f"{source}: a table needs --epsilon, such as --epsilon 0.1,0.2.")
        return case_from_table(source, **settings, **table)

    case = parallel.on_root(load)
    from flows.runner import solve

    if parallel.is_root():
        terminal.print_opening(case)
    with terminal.progress_bar(shown=parallel.is_root()) as progress:
        result = solve(case, output, overwrite=overwrite, resume=resume, progress=progress)
    if parallel.is_root():
        terminal.print_closing(result, output)
    if failed := [row for row in result.solutions if row.status.startswith("failed")]:
        raise SolverError(f"{failed[0].method} at ε = {failed[0].epsilon:g} {failed[0].status}")


def _overridden(loaded: "Case", settings: dict[str, Any]) -> "Case":
    from flows.case import case_from_table

    case = replace(loaded, **settings)
    if case.seed == loaded.seed or (data := case.data_source) is None:
        return case
    # Another seed gives another fit.
    table = {key: data[key] for key in ("label", "features", "classes", "density", "standardize")}
    refitted = case_from_table(data["file"], epsilon=case.epsilon, seed=case.seed, **table)
    return replace(case, classes=refitted.classes, samples=refitted.samples, data_source=refitted.data_source)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
