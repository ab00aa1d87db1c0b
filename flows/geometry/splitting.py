"""Split flat cells at their long edges, which keeps the shape exactly."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, length, unique_edges
from flows.geometry.element import CHILDREN, EDGES


def split_where_long(mesh: Boundary, longest: Floats) -> Boundary:
    """Halve each cell's longest edge, if that is longer than `longest` at one of its ends. `mesh` itself if none is."""
    edges, index = unique_edges(mesh.cells[:, EDGES[mesh.dimension - 1]])
    first, second = mesh.points[edges.T]
    lengths = length(second - first)
    # With all long edges at once, a needle would fall into a square number of pieces.
    chosen = np.unique(index[np.arange(len(index)), lengths[index].argmax(axis=1)])
    chosen = chosen[lengths[chosen] > longest[edges[chosen]].min(axis=1)]
    if not len(chosen):
        return mesh
    middles = np.full(len(edges), -1)
    middles[chosen] = len(mesh.points) + np.arange(len(chosen))
    split = _split_segments if mesh.dimension == 2 else _split_triangles
    points = np.concatenate([mesh.points, (first + second)[chosen] / 2])
    return replace(mesh, points=points, cells=split(mesh.cells, middles[index]))


def _split_segments(cells: Ints, middles: Ints) -> Ints:
    marked = middles[:, 0] >= 0
    nodes = np.column_stack([cells, middles])[marked]
    return np.concatenate([cells[~marked], nodes[:, CHILDREN[1]].reshape(-1, 2)])


def _split_triangles(cells: Ints, middles: Ints) -> Ints:
    """`middles` has the new node on each side of each triangle, or −1."""
    marked = (middles >= 0).any(axis=1)
    if not marked.any():
        return cells
    turn = (middles[marked].argmax(axis=1)[:, None] + np.arange(3)) % 3
    a, b, c = np.take_along_axis(cells[marked], turn, axis=1).T
    ab, bc, ca = np.take_along_axis(middles[marked], turn, axis=1).T
    none = np.full(len(a), -1)
    halves = np.concatenate([np.column_stack([a, ab, c]), np.column_stack([ab, b, c])])
    left = np.concatenate([np.column_stack([none, none, ca]), np.column_stack([none, bc, none])])
    return np.concatenate([cells[~marked], _split_triangles(halves, left)])
