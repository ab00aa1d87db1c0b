"""(R′) on a uniform grid through public libraries: pip install 'adversarial-flows[benchmark]'."""

from functools import reduce
from itertools import islice, product

import numpy as np
from scipy import sparse

from flows.arrays import Floats
from peers.grid import Sampled, Watcher, steps

MOST_ITERATIONS = 5000


def _scaled_problem(grid: Sampled, epsilon: float) -> tuple[sparse.csr_array, Floats, Floats]:
    """K, c and s for the problem of `grid.py` in the unknown u = s·w:  min Σ c |Ku| + ½ |u − s·g/m|²."""
    d = grid.data.ndim
    cell_scale, node_scale = np.sqrt(grid.rho[(slice(1, -1),) * d]).ravel(), np.sqrt(grid.mass).ravel()

    def derivative(axis: int) -> sparse.coo_array:
        stencils = np.where(np.arange(d)[:, None] == axis, [-epsilon / grid.spacing, epsilon / grid.spacing], 0.5)
        factors = [
            sparse.diags_array(list(stencil), offsets=[0, 1], shape=(n - 1, n), dtype=np.float32)
            for stencil, n in zip(stencils, grid.data.shape, strict=True)
        ]
        return reduce(lambda left, right: sparse.kron(left, right, format="csr"), factors)

    matrix = sparse.vstack([derivative(axis) for axis in range(d)], format="csr")
    matrix.data *= np.repeat(np.tile(cell_scale, d), np.diff(matrix.indptr)) / node_scale[matrix.indices]
    return matrix, cell_scale, node_scale


def with_pyproximal(grid: Sampled, epsilon: float, watch: Watcher) -> None:
    """Its primal-dual iteration, with the accelerated steps."""
    import pylops
    import pyproximal

    class WeightedL21(pyproximal.L21):
        def __call__(self, x: Floats) -> float:
            return 0.0  # the library's value takes one weight only, and the iteration does not use it

    matrix, cell_scale, node_scale = _scaled_problem(grid, epsilon)
    d, target = grid.data.ndim, node_scale * grid.data.ravel()
    tau, sigma, _ = np.float32(list(islice(steps(epsilon, grid.spacing), MOST_ITERATIONS))).T
    pyproximal.optimization.primaldual.PrimalDual(
        pyproximal.L2(b=target),
        WeightedL21(d, np.tile(cell_scale, d)),
        pylops.MatrixMult(matrix, dtype="float32"),
        target,
        tau,
        sigma,
        niter=MOST_ITERATIONS,
        callback=lambda u: watch((u / node_scale).reshape(grid.data.shape)),
    )


def with_cvxpy(grid: Sampled, epsilon: float, watch: Watcher) -> None:
    """As a cone program, by Clarabel."""
    import cvxpy

    matrix, cell_scale, node_scale = _scaled_problem(grid, epsilon)
    u = cvxpy.Variable(len(node_scale))
    slopes = cvxpy.reshape(matrix.astype(float) @ u, (grid.data.ndim, len(cell_scale)), order="C")
    cost = cell_scale @ cvxpy.norm(slopes, axis=0) + cvxpy.sum_squares(u - node_scale * grid.data.ravel()) / 2
    cvxpy.Problem(cvxpy.Minimize(cost)).solve("CLARABEL", max_threads=1, tol_gap_rel=1e-7, tol_feas=1e-7)
    watch((u.value / node_scale).reshape(grid.data.shape))


def with_pymaxflow(grid: Sampled, epsilon: float, watch: Watcher) -> None:
    """A minimum cut, with 16 neighbours in 2D and 26 in 3D."""
    import maxflow
    from scipy.optimize import nnls

    d = grid.data.ndim
    reach = 2 if d == 2 else 1
    offsets = np.array(
        [e for e in product(range(-reach, reach + 1), repeat=d) if e > (0,) * d and np.gcd.reduce(e) == 1]
    )
    # A plane with normal n cuts |e·n|/hᵈ⁻¹ edges e on each unit of area, so Σ weight(e) |e·n| should be 1.
    normals = np.random.default_rng(0).normal(size=(500, d))
    weights = nnls(np.abs(normals @ offsets.T) / np.linalg.norm(normals, axis=1)[:, None], np.ones(len(normals)))[0]
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(grid.data.shape)
    for offset, weight in zip(offsets, weights, strict=True):
        tail, head = (tuple(slice(max(0, -e), -e if e > 0 else None) for e in side * offset) for side in (1, -1))
        capacity = (epsilon * weight / grid.spacing * np.sqrt(grid.mass[tail] * grid.mass[head].astype(float))).ravel()
        graph.add_edges(nodes[tail].ravel(), nodes[head].ravel(), capacity, capacity)
    g = grid.data * grid.mass
    graph.add_grid_tedges(nodes, np.maximum(g, 0), np.maximum(-g, 0))
    graph.maxflow()
    watch(np.where(graph.get_grid_segments(nodes), -1.0, 1.0))
