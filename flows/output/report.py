"""report.html: one page that needs no other file and no network."""

import io
from base64 import b64encode
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from flows.output import layout, style
from flows.output.atomic import write_text
from flows.output.backdrop import Backdrop
from flows.output.charts import distance_charts, risk_charts
from flows.output.checkpoint import load_result
from flows.output.coordinates import stretched_result
from flows.output.sketch import polylines, sketch
from flows.output.tables import ORDER_HEADINGS, order_cells, rounded, yes_or_no
from flows.results import OK, Result, Solution

# The cells of all boundaries on a page, and the least and the most for one.
PAGE_CELLS = 150_000
FRAME_CELLS = (100, 5000)


def write_report(path: str | Path) -> Path:
    """Build report.html again from the checkpoints of a finished run. Returns the file."""
    folder = Path(path)
    write_text(folder / layout.REPORT, page(load_result(folder), Backdrop.load(folder / layout.BACKDROP)))
    return folder / layout.REPORT


def page(result: Result, backdrop: Backdrop) -> str:
    result = stretched_result(result, backdrop.stretch)
    most_cells = int(np.clip(PAGE_CELLS // max(len(result.solutions), 1), *FRAME_CELLS))
    data = {
        "window": backdrop.window.tolist(),
        "proportions": backdrop.proportions.tolist(),
        "axisNames": backdrop.axis_names,
        "classColours": style.CLASS_COLOURS,
        "points": _in_window(backdrop.points, backdrop),
        "labels": backdrop.labels.tolist(),
        "rows": [_row(solution, backdrop, most_cells) for solution in result.solutions],
        "charts": [asdict(chart) for chart in risk_charts(result) + distance_charts(result)],
        **_densities(backdrop),
    }
    return _render("report.html", result, {"backdrop": backdrop, "data": data})


def notebook_view(result: Result) -> str:
    """The boundaries as a still picture, since notebooks may not run scripts, and the tables."""
    from flows.output import picture

    backdrop, image = Backdrop.of(result.solutions), io.BytesIO()
    with picture.styled():
        picture.overview(result, backdrop).savefig(image, format="png", dpi=80)
    return f'<img alt="The boundaries" src="{_address(image)}">' + _render("tables.html", result, {})


def _render(template: str, result: Result, context: dict[str, object]) -> str:
    pages = Environment(loader=PackageLoader("flows.output"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"rounded": rounded, "yes_or_no": yes_or_no, "order_cells": order_cells}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": lambda number: number.item()}
    methods = list(dict.fromkeys(row.method for row in result.solutions))
    unmet = [row for row in result.solutions if row.status != OK]
    rows = {"methods": methods, "unmet": unmet, "reasons": set(map(style.reason, unmet))}
    return pages.get_template(template).render(
        context | rows, result=result, style=style, order_headings=ORDER_HEADINGS
    )


def _packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()


def _in_window(points: np.ndarray, backdrop: Backdrop) -> str:
    """Coordinates from 0 to 1 across the window, where single precision is enough."""
    return _packed((points - backdrop.window[:, 0]) / np.ptp(backdrop.window, axis=1), "<f4")


def _row(solution: Solution, backdrop: Backdrop, most_cells: int) -> dict[str, object]:
    method = solution.method
    row: dict[str, object] = {
        "method": method,
        "epsilon": solution.epsilon,
        "isOrigin": method in layout.ORIGINS,
        "colour": style.COLOURS[method],
        "dashes": style.DASHES[method],
        "remark": style.remark(solution),
        "points": "",
        "cells": "",
    }
    if solution.boundary is not None:
        # A reader can move the view, where an interval cut at the window would show a false end.
        window = np.array([[-np.inf, np.inf]]) if backdrop.dimension == 1 else backdrop.window
        points, cells = sketch(solution.boundary, window, most_cells)
        if backdrop.dimension == 2:
            cells = np.array([edge for path in polylines(cells) for edge in pairwise(path)])
        row |= {
            "points": _in_window(points, backdrop),
            "cells": _packed(cells, "<u4" if len(points) > 2**16 else "<u2"),
        }
    return row


def _densities(backdrop: Backdrop) -> dict[str, object]:
    if not backdrop.densities.any():
        return {}
    if backdrop.dimension == 1:
        return {"curves": (backdrop.densities / backdrop.densities.max()).round(4).tolist()}
    image = io.BytesIO()
    Image.fromarray(backdrop.image()).save(image, "PNG")
    return {"image": _address(image)}


def _address(png: io.BytesIO) -> str:
    return "data:image/png;base64," + b64encode(png.getvalue()).decode()
