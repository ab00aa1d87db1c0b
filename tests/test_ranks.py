"""Whole runs under mpirun."""

import subprocess
import sys

import pytest
from shapes import ROOT, dense_points, distance_to_reference, named_case, reference

import flows
from flows.geometry.locator import nearest


def mpirun(ranks, *command):
    return subprocess.run(["mpirun", "-n", str(ranks), *map(str, command)], capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize(("name", "ranks"), [("bean2", 3), ("ball3", 2)])
def test_ranks_agree_within_the_tolerance(tmp_path, name, ranks):
    done = mpirun(
        ranks, "flows", "run", ROOT / "scripts" / "cases" / f"{name}.toml", "--epsilon", "0.1", "-o", tmp_path
    )
    assert done.returncode == 0, done.stderr
    alone = flows.solve(named_case(name, epsilon=[0.1]))
    for one, many in zip(alone.solutions, flows.load_result(tmp_path).solutions, strict=True):
        assert (one.method, one.status) == (many.method, many.status) == (one.method, "ok")
        assert nearest(one.boundary, dense_points(many.boundary)).distances.max() <= alone.tolerance
        assert one.objective == pytest.approx(many.objective, abs=1e-5)


@pytest.mark.parametrize(
    "broken", ["flows.schedule.minimiser", "flows.fem.bulk.Bulk.solve"], ids=["task", "collective"]
)
def test_an_error_on_one_rank_ends_all(broken):
    program = f"""
import flows, flows.schedule, flows.parallel
def explode(*arguments): raise ZeroDivisionError("on rank 1")
if flows.parallel.WORLD.rank == 1: {broken} = explode
flows.solve(flows.load_case({str(ROOT / "scripts" / "cases" / "ball2.toml")!r}))
"""
    done = mpirun(2, sys.executable, "-c", program)
    assert done.returncode != 0 and "on rank 1" in done.stderr


def test_a_crew_of_ranks_solves_on_one_surface():
    program = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import flows, flows.fem.motion, shapes
flows.fem.motion.LEAST_SHARED_CELLS = 1
for method in ("flow", "adversarial"):
    row = flows.solve(shapes.named_case("ball3", epsilon=[0.1], methods=[method])).solution(method, 0.1)
    error = shapes.distance_to_reference(shapes.dense_points(row.boundary), shapes.reference("ball3", method, 0.1))
    assert row.status == "ok" and error <= 1e-3
assert any(len(motion.cells) < len(motion.base.cells) for motion, *_ in flows.fem.motion._recent.values())
"""
    done = mpirun(2, sys.executable, "-c", program)
    assert done.returncode == 0, done.stderr


def test_ranks_share_the_certificates_of_close_budgets(tmp_path):
    budgets = ",".join(f"{step / 120:.6g}" for step in range(1, 13))
    case = ROOT / "scripts" / "cases" / "bean2.toml"
    done = mpirun(3, "flows", "run", case, "--methods", "perimeter", "--epsilon", budgets, "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    result = flows.load_result(tmp_path)
    assert all(row.status == "ok" and 0 < row.objective - row.lower_bound < 6e-4 for row in result.solutions[1:])
    row, truth = result.solution("perimeter", 0.025), reference("bean2", "perimeter", 0.025)
    assert distance_to_reference(dense_points(row.boundary), truth) <= result.tolerance
    assert row.lower_bound < truth["objective"]
