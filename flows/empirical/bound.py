"""The least adversarial risk of a labelled sample, with the attack and the classifier that attain it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from flows.arrays import Floats, Ints, Mask
from flows.empirical.bound_input import Problem, checked_budgets, checked_points, checked_problem
from flows.empirical.pairing.solver import PairingSolver
from flows.empirical.pairing.tree import merge_duplicates
from flows.errors import InputError

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_FEWEST_ROWS = 16  # in a subsample of the trend


@dataclass(frozen=True, eq=False)
class Witness:
    """An optimal attack and an optimal classifier at one ε. Their weights are equal, which proves both optimal."""

    epsilon: float
    pairs: Ints  # (m, 2): a row of class 0 and a row of class 1, at most 2ε apart
    amounts: Ints | Floats  # (m,): the weight that each pair takes from each of its rows
    cover: Mask  # (n,): the rows that the classifier gives up; they include one of any two that could be paired
    _problem: Problem = field(repr=False)

    @property
    def midpoints(self) -> Floats:
        """Where the attack moves both rows of each pair, as (m, d)."""
        return self._problem.points[self.pairs].mean(axis=1, dtype=np.float64)

    def predict(self, points: ArrayLike) -> np.ndarray:
        """The label of the nearest row outside the cover: right within ε of each such row."""
        queries = checked_points(points)
        if queries.shape[1] != self._problem.points.shape[1]:
            raise InputError(f"the points have {queries.shape[1]} features, not {self._problem.points.shape[1]}")
        nearest = self._uncovered.query(queries, p=self._problem.norm)[1]
        return self._problem.classes[self._problem.labels[self._kept[nearest]]]

    @cached_property
    def _kept(self) -> Ints:
        return np.flatnonzero(~self.cover & (self._problem.masses > 0))

    @cached_property
    def _uncovered(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self._problem.points[self._kept])


@dataclass(frozen=True, eq=False)
class SampleBound:
    """The optimum of one sample at each ε. That of the population is usually larger: see `trend`."""

    epsilon: Floats
    pairs: Ints | Floats  # the most rows, or weight, of each class that can be paired within 2ε
    n: int | float  # the number of rows, or their weight
    _problem: Problem = field(repr=False)
    _solver: PairingSolver = field(repr=False)

    @property
    def risk(self) -> Floats:
        """The least share of the sample on which a classifier can be made to err."""
        return self.pairs / self.n

    def witness(self, epsilon: float) -> Witness:
        (budget,) = checked_budgets(float(epsilon))
        next(self._solver.sweep([budget]))
        pairs, masses = self._solver.pairs()
        amounts = np.asarray(masses * self._problem.unit)
        return Witness(float(budget), pairs, amounts, self._solver.cover(), self._problem)

    def trend(self, halvings: int = 5, seed: int = 0) -> list["SampleBound"]:
        """The optima of nested random subsamples of ½, ¼, … of each class's rows, the smallest first, then this one."""
        problem, random = self._problem, np.random.default_rng(seed)
        shuffled = []
        for label in (0, 1):
            rows = np.flatnonzero(problem.labels == label)
            # Put the rows in an order of their own first, so that the subsamples do not depend on the file's.
            places = merge_duplicates(problem.points, problem.masses, rows)[2]
            shuffled.append(random.permutation(rows[np.lexsort((problem.masses[rows], places))]))
        results = [self]
        for step in range(1, halvings + 1):
            rows = np.concatenate([own[: math.ceil(len(own) / 2**step)] for own in shuffled])
            if len(rows) < _FEWEST_ROWS or not problem.masses[rows].any():
                break
            results.append(_solved(problem.restricted(rows), self.epsilon))
        return results[::-1]


def bound(
    points: ArrayLike, labels: ArrayLike, epsilon: ArrayLike, *, norm: float | str = 2, weights: ArrayLike | None = None
) -> SampleBound:
    """The least adversarial risk that any classifier has on these rows, for one ε or a list of them.

    `points` has shape (n, d), and `labels` two distinct values, of which the lesser is class 0. The adversary moves
    each row by at most ε in the `norm` 1, 2 or inf. Rows exactly 2ε apart, as written in decimal, can be confused.
    """
    budgets = checked_budgets(epsilon)
    return _solved(checked_problem(points, labels, norm, weights), budgets)


def _solved(problem: Problem, budgets: Floats) -> SampleBound:
    solver = PairingSolver(problem.points, problem.labels, problem.masses, problem.norm)
    increasing, places = np.unique(budgets, return_inverse=True)
    paired = np.array(list(solver.sweep(increasing.tolist())))[places]
    return SampleBound(budgets, paired * problem.unit, int(problem.masses.sum()) * problem.unit, problem, solver)
