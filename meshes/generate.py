"""Write the meshes in this folder:  scripts/run python meshes/generate.py"""

from pathlib import Path

import numpy as np
import pyvista

from flows.arrays import Floats, Ints

type Mesh = tuple[Floats, Ints]


def polar_curve(amplitude: float, count: int) -> Mesh:
    """r = 1 + amplitude · cos 5t."""
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radius = 1 + amplitude * np.cos(5 * angle)
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.zeros(count)])
    return points, np.column_stack([np.arange(count), np.roll(np.arange(count), -1)])


def sphere() -> Mesh:
    surface = pyvista.Icosphere(nsub=4)
    points = np.array(surface.points, dtype=float)
    return points / np.linalg.norm(points, axis=1, keepdims=True), surface.regular_faces


def revolved(x: Floats, radius: Floats, count: int) -> Mesh:
    """A profile turned about the x axis. Profile points that coincide, or lie on the axis, are merged."""
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    rings = np.broadcast_arrays(x[:, None], np.outer(radius, np.cos(angle)), np.outer(radius, np.sin(angle)))
    points, index = np.unique(np.stack(rings, axis=-1).reshape(-1, 3).round(9) + 0.0, axis=0, return_inverse=True)
    here = index.reshape(len(x), count)
    beside = np.roll(here, -1, axis=1)
    halves = [here[:-1], beside[:-1], beside[1:]], [here[:-1], beside[1:], here[1:]]
    cells = np.concatenate([np.stack(half, axis=-1).reshape(-1, 3) for half in halves])
    return points, cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]


def torus() -> Mesh:
    angle = np.linspace(0, 2 * np.pi, 25)
    points, cells = revolved(-0.4 * np.cos(angle), 1 + 0.4 * np.sin(angle), 60)
    return np.roll(points, -1, axis=1), cells


def dumbbell() -> Mesh:
    """r² = (1 − s²)(0.04 + 6.5 s⁴) with s = x/3, at equal steps of arc length."""
    angle = np.linspace(0, np.pi, 4001)
    x, radius = -3 * np.cos(angle), np.sin(angle) * np.sqrt(0.04 + 6.5 * np.cos(angle) ** 4)
    arc = np.r_[0, np.cumsum(np.hypot(np.diff(x), np.diff(radius)))]
    steps = np.linspace(0, arc[-1], 73)
    return revolved(np.interp(steps, arc, x), np.interp(steps, arc, radius), 36)


def write_obj(path: Path, points: Floats, cells: Ints) -> None:
    with path.open("w") as file:
        np.savetxt(file, points.round(9) + 0.0, fmt="v %.9g %.9g %.9g")
        np.savetxt(file, cells + 1, fmt="l %d %d" if cells.shape[1] == 2 else "f %d %d %d")


if __name__ == "__main__":
    meshes = {
        "circle": polar_curve(0, 256),
        "flower": polar_curve(0.3, 400),
        "sphere": sphere(),
        "torus": torus(),
        "dumbbell": dumbbell(),
    }
    for name, mesh in meshes.items():
        write_obj(Path(__file__).parent / f"{name}.obj", *mesh)
