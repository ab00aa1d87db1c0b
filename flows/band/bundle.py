"""The normals of a boundary, out to its cut locus. No two meet, so they split a problem into problems on lines."""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, area_vectors, dot, length
from flows.geometry.element import shape_gradients, shape_values
from flows.geometry.locator import nearest

# The cut locus is found to this power of ½ of the way to the wall.
BISECTIONS = 10
# A ray ends before its neighbours have come this much nearer.
LEAST_SPREAD = 0.02
# Points of one sheet that are within a cell of each other have normals that agree to this.
LEAST_COSINE = 0.7


@dataclass(frozen=True, eq=False)
class Bundle:
    """Rays x + tr between two ends, each of which stands for the volume (v₀ + v₁t + v₂t²) dt."""

    points: Floats
    directions: Floats  # of unit length
    volumes: Floats  # (n, 3)
    ends: Floats  # (n, 2)

    @staticmethod
    def of(boundary: Boundary, cells: Ints, local: Floats) -> "Bundle":
        """Through the points of quadratic cells with these reference coordinates, for a unit of reference area."""
        d = boundary.dimension
        nodal = np.hstack([boundary.points, boundary.normals])[boundary.cells[cells]]
        data, slopes = np.einsum("pn,pnc->pc", shape_values(local), nodal), shape_gradients(local) @ nodal
        points, size = np.ascontiguousarray(data[:, :d]), length(data[:, d:])[:, None] + 1e-300
        directions = data[:, d:] / size
        volumes = volume_terms(slopes[..., :d], slopes[..., d:] / size[:, None], directions)
        sizes = boundary.cell_sizes[cells]
        below, above = (
            _free_lengths(boundary, points, directions, side, volumes * [1, side, 1], sizes) for side in (-1, 1)
        )
        return Bundle(points, directions, volumes, np.column_stack([-below, above]))

    def places(self, rays: Ints, t: Floats) -> Floats:
        return self.points.take(rays, axis=0) + t[:, None] * self.directions.take(rays, axis=0)

    def spreads(self, rays: Ints, t: Floats) -> Floats:
        """The volume for each unit of t, and 0 beyond the ends."""
        (v0, v1, v2), (low, high) = self.volumes.T[:, rays], self.ends.T[:, rays]
        return (v0 + t * (v1 + t * v2)) * ((t >= low) & (t <= high))

    def spread_slopes(self, rays: Ints, t: Floats) -> Floats:
        return self.volumes[rays, 1] + 2 * t * self.volumes[rays, 2]


def volume_terms(tangents: Floats, turning: Floats, rays: Floats) -> Floats:
    """det(∂x + t∂r, r) is a polynomial in t of degree 2 at most. Its coefficients, as (n, 3)."""
    level, ahead, behind = (dot(area_vectors(x), rays) for x in (tangents, tangents + turning, tangents - turning))
    return np.column_stack([level, (ahead - behind) / 2, (ahead + behind) / 2 - level])


@np.errstate(divide="ignore", invalid="ignore")
def _free_lengths(
    boundary: Boundary, points: Floats, normals: Floats, side: int, volumes: Floats, sizes: Floats
) -> Floats:
    """How far each ray runs in the box, short of its focus, and with the nearest point within a cell of its own."""
    directions = side * normals
    walls = np.where(directions > 0, boundary.box[:, 1], boundary.box[:, 0])
    to_wall = np.abs(np.where(directions == 0, np.inf, (walls - points) / directions)).min(axis=1)
    v0, v1, v2 = (volumes * [1 - LEAST_SPREAD, 1, 1]).T
    # The least positive root. Where there is none, the vertex of the parabola or nothing.
    to_focus = 2 * v0 / np.maximum(np.sqrt(np.maximum(v1**2 - 4 * v0 * v2, 0)) - v1, 0)
    far = np.where(v0 > 0, np.minimum(to_wall, to_focus), 0)
    near, trial, rays = np.zeros(len(far)), far.copy(), np.arange(len(far))
    for _ in range(BISECTIONS + 1):
        feet = nearest(boundary, points[rays] + side * trial[:, None] * normals[rays])
        # Across a strip that is thinner than a cell, the other sheet is as near as that, but faces the other way.
        own = length(feet.points - points[rays]) < np.minimum(sizes[rays], trial)
        own &= dot(feet.normals, normals[rays]) > LEAST_COSINE
        near[rays[own]], far[rays[~own]] = trial[own], trial[~own]
        rays = rays[near[rays] < far[rays]]
        if not len(rays):
            break
        trial = (near[rays] + far[rays]) / 2
    return near
