"""One solver on one problem, at ever finer settings. Each time and error goes to standard output as a line of JSON."""

import json
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch

import numpy as np

import flows
from flows.arrays import Floats
from peers import grid, libraries
from peers.problems import EPSILON, Reference, classes_of

type Solver = Callable[[grid.Sampled, float, grid.Watcher], None]

# By name, the solver and the module that it needs.
PEERS: dict[str, tuple[Solver, str]] = {
    "Numba grid": (grid.solve, "numba"),
    "pyproximal": (libraries.with_pyproximal, "pyproximal"),
    "CVXPY": (libraries.with_cvxpy, "cvxpy"),
    "PyMaxflow": (libraries.with_pymaxflow, "maxflow"),
}
FIRST_CELLS, MOST_NODES = 16, 1.6e8
# A run that is shorter than this is made twice, and the quicker counts.
REPEAT_BELOW = 0.5


def report(record: dict) -> None:
    print(json.dumps(record), flush=True)


@contextmanager
def certificate_clock() -> Iterator[list[float]]:
    """Collects the seconds spent on the lower bound, which `Result.seconds` counts as part of the bulk solve."""
    from flows.fem.bounds import Certificate

    spans: list[float] = []

    def clocked(function: Callable) -> Callable:
        def call(*arguments: object) -> object:
            began = time.perf_counter()
            value = function(*arguments)
            spans.append(time.perf_counter() - began)
            return value

        return call

    with patch.object(Certificate, "of", clocked(Certificate.of)):
        yield spans


def race_flows(classes: flows.Classes, reference: Reference, targets: list[float]) -> None:
    """Each target is asked for as the tolerance, so flows gets no help from the known answer."""
    flows.solve(flows.Case(classes_of(f"ball{classes.dimension}"), EPSILON, ["perimeter"]))  # loads the compiled code
    for tolerance in targets:
        for _ in range(2):
            with certificate_clock() as certificate:
                cpu, wall = time.process_time(), time.perf_counter()
                result = flows.solve(flows.Case(classes, EPSILON, ["perimeter"], tolerance))
                cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            row = result.solution("perimeter", EPSILON)
            bare = cpu * (1 - (result.seconds["bayes"] + sum(certificate)) / wall)
            error = reference.boundary_error(row.boundary)
            report({"seconds": cpu, "error": error, "bare": bare, "tolerance": tolerance, "status": row.status})
            if cpu > REPEAT_BELOW:
                break


class Finished(Exception):
    pass


class Referee:
    """Watches one run with the clock stopped, and ends it at the known answer or when the error has stalled."""

    def __init__(self, reference: Reference, cells: int, aim: float, cap: float) -> None:
        self.reference, self.cells, self.aim, self.cap = reference, cells, aim, cap
        self.errors: list[float] = []
        self.seconds, self._iteration, self._next_check = 0.0, 0, 1.0

    def run(self, solver: Solver, classes: flows.Classes) -> None:
        self._resume()
        self.sampled = grid.Sampled.of(classes, self.reference.box, self.cells)
        with suppress(Finished):
            solver(self.sampled, EPSILON, self._watch)
        signal.setitimer(signal.ITIMER_PROF, 0)
        del self.sampled

    def _resume(self) -> None:
        # The signal ends the process, also inside compiled code.
        signal.setitimer(signal.ITIMER_PROF, max(self.cap - self.seconds, 1e-3))
        self._resumed = time.thread_time()

    def _watch(self, w: Floats) -> None:
        self._iteration += 1
        if self._iteration < self._next_check:
            return
        self.seconds += time.thread_time() - self._resumed
        signal.setitimer(signal.ITIMER_PROF, 0)
        self.errors.append(error := self.reference.level_error(w, self.sampled.origin, self.sampled.spacing))
        report({"seconds": self.seconds, "error": error, "cells": self.cells})
        # An iteration carries news one cell, and until that has crossed many ε the error can rest on a plateau.
        progress = self._iteration * self.sampled.spacing / EPSILON
        stalled = progress > 50 and len(self.errors) > 5 and 0.97 * max(self.errors[-5:]) < min(self.errors[-5:])
        if error <= self.aim or stalled or progress > 1000:
            raise Finished
        self._next_check = self._iteration * (1.05 if progress > 20 else 1.5)
        self._resume()


def race_peer(name: str, classes: flows.Classes, reference: Reference, targets: list[float], cap: float) -> None:
    """Each grid is the one that second order predicts for the next target, so the search for it is not charged."""
    solver, cells = PEERS[name][0], FIRST_CELLS
    warm_up(name, classes, reference.box)
    sides = np.ptp(reference.box, axis=1)
    while np.prod(cells * sides / sides.max()) <= MOST_NODES:
        for _ in range(2):
            referee = Referee(reference, cells, targets[-1], cap)
            referee.run(solver, classes)
            if referee.seconds > REPEAT_BELOW / 5:
                break
        error = min(referee.errors)
        if error <= targets[-1]:
            return
        aim = max(target for target in targets if target < error)
        growth = 1.07 * np.sqrt(error / aim)
        cells = int(np.ceil(cells * (growth if growth < 3.6 else 2)))


def warm_up(name: str, classes: flows.Classes, box: Floats) -> None:
    def stop(_: Floats) -> None:
        raise Finished

    with suppress(Finished):
        PEERS[name][0](grid.Sampled.of(classes, box, 8), EPSILON, stop)
