"""The region in which a problem is solved, and how its tails are tamed."""

from dataclasses import dataclass, replace

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes, log_sum

# The tolerance holds where ρ is at least this share of its largest value on the boundary.
SIGNIFICANT_SHARE = 1e-3
# That largest value counts as at least exp(−LOG_DECLINE) times the Bayes boundary's.
LOG_DECLINE = 4.6
LOG_DEEPEST = 11.5  # the same for a minimiser


@dataclass(frozen=True)
class Domain:
    """A problem in working coordinates (centred, of unit scale), with the box that holds its mass.

    Far below the level at which the tolerance applies, the solvers replace ρ by ρ̃ = √(ρ² + floor²) and keep g.
    Boundaries are then minimal surfaces in the tails, which needs no resolution. The change where the tolerance
    applies is of relative size (floor/ρ)².
    """

    classes: Classes
    box: Floats  # (d, 2)
    log_peak: float  # the largest log ρ on the Bayes boundary
    log_floor: float

    @property
    def dimension(self) -> int:
        return len(self.box)

    @property
    def log_promised(self) -> float:
        """The log ρ down to which the tolerance is promised."""
        return self.log_peak + float(np.log(SIGNIFICANT_SHARE))

    @property
    def log_significant(self) -> float:
        """The log ρ down to which meshes are accurate: lower still where a sharp peak would hide the other mass."""
        return min(self.log_promised, float(np.log(SIGNIFICANT_SHARE)))

    @property
    def felt_depth(self) -> float:
        """How far below that level another course of the boundary would still bend the promised part."""
        return 0.6 * (self.log_significant - self.log_floor)

    def around(self, points: Floats) -> "Domain":
        """The same domain, for a boundary through `points`."""
        own = self.classes.log_rho(points).max(initial=self.log_peak - LOG_DECLINE)
        return replace(self, log_peak=float(own))

    def lowered_to(self, points: Floats) -> "Domain":
        """As `around`, but a boundary at rest may lie far deeper than the Bayes boundary, and takes the floor along."""
        own = float(self.classes.log_rho(points).max(initial=self.log_peak - LOG_DEEPEST))
        return replace(self, log_peak=own, log_floor=self.log_floor - max(min(self.log_peak, 0) - own - 1, 0))

    def floored(self, log_rho: Floats) -> Floats:
        """log ρ̃."""
        return log_sum(2 * log_rho, 2 * self.log_floor) / 2


def log_floor_for(log_peak: float, tolerance: float) -> float:
    """The tails move the boundary by floor/ρ of their own displacement, so the floor falls with the tolerance."""
    return min(log_peak, 0.0) + float(np.log(SIGNIFICANT_SHARE * np.clip(tolerance, 1e-7, 1e-2) / 4))
