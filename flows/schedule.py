"""The solves of a case in 2D or 3D, in their order, shared among the ranks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import batched, product
from math import inf

from flows import bayes, parallel
from flows.arrays import Floats
from flows.case import Case
from flows.comparison import compare
from flows.densities.classes import Classes
from flows.errors import SolverError
from flows.fem.bulk import Bulk
from flows.geometry.boundary import Boundary
from flows.ledger import Entry, Ledger
from flows.methods.answer import BREAKDOWNS, Answer, status_of
from flows.methods.flow import follow
from flows.methods.jumps import locate_jumps
from flows.methods.minimisers import minimiser, unbeaten, worth_more_effort
from flows.methods.proposals import BayesSet, Proposal, Proposer
from flows.methods.setting import Setting
from flows.methods.stationary import BayesEquation
from flows.mobility import FLOWS
from flows.results import MINIMISERS, OK, Event, Result, Solution, is_certified

# By dimension: how often the bulk mesh is refined for a minimiser that is not certified or not solved.
MOST_EFFORT = {2: 2, 3: 1}


class Schedule:
    """The bulk solves are distributed over all ranks; solves on a boundary are tasks that the ranks share out."""

    def __init__(self, case: Case, ledger: Ledger) -> None:
        self.case, self.ledger = case, ledger
        self.minimisers = [method for method in case.methods if method in MINIMISERS]
        self._void: set[tuple[str, float]] = set()  # the rows in the ledger that are to be solved again
        self._prepare()
        ledger.open()
        self._name = "bayes" if case.start is None else "start"
        if not ledger.has(self._name, 0.0):
            self._begin(self._origin_row)
            return
        origin = ledger.row(self._name, 0.0)
        # Finished rows have their rims on the old walls, so the run goes on within them.
        if origin.boundary is not None and (
            self._learn(origin.boundary) or not self.setting.has_box_of(origin.boundary)
        ):
            self._prepare(origin.boundary.box)
        self._adopt(origin)

    def _begin(self, origin: Callable[[], Solution]) -> None:
        ledger = self.ledger
        with ledger.stage(self._name):
            ledger.add([parallel.on_root(lambda: ledger.store(self._guarded(self._name, 0.0, origin)))])
        self._adopt(ledger.row(self._name, 0.0))

    def _adopt(self, origin: Solution) -> None:
        self.origin, bulk = origin, self.bulk
        self.proposer = None if bulk is None else Proposer(self.setting, bulk, self.case.epsilon, origin)

    def _learn(self, boundary: Boundary) -> bool:
        """Collective. Whether the densities find peaks near this boundary that they had missed."""

        def informed() -> Classes | None:
            classes = self.case.classes
            return None if classes is None or (better := classes.informed(boundary.points)) is classes else better

        if (classes := parallel.on_root(informed)) is not None:
            self.case = replace(self.case, classes=classes)
        return classes is not None

    def _has(self, method: str, epsilon: float) -> bool:
        return self.ledger.has(method, epsilon) and (method, epsilon) not in self._void

    def _prepare(self, box: Floats | None = None) -> None:
        with self.ledger.stage("domain"):
            self.setting = parallel.on_root(partial(Setting.of, self.case, box))
        self.bulk, case = None, self.case
        if self.minimisers and self.setting.grid is not None:
            with self.ledger.stage("bulk"):
                self.bulk = Bulk(self.setting.domain, self.setting.grid, parallel.WORLD, case.resolution, case.gap)

    @staticmethod
    def _guarded(method: str, epsilon: float, row: Callable[[], Solution]) -> Solution:
        """A breakdown fails its own row, and the run goes on."""
        try:
            return row()
        except BREAKDOWNS as error:
            return Solution(method, epsilon, status_of(error))

    def _origin_row(self) -> Solution:
        return self.setting.solution(self._name, 0.0, self._origin())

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
        self._solve_rows()
        # A set with less risk than the Bayes set shows that a part of the densities was missed, which taints every row.
        while (witness := self._contradiction()) is not None and witness.boundary is not None:
            self._void = set(product(self.case.methods, self.case.epsilon))
            if self._learn(witness.boundary):
                self._prepare()
                self._begin(self._origin_row)
            else:
                status = f"not optimal: the set of {witness.method} at ε = {witness.epsilon:g} has less risk"
                self._begin(partial(replace, self.origin, status=status))
            self._solve_rows()
        self._exchange_sets()
        case, ledger = self.case, self.ledger
        if case.locate_jumps:
            with ledger.stage("jumps"):
                self._locate_jumps()
        with ledger.stage("distances"):
            distances = compare(self.setting, ledger)
        return ledger.close(distances, case.tolerance or self.setting.tolerance * self.setting.scale)

    def _solve_rows(self) -> None:
        case, ledger = self.case, self.ledger
        if case.epsilon[0] == 0:
            ledger.add(parallel.on_root(lambda: [ledger.store(self._at_zero(method)) for method in case.methods]))
        budgets = [epsilon for epsilon in case.epsilon if epsilon > 0]
        flows = [m for m in case.methods if m in FLOWS and not all(self._has(m, epsilon) for epsilon in budgets)]
        # One ε at a time loses least to an interruption; several keep all ranks busy.
        for batch in batched(budgets, 1 if parallel.WORLD.size == 1 else 4 * parallel.WORLD.size):
            wanted = [(m, epsilon) for epsilon in batch for m in self.minimisers if not self._has(m, epsilon)]
            ledger.add(self._minimise(wanted, [partial(self._flow, method, budgets) for method in flows], keep=True))
            flows = []

    def _contradiction(self) -> Solution | None:
        """The row of least risk, if an `ok` Bayes set has more."""
        if self._name != "bayes" or self.origin.status != OK:
            return None
        rows = [self.ledger.row(*key) for key in product(self.case.methods, self.case.epsilon)]
        best = min(rows, key=lambda row: inf if row.risk is None else row.risk)
        least = BayesSet.of(self.setting, self.origin).least - 3 * self.setting.value_accuracy
        return best if best.risk is not None and best.risk < least else None

    def _at_zero(self, method: str) -> Solution:
        row = replace(self.origin, method=method)
        if method not in MINIMISERS or row.risk is None:
            return row
        bound = BayesSet.of(self.setting, row).least if row.status == OK else 0.0
        return replace(row, lower_bound=bound, certified=is_certified(row.risk, bound, self.setting.gap))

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
        if self._has(row.method, row.epsilon):
            return Entry(self.ledger.row(row.method, row.epsilon), events)
        return self.ledger.store(row, events)

    def _minimise(
        self, wanted: list[tuple[str, float]], others: list[Callable[[], list[Entry]]], keep: bool
    ) -> list[Entry]:
        """Collective. The wanted rows, with more effort for those that need it, and the entries of the other tasks."""
        rows: dict[tuple[str, float], Solution] = {}
        own: list[Solution] = []  # found on this rank, and not yet known to the others
        most, extra = MOST_EFFORT[self.case.dimension], []

        def attempt(method: str, epsilon: float, proposal: Proposal) -> list[Entry]:
            with self.ledger.stage(method):
                known = [self.origin if self._void else self.ledger.nearest(method, epsilon, own), self.origin]
                known += [row for row in (*rows.values(), *own) if row.epsilon == epsilon and row.method != method]
                earlier = rows.get((method, epsilon))
                row = self._guarded(
                    method, epsilon, partial(minimiser, self.setting, method, epsilon, proposal, earlier, known)
                )
                own.append(row)
                final = proposal.effort == most or not worth_more_effort(row, earlier)
                return [self.ledger.store(row) if keep and final else Entry(row, ())]

        for effort in range(most + 1):
            proposals = {
                epsilon: self._propose(epsilon, {m: rows.get((m, e)) for m, e in wanted if e == epsilon}, effort, keep)
                for epsilon in dict.fromkeys(epsilon for _, epsilon in wanted)
            }
            tasks: list[Callable[[], list[Entry]]] = [
                partial(attempt, method, epsilon, proposals[epsilon]) for method, epsilon in wanted
            ]
            done = parallel.shared([*tasks, *others], [1.0] * len(tasks) + [4.0] * len(others))
            before = rows.copy()
            rows |= {key: entries[0].solution for key, entries in zip(wanted, done, strict=False)}
            extra += [entry for entries in done[len(tasks) :] for entry in entries]
            wanted, others = [key for key in wanted if worth_more_effort(rows[key], before.get(key))], []
        return extra + [Entry(row, ()) for row in rows.values()]

    def _propose(self, epsilon: float, earlier: dict[str, Solution | None], effort: int, keep: bool) -> Proposal:
        assert self.proposer is not None
        with self.ledger.stage("bulk"):
            try:
                if effort:
                    proposal, sketch = self.proposer.improve([row for row in earlier.values() if row], effort)
                else:
                    proposal, sketch = self.proposer.propose(epsilon, list(earlier))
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

    def _exchange_sets(self) -> None:
        """Collective. No minimiser stays worse than the Bayes set, another method's set or a neighbouring ε's."""
        ledger, budgets = self.ledger, [epsilon for epsilon in self.case.epsilon if epsilon > 0]
        fresh = {(method, epsilon) for method in self.case.methods for epsilon in budgets} | {("bayes", 0.0)}

        def challenged(row: Solution, others: list[Solution]) -> list[Entry]:
            with ledger.stage(row.method), suppress(*BREAKDOWNS):
                if row.boundary is not None and (better := unbeaten(self.setting, row, others)) is not row:
                    return [ledger.store(better)]
            return []

        for _ in range(len(budgets) + 1):  # enough for a set to pass from one end to the other
            tasks = []
            for method, (place, epsilon) in product(self.minimisers, enumerate(budgets)):
                rivals = {(other, epsilon) for other in self.case.methods} | {("bayes", 0.0)}
                rivals |= {(method, other) for other in budgets[max(place - 1, 0) : place + 2]}
                if others := [ledger.row(*key) for key in sorted(rivals & fresh - {(method, epsilon)})]:
                    tasks.append(partial(challenged, ledger.row(method, epsilon), others))
            entries = [entry for found in parallel.shared(tasks) for entry in found]
            ledger.add(entries)
            fresh = {(entry.solution.method, entry.solution.epsilon) for entry in entries}
