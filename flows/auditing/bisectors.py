"""Where the r₀-th lowest of some affine functions equals the r₁-th lowest of others, as convex faces.

Everything is in three coordinates; a problem in fewer is constant along the others. The box is halved until few
functions can hold either rank, and the plane on which two of them agree is then cut by the rest.
"""

from typing import NamedTuple

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled

MOST_CORNERS = 3_000_000
FEW = 16  # below this many functions, cutting planes is quicker than halving
# More than a few can meet in one point, as the rows of a lattice do, so the halving also ends at this size.
SMALLEST_SIDE = 1e-4
# Halves are a little uneven, so that no corner of a face lies on a wall between them.
HALF = 0.5 + 0.01 * np.sqrt(2)
ON_PLANE = 1e-11  # a distance that is rounding


class Sites(NamedTuple):
    """The functions x·slope + height. Each counts `weight` times in its class."""

    slopes: Floats
    heights: Floats
    weights: Ints
    classes: Ints


def face_corners(sites: Sites, ranks: tuple[int, int], box: Floats, dimension: int) -> tuple[Floats, Ints, Ints]:
    """The faces' corners, and for each a key of its face and the two functions that agree on that, by class.

    The search stops once it has more than MOST_CORNERS.
    """
    # A face is known by its two functions and by those below them; sums of random marks stand for these sets.
    marks = np.random.default_rng(0).integers(2**62, size=(len(sites.heights), 2))
    corners, faces = _search(sites, marks, ranks, box, dimension)
    return corners, faces[:, 0], faces[:, 1:]


@compiled()
def _search(sites: Sites, marks: Ints, ranks: tuple[int, int], box: Floats, dimension: int) -> tuple[Floats, Ints]:
    corners, faces = [(0.0, 0.0, 0.0)], [(0, 0, 0)]
    pending = [(box, np.arange(len(sites.heights)), ranks, 0)]
    while pending and len(corners) <= MOST_CORNERS + 1:
        cell, rivals, ranks, key = pending.pop()
        rivals, ranks, key = _narrowed(sites, marks, cell, rivals, ranks, key)
        axis = 0
        for other in range(dimension):
            axis = other if cell[other, 1] - cell[other, 0] > cell[axis, 1] - cell[axis, 0] else axis
        if len(rivals) > FEW and cell[axis, 1] - cell[axis, 0] > SMALLEST_SIDE:
            for side in range(2):
                half = cell.copy()
                half[axis, side] = cell[axis, 0] + HALF * (cell[axis, 1] - cell[axis, 0])
                pending.append((half, rivals, ranks, key))
            continue
        for zero in rivals:
            for one in rivals:
                if sites.classes[zero] >= sites.classes[one]:
                    continue
                for polygon, below in _faces(sites, marks, cell, rivals, ranks, (zero, one)):
                    for row in range(len(polygon)):
                        if not _is_on_inner_wall(polygon, row, cell, box):
                            corners.append((polygon[row, 0], polygon[row, 1], polygon[row, 2]))
                            faces.append((key + below + marks[zero, 1] + marks[one, 1], zero, one))
    return np.array(corners)[1:], np.array(faces)[1:]


@compiled()
def _is_on_inner_wall(polygon: Floats, row: int, cell: Floats, box: Floats) -> bool:
    for axis in range(3):
        for side in range(2):
            if polygon[row, axis] == cell[axis, side] != box[axis, side]:
                return True
    return False


@compiled()
def _ranked(sites: Sites, rivals: Ints, values: Floats, ranks: tuple[int, int]) -> tuple[int, int]:
    """For each class, the place among the rivals of the value that holds its rank; −1 if it has too few."""
    left, holders = np.array(ranks), np.full(2, -1)
    for place in np.argsort(values):
        label = sites.classes[rivals[place]]
        if left[label] > 0:
            left[label] -= sites.weights[rivals[place]]
            holders[label] = place if left[label] <= 0 else -1
    return holders[0], holders[1]


@compiled()
def _narrowed(
    sites: Sites, marks: Ints, cell: Floats, rivals: Ints, ranks: tuple[int, int], key: int
) -> tuple[Ints, tuple[int, int], int]:
    """The functions that may hold a rank in a cell, the ranks among them, and the key of those that lie below.

    None remain if one class wins throughout.
    """
    values = np.empty(len(rivals))
    for place, site in enumerate(rivals):
        values[place] = sites.heights[site]
        for axis in range(3):
            values[place] += sites.slopes[site, axis] * (cell[axis, 0] + cell[axis, 1]) / 2
    first, second = _ranked(sites, rivals, values, ranks)
    if min(first, second) < 0:
        return rivals[:0], ranks, key
    # Subtracting one function from all keeps their order, and flattens those that matter.
    lows, highs = values.copy(), values.copy()
    for place, site in enumerate(rivals):
        for axis in range(3):
            slope = (
                sites.slopes[site, axis] - (sites.slopes[rivals[first], axis] + sites.slopes[rivals[second], axis]) / 2
            )
            change = abs(slope) * (cell[axis, 1] - cell[axis, 0]) / 2 + ON_PLANE
            lows[place], highs[place] = lows[place] - change, highs[place] + change
    least, most = _ranked(sites, rivals, lows, ranks), _ranked(sites, rivals, highs, ranks)
    if highs[most[0]] < lows[least[1]] or highs[most[1]] < lows[least[0]]:
        return rivals[:0], ranks, key
    kept, count, left = np.empty_like(rivals), 0, np.array(ranks)
    for place, site in enumerate(rivals):
        label = sites.classes[site]
        if highs[place] < lows[least[label]]:
            left[label] -= sites.weights[site]
            key += marks[site, 0]
        elif lows[place] <= highs[most[label]]:
            kept[count], count = site, count + 1
    return kept[:count], (left[0], left[1]), key


@compiled()
def _faces(
    sites: Sites, marks: Ints, cell: Floats, rivals: Ints, ranks: tuple[int, int], pair: tuple[int, int]
) -> list[tuple[Floats, int]]:
    """The polygons in a cell on which two functions agree and hold the ranks, each with the key of the rivals below."""
    whole = _section(sites, cell, pair)
    found, pending = [(whole, 0)][:0], [(whole, -1, 0, 0, 0)]
    while pending and len(whole):
        # The rivals up to the place `last` are decided, and those below have these weights in the two classes.
        polygon, last, zeros, ones, key = pending.pop()
        split, below, unsure, gaps = -1, np.array([zeros, ones]), np.zeros(2, np.int64), np.empty(len(polygon))
        for place in range(last + 1, len(rivals)):
            site = rivals[place]
            if site == pair[0] or site == pair[1]:
                continue
            has_below, has_above = _gaps(sites, site, pair[0], polygon, gaps)
            if has_below and has_above:
                unsure[sites.classes[site]] += sites.weights[site]
                split = place if split < 0 else split
            elif has_below:
                below[sites.classes[site]] += sites.weights[site]
                if split < 0:
                    zeros, ones, key = below[0], below[1], key + marks[site, 0]
        possible = True
        for label in range(2):
            possible &= below[label] < ranks[label] <= below[label] + unsure[label] + sites.weights[pair[label]]
        if possible and split < 0:
            found.append((polygon, key))
        elif possible:
            site = rivals[split]
            _gaps(sites, site, pair[0], polygon, gaps)
            pending.append((_cut(polygon, gaps, 1.0), split, zeros, ones, key))
            weight, label = sites.weights[site], sites.classes[site]
            zeros, ones = zeros + weight * (1 - label), ones + weight * label
            pending.append((_cut(polygon, gaps, -1.0), split, zeros, ones, key + marks[site, 0]))
    return found


@compiled()
def _gaps(sites: Sites, site: int, other: int, polygon: Floats, gaps: Floats) -> tuple[bool, bool]:
    """Fill in one function less another at the corners, and tell whether any is negative, and any positive."""
    x = sites.slopes[site, 0] - sites.slopes[other, 0]
    y = sites.slopes[site, 1] - sites.slopes[other, 1]
    z = sites.slopes[site, 2] - sites.slopes[other, 2]
    height, rounding = sites.heights[site] - sites.heights[other], ON_PLANE * (abs(x) + abs(y) + abs(z))
    has_below = has_above = False
    for row in range(len(polygon)):
        gap = x * polygon[row, 0] + y * polygon[row, 1] + z * polygon[row, 2] + height
        gaps[row] = gap if abs(gap) > rounding else 0.0
        has_below, has_above = has_below or gaps[row] < 0, has_above or gaps[row] > 0
    return has_below, has_above


@compiled()
def _cut(polygon: Floats, gaps: Floats, sign: float) -> Floats:
    """The part of a convex polygon where the gaps have a sign. A coordinate that two corners share stays exact."""
    result, count = np.empty((2 * len(polygon), 3)), 0
    for row in range(len(polygon)):
        following = (row + 1) % len(polygon)
        if sign * gaps[row] >= 0:
            for axis in range(3):
                result[count, axis] = polygon[row, axis]
            count += 1
        if gaps[row] * gaps[following] < 0:
            share = gaps[row] / (gaps[row] - gaps[following])
            for axis in range(3):
                result[count, axis] = polygon[row, axis] + share * (polygon[following, axis] - polygon[row, axis])
            count += 1
    return result[:count]


@compiled()
def _section(sites: Sites, cell: Floats, pair: tuple[int, int]) -> Floats:
    """The polygon in a cell on which two functions agree. Its corners lie exactly on the walls."""
    normal, w = np.empty(3), 0
    for axis in range(3):
        normal[axis] = sites.slopes[pair[0], axis] - sites.slopes[pair[1], axis]
        w = axis if abs(normal[axis]) > abs(normal[w]) else w
    u, v, polygon = (w + 1) % 3, (w + 2) % 3, np.empty((4, 3))
    if normal[w] == 0:
        return polygon[:0]
    height = sites.heights[pair[0]] - sites.heights[pair[1]]
    for row in range(4):
        polygon[row, u], polygon[row, v] = cell[u, row // 2], cell[v, (row + 1) // 2 % 2]
        polygon[row, w] = -(height + normal[u] * polygon[row, u] + normal[v] * polygon[row, v]) / normal[w]
    for side in range(2):
        gaps = np.empty(len(polygon))
        for row in range(len(polygon)):
            gaps[row] = polygon[row, w] - cell[w, side]
        polygon = _cut(polygon, gaps, 1.0 - 2 * side)
        for row in range(len(polygon)):
            if abs(polygon[row, w] - cell[w, side]) < ON_PLANE:
                polygon[row, w] = cell[w, side]
    return polygon
