"""What a method finds, in working coordinates."""

from dataclasses import dataclass

from flows.errors import SolverError, TooFineError
from flows.geometry.boundary import Boundary
from flows.results import Event


@dataclass(frozen=True)
class Answer:
    boundary: Boundary | None
    status: str
    error: float | None = None
    events: tuple[Event, ...] = ()  # since the last answer of this method


def status_of(error: SolverError) -> str:
    return f"{'tolerance not met' if isinstance(error, TooFineError) else 'failed'}: {error}"
