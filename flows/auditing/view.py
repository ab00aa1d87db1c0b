"""A classifier as an audit sees it."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.neural_network import MLPClassifier

from flows.arrays import Floats, Mask
from flows.auditing.decision import ROWS_AT_ONCE, Decision
from flows.auditing.wrapping import Part, affine_fit, as_fitted, is_stock, parts
from flows.geometry.stretch import Stretch


@dataclass(frozen=True, eq=False)
class View:
    """Points are in working coordinates, from which `stretch` leads to the table's."""

    decision: Decision
    stretch: Stretch
    box: Floats  # holds the mass, and where the adversary can take it
    survey: Floats  # random points all over the box, most of them where the mass is

    def labels(self, points: Floats) -> Mask:
        return self.decision(self.stretch.points(points))

    def scores(self, points: Floats) -> Floats:
        part, *others = self.parts
        if others or not len(points) or not (isinstance(part.estimator, MLPClassifier) and is_stock(part.estimator)):
            return self.decision.scores(self.stretch.points(points))
        # A confident network's probabilities round to 0 and 1, so its last activation is left out.
        network = copy(part.estimator)
        network.out_activation_ = "identity"
        blocks = np.split(points, range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE))
        logits = [network.predict_proba(as_fitted(network, self.features(part, block)))[:, 1] for block in blocks]
        return np.concatenate(logits) * (-1 if self.decision.is_swapped else 1)

    def features(self, part: Part, points: Floats) -> Floats:
        return part.features(self.stretch.points(points))

    def affine_map(self, part: Part) -> tuple[Floats, Floats] | None:
        """The matrix and the shift that lead from points to the features of a part, if there are such."""
        return affine_fit(self.survey, self.features(part, self.survey))

    @cached_property
    def survey_labels(self) -> Mask:
        return self.labels(self.survey)

    @cached_property
    def parts(self) -> list[Part]:
        return parts(self.decision.model)
