"""One boundary as a frame for ParaView."""

from pathlib import Path

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Classes
from flows.geometry.boundary import Boundary, dot
from flows.output import vtk
from flows.results import OK, Solution

CELL_TYPES = {1: vtk.VERTEX, 2: vtk.QUADRATIC_EDGE, 3: vtk.QUADRATIC_TRIANGLE}


def write_frame(path: Path, solution: Solution, classes: Classes | None) -> None:
    """A solution with no boundary gets a blank frame: over a gap in a series, ParaView shows another ε's frame."""
    marks = {"epsilon": solution.epsilon, "reached": solution.boundary is not None, "ok": solution.status == OK}
    boundary = (solution.boundary or Boundary.empty(np.zeros((1, 2)), whole_space=False)).quadratic()
    cell_type = CELL_TYPES[boundary.dimension]
    vtk.write_grid(path, boundary.points, boundary.cells, cell_type, _point_data(boundary, classes), marks)


def _point_data(boundary: Boundary, classes: Classes | None) -> dict[str, Floats]:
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
    data = {"normal": vtk.in_space(normals), "mean_curvature": curvature, "V0": speed, "rho": rho}
    # Undefined values, such as V₀ where ∇g·n = 0, become 0: one NaN would spoil a whole colour map.
    return {name: np.where(np.isfinite(values), values, 0.0) for name, values in data.items()}
