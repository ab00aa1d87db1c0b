"""Find where f₀ or f₁ jumps on or beside a boundary, from their values alone."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Mask
from flows.bayes import bayes_contour, find_domain
from flows.densities.classes import Classes
from flows.densities.softening import may_jump
from flows.domain import Domain, log_floor_for
from flows.geometry.boundary import Boundary, area_vectors, length, unit
from flows.geometry.element import EDGES
from flows.geometry.grid import Grid
from flows.geometry.locator import nearest
from flows.geometry.quadrature import integrate

PIECES = 8  # into which a segment is cut at each step of the search
LEAST_JUMP = 1e-5  # as a share of ρ
SHORTEST = 1e-12
JUMPS = "tolerance not met: the density jumps on the boundary near"
# By dimension: how finely the grid follows a Bayes boundary that is a jump, which no refinement makes look linear.
GRID_TOLERANCE = {2: 2e-2, 3: 3e-2}


def jumps_between(domain: Domain, starts: Floats, ends: Floats) -> tuple[Mask, Floats]:
    """Which segments cross a jump that reaches up to a ρ at which the tolerance applies, and where."""
    classes, promised = domain.classes, np.exp(domain.log_promised)
    starts, ends = np.clip(starts, *domain.box.T), np.clip(ends, *domain.box.T)
    alive = np.arange(len(starts))
    shares = np.linspace(0, 1, PIECES + 1)[:, None]
    while len(alive):
        points = starts[alive, None] + shares * (ends - starts)[alive, None]
        flat = points.reshape(-1, domain.dimension)
        values = np.exp([classes.log_f(label, flat) for label in (0, 1)]).reshape(2, len(alive), -1)
        # A slope changes all pieces alike and a jump only one. What a kink adds shrinks with the pieces.
        changes = np.diff(values, axis=2)
        excess = np.abs(changes - np.median(changes, axis=2, keepdims=True)).sum(axis=0)
        rows, piece, rho = np.arange(len(alive)), excess.argmax(axis=1), values.sum(axis=0).max(axis=1)
        starts[alive], ends[alive] = points[rows, piece], points[rows, piece + 1]
        alive = alive[(excess[rows, piece] > LEAST_JUMP * rho) & (rho >= promised)]
        if length(ends[alive] - starts[alive]).max(initial=0) < SHORTEST:
            break
    return np.isin(np.arange(len(starts)), alive), starts


def jump_near(domain: Domain, boundary: Boundary, margin: float, epsilon: float = 0.0) -> Floats | None:
    """A place within `margin` of the boundary, or of its parallels at ±ε, where a density jumps."""
    if boundary.is_empty or not may_jump(domain.classes):
        return None
    domain, normals = domain.around(boundary.points), boundary.normals
    edges = boundary.linear().cells[:, EDGES[boundary.dimension - 1]].reshape(-1, 2)
    for offset in dict.fromkeys((0.0, epsilon, -epsilon)):
        points = boundary.points + offset * normals
        # The search is lopsided, so that a jump on the boundary falls inside a piece.
        starts = np.concatenate([points - margin * normals, points[edges[:, 0]]])
        ends = np.concatenate([points + 1.1 * margin * normals, points[edges[:, 1]]])
        found, places = jumps_between(domain, starts, ends)
        if found.any():
            return places[found.argmax()]
    return jump_from_void(domain, boundary, epsilon)


def jump_from_void(domain: Domain, boundary: Boundary, epsilon: float) -> Floats | None:
    """A jump within ε of a part of the boundary with no mass. (N) holds there, but the solver lets such parts be."""
    void = domain.classes.log_rho(boundary.points) < domain.log_floor
    points, shift = boundary.points[void], epsilon * boundary.normals[void]
    found, places = jumps_between(domain, np.tile(points, (2, 1)), np.concatenate([points - shift, points + shift]))
    return places[found.argmax()] if found.any() else None


def jump_along(domain: Domain, boundary: Boundary, margin: float) -> Floats | None:
    """A place where a whole cell of the boundary, much longer than `margin`, lies within that of a jump."""
    if boundary.is_empty or not may_jump(domain.classes):
        return None
    step = margin * boundary.normals
    found, places = jumps_between(domain.around(boundary.points), boundary.points - step, boundary.points + 1.1 * step)
    cells = boundary.cells[found[boundary.cells].all(axis=1) & (boundary.cell_sizes > 3 * margin)]
    return places[cells[len(cells) // 2, 0]] if len(cells) else None


def jump_passed(domain: Domain, before: Boundary, after: Boundary) -> Floats | None:
    """A place where a boundary has moved over a jump. A component that has vanished went to its centre."""
    if before.is_empty or not may_jump(domain.classes):
        return None
    if after.is_empty:
        ends = np.column_stack([before.component_means(x) for x in before.points.T])[before.node_components]
    else:
        ends = nearest(after.quadratic(), before.points).points
    found, places = jumps_between(domain.around(before.points), before.points, ends)
    return places[found.argmax()] if found.any() else None


def rough_margin(contour: Boundary) -> float:
    """How far a contour of a grid may be from the boundary that it stands for."""
    return 0.0 if contour.is_empty else min(2 * float(np.median(contour.cell_sizes)), 0.1)


def domain_and_grid(classes: Classes, tolerance: float, box: Floats | None = None) -> tuple[Domain, Grid]:
    """As `find_domain`, but with a coarser grid if the Bayes boundary runs along a jump."""
    if classes.support is not None and may_jump(classes):
        rough = max(tolerance, GRID_TOLERANCE[classes.dimension])
        domain, grid = find_domain(classes, rough, box)
        contour = bayes_contour(domain, grid, rough)
        if not contour.is_empty and jump_along(domain, contour, rough_margin(contour) / 10) is not None:
            return replace(domain, log_floor=log_floor_for(domain.log_peak, tolerance)), grid
    return find_domain(classes, tolerance, box)


def lower_perimeter(domain: Domain, boundary: Boundary, margin: float, accuracy: float) -> float:
    """Per, with the lower of the two limits of ρ wherever the boundary lies within `margin` of a jump."""

    def integrand(points: Floats, tangents: Floats) -> Floats:
        def rho(steps: int) -> Floats:
            return np.exp(domain.classes.log_rho(np.clip(points + steps * margin * unit(areas), *domain.box.T)))

        areas = area_vectors(tangents)
        # Each limit is extrapolated from its own side.
        return np.maximum(np.minimum(2 * rho(1) - rho(2), 2 * rho(-1) - rho(-2)), 0) * length(areas)

    def coarseness(cells: Floats) -> Floats:
        return domain.classes.landmarks.coarseness(cells[:, : boundary.dimension]) / 2

    return integrate(boundary.points[boundary.cells], integrand, coarseness, accuracy)
