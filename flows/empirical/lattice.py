"""A lower bound on min L_ε for densities, and the shape of a minimiser, from a pairing on a lattice."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from flows.arrays import Floats, Mask
from flows.domain import Domain
from flows.empirical.lattice_blobs import Lattice, roundest_ball
from flows.empirical.lattice_boundary import midway_boundary
from flows.empirical.lattice_survey import Survey, class_densities
from flows.empirical.pairing.solver import PairingSolver
from flows.geometry.boundary import Boundary
from flows.geometry.grid import Grid

# By dimension: the mass that the tails, or a band that is too narrow, may cost the bound, unless the caller needs less.
NEGLIGIBLE = {2: 1e-5, 3: 3e-4}
_FIRST_BAND = 3.0  # in units of ε; see Survey.band
_WIDENING = 2.5


@dataclass(frozen=True)
class LatticePairing:
    lower_bound: float
    spacing: float
    boundary: Boundary  # of an optimal classifier for the lattice, with linear cells


@dataclass(frozen=True, eq=False)
class _Solved:
    lattice: Lattice
    square: int  # (2ε/h)²
    heights: Floats  # (2, n): of each class's blobs
    overhanging: Mask  # (2, n)
    paired: Floats  # (2, n): the part of the heights that is paired
    uncovered: Mask  # (2, n): the points that an optimal classifier gets right under every attack


def pair_on_lattice(
    domain: Domain, epsilon: float, max_points: int, negligible: float = np.inf
) -> LatticePairing | None:
    """Pair the classes on about `max_points` lattice points at most, in 2D or 3D.

    None if so few points cannot have a spacing below 2ε, or if no mass of one class is that near the other.
    """
    classes, negligible = domain.classes, min(negligible, NEGLIGIBLE[domain.dimension])
    overview = Survey.of(classes, domain.box, share=0.25)
    cells, _ = overview.worth_pairing(epsilon, negligible / 10)
    if epsilon <= 0 or not cells.any():
        return None
    survey = Survey.of(classes, overview.box_around(cells))
    worthwhile, level = survey.worth_pairing(epsilon, negligible)
    width = _FIRST_BAND * epsilon
    while True:
        cells = worthwhile & survey.band(width)
        if not cells.any() or cells.sum() > 0.7 * worthwhile.sum():
            cells = worthwhile
        solved = _solve(domain, survey, cells, epsilon, max_points)
        if solved is None:
            return None
        if _overruled_mass(solved, survey, worthwhile & ~cells) <= negligible / 10:
            break
        width *= _WIDENING
    lower_bound = float(min(survey.bayes_risk + _gain(domain, solved), *classes.weights))
    return LatticePairing(lower_bound, solved.lattice.spacing, _boundary(domain, survey, cells, solved, epsilon, level))


def _solve(domain: Domain, survey: Survey, cells: Mask, epsilon: float, max_points: int) -> _Solved | None:
    d = domain.dimension
    finest = (cells.sum() * survey.cell_volume / max_points) ** (1 / d)
    if not 0 < finest <= 2 * epsilon:
        return None
    # A ball wider than the survey pairs nothing more.
    reach = min(2 * epsilon, survey.side * float(np.linalg.norm(cells.shape)))
    square = roundest_ball(d, max(reach / finest, 1.0))
    lattice = Lattice.over(survey, cells, reach / square**0.5)
    densities = class_densities(domain.classes, lattice.points)
    heights = np.array([lattice.blob_heights(f) for f in densities])
    if not heights.any():
        return None
    overhanging = np.array([lattice.overhanging(f) for f in densities])
    return _Solved(lattice, square, heights, overhanging, *_pair(lattice, heights, square))


def _pair(lattice: Lattice, heights: Floats, square: int) -> tuple[Floats, Mask]:
    """The paired part of the heights, and the points outside a least cover."""
    # The bound is computed from the integers that were paired, so their rounding cannot raise it.
    unit = heights.sum() / 2**40
    masses = (heights / unit).astype(np.int64)
    labels, places = np.nonzero(masses)
    solver = PairingSolver(lattice.indices[places], labels, masses[labels, places])
    # Pairing in place first is quicker, and moves less mass for nothing.
    list(solver.sweep([0.0, np.sqrt(square + 0.5) / 2]))
    masses[labels, places] -= solver.unpaired()
    uncovered = np.zeros(masses.shape, dtype=bool)
    uncovered[labels, places] = ~solver.cover()
    return unit * masses, uncovered


def _gain(domain: Domain, solved: _Solved) -> float:
    """What the pairing adds to the Bayes risk."""
    lattice, d = solved.lattice, domain.dimension
    gain = lattice.gain(domain.classes, solved.paired)
    # A blob that hangs over a jump is charged for it. Outside the cover there is mass to spare, so try without those.
    needless = solved.overhanging & solved.uncovered
    if solved.paired[needless].sum() * lattice.spacing**d > 20 * NEGLIGIBLE[d]:
        paired, _ = _pair(lattice, solved.heights * ~needless, solved.square)
        gain = max(gain, lattice.gain(domain.classes, paired))
    return max(gain, 0.0)


def _overruled_mass(solved: _Solved, survey: Survey, left_out: Mask) -> float:
    """The surplus of the denser class that the cover gives up next to the cells left out: none if the band is wide."""
    lattice = solved.lattice
    layers = int(np.ceil(lattice.spacing / survey.side))
    at_edge = survey.holds(ndimage.maximum_filter(left_out, 2 * layers + 1), lattice.points)
    surplus = np.maximum(solved.heights - solved.heights[::-1], 0)
    return float(surplus[at_edge & ~solved.uncovered].sum() * lattice.spacing ** len(survey.low))


def _boundary(domain: Domain, survey: Survey, cells: Mask, solved: _Solved, epsilon: float, level: float) -> Boundary:
    """Midway between the uncovered points of the two classes. Off the lattice, the denser class is uncovered."""
    classes, lattice = domain.classes, solved.lattice
    grid = Grid.coarse(domain.box, 8)
    grid = grid.refined(lambda g, new: classes.landmarks.coarseness(g.points[new], slack=2) > 3, 100_000)
    off_lattice = grid.points[~survey.holds(cells, grid.points)]
    f = class_densities(classes, off_lattice)
    # Near the level at which the tails were cut off, the cover shows the cut and not the problem.
    massive = 5 * level
    seeds = [
        np.concatenate(
            [
                lattice.points[lattice.edge_of(solved.uncovered[label] & (solved.heights[label] > massive))],
                off_lattice[f[label] > np.maximum(f[1 - label], massive)],
            ]
        )
        for label in (0, 1)
    ]
    return midway_boundary(grid, seeds, epsilon, 5 * lattice.spacing)
