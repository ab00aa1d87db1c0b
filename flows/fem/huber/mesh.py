"""A distributed simplicial mesh, seen from one rank as plain arrays."""

from typing import SupportsFloat

import dolfinx
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.fem.huber.shared import MAXIMUM, Shared
from flows.geometry.boundary import scattered


class BulkMesh:
    """This rank's cells, with their nodes (owned ones first) and edges. Methods are collective unless they say not.

    Cells are never ghosted. A nodal array has a row for each local node, and agrees between ranks on shared nodes.
    """

    def __init__(self, mesh: dolfinx.mesh.Mesh) -> None:
        self.mesh, self.comm = mesh, mesh.comm
        topology = mesh.topology
        self.dimension = d = topology.dim
        topology.create_entities(1)
        self.nodes = _shared(self.comm, topology.index_map(0))
        self.shared_edges = _shared(self.comm, topology.index_map(1))
        self.cell_count = topology.index_map(d).size_global
        self.cells = topology.connectivity(d, 0).array.reshape(-1, d + 1)
        self.edges = topology.connectivity(1, 0).array.reshape(-1, 2)
        self.cell_edges = topology.connectivity(d, 1).array.reshape(-1, d * (d + 1) // 2)
        self.points = np.empty((len(self.nodes.numbers), d))
        coordinates = np.empty(len(self.points), dtype=np.int32)
        coordinates[self.cells] = mesh.geometry.dofmaps[0]
        self.points[:] = mesh.geometry.x[coordinates, :d]
        # The gradients (cells, d + 1, d) of the hat functions, and each cell's volume and longest edge.
        self.hats, self.volumes, self.diameters = _geometry(self.points, self.cells)

    def total(self, value: SupportsFloat) -> float:
        return self.comm.allreduce(float(value))

    def largest(self, values: Floats) -> float:
        """The maximum over all ranks, or 0 if that is greater."""
        return float(self.comm.allreduce(float(values.max(initial=0.0)), MPI.MAX))

    def node_sums(self, values: Floats) -> Floats:
        """For each node, the sum of a number or vector over the cells around it."""
        columns = values.reshape(len(values), 1, int(np.prod(values.shape[1:])))
        return self.nodes.combine(scattered(columns, self.cells, len(self.points))).reshape(-1, *values.shape[1:])

    def node_maxima(self, values: Floats) -> Floats:
        """For each node, the maximum of a number over the cells around it."""
        result = np.full(len(self.points), -np.inf)
        for corner in self.cells.T:
            np.maximum.at(result, corner, values)
        return self.nodes.combine(result, MAXIMUM)

    def cell_means(self, values: Floats) -> Floats:
        """The mean of a nodal array over each cell's corners. Not collective."""
        return sum(values[corner] for corner in self.cells.T) / (self.dimension + 1)

    def cell_maxima[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """The maximum of a nodal array over each cell's corners. Not collective."""
        result = values[self.cells[:, 0]]
        for corner in self.cells.T[1:]:
            np.maximum(result, values[corner], out=result)
        return result

    def gradients(self, values: Floats) -> Floats:
        """The gradient of a piecewise linear function in each cell. Not collective."""
        return _gradients(self.cells, self.hats, values)

    def divergences(self, vectors: Floats) -> Floats:
        """The divergence of a piecewise linear field in each cell. Not collective."""
        terms = (self.gradients(column.copy())[:, axis] for axis, column in enumerate(vectors.T))
        return sum(terms, np.zeros(len(self.cells)))

    def cut_cells(self, values: Floats) -> Ints:
        """The cells in which `values > 0` changes. Not collective."""
        return np.flatnonzero(self.cell_maxima(values > 0) & self.cell_maxima(values <= 0))

    def edge_vectors(self) -> Floats:
        """Not collective."""
        return self.points[self.edges[:, 1]] - self.points[self.edges[:, 0]]

    def edges_longer(self, cells: Ints, sizes: Floats) -> Mask:
        """The edges that are longer than the size given for one of these cells. Not collective."""
        edges = self.cell_edges[cells]
        ends = self.points[self.edges[edges]]
        marked = np.zeros(len(self.edges), dtype=bool)
        marked[edges[np.linalg.norm(ends[:, :, 1] - ends[:, :, 0], axis=2) > sizes[:, None]]] = True
        return marked

    def refined(self, edges: Mask) -> tuple["BulkMesh", NDArray[np.int32]]:
        """Split these edges. Children stay on their parent's rank; also returns the parent of each cell."""
        mesh, parents, _ = dolfinx.mesh.refine(self.mesh, np.flatnonzero(edges).astype(np.int32), partitioner=None)
        # The parents are listed in the order in which the cells were made, before the new mesh renumbered them.
        made = np.asarray(mesh.topology.original_cell_index)
        return BulkMesh(mesh), np.asarray(parents)[made - (self.comm.scan(len(made)) - len(made))]

    def prolonged(self, values: Floats, fine: "BulkMesh", parents: NDArray[np.int32]) -> Floats:
        """A piecewise linear function on a refinement of this mesh."""
        parent = np.empty(len(fine.points), dtype=np.int32)
        parent[fine.cells] = parents[:, None]
        origin = self.cells[parent, 0]
        result = values[origin] + np.einsum(
            "ni,ni->n", self.gradients(values)[parent], fine.points - self.points[origin]
        )
        result[fine.nodes.owned :] = 0
        return fine.nodes.combine(result)


def _shared(comm: MPI.Intracomm, index_map: dolfinx.common.IndexMap) -> Shared:
    return Shared(comm, index_map.size_local, index_map.ghosts)


@compiled(error_model="numpy")
def _geometry(points: Floats, cells: Ints) -> tuple[Floats, Floats, Floats]:
    d = points.shape[1]
    hats, volumes, diameters = np.zeros((len(cells), d + 1, d)), np.empty(len(cells)), np.empty(len(cells))
    sides = np.eye(3)
    for cell in range(len(cells)):
        longest = 0.0
        for i in range(d + 1):
            for j in range(i):
                square = 0.0
                for axis in range(d):
                    step = points[cells[cell, i], axis] - points[cells[cell, j], axis]
                    square += step * step
                    if j == 0:
                        sides[i - 1, axis] = step
                longest = max(longest, square)
        # The inverse of the matrix of sides, by cofactors.
        determinant = 0.0
        for i in range(d):
            for axis in range(d):
                j, k, a, b = (i + 1) % 3, (i + 2) % 3, (axis + 1) % 3, (axis + 2) % 3
                hats[cell, i + 1, axis] = sides[j, a] * sides[k, b] - sides[j, b] * sides[k, a]
            determinant += hats[cell, i + 1, 0] * sides[i, 0]
        for i in range(1, d + 1):
            for axis in range(d):
                hats[cell, i, axis] /= determinant
                hats[cell, 0, axis] -= hats[cell, i, axis]
        volumes[cell], diameters[cell] = abs(determinant) / (d * (d - 1)), np.sqrt(longest)
    return hats, volumes, diameters


@compiled()
def _gradients(cells: Ints, hats: Floats, values: Floats) -> Floats:
    result = np.zeros((len(cells), hats.shape[2]))
    for cell in range(len(cells)):
        for corner in range(1, cells.shape[1]):
            rise = values[cells[cell, corner]] - values[cells[cell, 0]]
            for axis in range(hats.shape[2]):
                result[cell, axis] += rise * hats[cell, corner, axis]
    return result
