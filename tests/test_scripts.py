"""The scripts that publish figures: their peers and their measures of error must be right, and they must run."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

import flows

SCRIPTS = Path(__file__).parent.parent / "scripts"
sys.path.append(str(SCRIPTS))

import benchmark  # noqa: E402
import check_restarts  # noqa: E402
import convergence  # noqa: E402
from peers import grid, race  # noqa: E402
from peers.problems import EPSILON, Reference, classes_of  # noqa: E402


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ball_radius(d):
    """The root of g = ε (∂ρ/∂r + ρ (d − 1)/r) for N(0, I) against N(0, 4I)."""

    def law(r):
        f0, f1 = np.exp(-(r**2) / 8) / 2**d, np.exp(-(r**2) / 2)
        return f1 - f0 - EPSILON * (-r * (f1 + f0 / 4) + (f0 + f1) * (d - 1) / r)

    return brentq(law, 1, 4)


def peer_error(name, problem, cells, iterations=300):
    reference = Reference.tabulated(problem)
    sampled, seen = grid.Sampled.of(classes_of(problem), reference.box, cells), []

    def watch(w):
        seen.append(w)
        if len(seen) == iterations:
            raise race.Finished

    with suppress(race.Finished):
        race.PEERS[name][0](sampled, EPSILON, watch)
    return reference.level_error(seen[-1], sampled.origin, sampled.spacing)


def test_the_orders_of_convergence_hold():
    for study in convergence.studies(quick=True):
        assert study.met, (study, study.order)
        assert study.errors[-1] < 1e-4, study


def test_a_missed_order_fails_the_script(monkeypatch, capsys):
    monkeypatch.setattr(convergence, "studies", lambda quick: [convergence.Study("slow", ["1", "2"], [4.0, 1.0], 2.7)])
    monkeypatch.setattr(sys, "argv", ["convergence.py"])
    assert convergence.main() == 1
    assert "| 2.00 | 2.7, missed |" in capsys.readouterr().out


@pytest.mark.parametrize("d", [2, 3])
def test_the_error_of_a_level_set_is_its_distance(d):
    reference = Reference.tabulated(f"ball{d}")
    assert np.allclose(reference.points, ball_radius(d) * reference.normals, atol=1e-8)
    radii = np.linalg.norm(np.indices((81,) * d) * 0.1 - 4, axis=0)
    for shift in (0.01, -0.3):
        error = reference.level_error(ball_radius(d) + shift - radii, np.full(d, -4.0), 0.1)
        assert error == pytest.approx(abs(shift), abs=1.5e-3)
    assert reference.level_error(np.ones_like(radii), np.full(d, -4.0), 0.1) == np.inf


@pytest.mark.parametrize(("problem", "cells", "bound"), [("bean2", 64, 1.2e-3), ("ball3", 32, 4e-3)])
def test_the_grid_solver_is_of_second_order(problem, cells, bound):
    coarse, fine = (peer_error("Numba grid", problem, count) for count in (cells, 2 * cells))
    assert fine < bound
    assert coarse / fine > 3.3


@pytest.mark.parametrize("name", ["pyproximal", "CVXPY"])
def test_the_libraries_solve_the_same_discrete_problem(name):
    pytest.importorskip(race.PEERS[name][1])
    assert peer_error(name, "bean2", 32) == pytest.approx(peer_error("Numba grid", "bean2", 32), rel=0.02)


def test_a_peer_that_was_cut_off_proves_only_a_least_ratio():
    trace = benchmark.Trace([{"seconds": 1.0, "error": 5e-4}, {"seconds": 3.0, "error": 2e-4}], cap=10)
    ours = benchmark.Time(1.0, True)
    assert benchmark.against(trace.time_to(1e-3), ours, 2) == ["1.0×", "missed"]
    assert benchmark.against(trace.time_to(1e-4), ours, 5) == ["more than 10×", "met"]
    assert benchmark.against(trace.time_to(1e-4), ours, 20) == ["more than 10×", "not shown"]


def test_the_race_gives_flows_no_credit_for_luck(tmp_path):
    traces = benchmark.run_race("ball2", ["Numba grid"], quick=True, patience=20, scratch=tmp_path)
    best = traces["flows"].best(1e-3)
    assert best["tolerance"] == 1e-3
    assert best["bare"] < best["seconds"]
    assert traces["Numba grid"].time_to(1e-3).reached


@pytest.mark.filterwarnings("ignore:The VTK reader")
def test_a_damaged_frame_is_noticed(tmp_path):
    case = flows.Case(classes_of("ball2"), EPSILON, ["flow"])
    flows.solve(case, tmp_path)
    assert check_restarts.open_frames(tmp_path) == (3, [])
    frame = tmp_path / "frames" / "flow_0.1.vtu"
    frame.write_bytes(frame.read_bytes()[: frame.stat().st_size // 2])
    assert "flow.pvd" in check_restarts.open_frames(tmp_path)[1][0]


def test_the_large_case_reports_each_rank(tmp_path):
    script, figures = SCRIPTS / "mpi" / "large3d.py", tmp_path / "figures.json"
    run("mpirun", "-n", 2, sys.executable, script, "--quick", "--figures", figures)
    figures = json.loads(figures.read_text())
    assert figures["status"] == "ok"
    assert min(figures["cells"]) > 6 * 16**3 / 3
    assert 0 < sum(figures["halo_nodes"]) < figures["nodes"] / 4
