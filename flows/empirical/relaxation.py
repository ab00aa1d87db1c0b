"""The exact convex relaxation of adversarial training on a grid, through its dual: a pairing of the two classes."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.signal import fftconvolve
from scipy.spatial import ConvexHull

from flows.arrays import Floats, Ints, Mask
from flows.empirical.pairing.solver import PairingSolver
from flows.errors import InputError, SolverError
from flows.nonlocal_tv import GridClasses, dilated

# Masses are rounded down to whole units, so many in all, which keeps the dual bound a bound.
UNITS = 2**56
MAX_COORDINATES = 100_000_000
FIRST_BAND = 4  # its half-width, in units of ε


@dataclass(frozen=True, eq=False)
class Relaxation:
    minimiser: Floats  # of the grid's shape; it takes only the values 0 and 1, so it is its own level set
    value: float  # E|u − y| + ε TV_ε(u) of the minimiser
    dual_bound: float  # the mass of a pairing: no function on the grid does better


def solve_relaxation(grid: GridClasses, epsilon: float) -> Relaxation:
    """The least E|u(x) − y| + ε TV_ε(u) over u with values in [0, 1]; it is also the least L_ε of any set of nodes.

    Masses of the two classes conflict if some node is in the balls of both, and the dual pairs up conflicting mass.
    Far from the Bayes boundary each node pairs with itself. So only a band is solved, wider until the gap closes.
    """
    ball, unit = grid.ball(epsilon), grid.masses.sum() / UNITS
    units = (grid.masses / unit).astype(np.int64)
    rounding = unit * units.size + 1e-13 * grid.masses.sum()
    to_zeros, to_ones = (_distance_to(units[label] > units[1 - label], grid.spacing) for label in (0, 1))
    depth, width = np.maximum(to_zeros, to_ones), FIRST_BAND * epsilon
    while True:
        band = depth <= width
        paired, spared = _pair(units * band, ball)
        kept = np.where(band, spared, to_ones < to_zeros) & (units[1] > 0)
        inside = dilated(kept.astype(np.int8), ball) > 0
        value, bound = grid.adversarial_risk(inside, epsilon), unit * (paired + units.min(axis=0)[~band].sum())
        if value - bound <= rounding:
            return Relaxation(inside.astype(float), value, min(float(bound), value))  # the sums round differently
        if not width < depth.max() < np.inf:
            raise SolverError(f"the relaxation's value exceeds its dual bound by {value - bound:.1e}")
        width = max(1.6 * width, depth[~band].min())


def _distance_to(nodes: Mask, spacing: Floats) -> Floats:
    return distance_transform_edt(~nodes, spacing) if nodes.any() else np.full(nodes.shape, np.inf)


def _pair(units: Ints, ball: Mask) -> tuple[int, Mask]:
    """The most of the masses (2, *shape) that can be paired, and the class-1 nodes outside a least cover."""
    if not (units[0].any() and units[1].any()):
        return 0, units[1] > 0
    places, faces = np.argwhere(units), _faces(ball)
    labels, nodes = places[:, 0], places[:, 1:]
    if len(nodes) * len(faces) > MAX_COORDINATES:
        limit = MAX_COORDINATES // len(faces) // 2
        raise InputError(f"at this epsilon at most {limit:,} nodes may lie near the boundary; use a coarser grid")
    # The solver is far quicker when it pushes from the class that has a surplus at fewer nodes.
    source = int((units[1] > units[0]).sum() < (units[0] > units[1]).sum())
    # The balls of nodes x and y meet if x − y is in twice the ball's hull. That is a Euclidean ball only roughly, but
    # exactly a ball of the ∞-norm in coordinates along the hull's faces. The margin absorbs rounding on the faces.
    solver = PairingSolver(nodes @ faces.T, labels ^ source, units[units > 0], norm=np.inf)
    paired = next(solver.sweep([1 + 1e-9]))
    pairs = solver.pairs()[0]
    if not _balls_meet(nodes[pairs[:, 0]] - nodes[pairs[:, 1]], ball):
        raise SolverError("the pairing joins nodes whose balls do not meet, so it proves no bound")
    spared = np.zeros(units.shape[1:], dtype=bool)
    spared[tuple(nodes[(labels == 1) & ~solver.cover()].T)] = True
    return paired, spared


def _faces(ball: Mask) -> Floats:
    """Rows a such that the convex hull of the ball's offsets holds just those offsets k with |a·k| ≤ 1 for all a."""
    radii = np.array(ball.shape) // 2
    wide = radii > 0
    # Along an axis with no room in the ball, 3 makes one step more than twice too long.
    axes = np.diag(np.where(wide, 1 / np.maximum(radii, 1), 3))
    if wide.sum() < 2:
        return axes
    planes = ConvexHull((np.argwhere(ball) - radii)[:, wide]).equations
    faces = np.zeros((len(planes), ball.ndim))
    faces[:, wide] = planes[:, :-1] / -planes[:, -1:]
    # Keep one of each pair of opposite faces, and one of the triangles that make up a face.
    rounded = faces.round(11) + 0.0
    leading = rounded[np.arange(len(faces)), (rounded != 0).argmax(axis=1)]
    distinct = np.unique(rounded, axis=0, return_index=True)[1]
    return np.concatenate([faces[distinct[leading[distinct] > 0]], axes[~wide]])


def _balls_meet(offsets: Ints, ball: Mask) -> bool:
    overlaps = fftconvolve(ball.astype(float), ball.astype(float))
    index = offsets + np.array(ball.shape) - 1
    return bool(((index >= 0) & (index < overlaps.shape)).all() and (overlaps[tuple(index.T)] > 0.5).all())
