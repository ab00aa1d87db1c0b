"""The exact boundary of a vote among the k nearest rows, from the faces of their Voronoi diagram of order k."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsClassifier

from flows.arrays import Floats, Ints
from flows.auditing.bisectors import MOST_CORNERS, Sites, face_corners
from flows.auditing.view import View
from flows.auditing.wrapping import NotExactError, as_fitted, is_stock
from flows.geometry.boundary import Boundary, dot, unit

# In working coordinates, rows or corners that are nearer than this differ only by rounding.
WELD = 1e-9
MINKOWSKI = ("euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "minkowski")


def is_vote_of_neighbours(estimator: Any) -> bool:
    return isinstance(estimator, KNeighborsClassifier) and is_stock(estimator)


def neighbour_boundary(view: View) -> Boundary:
    (part,) = view.parts
    model, affine = part.estimator, view.affine_map(part)
    if affine is None:
        raise NotExactError("the neighbours' features are not affine in the data's")
    matrix, shift = affine
    k, rows = model.n_neighbors, model._fit_X
    rows = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=float)
    is_euclidean = model.effective_metric_ in MINKOWSKI[: 2 if rows.shape[1] > 1 else None]
    if not is_euclidean or model.effective_metric_params_.get("w") is not None:
        raise NotExactError("the neighbours' metric is not Euclidean")
    if k > 1 and model.weights not in ("uniform", None):
        raise NotExactError("the neighbours' votes are weighted")
    votes = (model._y == 1) != view.decision.is_swapped
    needed = _votes_needed(view, votes)
    size = np.linalg.norm(matrix, 2)
    offsets = (rows - shift) / size
    _, first, index = np.unique(np.round(offsets / WELD), axis=0, return_index=True, return_inverse=True)
    places, offsets, counts = rows[first], offsets[first], np.bincount(index)
    ayes = np.bincount(index, votes)
    if k == 1:  # of coincident rows, the model hears one
        ayes = counts * votes[model.kneighbors(as_fitted(model, places), return_distance=False)[:, 0]]
    if ((ayes > 0) & (ayes < counts)).any():
        raise NotExactError("rows of both classes coincide, so the vote depends on how ties are broken")
    # |xM + s − p|² = |xM|² − 2 x·M(p − s) + |p − s|², and the first term is common to all rows p.
    d = len(matrix)
    slopes = np.pad(-2 * offsets @ matrix.T / size, [(0, 0), (0, 3 - d)])
    sites = Sites(slopes, dot(offsets, offsets), counts, (ayes > 0).astype(np.int64))
    box = np.vstack([view.box, np.tile([0.0, 1.0], (3 - d, 1))])
    # Class 1 wins where its `needed`-th row is nearer than the (k + 1 − needed)-th of class 0.
    corners, keys, pairs = face_corners(sites, (k + 1 - needed, needed), box, d)
    if len(corners) > MOST_CORNERS:
        raise NotExactError(f"the neighbours' boundary has more than {MOST_CORNERS:,} corners")
    chosen = (corners[:, d:] == 0).all(axis=1)
    normals = (slopes[pairs[:, 1]] - slopes[pairs[:, 0]])[chosen, :d]
    points, cells = _meshed(corners[chosen, :d], keys[chosen], normals)
    return Boundary(points, cells, view.box, bool(view.labels(view.box[None, :, 1])[0])).compacted()


def _votes_needed(view: View, votes: np.ndarray) -> int:
    """The fewest votes with which class 1 wins. A wrapper may have moved that from the majority."""
    (part,) = view.parts
    model = part.estimator
    if not part.within:
        return (model.n_neighbors + 2 - view.decision.is_swapped) // 2
    nearest = model.kneighbors(as_fitted(model, view.features(part, view.survey)), return_distance=False)
    counts, wins = votes[nearest].sum(axis=1), view.survey_labels
    needed = int(counts[wins].min(initial=model.n_neighbors + 1))
    if counts[~wins].max(initial=-1) != needed - 1 or not 0 < needed <= model.n_neighbors:
        raise NotExactError("the label does not follow from a count of the neighbours' votes")
    return needed


def _meshed(corners: Floats, keys: Ints, normals: Floats) -> tuple[Floats, Ints]:
    """Points and oriented cells, from the corners of convex faces, each with its face's key and outward normal."""
    d = corners.shape[1]
    if len(corners) == 0:
        return corners, np.empty((0, d), dtype=np.int64)
    close = KDTree(corners).query_pairs(WELD, output_type="ndarray")
    nodes = connected_components(coo_array((np.ones(len(close)), close.T), shape=(len(corners),) * 2))[1]
    points = corners[np.unique(nodes, return_index=True)[1]]
    if d == 1:
        # Two changes of the label at one place are none.
        points = np.sort(points[np.bincount(nodes) % 2 == 1], axis=0)
        return points, np.arange(len(points))[:, None]
    faces = np.unique(keys, return_inverse=True)[1]
    distinct = np.unique(faces * len(points) + nodes, return_index=True)[1]
    faces, nodes, normals = faces[distinct], nodes[distinct].astype(np.int64), unit(normals[distinct])
    counts = np.bincount(faces)
    centres = np.column_stack([np.bincount(faces, column) / counts for column in points[nodes].T])
    spokes = points[nodes] - centres[faces]
    if d == 2:
        turns = normals[:, 0] * spokes[:, 1] - normals[:, 1] * spokes[:, 0]
    else:
        across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
        turns = np.arctan2(dot(spokes, np.cross(normals, across)), dot(spokes, across))
    nodes = nodes[np.lexsort((turns, faces))]
    first = (np.cumsum(counts) - counts)[faces]
    last = np.flatnonzero(np.arange(len(nodes)) - first >= d - 1)
    return points, nodes[np.column_stack([last - 1, last] if d == 2 else [first[last], last - 1, last])]
