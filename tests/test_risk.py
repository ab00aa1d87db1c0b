from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.stats import chi, ncx2, norm, qmc

from flows import Boundary, Classes, Formula, GaussianMixture, risk
from flows.band.rays import swept_mass
from flows.band.scan import scanned_mass
from flows.geometry.boundary import unit
from flows.geometry.contour import crossed_edges
from flows.geometry.grid import Grid
from flows.geometry.locator import signed_distance
from flows.geometry.orientation import REVERSED, oriented_outwards

ACCURACY = {2: 1e-7, 3: 3e-6}
WEIGHTS = (0.4, 0.6)


def cube(d, half):
    return np.tile([-half, half], (d, 1)).astype(float)


def gaussians(d, means=(0.0, 0.0), deviations=(2.0, 1.0)):
    terms = zip(means, deviations, strict=True)
    return Classes(WEIGHTS, tuple(GaussianMixture([1], [np.zeros(d) + m], [s**2 * np.eye(d)]) for m, s in terms))


def uniform(d, half):
    return Classes(WEIGHTS, (Formula("1", cube(d, half)),) * 2)


def loss(classes, boundary, epsilon):
    return risk.attack_loss(classes, boundary, epsilon, ACCURACY[boundary.dimension])


def adversarial_risk(classes, boundary, epsilon):
    return risk.risk(classes, boundary, ACCURACY[boundary.dimension]) + loss(classes, boundary, epsilon)


def complement(boundary):
    cells = boundary.cells[:, REVERSED[boundary.cells.shape[1], boundary.dimension]]
    return replace(boundary, cells=cells, corner_inside=not boundary.corner_inside)


def union(first, second):
    cells = np.vstack([first.cells, second.cells + len(first.points)])
    return replace(first, points=np.vstack([first.points, second.points]), cells=cells)


def hull(points):
    mesh = Boundary(points, ConvexHull(points).simplices.astype(np.int64), cube(points.shape[1], 14), False)
    return oriented_outwards(mesh).quadratic()


def ball(d, radius, centre=0.0, halvings=None):
    mesh = hull(np.vstack([np.eye(d), -np.eye(d)]))
    for _ in range(halvings or {2: 5, 3: 4}[d]):
        mesh = mesh.moved(unit(mesh.points)).linear().quadratic()
    return mesh.moved(centre + radius * unit(mesh.points))


def block(low, high):
    return hull(np.array(list(product(*zip(low, high, strict=True))), dtype=float))


def level_set(level, box, count):
    """The flat contour of {level > 0}; exact for a plane."""
    grid = Grid.coarse(box, count)
    values = level(grid.points)
    edges, facets = crossed_edges(grid.points, grid.cells, values)
    (a, b), (start, end) = values[edges.T], grid.points[edges.T]
    points = start + (a / (a - b))[:, None] * (end - start)
    return Boundary(points, facets, box, bool(values[grid.highest_corner] > 0)).quadratic()


def half_space(normal, offset, box, count=3):
    return level_set(lambda x: offset - x @ normal, box, count)


def in_ball(d, radius, distance, deviation):
    return ncx2.cdf((max(radius, 0) / deviation) ** 2, d, (distance / deviation) ** 2 + 1e-300)


def sampled(box, power):
    points = qmc.Sobol(len(box), seed=0).random_base2(power)
    return box[:, 0] + points * np.ptp(box, axis=1), np.ptp(box, axis=1).prod() / len(points)


NORMALS = [np.array(n, float) for d in (2, 3) for n in product((-1, 0, 1), repeat=d) if any(n)]


@pytest.mark.parametrize("normal", NORMALS, ids=str)
def test_half_spaces_that_meet_each_wall_and_corner(normal):
    d, normal = len(normal), unit(normal)
    classes, offset = gaussians(d, (0.3, -0.2), (1.0, 0.8)), 0.013
    plane = half_space(normal, offset, cube(d, 7))
    zero, one = norm(0.3 * normal.sum(), 1.0), norm(-0.2 * normal.sum(), 0.8)
    for epsilon in (0, 0.3):
        exact = 0.4 * zero.cdf(offset + epsilon) + 0.6 * one.sf(offset - epsilon)
        assert adversarial_risk(classes, plane, epsilon) == pytest.approx(exact, abs={2: 3e-7, 3: 3e-5}[d])
    exact = 0.4 * zero.pdf(offset) + 0.6 * one.pdf(offset)
    assert risk.perimeter(classes, plane, ACCURACY[d]) == pytest.approx(exact, abs=3 * ACCURACY[d])


@pytest.mark.parametrize(("d", "allowed"), [(2, 1e-6), (3, 1e-4)])
@pytest.mark.parametrize("epsilon", [0.01, 0.3, 1.7])
def test_balls_and_their_complements_by_both_routes(d, allowed, epsilon):
    classes, shape = gaussians(d), ball(d, 1.5)
    inner, outer = max(1.5 - epsilon, 0), 1.5 + epsilon
    exact = 0.4 * chi.cdf(outer / 2, d) + 0.6 * chi.sf(inner, d)
    assert adversarial_risk(classes, shape, epsilon) == pytest.approx(exact, abs=allowed)
    scanned = risk.risk(classes, shape, ACCURACY[d]) + scanned_mass(classes, shape, epsilon, ACCURACY[d])
    assert scanned == pytest.approx(exact, abs=allowed)
    exact = 0.4 * chi.sf(inner / 2, d) + 0.6 * chi.cdf(outer, d)
    assert adversarial_risk(classes, complement(shape), epsilon) == pytest.approx(exact, abs=allowed)


@pytest.mark.parametrize("d", [2, 3])
def test_a_smooth_boundary_needs_no_scan_and_converges_at_order_four(d):
    exact = 0.4 * (chi.cdf(0.85, d) - chi.cdf(0.75, d)) + 0.6 * (chi.cdf(1.5, d) - chi.cdf(1.3, d))
    (coarse, _), (fine, doubt) = (swept_mass(gaussians(d), ball(d, 1.5, halvings=n), 0.2, 1e-9) for n in (3, 4))
    assert abs(fine - exact) < min(abs(coarse - exact) / 10, 1e-6)
    assert doubt < ACCURACY[d]


@pytest.mark.parametrize(("d", "allowed"), [(2, 1e-6), (3, 3e-5)])
def test_a_speck_costs_a_whole_ball(d, allowed):
    centre = np.full(d, 0.4)
    exact = 0.4 * in_ball(d, 0.501, np.linalg.norm(centre), 2) + 0.6
    assert adversarial_risk(gaussians(d), ball(d, 1e-3, centre, 2), 0.5) == pytest.approx(exact, abs=allowed)


@pytest.mark.parametrize(("d", "allowed"), [(2, 1e-6), (3, 5e-5)])
@pytest.mark.parametrize("gap", [0.01, 0.3])
def test_close_components_share_a_lens(d, allowed, gap):
    r, epsilon, half = 0.6, 0.25, 0.6 + gap / 2
    shape = union(*(ball(d, r, sign * half * np.eye(d)[0]) for sign in (1, -1)))
    big, unit_ball = r + epsilon, np.pi if d == 2 else 4 * np.pi / 3
    lens = 2 * big**2 * np.arccos(half / big) - 2 * half * np.sqrt(big**2 - half**2)
    lens = lens if d == 2 else 2 * np.pi * (big - half) ** 2 * (2 * big + half) / 3
    exact = 0.4 * (2 * unit_ball * (big**d - r**d) - lens) + 1.2 * unit_ball * (r**d - (r - epsilon) ** d)
    assert loss(uniform(d, 2), shape, epsilon) == pytest.approx(exact / 4**d, abs=allowed)


@pytest.mark.parametrize(("d", "allowed"), [(2, 1e-6), (3, 5e-5)])
def test_a_speck_beside_one_large_flat_cell(d, allowed):
    classes, plane = uniform(d, 1), half_space(np.eye(d)[0], 0.013, cube(d, 1), 2)
    shape = union(plane, ball(d, 0.01, np.array([0.213, 0.23, 0.27])[:d], 3))
    big, depth = 0.31, 0.1  # the speck's ball, and how far its centre is within the plane's band
    cap = big**2 * np.arccos(depth / big) - depth * np.sqrt(big**2 - depth**2)
    cap = cap if d == 2 else np.pi * (big - depth) ** 2 * (2 * big + depth) / 3
    speck = np.pi * 0.01**2 if d == 2 else 4 * np.pi / 3 * 0.01**3
    assert loss(classes, shape, 0.3) == pytest.approx(0.15 + (0.4 * cap + 0.2 * speck) / 2**d, abs=allowed)


@pytest.mark.parametrize("sides", [(1, 1.4), (2, 0.05), (1, 1.4, 0.8), (2, 1.5, 0.05), (2.5, 0.02, 0.02)], ids=str)
@pytest.mark.parametrize("epsilon", [0.02, 0.3])
def test_turned_blocks_follow_steiners_formula(sides, epsilon):
    d, sides = len(sides), np.array(sides)
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(d, d)))[0]
    shape = hull(np.array(list(product((-0.5, 0.5), repeat=d))) * sides @ turn)
    outer = 2 * sides.sum() * epsilon + np.pi * epsilon**2
    if d == 3:
        outer = (
            2 * (sides @ np.roll(sides, 1)) * epsilon + np.pi * sides.sum() * epsilon**2 + 4 / 3 * np.pi * epsilon**3
        )
    inner = sides.prod() - np.maximum(sides - 2 * epsilon, 0).prod()
    classes, allowed = uniform(d, 1.7), {2: 3e-7, 3: 2e-5}[d]
    assert loss(classes, shape, epsilon) == pytest.approx((0.4 * outer + 0.6 * inner) / 3.4**d, abs=allowed)
    assert loss(classes, complement(shape), epsilon) == pytest.approx((0.6 * outer + 0.4 * inner) / 3.4**d, abs=allowed)


def brute_force(classes, box, distance, epsilon, power=20):
    points, volume = sampled(box, power)
    inside = distance(points)
    lost = np.exp(classes.log_f(0, points)) * (inside >= -epsilon) + np.exp(classes.log_f(1, points)) * (
        inside <= epsilon
    )
    return lost.sum() * volume


def polygon_distance(corners, points):
    start, end = corners[:, 0] + 1j * corners[:, 1], np.roll(corners[:, 0] + 1j * corners[:, 1], -1)
    z, least, turns = points[:, 0] + 1j * points[:, 1], np.inf, 0
    for a, b in zip(start, end, strict=True):
        least = np.minimum(least, np.abs(z - a - np.clip(((z - a) / (b - a)).real, 0, 1) * (b - a)))
        turns += np.angle((b - z) / (a - z))
    return np.where(turns > np.pi, least, -least)


NECK = [(-1.5, -1), (-0.3, -0.02), (0.4, -0.02), (1.4, -0.8), (1.2, 1), (0.4, 0.03), (-0.3, 0.03), (-1.3, 0.7)]
STAR = [np.array([np.cos(t), np.sin(t)]) * (0.4 + k % 2) for k, t in enumerate(np.arange(10) * np.pi / 5)]


@pytest.mark.parametrize("corners", [NECK, STAR], ids=["neck", "star"])
def test_polygons_with_necks_and_concave_corners(corners):
    corners, box = np.array(corners), cube(2, 1.6)
    classes = Classes(WEIGHTS, (Formula("2 + x + sin(3*y)/3", box), Formula("exp(-x**2 - y/2)", box)))
    shape = Boundary(corners, (np.arange(len(corners))[:, None] + [0, 1]) % len(corners), box, False).quadratic()
    exact = brute_force(classes, box, lambda x: polygon_distance(corners, x), 0.25)
    assert adversarial_risk(classes, shape, 0.25) == pytest.approx(exact, abs=6e-5)


def test_an_l_shaped_prism_has_the_band_of_its_sections():
    # A = L × [−h, h]. At height z outside it, the band is that of L for the radius √(ε² − (|z| − h)²).
    corners = np.array([(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)], dtype=float)
    points = np.vstack([np.column_stack([corners, np.full(6, z)]) for z in (-0.5, 0.5)])
    lids = [np.array([0, k, k + 1]) + lift for k in range(1, 5) for lift in (0, 6)]
    walls = [t for k in range(6) for t in ([k, (k + 1) % 6, k + 6], [k + 6, (k + 1) % 6, (k + 1) % 6 + 6])]
    shape = oriented_outwards(Boundary(points, np.array(lids + walls), cube(3, 1.5), False)).quadratic()
    e = 0.3
    outer = 8 * e + (5 * np.pi / 4 - 1) * e**2 + 2 * (3 * e + 2 * np.pi * e**2 + (5 * np.pi / 4 - 1) * 2 * e**3 / 3)
    inner = 3 - (3 - 8 * e + (5 - np.pi / 4) * e**2) * (1 - 2 * e)
    assert loss(uniform(3, 1.5), shape, e) == pytest.approx((0.4 * outer + 0.6 * inner) / 27, abs=3e-5)


@pytest.mark.parametrize(("d", "count", "allowed"), [(2, 24, 6e-5), (3, 5, 3e-4)])
def test_a_rough_open_mesh_with_mass_on_the_walls(d, count, allowed):
    box, random = cube(d, 1), np.random.default_rng(3)
    classes = Classes(WEIGHTS, (Formula("2 + x", box), Formula("1 + y**2", box)))
    shape = level_set(lambda x: x @ np.arange(1, d + 1) + random.normal(size=len(x)), box, count)
    exact = brute_force(classes, box, lambda x: signed_distance(shape, x), 0.12, 19)
    assert adversarial_risk(classes, shape, 0.12) == pytest.approx(exact, abs=allowed)


@pytest.mark.parametrize("signs", list(product((1, -1), repeat=2)), ids=str)
def test_a_slanted_line_near_each_corner_of_a_formulas_box(signs):
    # The ends of the line are the nearest points for two wedges along the walls.
    shape = half_space(-unit(np.array(signs, float)), -1.21 / np.sqrt(2), cube(2, 1))
    e, length = 0.1, 0.79 * np.sqrt(2)
    exact = 0.4 * (length * e + np.pi * e**2 / 4) + 0.6 * (length * e - e**2)
    assert risk.risk(uniform(2, 1), shape, 1e-8) == pytest.approx(0.6 - 0.2 * 0.79**2 / 8, abs=1e-8)
    assert loss(uniform(2, 1), shape, e) == pytest.approx(exact / 4, abs=3e-7)


@pytest.mark.parametrize(("d", "allowed"), [(2, 1e-6), (3, 5e-5)])
@pytest.mark.parametrize("place", [1.0, 1.13, 1.4])
def test_a_narrow_gaussian_on_the_edges_of_the_band_and_within_it(d, allowed, place):
    centre = np.array([place, 0.21, 0.13])[:d]
    classes = gaussians(d, (centre, 0.0), (0.005, 1.0))
    inner = 0.6 * ((2 * norm.cdf(1) - 1) ** d - (2 * norm.cdf(0.6) - 1) ** d)
    share = 0.4 * (norm.cdf(1.4, place, 0.005) - norm.cdf(1, place, 0.005))
    assert loss(classes, block([-1] * d, [1] * d), 0.4) == pytest.approx(share + inner, abs=allowed)
    plane = half_space(np.eye(d)[0], 1.0, cube(d, 7))
    assert loss(classes, plane, 0.4) == pytest.approx(share + 0.6 * (norm.cdf(1) - norm.cdf(0.6)), abs=allowed)


@pytest.mark.parametrize("epsilon", [0.203, 0.3])
def test_a_density_that_jumps_within_the_band(epsilon):
    disc = Formula("where(x**2 + y**2 <= 1, 1, 0)", cube(2, 1))
    exact = 0.4 * (1 - 0.8**2) + 0.6 * (0.8**2 - (0.8 - epsilon) ** 2)
    assert loss(Classes(WEIGHTS, (disc, disc)), ball(2, 0.8), epsilon) == pytest.approx(exact, abs=3e-6)


@pytest.mark.parametrize("d", [2, 3])
def test_the_constant_classifiers(d):
    for whole_space, value in ((True, 0.4), (False, 0.6)):
        assert adversarial_risk(gaussians(d), Boundary.empty(cube(d, 9), whole_space), 0.3) == pytest.approx(value)


@pytest.mark.parametrize("d", [2, 3])
def test_disagreement(d):
    classes, first = gaussians(d), ball(d, 1.5, halvings=3)

    def mass(radius, distance=0.0):
        return 0.4 * in_ball(d, radius, distance, 2) + 0.6 * in_ball(d, radius, distance, 1)

    for radius in (1.501, 1.7, 0.3):
        found = risk.disagreement(classes, first, ball(d, radius, halvings=3))
        assert found == pytest.approx(abs(mass(radius) - mass(1.5)), rel=0.01)
    apart = ball(d, 0.5, 2.5 * np.eye(d)[0], 3)
    assert risk.disagreement(classes, first, apart) == pytest.approx(mass(1.5) + mass(0.5, 2.5), rel=0.01)
    assert risk.disagreement(classes, first, first) == pytest.approx(0, abs=1e-9)
    assert risk.disagreement(classes, first, complement(first)) == pytest.approx(1, rel=0.01)
    assert risk.disagreement(classes, first, Boundary.empty(first.box, True)) == pytest.approx(1 - mass(1.5), rel=1e-3)
    # Two planes through the mean, at an angle θ, disagree on θ/π of the mass.
    planes = [half_space(np.array([np.cos(t), np.sin(t), 0])[:d], 1e-3, cube(d, 12), 13) for t in (0.2, 0.5)]
    assert risk.disagreement(classes, *planes) == pytest.approx(0.3 / np.pi, rel=0.01)
    blocks = block([-1] * d, [1] * d), block([-0.8] * d, [1.3] * d)
    exact = (2**d + 2.1**d - 2 * 1.8**d) / 4**d
    assert risk.disagreement(uniform(d, 2), *blocks) == pytest.approx(exact, rel=0.01)
