from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.special import factorial
from shapes import dense_points, level_set

from flows.geometry.boundary import length
from flows.geometry.curving import centred, faired, projected
from flows.geometry.element import gauss_rule
from flows.geometry.grid import Grid, regions
from flows.geometry.locator import encloses, nearest, self_intersections, short_of_reach, signed_distance
from flows.geometry.remesh import euler_characteristic, graded, remeshed
from flows.geometry.roots import crossings
from flows.geometry.roughness import qualities
from flows.geometry.surgery import cut_and_capped, recontoured, simplifications


def ball(radius, centre=0.0):
    return lambda x: radius - length(x - centre)


def exact_sphere(dimension, size):
    rough = level_set(ball(1), dimension)
    mesh = centred(faired(remeshed(rough, np.full(len(rough.points), size))))
    return mesh.moved(mesh.points / length(mesh.points)[:, None])


@pytest.mark.parametrize("powers", [(5, 0), (2, 3), (1, 1)])
def test_the_triangle_rule_is_exact_to_its_degree(powers):
    points, weights = gauss_rule(2, 3)
    assert weights @ (points**powers).prod(axis=1) == pytest.approx(
        factorial(powers).prod() / factorial(sum(powers) + 2)
    )


@given(st.sampled_from([2, 3]), st.integers(0, 10**6))
def test_bisection_leaves_no_hanging_node_and_keeps_the_volume(dimension, seed):
    rng = np.random.default_rng(seed)
    grid = Grid.coarse(np.tile([0.0, 1.0], (dimension, 1)), 2)
    for _ in range(7):
        grid = grid.bisected(rng.random(len(grid.cells)) < 0.15)[0]
    corners = grid.points[grid.cells]
    assert np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() == pytest.approx(factorial(dimension))
    facets = np.sort(np.concatenate([np.delete(grid.cells, i, axis=1) for i in range(dimension + 1)]), axis=1)
    facets, counts = np.unique(facets, axis=0, return_counts=True)
    assert np.isin(grid.points[facets[counts == 1]].mean(axis=1), [0, 1]).any(axis=1).all()


def test_regions_are_the_connected_parts_of_each_label():
    grid = Grid.coarse(np.tile([-2.0, 2.0], (2, 1)), 40)
    rings = np.floor(length(grid.points).clip(max=1.9) / 0.5)
    found = regions(grid.cells, rings % 2 == 0)
    assert len(np.unique(found)) == len(np.unique(np.column_stack([found, rings]), axis=0)) == 4


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_contour_through_grid_nodes_is_closed_and_faces_outwards(dimension):
    cube = level_set(lambda x: 1 - np.abs(x).max(axis=1), dimension, cells=8)
    assert len(cube.rim) == 0 and cube.component_count == 1
    assert ((cube.normals * cube.points).sum(axis=1) > 0).all()


def test_remeshing_keeps_the_genus_and_gives_good_cells():
    rough = level_set(lambda x: 0.4 - np.hypot(np.hypot(x[:, 0], x[:, 1]) - 1, x[:, 2]), 3, cells=30)
    mesh = faired(remeshed(rough, np.full(len(rough.points), 0.2)))
    assert euler_characteristic(mesh) == 0 and qualities(mesh).min() > 0.5
    assert np.median(mesh.cell_sizes) == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("dimension", [2, 3])
def test_an_open_boundary_keeps_its_rim_on_the_walls(dimension):
    normal = np.array([0.6, 0.7, 0.4])[:dimension]
    rough = level_set(lambda x: x @ normal - 0.3, dimension, cells=7).quadratic()
    mesh = projected(remeshed(rough, np.full(len(rough.points), 0.3)), rough)
    assert mesh.on_walls[mesh.rim].any(axis=(2, 3)).all()
    points = np.random.default_rng(0).uniform(-2, 2, (500, dimension))
    clear = np.abs(points @ normal - 0.3) > 0.02
    assert (encloses(mesh, points) == (points @ normal > 0.3))[clear].all()


@pytest.mark.parametrize("dimension", [2, 3])
def test_signed_distance_to_a_sphere_converges_at_third_order_at_least(dimension):
    points = np.random.default_rng(1).normal(size=(2000, dimension))
    points *= (np.linspace(0.8, 1.2, 2000) / length(points))[:, None]
    errors = [np.abs(signed_distance(exact_sphere(dimension, h), points) - ball(1)(points)).max() for h in (0.4, 0.2)]
    assert errors[1] < 2e-4 and errors[0] / errors[1] > 6


@pytest.mark.parametrize("dimension", [2, 3])
def test_curvature_and_reach_of_a_sphere(dimension):
    sphere = exact_sphere(dimension, 0.2)
    assert sphere.mean_curvature == pytest.approx(dimension - 1, abs=0.02)
    assert short_of_reach(sphere, 1, 3.0).max() == 0
    assert short_of_reach(sphere, -1, 1.5) == pytest.approx(0.5, abs=0.01)


def test_subdividing_keeps_the_shape():
    sphere = exact_sphere(3, 0.5)
    assert nearest(sphere, dense_points(sphere.subdivided())).distances.max() < 1e-4


@pytest.mark.parametrize("dimension", [2, 3])
def test_overlapping_balls_are_found_and_joined(dimension):
    shift = np.eye(dimension)[0]
    apart = level_set(lambda x: np.maximum(ball(0.7, shift)(x), ball(0.7, -shift)(x)), dimension).quadratic()
    assert not len(self_intersections(apart))
    overlapping = apart.moved(apart.points - 0.45 * np.sign(apart.points[:, :1]) * shift)
    trouble, count = self_intersections(overlapping), len(apart.points)
    joined = recontoured(overlapping, np.full(count, 0.15), np.full(count, 0.03), trouble)
    assert joined.component_count == 1 and not len(self_intersections(joined))
    assert encloses(joined, np.outer([0, 1.1, 1.4], shift)).tolist() == [True, True, False]


def test_cutting_a_torus_leaves_a_sphere():
    rough = level_set(lambda x: 0.4 - np.hypot(np.hypot(x[:, 0], x[:, 1]) - 1, x[:, 2]), 3, cells=30)
    torus = faired(remeshed(rough, np.full(len(rough.points), 0.2)))
    cut = cut_and_capped(torus, np.flatnonzero((np.abs(torus.points[:, 1]) < 0.15) & (torus.points[:, 0] > 0)))
    assert euler_characteristic(cut) == 2 and len(cut.rim) == 0
    assert encloses(cut, np.array([[1.0, 0, 0], [-1.0, 0, 0]])).tolist() == [False, True]


def test_only_an_innermost_or_outermost_component_can_be_left_out():
    rings = level_set(lambda x: np.cos(length(x).clip(max=1.9) * np.pi / 0.6), 2, cells=60)
    probes = np.outer([0.0, 0.6, 1.2, 1.8], [1, 0.01])
    assert rings.component_count == 3
    found = {tuple(encloses(option, probes).tolist()) for option in simplifications(rings)}
    assert found == {(False, False, True, False), (True, False, True, True)}


@pytest.mark.parametrize("dimension", [2, 3])
def test_coarsening_undoes_subdividing_and_nothing_else(dimension):
    coarse = exact_sphere(dimension, 0.4)
    again = coarse.subdivided().coarsened()
    assert np.array_equal(again.cells, coarse.cells) and np.array_equal(again.points, coarse.points)
    shuffled = replace(coarse.subdivided(), cells=coarse.subdivided().cells[::-1])
    assert shuffled.coarsened() is shuffled


@given(st.integers(2, 3), st.integers(0, 1000))
def test_graded_sizes_are_shortest_paths(dimension, seed):
    mesh = level_set(ball(1), dimension, cells=5)
    sizes = np.exp(np.random.default_rng(seed).normal(-1, 1.5, len(mesh.points)))
    first, second = mesh.cells.ravel(), np.roll(mesh.cells, 1, axis=1).ravel()
    costs = np.zeros((len(sizes),) * 2)
    costs[first, second] = 0.3 * length(mesh.points[first] - mesh.points[second])
    assert graded(mesh, sizes, 0.3) == pytest.approx((shortest_path(costs, directed=False) + sizes).min(axis=1))


@pytest.mark.parametrize("profile", [np.sinh, np.sign, lambda t: t**5])
def test_crossings_are_found_on_slopes_jumps_and_flats(profile):
    starts, ends = np.random.default_rng(0).uniform(0, 3, (2, 200, 1)) * [[[-1]], [[1]]] + 0.3
    assert crossings(lambda x: profile(x[:, 0] - 0.3), starts, ends, 1e-10) == pytest.approx(0.3, abs=1e-9)


def test_a_hole_at_a_wall_is_capped_with_its_rim_on_the_wall():
    dome = level_set(ball(1, np.array([0, 0, -2.0])), 3)
    dome = centred(faired(remeshed(dome, np.full(len(dome.points), 0.2))))
    capped = cut_and_capped(dome, dome.rim[:1, 0])
    assert euler_characteristic(capped) == 1 and (capped.points[capped.rim][..., 2] == -2).all()
    assert len(capped.cells) != len(dome.cells) and not len(self_intersections(capped))
