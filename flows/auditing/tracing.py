"""The boundary of any classifier, on a grid refined where the contour gets a label wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.auditing.islands import Hunt, Margin
from flows.densities.classes import Classes
from flows.geometry.boundary import Boundary, area_vectors, unit
from flows.geometry.contour import crossed_edges
from flows.geometry.extension import extended_distance
from flows.geometry.grid import Grid, diameters
from flows.geometry.locator import encloses, nearest

# By dimension: the first grid's cells along the box, their size in deviations of the densities' peaks, …
FIRST_CELLS = {2: 128, 3: 20}
SURVEY_SIZE = {2: 0.07, 3: 0.7}
# … and the bisections that place a node on its edge.
BISECTIONS = {1: 36, 2: 16, 3: 13}
LINE_NODES = 20_000
MOST_SURVEY_CELLS = 400_000
MOST_ADDED_CELLS = 800_000  # by each search for islands
# By dimension: the size of cell at which the hunt leaves the rest to descent. At a kink of the score it would not end.
FINEST_HUNTED = {2: 1e-3, 3: 0.1}
MOST_FACETS = 400_000
# A point is missed if it is on the wrong side of the contour by more than this many tolerances.
MISSED = 3
SPECK = 1e-7  # the size of an island of which only a point is known


class Tracer:
    """In working coordinates. An island is found if the survey meets it, or if it holds one of the `probes`.

    The tolerance holds where the density is like that at the `typical` points.
    """

    def __init__(
        self,
        classes: Classes,
        labels: Callable[[Floats], Mask],
        box: Floats,
        epsilon: float,
        probes: Floats,
        typical: Floats,
    ) -> None:
        self._classes, self._labels, self._epsilon = classes, labels, epsilon
        d = classes.dimension

        def too_coarse(grid: Grid, cells: Ints) -> Mask:
            return classes.landmarks.coarseness(grid.points[cells], slack=2.5) > SURVEY_SIZE[d]

        self._grid = Grid.coarse(box, FIRST_CELLS[d]).refined(too_coarse, MOST_SURVEY_CELLS)
        self._inside = labels(self._grid.points)
        self._probes = probes[((probes > box[:, 0]) & (probes < box[:, 1])).all(axis=1)]
        self._log_top = float(np.quantile(classes.log_rho(typical), 0.25))
        # The crossings found so far, by the sorted keys of their edges.
        self._keys, self._crossings = np.array([-1]), np.zeros((1, d))

    def boundaries(self, tolerance: float, margin: Margin | None) -> tuple[list[Boundary], bool]:
        """A rough contour, then one within `tolerance` where the mass is; and whether the limits allowed that."""
        probes, hunted = self._probes, True
        if margin is not None:
            hunt = Hunt(margin, lambda points: self._slack(points, FINEST_HUNTED[points.shape[1]]))
            limit = len(self._grid.cells) + MOST_ADDED_CELLS
            self._adopt(self._grid.refined(hunt.may_hide_crossing, limit))
            probes, hunted = np.vstack([probes, hunt.finds(self._grid)]), len(self._grid.cells) <= limit
        labels = self._labels(probes)
        found = self._find(probes, tolerance, labels)
        rough = self._refined(4 * tolerance, MOST_FACETS // 3)[0]
        # The grid point that has a probe's label may belong to another component.
        missed = self._missed(rough, probes, labels, 4 * tolerance)
        if found and missed.any():
            found = self._find(probes[missed], tolerance)
            rough = self._refined(4 * tolerance, MOST_FACETS // 3)[0]
        fine, complete = self._refined(tolerance, max(MOST_FACETS, 1.5 * len(rough.cells)))
        contours = []
        for contour, nearness in ((rough, 4 * tolerance), (fine, tolerance)):
            missed = self._missed(contour, probes, labels, nearness)
            contours.append(_with_specks(contour, probes[missed], labels[missed], nearness))
        return contours, hunted and found and complete

    def _missed(self, contour: Boundary, probes: Floats, labels: Mask, tolerance: float) -> Mask:
        missed = sides(contour, probes) != labels
        if missed.any() and not contour.is_empty:
            distances = nearest(contour.quadratic(), probes[missed]).distances
            missed[missed] = distances > MISSED * self._slack(probes[missed], tolerance)
        return missed

    def _slack(self, points: Floats, tolerance: float, normals: Floats | None = None) -> Floats:
        """The tails may be coarser, unless the adversary reaches mass along the normals, or else along an axis."""
        moves = np.eye(points.shape[1]) if normals is None else [normals]
        reached = [points, *(points + t * self._epsilon * move for move in moves for t in (-1, 1))]
        log_rho = np.max([self._classes.log_rho(places) for places in reached], axis=0)
        return tolerance * np.exp(np.clip((self._log_top - log_rho) / 2, 0, 30))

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
            self._adopt(self._grid.bisected(marked)[0])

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
        """Whether the labels just off a facet's two sides are not those of the contour."""
        centres, normals = facets.mean(axis=1), unit(area_vectors(facets[:, 1:] - facets[:, :1]))
        slack = self._slack(centres, tolerance, normals)
        tested = diameters(facets) > 2 * slack
        centres, steps = centres[tested], (slack[:, None] * normals)[tested]
        tested[tested] = self._labels(centres + steps) | ~self._labels(centres - steps)
        return tested

    def _cells_on(self, edges: Ints, tolerance: float) -> Mask:
        """The cells all of whose corners are ends of those edges: the cells that the facets lie in."""
        ends = np.bincount(edges.ravel(), minlength=len(self._inside)) > 0
        return self._larger_than(tolerance, ends[self._grid.cells].all(axis=1))

    def _find(self, probes: Floats, tolerance: float, labels: Mask | None = None) -> bool:
        """Refine until each probe's nearest grid point is close, or has its label. False if the limit came first."""
        limit = len(self._grid.cells) + MOST_ADDED_CELLS
        slack = self._slack(probes, tolerance)
        while len(self._grid.cells) < limit:
            distances, nodes = KDTree(self._grid.points, balanced_tree=False).query(probes)
            missed = distances > slack
            if labels is not None:
                missed &= self._inside[nodes] != labels
                labels = labels[missed]
            probes, slack = probes[missed], slack[missed]
            near = np.bincount(nodes[missed], minlength=len(self._inside)) > 0
            marked = self._larger_than(tolerance, near[self._grid.cells].any(axis=1))
            if not marked.any():
                return True
            self._adopt(self._grid.bisected(marked)[0])
        return False

    def _adopt(self, finer: Grid) -> None:
        self._grid = finer
        self._inside = np.append(self._inside, self._labels(finer.points[len(self._inside) :]))

    def _larger_than(self, size: float, marked: Mask) -> Mask:
        marked[marked] = diameters(self._grid.points[self._grid.cells[marked]]) > size
        return marked


def sides(boundary: Boundary, points: Floats) -> Mask:
    """Whether points lie in the set that a flat boundary encloses."""
    return extended_distance(boundary, points) > 0 if boundary.dimension == 1 else encloses(boundary, points)


def _with_specks(contour: Boundary, points: Floats, labels: Mask, spacing: float) -> Boundary:
    """Add a tiny simplex around each point. The adversary needs no more to win the whole ball of radius ε."""
    d = contour.dimension
    corners = SPECK * (np.eye(d + 1, d) - 1 / (d + 1))
    outwards = np.array([[0, 1], [1, 2], [2, 0]] if d == 2 else [[0, 1, 2], [3, 1, 0], [3, 2, 1], [3, 0, 2]])
    tree, kept = KDTree(points), np.ones(len(points), dtype=bool)
    for index, point in enumerate(points):
        if kept[index]:
            near = np.array(tree.query_ball_point(point, spacing))
            kept[near[(near > index) & (labels[near] == labels[index])]] = False
    points = points[kept]
    cells = np.where(labels[kept, None, None], outwards, outwards[:, ::-1])
    cells = len(contour.points) + (d + 1) * np.arange(len(points))[:, None, None] + cells
    nodes = np.vstack([contour.points, (points[:, None] + corners).reshape(-1, d)])
    return replace(contour, points=nodes, cells=np.vstack([contour.cells, cells.reshape(-1, d)]))


def traced_on_line(labels: Callable[[Floats], Mask], box: Floats, probes: Floats, margin: Margin | None) -> Boundary:
    grid = Grid.uniform(box, np.array([LINE_NODES]))
    if margin is not None:
        hunt = Hunt(margin, lambda points: np.full(len(points), SPECK))
        grid = grid.refined(hunt.may_hide_crossing, MOST_ADDED_CELLS)
        probes = np.vstack([probes, hunt.finds(grid)])
    nodes = np.union1d(probes.clip(*box[0]), grid.points)[:, None]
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
