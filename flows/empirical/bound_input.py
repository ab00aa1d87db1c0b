"""The arguments of `flows.bound`, checked."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats, Ints
from flows.errors import InputError

MOST_BUDGETS = 1000
# Within these, no squared distance that matters overflows or underflows.
LARGEST, SMALLEST_BUDGET = 1e100, 1e-100
NORMS = {"1": 1.0, "2": 2.0, "inf": math.inf}


@dataclass(frozen=True, eq=False)
class Problem:
    points: np.ndarray  # (n, d), in single or double precision
    labels: Ints  # 0 or 1
    classes: np.ndarray  # the user's two labels
    masses: Ints
    unit: int | float  # the weight of a mass of 1
    norm: float

    def restricted(self, rows: Ints) -> "Problem":
        return replace(self, points=self.points[rows], labels=self.labels[rows], masses=self.masses[rows])


def checked_problem(points: ArrayLike, labels: ArrayLike, norm: float | str, weights: ArrayLike | None) -> Problem:
    coordinates, names = checked_points(points), np.asarray(labels)
    if names.shape != (len(coordinates),):
        raise InputError(f"there are {len(coordinates):,} points, but the labels have shape {names.shape}")
    try:
        classes = np.unique(names)
    except TypeError:
        raise InputError("the labels must be all numbers or all text, with none missing") from None
    if np.any(classes != classes):
        raise InputError(f"the label of row {np.argmax(names != names)} is missing")
    if len(classes) != 2:
        raise InputError(f"the labels must have two distinct values, not {len(classes):,}: {classes[:10].tolist()}")
    masses, unit = (np.ones(len(names), dtype=np.int64), 1) if weights is None else _masses(weights, len(names))
    return Problem(coordinates, (names == classes[1]).astype(np.int64), classes, masses, unit, checked_norm(norm))


def checked_points(points: ArrayLike) -> np.ndarray:
    """With shape (n, d). Single precision is kept, since it tells how many digits were meant."""
    array = _numbers(points, "the points")
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"the points must have shape (rows, features), not {array.shape}")
    if not -LARGEST <= float(array.min()) <= float(array.max()) <= LARGEST:
        row, column = np.argwhere(~(np.abs(array.astype(np.float64)) <= LARGEST))[0]
        raise InputError(f"points[{row}, {column}] is {array[row, column]}; it must be finite, within ±{LARGEST:g}")
    return array


def checked_budgets(epsilon: ArrayLike) -> Floats:
    budgets = np.atleast_1d(_numbers(epsilon, "epsilon"))
    if budgets.ndim != 1 or not 1 <= len(budgets) <= MOST_BUDGETS:
        raise InputError(f"epsilon must be a number or a list of 1 to {MOST_BUDGETS:,} numbers")
    budgets = budgets.astype(str).astype(np.float64) + 0.0  # a single-precision 0.7 means 0.7
    for budget in budgets:
        if not (budget == 0 or SMALLEST_BUDGET <= budget <= LARGEST):
            raise InputError(f"epsilon is {budget:g}; it must be 0, or between {SMALLEST_BUDGET:g} and {LARGEST:g}")
    return budgets


def checked_norm(norm: float | str) -> float:
    name = str(norm).strip().lower().removesuffix(".0")
    if name not in NORMS:
        raise InputError(f"the norm must be 1, 2 or inf, not {norm!r}")
    return NORMS[name]


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "cmM":
            return array.astype(np.float32 if array.dtype == np.float32 else np.float64, order="C", copy=False)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be real numbers, with none missing")


def _masses(weights: ArrayLike, count: int) -> tuple[Ints, int | float]:
    """Whole weights stay exact. Others are rounded down to multiples of about 2⁻⁶¹ of their sum."""
    values = _numbers(weights, "the weights").astype(np.float64)
    if values.shape != (count,):
        raise InputError(f"there are {count:,} points, but the weights have shape {values.shape}")
    if not (values.min() >= 0 and 1 / LARGEST <= values.max() <= LARGEST):
        raise InputError(f"the weights must be at least 0, and the largest between {1 / LARGEST:g} and {LARGEST:g}")
    total = float(values.sum())
    if total < 2**62 and np.all(values == np.floor(values)):
        given = np.asarray(weights)
        return (given if given.dtype.kind in "iu" else values).astype(np.int64), 1
    unit = math.ldexp(1.0, math.frexp(total)[1] - 62)
    return (values / unit).astype(np.int64), unit
