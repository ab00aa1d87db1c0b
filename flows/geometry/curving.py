"""Where the nodes of quadratic cells go."""

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary, dot, unit
from flows.geometry.element import EDGES
from flows.geometry.locator import nearest
from flows.geometry.roughness import smoothed_normals


def projected(mesh: Boundary, shape: Boundary) -> Boundary:
    """A mesh made quadratic, with its nodes moved onto `shape` where that is near."""

    def settle(mesh: Boundary, start: int) -> Boundary:
        points = mesh.points.copy()
        feet = nearest(shape, points[start:], mesh.normals[start:], mesh.node_means(mesh.cell_sizes)[start:] / 2)
        # A foot that is not straight below the node is on the edge of a hole in the shape.
        below = np.abs(dot(points[start:] - feet.points, feet.normals)) >= 0.7 * feet.distances
        points[start:] = np.where(below[:, None], feet.points, points[start:])
        return _within_walls(mesh, points)

    if mesh.is_quadratic:
        return settle(mesh, 0)
    # Corners first, so that mid-side nodes stay central.
    return settle(settle(mesh, 0).quadratic(), len(mesh.points))


def faired(mesh: Boundary) -> Boundary:
    """A smooth quadratic boundary near a noisy linear one. Rims stay."""
    normals = smoothed_normals(mesh, 1)
    free = ~mesh.on_walls.any(axis=(1, 2))
    first, second = mesh.cells[:, EDGES[mesh.dimension - 1]].transpose(2, 0, 1)
    ends = np.concatenate([first, second]).ravel()
    points = mesh.points
    for _ in range(3):
        # On a smooth boundary each edge is square to the mean of the normals at its ends.
        misfit = dot(points[second] - points[first], normals[first] + normals[second]) / 2
        rise = np.bincount(ends, np.concatenate([misfit, -misfit]).ravel()) / np.bincount(ends)
        points = points + (0.6 * free * rise)[:, None] * normals
    curved = mesh.moved(points).quadratic()
    # A circular arc stands off its chord by Δx·Δn/8.
    height = dot(points[second] - points[first], normals[second] - normals[first]) / 8
    points = curved.points.copy()
    points[curved.cells[:, mesh.dimension :]] += height[..., None] * unit(normals[first] + normals[second])
    return _within_walls(mesh.quadratic(), points)


def _within_walls(mesh: Boundary, points: Floats) -> Boundary:
    """`mesh` moved to `points`, except across the walls and off them."""
    return mesh.moved(np.clip(np.where(mesh.on_walls.any(axis=2), mesh.points, points), *mesh.box.T))


def centred(boundary: Boundary) -> Boundary:
    """Slide mid-side nodes along the boundary to the middle of their edges; off it, they cost an order of accuracy."""
    d = boundary.dimension
    middles = boundary.cells[:, d:].ravel()
    first, second = boundary.points[boundary.cells[:, EDGES[d - 1]].reshape(-1, 2).T]
    chord, centre, offset = unit(second - first), (first + second) / 2, boundary.points[middles] - (first + second) / 2
    offset -= dot(offset, chord)[:, None] * chord
    if d == 3:
        sideways = (
            unit(np.cross(chord, boundary.normals[middles])) * ~boundary.on_walls[middles].any(axis=(1, 2))[:, None]
        )
        offset -= dot(offset, sideways)[:, None] * sideways
    points = boundary.points.copy()
    points[middles] = np.clip(centre + offset, *boundary.box.T)
    return boundary.moved(points)
