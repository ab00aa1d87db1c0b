"""How far apart two boundaries are where it matters."""

from functools import lru_cache

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.densities.classes import Classes
from flows.domain import LOG_DECLINE, SIGNIFICANT_SHARE, Domain
from flows.geometry.boundary import Boundary, dot
from flows.geometry.extremes import largest
from flows.geometry.locator import Feet, nearest

LEVEL_ACCURACY = 1e-5


def distances_to(other: Boundary, points: Floats) -> Floats:
    return np.full(len(points), np.inf) if other.is_empty else nearest(other, points).distances


def _promised(domain: Domain, boundary: Boundary) -> Mask:
    return domain.classes.log_rho(boundary.points) >= domain.around(boundary.points).log_promised


def promised_nodes(domain: Domain, boundary: Boundary) -> Floats:
    """The nodes at which the tolerance is promised."""
    return boundary.points[_promised(domain, boundary)]


def hausdorff(domain: Domain, first: Boundary, second: Boundary, accuracy: float) -> float:
    """Between the part of each where the tolerance is promised, and the whole of the other."""
    if first.is_empty and second.is_empty:
        return 0.0 if first.corner_inside == second.corner_inside else np.inf
    return max(_farthest(domain, first, second, accuracy), _farthest(domain, second, first, accuracy), 0.0)


def _farthest(domain: Domain, own: Boundary, other: Boundary, accuracy: float) -> float:
    if own.is_empty:
        return 0.0
    own = own.quadratic()
    level = promised_level(domain.classes, own, least_peak=domain.log_peak - LOG_DECLINE)
    return largest(own, lambda x: (distances_to(other, x), domain.classes.log_rho(x) >= level), accuracy)


def promised_level(classes: Classes, boundary: Boundary, least_peak: float = -np.inf) -> float:
    """The log ρ down to which the tolerance is promised. Distances are often largest there, so it must be sharp."""
    peak = largest(boundary, lambda x: (classes.log_rho(x), np.ones(len(x), dtype=bool)), LEVEL_ACCURACY)
    return max(peak, least_peak) + float(np.log(SIGNIFICANT_SHARE))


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
