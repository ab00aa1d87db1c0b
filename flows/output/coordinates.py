"""Results in the data's own coordinates. They differ from those in which a case is solved only with `standardize`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from flows.geometry.stretch import Stretch
from flows.results import Result, Solution

if TYPE_CHECKING:
    from flows.case import Case


def in_data_coordinates(result: Result, case: "Case") -> Result:
    """`result` with its boundaries and the places of its events in the coordinates of the table.

    With `standardize`, `solve` and `load_result` give them in the coordinates of `case.classes` and `case.samples`.
    ε, the tolerance, perimeters, distances and error estimates stay in standard deviations.
    """
    return stretched_result(result, case.stretch)


def stretched_result(result: Result, stretch: Stretch) -> Result:
    """The boundaries and the places of events move; every number stays."""
    events = [e if e.place is None else replace(e, place=stretch.points(e.place)) for e in result.events]
    return replace(result, solutions=[stretched_solution(row, stretch) for row in result.solutions], events=events)


def stretched_solution(solution: Solution, stretch: Stretch) -> Solution:
    return solution if solution.boundary is None else replace(solution, boundary=stretch.boundary(solution.boundary))
