"""The boundary midway between two sets of points."""

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import Grid, diameters

_MOST_CELLS = 600_000


def midway_boundary(grid: Grid, seeds: list[Floats], epsilon: float, size: float) -> Boundary:
    """The boundary of the points nearer to `seeds[1]` than to `seeds[0]`.

    Its cells are about `size` across where both sets are ε away, and grow where they are further.
    """
    if min(map(len, seeds)) == 0:
        return Boundary.empty(grid.box, len(seeds[1]) > 0)
    trees = [KDTree(points, balanced_tree=False) for points in seeds]
    distances = np.empty((2, 0))

    def measured(grid: Grid) -> Floats:
        nonlocal distances
        new = grid.points[distances.shape[1] :]
        distances = np.concatenate([distances, [tree.query(new)[0] for tree in trees]], axis=1)
        return distances

    def too_coarse(grid: Grid, cells: Ints) -> Mask:
        first, second = measured(grid)
        inside, further = (first > second)[cells], np.maximum(first, second)[cells].min(axis=1)
        across = diameters(grid.points[cells])
        crossed = inside.any(axis=1) & ~inside.all(axis=1)
        # A cell that is small beside 2ε cannot hide a component, since every seed has an ε-ball to itself.
        may_hide = (further < 2 * epsilon + across / 2) & (across > 2 * epsilon)
        return (crossed | may_hide) & (across > size + np.maximum(further - 2 * epsilon, 0) / 2)

    grid = grid.refined(too_coarse, _MOST_CELLS)
    first, second = measured(grid)
    level = first - second
    return contour(grid.points, grid.cells, level, grid.box, bool(level[grid.highest_corner] > 0))
