"""One boundary as a frame for ParaView."""

from pathlib import Path

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.geometry.boundary import Boundary, dot, length
from flows.geometry.stretch import Stretch
from flows.output import vtk
from flows.results import OK, Solution

CELL_TYPES = {1: vtk.VERTEX, 2: vtk.QUADRATIC_EDGE, 3: vtk.QUADRATIC_TRIANGLE}


def write_frame(path: Path, solution: Solution, classes: Classes | None, stretch: Stretch) -> None:
    """A solution with no boundary gets a blank frame: over a gap in a series, ParaView shows another ε's frame."""
    marks = {"epsilon": solution.epsilon, "reached": solution.boundary is not None, "ok": solution.status == OK}
    boundary = (solution.boundary or Boundary.empty(np.zeros((len(stretch.scale), 2)), whole_space=False)).quadratic()
    points, fields = stretch.points(boundary.points), _point_data(boundary, classes, stretch)
    vtk.write_grid(path, points, boundary.cells, CELL_TYPES[boundary.dimension], fields, marks)


def _point_data(boundary: Boundary, classes: Classes | None, stretch: Stretch) -> dict[str, Floats]:
    if boundary.is_empty:
        # Every frame of a series declares the same arrays.
        return {"normal": np.empty((0, 3)), **dict.fromkeys(["mean_curvature", "V0", "rho"], np.empty(0))}
    with np.errstate(all="ignore"):
        normals, curvature = boundary.normals, boundary.mean_curvature
        speed, rho = -curvature, np.ones(len(curvature))
        if classes is not None:
            sample = classes.sample(boundary.points)
            # V₀ = (∇ρ·n + ρH) / (∇g·n)
            speed = (dot(sample.grad_log_rho, normals) + curvature) / dot(sample.grad_g, normals)
            rho = np.exp(sample.log_rho)
        # In the data's coordinates, with S = diag(scale): the normal is along S⁻¹n, and a step V becomes V / |S⁻¹n|.
        steepness = length(normals / stretch.scale)
        data = {
            "normal": vtk.in_space(normals / stretch.scale / steepness[:, None]),
            "mean_curvature": stretch.mean_curvature(boundary),
            "V0": speed / steepness,
            "rho": rho / stretch.scale.prod(),
        }
    # Undefined values, such as V₀ where ∇g·n = 0, become 0: one NaN would spoil a whole colour map.
    return {name: np.where(np.isfinite(values), values, 0.0) for name, values in data.items()}
