"""The first bulk mesh of a case, and whether the last one will fit in memory."""

import basix.ufl
import dolfinx
import numpy as np
import psutil
import ufl
from mpi4py import MPI
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.domain import Domain
from flows.errors import InputError
from flows.fem.huber.mesh import BulkMesh
from flows.geometry.grid import Grid, diameters

# The peak over refinement, the solve and the bounds, by dimension.
BYTES_PER_CELL = {2: 1000, 3: 800}
# A uniform mesh is made by halving one that has at most this many cells along each side.
COARSEST = {2: 64, 3: 24}
# By dimension, a start grid with more cells than this is thinned to what the budget ε can show.
MOST_KEPT = {2: 20_000, 3: 80_000}
# A start cell spans at most this many standard deviations of a landmark, which reaches less far by the slack.
COARSENESS, SLACK = 3.0, 2.0
MOST_ADDED = 1_500_000


def halvings(dimension: int, resolution: int) -> tuple[int, int]:
    """A coarse count n and a number k, with n·2ᵏ at least `resolution` and little more."""
    levels = 0
    while resolution > COARSEST[dimension]:
        resolution, levels = (resolution + 1) // 2, levels + 1
    return resolution, levels


def estimate_memory(dimension: int, resolution: int) -> int:
    """The bytes that all ranks together need for a bulk mesh with `resolution` cells along each side."""
    count, levels = halvings(dimension, resolution)
    return BYTES_PER_CELL[dimension] * dimension * (dimension - 1) * (count << levels) ** dimension


def require_memory(dimension: int, resolution: int, comm: MPI.Intracomm) -> None:
    """Collective. Raises InputError on all ranks if the share of some machine exceeds its free memory."""
    machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
    available = comm.allreduce(psutil.virtual_memory().available * comm.size // machine.size, MPI.MIN)
    machine.Free()
    needed = estimate_memory(dimension, resolution)
    if needed > available:
        raise InputError(
            f"resolution = {resolution} needs about {needed / 1e9:,.1f} GB of memory in {dimension} dimensions, and "
            f"{available / 1e9:,.1f} GB are free. Lower it, or run on more machines."
        )


def first_mesh(
    domain: Domain, grid: Grid, epsilon: float, comm: MPI.Intracomm, resolution: int | None
) -> tuple[BulkMesh, list[Floats]]:
    """Collective. A mesh for budgets from `epsilon` up, and the spacings of the uniform refinements still to come."""
    d = domain.dimension
    if resolution is None:
        keep = len(grid.cells) <= MOST_KEPT[d]
        return distributed(grid if keep else _detailed(Grid.coarse(grid.box, 8), domain, grid, epsilon, 1), comm), []
    count, levels = halvings(d, resolution)
    start = _detailed(Grid.uniform(grid.box, np.full(d, count)), domain, grid, epsilon, 2**levels)
    spacings = [np.ptp(grid.box, axis=1) / (count << level) for level in range(1, levels + 1)]
    return distributed(start, comm, levels), spacings


def distributed(grid: Grid, comm: MPI.Intracomm, levels: int = 0) -> BulkMesh:
    """Collective. Share out a grid that every rank holds, so that it is balanced after `levels` uniform halvings."""
    d = len(grid.box)
    element = basix.ufl.element("Lagrange", {2: "triangle", 3: "tetrahedron"}[d], 1, shape=(d,))
    cells, loads = grid.cells, 2.0 ** np.maximum(d * levels - grid.depths, 0)
    # Cut across the longest side again and again, and keep the part of this rank's group.
    first, count = 0, comm.size
    while count > 1 and len(cells):
        centres, lower = grid.points[cells].mean(axis=1), count // 2
        order = np.argsort(centres[:, np.ptp(centres, axis=0).argmax()], kind="stable")
        cut = np.searchsorted(np.cumsum(loads[order]), loads.sum() * lower / count, side="right")
        if comm.rank < first + lower:
            kept, count = order[:cut], lower
        else:
            kept, first, count = order[cut:], first + lower, count - lower
        cells, loads = cells[kept], loads[kept]

    def stay(*_: object) -> object:
        return dolfinx.graph.adjacencylist(np.full((len(cells), 1), comm.rank, dtype=np.int32))._cpp_object

    points = np.array_split(grid.points, comm.size)[comm.rank]
    return BulkMesh(dolfinx.mesh.create_mesh(comm, cells, ufl.Mesh(element), points, stay if comm.size > 1 else None))


def _detailed(base: Grid, domain: Domain, grid: Grid, epsilon: float, later: int) -> Grid:
    """Refine `base` to the landmarks, and to the detail of `grid` that a minimiser for this ε can keep.

    Cells of `base` that need no more than the division by `later` that is still to come are left as they are.
    """
    sample = domain.classes.sample(grid.points)
    cells = grid.cells[(sample.log_rho > domain.log_significant - 2)[grid.cells].any(axis=1)]
    spread = np.ptp(sample.contrast[cells], axis=1)
    corners = grid.points[cells[spread > 0]]
    sizes = diameters(corners)
    # Where g/ρ has the slope G, a part of width h gains at most h·min(1, Gh) on each unit of area, and costs 2ε.
    # Nodes lie closer together than a cell's diameter by about 1.5.
    sizes = np.maximum(1.3 * sizes, 1.5 * np.maximum(2 * epsilon, np.sqrt(2 * epsilon * sizes / spread[spread > 0])))
    largest = float(diameters(base.points[base.cells[:1]])[0])
    finest = largest / later
    tree = KDTree(corners[sizes < finest].mean(axis=1), balanced_tree=False, compact_nodes=False)
    sizes = np.append(sizes[sizes < finest], np.inf)

    def too_coarse(current: Grid, cells: Ints) -> Mask:
        corners = current.points[cells]
        own = diameters(corners)
        distance, nearest = tree.query(corners.mean(axis=1), distance_upper_bound=own.max() / 2)
        coarseness = domain.classes.landmarks.coarseness(corners, SLACK) * np.minimum(finest / own, 1)
        return (distance < own / 2) & (own > sizes[nearest]) | (coarseness > COARSENESS)

    return base.refined(too_coarse, len(base.cells) + MOST_ADDED)
