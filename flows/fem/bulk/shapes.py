"""Sets from functions on the bulk mesh: its contours, and a set mended where the gap shows it to be wrong."""

import numpy as np

from flows.arrays import Floats, Ints
from flows.fem.bounds.ascent import GAUSS
from flows.fem.bounds.balance import Balancing
from flows.fem.bounds.field import DualField
from flows.fem.bounds.quadrature import BLOCK
from flows.fem.bounds.transport import heights
from flows.fem.huber.mesh import BulkMesh
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import regions

MOST_PLACES = 3


def zero_level(mesh: BulkMesh, box: Floats, values: Floats) -> Boundary:
    """Collective. The boundary of {values > 0}, with linear cells, whole on every rank."""
    _, cells, (points, nodal) = _gathered(mesh, mesh.cut_cells(values), mesh.points, values)
    corner_inside = mesh.total(np.count_nonzero(values[(mesh.points == box[:, 1]).all(axis=1)] > 0)) > 0
    return contour(points, cells, nodal, box, corner_inside)


def amended(field: DualField, balancing: Balancing, best: Boundary, least: float) -> list[Boundary]:
    """Collective. `best` with the labels that the field favours: wherever they dispute a mass above `least`, and then
    in each of the heaviest such places alone.

    Away from the boundary of a set, the density of its gap is |s| where s has the wrong sign, and 0 elsewhere.
    """
    mesh, d = field.mesh, field.mesh.dimension
    means = np.zeros((len(mesh.cells), 2))
    for start in range(0, len(mesh.cells), BLOCK):
        cells = np.arange(start, min(start + BLOCK, len(mesh.cells)))
        balance = balancing(field, cells, np.tile(GAUSS[d], (len(cells), 1, 1)))
        means[cells] = np.column_stack([balance.s, balance.size]).reshape(-1, d + 1, 2).mean(axis=1)
    s, size = mesh.node_sums(means * mesh.volumes[:, None] / (d + 1)).T
    height = heights(best, mesh.points)
    inside, cut = height > 0, np.zeros(len(mesh.cells))
    cut[mesh.cut_cells(height)] = 1
    # Within a cell of the boundary it is the mesh that is wrong.
    disputed, beyond = (s > 0) != inside, mesh.node_sums(cut) == 0
    numbers, cells, (labels, masses) = _gathered(
        mesh, np.flatnonzero(mesh.cell_maxima(disputed)), disputed, np.abs(s) * disputed * beyond
    )
    places = regions(cells, labels)
    totals = np.bincount(places, masses)
    heavy = np.argsort(-totals)[: np.count_nonzero(totals > least)]
    choices = [heavy][: len(heavy)] + (list(heavy[:MOST_PLACES, None]) if len(heavy) > 1 else [])
    flips = (np.isin(mesh.nodes.numbers, numbers[np.isin(places, chosen)]) for chosen in choices)
    strength = np.abs(s) / size + 1e-12
    return [zero_level(mesh, best.box, np.where(inside != flipped, strength, -strength)) for flipped in flips]


def _gathered(mesh: BulkMesh, cells: Ints, *nodal: np.ndarray) -> tuple[Ints, Ints, list[np.ndarray]]:
    """Collective. These cells of all ranks as one mesh: its nodes' numbers, its cells, and the arrays on its nodes."""
    used = np.unique(mesh.cells[cells])
    own = mesh.nodes.numbers[used], mesh.nodes.numbers[mesh.cells[cells]], *(values[used] for values in nodal)
    numbers, corners, *arrays = map(np.concatenate, zip(*mesh.comm.allgather(own), strict=True))
    numbers, first = np.unique(numbers, return_index=True)
    return numbers, np.searchsorted(numbers, corners), [values[first] for values in arrays]
