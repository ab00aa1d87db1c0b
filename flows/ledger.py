"""The rows of a run as they are finished: in memory on every rank, and in the output folder."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from flows import parallel
from flows.arrays import Floats, Ints
from flows.case import Case
from flows.orders import observed_orders
from flows.output.folder import Folder
from flows.results import MINIMISERS, OK, Distance, Event, Result, Solution, VelocityCheck

type Progress = Callable[[int, int, str], None]


class Entry(NamedTuple):
    solution: Solution
    events: tuple[Event, ...]


class Comparison(NamedTuple):
    distances: list[Distance]
    velocities: list[VelocityCheck]


class Ledger:
    """Within `with`, it keeps other runs out of the folder that it has opened."""

    def __init__(
        self, case: Case, output: str | Path | None, overwrite: bool, resume: bool, progress: Progress | None
    ) -> None:
        self.case, self._output, self._overwrite, self._resume = case, output, overwrite, resume
        self._progress = progress if parallel.is_root() else None
        self._folder: Folder | None = None
        self._entries: dict[tuple[str, float], Entry] = {}
        self._seen: set[tuple[str, float]] = set()  # for the progress bar
        self._seconds: dict[str, float] = {}
        self._stage = ""
        self.events: list[Event] = []  # that belong to no row
        self._hold = ExitStack()

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, *_: object) -> None:
        self._hold.close()

    def open(self) -> None:
        """Collective. Begin the folder, once the case has passed its checks, and take up what it holds."""
        if (output := self._output) is None:
            return
        self._folder = parallel.on_root(
            lambda: Folder.create(
                output,
                self.case,
                overwrite=self._overwrite,
                resume=self._resume,
                mpi=parallel.library(),
                hold=self._hold,
            )
        )
        solutions, events = parallel.on_root(self._folder.finished)
        last = {row.method: row for row in solutions}
        self.add(
            Entry(row, tuple(e for e in events if e.method == row.method and row is last[row.method]))
            for row in solutions
        )

    def has(self, method: str, epsilon: float) -> bool:
        return (method, epsilon) in self._entries

    def row(self, method: str, epsilon: float) -> Solution:
        return self._entries[method, epsilon].solution

    def nearest(self, method: str, epsilon: float, others: Iterable[Solution]) -> Solution:
        """The `ok` minimiser nearest in ε, among the rows and `others`; or else the Bayes row."""
        rows = [*(entry.solution for entry in self._entries.values()), *others]
        known = [row for row in rows if row.method == "bayes" or (row.method in MINIMISERS and row.status == OK)]
        return min(known, key=lambda row: (abs(row.epsilon - epsilon), row.method != method))

    def minimisers(self) -> list[Solution]:
        """The minimisers' rows at each positive ε."""
        methods = [method for method in self.case.methods if method in MINIMISERS]
        return [self.row(method, epsilon) for epsilon in self.case.epsilon if epsilon > 0 for method in methods]

    def pairs(self) -> list[tuple[Solution, Solution]]:
        """Each two methods' rows that have a set at the same ε."""
        case = self.case
        reached = [[row for method in case.methods if (row := self.row(method, e)).boundary] for e in case.epsilon]
        return [pair for rows in reached for pair in combinations(rows, 2)]

    def store(self, solution: Solution, events: Iterable[Event] = ()) -> Entry:
        """Write a row on the rank that found it. It counts once every rank has added the entry."""
        entry = Entry(solution, tuple(events))
        if self._folder is not None:
            self._folder.store(*entry)
        self._report(entry)
        return entry

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._entries[entry.solution.method, entry.solution.epsilon] = entry
            self._report(entry)

    def store_bulk(self, epsilon: float, points: Floats, cells: Ints, w: Floats) -> None:
        """Collective."""
        if (folder := self._folder) is not None:
            world = parallel.WORLD
            parallel.on_each(lambda: folder.store_bulk(epsilon, world.rank, world.size, points, cells, w))
            parallel.on_root(lambda: folder.commit_bulk(epsilon, world.size))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the time on this rank under `name`, unless it is part of another stage."""
        if self._stage:
            yield
            return
        self._stage, began = name, time.perf_counter()
        self._report()
        yield
        self._stage = ""
        self._seconds[name] = self._seconds.get(name, 0.0) + time.perf_counter() - began

    def _report(self, entry: Entry | None = None) -> None:
        if entry is not None:
            self._seen.add((entry.solution.method, entry.solution.epsilon))
        if self._progress is not None:
            self._progress(len(self._seen), 1 + len(self.case.methods) * len(self.case.epsilon), self._stage)

    def close(self, comparison: Comparison, tolerance: float) -> Result:
        """Collective. The result, with each stage's seconds on its slowest rank."""
        order = ["bayes", "start", *self.case.methods]
        entries = [self._entries[key] for key in sorted(self._entries, key=lambda key: (order.index(key[0]), key[1]))]
        events = [event for entry in entries for event in entry.events] + self.events
        timings = parallel.WORLD.allgather(self._seconds)
        seconds = {name: max(timing.get(name, 0.0) for timing in timings) for timing in timings for name in timing}
        rows = [entry.solution for entry in entries]
        result = Result(rows, comparison.distances, events, tolerance, seconds, comparison.velocities)
        result = replace(result, orders=observed_orders(result))
        if (folder := self._folder) is not None:
            parallel.on_root(lambda: folder.finish(result, parallel.WORLD.size))
        return result
