"""Integrals over simplices that err on the low side.

The integrands of the lower bounds have kinks and jumps, at which the difference of two fixed rules says little. So each
cell is sampled at random points: the sum is unbiased whatever the integrand, and its variance can be measured. A
point comes with its images under the cyclic shifts of the corners, which makes the rule exact for linear functions.
For more accuracy a cell is divided into equal parts, which are all sampled alike.
"""

from collections.abc import Callable

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled

# The allowance, in standard deviations. A normal variable exceeds it once in 10⁹ times.
DEVIATIONS = 6.0
# Two draws in each part are the fewest that show a variance.
DRAWS = 2

# From cells (n,) and barycentric coordinates (n, k, corners): some functions' values (functions, n·k).
type Integrand = Callable[[Ints, Floats], Floats]


def sampled_means(
    integrand: Integrand, divisions: Ints, dimension: int, random: np.random.Generator, block_size: int
) -> tuple[Floats, Floats]:
    """Every function's mean over each cell, and the variance of the first. `divisions` are those of a cell's edges."""
    parts, corners = divisions**dimension, dimension + 1
    stops = np.unique(np.searchsorted(np.cumsum(parts), np.arange(block_size, parts.sum(), block_size)))
    means, variances = [], []
    for block in np.split(np.arange(len(parts)), stops[stops > 0]):
        counts = parts[block]
        cells, starts = np.repeat(block, counts), np.cumsum(counts) - counts
        values = integrand(
            cells, _in_parts(random.standard_exponential((len(cells), DRAWS, corners)), divisions[block])
        )
        values = values.reshape(len(values), len(cells), DRAWS, corners) @ np.ones(corners)
        first, second = np.moveaxis(values, 2, 0) / (parts[cells] * DRAWS * corners)
        means.append(np.add.reduceat(first + second, starts, axis=1))
        variances.append(np.add.reduceat((first[0] - second[0]) ** 2, starts))
    return np.concatenate(means, axis=1), np.concatenate(variances)


def finer_divisions(
    divisions: Ints,
    dimension: int,
    variances: Floats,
    aim: float,
    most_parts: int,
    around: Callable[[Floats], Floats],
    total: Callable[[float], float] = float,
) -> Ints:
    """The cheapest for an allowance of `aim`, if n parts leave the variance v/nʳ, as they do at a kink.

    Two draws can agree by chance, so the mean `around` each cell has its say. `total` adds up over ranks.
    """
    rate = 1 + 3 / dimension
    own = np.sqrt(variances * divisions ** (dimension * rate))
    shares = np.maximum(own, around(own)) ** (2 / (rate + 1))
    whole = total(shares.sum())
    wanted = shares * min((whole * (DEVIATIONS / aim) ** 2) ** (1 / rate), most_parts / whole)
    return np.maximum(np.round(wanted ** (1 / dimension) + 0.2).astype(np.int64), divisions)


@compiled()
def _in_parts(exponentials: Floats, divisions: Ints) -> Floats:
    """Barycentric coordinates (parts, draws · shifts, d + 1) of uniform points in each part of successive cells.

    A cell is {1 ≥ x₁ ≥ … ≥ x_d ≥ 0}. Sorting the coordinates takes that simplex, in each of the kᵈ small cubes of the
    unit cube, to one of the cell's kᵈ parts.
    """
    _, draws, corners = exponentials.shape
    result, x, row = np.empty((len(exponentials), draws * corners, corners)), np.zeros(corners), 0
    for k in divisions:
        for part in range(k ** (corners - 1)):
            for draw in range(draws):
                whole = 0.0
                for corner in range(corners):
                    whole += exponentials[row, draw, corner]
                for shift in range(corners):
                    cube, running = part, 0.0
                    for axis in range(corners - 1):
                        running += exponentials[row, draw, (axis + shift) % corners] / whole
                        x[axis], place = (cube % k + running) / k if k > 1 else running, axis
                        cube = cube // k if k > 1 else 0
                        while place and x[place - 1] > x[place]:
                            x[place - 1], x[place], place = x[place], x[place - 1], place - 1
                    x[corners - 1] = 1.0
                    for corner in range(corners):
                        result[row, draw * corners + shift, corner] = x[corner] - (x[corner - 1] if corner else 0.0)
            row += 1
    return result
