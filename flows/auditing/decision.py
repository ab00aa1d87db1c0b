"""A user's model or function as the indicator of the set that it labels 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flows.arrays import Floats, Mask
from flows.errors import InputError

ROWS_AT_ONCE = 100_000


class Decision:
    """`names` are the labels of class 0 and class 1, and `features` the names of the columns, where they are known."""

    def __init__(
        self, classifier: Any, names: Sequence[object] | None, features: Sequence[str] | None, survey: Floats
    ) -> None:
        self._predict = getattr(classifier, "predict", classifier)
        if not callable(self._predict):
            raise InputError(
                f"the classifier must be a fitted model, a function or a Boundary, not {type(classifier).__name__}"
            )
        if (count := getattr(classifier, "n_features_in_", survey.shape[1])) != survey.shape[1]:
            raise InputError(f"the model takes {count} features, but the data has {survey.shape[1]}")
        self._columns = getattr(classifier, "feature_names_in_", None)
        if self._columns is not None and features is not None and list(self._columns) != list(features):
            raise InputError(f"the model takes the columns {list(self._columns)}, but the data has {list(features)}")
        own = getattr(classifier, "classes_", None)
        # What the outputs mean is settled once, so that it cannot change from one batch to the next.
        self._positive = _of_function(self._outputs(survey), names) if own is None else _of_model(own, names)

    def __call__(self, points: Floats) -> Mask:
        if len(points) == 0:
            return np.zeros(0, dtype=bool)
        outputs = self._outputs(points)
        return outputs > 0 if self._positive is None else outputs == self._positive

    def _outputs(self, points: Floats) -> np.ndarray:
        parts = []
        for rows in np.split(points.copy(), range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE)):
            if self._columns is None:
                outputs = np.asarray(self._predict(rows))
            else:
                from pandas import DataFrame

                outputs = np.asarray(self._predict(DataFrame(rows, columns=self._columns)))
            if outputs.shape not in ((len(rows),), (len(rows), 1)):
                raise InputError(
                    f"the classifier must return one label or score for each row; for points of shape {rows.shape} "
                    f"it returned the shape {outputs.shape}"
                )
            if outputs.dtype.kind == "f" and np.isnan(outputs).any():
                raise InputError(f"the classifier returns NaN at {rows[np.isnan(outputs).argmax()].tolist()}")
            parts.append(outputs.ravel())
        return np.concatenate(parts)


def _key(label: Any) -> object:
    """A table's labels are text, so "1", 1 and 1.0 are one label."""
    try:
        return float(label)
    except (TypeError, ValueError):
        return str(label)


def _of_model(own: np.ndarray, names: Sequence[object] | None) -> object:
    """The model's label for class 1."""
    if len(own) != 2:
        raise InputError(f"the model has {len(own)} classes; two are needed")
    keys = [_key(label) for label in own]
    if names is None:
        return own[1]
    if set(keys) == set(map(_key, names)):
        return own[keys.index(_key(names[1]))]
    raise InputError(f"the model predicts {np.asarray(own).tolist()}, but the data's classes are {list(names)}")


def _of_function(outputs: np.ndarray, names: Sequence[object] | None) -> object:
    """The function's label for class 1, or None if it gives scores that are positive there."""
    if outputs.dtype == bool:
        return None
    values = np.unique(outputs)
    keys = [_key(value) for value in values[:3]]
    if names is not None and set(keys) <= set(map(_key, names)):
        return values[keys.index(_key(names[1]))] if _key(names[1]) in keys else names[1]
    if outputs.dtype.kind not in "iuf":
        known = "" if names is None else f", or the labels {list(names)}"
        raise InputError(f"the function returns {values[:3].tolist()}; it must return True and False, or scores{known}")
    if values[0] >= 0 and len(values) > 1 and keys != [0, 1]:
        raise InputError(
            f"the function's values lie between {values[0]:.3g} and {values[-1]:.3g}, so their sign tells no class. "
            "Return True for class 1, as in `probability > 0.5`, or a score that is negative for class 0."
        )
    return None
