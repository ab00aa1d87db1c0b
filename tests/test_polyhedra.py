"""Flows from sharp-edged and rough start meshes, against curves and closed forms."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from shapes import dense_points, enclosed_volume

import flows
from flows.geometry.boundary import length, unique_edges
from flows.geometry.element import EDGES
from flows.geometry.locator import nearest
from flows.geometry.orientation import oriented_outwards
from flows.geometry.splitting import split_where_long


def hull_of(points):
    hull = ConvexHull(points)
    box = np.column_stack([points.min(axis=0), points.max(axis=0)]) + np.ptp(points, axis=0).max() * np.array([-1, 1])
    return oriented_outwards(flows.Boundary(points, hull.simplices.astype(np.int64), box, False).compacted())


def brick(*half_sides):
    return np.array(list(product(*((-side, side) for side in half_sides))), dtype=float)


def flow_of(points, times):
    result = flows.solve(flows.Case(None, times, start=hull_of(points)))
    assert {row.status for row in result.solutions} == {"ok"}
    return result


def heights_over_hull(hull_points, points):
    planes = ConvexHull(hull_points).equations
    return np.concatenate(
        [(part @ planes[:, :-1].T + planes[:, -1]).max(axis=1) for part in np.array_split(points, 20)]
    )


def test_a_brick_in_general_position_stays_convex_and_follows_its_cross_section():
    turn = Rotation.from_rotvec([0.3, -0.5, 0.7]).as_matrix()
    corners = brick(0.7, 0.5, 1.4) @ turn.T + [3, -1, 2]
    result = flow_of(corners, [0.06])
    surface = result.solutions[1].boundary
    assert surface.component_count == 1 and not result.events
    assert heights_over_hull(corners, dense_points(surface)).max() <= result.tolerance
    assert heights_over_hull(surface.points, surface.points).min() >= -result.tolerance
    # The ends are not yet felt in the middle, where the flow is that of a rectangle.
    section = flow_of(brick(0.7, 0.5), [0.06]).solutions[1].boundary
    middle = np.pad(section.points, [(0, 0), (0, 1)]) @ turn.T + [3, -1, 2]
    assert nearest(surface, middle).distances.max() <= result.tolerance / 2


@pytest.mark.parametrize("seed", range(4))
def test_a_convex_polygon_stays_convex_and_loses_area_at_the_rate_two_pi(seed):
    corners = np.random.default_rng(seed).normal(size=(3 + 2 * seed, 2))
    area = ConvexHull(corners).volume
    result = flow_of(corners, area / (2 * np.pi) * np.array([1e-4, 0.1, 0.8]))
    for row in result.solutions[1:]:
        points = dense_points(row.boundary)
        assert heights_over_hull(corners, points).max() <= result.tolerance
        assert heights_over_hull(points, points).min() >= -result.tolerance
        assert area - enclosed_volume(row.boundary) == pytest.approx(2 * np.pi * row.epsilon, abs=result.tolerance)


def test_a_rough_scan_of_a_sphere_shrinks_like_the_sphere():
    random = np.random.default_rng(3)
    directions = random.normal(size=(1500, 3))
    smooth = hull_of(directions / length(directions)[:, None])
    scan = smooth.moved(smooth.points * random.normal(1, 0.004, (len(smooth.points), 1)))
    result = flows.solve(flows.Case(None, [0.1], start=scan))
    row, radius = result.solutions[1], np.cbrt(enclosed_volume(scan.quadratic()) * 3 / (4 * np.pi))
    assert row.status == "ok" and not result.events
    assert length(dense_points(row.boundary)) == pytest.approx(np.sqrt(radius**2 - 0.4), abs=result.tolerance / 2)


def test_a_scan_with_thin_ears_runs_to_extinction(shared_file):
    result = flows.solve(flows.load_case(shared_file("inputs/cases/rough_ears.toml")))
    assert [(row.status, row.components) for row in result.solutions] == [("ok", 1), ("ok", 1), ("ok", 0)]
    assert [event.kind for event in result.events] == ["a component vanishes"]


@pytest.mark.parametrize("seed", range(3))
def test_splitting_long_edges_keeps_the_shape_closed(seed):
    corners = np.random.default_rng(seed).normal(size=(12, 3)) * [1, 0.3, 0.05]
    split = hull_of(corners)
    while (finer := split_where_long(split, np.full(len(split.points), 0.2))) is not split:
        split = finer
    edges, index = unique_edges(split.cells[:, EDGES[2]])
    assert (np.bincount(index.ravel()) == 2).all() and length(np.subtract(*split.points[edges.T])).max() <= 0.2
    assert enclosed_volume(split.quadratic()) == pytest.approx(ConvexHull(corners).volume, rel=1e-12)
