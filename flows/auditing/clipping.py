"""The part of a flat mesh that lies within its box."""

from dataclasses import replace
from itertools import product

import numpy as np

from flows.geometry.boundary import Boundary, unique_edges

# By dimension and by how many corners stay: what is left of a cell that starts with those, as nodes on its edges.
REMAINS = {
    2: {1: [[(0, 0), (0, 1)]], 2: [[(0, 0), (1, 1)]]},
    3: {
        1: [[(0, 0), (0, 1), (0, 2)]],
        2: [[(0, 0), (1, 1), (1, 2)], [(0, 0), (1, 2), (0, 2)]],
        3: [[(0, 0), (1, 1), (2, 2)]],
    },
}


def clipped(boundary: Boundary) -> Boundary:
    points, cells, d = boundary.points, boundary.cells, boundary.dimension
    for axis, side in product(range(d), range(2)):
        wall = boundary.box[axis, side]
        depths = (points[:, axis] - wall) * (1 - 2 * side)
        stays = depths[cells] > 0
        order = np.argsort(~stays, axis=1, kind="stable")
        is_mirrored = np.linalg.det(np.eye(d)[order]) < 0
        ordered, remains = np.take_along_axis(cells, order, axis=1), []
        for count, pattern in REMAINS[d].items():
            chosen = stays.sum(axis=1) == count
            ends = ordered[chosen][:, np.array(pattern)]
            ends[is_mirrored[chosen]] = ends[is_mirrored[chosen], :, ::-1]
            remains.append(ends.reshape(-1, d, 2))
        edges, cells = unique_edges(np.concatenate(remains))
        first, second = edges.T
        is_new = first != second
        shares = depths[first] / np.where(is_new, depths[first] - depths[second], np.inf)
        points = points[first] + shares[:, None] * (points[second] - points[first])
        points[is_new, axis] = wall
    return replace(boundary, points=points, cells=cells)
