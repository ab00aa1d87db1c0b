"""What "within 2ε" means for numbers that were typed in decimal and are stored in binary.

Coordinates with few enough digits become integers, and every comparison is exact. Others, such as pixel values
divided by 255, count as tied if they are within their own rounding error of it.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled

MAXIMUM_NORM = 0  # the code of the ∞-norm in compiled functions
_ROUNDOFF = 2.0**-53
_LARGEST_INTEGER = 10.0**15  # decimals of 15 digits survive the trip through a double
_MOST_DECIMALS = 22  # 10²² is the last exact power of ten
_MOST_SLACK = 1e-4  # as a share of the distance, however coarse the floating-point numbers are


class Reach(NamedTuple):
    """Limits on the gap between two points: Σ|Δ|, ΣΔ² or max|Δ|, as computed in floating point."""

    norm: int
    surely: float  # gaps up to this are within reach
    possibly: float  # gaps above this are not; `is_tie` decides in between
    limit: float
    roundoff: float  # the relative error of a coordinate; 0 for integers
    residue: int  # for integers, the exact limit modulo 2⁶⁴


@dataclass(frozen=True)
class Ruler:
    """How the working coordinates of a point set relate to distances in the user's units."""

    norm: int
    dimension: int
    decimals: int | None  # working coordinates are integers in units of 10^−decimals; None if they are the user's
    roundoff: float
    largest: float  # of the working coordinates, in size

    def reach(self, epsilon: float) -> Reach:
        power = 2 if self.norm == 2 else 1
        summation = 2 * (self.dimension + 4) * _ROUNDOFF
        if self.decimals is None and epsilon == 0:  # the square of a tiny difference is 0 too
            return Reach(self.norm, -1.0, 0.0, 0.0, self.roundoff, 0)
        if self.decimals is None:
            distance = 2 * epsilon
            slack = min(2 * self.roundoff * self.largest * self.dimension, _MOST_SLACK * distance)
            limit = distance**power * (1 + summation)
            return Reach(self.norm, limit, (distance + slack) ** power * (1 + summation), limit, self.roundoff, 0)
        typed = f"{epsilon:.15g}"
        # An ε with more digits was computed, and may have been rounded down from a tie.
        budget = Fraction(typed) if float(typed) == epsilon else Fraction(epsilon) * (1 + Fraction(1, 2**50))
        exact = math.floor(min(2 * budget * 10**self.decimals, 2 * self.dimension * Fraction(self.largest)) ** power)
        margin = 0.0 if exact < 2**53 else summation
        residue = (exact + 2**63) % 2**64 - 2**63
        return Reach(self.norm, exact * (1 - margin), exact * (1 + margin), float(exact), 0.0, residue)


def working_coordinates(points: np.ndarray, norm: float) -> tuple[Floats, Ruler]:
    """The points as the solver compares them, and their ruler. `norm` is 1, 2 or inf."""
    code, d = MAXIMUM_NORM if math.isinf(norm) else int(norm), points.shape[1]
    values = np.ascontiguousarray(points, dtype=np.float64)
    single = points.dtype == np.float32 or _was_single(values)
    decimals = _decimals(values, single)
    if decimals.max() <= _MOST_DECIMALS:
        integers = values * 10.0**decimals
        np.rint(integers, out=integers)
        integers -= integers.min(axis=0)
        integers *= 10.0 ** (decimals.max() - decimals)
        largest = float(integers.max())
        if largest < _LARGEST_INTEGER:
            return integers, Ruler(code, d, int(decimals.max()), 0.0, largest)
    largest = max(float(values.max()), -float(values.min()))
    return values, Ruler(code, d, None, 2.0**-23 if single else 2 * _ROUNDOFF, largest)


@compiled()
def _was_single(points: Floats) -> bool:
    """Whether these are widened single-precision numbers: all fit that format, and some have a long tail of digits."""
    has_tail = False
    for value in points.ravel():
        if np.float32(value) != value:
            return False
        if not has_tail and value != np.rint(value):
            nine_digits = value * 10.0 ** (8 - np.floor(np.log10(abs(value))))
            has_tail = nine_digits != np.rint(nine_digits)
    return has_tail


@compiled()
def _decimals(points: Floats, single: bool) -> Ints:
    """The number of decimals that each column needs; more than _MOST_DECIMALS in some if there are too many digits."""
    d = points.shape[1]
    decimals, scales, sizes = np.zeros(d, dtype=np.int64), np.ones(d), np.zeros(d)
    for row in range(len(points)):
        for axis in range(d):
            value = points[row, axis]
            sizes[axis] = max(sizes[axis], abs(value))
            while decimals[axis] <= _MOST_DECIMALS:
                nearest = np.rint(value * scales[axis]) / scales[axis]
                if (np.float64(np.float32(nearest)) if single else nearest) == value:
                    break
                decimals[axis] += 1
                scales[axis] *= 10
            if decimals[axis] > _MOST_DECIMALS or sizes[axis] * scales[axis] >= (
                2.0**23 if single else _LARGEST_INTEGER
            ):
                return decimals + _MOST_DECIMALS + 1
    return decimals


@compiled(_nrt=False)
def is_tie(first: Floats, second: Floats, reach: Reach) -> bool:
    """Whether two points are within reach, given that their gap is between `reach.surely` and `reach.possibly`."""
    if reach.roundoff == 0:
        # The gap is so close to the limit that their difference survives the wrap-around of 64-bit integers.
        surplus = np.uint64(0) - np.uint64(reach.residue)
        for axis in range(len(first)):
            step = np.uint64(abs(first[axis] - second[axis]))
            surplus += step * step if reach.norm == 2 else step
        return bool(np.int64(surplus) <= 0)
    gap = 0.0
    for axis in range(len(first)):
        if reach.limit == 0 and first[axis] != second[axis]:
            return False
        side = max(abs(first[axis] - second[axis]) - reach.roundoff * (abs(first[axis]) + abs(second[axis])), 0.0)
        gap = max(gap, side) if reach.norm == MAXIMUM_NORM else gap + (side * side if reach.norm == 2 else side)
    return gap <= reach.limit
