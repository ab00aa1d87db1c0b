"""`flows bound`: the least adversarial risk of a table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flows.commands.options import PLOT_SUFFIXES, Format, Style, check_target, listed_budgets, listed_names
from flows.errors import context


def bound(
    source: Annotated[Path, Argument(metavar="TABLE", help="A labelled table, or an .npz with arrays X and y.")],
    epsilon: Annotated[str, Option(metavar="LIST", help="The budgets, such as 0.1,0.2, in the data's units.")],
    label: Annotated[str | None, Option(metavar="COLUMN", help="The labels, by header or number.")] = None,
    features: Annotated[str | None, Option(metavar="LIST", help="Default: numeric columns but row numbers.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="The labels of class 0 and class 1.")] = None,
    norm: Annotated[str, Option(metavar="1|2|inf", help="The norm in which the adversary moves.")] = "2",
    standardize: Annotated[
        bool, Option("--standardize", help="Measure ε in standard deviations of each feature.")
    ] = False,
    style: Style = Format.table,
    trend: Annotated[bool, Option("--trend", help="Add subsamples of 1/2, 1/4, … 1/32 of the rows.")] = False,
    seed: Annotated[int, Option(min=0, help="The seed for the subsamples.")] = 0,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw risk against ε: .png, .pdf or .svg.")] = None,
    attack: Annotated[Path | None, Option(metavar="FILE", help="Write the optimal attack as .csv.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the plot and the attack if they exist.")] = False,
) -> None:
    """The least adversarial risk that any classifier has on a sample.

    It is the most pairs of rows of opposite classes within 2ε of each other, over the number of rows.
    """
    from flows.empirical.bound_input import checked_budgets, checked_norm

    budgets, p = checked_budgets(listed_budgets(epsilon) or []), checked_norm(norm)
    check_target(plot, PLOT_SUFFIXES, source, overwrite)
    check_target(attack, (".csv",), source, overwrite)

    from flows.empirical.bound import bound as solve
    from flows.output import sample_bound as output
    from flows.samples import read_samples

    samples = read_samples(source, label, listed_names(features), listed_names(classes))
    samples = samples.standardized() if standardize else samples
    with context(str(source)):
        result = solve(samples.points, samples.labels, budgets, norm=p)
    results = result.trend(seed=seed) if trend else [result]
    printers = {Format.table: output.print_table, Format.csv: output.print_csv, Format.json: output.print_json}
    printers[style](results, samples, p)
    if plot is not None:
        output.write_plot(plot, results, p)
    if attack is not None:
        output.write_attack(attack, result, samples)
