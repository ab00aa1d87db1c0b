"""What pictures show behind the boundaries: a window on the data, the densities in it, and some points."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flows.arrays import Floats, Ints
from flows.densities.classes import Classes
from flows.errors import InputError
from flows.geometry.stretch import Stretch
from flows.output.atomic import replacing
from flows.output.style import CLASS_COLOURS
from flows.results import Solution

if TYPE_CHECKING:
    from flows.case import Case

# By dimension: the standard deviations of each class that are in view, and the grid cells along each side.
REACH = {1: 3.0, 2: 2.0, 3: 1.0}
GRID = {1: 600, 2: 160, 3: 28}
MOST_POINTS = 1500
# A boundary is kept in view where ρ is at least this share of its largest value on the boundaries.
VISIBLE_SHARE = 0.03
# A window that is more oblong than this is stretched.
MOST_OBLONG = 5.0


@dataclass(frozen=True, eq=False)
class Backdrop:
    window: Floats  # (d, 2)
    axis_names: tuple[str, ...]
    class_names: tuple[str, ...]  # none if there are no classes
    densities: Floats  # f₀ and f₁ at the centres of a grid on the window, (2, n, …); empty if not shown
    points: Floats  # rows of the table; in 3D without a table, draws from the densities
    labels: Ints
    stretch: Stretch  # from the coordinates of a result to these

    @staticmethod
    def of(solutions: Sequence[Solution], case: "Case | None" = None) -> "Backdrop":
        """In the coordinates of the solutions."""
        classes, samples = (None, None) if case is None else (case.classes, case.samples)
        window = _window(solutions, case)
        d = len(window)
        names, class_names = tuple("xyz"[:d]), tuple(f"class {label}" for label in range(2 if classes else 0))
        densities, points, labels = np.empty(0), np.empty((0, d)), np.empty(0, dtype=np.int64)
        random = np.random.default_rng(0)
        if classes is not None and d < 3:
            densities = _grid_densities(classes, window)
        if samples is not None:
            names, class_names = tuple(samples.feature_names), tuple(samples.class_names)
            in_view = np.flatnonzero(((samples.points >= window[:, 0]) & (samples.points <= window[:, 1])).all(axis=1))
            chosen = random.choice(in_view, min(len(in_view), MOST_POINTS), replace=False)
            points, labels = samples.points[chosen], samples.labels[chosen]
        elif classes is not None and d == 3 and (masses := _grid_densities(classes, window)).any():
            drawn = random.choice(masses.size, MOST_POINTS // 2, p=masses.ravel() / masses.sum())
            labels, *cell = np.unravel_index(drawn, masses.shape)
            shares = (np.column_stack(cell) + random.random((len(drawn), d))) / GRID[d]
            points = window[:, 0] + shares * np.ptp(window, axis=1)
        return Backdrop(window, names, class_names, densities, points, labels, Stretch.identity(d))

    @staticmethod
    def over_data(solutions: Sequence[Solution], case: "Case") -> "Backdrop":
        """In the table's own coordinates, also if the case is standardized."""
        plain, stretch, data = Backdrop.of(solutions, case), case.stretch, case.data_source or {}
        return Backdrop(
            stretch.box(plain.window),
            tuple(data.get("features") or plain.axis_names),
            tuple(data.get("classes") or plain.class_names),
            plain.densities / stretch.scale.prod(),
            stretch.points(plain.points),
            plain.labels,
            stretch,
        )

    @property
    def dimension(self) -> int:
        return len(self.window)

    @property
    def proportions(self) -> Floats:
        """The sides of the window as drawn, so that the adversary's ball looks round; the longest is 1."""
        sides = np.ptp(self.window, axis=1) / self.stretch.scale
        return sides / sides.max() if sides.max() <= MOST_OBLONG * sides.min() else np.ones(len(sides))

    def image(self) -> np.ndarray:
        """In 2D, RGB rows from the top down: the hue tells the class, and the depth tells ρ."""
        densities = self.densities.transpose(2, 1, 0)[::-1]
        rho = densities.sum(axis=2, keepdims=True) + np.finfo(float).tiny
        colours = np.array([list(bytes.fromhex(colour[1:])) for colour in CLASS_COLOURS])
        # A quantile, so that one narrow peak does not bleach the rest.
        depth = 0.6 * np.sqrt(rho / np.maximum(rho, np.quantile(rho, 0.995)))
        return np.round(255 + depth * ((densities / rho) @ colours - 255)).astype(np.uint8)

    def save(self, path: Path) -> None:
        with replacing(path) as stream:
            np.savez(
                stream, **{name: value for name, value in vars(self).items() if name != "stretch"}, **vars(self.stretch)
            )

    @staticmethod
    def load(path: Path) -> "Backdrop":
        if not path.exists():
            raise InputError(f"{path}: this file is missing. Run the case again with --resume.")
        with np.load(path) as saved:
            axes, classes = (tuple(saved[key].tolist()) for key in ("axis_names", "class_names"))
            stretch = Stretch(saved["centre"], saved["scale"])
            return Backdrop(
                saved["window"], axes, classes, saved["densities"], saved["points"], saved["labels"], stretch
            )


def _grid_densities(classes: Classes, window: Floats) -> Floats:
    count = GRID[len(window)]
    axes = [low + (np.arange(count) + 0.5) * (high - low) / count for low, high in window]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = np.exp([classes.log_f(label, grid.reshape(-1, len(window))) for label in (0, 1)])
    return values.reshape(2, *grid.shape[:-1])


def _window(solutions: Sequence[Solution], case: "Case | None") -> Floats:
    """The box reaches far into the tails; the window holds the bulk of each class and the boundaries that matter."""
    boundaries = [solution.boundary for solution in solutions if solution.boundary is not None]
    classes = None if case is None else case.classes
    marks = [boundary.points[:: 1 + len(boundary.points) // 2000] for boundary in boundaries if not boundary.is_empty]
    if classes is not None:
        if marks:
            nodes = np.concatenate(marks)
            log_rho = classes.log_rho(nodes)
            marks = [nodes[log_rho >= log_rho.max() + np.log(VISIBLE_SHARE)]]
        for density in classes.densities:
            mean, covariance = density.moments()
            reach = REACH[len(mean)] * np.sqrt(np.diag(covariance))
            marks.append(np.array([mean - reach, mean + reach]))
    if case is not None and case.samples is not None:
        marks.append(np.quantile(case.samples.points, [0.002, 0.998], axis=0))
    points = np.concatenate(marks or [boundary.box.T for boundary in boundaries] or [np.zeros((1, 1))])
    sides = np.ptp(points, axis=0)
    margin = 0.05 * np.where(sides > 0, sides, sides.max() or 1.0)
    window = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
    if classes is not None and (support := classes.support) is not None:
        window = np.clip(window, support[:, :1], support[:, 1:])
    return window
