"""A user's model or function as the indicator of the set that it labels 1, and as a score where it has one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from flows.arrays import Floats, Mask
from flows.auditing.wrapping import as_fitted
from flows.errors import InputError

ROWS_AT_ONCE = 100_000
# A model's methods that give scores; the first ones keep more digits far from the boundary.
SCORING = ("decision_function", "predict_proba", "predict_log_proba")
# Values that pass 0 by less than this share of their mean size, as log(p + 1e-12) does, have one sign.
SIGN_ROUNDING = 1e-6


class Decision:
    """`names` are the labels of class 0 and class 1, and `features` the names of the columns, where they are known.

    `model` is the fitted model, also if one of its methods was given, and `is_swapped` tells that class 1 is its first.
    """

    def __init__(
        self, classifier: Any, names: Sequence[object] | None, features: Sequence[str] | None, survey: Floats
    ) -> None:
        self._predict = getattr(classifier, "predict", classifier)
        if not callable(self._predict):
            raise InputError(
                f"the classifier must be a fitted model, a function or a Boundary, not {type(classifier).__name__}"
            )
        owner = getattr(classifier, "__self__", None)
        method = next((name for name in ("predict", *SCORING) if getattr(owner, name, None) == classifier), None)
        self.model = model = owner if method else classifier
        if (count := getattr(model, "n_features_in_", survey.shape[1])) != survey.shape[1]:
            raise InputError(f"the model takes {count} features, but the data has {survey.shape[1]}")
        columns = getattr(model, "feature_names_in_", None)
        if columns is not None and features is not None and list(columns) != list(features):
            raise InputError(f"the model takes the columns {list(columns)}, but the data has {list(features)}")
        own = getattr(model, "classes_", None)
        self.is_swapped = own is not None and _is_swapped(own, names)
        # What the outputs mean is settled once, so that it cannot change from one batch to the next.
        self._positive: object = None
        if own is None:
            self._positive = _of_function(self._outputs(self._predict, survey), names)
        elif method not in SCORING:
            self._positive = own[0 if self.is_swapped else 1]
        elif method != "decision_function":
            _of_function(self._outputs(self._predict, survey), None)  # refuses a single column
        scoring = [getattr(model, name) for name in SCORING if hasattr(model, name) and method not in SCORING]
        self._score = scoring[0] if scoring else self._predict if self._positive is None else None

    def __call__(self, points: Floats) -> Mask:
        if len(points) == 0:
            return np.zeros(0, dtype=bool)
        outputs = self._outputs(self._predict, points)
        if self._positive is not None:
            return outputs == self._positive
        return (outputs > 0 if outputs.ndim == 1 else outputs[:, 1] > outputs[:, 0]) != self.is_swapped

    def scores(self, points: Floats) -> Floats:
        """Finite numbers that grow towards class 1; the labels themselves if nothing else is known."""
        if self._score is None or len(points) == 0:
            return self(points).astype(float)
        outputs = self._outputs(self._score, points)
        if outputs.ndim == 2 and outputs.dtype.kind == "f" and _are_probabilities(outputs):
            # Probabilities level off where their logarithms still slope. Near 0, those of 1 − p are rounding.
            outputs = np.log(np.maximum(outputs, 1e3 * np.finfo(outputs.dtype).eps))
        values = np.clip(outputs.astype(float), -1e100, 1e100)
        return (values if values.ndim == 1 else values[:, 1] - values[:, 0]) * (-1 if self.is_swapped else 1)

    def _outputs(self, function: Callable[[Any], Any], points: Floats) -> np.ndarray:
        """Of shape (n,), or (n, 2) for a score of each class."""
        parts = []
        for rows in np.split(points.copy(), range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE)):
            outputs = np.asarray(function(as_fitted(self.model, rows)))
            is_pair = outputs.shape == (len(rows), 2) and outputs.dtype.kind in "biuf"
            if not is_pair and outputs.shape not in ((len(rows),), (len(rows), 1)):
                raise InputError(
                    "the classifier must return one label or score for each row, or a score for each of the two "
                    f"classes; for points of shape {rows.shape} it returned the shape {outputs.shape}"
                )
            if outputs.dtype.kind == "f" and np.isnan(outputs).any():
                raise InputError(f"the classifier returns NaN at {rows[np.nonzero(np.isnan(outputs))[0][0]].tolist()}")
            parts.append(outputs if is_pair else outputs.ravel())
        return np.concatenate(parts)


def _are_probabilities(pairs: Floats) -> bool:
    return bool(pairs.min() >= 0 and np.allclose(pairs.sum(axis=1), 1))


def _key(label: Any) -> object:
    """A table's labels are text, so "1", 1 and 1.0 are one label."""
    try:
        return float(label)
    except (TypeError, ValueError):
        return str(label)


def _is_swapped(own: np.ndarray, names: Sequence[object] | None) -> bool:
    """Whether class 1 is the first of the model's labels."""
    if len(own) != 2:
        raise InputError(f"the model has {len(own)} classes; two are needed")
    keys = [_key(label) for label in own]
    if names is not None and set(keys) != set(map(_key, names)):
        raise InputError(f"the model predicts {np.asarray(own).tolist()}, but the data's classes are {list(names)}")
    return names is not None and keys[0] == _key(names[1])


def _of_function(outputs: np.ndarray, names: Sequence[object] | None) -> object:
    """The function's label for class 1, or None if it gives scores."""
    if outputs.dtype == bool or outputs.ndim == 2:
        return None
    values = np.unique(outputs)
    keys = [_key(value) for value in values[:3]]
    if names is not None and set(keys) <= set(map(_key, names)):
        return values[keys.index(_key(names[1]))] if _key(names[1]) in keys else names[1]
    if outputs.dtype.kind not in "iuf":
        known = "" if names is None else f", or the labels {list(names)}"
        raise InputError(f"the function returns {values[:3].tolist()}; it must return True and False, or scores{known}")
    rounding = SIGN_ROUNDING * np.minimum(np.abs(values), 1).mean()
    if (values[0] >= -rounding or values[-1] <= rounding) and len(values) > 1 and keys != [0, 1]:
        raise InputError(
            f"the function's values lie between {values[0]:.3g} and {values[-1]:.3g}, as probabilities or their "
            "logarithms do, so their sign tells no class. Return a column for each class, or a score that is "
            "negative for class 0 and positive for class 1, such as `probability - 0.5`."
        )
    return None
