"""Carry log(f₁/f₀) on into the regions where both densities vanish, so that the Bayes boundary leaves them smoothly."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Mask
from flows.densities.classes import LOG_ZERO, Classes

# By dimension, the points along each side of the lattice on which the edge of the support is sought.
LATTICE = {2: 400, 3: 64}
HALVINGS = 12
# The slope is followed this far from the edge, in lattice spacings.
FARTHEST = 20


@dataclass(frozen=True)
class Shore:
    """Points just inside the edge of the support, with log(f₁/f₀) and its gradient."""

    tree: KDTree
    log_ratio: Floats
    gradient: Floats
    spacing: float

    def continued(self, points: Floats) -> Floats:
        """Taylor's formula from the nearest of the points."""
        distances, nearest = self.tree.query(points)
        rise = (self.gradient[nearest] * (points - self.tree.data[nearest])).sum(axis=1)
        return self.log_ratio[nearest] + rise * np.minimum(FARTHEST * self.spacing / (distances + 1e-300), 1)


def is_void(classes: Classes, points: Floats) -> Mask:
    return classes.log_rho(points) < LOG_ZERO / 2


@lru_cache(1)
def shore_of(classes: Classes) -> Shore | None:
    """None if the lattice sees no edge."""
    if (box := classes.support) is None:
        return None
    d = classes.dimension
    axes = [np.linspace(low, high, LATTICE[d]) for low, high in box]
    lattice, spacing = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1), np.ptp(box, axis=1).max() / LATTICE[d]
    void = is_void(classes, lattice.reshape(-1, d)).reshape(lattice.shape[:-1])
    # An island that is smaller than the lattice's cells has a landmark.
    centres = np.clip(classes.landmarks.means, *box.T).repeat(2 * d, axis=0)
    around = np.clip(centres + spacing * np.resize(np.vstack([np.eye(d), -np.eye(d)]), centres.shape), *box.T)
    crossed = ~is_void(classes, centres) & is_void(classes, around)
    pairs = [[centres[crossed], around[crossed]]]
    for axis in range(d):
        points, empty = np.moveaxis(lattice, axis, 0), np.moveaxis(void, axis, 0)
        for here, there in ((slice(1, None), slice(-1)), (slice(-1), slice(1, None))):
            crossed = ~empty[here] & empty[there]
            pairs.append([points[here][crossed], points[there][crossed]])
    solid, beyond = np.concatenate(pairs, axis=1)
    if not len(solid):
        return None
    for _ in range(HALVINGS):
        middle = (solid + beyond) / 2
        outside = is_void(classes, middle)[:, None]
        solid, beyond = np.where(outside, solid, middle), np.where(outside, middle, beyond)
    # A density that falls to 0 has no usable gradient on the edge itself.
    solid = np.clip(solid + 2 ** (HALVINGS - 4) * (solid - beyond), *box.T)
    solid = solid[~is_void(classes, solid)]
    at = classes.sample(solid)
    return Shore(KDTree(solid), at.log_ratio, at.grad_log_ratio, float(spacing))
