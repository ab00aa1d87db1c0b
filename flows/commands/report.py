"""`flows report`: the report and the figures of a finished run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a finished run.")],
    figures: Annotated[bool, Option("--figures", help="Also write figures for a paper, as PDF and PNG.")] = False,
    animation: Annotated[bool, Option("--animation", help="Also write an animation over ε, as a GIF.")] = False,
) -> None:
    """Rebuild report.html, and on request draw figures."""
    from flows.output.report import write_report

    print(write_report(folder))
    if figures:
        from flows.output.figures import write_figures

        print(*write_figures(folder), sep="\n")
    if animation:
        from flows.output.figures import write_animation

        print(write_animation(folder))
