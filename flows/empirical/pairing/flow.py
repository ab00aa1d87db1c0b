"""Push–relabel from class 0 (sources) to class 1 (sinks).

A sink with room has label 0, and a full one at most 1 + the least label of the sources that fill it. A source's label
is at most that of every sink within its reach. So labels bound from below the number of pairs that must be broken up
to place more mass.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats, Ints
from flows.empirical.pairing.lanes import LANE_BITS, LANES
from flows.empirical.pairing.reach import Reach
from flows.empirical.pairing.search import (
    NONE,
    UNREACHED,
    Labels,
    fill,
    inlined,
    kernel,
    lowest_neighbour,
    raise_label,
    take_neighbours,
)
from flows.empirical.pairing.tree import Tree

type Indices = NDArray[np.int32]

# The columns of `Flow.links`. For side 0 (sources) or 1 (sinks), a pair's point is in column `side`, and the next
# pair of that point in column `NEXT + side`. A sink's pairs are queued in the order of STAMP: the sink's label when
# the pair was last looked at.
SOURCE, SINK, NEXT, NEXT_OF_SINK, STAMP = range(5)


class Flow(NamedTuple):
    """A pairing, as linked lists. The lists of the sources are valid only after `tidy`."""

    spare: tuple[Ints, Ints]  # the unpaired mass of each point
    first: tuple[Indices, Indices]  # each point's first pair
    last: Indices  # each sink's last pair
    links: Indices  # (pairs, 5)
    amounts: Ints  # (pairs,); 0 in unused rows
    unused: Ints  # the first row of the list of freed rows, and the first row never used


@inlined
def _append(flow: Flow, sink: int, pair: int, stamp: int) -> None:
    flow.links[pair, NEXT_OF_SINK], flow.links[pair, STAMP] = NONE, stamp
    if flow.first[SINK][sink] == NONE:
        flow.first[SINK][sink] = pair
    else:
        flow.links[flow.last[sink], NEXT_OF_SINK] = pair
    flow.last[sink] = pair


@inlined
def _release(flow: Flow, pair: int) -> None:
    flow.links[pair, NEXT_OF_SINK], flow.unused[0], flow.amounts[pair] = flow.unused[0], pair, 0


@kernel
def tidy(flow: Flow) -> None:
    """Merge repeated pairs, clear the stamps and list each source's pairs."""
    links, newest = flow.links, flow.first[SOURCE]
    for source in range(len(newest)):
        newest[source] = NONE
    for sink in range(len(flow.last)):
        pair, flow.first[SINK][sink] = flow.first[SINK][sink], NONE
        while pair != NONE:
            source, following = links[pair, SOURCE], links[pair, NEXT_OF_SINK]
            twin = newest[source]
            if twin != NONE and links[twin, SINK] == sink:
                flow.amounts[twin] += flow.amounts[pair]
                _release(flow, pair)
            else:
                links[pair, NEXT], newest[source] = twin, pair
                _append(flow, sink, pair, NONE)
            pair = following


@kernel
def push(
    flow: Flow, trees: tuple[Tree, Tree], reach: Reach, floors: Indices, ceilings: Indices, labels: Labels,
    queue: Ints, waiting: int, pending: Ints,
) -> None:  # fmt: skip
    """Place the spare mass of the first `waiting` sources in `queue`, and of those that they displace.

    `floors` and `labels` are the labels of the sources and the sinks. A source whose label passes its ceiling keeps
    its mass for now. Stops early if `flow` has no row left.
    """
    links, amounts, (excess, room), heads = flow.links, flow.amounts, flow.spare, flow.first[SINK]
    sources, sinks = trees
    front = hint = 0
    while waiting and (flow.unused[0] != NONE or flow.unused[1] < len(amounts)):
        source = queue[front]
        wanted = floors[source], ceilings[source]
        sink, label = lowest_neighbour(sinks, labels, sources.points, source, reach, wanted, hint, pending)
        floors[source] = label
        if sink != NONE:
            hint = sink >> LANE_BITS
            moved = min(excess[source], room[sink])
            room[sink] -= moved
            # Displace sources of lower label. The others go to the back, until one is left to displace or none is.
            while label and heads[sink] != NONE and links[heads[sink], STAMP] < label:
                pair = heads[sink]
                rival = links[pair, SOURCE]
                if floors[rival] >= label:
                    heads[sink] = links[pair, NEXT_OF_SINK]
                    _append(flow, sink, pair, label)
                    continue
                taken = min(amounts[pair], excess[source] - moved)
                if taken == 0:
                    break
                if excess[rival] == 0:
                    back = front + waiting
                    queue[back if back < len(queue) else back - len(queue)] = rival
                    waiting += 1
                excess[rival] += taken
                amounts[pair] -= taken
                moved += taken
                if amounts[pair] == 0:
                    heads[sink] = links[pair, NEXT_OF_SINK]
                    _release(flow, pair)
            if moved:
                pair = flow.unused[0]
                if pair == NONE:
                    pair = flow.unused[1]
                    flow.unused[1] += 1
                else:
                    flow.unused[0] = links[pair, NEXT_OF_SINK]
                links[pair, SOURCE], links[pair, SINK], amounts[pair] = source, sink, moved
                _append(flow, sink, pair, label)
                excess[source] -= moved
            if room[sink] == 0 and (label == 0 or links[heads[sink], STAMP] >= label):
                raise_label(sinks, labels, sink, label + 1)
        if sink == NONE or excess[source] == 0:
            front = front + 1 if front + 1 < len(queue) else 0
            waiting -= 1


@numba.njit(cache=True)
def count_steps(
    flow: Flow, side: int, own: Tree, other: Tree, reach: Reach, own_steps: Indices, other_steps: Indices
) -> None:
    """Breadth-first search from the points of one side that have spare mass: to all within reach, then along pairs.

    The steps are the pairs passed on the way to each point, or UNREACHED. From the sinks, they are the exact labels.
    """
    leaves = own.capacity >> LANE_BITS
    groups, fronts = np.zeros((2, leaves), dtype=np.int64), np.empty((2, leaves), dtype=np.int64)
    alive, found = np.empty(other.blocks, dtype=np.int64), np.empty(len(other.points), dtype=np.int64)
    box, pending = np.empty((2, own.points.shape[1])), np.empty(LANES, dtype=np.int64)
    own_steps[:], other_steps[:] = UNREACHED, UNREACHED
    fill(other, alive)
    _count_steps(flow, side, own, other, reach, own_steps, other_steps, groups, fronts, alive, found, box, pending)


@inlined
def _enlist(point: int, groups: Ints, front: Ints, size: int) -> int:
    """Add a point to the search's front, which is a list of blocks, each with a set of lanes."""
    block = point >> LANE_BITS
    if groups[block] == 0:
        front[size] = block
        size += 1
    groups[block] |= 1 << (point & (LANES - 1))
    return size


@kernel
def _count_steps(
    flow: Flow, side: int, own: Tree, other: Tree, reach: Reach, own_steps: Indices, other_steps: Indices,
    groups: Ints, fronts: Ints, alive: Ints, found: Ints, box: Floats, pending: Ints,
) -> None:  # fmt: skip
    spare, first = flow.spare[side], flow.first[1 - side]
    steps = size = 0
    for point in range(len(spare)):
        if spare[point]:
            own_steps[point] = 0
            size = _enlist(point, groups[0], fronts[0], size)
    while size:
        now, later, previous_size, size = steps & 1, ~steps & 1, size, 0
        for place in range(previous_size):
            block = fronts[now, place]
            group, groups[now, block] = groups[now, block], 0
            for index in range(
                take_neighbours(other, alive, own.points, block << LANE_BITS, group, reach, box, pending, found)
            ):
                other_steps[found[index]] = steps
                pair = first[found[index]]
                while pair != NONE:
                    partner, pair = flow.links[pair, side], flow.links[pair, NEXT + 1 - side]
                    if own_steps[partner] == UNREACHED:
                        own_steps[partner] = steps + 1
                        size = _enlist(partner, groups[later], fronts[later], size)
        steps += 1
