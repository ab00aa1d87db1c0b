"""Where a moving boundary has folded, met itself or a wall, or is about to pinch."""

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.grid import regions
from flows.geometry.locator import nearest, self_intersections, widths
from flows.geometry.roughness import qualities, turning

VANISHING, PINCH, MERGER = "a component vanishes", "a neck pinches", "two parts merge"
AT_WALL = "a rim meets or leaves a wall"
THIN_GAP = 1.2  # in cell sizes; what is left of a gap must be wide enough to mesh
NECK_WIDTH = 3  # in radii: the far side of a neck is two away, and its flanks a little more


def is_sound(boundary: Boundary) -> bool:
    """Whether the boundary is embedded in the box, with no cell folded over."""
    return not (beyond_walls(boundary).any() or qualities(boundary).min() <= 0 or len(self_intersections(boundary)))


def beyond_walls(boundary: Boundary) -> Mask:
    return length(boundary.points - np.clip(boundary.points, *boundary.box.T)) > 1e-9


def pinching(boundary: Boundary, thinnest: Floats, rounding: Mask) -> Ints:
    """The nodes with a radius of curvature under `thinnest`. Where creases are `rounding` off, only necks count."""
    curvature = turning(boundary)
    # A tip draws back by itself, as the stumps of a neck do.
    sharpness = np.where(np.abs(boundary.mean_curvature) > 1.1 * curvature, curvature / 3, curvature)
    if boundary.dimension == 3:  # a corner of the rim is as sharp as its cells are small, whatever is cut
        sharpness[boundary.cells[np.isin(boundary.corners, boundary.rim_corners).any(axis=1)]] = 0
    nodes = np.flatnonzero(sharpness * thinnest > 1)
    if not rounding[nodes].any():
        return nodes
    across = widths(boundary, boundary.points[nodes], boundary.normals[nodes], NECK_WIDTH * thinnest[nodes])
    return nodes[np.isfinite(across) | ~rounding[nodes]]


def trouble_of(boundary: Boundary, thinnest: Floats, rounding: Mask) -> tuple[Ints, str]:
    """The nodes that no remeshing can put right, and what happens at the first kind of them."""
    kinds = {
        AT_WALL: np.flatnonzero(beyond_walls(boundary)),
        PINCH: pinching(boundary, thinnest, rounding),
        MERGER: np.append(self_intersections(boundary), boundary.cells[qualities(boundary) < 0, 0]),
    }
    first = next((kind for kind, nodes in kinds.items() if len(nodes)), PINCH)
    return np.concatenate(list(kinds.values())), first


def touching_sheets(boundary: Boundary) -> Ints:
    """The nodes of the thin gaps in which the boundary has met itself.

    A gap closes everywhere at almost the same time, so to mend only where cells cross would leave it in shreds.
    """
    if not len(crossing := self_intersections(boundary)):
        return crossing
    within = THIN_GAP * boundary.node_means(boundary.cell_sizes)
    feet = nearest(boundary, boundary.points, -boundary.normals, within)
    thin = np.isfinite(feet.distances) & (dot(feet.normals, boundary.normals) < -0.8)
    gap = regions(boundary.cells, thin)
    touched = np.concatenate([crossing, feet.nodes[crossing[thin[crossing]]].ravel()])
    return np.flatnonzero(thin & np.isin(gap, gap[touched]))
