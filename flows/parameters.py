"""Checks of the numbers and arrays that callers pass to the Python interface."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats
from flows.errors import InputError


def checked_number(value: object, name: str, least: float = 0, infinite: bool = False) -> float:
    """`value` as a float that is at least `least`, and finite unless `infinite` allows it."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not number >= least or (number == math.inf and not infinite):
        kind = f"a number ≥ {least:g}, or inf" if infinite else f"a finite number ≥ {least:g}"
        raise InputError(f"{name} must be {kind}, not {value!r}")
    return number


def checked_positive(value: object, name: str) -> float:
    number = checked_number(value, name)
    if number == 0:
        raise InputError(f"{name} must be above 0")
    return number


def checked_array(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, in rows of equal length") from error
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return array
