"""Per against Per_ε on a wiggly boundary:  scripts/run python scripts/examples/wiggly_boundary.py [PICTURE]

A lies below y = a·cos(2πx/λ), and ρ = 1. Per counts every wiggle. Per_ε hardly sees those finer than ε, and tends to
Per as ε → 0.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flows import GridClasses
from flows.arrays import Floats

AMPLITUDE, WAVELENGTH = 0.025, 0.08
EPSILONS = 0.32 / 2 ** np.arange(8)


def height(x: Floats) -> Floats:
    return AMPLITUDE * np.cos(2 * np.pi * x / WAVELENGTH)


def nonlocal_perimeter(epsilon: float) -> float:
    """For each unit of width. By symmetry, half a wave is enough; the grid must be much finer than ε."""
    columns = int(np.ceil(max(50 * WAVELENGTH / 2 / epsilon, 100)))
    spacing = WAVELENGTH / 2 / columns
    rows = 2 * int(np.ceil((AMPLITUDE + epsilon) / spacing)) + 2
    grid = GridClasses.equal(np.ones((columns, rows)), spacing, origin=[spacing / 2, spacing * (1 - rows) / 2])
    x, y = np.moveaxis(grid.points, -1, 0)
    return grid.perimeter(y < height(x), epsilon) / (WAVELENGTH / 2)


def main(picture: Path) -> tuple[float, list[float]]:
    x = np.linspace(0, 5 * WAVELENGTH, 20_001)
    length = float(np.hypot(np.diff(x), np.diff(height(x))).sum() / x[-1])
    values = [nonlocal_perimeter(epsilon) for epsilon in EPSILONS]
    print(f"Per = {length:.4f} for each unit of width\n{'ε':>8}{'Per_ε':>9}")
    for epsilon, value in zip(EPSILONS, values, strict=True):
        print(f"{epsilon:8.4f}{value:9.4f}")

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    x = x[::20]
    for epsilon, colour in ((EPSILONS[2], "#c6dbef"), (EPSILONS[5], "#6baed6")):
        gaps = np.abs(x[:, None] - x)
        lift = np.where(gaps <= epsilon, np.sqrt(np.maximum(epsilon**2 - gaps**2, 0)), -np.inf)
        low, high = (height(x) - lift).min(axis=1), (height(x) + lift).max(axis=1)
        left.fill_between(x, low, high, color=colour, label=f"ε = {epsilon:g}")
    left.plot(x, height(x), "k", label="boundary")
    left.set(aspect="equal", title="Per_ε is the area within ε of the boundary, over 2ε", ylim=(-0.15, 0.11))
    left.legend(loc="lower center", ncols=3, frameon=False)
    right.semilogx(EPSILONS, values, "o-", label="Per_ε")
    right.axhline(length, color="k", linestyle="--", label="Per")
    right.axhline(1, color="grey", linestyle=":", label="a straight boundary")
    right.set(xlabel="ε", ylabel="for each unit of width", title="Per_ε tends to Per as ε → 0")
    right.legend(loc="center left")
    figure.savefig(picture, dpi=130)
    return length, values


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "wiggly_boundary.png"))
