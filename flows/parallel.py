"""Share independent work among MPI ranks, so that a failure on one never leaves the others waiting."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import TracebackType

import cloudpickle

from flows.errors import SolverError
from flows.signals import handlers_kept

with handlers_kept():  # MPI starts as it loads, and takes over SIGHUP and SIGUSR1
    from mpi4py import MPI

WORLD = MPI.COMM_WORLD
_crew = MPI.COMM_SELF  # of the task that is running


def is_root() -> bool:
    return WORLD.rank == 0


def library() -> str:
    """The name and version of the MPI library."""
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def on_root[T](function: Callable[[], T]) -> T:
    """Collective. Call `function` on rank 0; every rank gets its value, or raises its exception."""
    return shared([function])[0]


def shared[T](tasks: Sequence[Callable[[], T]], costs: Sequence[float] | None = None) -> list[T]:
    """Collective. Run each task on one rank; every rank gets all the values, or raises the first exception.

    Ranks that get no task form crews, which help those that do with the calls that they make `together`.
    """
    if WORLD.size == 1 or not tasks:
        return [task() for task in tasks]
    costs = costs or [1.0] * len(tasks)
    loads, own = [0.0] * WORLD.size, []
    for index in sorted(range(len(tasks)), key=lambda index: -costs[index]):
        rank = loads.index(min(loads))
        loads[rank] += costs[index]
        if rank == WORLD.rank:
            own.append(index)
    values, failure = {}, None
    with _in_crews(min(len(tasks), WORLD.size)):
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


def together[T](function: Callable[[MPI.Intracomm], T], worthwhile: bool) -> T:
    """Within a task, call `function` with a communicator on every rank of it: the task's crew, or this rank alone."""
    if not worthwhile or _crew.size == 1:
        return function(MPI.COMM_SELF)
    _crew.bcast(cloudpickle.dumps(function))
    return _collectively(function)


def _collectively[T](function: Callable[[MPI.Intracomm], T]) -> T:
    try:
        return function(_crew)
    except SolverError:  # raised on all of the crew alike
        raise
    except Exception as error:
        _abort(type(error), error, error.__traceback__)
        raise


@cache
def _crews(count: int) -> MPI.Intracomm:
    return MPI.Intracomm(WORLD.Split(WORLD.rank % count, WORLD.rank))


@contextmanager
def _in_crews(count: int) -> Iterator[None]:
    """The first `count` ranks each lead a crew. The others enter the block once their leader has left it."""
    global _crew
    _crew = _crews(count)
    while _crew.rank > 0 and (order := _crew.bcast(None)) is not None:
        with suppress(SolverError):
            _collectively(cloudpickle.loads(order))
    yield
    if _crew.rank == 0:
        _crew.bcast(None)
    _crew = MPI.COMM_SELF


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
    time.sleep(0.5)  # the launcher drops what it has not passed on by the abort
    WORLD.Abort(1)
