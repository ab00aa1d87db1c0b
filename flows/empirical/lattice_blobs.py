"""Part of a cubic lattice, with a blob of mass at each point.

The blob is the quadratic B-spline φ. Pairing two lattice points moves a blob rigidly, so a lattice pairing is a true
pairing between the densities sᵢ = Σ (paired mass at x) φ(· − x), wherever the lattice happens to lie. What sᵢ takes
beyond fᵢ is charged to the bound, and what it leaves is paired in place.
"""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.densities.classes import Classes
from flows.empirical.lattice_survey import Survey, cautious_sum, class_densities


@dataclass(frozen=True, eq=False)
class Lattice:
    spacing: float
    indices: Ints  # (n, d)
    points: Floats  # (n, d)
    inner: Mask  # the points that may carry mass; the others are the layer into which their blobs reach
    neighbours: Ints  # (n + 1, d, 3): along each axis the point before, itself and the point after; n if missing

    @staticmethod
    def over(survey: Survey, cells: Mask, spacing: float) -> "Lattice":
        """The points of a lattice that lie in the given cells of a survey."""
        d, ratio = cells.ndim, survey.side / spacing
        sizes = np.ceil(np.array(cells.shape) * ratio).astype(np.int64) + 5
        strides = np.append(np.cumprod(sizes[:0:-1])[::-1], 1)
        places = np.argwhere(cells)
        inner = np.zeros(len(places), dtype=np.int64)
        for axis in range(d):
            start, stop = (np.ceil((places[:, axis] + end) * ratio - 0.5).astype(np.int64) + 2 for end in (0, 1))
            owner = np.repeat(np.arange(len(places)), stop - start)
            along = np.arange(len(owner)) + (stop - np.cumsum(stop - start))[owner]
            places, inner = places[owner], inner[owner] + strides[axis] * along
        keys = inner = np.sort(inner)
        for stride in strides:
            keys = np.sort(np.concatenate([keys - stride, keys, keys + stride]), kind="stable")
            keys = keys[np.diff(keys, prepend=-1) > 0]
        is_inner = np.zeros(len(keys), dtype=bool)
        is_inner[np.searchsorted(keys, inner)] = True
        indices = np.column_stack(np.unravel_index(keys, tuple(sizes)))
        return Lattice(spacing, indices, survey.low + spacing * (indices - 1.5), is_inner, _neighbours(keys, strides))

    def adjacent(self, values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The values at the points before and after each point; zero where there is none."""
        padded = np.append(values, values.dtype.type(0))
        return padded[self.neighbours[:-1, axis, 0]], padded[self.neighbours[:-1, axis, 2]]

    def edge_of(self, chosen: Mask) -> Mask:
        """The chosen points that have a neighbour which is not."""
        sides = [side for axis in range(self.indices.shape[1]) for side in self.adjacent(chosen, axis)]
        return chosen & ~np.logical_and.reduce(sides)

    def blob_heights(self, density: Floats) -> Floats:
        """c ≥ 0 such that Σ c φ is the density to third order where it is smooth: c = f − h²Δf/8."""
        for axis in range(self.indices.shape[1]):
            before, after = self.adjacent(density, axis)
            density = 1.25 * density - (before + after) / 8
        return np.maximum(density, 0) * self.inner

    def overhanging(self, density: Floats) -> Mask:
        """The points whose blobs reach over a steep drop of the density."""
        lowest = density
        for axis in range(self.indices.shape[1]):
            lowest = np.minimum(lowest, np.minimum(*self.adjacent(lowest, axis)))
        return lowest < 0.1 * density

    def gain(self, classes: Classes, paired: Floats) -> float:
        """A lower estimate of min L_ε − min L₀, from the heights (2, n) of the blobs that were paired.

        With rᵢ = fᵢ − sᵢ:  min L_ε ≥ ∫ (s₀ + s₁)/2 − (r₀)₋ − (r₁)₋ + min((r₀)₊, (r₁)₊).
        """
        heights = np.concatenate([paired.T, np.zeros((1, 2))])

        def surplus(shifts: Floats) -> Floats:
            f = class_densities(classes, self.points + self.spacing * shifts)
            return _surplus(f, heights, self.neighbours, shifts)

        count, d = self.points.shape
        return self.spacing**d * cautious_sum(surplus, count, d)


def roundest_ball(dimension: int, largest: float) -> int:
    """A squared radius, not far below largest², for which the hull of the ball's lattice points has the most width."""
    top = int(largest**2)
    if largest**dimension > 12_000:  # all are round
        return top
    points = np.indices((int(largest) + 1,) * dimension).reshape(dimension, -1).T
    squares = (points**2).sum(axis=1)
    order = np.argsort(squares)[: np.count_nonzero(squares <= top)]
    directions = np.abs(np.random.default_rng(0).normal(size=(dimension, 400)))
    # The support function of the first k points, averaged over the directions.
    widths = np.maximum.accumulate(points[order] @ (directions / np.linalg.norm(directions, axis=0))).mean(axis=1)
    squares = squares[order]
    return int(squares[np.argmax(np.where(squares >= 0.6 * squares[-1], widths / np.sqrt(np.maximum(squares, 1)), 0))])


@compiled()
def _neighbours(keys: Ints, strides: Ints) -> Ints:
    result = np.full((len(keys) + 1, len(strides), 3), len(keys))
    for axis, stride in enumerate(strides):
        after = 0
        for point, key in enumerate(keys):
            while after < len(keys) - 1 and keys[after] < key + stride:
                after += 1
            result[point, axis, 1] = point
            if keys[after] == key + stride:
                result[point, axis, 2], result[after, axis, 0] = after, point
    return result


@compiled()
def _surplus(f: Floats, heights: Floats, neighbours: Ints, shifts: Floats) -> Floats:
    """The integrand of `Lattice.gain` less min(f₀, f₁), at a shift from each point."""
    count, d = shifts.shape
    result, weights = np.empty(count), np.ones((3, 3))
    for point in range(count):
        for axis in range(d):
            t = shifts[point, axis]
            weights[axis, 0], weights[axis, 1], weights[axis, 2] = (0.5 - t) ** 2 / 2, 0.75 - t * t, (0.5 + t) ** 2 / 2
        s0 = s1 = 0.0
        for i in range(3):
            for j in range(3):
                column = neighbours[neighbours[point, 0, i], 1, j]
                for k in range(3 if d == 3 else 1):
                    blob = neighbours[column, 2, k] if d == 3 else column
                    weight = weights[0, i] * weights[1, j] * weights[2, k]
                    s0, s1 = s0 + weight * heights[blob, 0], s1 + weight * heights[blob, 1]
        r0, r1 = f[0, point] - s0, f[1, point] - s1
        in_place = max(min(r0, r1), 0.0) - min(f[0, point], f[1, point])
        result[point] = (s0 + s1) / 2 + min(r0, 0.0) + min(r1, 0.0) + in_place
    return result
