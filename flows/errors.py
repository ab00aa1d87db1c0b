"""The two ways a run can fail."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, the key or row, and the cause; the command exits with 2."""


class SolverError(RuntimeError):
    """A solver did not converge or could not go on; the command exits with 1."""


class TooFineError(SolverError):
    """The accuracy needs more cells or steps than the limit. A row then says so in its status."""


@contextmanager
def context(place: str) -> Iterator[None]:
    """Put the file or key in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
