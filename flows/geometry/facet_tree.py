"""Compiled searches in a tree of bounding boxes over flat facets.

Everything is in three coordinates; a plane curve has z = 0. Node i of the tree has the children 2i + 1 and 2i + 2,
which halve its range of facets.
"""

from typing import NamedTuple

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled

type Vector = tuple[float, float, float]

LEAF = 4
SAME_WAY = 0.7  # the largest distance between unit normals that face the same way


class FacetTree(NamedTuple):
    corners: Floats  # (facets, 2 or 3, 3), in the tree's order
    nodes: Ints  # (facets, 2 or 3): the numbers of those corners
    normals: Floats  # (facets, 3)
    ranges: Ints  # (tree nodes, 2)
    boxes: Floats  # (tree nodes, 2, 3)


@compiled()
def bounding_boxes(corners: Floats, group: int = 1) -> tuple[Ints, Floats]:
    """The tree's ranges and boxes. Consecutive facets stay together in groups of this size."""
    size = 1
    while (size + 1) // 2 * LEAF < len(corners):
        size = 2 * size + 1
    ranges, boxes = np.zeros((size, 2), dtype=np.int64), np.empty((size, 2, 3))
    ranges[0, 1] = len(corners)
    for node in range(size // 2):
        start, stop = ranges[node, 0], ranges[node, 1]
        ranges[2 * node + 1, 0], ranges[2 * node + 2, 1] = start, stop
        ranges[2 * node + 1, 1] = ranges[2 * node + 2, 0] = (start + stop) // (2 * group) * group
    for node in range(size - 1, -1, -1):
        for axis in range(3):
            low, high = np.inf, -np.inf
            if node < size // 2:
                for child in (2 * node + 1, 2 * node + 2):
                    low, high = min(low, boxes[child, 0, axis]), max(high, boxes[child, 1, axis])
            else:
                for facet in range(ranges[node, 0], ranges[node, 1]):
                    for corner in range(corners.shape[1]):
                        low, high = min(low, corners[facet, corner, axis]), max(high, corners[facet, corner, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
    return ranges, boxes


@compiled(inline="always")
def _row(array: Floats, row: int) -> Vector:
    return array[row, 0], array[row, 1], array[row, 2]


@compiled(inline="always")
def _corner(corners: Floats, facet: int, corner: int) -> Vector:
    return corners[facet, corner, 0], corners[facet, corner, 1], corners[facet, corner, 2]


@compiled()
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled()
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled()
def _volume(a: Vector, b: Vector, c: Vector) -> float:
    return _dot(a, (b[1] * c[2] - b[2] * c[1], b[2] * c[0] - b[0] * c[2], b[0] * c[1] - b[1] * c[0]))


@compiled()
def _on_segment(offset: Vector, edge: Vector) -> tuple[float, float]:
    """The squared distance from `offset` to the segment from 0 to `edge`, and the share of it at the nearest point."""
    share = min(max(_dot(offset, edge) / (_dot(edge, edge) + 1e-300), 0.0), 1.0)
    gap = _minus(offset, (share * edge[0], share * edge[1], share * edge[2]))
    return _dot(gap, gap), share


@compiled()
def _on_triangle(offset: Vector, u: Vector, v: Vector) -> tuple[float, float, float]:
    """The same for the triangle with corners 0, u and v, with two coordinates."""
    uu, uv, vv, ou, ov = _dot(u, u), _dot(u, v), _dot(v, v), _dot(offset, u), _dot(offset, v)
    determinant = uu * vv - uv * uv
    s, t = vv * ou - uv * ov, uu * ov - uv * ou
    if s > 0 and t > 0 and s + t < determinant:
        return _volume(offset, u, v) ** 2 / determinant, s / determinant, t / determinant
    first, s = _on_segment(offset, u)
    second, t = _on_segment(offset, v)
    third, r = _on_segment(_minus(offset, u), _minus(v, u))
    if third < min(first, second):
        return third, 1 - r, r
    return (first, s, 0.0) if first < second else (second, 0.0, t)


@compiled(inline="always")
def _box_distance(boxes: Floats, node: int, point: Vector) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0.0) ** 2
    return total


@compiled()
def nearest_facets(
    tree: FacetTree, points: Floats, facing: Floats, within: Floats, cosine: float
) -> tuple[Ints, Floats]:
    """For each point, the nearest facet (−1 if none is `within`) with normal·facing ≥ `cosine`, and where on it."""
    corners, normals, ranges, boxes = tree.corners, tree.normals, tree.ranges, tree.boxes
    found, local = np.full(len(points), -1), np.zeros((len(points), 2))
    stack = np.empty(128, dtype=np.int64)
    for query in range(len(points)):
        point, best = _row(points, query), within[query] ** 2
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            if _box_distance(boxes, node, point) >= best:
                continue
            if node < len(boxes) // 2:
                swap = _box_distance(boxes, 2 * node + 1, point) > _box_distance(boxes, 2 * node + 2, point)
                stack[top], stack[top + 1] = 2 * node + 2 - swap, 2 * node + 1 + swap
                top += 2
                continue
            for facet in range(ranges[node, 0], ranges[node, 1]):
                if _dot(_row(normals, facet), _row(facing, query)) < cosine:
                    continue
                origin = _corner(corners, facet, 0)
                offset, u, t = _minus(point, origin), _minus(_corner(corners, facet, 1), origin), 0.0
                if corners.shape[1] == 2:
                    distance, s = _on_segment(offset, u)
                else:
                    distance, s, t = _on_triangle(offset, u, _minus(_corner(corners, facet, 2), origin))
                if distance < best:
                    best, found[query], local[query, 0], local[query, 1] = distance, facet, s, t
    return found, local


@compiled(inline="always")
def _passage(corners: Floats, normals: Floats, facet: int, start: Vector, step: Vector) -> int:
    """+1 if the segment leaves A through the facet, −1 if it enters, and 0 if it misses."""
    a, b = _minus(_corner(corners, facet, 0), start), _minus(_corner(corners, facet, 1), start)
    height, climb = _dot(a, _row(normals, facet)), _dot(step, _row(normals, facet))
    if (height > 0) == (height > climb) or climb * climb < 1e-20 * _dot(step, step):
        return 0
    if corners.shape[1] == 2:
        through = (_volume(step, a, (0.0, 0.0, 1.0)) > 0) != (_volume(step, b, (0.0, 0.0, 1.0)) > 0)
    else:
        c = _minus(_corner(corners, facet, 2), start)
        through = (_volume(step, a, b) > 0) == (_volume(step, b, c) > 0) == (_volume(step, c, a) > 0)
    return (1 if climb > 0 else -1) if through else 0


@compiled()
def count_passages(tree: FacetTree, starts: Floats, ends: Floats, skip: Ints) -> tuple[Ints, Ints]:
    """How often each segment leaves A and enters it, not counting facets that touch one of its two `skip` nodes."""
    corners, nodes, normals, ranges, boxes = tree
    leaves, enters = np.zeros(len(starts), dtype=np.int64), np.zeros(len(starts), dtype=np.int64)
    stack = np.empty(128, dtype=np.int64)
    for query in range(len(starts)):
        start = _row(starts, query)
        step = _minus(_row(ends, query), start)
        rate = (1 / (step[0] + 1e-300), 1 / (step[1] + 1e-300), 1 / (step[2] + 1e-300))
        stack[0], top = 0, 1
        while top:
            top -= 1
            node, first, last = stack[top], 0.0, 1.0
            for axis in range(corners.shape[1]):
                low = (boxes[node, 0, axis] - start[axis]) * rate[axis]
                high = (boxes[node, 1, axis] - start[axis]) * rate[axis]
                first, last = max(first, min(low, high)), min(last, max(low, high))
            if first > last + 1e-12:
                continue
            if node < len(boxes) // 2:
                stack[top], stack[top + 1] = 2 * node + 1, 2 * node + 2
                top += 2
                continue
            for facet in range(ranges[node, 0], ranges[node, 1]):
                touches = False
                for corner in range(corners.shape[1]):
                    touches |= nodes[facet, corner] == skip[query, 0] or nodes[facet, corner] == skip[query, 1]
                if not touches:
                    passage = _passage(corners, normals, facet, start, step)
                    leaves[query] += passage > 0
                    enters[query] += passage < 0
    return leaves, enters


@compiled()
def near_other_sheets(tree: FacetTree, group: int) -> Mask:
    """The facets whose leaf touches one that may face another way.

    The boundary of a set first meets itself face to face, so sheets that face the same way need no test.
    """
    ranges, boxes = tree.ranges, tree.boxes
    headings = bounding_boxes(tree.normals.reshape(-1, 1, 3), group)[1]
    near, first_leaf = np.zeros(len(tree.normals), dtype=np.bool_), len(boxes) // 2
    pairs = [(0, 0)]
    while pairs:
        a, b = pairs.pop()
        apart, spread = False, 0.0
        for axis in range(3):
            apart |= boxes[a, 0, axis] > boxes[b, 1, axis] or boxes[b, 0, axis] > boxes[a, 1, axis]
            spread += max(headings[a, 1, axis] - headings[b, 0, axis], headings[b, 1, axis] - headings[a, 0, axis]) ** 2
        if apart or spread < SAME_WAY**2:
            continue
        if a >= first_leaf:
            near[ranges[a, 0] : ranges[a, 1]] = near[ranges[b, 0] : ranges[b, 1]] = True
            continue
        for i in (2 * a + 1, 2 * a + 2):
            for j in (2 * b + 1, 2 * b + 2):
                if i <= j:
                    pairs.append((i, j))
    return near
