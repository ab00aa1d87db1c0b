"""Orient a manifold mesh, and find which side of it the box's highest corner lies on."""

from dataclasses import replace

import numpy as np

from flows.arrays import Mask
from flows.errors import InputError
from flows.geometry.boundary import Boundary, area_vectors, dot
from flows.geometry.repair import linked_groups, neighbours

MAX_COMPONENTS = 1000
# By the nodes of a cell and the dimension of the space: the same cell, turned over.
REVERSED = {(2, 2): [1, 0], (3, 2): [1, 0, 2], (3, 3): [0, 2, 1], (6, 3): [0, 2, 1, 5, 4, 3]}
# Unrelated irrational numbers keep rays off the nodes and edges of regular meshes.
GENERIC = np.sqrt([2.0, 3.0, 5.0])


def oriented_outwards(mesh: Boundary) -> Boundary:
    """A closed mesh with its normals out of the set that it encloses. Nested components alternate."""
    mesh = _flipped(mesh, _against_neighbours(mesh))
    inside_out = _corner_verdicts(mesh)[mesh.node_components[mesh.cells[:, 0]]]
    return replace(_flipped(mesh, inside_out), corner_inside=False)


def oriented_as_saved(mesh: Boundary) -> Boundary:
    """The mesh with `corner_inside` read from its normals. If they disagree, only a closed mesh can be mended."""
    if not _against_neighbours(mesh).any():
        verdicts = _corner_verdicts(mesh)
        if (verdicts == verdicts[0]).all():
            return replace(mesh, corner_inside=bool(verdicts[0]))
    if len(mesh.rim):
        raise InputError("the mesh is open and its cells have mixed orientation, so its inside is ambiguous")
    return oriented_outwards(mesh)


def complement_of(boundary: Boundary) -> Boundary:
    """The same boundary, with A on its other side."""
    turned = boundary if boundary.dimension == 1 else _flipped(boundary, np.ones(len(boundary.cells), dtype=bool))
    return replace(turned, corner_inside=not boundary.corner_inside)


def _flipped(mesh: Boundary, chosen: Mask) -> Boundary:
    turned = mesh.cells[:, REVERSED[mesh.cells.shape[1], mesh.dimension]]
    return replace(mesh, cells=np.where(chosen[:, None], turned, mesh.cells))


def _against_neighbours(mesh: Boundary) -> Mask:
    """Cells to turn over so that each component is consistent; none if it already is."""
    d, count = mesh.dimension, len(mesh.cells)
    first, second = neighbours(mesh)
    # Neighbours clash if both start or both end at a node, or if they run along an edge in the same direction.
    clash = first % 2 == second % 2 if d == 2 else mesh.corners.ravel()[first] == mesh.corners.ravel()[second]
    # Item c is cell c as it is, and item count + c is that cell turned over. Link the items that agree.
    first, second = first // d, second // d + count * clash
    sheets = linked_groups(2 * count, np.r_[first, first + count], np.r_[second, (second + count) % (2 * count)])
    if (sheets[:count] == sheets[count:]).any():
        raise InputError("the surface is non-orientable (one-sided), so it has no inside")
    return sheets[:count] > sheets[count:]


def _corner_verdicts(mesh: Boundary) -> Mask:
    """For each component: whether its normals put the box's highest corner in A, by the crossings on a ray to it."""
    if mesh.component_count > MAX_COMPONENTS:
        raise InputError(f"the mesh has {mesh.component_count:,} components; the limit is {MAX_COMPONENTS:,}")
    d, cells = mesh.dimension, mesh.linear().cells
    generic = GENERIC[:d] / GENERIC[:d].sum()
    # The origin is now just inside the corner.
    points = (mesh.points - mesh.box[:, 1]) / np.ptp(mesh.box, axis=1) + 1e-8 * generic
    corners = points[cells]
    normals = area_vectors(corners[:, 1:] - corners[:, :1])
    facing = -dot(normals, corners[:, 0])
    # Each ray starts from the cell of its component that the corner sees best.
    order = np.argsort(-np.abs(facing))
    starts = order[np.unique(mesh.node_components[cells[order, 0]], return_index=True)[1]]
    verdicts = facing[starts] < 0
    for component, cell in enumerate(starts):
        start = generic @ corners[cell]
        # Only cells that straddle a plane through the ray can meet it.
        sides = (points[:, 0] * start[1] > points[:, 1] * start[0])[cells.T]
        near = np.flatnonzero(sides.any(axis=0) & ~sides.all(axis=0) & (facing != 0))
        near = near[near != cell]
        # start = Σ λₖ cornerₖ: the cell lies between start and origin if all λₖ > 0 and Σ λₖ > 1.
        # By Cramer's rule, λₖ is a ratio of determinants, and the denominator is −facing.
        replaced = np.where(np.eye(d, dtype=bool)[:, :, None], start, corners[near, None])
        shares = np.linalg.det(replaced) / -facing[near, None]
        verdicts[component] ^= np.count_nonzero((shares > 0).all(axis=1) & (shares.sum(axis=1) > 1)) % 2 == 1
    return verdicts
