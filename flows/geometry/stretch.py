"""A change of the origin and of each axis's unit, as between standardized features and a table's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary, area_vectors, dot, length
from flows.geometry.element import NODES


@dataclass(frozen=True, eq=False)
class Stretch:
    """The map x ↦ centre + scale·x, with a positive factor for each axis."""

    centre: Floats
    scale: Floats

    @staticmethod
    def identity(dimension: int) -> "Stretch":
        return Stretch(np.zeros(dimension), np.ones(dimension))

    @staticmethod
    def recorded(data: Mapping[str, Any] | None, dimension: int) -> "Stretch":
        """From a case's coordinates to its table's, by the resolved [data] table, if it has one."""
        if data is None or not data.get("standardize"):
            return Stretch.identity(dimension)
        return Stretch(np.array(data["centre"]), np.array(data["scale"]))

    @property
    def is_identity(self) -> bool:
        return not self.centre.any() and bool((self.scale == 1).all())

    def points(self, points: Floats) -> Floats:
        return points if self.is_identity else self.centre + self.scale * points

    def box(self, box: Floats) -> Floats:
        return self.points(box.T).T

    def boundary(self, boundary: Boundary) -> Boundary:
        if self.is_identity:
            return boundary
        return replace(boundary, points=self.points(boundary.points), box=self.box(boundary.box))

    def preimage(self, boundary: Boundary) -> Boundary:
        """The boundary that this map takes to the given one."""
        if self.is_identity:
            return boundary
        points, walls = ((values - self.centre) / self.scale for values in (boundary.points, boundary.box.T))
        return replace(boundary, points=points, box=walls.T)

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
