"""The boundaries over the densities, drawn with Matplotlib and no display."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from flows.geometry.boundary import unit
from flows.output.atomic import replacing
from flows.output.backdrop import Backdrop
from flows.output.coordinates import stretched_result
from flows.output.layout import ORIGINS
from flows.output.sketch import polylines, sketch
from flows.output.style import CLASS_COLOURS, COLOURS, DASHES, remark
from flows.results import Result, Solution

MOST_CELLS = 4000
PANEL_INCHES = 3.3
LIGHT = unit(np.array([0.3, -0.7, 0.8]))


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this. Dollar signs in users' names are not formulas, and PDF text stays text."""
    style: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "pdf.fonttype": 42}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def save(figure: Figure, path: Path, dpi: int) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:], dpi=dpi)


def budgets(result: Result, most: int) -> list[float]:
    """The values of ε beyond the rows at the origin: all, or `most` spread evenly and with the last."""
    values = sorted({row.epsilon for row in result.solutions if row.method not in ORIGINS}) or [0.0]
    return [values[int(k)] for k in np.linspace(len(values) - 1, 0, min(most, len(values))).round()[::-1]]


def overview(result: Result, backdrop: Backdrop) -> Figure:
    """The picture of every run, with few enough panels to be quick."""
    if backdrop.dimension < 3:
        return draw_boundaries(result, backdrop, budgets(result, 6))
    with_surface = [row.epsilon for row in result.solutions if row.components]
    return draw_boundaries(result, backdrop, [max(with_surface, default=0.0)])


def line_style(method: str) -> dict[str, Any]:
    return {"color": COLOURS[method], "dashes": DASHES[method], "linewidth": 1.1 if method in ORIGINS else 1.6}


def draw_boundaries(
    result: Result, backdrop: Backdrop, epsilons: Sequence[float], figure: Figure | None = None
) -> Figure:
    """A panel for each ε, with all methods in it. Surfaces would hide each other, so in 3D each has its own.

    A `figure` of the same result and as many ε is drawn anew on its own axes, which take long to make.
    """
    result = stretched_result(result, backdrop.stretch)
    origins = [row for row in result.solutions if row.method in ORIGINS]
    others = [row for row in result.solutions if row.method not in ORIGINS]
    methods = list(dict.fromkeys(row.method for row in others))
    panels = [(epsilon, [row for row in others if row.epsilon == epsilon]) for epsilon in epsilons]
    width, height = PANEL_INCHES, PANEL_INCHES * (0.8 if backdrop.dimension == 1 else 1.0)
    if backdrop.dimension == 2:
        width, height = PANEL_INCHES * backdrop.proportions / np.sqrt(backdrop.proportions.prod())
    columns = min(2 if len(panels) == 4 else len(panels), 3, int(4 * PANEL_INCHES / width))
    if backdrop.dimension == 3 and methods:
        columns = len(methods)
        panels = [
            (epsilon, [row for row in rows if row.method == method] or origins[-1:] * (epsilon == 0))
            for epsilon, rows in panels
            for method in methods
        ]
    lines = -(-len(panels) // columns)
    # Margins are in inches and fixed: a layout engine would draw everything twice.
    step = np.array([width + 0.7, height + 0.8])
    size = np.maximum(step * [columns, lines] + [0.25, 0.5], [5.0, 0.0])
    margin = np.array([0.05, 0.9] if backdrop.dimension == 3 else [0.6, 1.0])  # the z axis is on the right
    figure = figure or Figure()
    figure.set_size_inches(*size)
    drawn = [artist for axes in figure.axes for artist in (*axes.lines, *axes.collections, *axes.images, *axes.patches)]
    for artist in [*drawn, *figure.texts, *figure.legends]:
        artist.remove()
    for number, (epsilon, rows) in enumerate(panels):
        corner = step * [number % columns, lines - 1 - number // columns] + [(size[0] - columns * step[0]) / 2, 0]
        place = (*((corner + margin) / size), width / size[0], height / size[1])
        title = f"ε = {epsilon:g}"
        if number == len(figure.axes):
            figure.add_axes(place, projection="3d" if backdrop.dimension == 3 else None)
        axes = figure.axes[number]
        if backdrop.dimension == 3:
            _draw_space(axes, backdrop, rows if methods else origins)
            title = ", ".join([*(row.method for row in rows), title])
        else:
            (_draw_line if backdrop.dimension == 1 else _draw_plane)(axes, backdrop, origins + rows)
        axes.set_title(title, y=1.0 + 0.05 * (backdrop.dimension == 3), fontsize=10)
        remarks = "\n".join(f"{row.method}: {remark(row)}" for row in rows if remark(row))
        frame = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8}
        x, y = np.add(place[:2], [0, place[3]]) + [0.08, -0.15] / size
        figure.text(x, y, remarks, va="top", size=8, bbox=frame)
    named = [] if backdrop.dimension == 3 else [row.method for row in origins] + methods
    handles = [Line2D([], [], **line_style(method)) for method in named]
    handles += [
        Line2D([], [], color=colour, marker="o", ls="") for colour in CLASS_COLOURS[: len(backdrop.class_names)]
    ]
    if handles:
        labels = [*named, *backdrop.class_names]
        figure.legend(handles, labels, loc="lower center", ncols=6 if columns > 1 else 3, frameon=False)
    return figure


def _scatter(axes: Axes, backdrop: Backdrop, points: np.ndarray) -> None:
    size = 3.0 if len(points) < 500 else 1.8
    for label, colour in enumerate(CLASS_COLOURS):
        shade = 0.8 * np.array(to_rgb(colour))
        axes.plot(*points[backdrop.labels == label].T, "o", color=shade, markersize=size, markeredgewidth=0, alpha=0.8)


def _draw_line(axes: Axes, backdrop: Backdrop, rows: Sequence[Solution]) -> None:
    """The densities above, and below them a bar for the intervals of each set."""
    low, high = backdrop.window[0]
    top = float(backdrop.densities.max(initial=0.0)) or 1.0
    for values, colour in zip(backdrop.densities, CLASS_COLOURS, strict=False):
        x = low + (np.arange(len(values)) + 0.5) * (high - low) / len(values)
        axes.fill_between(x, values, facecolor=(colour, 0.3), edgecolor=colour)
    _scatter(axes, backdrop, np.column_stack([backdrop.points, 0.03 * top * (1 + backdrop.labels)]))
    for number, row in enumerate(rows, 1):
        if row.boundary is not None:
            ends, intervals = sketch(row.boundary, backdrop.window, MOST_CELLS)
            left, right = ends[intervals, 0].T
            axes.barh(-0.07 * top * number, right - left, 0.04 * top, left, color=COLOURS[row.method])
            axes.vlines(row.boundary.points[:, 0], -0.07 * top * number, 1.1 * top, COLOURS[row.method], lw=0.7)
    axes.set(xlim=(low, high), ylim=(-0.07 * top * (len(rows) + 1), 1.1 * top), xlabel=backdrop.axis_names[0])
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.1 * top])


def _draw_plane(axes: Axes, backdrop: Backdrop, rows: Sequence[Solution]) -> None:
    if backdrop.densities.size:
        (left, right), (bottom, top) = backdrop.window
        axes.imshow(backdrop.image(), extent=(left, right, bottom, top), aspect="auto", interpolation="bilinear")
    _scatter(axes, backdrop, backdrop.points)
    for row in rows:
        if row.boundary is not None:
            points, segments = sketch(row.boundary, backdrop.window, MOST_CELLS)
            for path in polylines(segments):
                axes.plot(*points[path].T, **line_style(row.method))
    axes.set(xlim=backdrop.window[0], ylim=backdrop.window[1])
    axes.set(xlabel=backdrop.axis_names[0], ylabel=backdrop.axis_names[1])
    axes.locator_params(nbins=5)


def _draw_space(axes: Any, backdrop: Backdrop, rows: Sequence[Solution]) -> None:
    """Matplotlib sorts by depth only within a collection, so the points join the triangles as small squares."""
    stretch = np.ptp(backdrop.window, axis=1) / backdrop.proportions
    azimuth, elevation = np.radians([axes.azim, axes.elev])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    up = np.array([0, 0, np.cos(elevation)]) - np.sin(elevation) * np.cross(right, [0, 0, 1])
    size = 0.011 if len(backdrop.points) < 500 else 0.007
    polygons = [backdrop.points[:, None] + size * stretch * np.array([right, up, -right, -up])]
    colours = [to_rgba_array(CLASS_COLOURS)[backdrop.labels]]
    for row in rows:
        if row.boundary is not None:
            points, triangles = sketch(row.boundary, backdrop.window, MOST_CELLS)
            a, b, c = (points / stretch)[triangles.T]
            lit = np.abs(unit(np.cross(b - a, c - a)) @ LIGHT)[:, None]
            shades = (0.45 + 0.55 * lit) * (0.4 + 0.6 * np.array(to_rgb(COLOURS[row.method])))
            polygons.append(points[triangles[:, [0, 1, 2, 2]]])
            colours.append(np.column_stack([shades, np.full(len(shades), 0.8)]))
    if len(faces := np.concatenate(polygons)):
        axes.add_collection(Poly3DCollection(faces, facecolors=np.concatenate(colours), antialiased=False), False)
    for axis, limits, name in zip("xyz", backdrop.window, backdrop.axis_names, strict=True):
        axes.set(**{f"{axis}lim": limits, f"{axis}label": name})
    axes.locator_params(nbins=4)
    axes.set_box_aspect(backdrop.proportions)
