"""A Bayes boundary that meets a jump of the densities. It can have corners, so in the plane it becomes a polygon."""

from dataclasses import replace

import numpy as np

from flows.arrays import Floats, Mask
from flows.bayes import bayes_level
from flows.densities.classes import LOG_ZERO
from flows.densities.shore import is_void
from flows.domain import Domain
from flows.geometry.boundary import Boundary, length, unit
from flows.geometry.element import gauss_rule
from flows.methods.answer import Answer
from flows.methods.meshing import MOST_CELLS
from flows.methods.trouble import is_sound
from flows.results import OK

MOST_HALVINGS = 30


def misfits(domain: Domain, boundary: Boundary, margin: float) -> Mask:
    """The quadratic cells that have the wrong label `margin` beside them, or run along the edge of the support."""
    d, classes = boundary.dimension, domain.classes
    local = gauss_rule(d - 1, 16 if d == 2 else 4)[0]
    points = boundary.interpolate(boundary.points, local).reshape(-1, d)
    shift = margin * unit(boundary.area_vectors(local)).reshape(-1, d)
    sides = np.clip(np.concatenate([points - shift, points + shift]), *domain.box.T)
    log_rho, labels = classes.log_rho(sides).reshape(2, -1), (bayes_level(classes)(sides) > 0).reshape(2, -1)
    matters = log_rho >= domain.log_promised
    wrong = (matters & (labels != [[True], [False]])).any(axis=0).reshape(-1, len(local))
    on_edge = (matters & (log_rho[::-1] < LOG_ZERO / 2)).any(axis=0).reshape(-1, len(local))
    # A cell that only crosses the edge can have a point or two on it by chance.
    along = (on_edge.sum(axis=1) - (d - 1)) / len(local) * boundary.cell_sizes
    return wrong.any(axis=1) | (along > 10 * margin)


def polygon(domain: Domain, contour: Boundary, tolerance: float) -> Answer | None:
    """Halve the sides of a linear contour until the labels beside them are right. None if that fails."""
    margin = tolerance / 4
    directions = unit(np.where(contour.on_walls.any(axis=2), 0, contour.normals))
    curve = contour.moved(_onto_boundary(domain, contour.points, directions, contour.node_means(contour.cell_sizes)))
    for _ in range(MOST_HALVINGS):
        void = is_void(domain.classes, curve.points)[curve.cells]
        leaves = (void[:, 0] != void[:, 1]) & (curve.cell_sizes > margin)
        marked = misfits(domain, curve.quadratic(), margin) | leaves
        if not marked.any():
            return Answer(curve.quadratic(), OK, 2 * margin) if is_sound(curve.quadratic()) else None
        if len(curve.cells) > MOST_CELLS[2]:
            break
        first, second = curve.cells[marked].T
        sides, new = curve.points[second] - curve.points[first], len(curve.points) + np.arange(len(first))
        middles = _onto_boundary(domain, curve.points[first] + sides / 2, unit(sides[:, ::-1] * [1, -1]), length(sides))
        cells = np.concatenate([curve.cells[~marked], np.column_stack([first, new]), np.column_stack([new, second])])
        curve = replace(curve, points=np.concatenate([curve.points, middles]), cells=cells)
    return None


def _onto_boundary(domain: Domain, points: Floats, outward: Floats, reach: Floats) -> Floats:
    """Move points with mass to where the label changes, or else well into the void; others stay."""

    def state(places: Floats) -> Floats:
        """1 in the Bayes set, −1 outside it, and 0 where there is no mass."""
        places = np.clip(places, *domain.box.T)
        solid = ~is_void(domain.classes, places)
        return np.where(bayes_level(domain.classes)(places) > 0, 1.0, -1.0) * solid

    own = state(points)
    steps = (own * reach)[:, None] * outward
    near, far = np.zeros(len(points)), np.zeros(len(points))
    for share in 2.0 ** np.arange(1, -9, -1):
        far[state(points + share * steps) != own] = share
    beyond = far.copy()
    for _ in range(30):
        middle = (near + far) / 2
        same = state(points + middle[:, None] * steps) == own
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    far = np.where(state(points + far[:, None] * steps) == 0, 1.5 * beyond, far)
    return np.clip(points + far[:, None] * steps, *domain.box.T)
