"""The region in which a problem is solved, and how its tails are tamed."""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes

# The tolerance holds where ρ is at least this share of its largest value on the boundary.
SIGNIFICANT_SHARE = 1e-3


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
    def log_significant(self) -> float:
        return self.log_peak + float(np.log(SIGNIFICANT_SHARE))

    def floored(self, log_rho: Floats) -> Floats:
        """log ρ̃."""
        return np.logaddexp(2 * log_rho, 2 * self.log_floor) / 2
