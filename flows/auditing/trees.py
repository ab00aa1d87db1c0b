"""The exact boundary of a model made of scikit-learn's trees: its label is constant between their thresholds."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.tree import BaseDecisionTree

from flows.arrays import Floats
from flows.auditing.blocks import Trees, block_boundary
from flows.auditing.clipping import clipped
from flows.auditing.view import View
from flows.auditing.wrapping import NotExactError, Part, is_stock
from flows.geometry.boundary import Boundary

type Features = Callable[[Floats], Floats]

FORESTS = (
    ensemble.RandomForestClassifier
    | ensemble.RandomForestRegressor
    | ensemble.ExtraTreesClassifier
    | ensemble.ExtraTreesRegressor
)
BOOSTED = ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor
BINNED = ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor
HALVINGS = 60  # take the box's side down to the spacing of doubles


def is_made_of_trees(estimator: Any) -> bool:
    if isinstance(estimator, BOOSTED) and estimator.init not in (None, "zero"):
        return False
    if isinstance(estimator, BINNED) and estimator.is_categorical_ is not None:
        return False
    return is_stock(estimator) and isinstance(estimator, BaseDecisionTree | FORESTS | BOOSTED | BINNED)


def tree_boundary(view: View) -> Boundary:
    """The thresholds are planes across the table's axes, or else across those of an affine transform's features."""
    try:
        return _boundary(view, np.eye(len(view.box)), view.box)
    except ObliqueError:
        affine = view.affine_map(view.parts[0])
        if affine is None or np.linalg.matrix_rank(affine[0]) < affine[0].shape[1]:
            raise
    # The features, and then the directions that the transform drops.
    matrix = affine[0] / np.linalg.norm(affine[0], axis=0)
    forward = np.column_stack([matrix, np.linalg.svd(matrix)[0][:, matrix.shape[1] :]])
    corners = np.array(list(product(*view.box))) @ forward
    backward = np.linalg.inv(forward)
    turned = _boundary(view, backward, np.column_stack([corners.min(axis=0) - 1, corners.max(axis=0) + 1]))
    cells = turned.cells if np.linalg.det(backward) > 0 else turned.cells[:, ::-1]
    inside = bool(view.labels(view.box[None, :, 1])[0])
    return clipped(Boundary(turned.points @ backward, cells, view.box, inside))


class ObliqueError(NotExactError):
    def __init__(self) -> None:
        super().__init__("the trees' features are neither affine in the data's nor each monotone in one of them")


def _boundary(view: View, axes: Floats, box: Floats) -> Boundary:
    """In the coordinates z of the points z @ axes."""
    survey, is_sum = view.survey @ np.linalg.inv(axes), _is_sum(view.parts)

    def features(part: Part, places: Floats) -> Floats:
        values = view.features(part, places @ axes)
        # The other trees compare in single precision, so two close thresholds may have no point between them.
        return values if isinstance(part.estimator, BINNED) else values.astype(np.float32)

    trees = Trees.joined(
        [_pulled_back(Trees.joined(list(_trees(part))), partial(features, part), box, survey) for part in view.parts]
    )
    if view.decision.is_swapped:
        trees = trees._replace(values=-trees.values)
    known = (survey, view.survey_labels) if is_sum else None
    return block_boundary(trees, lambda places: view.labels(places @ axes), box, known)


def _is_sum(parts: list[Part]) -> bool:
    """Whether the label grows with the sum of the values that `_trees` gives the leaves."""
    if any(isinstance(wrapper, ensemble.StackingClassifier) for wrapper, _ in parts[0].within):
        return False
    if len(parts) == 1:
        return True
    joint = parts[0].within[-1][0]
    return isinstance(joint, ensemble.BaggingClassifier | ensemble.AdaBoostClassifier) and all(
        part.within[-1][0] is joint and isinstance(part.estimator, BaseDecisionTree) for part in parts
    )


def _trees(part: Part) -> Iterator[Trees]:
    model = part.estimator
    if isinstance(model, BINNED):
        for (predictor,) in model._predictors:
            nodes = predictor.nodes
            columns = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
            yield Trees.single(columns, nodes["num_threshold"], nodes["left"], nodes["right"], nodes["value"])
        return
    members = getattr(model, "estimators_", [model])  # gradient boosting keeps them in a matrix
    wrapper, number = part.within[-1] if part.within else (None, 0)
    for member in getattr(members, "flat", members):
        tree = member.tree_
        values = tree.value[:, 0, -1]  # a regression's value, or the share of the last class
        if isinstance(wrapper, ensemble.AdaBoostClassifier) and member is model:
            values = wrapper.estimator_weights_[number] * tree.value[:, 0].argmax(axis=1)
        elif len(getattr(member, "classes_", [0, 1])) == 1:
            values = np.zeros(len(values))
        columns = np.where(tree.children_left < 0, -1, tree.feature)
        yield Trees.single(columns, tree.threshold, tree.children_left, tree.children_right, values)


def _pulled_back(trees: Trees, features: Features, box: Floats, survey: Floats) -> Trees:
    """The same trees, with splits on the coordinates in place of their features."""
    axes, cuts, children = trees.axes.copy(), trees.cuts.copy(), trees.children.copy()
    surveyed = features(survey)
    for column in np.unique(trees.axes[trees.axes >= 0]):
        axis, falls = _monotone_in(surveyed[:, column], survey)
        splits = trees.axes == column
        thresholds, index = np.unique(trees.cuts[splits], return_inverse=True)
        places = np.tile(survey[0], (len(thresholds), 1))
        low, high = np.full(len(thresholds), box[axis, 0]), np.full(len(thresholds), box[axis, 1])
        for _ in range(HALVINGS):
            places[:, axis] = (low + high) / 2
            is_before = (features(places)[:, column] <= thresholds) != falls
            low, high = np.where(is_before, places[:, axis], low), np.where(is_before, high, places[:, axis])
        axes[splits], cuts[splits] = axis, low[index]
        if falls:
            children[splits] = children[splits, ::-1]
    return trees._replace(axes=axes, cuts=cuts, children=children)


def _monotone_in(values: Floats, points: Floats) -> tuple[int, bool]:
    """The coordinate of which the values are a monotone function, and whether that falls."""
    for axis, coordinate in enumerate(points.T):
        steps = np.diff(values[np.argsort(coordinate)])
        steps = steps[np.abs(steps) > 1e-14 * np.abs(values).max()]  # equal rows may be rounded differently
        if (steps >= 0).all() or (steps <= 0).all():
            return axis, bool((steps < 0).any())
    raise ObliqueError
