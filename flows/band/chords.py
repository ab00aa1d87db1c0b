"""Where lines run within ε of flat facets, exactly.

Everything is in three coordinates, and the lines run along the first; a plane curve has z = 0. The points within ε
of one facet form a convex set, so each facet adds one interval to a line.
"""

import math

import numpy as np

from flows.arrays import Floats
from flows.band.facets import Facets, inlined, is_clear
from flows.compiling import compiled

type Vector = tuple[float, float, float]


@compiled(error_model="numpy")
def _capsule(a: Vector, b: Vector, epsilon: float, low: float, high: float) -> tuple[float, float]:
    """Widen [low, high] to where the x axis leaves the ball around a, and the cylinder from a to b."""
    room = epsilon**2 - a[1] ** 2 - a[2] ** 2
    if room > 0:
        low, high = min(low, a[0] - math.sqrt(room)), max(high, a[0] + math.sqrt(room))
    x, y, z = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    across = y * y + z * z
    room = epsilon**2 * across - (a[1] * z - a[2] * y) ** 2
    if room > 0:
        # The edge passes the axis at this share of its length; the cylinder's ends follow by Pythagoras.
        share, size = -(a[1] * y + a[2] * z) / across, math.sqrt(across + x * x)
        half = math.sqrt(room) / across
        for sign in (-1.0, 1.0):
            if 0 <= share + sign * half * x / size <= 1:
                end = a[0] + share * x + sign * half * size
                low, high = min(low, end), max(high, end)
    return low, high


@inlined
def _is_left(area: float, a: Vector, b: Vector) -> bool:
    """A line exactly through an edge passes one of the two triangles that share it."""
    return area > 0 if area != 0 else (a[1], a[2]) < (b[1], b[2])


@compiled(error_model="numpy")
def _piercing(a: Vector, b: Vector, c: Vector, y: float, z: float) -> float:
    """The x at which the line through (y, z) meets a triangle; NaN if it misses."""
    first = (b[1] - y) * (c[2] - z) - (b[2] - z) * (c[1] - y)
    second = (c[1] - y) * (a[2] - z) - (c[2] - z) * (a[1] - y)
    third = (a[1] - y) * (b[2] - z) - (a[2] - z) * (b[1] - y)
    if not _is_left(first, b, c) == _is_left(second, c, a) == _is_left(third, a, b):
        return np.nan
    return (first * a[0] + second * b[0] + third * c[0]) / (first + second + third)


@compiled(error_model="numpy")
def _facet_chord(a: Vector, b: Vector, c: Vector, normal: Vector, epsilon: float) -> tuple[float, float, float]:
    """The interval of the x axis within ε of a facet, and where the axis crosses it. A segment has no normal."""
    low, high = _capsule(a, b, epsilon, np.inf, -np.inf)
    low, high = _capsule(b, c, epsilon, low, high)
    if normal == (0.0, 0.0, 0.0):
        return low, high, (a[0] * b[1] - b[0] * a[1]) / (b[1] - a[1]) if (a[1] > 0) != (b[1] > 0) else np.nan
    low, high = _capsule(c, a, epsilon, low, high)
    for lift in (-epsilon, epsilon):
        end = _piercing(a, b, c, -lift * normal[1], -lift * normal[2]) + lift * normal[0]
        if not math.isnan(end):
            low, high = min(low, end), max(high, end)
    return low, high, _piercing(a, b, c, 0.0, 0.0)


@inlined
def _matters(
    boxes: Floats, discs: Floats, box: int, y: float, z: float, epsilon: float, covered: Floats, count: int
) -> bool:
    """Whether what is in a box can cross the line, or add to the intervals covered so far."""
    gap = max(boxes[box, 0, 1] - y, y - boxes[box, 1, 1], 0.0) ** 2
    gap += max(boxes[box, 0, 2] - z, z - boxes[box, 1, 2], 0.0) ** 2
    if gap == 0 or gap >= epsilon**2:
        return gap == 0
    half, fresh = math.sqrt(epsilon**2 - gap), True
    for i in range(count):
        # A ball whose centre lies between the ends of an interval passes an end only if it holds that end.
        low, high = covered[i, 0], covered[i, 1]
        below, above = boxes[box, 0, 0] - low, high - boxes[box, 1, 0]
        if below >= 0 and above >= 0:
            clear = below >= half or is_clear(discs, box, low, y, z, epsilon)
            fresh = not (clear and (above >= half or is_clear(discs, box, high, y, z, epsilon)))
    return fresh


@inlined
def _cover(covered: Floats, count: int, low: float, high: float) -> int:
    """Add an interval to `count` disjoint ones, and return their new number."""
    kept = 0
    for i in range(count):
        if covered[i, 0] <= high and covered[i, 1] >= low:
            low, high = min(low, covered[i, 0]), max(high, covered[i, 1])
        else:
            covered[kept, 0], covered[kept, 1] = covered[i, 0], covered[i, 1]
            kept += 1
    covered[kept, 0], covered[kept, 1] = low, high
    return kept + 1


@compiled(error_model="numpy")
def band_chords(facets: Facets, lines: Floats, epsilon: float) -> Floats:
    """Rows (line, low, high, two sums of steps): the intervals within ε of the facets, cut where they cross one.

    With ε = 0 they are the whole lines, cut in the same way. `lines` holds (y, z).
    The sums are over the facets that the line has crossed before the interval.
    """
    corners, normals, steps, ranges, boxes, discs = facets
    nodes = len(ranges) - len(corners)
    pieces = [(0.0, 0.0, 0.0, 0.0, 0.0)]
    covered, crossings = np.empty((len(corners) + 1, 2)), np.empty((len(corners), 3))
    stack, last = np.empty(128, dtype=np.int64), corners.shape[1] - 1
    for line in range(len(lines)):
        y, z = lines[line, 0], lines[line, 1]
        stack[0], top, count, crossed = 0, 1, 0, 0
        if epsilon == 0:
            count = _cover(covered, count, -np.inf, np.inf)
        while top:
            top -= 1
            node = stack[top]
            if not _matters(boxes, discs, node, y, z, epsilon, covered, count):
                continue
            if node < nodes // 2:
                # The nearer child first: its long intervals let more of the other be skipped.
                lead = 0.0
                for child, sign in ((2 * node + 1, 1.0), (2 * node + 2, -1.0)):
                    lead += sign * (boxes[child, 0, 1] + boxes[child, 1, 1] - 2 * y) ** 2
                    lead += sign * (boxes[child, 0, 2] + boxes[child, 1, 2] - 2 * z) ** 2
                stack[top], stack[top + 1] = 2 * node + 2 - (lead > 0), 2 * node + 1 + (lead > 0)
                top += 2
                continue
            for f in range(ranges[node, 0], ranges[node, 1]):
                if not _matters(boxes, discs, nodes + f, y, z, epsilon, covered, count):
                    continue
                a = corners[f, 0, 0], corners[f, 0, 1] - y, corners[f, 0, 2] - z
                b = corners[f, 1, 0], corners[f, 1, 1] - y, corners[f, 1, 2] - z
                c = corners[f, last, 0], corners[f, last, 1] - y, corners[f, last, 2] - z
                low, high, crossing = _facet_chord(a, b, c, (normals[f, 0], normals[f, 1], normals[f, 2]), epsilon)
                if low < high:
                    count = _cover(covered, count, low, high)
                if not math.isnan(crossing):
                    crossings[crossed, 0], crossings[crossed, 1], crossings[crossed, 2] = (
                        crossing,
                        steps[f, 0],
                        steps[f, 1],
                    )
                    crossed += 1
        for i in range(count):
            low = covered[i, 0]
            while low < covered[i, 1]:
                high, first, second = covered[i, 1], 0.0, 0.0
                for j in range(crossed):
                    if crossings[j, 0] <= low:
                        first, second = first + crossings[j, 1], second + crossings[j, 2]
                    else:
                        high = min(high, crossings[j, 0])
                pieces.append((float(line), low, high, first, second))
                low = high
    return np.array(pieces)[1:]
