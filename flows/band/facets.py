"""Flat facets in a tree of boxes and discs, in three coordinates; a plane curve has z = 0."""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy.spatial import KDTree

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.geometry.boundary import area_vectors, unit
from flows.geometry.facet_tree import bounding_boxes

inlined = numba.njit(_nrt=False, forceinline=True)


class Facets(NamedTuple):
    corners: Floats  # (facets, 2 or 3, 3)
    normals: Floats  # (facets, 3); zero for segments
    steps: Floats  # (facets, 2): what a line that crosses the facet adds to two counts
    # A row for each node of the tree of `bounding_boxes`, and then one for each facet.
    ranges: Ints
    boxes: Floats
    discs: Floats

    @staticmethod
    def of(corners: Floats, steps: Floats) -> "Facets":
        """From corners (facets, d, d)."""
        d, order = corners.shape[1], KDTree(corners.mean(axis=1), leafsize=2).indices
        corners = corners[order]
        areas = np.pad(area_vectors(corners[:, 1:] - corners[:, :1]), [(0, 0), (0, 3 - d)])
        corners = np.pad(corners, [(0, 0), (0, 0), (0, 3 - d)])
        ranges, boxes = bounding_boxes(corners)
        ranges = np.concatenate([ranges, np.arange(len(corners))[:, None] + [0, 1]])
        boxes = np.concatenate([boxes, np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)])
        normals = unit(areas) if d == 3 else np.zeros(areas.shape)
        return Facets(corners, normals, steps[order], ranges, boxes, _bounding_discs(corners, areas, ranges))


@compiled()
def _bounding_discs(corners: Floats, areas: Floats, ranges: Ints) -> Floats:
    """For each range of facets a flat cylinder around it, as centre, axis, half height and radius.

    On a smooth boundary it is much thinner than a box.
    """
    discs = np.zeros((len(ranges), 8))
    for row in range(len(ranges)):
        start, stop = ranges[row, 0], ranges[row, 1]
        for f in range(start, stop):
            for axis in range(3):
                discs[row, 3 + axis] += areas[f, axis]
                for corner in range(corners.shape[1]):
                    discs[row, axis] += corners[f, corner, axis] / ((stop - start) * corners.shape[1])
        size = math.sqrt(discs[row, 3] ** 2 + discs[row, 4] ** 2 + discs[row, 5] ** 2)
        for axis in range(3, 6):
            discs[row, axis] = discs[row, axis] / size if size > 1e-150 else 0.0
        for f in range(start, stop):
            for corner in range(corners.shape[1]):
                height, radius = _from_disc(
                    discs, row, corners[f, corner, 0], corners[f, corner, 1], corners[f, corner, 2]
                )
                discs[row, 6], discs[row, 7] = max(discs[row, 6], height), max(discs[row, 7], radius)
    return discs


@inlined
def _from_disc(discs: Floats, row: int, x: float, y: float, z: float) -> tuple[float, float]:
    """How far a point is from a disc's centre, along its axis and across it."""
    x, y, z = x - discs[row, 0], y - discs[row, 1], z - discs[row, 2]
    height = x * discs[row, 3] + y * discs[row, 4] + z * discs[row, 5]
    return abs(height), math.sqrt(max(x * x + y * y + z * z - height * height, 0.0))


@inlined
def is_clear(discs: Floats, row: int, x: float, y: float, z: float, epsilon: float) -> bool:
    """Whether a point is at least ε from a disc."""
    height, radius = _from_disc(discs, row, x, y, z)
    return max(height - discs[row, 6], 0.0) ** 2 + max(radius - discs[row, 7], 0.0) ** 2 >= epsilon**2
