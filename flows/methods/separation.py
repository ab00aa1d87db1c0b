"""How far apart two boundaries are where it matters."""

import numpy as np

from flows.arrays import Floats
from flows.domain import Domain
from flows.geometry.boundary import Boundary
from flows.geometry.locator import nearest


def distances_to(other: Boundary, points: Floats) -> Floats:
    return np.full(len(points), np.inf) if other.is_empty else nearest(other, points).distances


def promised_nodes(domain: Domain, boundary: Boundary) -> Floats:
    """The nodes at which the tolerance is promised."""
    return boundary.points[domain.classes.log_rho(boundary.points) >= domain.around(boundary.points).log_promised]


def hausdorff(domain: Domain, first: Boundary, second: Boundary) -> float:
    """Between the nodes of each where the tolerance is promised, and the whole of the other."""
    if first.is_empty and second.is_empty:
        return 0.0 if first.corner_inside == second.corner_inside else np.inf
    pairs = ((first, second), (second, first))
    return float(max(distances_to(other, promised_nodes(domain, own)).max(initial=0) for own, other in pairs))


def alike(domain: Domain, first: Boundary, second: Boundary, cells: float) -> bool:
    """Whether each lies within so many of its own cell sizes of the other, where the tolerance is promised."""
    if first.is_empty and second.is_empty:
        return first.corner_inside == second.corner_inside
    for own, other in ((first, second), (second, first)):
        centres = own.points[own.corners].mean(axis=1)
        chosen = domain.classes.log_rho(centres) >= domain.around(own.points).log_promised
        if chosen.any():
            sizes = own.node_means(own.cell_sizes)[own.corners].max(axis=1)
            if (distances_to(other.quadratic(), centres[chosen]) > cells * sizes[chosen]).any():
                return False
    return True
