"""The problems of the benchmark, their known answers, and the distance of a solver's answer from those."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from sweep_mixtures import random_classes

import flows
from flows.arrays import Floats
from flows.domain import SIGNIFICANT_SHARE
from flows.geometry.boundary import unit
from flows.geometry.locator import nearest

ROOT = Path(__file__).resolve().parents[2]
EPSILON = 0.1
SAMPLES = 4000
# A mixture's reference is our own run at this tolerance, by dimension.
REFERENCE_TOLERANCE = {2: 1e-7, 3: 1e-4}
# A mixture's box reaches this far beyond the part of the boundary that is judged.
MARGIN = 1.0


def case_file(name: str) -> Path:
    return ROOT / "scripts" / "cases" / f"{name}.toml"


def dimension_of(name: str) -> int:
    return int(name.split("-")[0][-1])


def classes_of(name: str) -> flows.Classes:
    """A case file's name, or mixtureD-SEED."""
    if name.startswith("mixture"):
        return random_classes(dimension_of(name), int(name.split("-")[1]))
    return flows.load_case(case_file(name)).classes


@dataclass(frozen=True)
class Reference:
    """Points of the true boundary with their normals, and the box that a grid solver is given."""

    points: Floats
    normals: Floats
    box: Floats

    @staticmethod
    def tabulated(name: str, method: str = "perimeter", epsilon: float = EPSILON) -> "Reference":
        """From the Fourier series r(t) in tests/reference; in 3D, turned about the x axis."""
        entries = json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())
        entry = next(entry for entry in entries if (entry["method"], entry["epsilon"]) == (method, epsilon))
        d, share = dimension_of(name), (np.arange(SAMPLES) + 0.5) / SAMPLES
        t = 2 * np.pi * share if d == 2 else np.arccos(1 - 2 * share)
        k = np.arange(len(entry["cos"]))
        cos, sin = np.cos(np.outer(t, k)), np.sin(np.outer(t, k))
        radius, slope = cos @ entry["cos"] + sin @ entry["sin"], (k * cos) @ entry["sin"] - (k * sin) @ entry["cos"]
        turn = np.pi * (3 - np.sqrt(5)) * np.arange(SAMPLES)

        def placed(planar: np.ndarray) -> Floats:
            across = [planar.imag] if d == 2 else [planar.imag * np.cos(turn), planar.imag * np.sin(turn)]
            return np.column_stack([planar.real, *across])

        points, normals = placed(radius * np.exp(1j * t)), placed((radius - 1j * slope) * np.exp(1j * t))
        return Reference(points, unit(normals), np.array([[-4.0, 4.0]] * d))

    @staticmethod
    def computed(name: str) -> "Reference":
        """The nodes of a much tighter run, where the tolerance applies."""
        classes = classes_of(name)
        case = flows.Case(classes, EPSILON, ["perimeter"], REFERENCE_TOLERANCE[classes.dimension])
        row = flows.solve(case).solution("perimeter", EPSILON)
        if row.status != "ok" or row.boundary.is_empty:
            raise flows.SolverError(f"{name} has no reference boundary (status {row.status})")
        log_rho = classes.log_rho(row.boundary.points)
        promised = np.flatnonzero(log_rho >= log_rho.max() + np.log(SIGNIFICANT_SHARE))
        chosen = np.random.default_rng(0).permutation(promised)[:SAMPLES]
        points = row.boundary.points[chosen]
        box = np.column_stack([points.min(axis=0) - MARGIN, points.max(axis=0) + MARGIN])
        return Reference(points, row.boundary.normals[chosen], box)

    def boundary_error(self, boundary: flows.Boundary | None) -> float:
        return (
            np.inf if boundary is None or boundary.is_empty else float(nearest(boundary, self.points).distances.max())
        )

    def level_error(self, w: Floats, origin: Floats, spacing: float) -> float:
        """The largest distance along the normals to the zero level of the multilinear interpolant of `w`."""
        near = np.array([-1 / 8, 0, 1 / 8])
        crossings = self._crossings(w, origin, spacing, near, np.full(len(self.points), True))
        far = 2.0 ** np.arange(-2, 4)
        missed = np.isinf(crossings)
        crossings[missed] = self._crossings(w, origin, spacing, np.concatenate([-far[::-1], near, far]), missed)
        return float(spacing * crossings.max())

    def _crossings(self, w: Floats, origin: Floats, spacing: float, offsets: Floats, chosen: np.ndarray) -> Floats:
        """The distance in cells to the nearest change of sign between these offsets, or inf."""
        places = ((self.points[chosen] - origin) / spacing).T[:, :, None] + self.normals[chosen].T[:, :, None] * offsets
        values = map_coordinates(w, places, output=float, order=1, mode="nearest")
        changes = np.diff(values > 0, axis=1)
        roots = offsets[:-1] - values[:, :-1] * np.diff(offsets) / np.where(changes, np.diff(values, axis=1), 1)
        return np.where(changes, np.abs(roots), np.inf).min(axis=1)
