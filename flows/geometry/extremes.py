"""The largest value of a function on a part of a boundary, between the nodes too."""

from collections.abc import Callable
from functools import cache

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary
from flows.geometry.element import CHILDREN, NODES, barycentric, shape_values

CELLS_A_ROUND = 32
MOST_ROUNDS = 24  # a maximum along a whole curve would keep more and more cells in the running

type Survey = Callable[[Floats], tuple[Floats, Mask]]
"""The function's values at points near the part, and which of the points belong to it."""


def largest(boundary: Boundary, survey: Survey, accuracy: float, share: float = 0.0) -> float:
    """Within `accuracy` plus `share` of itself, by halving the cells that may hold more; −inf if no node counts."""
    values, counts = survey(boundary.points)
    best = float(values[counts].max(initial=-np.inf))
    if boundary.dimension == 1 or not np.isfinite(best):
        return best
    weights, children = _halving(boundary.dimension - 1)
    cells, hopes = boundary.points[boundary.cells], _hopes(values[boundary.cells], counts[boundary.cells])
    for _ in range(MOST_ROUNDS):
        promising = np.flatnonzero(hopes > best + accuracy + share * abs(best))
        if not len(promising):
            break
        chosen, waiting = np.split(promising[np.argsort(-hopes[promising])], [CELLS_A_ROUND])
        points = weights @ cells[chosen]
        values, counts = survey(points.reshape(-1, boundary.dimension))
        values, counts = values.reshape(len(chosen), -1), counts.reshape(len(chosen), -1)
        best = float(values[counts].max(initial=best))
        cells = np.concatenate([cells[waiting], points[:, children].reshape(-1, *cells.shape[1:])])
        hopes = np.concatenate([hopes[waiting], _hopes(values[:, children], counts[:, children]).ravel()])
    return best


def _hopes(values: Floats, counts: Mask) -> Floats:
    """A quadratic exceeds its values at a cell's nodes by less than this third of their range."""
    high, low = np.fmax.reduce(values, axis=-1), np.fmin.reduce(values, axis=-1)
    return np.where(counts.any(axis=-1), high + (high - low) / 3, -np.inf)


@cache
def _halving(k: int) -> tuple[Floats, Ints]:
    """The weights of a quadratic cell's nodes in those of its children, and each child's nodes among these."""
    local = (barycentric(NODES[k]) @ NODES[k][CHILDREN[k]]).reshape(-1, k)
    distinct, index = np.unique(local, axis=0, return_inverse=True)
    return shape_values(distinct), index.reshape(len(CHILDREN[k]), -1)
