"""The law of a curve at rest for softened densities, whose thin layers make it stiff."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from flows.arrays import Floats
from flows.densities.softening import Softened, softened
from flows.domain import Domain
from flows.errors import TooFineError
from flows.fem.laws import Contact, Law
from flows.fem.motion import Motion
from flows.geometry.boundary import Boundary, dot
from flows.geometry.remesh import graded
from flows.geometry.roughness import turning
from flows.methods.gauge import Gauge
from flows.methods.stationary import CurvatureEquation

MOST_STEPS = 25  # on one mesh
# For all widths together, in evaluations of the law on a cell. An evaluation costs as much again as OVERHEAD cells.
MOST_WORK, OVERHEAD = {2: 800_000, 3: 1_200_000}, 200


@dataclass(frozen=True)
class LayerGauge(Gauge):
    """Also resolves the layers wherever the law looks: on the boundary, and `offset` to either side."""

    offset: float = 0.0

    def room(self, points: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """How far each point can go along the boundary, and across it, before a layer looks different."""
        along = across = np.full(len(points), 1e9)
        for offset in dict.fromkeys((0.0, self.offset, -self.offset)):
            for density in (density for density in self.domain.classes.densities if isinstance(density, Softened)):
                for distance, direction in density.layers(points + offset * normals):
                    cosine, free = np.minimum(np.abs(dot(direction, normals)), 1), density.width + distance / 4
                    along = np.minimum(along, free / np.sqrt(1 + 1e-12 - cosine**2))
                    across = np.minimum(across, free / (cosine + 1e-6))
        return along, across

    def _thinnest(self, at: Contact, importance: Floats) -> Floats:
        # Even where no mass is, a bend as sharp as a layer is no neck.
        return np.minimum(super()._thinnest(at, importance), self.accuracy / 2)

    def _limited(
        self, boundary: Boundary, normals: Floats, curvature: Floats, importance: Floats, sizes: Floats
    ) -> Floats:
        usual = super()._limited(boundary, normals, curvature, importance, sizes)
        return graded(boundary, np.minimum(usual, 1.5 * self.zoom * self.room(boundary.points, normals)[0]))


class LayerEquation(CurvatureEquation):
    """The law with each jump of `sharp` blended over `width`. `work` is what wider layers have cost."""

    def __init__(self, sharp: Domain, tolerance: float, law: Law, offset: float, width: float, work: int) -> None:
        soft = replace(sharp, classes=softened(sharp.classes, width, sharp.box))
        super().__init__(soft, tolerance, law, False)
        self.sharp, self.offset, self.width, self.work = sharp, offset, width, work
        self._motion: Motion | None = None

    def gauge(self, accuracy: float) -> LayerGauge:
        return LayerGauge(self.domain, min(accuracy, self.width) / 4, offset=self.offset)

    def rested(self, start: Boundary) -> Boundary | None:
        boundary, at_rest = self._settled(start, self.gauge(self.tolerance))
        return boundary if at_rest else None

    def halved(self, boundary: Boundary) -> tuple[Boundary, float]:
        """The solution on cells of half the size, and the estimate of its error."""
        fine, _, error = self._halved(boundary, self.gauge(self.tolerance))
        return fine, error

    def settle(self, boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
        assert isinstance(gauge, LayerGauge)
        motion = Motion(self.domain, boundary)
        aim = float(np.clip(self.tolerance / 20, self.width / 50, self.width / 5))
        precision = aim / Gauge(self.sharp, aim).importance(boundary.points)
        sizes = boundary.node_means(boundary.cell_sizes)
        farthest = np.minimum(0.45 / turning(boundary, 1), 3 * sizes)
        displacement, last, moved = np.zeros(len(sizes)), np.zeros(len(sizes)), boundary
        for _ in range(MOST_STEPS):
            at = motion.contact(moved)
            room = motion.cell_minima(gauge.room(at.points, at.normals)[1])
            limit = np.minimum(boundary.node_means(room), farthest / 2)
            step, exact = self._descent(motion, moved, at, limit), False
            swings = step @ last < -0.5 * (last @ last)
            if swings or (np.abs(step) < np.maximum(limit / 10, precision)).all():
                step, exact = self._newton(motion, displacement, step, limit, precision)
            last = np.clip(step, -limit, limit)
            displacement = displacement + last
            moved = motion.boundary(displacement)
            if exact and (np.abs(step) <= precision).all():
                return moved, aim
            if (np.abs(displacement) > farthest).any() or (
                sizes > 5 * gauge.room(moved.points, moved.normals)[0]
            ).any():
                break
        return moved, np.inf

    def _correction(self, motion: Motion, boundary: Boundary, at: Contact, pull: Floats | float = 0.0) -> Floats:
        self.work += len(boundary.cells) + OVERHEAD
        if self.work > MOST_WORK[boundary.dimension]:
            raise TooFineError("the layers need too many steps")
        return motion.correction(boundary, at, self._law(at) - pull)

    def _descent(self, motion: Motion, boundary: Boundary, at: Contact, limit: Floats) -> Floats:
        """A step with the stable part of the Jacobian, and with springs where it would pass `limit`."""
        nudge = self.width / 100
        ahead = replace(at, points=at.points + nudge * at.normals)
        stiffness = (dot(ahead.drift - at.drift, at.normals) - self._law(ahead) + self._law(at)) / nudge
        reaction = np.maximum(stiffness, 0) + 1e-3 + _tether(motion, at)
        for _ in range(8):
            motion.linearise(boundary, at, reaction)
            step = self._correction(motion, boundary, at)
            excess = (np.abs(step) / limit)[boundary.cells].max(axis=1)
            if excess.max() <= 1:
                break
            factor = motion.of_cells(np.where(excess > 0.7, 1.5 * np.minimum(excess, 10), 0))
            reaction += factor * (reaction + motion.of_cells(boundary.cell_sizes) ** -2 / 4)
        return step

    def _newton(
        self, motion: Motion, displacement: Floats, descent: Floats, limit: Floats, precision: Floats
    ) -> tuple[Floats, bool]:
        """The step with the whole Jacobian, and True; or a shorter one, and False.

        A bend in a layer slides along it almost freely. The stable part of the Jacobian hides that, so small steps
        of descent do not show that the curve is at rest.
        """
        tether = _tether(motion, motion.contact(motion.boundary(displacement)))

        def residual(change: Floats) -> Floats:
            boundary = motion.boundary(displacement + change)
            return self._correction(motion, boundary, motion.contact(boundary), tether * motion.at_points(change))

        def product(direction: Floats) -> Floats:
            scale = 1e-5 * self.width / (np.abs(direction).max() + 1e-300)
            return (descent - residual(scale * direction)) / scale

        jacobian = LinearOperator((len(descent),) * 2, product, dtype=np.float64)
        step, unsolved = gmres(jacobian, descent, rtol=1e-3, atol=1e-12, restart=30, maxiter=1)
        if (np.abs(step) <= precision).all():
            return step, not unsolved
        if step @ descent < 0:  # it leads to a saddle
            step = -step
        return descent + (step - descent) / max((np.abs(step) / limit).max(), 1), False


def _tether(motion: Motion, at: Contact) -> Floats:
    """A spring that holds the curve where there is no mass."""
    return 10 * (1 - at.share) / motion.of_cells(motion.base.cell_sizes) ** 2
