"""The equations for a boundary. Each prescribes its weighted mean curvature:  H + ∇log ρ̃·n = G."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Sample
from flows.domain import Domain
from flows.geometry.boundary import dot
from flows.mobility import Mobility

# In log ρ below its floor: where a flow starts to slow down, and how much deeper it is slowest.
FREE_DEPTH, RESTING_DEPTH = 3, 30


@dataclass(frozen=True)
class Contact:
    """Points of a boundary, as flat arrays, with the densities there."""

    domain: Domain
    points: Floats
    normals: Floats
    gauss_curvature: Floats | float = 0.0

    @cached_property
    def sample(self) -> Sample:
        # A density that ends at a wall must not stop a boundary short of it.
        classes = self.domain.classes
        unbounded = all(density.support is None for density in classes.densities)
        return classes.sample(self.points if unbounded else np.clip(self.points, *self.domain.box.T))

    @cached_property
    def log_weight(self) -> Floats:
        """log ρ̃."""
        return self.domain.floored(self.sample.log_rho)

    @cached_property
    def share(self) -> Floats:
        """(ρ/ρ̃)²: 1 where the data lives, 0 in the far tails."""
        return np.exp(2 * (self.sample.log_rho - self.log_weight))

    @cached_property
    def drift(self) -> Floats:
        """∇log ρ̃."""
        return self.share[:, None] * self.sample.grad_log_rho


type Law = Callable[[Contact], Floats]
"""G for a boundary at rest, or the mobility μ of a flow, whose G is −μV."""


def perimeter_law(epsilon: float) -> Law:
    # (R′):  G = g/(ερ̃)
    return lambda at: np.sqrt(at.share) * at.sample.contrast / epsilon


def adversarial_law(epsilon: float) -> Law:
    def law(at: Contact) -> Floats:
        # (N):  H = (1 + ε²K) tanh(½ log(f₁(x − εn)/f₀(x + εn))) / ε
        classes, shift = at.domain.classes, epsilon * at.normals
        log_ratio = classes.log_f(1, at.points - shift) - classes.log_f(0, at.points + shift)
        curvature = (1 + np.clip(epsilon**2 * at.gauss_curvature, -1, 1)) * np.tanh(log_ratio / 2) / epsilon
        return at.share * curvature + dot(at.drift, at.normals)

    return law


def flow_law(mobility: Mobility) -> Law:
    """μ, kept positive in the tails."""

    def law(at: Contact) -> Floats:
        values = mobility.at(at.sample, at.normals)
        match mobility:
            case Mobility.RATIO:
                return values + _tail_drag(at)
            case Mobility.LITERAL:
                return np.sqrt(np.sqrt(np.square(np.maximum(values, 0) ** 2) + np.square(_literal_floor(at) ** 2)))
            case Mobility.UNIT:
                return values

    return law


def _tail_drag(at: Contact) -> Floats:
    """Added to μ below the floor of ρ. With no mass there may be no gradient, and the speed would have no bound."""
    if at.domain.classes.support is not None:
        return 1 - at.share
    # Far out the boundary all but rests; moving, it would only sharpen the corners of its pinned rim.
    return 1 - at.share + np.clip(at.domain.log_floor - at.sample.log_rho - FREE_DEPTH, 0, RESTING_DEPTH) ** 2


def _literal_floor(at: Contact) -> Floats:
    """On the flank of a Gaussian the literal μ turns negative almost at once; beyond the promise, the flow goes on."""
    # A share of the value on the Bayes boundary starts out idle. It sets in and takes over smoothly, since a kink
    # would cost the steps their order. It must not depend on the tolerance, or a finer run would solve another problem.
    depth = np.clip(at.domain.log_promised - at.sample.log_rho, 0, 8) / 8
    share = 1e-3 + 0.3 * depth / (depth + 0.4) + 2 * np.square(depth**2)
    return share * (Mobility.RATIO.at(at.sample, at.normals) + 0.01 + depth)
