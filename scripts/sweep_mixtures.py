"""Solve seeded random Gaussian mixtures, check every claim that can be checked, and report the shares.

scripts/run python scripts/sweep_mixtures.py --dimension 2 --count 200
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np

import flows
from flows.geometry.locator import nearest
from flows.methods.minimisers import value
from flows.results import MINIMISERS


def random_classes(dimension, seed):
    """1 to 6 components a class, with standard deviations from 0.3 to 1.5 along random axes."""
    rng = np.random.default_rng([dimension, seed])

    def mixture():
        count = rng.integers(1, 7)
        axes = np.linalg.qr(rng.normal(size=(count, dimension, dimension)))[0]
        variances = np.exp(rng.uniform(np.log(0.3), np.log(1.5), (count, 1, dimension))) ** 2
        covariances = (axes * variances) @ axes.transpose(0, 2, 1)
        means = rng.normal(0, 1.5, (count, dimension))
        return flows.GaussianMixture(rng.dirichlet(np.full(count, 3)), means, covariances)

    prior = rng.uniform(0.3, 0.7)
    return flows.Classes((prior, 1 - prior), (mixture(), mixture()))


def separation(classes, first, second):
    """The largest distance from one boundary to the other where the tolerance is promised."""
    worst = 0.0
    for own, other in ((first, second), (second, first)):
        if not own.is_empty:
            log_rho = classes.log_rho(own.points)
            points = own.points[log_rho >= log_rho.max() + np.log(1e-3)]
            worst = max(worst, np.inf if other.is_empty else nearest(other, points).distances.max())
    return worst


def faults(case, result, confirm):
    """What is wrong with a result, in words."""
    rows = [row for row in result.solutions if row.boundary is not None]
    for row in result.solutions:
        if row.status.startswith("failed") or row.boundary is None:
            yield f"{row.method} {row.epsilon}: {row.status}"
        if row.method in MINIMISERS and row.boundary is not None:
            least = min(value(replace(other, method=row.method)) for other in rows if other.epsilon == row.epsilon)
            if row.lower_bound is not None and row.lower_bound > least + 1e-7:
                yield f"{row.method} {row.epsilon}: the lower bound is above a value attained"
            if row.status == "ok" and value(row) > least + 1e-5:
                yield f"{row.method} {row.epsilon}: beaten by {value(row) - least:.1e}"
    passed = [row for row in rows if row.status == "ok"] if confirm else []
    reruns = {}
    for family in (MINIMISERS, ("flow", "curvature")):
        if wanted := [row for row in passed if row.method in family]:
            methods, budgets = sorted({row.method for row in wanted}), sorted({row.epsilon for row in wanted})
            finer = flows.solve(replace(case, tolerance=result.tolerance / 10, methods=methods, epsilon=budgets))
            reruns |= {(row.method, row.epsilon): row for row in finer.solutions}
    for row in passed if reruns else []:
        check = reruns[row.method, row.epsilon]
        apart = np.inf if check.boundary is None else separation(case.classes, row.boundary, check.boundary)
        if apart > 1.1 * result.tolerance:
            multiple = apart / result.tolerance
            yield f"{row.method} {row.epsilon}: {multiple:.3g} tolerances from the rerun ({check.status})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimension", type=int, default=2)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--methods", default="flow,perimeter,adversarial")
    parser.add_argument("--epsilon", default="0.05,0.15")
    parser.add_argument("--no-rerun", action="store_true", help="skip the rerun at a tenth of the tolerance")
    options = parser.parse_args()
    statuses, faulty, budgets = Counter(), 0, list(map(float, options.epsilon.split(",")))
    for seed in range(options.first, options.first + options.count):
        case = flows.Case(random_classes(options.dimension, seed), budgets, options.methods.split(","))
        began = time.process_time()
        result = flows.solve(case)
        seconds = time.process_time() - began
        reasons = [(row.method, row.status.split(":")[0]) for row in result.solutions]
        statuses.update(reasons)
        found = list(faults(case, result, not options.no_rerun))
        faulty += bool(found)
        notes = [f"{method}: {reason}" for method, reason in reasons if reason != "ok"] + [f"FAULT {f}" for f in found]
        print(f"seed {seed}: {seconds:.1f} s", *notes, sep="; ", flush=True)
    totals = Counter(method for method, _ in statuses.elements())
    for (method, reason), count in sorted(statuses.items()):
        print(f"{method:12} {reason:20} {count:4} of {totals[method]} ({count / totals[method]:.1%})")
    print(f"{faulty} of {options.count} mixtures have a fault")
    return int(faulty > 0)


if __name__ == "__main__":
    raise SystemExit(main())
