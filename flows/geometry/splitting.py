"""Split flat triangles at their long edges, which keeps the shape exactly."""

from dataclasses import replace

import numpy as np

from flows.arrays import Ints
from flows.geometry.boundary import Boundary, length, unique_edges
from flows.geometry.element import EDGES


def with_short_edges(surface: Boundary, longest: float) -> Boundary:
    while True:
        edges, index = unique_edges(surface.cells[:, EDGES[2]])
        first, second = surface.points[edges.T]
        lengths = length(second - first)
        # Only each triangle's longest edge, or a needle would fall into a square number of pieces.
        chosen = np.unique(index[np.arange(len(index)), lengths[index].argmax(axis=1)])
        chosen = chosen[lengths[chosen] > longest]
        if not len(chosen):
            return surface
        middles = np.full(len(edges), -1)
        middles[chosen] = len(surface.points) + np.arange(len(chosen))
        points = np.concatenate([surface.points, (first + second)[chosen] / 2])
        surface = replace(surface, points=points, cells=_split(surface.cells, middles[index]))


def _split(cells: Ints, middles: Ints) -> Ints:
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
    return np.concatenate([cells[~marked], _split(halves, left)])
