"""How far apart two boundaries are where it matters."""

import numpy as np

from flows.arrays import Floats, Mask
from flows.domain import Domain
from flows.geometry.boundary import Boundary
from flows.geometry.locator import nearest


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
    """Whether two boundaries stay within a cell of `known` of each other, where the tolerance is promised."""
    if rough.is_empty and known.is_empty:
        return rough.corner_inside == known.corner_inside
    if rough.is_empty or known.is_empty:
        return False
    rough, known = rough.quadratic(), known.quadratic()
    allowed = known.node_means(known.cell_sizes)
    feet = nearest(known, promised_nodes(domain, rough))
    chosen = _promised(domain, known)
    return bool(
        (feet.distances <= allowed[feet.nodes].max(axis=1)).all()
        and np.isfinite(nearest(rough, known.points[chosen], within=allowed[chosen]).distances).all()
    )
