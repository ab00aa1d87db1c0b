"""What a method finds, in working coordinates."""

from dataclasses import dataclass

from flows.geometry.boundary import Boundary
from flows.results import Event


@dataclass(frozen=True)
class Answer:
    boundary: Boundary | None
    status: str
    error: float | None = None
    events: tuple[Event, ...] = ()  # since the last answer of this method
