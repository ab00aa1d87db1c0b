"""The boundary of a set that is constant on the blocks into which some trees cut a box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.auditing.wrapping import NotExactError
from flows.compiling import compiled
from flows.geometry.boundary import Boundary

MOST_BLOCKS = 5_000_000
MOST_FACETS = 2_000_000
# Thresholds nearer to a wall than this share of the side are those that bisection has pushed against it.
AT_WALL = 1e-12
SUM_ROUNDING = 1e-9
MIXED, UNKNOWN = -1, 2  # beside the labels 0 and 1 of a block


class Trees(NamedTuple):
    """Binary trees, with a row for each node. A point goes to the first child if its coordinate is at most the cut."""

    axes: Ints  # −1 at a leaf
    cuts: Floats
    children: Ints  # (nodes, 2)
    values: Floats  # of the leaves
    roots: Ints

    @staticmethod
    def single(axes: Ints, cuts: Floats, first: Ints, second: Ints, values: Floats) -> "Trees":
        children = np.column_stack([first, second]).astype(np.int64)
        return Trees(axes.astype(np.int64), cuts, children, values.astype(float), np.zeros(1, dtype=np.int64))

    @staticmethod
    def joined(groups: list["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(group.axes) for group in groups[:-1])])
        moved = [g._replace(children=g.children + s, roots=g.roots + s) for g, s in zip(groups, starts, strict=True)]
        return Trees(*map(np.concatenate, zip(*moved, strict=True)))


def block_boundary(
    trees: Trees, labels: Callable[[Floats], Mask], box: Floats, known: tuple[Floats, Mask] | None
) -> Boundary:
    """The faces between blocks of different labels.

    If the label grows with the sum of the trees' values, some `known` points and their labels bracket the sum at
    which it changes, and a block whose sums lie outside that bracket is cut no further.
    """
    low, high = -np.inf, np.inf
    if known is not None:
        sums = _sums(trees, np.ascontiguousarray(known[0]))
        low, high = sums[~known[1]].max(initial=low), sums[known[1]].min(initial=high)
    rounding = SUM_ROUNDING * np.abs(trees.values).max()
    if known is None or low > high + rounding:
        low, high, trees = -np.inf, np.inf, trees._replace(values=np.arange(len(trees.values), dtype=float))
    # From here on, a coordinate is the number of a plane.
    planes, numbers = [], np.zeros(len(trees.cuts))
    for axis, (start, end) in enumerate(box):
        cuts, margin = trees.cuts[trees.axes == axis], AT_WALL * (end - start)
        cuts = np.where(cuts < start + margin, start, np.where(cuts > end - margin, end, cuts))
        planes.append(np.unique(np.r_[start, cuts, end]))
        numbers[trees.axes == axis] = np.searchsorted(planes[-1], cuts)
    shape = np.array([len(plane) for plane in planes])

    def placed(nodes: Ints) -> Floats:
        return np.column_stack([plane[index] for plane, index in zip(planes, nodes.T, strict=True)])

    blocks, children, states = _divided(trees._replace(cuts=numbers), shape, low - rounding, high + rounding)
    if len(blocks) == 0:
        raise NotExactError(f"the trees cut more than {MOST_BLOCKS:,} blocks")
    asked = blocks[states == UNKNOWN]
    states[states == UNKNOWN] = labels((placed(asked[:, 0]) + placed(asked[:, 1])) / 2)
    below, above, normals = _neighbours(blocks, children, states).T
    faces = np.stack(
        [np.maximum(blocks[below, 0], blocks[above, 0]), np.minimum(blocks[below, 1], blocks[above, 1])], 1
    )
    nodes, cells = _meshed(*_merged(faces.astype(np.int64), normals, states[below] == 1), shape)
    if len(cells) > MOST_FACETS:
        raise NotExactError(f"the trees' boundary has more than {MOST_FACETS:,} facets")
    highest = (states != MIXED) & (blocks[:, 1] == shape - 1).all(axis=1)
    return Boundary((placed(nodes[:, 0]) + placed(nodes[:, 1])) / 2, cells, box, bool(states[highest][0]))


@compiled()
def _sums(trees: Trees, points: Floats) -> Floats:
    sums = np.zeros(len(points))
    for root in trees.roots:
        for row in range(len(points)):
            node = root
            while trees.axes[node] >= 0:
                node = trees.children[node, int(points[row, trees.axes[node]] > trees.cuts[node])]
            sums[row] += trees.values[node]
    return sums


@compiled(_nrt=False, forceinline=True)
def _reach(trees: Trees, root: int, blocks: Ints, block: int, stack: Ints) -> tuple[int, float, float]:
    """A tree's first node that cuts a block, and its least and greatest value there."""
    first, least, most, top = -1, np.inf, -np.inf, 1
    stack[0] = root
    while top:
        top -= 1
        node = stack[top]
        while trees.axes[node] >= 0:
            axis = trees.axes[node]
            has_low, has_high = blocks[block, 0, axis] < trees.cuts[node], trees.cuts[node] < blocks[block, 1, axis]
            if has_low and has_high:
                first = node if first < 0 else first
                stack[top] = trees.children[node, 1]
                top += 1
            node = trees.children[node, 0 if has_low else 1]
        least, most = min(least, trees.values[node]), max(most, trees.values[node])
    return first, least, most


@compiled()
def _divided(trees: Trees, shape: Ints, low: float, high: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A k-d tree of blocks (n, 2, d), the first of each one's two children, and their states; empty past the limit."""
    blocks = np.empty((2 * MOST_BLOCKS, 2, len(shape)), dtype=np.int32)
    children, states = np.empty(len(blocks), dtype=np.int32), np.empty(len(blocks), dtype=np.int8)
    for axis in range(len(shape)):
        blocks[0, 0, axis], blocks[0, 1, axis] = 0, shape[axis] - 1
    # With each block go the trees that may vary in it, and the sum of the others.
    pending, count, stack = [(0, trees.roots, 0.0)], 1, np.empty(len(trees.axes), dtype=np.int64)
    while pending:
        block, roots, settled = pending.pop()
        varying, kept, least, most, best, merit = np.empty_like(roots), 0, 0.0, 0.0, -1, -1.0
        for root in roots:
            node, own_least, own_most = _reach(trees, root, blocks, block, stack)
            if own_least == own_most:
                settled += own_least
                continue
            varying[kept], kept, least, most = node, kept + 1, least + own_least, most + own_most
            start, end = blocks[block, 0, trees.axes[node]], blocks[block, 1, trees.axes[node]]
            # A cut is good if its tree matters much, and if it parts the other planes evenly.
            own = (own_most - own_least) * min(trees.cuts[node] - start, end - trees.cuts[node])
            if own > merit:
                best, merit = node, own
        states[block] = 0 if settled + most < low else 1 if settled + least > high else MIXED if kept else UNKNOWN
        if states[block] != MIXED:
            continue
        if count + 2 > len(blocks):
            return blocks[:0], children[:0], states[:0]
        children[block] = count
        for side in range(2):
            for axis in range(len(shape)):
                blocks[count, 0, axis], blocks[count, 1, axis] = blocks[block, 0, axis], blocks[block, 1, axis]
            blocks[count, 1 - side, trees.axes[best]] = int(trees.cuts[best])
            pending.append((count, varying[:kept], settled))
            count += 1
    return blocks[:count], children[:count], states[:count]


@compiled()
def _neighbours(blocks: Ints, children: Ints, states: Ints) -> Ints:
    """Rows (lower block, upper block, axis) for blocks of different labels that share a face. Joins equal siblings."""
    pairs, found = [(0, 0, 0)][:0], [(0, 0, 0)]
    for block in range(len(blocks) - 1, -1, -1):
        if states[block] != MIXED:
            continue
        first = children[block] + 0  # widened to 64 bits
        if states[first] == states[first + 1]:
            states[block] = states[first]
        for axis in range(blocks.shape[2]):
            if blocks[first, 1, axis] == blocks[first + 1, 0, axis]:
                pairs.append((first, first + 1, axis))
        while pairs:
            below, above, normal = pairs.pop()
            meet = blocks[below, 1, normal] == blocks[above, 0, normal]
            for axis in range(blocks.shape[2]):
                start = max(blocks[below, 0, axis], blocks[above, 0, axis])
                meet &= axis == normal or start < min(blocks[below, 1, axis], blocks[above, 1, axis])
            if not meet:
                continue
            for side in range(2):
                if states[below] == MIXED:
                    pairs.append((children[below] + side, above, normal))
                elif states[above] == MIXED:
                    pairs.append((below, children[above] + side, normal))
            if min(states[below], states[above]) == 0 and states[below] != states[above]:
                found.append((below, above, normal))
    return np.array(found)[1:]


def _merged(faces: Ints, normals: Ints, upwards: Mask) -> tuple[Ints, Ints, Mask]:
    """Join the faces (n, 2, d) that continue each other. `upwards` tells that A lies below a face."""
    d = faces.shape[2]
    for axis in range(d if len(faces) else 0):
        others = np.column_stack([np.delete(faces, axis, axis=2).reshape(len(faces), -1), normals, upwards])
        order = np.lexsort([faces[:, 0, axis], *others.T])
        faces, others = faces[order], others[order]
        continues = (others[1:] == others[:-1]).all(axis=1) & (faces[1:, 0, axis] == faces[:-1, 1, axis])
        first, last = np.r_[True, ~continues], np.r_[~continues, True]
        faces = np.stack([faces[first, 0], faces[last, 1]], axis=1)
        normals, upwards = normals[order[first]], upwards[order[first]]
    return faces, normals, upwards


def _meshed(faces: Ints, normals: Ints, upwards: Mask, shape: Ints) -> tuple[Ints, Ints]:
    """Nodes (n, 2, d), each midway between two corners of blocks, and the oriented cells."""
    d = len(shape)
    # Which end of each axis, counted from the normal's, a face's corners take if it faces upwards.
    pattern = np.array({1: [[0]], 2: [[0, 0], [0, 1]], 3: [[0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1]]}[d])
    ends = pattern[:, (np.arange(d) - normals[:, None]) % d].transpose(1, 0, 2)
    corners = np.take_along_axis(faces, ends, axis=1)
    turned = upwards == ((d == 2) & (normals == 1))
    corners[turned] = corners[turned, ::-1]
    keys, loops = np.unique(np.ravel_multi_index(tuple(corners.reshape(-1, d).T), shape), return_inverse=True)
    nodes, loops = np.column_stack(np.unravel_index(keys, shape)), loops.reshape(-1, len(pattern))
    doubled = np.stack([nodes, nodes], axis=1)
    if d < 3:
        return doubled, loops if d == 2 else np.sort(loops, axis=0)
    # A rectangle with another's corner on a side becomes a fan around its centre, so that all cells meet edge to edge.
    starts, stops, owners = _split_sides(nodes, loops)
    is_plain = np.bincount(owners, minlength=len(faces)) == 4
    fans = np.column_stack([starts, stops, len(nodes) + np.cumsum(~is_plain)[owners] - 1])[~is_plain[owners]]
    halves = loops[is_plain][:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    return np.concatenate([doubled, faces[~is_plain]]), np.concatenate([halves, fans])


def _split_sides(nodes: Ints, loops: Ints) -> tuple[Ints, Ints, Ints]:
    """The rectangles' sides, cut at every node on them, as their starts, their ends and their rectangles."""
    starts, stops, pieces = loops.ravel(), np.roll(loops, -1, axis=1).ravel(), []
    for axis in range(3):
        # In this order, the nodes on a line along the axis follow each other.
        order = np.lexsort(np.roll(nodes, -axis, axis=1).T)
        ranks = np.argsort(order)
        sides = np.flatnonzero(nodes[starts, axis] != nodes[stops, axis])
        spans = ranks[stops[sides]] - ranks[starts[sides]]
        counts = np.abs(spans)
        sides, steps = sides.repeat(counts), np.sign(spans).repeat(counts)
        places = ranks[starts[sides]] + steps * (np.arange(len(sides)) - (np.cumsum(counts) - counts).repeat(counts))
        pieces.append([order[places], order[places + steps], sides // 4])
    first, second, owners = np.concatenate(pieces, axis=1)
    return first, second, owners
