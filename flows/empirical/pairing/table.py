"""Which pairs are within reach, one bit for each, from blocked matrix products: for dimensions where boxes fail."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats
from flows.compiling import compiled
from flows.empirical.pairing.lanes import LANE_BITS, LANES
from flows.empirical.pairing.reach import MAXIMUM_NORM, Reach, is_tie
from flows.empirical.pairing.tree import Tree, tree_size

type Bits = NDArray[np.uint16]
type Counts = NDArray[np.uint8]

MOST_BYTES = 2**31  # of one pair of tables, and of the counts from which they are made
_BLOCK = 1024
_SINGLE_ROUNDOFF = 2.0**-24


def table_bytes(sources: int, sinks: int) -> int:
    return 2 * (sources * tree_size(sinks)[1] + sinks * tree_size(sources)[1])


def tabulated_trees(sources: Floats, sinks: Floats, reaches: list[Reach]) -> Iterator[tuple[Tree, Tree]]:
    """The trees of both classes for each of the increasing reaches. Each pair of trees replaces the one before."""
    no_sides = np.empty((0, 0, LANES))
    first, second = (
        Tree(own, *tree_size(len(own)), no_sides, np.empty((len(other), tree_size(len(own))[1]), dtype=np.uint16))
        for own, other in ((sources, sinks), (sinks, sources))
    )
    # One pass of products counts the reaches that hold each pair, with one table for each binary digit of the count.
    together = 2 ** min(MOST_BYTES // table_bytes(len(sources), len(sinks)), 8) - 1
    for start in range(0, len(reaches), together):
        batch = reaches[start : start + together]
        digits = [np.zeros((len(batch).bit_length(), *tree.table.shape), dtype=np.uint16) for tree in (first, second)]
        for row, column, counts in _counts(sources, sinks, batch):
            _store(digits[0], column, row, np.ascontiguousarray(counts.T))
            _store(digits[1], row, column, counts)
        for least in range(len(batch), 0, -1):
            for tree, own in zip((first, second), digits, strict=True):
                # count ≥ least, digit by digit from the lowest
                tree.table.fill(2**LANES - 1)
                for place, digit in enumerate(own):
                    (np.bitwise_and if least >> place & 1 else np.bitwise_or)(tree.table, digit, out=tree.table)
                _mark_boxes(tree.table, tree.capacity)
            yield first, second


def _store(digits: Bits, row: int, column: int, counts: Counts) -> None:
    for place, digit in enumerate(digits):
        packed = np.packbits(counts & (1 << place), axis=1, bitorder="little")
        digit.view(np.uint8)[row : row + len(packed), column // 8 : column // 8 + packed.shape[1]] = packed


def _counts(sources: Floats, sinks: Floats, reaches: list[Reach]) -> Iterator[tuple[int, int, Counts]]:
    """Block by block: the first source, the first sink, and how many of the reaches hold each pair."""
    d, widest = sources.shape[1], reaches[-1]
    # Single precision, about a centre that outliers do not move. It only sorts out the clear cases.
    centre = np.median(sources[:: 1 + len(sources) // 64], axis=0)
    scale = max(max(points.max() - centre.min(), centre.max() - points.min()) for points in (sources, sinks)) or 1.0
    rough = [_rough(points, centre, scale) for points in (sources, sinks)]
    squares = [np.einsum("ij,ij->i", points, points, dtype=np.float64) for points in rough]
    # ‖Δ‖₂² ≤ ‖Δ‖₁² and ‖Δ‖₂² ≤ d‖Δ‖∞²
    length = np.sqrt(widest.possibly) if widest.norm == 2 else widest.possibly
    with np.errstate(over="ignore"):
        beyond = float(np.square(length / scale)) * (d if widest.norm == MAXIMUM_NORM else 1) * (1 + 1e-9)
    limits = np.array([reach[1:5] for reach in reaches])
    residues = np.array([reach.residue for reach in reaches])
    for row in range(0, len(sources), _BLOCK):
        for column in range(0, len(sinks), _BLOCK):
            products = rough[0][row : row + _BLOCK] @ rough[1][column : column + _BLOCK].T
            counts = np.zeros(products.shape, dtype=np.uint8)
            _count_block(
                products, row, column, (squares[0], squares[1]), scale**2, beyond,
                (sources, sinks), widest.norm, limits, residues, counts,
            )  # fmt: skip
            yield row, column, counts


@compiled()
def _rough(points: Floats, centre: Floats, scale: float) -> NDArray[np.float32]:
    result = np.empty(points.shape, dtype=np.float32)
    for row in range(len(points)):
        for axis in range(len(centre)):
            result[row, axis] = (points[row, axis] - centre[axis]) / scale
    return result


@compiled(_nrt=False, fastmath={"reassoc", "nnan", "nsz"})
def _gap(first: Floats, second: Floats, norm: int, enough: float) -> float:
    """Σ|Δ|, ΣΔ² or max|Δ|; or any value above `enough`, if it is."""
    gap = 0.0
    if norm == MAXIMUM_NORM:
        for axis in range(len(first)):
            gap = max(gap, abs(first[axis] - second[axis]))
            if gap > enough:
                break
    elif norm == 1:
        for axis in range(len(first)):
            gap += abs(first[axis] - second[axis])
    else:
        for axis in range(len(first)):
            gap += (first[axis] - second[axis]) ** 2
    return gap


@compiled(_nrt=False)
def _count_block(
    products: NDArray[np.float32], row: int, column: int, squares: tuple[Floats, Floats], unit: float, beyond: float,
    points: tuple[Floats, Floats], norm: int, limits: Floats, residues: NDArray[np.int64], counts: Counts,
) -> None:  # fmt: skip
    # |error of ‖x‖² + ‖y‖² − 2x·y| ≤ (d + 8) u (‖x‖² + ‖y‖²), and a little more for underflow
    share = np.expm1((points[0].shape[1] + 8) * _SINGLE_ROUNDOFF)
    for source in range(row, row + products.shape[0]):
        line, own, others = products[source - row], squares[0][source], squares[1][column:]
        for offset in range(len(line)):
            square, error = own + others[offset] - 2.0 * line[offset], share * (own + others[offset]) + 1e-30
            if square - error > beyond:
                continue
            sink = column + offset
            low, high = ((square - error) * unit, (square + error) * unit) if norm == 2 else (0.0, np.inf)
            level = 0
            for reach in range(len(limits)):
                level += low > limits[reach, 1]
            if level < len(limits) and high > limits[level, 0]:
                first, second = points[0][source], points[1][sink]
                gap = _gap(first, second, norm, limits[-1, 1])
                while level < len(limits) and gap > limits[level, 0]:
                    surely, possibly, limit, roundoff = (
                        limits[level, 0],
                        limits[level, 1],
                        limits[level, 2],
                        limits[level, 3],
                    )
                    if gap <= possibly and is_tie(
                        first, second, Reach(norm, surely, possibly, limit, roundoff, residues[level])
                    ):
                        break
                    level += 1
            counts[source - row, offset] = len(limits) - level


@compiled()
def _mark_boxes(table: Bits, capacity: int) -> None:
    for row in range(len(table)):
        for start in range(0, table.shape[1] - 1, LANES):
            lanes = 0
            for lane in range(min(LANES, table.shape[1] - 1 - start)):
                lanes |= (table[row, start + lane] != 0) << lane
            table[row, (capacity + start) >> LANE_BITS] = lanes
