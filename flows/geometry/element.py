"""Reference cells of a boundary: quadratic segments and triangles, with nodes in VTK's order."""

from functools import cache, lru_cache

import numpy as np
from scipy.special import roots_jacobi

from flows.arrays import Floats

# By the dimension of the cell: the corners at the ends of each mid-side node's edge, …
EDGES = {1: np.array([[0, 1]]), 2: np.array([[0, 1], [1, 2], [2, 0]])}
# … the coordinates of the nodes, …
NODES = {
    1: np.array([[0.0], [1.0], [0.5]]),
    2: np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.5, 0.0], [0.5, 0.5], [0.0, 0.5]]),
}
# … and the linear cells, oriented as their parent, that the nodes divide it into.
CHILDREN = {1: np.array([[0, 2], [2, 1]]), 2: np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]])}


def barycentric(local: Floats) -> Floats:
    return np.concatenate([1 - local.sum(axis=-1, keepdims=True), local], axis=-1)


def shape_values(local: Floats) -> Floats:
    """The quadratic basis at points of shape (…, k), as (…, nodes): λᵢ(2λᵢ − 1), then 4λᵢλⱼ."""
    lam = barycentric(local)
    first, second = EDGES[local.shape[-1]].T
    return np.concatenate([lam * (2 * lam - 1), 4 * lam[..., first] * lam[..., second]], axis=-1)


def shape_gradients(local: Floats) -> Floats:
    """The derivatives of the quadratic basis, as (…, k, nodes)."""
    k = local.shape[-1]
    lam = barycentric(local)[..., None, :]
    slope = np.column_stack([-np.ones(k), np.eye(k)])
    first, second = EDGES[k].T
    sides = 4 * (slope[:, first] * lam[..., second] + lam[..., first] * slope[:, second])
    return np.concatenate([slope * (4 * lam - 1), sides], axis=-1)


def shape_tables(local: Floats) -> tuple[Floats, Floats]:
    """The values (q, nodes) and derivatives (q·k, nodes) of the basis at the points of a rule, which recur."""
    return _shape_tables(local.tobytes(), local.shape[1])


@lru_cache(64)
def _shape_tables(points: bytes, k: int) -> tuple[Floats, Floats]:
    local = np.frombuffer(points).reshape(-1, k)
    return shape_values(local), shape_gradients(local).reshape(k * len(local), -1)


@cache
def gauss_rule(dimension: int, order: int) -> tuple[Floats, Floats]:
    """Points (q, dimension) and weights (q,) on the reference simplex, exact to degree 2·order − 1."""
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    # Collapse the cube onto the simplex; the Jacobi weight absorbs the Jacobian.
    nodes, weights = roots_jacobi(order, dimension - 1, 0)
    first = (nodes + 1) / 2
    rest, rest_weights = gauss_rule(dimension - 1, order)
    points = np.column_stack([np.repeat(first, len(rest)), np.kron((1 - first)[:, None], rest)])
    return points, np.kron(weights / 2**dimension, rest_weights)
