"""Make a rough boundary precise: solve its law, halve the cells, and take the change as the error estimate."""

from collections.abc import Callable

import numpy as np

from flows.arrays import Floats
from flows.bayes import bayes_level
from flows.domain import Domain
from flows.fem.laws import Law
from flows.fem.motion import Motion, fixed_point
from flows.geometry.boundary import Boundary, dot, length, unit
from flows.geometry.locator import nearest, self_intersections
from flows.geometry.roots import snapped
from flows.geometry.roughness import smoothed_normals, turning
from flows.methods.answer import Answer
from flows.methods.gauge import Gauge
from flows.methods.upkeep import MOST_CELLS, TooFineError, from_contour, mended, resized, well_meshed
from flows.results import OK

# Halving the cells divides the error by 8 in the limit; the estimate counts on 4.
SAFE_GAIN = 4
MOST_ROUNDS = 40


type Settle = Callable[[Boundary, Gauge], tuple[Boundary, float]]
"""Move the nodes towards the solution; also returns the weighted distance that may remain (inf if unknown)."""


def precise_bayes(domain: Domain, contour: Boundary, tolerance: float) -> Answer:
    return _refined(contour, onto_bayes, well_meshed, domain, tolerance, rounds=4)


def onto_bayes(boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
    """Settle on {g = 0}."""
    directions = unit(np.where(boundary.on_walls.any(axis=2), 0, boundary.normals))
    reach = boundary.node_means(boundary.cell_sizes) / 3
    moved, doubt = snapped(boundary, bayes_level(gauge.domain.classes), directions, reach)
    return moved, float((doubt * gauge.importance(moved.points)).max())


def precise_solution(domain: Domain, law: Law, start: Boundary, tolerance: float, uses_curvature: bool = False) -> Answer:
    """The solution of `law` near a rough contour, or near a quadratic boundary."""
    last: Motion | None = None
    domain = domain.around(start.points)

    def relax(boundary: Boundary, gauge: Gauge) -> tuple[Boundary, float]:
        nonlocal last
        last = Motion(domain, boundary, smoothed_normals(boundary, 1), like=last)
        return _relaxed(last, law, gauge, uses_curvature)

    return _refined(start, relax, lambda boundary, gauge, smooth: mended(boundary, gauge, smooth)[0], domain, tolerance, MOST_ROUNDS)


def _relaxed(motion: Motion, law: Law, gauge: Gauge, uses_curvature: bool) -> tuple[Boundary, float]:
    """Damped Newton iterations, until they converge or the nodes have gone as far as the mesh allows."""
    base = motion.base
    at = motion.contact(base, uses_curvature)
    per_cell = len(motion.local)
    # A spring holds the far tails, where the law asks for a minimal surface that nobody needs.
    spring = 10 * (1 - at.share) / np.repeat(base.cell_sizes, per_cell) ** 2
    # No step may fold the mesh, or overshoot the front across which g/ρ changes sign.
    front = (1 + np.abs(at.sample.log_ratio)) / (length(at.sample.grad_log_ratio) + 1e-9) + (1 - at.share)
    stride = np.minimum(front.reshape(-1, per_cell).min(axis=1), 3 * base.cell_sizes / gauge.zoom)
    limit = np.minimum(0.45 / turning(base, 1), base.node_means(stride))

    def correction(displacement: Floats) -> Floats:
        boundary = motion.boundary(displacement)
        here = motion.contact(boundary, uses_curvature) if displacement.any() else at
        return motion.correction(boundary, here, law(here) - spring * motion.at_points(displacement))

    reaction = np.maximum(motion.stiffening(at, law), 0) + spring + 1e-3
    for attempt in range(6):
        motion.linearise(base, at, reaction)
        step = correction(np.zeros(len(limit)))
        excess = np.abs(step) / limit
        if excess.max() <= 1:
            break
        # Stiffen where the step is too long: unlike clipping it, that keeps the boundary smooth.
        local = np.repeat(np.minimum(excess[base.cells].max(axis=1), 10), per_cell)
        reaction += (reaction + np.repeat(limit[base.cells].min(axis=1), per_cell) ** -2 / 4) * np.maximum(1.5 * local - 1, 0)
    importance = gauge.importance(base.points)
    aim = gauge.accuracy / 50
    displacement, converged = fixed_point(correction, np.clip(step, -limit, limit), aim / importance, limit, 20)
    return motion.boundary(displacement), aim if converged else np.inf


def _refined(
    start: Boundary,
    settle: Settle,
    keep_up: Callable[[Boundary, Gauge, bool], Boundary],
    domain: Domain,
    tolerance: float,
    rounds: int,
) -> Answer:
    gauge = Gauge(domain, 1.5 * tolerance)
    best = Answer(None, "")
    try:
        coarse = start if start.is_quadratic else from_contour(start, Gauge(domain, max(gauge.accuracy, 1e-3)))
        for _ in range(5):
            coarse, settled = _settled(coarse, settle, keep_up, gauge, rounds)
            if coarse.is_empty:
                return Answer(coarse, OK, 0.0)
            if not settled and rounds == MOST_ROUNDS:
                return best if best.boundary else Answer(coarse, "not converged: the boundary did not come to rest")
            if 2 ** (domain.dimension - 1) * len(coarse.cells) > MOST_CELLS[domain.dimension]:
                raise TooFineError(f"the boundary needs more than {MOST_CELLS[domain.dimension]:,} cells")
            halved = coarse.subdivided()
            fine, doubt = settle(centred(halved), gauge.finer(8))
            if np.isinf(doubt):
                fine, doubt = settle(fine, gauge.finer(8))
            importance = gauge.importance(fine.points)
            errors = importance * np.abs(dot(fine.points - halved.points, fine.normals)) / (SAFE_GAIN - 1)
            error = float(errors.max()) + doubt
            if (importance[self_intersections(fine)] > 0).any():
                error = np.inf
            if error <= tolerance:
                return Answer(fine, OK, error)
            if best.error is None or error < best.error:
                known = np.isfinite(error)
                best = Answer(fine if known else coarse, "tolerance not met: refinement did not reach it", error if known else None)
            gauge = gauge.finer(float(np.clip(1.5 * errors.max() / tolerance, 1.5, 4)))
            wanted = 2 * fine.node_means(fine.cell_sizes) * np.clip(np.cbrt(0.4 * tolerance / (errors + 1e-300)), 0.3, 1.5)
            coarse = resized(fine, graded(fine, np.minimum(wanted, gauge.sizes(fine, importance))))
    except TooFineError as limit:
        return Answer(best.boundary, f"tolerance not met: {limit}", best.error)
    return best


def _settled(
    boundary: Boundary, settle: Settle, keep_up: Callable[[Boundary, Gauge, bool], Boundary], gauge: Gauge, rounds: int
) -> tuple[Boundary, bool]:
    """Settle and remesh in turn, until the boundary rests on a mesh that suits it."""
    rests = 0
    for round_ in range(rounds):
        if boundary.is_empty:
            return boundary, True
        moved, doubt = settle(centred(boundary), gauge)
        rests += np.isfinite(doubt)
        if DEBUG: print("round", round_, len(boundary.cells), doubt, boundary.component_count, np.abs(moved.points-boundary.points).max())
        if np.isfinite(doubt) and rests >= 3 and not len(self_intersections(moved)):
            return moved, True
        boundary = keep_up(moved, gauge, bool(np.isfinite(doubt)))
        if boundary is moved and np.isfinite(doubt):
            return moved, True
    return moved, False

import os
DEBUG = os.environ.get("DEBUG")
from flows.geometry.remesh import graded, centred
