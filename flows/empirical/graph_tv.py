"""The classifier that is optimal against the random adversary, as a scikit-learn estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from flows.arrays import Floats, Ints, Mask
from flows.empirical.mincut import minimum_cut
from flows.empirical.random_adversary import UNLABELLED, Kernel, RandomAdversary, kernel_weights
from flows.errors import InputError
from flows.parameters import checked_number


class GraphTVClassifier(ClassifierMixin, BaseEstimator):
    """The exact minimiser of E|u − y| + εT(u), where T is the total variation on the ε-graph of the sample.

    There are two classes. The label −1 marks an unlabelled point, which counts in the density only. Each point is
    its own neighbour, and equal points share one value. A new point gets the value of the nearest fitted one.

    Parameters
    ----------
    epsilon : the radius of the graph, in the data's units.
    kernel : η, a function of an array of distances in units of ε. The default is the indicator of [0, 1].
    cutoff : the distance in units of ε beyond which η counts as zero. Without it, a given kernel joins all pairs.

    Attributes
    ----------
    classes_ : the two labels.
    transduction_ : the minimiser's label for each row.
    objective_ : the minimum, with the expectation taken over the labelled rows.
    """

    def __init__(self, epsilon: float = 0.1, kernel: Kernel | None = None, cutoff: float | None = None) -> None:
        self.epsilon = epsilon
        self.kernel = kernel
        self.cutoff = cutoff

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        epsilon = checked_number(self.epsilon, "epsilon")
        rows, targets = validate_data(self, X, y, dtype=[np.float64, np.float32])
        self.classes_, labels = _encoded(targets)
        points, nodes = np.unique(rows, axis=0, return_inverse=True)
        adversary = RandomAdversary.build(kernel_weights(points, epsilon, self.kernel, self.cutoff), nodes, labels)
        u = minimum_cut(adversary.arcs, adversary.masses[1], adversary.masses[0]).astype(float)
        self._centre = points.mean(axis=0, dtype=float)  # distances in high dimension lose digits far from the origin
        centred = points - self._centre
        free = _indifferent(adversary, u)
        if free.any():
            u[free] = KNeighborsClassifier(1).fit(centred[~free], u[~free]).predict(centred[free])
        self._nearest = KNeighborsClassifier(1).fit(centred, u.astype(int))
        self.transduction_ = self.classes_[u.astype(int)[nodes]]
        self.objective_ = adversary.risk(u) + adversary.gain(u)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self._nearest.predict(validate_data(self, X, reset=False) - self._centre)]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the labelled rows."""
        predicted, targets = self.predict(X), column_or_1d(y)
        known = ~_marked_unlabelled(targets) | _marked_unlabelled(self.classes_).any()
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(targets[known].tolist(), predicted[known].tolist(), sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _marked_unlabelled(targets: np.ndarray) -> Mask:
    """Among words, the mark is often text itself."""
    return (targets == UNLABELLED) | (targets == str(UNLABELLED))


def _encoded(targets: np.ndarray) -> tuple[np.ndarray, Ints]:
    """The two classes, and 0, 1 or UNLABELLED for each row."""
    if None in targets.tolist():
        raise InputError(f"y is None in row {targets.tolist().index(None)}; mark an unlabelled row with −1")
    known = ~_marked_unlabelled(targets)
    if known.any() and not known.all() and (targets[known] == 1).all():
        warnings.warn("y holds only −1 and 1, so −1 is read as a class and not as unlabelled", stacklevel=3)
        known[:] = True
    if not known.any():
        raise InputError("every row is unlabelled (−1); two classes are needed")
    check_classification_targets(targets[known].tolist())
    classes, index = np.unique(targets[known], return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; two are needed, and −1 means unlabelled")
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported. y has {len(classes)} classes")
    labels = np.full(len(targets), UNLABELLED)
    labels[known] = index
    return classes, labels


def _indifferent(adversary: RandomAdversary, u: Floats) -> Mask:
    """Unlabelled nodes whose value does not change the objective. No arc joins two, so all can change at once."""
    return (adversary.masses.sum(axis=0) == 0) & np.isclose(u @ adversary.arcs, adversary.arcs @ (1 - u), 1e-13, 0)
