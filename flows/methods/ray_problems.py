"""The least value of a problem on each ray of a bundle.

With Fᵢ the mass of class i up to t, a set's value is a constant plus a cost for each endpoint with outward normal n:

    c(t, n) = n (F₀(t + ns) − F₁(t − ns)) + λ ρ(t),      (s, λ) = (ε, 0) for (AT) and (0, ε) for (R′).

The densities include the ray's spread. The best set is the best alternating choice among the local minima of c.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.band.bundle import Bundle
from flows.band.rays import line_masses
from flows.compiling import compiled
from flows.densities.softening import may_jump
from flows.domain import Domain
from flows.methods.discontinuities import jumps_between

# The slope of c is sampled so many times in a standard deviation of the finest landmark on a ray, within these limits.
NODES_IN_WIDTH, FEWEST_NODES, MOST_NODES = 2.0, 48, 20_000
BISECTIONS = 16
BESIDE_JUMP = 1e-9


@dataclass(frozen=True, eq=False)
class Optima:
    """The best set on each ray."""

    values: Floats
    ends_inside: Mask
    rays: Ints  # of the endpoints, in their order
    endpoints: Floats

    def heights(self, rays: Ints, t: Floats, farthest: float) -> Floats:
        """The distance from these places to the nearest endpoint on their rays, positive in the set."""
        keys = np.concatenate([[-np.inf], 4 * farthest * self.rays + self.endpoints, [np.inf]])
        own = 4 * farthest * rays + t
        after = np.searchsorted(keys, own)
        distances = np.minimum(np.minimum(keys[after] - own, own - keys[after - 1]), farthest)
        to_come = np.searchsorted(keys, 4 * farthest * (rays + 0.5)) - after
        return np.where(self.ends_inside[rays] != (to_come % 2 == 1), distances, -distances)


@dataclass(frozen=True, eq=False)
class RayProblems:
    domain: Domain
    bundle: Bundle
    precision: float  # of the masses, relative to their mean

    def least(self, shift: float, weight: float) -> Floats:
        """For s = `shift` and λ = `weight`."""
        return self.optima(shift, weight).values

    def optima(self, shift: float, weight: float) -> Optima:
        bundle = self.bundle
        found = [self._local_minima(normal, shift, weight) for normal in (1, -1)]
        rays, t = map(np.concatenate, zip(*found, strict=True))
        normals = np.repeat([1, -1], [len(own) for own, _ in found])
        (below0, whole0), (below1, whole1) = (
            self._masses(label, rays, t + sign * normals * shift) for label, sign in enumerate((1, -1))
        )
        costs = normals * (below0 - below1)
        if weight:
            costs += weight * np.exp(self.domain.classes.log_rho(bundle.places(rays, t))) * bundle.spreads(rays, t)
        order = np.lexsort((normals, t, rays))
        values, inside, chosen = _cheapest(rays[order], normals[order] > 0, costs[order], np.array([whole1, whole0]))
        return Optima(values, inside, rays[order][chosen], t[order][chosen])

    def _nodes(self, margin: float) -> tuple[Ints, Floats]:
        """Even steps along each ray and `margin` beyond its ends, ray by ray."""
        spans = np.ptp(self.bundle.ends, axis=1)
        stretches = np.minimum(1 + 2 * margin / (spans + 1e-300), MOST_NODES)
        counts = np.clip(NODES_IN_WIDTH * self._widths * stretches, FEWEST_NODES, MOST_NODES).astype(np.int64)
        rays = np.arange(len(counts)).repeat(counts)
        shares = (np.arange(len(rays)) - (np.cumsum(counts) - counts)[rays]) / (counts - 1)[rays]
        margin += BESIDE_JUMP if margin else -BESIDE_JUMP
        return rays, self.bundle.ends[rays, 0] - margin + shares * (spans + 2 * margin)[rays]

    @cached_property
    def _widths(self) -> Floats:
        bundle = self.bundle
        ends = bundle.points[:, None] + bundle.ends[:, :, None] * bundle.directions[:, None]
        return self.domain.classes.landmarks.coarseness(ends)

    @cached_property
    def _jumps(self) -> tuple[Ints, Floats]:
        """Places on both sides of each jump of the densities."""
        bundle, (rays, t) = self.bundle, self._nodes(0.0)
        steps, places = np.flatnonzero(rays[1:] == rays[:-1]), bundle.places(rays, t)
        found, places = jumps_between(self.domain, places[steps], places[steps + 1])
        rays = rays[steps[found]]
        t = np.einsum("ni,ni->n", places[found] - bundle.points[rays], bundle.directions[rays])
        return np.tile(rays, 2), np.concatenate([t - BESIDE_JUMP, t + BESIDE_JUMP])

    def _local_minima(self, normal: int, shift: float, weight: float) -> tuple[Ints, Floats]:
        """Any other places may be among them."""
        rays, t = self._nodes(shift)
        at_jumps = (shift or weight) and may_jump(self.domain.classes)
        if at_jumps:
            owners, places = self._jumps
            rays, t = np.concatenate([rays, owners, owners]), np.concatenate([t, places - shift, places + shift])
            order = np.lexsort((t, rays))
            rays, t = rays[order], t[order]
        falls = self._falls(rays, t, normal, shift, weight)
        turns = np.flatnonzero(falls[:-1] & ~falls[1:] & (rays[:-1] == rays[1:]))
        rays, low, high = rays[turns], t[turns], t[turns + 1]
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            falls = self._falls(rays, middle, normal, shift, weight)
            low, high = np.where(falls, middle, low), np.where(falls, high, middle)
        if at_jumps and weight:  # c jumps too
            return np.concatenate([rays, self._jumps[0]]), np.concatenate([high, self._jumps[1]])
        return rays, high

    def _falls(self, rays: Ints, t: Floats, normal: int, shift: float, weight: float) -> Mask:
        """Whether c′ < 0."""
        bundle, classes = self.bundle, self.domain.classes
        if weight:
            sample, spread = classes.sample(bundle.places(rays, t)), bundle.spreads(rays, t)
            drift = np.einsum("ni,ni->n", sample.grad_log_rho, bundle.directions.take(rays, axis=0))
            return weight * (drift * spread + bundle.spread_slopes(rays, t)) < normal * sample.contrast * spread
        f0, f1 = (
            np.exp(classes.log_f(label, bundle.places(rays, at))) * bundle.spreads(rays, at)
            for label, at in enumerate((t + normal * shift, t - normal * shift))
        )
        return normal * (f0 - f1) < 0

    def _masses(self, label: int, rays: Ints, t: Floats) -> tuple[Floats, Floats]:
        """The mass of a class up to each of these places, and on each whole ray."""
        bundle, classes, count = self.bundle, self.domain.classes, len(self.bundle.points)
        owners = np.concatenate([rays, np.arange(count)])
        stops = np.concatenate([np.clip(t, *bundle.ends[rays].T), bundle.ends[:, 1]])
        order = np.lexsort((stops, owners))
        owners, stops = owners[order], stops[order]
        first = np.diff(owners, prepend=-1) > 0
        starts = np.where(first, bundle.ends[owners, 0], np.roll(stops, 1))
        pieces = line_masses(
            partial(classes.log_f, label), classes.densities[label].landmarks(), bundle.points[owners],
            bundle.directions[owners], np.column_stack([starts, stops]), bundle.volumes[owners], self.precision,
        )  # fmt: skip
        running, result = np.cumsum(pieces), np.empty(len(pieces))
        result[order] = running - (running - pieces)[first][owners]
        return result[: len(rays)], result[len(rays) :]


@compiled()
def _cheapest(rays: Ints, leaves: Mask, costs: Floats, constants: Floats) -> tuple[Floats, Mask, Mask]:
    """Each ray's least value, whether it then ends inside, and which of the endpoints, given in order, are taken.

    `constants` (2, rays) are the values' constants for a ray that ends outside the set, and inside it.
    """
    totals, taken = np.zeros(constants.shape), np.zeros(len(rays), dtype=np.bool_)
    for k, ray in enumerate(rays):
        before, after = (1, 0) if leaves[k] else (0, 1)
        if totals[before, ray] + costs[k] < totals[after, ray]:
            totals[after, ray], taken[k] = totals[before, ray] + costs[k], True
    totals += constants
    ends_inside = totals[1] < totals[0]
    inside = ends_inside.copy()
    for k in range(len(rays) - 1, -1, -1):
        taken[k] &= leaves[k] != inside[rays[k]]
        inside[rays[k]] ^= taken[k]
    return np.minimum(totals[0], totals[1]), ends_inside, taken
