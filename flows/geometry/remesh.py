"""A new, well-shaped mesh of the same boundary, with given edge lengths."""

import heapq
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.geometry.boundary import Boundary, length, unique_edges
from flows.geometry.element import EDGES
from flows.geometry.locator import nearest
from flows.geometry.mmg import GRADING, RemeshError, retriangulated


def remeshed(boundary: Boundary, sizes: Floats, watched: Mask | None = None) -> Boundary:
    """A linear mesh of a non-empty boundary, with the edge lengths `sizes`, which are given at its nodes.

    Where the sizes prove too large to keep a `watched` node near the surface, smaller ones are used.
    """
    sizes = np.minimum(sizes, component_diameters(boundary)[boundary.node_components] / 4)
    if boundary.dimension == 2:
        mesh = _resampled_curves(boundary.linear(), graded(boundary, sizes))
    else:
        mesh = _remeshed_surface(boundary, sizes, watched)
    return put_on_walls(mesh)


def put_on_walls(mesh: Boundary) -> Boundary:
    """Within the box, with each cell of the rim on its nearest wall."""
    nodes, axis, side = _walls_of_rim(mesh)
    points = np.clip(mesh.points, *mesh.box.T)
    points[nodes, axis] = mesh.box[axis, side]
    return mesh.moved(points)


def component_diameters(boundary: Boundary) -> Floats:
    """The diagonal of each component's bounding box."""
    return length(
        np.column_stack([boundary.component_maxima(x) + boundary.component_maxima(-x) for x in boundary.points.T])
    )


def graded(boundary: Boundary, sizes: Floats, slope: float = GRADING) -> Floats:
    """The largest function below `sizes` whose slope along the boundary is at most `slope`."""
    return _graded(boundary.points, boundary.linear().cells, sizes.astype(float), slope)


@compiled()
def _graded(points: Floats, cells: Ints, sizes: Floats, slope: float) -> Floats:
    """Dijkstra's method from the nodes that limit a neighbour. SciPy's would first settle all the others too."""
    count = cells.shape[1]
    first, following = np.full(len(sizes), -1), np.empty(cells.size, dtype=np.int64)
    costs, limiting = np.empty(cells.shape), np.zeros(len(sizes), dtype=np.bool_)
    for cell in range(len(cells)):
        for corner in range(count):
            a, b, square = cells[cell, corner], cells[cell, corner - 1], 0.0
            following[cell * count + corner], first[a] = first[a], cell * count + corner
            for axis in range(points.shape[1]):
                square += (points[a, axis] - points[b, axis]) ** 2
            costs[cell, corner] = slope * square**0.5
            if abs(sizes[a] - sizes[b]) > costs[cell, corner]:
                limiting[a if sizes[a] < sizes[b] else b] = True
    heap = [(sizes[node], node) for node in np.flatnonzero(limiting)]
    heapq.heapify(heap)
    while heap:
        size, node = heapq.heappop(heap)
        place = first[node] if size == sizes[node] else -1
        while place >= 0:
            cell, corner = divmod(place, count)
            ahead = (corner + 1) % count
            for other, cost in (
                (cells[cell, corner - 1], costs[cell, corner]),
                (cells[cell, ahead], costs[cell, ahead]),
            ):
                if size + cost < sizes[other]:
                    sizes[other] = size + cost
                    heapq.heappush(heap, (size + cost, other))
            place = following[place]
    return sizes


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


def _remeshed_surface(boundary: Boundary, sizes: Floats, watched: Mask | None) -> Boundary:
    # The remesher needs the shape only as finely as it will cut it.
    coarse = replace(boundary, cells=boundary.corners)
    source = coarse if (sizes[coarse.cells].min(axis=1) > boundary.cell_sizes / 2).all() else boundary.linear()
    watched = np.zeros(len(sizes), dtype=bool) if watched is None else watched
    probes, allowed = boundary.points[watched], 0.4 * sizes[watched]
    sizes = sizes[np.unique(source.cells)]
    source = source.compacted()
    for attempt in range(3):
        result = retriangulated(source, sizes)
        edges, index = unique_edges(result.cells[:, EDGES[2]])
        pinched = result.points[np.unique(edges[np.bincount(index.ravel()) > 2])]
        # MMG flattens a tunnel or a neck that is narrower than the cells; smaller ones keep it.
        lost = probes[:0]
        if len(probes) and attempt == 0:
            lost = probes[np.isinf(nearest(result.quadratic(), probes, within=allowed).distances)]
        intact = not len(pinched) and euler_characteristic(result) == euler_characteristic(source)
        if intact and not len(lost):
            return result
        places = np.concatenate([pinched, lost])
        away = KDTree(places).query(source.points)[0] if len(places) else 0
        sizes = graded(source, np.where(away < sizes, sizes / 2.5, sizes))
    raise RemeshError("the remesher changed the surface's topology", pinched if len(pinched) else None, result)


def euler_characteristic(boundary: Boundary) -> int:
    corners = len(np.unique(boundary.corners))
    if boundary.dimension == 2:
        return corners - len(boundary.cells)
    return corners - len(unique_edges(boundary.cells[:, EDGES[2]])[0]) + len(boundary.cells)
