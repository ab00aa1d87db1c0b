"""Solve a law for the displacement of a boundary's nodes along fixed directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from mpi4py import MPI

from flows import parallel
from flows.arrays import Floats, Mask
from flows.domain import Domain
from flows.fem.laws import Contact
from flows.fem.surface import SurfaceSystem, quadrature_points
from flows.geometry.boundary import Boundary, dot, unit
from flows.geometry.element import EDGES, shape_values

# With fewer cells, sharing them out costs more than it saves.
LEAST_SHARED_CELLS = 20_000
# On each communicator, so that their assembly serves again: a sweep goes to and fro between a mesh and its halving.
_recent: dict[int, list["Motion"]] = {}


class Motion:
    """A boundary whose node i sits at its base point + uᵢDᵢ.

    Calls are collective on `comm`. Values at quadrature points are for this rank's cells, and nodal arrays are whole.
    """

    def __init__(
        self,
        domain: Domain,
        base: Boundary,
        held: Mask | None = None,
        like: "Motion | None" = None,
        comm: MPI.Intracomm = MPI.COMM_SELF,
    ) -> None:
        """`held` nodes stay. `like` is a motion with the same cells, whose assembly is reused."""
        self.domain, self.base, self.comm = domain, base, comm
        self.system: SurfaceSystem = like.system if like else SurfaceSystem(base, comm)
        self.cells = base.cells[self.system.own_cells]
        self.local = quadrature_points(base.dimension)
        self.directions, self.pinned = directions(domain, base)
        if held is not None:
            self.pinned |= held
        self.system.aim(self.directions)
        self._basis = shape_values(self.local)
        self._own = replace(base, cells=self.cells)

    def boundary(self, displacement: Floats) -> Boundary:
        return self.base.moved(self.base.points + displacement[:, None] * self.directions)

    def agreed(self, nodal: Floats) -> Floats:
        """Rank 0's values. Ranks that branch on numbers of their own could differ by rounding, and hang."""
        self.comm.Bcast(nodal)
        return nodal

    def at_points(self, nodal: Floats) -> Floats:
        """Nodal numbers at the quadrature points."""
        return (nodal.take(self.cells) @ self._basis.T).ravel()

    def of_cells(self, per_cell: Floats) -> Floats:
        """A number for each cell of the boundary, at the quadrature points."""
        return np.repeat(per_cell[self.system.own_cells], len(self.local))

    def cell_minima(self, at_points: Floats) -> Floats:
        """The least value in each cell of the whole boundary."""
        result = np.full(len(self.base.cells), np.inf)
        result[self.system.own_cells] = at_points.reshape(-1, len(self.local)).min(axis=1)
        self.comm.Allreduce(MPI.IN_PLACE, result, MPI.MIN)
        return result

    def contact(self, boundary: Boundary, with_curvature: bool = False) -> Contact:
        d, own = boundary.dimension, self._own.moved(boundary.points)
        points = own.interpolate(own.points, self.local).reshape(-1, d)
        normals = unit(own.area_vectors(self.local)).reshape(-1, d)
        gauss = own.curvatures(self.local, boundary.normals)[1].ravel() if with_curvature and d == 3 else 0.0
        return Contact(self.domain, points, normals, gauss)

    def normal_part(self, at: Contact, nodal: Floats) -> Floats:
        """The normal component of Σ nodalᵢ Dᵢ φᵢ."""
        vectors = self._own.interpolate(nodal[:, None] * self.directions, self.local)
        return dot(vectors.reshape(at.normals.shape), at.normals)

    def _weight(self, at: Contact) -> Floats:
        return np.exp(np.minimum(at.log_weight - self.domain.log_peak, 200))

    def stiffening(self, at: Contact, prescribed: Callable[[Contact], Floats]) -> Floats:
        """The zeroth-order term of the linearised law:  ∂ₙ(∇log ρ̃·n − G) − Σκ²."""
        step = 1e-4 * self.of_cells(self.base.cell_sizes)
        ahead = replace(at, points=at.points + step[:, None] * at.normals)
        change = dot(ahead.drift - at.drift, at.normals) - prescribed(ahead) + prescribed(at)
        return change / step - self.at_points(self.base.total_curvature) ** 2

    def linearise(self, boundary: Boundary, at: Contact, reaction: Floats) -> None:
        """Factor the approximate Jacobian ∫ ρ̃ (D·n)² (∇φ·∇ψ + reaction φψ)."""
        weight = self._weight(at) * np.maximum(self.normal_part(at, np.ones(len(self.pinned))), 0.5) ** 2
        self.system.factor(boundary.points, weight, weight * reaction, self.pinned)

    def correction(self, boundary: Boundary, at: Contact, prescribed: Floats) -> Floats:
        """The Newton step towards H + ∇log ρ̃·n = prescribed."""
        weight = self._weight(at)
        force = weight[:, None] * (at.drift - prescribed[:, None] * at.normals)
        return -self.system.solve(boundary.points, weight, force)

    def response(self, boundary: Boundary, at: Contact, load: Floats) -> Floats:
        """The displacement that adding `load` to G would cause."""
        return self.system.solve(boundary.points, np.zeros(len(load)), (self._weight(at) * load)[:, None] * at.normals)

    def fixed_point(
        self, correction: Callable[[Floats], Floats], start: Floats, precision: Floats, limit: Floats, iterations: int
    ) -> tuple[Floats, bool]:
        """Find u with |correction(u)| ≤ precision and |u| ≤ limit at every node, by Anderson's acceleration.

        If that fails, returns a point within the limit, and False.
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
            # In the far tails a node may stop at its limit, since nothing depends on where it is.
            following = np.where(precision > 10 * limit, np.clip(following, -limit, limit), following)
            if (np.abs(self.agreed(following)) > limit).any():
                return self.agreed(_part_way(current, following - current, step / precision**2, 0.6 * limit)), False
            current = following
            if size <= 1:
                return current, True
        return current, False


def _part_way(start: Floats, change: Floats, downhill: Floats, limit: Floats) -> Floats:
    """A bend that slides almost freely makes tiny steps, and their extrapolation shows the line that it takes."""
    change = change * np.sign(change @ downhill)
    room = np.maximum(limit - start * np.sign(change), limit / 10) / (np.abs(change) + 1e-300)
    return start + min(room.min(), 1.0) * change


def moving[T](domain: Domain, base: Boundary, held: Mask | None, work: Callable[[Motion], T]) -> T:
    """Do `work` on a motion of `base`, distributed over the running task's crew if the boundary is large."""

    def on(comm: MPI.Intracomm) -> T:
        return work(_renewed(domain, base, held, comm))

    return parallel.together(on, worthwhile=len(base.cells) >= LEAST_SHARED_CELLS)


def _renewed(domain: Domain, base: Boundary, held: Mask | None, comm: MPI.Intracomm) -> Motion:
    recent = _recent.setdefault(comm.handle, [])
    like = next((motion for motion in recent if np.array_equal(motion.base.cells, base.cells)), None)
    recent[:] = [motion for motion in recent if motion is not like][:1]
    recent.insert(0, Motion(domain, base, held, like, comm))
    return recent[0]


def directions(domain: Domain, boundary: Boundary) -> tuple[Floats, Mask]:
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
