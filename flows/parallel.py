"""Share independent work among MPI ranks, so that a failure on one never leaves the others waiting."""

import sys
from collections.abc import Callable, Sequence
from types import TracebackType

from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def is_root() -> bool:
    return WORLD.rank == 0


def on_root[T](function: Callable[[], T]) -> T:
    """Collective. Call `function` on rank 0; every rank gets its value, or raises its exception."""
    return shared([function])[0]


def shared[T](tasks: Sequence[Callable[[], T]], costs: Sequence[float] | None = None) -> list[T]:
    """Collective. Run each task on one rank; every rank gets all the values, or raises the first exception."""
    costs = costs or [1.0] * len(tasks)
    loads, own = [0.0] * WORLD.size, []
    for index in sorted(range(len(tasks)), key=lambda index: -costs[index]):
        rank = loads.index(min(loads))
        loads[rank] += costs[index]
        if rank == WORLD.rank:
            own.append(index)
    if WORLD.size == 1:
        return [task() for task in tasks]
    values, failure = {}, None
    try:
        for index in sorted(own):
            values[index] = tasks[index]()
    except Exception as error:
        failure = error
    for their_values, their_failure in WORLD.allgather((values, failure)):
        if their_failure is not None:
            raise failure or their_failure
        values |= their_values
    return [values[index] for index in range(len(tasks))]


def on_each[T](function: Callable[[], T]) -> list[T]:
    """Collective. Call `function` on every rank; if it raises on one, it raises on all."""
    return shared([function] * WORLD.size)


def abort_on_failure() -> None:
    """From now on, an exception that nobody catches on one rank ends all ranks."""
    if WORLD.size > 1 and sys.excepthook is not _abort:
        sys.excepthook = _abort


def _abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    sys.__excepthook__(kind, error, trace)
    sys.stderr.flush()
    WORLD.Abort(1)
