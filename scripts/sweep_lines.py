"""Check the minimisers against exact answers: a problem on a line, times a common Gaussian factor, turned at random.

Such a problem has the line's least value, which is found here by dynamic programming, with no code of the package.

scripts/run python scripts/sweep_lines.py --dimension 2 --count 300
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import norm, special_ortho_group

import flows
from flows.results import MINIMISERS

DEFAULT_GAP = {2: 2e-3, 3: 1e-2}
LEAST_GAP = 1e-7  # an absolute gap that always counts as closed
ROUNDING = 1e-12


@dataclass(frozen=True)
class Line:
    """For each class its prior, and its components as rows of weight, mean and standard deviation."""

    priors: tuple[float, float]
    components: tuple[np.ndarray, np.ndarray]

    def _sum(self, function, label, x):
        weights, means, deviations = self.components[label].T
        return self.priors[label] * function(np.asarray(x)[..., None], means, deviations) @ weights / weights.sum()

    def _cost(self, x, normal, method, epsilon):
        """What an endpoint with this outward normal adds to the value."""
        shift = normal * epsilon * (method == "adversarial")
        cost = normal * (self._sum(norm.cdf, 0, x + shift) - self._sum(norm.cdf, 1, x - shift))
        if method == "perimeter":
            cost += epsilon * (self._sum(norm.pdf, 0, x) + self._sum(norm.pdf, 1, x))
        return cost

    def least(self, method, epsilon):
        """The best alternating choice among the local minima of the endpoints' costs."""
        x, ends = np.linspace(-25, 25, 10_001), []
        for normal in (1, -1):
            costs = self._cost(x, normal, method, epsilon)
            for k in np.flatnonzero((costs[1:-1] < costs[:-2]) & (costs[1:-1] <= costs[2:])):
                arguments = normal, method, epsilon
                best = minimize_scalar(self._cost, bounds=x[[k, k + 2]], args=arguments, options={"xatol": 1e-8})
                ends.append((best.x, normal, best.fun))
        outside = inside = 0.0
        for _, normal, cost in sorted(ends):
            if normal > 0:
                outside = min(outside, inside + cost)
            else:
                inside = min(inside, outside + cost)
        return min(outside + self.priors[1], inside + self.priors[0])

    def classes(self, turn):
        """The same problem times a standard Gaussian in the other directions, after the rotation `turn`."""

        def mixture(weights, means, deviations):
            covariances = np.eye(len(turn)) + np.multiply.outer(deviations**2 - 1, np.outer(turn[0], turn[0]))
            return flows.GaussianMixture(weights, np.outer(means, turn[0]), covariances)

        return flows.Classes(self.priors, tuple(mixture(*rows.T) for rows in self.components))


def random_problem(dimension, seed):
    """The line, its case and ε: 1 to 3 components a class, weights from 0.003 to 1 and priors down to 1:1000."""
    rng = np.random.default_rng([dimension, seed, 1])

    def spread(low, high, count=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), count))

    def components():
        count = rng.integers(1, 4)
        return np.column_stack([spread(0.003, 1, count), rng.normal(0, 2, count), spread(0.15, 1, count)])

    odds = spread(1, 1000) ** (rng.choice([-1, 1]) * (rng.random() < 0.5))
    line = Line((odds / (1 + odds), 1 / (1 + odds)), (components(), components()))
    turn = special_ortho_group.rvs(dimension, random_state=rng)
    return line, flows.Case(line.classes(turn), [float(spread(0.05, 1))], MINIMISERS)


def faults(line, row, gap):
    """What is wrong with a minimiser's row, in words."""
    if row.status.startswith("failed"):
        yield row.status
    if row.boundary is None:
        return
    exact = line.least(row.method, row.epsilon)
    value = row.objective if row.method == "perimeter" else row.adversarial_risk
    if row.lower_bound is not None and not row.lower_bound <= exact + ROUNDING:
        yield f"the bound is {row.lower_bound - exact:.1e} above the exact value {exact:.4e}"
    if (row.status == "ok" or row.certified) and abs(value - exact) > max(gap * value, LEAST_GAP):
        yield f"the value is {value:.6e} for an exact {exact:.6e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimension", type=int, default=2)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    tally, faulty = Counter(), 0
    for seed in range(options.first, options.first + options.count):
        line, case = random_problem(options.dimension, seed)
        began = time.process_time()
        rows = [row for row in flows.solve(case).solutions if row.method in MINIMISERS]
        seconds, notes = time.process_time() - began, []
        for row in rows:
            reason = row.status.split(":")[0]
            tally.update([(row.method, reason), (row.method, "certified")][: 1 + bool(row.certified)])
            found = [f"FAULT {fault}" for fault in faults(line, row, DEFAULT_GAP[options.dimension])]
            faulty += bool(found)
            found += [reason] * (reason != "ok") + ["gap open"] * (not row.certified)
            notes += [f"{row.method}: {note}" for note in found]
        print(f"seed {seed}: {seconds:.1f} s", *notes, sep="; ", flush=True)
    for (method, outcome), count in sorted(tally.items()):
        print(f"{method:12} {outcome:20} {count:4} of {options.count} ({count / options.count:.1%})")
    print(f"{faulty} of {2 * options.count} rows have a fault")
    return int(faulty > 0)


if __name__ == "__main__":
    raise SystemExit(main())
