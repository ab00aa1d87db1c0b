"""Solve at one ε after another, each time from the last solution."""

from dataclasses import dataclass, replace

import numpy as np
from mpi4py import MPI

from flows.arrays import Floats, Ints
from flows.domain import Domain
from flows.fem.bounds import Certificate, Transport
from flows.fem.bounds.quadrature import Integral
from flows.fem.bulk.adapt import certified, sketched, slope_holds, transported
from flows.fem.bulk.effort import CELL_BUDGET, Effort
from flows.fem.bulk.shapes import amended, zero_level
from flows.fem.bulk.start import first_mesh, require_memory
from flows.fem.huber.newton import Problem, State
from flows.geometry.boundary import Boundary
from flows.geometry.grid import Grid
from flows.results import DEFAULT_GAP, is_certified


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

    def strays(self, level: float) -> bool:
        """Collective. Whether the contour at this level is more than a cell from the main one, where that is felt."""
        problem, mesh = self.state.problem, self.state.problem.mesh
        cut = np.zeros(len(mesh.cells))
        cut[mesh.cut_cells(self.state.height)] = 1
        changed = (self.state.w > level) != (self.state.height > 0)
        felt = problem.sample.log_rho > problem.domain.log_significant - problem.domain.felt_depth
        return mesh.total(np.count_nonzero(changed & felt & (mesh.node_sums(cut) == 0))) > 0

    def contour(self, level: float = 0.0) -> Boundary:
        """Collective. The boundary of {w > level}, with linear cells, whole on every rank.

        Where minimisers tie, level 0 gives one of them.
        """
        values = self.state.w - (level or self.state.level)
        return zero_level(self.state.problem.mesh, self.state.problem.domain.box, values)


@dataclass(frozen=True, eq=False)
class BulkSolution(Sketch):
    """Methods are collective."""

    certificate: Certificate
    effort: Effort
    slope_ok: bool  # whether |∇w| ≥ δ on the contour, wherever the tolerance applies; it fails at a tie of minimisers
    is_tight: bool  # whether the duality gap is as small as was aimed at

    @staticmethod
    def of(certificate: Certificate, effort: Effort) -> "BulkSolution":
        state, is_tight = certificate.state, certificate.gap < effort.aim(certificate.value.estimate + certificate.gap)
        slope_ok = state.level == 0 and slope_holds(state)
        return BulkSolution(state, certificate.epsilon, certificate, effort, slope_ok, is_tight)

    def lower_bound(self) -> float:
        """On the least L₀ + ε Per."""
        return self._bound(self.certificate.value, self.effort)

    def transport_bound(self) -> float:
        """On the least L_ε, from the same field. It is close only while ε is small beside the set's detail."""
        return self._bound(Transport.borrowed(self.certificate).value, self.effort)

    def bayes_bound(self) -> float:
        """On the Bayes risk, which is the mass that is paired in place."""
        return self._bound(Transport.borrowed(self.certificate).at_rest().value, self.effort)

    def amendments(self, best: Boundary, value: float) -> list[Boundary]:
        """Starts for (R′), where the gap of the best set so far, which has this value, shows it to be wrong."""
        return amended(self.certificate.field, self.certificate.balancing, best, self.effort.allowance(value))

    def transported(self, best: Boundary, value: float, effort: Effort) -> tuple[float, list[Boundary]]:
        """A bound on the least L_ε from a field of its own, and the starts that its gap suggests for (AT)."""
        transport = transported(Transport.borrowed(self.certificate), best, value, effort)
        if is_certified(value, bound := self._bound(transport.value, effort), effort.gap):
            return bound, []
        return bound, amended(transport.field, transport.balancing, best, effort.allowance(value))

    def _bound(self, value: Integral, effort: Effort) -> float:
        bound = value.from_below(effort.allowance(effort.needed if 0 < effort.needed < np.inf else value.estimate))
        return float(np.clip(np.nan_to_num(bound), 0, min(self.state.problem.domain.classes.weights)))


class Bulk:
    """Solves (R′) for one problem at any ε > 0, each time from the last solution. All calls are collective.

    `grid` must be the same on all ranks. With `resolution`, the mesh has at least that many cells along each side.
    `gap` is that of a certified row.
    """

    def __init__(
        self, domain: Domain, grid: Grid, comm: MPI.Intracomm, resolution: int | None = None, gap: float | None = None
    ) -> None:
        if resolution is not None:
            require_memory(domain.dimension, resolution, comm)
        self._domain, self._grid, self._comm, self._resolution = domain, grid, comm, resolution
        self._effort = Effort(domain.dimension, gap or DEFAULT_GAP[domain.dimension])
        self._deepest: BulkSolution | None = None  # the last solution with more effort
        self._least_epsilon = np.inf  # for which the present mesh was started
        self._first_delta, self._most_cells = 0.0, 0
        self._last: Sketch | None = None

    def solve(self, epsilon: float, effort: int = 0, needed: float = np.inf) -> BulkSolution:
        """Each further `effort` about halves the cells on the contour, and the duality gap, for this call only.

        It leaves the gap once the lower bound reaches `needed`.
        """
        if not isinstance(self._last, BulkSolution) or self._last.epsilon != epsilon:
            state = self._warm_start(epsilon) or self._cold_start(epsilon)
            self._last = self._deepest = self._certified(state, epsilon, self._effort, None)
        solution = self._deepest if self._deepest and self._deepest.effort.level <= effort else self._last
        for level in range(solution.effort.level + 1, effort + 1):
            harder = replace(self._effort, level=level, needed=needed)
            solution = self._deepest = self._certified(solution.state, epsilon, harder, solution.certificate)
        return solution

    def _certified(self, state: State, epsilon: float, effort: Effort, earlier: Certificate | None) -> BulkSolution:
        return BulkSolution.of(certified(state, epsilon, effort, self._first_delta, earlier), effort)

    def sketch(self, epsilon: float) -> Sketch:
        """The solution with its contour resolved, but without a certificate."""
        state = self._warm_start(epsilon) or self._cold_start(epsilon)
        self._last = Sketch(sketched(state, epsilon, self._first_delta), epsilon)
        return self._last

    def forget_all_but(self, epsilon: float) -> None:
        """The next solve at another budget starts from the first mesh."""
        if self._last is not None and self._last.epsilon != epsilon:
            self._last = self._deepest = None

    def start_at(self, epsilon: float) -> None:
        """Make the mesh fit for budgets from this one up, before a larger one is solved."""
        if epsilon < self._least_epsilon:
            self._last = None
            self._last = Sketch(self._cold_start(epsilon), epsilon)

    def _warm_start(self, epsilon: float) -> State | None:
        last = None if self._last is None else self._last.state
        self._last = self._deepest = None  # the old certificate's memory is needed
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
