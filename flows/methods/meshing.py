"""Meshes of the sizes that a gauge asks for."""

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats
from flows.errors import TooFineError
from flows.geometry.boundary import Boundary
from flows.geometry.curving import balanced, faired, projected
from flows.geometry.locator import nearest
from flows.geometry.mmg import RemeshError
from flows.geometry.remesh import put_on_walls, remeshed
from flows.geometry.roughness import qualities
from flows.geometry.surgery import cut_and_capped, recontoured
from flows.methods.gauge import Gauge

MOST_CELLS = {2: 20_000, 3: 400_000}
# Cell size over the size wanted, for most cells and for all. A fresh surface mesh has 1.45 and 2.
LARGEST_EXCESS = {2: (1.4, 1.9), 3: (1.65, 2.5)}
QUALITY, FAR_QUALITY = 0.3, 0.06  # the least of a cell; the second far in the tails of a flow


def cells_needed(boundary: Boundary, sizes: Floats) -> float:
    return float(((boundary.cell_sizes / sizes[boundary.cells].mean(axis=1)) ** (boundary.dimension - 1)).sum())


def check_size(cells: float, dimension: int) -> None:
    if cells > MOST_CELLS[dimension]:
        raise TooFineError(f"the boundary needs more than {MOST_CELLS[dimension]:,} cells")


def resized(boundary: Boundary, sizes: Floats) -> Boundary:
    check_size(cells_needed(boundary, sizes), boundary.dimension)
    return projected(remeshed(boundary, sizes), boundary)


def well_meshed(boundary: Boundary, gauge: Gauge, smooth: bool = True) -> Boundary:
    """The boundary itself if its cells are well shaped and of about the right size; otherwise a new mesh of it."""
    if boundary.is_empty:
        return boundary
    importance = gauge.importance(boundary.points)
    sizes = gauge.sizes(boundary, importance) if smooth else gauge.first_sizes(boundary, importance, passes=0)
    # MMG leaves some poor cells at the walls, and would be called for them after every step.
    far = gauge.flowing & (importance[boundary.cells].max(axis=1) < gauge.accuracy**2)
    if suits(boundary, sizes, least=np.where(far, FAR_QUALITY, QUALITY)):
        return boundary
    # Quadratic cells lie inside a convex shape through their nodes. Over a flow's many meshes that would add up.
    mesh = resized(boundary, sizes)
    return balanced(mesh, boundary) if gauge.flowing else mesh


def suits(boundary: Boundary, sizes: Floats, surplus: float = 2.0, least: Floats | float = QUALITY) -> bool:
    """Whether the cells are well shaped, small enough, and at most `surplus` times as many as needed."""
    excess = boundary.cell_sizes / sizes[boundary.cells].mean(axis=1)
    usual, worst = LARGEST_EXCESS[boundary.dimension]
    fits = np.mean(excess > usual) < 0.02 and excess.max() < worst and excess.min() > 0.08
    few = len(boundary.cells) < surplus * cells_needed(boundary, sizes) + 30
    return bool(fits and few and (qualities(boundary) > least).all())


def from_contour(contour: Boundary, gauge: Gauge) -> Boundary:
    """A well-shaped quadratic mesh of a rough linear one."""
    if contour.is_empty:
        return Boundary.empty(contour.box, contour.corner_inside)
    sizes = gauge.first_sizes(contour, gauge.importance(contour.points), passes=5)
    return from_rough(contour, sizes, gauge)


def from_rough(contour: Boundary, sizes: Floats, gauge: Gauge, retries: int = 2) -> Boundary:
    """The same with given sizes."""
    check_size(cells_needed(contour, sizes), contour.dimension)
    try:
        return faired(remeshed(contour, sizes, watched=gauge.importance(contour.points) > 0.1))
    except RemeshError as error:
        # A grid perforates a sheet that it does not resolve. In the tails, such holes may go.
        if error.places is None or gauge.importance(error.places).max() > 1e-2:
            raise
        if error.mesh is not None and (plugged := _plugged(error.mesh, error.places)) is not None:
            return faired(plugged)
        if not retries:
            raise
        trouble = np.flatnonzero(KDTree(error.places).query(contour.points)[0] < 3 * sizes)
    shape = contour.quadratic()
    sizes = np.append(sizes, shape.node_means(sizes[contour.cells].mean(axis=1))[len(sizes) :])
    plainer = recontoured(shape, sizes, sizes / 2, trouble)
    return from_rough(plainer, nearest(shape, plainer.points).least(sizes), gauge, retries - 1)


def _plugged(mesh: Boundary, places: Floats) -> Boundary | None:
    """A linear surface without the tunnels that the remesher has flattened into edges at `places`."""
    mesh = put_on_walls(mesh)
    return cut_and_capped(mesh.quadratic(), KDTree(mesh.points).query(places)[1])
