"""Derivatives of a smooth boundary at its nodes, from polynomials through the nodes around each corner.

A cell's own normal errs by O(h²) and its curvature by O(h), although the nodes lie far nearer the true boundary.
"""

from itertools import product

import numpy as np

from flows.arrays import Floats, Ints
from flows.geometry.boundary import Boundary, dot, unit
from flows.geometry.element import EDGES

# The cells at a corner hold 4 other nodes on a curve, for 4 terms, and about 18 on a surface, for 14.
DEGREE = 4
# Keeps the terms above degree 2 at zero where the nodes leave them open, as on a rim.
RIDGE = 1e-5


def recovered_derivatives(boundary: Boundary) -> tuple[Floats, Floats]:
    """At the nodes, the gradient and Hessian of a function that is 0 on a quadratic boundary and rises outwards."""
    count, d = boundary.points.shape
    powers = np.array([p for p in product(range(DEGREE + 1), repeat=d - 1) if 0 < sum(p) <= DEGREE])
    corners, number = np.unique(boundary.corners, return_inverse=True)
    number = number.reshape(-1, d)
    normals, sizes = boundary.normals[corners], boundary.node_means(boundary.cell_sizes)[corners]
    tangents = _tangents(normals) / sizes[:, None, None]

    def local(patches: Ints, nodes: Ints) -> tuple[Floats, Floats]:
        offsets = boundary.points[nodes] - boundary.points[corners[patches]]
        return np.einsum("pkd,pd->kp", tangents[patches], offsets), dot(offsets, normals[patches])

    # Over the tangent plane of each corner, the height is p(u), by least squares.
    patches, nodes = np.divmod(np.unique(number[:, :, None] * count + boundary.cells[:, None, :]), count)
    places, heights = local(patches, nodes)
    basis, starts = _monomials(places, powers), np.searchsorted(patches, np.arange(len(corners)))
    matrices = np.stack([np.add.reduceat(term * basis, starts, axis=1).T for term in basis], axis=1)
    matrices += np.diag(RIDGE * np.where(powers.sum(axis=1) > 2, 1, RIDGE))
    factors = np.linalg.solve(matrices, np.add.reduceat(heights * basis, starts, axis=1).T[:, :, None])[:, :, 0]

    # φ = height − p(u). A corner takes its own polynomial, and a mid-side node the mean of those at its edge's ends.
    sources = np.empty((2, count), dtype=np.int64)
    sources[:, corners] = np.arange(len(corners))
    sources[:, boundary.cells[:, d:]] = np.moveaxis(number[:, EDGES[d - 1]], -1, 0)
    gradients, hessians, steps = np.zeros((count, d)), np.zeros((count, d, d)), np.eye(d - 1, dtype=np.int64)
    for patches in sources:
        places, own, axes = local(patches, np.arange(count))[0], factors[patches].T, tangents[patches]
        gradients += normals[patches]
        for i in range(d - 1):
            gradients -= (powers[:, i] @ (own * _monomials(places, powers - steps[i])))[:, None] * axes[:, i]
            for j in range(d - 1):
                lowered = powers - steps[i]
                bend = (powers[:, i] * lowered[:, j]) @ (own * _monomials(places, lowered - steps[j]))
                hessians -= bend[:, None, None] * axes[:, i, :, None] * axes[:, j, None, :]
    return gradients, hessians


def _monomials(places: Floats, powers: Ints) -> Floats:
    """As (terms, points). A negative power counts as 0, since its factor is."""
    table = np.ones((powers.max() + 1, *places.shape))
    for power in range(1, len(table)):
        table[power] = table[power - 1] * places
    return table[powers.clip(0), np.arange(len(places))].prod(axis=1)


def _tangents(normals: Floats) -> Floats:
    """An orthonormal basis of each tangent plane, as (points, d − 1, d)."""
    if normals.shape[1] == 2:
        return (normals[:, ::-1] * [-1, 1])[:, None]
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    return np.stack([first, np.cross(normals, first)], axis=1)
