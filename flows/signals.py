"""Keep the caller's signal handlers from MPI, PETSc and MMG, which put their own in place."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

# Python's own signal.signal sees no handler that C code has set, and works on the main thread only.
_LIBC = ctypes.CDLL(None)
ACTION_BYTES = 512  # room for any system's struct sigaction
STOPS = {signal.SIGINT, signal.SIGTERM}
FINISHED = signal.SIGURG  # wakes the main thread; by default it is ignored
WATCH_SECONDS = 1e-3
# A second thread would take the library's handlers for the caller's.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def handlers_kept() -> Iterator[Callable[[Iterable[int]], None]]:
    """Put every handler back on leaving. The function that it gives puts some of them back sooner."""
    actions = {int(number): ctypes.create_string_buffer(ACTION_BYTES) for number in signal.valid_signals()}

    def restore(numbers: Iterable[int]) -> None:
        for number in numbers:
            _LIBC.sigaction(number, actions[number], None)

    with _ONE_AT_A_TIME:
        for number, action in actions.items():
            _LIBC.sigaction(number, None, action)
        try:
            yield restore
        finally:
            restore(actions)


def sheltered[T](function: Callable[[], T]) -> T:
    """Call a library that takes the handlers while it works, and releases the GIL. Ctrl-C still reaches the caller's.

    Blocking the signals would not do: any other thread, such as one of MPI's, would get them instead.
    """
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    (_holding_stops if threading.current_thread() is threading.main_thread() else _watching_stops)(work)
    return outcome.result()


def _holding_stops(work: Callable[[], None]) -> None:
    """A signal goes to the main thread if that waits for it, and no handler runs. It is raised again afterwards."""
    main, awaited, held = threading.get_ident(), {*STOPS, FINISHED}, []

    def work_and_wake() -> None:
        try:
            with handlers_kept():
                work()
        finally:
            signal.pthread_kill(main, FINISHED)

    worker = threading.Thread(target=work_and_wake)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        worker.start()
        while (number := signal.sigwait(awaited)) != FINISHED:
            held.append(number)
    finally:
        if worker.is_alive():
            worker.join()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    for number in held:
        signal.raise_signal(number)


def _watching_stops(work: Callable[[], None]) -> None:
    """No other thread can wait in the main thread's place, so it takes the handlers back at once."""
    worker = threading.Thread(target=work)
    with handlers_kept() as restore:
        worker.start()
        while worker.is_alive():
            restore(STOPS)
            worker.join(WATCH_SECONDS)
