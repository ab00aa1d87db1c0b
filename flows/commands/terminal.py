"""What `flows run` shows while it works and when it ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table

from flows.output import layout
from flows.output.style import ORDER_NOTE, reason
from flows.output.tables import ORDER_HEADINGS, order_cells, rounded, yes_or_no
from flows.results import OK, Result

if TYPE_CHECKING:
    from flows.case import Case

HEADINGS = ("ε", "L₀", "L₀ + ε Per", "L_ε", "bound", "parts", "error")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader has left, as `head` does. The folder is what counts, so the run goes on unheard."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def _console() -> Console:
    # Without markup, brackets and colons in users' names stay as they are.
    return _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_opening(case: "Case") -> None:
    if (samples := case.samples) is not None:
        ones = int(samples.labels.sum())
        _console().print(
            f"Class 0 is {samples.class_names[0]} ({len(samples.labels) - ones:,} rows) and class 1 is "
            f"{samples.class_names[1]} ({ones:,} rows), in {', '.join(samples.feature_names)}. "
            f"{samples.omissions()}"
        )


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal. In a log, and under mpirun, which hides the terminal, a line for each row."""
    console = Console(stderr=True)
    if not (shown and console.is_terminal):
        printed = 0

        def print_line(done: int, total: int, label: str) -> None:
            nonlocal printed
            if done > printed:
                printed = done
                _console().print(f"{done} of {total} rows done")

        yield print_line
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, label: bar.update(task, completed=done, total=total, description=label)


def print_closing(result: Result, output: Path) -> None:
    numbers = (Column(heading, justify="right") for heading in HEADINGS)
    table = Table("method", *numbers, "certified", "status", box=None, pad_edge=False)
    notes = []
    for row in result.solutions:
        values = (row.epsilon, row.risk, row.objective, row.adversarial_risk, row.lower_bound, row.components)
        verdicts = (rounded(row.error_estimate, 2), yes_or_no(row.certified), reason(row))
        table.add_row(row.method, *map(rounded, values), *verdicts)
        if row.status != OK:
            notes.append(f"{row.method} at ε = {row.epsilon:g}: {row.status}")
    notes += [f"{event.method} at ε = {event.epsilon:.4g}: {event.kind}" for event in result.events]
    console = _console()
    console.width = 200  # a narrow terminal must not cut digits off
    console.print(table)
    if result.orders:
        orders = Table(*ORDER_HEADINGS, box=None, pad_edge=False)
        for order in result.orders:
            orders.add_row(*order_cells(order))
        console.print("", orders, ORDER_NOTE)
    console.print("", *notes, f"Tolerance {result.tolerance:g}. See {output / layout.REPORT}", sep="\n")
