"""How fine a boundary's mesh must be for a given accuracy, and how much each place matters."""

from dataclasses import dataclass, replace

import numpy as np

from flows.arrays import Floats
from flows.domain import Domain
from flows.fem.laws import Contact
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.remesh import graded
from flows.geometry.roughness import curvature_slope, smoothed_normals, turning

# The most that the normal turns across a cell, by dimension: where the tolerance applies, and in the tails.
TURN = {2: (0.25, 0.4), 3: (0.6, 0.8)}
# A flow cuts a neck at this radius times ∛accuracy, like the cells. Each halving of it costs some 30 steps.
NECK = 0.08


@dataclass(frozen=True)
class Gauge:
    domain: Domain
    accuracy: float  # the error aimed at
    zoom: float = 1.0  # scales the limits on size that hold whatever the accuracy
    least_size: float = 0.0  # a crease that is rounded more finely than this stays unresolved
    flowing: bool = False  # whether the boundary is followed in time, so that its creases round off by themselves

    def finer(self, gain: float) -> "Gauge":
        """For an error that is `gain` times smaller; it is of third order in the size."""
        return replace(
            self, accuracy=self.accuracy / gain, zoom=self.zoom / gain ** (1 / 3), least_size=self.least_size / gain
        )

    def importance(self, points: Floats) -> Floats:
        """The weight of an error: 1 where the tolerance applies, and falling faster than ρ beyond."""
        return self._importance(self.domain.classes.log_rho(points))

    def _importance(self, log_rho: Floats) -> Floats:
        return np.exp(-1.5 * np.clip(self.domain.log_significant - 0.7 - log_rho, 0, 20))

    def thinnest(self, points: Floats) -> Floats:
        """The radius below which a neck is cut and a component has vanished."""
        at = Contact(self.domain, points, points)
        return self._thinnest(at, self._importance(at.sample.log_rho))

    def _thinnest(self, at: Contact, importance: Floats) -> Floats:
        finest = self.domain.classes.landmarks.finest
        # A moving neck of radius r has only r²/2 to live; a given shape counts down to the accuracy.
        pinches = self.domain.dimension == 3 and not self.least_size
        neck = NECK * np.cbrt(self.accuracy) if self.flowing else 0.15 * np.sqrt(self.accuracy)
        core = min(neck if pinches else self.accuracy, finest / 20)
        # The drift alone bends a moving boundary to a radius of about 1/|∇log ρ̃|; that is no neck.
        slope = np.minimum(30 * at.share, 1) * length(at.sample.grad_log_rho) * (self.least_size == 0)
        return np.minimum(core / importance ** (2 / 3), 1 / np.maximum(3 * slope, min(3 / finest, 20)))

    def sizes(self, boundary: Boundary, importance: Floats) -> Floats:
        """Edge lengths at the nodes of a smooth boundary."""
        curvature = turning(boundary)
        allowed = self.accuracy / importance
        # Quadratic interpolation errs by about |∇W|h³/60 + κ³h⁴/90.
        precise = np.minimum(
            np.cbrt(60 * allowed / (curvature_slope(boundary) + 1e-9)), (90 * allowed / curvature**3) ** 0.25
        )
        return self._limited(boundary, boundary.normals, curvature, importance, precise)

    def first_sizes(self, contour: Boundary, importance: Floats, passes: int) -> Floats:
        """Edge lengths for a rough contour, whose own curvature is mostly noise."""
        normals = smoothed_normals(contour, 1)
        curvature = turning(contour, passes)
        return self._limited(
            contour, normals, curvature, importance, (60 * self.accuracy / importance / curvature**3) ** 0.25
        )

    def _limited(
        self, boundary: Boundary, normals: Floats, curvature: Floats, importance: Floats, sizes: Floats
    ) -> Floats:
        core, tail = TURN[boundary.dimension]
        zoom = self.zoom ** np.clip(1 + np.log(importance) / 7, 0, 1)
        turn = zoom * (tail + (core - tail) * importance ** (1 / 4))
        # The weight ρ̃ must vary mildly across a cell, and no landmark may fall between quadrature points.
        at = Contact(self.domain, boundary.points, normals)
        slope = length(at.drift - dot(at.drift, normals)[:, None] * normals) + 1e-9
        coarseness = self.domain.classes.landmarks.coarseness(boundary.points[boundary.corners], slack=2)
        landmark = 1 / (boundary.node_means(coarseness / boundary.cell_sizes) + 1e-9)
        widest = np.ptp(boundary.box, axis=1).max() / 10
        sizes = np.minimum.reduce([sizes, turn / curvature, 4 * turn / slope, 3 * turn * landmark, zoom * widest])
        return graded(boundary, np.maximum(sizes, np.maximum(turn * self._thinnest(at, importance), self.least_size)))
