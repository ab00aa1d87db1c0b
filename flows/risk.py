"""L₀, Per and L_ε of a set, and the disagreement of two sets, from their quadratic boundaries in 2D and 3D."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.geometry.boundary import Boundary, area_vectors, dot, length, unit
from flows.geometry.element import gauss_rule
from flows.geometry.locator import clearances, nearest, short_of_reach, signed_distance
from flows.geometry.quadrature import integrate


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

        total += integrate(cells, lambda x, dx: density.cumulative(x) * area_vectors(dx)[:, -1], coarseness, accuracy)
    # Curves keep A on their left, so one that starts on the top wall has A on its right along that wall.
    signs = np.bincount(curves[:, 1], minlength=len(on_top)) - np.bincount(curves[:, 0], minlength=len(on_top))
    ends = np.flatnonzero((signs != 0) & on_top[:, 1])
    return total + (float(signs[ends] @ density.cumulative(boundary.points[ends, :1])) if len(ends) else 0.0)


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


def attack_loss(classes: Classes, boundary: Boundary, epsilon: float, accuracy: float) -> float:
    """L_ε − L₀ = ε Per_ε: the mass of f₀ outside A, and of f₁ inside it, within ε of the boundary.

    Each such point is counted once, along the normal from its nearest boundary point.
    """
    if boundary.is_empty or epsilon == 0:
        return 0.0
    return sum(_band_mass(classes, boundary, label, epsilon, accuracy) for label in (0, 1))


def _band_mass(classes: Classes, boundary: Boundary, label: int, epsilon: float, accuracy: float) -> float:
    d, side = boundary.dimension, 1 - 2 * label
    rays = _rays(boundary)
    skew = boundary.kinks + length(rays - boundary.normals)
    # Elsewhere the normals are true, and the point at ε along one is ε from the boundary.
    awkward = ((short_of_reach(boundary, side, epsilon) > 0) | (skew > 0.02))[boundary.cells].any(axis=1)
    data = np.concatenate([boundary.points, side * rays], axis=1)[boundary.cells]
    mark = np.where(awkward, skew[boundary.cells].max(axis=1), -1.0)
    data = np.concatenate([data, np.broadcast_to(mark[:, None, None], (*boundary.cells.shape, 1))], axis=2)

    def integrand(values: Floats, derivatives: Floats) -> Floats:
        depths, check = np.full(len(values), epsilon), values[:, -1] > -0.5
        points, rays = values[check, :d], values[check, d:-1]
        depths[check] = _true_depths(boundary, points, unit(rays), epsilon, values[check, -1]) / length(rays)
        return _ray_masses(partial(classes.log_f, label), values[:, :-1], derivatives[..., :-1], side, depths, classes)

    def coarseness(cells: Floats) -> Floats:
        layers = (cells[:, :d, :d] + depth * cells[:, :d, d:-1] for depth in (0, epsilon / 2, epsilon))
        return np.maximum.reduce([classes.landmarks.coarseness(layer) for layer in layers]) / 2

    return integrate(data, integrand, coarseness, accuracy)


def _true_depths(boundary: Boundary, points: Floats, rays: Floats, epsilon: float, skew: Floats) -> Floats:
    """How far along its ray each point is the nearest one, and within ε."""
    depths = clearances([boundary], points, rays, np.full(len(points), epsilon), skew)
    # A slanted ray must be longer than ε to get ε away.
    slanted = (depths == epsilon) & (skew > 0.02)
    reached = nearest(boundary, points[slanted] + epsilon * rays[slanted], within=1.1 * epsilon).distances
    depths[slanted] *= np.clip(epsilon / (reached + 1e-300), 1, 2)
    return depths


def _rays(boundary: Boundary) -> Floats:
    """Nodal normals, turned along the wall at a rim so that the rays leave no wedge there."""
    return unit(np.where(boundary.on_walls.any(axis=2), 0, boundary.normals))


def _ray_masses(
    log_density: Callable[[Floats], Floats], data: Floats, derivatives: Floats, side: int, depths: Floats, classes: Classes
) -> Floats:
    """∫₀^depth f(x + tr) det(∂x + t∂r, r) dt for data (x, r), with more points on rays that need them."""
    d = classes.dimension
    points, rays, tangents, turning = data[:, :d], data[:, d:], derivatives[..., :d], derivatives[..., d:]
    # The determinant is a polynomial in t of degree 2 at most.
    level, ahead, behind = (side * dot(area_vectors(tangents + t * turning), rays) for t in (0, 1, -1))
    linear, square = (ahead - behind) / 2, (ahead + behind) / 2 - level

    def sums(chosen: Floats, count: int) -> Floats:
        local, weights = gauss_rule(1, count)
        t = depths[chosen, None] * local[:, 0]
        along = points[chosen, None] + t[:, :, None] * rays[chosen, None]
        volume = np.maximum(level[chosen, None] + t * (linear[chosen, None] + t * square[chosen, None]), 0)
        return (np.exp(log_density(along.reshape(-1, d))).reshape(t.shape) * volume) @ weights * depths[chosen]

    count = int(np.clip(2 + depths.max(initial=0) / classes.landmarks.finest, 2, 32))
    open_ = np.arange(len(points))
    result = sums(open_, count)
    while len(open_) and count < 100:
        count = 2 * count - 1
        before, result[open_] = result[open_], sums(open_, count)
        open_ = open_[np.abs(result[open_] - before) > 1e-4 * np.abs(result).mean()]
    return result


def disagreement(classes: Classes, first: Boundary, second: Boundary) -> float:
    """ρ(A △ B), to about 1%. Each point of it is counted along the normal from its nearest point of ∂A ∪ ∂B."""
    if first.is_empty or second.is_empty:
        masses = [
            sum(w * probability(density, boundary, 1e-7) for w, density in zip(classes.weights, classes.densities, strict=True))
            for boundary in (first, second)
        ]
        return abs(masses[0] - masses[1])
    return _one_sided_disagreement(classes, first, second) + _one_sided_disagreement(classes, second, first)


def _one_sided_disagreement(classes: Classes, own: Boundary, other: Boundary) -> float:
    d = own.dimension
    local, weights = gauss_rule(d - 1, 4 if d == 2 else 1 if len(own.cells) > 4000 else 2)
    nodal = np.concatenate([own.points, _rays(own)], axis=1)
    data = own.interpolate(nodal, local).reshape(-1, 2 * d)
    derivatives = own.differentiate(nodal, local).reshape(-1, d - 1, 2 * d)
    points, normals = data[:, :d], unit(data[:, d:])
    feet = nearest(other, points)
    # From a point inside the other set, the two disagree outwards.
    sides = np.where(signed_distance(other, points, feet) > 0, 1, -1)
    facing = sides * dot(feet.points - points, normals)
    depths = feet.distances**2 / np.maximum(2 * facing, 1e-300)
    unsure = (feet.distances > 0.1 * np.repeat(own.cell_sizes, len(local))) | (facing < 0.5 * feet.distances)
    unsure &= feet.distances > 1e-12
    skew = np.repeat(own.kinks[own.cells].max(axis=1), len(local))
    limits = np.minimum(depths[unsure], np.ptp(own.box, axis=1).max() / 2)
    depths[unsure] = clearances([other, own], points[unsure], sides[unsure, None] * normals[unsure], limits, skew[unsure])
    depths[feet.distances <= 1e-12] = 0
    flip = np.concatenate([np.ones_like(points), sides[:, None] * np.ones(d)], axis=1)
    masses = _ray_masses(classes.log_rho, data * flip, derivatives * flip[:, None], sides, depths, classes)
    return float((masses.reshape(-1, len(weights)) @ weights).sum())


def area(boundary: Boundary) -> float:
    """The length of a curve, or the area of a surface."""
    local, weights = gauss_rule(boundary.dimension - 1, 4)
    return float((length(boundary.area_vectors(local)) @ weights).sum())
