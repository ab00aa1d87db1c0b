"""The hunt for islands too small for a grid: where a continuous score dips towards the other class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.auditing.view import View
from flows.auditing.wrapping import NotExactError
from flows.errors import InputError
from flows.geometry.grid import Grid, diameters

TRIALS = 1000  # segments on which a score is tested for jumps, and starts of each kind of descent
HALVINGS = 36
# In units of its usual size, what a continuous score changes by after those halvings is far below this.
LEAST_JUMP = 3e-3
SHORT_STEP = 1e-3  # in working coordinates; a score that is the same after it is flat
# A cell may hide a crossing if its score is within this many times the error of linear interpolation from zero, …
SAFETY = 4
# … unless the score is so nearly linear that the error is under this share of its range.
NEARLY_LINEAR = 0.15
DESCENT_STEPS = 48
KEPT_ROWS = ("support_vectors_", "_fit_X")


@dataclass(frozen=True)
class Margin:
    """A classifier's score, less its value on the boundary."""

    view: View
    level: float

    def __call__(self, points: Floats) -> Floats:
        return self.view.scores(points) - self.level


def learnt_points(view: View) -> Floats:
    """The rows that kernel machines and neighbours keep, around which their islands lie."""
    found = [view.survey[:0]]
    for part in view.parts:
        for name in KEPT_ROWS:
            rows = getattr(part.estimator, name, None)
            if isinstance(rows, np.ndarray) and (affine := view.affine_map(part)) is not None:
                matrix, shift = affine
                if rows.shape[1:] == shift.shape:
                    found.append((rows - shift) @ np.linalg.pinv(matrix))
    return np.vstack(found)


def margin_of(view: View) -> Margin:
    """Raises NotExactError unless the scores can lead to islands: they slope, do not jump, and tell the labels."""
    points, labels = view.survey, view.survey_labels
    try:
        scores = view.scores(points)
    except (InputError, NotImplementedError):
        raise NotExactError("the model's scores cannot be read") from None
    random = np.random.default_rng(0)
    start, end = random.integers(len(points), size=(2, TRIALS))
    moved = np.clip(points[start] + SHORT_STEP * random.normal(size=points[start].shape), *view.box.T)
    if np.mean(view.scores(moved) == scores[start]) > 0.5:
        raise NotExactError("only labels are known, or scores that are as flat")
    size = np.median(np.abs(scores - np.median(scores)))
    if _largest_jump(lambda x: np.arcsinh(view.scores(x) / size), points[start], points[end]) > LEAST_JUMP:
        raise NotExactError("the scores jump")
    low, high = scores[~labels].max(initial=-np.inf), scores[labels].min(initial=np.inf)
    if low > high + LEAST_JUMP * size:
        raise NotExactError("the scores do not tell the labels")
    # A wrapper may have moved the threshold from 0.
    return Margin(view, float(np.clip(0, min(low, high), max(low, high))))


def _largest_jump(function: Callable[[Floats], Floats], start: Floats, end: Floats) -> float:
    """Halve each segment again and again, and keep the half on which the function changes more."""
    at_start, at_end = function(start), function(end)
    for _ in range(HALVINGS):
        middle = (start + end) / 2
        at_middle = function(middle)
        first = np.abs(at_middle - at_start) > np.abs(at_end - at_middle)
        start, end = np.where(first[:, None], start, middle), np.where(first[:, None], middle, end)
        at_start, at_end = np.where(first, at_start, at_middle), np.where(first, at_middle, at_end)
    return float(np.abs(at_end - at_start).max())


class Hunt:
    """`finest` gives the size below which a cell at each place is not worth splitting."""

    def __init__(self, margin: Margin, finest: Callable[[Floats], Floats]) -> None:
        self._margin, self._finest, self._values = margin, finest, np.empty(0)
        self._suspects: list[tuple[Floats, Floats, Floats]] = []

    def may_hide_crossing(self, grid: Grid, cells: Ints) -> Mask:
        """The cells in which the margin may vanish and is far from linear."""
        self._values = np.append(self._values, self._margin(grid.points[len(self._values) :]))
        corners, values = grid.points[cells], self._values[cells]
        centres = corners.mean(axis=1)
        errors = self._margin(centres) - values.mean(axis=1)
        # One centre can be right by chance, so a cell takes the worst error of those around it.
        around = np.zeros(len(grid.points))
        np.maximum.at(around, cells, np.abs(errors)[:, None])
        worst, low, high = around[cells].max(axis=1), values.min(axis=1), values.max(axis=1)
        marked = (low < SAFETY * worst) & (high > -SAFETY * worst) & (worst > NEARLY_LINEAR * (high - low))
        marked[marked] = diameters(corners[marked]) > self._finest(centres[marked])
        # How much of the way to the other class a cell's centre sags.
        sags = np.where((low * high > 0) & ~marked, -errors / np.where(low * high > 0, values.mean(axis=1), 1), 0)
        deepest = _largest(sags)
        self._suspects.append((sags[deepest], corners[deepest], values[deepest]))
        return marked

    def finds(self, grid: Grid) -> Floats:
        """Points of the other class, reached from the grid's pits and from the cells that sag most."""
        self._values = values = np.append(self._values, self._margin(grid.points[len(self._values) :]))
        around, sizes = np.full(len(values), np.inf), np.zeros(len(values))
        corners, own_sizes = values[grid.cells], diameters(grid.points[grid.cells])
        for corner, nodes in enumerate(grid.cells.T):
            others = np.delete(corners, corner, axis=1) * np.sign(corners[:, corner, None])
            np.minimum.at(around, nodes, others.min(axis=1))
            np.maximum.at(sizes, nodes, own_sizes)
        pits = _largest(np.where(np.abs(values) <= around, 1 - np.abs(values) / (around + 1e-300), 0))
        level = np.zeros(grid.points[pits].shape)
        from_pits = self._descended(grid.points[pits], np.sign(values[pits]), sizes[pits], level, grid.box)
        # On a slope, a narrow dip is a pit only once the slope is taken away.
        sags, cells, values = map(np.concatenate, zip(*self._suspects, strict=True))
        cells, values = cells[_largest(sags)], values[_largest(sags)]
        slopes = np.linalg.solve(cells[:, 1:] - cells[:, :1], (values[:, 1:] - values[:, :1])[:, :, None])[:, :, 0]
        from_slopes = self._descended(cells.mean(axis=1), np.sign(values[:, 0]), diameters(cells), slopes, grid.box)
        return np.vstack([from_pits, from_slopes])

    def _descended(self, points: Floats, signs: Floats, sizes: Floats, slopes: Floats, box: Floats) -> Floats:
        """Compass search for the least of sign·(margin − slope·x), then of sign·margin. Returns where that is < 0."""
        d, found = len(box), [points[:0]]
        compass, steps = np.vstack([np.zeros(d), np.eye(d), -np.eye(d)]), sizes / 4
        for count in range(DESCENT_STEPS):
            if count == DESCENT_STEPS // 4:
                slopes, steps = 0 * slopes, 4 * steps
            trials = np.clip(points[:, None] + steps[:, None, None] * compass, *box.T)
            values = self._margin(trials.reshape(-1, d)).reshape(trials.shape[:2])
            crossed = signs[:, None] * values < 0
            found.append(trials[crossed & (np.cumsum(crossed, axis=1) == 1)])
            best = (signs[:, None] * (values - np.einsum("ntd,nd->nt", trials, slopes))).argmin(axis=1)
            points, steps = trials[np.arange(len(best)), best], np.where(best == 0, steps / 2, steps)
            points, signs, steps, slopes = (array[~crossed.any(axis=1)] for array in (points, signs, steps, slopes))
        return np.vstack(found)


def _largest(values: Floats) -> Ints:
    """The places of the largest positive values."""
    positive = np.flatnonzero(values > 0)
    return positive[np.argsort(-values[positive])[:TRIALS]]
