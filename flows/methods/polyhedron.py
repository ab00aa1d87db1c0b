"""A mesh on which to start the flow of a user's polygon or polyhedron, with its sharp edges, slivers and noise."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats
from flows.geometry.boundary import Boundary, area_vectors, unit
from flows.geometry.curving import balanced, centred, faired, projected
from flows.geometry.locator import widths
from flows.geometry.remesh import graded, remeshed
from flows.geometry.splitting import split_where_long
from flows.methods.gauge import Gauge
from flows.methods.meshing import cells_needed, check_size

# MMG reads a triangle as a curved patch, which bulges in proportion to its length. None is longer than this many sizes.
LONGEST = 2.5
FINEST = 8  # in accuracies: a crease is then right at any time
RIGHT_ANGLE = np.pi / 4  # the kink at a right-angled edge


def from_polyhedron(start: Boundary, gauge: Gauge, blur: float) -> Boundary:
    """`blur` is the distance over which the flow has smoothed the shape by the time that it is first looked at."""
    # A crease on cells of size h is off by an area of about h²/10, which by then has spread over a width of 3.5 blur.
    crease = max(min(np.sqrt(20 * gauge.accuracy * blur), gauge.zoom * blur), FINEST * gauge.accuracy)
    flat = replace(start, cells=start.corners).compacted()
    while True:
        exact = flat.quadratic()
        sizes = _sizes(exact, gauge, crease)
        if (finer := split_where_long(flat, LONGEST * sizes)) is flat:
            break
        check_size(len(finer.cells) - len(start.cells), start.dimension)
        flat = finer
    check_size(cells_needed(exact, sizes), start.dimension)
    flat = remeshed(exact, sizes)
    rounded = centred(faired(flat.moved(projected(flat, start).points[: len(flat.points)])))
    # Rounding cuts volume off every convex crease, and the flow would never make that up.
    return balanced(balanced(rounded, start), start)


def _sizes(mesh: Boundary, gauge: Gauge, crease: float) -> Floats:
    # The rim of a thin part stays as sharp as the part is thin.
    corners = mesh.points[mesh.corners]
    normals = unit(area_vectors(corners[:, 1:] - corners[:, :1]))
    across = widths(mesh, corners.mean(axis=1), normals, 3 * crease / gauge.zoom)
    finest = np.full(len(mesh.points), crease)
    np.minimum.at(finest, mesh.cells, np.maximum(gauge.zoom * across / 3, 3 * gauge.accuracy)[:, None])
    smooth = gauge.first_sizes(mesh, gauge.importance(mesh.points), passes=0)
    return graded(mesh, np.maximum(finest, np.minimum(smooth, finest * np.sqrt(RIGHT_ANGLE / (mesh.kinks + 1e-9)))))
