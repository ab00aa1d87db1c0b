"""Signed distances anywhere in space. Beyond the walls, a point has the label of the nearest point of the box."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats
from flows.geometry.boundary import Boundary
from flows.geometry.locator import nearest, signed_distance


def extended_distance(boundary: Boundary, points: Floats) -> Floats:
    """The distance to the boundary, continued straight out from the walls; positive in A, infinite if there is none."""
    if boundary.is_empty:
        return signed_distance(boundary, points)
    if boundary.dimension == 1:
        to_the_right = len(boundary.points) - np.searchsorted(boundary.points[:, 0], points[:, 0])
        distances = KDTree(boundary.points).query(points, p=1)[0]
        return np.where((to_the_right % 2 == 0) == boundary.corner_inside, distances, -distances)
    boundary = boundary.quadratic()
    points = np.clip(points, -1e150, 1e150)  # so that squares stay finite
    result = signed_distance(boundary, points)
    beyond = np.stack([points < boundary.box[:, 0], points > boundary.box[:, 1]], axis=2)
    # From a wall the rim continues as a cylinder, and from an edge of the box as a quarter plane.
    for sides in product((None, 0, 1), repeat=boundary.dimension):
        axes = [axis for axis, side in enumerate(sides) if side is not None]
        walls = np.array([axes, [side for side in sides if side is not None]], dtype=np.int64)
        touching, chosen = boundary.on_walls[:, *walls].all(axis=1), beyond[:, *walls].all(axis=1)
        if 0 < len(axes) < boundary.dimension and touching.any() and chosen.any():
            shadow, places = (np.delete(array, axes, axis=1) for array in (boundary.points, points[chosen]))
            edges = boundary.rim[touching[boundary.rim].all(axis=1)]
            if shadow.shape[1] == 2 and len(edges):
                distances = nearest(Boundary(shadow, edges, boundary.box[:2], False), places).distances
            else:
                distances = KDTree(shadow[touching]).query(places)[0]
            result[chosen] = np.copysign(np.minimum(np.abs(result[chosen]), distances), result[chosen])
    return result
