"""One boundary as a frame for ParaView."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flows.arrays import Floats
from flows.densities.softening import may_jump
from flows.geometry.boundary import Boundary, length
from flows.output import vtk
from flows.results import OK, Solution
from flows.shape import bayes_shape, bayes_velocity, mesh_shape, solved_shape

if TYPE_CHECKING:
    from flows.case import Case

CELL_TYPES = {1: vtk.VERTEX, 2: vtk.QUADRATIC_EDGE, 3: vtk.QUADRATIC_TRIANGLE}


def write_frame(path: Path, solution: Solution, case: "Case") -> None:
    """A solution with no boundary gets a blank frame: over a gap in a series, ParaView shows another ε's frame."""
    marks = {"epsilon": solution.epsilon, "reached": solution.boundary is not None, "ok": solution.status == OK}
    boundary = solution.boundary or Boundary.empty(np.zeros((case.dimension, 2)), whole_space=False)
    if not boundary.is_quadratic:  # only quadratic cells are solved for; the new nodes have no law and no speed
        boundary = boundary.quadratic()
        solution = replace(solution, boundary=boundary, speed=None, error_estimate=None)
    points, fields = case.stretch.points(boundary.points), _point_data(solution, boundary, case)
    vtk.write_grid(path, points, boundary.cells, CELL_TYPES[boundary.dimension], fields, marks)


@np.errstate(all="ignore")
def _point_data(solution: Solution, boundary: Boundary, case: "Case") -> dict[str, Floats]:
    if boundary.is_empty:
        # Every frame of a series declares the same arrays.
        return {"normal": np.empty((0, 3)), **dict.fromkeys(["mean_curvature", "V0", "rho"], np.empty(0))}
    classes, scale = case.classes, case.stretch.scale
    sample, defined = None if classes is None else classes.sample(boundary.points), np.ones(len(boundary.points), bool)
    if solution.epsilon > 0:
        shape = solved_shape(solution, classes, case.extension, from_bayes=case.start is None)
    elif classes is not None and sample is not None and case.start is None:
        shape, offsets = bayes_shape(classes, boundary, sample)
        defined = np.isfinite(offsets) | (not may_jump(classes))
    else:
        shape = mesh_shape(boundary)
    speed = -shape.mean_curvature if sample is None else np.where(defined, bayes_velocity(sample, shape), 0.0)
    stretched = shape.stretched(scale)
    data = {
        "normal": vtk.in_space(stretched.normals),
        "mean_curvature": stretched.mean_curvature,
        # In the data's coordinates, with S = diag(scale), a step V along the normal becomes V / |S⁻¹n|.
        "V0": speed / length(shape.normals / scale),
        "rho": (np.ones(len(speed)) if sample is None else np.exp(sample.log_rho)) / scale.prod(),
    }
    # Undefined values, such as V₀ where ∇g·n = 0, become 0: one NaN would spoil a whole colour map.
    return {name: np.where(np.isfinite(values), values, 0.0) for name, values in data.items()}
