"""A conforming simplicial grid of a box, refined by Maubach's bisection."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells keep their corners in the order that bisection needs, so half of them have negative volume."""

    points: Floats
    cells: Ints
    depths: Ints  # the number of bisections that made each cell
    box: Floats

    @staticmethod
    def uniform(box: Floats, counts: Ints) -> "Grid":
        """Kuhn's division of counts[0] × … boxes into d! simplices each."""
        axes = [np.linspace(low, high, count + 1) for (low, high), count in zip(box, counts, strict=True)]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(box))
        numbers = np.arange(len(points)).reshape(counts + 1)
        origins = numbers[(slice(-1),) * len(box)].ravel()
        paths = np.array([np.cumsum([0, *steps]) for steps in permutations(np.array(numbers.strides) // 8)])
        cells = (origins[:, None, None] + paths).reshape(-1, len(box) + 1)
        return Grid(points, cells, np.zeros(len(cells), dtype=np.int64), box)

    @staticmethod
    def coarse(box: Floats, along_longest: int) -> "Grid":
        """A uniform grid of near-cubes, with at least two along each side."""
        sides = np.ptp(box, axis=1)
        return Grid.uniform(box, np.maximum(np.round(along_longest * sides / sides.max()), 2).astype(np.int64))

    @property
    def highest_corner(self) -> int:
        return int(np.argmax((self.points == self.box[:, 1]).all(axis=1)))

    def bisected(self, marked: Mask) -> tuple["Grid", Mask]:
        """Split the marked cells, and as many others as conformity needs. Also tells which cells are new.

        Old points keep their numbers.
        """
        points, cells, depths = _bisect(self.points, self.cells, self.depths, marked)
        changed = np.ones(len(cells), dtype=bool)
        changed[: len(marked)] = depths[: len(marked)] != self.depths
        return Grid(points, cells, depths, self.box), changed

    def refined(self, too_coarse: Callable[["Grid", Ints], Mask], limit: int) -> "Grid":
        """Bisect until `too_coarse(grid, cells)` marks none of the new cells, or there are more than `limit`."""
        grid, new = self, np.ones(len(self.cells), dtype=bool)
        while len(grid.cells) <= limit:
            marked = np.zeros(len(grid.cells), dtype=bool)
            marked[new] = too_coarse(grid, grid.cells[new])
            if not marked.any():
                break
            grid, new = grid.bisected(marked)
        return grid


@compiled()
def diameters(corners: Floats) -> Floats:
    """The longest edge of each simplex (cells, corners, d)."""
    squares = np.zeros(len(corners))
    for cell in range(len(corners)):
        for i in range(corners.shape[1]):
            for j in range(i):
                square = 0.0
                for axis in range(corners.shape[2]):
                    square += (corners[cell, i, axis] - corners[cell, j, axis]) ** 2
                squares[cell] = max(squares[cell], square)
    return np.sqrt(squares)


@compiled()
def regions(cells: Ints, labels: Mask) -> Ints:
    """For each point, the first point that edges between equal labels join it to."""
    parents = np.arange(len(labels))
    for cell in cells:
        for i in range(len(cell)):
            for j in range(i):
                first, second = cell[i], cell[j]
                while labels[first] == labels[second] and parents[first] != parents[second]:
                    # Rem's union: climb from the higher parent, and hang it under the lower one.
                    if parents[first] < parents[second]:
                        first, second = second, first
                    parents[first], first = parents[second], parents[first]
    for point in range(len(labels)):
        parents[point] = parents[parents[point]]
    return parents


@compiled()
def _edge_key(first: int, second: int) -> int:
    return (min(first, second) << 32) + max(first, second)


@compiled()
def _bisect(points: Floats, cells: Ints, depths: Ints, marked: Mask) -> tuple[Floats, Ints, Ints]:
    d = points.shape[1]
    middles = {-1: -1}
    chosen = np.flatnonzero(marked)
    while len(chosen):
        point_count, cell_count = len(points), len(cells)
        points = np.concatenate((points, np.empty((len(chosen), d))))
        cells = np.concatenate((cells, np.empty((len(chosen), d + 1), dtype=np.int64)))
        depths = np.concatenate((depths, depths[chosen] + 1))
        touched = np.zeros(len(points), dtype=np.bool_)
        for offset in range(len(chosen)):
            cell = int(chosen[offset])
            # (x₀ … x_d) splits at the middle z of x₀x_k into (x₀ … x_{k−1}, z, …) and (x₁ … x_k, z, …).
            k = d - depths[cell] % d
            first, second = cells[cell, 0], cells[cell, k]
            middle = middles.setdefault(_edge_key(first, second), point_count)
            if middle == point_count:
                for axis in range(d):
                    points[middle, axis] = (points[first, axis] + points[second, axis]) / 2
                point_count += 1
            for corner in range(d + 1):
                touched[cells[cell, corner]] = True
                cells[cell_count + offset, corner] = cells[cell, corner + 1 if corner < k else corner]
            cells[cell, k] = cells[cell_count + offset, k] = middle
            depths[cell] += 1
        points = points[:point_count]
        hanging = np.zeros(len(cells), dtype=np.bool_)
        for cell in range(len(cells)):
            for i in range(d + 1):
                if touched[cells[cell, i]]:
                    for j in range(i):
                        if touched[cells[cell, j]] and _edge_key(cells[cell, i], cells[cell, j]) in middles:
                            hanging[cell] = True
        chosen = np.flatnonzero(hanging)
    return points, cells, depths
