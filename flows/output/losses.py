"""The picture of an audit: where a classifier loses its risk, and where it loses more than the optimum."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flows.arrays import Floats
from flows.case import Case
from flows.densities.classes import Classes
from flows.geometry.extension import extended_distance
from flows.output.backdrop import Backdrop
from flows.output.picture import MOST_CELLS, line_style, styled
from flows.output.sketch import polylines, sketch
from flows.output.style import CLASS_COLOURS
from flows.results import Solution

# By dimension, the pixels along each side.
PIXELS = {1: 1200, 2: 320, 3: 48}
AUDITED = {"color": "black", "linewidth": 1.2}
OPTIMAL = line_style("adversarial") | {"color": "#00875f"}


def draw_losses(case: Case, audited: Solution, optimum: Solution, title: str) -> Figure:
    """In 3D the losses are summed along each axis in turn. The boundaries are in the table's coordinates."""
    assert case.classes is not None
    solved = [replace(row, boundary=row.boundary and case.stretch.preimage(row.boundary)) for row in (audited, optimum)]
    backdrop = Backdrop.over_data(solved, case)
    d, window = backdrop.dimension, backdrop.window
    ticks = window[:, :1] + np.ptp(window, axis=1)[:, None] * (np.arange(PIXELS[d]) + 0.5) / PIXELS[d]
    centre, scale = case.stretch.centre[:, None], case.stretch.scale[:, None]
    own, best = (_losses(case.classes, row, (ticks - centre) / scale) / scale.prod() for row in solved)
    gap = (audited.adversarial_risk or 0) - (optimum.adversarial_risk or 0)
    titles = f"Where the risk is lost: L_ε = {audited.adversarial_risk:.4f}", f"Excess over the optimum: {gap:z.4f}"
    with styled():
        aspect = float(np.clip(backdrop.proportions[-1] / backdrop.proportions[0], 0.6, 1.3))
        figure = Figure(figsize={1: (11, 3.6), 2: (13, 3.7 * aspect + 1.3), 3: (12, 7.2)}[d], layout="constrained")
        figure.suptitle(f"{title}{', ' * bool(title)}ε = {audited.epsilon:g}")
        if d == 3:
            pairs = list(combinations(range(3), 2))
            for column, (first, second) in zip(figure.subplots(2, 3).T, pairs, strict=True):
                depth = 3 - first - second
                lost, excess = (values.mean(axis=depth) * np.ptp(window[depth]) for values in (own, own - best))
                _maps(column, backdrop, [first, second], lost, excess, titles)
            return figure
        panels = figure.subplots(1, 3)
        (_draw_line if d == 1 else _draw_plane)(panels, backdrop, ticks, own, own - best, titles)
        for axes in panels:
            for row, style in ((audited, AUDITED), (optimum, OPTIMAL)):
                _outline(axes, row, window, style)
            axes.set(xlim=window[0], xlabel=backdrop.axis_names[0])
        panels[0].set_title(f"The classes: L₀ = {audited.risk:.4f}")
        handles = [Line2D([], [], **style) for style in (AUDITED, OPTIMAL)]
        handles += [Line2D([], [], color=colour, marker="o", ls="") for colour in CLASS_COLOURS]
        names = ["classifier", "optimum", *backdrop.class_names]
        figure.legend(handles, names, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _losses(classes: Classes, row: Solution, ticks: Floats) -> Floats:
    """f₀ on A⊕ε plus f₁ on Aᶜ⊕ε, on a grid; a pixel that an edge crosses counts in part."""
    assert row.boundary is not None
    grid = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)
    points, pixel = grid.reshape(-1, len(ticks)), np.diff(ticks).mean()
    densities = np.exp([classes.log_f(label, points) for label in (0, 1)])
    visible, depths = densities.sum(axis=0) > 1e-5 * densities.max(), np.zeros(len(points))
    depths[visible] = extended_distance(row.boundary, points[visible])
    shares = np.clip(0.5 + (row.epsilon + np.array([depths, -depths])) / pixel, 0, 1)
    return (densities * shares).sum(axis=0).reshape(grid.shape[:-1])


def _outline(axes: Axes, row: Solution, window: Floats, style: dict) -> None:
    assert row.boundary is not None
    if len(window) == 1:
        for end in row.boundary.points[:, 0]:
            axes.axvline(end, **style)
    else:
        points, segments = sketch(row.boundary, window, 10 * MOST_CELLS)
        for path in polylines(segments):
            axes.plot(*points[path].T, **style)


def _draw_line(
    panels: np.ndarray, backdrop: Backdrop, ticks: Floats, losses: Floats, excess: Floats, titles: tuple[str, str]
) -> None:
    low, high = backdrop.window[0]
    for values, colour in zip(backdrop.densities, CLASS_COLOURS, strict=True):
        x = np.linspace(low, high, 2 * len(values) + 1)[1::2]
        panels[0].fill_between(x, values, facecolor=(colour, 0.3), edgecolor=colour)
    for axes, values, title in zip(panels[1:], (losses, excess), titles, strict=True):
        axes.fill_between(ticks[0], values.clip(min=0), color="#d1263c", linewidth=0)
        axes.fill_between(ticks[0], values.clip(max=0), color="#2166ac", linewidth=0)
        axes.set_title(title)


def _draw_plane(
    panels: np.ndarray, backdrop: Backdrop, ticks: Floats, losses: Floats, excess: Floats, titles: tuple[str, str]
) -> None:
    window = backdrop.window
    panels[0].imshow(backdrop.image(), extent=tuple(window.ravel()), aspect="auto", interpolation="bilinear")
    for label, colour in enumerate(CLASS_COLOURS):
        panels[0].plot(*backdrop.points[backdrop.labels == label].T, "o", color=colour, markersize=2, mew=0)
    panels[0].set(ylim=window[1], ylabel=backdrop.axis_names[1])
    _maps(panels[1:], backdrop, [0, 1], losses, excess, titles)
    for axes in panels:
        axes.set_box_aspect(backdrop.proportions[1] / backdrop.proportions[0])


def _maps(
    panels: np.ndarray, backdrop: Backdrop, shown: list[int], losses: Floats, excess: Floats, titles: tuple[str, str]
) -> None:
    window, (x, y) = backdrop.window[shown], (backdrop.axis_names[axis] for axis in shown)
    for axes, values, title in zip(panels, (losses, excess), titles, strict=True):
        # Rounding must not be blown up where the classifier is optimal.
        top = max(np.abs(values).max(), 0.05 * losses.max(), 1e-12)
        colours, low = ("Reds", 0) if values is losses else ("RdBu_r", -top)
        image = axes.imshow(values.T, colours, vmin=low, vmax=top, origin="lower", extent=window.ravel(), aspect="auto")
        image.set_interpolation("bilinear")
        axes.figure.colorbar(image, cax=axes.inset_axes((1.02, 0, 0.035, 1)), format="{x:.2g}")
        axes.set(title=title, xlim=window[0], ylim=window[1], xlabel=x, ylabel=y)
