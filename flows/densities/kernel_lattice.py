"""Sums of unit Gaussians at a cost that does not grow with their number.

A unit Gaussian is the convolution of two of variance ½. The trapezoidal rule on a lattice of spacing δ gives that
convolution with the relative error 2 exp(−π²/2δ²). So the masses are spread on the lattice once, and a sum is
gathered from the nodes around its point. Both steps factor along the axes.
"""

import math

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.densities.kernel_block import block_moments
from flows.densities.mixture import FASTMATH

# By dimension: the spacing, the nodes of a stencil along an axis (a multiple of 8), and the most nodes along an axis.
LAYOUTS = {1: (0.4, 32, 1_000_000), 2: (0.5, 24, 2000), 3: (0.625, 16, 200)}
MARGIN = 3.0  # stencils fit this far beyond the outermost points
# Below this share of the largest sum, the nodes outside a stencil begin to matter.
TRUSTED = 1e-6


class KernelLattice:
    """Σᵢ wᵢ N(x; pᵢ, I). Points far from the mean are `outlying`: `cumulative` leaves them out."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        d = points.shape[1]
        self.spacing, self.width, most = LAYOUTS[d]
        nodes = points / self.spacing
        pad = self.width / 2 + 1 + MARGIN / self.spacing
        self.outlying = (np.abs(nodes - np.median(nodes, axis=0)) > most / 2 - pad).any(axis=1)
        self.outlying[np.argmax(weights)] &= not self.outlying.all()
        inner = nodes[~self.outlying]
        self.origin = inner.min(axis=0) - pad
        shape = np.ceil(inner.max(axis=0) + pad - self.origin).astype(int)
        self.masses = np.zeros((1,) * (3 - d) + tuple(shape))
        _spread(self.masses, inner - self.origin, weights[~self.outlying], self.spacing, self.width)
        # For each k, the marginal masses of the first k axes, summed up along the last of them.
        marginals = (self.masses.reshape(shape).sum(axis=tuple(range(k, d))) for k in range(1, d + 1))
        # They go on for a stencil's width at both ends, where they are constant.
        padded = (np.pad(np.array(m, ndmin=3), [(0, 0), (0, 0), (self.width, self.width)]) for m in marginals)
        self.running = [np.cumsum(m, axis=-1) for m in padded]
        _spread(self.masses, nodes[self.outlying] - self.origin, weights[self.outlying], self.spacing, self.width)
        self.least = TRUSTED * self.masses.max() / self.spacing**d

    def sums(self, points: Floats) -> tuple[Floats, Floats]:
        """The sums and their gradients. A sum below `least` is not accurate."""
        return _gather(self.masses, points / self.spacing - self.origin, self.spacing, self.width)

    def cumulative(self, points: Floats) -> Floats:
        k = points.shape[1]
        return _cumulative(self.running[k - 1], points / self.spacing - self.origin[:k], self.spacing, self.width)


@compiled(fastmath=FASTMATH, inline="always")
def _stencil(places: Floats, point: int, spacing: float, first: Ints, factors: Floats) -> None:
    """Along each axis, the first node near a place, and N(distance; ½) at each node. Missing axes come first."""
    shrink, width, missing = math.exp(-2 * spacing**2), factors.shape[1], 3 - places.shape[1]
    for axis in range(missing, 3):
        at = min(max(places[point, axis - missing], -1e9), 1e9)
        first[axis] = math.floor(at) - width // 2 + 1
        offset = (first[axis] - at) * spacing
        value, ratio = math.exp(-(offset**2)) / math.sqrt(math.pi), math.exp(-spacing * (2 * offset + spacing))
        for node in range(width):
            factors[axis, node] = value
            value *= ratio
            ratio *= shrink


@compiled(fastmath=FASTMATH)
def _spread(masses: Floats, places: Floats, weights: Floats, spacing: float, width: int) -> None:
    first, factors = np.zeros(3, np.int64), np.ones((3, width))
    for point in range(len(places)):
        _stencil(places, point, spacing, first, factors)
        low, high = max(-first[2], 0), min(masses.shape[2] - first[2], width)
        if low >= high:
            continue
        along = factors[2, low:high]
        for i in range(max(-first[0], 0), min(masses.shape[0] - first[0], width)):
            for j in range(max(-first[1], 0), min(masses.shape[1] - first[1], width)):
                mass = weights[point] * spacing ** places.shape[1] * factors[0, i] * factors[1, j]
                row = masses[first[0] + i, first[1] + j, first[2] + low : first[2] + high]
                for k in range(len(row)):
                    row[k] += mass * along[k]


@compiled(fastmath=FASTMATH)
def _gather(masses: Floats, places: Floats, spacing: float, width: int) -> tuple[Floats, Floats]:
    count, d = places.shape
    sums, gradients = np.zeros(count), np.zeros((count, d))
    first, factors = np.zeros(3, np.int64), np.ones((3, width))
    spans = (width if d > 2 else 1, width if d > 1 else 1, width)
    for point in range(count):
        _stencil(places, point, spacing, first, factors)
        fits = True
        for axis in range(3):
            fits &= 0 <= first[axis] <= masses.shape[axis] - spans[axis]
        if not fits:
            continue
        moments = block_moments(masses, (first[0], first[1], first[2]), factors, (0, 0), spans[:2])
        sums[point] = moments[0]
        # ∇ exp(−|x − node|²) = 2 (node − x) exp(−|x − node|²)
        for axis in range(d):
            offset = first[3 - d + axis] - places[point, axis]
            gradients[point, axis] = 2 * spacing * (moments[4 - d + axis] + offset * moments[0])
    return sums, gradients


@compiled(fastmath=FASTMATH)
def _cumulative(running: Floats, places: Floats, spacing: float, width: int) -> Floats:
    """By parts, Σₖ mₖ Φₖ = Σₖ (m₀ + … + mₖ)(Φₖ − Φₖ₊₁), whose terms vanish outside the stencil."""
    result = np.zeros(len(places))
    first, factors = np.zeros(3, np.int64), np.ones((3, width))
    for point in range(len(places)):
        _stencil(places, point, spacing, first, factors)
        before = 1.0
        for k in range(1, width + 1):
            after = math.erfc((first[2] + k - places[point, -1]) * spacing) / 2 if k < width else 0.0
            factors[2, k - 1], before = before - after, after
        lows = max(-first[0], 0), max(-first[1], 0)
        highs = min(running.shape[0] - first[0], width), min(running.shape[1] - first[1], width)
        start = min(max(first[2] + width, 0), running.shape[2] - width)
        result[point] = block_moments(running, (first[0], first[1], start), factors, lows, highs)[0]
    return result
