"""The global search: rivals, the tails, sweeps over ε, and a bulk solver that fails."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from petsc4py import PETSc
from shapes import ROOT, dense_points, distance_to_reference, gaussians, named_case, pair, reference

import flows
from flows.domain import log_floor_for
from flows.fem.bounds import Certificate
from flows.fem.huber.newton import State
from flows.geometry.locator import encloses
from flows.methods.minimisers import value

sys.path.insert(0, str(ROOT / "scripts"))
from sweep_mixtures import random_classes, separation


def test_a_crossing_is_opened_as_the_flow_opens_it():
    rows = flows.solve(named_case("xor2", epsilon=[0.02, 0.05])).solutions[1:]
    assert {row.status for row in rows} == {"ok"}
    assert len({encloses(row.boundary, np.zeros((1, 2)))[0] for row in rows}) == 1


def test_a_row_does_not_depend_on_the_other_rows():
    """In the tails of this mixture two solutions tie to 1e-8, and they differ by 4.6 tolerances further in."""
    classes = random_classes(2, 2115)
    alone = flows.solve(flows.Case(classes, [0.15], ["adversarial"]))
    together = flows.solve(flows.Case(classes, [0.05, 0.15], ["perimeter", "adversarial"]))
    first, second = (result.solution("adversarial", 0.15) for result in (alone, together))
    assert first.status == second.status == "ok"
    assert separation(classes, first.boundary, second.boundary) <= alone.tolerance


@pytest.mark.parametrize(
    ("seed", "method"),
    [(183, "perimeter"), (183, "adversarial"), (97, "perimeter"), (399, "perimeter")],
    ids=["a turn in the tails", "the same under attack", "deep in the tails", "two near ties"],
)
def test_a_hard_mixture_does_not_depend_on_the_bulk_mesh(seed, method):
    case = flows.Case(random_classes(2, seed), [0.15], [method])
    result = flows.solve(case)
    row = result.solution(method, 0.15)
    check = flows.solve(replace(case, tolerance=result.tolerance / 10, resolution=150)).solution(method, 0.15)
    assert row.status == check.status == "ok" and value(row) == pytest.approx(value(check), abs=1e-6)
    assert separation(case.classes, row.boundary, check.boundary) <= result.tolerance


def test_close_budgets_share_certificates_and_stay_right(monkeypatch):
    certified, certify = set(), Certificate.of
    monkeypatch.setattr(Certificate, "of", lambda state, e, aim: certified.add(e) or certify(state, e, aim))
    result = flows.solve(named_case("bean2", epsilon=np.arange(1, 21) / 200, methods=["perimeter"]))
    assert len(certified) <= 3
    for row in result.solutions[1:]:
        assert row.status == "ok" and 0 < row.objective - row.lower_bound < 6e-4
    for epsilon in (0.025, 0.05, 0.1):
        row, truth = result.solution("perimeter", epsilon), reference("bean2", "perimeter", epsilon)
        assert distance_to_reference(dense_points(row.boundary), truth) <= result.tolerance
        assert row.lower_bound < truth["objective"]


def test_a_sweep_through_a_jump_finds_both_sides():
    classes = pair(gaussians((1, [0, 0], 2)), gaussians((1, [0, 0], 1)), 0.7)
    rows = flows.solve(flows.Case(classes, np.linspace(0.07, 0.16, 19), ["perimeter"])).solutions[1:]
    assert {row.status for row in rows} == {"ok"} and {row.components for row in rows} == {0, 1}
    radii = np.linspace(0, 6, 60_001)
    narrow, wide = 0.3 * np.exp(-(radii**2) / 2), 0.7 * np.exp(-(radii**2) / 8)
    for row in rows:
        least = (0.7 - wide + narrow + row.epsilon * radii * (narrow + wide / 4)).min()
        assert row.lower_bound <= least + 1e-9 and row.objective == pytest.approx(least, abs=1e-5)


def test_a_bulk_solver_that_fails_leaves_the_other_rows(monkeypatch, tmp_path):
    def fail(*_):
        raise flows.SolverError("no convergence")

    monkeypatch.setattr(State, "solved", fail)
    flows.solve(named_case("ball2", epsilon=[0.1]), tmp_path)
    statuses = [row.status for row in flows.load_result(tmp_path).solutions]
    assert statuses == ["ok", "ok", *["failed: no convergence"] * 2] and (tmp_path / "summary.csv").exists()


@pytest.mark.parametrize(
    ("broken", "error", "failed"),
    [
        ("flows.fem.huber.newton.State.solved", PETSc.Error(71), ["perimeter", "adversarial"]),
        ("flows.methods.search.Search.winner", RuntimeError("MMG\nbroke"), ["perimeter", "adversarial"]),
        ("flows.schedule.follow", PETSc.Error(71), ["flow"]),
    ],
)
def test_a_library_that_fails_leaves_the_other_rows(monkeypatch, broken, error, failed):
    def fail(*_):
        raise error

    monkeypatch.setattr(broken, fail)
    for row in flows.solve(named_case("ball2", epsilon=[0.1])).solutions:
        assert row.status.startswith("failed: ") if row.method in failed else row.status == "ok"
        assert "\n" not in row.status


@pytest.mark.parametrize("wider_first", [False, True])
def test_a_run_that_began_on_another_box_is_resumed(monkeypatch, tmp_path, wider_first):
    """The boundary is a line, whose ends lie on the walls."""
    case = named_case("tilted2", epsilon=[0.1, 0.2], methods=["flow", "adversarial"])
    fresh = flows.solve(case)

    def choose_box(wider):
        monkeypatch.setattr("flows.bayes.log_floor_for", (lambda *_: -40.0) if wider else log_floor_for)

    choose_box(wider_first)
    first = flows.solve(case, tmp_path)
    for path in (tmp_path / "checkpoints").glob("*_0.2.npz"):
        path.unlink()
    (tmp_path / "checkpoints" / "result.json").unlink()
    choose_box(not wider_first)
    resumed = flows.solve(case, tmp_path, resume=True)
    for old, row, expected in zip(first.solutions, resumed.solutions, fresh.solutions, strict=True):
        assert row.status == "ok" and len(row.boundary.rim) == 2 and row.boundary.on_walls.sum() == 2
        assert separation(case.classes, row.boundary, expected.boundary) <= fresh.tolerance
        assert row.epsilon == 0.2 or np.array_equal(row.boundary.points, old.boundary.points)
    assert [d.mass for d in resumed.distances] == pytest.approx([d.mass for d in fresh.distances], rel=0.02)
