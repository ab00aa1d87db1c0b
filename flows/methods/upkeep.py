"""Keep a moving boundary well meshed and embedded, changing its topology where it must."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.errors import SolverError
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.curving import faired, projected
from flows.geometry.locator import nearest, self_intersections
from flows.geometry.remesh import RemeshError, component_diameters, euler_characteristic, remeshed
from flows.geometry.roughness import qualities, turning
from flows.geometry.surgery import recontoured, without_components
from flows.methods.gauge import Gauge

MOST_CELLS = {2: 20_000, 3: 400_000}


class TooFineError(SolverError):
    """The accuracy needs more cells than the limit."""


@dataclass(frozen=True)
class Change:
    """A change of topology."""

    kind: str
    place: Floats


def cells_needed(boundary: Boundary, sizes: Floats) -> float:
    return float(((boundary.cell_sizes / sizes[boundary.cells].mean(axis=1)) ** (boundary.dimension - 1)).sum())


def check_size(cells: float, dimension: int) -> None:
    if cells > MOST_CELLS[dimension]:
        raise TooFineError(f"the boundary needs more than {MOST_CELLS[dimension]:,} cells")


def is_sound(boundary: Boundary) -> bool:
    """Whether the boundary is embedded in the box, with no cell folded over."""
    return not _beyond_walls(boundary).any() and qualities(boundary).min() > 0 and not len(self_intersections(boundary))


def resized(boundary: Boundary, sizes: Floats) -> Boundary:
    check_size(cells_needed(boundary, sizes), boundary.dimension)
    return projected(remeshed(boundary, sizes), boundary)


def from_contour(contour: Boundary, gauge: Gauge) -> Boundary:
    """A well-shaped quadratic mesh of a rough linear one."""
    if contour.is_empty:
        return Boundary.empty(contour.box, contour.corner_inside)
    sizes = gauge.first_sizes(contour, gauge.importance(contour.points), passes=5)
    check_size(cells_needed(contour, sizes), contour.dimension)
    return faired(remeshed(contour, sizes))


def well_meshed(boundary: Boundary, gauge: Gauge, smooth: bool = True) -> Boundary:
    """The boundary itself if its cells are well shaped and of about the right size; otherwise a new mesh of it."""
    if boundary.is_empty:
        return boundary
    sizes = (gauge.sizes if smooth else gauge.first_sizes)(boundary, gauge.importance(boundary.points))
    excess = boundary.cell_sizes / sizes[boundary.cells].mean(axis=1)
    fits = np.quantile(excess, 0.98) < 1.4 and excess.max() < 1.9 and excess.min() > 0.08
    if fits and qualities(boundary).min() > 0.2 and len(boundary.cells) < 2 * cells_needed(boundary, sizes) + 30:
        return boundary
    return resized(boundary, sizes)


def _with_corner_checked(boundary: Boundary) -> Boundary:
    """A rim that slides can pass the corner by which a boundary tells its sides apart."""
    if not len(boundary.rim):
        return boundary
    corner = boundary.box[None, :, 1]
    feet = nearest(boundary, corner)
    if feet.distances[0] > 3 * boundary.cell_sizes[feet.cells[0]] or not _beyond_walls(boundary).any():
        return boundary
    return replace(boundary, corner_inside=bool(dot(corner - feet.points, feet.normals)[0] < 0))


def _beyond_walls(boundary: Boundary) -> Mask:
    return length(boundary.points - np.clip(boundary.points, *boundary.box.T)) > 1e-9


def mended(boundary: Boundary, gauge: Gauge, smooth: bool = True) -> tuple[Boundary, list[Change]]:
    """Remove what has vanished, cut necks, join what overlaps, and remesh if needed."""
    boundary, changes = _without_vanished(_with_corner_checked(boundary), gauge)
    if boundary.is_empty:
        return boundary, changes
    importance = gauge.importance(boundary.points)
    thinnest = gauge.thinnest(importance)
    trouble, kind = _trouble(boundary, thinnest * (gauge.least_size == 0))
    if not len(trouble):
        try:
            return well_meshed(boundary, gauge, smooth), changes
        except RemeshError:
            trouble = boundary.cells[np.argmin(qualities(boundary))]
    # Cells that have run into each other hide any finer detail.
    thinnest[trouble] = np.maximum(thinnest[trouble], boundary.node_means(boundary.cell_sizes)[trouble] / 2)
    rough = recontoured(boundary, gauge.first_sizes(boundary, importance), thinnest, trouble)
    rebuilt = from_contour(_without_vanished(rough, gauge)[0], gauge)
    if not rebuilt.is_empty:
        rebuilt = _restored(rebuilt, boundary, trouble, thinnest)
    if _topology(rebuilt) != _topology(boundary):
        changes.append(Change(kind, boundary.points[trouble[np.argmax(importance[trouble])]]))
    return rebuilt, changes


def _topology(boundary: Boundary) -> tuple[int, int, bool]:
    return boundary.component_count, euler_characteristic(boundary), len(boundary.rim) > 0


def _without_vanished(boundary: Boundary, gauge: Gauge) -> tuple[Boundary, list[Change]]:
    if boundary.is_empty:
        return boundary, []
    counts = np.bincount(boundary.node_components)
    centres = np.column_stack([np.bincount(boundary.node_components, x) / counts for x in boundary.points.T])
    vanished = component_diameters(boundary) < 6 * gauge.thinnest(gauge.importance(centres))
    if not vanished.any():
        return boundary, []
    return without_components(boundary, vanished), [Change("a component vanishes", x) for x in centres[vanished]]


def _trouble(boundary: Boundary, thinnest: Floats) -> tuple[Ints, str]:
    """The nodes that no remeshing can put right, and what happens at the first kind of them."""
    kinds = {
        "a rim meets or leaves a wall": np.flatnonzero(_beyond_walls(boundary)),
        "a neck pinches": np.flatnonzero(turning(boundary) * thinnest > 1),
        "two parts merge": np.append(self_intersections(boundary), boundary.cells[qualities(boundary) < 0, 0]),
    }
    first = next((kind for kind, nodes in kinds.items() if len(nodes)), "a neck pinches")
    return np.concatenate(list(kinds.values())), first


def _restored(rebuilt: Boundary, old: Boundary, trouble: Ints, thinnest: Floats) -> Boundary:
    """Away from the trouble, move a contoured mesh back onto the old, precise shape."""
    away, source = KDTree(old.points[trouble]).query(old.points)
    near = away < 7 * thinnest[trouble][source]
    intact = old.restricted(~near[old.cells].any(axis=1))
    if intact.is_empty:
        return rebuilt
    return projected(rebuilt, intact)


def from_polyhedron(start: Boundary, gauge: Gauge) -> Boundary:
    """A mesh of a user's polygon or polyhedron, which may have slivers and creases."""
    return resized(start, gauge.first_sizes(start, gauge.importance(start.points)))
