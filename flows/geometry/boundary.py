"""The boundary of a set A within a box, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.geometry.element import CHILDREN, EDGES, NODES, shape_tables
from flows.geometry.grid import regions


@dataclass(frozen=True, eq=False)
class Boundary:
    """Oriented points (1D), segments (2D) or triangles (3D) that divide `box` into A and its complement.

    Cells are linear (d nodes) or quadratic (corners, then mid-side nodes, in VTK's order). The normal points out of
    A: a curve has A on its left, and a triangle is anticlockwise seen from outside. In 1D the points are sorted.
    Open ends lie on the walls. `corner_inside` tells whether the box's highest corner belongs to A, which also
    tells the empty set from the whole space.
    """

    points: Floats  # (nodes, d)
    cells: Ints  # (cells, nodes of a cell)
    box: Floats  # (d, 2)
    corner_inside: bool

    @staticmethod
    def empty(box: Floats, whole_space: bool) -> "Boundary":
        d = len(box)
        return Boundary(np.empty((0, d)), np.empty((0, d * (d + 1) // 2), dtype=np.int64), box, whole_space)

    @property
    def dimension(self) -> int:
        """Of the space, not of the boundary."""
        return self.points.shape[1]

    @property
    def is_empty(self) -> bool:
        return len(self.cells) == 0

    @property
    def is_quadratic(self) -> bool:
        return self.cells.shape[1] > self.dimension

    @property
    def corners(self) -> Ints:
        return self.cells[:, : self.dimension]

    def moved(self, points: Floats) -> "Boundary":
        return replace(self, points=points)

    def transformed(self, shift: Floats, scale: float) -> "Boundary":
        """The image under x ↦ shift + scale·x."""
        return replace(self, points=shift + scale * self.points, box=shift[:, None] + scale * self.box)

    def with_rim_on_walls(self) -> "Boundary":
        """Put rim nodes that rounding has moved off a wall back on it."""
        points = self.points.copy()
        nodes = np.unique(self.rim)
        for wall in self.box.T:
            points[nodes] = np.where(
                np.abs(points[nodes] - wall) < 1e-7 * np.ptp(self.box, axis=1), wall, points[nodes]
            )
        return self.moved(points)

    def restricted(self, keep: Mask) -> "Boundary":
        """Only the chosen cells, without unused points."""
        return replace(self, cells=self.cells[keep]).compacted()

    def compacted(self) -> "Boundary":
        """Without unused points."""
        used, cells = np.unique(self.cells, return_inverse=True)
        return replace(self, points=self.points[used], cells=cells.reshape(-1, self.cells.shape[1]))

    def quadratic(self) -> "Boundary":
        """The same shape with quadratic cells; new nodes come last."""
        if self.is_quadratic or self.dimension == 1:
            return self
        edges, index = unique_edges(self.cells[:, EDGES[self.dimension - 1]])
        points = np.concatenate([self.points, (self.points[edges[:, 0]] + self.points[edges[:, 1]]) / 2])
        return replace(self, points=points, cells=np.column_stack([self.cells, len(self.points) + index]))

    def linear(self) -> "Boundary":
        """Flat cells through all the nodes; the children of a cell are consecutive."""
        if not self.is_quadratic:
            return self
        return replace(self, cells=self.cells.take(CHILDREN[self.dimension - 1], axis=1).reshape(-1, self.dimension))

    def subdivided(self) -> "Boundary":
        """The same quadratic shape on cells of half the size."""
        k = self.dimension - 1
        fine = self.linear().quadratic()
        middles = NODES[k][CHILDREN[k][:, EDGES[k]]].mean(axis=2).reshape(-1, k)
        points = fine.points.copy()
        points[fine.cells[:, self.dimension :].ravel()] = self.interpolate(self.points, middles).reshape(-1, k + 1)
        return fine.moved(points)

    def coarsened(self) -> "Boundary":
        """The inverse of `subdivided`. A boundary that is no subdivision stays as it is."""
        children = CHILDREN[self.dimension - 1]
        if self.is_empty or len(self.cells) % len(children):
            return self
        corners = self.corners.reshape(-1, children.size)
        cells = corners.take(np.unique(children, return_index=True)[1], axis=1)
        if not np.array_equal(cells.take(children.ravel(), axis=1), corners):
            return self
        return replace(self, cells=cells).compacted()

    def interpolate(self, values: Floats, local: Floats) -> Floats:
        """Nodal vectors (nodes, c) at the reference points (q, d − 1) of every quadratic cell, as (cells, q, c)."""
        return _combined(shape_tables(local)[0], np.ascontiguousarray(values), self.cells)

    def differentiate(self, values: Floats, local: Floats) -> Floats:
        """Their derivatives along the reference axes, as (cells, q, d − 1, c)."""
        flat = _combined(shape_tables(local)[1], np.ascontiguousarray(values), self.cells)
        return flat.reshape(len(self.cells), *local.shape, values.shape[1])

    def area_vectors(self, local: Floats) -> Floats:
        """The outward normal times the area element, as (cells, q, d)."""
        return area_vectors(self.differentiate(self.points, local))

    @cached_property
    def areas_at_nodes(self) -> Floats:
        """The area vectors of each quadratic cell at its own nodes."""
        return self.area_vectors(NODES[self.dimension - 1])

    @cached_property
    def normals(self) -> Floats:
        """Unit outward normals at the nodes: the mean over the cells around each."""
        if self.dimension == 1:
            # Signs alternate, and the last point is a left end of A if A reaches the right wall.
            from_last = np.arange(len(self.points))[::-1] + self.corner_inside
            return np.where(from_last % 2 == 0, 1.0, -1.0)[:, None]
        surface = self.quadratic()
        return unit(surface.node_sums(unit(surface.areas_at_nodes)))[: len(self.points)]

    @cached_property
    def kinks(self) -> Floats:
        """At each node, the largest angle between nodal and cell normals in the quadratic cells around it."""
        misses = length(unit(self.areas_at_nodes) - self.normals[self.cells]).max(axis=1)
        result = np.zeros(len(self.points))
        np.maximum.at(result, self.cells, misses[:, None])
        return 2 * np.arcsin(np.minimum(result / 2, 1))

    def node_sums(self, values: Floats) -> Floats:
        """Add up vectors given for each cell (cells, 1, c), or at (cells, nodes of a cell, c), on the nodes."""
        return scattered(np.ascontiguousarray(values, dtype=float), self.cells, len(self.points))

    @cached_property
    def valences(self) -> Ints:
        """The number of cells at each node."""
        return np.bincount(self.cells.ravel(), minlength=len(self.points))

    def node_means(self, values: Floats) -> Floats:
        """The mean on each node of numbers given for each cell, or at (cells, nodes of a cell)."""
        return self.node_sums(values[:, None, None] if values.ndim == 1 else values[:, :, None])[:, 0] / self.valences

    def curvatures(self, local: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """H = Σκ and K = κ₁κ₂ (0 in 2D) at reference points, each (cells, q), from nodal normals."""
        tangents = self.differentiate(self.points, local)
        turning = self.differentiate(normals, local)
        area = area_vectors(tangents)
        square = dot(area, area)
        # The parallel surface x + tn has the area vector a·(1 + tH + t²K).
        outer, inner = (dot(area_vectors(tangents + sign * turning), area) / square for sign in (1, -1))
        return (outer - inner) / 2, (outer + inner) / 2 - 1

    @cached_property
    def mean_curvature(self) -> Floats:
        """H at the nodes of a quadratic boundary."""
        if self.dimension == 1:
            return np.zeros(len(self.points))
        return self.node_means(self.curvatures(NODES[self.dimension - 1], self.normals)[0])

    @cached_property
    def total_curvature(self) -> Floats:
        """√Σκ² at the nodes of a quadratic boundary, from the middles of the cells around each."""
        mean, gauss = self.curvatures(np.full((1, self.dimension - 1), 1 / self.dimension), self.normals)
        return np.sqrt(np.abs(self.node_means((mean**2 - 2 * gauss)[:, 0])))

    @cached_property
    def cell_sizes(self) -> Floats:
        """The root mean square of each cell's edge lengths."""
        first, second = (self.points.take(self.cells[:, ends], axis=0) for ends in EDGES[self.dimension - 1].T)
        edges = (second - first).reshape(len(first), first.shape[1] * self.dimension)
        return np.sqrt(dot(edges, edges) / first.shape[1])

    @cached_property
    def bulges(self) -> Floats:
        """How far each quadratic cell's mid-side nodes lie from its straight edges, at most."""
        ends = self.points[self.cells[:, EDGES[self.dimension - 1]]]
        return length(self.points[self.cells[:, self.dimension :]] - (ends[:, :, 0] + ends[:, :, 1]) / 2).max(axis=1)

    @cached_property
    def node_components(self) -> Ints:
        """The connected component of each node, numbered from 0."""
        first = regions(self.cells, np.ones(len(self.points), dtype=bool))
        return (np.cumsum(first == np.arange(len(first))) - 1)[first]

    @property
    def component_count(self) -> int:
        return 0 if self.is_empty else int(self.node_components.max()) + 1

    def component_maxima(self, values: Floats) -> Floats:
        """The largest of the nodal `values` on each component."""
        result = np.full(self.component_count, -np.inf)
        np.maximum.at(result, self.node_components, values)
        return result

    def component_means(self, values: Floats) -> Floats:
        return np.bincount(self.node_components, values) / np.bincount(self.node_components)

    @cached_property
    def rim(self) -> Ints:
        """The open ends: nodes (r, 1) of a curve, or directed edges (r, 2 or 3) of a surface, in their cell's order."""
        if self.dimension < 3:
            return np.flatnonzero(np.bincount(self.corners.ravel(), minlength=len(self.points)) == 1)[:, None]
        if self.is_quadratic:
            cell, side = np.nonzero(self.valences[self.cells[:, 3:]] == 1)
            return self.cells[cell[:, None], np.column_stack([EDGES[2][side], 3 + side])]
        edges = self.cells[:, EDGES[2]]
        _, index = unique_edges(edges)
        return edges[np.bincount(index.ravel())[index] == 1]

    @cached_property
    def on_walls(self) -> Mask:
        """Whether each node is a rim node on the low or the high wall of each axis, as (nodes, d, 2)."""
        result = np.zeros((*self.points.shape, 2), dtype=bool)
        nodes = self.rim.ravel()
        slack = 1e-9 * np.ptp(self.box, axis=1)[:, None] + 4 * np.spacing(np.abs(self.box))
        result[nodes] = np.abs(self.points[nodes, :, None] - self.box) <= slack
        return result

    @property
    def rim_corners(self) -> Ints:
        """The nodes at which the rim of a surface crosses an edge of the box, joins one or leaves one."""
        walls = self.on_walls.reshape(len(self.points), -1)
        turns = self.rim[(walls[self.rim[:, 0]] != walls[self.rim[:, 1]]).any(axis=1), :2]
        return np.unique(turns[walls.sum(axis=1)[turns] > 1])


def unique_edges(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct edges (e, 2) among node pairs (…, 2), and the index of each pair among them."""
    count = int(ends.max(initial=0)) + 1
    first, second = ends[..., 0], ends[..., 1]
    keys, index = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_inverse=True)
    return np.column_stack(np.divmod(keys, count)), index.reshape(ends.shape[:-1])


def area_vectors(tangents: Floats) -> Floats:
    """The normal times the area element, from tangents of shape (…, d − 1, d)."""
    if tangents.shape[-1] == 2:
        return np.stack([tangents[..., 0, 1], -tangents[..., 0, 0]], axis=-1)
    return _crossed(np.ascontiguousarray(tangents).reshape(-1, 2, 3)).reshape(*tangents.shape[:-2], 3)


def dot(first: Floats, second: Floats) -> Floats:
    if first.shape != second.shape or not (first.flags.carray and second.flags.carray) or first.dtype != float:
        return np.einsum("...i,...i->...", first, second)
    return _dots(first.reshape(-1), second.reshape(-1), first.shape[-1]).reshape(first.shape[:-1])


def length(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    return _units(np.array(vectors, dtype=float, order="C").reshape(-1, vectors.shape[-1])).reshape(vectors.shape)


@compiled()
def _dots(first: Floats, second: Floats, d: int) -> Floats:
    """NumPy is slow on so short an axis."""
    result = np.empty(len(first) // d)
    for row in range(len(result)):
        total = 0.0
        for place in range(row * d, row * d + d):
            total += first[place] * second[place]
        result[row] = total
    return result


@compiled(error_model="numpy")
def _units(vectors: Floats) -> Floats:
    for row in range(len(vectors)):
        square = 0.0
        for axis in range(vectors.shape[1]):
            square += vectors[row, axis] ** 2
        factor = 1 / max(np.sqrt(square), 1e-300)
        for axis in range(vectors.shape[1]):
            vectors[row, axis] *= factor
    return vectors


@compiled(fastmath={"contract"})
def _combined(table: Floats, values: Floats, cells: Ints) -> Floats:
    """table @ values[cells], which NumPy is slow at for so many small matrices."""
    result = np.empty((len(cells), len(table), values.shape[1]))
    own = np.zeros(6)
    padded = np.zeros((len(table), 6))
    padded[:, : table.shape[1]] = table
    for cell in range(len(cells)):
        for column in range(values.shape[1]):
            for node in range(cells.shape[1]):
                own[node] = values[cells[cell, node], column]
            for row in range(len(table)):
                total = 0.0
                for node in range(6):  # a fixed count, so that the loop unrolls
                    total += padded[row, node] * own[node]
                result[cell, row, column] = total
    return result


@compiled()
def scattered(values: Floats, cells: Ints, count: int) -> Floats:
    """The sums on `count` nodes of vectors given at (cells, 1 or nodes of a cell, c)."""
    sums, last = np.zeros((count, values.shape[2])), values.shape[1] - 1
    for cell in range(len(cells)):
        for node in range(cells.shape[1]):
            for column in range(values.shape[2]):
                sums[cells[cell, node], column] += values[cell, min(node, last), column]
    return sums


@compiled()
def _crossed(pairs: Floats) -> Floats:
    result = np.empty((len(pairs), 3))
    for row in range(len(pairs)):
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            result[row, axis] = pairs[row, 0, i] * pairs[row, 1, j] - pairs[row, 0, j] * pairs[row, 1, i]
    return result
