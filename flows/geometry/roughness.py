"""How well a quadratic mesh follows its own shape."""

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unit
from flows.geometry.element import EDGES, NODES


def smoothed_normals(boundary: Boundary, passes: int) -> Floats:
    """Nodal normals averaged by area over `passes` rings of cells, which slivers do not disturb."""
    corners = boundary.points[boundary.corners]
    areas = area_vectors(corners[:, 1:] - corners[:, :1])
    sizes = length(areas)[:, None]
    for _ in range(passes):
        normals = unit(boundary.node_sums(np.broadcast_to(areas[:, None], (*boundary.cells.shape, areas.shape[1]))))
        areas = sizes * normals[boundary.corners].mean(axis=1)
    return normals


def turning(boundary: Boundary, passes: int = 0) -> Floats:
    """√Σκ² at each node. With `passes`, from normals smoothed over so many rings, which suits rough meshes."""
    if not passes:
        return boundary.total_curvature + 1e-9
    normals = smoothed_normals(boundary, passes)
    ends = boundary.cells[:, EDGES[boundary.dimension - 1]]
    turns = normals[ends[..., 1]] - normals[ends[..., 0]]
    turn, size = boundary.node_means(dot(turns, turns).mean(axis=1)), boundary.node_means(boundary.cell_sizes**2)
    for _ in range(passes):
        turn, size = (boundary.node_means(nodal[boundary.corners].mean(axis=1)) for nodal in (turn, size))
    return np.sqrt(turn / size * (boundary.dimension - 1)) + 1e-9


def curvature_slope(boundary: Boundary) -> Floats:
    """|∇W| at each node, W being the shape operator, from its jumps between cells."""
    d = boundary.dimension
    corners = boundary.points[boundary.corners]
    normals = unit(boundary.area_vectors(NODES[d - 1][:d]))
    normal = unit(normals.sum(axis=1))[:, None]
    # W maps each edge to the turn of the normal along it, and the normal to 0.
    frame = np.concatenate([corners[:, 1:] - corners[:, :1], normal], axis=1)
    shape = np.linalg.solve(frame, np.concatenate([normals[:, 1:] - normals[:, :1], 0 * normal], axis=1))
    spread = np.broadcast_to(shape.reshape(-1, 1, d * d), (*boundary.cells.shape, d * d))
    nodal = boundary.node_sums(spread) / np.bincount(boundary.cells.ravel())[:, None]
    tangential = (np.eye(d) - normal * normal.transpose(0, 2, 1))[:, None]
    jumps = tangential @ (nodal[boundary.corners].reshape(-1, d, d, d) - shape[:, None]) @ tangential
    slopes = 2 * np.sqrt((jumps**2).sum(axis=(2, 3)).mean(axis=1)) / boundary.cell_sizes
    return boundary.node_means(slopes)


def qualities(boundary: Boundary) -> Floats:
    """1 for a flat, regular cell; near 0 for a degenerate one; negative for one that folds over."""
    k = boundary.dimension - 1
    areas = boundary.area_vectors(NODES[k])
    regular = boundary.cell_sizes**k * (1.0 if k == 1 else np.sqrt(3) / 2)
    return dot(areas, boundary.normals[boundary.cells]).min(axis=1) / regular
