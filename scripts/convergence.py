"""Measure the orders of convergence, and exit with status 1 if one is below its bound.

    scripts/run python scripts/convergence.py [--quick]

In space, the error is the largest distance from 4,000 points of the reference boundary, so it counts between the
nodes too. In ε-steps it is the distance from a run on the same mesh with four times as many steps as the finest.
An order is the slope of a least-squares line through all the levels.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from measuring import print_table
from peers.problems import EPSILON, Reference, classes_of
from threadpoolctl import threadpool_limits

import flows
from flows.fem.laws import adversarial_law, flow_law, perimeter_law
from flows.fem.motion import Motion
from flows.fem.stepping import take_step
from flows.geometry.curving import centred
from flows.methods.gauge import Gauge
from flows.methods.separation import distances_to
from flows.methods.setting import Setting
from flows.methods.stationary import BayesEquation, CurvatureEquation
from flows.mobility import Mobility

# The nonlinear solves are this precise, so that only the discretisation shows.
PRECISION = 1e-9


@dataclass(frozen=True)
class Study:
    """Each level halves the cells, the steps or ε."""

    name: str
    levels: list[str]
    errors: list[float]
    least_order: float

    @property
    def order(self) -> float:
        return -float(np.polyfit(np.arange(len(self.errors)), np.log2(self.errors), 1)[0])

    @property
    def met(self) -> bool:
        return self.order >= self.least_order


def coarse_bayes(problem: str) -> tuple[Setting, flows.Boundary]:
    setting = Setting.of(flows.Case(classes_of(problem), EPSILON, tolerance=1e-6))
    return setting, BayesEquation(setting.domain, 1e-3).shape_from(setting.origin).boundary


def stepped(setting: Setting, boundary: flows.Boundary, end: float, steps: int) -> flows.Boundary:
    """The flow with equal steps and no remeshing."""
    motion, speed = None, np.zeros(len(boundary.points))
    precision, limit = np.full(len(speed), PRECISION), np.ones(len(speed))
    for _ in range(steps):
        motion = Motion(setting.domain, boundary, like=motion)
        step = take_step(motion, flow_law(Mobility.RATIO), end / setting.scale / steps, speed, precision, limit)
        if step is None:
            raise flows.SolverError(f"one of {steps} equal steps did not converge")
        boundary, speed = step.boundary, step.speed
    return boundary


def at_rest(equation: BayesEquation | CurvatureEquation, boundary: flows.Boundary) -> flows.Boundary:
    for _ in range(5):
        boundary, doubt = equation.settle(centred(boundary), Gauge(equation.domain, 50 * PRECISION))
        if np.isfinite(doubt):
            return boundary
    raise flows.SolverError("the boundary did not come to rest")


def in_space(problem: str, method: str, levels: int) -> Study:
    setting, boundary = coarse_bayes(problem)
    end = 0.025 if method == "flow" else EPSILON
    if method == "flow":
        equation = BayesEquation(setting.domain, 1e-3)
    else:
        law = (adversarial_law if method == "adversarial" else perimeter_law)(end / setting.scale)
        equation = CurvatureEquation(setting.domain, 1e-3, law, method == "adversarial")
        boundary = equation.shape_from(boundary).boundary
    reference, cells, errors = Reference.tabulated(problem, method, end), [], []
    for level in range(levels):
        boundary = at_rest(equation, boundary.subdivided() if level else boundary)
        solved = stepped(setting, boundary, end, 64) if method == "flow" else boundary
        cells.append(f"{len(boundary.cells):,}")
        errors.append(reference.boundary_error(solved.transformed(setting.centre, setting.scale)))
    return Study(f"space, {method}, {problem} (cells)", cells, errors, 2.7)


def in_steps(problem: str, counts: list[int]) -> Study:
    setting, boundary = coarse_bayes(problem)
    # The steps also decide where along the curve the nodes go, so a coarse mesh would add its own error to theirs.
    for _ in range(4):
        boundary = at_rest(BayesEquation(setting.domain, 1e-3), boundary.subdivided())
    *runs, finest = (stepped(setting, boundary, EPSILON, steps) for steps in [*counts, 4 * counts[-1]])
    errors = [setting.scale * distances_to(finest, run.points).max() for run in runs]
    return Study(f"ε-steps, flow, {problem} (steps)", list(map(str, counts)), errors, 1.8)


def as_epsilon_falls(problem: str, budgets: list[float], tolerance: float) -> Study:
    result = flows.solve(flows.Case(classes_of(problem), budgets, ["flow", "perimeter"], tolerance))
    if wrong := [row for row in result.solutions if row.status != "ok"]:
        raise flows.SolverError(f"{problem}, {wrong[0].method} at ε = {wrong[0].epsilon:g}: {wrong[0].status}")
    apart = {distance.epsilon: distance.hausdorff for distance in result.distances}
    return Study(f"flow against (R′), {problem} (ε)", list(map(str, budgets)), [apart[e] for e in budgets], 1.8)


def studies(quick: bool) -> Iterator[Study]:
    for method in ("perimeter", "adversarial", "flow"):
        yield in_space("bean2", method, 3 if quick else 4)
    yield in_steps("bean2", [4, 8, 16] if quick else [4, 8, 16, 32])
    yield as_epsilon_falls("bean2", [0.002, 0.001, 0.0005, 0.00025], 1e-8)
    if not quick:
        for problem in ("ball3", "peanut3"):
            for method in ("perimeter", "adversarial"):
                yield in_space(problem, method, 4)
        yield as_epsilon_falls("ball3", [0.1, 0.05, 0.025], 1e-5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="2D only, with fewer levels")
    quick, done = parser.parse_args().quick, []

    def rows() -> Iterator[list]:
        for study in studies(quick):
            done.append(study)
            errors = ", ".join(f"{error:.1e}" for error in study.errors)
            verdict = f"{study.least_order}, {'met' if study.met else 'missed'}"
            yield [study.name, "; ".join(study.levels), errors, f"{study.order:.2f}", verdict]

    with threadpool_limits(1):
        print_table(["Study", "Levels", "Errors", "Order", "At least"], rows())
    return int(not all(study.met for study in done))


if __name__ == "__main__":
    raise SystemExit(main())
