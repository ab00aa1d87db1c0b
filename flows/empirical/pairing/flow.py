"""Push–relabel from class 0 (sources) to class 1 (sinks).

A sink with room has label 0, and a full one at most 1 + the least label of the sources that fill it. A source's label
is at most that of every sink within its reach. So labels bound from below the number of pairs that must be broken up
to place more mass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.empirical.pairing.lanes import LANE_BITS, LANES
from flows.empirical.pairing.reach import Reach
from flows.empirical.pairing.search import (
    DEEPEST,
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

# The columns of `Flow.links`: a pair's two points, and the next pair of each. A sink's pairs are queued in the order
# of STAMP: the sink's label when the pair was last looked at.
SOURCE, SINK, NEXT_OF_SOURCE, NEXT_OF_SINK, STAMP = range(5)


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
                links[pair, NEXT_OF_SOURCE], newest[source] = twin, pair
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


@compiled()
def relabel(flow: Flow, trees: tuple[Tree, Tree], reach: Reach, floors: Indices, labels: Indices) -> None:
    """Make the labels of the sources and the sinks exact, or UNREACHED if no path leads to a sink with room.

    The search is breadth-first from those sinks: to all sources within reach, then along their pairs.
    """
    sources, sinks = trees
    leaves = sinks.capacity >> LANE_BITS
    groups, fronts = np.zeros((2, leaves), dtype=np.int64), np.empty((2, leaves), dtype=np.int64)
    alive, found = np.empty(sources.blocks, dtype=np.int64), np.empty(len(floors), dtype=np.int64)
    box, pending = np.empty((2, sinks.points.shape[1])), np.empty(DEEPEST, dtype=np.int64)
    floors[:], labels[:] = UNREACHED, UNREACHED
    fill(sources, alive)
    _spread(flow, trees, reach, floors, labels, groups, fronts, alive, found, box, pending)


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
def _spread(
    flow: Flow, trees: tuple[Tree, Tree], reach: Reach, floors: Indices, labels: Indices,
    groups: Ints, fronts: Ints, alive: Ints, found: Ints, box: Floats, pending: Ints,
) -> None:  # fmt: skip
    sources, sinks = trees
    label = size = 0
    for sink in range(len(labels)):
        if flow.spare[SINK][sink]:
            labels[sink] = 0
            size = _enlist(sink, groups[0], fronts[0], size)
    while size:
        now, later, previous_size, size = label & 1, ~label & 1, size, 0
        for place in range(previous_size):
            block = fronts[now, place]
            group, groups[now, block] = groups[now, block], 0
            count = take_neighbours(sources, alive, sinks.points, block << LANE_BITS, group, reach, box, pending, found)
            for source in found[:count]:
                floors[source] = label
                pair = flow.first[SOURCE][source]
                while pair != NONE:
                    sink, pair = flow.links[pair, SINK], flow.links[pair, NEXT_OF_SOURCE]
                    if labels[sink] == UNREACHED:
                        labels[sink] = label + 1
                        size = _enlist(sink, groups[later], fronts[later], size)
        label += 1
