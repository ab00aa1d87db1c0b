"""Turn the cells of a mesh file into a manifold, or say why they are not one."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints
from flows.errors import InputError
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unique_edges
from flows.geometry.element import EDGES

# Shares of the mesh's size within which two points are one: anywhere, and across a crack (single precision).
SAME_POINT = 1e-10
CRACK_WIDTH = 1e-6
# A triangle has no area if its height is below this share of its longest edge.
FLAT = 1e-6


def repaired(mesh: Boundary) -> Boundary:
    """The same shape without repeated or unused points, repeated cells, cells of no size, or cracks."""
    size = float(np.ptp(mesh.points, axis=0).max())
    mesh = _welded(mesh, np.arange(len(mesh.points)), SAME_POINT * size)
    has_flat_triangles = mesh.dimension == 3 and not mesh.is_quadratic
    if has_flat_triangles:
        mesh = _without_slivers(mesh)
    mesh = _welded(mesh, np.unique(mesh.rim), CRACK_WIDTH * size)
    if mesh.is_empty:
        raise InputError("every cell has zero size")
    if has_flat_triangles:
        mesh = _stitched(mesh)
    _check_manifold(mesh)
    return mesh


def neighbours(mesh: Boundary) -> tuple[Ints, Ints]:
    """The pairs of sides that meet. Side d·c + k is end k of segment c, or the edge from corner k of triangle c."""
    sides = (mesh.corners if mesh.dimension == 2 else unique_edges(mesh.cells[:, EDGES[2]])[1]).ravel()
    order = np.argsort(sides, kind="stable")
    shared = np.flatnonzero(np.diff(sides[order]) == 0)
    return order[shared], order[shared + 1]


def linked_groups(count: int, first: Ints, second: Ints) -> Ints:
    """The connected component of each of `count` items, when first[k] is linked to second[k]."""
    graph = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def place(point: Floats) -> str:
    return "(" + ", ".join(f"{coordinate:.6g}" for coordinate in point) + ")"


def _welded(mesh: Boundary, nodes: Ints, distance: float) -> Boundary:
    """Merge those of `nodes` that lie within `distance`, and drop the cells that collapse or repeat."""
    distinct, first, index = np.unique(mesh.points[nodes], axis=0, return_index=True, return_inverse=True)
    groups = linked_groups(len(distinct), *KDTree(distinct).query_pairs(distance, output_type="ndarray").T)
    leaders = nodes[first[np.unique(groups, return_index=True)[1]]]
    target = np.arange(len(mesh.points))
    target[nodes] = leaders[groups[index]]
    mesh = replace(mesh, cells=target[mesh.cells])
    corners = np.sort(mesh.corners, axis=1)
    keep = np.zeros(len(corners), dtype=bool)
    keep[np.unique(corners, axis=0, return_index=True)[1]] = True
    return mesh.restricted(keep & (np.diff(corners, axis=1) > 0).all(axis=1))


def _without_slivers(mesh: Boundary) -> Boundary:
    corners = mesh.points[mesh.cells]
    edges = np.roll(corners, -1, axis=1) - corners
    return mesh.restricted(length(area_vectors(edges[:, :2])) > FLAT * dot(edges, edges).max(axis=1))


def _stitched(mesh: Boundary) -> Boundary:
    """Split triangles at the nodes that hang on their open edges, as a dropped sliver leaves them."""
    for _ in range(64):  # each pass halves a run of hanging nodes; the cap only ends a cycle in a tangled mesh
        sides, nodes = _hanging_nodes(mesh)
        if len(sides) == 0:
            break
        split, chosen = np.unique(sides // 3, return_index=True)
        start, end, apex = (mesh.cells[split, (sides[chosen] + k) % 3] for k in range(3))
        halves = [np.column_stack([start, nodes[chosen], apex]), np.column_stack([nodes[chosen], end, apex])]
        mesh = replace(mesh, cells=np.concatenate([np.delete(mesh.cells, split, axis=0), *halves]))
    return mesh


def _hanging_nodes(mesh: Boundary) -> tuple[Ints, Ints]:
    """Open sides with a rim node inside them, and that node; those nearest the middle of their side come first."""
    ends = mesh.cells[:, EDGES[2]].reshape(-1, 2)
    index = unique_edges(ends)[1]
    sides = np.flatnonzero(np.bincount(index)[index] == 1)
    if len(sides) == 0:
        return sides, sides
    rim = np.unique(ends[sides])
    start, end = mesh.points[ends[sides].T]
    near = KDTree(mesh.points[rim]).query_ball_point((start + end) / 2, length(end - start) / 2)
    row = np.repeat(np.arange(len(sides)), [len(found) for found in near])
    sides, nodes = sides[row], rim[np.concatenate(near).astype(np.int64)]
    edge, offset = (end - start)[row], mesh.points[nodes] - ((start + end) / 2)[row]
    on_edge = length(np.cross(edge, offset)) <= 2 * FLAT * dot(edge, edge)
    hanging = np.flatnonzero(on_edge & (mesh.cells[sides // 3] != nodes[:, None]).all(axis=1))
    hanging = hanging[np.argsort(length(offset[hanging]))]
    return sides[hanging], nodes[hanging]


def _check_manifold(mesh: Boundary) -> None:
    corners = mesh.corners.ravel()
    if mesh.dimension == 2:
        counts = np.bincount(corners)
        if counts.max() > 2:
            where = place(mesh.points[counts.argmax()])
            raise InputError(f"the curve is non-manifold: {counts.max()} segments meet at {where}")
        return
    edges, index = unique_edges(mesh.cells[:, EDGES[2]])
    counts = np.bincount(index.ravel())
    if counts.max() > 2:
        where = place(mesh.points[edges[counts.argmax()]].mean(axis=0))
        raise InputError(f"the surface is non-manifold: {counts.max()} faces share the edge at {where}")
    if mesh.is_quadratic and len(np.unique(mesh.cells[:, 3:])) != len(edges):
        raise InputError("neighbouring quadratic faces do not share their mid-side nodes")
    # The corners at a node must form one fan: link those that face each other across an edge.
    first, second = (np.column_stack([side, side - side % 3 + (side + 1) % 3]) for side in neighbours(mesh))
    second = np.where(corners[first] == corners[second], second, second[:, ::-1])
    fans = linked_groups(len(corners), first.ravel(), second.ravel())
    counts = np.bincount(corners[np.unique(fans, return_index=True)[1]])
    if counts.max() > 1:
        where = place(mesh.points[counts.argmax()])
        raise InputError(f"the surface is non-manifold: {counts.max()} sheets touch at the point {where}")
