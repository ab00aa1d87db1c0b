"""What a method finds, in working coordinates."""

from dataclasses import dataclass
from math import inf

from numpy.linalg import LinAlgError

from flows.arrays import Floats
from flows.errors import TooFineError
from flows.geometry.boundary import Boundary
from flows.results import Event, Solution


@dataclass(frozen=True)
class Answer:
    boundary: Boundary | None
    status: str
    error: float | None = None
    events: tuple[Event, ...] = ()  # since the last answer of this method
    speed: Floats | None = None  # of a flow, outwards at the nodes, in the data's units


# What a solver, or a library under it, raises when it breaks down. PETSc, MMG and Qhull raise kinds of the first.
BREAKDOWNS = (RuntimeError, LinAlgError)


def status_of(error: Exception) -> str:
    cause = " ".join(str(error).split())  # a status is one line
    return f"{'tolerance not met' if isinstance(error, TooFineError) else 'failed'}: {cause}"


def value(row: Solution) -> float:
    """What the row's method minimises."""
    result = row.objective if row.method == "perimeter" else row.adversarial_risk
    return inf if result is None else result
