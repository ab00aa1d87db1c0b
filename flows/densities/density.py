"""What the solvers need from a probability density."""

from abc import ABC, abstractmethod

from flows.arrays import Floats
from flows.densities.landmarks import Landmarks


class Density(ABC):
    """A probability density on ℝᵈ, d ≤ 3. Points are arrays of shape (n, d). Instances pickle."""

    dimension: int
    support: Floats | None = None
    """A box of shape (d, 2) outside which the density is zero, or None if it has tails."""

    @abstractmethod
    def log_density(self, points: Floats) -> Floats:
        """log ρ, shape (n,); −inf where ρ is zero, and never NaN."""

    @abstractmethod
    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """log ρ, shape (n,), and ∇log ρ, shape (n, d); the gradient is finite, and 0 where ρ is zero."""

    @abstractmethod
    def cumulative(self, points: Floats) -> Floats:
        """For points of shape (n, k), 1 ≤ k ≤ d: ∫_{t ≤ x_k} ρ_k(x₁, …, x_{k−1}, t) dt, shape (n,).

        ρ_k is the marginal density of the first k coordinates.
        """

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean, shape (d,), and the covariance, shape (d, d)."""

    @abstractmethod
    def extent(self, log_level: float) -> Floats:
        """A box of shape (d, 2) outside which log ρ < log_level: the support, if there is one."""

    @abstractmethod
    def landmarks(self) -> Landmarks:
        """Where the density varies, and on what scale."""

    def informed(self, points: Floats) -> "Density":
        """The same density, with landmarks at any peaks near these points that it had missed; itself if it had not."""
        return self

    @abstractmethod
    def rescaled(self, centre: Floats, scale: float) -> "Density":
        """The density of (X − centre) / scale."""

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """The density as plain data, in the keys of a case file where it has them."""
