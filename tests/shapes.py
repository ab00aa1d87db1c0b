"""Densities, shapes and reference answers that several test files use."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import flows
from flows.geometry.contour import contour
from flows.geometry.element import gauss_rule
from flows.geometry.grid import Grid

ROOT = Path(__file__).parent.parent


def named_case(name, **changes):
    return replace(flows.load_case(ROOT / "scripts" / "cases" / f"{name}.toml"), **changes)


def gaussians(*components):
    """From (weight, mean, standard deviation or covariance)."""
    weights, means, spreads = zip(*components, strict=True)
    covariances = [s**2 * np.eye(len(means[0])) if np.isscalar(s) else s for s in spreads]
    return flows.GaussianMixture(weights, means, covariances)


def pair(first, second, prior=0.5):
    return flows.Classes((prior, 1 - prior), (first, second))


def level_set(level, dimension, cells=24, half_width=2.0):
    """The linear boundary of {level > 0} on a uniform grid."""
    grid = Grid.coarse(np.tile([-half_width, half_width], (dimension, 1)), cells)
    values = level(grid.points)
    return contour(grid.points, grid.cells, values, grid.box, bool(values[grid.highest_corner] > 0))


def dense_points(boundary):
    """The nodes, and points between them."""
    between = boundary.interpolate(boundary.points, gauss_rule(boundary.dimension - 1, 3)[0])
    return np.concatenate([boundary.points, between.reshape(-1, boundary.dimension)])


def promised_points(classes, boundary):
    points = dense_points(boundary)
    log_rho = classes.log_rho(points)
    return points[log_rho >= log_rho.max() + np.log(1e-3)]


def reference(name, method, epsilon):
    entries = json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())
    return next(entry for entry in entries if (entry["method"], entry["epsilon"]) == (method, epsilon))


def distance_to_reference(points, entry):
    """The largest distance from the curve r(t), turned about the x axis in 3D."""
    angle = np.arctan2(points[:, 1] if points.shape[1] == 2 else np.hypot(*points[:, 1:].T), points[:, 0])
    k = np.arange(len(entry["cos"]))
    cos, sin = np.cos(angle[:, None] * k), np.sin(angle[:, None] * k)
    radius, slope = cos @ entry["cos"] + sin @ entry["sin"], cos @ (k * entry["sin"]) - sin @ (k * entry["cos"])
    return np.abs((np.linalg.norm(points, axis=1) - radius) * radius / np.hypot(radius, slope)).max()


def enclosed_volume(boundary):
    """Or the area, within a curve."""
    local, weights = gauss_rule(boundary.dimension - 1, 3)
    moments = (boundary.interpolate(boundary.points, local) * boundary.area_vectors(local)).sum(axis=2)
    return (moments @ weights).sum() / boundary.dimension
