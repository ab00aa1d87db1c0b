"""Sets as level functions on a grid that follows their boundaries, and the sets that mix two of them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.errors import TooFineError
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import Grid, diameters, regions
from flows.geometry.locator import encloses, nearest

MOST_CELLS = 2_000_000


def grid_around(boundaries: Sequence[Boundary], spacings: Sequence[Floats]) -> Grid:
    """A grid whose cells on each boundary have the diameters given at its nodes."""

    def too_coarse(grid: Grid, cells: Ints) -> Mask:
        corners = grid.points[cells]
        centres, size = sum(corners.transpose(1, 0, 2)) / cells.shape[1], diameters(corners)
        marked = np.zeros(len(cells), dtype=bool)
        for boundary, spacing in zip(boundaries, spacings, strict=True):
            feet = nearest(boundary, centres, within=0.65 * size)
            marked |= np.isfinite(feet.distances) & (size > feet.least(spacing))
        return marked

    # Bisection keeps the shape of cells, so in a long box they must start as cubes, as far as their number allows.
    box = boundaries[0].box
    sides = np.ptp(box, axis=1)
    side = max(min(sides.max() / 7, sides.min() / 2), (sides.prod() / 20_000) ** (1 / len(sides)))
    grid = Grid.coarse(box, round(sides.max() / side)).refined(too_coarse, MOST_CELLS)
    if len(grid.cells) > MOST_CELLS:
        raise TooFineError(f"a change of topology needs a grid of more than {MOST_CELLS:,} cells")
    return grid


def level_of(boundary: Boundary, grid: Grid) -> Floats:
    """The signed distance, cut off at the size of each node's own cells, beyond which it does not shape the contour."""
    near = _node_sizes(grid)
    distances = np.minimum(nearest(boundary, grid.points, within=near).distances, near)
    return np.where(encloses(boundary, grid.points), distances, -distances)


def zero_level(grid: Grid, level: Floats) -> Boundary:
    return contour(grid.points, grid.cells, level, grid.box, bool(level[grid.highest_corner] > 0))


def hybrids(own: Boundary, other: Boundary, counts: Callable[[Floats], Mask]) -> list[Boundary]:
    """For each separate place where two sets differ, `own` with that place as in `other`; none if there is only one.

    Only the points that `counts` accepts make a place. Both boundaries are quadratic and not empty.
    """
    pair = (own, other)
    try:
        grid = grid_around(pair, [1.5 * boundary.node_means(boundary.cell_sizes) for boundary in pair])
    except TooFineError:
        return []
    first, second = (level_of(boundary, grid) for boundary in pair)
    differs = ((first > 0) != (second > 0)) & counts(grid.points)
    place = regions(grid.cells, differs)
    wide = np.unique(place[differs & (np.abs(first - second) > _node_sizes(grid) / 2)])
    if len(wide) < 2:
        return []
    # Every node goes with the nearest place, so the seams lie where the sets agree.
    seeds = np.flatnonzero(np.isin(place, wide))
    place = place[seeds[KDTree(grid.points[seeds]).query(grid.points)[1]]]
    return [zero_level(grid, np.where(place == chosen, second, first)) for chosen in wide]


def _node_sizes(grid: Grid) -> Floats:
    sizes, own = np.zeros(len(grid.points)), diameters(grid.points[grid.cells])
    for corner in grid.cells.T:
        np.maximum.at(sizes, corner, own)
    return sizes
