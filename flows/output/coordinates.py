"""Results in the data's own coordinates. They differ from those in which a case is solved only with `standardize`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from flows.geometry.boundary import length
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
    """The boundaries, their speeds and the places of events change; every number of the tables stays."""
    events = [e if e.place is None else replace(e, place=stretch.points(e.place)) for e in result.events]
    return replace(result, solutions=[stretched_solution(row, stretch) for row in result.solutions], events=events)


def stretched_solution(solution: Solution, stretch: Stretch) -> Solution:
    if (boundary := solution.boundary) is None:
        return solution
    # With S = diag(scale), a step V along n is a step V / |S⁻¹n| along the stretched boundary's normal.
    speed = None if solution.speed is None else solution.speed / length(boundary.normals / stretch.scale)
    return replace(solution, boundary=stretch.boundary(boundary), speed=speed)
