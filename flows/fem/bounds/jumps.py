"""Find the nodes near which ρ jumps, so that a dual field can stay below it there."""

import numpy as np

from flows.arrays import Floats, Mask
from flows.densities.classes import Classes
from flows.fem.huber.newton import Problem
from flows.geometry.boundary import dot

# A jump of log ρ below this changes a bound by less than this share of ε Per.
SMALLEST_JUMP = 2e-4
BISECTIONS = 10
BLOCK = 100_000


def rough_nodes(problem: Problem) -> tuple[Mask, Floats]:
    """Collective. The corners of the cells in which ρ jumps, and for each of them the least ρ around it (else 0)."""
    mesh, classes = problem.mesh, problem.domain.classes
    if all(density.support is None for density in classes.densities):
        return np.zeros(len(mesh.points), dtype=bool), np.zeros(len(mesh.points))
    sample = problem.sample
    jets = np.column_stack([mesh.points, sample.grad_log_rho, sample.log_rho])
    blocks = np.array_split(mesh.edges, len(mesh.edges) // BLOCK + 1)
    jumps = np.concatenate([_jumps(classes, jets[edges[:, 0]], jets[edges[:, 1]]) for edges in blocks])
    rough = mesh.node_sums(jumps[mesh.cell_edges].any(axis=1).astype(float)) > 0

    # The corners give the least ρ of a cell if it is monotone; the other points see a side that holds no corner.
    near = np.flatnonzero(mesh.cell_maxima(rough))
    least = -mesh.cell_maxima(-sample.log_rho)
    corners = mesh.points[mesh.cells[near]]
    for first, second in zip(*np.triu_indices(mesh.dimension + 1, 1), strict=True):
        least[near] = np.minimum(least[near], classes.log_rho((corners[:, first] + corners[:, second]) / 2))
    least[near] = np.minimum(least[near], classes.log_rho(corners.mean(axis=1)))
    return rough, np.where(rough, np.exp(-mesh.node_maxima(-least)), 0.0)


def _jumps(classes: Classes, starts: Floats, ends: Floats) -> Mask:
    """Which segments cross a jump. Their ends are rows of a point, ∇log ρ and log ρ.

    Under bisection the trapezoid rule's defect for ∫ ∇log ρ fades, unless there is a jump.
    """
    d = classes.dimension
    result = np.zeros(len(starts), dtype=bool)
    segments = np.arange(len(starts))
    for _ in range(BISECTIONS):
        points = (starts[:, :d] + ends[:, :d]) / 2
        sample = classes.sample(points)
        middles = np.column_stack([points, sample.grad_log_rho, sample.log_rho])
        starts, ends = np.concatenate([starts, middles]), np.concatenate([middles, ends])
        rise = dot(starts[:, d:-1] + ends[:, d:-1], ends[:, :d] - starts[:, :d]) / 2
        suspect = np.abs(ends[:, -1] - starts[:, -1] - rise) > SMALLEST_JUMP
        starts, ends, segments = starts[suspect], ends[suspect], np.tile(segments, 2)[suspect]
    result[segments] = True
    return result
