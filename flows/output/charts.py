"""The numbers of a result against ε, as the report and the figures both chart them."""

from dataclasses import dataclass

from flows.output.layout import ORIGINS
from flows.output.style import COLOURS, DASHES
from flows.results import OK, Result

PAIR_COLOURS = ("#1c6fb8", "#c56a00", "#333333", "#a03d8f", "#5c8a00", "#8a8a8a")


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    dashes: tuple[float, ...]
    points: list[tuple[float, float, bool]]  # ε, the value, and whether its status is ok
    is_bound: bool = False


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
    """On logarithmic axes, where two methods that agree to first order give a line of slope 2."""
    rows = sorted((row for row in result.distances if row.epsilon > 0), key=lambda row: row.epsilon)
    unsure = {(row.method, row.epsilon) for row in result.solutions if row.status != OK}
    charts = []
    for title, column in (("Hausdorff distance", "hausdorff"), ("Probability of disagreement", "mass")):
        series = []
        for number, pair in enumerate(dict.fromkeys((row.first, row.second) for row in rows)):
            points = [
                (row.epsilon, getattr(row, column), all((method, row.epsilon) not in unsure for method in pair))
                for row in rows
                if (row.first, row.second) == pair and 0 < (getattr(row, column) or 0) < float("inf")
            ]
            series.append(Series(" – ".join(pair), PAIR_COLOURS[number % len(PAIR_COLOURS)], (), points))
        charts.append(Chart(title, series, True))
    return _drawable(charts)


def _drawable(charts: list[Chart]) -> list[Chart]:
    filled = [Chart(chart.title, [line for line in chart.series if line.points], chart.logarithmic) for chart in charts]
    return [chart for chart in filled if chart.series]
