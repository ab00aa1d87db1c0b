"""Where the nodes of quadratic cells go."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, dot, length, unit
from flows.geometry.element import EDGES, gauss_rule
from flows.geometry.locator import nearest
from flows.geometry.roughness import qualities, smoothed_normals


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


def balanced(mesh: Boundary, shape: Boundary) -> Boundary:
    """A quadratic mesh near `shape`, moved along its normals so that it cuts off as much as it adds, place by place."""
    local, weights = gauss_rule(mesh.dimension - 1, 2)
    points = mesh.interpolate(mesh.points, local).reshape(-1, mesh.dimension)
    areas = mesh.area_vectors(local)
    normals = unit(areas).reshape(points.shape)
    feet = nearest(shape, points, normals, np.repeat(mesh.cell_sizes / 2, len(local)))
    gaps = (dot(feet.points - points, normals) * np.isfinite(feet.distances)).reshape(len(mesh.cells), -1)
    rise = mesh.node_means(gaps * length(areas) @ weights) / mesh.node_means(length(areas) @ weights)
    rise[mesh.cells[:, mesh.dimension :]] = rise[mesh.cells[:, EDGES[mesh.dimension - 1]]].mean(axis=2)
    return _within_walls(mesh, mesh.points + rise[:, None] * mesh.normals)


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


def unfolding(base: Boundary, shifts: Floats) -> Floats:
    """The share of each node's shift that it can make without folding a cell: 1, except around such cells."""
    shares, least = np.ones(len(shifts)), np.minimum(0.1, qualities(base) / 2)
    for _ in range(5):
        folded = qualities(base.moved(base.points + shares[:, None] * shifts)) < least
        if not folded.any():
            break
        near = base.node_means(folded.astype(float)) > 0
        shares *= 1 - base.node_means(np.where(near[base.cells].any(axis=1), 0.6, 0.0))
    return shares


def ironed(surface: Boundary, nodes: Ints) -> Boundary:
    """Smooth out the cells within two rings of these nodes, and make them flat."""
    patch = np.zeros(len(surface.points), dtype=bool)
    patch[nodes] = True
    for _ in range(2):
        patch[surface.cells[patch[surface.cells].any(axis=1)]] = True
    around = replace(surface, cells=surface.cells[patch[surface.cells].any(axis=1)])
    corners = np.intersect1d(around.corners, np.flatnonzero(patch))
    points = surface.points.copy()
    for _ in range(3):
        sums = around.node_sums(points[around.corners].mean(axis=1, keepdims=True))
        means = sums[corners] / around.valences[corners, None]
        points[corners] = np.where(surface.on_walls[corners].any(axis=2), points[corners], means)
    ends = around.cells[:, EDGES[surface.dimension - 1]]
    moved = patch[ends].any(axis=2)
    points[around.cells[:, surface.dimension :][moved]] = points[ends[moved]].mean(axis=1)
    return surface.moved(points)
