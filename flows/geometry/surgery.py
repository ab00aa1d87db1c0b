"""Changes of topology: components are dropped, necks cut, and overlaps resolved by contouring again."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary, length
from flows.geometry.grid import Grid
from flows.geometry.levels import grid_around, level_of, zero_level
from flows.geometry.locator import short_of_reach, windings
from flows.geometry.remesh import graded


def without_small_components(boundary: Boundary, dropped: Mask) -> Boundary:
    """Remove small components; what each cut off takes the label of its surroundings."""
    at_high_walls = np.zeros((len(dropped), boundary.dimension), dtype=bool)
    np.logical_or.at(at_high_walls, boundary.node_components, boundary.on_walls[:, :, 1])
    flips = int((dropped & at_high_walls.all(axis=1)).sum())
    kept = boundary.restricted(~dropped[boundary.node_components[boundary.cells[:, 0]]])
    return replace(kept, corner_inside=boundary.corner_inside != (flips % 2 == 1))


def without_component(boundary: Boundary, label: int) -> Boundary | None:
    """The set that lacks one component of the boundary; None unless there are others, all on one side of it."""
    labels = boundary.node_components
    own = labels[boundary.cells[:, 0]] == label
    samples = np.delete(boundary.points[np.unique(labels, return_index=True)[1]], label, axis=0)
    sides = windings(boundary.restricted(own), samples) != 0
    if not len(sides) or (sides != sides[0]).any():
        return None
    return replace(boundary.restricted(~own), corner_inside=boundary.corner_inside != bool(sides[0]))


def simplifications(boundary: Boundary) -> list[Boundary]:
    options = (without_component(boundary, label) for label in range(boundary.component_count))
    return [option for option in options if option is not None]


def cut_and_capped(surface: Boundary, trouble: Ints) -> Boundary | None:
    """A linear mesh without the triangles at `trouble` nodes, each hole closed by a fan.

    A hole at a wall gets a straight rim. None if one reaches from one wall to another.
    """
    walls = surface.on_walls.reshape(-1, 6) @ 2 ** np.arange(6)
    doomed = np.zeros(len(surface.points), dtype=bool)
    doomed[trouble] = True
    while True:
        removed = doomed[surface.cells].any(axis=1)
        if (np.bitwise_count(walls[surface.cells[removed]]) > 1).any():
            return None
        kept = replace(surface, cells=surface.corners[~removed])
        edges = kept.rim[walls[kept.rim[:, 0]] & walls[kept.rim[:, 1]] == 0]
        # Holes that touch at a node become one.
        leaving, arriving = (np.bincount(ends, minlength=len(doomed)) for ends in edges.T)
        shared = (leaving > 1) | (arriving > 1) | ((leaving + arriving > 1) & (walls > 0))
        if not shared.any():
            break
        doomed |= shared
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(doomed),) * 2)
    part = connected_components(graph, directed=False)[1]
    starts, ends = (
        nodes[np.argsort(part[nodes])] for nodes in map(np.flatnonzero, (leaving > arriving, leaving < arriving))
    )
    if (walls[starts] != walls[ends]).any():
        return None
    edges = np.concatenate([edges, np.column_stack([ends, starts])])
    hole = np.unique(part[edges[:, 0]], return_inverse=True)[1]
    centres = [np.bincount(hole, x) / np.bincount(hole) for x in surface.points[edges[:, 0]].T]
    fans = np.column_stack([edges[:, ::-1], len(doomed) + hole])
    points, cells = np.concatenate([surface.points, np.column_stack(centres)]), np.concatenate([kept.cells, fans])
    return replace(surface, points=points, cells=cells).compacted()


def recontoured(boundary: Boundary, sizes: Floats, thinnest: Floats, trouble: Ints) -> Boundary:
    """A linear mesh of the same set, without overlaps, and without parts thinner than `thinnest` near `trouble` nodes.

    `sizes` are edge lengths that follow the shape; they and `thinnest` are given at the nodes.
    """
    gaps = sizes - np.maximum(*(short_of_reach(boundary, side, sizes) for side in (1, -1)))
    spacing = np.maximum(np.minimum(1.5 * sizes, 1.8 * gaps), 1.5 * thinnest)
    spacing[trouble] = 2 * thinnest[trouble]
    spacing = graded(boundary, spacing, slope=1.0)
    grid = grid_around(boundary, spacing)
    away, source = KDTree(boundary.points[trouble]).query(grid.points)
    strength = np.clip(2 - away / (3 * thinnest[trouble][source]), 0, 1)
    return zero_level(grid, _blurred(grid, level_of(boundary, grid), strength))


def _blurred(grid: Grid, values: Floats, strength: Floats) -> Floats:
    """A few averages over neighbouring nodes."""
    cells = grid.cells[(strength > 0)[grid.cells].any(axis=1)]
    first, second = (cells[:, corners].ravel() for corners in np.nonzero(~np.eye(cells.shape[1], dtype=bool)))
    weights = length(grid.points[first] - grid.points[second]) ** -2.0
    neighbours = coo_array((weights, (first, second)), shape=(len(values),) * 2).tocsr()
    totals = neighbours.sum(axis=1) + 1e-300
    for _ in range(6):
        values = values + 0.7 * strength * (neighbours @ values / totals - values)
    return values
