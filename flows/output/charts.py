"""The numbers of a result against ε, as the report and the figures both chart them."""

import math
from dataclasses import dataclass
from itertools import cycle

from flows.orders import curves
from flows.output.layout import ORIGINS
from flows.output.style import COLOURS, DASHES, QUANTITIES, pair_name
from flows.results import OK, Result

PAIR_COLOURS = ("#1c6fb8", "#c56a00", "#333333", "#a03d8f", "#5c8a00", "#8a8a8a")
GUIDE_COLOUR, FLOOR_DASHES, SLOPE_DASHES = "#777777", (1, 1.5), (5, 3)
DEEPEST_FLOOR = 1e-3  # that is drawn, as a share of the least value
SLOPE_LIFT = 1.5  # keeps the line off the points

type Mark = tuple[
    float, float, bool
]  # ε, the value, and whether it counts: its status is ok, and it is above any floor


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    dashes: tuple[float, ...]
    points: list[Mark]
    is_bound: bool = False
    is_guide: bool = False  # a line with no marks; without a name it is not in the key


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[Series]
    logarithmic: bool


def risk_charts(result: Result) -> list[Chart]:
    """Each objective for every method's sets, with the lower bound from the method that minimises it."""
    rows = sorted(result.solutions, key=lambda row: row.epsilon)
    charts = []
    for title, column, minimiser in (
        ("Adversarial risk", "adversarial_risk", "adversarial"),
        ("Risk + ε × perimeter", "objective", "perimeter"),
    ):
        series = []
        for method in dict.fromkeys(row.method for row in result.solutions if row.method not in ORIGINS):
            own = [row for row in rows if row.method in (*ORIGINS, method) and getattr(row, column) is not None]
            points = [(row.epsilon, getattr(row, column), row.status == OK) for row in own]
            series.append(Series(method, COLOURS[method], DASHES[method], points))
        bounds = [(r.epsilon, r.lower_bound, True) for r in rows if r.method == minimiser and r.lower_bound is not None]
        charts.append(Chart(title, [*series, Series("lower bound", "#000000", (1, 2), bounds, True)], False))
    return _drawable(charts)


def distance_charts(result: Result) -> list[Chart]:
    """On logarithmic axes, where a power of ε is a line until it meets the floor that the rows' own errors set."""
    charts, found = [], curves(result)
    for quantity, (title, slope) in QUANTITIES.items():
        lines, floors = [], []
        for curve, colour in zip((c for c in found if c.quantity == quantity), cycle(PAIR_COLOURS)):
            shown = [point for point in curve.points if 0 < point.value < math.inf]
            points = [(point.epsilon, point.value, point.ok and point.is_above_floor) for point in shown]
            lines.append(Series(pair_name(curve.first, curve.second), colour, (), points))
            errors = [(point.epsilon, point.error, True) for point in shown if point.error]
            floors.append(Series("", colour, FLOOR_DASHES, errors, is_guide=True))
        if points := [point for line in lines for point in line.points]:
            charts.append(Chart(title, [*lines, *_floors(floors, points), *_slope(slope, points)], True))
    return _drawable(charts)


def _floors(floors: list[Series], points: list[Mark]) -> list[Series]:
    """With one entry in the key for all. A floor far below the points is only named there, or it would squash them."""
    highest = max((error for floor in floors for _, error, _ in floor.points), default=None)
    if highest is None:
        return []
    if highest < DEEPEST_FLOOR * min(value for _, value, _ in points):
        return [Series(f"error floor: {highest:.1g} at most", GUIDE_COLOUR, FLOOR_DASHES, [], is_guide=True)]
    return [*floors, Series("error floor", GUIDE_COLOUR, FLOOR_DASHES, [], is_guide=True)]


def _slope(slope: int, points: list[Mark]) -> list[Series]:
    """A line of that slope just above the points that count, or above all if none does."""
    budgets = [epsilon for epsilon, _, _ in points]
    if min(budgets) == (last := max(budgets)):
        return []
    heights = [(counts, math.log(value) - slope * math.log(epsilon)) for epsilon, value, counts in points]
    height = max(heights)[1] + math.log(SLOPE_LIFT)
    ends = [(epsilon, math.exp(min(height + slope * math.log(epsilon), 700)), True) for epsilon in (min(budgets), last)]
    return [Series(f"slope {slope}", GUIDE_COLOUR, SLOPE_DASHES, ends, is_guide=True)]


def _drawable(charts: list[Chart]) -> list[Chart]:
    def counts(line: Series) -> bool:
        return bool(line.points) or (line.is_guide and bool(line.name))

    filled = [Chart(chart.title, list(filter(counts, chart.series)), chart.logarithmic) for chart in charts]
    return [chart for chart in filled if chart.series]
