"""The rows of a result, in full for the CSV files and rounded for reading."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from flows.output import layout
from flows.output.atomic import write_text
from flows.output.style import QUANTITIES, pair_name
from flows.results import Order, Result

SUMMARY_COLUMNS = (
    "method",
    "epsilon",
    "status",
    "risk",
    "perimeter",
    "objective",
    "adversarial_risk",
    "lower_bound",
    "components",
    "error_estimate",
    "certified",
)
DISTANCE_COLUMNS = ("epsilon", "first", "second", "hausdorff", "mass", "hausdorff_error", "mass_error")
VELOCITY_COLUMNS = ("epsilon", "method", "difference", "error", "largest_speed")
ORDER_COLUMNS = ("quantity", "first", "second", "order", "error", "points", "least_epsilon", "largest_epsilon")
ORDER_HEADINGS = ("quantity", "between", "observed order", "ok points above the error floor, as fitted")
EVENT_COLUMNS = ("method", "epsilon", "kind", "x", "y", "z")


def cells(items: Iterable[object], columns: Sequence[str]) -> list[list[object]]:
    return [[_cell(getattr(item, column)) for column in columns] for item in items]


def _cell(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | np.bool_) else value


def yes_or_no(value: bool | None) -> str:
    return "" if value is None else "yes" if value else "no"


def rounded(value: float | None, digits: int = 6) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def order_cells(order: Order) -> tuple[str, ...]:
    names = QUANTITIES[order.quantity][0], pair_name(order.first, order.second)
    if order.order is None:
        return *names, "not seen", f"{order.points}, too few"
    span = f"{order.points}, at ε = {order.least_epsilon:g} to {order.largest_epsilon:g}"
    return *names, f"{order.order:.2f} ± {order.error:.2f}", span


def write_tables(folder: Path, result: Result) -> None:
    _write_csv(folder / layout.SUMMARY, SUMMARY_COLUMNS, cells(result.solutions, SUMMARY_COLUMNS))
    _write_csv(folder / layout.DISTANCES, DISTANCE_COLUMNS, cells(result.distances, DISTANCE_COLUMNS))
    _write_csv(folder / layout.VELOCITIES, VELOCITY_COLUMNS, cells(result.velocities, VELOCITY_COLUMNS))
    _write_csv(folder / layout.ORDERS, ORDER_COLUMNS, cells(result.orders, ORDER_COLUMNS))
    events = []
    for event in result.events:
        place = [] if event.place is None else list(event.place)
        events.append([event.method, event.epsilon, event.kind, *place, *[None] * (3 - len(place))])
    _write_csv(folder / layout.EVENTS, EVENT_COLUMNS, events)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    write_text(path, text.getvalue())
