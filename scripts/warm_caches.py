"""Compile the forms and the Numba kernels by solving small problems, so that the first real run starts at once."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import flows

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    for name in ("line1", "jump1", "bean2", "disc2", "ball3"):
        case = flows.load_case(ROOT / "scripts" / "cases" / f"{name}.toml")
        with TemporaryDirectory() as folder:
            flows.solve(replace(case, epsilon=case.epsilon[:1], tolerance=1e-2), folder)
    for name in ("circle", "sphere"):
        flows.solve(flows.Case(None, 0.01, tolerance=1e-2, start=flows.read_boundary(ROOT / "meshes" / f"{name}.obj")))

    labels = np.arange(200) % 2
    points = np.random.default_rng(0).normal(size=(200, 40)) + labels[:, None]
    flows.solve(flows.Case(flows.fit_classes(points[:, :2], labels, "kde"), 0.05, tolerance=1e-2))
    for dimension in (2, 40):  # trees, and tables of distances
        flows.bound(points[:, :dimension], labels, [0.1, 0.2])
    flows.GraphTVClassifier(0.5).fit(points[:, :2], labels)


if __name__ == "__main__":
    main()
