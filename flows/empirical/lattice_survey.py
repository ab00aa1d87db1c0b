"""A coarse look at the densities: the Bayes risk, and where pairing can add to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from flows.arrays import Floats, Ints, Mask
from flows.densities.classes import Classes

STANDARD_ERRORS = 6.0
_CELLS = {2: 2**17, 3: 2**18}
_DRAWS = 4
_TAIL_SHARE = 2e-3


def class_densities(classes: Classes, points: Floats) -> Floats:
    """f₀ and f₁, as (2, n)."""
    return np.exp(np.maximum([classes.log_f(label, points) for label in (0, 1)], -700.0)) - np.exp(-700.0)


def cautious_sum(integrand: Callable[[Floats], Floats], cells: int, dimension: int) -> float:
    """A lower estimate of the sum of a function's means over cells, from its values at shifts in [−½, ½]ᵈ.

    Each cell has its own seeded random shifts, so that no jump, ridge or narrow peak can line up with the rule: the
    mean is unbiased for every integrand, and its measured error is taken off STANDARD_ERRORS times.
    """
    random = np.random.default_rng(cells)
    pairs = []
    for _ in range(_DRAWS // 2):
        shifts = random.random((cells, dimension)) - 0.5
        pairs.append((integrand(shifts) + integrand(-shifts)) / 2)  # opposite shifts cancel the slope
    variance = np.var(pairs, axis=0, ddof=1).sum() / len(pairs)
    return float(np.sum(pairs) / len(pairs) - STANDARD_ERRORS * np.sqrt(variance))


@dataclass(frozen=True, eq=False)
class Survey:
    """Equal cubic cells from the corner `low`."""

    low: Floats
    side: float
    peaks: Floats  # (2, …): the largest f₀ and f₁ seen in each cell
    wins: Mask  # (2, …): whether the class was seen to be the denser one
    contrast: Floats  # the least |g|/ρ seen
    bayes_risk: float  # a lower estimate of ∫ min(f₀, f₁)

    @staticmethod
    def of(classes: Classes, box: Floats, share: float = 1.0) -> "Survey":
        d, sides = len(box), np.ptp(box, axis=1)
        side = float((sides.prod() / (share * _CELLS[d])) ** (1 / d))
        while np.ceil(sides / side).prod() > 2 * share * _CELLS[d]:  # the box is thinner than a cell
            side *= 1.25
        shape = tuple(np.ceil(sides / side).astype(int))
        centres = box[:, 0] + side * (np.indices(shape).reshape(d, -1).T + 0.5)
        peaks, wins, contrast = np.zeros((2, len(centres))), np.zeros((2, len(centres)), bool), np.ones(len(centres))

        def look(points: Floats, cells: Ints | slice) -> Floats:
            f = class_densities(classes, points)
            peaks[:, cells] = np.maximum(peaks[:, cells], f)
            wins[:, cells] |= f > f[::-1]
            contrast[cells] = np.minimum(contrast[cells], (np.abs(f[1] - f[0]) + 1e-300) / (f[0] + f[1] + 1e-300))
            return np.minimum(f[0], f[1])

        risk = side**d * cautious_sum(lambda shifts: look(centres + side * shifts, slice(None)), len(centres), d)
        means = classes.landmarks.means
        means = means[((means > box[:, 0]) & (means < box[:, 1])).all(axis=1)]
        look(means, np.ravel_multi_index(((means - box[:, 0]) / side).astype(int).T, shape, mode="clip"))
        fields = peaks.reshape(2, *shape), wins.reshape(2, *shape), contrast.reshape(shape)
        return Survey(box[:, 0], side, *fields, max(risk, 0.0))

    @property
    def cell_volume(self) -> float:
        return self.side ** len(self.low)

    def worth_pairing(self, epsilon: float, negligible: float) -> tuple[Mask, float]:
        """The cells in which one class has mass and the other is near, and the density below which that is not so.

        What could be paired in the others adds up to about `negligible`.
        """
        width = 2 * int(min(np.ceil(2 * epsilon / self.side), max(self.contrast.shape))) + 1
        nearby = np.array([ndimage.maximum_filter(peak, width, mode="constant") for peak in self.peaks])
        pairable = np.minimum(self.peaks, nearby[::-1]).max(axis=0)
        ordered = np.sort(pairable, axis=None)
        # The classes may hardly meet, and their boundary is still wanted.
        allowed = min(negligible / self.cell_volume, 1e-2 * ordered.sum())
        level = float(ordered[min(np.searchsorted(np.cumsum(ordered), allowed), len(ordered) - 1)])
        level = min(level, _TAIL_SHARE * float(ordered[-1]))  # densities with a bounded support have no tails
        return (pairable >= level) & (pairable > 0), level

    def box_around(self, cells: Mask) -> Floats:
        """With a margin of one cell."""
        places = np.argwhere(cells)
        return self.low[:, None] + self.side * np.column_stack([places.min(axis=0) - 1, places.max(axis=0) + 2])

    @cached_property
    def bayes_distance(self) -> Floats:
        """About how far each cell is from the nearest one where its denser class is not the denser."""
        if not (self.wins[0].any() and self.wins[1].any()):
            return np.full(self.contrast.shape, np.inf)
        first, second = (ndimage.distance_transform_edt(~wins) for wins in self.wins)
        return self.side * np.maximum(np.maximum(first, second) - 1, 0)

    def band(self, width: float) -> Mask:
        """The cells with distance × |g|/ρ ≤ width. With width 2ε they hold just the surplus that can cross over."""
        return self.bayes_distance * np.maximum(self.contrast, 1e-9) <= width

    def holds(self, cells: Mask, points: Floats) -> Mask:
        """Whether each point lies in one of the cells."""
        places = np.clip(np.floor((points - self.low) / self.side), -1, cells.shape).astype(np.int64) + 1
        return np.pad(cells, 1)[tuple(places.T)]
