"""Boundaries that are read from what a model has learnt, and checked against its predictions."""

import numpy as np

from flows.auditing.neighbours import is_vote_of_neighbours, neighbour_boundary
from flows.auditing.tracing import sides
from flows.auditing.trees import is_made_of_trees, tree_boundary
from flows.auditing.view import View
from flows.auditing.wrapping import NotExactError
from flows.geometry.boundary import Boundary

# In working coordinates: a move that takes a point off the boundary, where rounding decides its label.
NUDGE = 1e-5


def exact_boundary(view: View) -> Boundary | None:
    """None for a model of another kind than trees or neighbours; NotExactError for one of these that cannot be read."""
    estimators = [part.estimator for part in view.parts]
    if all(map(is_made_of_trees, estimators)):
        boundary = tree_boundary(view)
    elif len(estimators) == 1 and is_vote_of_neighbours(estimators[0]):
        boundary = neighbour_boundary(view)
    elif any(is_made_of_trees(estimator) or is_vote_of_neighbours(estimator) for estimator in estimators):
        raise NotExactError("the model joins trees or neighbours with other members")
    else:
        return None
    doubtful = view.survey[sides(boundary, view.survey) != view.survey_labels]
    nudged = np.clip(doubtful + NUDGE * np.random.default_rng(0).normal(size=doubtful.shape), *view.box.T)
    if len(nudged) and (sides(boundary, nudged) != view.labels(nudged)).any():
        raise NotExactError("the model's predictions differ from those of the trees or neighbours in it")
    return boundary
