"""The logarithm of a sum of unit Gaussians, term by term: for the tails, where few terms matter."""

import math

import numpy as np
from scipy.spatial import cKDTree

from flows.arrays import Floats
from flows.compiling import compiled
from flows.densities.mixture import FASTMATH, padded_point

LEAF = 16
NEGLIGIBLE = 18.0  # in the logarithm, below the largest term


class KernelTree:
    """Σᵢ wᵢ N(x; pᵢ, I) over a complete binary tree of boxes, in which node k has the children 2k and 2k + 1."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        count, d = points.shape
        leaves = 1 << (-(-count // LEAF) - 1).bit_length()
        # Repeat points to fill the leaves evenly; the copies have no weight.
        filled = np.arange(leaves * -(-count // leaves))
        order = cKDTree(points[filled % count], leafsize=LEAF // 2).indices
        self.points = np.pad(points[order % count], ((0, 0), (0, 3 - d))).reshape(leaves, -1, 3)
        logs = np.log(weights) - d / 2 * math.log(2 * math.pi)
        self.logs = np.where(order < count, logs[order % count], -np.inf).reshape(leaves, -1)
        # A row for each node: its box's low corner, the negative of its high corner, and −log of its heaviest term.
        levels = [np.concatenate([self.points, -self.points, -self.logs[:, :, None]], axis=2).min(axis=1)]
        while len(levels[-1]) > 1:
            levels.append(np.minimum(levels[-1][::2], levels[-1][1::2]))
        self.nodes = np.concatenate([levels[-1], *levels[::-1]])

    def log_sums(self, points: Floats) -> tuple[Floats, Floats]:
        """The logarithms and their gradients."""
        return _log_sums(points, self.points, self.logs, self.nodes)


@compiled(fastmath=FASTMATH, inline="always")
def _bound(nodes: Floats, node: int, x: float, y: float, z: float) -> float:
    """No term under a node has a larger logarithm."""
    u = max(nodes[node, 0] - x, x + nodes[node, 3], 0.0)
    v = max(nodes[node, 1] - y, y + nodes[node, 4], 0.0)
    w = max(nodes[node, 2] - z, z + nodes[node, 5], 0.0)
    return -nodes[node, 6] - (u * u + v * v + w * w) / 2


@compiled(fastmath=FASTMATH)
def _log_sums(queries: Floats, points: Floats, logs: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    result, gradient = np.full(len(queries), -np.inf), np.zeros((len(queries), 3))
    stack, bounds = np.empty(64, np.int64), np.empty(64)
    for query in range(len(queries)):
        x, y, z = padded_point(queries, query)
        top, total, gx, gy, gz = -np.inf, 0.0, 0.0, 0.0, 0.0
        stack[0], bounds[0], size = 1, 0.0, 1
        while size:
            size -= 1
            node = stack[size]
            if not bounds[size] > top - NEGLIGIBLE:
                continue
            if node < len(points):
                left, right = _bound(nodes, 2 * node, x, y, z), _bound(nodes, 2 * node + 1, x, y, z)
                stack[size], stack[size + 1] = 2 * node + (left > right), 2 * node + (left <= right)
                bounds[size], bounds[size + 1] = min(left, right), max(left, right)
                size += 2
                continue
            leaf = node - len(points)
            for k in range(points.shape[1]):
                u, v, w = points[leaf, k, 0] - x, points[leaf, k, 1] - y, points[leaf, k, 2] - z
                term = logs[leaf, k] - (u * u + v * v + w * w) / 2
                if term > top:
                    old, top = math.exp(top - term), term
                    total, gx, gy, gz = old * total + 1, old * gx + u, old * gy + v, old * gz + w
                elif term > top - NEGLIGIBLE:
                    share = math.exp(term - top)
                    total, gx, gy, gz = total + share, gx + share * u, gy + share * v, gz + share * w
        if total > 0:
            result[query] = top + math.log(total)
            gradient[query, 0], gradient[query, 1], gradient[query, 2] = gx / total, gy / total, gz / total
    return result, gradient[:, : queries.shape[1]]
