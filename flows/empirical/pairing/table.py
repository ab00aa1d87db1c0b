"""Which pairs are within reach, one bit for each, from blocked matrix products: for dimensions where boxes fail."""

from collections.abc import Iterator

import numba
import numpy as np
from numpy.typing import NDArray

from flows.arrays import Floats
from flows.empirical.pairing.lanes import LANE_BITS, LANES
from flows.empirical.pairing.reach import MAXIMUM_NORM, Reach, is_tie
from flows.empirical.pairing.tree import Tree, tree_size

type Bits = NDArray[np.uint16]

MOST_BYTES = 2**31  # of the tables for one budget
_BYTES_A_PASS = 2**29  # budgets share one pass of products while their tables fit in this
_BLOCK = 1024
_SINGLE_ROUNDOFF = 2.0**-24


def table_bytes(sources: int, sinks: int) -> int:
    return 2 * (sources * tree_size(sinks)[1] + sinks * tree_size(sources)[1])


def tabulated_trees(sources: Floats, sinks: Floats, reaches: list[Reach]) -> Iterator[tuple[Tree, Tree]]:
    """The trees of both classes for each of the increasing reaches."""
    sizes = tree_size(len(sources)), tree_size(len(sinks))
    together = max(_BYTES_A_PASS // table_bytes(len(sources), len(sinks)), 1)
    no_sides = np.empty((0, 0, LANES))
    for start in range(0, len(reaches), together):
        batch = reaches[start : start + together]
        of_sources = np.zeros((len(batch), len(sinks), sizes[0][1]), dtype=np.uint16)
        of_sinks = np.zeros((len(batch), len(sources), sizes[1][1]), dtype=np.uint16)
        _mark_pairs(sources, sinks, batch, of_sources, of_sinks)
        for level in range(len(batch)):
            for tables, (capacity, _) in zip((of_sources, of_sinks), sizes, strict=True):
                if level:
                    tables[level] |= tables[level - 1]
                _mark_boxes(tables[level], capacity)
            yield (
                Tree(sources, *sizes[0], no_sides, of_sources[level]),
                Tree(sinks, *sizes[1], no_sides, of_sinks[level]),
            )


def _mark_pairs(sources: Floats, sinks: Floats, reaches: list[Reach], of_sources: Bits, of_sinks: Bits) -> None:
    """Set each pair's bits in the tables of the first reach that holds it."""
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
            _mark_block(
                products, row, column, (squares[0], squares[1]), scale**2, beyond,
                (sources, sinks), widest.norm, limits, residues, of_sources, of_sinks,
            )  # fmt: skip


@numba.njit(cache=True)
def _rough(points: Floats, centre: Floats, scale: float) -> NDArray[np.float32]:
    result = np.empty(points.shape, dtype=np.float32)
    for row in range(len(points)):
        for axis in range(len(centre)):
            result[row, axis] = (points[row, axis] - centre[axis]) / scale
    return result


@numba.njit(cache=True, _nrt=False, fastmath={"reassoc", "nnan", "nsz"})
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


@numba.njit(cache=True, _nrt=False)
def _mark_block(
    products: NDArray[np.float32], row: int, column: int, squares: tuple[Floats, Floats], unit: float, beyond: float,
    points: tuple[Floats, Floats], norm: int, limits: Floats, residues: NDArray[np.int64], of_sources: Bits,
    of_sinks: Bits,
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
            level = len(limits)
            while level and low <= limits[level - 1, 1]:
                level -= 1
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
            if level < len(limits):
                of_sinks[level, source, sink >> LANE_BITS] |= 1 << (sink & (LANES - 1))
                of_sources[level, sink, source >> LANE_BITS] |= 1 << (source & (LANES - 1))


@numba.njit(cache=True)
def _mark_boxes(table: Bits, capacity: int) -> None:
    for row in range(len(table)):
        for start in range(0, table.shape[1] - 1, LANES):
            lanes = 0
            for lane in range(min(LANES, table.shape[1] - 1 - start)):
                lanes |= (table[row, start + lane] != 0) << lane
            table[row, (capacity + start) >> LANE_BITS] = lanes
