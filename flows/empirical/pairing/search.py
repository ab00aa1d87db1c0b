"""The two searches that stand in for a list of edges. Neither allocates, so both run without reference counts."""

import numba
import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.empirical.pairing.lanes import LANE_BITS, LANES, first_lane, lanes_within, least_label
from flows.empirical.pairing.reach import Reach, is_tie
from flows.empirical.pairing.tree import Tree

type Labels = NDArray[np.int32]  # (blocks, LANES): each point's label, and the least label in each box

NONE, UNREACHED = -1, 2**30
DEEPEST = 10  # levels of a tree
kernel = compiled(_nrt=False)
inlined = numba.njit(_nrt=False, forceinline=True)


@inlined
def _near_box(tree: Tree, block: int, low: Floats, high: Floats, reach: Reach) -> tuple[int, int]:
    leaves = tree.capacity >> LANE_BITS
    highs = tree.sides[block if block < leaves else block + tree.blocks - leaves]
    return lanes_within(tree.sides[block], highs, low, high, reach.norm, reach.possibly, reach.surely)


@inlined
def _near_point(tree: Tree, block: int, lanes: int, others: Floats, other: int, reach: Reach) -> int:
    """Those of the lanes that are within reach of one point of the other class."""
    if len(tree.table):
        return lanes & tree.table[other, block]
    point = others[other]
    near, sure = _near_box(tree, block, point, point, reach)
    near &= lanes
    doubtful = near & ~sure if block << LANE_BITS < tree.capacity else 0
    while doubtful:
        lane = first_lane(doubtful)
        doubtful &= doubtful - 1
        if not is_tie(point, tree.points[(block << LANE_BITS) + lane], reach):
            near ^= 1 << lane
    return near


@inlined
def lowest_neighbour(
    tree: Tree, labels: Labels, others: Floats, other: int, reach: Reach, wanted: tuple[int, int], hint: int,
    pending: Ints,
) -> tuple[int, int]:  # fmt: skip
    """A point within reach of `others[other]` that has the least label, and that label.

    `wanted` is a floor that no such label is below, and a ceiling; if all are above it, the point is NONE. The
    search starts at the block `hint` and climbs from there.
    """
    floor, ceiling = wanted
    best, best_label = NONE, ceiling + 1
    block = top = hint
    lanes = _near_point(tree, block, (1 << LANES) - 1, others, other, reach)
    depth = 0
    while True:
        label, holders = least_label(labels[block], lanes)
        if label < best_label:
            lane = first_lane(holders)
            slot = (block << LANE_BITS) + lane
            if slot >= tree.capacity:
                pending[depth] = lanes ^ (1 << lane)
                depth += 1
                block = slot - tree.capacity
                lanes = _near_point(tree, block, (1 << LANES) - 1, others, other, reach)
                continue
            best, best_label = slot, label
            if label <= floor:
                break
        slot = tree.capacity + block
        block = slot >> LANE_BITS
        if depth:
            depth -= 1
            lanes = pending[depth]
        elif top == tree.blocks - 1:
            break
        else:
            top = block
            lanes = _near_point(tree, block, (1 << LANES) - 1 - (1 << (slot & (LANES - 1))), others, other, reach)
    return best, best_label


@inlined
def raise_label(tree: Tree, labels: Labels, slot: int, label: int) -> None:
    while labels[slot >> LANE_BITS, slot & (LANES - 1)] != label:
        block = slot >> LANE_BITS
        labels[block, slot & (LANES - 1)] = label
        if block == tree.blocks - 1:
            break
        slot, label = tree.capacity + block, least_label(labels[block], (1 << LANES) - 1)[0]


@kernel
def label_boxes(tree: Tree, labels: Labels) -> None:
    for block in range(tree.blocks - 1):
        slot = tree.capacity + block
        labels[slot >> LANE_BITS, slot & (LANES - 1)] = least_label(labels[block], (1 << LANES) - 1)[0]


@kernel
def fill(tree: Tree, alive: Ints) -> None:
    """Set `alive` (blocks,) to the lanes that hold a point."""
    for block in range(tree.blocks):
        alive[block] = (1 << min(max(len(tree.points) - (block << LANE_BITS), 0), LANES)) - 1
    for block in range(tree.blocks - 1):
        slot = tree.capacity + block
        alive[slot >> LANE_BITS] |= (alive[block] != 0) << (slot & (LANES - 1))


@inlined
def _near_group(
    tree: Tree, block: int, lanes: int, others: Floats, start: int, group: int, box: Floats, reach: Reach
) -> int:
    """Those of the lanes that are within reach of a point of the group; for boxes, perhaps some more."""
    if len(tree.table) == 0:
        lanes &= _near_box(tree, block, box[0], box[1], reach)[0]
        if block << LANE_BITS >= tree.capacity:
            return lanes
    missed = lanes
    while group and missed:
        missed ^= _near_point(tree, block, missed, others, start + first_lane(group), reach)
        group &= group - 1
    return lanes ^ missed


@inlined
def take_neighbours(
    tree: Tree,
    alive: Ints,
    others: Floats,
    start: int,
    group: int,
    reach: Reach,
    box: Floats,
    pending: Ints,
    found: Ints,
) -> int:
    """Move the points within reach of a group from `alive` to `found`, and count them.

    The group is the points `others[start + lane]` for a set of lanes. `box` (2, d) is scratch.
    """
    for axis in range(0 if len(tree.table) else others.shape[1]):
        low, high, rest = np.inf, -np.inf, group
        while rest:
            value = others[start + first_lane(rest), axis]
            low, high, rest = min(low, value), max(high, value), rest & (rest - 1)
        box[0, axis], box[1, axis] = low, high
    count = depth = 0
    block = tree.blocks - 1
    lanes = _near_group(tree, block, alive[block], others, start, group, box, reach)
    while lanes or depth:
        if lanes:
            lane = first_lane(lanes)
            slot, lanes = (block << LANE_BITS) + lane, lanes & (lanes - 1)
            if slot < tree.capacity:
                alive[block] ^= 1 << lane
                found[count] = slot
                count += 1
            else:
                pending[depth] = lanes
                depth += 1
                block = slot - tree.capacity
                lanes = _near_group(tree, block, alive[block], others, start, group, box, reach)
        else:
            slot = tree.capacity + block
            alive[slot >> LANE_BITS] ^= (alive[block] == 0) << (slot & (LANES - 1))
            depth -= 1
            block, lanes = slot >> LANE_BITS, pending[depth]
    return count
