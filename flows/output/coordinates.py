"""From the coordinates in which a case is solved to the data's own. They differ only with `standardize`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary, area_vectors, dot, length
from flows.geometry.element import NODES
from flows.results import Result, Solution

if TYPE_CHECKING:
    from flows.case import Case


@dataclass(frozen=True, eq=False)
class Stretch:
    """The map x ↦ centre + scale·x, with a positive factor for each axis."""

    centre: Floats
    scale: Floats

    @staticmethod
    def identity(dimension: int) -> "Stretch":
        return Stretch(np.zeros(dimension), np.ones(dimension))

    @staticmethod
    def of(case: "Case") -> "Stretch":
        data = case.data_source or {}
        if not data.get("standardize"):
            return Stretch.identity(case.dimension)
        return Stretch(np.array(data["centre"]), np.array(data["scale"]))

    @property
    def is_identity(self) -> bool:
        return not self.centre.any() and bool((self.scale == 1).all())

    def points(self, points: Floats) -> Floats:
        return points if self.is_identity else self.centre + self.scale * points

    def box(self, box: Floats) -> Floats:
        return self.points(box.T).T

    def result(self, result: Result) -> Result:
        """The boundaries and the places of events move; every number stays."""
        events = [e if e.place is None else replace(e, place=self.points(e.place)) for e in result.events]
        return replace(result, solutions=list(map(self._solution, result.solutions)), events=events)

    def _solution(self, solution: Solution) -> Solution:
        if self.is_identity or (boundary := solution.boundary) is None:
            return solution
        moved = replace(boundary, points=self.points(boundary.points), box=self.box(boundary.box))
        return replace(solution, boundary=moved)

    def mean_curvature(self, boundary: Boundary) -> Floats:
        """H of the image of a quadratic boundary, whose own cells may be too slender to give it."""
        if self.is_identity or boundary.dimension == 1:
            return boundary.mean_curvature
        nodes = NODES[boundary.dimension - 1]
        # With S = diag(scale), tangents become St, and the normal ν = S⁻¹n / |S⁻¹n| turns by S⁻¹dn / |S⁻¹n| along them.
        tangents = boundary.differentiate(boundary.points, nodes) * self.scale
        turning = boundary.differentiate(boundary.normals, nodes) / self.scale
        # The parallel surface x + tν has the area vector a·(1 + tH + t²K).
        area, change = area_vectors(tangents), area_vectors(tangents + turning) - area_vectors(tangents - turning)
        unscaled = boundary.node_means(dot(change, area) / (2 * dot(area, area)))
        return unscaled / length(boundary.normals / self.scale)


def in_data_coordinates(result: Result, case: "Case") -> Result:
    """`result` with its boundaries and the places of its events in the coordinates of the table.

    With `standardize`, `solve` and `load_result` give them in the coordinates of `case.classes` and `case.samples`.
    ε, the tolerance, perimeters, distances and error estimates stay in standard deviations.
    """
    return Stretch.of(case).result(result)
