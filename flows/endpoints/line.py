"""A mesh of the line that resolves both densities, with their jumps and the gaps in their support."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flows.arrays import Floats, Mask
from flows.densities.classes import LOG_ZERO, Classes
from flows.endpoints.intervals import log_f, log_rho, mass_below
from flows.endpoints.search import descents, edge, integral_errors, integrals, subdivided
from flows.errors import InputError

VOID = LOG_ZERO / 2  # a log-density below this stands for zero
CELLS_PER_DEVIATION = 8


@dataclass(frozen=True)
class Line:
    classes: Classes
    box: Floats  # (1, 2): the support, or all but about 1e-17 of the mass
    scale: float  # the standard deviation of ρ
    rounding: float  # lengths below this are rounding errors
    coarse: Floats  # nodes that resolve the landmarks
    nodes: Floats  # those, graded towards kinks and jumps
    jumps: Floats  # (k, 2): the two sides of each jump of f₀ or f₁, walls included
    gaps: Floats  # the middle of each stretch within the support on which both vanish
    mass_error: float  # of the cumulative distributions, by comparison with quadrature

    @property
    def tie(self) -> float:
        """f₀ and f₁ count as equal within this relative difference, and then class 1 wins."""
        return 1e-13 + 2 * self.mass_error


def resolve(classes: Classes) -> Line:
    if classes.dimension != 1:
        raise InputError(f"endpoints need densities in one dimension, not {classes.dimension}")
    scale = float(np.sqrt(classes.moments()[1][0, 0]))
    box = classes.extent(-40 - np.log(scale))
    width = float(np.ptp(box))
    rounding = 8 * float(np.spacing(np.abs(box).max() + width))
    marks = replace(classes.landmarks, reach=np.minimum(classes.landmarks.reach + 3, 10))

    def is_coarse(left: Floats, right: Floats) -> Mask:
        return marks.coarseness(np.column_stack([left, right])[:, :, None]) > 1 / CELLS_PER_DEVIATION

    # One cell beyond each wall, so that a wall is a jump like any other.
    nodes = coarse = subdivided(box[0, 0] + width * np.arange(-1, 258) / 256, is_coarse, rounding)
    for label in (0, 1):
        nodes = subdivided(nodes, partial(_is_rough, classes, label, rounding), rounding)
    jumps = np.concatenate([_jumps(classes, label, nodes) for label in (0, 1)])
    nodes = np.union1d(nodes, jumps)
    mass_error = max(_mass_error(classes, label, nodes) for label in (0, 1))
    return Line(classes, box, scale, rounding, coarse, nodes, jumps, _gaps(classes, nodes), mass_error)


def _density(classes: Classes, label: int, x: Floats) -> Floats:
    return np.exp(log_f(classes, label, x))


def _is_rough(classes: Classes, label: int, rounding: float, left: Floats, right: Floats) -> Mask:
    """Whether quadrature has not converged on a cell, or misses mass that the cumulative distribution shows."""
    density = partial(_density, classes, label)
    masses = integrals(density, left, right)
    missed = mass_below(classes, label, right) - mass_below(classes, label, left) - masses
    noise = masses * rounding / (right - left) / 64
    return (integral_errors(density, left, right) > 1e-15 + noise) | (np.abs(missed) > 1e-9 + masses / 100)


def _mass_error(classes: Classes, label: int, nodes: Floats) -> float:
    masses = np.cumsum(integrals(partial(_density, classes, label), nodes[:-1], nodes[1:]))
    below = mass_below(classes, label, nodes)
    return float(np.abs(below[1:] - below[0] - masses).max() / classes.weights[label])


def _jumps(classes: Classes, label: int, nodes: Floats) -> Floats:
    """Both sides of each jump of fᵢ: a change that its slope does not explain, and that no bisection removes."""
    logs, rates = classes.densities[label].log_density_and_gradient(nodes[:, None])
    values = np.exp(logs)
    slopes = np.abs(values * rates[:, 0])
    changes = np.diff(values)
    least = 1e-9 * np.maximum(values[:-1], values[1:]) + 1e-12 * np.median(values[values > 0]).clip(1e-200)
    cells = np.flatnonzero(np.abs(changes) > least + 2 * np.diff(nodes) * np.maximum(slopes[:-1], slopes[1:]))
    halfway = classes.weights[label] * (values[cells] + changes[cells] / 2)[:, None]
    rising = changes[cells, None] > 0
    ends = edge(lambda x: (_density(classes, label, x) < halfway) == rising, nodes[cells], nodes[cells + 1])
    sides = np.column_stack(ends)
    steps = np.diff(_density(classes, label, sides))[:, 0] / classes.weights[label]
    return sides[np.abs(steps) > np.abs(changes[cells]) / 2]


def _gaps(classes: Classes, nodes: Floats) -> Floats:
    def occupied(x: Floats) -> Floats:
        return np.where(log_rho(classes, x) > VOID, 1.0, -1.0)

    starts, ends = descents(occupied, nodes), descents(lambda x: -occupied(x), nodes)
    following = np.searchsorted(ends, starts - 4 * np.spacing(np.abs(starts)))
    closed = following < len(ends)
    return (starts[closed] + ends[following[closed]]) / 2
