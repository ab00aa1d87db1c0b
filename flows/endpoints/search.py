"""Roots, meshes and integrals of functions of one variable that may jump. Functions act on arrays of any shape."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Legendre

from flows.arrays import Floats, Mask

type Function = Callable[[Floats], Floats]

SECTIONS = np.linspace(0, 1, 129)
MOST_NODES = 200_000
# Gauss–Lobatto on [−1, 1]. It includes the ends, so no jump hides between the last point and the end of a cell.
_LOBATTO = np.r_[-1, Legendre.basis(6).deriv().roots().real, 1]
_WEIGHTS = 2 / (42 * Legendre.basis(6)(_LOBATTO) ** 2)


def edge(holds: Callable[[Floats], Mask], inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
    """Narrow each bracket, to rounding, around the first place from `inner` at which `holds` turns false."""
    rows = np.arange(len(inner))
    for _ in range(7 if len(inner) else 0):  # 2⁻⁴⁹ of a cell
        x = inner[:, None] + (outer - inner)[:, None] * SECTIONS
        x[:, -1] = outer
        held = holds(x)
        held[:, 0], held[:, -1] = True, False
        first = held.argmin(axis=1)
        inner, outer = x[rows, first - 1], x[rows, first]
    return inner, outer


def with_dips(function: Function, nodes: Floats) -> Floats:
    """The nodes, and the bottom of each dip towards zero that might hide a pair of roots between them."""
    values = function(nodes)
    size, widths = np.abs(values), np.diff(nodes)
    # The change over a cell as short as rounding is a jump, not a slope.
    slopes = np.abs(np.diff(values)) / widths * (widths > 1e-11 * np.ptp(nodes))
    near = size[1:-1] < np.maximum(slopes[:-1], slopes[1:]) * (widths[:-1] + widths[1:])
    lowest = (size[1:-1] <= size[:-2]) & (size[1:-1] < size[2:]) & (np.sign(values[:-2]) * np.sign(values[2:]) > 0)
    dips = np.flatnonzero(near & lowest)
    if len(dips) == 0:
        return nodes
    low, high, sign = nodes[dips], nodes[dips + 2], np.sign(values[dips])
    rows = np.arange(len(dips))
    for _ in range(4):
        x = low[:, None] + (high - low)[:, None] * SECTIONS
        best = np.nan_to_num(sign[:, None] * function(x), nan=np.inf)[:, 1:-1].argmin(axis=1)
        low, high = x[rows, best], x[rows, best + 2]
    return np.union1d(nodes, (low + high) / 2)


def descents(function: Function, nodes: Floats) -> Floats:
    """Where a function goes from positive to not positive. A stretch of NaN between the two yields its middle."""
    nodes = with_dips(function, nodes)
    values = function(nodes)
    nodes, positive = nodes[~np.isnan(values)], values[~np.isnan(values)] > 0
    cells = np.flatnonzero(positive[:-1] & ~positive[1:])
    left, right = nodes[cells], nodes[cells + 1]
    from_left = np.repeat([True, False], len(cells))[:, None]

    def unchanged(x: Floats) -> Mask:
        values = function(x)
        return np.where(from_left, values > 0, values <= 0)

    return edge(unchanged, np.r_[left, right], np.r_[right, left])[0].reshape(2, -1).mean(axis=0)


def integrals(function: Function, left: Floats, right: Floats) -> Floats:
    """∫ from left to right, by one rule of order 12."""
    half = (right - left) / 2
    return half * (function(left[..., None] + half[..., None] * (1 + _LOBATTO)) @ _WEIGHTS)


def integral_errors(function: Function, left: Floats, right: Floats) -> Floats:
    """How much `integrals` changes when each cell is halved."""
    middle = (left + right) / 2
    whole, first, second = integrals(function, np.stack([left, left, middle]), np.stack([right, middle, right]))
    return np.abs(whole - first - second)


def subdivided(nodes: Floats, is_rough: Callable[[Floats, Floats], Mask], finest: float) -> Floats:
    """Halve the cells for which `is_rough(left, right)` holds, down to the width `finest`."""
    left, right = nodes[:-1], nodes[1:]
    while len(left) and len(nodes) < MOST_NODES:
        split = is_rough(left, right) & (right - left > finest)
        left, right = left[split], right[split]
        middle = (left + right) / 2
        nodes, left, right = np.r_[nodes, middle], np.r_[left, middle], np.r_[middle, right]
    return np.unique(nodes)
