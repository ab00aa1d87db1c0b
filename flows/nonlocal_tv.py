"""The nonlocal perimeter Per_ε and total variation TV_ε on a regular grid."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter1d

from flows.arrays import Floats, Mask
from flows.densities.classes import Classes
from flows.errors import InputError
from flows.parameters import checked_array, checked_number, checked_positive

MAX_NODES = 50_000_000


class GridClasses:
    """Two weighted densities f₀ and f₁, as point masses fᵢ·hᵈ at the nodes of a grid of 1 to 3 dimensions.

    Functions and sets are arrays of the grid's shape. The ball B_ε(x) is the set of nodes within ε of x, so the
    values differ from those of the continuum by a share of order h/ε. `origin` is the place of the first node.
    """

    def __init__(self, f0: ArrayLike, f1: ArrayLike, spacing: ArrayLike, origin: ArrayLike = 0.0) -> None:
        first = checked_array(f0, "f0")
        _check_shape(first.shape)
        self.shape = first.shape
        self.spacing, self.origin = _per_axis(spacing, "spacing", first.ndim), _per_axis(origin, "origin", first.ndim)
        if (self.spacing <= 0).any():
            raise InputError("spacing must be above 0")
        self.masses = np.stack([first, checked_array(f1, "f1", self.shape)]) * self.spacing.prod()
        if (self.masses < 0).any() or not self.masses.any():
            raise InputError("f0 and f1 must not be negative, nor both zero everywhere")

    @staticmethod
    def equal(rho: ArrayLike, spacing: ArrayLike, origin: ArrayLike = 0.0) -> "GridClasses":
        """f₀ = f₁ = ρ/2, for which TV_ε(u) = (1/2ε) ∫ osc_{B_ε(x)} u dρ: the Minkowski-type perimeter."""
        half = checked_array(rho, "rho") / 2
        return GridClasses(half, half, spacing, origin)

    @staticmethod
    def sample(classes: Classes, box: ArrayLike, cells: int | tuple[int, ...]) -> "GridClasses":
        """The densities at the centres of equal cells that fill `box`, of shape (d, 2). Mass outside it is left out."""
        walls, counts = checked_array(box, "box", (classes.dimension, 2)), _per_axis(cells, "cells", classes.dimension)
        if (walls[:, 0] >= walls[:, 1]).any() or (counts % 1).any():
            raise InputError("box must have rows [low, high] with low < high, and cells must be whole numbers")
        shape = tuple(int(count) for count in counts)
        _check_shape(shape)
        spacing = np.ptp(walls, axis=1) / counts
        origin = walls[:, 0] + spacing / 2
        points = _nodes(origin, spacing, shape).reshape(-1, len(shape))
        f0, f1 = (np.exp(classes.log_f(label, points)).reshape(shape) for label in (0, 1))
        return GridClasses(f0, f1, spacing, origin)

    @property
    def points(self) -> Floats:
        """The nodes, as (*shape, d)."""
        return _nodes(self.origin, self.spacing, self.shape)

    def ball(self, epsilon: float) -> Mask:
        """The offsets between nodes that are at most ε long, with the zero offset in the middle."""
        # A node that is ε away as the user typed the numbers is in the ball, whatever the rounding.
        radius = checked_number(epsilon, "epsilon") * (1 + 1e-12)
        steps = np.minimum(radius / self.spacing, np.array(self.shape) - 1).astype(int)
        squares = [np.square(h * np.arange(-k, k + 1)) for h, k in zip(self.spacing, steps, strict=True)]
        return np.sqrt(reduce(np.add.outer, squares)) <= radius * (1 + 1e-15)

    def risk(self, u: ArrayLike) -> float:
        """E|u(x) − y|; for a set, L₀."""
        return self.adversarial_risk(u, 0)

    def adversarial_risk(self, u: ArrayLike, epsilon: float) -> float:
        """E sup_{B_ε(x)} |u − y|; for a set, L_ε."""
        values, ball = self._values(u), self.ball(epsilon)
        losses = (dilated(np.abs(values - label), ball) for label in (0, 1))
        return float(sum(np.vdot(masses, loss) for masses, loss in zip(self.masses, losses, strict=True)))

    def total_variation(self, u: ArrayLike, epsilon: float) -> float:
        """TV_ε(u) = (1/ε) ∫ (sup_{B_ε(x)} u − u) f₀ + (1/ε) ∫ (u − inf_{B_ε(x)} u) f₁."""
        values, ball = self._values(u), self.ball(checked_positive(epsilon, "epsilon"))
        if ball.size == 1 < values.size:
            raise InputError(f"epsilon = {epsilon:g} is below the grid's spacing, so a ball holds only its centre")
        rise, fall = dilated(values, ball) - values, dilated(-values, ball) + values
        return float(np.vdot(self.masses[0], rise) + np.vdot(self.masses[1], fall)) / epsilon

    def perimeter(self, inside: ArrayLike, epsilon: float) -> float:
        """Per_ε(A) = TV_ε(1_A)."""
        if not np.isin(self._values(inside), [0, 1]).all():
            raise InputError("a set is an array of True and False; for other values, use total_variation")
        return self.total_variation(inside, epsilon)

    def _values(self, u: ArrayLike) -> np.ndarray:
        values = checked_array(u, "u", self.shape)
        return values.astype(np.int8) if np.asarray(u).dtype == bool else values  # an eighth of the memory traffic


def dilated(values: np.ndarray, ball: Mask) -> np.ndarray:
    """The largest value in the ball around each node. A ball is a stack of rows, and each row a sliding window."""
    # Repeating the edge adds no value to a ball, since the nearest node to an offset beyond the grid is in it too.
    padded = np.pad(values, [*((side // 2, side // 2) for side in ball.shape[:-1]), (0, 0)], mode="edge")
    widths = ball.sum(axis=-1)
    result = values.copy()
    for width in np.unique(widths[widths > 0]):
        windows = maximum_filter1d(padded, int(width), mode="nearest")
        for offset in np.argwhere(widths == width):
            shifted = tuple(slice(start, start + count) for start, count in zip(offset, values.shape, strict=False))
            np.maximum(result, windows[shifted], out=result)
    return result


def _nodes(origin: Floats, spacing: Floats, shape: tuple[int, ...]) -> Floats:
    return origin + spacing * np.moveaxis(np.indices(shape), 0, -1)


def _per_axis(value: ArrayLike, name: str, dimension: int) -> Floats:
    numbers = checked_array(value, name)
    if numbers.shape not in ((), (dimension,)):
        raise InputError(f"{name} must be one number, or one for each of the {dimension} axes")
    return numbers * np.ones(dimension)


def _check_shape(shape: tuple[int, ...]) -> None:
    if not (1 <= len(shape) <= 3 and min(shape) >= 1 and np.prod(shape, dtype=float) <= MAX_NODES):
        raise InputError(f"a grid needs 1 to 3 axes and 1 to {MAX_NODES:,} nodes, not the shape {shape}")
