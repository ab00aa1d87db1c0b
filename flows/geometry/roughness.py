"""How well a quadratic mesh follows its own shape."""

from functools import reduce

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unit
from flows.geometry.element import EDGES


def smoothed_normals(boundary: Boundary, passes: int) -> Floats:
    """Nodal normals averaged by area over `passes` rings of cells, which slivers do not disturb."""
    corners = boundary.points[boundary.corners]
    areas = area_vectors(corners[:, 1:] - corners[:, :1])
    sizes = length(areas)[:, None]
    for _ in range(passes):
        normals = unit(boundary.node_sums(areas[:, None]))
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
    shapes, normals = _shape_operators(boundary.points, boundary.cells, unit(boundary.areas_at_nodes[:, :d]))
    nodal = boundary.node_sums(shapes.reshape(-1, 1, 9)) / boundary.valences[:, None]
    jumps = _tangential_jumps(nodal.reshape(-1, 3, 3), shapes, normals, boundary.cells, d)
    return boundary.node_means(2 * np.sqrt(jumps / d) / boundary.cell_sizes)


@compiled(error_model="numpy")
def _shape_operators(points: Floats, cells: Ints, normals: Floats) -> tuple[Floats, Floats]:
    """In three coordinates, each cell's W and mean normal, from the normals at its corners."""
    d = points.shape[1]
    shapes, means = np.zeros((len(cells), 3, 3)), np.zeros((len(cells), 3))
    for cell in range(len(cells)):
        for axis in range(d):
            for corner in range(d):
                means[cell, axis] += normals[cell, corner, axis]
        means[cell] /= np.sqrt(means[cell, 0] ** 2 + means[cell, 1] ** 2 + means[cell, 2] ** 2)
    frame, inverse = np.zeros((3, 3)), np.empty((3, 3))
    frame[1, 2] = 1.0  # stays for a curve
    for cell in range(len(cells)):
        # W maps each edge to the turn of the normal along it, and the normal to 0.
        for axis in range(d):
            frame[2, axis] = means[cell, axis]
            for edge in range(d - 1):
                frame[edge, axis] = points[cells[cell, edge + 1], axis] - points[cells[cell, 0], axis]
        for row in range(3):
            for axis in range(3):
                j, k, a, b = (row + 1) % 3, (row + 2) % 3, (axis + 1) % 3, (axis + 2) % 3
                inverse[row, axis] = frame[j, a] * frame[k, b] - frame[j, b] * frame[k, a]
        determinant = inverse[0, 0] * frame[0, 0] + inverse[0, 1] * frame[0, 1] + inverse[0, 2] * frame[0, 2] + 1e-300
        for edge in range(d - 1):
            for column in range(d):
                turn = (normals[cell, edge + 1, column] - normals[cell, 0, column]) / determinant
                for axis in range(d):
                    shapes[cell, axis, column] += inverse[edge, axis] * turn
    return shapes, means


@compiled()
def _tangential_jumps(nodal: Floats, shapes: Floats, normals: Floats, cells: Ints, d: int) -> Floats:
    """Σ |PJP|² over each cell's corners, with J the jump of W:  |PJP|² = |J|² − |Jn|² − |Jᵀn|² + (n·Jn)²."""
    result = np.zeros(len(cells))
    for cell in range(len(cells)):
        for corner in range(d):
            node, square, both = cells[cell, corner], 0.0, 0.0
            for i in range(3):
                right = left = 0.0
                for j in range(3):
                    jump = nodal[node, i, j] - shapes[cell, i, j]
                    square += jump**2
                    right += jump * normals[cell, j]
                    left += (nodal[node, j, i] - shapes[cell, j, i]) * normals[cell, j]
                square -= right**2 + left**2
                both += right * normals[cell, i]
            result[cell] += max(square + both**2, 0.0)
    return result


def qualities(boundary: Boundary) -> Floats:
    """1 for a flat, regular cell; near 0 for a degenerate one; negative for one that folds over."""
    k = boundary.dimension - 1
    regular = boundary.cell_sizes**k * (1.0 if k == 1 else np.sqrt(3) / 2)
    return reduce(np.minimum, dot(boundary.areas_at_nodes, boundary.normals.take(boundary.cells, axis=0)).T) / regular
