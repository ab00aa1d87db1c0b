"""Share a mesh out among ranks."""

import basix.ufl
import numpy as np
import ufl
from dolfinx import graph, mesh
from mpi4py import MPI

from flows.arrays import Floats, Ints


def distributed_mesh(comm: MPI.Intracomm, cells: Ints, points: Floats, element: basix.ufl._ElementBase) -> mesh.Mesh:
    """Collective. Every rank passes the whole mesh."""
    own_cells, own_points = np.array_split(cells, comm.size)[comm.rank], np.array_split(points, comm.size)[comm.rank]
    # ParMETIS can hang on a mesh with few cells.
    scotch = mesh.create_cell_partitioner(graph.partitioner_scotch(), mesh.GhostMode.none, 2)
    return mesh.create_mesh(comm, own_cells, ufl.Mesh(element), own_points, scotch if comm.size > 1 else None)
