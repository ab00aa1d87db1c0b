"""A k-d tree with 16 children a node, in flat arrays.

A block is LANES consecutive slots. The first `capacity` slots are the points; slot `capacity + b` is the bounding
box of block b. The last block is the root.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.empirical.pairing.lanes import LANES


class Tree(NamedTuple):
    points: Floats  # (n, d), in the tree's order
    capacity: int
    blocks: int
    sides: Floats  # (rows, d, LANES): the low sides of every block, then the high sides of the blocks of boxes
    # In high dimension, in place of `sides`: for each point of the other class and each block, the lanes near it.
    table: NDArray[np.uint16]


def tree_size(count: int) -> tuple[int, int]:
    """The capacity and the number of blocks of a tree over `count` points."""
    unit = LANES
    while unit * LANES < count:
        unit *= LANES
    capacity = max(-(-count // unit), 1) * unit
    blocks, slots = 1, capacity
    while slots > LANES:
        slots //= LANES
        blocks += slots
    return capacity, blocks


def build_tree(points: Floats) -> Tree:
    """The tree over points that `sort_into_cells` has ordered."""
    capacity, blocks = tree_size(len(points))
    return Tree(points, capacity, blocks, _sides(points, capacity, blocks), np.empty((0, 0), dtype=np.uint16))


def merge_duplicates(points: Floats, masses: Ints, rows: Ints) -> tuple[Floats, Ints, Ints]:
    """The distinct points of some rows, their masses, and each row's place among them.

    Their order looks random, and does not depend on that of the rows.
    """
    return _merge(points, masses, rows, np.argsort(_hashes(points, rows)))


@compiled()
def _hashes(points: Floats, rows: Ints) -> NDArray[np.uint64]:
    """A collision can only leave equal points unmerged, which changes no value."""
    keys = np.empty(len(rows), dtype=np.uint64)
    for index, row in enumerate(rows):
        key = np.uint64(1)
        for axis in range(points.shape[1]):
            word = np.float64(points[row, axis] + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
            key = (key ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
        keys[index] = key
    return keys


@compiled()
def _merge(points: Floats, masses: Ints, rows: Ints, order: Ints) -> tuple[Floats, Ints, Ints]:
    distinct, totals, places = np.empty((len(rows), points.shape[1])), np.zeros_like(rows), np.empty_like(order)
    count = 0
    for index in order:
        row, new = rows[index], count == 0
        for axis in range(points.shape[1]):
            distinct[count, axis] = points[row, axis]
            new |= distinct[count - 1, axis] != points[row, axis]
        count += new
        totals[count - 1] += masses[row]
        places[index] = count - 1
    return distinct[:count], totals[:count], places


@compiled()
def sort_into_cells(points: Floats) -> Ints:
    """The order in which every block, at every level, is a cell of a k-d tree. Quick on points in random order."""
    order, keys = np.arange(len(points)), np.empty(len(points))
    ranges = [(0, len(points))]
    while ranges:
        start, stop = ranges.pop()
        if stop - start <= LANES:
            continue
        unit = LANES
        while unit * LANES < stop - start:
            unit *= LANES
        middle = start + (stop - start + unit - 1) // unit // 2 * unit
        widest, width = 0, -1.0
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for place in range(start, stop, 1 + (stop - start) // 64):
                low, high = min(low, points[order[place], axis]), max(high, points[order[place], axis])
            if high - low > width:
                widest, width = axis, high - low
        for place in range(start, stop):
            keys[place] = points[order[place], widest]
        _select(keys, order, start, stop, middle)
        ranges.append((middle, stop))
        ranges.append((start, middle))
    return order


@compiled()
def _select(keys: Floats, order: Ints, start: int, stop: int, middle: int) -> None:
    """Quickselect without branches in the loop: the keys before `middle` become the least of the range."""
    while start < middle < stop:
        first, second, third = keys[start], keys[(start + stop) // 2], keys[stop - 1]
        pivot = max(min(first, second), min(max(first, second), third))
        split = _partition(keys, order, start, stop, pivot)
        if split == start:  # the pivot is the least key: set its copies aside
            start = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
        elif split <= middle:
            start = split
        else:
            stop = split


@compiled()
def _partition(keys: Floats, order: Ints, start: int, stop: int, pivot: float) -> int:
    split = np.uint64(start)  # unsigned indices skip the test for negative ones
    for place in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[place], order[place]
        keys[place], order[place] = keys[split], order[split]
        keys[split], order[split] = key, row
        split += np.uint64(key < pivot)
    return int(np.int64(split))


@compiled()
def _sides(points: Floats, capacity: int, blocks: int) -> Floats:
    leaves = capacity // LANES
    sides = np.full((2 * blocks - leaves, points.shape[1], LANES), np.inf)
    sides[blocks:] = -np.inf
    for slot in range(len(points)):
        for axis in range(points.shape[1]):
            sides[slot // LANES, axis, slot % LANES] = points[slot, axis]
    for block in range(blocks - 1):
        parent, place = divmod(capacity + block, LANES)
        filled = min(len(points) - block * LANES, LANES) if block < leaves else LANES
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(filled):
                low = min(low, sides[block, axis, lane])
                high = max(high, sides[block if block < leaves else block + blocks - leaves, axis, lane])
            sides[parent, axis, place], sides[parent + blocks - leaves, axis, place] = low, high
    return sides
