"""Time the estimators and the grid relaxation:  scripts/run python scripts/benchmark_estimators.py [--quick]

The regression is timed beside CVXPY with Clarabel, if CVXPY is installed. Times are CPU seconds, after a warm-up.
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import flows
from flows.arrays import Floats
from flows.empirical.root_penalty import dual_exponent


def timed[T](job: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return job(), time.process_time() - start


def graph_tv(n: int) -> None:
    random = np.random.default_rng(0)
    flows.GraphTVClassifier().fit(random.random((50, 2)), np.arange(50) % 2)
    for d, ball in ((2, np.pi), (3, 4 * np.pi / 3)):
        points, epsilon = random.random((n, d)), (30 / n / ball) ** (1 / d)
        for name, chance in (("a ramp", points[:, 0]), ("pure noise", 0.5)):
            labels = (random.random(n) < chance).astype(int)
            model, seconds = timed(partial(flows.GraphTVClassifier(epsilon).fit, points, labels))
            print(f"graph TV, {n:,} points in {d}D, 30 neighbours, {name}: {seconds:.2f} s, {model.objective_:.6f}")
    print(f"peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def with_cvxpy(rows: Floats, y: Floats, epsilon: float, p: float) -> float:
    import cvxpy

    theta, intercept = cvxpy.Variable(rows.shape[1]), cvxpy.Variable()
    error = cvxpy.norm(rows @ theta + intercept - y) / np.sqrt(len(y))
    return (
        cvxpy.Problem(cvxpy.Minimize(error + epsilon**0.5 * cvxpy.norm(theta, dual_exponent(p)))).solve("CLARABEL") ** 2
    )


def regression(n: int, d: int) -> None:
    random = np.random.default_rng(0)
    rows = random.normal(size=(n, d))
    y = rows @ random.normal(size=d) + random.normal(size=n)
    has_peer = find_spec("cvxpy") is not None
    if has_peer:
        with_cvxpy(rows[:9], y[:9], 0.01, 2)
    for p in (1, 2, 3, np.inf):
        model, seconds = timed(partial(flows.RobustLinearRegression(0.01, p).fit, rows, y))
        line = f"regression, {n:,} × {d}, p = {p}: {seconds:.3f} s"
        if has_peer:
            value, theirs = timed(partial(with_cvxpy, rows, y, 0.01, p))
            line += f"; CVXPY {theirs:.2f} s ({theirs / seconds:.0f}×), differs by {model.objective_ / value - 1:.0e}"
        print(line)


def relaxation(name: str, cells: int, epsilon: float) -> None:
    classes = flows.load_case(Path(__file__).parent / "cases" / f"{name}.toml").classes
    box = [[-4, 4]] * classes.dimension
    flows.solve_relaxation(flows.GridClasses.sample(classes, box, 8), 1)
    result, seconds = timed(partial(flows.solve_relaxation, flows.GridClasses.sample(classes, box, cells), epsilon))
    print(f"relaxation, {name}, {cells} a side: {seconds:.2f} s, gap {result.value - result.dual_bound:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use small inputs")
    quick = parser.parse_args().quick
    with threadpool_limits(1):
        graph_tv(10_000 if quick else 100_000)
        regression(1000 if quick else 10_000, 100)
        relaxation("bean2", 128 if quick else 512, 0.1)
        relaxation("peanut3", 32 if quick else 64, 0.25)
