import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

import flows
from flows.bayes import find_domain
from flows.empirical import lattice
from flows.empirical.lattice import pair_on_lattice

ROOT = Path(__file__).parent.parent


@cache
def domain_of(case):
    path = ROOT / "scripts" / "cases" / f"{case}.toml" if isinstance(case, str) else case
    return find_domain(flows.load_case(path).classes, 1e-3)[0]


def reference(name, epsilon):
    entries = json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())
    return next(entry for entry in entries if (entry["method"], entry["epsilon"]) == ("adversarial", epsilon))


def mixtures(*classes):
    weights = tuple(sum(weight for weight, _, _ in terms) for terms in classes)
    densities = tuple(flows.GaussianMixture(*zip(*terms, strict=True)) for terms in classes)
    return find_domain(flows.Classes(weights, densities), 1e-3)[0]


@pytest.mark.parametrize(
    ("name", "epsilon", "points", "gap", "distance"),
    [("ball2", 0.025, 60_000, 1e-3, 0.1), ("bean2", 0.1, 60_000, 1e-3, 0.1), ("peanut3", 0.1, 250_000, 5e-3, 0.4)],
)
def test_reference_cases(name, epsilon, points, gap, distance):
    result, entry = pair_on_lattice(domain_of(name), epsilon, points), reference(name, epsilon)
    assert 0 <= entry["adversarial_risk"] - result.lower_bound <= gap
    assert result.boundary.component_count == 1 and not result.boundary.corner_inside
    x = result.boundary.points
    t = np.arctan2(x[:, 1] if x.shape[1] == 2 else np.hypot(x[:, 1], x[:, 2]), x[:, 0])
    radius = sum(wave(k * t) * c for wave in (np.cos, np.sin) for k, c in enumerate(entry[wave.__name__]))
    assert np.abs(np.linalg.norm(x, axis=1) - radius).max() < distance


def test_the_disc_shrinks_and_then_vanishes():
    radius = (1 + np.sqrt(1 - 8 * 0.08 - 16 * 0.08**2)) / 4
    optimum = 2 / 3 * (radius + 0.08) ** 3 + (1 - 3 * (radius - 0.08) ** 2 + 2 * (radius - 0.08) ** 3) / 3
    before, after = (pair_on_lattice(domain_of("disc2"), epsilon, 60_000) for epsilon in (0.08, 0.1))
    assert 0 <= optimum - before.lower_bound < 1e-3 and 0 <= 1 / 3 - after.lower_bound < 1e-3
    assert np.linalg.norm(before.boundary.points, axis=1) == pytest.approx(radius, abs=0.02)
    assert after.boundary.is_empty and not after.boundary.corner_inside


def test_the_whole_space_wins_at_a_large_budget():
    result = pair_on_lattice(mixtures([(0.3, [0, 0], np.eye(2))], [(0.7, [1, 0], np.eye(2))]), 1.0, 20_000)
    assert 0.299 < result.lower_bound <= 0.3
    assert result.boundary.is_empty and result.boundary.corner_inside


def test_a_band_that_binds_is_widened(monkeypatch):
    monkeypatch.setattr(lattice, "_FIRST_BAND", 0.2)
    result = pair_on_lattice(domain_of("ball2"), 0.1, 30_000)
    assert 0 <= reference("ball2", 0.1)["adversarial_risk"] - result.lower_bound < 1e-3


def test_too_few_points():
    assert pair_on_lattice(domain_of("ball2"), 0.001, 1000) is None


@pytest.mark.parametrize("seed", range(8))
def test_never_above_the_optimum_of_flat_boundaries_and_thin_components(seed):
    """The boundary lies along the lattice, where its offset matters most, and the lattice is coarse."""
    random = np.random.default_rng(seed)
    d, epsilon = 2 + seed % 2, random.uniform(0.2, 0.8)
    covariance = np.diag([1.0, *10 ** random.uniform(-4 * (seed // 4), 0, d - 1)])
    domain = mixtures(*([(0.5, sign * np.eye(d)[0], covariance)] for sign in (-1, 1)))
    result = pair_on_lattice(domain, epsilon, int(random.integers(1500, 6000)) * (d - 1) ** 2)
    assert ndtr(-1) - 0.01 < result.lower_bound <= ndtr(epsilon - 1)


@pytest.mark.parametrize("points", [700, 2300, 9000, 40_000])
def test_never_above_the_optimum_across_jumps(tmp_path, points):
    """Two uniform strips of width 1 overlap by 0.237, so that min L_ε = (0.237 + 2ε)/2."""
    path = tmp_path / "strips.toml"
    path.write_text(
        "epsilon = [0.1]\nbox = [[0, 1.763], [0, 1]]\n"
        '[class0]\nweight = 0.5\nformula = "where(x < 1, 1, 0)"\n'
        '[class1]\nweight = 0.5\nformula = "where(x > 0.763, 1, 0)"\n'
    )
    result = pair_on_lattice(domain_of(path), 0.1, points)
    assert 0 <= (0.237 + 0.2) / 2 - result.lower_bound < result.spacing
