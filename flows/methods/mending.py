"""Keep a moving boundary embedded, changing its topology where it must."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.curving import centred, ironed, projected
from flows.geometry.locator import nearest, self_intersections
from flows.geometry.mmg import RemeshError
from flows.geometry.remesh import component_diameters, euler_characteristic, graded
from flows.geometry.roughness import qualities
from flows.geometry.surgery import cut_and_capped, recontoured, without_small_components
from flows.methods.gauge import Gauge
from flows.methods.meshing import from_rough, well_meshed
from flows.methods.trouble import (
    AT_WALL,
    PINCH,
    VANISHING,
    beyond_walls,
    is_sound,
    pinching,
    touching_sheets,
    trouble_of,
)

LEAST_SHEET = 100  # a thin gap with fewer nodes is a fold or a neck


@dataclass(frozen=True)
class Change:
    """A change of topology."""

    kind: str
    place: Floats
    matters: bool  # whether it happens where the tolerance applies


def mended(
    boundary: Boundary, gauge: Gauge, smooth: bool = True, easing: Mask | None = None
) -> tuple[Boundary, list[Change]]:
    """Remove what has vanished, cut necks, join what overlaps, and remesh if needed.

    `easing` nodes have just lost curvature, as the stumps of a neck do, and are not cut.
    """
    boundary, changes = _without_vanished(_kept_in_box(boundary, gauge), gauge)
    if boundary.is_empty:
        return boundary, changes
    importance = gauge.importance(boundary.points)
    thinnest = gauge.thinnest(boundary.points)
    # Far in the tails a flow all but rests, and its creases stay.
    rounding = gauge.flowing & (importance > gauge.accuracy)
    necks = thinnest * (gauge.least_size == 0) * (True if easing is None or changes else ~easing)
    trouble, kind = trouble_of(boundary, necks, rounding)
    if (
        len(trouble)
        and boundary.dimension == 3
        and (smoothed := _ironed_out(boundary, gauge, trouble, necks, rounding))
    ):
        boundary, trouble = smoothed, trouble[:0]
    if not len(trouble):
        try:
            return well_meshed(boundary, gauge, smooth), changes
        except RemeshError as error:
            worst = boundary.cells[np.argmin(qualities(boundary))]
            trouble = worst if error.places is None else nearest(boundary, error.places).nodes.ravel()
    if not gauge.least_size:  # what is nearly as thin goes in the same operation
        trouble = np.union1d(trouble, pinching(boundary, thinnest / 0.75, rounding))
    sheets = touching_sheets(boundary) if not gauge.least_size else trouble[:0]
    trouble = np.union1d(trouble, sheets)
    # Cells that were refined for accuracy stay small.
    present = np.where(importance > 1e-2, 1.1 * boundary.node_means(boundary.cell_sizes), np.inf)
    sizes = gauge.first_sizes(boundary, importance, passes=0)
    sizes = graded(boundary, np.clip(present, sizes / 3, sizes))
    rebuilt = _operated(boundary, gauge, trouble, thinnest, sizes, may_cut=len(sheets) < LEAST_SHEET)
    if event := _what_happened(boundary, rebuilt, kind):
        # Necks can pinch together, as in a symmetric shape. Each adds 2 to the Euler characteristic.
        count = (euler_characteristic(rebuilt) - euler_characteristic(boundary)) // 2 if event == PINCH else 1
        if count > 1:  # a grid also cuts necks that are not quite as thin
            trouble = np.union1d(trouble, pinching(boundary, 3 * thinnest, rounding))
        points = boundary.points[trouble]
        chiefs = trouble[_far_apart(points, int(np.argmax(gauge.domain.classes.log_rho(points))), count)]
        changes += [Change(event, boundary.points[chief], importance[chief] == 1) for chief in chiefs]
    return rebuilt, changes


def _far_apart(points: Floats, first: int, count: int) -> list[int]:
    """From `first` on, each time the point that is furthest from those chosen."""
    chosen = [first]
    while len(chosen) < count:
        chosen.append(int(np.argmax(KDTree(points[chosen]).query(points)[0])))
    return chosen


def _what_happened(old: Boundary, new: Boundary, cause: str) -> str | None:
    """None if the topology is the same."""
    components = new.component_count - old.component_count
    euler = euler_characteristic(new) - euler_characteristic(old)
    if (len(old.rim) > 0) != (len(new.rim) > 0) and not new.is_empty:
        return AT_WALL
    if not components and not euler:
        return None
    if cause != AT_WALL and old.dimension == 3 and euler > 0:
        return PINCH
    return VANISHING if cause == PINCH and components < 0 else cause


def _kept_in_box(boundary: Boundary, gauge: Gauge) -> Boundary:
    """Walls simply stop the massless tails. Elsewhere a rim can slide past the corner that tells the sides apart."""
    beyond = beyond_walls(boundary)
    if not beyond.any():
        return boundary
    if (gauge.domain.classes.log_rho(boundary.points[beyond]) < gauge.domain.log_floor + 1).all():
        return boundary.moved(np.clip(boundary.points, *boundary.box.T))
    corner = boundary.box[None, :, 1]
    feet = nearest(boundary, corner)
    if feet.distances[0] > 3 * boundary.cell_sizes[feet.cells[0]]:
        return boundary
    return replace(boundary, corner_inside=bool(dot(corner - feet.points, feet.normals)[0] < 0))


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


def _ironed_out(surface: Boundary, gauge: Gauge, trouble: Ints, thinnest: Floats, rounding: Mask) -> Boundary | None:
    """Folds and creases in the tails need no surgery. None if smoothing moves what matters, or does not cure them."""
    smooth, importance = surface, gauge.importance(surface.points)
    for _ in range(4):
        smooth = ironed(smooth, trouble)
        if (length(smooth.points - surface.points) * importance).max() > gauge.accuracy:
            break
        trouble = trouble_of(smooth, thinnest, rounding)[0]
        if not len(trouble):
            return smooth
    return None


def _operated(old: Boundary, gauge: Gauge, trouble: Ints, thinnest: Floats, sizes: Floats, may_cut: bool) -> Boundary:
    """Cut the trouble out if that leaves a sound surface; otherwise contour the whole boundary again."""
    # Cells that have run into each other hide any finer detail.
    thinnest = np.maximum(thinnest, gauge.least_size * (old.dimension == 3))
    thinnest[trouble] = np.maximum(thinnest[trouble], old.node_means(old.cell_sizes)[trouble] / 2)
    away, source = KDTree(old.points[trouble]).query(old.points)
    extent = away / thinnest[trouble][source]
    blur = np.where(extent < 4, thinnest[trouble][source], 0)
    sizes = np.maximum(sizes, 0.8 * blur)

    def restored(rough: Boundary, margin: float) -> Boundary:
        """Remesh, and beyond the margin around the trouble go back onto the old, precise shape."""
        rough = _without_vanished(rough, gauge)[0]
        if not rough.is_empty:  # the operation leaves crumbs below its own resolution
            crumbs = component_diameters(rough) < 4 * rough.component_maxima(nearest(old, rough.points).least(blur))
            rough = dropped(rough, crumbs, gauge)[0]
        if rough.is_empty:
            return Boundary.empty(rough.box, rough.corner_inside)
        mesh = from_rough(rough, nearest(old, rough.points).least(sizes), gauge)
        intact = old.restricted((extent > margin)[old.cells].all(axis=1))
        return mesh if intact.is_empty else centred(projected(mesh, intact))

    cut = trouble
    for rings in (1, 2, 4) if may_cut and old.dimension == 3 and not beyond_walls(old).any() else ():
        capped = cut_and_capped(old, cut)
        if capped is not None and not len(self_intersections(capped)):
            with suppress(RemeshError):
                if (result := restored(capped, 3)).is_empty or is_sound(result):
                    return result
        # Far in the tails a wider cut does no harm, and is much quicker than contouring everything.
        for _ in range(rings):
            cut = np.unique(old.cells[np.isin(old.cells, cut).any(axis=1)])
        if capped is None or gauge.importance(old.points[cut]).max() > gauge.accuracy:
            break
        extent[cut] = 0
    return restored(recontoured(old, sizes, thinnest, trouble), 7)
