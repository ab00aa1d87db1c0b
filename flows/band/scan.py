"""The band of any boundary, scanned by parallel lines.

On each line the points within ε of the flat facets are known exactly, whatever the corners, necks and walls. What is
left is to integrate the lines' masses over their places, in one dimension less.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints, Mask
from flows.band.chords import band_chords
from flows.band.facets import Facets
from flows.band.rays import line_masses
from flows.densities.classes import Classes
from flows.densities.landmarks import Landmarks
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unit
from flows.geometry.element import EDGES, NODES, barycentric
from flows.geometry.grid import Grid, diameters
from flows.geometry.locator import windings
from flows.geometry.quadrature import CLOSED_RULES, cell_integrals

# By dimension: curved cells are halved until they are flat enough, or would give more facets than this.
MOST_FACETS = {2: 40_000, 3: 10_000}
# The edges between flat facets add to a band, by up to 0.2% on a coarse surface, so it gets more of them.
MOST_BAND_FACETS = {2: 40_000, 3: 130_000}
# By dimension: the cells along the longest side of the first grid of lines.
FIRST_CELLS = {2: 256, 3: 16}
MOST_DETAILS = 1_000_000


def scanned_mass(classes: Classes, boundary: Boundary, epsilon: float, accuracy: float) -> float:
    """The mass of f₀ outside A, and of f₁ inside it, within ε of a quadratic boundary."""
    mesh = _flattened(boundary, accuracy, MOST_BAND_FACETS)
    walls = mesh.box if len(mesh.rim) else classes.support
    return _Scan(classes, [mesh], epsilon, walls, lambda inside: (~inside[0], inside[0]), accuracy).total()


def scanned_disagreement(classes: Classes, first: Boundary, second: Boundary, accuracy: float) -> float:
    """ρ(A △ B), for quadratic boundaries in one box."""
    meshes = [_flattened(boundary, accuracy, MOST_FACETS) for boundary in (first, second)]
    return _Scan(classes, meshes, 0.0, first.box, lambda inside: (inside[0] != inside[1],) * 2, accuracy).total()


def _flattened(boundary: Boundary, accuracy: float, most_facets: dict[int, int]) -> Boundary:
    """Flat facets that lie as much inside the curved cells as outside."""
    d = boundary.dimension
    if boundary.bulges.max() <= 1e-9 * boundary.cell_sizes.max():
        return replace(boundary, cells=boundary.corners).compacted()
    while boundary.bulges.max() > 30 * accuracy and len(boundary.cells) * 4 ** (d - 1) <= most_facets[d]:
        boundary = boundary.subdivided()
    ends = boundary.points[boundary.cells[:, EDGES[d - 1]]].mean(axis=2)
    middles = boundary.cells[:, d:]
    heights = dot(boundary.points[middles] - ends, boundary.normals[middles]).mean(axis=1)
    # A cell stands off its flat children by a quarter of that height, and a curve by 2/3 of this on average.
    lift = boundary.node_means(heights * (1 / 6 if d == 2 else 1 / 4))[:, None] * boundary.normals
    return boundary.linear().moved(boundary.points + np.where(boundary.on_walls.any(axis=2), 0, lift))


class _Scan:
    """The pieces of lines within ε of one or two meshes or, with ε = 0, all.

    From whether pieces lie in the set of each mesh, `counted` tells where f₀ and f₁ count.
    """

    def __init__(
        self,
        classes: Classes,
        meshes: list[Boundary],
        epsilon: float,
        walls: Floats | None,
        counted: Callable[[list[Mask]], tuple[Mask, Mask]],
        accuracy: float,
    ) -> None:
        facets = np.concatenate([mesh.points[mesh.cells] for mesh in meshes])
        self.classes, self.facets, self.epsilon, self.accuracy = classes, facets, epsilon, accuracy
        self._meshes, self._walls, self._counted = meshes, walls, counted
        d = classes.dimension
        # Along a flat face the lines' mass would jump, so they take a direction that no face is likely to hold.
        frame = np.linalg.qr(np.sqrt([[2.0, 3.0, 5.0], [13.0, 1.0, 7.0], [6.0, 17.0, 1.0]])[:d, :d])[0].T
        self.along, self.across = frame[0], frame[1:]
        self._facing = unit(area_vectors(facets[:, 1:] - facets[:, :1])) @ self.along
        owners = np.eye(2)[: len(meshes)].repeat([len(mesh.cells) for mesh in meshes], axis=0)
        self._tree = Facets.of(facets @ frame.T, -np.sign(self._facing)[:, None] * owners)
        self._landmarks = [density.landmarks() for density in classes.densities]
        marks = classes.landmarks
        self._peaks = Landmarks(
            marks.means @ self.across.T, self.across @ marks.covariances @ self.across.T, marks.reach
        )
        self._details, self._widths = self._thin_places()

    def total(self) -> float:
        k = len(self.across)
        reached = self.facets.reshape(-1, k + 1)
        if self.epsilon == 0 and self._walls is not None:
            reached = np.array(list(product(*self._walls)))
        shadow = reached @ self.across.T
        window = np.column_stack([shadow.min(axis=0) - self.epsilon, shadow.max(axis=0) + self.epsilon])
        grid = Grid.coarse(window, FIRST_CELLS[k + 1])
        masses = cell_integrals(
            barycentric(NODES[k]) @ grid.points[grid.cells],
            lambda places, derivatives: self._masses(places) * np.abs(np.linalg.det(derivatives)),
            self._coarseness,
            self.accuracy / (20 if k == 1 else 1),
            CLOSED_RULES[k],
        )
        return float(masses.sum())

    def _masses(self, places: Floats) -> Floats:
        """The counted mass on the line through each place."""
        # Neighbouring cells share the places on their rims.
        distinct, index = np.unique(places @ np.array([1, 1j])[: places.shape[1]], return_inverse=True)
        places = np.column_stack([distinct.real, distinct.imag])
        pieces = band_chords(self._tree, places, float(self.epsilon))
        lines, ends = pieces[:, 0].astype(np.int64), pieces[:, 1:3]
        starts = places[lines, : len(self.across)] @ self.across
        if self._walls is not None:
            low, high = np.sort((self._walls - starts[:, :, None]) / self.along[:, None]).T
            ends = np.clip(ends, low.max(axis=0)[:, None], high.min(axis=0)[:, None])
        counted = self._counted(self._inside(lines, starts, ends, pieces[:, 3:]))
        result = np.zeros(len(places))
        for label, landmarks in enumerate(self._landmarks):
            chosen = np.flatnonzero(counted[label] & (ends[:, 0] < ends[:, 1]))
            directions, volumes = (np.tile(row, (len(chosen), 1)) for row in (self.along, [1.0, 0.0, 0.0]))
            log_f = partial(self.classes.log_f, label)
            masses = line_masses(log_f, landmarks, starts[chosen], directions, ends[chosen], volumes, self.accuracy)
            result += np.bincount(lines[chosen], masses, len(places))
        return result[index]

    def _inside(self, lines: Ints, starts: Floats, ends: Floats, steps: Floats) -> list[Mask]:
        """Whether each piece lies in each set. The longest of a line is located, and its crossings tell the rest."""
        sizes, is_first = ends[:, 1] - ends[:, 0], np.diff(lines, prepend=-1) > 0
        anchors, line = np.lexsort((-sizes, lines))[is_first], np.cumsum(is_first) - 1
        points = starts[anchors] + ends[anchors].mean(axis=1)[:, None] * self.along
        return [
            (mesh.corner_inside + windings(mesh, points) - sums[anchors])[line] + sums > 0
            for mesh, sums in zip(self._meshes, steps.T, strict=False)
        ]

    def _coarseness(self, cells: Floats) -> Floats:
        """Above 1 where a peak, or the band of something thin, could hide between the lines. Cells have one size."""
        corners = cells[:, : self.classes.dimension]
        size = diameters(corners[:1])[0]
        result = self._peaks.coarseness(corners) / 2
        if (thin := self._widths < size / 2).any():
            tree = KDTree(self._details[thin], balanced_tree=False, compact_nodes=False)
            gaps = tree.query(corners.mean(axis=1), distance_upper_bound=0.7 * size)[0]
            result[np.isfinite(gaps)] = 2
        return result

    def _thin_places(self) -> tuple[Floats, Floats]:
        """Places along the facets' longest edges, and how narrow the band may be there, if its mass could matter."""
        d = self.classes.dimension
        ends = self.facets[:, EDGES[d - 1]]
        sizes = length(ends[:, :, 1] - ends[:, :, 0])
        start, end = ends[np.arange(len(ends)), sizes.argmax(axis=1)].transpose(1, 0, 2)
        # Seen edge-on, a facet is narrow; there the lines' mass has a ridge.
        widths = 2 * self.epsilon + sizes.min(axis=1) * np.maximum(np.abs(self._facing), 0.1 if self.epsilon else 1)
        counts = np.minimum(np.ceil(sizes.max(axis=1) / widths), 1 + MOST_DETAILS // len(ends)).astype(np.int64)
        facets = np.arange(len(ends)).repeat(counts)
        shares = (np.arange(len(facets)) - (np.cumsum(counts) - counts)[facets] + 0.5) / counts[facets]
        points, widths = start[facets] + shares[:, None] * (end - start)[facets], widths[facets]
        heavy = (
            np.exp(self.classes.log_rho(points))
            * (self.epsilon or widths)
            * np.maximum(sizes.min(axis=1)[facets], self.epsilon) ** (d - 1)
            > self.accuracy / 100
        )
        return points[heavy] @ self.across.T, widths[heavy]
