"""Boundaries reduced to what a picture can show: few flat cells, within a window."""

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, length


def sketch(boundary: Boundary, window: Floats, most_cells: int) -> tuple[Floats, Ints]:
    """Points, and about `most_cells` cells at most. In 1D the cells are the intervals of the set."""
    if boundary.dimension == 1:
        return _intervals(boundary, window[0])
    corners = boundary.points[boundary.cells]
    in_view = ((corners.max(axis=1) >= window[:, 0]) & (corners.min(axis=1) <= window[:, 1])).all(axis=1)
    if not in_view.any():
        return boundary.points[:0], boundary.corners[:0]
    shown = boundary.restricted(in_view)
    children = 2 ** (shown.dimension - 1)
    while shown.is_quadratic and len(shown.cells) * children**2 <= most_cells // 2:
        shown = shown.subdivided()
    points, cells = shown.points, shown.linear().cells if len(shown.cells) * children <= most_cells else shown.corners
    if len(cells) > most_cells:
        points, cells = _clustered(shown, np.ptp(window, axis=1), most_cells)
    if shown.dimension == 3:
        for axis in range(3):
            points, cells = _clipped(points, cells, points[:, axis] - window[axis, 0])
            points, cells = _clipped(points, cells, window[axis, 1] - points[:, axis])
    used, numbers = np.unique(cells, return_inverse=True)
    return points[used], numbers.reshape(cells.shape)


def polylines(segments: Ints) -> list[list[int]]:
    """Directed segments joined end to end, so that a pattern of dashes runs on across them."""
    following: dict[int, list[int]] = {}
    for first, second in segments.tolist():
        following.setdefault(first, []).append(second)
    paths = []
    for node in [*np.setdiff1d(segments[:, 0], segments[:, 1]).tolist(), *segments[:, 0].tolist()]:
        path = [node]
        while following.get(path[-1]):
            path.append(following[path[-1]].pop())
        if len(path) > 1:
            paths.append(path)
    return paths


def _intervals(boundary: Boundary, window: Floats) -> tuple[Floats, Ints]:
    ends = np.clip(np.concatenate([window[:1], boundary.points[:, 0], window[1:]]), *window)
    # Pieces alternate, and `corner_inside` tells whether the last belongs to the set.
    lefts = np.arange(len(ends) - 1)[::-1][0 if boundary.corner_inside else 1 :: 2][::-1]
    lefts = lefts[ends[lefts] < ends[lefts + 1]]
    return ends[:, None], np.column_stack([lefts, lefts + 1])


def _clustered(boundary: Boundary, sides: Floats, most_cells: int) -> tuple[Floats, Ints]:
    """Merge the nodes in each cell of a grid. Each component has a grid of its own, so that small ones survive."""
    scaled, cells, component = boundary.points / sides, boundary.corners, boundary.node_components
    low = np.full((component.max() + 1, boundary.dimension), np.inf)
    high = -low
    np.minimum.at(low, component, scaled)
    np.maximum.at(high, component, scaled)
    size = np.maximum((high - low).max(axis=1), 1e-12)
    edge = length(scaled[cells[:, 0]] - scaled[cells[:, 1]]).mean()
    spacing = edge * (len(cells) / most_cells) ** (1 / (boundary.dimension - 1))
    for _ in range(8):
        index = ((scaled - low[component]) / np.minimum(spacing, size / 4)[component, None]).astype(np.int64)
        keys = np.ravel_multi_index((component, *index.T), (len(size), *(index.max(axis=0) + 1)))
        cluster = np.unique(keys, return_inverse=True)[1]
        merged = cluster[cells]
        merged = merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]
        if len(merged) <= most_cells:
            break
        spacing *= 1.05 * (len(merged) / most_cells) ** (1 / (boundary.dimension - 1))
    sums = np.column_stack([np.bincount(cluster, column) for column in boundary.points.T])
    return sums / np.bincount(cluster)[:, None], merged


def _clipped(points: Floats, triangles: Ints, height: Floats) -> tuple[Floats, Ints]:
    """The part of a surface on which the linear function `height` is not negative."""
    above = (height >= 0)[triangles]
    count = above.sum(axis=1)
    cut = (count == 1) | (count == 2)
    # Turn each cut triangle so that a is alone on its side; p and q are the crossings on ab and ac.
    tip = count[cut] == 1
    first = np.argmax(above[cut] == tip[:, None], axis=1)
    a, b, c = np.take_along_axis(triangles[cut], (first[:, None] + np.arange(3)) % 3, axis=1).T
    crossings = [points[a] + (height[a] / (height[a] - height[e]))[:, None] * (points[e] - points[a]) for e in (b, c)]
    p, q = len(points) + np.arange(2 * len(a)).reshape(2, len(a))
    pieces = [np.column_stack([a, p, q])[tip], np.column_stack([p, b, c])[~tip], np.column_stack([p, c, q])[~tip]]
    return np.concatenate([points, *crossings]), np.concatenate([triangles[count == 3], *pieces])
