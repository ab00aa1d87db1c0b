"""A lower bound from the normals of a boundary.

On each ray a set costs at least the optimum of the ray's own problem, and elsewhere at least min(f₀, f₁). So

    least value ≥ Bayes risk + ∫ (optimum at ε − optimum at 0) over the rays.

That holds for any boundary. It is sharp for a minimiser's own, unless mass must be paired across rays or their ends.
"""

import numpy as np

from flows.arrays import Floats, Ints
from flows.band.bundle import Bundle
from flows.domain import Domain
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.element import NODES
from flows.geometry.grid import Grid
from flows.geometry.levels import zero_level
from flows.geometry.locator import nearest
from flows.geometry.strata import DEVIATIONS, finer_divisions, sampled_means
from flows.methods.ray_problems import RayProblems

# By dimension: the parts of the boundary that the first pass samples at least, and that any pass samples at most.
FEWEST_PARTS, MOST_PARTS = {2: 40, 3: 100}, {2: 2_000, 3: 3_000}
MOST_PASSES = 3
BLOCK = 200


def gain_over_bayes(
    domain: Domain, boundary: Boundary, shift: float, weight: float, needed: float, aim: float
) -> float:
    """A lower estimate of the integral, with an allowance of about `aim` unless it plainly misses or passes `needed`.

    `shift` and `weight` are ε and 0 for (AT), and 0 and ε for (R′).
    """
    d = boundary.dimension
    if len(boundary.cells) > MOST_PARTS[d] / 4:
        boundary = boundary.coarsened()
    count = len(boundary.cells)

    def integrand(cells: Ints, weights: Floats) -> Floats:
        bundle = Bundle.of(boundary, cells.repeat(weights.shape[1]), weights.reshape(-1, d)[:, 1:])
        problems = RayProblems(domain, bundle, aim / 10)
        return (problems.least(shift, weight) - problems.least(0.0, 0.0))[None] / (d - 1)

    def around(values: Floats) -> Floats:
        return boundary.node_means(values)[boundary.corners].mean(axis=1)

    divisions = np.full(count, int(np.ceil((FEWEST_PARTS[d] / count) ** (1 / (d - 1)))))
    for seed in range(MOST_PASSES):  # each pass draws afresh, since the draws that led to it would bias the sum
        means, variances = sampled_means(integrand, divisions, d - 1, np.random.default_rng(seed), BLOCK)
        estimate, allowance = means.sum(), DEVIATIONS * np.sqrt(variances.sum())
        if allowance < 1.5 * aim or not estimate - allowance < needed < estimate + allowance / 2:
            break
        divisions = finer_divisions(divisions, d - 1, variances, aim, MOST_PARTS[d], around)
    return max(float(estimate - allowance), 0.0)


def best_along_rays(
    domain: Domain, grid: Grid, boundary: Boundary, shift: float, weight: float, aim: float
) -> Boundary:
    """A contour of the set that is best on the ray through the middle of each cell."""
    cells, d = np.arange(len(boundary.cells)), boundary.dimension
    bundle = Bundle.of(boundary, cells, np.full((len(cells), d - 1), 1 / d))
    optima = RayProblems(domain, bundle, aim / 10).optima(shift, weight)
    feet = nearest(boundary, grid.points)
    t = np.clip(np.copysign(feet.distances, dot(grid.points - feet.points, feet.normals)), *bundle.ends[feet.cells].T)
    return zero_level(grid, optima.heights(feet.cells, t, float(length(np.ptp(grid.box, axis=1)))))


def moved_along_rays(domain: Domain, boundary: Boundary, shift: float, weight: float, aim: float) -> Boundary:
    """With each node at the nearest endpoint of the best set on its ray, if that is within the size of its cells."""
    nodes, first = np.unique(boundary.cells, return_index=True)
    cells, place = np.divmod(first, boundary.cells.shape[1])
    bundle = Bundle.of(boundary, cells, NODES[boundary.dimension - 1][place])
    optima = RayProblems(domain, bundle, aim / 10).optima(shift, weight)
    steps = optima.heights(nodes, np.zeros(len(nodes)), float(length(np.ptp(boundary.box, axis=1))))
    steps[(np.abs(steps) > boundary.node_means(boundary.cell_sizes)) | boundary.on_walls.any(axis=(1, 2))] = 0
    return boundary.moved(np.clip(boundary.points + steps[:, None] * bundle.directions, *boundary.box.T))
