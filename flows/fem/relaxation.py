"""Damped Newton iterations for a boundary at rest."""

import numpy as np

from flows.arrays import Floats
from flows.fem.laws import Law
from flows.fem.motion import Motion
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.curving import unfolding
from flows.geometry.remesh import graded
from flows.geometry.roughness import turning

# How fast the distance that a node may go can change along the boundary.
LIMIT_SLOPE = 0.15


def relaxed(
    motion: Motion, law: Law, uses_curvature: bool, precision: Floats, most_cells: float
) -> tuple[Boundary, bool]:
    """Iterate until the steps are below `precision` (True), or the nodes have gone as far as the mesh allows (False).

    No node goes further than `most_cells` cell sizes.
    """
    base = motion.base
    at = motion.contact(base, uses_curvature)
    # A spring holds the far tails, where the law asks for a minimal surface that nobody needs.
    spring = (1 - at.share) * (
        10 / motion.of_cells(base.cell_sizes) ** 2 + dot(at.sample.grad_log_rho, at.normals) ** 2 / 10
    )
    # No step may fold the mesh, or overshoot the front across which g/ρ changes sign.
    front = (1 + np.abs(at.sample.log_ratio)) / (length(at.sample.grad_log_ratio) + 1e-9) + (1 - at.share)
    stride = np.minimum(motion.cell_minima(front), most_cells * base.cell_sizes)
    limit = np.minimum(0.45 / turning(base, 1), base.node_means(stride))
    # A bend that is held back while its flanks go on would get ever sharper.
    limit = graded(base, limit, LIMIT_SLOPE)
    limit = motion.agreed(limit.clip(max=np.ptp(base.box, axis=1).min() / 30))

    def correction(displacement: Floats) -> Floats:
        boundary = motion.boundary(displacement)
        here = motion.contact(boundary, uses_curvature) if displacement.any() else at
        return motion.correction(boundary, here, law(here) - spring * motion.at_points(displacement))

    reaction = np.maximum(motion.stiffening(at, law), 0) + 1e-3
    restrained = np.zeros(len(limit), dtype=bool)
    for _ in range(6):
        motion.linearise(base, at, reaction + spring)
        step = correction(np.zeros(len(limit)))
        excess = np.abs(step) / limit
        if excess.max() <= 0.7:
            break
        # Add springs where the step is too long: unlike clipping it, that keeps the boundary smooth.
        factor = np.maximum(2.2 * np.minimum(excess[base.cells].max(axis=1), 10) - 1, 0)
        softest = motion.of_cells(limit[base.cells].min(axis=1)) ** -2 / 4
        spring += motion.of_cells(factor) * (reaction + spring + softest)
        restrained[base.cells[factor > 0]] = True
    displacement, converged = motion.fixed_point(correction, np.clip(step, -limit, limit), precision, 1.5 * limit, 20)
    shares = unfolding(base, displacement[:, None] * motion.directions)
    displacement, restrained = shares * displacement, restrained | (shares < 1)
    # A node that was held back may have many times as far still to go.
    return motion.boundary(displacement), converged and bool((np.abs(displacement) <= precision)[restrained].all())
