"""A user's curve or surface, from a mesh file, as a Boundary."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats, Ints
from flows.errors import InputError, context
from flows.geometry.boundary import Boundary
from flows.geometry.orientation import oriented_as_saved, oriented_outwards
from flows.geometry.repair import CRACK_WIDTH, place, repaired
from flows.requirements import require_mesh_readers


def read_boundary(path: str | Path, box: ArrayLike | None = None) -> Boundary:
    """Read and repair a planar curve or a surface, or take the skin of a planar region or a volume.

    Without `box`, the mesh must be closed. A is the set that it encloses, and the box is its bounding box padded by
    half the longest side. With `box`, of shape (d, 2), the mesh may end on the walls, and keeps its orientation: A
    lies behind its normals. Quadratic segments and triangles stay quadratic. Self-intersection is not checked.
    """
    require_mesh_readers()
    from flows.geometry.meshformats import read_simplices  # loads VTK, which is slow

    with context(str(path)):
        points, cells, cell_dimension = read_simplices(Path(path))
        if box is None:
            return _closed(_manifold(points, cells, cell_dimension, allow_region=True))
        walls = np.array(box, dtype=float)
        mesh = _manifold(points, cells, cell_dimension, allow_region=len(walls) == 2)
        # The skin of a region has no orientation of its own.
        orient = oriented_outwards if mesh.dimension == cell_dimension else oriented_as_saved
        return orient(_within(mesh, walls))


def _manifold(points: Floats, cells: Ints, cell_dimension: int, allow_region: bool) -> Boundary:
    """A repaired curve or surface, with no box or orientation yet."""
    if len(cells) == 0:
        raise InputError("every cell has zero size")
    extent = np.ptp(points, axis=0)
    flat_axes = np.flatnonzero(extent <= CRACK_WIDTH * extent.max())
    if cell_dimension == 2:
        surface = repaired(Boundary(points, cells, np.zeros((3, 2)), False))
        if not (allow_region and len(flat_axes)):
            return surface
        points, cells = surface.points, surface.rim
        if len(cells) == 0:
            raise InputError("the surface is flat and encloses nothing")
    if len(flat_axes) == 0:
        raise InputError("the curve is not planar: one of x, y and z must be constant along it")
    return repaired(Boundary(np.delete(points, flat_axes[-1], axis=1), cells, np.zeros((2, 2)), False))


def _closed(mesh: Boundary) -> Boundary:
    if len(mesh.rim):
        kind, ends = ("curve", "loose ends") if mesh.dimension == 2 else ("surface", "edges with only one face")
        where = place(mesh.points[mesh.rim[0, 0]])
        raise InputError(f"the {kind} is open, so it encloses nothing: it has {len(mesh.rim):,} {ends}, one at {where}")
    if np.linalg.matrix_rank(mesh.points - mesh.points[0], rtol=CRACK_WIDTH) < mesh.dimension:
        raise InputError("the mesh is flat and encloses nothing")
    padding = np.ptp(mesh.points, axis=0).max() / 2
    box = np.column_stack([mesh.points.min(axis=0) - padding, mesh.points.max(axis=0) + padding])
    return oriented_outwards(Boundary(mesh.points, mesh.cells, box, False))


def _within(mesh: Boundary, box: Floats) -> Boundary:
    """The mesh in `box`, with its rim moved exactly onto the walls that it is within rounding of."""
    if box.shape != (mesh.dimension, 2) or not (np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all()):
        raise InputError(f"the mesh is {mesh.dimension}D, so the box needs {mesh.dimension} finite rows [low, high]")
    slack = CRACK_WIDTH * np.ptp(box, axis=1)
    outside = ((mesh.points < box[:, 0] - slack) | (mesh.points > box[:, 1] + slack)).any(axis=1)
    if outside.any():
        raise InputError(f"the point {place(mesh.points[outside.argmax()])} lies outside the box {box.tolist()}")
    on_wall = np.abs(mesh.points[mesh.rim][..., None] - box) <= slack[:, None]  # (rim, nodes, d, 2)
    loose = ~on_wall.all(axis=1).any(axis=(1, 2))
    if loose.any():
        where = place(mesh.points[mesh.rim[loose.argmax()]].mean(axis=0))
        raise InputError(f"the mesh is open at {where}, which is not on a wall of the box {box.tolist()}")
    points = mesh.points.copy()
    end, node, axis, wall = np.nonzero(on_wall)
    points[mesh.rim[end, node], axis] = box[axis, wall]
    return Boundary(points, mesh.cells, box, False)
