"""A change of the origin and of each axis's unit, as between standardized features and a table's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary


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
