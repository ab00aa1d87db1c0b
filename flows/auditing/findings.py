"""What an audit returns. Everything is in the data's own coordinates and units.

With `standardize`, the boundaries still are, but ε and the perimeters are in standard deviations.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from flows.case import Case
from flows.geometry.boundary import Boundary
from flows.results import OK, Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Audit:
    """One classifier under the densities of `case`, at one ε."""

    epsilon: float
    status: str  # OK, or why L_ε may be too low
    risk: float  # L₀
    adversarial_risk: float  # L_ε
    perimeter: float  # Per
    error_estimate: float  # of L_ε: its change from a tracing four times as coarse; 0 for an exact boundary
    boundary: Boundary = field(repr=False)
    optimum: Solution = field(repr=False)  # of (AT), with its own status; never worse than the classifier
    case: Case = field(repr=False)

    @property
    def nonlocal_perimeter(self) -> float:
        """Per_ε = (L_ε − L₀)/ε, and its limit Per at ε = 0."""
        return (self.adversarial_risk - self.risk) / self.epsilon if self.epsilon else self.perimeter

    @property
    def gap(self) -> float:
        """L_ε less that of the best set found: at least this much can be gained."""
        assert self.optimum.adversarial_risk is not None
        return self.adversarial_risk - self.optimum.adversarial_risk

    @property
    def gap_bound(self) -> float | None:
        """L_ε less the lower bound: no classifier gains more. None if L_ε may be too low."""
        assert self.optimum.lower_bound is not None
        return self.adversarial_risk - self.optimum.lower_bound if self.status == OK else None

    def summary(self) -> dict[str, float | str | None]:
        """The numbers, as a row of a table."""
        own = ("epsilon", "status", "risk", "adversarial_risk", "perimeter", "nonlocal_perimeter", "error_estimate")
        best = self.optimum
        row = {name: getattr(self, name) for name in (*own, "gap", "gap_bound")}
        return row | {"optimum": best.adversarial_risk, "lower_bound": best.lower_bound, "optimum_status": best.status}

    def __str__(self) -> str:
        least, most = ("at least ", "") if self.gap_bound is None else ("", f"; at most {self.gap_bound:.5f}")
        lines = [
            f"ε = {self.epsilon:g}",
            f"  L₀       {self.risk:.5f}",
            f"  L_ε      {least}{self.adversarial_risk:.5f}",
            f"  Per      {self.perimeter:.5g}",
            f"  Per_ε    {self.nonlocal_perimeter:.5g}",
            f"  optimum  {self.optimum.adversarial_risk:.5f}; no classifier is below {self.optimum.lower_bound:.5f}",
            f"  gap      {least}{self.gap:.5f}{most}",
        ]
        statuses = {"the classifier": self.status, "the optimum": self.optimum.status}
        return "\n".join(lines + [f"  {name}: {status}" for name, status in statuses.items() if status != OK])

    def figure(self, title: str = "") -> "Figure":
        """Where the risk is lost, and where the optimum does better."""
        from flows.output.losses import draw_losses

        own = Solution("audited", self.epsilon, self.status, self.boundary, self.risk, None, self.adversarial_risk)
        return draw_losses(self.case, own, self.optimum, title)

    def plot(self, path: str | Path, title: str = "") -> None:
        """Write `figure` as .png, .pdf or .svg."""
        from flows.output.picture import save, styled

        with styled():
            save(self.figure(title), Path(path), dpi=150)
