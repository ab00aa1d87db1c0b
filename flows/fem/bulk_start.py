"""The first bulk mesh of a case, and whether the last one will fit in memory."""

import basix.ufl
import dolfinx
import numpy as np
import psutil
import ufl
from mpi4py import MPI
from scipy.spatial import KDTree

from flows.arrays import Ints
from flows.errors import InputError
from flows.fem.bulk_mesh import BulkMesh
from flows.geometry.grid import Grid, diameters

# The peak over refinement, the solve and the bounds, by dimension.
BYTES_PER_CELL = {2: 900, 3: 900}
# A uniform mesh is made by halving one that has at most this many cells along each side.
COARSEST = {2: 64, 3: 24}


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


def distributed(grid: Grid, comm: MPI.Intracomm) -> BulkMesh:
    """Collective. Share out a grid that every rank holds."""
    d = len(grid.box)
    element = basix.ufl.element("Lagrange", {2: "triangle", 3: "tetrahedron"}[d], 1, shape=(d,))
    cells, points = (np.array_split(array, comm.size)[comm.rank] for array in (grid.cells, grid.points))
    # ParMETIS can hang on a mesh with few cells.
    scotch = dolfinx.mesh.create_cell_partitioner(dolfinx.graph.partitioner_scotch(), dolfinx.mesh.GhostMode.none, 2)
    return BulkMesh(dolfinx.mesh.create_mesh(comm, cells, ufl.Mesh(element), points, scotch if comm.size > 1 else None))


def uniform_like(grid: Grid, count: int, finest: float, comm: MPI.Intracomm) -> BulkMesh:
    """Collective. `count` cells along each side, and smaller ones where `grid` has cells smaller than `finest`."""
    corners = grid.points[grid.cells]
    sizes = diameters(corners)
    centres, sizes = corners[sizes < finest].mean(axis=1), sizes[sizes < finest]

    def too_coarse(uniform: Grid, cells: Ints) -> np.ndarray:
        own = diameters(uniform.points[cells])
        distance, nearest = tree.query(uniform.points[cells].mean(axis=1))
        return (distance < own / 2) & (own > 1.3 * np.append(sizes, np.inf)[nearest])

    tree = KDTree(centres)
    uniform = Grid.uniform(grid.box, np.full(len(grid.box), count))
    return distributed(uniform.refined(too_coarse, len(uniform.cells) + 4 * len(sizes)), comm)
