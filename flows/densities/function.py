"""Densities given by a Python function."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats
from flows.densities.boxed import BoxedDensity, place
from flows.densities.peaks import survey_points
from flows.errors import InputError

FUNCTIONS = ("_function", "_gradient")  # attributes that plain pickle may refuse


class CallableDensity(BoxedDensity):
    """The density proportional to exp(log_density) on a box (d, 2), and zero outside it.

    `log_density` maps points (n, d) of the box to (n,), with −inf where the density is zero. `gradient` maps them to
    its gradient (n, d); without it, differences are used. Lambdas and closures reach other ranks too.
    """

    def __init__(
        self,
        log_density: Callable[[Floats], ArrayLike],
        box: ArrayLike,
        gradient: Callable[[Floats], ArrayLike] | None = None,
    ) -> None:
        self._function, self._gradient = log_density, gradient
        self.first_panels = 4 if np.size(box) == 6 else 32
        super().__init__(box)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: cloudpickle.dumps(vars(self)[name]) for name in FUNCTIONS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state | {name: cloudpickle.loads(state[name]) for name in FUNCTIONS})

    def describe(self) -> dict[str, object]:
        """Its values on a grid stand for the function."""
        values = self._logs(survey_points(self.box).reshape(-1, self.dimension))
        return {"callable": hashlib.sha256(values.tobytes()).hexdigest(), "box": self.box.tolist()}

    @np.errstate(divide="ignore")
    def _logs(self, points: Floats) -> Floats:
        logs = np.array(self._function(points.copy()), dtype=np.float64)
        if logs.size != len(points):
            raise InputError(f"log_density must give one number for each of {len(points)} points, not {logs.shape}")
        logs = logs.reshape(-1)
        if not (good := logs < np.inf).all():
            raise InputError(f"log_density is {logs[~good][0]} at {place(points[~good][0])}")
        return logs

    @np.errstate(divide="ignore", invalid="ignore")
    def _logs_and_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        logs = self._logs(points)
        if self._gradient is None:
            return logs, np.column_stack([self._slope(points, logs, axis) for axis in range(self.dimension)])
        gradient = np.asarray(self._gradient(points.copy()), dtype=np.float64)
        if gradient.shape != points.shape and not (self.dimension == 1 and gradient.shape == logs.shape):
            raise InputError(f"gradient must give an array of shape {points.shape}, not {gradient.shape}")
        return logs, gradient.reshape(points.shape)

    def _slope(self, points: Floats, logs: Floats, axis: int) -> Floats:
        """A central difference; a one-sided one beside a wall or a jump."""
        sides = []
        for sign in (-1, 1):
            moved = points.copy()
            moved[:, axis] = np.clip(points[:, axis] + sign * 1e-6 * self._sides[axis], *self.box[axis])
            slope = (self._logs(moved) - logs) / (moved[:, axis] - points[:, axis])
            sides.append(np.where(np.isnan(slope), np.inf, slope))
        left, right = sides
        smooth = np.abs(right - left) * 1e-6 * self._sides[axis] < 1e-3
        return np.where(smooth, (left + right) / 2, np.where(np.abs(left) < np.abs(right), left, right))

    def _values(self, coordinates: Sequence[Floats]) -> Floats:
        points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        logs = self._logs(points.reshape(-1, self.dimension))
        return np.exp(logs - self._log_top).reshape(points.shape[:-1])
