import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from petsc4py import PETSc
from scipy.special import ndtr

from flows.bayes import find_domain
from flows.case import load_case
from flows.densities.classes import Classes
from flows.densities.formula import Formula
from flows.densities.mixture import GaussianMixture
from flows.errors import InputError, SolverError
from flows.fem.bounds.quadrature import Integral, interpolate
from flows.fem.bulk import Bulk, estimate_memory
from flows.fem.bulk.start import distributed
from flows.geometry.grid import Grid

ROOT = Path(__file__).parent.parent
SQUARE = np.array([[-1.0, 1.0], [-1.0, 1.0]])
GAP = {2: 1e-3, 3: 5e-3}


def named(name):
    return load_case(ROOT / "scripts" / "cases" / f"{name}.toml").classes


def bulk_of(classes, resolution=None):
    return Bulk(*find_domain(classes, 1e-2), MPI.COMM_SELF, resolution)


def gaussian(mean, variance):
    return GaussianMixture([1.0], [mean], [variance * np.eye(len(mean))])


def reference(name, method, epsilon):
    rows = json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())
    return next(row for row in rows if (row["method"], row["epsilon"]) == (method, epsilon))


def radial_errors(points, row):
    angle = np.arctan2(points[:, 1] if points.shape[1] == 2 else np.hypot(*points[:, 1:].T), points[:, 0])
    radius = sum(
        wave(np.outer(angle, range(len(row[wave.__name__])))) @ row[wave.__name__] for wave in (np.cos, np.sin)
    )
    return np.abs(np.linalg.norm(points, axis=1) - radius)


@pytest.mark.parametrize("name", ["ball2", "bean2", "ball3", "peanut3"])
def test_contour_and_bounds_match_the_reference(name):
    classes = named(name)
    bulk, gap = bulk_of(classes), GAP[classes.dimension] / 2
    for epsilon in (0.025, 0.1):
        solution, row = bulk.solve(epsilon), reference(name, "perimeter", epsilon)
        contour = solution.contour()
        assert solution.slope_ok and contour.component_count == 1 and not contour.corner_inside
        assert radial_errors(contour.points, row).max() < 0.05 * classes.dimension
        assert np.linalg.det(contour.points[contour.cells]).sum() > 0  # the enclosed volume
        assert 0 < row["objective"] - solution.lower_bound() < gap
        assert 0 < reference(name, "adversarial", epsilon)["adversarial_risk"] - solution.transport_bound() < gap


def test_effort_brings_the_contour_closer_for_that_call_only():
    bulk, row = bulk_of(named("bean2")), reference("bean2", "perimeter", 0.1)
    coarse, fine = bulk.solve(0.1), bulk.solve(0.1, effort=2)
    assert radial_errors(fine.contour().points, row).mean() < radial_errors(coarse.contour().points, row).mean() / 2
    assert bulk.solve(0.1).cells == coarse.cells


def test_contour_converges_with_the_resolution():
    row = reference("ball2", "perimeter", 0.1)
    solutions = [bulk_of(named("ball2"), resolution).solve(0.1) for resolution in (80, 160)]
    coarse, fine = (radial_errors(solution.contour().points, row).mean() for solution in solutions)
    assert solutions[1].cells >= 2 * 160**2
    assert fine < 3e-3 and coarse / fine > 2.5


@pytest.mark.parametrize("epsilon", [0.05, 0.09, 0.1, 0.3])
def test_disc_jumps_to_the_empty_set(epsilon):
    solution = bulk_of(named("disc2")).solve(epsilon)
    contour, least = solution.contour(), 1 / 3
    assert contour.is_empty == (epsilon > 3 / 32)
    if not contour.is_empty:
        radius = (1 + np.sqrt(1 - 8 * epsilon)) / 4
        least += 4 * radius**3 / 3 - radius**2 + 2 * epsilon * radius
        assert np.abs(np.linalg.norm(contour.points, axis=1) - radius).max() < 0.03
    assert not contour.corner_inside
    assert 0 <= least - solution.lower_bound() < 5e-4


def test_open_boundary_bounds_the_best_half_plane():
    bulk = bulk_of(named("tilted2"))
    for epsilon, least in ((0.1, 0.1186663372), (0.2, 0.1540138130)):
        solution = bulk.solve(epsilon)
        assert len(solution.contour().rim) == 2
        assert 0 < least - solution.transport_bound() < 1e-3


@pytest.mark.parametrize(("d", "epsilon"), [(2, 0.1), (2, 0.5), (3, 0.3)])
def test_bounds_for_a_plane_between_equal_gaussians(d, epsilon):
    mean = np.ones(d) / np.sqrt(d)
    solution = bulk_of(Classes((0.5, 0.5), (gaussian(-mean, 1), gaussian(mean, 1)))).solve(epsilon)
    assert 0 < ndtr(-1) + epsilon * np.exp(-0.5) / np.sqrt(2 * np.pi) - solution.lower_bound() < GAP[d]
    least = ndtr(epsilon - 1)
    bound, _ = solution.transported(solution.contour().quadratic(), least, replace(solution.effort, level=1))
    assert solution.transport_bound() < least and 0 < least - bound < GAP[d]


@pytest.mark.parametrize(
    ("first", "second", "least"),
    [
        # The boundary runs along a jump of ρ, and pays for its lower side.
        ("1", "where(x**2 + y**2 < 0.25, 1, 0)", np.pi / 32 + 0.1 * np.pi / 8),
        # The boundary crosses a jump of ρ, and ends on walls where ρ is not 0.
        ("(1 + x) * where(y > 0.13, 3, 1)", "(1 - x) * where(y > 0.13, 3, 1)", 0.25 + 0.1 / 2),
    ],
)
def test_bound_holds_for_discontinuous_densities(first, second, least):
    solution = bulk_of(Classes((0.5, 0.5), (Formula(first, SQUARE), Formula(second, SQUARE)))).solve(0.1, effort=1)
    assert solution.contour().component_count == 1
    assert 0 < least - solution.lower_bound() < 1e-3


def test_tied_minimisers_give_one_of_them():
    solution = bulk_of(named("xor2")).solve(0.1)
    contour = solution.contour()
    assert contour.component_count == 2
    assert np.linalg.norm(contour.points, axis=1).min() > 0.1


def test_narrow_gaussian_is_kept():
    classes = Classes((0.98, 0.02), (gaussian([0, 0], 1), gaussian([0.5, 0.3], 0.004**2)))
    contour = bulk_of(classes).solve(0.002).contour()
    assert contour.component_count == 1
    assert np.abs(np.linalg.norm(contour.points - [0.5, 0.3], axis=1) - 0.018).max() < 0.005


def test_far_classes_have_one_boundary_and_no_noise():
    contour = bulk_of(Classes((0.5, 0.5), (gaussian([-1, 0], 0.002), gaussian([1, 0], 0.002)))).solve(0.1).contour()
    assert contour.component_count == 1 and contour.corner_inside
    assert np.abs(contour.points[np.abs(contour.points[:, 1]) < 0.1, 0]).max() < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_no_bound_exceeds_the_value_of_the_contour(seed):
    random = np.random.default_rng(seed)
    factors = 0.4 * random.normal(size=(2, 3, 2, 2))
    covariances = factors @ factors.swapaxes(2, 3) + 0.1 * np.eye(2)
    classes = Classes((0.4, 0.6), tuple(GaussianMixture([1, 2, 3], random.normal(size=(3, 2)), c) for c in covariances))
    solution = bulk_of(classes).solve(0.15, effort=1)
    # L₀ = w₁ − ∫_A g, and ∫_A g = ∮ G dx₁ with G the integral of −g along the second axis.
    contour = solution.contour()
    for _ in range(5):
        contour = contour.quadratic().linear()
    ends = contour.points[contour.cells]
    middles, steps = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    below = sum(
        s * w * d.cumulative(middles) for s, w, d in zip((1, -1), classes.weights, classes.densities, strict=True)
    )
    top = np.linspace(*contour.box[0], 20_001)
    crossings = np.sort(contour.points[contour.on_walls[:, 1, 1], 0])
    inside = ((len(crossings) - np.searchsorted(crossings, top)) % 2 == 1) ^ contour.corner_inside
    columns = np.column_stack([top, np.full(len(top), contour.box[1, 1])])
    whole = sum(
        s * w * d.cumulative(columns) for s, w, d in zip((-1, 1), classes.weights, classes.densities, strict=True)
    )
    risk = 0.6 - below @ steps[:, 0] - np.trapezoid(whole * inside, top)
    objective = risk + 0.15 * np.exp(classes.log_rho(middles)) @ np.linalg.norm(steps, axis=1)
    assert 0 < objective - solution.lower_bound() < 1e-3


def test_quadrature_errs_low_across_a_jump():
    mesh = distributed(Grid.coarse(SQUARE, 16), MPI.COMM_SELF)
    for radius in np.linspace(0.2, 0.9, 5):

        def disc(cells, weights, radius=radius):
            return 0.1 * (np.linalg.norm(interpolate(mesh.points, mesh.cells[cells], weights), axis=1) < radius)[None]

        assert 0 < 0.1 * np.pi * radius**2 - Integral.of(mesh, disc).from_below(1e-4) < 5e-4


def test_petsc_options_pass_through_and_a_failure_is_reported():
    options = PETSc.Options("bulk_")
    options["pc_type"] = "jacobi"
    try:
        solution = bulk_of(named("ball2")).solve(0.1)
        assert solution.linear_iterations > 3 * solution.newton_iterations
        options["ksp_max_it"] = 1
        with pytest.raises(SolverError, match="linear solve"):
            bulk_of(named("ball2")).solve(0.1)
    finally:
        del options["pc_type"], options["ksp_max_it"]


def test_case_that_cannot_fit_is_refused_with_the_estimate():
    with pytest.raises(InputError, match=f"{estimate_memory(2, 10**6) / 1e9:,.1f} GB"):
        bulk_of(named("ball2"), 10**6)


ON_RANKS = """
import json, sys
import numpy as np
from pathlib import Path
from mpi4py import MPI
from flows.bayes import find_domain
from flows.case import load_case
from flows.fem.bulk import Bulk
from flows.geometry.grid import Grid

domain, grid = find_domain(load_case(Path(sys.argv[1])).classes, 1e-2)
results = []
for start in (grid, Grid.uniform(grid.box, np.array([1, 1]))):  # the second leaves a rank with no cells
    solution = Bulk(domain, start, MPI.COMM_WORLD).solve(0.1)
    contour = solution.contour()
    results.append([solution.lower_bound(), solution.transport_bound(), contour.points.tolist(), len(contour.rim)])
everyone = MPI.COMM_WORLD.gather(results)
if everyone:
    print(json.dumps(everyone))
"""


def test_three_ranks_agree():
    command = ["mpirun", "-n", "3", sys.executable, "-m", "mpi4py", "-c", ON_RANKS, ROOT / "scripts/cases/bean2.toml"]
    first, *others = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=300).stdout)
    assert others == [first, first]
    (bound, transport, points, open_ends), (poor_bound, *_) = first
    row = reference("bean2", "perimeter", 0.1)
    assert open_ends == 0 and radial_errors(np.array(points), row).max() < 0.08
    assert 0 < row["objective"] - bound < 5e-4 and poor_bound < row["objective"]
    assert 0 < reference("bean2", "adversarial", 0.1)["adversarial_risk"] - transport < 5e-4


PARENTS = """
import numpy as np
from mpi4py import MPI
from flows.fem.bulk.start import distributed
from flows.geometry.grid import Grid

for d in (2, 3):
    mesh = distributed(Grid.coarse(np.array([[-1.0, 1.0]] * d), 6), MPI.COMM_WORLD)
    for _ in range(2):
        fine, parents = mesh.refined(np.linalg.norm(mesh.points[mesh.edges[:, 0]] - 0.3, axis=1) < 0.8)
        offsets = fine.points[fine.cells] - mesh.points[mesh.cells[parents, :1]]
        weights = offsets @ mesh.hats[parents].transpose(0, 2, 1) + np.eye(d + 1)[0]
        assert fine.cell_count > mesh.cell_count and weights.min() > -1e-9
        # The kink lies on faces of the mesh, so this function is prolonged exactly.
        assert np.allclose(mesh.prolonged(np.abs(mesh.points[:, 0]), fine, parents), np.abs(fine.points[:, 0]))
        mesh = fine
"""


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_children_lie_in_their_parents(ranks):
    command = ["mpirun", "-n", str(ranks), sys.executable, "-m", "mpi4py", "-c", PARENTS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
