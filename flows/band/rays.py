"""The band of a smooth boundary, swept by its normals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.band.bundle import volume_terms
from flows.compiling import compiled
from flows.densities.classes import Classes
from flows.densities.landmarks import Landmarks
from flows.geometry.boundary import Boundary, area_vectors, length, unit
from flows.geometry.locator import clearances
from flows.geometry.quadrature import cell_integrals, segment_integrals

# Beyond this angle between a ray and the true normal, the rays say nothing about the band.
MOST_SKEW = 0.5


def swept_mass(classes: Classes, boundary: Boundary, epsilon: float, accuracy: float) -> tuple[float, float]:
    """The mass of f₀ on the outer normals of length ε and of f₁ on the inner ones, and how far that may be off.

    Slanted rays fall short of ε, and rays that pass the medial axis count some points twice.
    """
    rays = _wall_rays(boundary)
    skew = boundary.kinks + length(rays - boundary.normals)
    # A glance at the cells' first corners spares the sweep of a plainly rough mesh.
    first = boundary.cells[:, 0]
    sizes = length(area_vectors(boundary.points[boundary.corners[:, 1:]] - boundary.points[first, None]))
    guesses = np.exp(classes.log_rho(boundary.points[first])) * sizes * epsilon / (boundary.dimension - 1)
    if guesses[skew[first] > MOST_SKEW].sum() > guesses.sum() / 10 > 100 * accuracy:
        return float(guesses.sum()), np.inf
    corners = np.unique(boundary.corners)
    mass = doubt = 0.0
    for label, side in enumerate((1, -1)):
        masses = _cell_masses(classes, boundary, side * rays, label, epsilon, accuracy)
        limits, lack = np.full(len(corners), epsilon), np.zeros(len(rays))
        lack[corners] = limits - clearances(
            [boundary], boundary.points[corners], side * rays[corners], limits, skew[corners]
        )
        shares = np.where(skew > MOST_SKEW, 1, skew**2 / 4 + lack / epsilon)
        mass += masses.sum()
        doubt += masses @ shares[boundary.cells].max(axis=1)
    return float(mass), float(doubt)


def _cell_masses(
    classes: Classes, boundary: Boundary, rays: Floats, label: int, epsilon: float, accuracy: float
) -> Floats:
    d, landmarks = boundary.dimension, classes.densities[label].landmarks()

    def integrand(data: Floats, derivatives: Floats) -> Floats:
        log_f, depths = partial(classes.log_f, label), epsilon / np.maximum(length(data[:, d:]), 0.5)
        return _ray_masses(log_f, landmarks, data, derivatives, 1 - 2 * label, depths, 10 * accuracy)

    def coarseness(cells: Floats) -> Floats:
        # A peak anywhere along the rays must be resolved across them.
        layers = np.linspace(0, epsilon, int(np.clip(2 + epsilon / (6 * landmarks.finest), 2, 24)))
        return np.max([landmarks.coarseness(cells[:, :d, :d] + t * cells[:, :d, d:]) for t in layers], axis=0) / 2

    return cell_integrals(np.hstack([boundary.points, rays])[boundary.cells], integrand, coarseness, accuracy)


def _wall_rays(boundary: Boundary) -> Floats:
    """Nodal normals, turned along the wall at a rim so that the rays leave no wedge there."""
    return unit(np.where(boundary.on_walls.any(axis=2), 0, boundary.normals))


def _ray_masses(
    log_density: Callable[[Floats], Floats],
    landmarks: Landmarks,
    data: Floats,
    derivatives: Floats,
    side: int,
    depths: Floats,
    precision: float,
) -> Floats:
    """∫₀^depth f(x + tr) det(∂x + t∂r, r) dt for data (x, r)."""
    d = data.shape[1] // 2
    points, rays, tangents, turning = data[:, :d], data[:, d:], derivatives[..., :d], derivatives[..., d:]
    volumes = side * volume_terms(tangents, turning, rays)
    ends = np.column_stack([np.zeros(len(depths)), depths])
    return line_masses(log_density, landmarks, points, rays, ends, volumes, precision)


def line_masses(
    log_density: Callable[[Floats], Floats],
    landmarks: Landmarks,
    points: Floats,
    directions: Floats,
    ends: Floats,
    volumes: Floats,
    precision: float,
) -> Floats:
    """∫ f(x + tr) |v₀ + v₁t + v₂t²| dt between the ends (n, 2), for points x, directions r and volumes v (n, 3)."""
    finest = landmarks.finest

    def integrand(lines: Ints, t: Floats) -> Floats:
        places, elements = _along(points, directions, volumes, lines, t)
        return np.exp(log_density(places)).reshape(t.shape) * elements

    def too_long(lines: Ints, t: Floats) -> Mask:
        long = t[:, 1] - t[:, 0] > 2 * finest
        if long.any():
            places = _along(points, directions, volumes, lines[long], t[long])[0]
            long[long] = landmarks.coarseness(places.reshape(-1, 2, points.shape[1])) > 2
        return long

    return segment_integrals(integrand, too_long, ends, precision)


@compiled()
def _along(points: Floats, directions: Floats, volumes: Floats, lines: Ints, t: Floats) -> tuple[Floats, Floats]:
    places, elements = np.empty((t.size, points.shape[1])), np.empty(t.shape)
    for i, line in enumerate(lines):
        for j in range(t.shape[1]):
            elements[i, j] = abs(volumes[line, 0] + t[i, j] * (volumes[line, 1] + t[i, j] * volumes[line, 2]))
            for axis in range(points.shape[1]):
                places[i * t.shape[1] + j, axis] = points[line, axis] + t[i, j] * directions[line, axis]
    return places, elements
