"""How hard a bulk solve tries."""

from dataclasses import dataclass
from math import inf, isfinite

from flows.fem.bounds.quadrature import Integral
from flows.results import DEFAULT_GAP, NEGLIGIBLE_GAP

# The shares of a certified row's gap that go to the dual field, and to the allowance of its integral.
FIELD_SHARE, ALLOWANCE_SHARE = 0.6, 0.2
# A field's gap is measured against a rough contour, so one of up to this many certified gaps may be close enough.
NEAR = 2.0
# By dimension: a wider gap than this, however large the value, can hide a wrong choice between components.
WIDEST_GAP = {2: 3e-4, 3: 2.5e-3}
# By dimension, the cells that a first solve may add, for the contour and again for the gap.
CELL_BUDGET = {2: 60_000, 3: 200_000}
# By dimension: a gap below the default multiplies that by up to this much.
MOST_GROWTH = {2: 4, 3: 2}


@dataclass(frozen=True)
class Effort:
    """Each `level` halves the cells on the contour and the gap. Level 0 does not go below the default gap."""

    dimension: int
    gap: float  # of a certified row, relative to its value
    level: int = 0
    needed: float = inf  # the lower bound that would certify the best set known

    def _allowed(self, value: float) -> float:
        gap = self.gap if self.level else max(self.gap, DEFAULT_GAP[self.dimension])
        return max(gap * value, NEGLIGIBLE_GAP)

    def is_met(self, value: Integral, gap: float) -> bool:
        """Collective. Whether a field with this value and this gap gives the bound that is needed."""
        if self.needed <= 0:
            return True
        near = isfinite(self.needed) and gap < NEAR * self._allowed(self.needed)
        return near and value.from_below(self.allowance(self.needed)) >= self.needed

    def aim(self, value: float) -> float:
        """The duality gap to reach."""
        return min(FIELD_SHARE * self._allowed(value), WIDEST_GAP[self.dimension]) / 2**self.level

    def allowance(self, value: float) -> float:
        return ALLOWANCE_SHARE * self._allowed(value) / 2**self.level

    @property
    def cells(self) -> int:
        growth = min(max(DEFAULT_GAP[self.dimension] / self.gap, 1), MOST_GROWTH[self.dimension]) if self.level else 1
        return int(CELL_BUDGET[self.dimension] * 2**self.level * growth)

    @property
    def cells_for_gap(self) -> int:
        """A first look does not chase it far, since another bound may close it for less."""
        return self.cells if self.level else self.cells // 6
