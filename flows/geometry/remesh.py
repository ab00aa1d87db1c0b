"""A new, well-shaped quadratic mesh of the same boundary, with given edge lengths."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from flows.arrays import Floats, Ints
from flows.errors import SolverError
from flows.geometry.boundary import Boundary, dot, length, unique_edges, unit
from flows.geometry.element import EDGES
from flows.geometry.locator import nearest

# Edge lengths grow by at most this much per unit of distance.
GRADING = 0.35


class RemeshError(SolverError):
    """The remesher could not keep the shape."""


def remeshed(boundary: Boundary, sizes: Floats, keep_creases: bool = False) -> Boundary:
    """Remesh a quadratic boundary with the edge lengths `sizes`, given at its nodes. New nodes lie on the old shape."""
    if boundary.is_empty:
        return boundary
    sizes = np.minimum(sizes, component_diameters(boundary)[boundary.node_components] / 4)
    if boundary.dimension == 2:
        mesh = _resampled_curves(boundary.linear(), graded(boundary, sizes))
    else:
        mesh = _remeshed_surface(boundary, sizes, keep_creases)
    return projected(mesh, boundary)


def projected(mesh: Boundary, shape: Boundary) -> Boundary:
    """A linear mesh made quadratic, with its nodes moved onto `shape` where that is within reach."""
    nodes, axis, side = _walls_of_rim(mesh.quadratic())

    def settle(mesh: Boundary, start: int) -> Boundary:
        points = mesh.points.copy()
        reach = mesh.node_means(mesh.cell_sizes)[start:] / 2
        feet = nearest(shape, points[start:], mesh.normals[start:], reach)
        # A foot that is not straight below the node is on the edge of a hole in the shape.
        below = np.abs(dot(points[start:] - feet.points, feet.normals)) >= 0.7 * feet.distances
        points[start:] = np.where(below[:, None], feet.points, points[start:])
        exists = nodes < len(points)
        points[nodes[exists], axis[exists]] = mesh.box[axis[exists], side[exists]]
        return mesh.moved(np.clip(points, *mesh.box.T))

    # Corners first, so that mid-side nodes stay central.
    return settle(settle(mesh, 0).quadratic(), len(mesh.points))


def centred(boundary: Boundary) -> Boundary:
    """Slide mid-side nodes along the boundary to the middle of their edges; off it, they cost an order of accuracy."""
    d = boundary.dimension
    middles = boundary.cells[:, d:].ravel()
    first, second = boundary.points[boundary.cells[:, EDGES[d - 1]].reshape(-1, 2).T]
    chord, centre, offset = unit(second - first), (first + second) / 2, boundary.points[middles] - (first + second) / 2
    offset -= dot(offset, chord)[:, None] * chord
    if d == 3:
        sideways = unit(np.cross(chord, boundary.normals[middles])) * ~boundary.on_walls[middles].any(axis=(1, 2))[:, None]
        offset -= dot(offset, sideways)[:, None] * sideways
    points = boundary.points.copy()
    points[middles] = centre + offset
    return boundary.moved(points)


def component_diameters(boundary: Boundary) -> Floats:
    """The diagonal of each component's bounding box."""
    order = np.argsort(boundary.node_components, kind="stable")
    starts = np.searchsorted(boundary.node_components[order], np.arange(boundary.component_count))
    points = boundary.points[order]
    return length(np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts))


def graded(boundary: Boundary, sizes: Floats, slope: float = GRADING) -> Floats:
    """The largest function below `sizes` whose slope along the boundary is at most `slope`."""
    first, second = boundary.linear().cells[:, EDGES[boundary.dimension - 1]].reshape(-1, 2).T
    count = len(sizes)
    # The distance from one more node, joined to each by its size.
    costs = np.concatenate([slope * length(boundary.points[first] - boundary.points[second]), sizes])
    rows = np.concatenate([first, np.full(count, count)]).astype(np.int32)
    columns = np.concatenate([second, np.arange(count)]).astype(np.int32)
    graph = coo_array((costs + 1e-300, (rows, columns)), shape=(count + 1,) * 2)
    return dijkstra(graph, directed=False, indices=count)[:count]


def _walls_of_rim(mesh: Boundary) -> tuple[Ints, Ints, Ints]:
    """The rim's nodes, each with the axis and the side of the wall nearest to its rim cell."""
    rim = mesh.rim
    gaps = np.abs(mesh.points[rim][..., None] - mesh.box).max(axis=1).reshape(len(rim), 2 * mesh.dimension)
    axis, side = np.divmod(np.repeat(gaps.argmin(axis=1), rim.shape[1]), 2)
    return rim.ravel(), axis, side


def _resampled_curves(curves: Boundary, sizes: Floats) -> Boundary:
    """Equal steps in ∫ ds/size along each curve."""
    following = np.full(len(curves.points), -1)
    following[curves.cells[:, 0]] = curves.cells[:, 1]
    first_nodes = np.unique(curves.node_components, return_index=True)[1]
    open_starts = np.setdiff1d(curves.cells[:, 0], curves.cells[:, 1])
    first_nodes[curves.node_components[open_starts]] = open_starts
    points, cells, total, successor = [], [], 0, following.tolist()
    for first in first_nodes.tolist():
        path = [first, successor[first]]
        while path[-1] != first and successor[path[-1]] >= 0:
            path.append(successor[path[-1]])
        closed, line, density = path[-1] == first, curves.points[path], 1 / sizes[path]
        progress = np.cumsum(np.append(0, length(np.diff(line, axis=0)) * (density[1:] + density[:-1]) / 2))
        count = int(np.ceil(progress[-1]))
        stops = np.linspace(0, progress[-1], count + 1)[: count + 1 - closed]
        points.append(np.column_stack([np.interp(stops, progress, coordinate) for coordinate in line.T]))
        cells.append(total + (np.arange(count)[:, None] + [0, 1]) % len(stops))
        total += len(stops)
    return replace(curves, points=np.concatenate(points), cells=np.concatenate(cells))


def _remeshed_surface(boundary: Boundary, sizes: Floats, keep_creases: bool) -> Boundary:
    from mmgpy._mmgpy import MmgMeshS

    # The remesher needs the shape only as finely as it will cut it.
    coarse = replace(boundary, cells=boundary.corners)
    source = coarse if (sizes[coarse.cells].min(axis=1) > boundary.cell_sizes / 2).all() else boundary.linear()
    used = np.unique(source.cells)
    source = source.restricted(np.ones(len(source.cells), dtype=bool))
    if not np.isfinite(source.points).all() or not np.isfinite(sizes).all():
        raise RemeshError("the surface has coordinates that are not finite")
    mesh = MmgMeshS(source.points, source.cells.astype(np.int32))
    mesh["metric"] = sizes[used, None]
    on_box_edges = np.flatnonzero(source.on_walls.sum(axis=(1, 2)) > 1).astype(np.int32)
    mesh.set_corners(on_box_edges)
    mesh.set_required_vertices(on_box_edges)
    creases = {"ar": 30.0} if keep_creases else {"angle": 0}
    mesh.remesh(hausd=float(sizes.max()), hgrad=1 + GRADING, verbose=-1, **creases)
    result = replace(source, points=mesh.get_vertices(), cells=mesh.get_triangles().astype(np.int64))
    result = result.restricted(np.ones(len(result.cells), dtype=bool))
    if not np.isfinite(result.points).all() or euler_characteristic(result) != euler_characteristic(source):
        raise RemeshError("the remesher changed the surface's topology")
    return result


def euler_characteristic(boundary: Boundary) -> int:
    corners = len(np.unique(boundary.corners))
    if boundary.dimension == 2:
        return corners - len(boundary.cells)
    return corners - len(unique_edges(boundary.cells[:, EDGES[2]])[0]) + len(boundary.cells)
