"""The exact boundary of a decision tree, or of an ensemble: its label is constant between the thresholds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flows.arrays import Floats, Mask
from flows.auditing.tracing import MOST_FACETS
from flows.geometry.boundary import Boundary

MOST_BLOCKS = 5_000_000


def thresholds(model: Any, dimension: int) -> list[Floats] | None:
    """Where the trees of a scikit-learn model split each feature; None for any other classifier."""
    members = getattr(model, "estimators_", [model])  # gradient boosting keeps them in a matrix
    trees: list[Any] = [getattr(member, "tree_", None) for member in getattr(members, "flat", members)]
    # Bagging numbers the features anew for each tree.
    if not trees or any(tree is None for tree in trees) or hasattr(model, "estimators_features_"):
        return None
    return [np.unique(np.concatenate([t.threshold[t.feature == axis] for t in trees])) for axis in range(dimension)]


def block_boundary(
    labels: Callable[[Floats], Mask], cuts: list[Floats], box: Floats, probes: Floats
) -> Boundary | None:
    """The faces between blocks of different labels. None if they are too many, or at odds with the probes."""
    d = len(box)
    axes = [np.r_[low, cut[(cut > low) & (cut < high)], high] for cut, (low, high) in zip(cuts, box, strict=True)]
    shape = np.array([len(axis) for axis in axes])
    if np.prod(shape - 1.0) > MOST_BLOCKS:
        return None
    centres = np.stack(np.meshgrid(*((axis[1:] + axis[:-1]) / 2 for axis in axes), indexing="ij"), axis=-1)
    inside = labels(centres.reshape(-1, d)).reshape(shape - 1)
    blocks = tuple(np.searchsorted(axis[1:-1], column) for axis, column in zip(axes, probes.T, strict=True))
    if np.mean(inside[blocks] != labels(probes)) > 1e-3:
        return None
    steps, faces = [int(shape[axis + 1 :].prod()) for axis in range(d)], []
    for axis in range(d):
        below = np.nonzero(np.diff(inside, axis=axis))
        u, v = steps[(axis + 1) % d], steps[(axis + 2) % d]
        # These have the normal +axis, and are turned over where A lies above them.
        pattern = np.array([[0, u, u + v], [0, u + v, v]] if d == 3 else [[0, u] if axis == 0 else [u, 0]])
        cells = (np.ravel_multi_index(below, shape) + steps[axis])[:, None, None] + pattern
        faces.append(np.where(inside[below][:, None, None], cells, cells[:, :, ::-1]).reshape(-1, d))
    if sum(map(len, faces)) > 2 * MOST_FACETS:
        return None
    nodes, cells = np.unique(np.concatenate(faces), return_inverse=True)
    points = np.column_stack([axis[index] for axis, index in zip(axes, np.unravel_index(nodes, shape), strict=True)])
    return Boundary(points, cells.reshape(-1, d), box, bool(inside.flat[-1]))
