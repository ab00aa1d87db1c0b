"""Make a rough boundary precise: solve its law, halve the cells, and take the change as the error estimate."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from flows.arrays import Floats
from flows.bayes import bayes_level
from flows.domain import Domain
from flows.errors import SolverError
from flows.fem.laws import Law
from flows.fem.motion import moving
from flows.fem.relaxation import relaxed
from flows.geometry.boundary import Boundary, dot, length, unit
from flows.geometry.curving import centred, unfolding
from flows.geometry.locator import self_intersections
from flows.geometry.mmg import RemeshError
from flows.geometry.remesh import graded
from flows.geometry.roots import snapped
from flows.methods.answer import Answer, status_of
from flows.methods.gauge import Gauge
from flows.methods.mending import mended
from flows.methods.meshing import check_size, from_contour, resized
from flows.methods.trouble import is_sound
from flows.results import OK

# Halving the cells divides the error by 8 in the limit; the estimate counts on 4.
SAFE_GAIN = 4
MOST_REFINEMENTS = 6
MOST_ROUNDS = 40
CREEP = 50
# The accuracy at which a boundary's shape is first found, by dimension.
FIRST_ACCURACY = {2: 1e-4, 3: 1e-3}
AT_REST = "tolerance not met: not refined"
RESTLESS = "not converged: the boundary did not come to rest"

type Verdict = Callable[[Boundary, int], bool]
"""Whether to give up a boundary that is still moving after so many rounds."""


class Equation(ABC):
    """An equation for a boundary at rest."""

    def __init__(self, domain: Domain, tolerance: float) -> None:
        self.domain, self.tolerance = domain, tolerance

    @abstractmethod
    def settle(self, boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
        """Move the nodes towards the solution; also returns the weighted distance that may remain (inf if unknown)."""

    def gauge(self, accuracy: float) -> Gauge:
        return Gauge(self.domain, accuracy)

    def shape_from(self, start: Boundary, hopeless: Verdict | None = None) -> Answer:
        """The solution near a rough contour or a quadratic boundary, on a coarse mesh and with no error estimate."""
        return self._shape(start, self.gauge(max(self.tolerance, FIRST_ACCURACY[start.dimension])), hopeless)

    def continued(self, known: Boundary) -> Answer:
        """The same from the solution of a nearby problem, whose mesh is already as fine as the tolerance needs."""
        return self._shape(known, self.gauge(self.tolerance))

    def _shape(self, start: Boundary, gauge: Gauge, hopeless: Verdict | None = None) -> Answer:
        try:
            mesh = start if start.is_quadratic else from_contour(start, gauge)
            boundary, at_rest = self._settled(mesh, gauge, hopeless=hopeless)
        except SolverError as error:
            return Answer(None, status_of(error))
        return Answer(boundary, AT_REST if at_rest else RESTLESS)

    def refined(self, coarse: Boundary) -> Answer:
        """Refine a boundary at rest until the estimate meets the tolerance."""
        tolerance, best = self.tolerance, Answer(coarse, "tolerance not met: the error has no estimate")
        gauge = self.gauge(tolerance)
        try:
            if gauge.accuracy < FIRST_ACCURACY[coarse.dimension] / 1.5:
                coarse = self._settled(mended(coarse, gauge)[0], gauge)[0]
            for _ in range(MOST_REFINEMENTS):
                if coarse.is_empty:
                    return Answer(coarse, OK, 0.0)
                fine, errors, error = self._halved(coarse, gauge)
                if error <= tolerance:
                    return Answer(fine, OK, error)
                if error < (best.error or np.inf):
                    best = Answer(fine, "tolerance not met: refinement did not reach it", error)
                # Cut the cells where the error is, and for good measure a little everywhere.
                gauge = gauge.finer(1.3)
                shrink = np.clip(np.cbrt(0.3 * tolerance / (errors + 1e-300)), 0.3, 1.3)
                sizes = np.minimum(
                    2 * fine.node_means(fine.cell_sizes) * shrink, gauge.sizes(fine, gauge.importance(fine.points))
                )
                try:
                    coarse = resized(fine, graded(fine, np.maximum(sizes, gauge.least_size)))
                except RemeshError:
                    coarse = fine
                coarse = self._settled(coarse, gauge, patience=1)[0]
        except SolverError as failure:
            return Answer(best.boundary, status_of(failure), best.error)
        return best

    def _halved(self, coarse: Boundary, gauge: Gauge) -> tuple[Boundary, Floats, float]:
        """The solution on cells of half the size, the estimate of its error at each node, and the estimate in all."""
        check_size(2 ** (coarse.dimension - 1) * len(coarse.cells), coarse.dimension)
        halved = coarse.subdivided()
        fine, doubt = self.settle(centred(halved), gauge.finer(8))
        if np.isinf(doubt):
            before, (fine, doubt) = fine, self.settle(fine, gauge.finer(8))
            # Tails can creep on for ever. That does no harm if a long stretch of it would not count.
            creep = float((gauge.importance(fine.points) * length(fine.points - before.points)).max())
            doubt = CREEP * creep if np.isinf(doubt) else doubt
        errors = (
            gauge.importance(fine.points) * np.abs(dot(fine.points - halved.points, fine.normals)) / (SAFE_GAIN - 1)
        )
        return fine, errors, np.inf if len(self_intersections(fine)) else float(np.hypot(errors.max(), doubt))

    def _settled(
        self, boundary: Boundary, gauge: Gauge, patience: int = 2, hopeless: Verdict | None = None
    ) -> tuple[Boundary, bool]:
        """Settle and remesh in turn, until the boundary rests on a mesh that suits it, or `patience` times."""
        for rounds in range(1, MOST_ROUNDS + 1):
            if boundary.is_empty:
                return boundary, True
            moved, doubt = self.settle(centred(boundary), gauge)
            at_rest = bool(np.isfinite(doubt))
            patience -= at_rest
            if at_rest and patience <= 0 and is_sound(moved):
                return moved, True
            boundary = mended(moved, gauge, at_rest)[0]
            if not at_rest and hopeless and not boundary.is_empty and hopeless(boundary, rounds):
                break
            if at_rest and boundary is moved:
                return moved, True
        return boundary, False


class BayesEquation(Equation):
    """g = 0."""

    def gauge(self, accuracy: float) -> Gauge:
        # Where two components of a mixture meet, the Bayes boundary has creases far sharper than the tolerance.
        return Gauge(self.domain, accuracy, least_size=min(5 * accuracy, self.domain.classes.landmarks.finest / 2))

    def settle(self, boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
        directions = unit(np.where(boundary.on_walls.any(axis=2), 0, boundary.normals))
        # In the tails the mesh is too coarse for creases and thin sheets, and must not be drawn into them.
        importance = gauge.importance(boundary.points)
        if self.domain.classes.support is not None:  # a node beyond the edge of the support shapes its whole cell
            importance = np.maximum(importance, boundary.node_means(importance[boundary.cells].max(axis=1)))
        reach = (
            boundary.node_means(boundary.cell_sizes) * np.clip(np.cbrt(importance / (50 * gauge.accuracy)), 0.06, 1) / 2
        )
        sight = np.where(reach * importance > gauge.accuracy / 4, 4 * reach, reach)
        moved, doubt = snapped(boundary, bayes_level(self.domain.classes), directions, reach, sight)
        shifts = moved.points - boundary.points
        # A crease that matters is left to fold, which has it cut and meshed more finely.
        left = (1 - unfolding(boundary, shifts)) * (length(shifts) * importance < gauge.accuracy)
        if left.any():
            moved, doubt = moved.moved(moved.points - left[:, None] * shifts), doubt + left * length(shifts)
        return moved, float((doubt * importance).max())

    def solved(self, contour: Boundary) -> Answer:
        shape = self.shape_from(contour)
        return replace(shape, boundary=contour.quadratic()) if shape.boundary is None else self.refined(shape.boundary)


class CurvatureEquation(Equation):
    """H + ∇log ρ·n = G."""

    def __init__(self, domain: Domain, tolerance: float, law: Law, uses_curvature: bool) -> None:
        super().__init__(domain, tolerance)
        self._law, self._uses_curvature = law, uses_curvature

    def settle(self, boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
        aim = gauge.accuracy / 50
        precision = aim / gauge.importance(boundary.points)
        relax = partial(
            relaxed, law=self._law, uses_curvature=self._uses_curvature, precision=precision, most_cells=3 / gauge.zoom
        )
        moved, converged = moving(self.domain, boundary, None, relax)
        return moved, aim if converged else np.inf
