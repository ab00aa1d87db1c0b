"""Figures for a paper, and the animation over ε, from an output folder."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from flows.output import layout
from flows.output.backdrop import Backdrop
from flows.output.charts import GUIDE_COLOUR, Chart, distance_charts, risk_charts
from flows.output.checkpoint import load_result
from flows.output.gif import write_gif
from flows.output.picture import budgets, draw_boundaries, save, styled

# By dimension, the most values of ε in one figure; then in the animation.
MOST_BUDGETS = {1: 24, 2: 24, 3: 6}
MOST_FRAMES = 100


def write_figures(path: str | Path) -> list[Path]:
    """Write the boundaries, the risks and the distances to figures/, as PDF and PNG. Returns the files."""
    folder = Path(path)
    result, backdrop = load_result(folder), Backdrop.load(folder / layout.BACKDROP)
    written = []
    with styled():
        figures = {"boundaries": draw_boundaries(result, backdrop, budgets(result, MOST_BUDGETS[backdrop.dimension]))}
        for name, charts in (("risks", risk_charts(result)), ("distances", distance_charts(result))):
            if charts:
                figures[name] = _draw_charts(charts)
        for name, figure in figures.items():
            for suffix in ("pdf", "png"):
                written.append(folder / "figures" / f"{name}.{suffix}")
                save(figure, written[-1], dpi=200)
    return written


def write_animation(path: str | Path) -> Path:
    """Write a GIF with a frame for ε = 0 and for each budget. Returns the file."""
    folder = Path(path)
    result, backdrop = load_result(folder), Backdrop.load(folder / layout.BACKDROP)
    frames = []
    with styled():
        canvas = FigureCanvasAgg(Figure(dpi=110))
        for epsilon in sorted({0.0, *budgets(result, MOST_FRAMES)}):
            draw_boundaries(result, backdrop, [epsilon], canvas.figure)
            canvas.draw()
            frames.append(np.array(canvas.buffer_rgba()))
    write_gif(folder / layout.ANIMATION, frames, min(700, 6000 // len(frames)))
    return folder / layout.ANIMATION


def _draw_charts(charts: list[Chart]) -> Figure:
    figure = Figure(figsize=(3.6 * len(charts), 3.0 + 0.7 * charts[0].logarithmic), layout="constrained")
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        for line in chart.series:
            epsilon, values, _ = np.reshape(line.points, (-1, 3)).T
            width = 1.0 if line.is_guide else 1.3
            axes.plot(epsilon, values, color=line.colour, dashes=line.dashes, linewidth=width, label=line.name)
            for x, y, ok in () if line.is_guide else line.points:
                marker = "_" if line.is_bound else "o"
                axes.plot(x, y, marker, color=line.colour, mfc=line.colour if ok else "white", ms=4 + 4 * line.is_bound)
        axes.set(xlabel="ε", ylabel=chart.title)
        if chart.logarithmic:
            axes.set(xscale="log", yscale="log")
            # The usual labels are formulas, which `styled` does not parse.
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(
                    LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(axis.get_view_interval())) < 3 else (1,))
                )
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
            _shade_floors(axes, chart)
        # Lines that cross the whole chart leave no corner free for a key.
        below: Any = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.17), "ncols": 2, "columnspacing": 1.0}
        axes.legend(frameon=False, fontsize=7 if chart.logarithmic else 8, **(below if chart.logarithmic else {}))
    return figure


def _shade_floors(axes: Axes, chart: Chart) -> None:
    """A figure leaves its caption behind, so it says itself which points mean nothing."""
    bottom, top = axes.get_ylim()
    for floor in (line for line in chart.series if line.is_guide and not line.name):
        epsilon, errors, _ = np.transpose(floor.points)
        axes.fill_between(epsilon, bottom, errors, color="black", alpha=0.04, linewidth=0)
    axes.set_ylim(bottom, top)
    if not all(counts for line in chart.series for _, _, counts in line.points):
        axes.plot([], [], "o", color=GUIDE_COLOUR, mfc="white", ms=4, label="within error, or not ok")
