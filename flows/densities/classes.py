"""The two weighted class densities f₀ = w₀ρ₀ and f₁ = w₁ρ₁, and what is derived from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flows.arrays import Floats
from flows.compiling import compiled
from flows.densities.density import Density
from flows.densities.landmarks import Landmarks

# Stands for log 0, so that differences of logarithms are never NaN.
LOG_ZERO = -1e30


@dataclass(frozen=True)
class Sample:
    """ρ = f₀ + f₁ and g = f₁ − f₀ at some points, in forms that do not underflow."""

    log_rho: Floats
    contrast: Floats  # g/ρ, in [−1, 1]
    grad_log_rho: Floats  # ∇ρ/ρ
    grad_g: Floats  # ∇g/ρ
    log_ratio: Floats  # log(f₁/f₀)
    grad_log_ratio: Floats


@dataclass(frozen=True)
class Classes:
    """A binary classification problem: priors that sum to 1, and a density for each class."""

    weights: tuple[float, float]
    densities: tuple[Density, Density]

    @property
    def dimension(self) -> int:
        return self.densities[0].dimension

    @cached_property
    def support(self) -> Floats | None:
        """The box outside which both densities are zero, or None if one has tails."""
        return None if any(density.support is None for density in self.densities) else self.extent(0.0)

    @cached_property
    def landmarks(self) -> Landmarks:
        return self.densities[0].landmarks() + self.densities[1].landmarks()

    def log_f(self, label: int, points: Floats) -> Floats:
        """log fᵢ, with LOG_ZERO where fᵢ is zero."""
        return np.maximum(np.log(self.weights[label]) + self.densities[label].log_density(points), LOG_ZERO)

    def log_rho(self, points: Floats) -> Floats:
        return log_sum(self.log_f(0, points), self.log_f(1, points))

    def log_ratio(self, points: Floats) -> Floats:
        """log(f₁/f₀): positive in the Bayes set, and 0 where both densities vanish."""
        return self.log_f(1, points) - self.log_f(0, points)

    def sample(self, points: Floats) -> Sample:
        (log0, grad0), (log1, grad1) = (density.log_density_and_gradient(points) for density in self.densities)
        log0 = np.maximum(log0 + np.log(self.weights[0]), LOG_ZERO)
        log1 = np.maximum(log1 + np.log(self.weights[1]), LOG_ZERO)
        # g/ρ = tanh(½ log(f₁/f₀)),  fᵢ/ρ = (1 ± g/ρ)/2
        contrast = np.tanh((log1 - log0) / 2)
        log_rho = np.maximum(log0, log1) - np.log((1 + np.abs(contrast)) / 2)
        grad_log_rho, grad_g = _mixed(contrast, np.ascontiguousarray(grad0), np.ascontiguousarray(grad1))
        return Sample(log_rho, contrast, grad_log_rho, grad_g, log1 - log0, grad1 - grad0)

    def extent(self, log_level: float) -> Floats:
        """A box outside which both densities are below exp(log_level)."""
        first, second = (density.extent(log_level) for density in self.densities)
        return np.column_stack([np.minimum(first[:, 0], second[:, 0]), np.maximum(first[:, 1], second[:, 1])])

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of ρ."""
        (mean0, cov0), (mean1, cov1) = (density.moments() for density in self.densities)
        w0, w1 = self.weights
        return w0 * mean0 + w1 * mean1, w0 * cov0 + w1 * cov1 + w0 * w1 * np.outer(mean1 - mean0, mean1 - mean0)

    def informed(self, points: Floats) -> "Classes":
        """With landmarks at any peaks near these points that the densities had missed; itself if they had not."""
        first, second = (density.informed(points) for density in self.densities)
        same = first is self.densities[0] and second is self.densities[1]
        return self if same else Classes(self.weights, (first, second))

    def rescaled(self, centre: Floats, scale: float) -> "Classes":
        """The same problem in the coordinates (x − centre) / scale."""
        first, second = (density.rescaled(centre, scale) for density in self.densities)
        return Classes(self.weights, (first, second))


def log_sum(first: Floats, second: Floats | float) -> Floats:
    """np.logaddexp for finite arguments, from functions that NumPy vectorises."""
    return np.maximum(first, second) + np.log(1 + np.exp(np.maximum(-np.abs(first - second), -40)))


@compiled()
def _mixed(contrast: Floats, grad0: Floats, grad1: Floats) -> tuple[Floats, Floats]:
    """∇ρ/ρ and ∇g/ρ, from the gradients of log f₀ and log f₁."""
    total, difference = np.empty(grad0.shape), np.empty(grad0.shape)
    for i in range(len(contrast)):
        for axis in range(grad0.shape[1]):
            part0, part1 = (0.5 - contrast[i] / 2) * grad0[i, axis], (0.5 + contrast[i] / 2) * grad1[i, axis]
            total[i, axis], difference[i, axis] = part0 + part1, part1 - part0
    return total, difference
