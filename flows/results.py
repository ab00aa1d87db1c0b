"""What a run returns. Everything is in the data's own coordinates and units, unless the case has `standardize`.

Then lengths are in standard deviations, and boundaries and events are in the coordinates of `case.classes`, from which
`in_data_coordinates` moves them to the table's. Places named in a status are always in the table's coordinates.
"""

from dataclasses import dataclass, field
from importlib import import_module

from flows.arrays import Floats
from flows.geometry.boundary import Boundary

OK = "ok"
MINIMISERS = ("perimeter", "adversarial")
# By dimension: the largest (value − lower bound) / value of a certified row, unless the case has a `gap`.
DEFAULT_GAP = {1: 2e-3, 2: 2e-3, 3: 1e-2}
NEGLIGIBLE_GAP = 1e-7  # so small a difference certifies any value, since the integrals cannot resolve less


def is_certified(value: float, lower_bound: float, gap: float) -> bool:
    return bool(value - lower_bound <= max(gap * value, NEGLIGIBLE_GAP))


@dataclass(frozen=True)
class Solution:
    """One method's set at one ε: a row of summary.csv. None stands for a value that does not apply."""

    method: str
    epsilon: float
    status: str  # OK only if the tolerance was met; otherwise "reason: detail"
    boundary: Boundary | None = None  # None if the method did not reach this ε
    risk: float | None = None  # L₀
    perimeter: float | None = None  # Per
    adversarial_risk: float | None = None  # L_ε
    lower_bound: float | None = None
    error_estimate: float | None = None
    certified: bool | None = None  # whether a minimiser's value is within the case's `gap` of `lower_bound`
    # Of a flow: the outward normal speed at each of the boundary's points, in length for each unit of ε.
    speed: Floats | None = field(default=None, compare=False, repr=False)

    @property
    def objective(self) -> float | None:
        """L₀ + ε Per."""
        return None if self.risk is None or self.perimeter is None else self.risk + self.epsilon * self.perimeter

    @property
    def components(self) -> int | None:
        return None if self.boundary is None else self.boundary.component_count


@dataclass(frozen=True)
class Distance:
    """How far two methods' sets differ at one ε: a row of distances.csv."""

    epsilon: float
    first: str
    second: str
    hausdorff: float | None  # where the tolerance applies; None if just one of the boundaries is empty
    mass: float  # the probability that the two disagree
    hausdorff_error: float | None = None  # None unless both rows have an error estimate
    mass_error: float | None = None


@dataclass(frozen=True)
class VelocityCheck:
    """How far a minimiser's displacement from the Bayes boundary, over ε, is from V₀: a row of velocities.csv."""

    epsilon: float
    method: str
    difference: float  # the largest, where the tolerance applies
    error: float | None
    largest_speed: float  # of |V₀| there


@dataclass(frozen=True)
class Order:
    """The power of ε with which a difference falls: a row of orders.csv. None if under two points show it."""

    quantity: str  # "hausdorff", "mass" or "velocity"
    first: str
    second: str
    order: float | None = None
    error: float | None = None
    points: int = 0
    least_epsilon: float | None = None
    largest_epsilon: float | None = None


@dataclass(frozen=True)
class Event:
    """A change of topology, a jump of a minimiser, or the end of a flow or of a branch."""

    method: str
    epsilon: float
    kind: str  # in plain words, such as "a component vanishes"
    place: Floats | None = None


@dataclass
class Result:
    solutions: list[Solution] = field(default_factory=list)
    distances: list[Distance] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    tolerance: float = 0.0
    seconds: dict[str, float] = field(default_factory=dict)  # for each stage
    velocities: list[VelocityCheck] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)

    def solution(self, method: str, epsilon: float = 0.0) -> Solution:
        for solution in self.solutions:
            if solution.method == method and solution.epsilon == epsilon:
                return solution
        raise KeyError(f"no solution for {method} at ε = {epsilon:g}")

    def _repr_html_(self) -> str:
        """For notebooks. The output package lies in a lower layer, so it loads by name."""
        return import_module("flows.output.report").notebook_view(self)
