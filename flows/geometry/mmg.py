"""New triangles for a linear surface, by MMG."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats
from flows.errors import SolverError
from flows.geometry.boundary import Boundary
from flows.signals import sheltered

# Edge lengths grow by at most this much per unit of distance.
GRADING = 0.35


class RemeshError(SolverError):
    """The remesher could not keep the shape, near `places` if they are known. `mesh` is what it made."""

    def __init__(self, message: str, places: Floats | None = None, mesh: Boundary | None = None) -> None:
        super().__init__(message)
        self.places, self.mesh = places, mesh


def retriangulated(surface: Boundary, sizes: Floats) -> Boundary:
    """With the edge lengths `sizes`, given at the nodes."""
    from mmgpy._mmgpy import MmgMeshS

    if not np.isfinite(surface.points).all() or not np.isfinite(sizes).all():
        raise RemeshError("the surface has coordinates that are not finite")
    mesh = MmgMeshS(surface.points, surface.cells.astype(np.int32))
    mesh["metric"] = sizes[:, None]
    corners = surface.rim_corners.astype(np.int32)
    mesh.set_corners(corners)
    mesh.set_required_vertices(corners)
    # The sizes follow the curvature already, so MMG's own limit on the distance is left wide.
    try:
        sheltered(lambda: mesh.remesh(hausd=float(sizes.max()), hgrad=1 + GRADING, angle=0, verbose=-1))
    except RuntimeError as error:
        raise RemeshError(f"the remesher failed: {error}") from error
    result = replace(surface, points=mesh.get_vertices(), cells=mesh.get_triangles().astype(np.int64))
    if not np.isfinite(result.points).all():
        raise RemeshError("the remesher returned coordinates that are not finite")
    return result.compacted()
