"""How far apart two boundaries are where it matters."""

from functools import lru_cache

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.domain import Domain
from flows.geometry.boundary import Boundary, dot
from flows.geometry.locator import Feet, nearest


def distances_to(other: Boundary, points: Floats) -> Floats:
    return np.full(len(points), np.inf) if other.is_empty else nearest(other, points).distances


def _promised(domain: Domain, boundary: Boundary) -> Mask:
    return domain.classes.log_rho(boundary.points) >= domain.around(boundary.points).log_promised


def promised_nodes(domain: Domain, boundary: Boundary) -> Floats:
    """The nodes at which the tolerance is promised."""
    return boundary.points[_promised(domain, boundary)]


def hausdorff(domain: Domain, first: Boundary, second: Boundary) -> float:
    """Between the nodes of each where the tolerance is promised, and the whole of the other."""
    if first.is_empty and second.is_empty:
        return 0.0 if first.corner_inside == second.corner_inside else np.inf
    pairs = ((first, second), (second, first))
    return float(max(distances_to(other, promised_nodes(domain, own)).max(initial=0) for own, other in pairs))


def alike(domain: Domain, rough: Boundary, known: Boundary) -> bool:
    """Whether two boundaries stay within a cell of `known` of each other, wherever that is felt."""
    if rough.is_empty and known.is_empty:
        return rough.corner_inside == known.corner_inside
    if rough.is_empty or known.is_empty:
        return False
    rough, known = _quadratic(rough), known.quadratic()
    allowed = np.maximum(known.node_means(known.cell_sizes), np.median(rough.cell_sizes))
    chosen = _felt_corners(domain, rough)
    feet = nearest(known, rough.points[chosen])
    if (feet.distances > allowed[feet.nodes].max(axis=1)).any() or _face_apart(domain, rough, chosen, feet):
        return False
    chosen = _felt_corners(domain, known)
    feet = nearest(rough, known.points[chosen], within=allowed[chosen])
    return bool(np.isfinite(feet.distances).all()) and not _face_apart(domain, known, chosen, feet)


@lru_cache(1)
def _quadratic(rough: Boundary) -> Boundary:
    """One contour is compared with several solutions, and its normals and tree are most of the cost."""
    return rough.quadratic()


def _face_apart(domain: Domain, own: Boundary, nodes: Ints, feet: Feet) -> bool:
    """A neck and the caps that replace it can be within a cell of each other, but they face other ways."""
    askew = nodes[dot(own.normals[nodes], feet.normals) < 0.4]
    return bool((domain.classes.log_rho(own.points[askew]) >= domain.log_significant).any())


def is_felt(domain: Domain, points: Floats) -> Mask:
    """Where another course of a boundary counts as another shape. It is so at the densest point in any case."""
    log_rho = domain.classes.log_rho(points)
    return log_rho >= min(log_rho.max(), domain.log_significant) - 0.7 * domain.felt_depth


def _felt_corners(domain: Domain, boundary: Boundary) -> Ints:
    corners = np.flatnonzero(np.bincount(boundary.corners.ravel()))
    return corners[is_felt(domain, boundary.points[corners])]
