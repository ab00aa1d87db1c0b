"""The estimators inside a scikit-learn model's wrappers, and the features that reach each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, model_selection, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from flows.arrays import Floats

# A transform is affine if a fit misses no value by more than this share of the feature's range, which is rounding.
AFFINE_RESIDUAL = 1e-8
THRESHOLDED = model_selection.FixedThresholdClassifier, model_selection.TunedThresholdClassifierCV


class NotExactError(Exception):
    """Why a model's boundary cannot be read from what it has learnt, as a clause for the audit's status."""


@dataclass(frozen=True, eq=False)
class Part:
    """An estimator that wraps no other. The model's label depends on a point only through its parts' outputs."""

    estimator: Any
    steps: tuple[Callable[[Any], Any], ...] = ()
    # From the outside in, the wrappers that change its output, each with the number of the member that holds it.
    within: tuple[tuple[Any, int], ...] = ()

    def features(self, points: Floats) -> Floats:
        """What the estimator is given for points of the table."""
        rows: Any = points.copy()
        for step in self.steps:
            rows = step(rows)
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=float)


def affine_fit(points: Floats, values: Floats) -> tuple[Floats, Floats] | None:
    """The matrix and the shift with values = points @ matrix + shift, if there are such."""
    if not np.isfinite(values).all():
        return None
    centred, spread = points - points.mean(axis=0), values - values.mean(axis=0)
    matrix = np.linalg.lstsq(centred, spread)[0]
    if (np.abs(centred @ matrix - spread) > AFFINE_RESIDUAL * np.ptp(values, axis=0) + 1e-12 * np.abs(values)).any():
        return None
    return matrix, values.mean(axis=0) - points.mean(axis=0) @ matrix


def as_fitted(estimator: Any, rows: Any) -> Any:
    """The rows under the names of the estimator's columns, if it was fitted with names."""
    columns = getattr(estimator, "feature_names_in_", None)
    if columns is None or not isinstance(rows, np.ndarray):
        return rows
    from pandas import DataFrame

    return DataFrame(rows, columns=columns)


def is_stock(estimator: Any) -> bool:
    """Whether it predicts by scikit-learn's own code. A subclass with another `predict` may do anything."""
    return str(getattr(getattr(estimator, "predict", None), "__module__", "")).startswith("sklearn.")


def parts(model: Any) -> list[Part]:
    return list(_opened(Part(model)))


def _opened(part: Part) -> Iterator[Part]:
    model = part.estimator
    if isinstance(model, FrozenEstimator):
        yield from _opened(replace(part, estimator=model.estimator))
    elif not is_stock(model):
        yield part
    elif isinstance(model, Pipeline):
        steps = [partial(_transformed, step) for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        yield from _opened(Part(model.steps[-1][1], (*part.steps, *steps), part.within))
    elif isinstance(model, RFE):
        yield from _opened(Part(model.estimator_, (*part.steps, partial(_columns, model.support_)), part.within))
    elif isinstance(model, SelfTrainingClassifier):
        yield from _opened(replace(part, estimator=model.estimator_))
    elif hasattr(model, "best_estimator_"):  # a search
        yield from _opened(replace(part, estimator=model.best_estimator_))
    elif members := _members(model):
        for number, member in enumerate(members):
            steps = []
            if isinstance(model, ensemble.BaggingClassifier):
                steps = [partial(_columns, model.estimators_features_[number])]
            yield from _opened(Part(member, (*part.steps, *steps), (*part.within, (model, number))))
    else:
        yield part


def _members(model: Any) -> list[Any]:
    """The estimators from whose outputs alone a wrapper makes its own."""
    if isinstance(model, THRESHOLDED):
        return [getattr(model, "estimator_", model.estimator)]
    if isinstance(model, CalibratedClassifierCV):
        return [fold.estimator for fold in model.calibrated_classifiers_]
    joined = (
        ensemble.AdaBoostClassifier
        | ensemble.BaggingClassifier
        | ensemble.VotingClassifier
        | multiclass.OneVsOneClassifier
        | multiclass.OneVsRestClassifier
    )
    if isinstance(model, joined) or (isinstance(model, ensemble.StackingClassifier) and not model.passthrough):
        return list(model.estimators_)
    return []


def _transformed(transformer: Any, rows: Any) -> Any:
    return transformer.transform(as_fitted(transformer, rows))


def _columns(chosen: np.ndarray, rows: Any) -> Any:
    return rows[:, chosen] if sparse.issparse(rows) else np.asarray(rows)[:, chosen]
