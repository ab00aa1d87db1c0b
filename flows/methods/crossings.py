"""Where the Bayes boundary crosses itself. Its mesh is embedded, so it has already joined the sheets one way."""

from itertools import product

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from flows.arrays import Floats
from flows.densities.classes import Sample
from flows.domain import Domain
from flows.geometry.boundary import Boundary, length, unit
from flows.geometry.repair import linked_groups
from flows.methods.separation import promised_nodes

OPENING = "a crossing opens"
SIGHT = 10  # in tolerances; the mesh rounds a corner over about half of this
HOLLOW = 0.8  # with a critical point in sight, the slope is below this share of its mean on the two sides
FLAT = 0.1  # at a critical point, the slope is below this share of the slopes one tolerance away


def self_crossings(domain: Domain, bayes: Boundary, tolerance: float) -> list[Floats]:
    """A place on each promised crossing: a critical point of log(f₁/f₀) within the tolerance of its zeros."""
    sight, nodes = SIGHT * tolerance, promised_nodes(domain, bayes)
    slopes = _sample(domain, nodes).grad_log_ratio
    ahead, behind = (length(_sample(domain, nodes + side * sight * unit(slopes)).grad_log_ratio) for side in (1, -1))
    nodes = nodes[length(slopes) <= HOLLOW * (ahead + behind) / 2]
    if not len(nodes):
        return []
    # In 3D the sheets cross along a curve, whose densest place stands for it.
    nodes = nodes[np.argsort(-domain.classes.log_rho(nodes))]
    groups = linked_groups(len(nodes), *KDTree(nodes).query_pairs(3 * sight, output_type="ndarray").T)
    places = (_critical_point(domain, node, sight) for node in nodes[np.unique(groups, return_index=True)[1]])
    return [place for place in places if _is_crossing(domain, place, tolerance)]


def _sample(domain: Domain, points: Floats) -> Sample:
    return domain.classes.sample(np.clip(points, *domain.box.T))


def _critical_point(domain: Domain, near: Floats, sight: float) -> Floats:
    def slope(shift: Floats) -> Floats:
        return _sample(domain, near + sight * shift[None]).grad_log_ratio[0] / sight

    return near + sight * least_squares(slope, np.zeros(len(near)), bounds=(-2, 2)).x


def _is_crossing(domain: Domain, place: Floats, tolerance: float) -> bool:
    # The first offset is 0.
    at = _sample(domain, place + tolerance * unit(np.array(list(product((0, 1, -1), repeat=len(place))))))
    slopes = length(at.grad_log_ratio)
    return bool(slopes[0] < FLAT * slopes.max() and at.log_ratio[1:].min() < 0 < at.log_ratio[1:].max())
