"""Sets as level functions on a grid that follows their boundaries."""

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.errors import TooFineError
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import Grid, diameters
from flows.geometry.locator import encloses, nearest

MOST_CELLS = 2_000_000


def grid_around(boundary: Boundary, spacing: Floats) -> Grid:
    """A grid whose cells on the boundary have the diameters given at its nodes."""

    def too_coarse(grid: Grid, cells: Ints) -> Mask:
        corners = grid.points[cells]
        centres, size = sum(corners.transpose(1, 0, 2)) / cells.shape[1], diameters(corners)
        feet = nearest(boundary, centres, within=0.65 * size)
        return np.isfinite(feet.distances) & (size > feet.least(spacing))

    # Bisection keeps the shape of cells, so in a long box they must start as cubes, as far as their number allows.
    box = boundary.box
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


def _node_sizes(grid: Grid) -> Floats:
    sizes, own = np.zeros(len(grid.points)), diameters(grid.points[grid.cells])
    for corner in grid.cells.T:
        np.maximum.at(sizes, corner, own)
    return sizes
