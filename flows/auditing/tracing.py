"""The boundary of a set that is known only by its labels, on a grid refined where the contour gets one wrong."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.densities.classes import Classes
from flows.geometry.boundary import Boundary, area_vectors, unit
from flows.geometry.contour import crossed_edges
from flows.geometry.grid import Grid, diameters

# By dimension: the first grid's cells along the box, their size in deviations of the densities' peaks, …
FIRST_CELLS = {2: 128, 3: 20}
SURVEY_SIZE = {2: 0.07, 3: 0.7}
# … and the bisections that place a node on its edge.
BISECTIONS = {1: 36, 2: 16, 3: 13}
LINE_NODES = 20_000
MOST_SURVEY_CELLS = 400_000
MOST_FACETS = 400_000


class Tracer:
    """In working coordinates. An island is found if the survey meets it, or if it holds one of the `probes`."""

    def __init__(
        self, classes: Classes, labels: Callable[[Floats], Mask], box: Floats, epsilon: float, probes: Floats
    ) -> None:
        self._classes, self._labels, self._epsilon = classes, labels, epsilon
        d = classes.dimension

        def too_coarse(grid: Grid, cells: Ints) -> Mask:
            return classes.landmarks.coarseness(grid.points[cells], slack=2.5) > SURVEY_SIZE[d]

        self._grid = Grid.coarse(box, FIRST_CELLS[d]).refined(too_coarse, MOST_SURVEY_CELLS)
        self._inside = labels(self._grid.points)
        self._probes = probes[((probes > box[:, 0]) & (probes < box[:, 1])).all(axis=1)]
        self._log_top = float(np.quantile(classes.log_rho(probes), 0.25))
        # The crossings found so far, by the sorted keys of their edges.
        self._keys, self._crossings = np.array([-1]), np.zeros((1, d))

    def boundaries(self, tolerance: float) -> tuple[list[Boundary], bool]:
        """A rough contour, then one within `tolerance` where the mass is; and whether the limit allowed that."""
        self._find(self._probes, tolerance)
        rough = self._refined(4 * tolerance, MOST_FACETS // 3)[0]
        fine, complete = self._refined(tolerance, max(MOST_FACETS, 1.5 * len(rough.cells)))
        return [rough, fine], complete

    def _refined(self, tolerance: float, most_facets: float) -> tuple[Boundary, bool]:
        passed = np.empty(0, dtype=np.int64)
        while True:
            edges, mesh = self._contour()
            # A facet keeps its nodes until its cell is split, so it is tested once.
            keys = (_keys(edges)[mesh.cells] * np.array([3, 1_000_003, 7_000_003])[: mesh.dimension]).sum(axis=1)
            wrong = ~np.isin(keys, passed)
            wrong[wrong] = self._astray(mesh.points[mesh.cells[wrong]], tolerance)
            passed = keys[~wrong]
            marked = self._cells_on(edges[mesh.cells[wrong]], tolerance)
            if not marked.any() or len(mesh.cells) > most_facets:
                return mesh, not marked.any()
            self._bisect(marked)

    def _contour(self) -> tuple[Ints, Boundary]:
        grid = self._grid
        edges, facets = crossed_edges(grid.points, grid.cells, self._inside.astype(float))
        keys = _keys(edges)
        index = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        points, new = self._crossings[index], self._keys[index] != keys
        start, end = edges[new].T
        points[new] = _bisected(self._labels, grid.points[start], grid.points[end], self._inside[start])
        if len(keys):
            self._keys, self._crossings = keys, points
        return edges, Boundary(points, facets, grid.box, bool(self._inside[grid.highest_corner]))

    def _astray(self, facets: Floats, tolerance: float) -> Mask:
        """Whether the labels just off a facet's two sides are not those of the contour. The tails may be coarser."""
        centres, normals = facets.mean(axis=1), unit(area_vectors(facets[:, 1:] - facets[:, :1]))
        log_rho = np.max([self._classes.log_rho(centres + t * self._epsilon * normals) for t in (-1, 0, 1)], axis=0)
        slack = tolerance * np.exp(np.clip((self._log_top - log_rho) / 2, 0, 30))
        tested = diameters(facets) > 2 * slack
        centres, steps = centres[tested], (slack[:, None] * normals)[tested]
        tested[tested] = self._labels(centres + steps) | ~self._labels(centres - steps)
        return tested

    def _cells_on(self, edges: Ints, tolerance: float) -> Mask:
        """The cells all of whose corners are ends of those edges: the cells that the facets lie in."""
        ends = np.bincount(edges.ravel(), minlength=len(self._inside)) > 0
        return self._larger_than(tolerance, ends[self._grid.cells].all(axis=1))

    def _find(self, probes: Floats, tolerance: float) -> None:
        """Refine until the grid point nearest to each probe has its label."""
        labels = self._labels(probes)
        while len(probes) and len(self._grid.cells) < 3 * MOST_SURVEY_CELLS:
            distances, nearest = KDTree(self._grid.points, balanced_tree=False).query(probes)
            missed = (self._inside[nearest] != labels) & (distances > tolerance)
            probes, labels = probes[missed], labels[missed]
            near = np.bincount(nearest[missed], minlength=len(self._inside)) > 0
            marked = self._larger_than(tolerance, near[self._grid.cells].any(axis=1))
            if not marked.any():
                return
            self._bisect(marked)

    def _bisect(self, marked: Mask) -> None:
        self._grid = self._grid.bisected(marked)[0]
        self._inside = np.append(self._inside, self._labels(self._grid.points[len(self._inside) :]))

    def _larger_than(self, size: float, marked: Mask) -> Mask:
        marked[marked] = diameters(self._grid.points[self._grid.cells[marked]]) > size
        return marked


def traced_on_line(labels: Callable[[Floats], Mask], box: Floats, probes: Floats) -> Boundary:
    nodes = np.union1d(probes.clip(*box[0]), np.linspace(box[0, 0], box[0, 1], LINE_NODES))[:, None]
    inside = labels(nodes)
    changes = np.flatnonzero(np.diff(inside))
    points = _bisected(labels, nodes[changes], nodes[changes + 1], inside[changes])
    return Boundary(points, np.arange(len(points))[:, None], box, bool(inside[-1]))


def _bisected(labels: Callable[[Floats], Mask], start: Floats, end: Floats, start_labels: Mask) -> Floats:
    """Where the label changes on each segment. Labels have no slope for a faster method to use."""
    for _ in range(BISECTIONS[start.shape[1]]):
        middle = (start + end) / 2
        same = (labels(middle) == start_labels)[:, None]
        start, end = np.where(same, middle, start), np.where(same, end, middle)
    return (start + end) / 2


def _keys(edges: Ints) -> Ints:
    return (edges[:, 0] << 32) + edges[:, 1]
