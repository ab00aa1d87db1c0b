"""Where the Bayes boundary crosses itself. Its mesh is embedded, so it has already joined the sheets one way."""

from itertools import product

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.domain import Domain
from flows.geometry.boundary import Boundary, dot, length, unit
from flows.geometry.repair import linked_groups
from flows.methods.separation import promised_nodes

OPENING = "a crossing opens"
SIGHT = 10  # in tolerances; the mesh rounds a corner over about half of this
FLAT = 0.1  # at a critical point, the slope is below this share of the slopes one tolerance away


def self_crossings(domain: Domain, bayes: Boundary, tolerance: float) -> list[Floats]:
    """A place on each promised crossing: a critical point of log(f₁/f₀) within the tolerance of its zeros."""
    classes, sight = domain.classes, SIGHT * tolerance
    nodes = promised_nodes(domain, bayes)
    step = sight * unit(classes.sample(nodes).grad_log_ratio)
    ahead, behind = (classes.sample(nodes + side * step).grad_log_ratio for side in (1, -1))
    nodes = nodes[dot(ahead, behind) <= 0]
    if not len(nodes):
        return []
    # In 3D the sheets cross along a curve, whose densest place stands for it.
    nodes = nodes[np.argsort(-classes.log_rho(nodes))]
    groups = linked_groups(len(nodes), *KDTree(nodes).query_pairs(3 * sight, output_type="ndarray").T)
    places = (_critical_point(classes, node, sight) for node in nodes[np.unique(groups, return_index=True)[1]])
    return [place for place in places if _is_crossing(classes, place, tolerance)]


def _critical_point(classes: Classes, near: Floats, sight: float) -> Floats:
    def slope(shift: Floats) -> Floats:
        return classes.sample(near + sight * shift[None]).grad_log_ratio[0] / sight

    return near + sight * least_squares(slope, np.zeros(len(near)), bounds=(-2, 2)).x


def _is_crossing(classes: Classes, place: Floats, tolerance: float) -> bool:
    # The first offset is 0.
    at = classes.sample(place + tolerance * unit(np.array(list(product((0, 1, -1), repeat=len(place))))))
    slopes = length(at.grad_log_ratio)
    return bool(slopes[0] < FLAT * slopes.max() and at.log_ratio[1:].min() < 0 < at.log_ratio[1:].max())
