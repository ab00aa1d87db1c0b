"""Solve at one ε after another, each time from the last solution."""

from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from flows.arrays import Floats, Ints
from flows.domain import Domain
from flows.fem.bounds import Certificate
from flows.fem.bulk.adapt import CELL_BUDGET, GAP, certified, sketched, slope_holds
from flows.fem.bulk.start import first_mesh, require_memory
from flows.fem.huber.newton import Problem, State
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Sketch:
    """The function w whose positive set minimises (R′). Near its zero level, w is on the scale of g/ρ."""

    state: State
    epsilon: float

    @property
    def cells(self) -> int:
        """On all ranks together."""
        return self.state.problem.mesh.cell_count

    @property
    def newton_iterations(self) -> int:
        """On the last mesh, like the linear iterations."""
        return self.state.newton_iterations

    @property
    def linear_iterations(self) -> int:
        return self.state.linear_iterations

    def piece(self) -> tuple[Floats, Ints, Floats]:
        """The points, cells and w of this rank's cells."""
        mesh = self.state.problem.mesh
        return mesh.points, mesh.cells.astype(np.int64), self.state.w

    def strays(self, level: Floats | float) -> bool:
        """Collective. Whether the contour at this level is more than a cell from the main one, where that is felt."""
        problem, mesh = self.state.problem, self.state.problem.mesh
        cut = np.zeros(len(mesh.cells))
        cut[mesh.cut_cells(self.state.height)] = 1
        changed = (self.state.w > level) != (self.state.height > 0)
        felt = problem.sample.log_rho > problem.domain.log_significant - problem.domain.felt_depth
        return mesh.total(np.count_nonzero(changed & felt & (mesh.node_sums(cut) == 0))) > 0

    def contour(self, level: Floats | float = 0.0) -> Boundary:
        """Collective. The boundary of {w > level}, with linear cells, whole on every rank.

        The level may vary with the node. Where minimisers tie, level 0 gives one of them.
        """
        mesh, box = self.state.problem.mesh, self.state.problem.domain.box
        values = self.state.w - np.where(level == 0, self.state.level, level)
        used, cells = np.unique(mesh.cells[mesh.cut_cells(values)], return_inverse=True)
        own = mesh.nodes.numbers[used], mesh.points[used], values[used], mesh.nodes.numbers[used][cells.ravel()]
        numbers, points, nodal, corners = map(np.concatenate, zip(*mesh.comm.allgather(own), strict=True))
        numbers, first = np.unique(numbers, return_index=True)
        cells = np.searchsorted(numbers, corners).reshape(-1, mesh.dimension + 1)
        corner_inside = mesh.total(np.count_nonzero(values[(mesh.points == box[:, 1]).all(axis=1)] > 0)) > 0
        return contour(points[first], cells, nodal[first], box, corner_inside)


@dataclass(frozen=True, eq=False)
class BulkSolution(Sketch):
    certificate: Certificate
    slope_ok: bool  # whether |∇w| ≥ δ on the contour, wherever the tolerance applies; it fails at a tie of minimisers
    is_tight: bool  # whether the duality gap is as small as was aimed at

    @staticmethod
    def of(certificate: Certificate) -> "BulkSolution":
        """Collective."""
        state = certificate.state
        slope_ok, is_tight = (
            state.level == 0 and slope_holds(state),
            certificate.gap < GAP[state.problem.mesh.dimension],
        )
        return BulkSolution(state, certificate.epsilon, certificate, slope_ok, is_tight)

    def lower_bound(self) -> float:
        """Collective. A lower bound on the least L₀ + ε Per."""
        return self.certificate.perimeter_bound()

    def transport_bound(self) -> float:
        """Collective. A lower bound on the least L_ε. It is close only while ε is small beside the set's detail."""
        return self.certificate.transport_bound()


class Bulk:
    """Solves (R′) for one problem at any ε > 0, each time from the last solution. All calls are collective.

    `grid` must be the same on all ranks. With `resolution`, the mesh has at least that many cells along each side.
    """

    def __init__(self, domain: Domain, grid: Grid, comm: MPI.Intracomm, resolution: int | None = None) -> None:
        if resolution is not None:
            require_memory(domain.dimension, resolution, comm)
        self._domain, self._grid, self._comm, self._resolution = domain, grid, comm, resolution
        self._least_epsilon = np.inf  # for which the present mesh was started
        self._first_delta, self._most_cells = 0.0, 0
        self._last: Sketch | None = None

    def solve(self, epsilon: float, effort: int = 0) -> BulkSolution:
        """Each further `effort` about halves the cells on the contour, and the duality gap, for this call only."""
        if not isinstance(self._last, BulkSolution) or self._last.epsilon != epsilon:
            state = self._warm_start(epsilon) or self._cold_start(epsilon)
            self._last = BulkSolution.of(certified(state, epsilon, 0, self._first_delta))
        solution = self._last
        for level in range(1, effort + 1):
            solution = BulkSolution.of(certified(solution.state, epsilon, level, self._first_delta))
        return solution

    def sketch(self, epsilon: float) -> Sketch:
        """The solution with its contour resolved, but without a certificate."""
        state = self._warm_start(epsilon) or self._cold_start(epsilon)
        self._last = Sketch(sketched(state, epsilon, self._first_delta), epsilon)
        return self._last

    def start_at(self, epsilon: float) -> None:
        """Make the mesh fit for budgets from this one up, before a larger one is solved."""
        if epsilon < self._least_epsilon:
            self._last = None
            self._last = Sketch(self._cold_start(epsilon), epsilon)

    def _warm_start(self, epsilon: float) -> State | None:
        last = None if self._last is None else self._last.state
        self._last = None  # the old certificate's memory is needed
        # A mesh that has followed the contour far is finer in many places than any one ε needs.
        if last is None or epsilon < self._least_epsilon or last.problem.mesh.cell_count > self._most_cells:
            return None
        return State(last.problem, last.w, last.z, self._first_delta).solved(epsilon)

    def _cold_start(self, epsilon: float) -> State:
        mesh, spacings = first_mesh(self._domain, self._grid, epsilon, self._comm, self._resolution)
        state = State.first(Problem(self._domain, mesh)).solved(epsilon)
        for spacing in spacings:
            state = state.refined((np.abs(state.problem.mesh.edge_vectors()) > 1.01 * spacing).any(axis=1))
            state = state.solved(epsilon)
        self._least_epsilon, self._first_delta = epsilon, state.delta
        self._most_cells = state.problem.mesh.cell_count + CELL_BUDGET[mesh.dimension]
        return state
