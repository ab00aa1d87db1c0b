"""The endpoint ODEs of (AT): the branch of solutions of f₀(x + εn) = f₁(x − εn) that starts at the Bayes set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import LOG_ZERO, Classes
from flows.endpoints.jumps import NEGLIGIBLE_MASS, locate_jumps
from flows.endpoints.line import VOID, Line, resolve
from flows.endpoints.minimiser import Objective
from flows.endpoints.path import STRICT
from flows.errors import InputError
from flows.results import Event

FOLD_SPEED = 1e5  # speed grows as 1/√(distance in ε) towards a fold, so this is within about 1e-10 of it
REASONS = ["the crossing is not strict", "the densities jump or vanish", "two endpoints are within 2ε"]


@dataclass(frozen=True)
class Branch:
    """The endpoints that follow the ODEs. Nothing is known, or reported, beyond the largest ε."""

    epsilons: Floats  # (k,)
    endpoints: Floats  # (k, n), increasing along each row; NaN after the branch has ended
    normals: Floats  # (n,): −1 at a left end of A, +1 at a right end
    end: Event | None
    loses_optimality: Event | None  # None if the branch is the global minimiser for as long as it lasts


def endpoint_branch(classes: Classes, epsilons: Sequence[float]) -> Branch:
    """Integrate the endpoint ODEs from the Bayes set, for any number of intervals."""
    line = resolve(classes)
    return follow_branch(line, epsilons, locate_jumps(line, "adversarial", checked_budgets(epsilons)))


def checked_budgets(epsilons: Sequence[float]) -> list[float]:
    for epsilon in epsilons:
        if not 0 <= epsilon < np.inf:
            raise InputError(f"epsilon must be finite and not negative, not {epsilon}")
    return [float(epsilon) for epsilon in epsilons]


def follow_branch(line: Line, epsilons: Sequence[float], jumps: list[Event]) -> Branch:
    bayes = Objective(line).minimiser(least_gain=NEGLIGIBLE_MASS)
    budgets, start, normals = np.array(epsilons, dtype=np.float64), bayes.points[:, 0], bayes.normals[:, 0]
    endpoints = np.where(budgets[:, None] == 0, start, np.nan)
    end = _Equations(line, normals).integrate(start, budgets, endpoints) if len(start) and budgets.any() else None
    jump = next((jump for jump in jumps if end is None or jump.epsilon < end.epsilon), None)
    loss = jump and Event("adversarial", jump.epsilon, "the branch stops being optimal", jump.place)
    return Branch(budgets, endpoints, normals, end, loss)


@dataclass(frozen=True)
class _Equations:
    line: Line
    normals: Floats

    def terms(self, epsilon: float, x: Floats) -> tuple[Floats, Floats, Floats]:
        """dx/dε = −n (f₀′ + f₁′) / (f₀′ − f₁′), with f₀′ at x + εn and f₁′ at x − εn, both divided by f₀ = f₁.

        Returns the numerator, the denominator times n (positive at a strict crossing), and log(f₁/f₀).
        """
        classes, step = self.line.classes, epsilon * self.normals
        log0, slope0 = classes.densities[0].log_density_and_gradient((x + step)[:, None])
        log1, slope1 = classes.densities[1].log_density_and_gradient((x - step)[:, None])
        log0, log1 = np.maximum([log0, log1] + np.log(classes.weights)[:, None], LOG_ZERO)
        # In a gap of the support an endpoint stays where it is.
        strictness = np.where(
            np.maximum(log0, log1) > VOID, self.normals * (slope0 - slope1)[:, 0], 1 / self.line.scale
        )
        return -(slope0 + slope1)[:, 0], strictness, log1 - log0

    def velocity(self, epsilon: float, x: Floats) -> Floats:
        push, strictness, _ = self.terms(epsilon, x)
        return push / np.maximum(strictness, self.least_strictness(push) / 2)

    def least_strictness(self, push: Floats) -> Floats:
        return np.abs(push) / FOLD_SPEED + STRICT / self.line.scale

    def ending(self, epsilon: float, x: Floats) -> Event | None:
        push, strictness, residual = self.terms(epsilon, x)
        off_branch = np.abs(residual) > 1e-6 + 1e-8 * self.line.scale * np.abs(strictness)
        crowded = np.diff(x, append=np.inf) < 2 * epsilon
        failures = [(strictness < self.least_strictness(push)) & ~off_branch, off_branch, crowded]
        for reason, endpoint in np.argwhere(failures)[:1]:
            return Event("adversarial", float(epsilon), f"the branch ends: {REASONS[reason]}", x[[endpoint]])
        return None

    def longest_step(self, epsilon: float, x: Floats) -> float:
        """So that neither x + ε nor x − ε steps over a narrow component."""
        sides, nodes = np.array([[-1], [1]]), self.line.coarse
        places, speeds = x + sides * epsilon, self.velocity(epsilon, x) + sides
        target = np.searchsorted(nodes, places) + np.where(speeds > 0, 8, -8)
        room = np.where((target >= 0) & (target < len(nodes)), nodes.take(target, mode="clip") - places, np.inf)
        return float(np.min(np.abs(room) / (np.abs(speeds) + 1e-3)))

    def integrate(self, start: Floats, budgets: Floats, endpoints: Floats) -> Event | None:
        """Fill in the rows of `endpoints` that the branch reaches, and return its end if it has one."""
        from scipy.integrate import DOP853

        precision = 1e-13 * self.line.scale + self.line.rounding
        # The unknown is the displacement, so that the relative tolerance does not depend on the origin.
        solver = DOP853(
            lambda epsilon, moved: self.velocity(epsilon, start + moved),
            0.0,
            np.zeros(len(start)),
            budgets.max(),
            rtol=1e-12,
            atol=precision,
        )
        end = self.ending(0.0, start)
        while end is None and solver.status == "running":
            solver.max_step = self.longest_step(solver.t, start + solver.y)
            solver.step()
            if solver.status == "failed":  # the step has shrunk to rounding
                return Event("adversarial", float(solver.t), "the branch ends: its equations are singular")
            moved, low, high = solver.dense_output(), solver.t_old, solver.t
            if end := self.ending(high, start + solver.y):
                for _ in range(50):
                    middle = (low + high) / 2
                    earlier = self.ending(middle, start + moved(middle))
                    low, high, end = (low, middle, earlier) if earlier else (middle, high, end)
            reached = (budgets > solver.t_old) & (budgets <= high)
            endpoints[reached] = start + moved(budgets[reached]).T
        return end
