"""Densities given up to a factor on a box, and normalised by nested quadrature."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats, Ints, Mask
from flows.densities import peaks
from flows.densities.density import Density
from flows.densities.landmarks import Landmarks
from flows.densities.mixture import REACH
from flows.densities.quadrature import TOO_ROUGH, Panels, RunningIntegral, resolved_panels
from flows.densities.rescaled import Rescaled
from flows.errors import InputError
from flows.parameters import checked_array

TOLERANCES = {1: 1e-13, 2: 1e-9, 3: 1e-6}  # for each panel, as a share of the whole mass
MAX_EVALUATIONS = 1e9  # to normalise
MOST_SURVEYS = 3
LINES_AT_ONCE = 1024  # so that the arrays stay in the cache


class BoxedDensity(Density):
    """A subclass gives the function up to a factor, and may say where it has peaks and jumps."""

    first_panels = 16  # along each axis

    def __init__(self, box: ArrayLike) -> None:
        self.support = self.box = checked_box(box)
        self.dimension = len(self.box)
        self._sides = np.ptp(self.box, axis=1)
        self._tolerance = TOLERANCES[self.dimension]
        self._rounding = 2 * np.spacing(np.abs(self.box).max(axis=1))
        self._clearance = np.maximum(self._tolerance / 100 * self._sides, self._rounding)
        self._found: list[tuple[Floats, Floats]] = []
        self._lookout: peaks.Lookout | None = None
        grid = peaks.survey_points(self.box)
        logs = self._logs(grid.reshape(-1, self.dimension)).reshape(grid.shape[:-1])
        self._log_top = float(logs.max())
        for profile, shape in [*self._profiles(), (self._logs, self._logs)]:
            self._add_peaks(shape, peaks.summits(profile, self.box))
        if self._log_top == -np.inf:
            raise InputError("the density is zero all over the box")
        self._take_stock(logs)

    def _take_stock(self, logs: Floats) -> None:
        """From the peaks and the survey. If the quadrature comes across another peak, it starts again with that."""
        for _ in range(MOST_SURVEYS):
            surveyed = np.exp(logs - self._log_top)
            self._landmarks = self._landmarks_from(surveyed, self._found)
            self._cuts = [self._axis_cuts(axis, self._found) for axis in range(self.dimension)]
            # The tolerances are shares of the mass, which is first guessed.
            self._mass = guess = float(max(surveyed.mean(), 1e-6) * self._sides.prod())
            self._allowance = MAX_EVALUATIONS
            self._lookout = lookout = peaks.Lookout(self.box, surveyed)
            while self._normalise() < guess / 8:
                guess = self._mass
            self._allowance, self._lookout = math.inf, None
            self._log_mass, log_top = self._log_top + math.log(self._mass), self._log_top
            before = self._found
            if not self._add_peaks(self._logs, peaks.climbed(self._logs, self.box, lookout.places())):
                break
        self._found, self._log_top = before, log_top  # the tables are made for these

    def informed(self, points: Floats) -> Density:
        starts = points[self._inside(points)]
        starts = starts[:: len(starts) // peaks.MAX_PEAKS + 1]
        other = copy(self)
        if not other._add_peaks(self._logs, peaks.climbed(self._logs, self.box, starts)):
            return self
        grid = peaks.survey_points(self.box)
        other._take_stock(self._logs(grid.reshape(-1, self.dimension)).reshape(grid.shape[:-1]))
        return other

    @abstractmethod
    def _logs(self, points: Floats) -> Floats:
        """The logarithm of the function at points of the box."""

    @abstractmethod
    def _logs_and_gradient(self, points: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def _values(self, coordinates: Sequence[Floats]) -> Floats:
        """The function over exp(_log_top), at coordinates that broadcast together."""

    def _profiles(self) -> list[tuple[peaks.Profile, peaks.Profile]]:
        """Pairs of a function whose maxima may be details of this one, and a logarithm that gives their shape."""
        return []

    def _line_cuts(self, leading: Floats) -> list[tuple[Ints, Floats]]:
        """Jumps, kinks and peaks along the next axis, on the lines with those leading coordinates."""
        return []

    def log_density(self, points: Floats) -> Floats:
        result, (inside, clipped) = np.full(len(points), -np.inf), self._in_box(points)
        if len(clipped):
            result[inside] = self._logs(clipped) - self._log_mass
        return result

    def log_density_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        result, gradient = np.full(len(points), -np.inf), np.zeros(points.shape)
        inside, clipped = self._in_box(points)
        if len(clipped):
            result[inside], gradient[inside] = self._logs_and_gradient(clipped)
        gradient[~np.isfinite(gradient)] = gradient[result == -np.inf] = 0
        return result - self._log_mass, gradient

    def cumulative(self, points: Floats) -> Floats:
        axis = points.shape[1] - 1
        if axis == 0:
            return self._running(points[:, 0]) / self._mass
        result, inside = np.zeros(len(points)), self._inside(points[:, :axis]) & (points[:, axis] > self.box[axis, 0])
        clipped = np.clip(points[inside], *self.box[: axis + 1].T)
        result[inside] = self._integrals(clipped[:, :axis], clipped[:, axis])[0]
        return result / self._mass

    def moments(self) -> tuple[Floats, Floats]:
        powers = np.eye(self.dimension, dtype=np.int64)
        offset = self._moments[*powers]
        second = self._moments[*(powers[:, :, None] + powers[:, None, :])]
        return self.box.mean(axis=1) + offset, second - np.outer(offset, offset)

    def extent(self, log_level: float) -> Floats:
        return self.box.copy()

    def landmarks(self) -> Landmarks:
        return self._landmarks

    def rescaled(self, centre: Floats, scale: float) -> Density:
        return Rescaled(self, centre, scale)

    def _inside(self, points: Floats) -> Mask:
        """A point on a wall stays inside after a change of coordinates."""
        k = points.shape[1]
        slack = 1e-14 * self._sides[:k] + self._rounding[:k]
        walls = zip(points.T, self.box[:k, 0] - slack, self.box[:k, 1] + slack, strict=True)
        return reduce(np.logical_and, [(column >= low) & (column <= high) for column, low, high in walls])

    def _in_box(self, points: Floats) -> tuple[Mask | slice, Floats]:
        """Which points are inside, and those points, stored by columns: NumPy is slow along short rows."""
        inside, columns = self._inside(points), np.ascontiguousarray(points.T)
        clipped = np.minimum(np.maximum(columns, self.box[:, :1]), self.box[:, 1:])
        return (slice(None), clipped.T) if inside.all() else (inside, clipped.compress(inside, axis=1).T)

    def _add_peaks(self, shape: peaks.Profile, points: Floats) -> bool:
        """Whether any of these summits is a new peak."""
        if len(points) == 0:
            return False
        self._log_top = max(self._log_top, float(self._logs(points).max()))
        # Towards a pole, the function grows on every scale.
        falls = peaks.falls(self._logs, self.box, points)
        poles = ((falls[..., 0] > 0.1) & (falls[..., 8] > falls[..., 0] + 0.1)).any(axis=(1, 2))
        if (poles := poles & (self._logs(points) > self._log_top - 1)).any():
            raise InputError(f"the density is not finite, or is too narrow a spike, near {place(points[poles][0])}")
        known, self._found = self._found, peaks.distinct(self._found + peaks.ellipsoids(shape, self.box, points))
        return len(self._found) > len(known)

    def _landmarks_from(self, surveyed: Floats, found: list[tuple[Floats, Floats]]) -> Landmarks:
        """The peaks, and one landmark for the whole box, as fine as the ripples that cover much of it."""
        bends = np.array([np.quantile(np.abs(np.diff(surveyed, 2, axis)), 0.75) for axis in range(self.dimension)])
        steps = np.sqrt(max(surveyed.max(), 1e-300) / np.maximum(bends, 1e-300))
        widths = self._sides * np.minimum(steps / (len(surveyed) - 1), 1 / 8)
        means, covariances = zip((self.box.mean(axis=1), np.diag(widths**2)), *found, strict=True)
        return Landmarks(np.array(means), np.array(covariances), np.array([np.inf] + [REACH] * len(found)))

    def _axis_cuts(self, axis: int, found: list[tuple[Floats, Floats]]) -> Floats:
        """Even panels, cut again at each peak that might hide between their nodes."""
        cuts = list(np.linspace(self.box[axis, 0], self.box[axis, 1], self.first_panels + 1))
        for mean, covariance in found:
            width = math.sqrt(covariance[axis, axis])
            if width < self._sides[axis] / (16 * self.first_panels) and np.abs(cuts - mean[axis]).min() > width / 2:
                cuts.append(mean[axis])
        return np.sort(cuts)

    def _normalise(self) -> float:
        panels = self._panels(np.empty((1, 0)), self.box[:1, 1])
        moments = panels.moments(1, self.box[0].mean()).reshape((3,) * self.dimension)
        self._mass = float(moments.flat[0])
        if not self._mass > 1e-30 * self._sides.prod():
            raise InputError("the density is zero almost all over the box")
        self._moments, self._running = moments / self._mass, RunningIntegral(panels)
        return self._mass

    def _integrals(self, leading: Floats, upper: Floats) -> Floats:
        """The moments (3ᵐ, n) over the other m axes: the next up to `upper`, and the rest in full."""
        axis = leading.shape[1]
        result = np.empty((3 ** (self.dimension - axis), len(leading)))
        for start in range(0, len(leading), LINES_AT_ONCE):
            part = slice(start, start + LINES_AT_ONCE)
            result[:, part] = self._panels(leading[part], upper[part]).moments(len(upper[part]), self.box[axis].mean())
        return result

    def _panels(self, leading: Floats, upper: Floats) -> Panels:
        count, axis = leading.shape

        def integrand(lines: Ints, places: Floats) -> Floats:
            self._allowance -= places.size
            if self._allowance < 0:
                raise InputError(TOO_ROUGH)
            if axis == self.dimension - 1:
                values = self._values([*leading[lines].T[:, :, None], places])
                if self._lookout is not None:
                    highest = np.arange(len(lines)), values.argmax(axis=1)
                    self._lookout.watch(np.column_stack([leading[lines], places[highest]]), values[highest])
                return values[None]
            points = np.column_stack([leading[lines].repeat(places.shape[1], axis=0), places.ravel()])
            inner = self._integrals(points, np.full(len(points), self.box[axis + 1, 1]))
            return inner.reshape(len(inner), *places.shape)

        common = np.arange(count).repeat(len(self._cuts[axis])), np.tile(self._cuts[axis], count)
        lines, cuts = map(np.concatenate, zip(common, *self._line_cuts(leading), strict=True))
        absolute = self._tolerance * self._mass / self._sides[:axis].prod()
        cuts = np.minimum(cuts, upper[lines])
        return resolved_panels(integrand, lines, cuts, absolute, self._tolerance, self._clearance[axis])


def checked_box(values: ArrayLike) -> Floats:
    box = checked_array(values, "the box").copy()
    if box.ndim != 2 or box.shape[1] != 2 or not 1 <= len(box) <= 3:
        raise InputError("the box must be a pair [low, high] for each of 1 to 3 axes")
    for low, high in box:
        if not (1e-100 < high - low < 1e100 and high - low > 1e-9 * abs(high)):
            cause = "must have its low end first" if low >= high else "is too short or too long to compute with"
            raise InputError(f"the box's side [{low:g}, {high:g}] {cause}")
    return box


def place(point: Floats) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in zip("xyz", point, strict=False))
