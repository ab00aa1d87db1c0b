"""Keep a moving boundary well meshed and embedded, changing its topology where it must."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.errors import TooFineError
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.curving import centred, faired, projected
from flows.geometry.locator import nearest, self_intersections
from flows.geometry.remesh import RemeshError, component_diameters, euler_characteristic, graded, remeshed
from flows.geometry.roughness import qualities, turning
from flows.geometry.surgery import cut_and_capped, recontoured, without_small_components
from flows.methods.gauge import Gauge

MOST_CELLS = {2: 20_000, 3: 400_000}
# Cell size over the size wanted, for most cells and for all. A fresh surface mesh has 1.45 and 2.
LARGEST_EXCESS = {2: (1.4, 1.9), 3: (1.65, 2.5)}
VANISHING, PINCH, MERGER = "a component vanishes", "a neck pinches", "two parts merge"
AT_WALL = "a rim meets or leaves a wall"


@dataclass(frozen=True)
class Change:
    """A change of topology."""

    kind: str
    place: Floats
    matters: bool  # whether it happens where the tolerance applies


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
    return _from_rough(contour, sizes, gauge)


def _from_rough(contour: Boundary, sizes: Floats, gauge: Gauge, retries: int = 2) -> Boundary:
    check_size(cells_needed(contour, sizes), contour.dimension)
    try:
        return faired(remeshed(contour, sizes, watched=gauge.importance(contour.points) > 0.1))
    except RemeshError as error:
        # A grid perforates a sheet that it does not resolve. In the tails, such holes may go.
        if error.places is None or not retries or gauge.importance(error.places).max() > 1e-2:
            raise
        trouble = np.flatnonzero(KDTree(error.places).query(contour.points)[0] < 3 * sizes)
    shape = contour.quadratic()
    sizes = np.append(sizes, shape.node_means(sizes[contour.cells].mean(axis=1))[len(sizes) :])
    plainer = recontoured(shape, sizes, sizes / 2, trouble)
    return _from_rough(plainer, nearest(shape, plainer.points).least(sizes), gauge, retries - 1)


def well_meshed(boundary: Boundary, gauge: Gauge, smooth: bool = True) -> Boundary:
    """The boundary itself if its cells are well shaped and of about the right size; otherwise a new mesh of it."""
    if boundary.is_empty:
        return boundary
    importance = gauge.importance(boundary.points)
    sizes = gauge.sizes(boundary, importance) if smooth else gauge.first_sizes(boundary, importance, passes=0)
    excess = boundary.cell_sizes / sizes[boundary.cells].mean(axis=1)
    usual, worst = LARGEST_EXCESS[boundary.dimension]
    fits = np.quantile(excess, 0.98) < usual and excess.max() < worst and excess.min() > 0.08
    if fits and qualities(boundary).min() > 0.3 and len(boundary.cells) < 2 * cells_needed(boundary, sizes) + 30:
        return boundary
    return resized(boundary, sizes)


def _kept_in_box(boundary: Boundary, gauge: Gauge) -> Boundary:
    """Walls simply stop the massless tails. Elsewhere a rim can slide past the corner that tells the sides apart."""
    beyond = _beyond_walls(boundary)
    if not beyond.any():
        return boundary
    if (gauge.domain.classes.log_rho(boundary.points[beyond]) < gauge.domain.log_floor + 1).all():
        return boundary.moved(np.clip(boundary.points, *boundary.box.T))
    corner = boundary.box[None, :, 1]
    feet = nearest(boundary, corner)
    if feet.distances[0] > 3 * boundary.cell_sizes[feet.cells[0]]:
        return boundary
    return replace(boundary, corner_inside=bool(dot(corner - feet.points, feet.normals)[0] < 0))


def _beyond_walls(boundary: Boundary) -> Mask:
    return length(boundary.points - np.clip(boundary.points, *boundary.box.T)) > 1e-9


def mended(boundary: Boundary, gauge: Gauge, smooth: bool = True) -> tuple[Boundary, list[Change]]:
    """Remove what has vanished, cut necks, join what overlaps, and remesh if needed."""
    boundary, changes = _without_vanished(_kept_in_box(boundary, gauge), gauge)
    if boundary.is_empty:
        return boundary, changes
    importance = gauge.importance(boundary.points)
    thinnest = gauge.thinnest(boundary.points)
    trouble, kind = _trouble(boundary, thinnest * (gauge.least_size == 0))
    if not len(trouble):
        try:
            return well_meshed(boundary, gauge, smooth), changes
        except RemeshError as error:
            worst = boundary.cells[np.argmin(qualities(boundary))]
            trouble = worst if error.places is None else nearest(boundary, error.places).nodes.ravel()
    if not gauge.least_size:  # what is nearly as thin goes in the same operation
        trouble = np.union1d(trouble, np.flatnonzero(_pinching(boundary) * thinnest > 0.75))
    t0=time.time()
    # Cells that were refined for accuracy stay small.
    present = np.where(importance > 1e-2, 1.1 * boundary.node_means(boundary.cell_sizes), np.inf)
    sizes = gauge.first_sizes(boundary, importance, passes=0)
    rebuilt = _operated(boundary, gauge, trouble, thinnest, graded(boundary, np.clip(present, sizes / 3, sizes)))
    if DEBUG: print("surgery", kind, len(trouble), importance[trouble].max(), len(boundary.cells), len(rebuilt.cells), _topology(boundary), _topology(rebuilt), time.time()-t0)
    if _topology(rebuilt) != _topology(boundary):
        if kind != AT_WALL and boundary.dimension == 3 and euler_characteristic(rebuilt) > euler_characteristic(boundary):
            kind = PINCH
        elif kind == PINCH and rebuilt.component_count < boundary.component_count:
            kind = VANISHING
        changes.append(Change(kind, boundary.points[trouble[np.argmax(importance[trouble])]], importance[trouble].max() == 1))
    return rebuilt, changes


def _topology(boundary: Boundary) -> tuple[int, int, bool]:
    return boundary.component_count, euler_characteristic(boundary), len(boundary.rim) > 0


def _without_vanished(boundary: Boundary, gauge: Gauge) -> tuple[Boundary, list[Change]]:
    if boundary.is_empty:
        return boundary, []
    thinnest = -boundary.component_maxima(-gauge.thinnest(boundary.points))
    return dropped(boundary, component_diameters(boundary) < 6 * thinnest, gauge)


def dropped(boundary: Boundary, vanished: Mask, gauge: Gauge) -> tuple[Boundary, list[Change]]:
    """Without the components that have vanished."""
    if not vanished.any():
        return boundary, []
    centres = np.column_stack([boundary.component_means(x) for x in boundary.points.T])
    matters = boundary.component_maxima(gauge.importance(boundary.points)) == 1
    changes = [Change(VANISHING, centres[label], matters[label]) for label in np.flatnonzero(vanished)]
    return without_small_components(boundary, vanished), changes


def _pinching(boundary: Boundary) -> Floats:
    """The curvature, less so at a tip: that draws back by itself, as the stumps of a neck do."""
    curvature = turning(boundary)
    return np.where(np.abs(boundary.mean_curvature) > 1.1 * curvature, curvature / 3, curvature)


def _trouble(boundary: Boundary, thinnest: Floats) -> tuple[Ints, str]:
    """The nodes that no remeshing can put right, and what happens at the first kind of them."""
    kinds = {
        AT_WALL: np.flatnonzero(_beyond_walls(boundary)),
        PINCH: np.flatnonzero(_pinching(boundary) * thinnest > 1),
        MERGER: np.append(self_intersections(boundary), boundary.cells[qualities(boundary) < 0, 0]),
    }
    first = next((kind for kind, nodes in kinds.items() if len(nodes)), PINCH)
    return np.concatenate(list(kinds.values())), first


def _operated(old: Boundary, gauge: Gauge, trouble: Ints, thinnest: Floats, sizes: Floats) -> Boundary:
    """Cut the trouble out if that leaves a sound surface; otherwise contour the whole boundary again."""
    # Cells that have run into each other hide any finer detail.
    thinnest[trouble] = np.maximum(thinnest[trouble], old.node_means(old.cell_sizes)[trouble] / 2)
    away, source = KDTree(old.points[trouble]).query(old.points)
    extent = away / thinnest[trouble][source]
    sizes = np.maximum(sizes, np.where(extent < 4, 0.8 * thinnest[trouble][source], 0))

    def restored(rough: Boundary, margin: float) -> Boundary:
        """Remesh, and beyond the margin around the trouble go back onto the old, precise shape."""
        rough = _without_vanished(rough, gauge)[0]
        if rough.is_empty:
            return Boundary.empty(rough.box, rough.corner_inside)
        mesh = _from_rough(rough, nearest(old, rough.points).least(sizes), gauge)
        intact = old.restricted((extent > margin)[old.cells].all(axis=1))
        return mesh if intact.is_empty else centred(projected(mesh, intact))

    capped = cut_and_capped(old, trouble) if old.dimension == 3 and not _beyond_walls(old).any() else None
    if capped is not None and not len(self_intersections(capped)):
        with suppress(RemeshError):
            if (result := restored(capped, 3)).is_empty or is_sound(result):
                return result
    if DEBUG: print("recontour")
    return restored(recontoured(old, sizes, thinnest, trouble), 7)


def from_polyhedron(start: Boundary, gauge: Gauge) -> Boundary:
    """A mesh of a user's polygon or polyhedron, which may have slivers and creases."""
    # Rounding a crease over a length h is like starting at a time of about h²/10.
    gauge = replace(gauge, least_size=0.45 * np.sqrt(gauge.accuracy))
    mesh = start
    # Long, thin cells hide their curvature; it shows once they are regular.
    for passes in (1, 0, 0):
        sizes = gauge.first_sizes(mesh, gauge.importance(mesh.points), passes)
        if passes:
            sizes = np.minimum(sizes, np.maximum(mesh.node_means(mesh.cell_sizes), gauge.least_size))
        check_size(cells_needed(mesh, sizes), mesh.dimension)
        rounded = faired(remeshed(mesh, sizes, watched=np.ones(len(sizes), dtype=bool)))
        exact = projected(rounded, start)
        mesh = exact.moved(np.where((exact.kinks > 0.4)[:, None], rounded.points, exact.points))
    return centred(mesh)
import os, time
DEBUG = os.environ.get("DEBUG")
