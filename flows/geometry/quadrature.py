"""Adaptive integration over quadratic cells, and along many segments at once."""

from collections.abc import Callable
from functools import cache

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.geometry.element import CHILDREN, EDGES, NODES, gauss_rule, shape_tables, shape_values

MOST_HALVINGS = 20
MOST_CELLS = 400_000
BLOCK = 2048
# Lobatto's rule, whose ends see any jump, and its difference from Simpson's. The ends stay just inside a segment.
LOBATTO_POINTS = 0.5 + np.array([-1 + 1e-9, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1 - 1e-9]) / 2
LOBATTO_WEIGHTS = np.array([[9, 49, 64, 49, 9], [-21, 49, -56, 49, -21]]).T / 180


type Rule = tuple[Floats, Floats]
# By the dimension of the cell: rules with points on its rim, which see a feature that only clips a corner.
CLOSED_RULES: dict[int, Rule] = {
    1: (LOBATTO_POINTS[:, None], LOBATTO_WEIGHTS[:, 0]),
    2: (np.vstack([NODES[2], [1 / 3, 1 / 3]]), np.array([3, 3, 3, 8, 8, 8, 27]) / 120),
}

type Integrand = Callable[[Floats, Floats], Floats]
"""From interpolated nodal data (n, c) and its derivatives (n, k, c), the integrand (n,) on the reference cell."""


def integrate(cells: Floats, integrand: Integrand, coarseness: Callable[[Floats], Floats], accuracy: float) -> float:
    return float(cell_integrals(cells, integrand, coarseness, accuracy).sum())


def cell_integrals(
    cells: Floats,
    integrand: Integrand,
    coarseness: Callable[[Floats], Floats],
    accuracy: float,
    check: Rule | None = None,
) -> Floats:
    """The integral over each of the cells, which are given by nodal data (cells, 3 or 6 nodes, c).

    A cell is halved while `coarseness` of it exceeds 1, or two rules differ on it by more than its share of `accuracy`.
    `check` takes the place of the rougher rule.
    """
    k = {3: 1, 6: 2}[cells.shape[1]]
    rules = check or gauss_rule(k, 4 if k == 1 else 2), gauss_rule(k, 5 if k == 1 else 3)
    totals, owners, allowed = np.zeros(len(cells)), np.arange(len(cells)), accuracy / np.sqrt(len(cells) + 1)
    for halvings in range(MOST_HALVINGS + 1):
        last = halvings == MOST_HALVINGS or len(cells) > MOST_CELLS
        split = (coarseness(cells) > 1) & (not last)
        ready = np.flatnonzero(~split)
        for block in np.split(ready, range(BLOCK, len(ready), BLOCK)) if len(ready) else []:
            rough, good = (_sums(cells[block], integrand, rule) for rule in rules)
            # The better rule is much nearer the truth than the two are to each other.
            split[block] = (np.abs(good - rough) > 4 * allowed) & (not last)
            np.add.at(totals, owners[block], np.where(split[block], 0, good))
        if not split.any():
            break
        cells, owners = (_halving(k) @ cells[split, None]).reshape(-1, *cells.shape[1:]), owners[split].repeat(2 * k)
        allowed /= np.sqrt(2)
    return totals


def segment_integrals(
    integrand: Callable[[Ints, Floats], Floats],
    too_long: Callable[[Ints, Floats], Mask],
    ends: Floats,
    precision: float,
) -> Floats:
    """The integrals of a function ≥ 0 between ends (n, 2), each to `precision` of their mean. It may jump.

    Both functions take the numbers of some segments (m,), and places (m, q) on them.
    """
    totals, owners, allowed = np.zeros(len(ends)), np.arange(len(ends)), 0.0
    for halvings in range(MOST_HALVINGS + 1):
        split = too_long(owners, ends) & (halvings < MOST_HALVINGS)
        ready = np.flatnonzero(~split)
        start, width = ends[ready, :1], ends[ready, 1:] - ends[ready, :1]
        good, change = np.abs(width * (integrand(owners[ready], start + width * LOBATTO_POINTS) @ LOBATTO_WEIGHTS)).T
        allowed = max(allowed, precision * (totals.sum() + good.sum()) / (len(totals) + 1), 1e-30)
        # Where the function is smooth, the relative error is about the square of Simpson's.
        split[ready] = (np.minimum(change, 300 * change**2 / (good + 1e-300)) > allowed) & (halvings < MOST_HALVINGS)
        totals += np.bincount(owners[ready], np.where(split[ready], 0, good), len(totals))
        if not split.any():
            break
        owners, ends = owners[split].repeat(2), (ends[split] @ [[1, 0.5, 0.5, 0], [0, 0.5, 0.5, 1]]).reshape(-1, 2)
    return totals


@cache
def _halving(k: int) -> Floats:
    """From a cell's nodal data to its children's."""
    corners = NODES[k][CHILDREN[k]]
    return shape_values(np.concatenate([corners, corners[:, EDGES[k]].mean(axis=2)], axis=1))


def _sums(cells: Floats, integrand: Integrand, rule: Rule) -> Floats:
    local, weights = rule
    k, columns = local.shape[1], cells.shape[2]
    basis, slopes = shape_tables(local)
    values, derivatives = (basis @ cells).reshape(-1, columns), (slopes @ cells).reshape(-1, k, columns)
    return integrand(values, derivatives).reshape(len(cells), -1) @ weights
