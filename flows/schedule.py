"""The solves of a case in 2D or 3D, in their order, shared among the ranks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import batched

from flows import bayes, parallel
from flows.arrays import Floats
from flows.case import Case
from flows.comparison import compare
from flows.densities.softening import may_jump
from flows.errors import SolverError
from flows.fem.bulk import Bulk
from flows.ledger import Entry, Ledger
from flows.methods.answer import BREAKDOWNS, Answer, status_of
from flows.methods.flow import follow
from flows.methods.jumps import locate_jumps
from flows.methods.minimisers import minimiser, value, worth_more_effort
from flows.methods.proposals import Proposal, Proposer
from flows.methods.setting import Setting
from flows.methods.stationary import BayesEquation
from flows.mobility import FLOWS
from flows.results import MINIMISERS, OK, Event, Result, Solution

# By dimension: how often the bulk mesh is refined for a minimiser that is not `ok`.
MOST_EFFORT = {2: 2, 3: 1}


class Schedule:
    """The bulk solves are distributed over all ranks; solves on a boundary are tasks that the ranks share out."""

    def __init__(self, case: Case, ledger: Ledger) -> None:
        self.case, self.ledger = case, ledger
        self.minimisers = [method for method in case.methods if method in MINIMISERS]
        self._prepare()
        ledger.open()
        name = "bayes" if case.start is None else "start"
        if not ledger.has(name, 0.0):
            with ledger.stage(name):
                ledger.add([parallel.on_root(lambda: ledger.store(self._guarded(name, 0.0, self._origin_row)))])
        self.origin = ledger.row(name, 0.0)
        if (stored := self.origin.boundary) is not None and not self.setting.has_box_of(stored):
            self._prepare(stored.box)  # finished rows have their rims on those walls, so the run goes on within them
        bulk = self.bulk
        self.proposer = None if bulk is None else Proposer(self.setting, bulk, case.epsilon, self._bayes_bound)

    def _prepare(self, box: Floats | None = None) -> None:
        with self.ledger.stage("domain"):
            self.setting = parallel.on_root(partial(Setting.of, self.case, box))
        self.bulk = None
        if self.minimisers and self.setting.grid is not None:
            with self.ledger.stage("bulk"):
                self.bulk = Bulk(self.setting.domain, self.setting.grid, parallel.WORLD, self.case.resolution)

    @staticmethod
    def _guarded(method: str, epsilon: float, row: Callable[[], Solution]) -> Solution:
        """A breakdown fails its own row, and the run goes on."""
        try:
            return row()
        except BREAKDOWNS as error:
            return Solution(method, epsilon, status_of(error))

    def _origin_row(self) -> Solution:
        return self.setting.solution("bayes" if self.case.start is None else "start", 0.0, self._origin())

    def _origin(self) -> Answer:
        setting = self.setting
        if setting.grid is None:
            return Answer(setting.origin, OK, 0.0)
        answer = BayesEquation(setting.domain, setting.tolerance).solved(setting.origin)
        if answer.status == OK and not bayes.is_resolved(setting.grid):
            return replace(
                answer, status=f"tolerance not met: the Bayes set needs a grid of more than {bayes.MOST_CELLS:,} cells"
            )
        return answer

    def complete(self) -> Result:
        case, ledger = self.case, self.ledger
        if case.epsilon[0] == 0:
            ledger.add(parallel.on_root(lambda: [ledger.store(self._at_zero(method)) for method in case.methods]))
        budgets = [epsilon for epsilon in case.epsilon if epsilon > 0]
        flows = [m for m in case.methods if m in FLOWS and not all(ledger.has(m, epsilon) for epsilon in budgets)]
        # One ε at a time loses least to an interruption; several keep all ranks busy.
        for batch in batched(budgets, 1 if parallel.WORLD.size == 1 else 4 * parallel.WORLD.size):
            wanted = [
                (method, epsilon) for epsilon in batch for method in self.minimisers if not ledger.has(method, epsilon)
            ]
            ledger.add(self._minimise(wanted, [partial(self._flow, method, budgets) for method in flows], keep=True))
            flows = []
        if case.locate_jumps:
            with ledger.stage("jumps"):
                self._locate_jumps()
        with ledger.stage("distances"):
            self._cross_check()
            distances = compare(self.setting, ledger)
        return ledger.close(distances, case.tolerance or self.setting.tolerance * self.setting.scale)

    @property
    def _bayes_bound(self) -> float:
        """No objective is below the Bayes risk."""
        known = self.origin.risk if self.origin.status == OK else None
        return max((known or 0.0) - 3 * self.setting.value_accuracy, 0.0)

    def _at_zero(self, method: str) -> Solution:
        return replace(self.origin, method=method, lower_bound=self._bayes_bound if method in MINIMISERS else None)

    def _flow(self, method: str, budgets: list[float]) -> list[Entry]:
        setting = self.setting
        with self.ledger.stage(method):
            if self.origin.boundary is None:
                return [self.ledger.store(Solution(method, epsilon, self.origin.status)) for epsilon in budgets]
            origin = setting.working(self.origin.boundary)
            entries = []
            try:
                for epsilon, answer in zip(
                    budgets, follow(setting, method, origin, budgets, self.case.extension), strict=True
                ):
                    # A flow is no better than its start.
                    answer = replace(answer, status=self.origin.status if answer.status == OK else answer.status)
                    row = self._guarded(method, epsilon, partial(setting.solution, method, epsilon, answer))
                    entries.append(self._kept(row, answer.events))
            except BREAKDOWNS as error:
                entries += [self._kept(Solution(method, e, status_of(error))) for e in budgets[len(entries) :]]
            return entries

    def _kept(self, row: Solution, events: tuple[Event, ...] = ()) -> Entry:
        """Store a flow's row. A resumed flow starts again from 0, and leaves the rows that it had finished."""
        if self.ledger.has(row.method, row.epsilon):
            return Entry(self.ledger.row(row.method, row.epsilon), events)
        return self.ledger.store(row, events)

    def _minimise(
        self, wanted: list[tuple[str, float]], others: list[Callable[[], list[Entry]]], keep: bool
    ) -> list[Entry]:
        """Collective. The wanted rows, with more effort for those that need it, and the entries of the other tasks."""
        rows: dict[tuple[str, float], Solution] = {}
        own: list[Solution] = []  # found on this rank, and not yet known to the others
        # At a jump of a density the gap closes too slowly to be worth chasing.
        domain = self.setting.domain
        most, extra = MOST_EFFORT[domain.dimension] - may_jump(domain.classes), []

        def attempt(method: str, epsilon: float, proposal: Proposal) -> list[Entry]:
            with self.ledger.stage(method):
                neighbour = self.ledger.nearest(method, epsilon, own)
                earlier = rows.get((method, epsilon))
                row = self._guarded(
                    method, epsilon, partial(minimiser, self.setting, method, epsilon, proposal, earlier, neighbour)
                )
                own.append(row)
                final = proposal.effort == most or not worth_more_effort(row)
                return [self.ledger.store(row) if keep and final else Entry(row, ())]

        for effort in range(most + 1):
            proposals = {
                epsilon: self._propose(epsilon, [method for method, e in wanted if e == epsilon], effort, keep)
                for epsilon in dict.fromkeys(epsilon for _, epsilon in wanted)
            }
            tasks: list[Callable[[], list[Entry]]] = [
                partial(attempt, method, epsilon, proposals[epsilon]) for method, epsilon in wanted
            ]
            done = parallel.shared([*tasks, *others], [1.0] * len(tasks) + [4.0] * len(others))
            rows |= {key: entries[0].solution for key, entries in zip(wanted, done, strict=False)}
            extra += [entry for entries in done[len(tasks) :] for entry in entries]
            wanted, others = [key for key in wanted if worth_more_effort(rows[key])], []
        return extra + [Entry(row, ()) for row in rows.values()]

    def _propose(self, epsilon: float, methods: list[str], effort: int, keep: bool) -> Proposal:
        assert self.proposer is not None
        with self.ledger.stage("bulk"):
            try:
                proposal, sketch = self.proposer.propose(epsilon, methods, effort)
            except BREAKDOWNS as error:
                if parallel.WORLD.size > 1 and not isinstance(error, SolverError):
                    raise  # only a SolverError is raised on all ranks alike; the others would wait for this one
                return Proposal(effort=effort, failure=status_of(error))
            if keep:
                points, cells, w = sketch.piece()
                self.ledger.store_bulk(epsilon, self.setting.centre + self.setting.scale * points, cells, w)
            return proposal

    def _locate_jumps(self) -> None:
        for method in self.minimisers:
            rows = [self.origin, *(self.ledger.row(method, epsilon) for epsilon in self.case.epsilon if epsilon > 0)]

            def solve_at(epsilon: float, method: str = method) -> Solution:
                return self._minimise([(method, epsilon)], [], keep=False)[0].solution

            self.ledger.events += locate_jumps(self.setting, method, rows, solve_at)

    def _cross_check(self) -> None:
        """No other method's set may beat a minimiser that is called `ok`."""
        for pair in self.ledger.pairs():
            for row, rival in (pair, pair[::-1]):
                lead = value(row) - value(replace(rival, method=row.method))
                if row.method in MINIMISERS and row.status == OK and lead > 3 * self.setting.value_accuracy:
                    status = f"not optimal: the set of {rival.method} is better by {lead:.1e}"
                    self.ledger.add([Entry(replace(row, status=status), ())])
