"""A density in other coordinates, sharing the tables of the original."""

import math

import numpy as np

from flows.arrays import Floats
from flows.densities.density import Density
from flows.densities.landmarks import Landmarks


class Rescaled(Density):
    """The density of (X − centre) / scale, where X has the density `original`."""

    def __init__(self, original: Density, centre: Floats, scale: float) -> None:
        self.original, self.centre, self.scale = original, np.asarray(centre, dtype=np.float64), float(scale)
        self.dimension = original.dimension
        self.support = None if original.support is None else (original.support - self.centre[:, None]) / scale
        self._log_volume = self.dimension * math.log(scale)

    def log_density(self, points: Floats) -> Floats:
        return self.original.log_density(self.centre + self.scale * points) + self._log_volume

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        logs, gradient = self.original.log_density_and_gradient(self.centre + self.scale * points)
        return logs + self._log_volume, self.scale * gradient

    def cumulative(self, points: Floats) -> Floats:
        k = points.shape[1]
        return self.scale ** (k - 1) * self.original.cumulative(self.centre[:k] + self.scale * points)

    def moments(self) -> tuple[Floats, Floats]:
        mean, covariance = self.original.moments()
        return (mean - self.centre) / self.scale, covariance / self.scale**2

    def extent(self, log_level: float) -> Floats:
        return (self.original.extent(log_level - self._log_volume) - self.centre[:, None]) / self.scale

    def landmarks(self) -> Landmarks:
        marks = self.original.landmarks()
        return Landmarks((marks.means - self.centre) / self.scale, marks.covariances / self.scale**2, marks.reach)

    def rescaled(self, centre: Floats, scale: float) -> "Rescaled":
        return Rescaled(self.original, self.centre + self.scale * centre, self.scale * scale)

    def describe(self) -> dict[str, object]:
        return self.original.describe() | {"centre": self.centre.tolist(), "scale": self.scale}
