"""L₀, Per and L_ε of a set, and the disagreement of two sets, from their quadratic boundaries in 2D and 3D."""

import numpy as np

from flows.arrays import Floats
from flows.band.rays import swept_mass
from flows.band.scan import scanned_disagreement, scanned_mass
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unit
from flows.geometry.element import gauss_rule
from flows.geometry.locator import nearest
from flows.geometry.quadrature import CLOSED_RULES, cell_integrals, integrate

# A move of so many diagonals of the box reaches all the mass, in the box or around it.
FULL_REACH = 2.0


def probability(density: Density, boundary: Boundary, accuracy: float) -> float:
    """∫_A ρ = ∮ C n_d, with C the integral of ρ along the last axis.

    The part of that on the top wall is the same problem for the marginal density, one dimension lower.
    """
    total = float(boundary.corner_inside)
    if boundary.is_empty:
        return total
    d, landmarks = boundary.dimension, density.landmarks()
    on_top = boundary.on_walls[:, :, 1]
    curves, ends = boundary.cells, boundary.rim[:, 0]
    faces = [boundary.points[boundary.cells]]
    if d == 3:
        curves = boundary.rim[on_top[boundary.rim, 2].all(axis=1)][:, [1, 0, 2]]
        faces.append(boundary.points[curves][:, :, :2])
    for cells in faces:
        k = cells.shape[2]

        def coarseness(cells: Floats, k: int = k) -> Floats:
            # A narrow peak shows in C wherever it lies behind the cell.
            return np.maximum(landmarks.coarseness(cells[:, :k]), landmarks.coarseness(cells[:, :k, :-1])) / 2

        # Behind the edge of a support C is 0, and it may rise only between a cell's last Gauss point and its end.
        check = None if density.support is None else CLOSED_RULES[k - 1]
        total += cell_integrals(
            cells, lambda x, dx: density.cumulative(x) * area_vectors(dx)[:, -1], coarseness, accuracy, check
        ).sum()
    # Curves keep A on their left, so one that starts on the top wall has A on its right along that wall.
    signs = np.bincount(curves[:, 1], minlength=len(on_top)) - np.bincount(curves[:, 0], minlength=len(on_top))
    ends = np.flatnonzero((signs != 0) & on_top[:, 1])
    return float(total) + (float(signs[ends] @ density.cumulative(boundary.points[ends, :1])) if len(ends) else 0.0)


def risk(classes: Classes, boundary: Boundary, accuracy: float) -> float:
    """L₀ = ∫_A f₀ + ∫_{Aᶜ} f₁."""
    inside0, inside1 = (probability(density, boundary, accuracy) for density in classes.densities)
    return max(classes.weights[0] * inside0 + classes.weights[1] * (1 - inside1), 0.0)


def perimeter(classes: Classes, boundary: Boundary, accuracy: float) -> float:
    """Per = ∫_{∂A} ρ."""
    return integrate(
        boundary.points[boundary.cells],
        lambda x, dx: np.exp(classes.log_rho(x)) * length(area_vectors(dx)),
        lambda cells: classes.landmarks.coarseness(cells[:, : boundary.dimension]) / 2,
        accuracy,
    )


def within_reach(epsilon: float, box: Floats) -> float:
    """A budget that attacks as much as ε does, and that can be computed with."""
    return min(epsilon, FULL_REACH * float(length(np.ptp(box, axis=1))))


def least_attack_loss(classes: Classes, boundary: Boundary, epsilon: float, accuracy: float) -> float:
    """A quick lower estimate of `attack_loss`."""
    if boundary.is_empty:
        return 0.0
    mass, doubt = swept_mass(classes, boundary, within_reach(epsilon, boundary.box), accuracy)
    return max(mass - doubt, 0.0)


def attack_loss(
    classes: Classes, boundary: Boundary, epsilon: float, accuracy: float, trusted_doubt: float = 0.0
) -> float:
    """L_ε − L₀ = ε Per_ε: the mass of f₀ outside A, and of f₁ inside it, within ε of the boundary.

    Normals sweep that band if the boundary is smooth and its reach exceeds ε. Otherwise parallel lines scan it,
    unless the sweep's doubt is within `trusted_doubt`.
    """
    if boundary.is_empty or epsilon == 0:
        return 0.0
    epsilon = within_reach(epsilon, boundary.box)
    mass, doubt = swept_mass(classes, boundary, epsilon, accuracy)
    # In 3D a scan does not reliably get nearer than this.
    floor = min(2e-3 * mass, 4e-5) if boundary.dimension == 3 else 0.0
    if doubt <= max(accuracy, floor, trusted_doubt):
        return mass
    return scanned_mass(classes, boundary, epsilon, max(accuracy, floor / 10))


def disagreement(classes: Classes, first: Boundary, second: Boundary) -> float:
    """ρ(A △ B), to about 1%."""
    if first.is_empty or second.is_empty:
        terms = zip(classes.weights, classes.densities, strict=True)
        return abs(sum(w * (probability(rho, first, 1e-7) - probability(rho, second, 1e-7)) for w, rho in terms))
    mass, doubt = np.mean([_gap_mass(classes, first, second), _gap_mass(classes, second, first)], axis=0)
    if doubt <= 0.05 * mass + 1e-9:
        return float(mass)
    return scanned_disagreement(classes, first, second, max(2e-3 * min(mass, 0.1), 1e-7))


def _gap_mass(classes: Classes, own: Boundary, other: Boundary) -> tuple[float, float]:
    """∮ ρ · distance, which is ρ(A △ B) where the two run side by side, and the mass near where they do not."""
    d = own.dimension
    local, weights = gauss_rule(d - 1, 4 if d == 2 else 1 if len(own.cells) > 4000 else 2)
    points, areas = own.interpolate(own.points, local).reshape(-1, d), own.area_vectors(local).reshape(-1, d)
    feet, sizes = nearest(other, points), own.cell_sizes.repeat(len(local))
    elements = length(areas) * np.tile(weights, len(own.cells))
    masses = np.exp(classes.log_rho((points + feet.points) / 2)) * feet.distances * elements
    coarseness = classes.landmarks.coarseness(own.points[own.corners])
    coarse = (coarseness > 3) | (own.kinks[own.cells].max(axis=1) > 0.3)
    odd = (dot(unit(areas), feet.normals) < 0.95) | coarse.repeat(len(local))
    nearby = np.exp(classes.log_rho(points[odd])) * (np.maximum(feet.distances, sizes) * elements)[odd]
    # The midpoint rule across the gap holds while the gap is narrow beside the bends of the boundary and of ρ.
    bend = np.maximum(own.total_curvature[own.cells].max(axis=1), coarseness / own.cell_sizes).repeat(len(local))
    wide = feet.distances > np.maximum(0.3 * sizes, 0.25 / np.maximum(bend, 1))
    return float(masses.sum()), float(masses[odd | wide].sum() + nearby.sum())


def area(boundary: Boundary) -> float:
    """The length of a curve, or the area of a surface."""
    local, weights = gauss_rule(boundary.dimension - 1, 4)
    return float((length(boundary.area_vectors(local)) @ weights).sum())
