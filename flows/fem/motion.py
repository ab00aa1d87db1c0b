"""Solve a law for the displacement of a boundary's nodes along fixed directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Mask
from flows.domain import Domain
from flows.fem.laws import Contact
from flows.fem.surface import SurfaceSystem, quadrature_points
from flows.geometry.boundary import Boundary, dot, unit
from flows.geometry.element import EDGES, shape_values

type Equation = Callable[[Contact, Floats], Floats]
"""G from the points of contact and their normal displacement from a reference."""


class Motion:
    """A boundary whose node i sits at its base point + uᵢDᵢ."""

    def __init__(
        self, domain: Domain, base: Boundary, held: Mask | None = None, like: "Motion | None" = None
    ) -> None:
        """`held` nodes stay. The assembly of `like` is reused if the cells are the same."""
        self.domain, self.base = domain, base
        self.system: SurfaceSystem = like.system if like and like.system.cells is base.cells else SurfaceSystem(base)
        self.local = quadrature_points(base.dimension)
        self.directions, self.pinned = _directions(domain, base)
        if held is not None:
            self.pinned |= held
        self.system.aim(self.directions)
        self._basis = shape_values(self.local)
        self._inverse: Callable[[Floats], Floats] | None = None

    def boundary(self, displacement: Floats) -> Boundary:
        return self.base.moved(self.base.points + displacement[:, None] * self.directions)

    def at_points(self, nodal: Floats) -> Floats:
        """Nodal numbers at the quadrature points."""
        return (nodal[self.base.cells] @ self._basis.T).ravel()

    def contact(self, boundary: Boundary, with_curvature: bool = False) -> Contact:
        d = boundary.dimension
        points = boundary.interpolate(boundary.points, self.local).reshape(-1, d)
        normals = unit(boundary.area_vectors(self.local)).reshape(-1, d)
        gauss = boundary.curvatures(self.local)[1].ravel() if with_curvature and d == 3 else 0.0
        return Contact(self.domain, points, normals, gauss)

    def normal_part(self, at: Contact, nodal: Floats) -> Floats:
        """The normal component of Σ nodalᵢ Dᵢ φᵢ."""
        vectors = self.base.interpolate(nodal[:, None] * self.directions, self.local)
        return dot(vectors.reshape(at.normals.shape), at.normals)

    def _weight(self, at: Contact) -> Floats:
        return np.exp(np.minimum(at.log_weight - self.domain.log_peak, 200)).reshape(len(self.base.cells), -1)

    def stiffening(self, at: Contact, prescribed: Callable[[Contact], Floats]) -> Floats:
        """The zeroth-order term of the linearised law:  ∂ₙ(∇log ρ̃·n − G) − Σκ²."""
        step = 1e-4 * np.repeat(self.base.cell_sizes, len(self.local))
        ahead = replace(at, points=at.points + step[:, None] * at.normals)
        change = dot(ahead.drift - at.drift, at.normals) - prescribed(ahead) + prescribed(at)
        mean, gauss = self.base.curvatures(self.local)
        return change / step - (mean**2 - 2 * gauss).ravel()

    def linearise(self, boundary: Boundary, at: Contact, reaction: Floats) -> None:
        """Factor the approximate Jacobian ∫ ρ̃ (D·n)² (∇φ·∇ψ + reaction φψ)."""
        weight = self._weight(at)
        weight *= np.maximum(self.normal_part(at, np.ones(len(self.pinned))), 0.5).reshape(weight.shape) ** 2
        self._inverse = self.system.factor(boundary.points, weight, weight * reaction.reshape(weight.shape), self.pinned)

    def correction(self, boundary: Boundary, at: Contact, prescribed: Floats) -> Floats:
        """The Newton step towards H + ∇log ρ̃·n = prescribed."""
        weight = self._weight(at)
        return -self._solve(boundary, weight, weight, at.drift - prescribed[:, None] * at.normals)

    def response(self, boundary: Boundary, at: Contact, load: Floats) -> Floats:
        """The displacement that adding `load` to G would cause."""
        weight = self._weight(at)
        return self._solve(boundary, 0 * weight, weight, load[:, None] * at.normals)

    def _solve(self, boundary: Boundary, tension: Floats, weight: Floats, force: Floats) -> Floats:
        assert self._inverse is not None, "linearise first"
        force = weight[:, :, None] * force.reshape(*weight.shape, -1)
        return self._inverse(self.system.residual(boundary.points, tension, force))


def _directions(domain: Domain, boundary: Boundary) -> tuple[Floats, Mask]:
    """Normals, turned to keep a rim on its wall; and the rim nodes that are pinned because no mass is there."""
    normals = boundary.normals.copy()
    # Mid-side nodes follow their corners, and so stay central.
    ends = normals[boundary.cells[:, EDGES[boundary.dimension - 1]]]
    normals[boundary.cells[:, boundary.dimension :]] = unit(ends[:, :, 0] + ends[:, :, 1])
    on_wall = boundary.on_walls.any(axis=2)
    pinned = on_wall.any(axis=1)
    pinned[pinned] = domain.classes.log_rho(boundary.points[pinned]) < domain.log_floor + 1
    sliding = np.where(on_wall & ~pinned[:, None], 0, normals)
    return sliding / np.maximum(dot(sliding, normals), 0.3)[:, None], pinned


def fixed_point(
    correction: Callable[[Floats], Floats], start: Floats, precision: Floats, limit: Floats, iterations: int
) -> tuple[Floats, bool]:
    """Find u with |correction(u)| ≤ precision and |u| ≤ limit at every node, by Anderson's acceleration.

    If that fails, returns the last iterate within the limit, and False.
    """
    guesses, steps, current, best = [], [], start, np.inf
    for _ in range(iterations):
        step = correction(current)
        size = np.abs(step / precision).max()
        if not np.isfinite(size) or size > 3 * best:
            return current, False
        best = min(best, size)
        guesses.append(current + step)
        steps.append(step / precision)
        following = guesses[-1]
        if len(steps) > 1:
            changes = np.diff(steps[-6:], axis=0)
            mixing = np.linalg.lstsq(changes @ changes.T, changes @ steps[-1], rcond=1e-10)[0]
            following = following - mixing @ np.diff(guesses[-6:], axis=0)
        if (np.abs(following) > limit).any():
            return current, False
        current = following
        if size <= 1:
            return current, True
    return current, False
