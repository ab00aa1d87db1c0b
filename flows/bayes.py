"""The domain of a problem, and a grid on which the Bayes set {g ≥ 0} has its true topology."""

from functools import partial

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled
from flows.densities.classes import LOG_ZERO, Classes
from flows.densities.landmarks import Landmarks
from flows.densities.shore import shore_of
from flows.domain import SIGNIFICANT_SHARE, Domain, log_floor_for
from flows.geometry.boundary import Boundary
from flows.geometry.contour import CLEARANCE, crossed_edges
from flows.geometry.grid import Grid, diameters, regions
from flows.geometry.roots import Level, crossings

MOST_CELLS = 3_000_000
# Ties belong to the Bayes set; this much of log(f₁/f₀) is rounding.
TIE = 1e-12


def bayes_level(classes: Classes) -> Level:
    def level(points: Floats) -> Floats:
        log0, log1 = classes.log_f(0, points), classes.log_f(1, points)
        values, void = log1 - log0, np.maximum(log0, log1) < LOG_ZERO / 2
        if void.any() and (shore := shore_of(classes)) is not None:
            values[void] = shore.continued(points[void])
        return values + TIE

    return level


def find_domain(classes: Classes, tolerance: float, given: Floats | None = None) -> tuple[Domain, Grid]:
    """A box whose walls stand where ρ is below the floor, or the given one, and a grid that resolves the Bayes set."""
    log_negligible = _log_negligible(tolerance)
    log_wall = min(log_negligible, log_floor_for(-7, tolerance))
    while True:
        box = classes.extent(log_wall) if given is None else given
        grid = Grid.coarse(box, 8).refined(partial(_hides_landmark, classes.landmarks), MOST_CELLS)
        log_peak = _log_peak(classes, grid, log_negligible)
        grid = _resolved(classes, grid, log_negligible if log_peak is None else log_peak, tolerance)
        log_peak = _log_peak(classes, grid, log_negligible)
        if log_peak is None:  # no boundary, or one that runs where there is no mass at all
            log_peak = float(classes.log_rho(grid.points).max()) - 3
        log_floor = log_floor_for(log_peak, tolerance)
        if given is not None or classes.support is not None or log_wall <= log_floor:
            return Domain(classes, box, log_peak, log_floor), grid
        log_wall = log_floor - 2


def is_resolved(grid: Grid) -> bool:
    """False if `find_domain` ran out of cells, so that a part of the Bayes set may be missing."""
    return len(grid.cells) <= MOST_CELLS


def bayes_contour(domain: Domain, grid: Grid, tolerance: float) -> Boundary:
    """The Bayes boundary with linear cells, less the parts that bound no mass."""
    return _contour(domain.classes, grid, max(domain.log_significant - 3, _log_negligible(tolerance)))


def _hides_landmark(landmarks: Landmarks, grid: Grid, cells: Ints) -> Mask:
    """In 3D, where cells are dear, the flanks of a peak may be coarser: there its gradient gives it away."""
    corners = grid.points[cells]
    if corners.shape[2] == 2:
        return landmarks.coarseness(corners) > 2
    return (landmarks.coarseness(corners, slack=4) > 2.5) | (landmarks.coarseness(corners, slack=2) > 5)


def _log_negligible(tolerance: float) -> float:
    """A region in which log ρ stays below this has a mass far below the tolerance."""
    return float(np.log(1e-5 * min(tolerance, 1e-3)))


def _log_peak(classes: Classes, grid: Grid, log_negligible: float) -> float | None:
    peak = float(classes.log_rho(_contour(classes, grid, log_negligible).points).max(initial=LOG_ZERO))
    return peak if peak > LOG_ZERO / 2 else None


def _contour(classes: Classes, grid: Grid, log_negligible: float) -> Boundary:
    level, log_rho = bayes_level(classes), classes.log_rho(grid.points)
    inside = level(grid.points) > 0
    inside = _without_specks(grid, inside, log_rho >= log_negligible)
    edges, facets = crossed_edges(grid.points, grid.cells, inside.astype(float))
    starts, ends = grid.points[edges.T]
    points = crossings(level, starts, ends, 1e-3)
    points += 2 * CLEARANCE * ((starts + ends) / 2 - points)
    return Boundary(points, facets, grid.box, bool(inside[grid.highest_corner]))


def _without_specks(grid: Grid, inside: Mask, massive: Mask) -> Mask:
    """Give each connected region that has no massive node the label of its surroundings."""
    for label in (True, False):
        region = regions(grid.cells, inside)
        inside = inside ^ ((inside == label) & (np.bincount(region, massive)[region] == 0))
    return inside


def _resolved(classes: Classes, grid: Grid, log_peak: float, tolerance: float) -> Grid:
    """Refine where log(f₁/f₀) may vanish and is far from linear."""
    d = classes.dimension
    finest = classes.landmarks.finest
    smallest = min(tolerance / 2, finest / 30) if d == 2 else min(max(finest / 12, 5 * tolerance), finest / 2)
    nodal = np.empty((0, d + 2))  # log ρ, then log(f₁/f₀) and its gradient

    def too_coarse(grid: Grid, cells: Ints) -> Mask:
        nonlocal nodal
        nodal = np.concatenate([nodal, _nodal_values(classes, grid.points[len(nodal) :])])
        bending = _bending(grid.points, cells, nodal[:, 1:])
        near = np.flatnonzero(bending > (0.05 if d == 2 else 0.1))
        depth = min(log_peak, 0) + np.log(SIGNIFICANT_SHARE) - nodal[cells[near], 0].max(axis=1)
        size = diameters(grid.points[cells[near]])
        marked = np.zeros(len(cells), dtype=bool)
        marked[near] = (depth < 1) & (size > smallest) | (depth < 7) & (bending[near] > 0.16) & (size > finest / 2)
        return marked

    return grid.refined(too_coarse, MOST_CELLS)


def _nodal_values(classes: Classes, points: Floats) -> Floats:
    at = classes.sample(points)
    return np.column_stack(
        [at.log_rho, np.where(at.log_rho > LOG_ZERO / 2, at.log_ratio + TIE, np.nan), at.grad_log_ratio]
    )


@compiled()
def _bending(points: Floats, cells: Ints, jets: Floats) -> Floats:
    """A function's distance from its linear interpolant over its range, in the cells where it may vanish.

    `jets` holds its value and gradient at the points. Corners where the value is NaN are passed over.
    """
    result = np.zeros(len(cells))
    for cell in range(len(cells)):
        low, high, error = np.inf, -np.inf, 0.0
        for i in range(cells.shape[1]):
            a = cells[cell, i]
            if np.isnan(jets[a, 0]):
                continue
            low, high = min(low, jets[a, 0]), max(high, jets[a, 0])
            for b in cells[cell, :i]:
                if np.isnan(jets[b, 0]) or (
                    jets[a, 0] * jets[b, 0] > 0 and abs(jets[a, 0] - jets[b, 0]) > -LOG_ZERO / 2
                ):
                    continue
                slope_a = slope_b = 0.0
                for axis in range(points.shape[1]):
                    slope_a += jets[a, axis + 1] * (points[b, axis] - points[a, axis])
                    slope_b += jets[b, axis + 1] * (points[b, axis] - points[a, axis])
                # The quadratic and the cubic term of Hermite's interpolant along the edge.
                cubic = jets[b, 0] - jets[a, 0] - (slope_a + slope_b) / 2
                error = max(error, abs(slope_b - slope_a) / 8 + abs(cubic) / 10)
        if error > TIE and low < 2 * error and high > -2 * error:
            result[cell] = error / (high - low + error)
    return result
