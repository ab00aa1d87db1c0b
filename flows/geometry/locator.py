"""Nearest points, sides and self-intersections of a curve or surface."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unique_edges, unit
from flows.geometry.element import CHILDREN, EDGES, NODES, barycentric, shape_gradients, shape_values
from flows.geometry.facet_tree import FacetTree, bounding_boxes, count_passages, near_other_sheets, nearest_facets


@dataclass(frozen=True)
class Feet:
    """The nearest points on a quadratic boundary. If there is none, the distance is inf and the rest arbitrary."""

    points: Floats
    distances: Floats
    cells: Ints
    nodes: Ints  # of those cells
    weights: Floats  # of those nodes
    normals: Floats

    def interpolate(self, values: Floats) -> Floats:
        return dot(self.weights, values[self.nodes])

    def least(self, values: Floats) -> Floats:
        return values[self.nodes].min(axis=1)


_TREES: WeakKeyDictionary[Boundary, tuple[FacetTree, Ints]] = WeakKeyDictionary()


def _tree(boundary: Boundary) -> tuple[FacetTree, Ints]:
    """The tree over the flat cells, and the number of each in `boundary.linear()`."""
    if boundary not in _TREES:
        cells = boundary.linear().cells
        children = len(cells) // len(boundary.cells)
        # A boundary that has only moved keeps its order. Any order is right; a poor one is just slower.
        order = next((order for other, (_, order) in _TREES.items() if other.cells is boundary.cells), None)
        if order is None:
            centres = sum(boundary.points.take(corner, axis=0) for corner in boundary.corners.T)
            parents = KDTree(centres, leafsize=1, compact_nodes=False).indices
            order = (children * parents[:, None] + np.arange(children)).ravel()
        cells = cells.take(order, axis=0)
        corners = boundary.points.take(cells, axis=0)
        normals = _spatial(unit(area_vectors(corners[:, 1:] - corners[:, :1])))
        corners = _spatial(corners)
        _TREES[boundary] = FacetTree(corners, cells, normals, *bounding_boxes(corners, children)), order
    return _TREES[boundary]


def _spatial(points: Floats) -> Floats:
    if points.shape[-1] == 3:
        return np.require(points, float, ["C", "W"])
    result = np.zeros((*points.shape[:-1], 3))
    result[..., : points.shape[-1]] = points
    return result


def nearest(
    boundary: Boundary,
    points: Floats,
    facing: Floats | None = None,
    within: Floats | float = np.inf,
    cosine: float = 0.0,
) -> Feet:
    """The nearest points on a non-empty quadratic boundary; with `facing`, where normal·facing ≥ `cosine`."""
    k = boundary.dimension - 1
    tree, order = _tree(boundary)
    wanted = np.zeros((len(points), 3)) if facing is None else _spatial(facing)
    facets, flat = nearest_facets(tree, _spatial(points), wanted, np.zeros(len(points)) + within, cosine)
    cells, child = np.divmod(order[facets], len(CHILDREN[k]))
    start = np.einsum("pc,pck->pk", barycentric(flat[:, :k]), NODES[k][CHILDREN[k][child]])
    nodes = boundary.cells[cells]
    shape = boundary.points[nodes]
    # From the flat cell to the curved one: a Gauss–Newton step, which may leave the cell by a little.
    tangents = shape_gradients(start) @ shape
    gap = points - np.einsum("pn,pnd->pd", shape_values(start), shape)
    step = np.clip(_tangential_coordinates(tangents, gap), -0.1, 0.1)
    bulge = boundary.bulges[cells] / boundary.cell_sizes[cells]
    local = start + step * np.minimum(1, 4 * bulge / np.maximum(length(step), 1e-300))[:, None]
    weights = shape_values(local)
    feet = np.einsum("pn,pnd->pd", weights, shape)
    distances = np.where(facets >= 0, length(points - feet), np.inf)
    return Feet(feet, distances, cells, nodes, weights, unit(area_vectors(tangents)))


def widths(boundary: Boundary, points: Floats, normals: Floats, within: Floats | float) -> Floats:
    """The distance from each point to a sheet that faces the other way, to about 30°; inf if none is `within`."""
    return nearest(boundary, points, -normals, within, cosine=0.85).distances


def _tangential_coordinates(tangents: Floats, vectors: Floats) -> Floats:
    """The least-squares coefficients of each vector in its tangents (n, 1 or 2, d)."""
    along = dot(tangents, vectors[:, None])
    squares = dot(tangents, tangents)
    if tangents.shape[1] == 1:
        return along / (squares + 1e-300)
    mixed = dot(tangents[:, 0], tangents[:, 1])[:, None]
    return (squares[:, ::-1] * along - mixed * along[:, ::-1]) / (squares[:, :1] * squares[:, 1:] - mixed**2 + 1e-300)


def windings(boundary: Boundary, points: Floats) -> Ints:
    """How many more times the way from each point to the box's highest corner leaves A than enters it.

    The flat cells count. Beyond the walls, a point stands for the nearest point of the box.
    """
    if boundary.is_empty:
        return np.zeros(len(points), dtype=np.int64)
    # Irrational margins keep the rays off edges and rims.
    margin = 1e-8 * np.ptp(boundary.box, axis=1) * np.sqrt([2.0, 3.0, 5.0])[: boundary.dimension]
    low, high = boundary.box[:, 0] + margin, boundary.box[:, 1] - margin
    starts = _spatial(np.clip(points + margin[::-1] / 64, low, high))
    ends = _spatial(np.broadcast_to(high + margin / 2, points.shape))
    leaves, enters = count_passages(_tree(boundary)[0], starts, ends, np.full((len(points), 2), -1))
    return leaves - enters


def encloses(boundary: Boundary, points: Floats) -> Mask:
    """Whether points lie in A; right for sheets that have passed through each other, too."""
    return boundary.corner_inside + windings(boundary, points) > 0


def signed_distance(boundary: Boundary, points: Floats, feet: Feet | None = None) -> Floats:
    """The distance to a quadratic boundary, positive in A; infinite if the boundary is empty."""
    if boundary.is_empty:
        return np.full(len(points), np.inf if boundary.corner_inside else -np.inf)
    feet = feet or nearest(boundary, points)
    inside = dot(points - feet.points, feet.normals) <= 0
    far = feet.distances > boundary.bulges[feet.cells]  # nearer, the flat cells may be on the wrong side
    inside[far] = encloses(boundary, points[far])
    return np.where(inside, feet.distances, -feet.distances)


def short_of_reach(boundary: Boundary, side: int, lengths: Floats | float) -> Floats:
    """At each node, how much of a normal of this length on one side (+1 outside) is nearer to another point."""
    limits = lengths + np.zeros(len(boundary.points))
    return limits - clearances([boundary], boundary.points, side * boundary.normals, limits, boundary.kinks)


def self_intersections(boundary: Boundary) -> Ints:
    """A node of each edge that passes through another cell."""
    if boundary.is_empty:
        return np.empty(0, dtype=np.int64)
    tree = _tree(boundary)[0]
    edges = unique_edges(
        tree.nodes[near_other_sheets(tree, len(tree.nodes) // len(boundary.cells))][:, EDGES[boundary.dimension - 1]]
    )[0]
    points = _spatial(boundary.points)
    leaves, enters = count_passages(tree, points[edges[:, 0]], points[edges[:, 1]], edges)
    return edges[leaves + enters > 0, 0]


def clearances(
    obstacles: list[Boundary], points: Floats, directions: Floats, limits: Floats, skew: Floats | float = 0.0
) -> Floats:
    """How far each point, which lies on an obstacle, stays the nearest one along its unit direction, up to a limit.

    This is the radius of the largest ball that touches the point from that side and holds no other obstacle point.
    `skew` is the angle by which a direction may miss the normal; what the ball holds because of that does not count.
    """
    radii, open_ = limits.copy(), np.arange(len(points))
    shares = np.cos(np.clip(1.5 * skew + np.zeros(len(points)), 0.03, 1.2))
    for _ in range(12):
        before = radii[open_]
        for obstacle in obstacles:
            start, towards, radius = points[open_], directions[open_], radii[open_]
            within = radius * shares[open_]
            feet = nearest(obstacle, start + radius[:, None] * towards, within=within)
            chord = feet.points - start
            rise = dot(chord, towards)
            hit = (feet.distances < within) & (rise > 0)
            radii[open_[hit]] = dot(chord, chord)[hit] / (2 * rise[hit])
        open_ = open_[radii[open_] < before]
        if not len(open_):
            break
    return radii
