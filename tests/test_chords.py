"""The pieces of lines near flat facets, against distances and winding numbers taken point by point."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from flows.band.chords import band_chords
from flows.band.facets import Facets
from flows.geometry.boundary import Boundary, area_vectors
from flows.geometry.locator import nearest, windings


def starlike(directions, radii):
    d = directions.shape[1]
    cells = ConvexHull(directions).simplices.astype(np.int64)
    cells = np.where(np.linalg.det(directions[cells])[:, None] > 0, cells, cells[:, ::-1])
    return Boundary(directions * radii[:, None], cells, np.array([[-9.0, 9.0]] * d), False)


def pieces_of(mesh, lines, epsilon):
    corners = mesh.points[mesh.cells]
    steps = -np.sign(area_vectors(corners[:, 1:] - corners[:, :1])[:, :1]) * [1, 0]
    return band_chords(Facets.of(corners, steps), lines, epsilon)


@pytest.mark.parametrize("epsilon", [0.0, 0.03, 0.3, 1.5])
@pytest.mark.parametrize("roughness", [0, 0.2])
@pytest.mark.parametrize("d", [2, 3])
def test_pieces_hold_the_points_within_reach_and_know_their_side(d, roughness, epsilon):
    random = np.random.default_rng(d)
    directions = random.normal(size=(400, d))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    mesh = starlike(directions, 1 + 0.3 * np.sin(4 * directions[:, 1]) + roughness * random.random(400))
    lines = random.uniform(-1.5 - epsilon, 1.5 + epsilon, (150, 2)) * [1, d - 2]
    line, x = np.arange(150).repeat(60), random.uniform(-1.5 - epsilon, 1.5 + epsilon, 9000)
    points = np.column_stack([x, lines[line]])[:, :d]
    owner, low, high, sums, _ = pieces_of(mesh, lines, epsilon).T
    held, piece = np.nonzero((line[:, None] == owner) & (low < x[:, None]) & (x[:, None] < high))
    distances = nearest(mesh.quadratic(), points).distances
    assert len(held) > 20 and np.array_equal(held, np.flatnonzero(distances < (epsilon or np.inf)))
    assert np.array_equal(sums[piece], windings(mesh, points[held]))


def test_a_line_through_an_edge_or_a_corner_crosses_once():
    octahedron = starlike(np.vstack([np.eye(3), -np.eye(3)]), np.ones(6))
    pieces = pieces_of(octahedron, np.array([[0, 0], [0.5, 0], [0, -0.25]]), 0.0)
    assert pieces[pieces[:, 3] != 0, :4].tolist() == [[0, -1, 1, 1], [1, -0.5, 0.5, 1], [2, -0.75, 0.75, 1]]
