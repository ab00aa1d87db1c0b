"""Adaptive integration over quadratic cells."""

from collections.abc import Callable

import numpy as np

from flows.arrays import Floats
from flows.geometry.element import CHILDREN, EDGES, NODES, gauss_rule, shape_gradients, shape_values

MOST_HALVINGS = 20
MOST_CELLS = 400_000
BLOCK = 8192

type Integrand = Callable[[Floats, Floats], Floats]
"""From interpolated nodal data (n, c) and its derivatives (n, k, c), the integrand (n,) on the reference cell."""


def integrate(cells: Floats, integrand: Integrand, coarseness: Callable[[Floats], Floats], accuracy: float) -> float:
    """Integrate over cells given by nodal data (cells, 3 or 6 nodes, c).

    A cell is halved while `coarseness` of it exceeds 1, or two rules differ on it by more than its share of `accuracy`.
    """
    k = {3: 1, 6: 2}[cells.shape[1]]
    corners = NODES[k][CHILDREN[k]]
    halving = shape_values(np.concatenate([corners, corners[:, EDGES[k]].mean(axis=2)], axis=1))
    total, allowed = 0.0, accuracy / np.sqrt(len(cells) + 1)
    for halvings in range(MOST_HALVINGS + 1):
        last = halvings == MOST_HALVINGS or len(cells) > MOST_CELLS
        split = (coarseness(cells) > 1) & (not last)
        ready = np.flatnonzero(~split)
        for block in np.split(ready, range(BLOCK, len(ready), BLOCK)) if len(ready) else []:
            rough, good = (_sums(cells[block], integrand, k, order) for order in ((4, 5) if k == 1 else (2, 3)))
            # The better rule is much nearer the truth than the two are to each other.
            split[block] = (np.abs(good - rough) > 4 * allowed) & (not last)
            total += good[~split[block]].sum()
        if not split.any():
            break
        cells = (halving @ cells[split, None]).reshape(-1, *cells.shape[1:])
        allowed /= np.sqrt(2)
    return float(total)


def _sums(cells: Floats, integrand: Integrand, k: int, order: int) -> Floats:
    local, weights = gauss_rule(k, order)
    columns = cells.shape[2]
    values = (shape_values(local) @ cells).reshape(-1, columns)
    derivatives = (shape_gradients(local).reshape(-1, cells.shape[1]) @ cells).reshape(-1, k, columns)
    return integrand(values, derivatives).reshape(len(cells), -1) @ weights
