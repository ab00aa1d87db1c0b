"""Time the features beside the solvers, through the API and the command, at a usual size and at ten times that.

    scripts/run python scripts/benchmark_features.py [--quick] [--only TEXT]

A call is timed in CPU seconds on one thread, after a warm-up. A command is timed on the clock, with its imports.
A job that passes the cap is stopped. Growth well above 10× is a gap.
"""

import argparse
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import ONE_THREAD, command_seconds, cpu_timed, figure, print_table
from peers.problems import EPSILON, case_file, classes_of
from threadpoolctl import threadpool_limits

import flows
from flows import risk
from flows.band.scan import scanned_mass
from flows.empirical.lattice import pair_on_lattice
from flows.geometry.locator import nearest
from flows.methods.setting import Setting
from flows.output.folder import Folder

CAP = 20
CASES = {2: "bean2", 3: "peanut3"}

type Job = Callable[[], object] | list[object]
"""A call, or the arguments of the command."""


@dataclass(frozen=True)
class Feature:
    name: str
    size: int
    unit: str
    prepare: Callable[[int], Job]  # not timed


def sample(d: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two bumps inside a wide class."""
    random = np.random.default_rng(0)
    labels, points = random.integers(2, size=rows), random.normal(size=(rows, d))
    points *= np.where(labels, 0.6, 2)[:, None]
    points[:, 0] += labels * random.choice([-1.1, 1.2], rows)
    return points.round(5), labels


@cache
def table(d: int, rows: int, suffix: str = "csv") -> Path:
    points, labels = sample(d, rows)
    frame, path = pd.DataFrame(points, columns=list("xyz"[:d])).assign(label=labels), Path(f"{d}-{rows}.{suffix}")
    {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[suffix](path, index=False)
    return path


def budgets(count: int) -> list[float]:
    return [round(EPSILON * (k + 1) / count, 10) for k in range(count)]


@cache
def solved(d: int, count: int) -> tuple[flows.Case, flows.Result]:
    """A result with `count` budgets. It repeats one solve, since writing it costs the same."""
    if count == 1:
        case = replace(flows.load_case(case_file(CASES[d])), epsilon=EPSILON, methods=["flow", "perimeter"])
        return case, flows.solve(case)
    case, result = solved(d, 1)
    bayes, *rows = result.solutions
    rows = [replace(row, epsilon=epsilon) for row in rows for epsilon in budgets(count)]
    distances = [replace(result.distances[0], epsilon=epsilon) for epsilon in budgets(count)]
    return replace(case, epsilon=budgets(count)), replace(result, solutions=[bayes, *rows], distances=distances)


def write_folder(d: int, count: int) -> Path:
    case, result = solved(d, count)
    folder = Folder.create(f"out-{d}-{count}", case, overwrite=True)
    for row in result.solutions:
        folder.store(row)
    folder.finish(result, 1)
    return folder.path


finished = cache(write_folder)


def ellipsoid(d: int, cells: int, stretch: float = 1.0) -> flows.Boundary:
    """With about so many quadratic cells."""
    from scipy.spatial import ConvexHull

    k = np.arange(cells if d == 2 else cells // 2 + 2)
    if d == 2:
        points = np.column_stack([np.cos(2 * np.pi * k / len(k)), np.sin(2 * np.pi * k / len(k))])
        corners = np.column_stack([k, np.roll(k, -1)])
    else:
        height, turn = 1 - (2 * k + 1) / len(k), np.pi * (3 - np.sqrt(5)) * k
        points = np.column_stack([height, np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn)])
        corners = ConvexHull(points).simplices.astype(np.int64)
        corners = np.where(np.linalg.det(points[corners])[:, None] > 0, corners, corners[:, ::-1])
    sphere = flows.Boundary(points, corners, np.array([[-15.0, 15.0]] * d), False).quadratic()
    directions = sphere.points / np.linalg.norm(sphere.points, axis=1)[:, None]
    return sphere.moved(directions * [2.2 * stretch, 1.2, 1.2][:d])


def read_mesh(cells: int) -> Job:
    import meshio

    mesh = ellipsoid(3, cells)
    meshio.write_points_cells("mesh.obj", mesh.points, [("triangle", mesh.corners)])
    return partial(flows.read_boundary, "mesh.obj")


def fit_and_evaluate(d: int, rows: int) -> Job:
    points, labels = sample(d, rows)
    places = sample(d, 100_000)[0]
    return lambda: flows.fit_classes(points, labels, "kde").sample(places)


def formula(d: int, count: int) -> Job:
    squares = "".join(f" + {name}**2" for name in "yz"[: d - 1])
    text, places = f"exp(-((x - 1.2)**2{squares})) + exp(-((x + 1.1)**2{squares}))", sample(d, count)[0]
    return lambda: flows.Formula(text, [[-6, 6]] * d).log_density_and_gradient(places)


def run_table(d: int, density: str, rows: int) -> Job:
    options = ["--label", "label", "--epsilon", EPSILON, "--methods", "perimeter", "--density", density]
    return ["run", table(d, rows), *options, "-o", "run", "--overwrite"]


def features_in(d: int) -> Iterator[Feature]:
    classes, cells = classes_of(CASES[d]), {2: 300, 3: 5000}[d]

    def lattice(points: int) -> Job:
        setting = Setting.of(solved(d, 1)[0])
        return partial(pair_on_lattice, setting.domain, EPSILON / setting.scale, points)

    def bulk_bounds(resolution: int) -> Job:
        from mpi4py import MPI

        from flows.fem.bounds import Certificate
        from flows.fem.bulk import Bulk

        setting = Setting.of(solved(d, 1)[0])
        side = round((resolution / (d * (d - 1))) ** (1 / d))
        bulk = Bulk(setting.domain, setting.grid, MPI.COMM_SELF, side).solve(EPSILON / setting.scale)

        def bounds() -> tuple[float, float]:
            proof = replace(bulk, certificate=Certificate.of(bulk.state, bulk.epsilon, bulk.effort.aim(1.0)))
            return proof.lower_bound(), proof.transport_bound()

        return bounds

    def written(count: int) -> Job:
        solved(d, count)
        return partial(write_folder, d, count)

    for name, size, unit, prepare in [
        ("`fit_classes`, mixture", 10_000, "rows", lambda n: partial(flows.fit_classes, *sample(d, n))),
        ("`fit_classes`, kde, and 10⁵ evaluations", 10_000, "rows", partial(fit_and_evaluate, d)),
        ("`Formula`, normalised and evaluated", 100_000, "points", partial(formula, d)),
        ("L₀", cells, "cells", lambda n: partial(risk.risk, classes, ellipsoid(d, n), 3e-6)),
        ("L_ε", cells, "cells", lambda n: partial(risk.attack_loss, classes, ellipsoid(d, n), EPSILON, 3e-6)),
        ("L_ε by scanning", cells, "cells", lambda n: partial(scanned_mass, classes, ellipsoid(d, n), EPSILON, 3e-6)),
        (
            "distances to a boundary",
            20_000,
            "points",
            lambda n: partial(nearest, ellipsoid(d, cells), sample(d, n)[0]),
        ),
        (
            "disagreement",
            cells,
            "cells",
            lambda n: partial(risk.disagreement, classes, ellipsoid(d, n), ellipsoid(d, n, 1.02)),
        ),
        ("both bulk bounds", 30_000, "cells", bulk_bounds),
        ("lattice bound", 100_000 * (d - 1), "points", lattice),
        ("`bound`", 100_000, "rows", lambda n: partial(flows.bound, *sample(d, n), EPSILON)),
        ("frames, tables and report", 5, "budgets", written),
        ("`flows bound`", 100_000, "rows", lambda n: ["bound", table(d, n), "--epsilon", EPSILON]),
        ("`flows run` on a table, mixture", 10_000, "rows", partial(run_table, d, "mixture")),
        ("`flows run` on a table, kde", 10_000, "rows", partial(run_table, d, "kde")),
        (
            "`flows report --figures --animation`",
            3,
            "budgets",
            lambda n: ["report", finished(d, n), "--figures", "--animation"],
        ),
    ]:
        yield Feature(f"{name}, {d}D", size, unit, prepare)


def features() -> Iterator[Feature]:
    for suffix, rows in (("csv", 100_000), ("parquet", 100_000), ("xlsx", 10_000)):
        yield Feature(
            f"`read_samples`, {suffix}", rows, "rows", lambda n, s=suffix: partial(flows.read_samples, table(3, n, s))
        )
    yield Feature("`read_boundary`, OBJ", 20_000, "cells", read_mesh)
    line = ["run", case_file("line1"), "-o", "line", "--overwrite", "--epsilon"]
    yield Feature("`flows run`, 1D", 3, "budgets", lambda n: [*line, ",".join(map(str, budgets(n)))])
    yield from features_in(2)
    yield from features_in(3)


def stop(*_: object) -> None:
    raise TimeoutError


def seconds(job: Job) -> float:
    """inf if it passes the cap."""
    signal.alarm(CAP)
    try:
        return command_seconds("flows", *job) if isinstance(job, list) else cpu_timed(job)[1]
    except (TimeoutError, SystemError):  # Numba turns the first into the second
        if signal.alarm(0):
            raise
        return np.inf
    finally:
        signal.alarm(0)


def measure(feature: Feature, quick: bool) -> list[str]:
    size = max(feature.size // 10, 1) if quick else feature.size
    usual = seconds(job := feature.prepare(size))
    if usual < (CAP / 5 if isinstance(job, list) else CAP):
        usual = min(usual, seconds(feature.prepare(size)))  # the first was the warm-up, and may have compiled
    large = seconds(feature.prepare(10 * size)) if usual < np.inf else np.inf
    times = [f"{figure(value)} s" if value < np.inf else f"more than {CAP} s" for value in (usual, large)]
    return [feature.name, f"{size:,} {feature.unit}", *times, f"{figure(large / usual)}×" if large < np.inf else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes, and no 3D")
    parser.add_argument("--only", default="", metavar="TEXT", help="the features whose names hold this text")
    options = parser.parse_args()
    chosen = [f for f in features() if options.only in f.name and not (options.quick and f.name.endswith("3D"))]
    os.environ.update(ONE_THREAD)
    signal.signal(signal.SIGALRM, stop)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), threadpool_limits(1):
        rows = (measure(feature, options.quick) for feature in chosen)
        print_table(["Feature", "Usual size", "Time", "At ten times that", "Growth"], rows)


if __name__ == "__main__":
    main()
