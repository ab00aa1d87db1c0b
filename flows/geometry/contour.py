"""The zero level of a function on a conforming mesh of triangles or tetrahedra."""

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, unique_edges

# With a cell's positive corners first: by their number, the facets as edges (positive corner, other corner),
# oriented outwards for a cell of positive volume.
FACETS = {
    2: {1: [[(0, 1), (0, 2)]], 2: [[(1, 2), (0, 2)]]},
    3: {
        1: [[(0, 1), (0, 2), (0, 3)]],
        2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
        3: [[(0, 3), (1, 3), (2, 3)]],
    },
}
# Crossings keep this share of an edge from its ends, so that a level through grid nodes has no degenerate cells.
CLEARANCE = 0.01


def crossed_edges(points: Floats, cells: Ints, values: Floats) -> tuple[Ints, Ints]:
    """The edges (e, 2) along which `values > 0` changes, and the oriented facets that join them."""
    d = points.shape[1]
    inside = (values > 0)[cells]
    count = inside.sum(axis=1)
    facets = []
    for positive, pattern in FACETS[d].items():
        chosen = count == positive
        ordered = np.take_along_axis(cells[chosen], np.argsort(~inside[chosen], axis=1, kind="stable"), axis=1)
        mirrored = np.linalg.det(points[ordered[:, 1:]] - points[ordered[:, :1]]) < 0
        ends = ordered[:, np.array(pattern)]
        ends[mirrored] = ends[mirrored, :, ::-1]
        facets.append(ends.reshape(-1, d, 2))
    return unique_edges(np.concatenate(facets).astype(np.int64))


def contour(points: Floats, cells: Ints, values: Floats, box: Floats, corner_inside: bool) -> Boundary:
    """The boundary of {values > 0} for the linear interpolant, with linear cells."""
    edges, facets = crossed_edges(points, cells, values)
    first, second = edges.T
    share = np.clip(values[first] / (values[first] - values[second]), CLEARANCE, 1 - CLEARANCE)
    return Boundary(points[first] + share[:, None] * (points[second] - points[first]), facets, box, corner_inside)
