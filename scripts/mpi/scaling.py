"""Strong and weak scaling of large3d.py, its growth with the mesh, and a model for 64 and 1,024 ranks.

    scripts/run python scripts/mpi/scaling.py [--quick] [--cells 2e6,1e7] [--ranks 2,4] [--launcher "srun -n"]

This script starts mpirun itself. Times are on the clock, for the whole command with its output folder.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))
from measuring import command_seconds, figure, print_table

MODEL_RANKS = (64, 1024)
# The model's network: each linear iteration waits for so many exchanges, of so many seconds for each doubling of ranks.
EXCHANGES, LATENCY = 50, 5e-6


@dataclass(frozen=True)
class Run:
    seconds: float
    figures: dict  # of large3d.py

    @property
    def ranks(self) -> int:
        return len(self.figures["cells"])

    @property
    def cells(self) -> int:
        return sum(self.figures["cells"])

    @property
    def memory(self) -> float:
        return max(self.figures["peak_gigabytes"])

    @property
    def bulk_seconds(self) -> float:
        return self.figures["seconds"]["bulk"]

    @property
    def iterations(self) -> float:
        """Linear iterations for each Newton step on the last mesh."""
        return self.figures["linear_iterations"] / self.figures["newton_iterations"]

    @property
    def halo_share(self) -> float:
        return sum(self.figures["halo_nodes"]) / self.figures["nodes"]


@cache
def measured(launcher: str, ranks: int, cells: float) -> Run:
    resolution = int(np.ceil(np.cbrt(cells / 6)))
    # Beside the user's files, so that all machines of a cluster see it.
    with tempfile.TemporaryDirectory(dir=".", prefix="scaling-") as folder:
        options = ["--resolution", resolution, "-o", Path(folder, "out"), "--figures", Path(folder, "figures.json")]
        script = Path(__file__).with_name("large3d.py")
        try:
            seconds = command_seconds(*shlex.split(launcher), ranks, sys.executable, script, *options)
        except subprocess.CalledProcessError as failure:
            sys.exit(failure.stderr.decode())
        return Run(seconds, json.loads(Path(folder, "figures.json").read_text()))


def described(run: Run) -> list:
    return [
        f"{run.cells:,}",
        run.ranks,
        f"{figure(run.seconds)} s",
        ", ".join(f"{peak:.2f}" for peak in run.figures["peak_gigabytes"]),
        f"{run.iterations:.1f}",
        f"{max(run.figures['halo_nodes']):,} ({run.halo_share:.1%})",
        f"{max(run.figures['cells']) * run.ranks / run.cells:.2f}",
        f"{1 - run.bulk_seconds / run.seconds:.0%}",
        run.figures["status"],
    ]


def ratios(strong: list[list[Run]], weak: list[Run]) -> Iterator[list]:
    """The aims are for meshes from two million cells up."""
    for one, *others in strong:
        for run in others:
            where = f"{one.cells:,} cells, {run.ranks} ranks"
            yield ["Speed-up", where, f"{one.seconds / run.seconds:.2f}×", f"at least {0.8 * run.ranks:g}×"]
            yield ["A rank's memory", where, f"{run.memory / one.memory:.0%}", f"at most {1.2 / run.ranks:.0%}"]
    for run in weak:
        one = strong[0][0]
        efficiency = (one.seconds / one.cells) / (run.seconds * run.ranks / run.cells)
        yield ["Weak efficiency", f"{run.cells:,} cells, {run.ranks} ranks", f"{efficiency:.0%}", ""]
    for (small, *_), (large, *_) in pairwise(strong):
        # Each ratio is carried to the stated factor as a power of the cells.
        where, decades = f"{small.cells:,} to {large.cells:,} cells", np.log10(large.cells / small.cells)
        for name, ratio in (("Time", large.seconds / small.seconds), ("Memory", large.memory / small.memory)):
            yield [f"{name} for 10× the cells", where, f"{ratio ** (1 / decades):.1f}×", "at most 12×"]
        growth = (large.iterations / small.iterations) ** (np.log10(8) / decades) - 1
        yield ["Linear iterations for 8× the cells", where, f"{growth:+.0%}", "at most +30%"]


def model(one: Run, several: Run) -> Iterator[list]:
    """T = undistributed + kept + (size·bulk − kept)(1 + halo)/ranks + waiting, for a mesh `size` times as large.

    The low figure takes kept = 0. The high one takes all that the measured ranks lost in the bulk, for whatever
    reason, as work that is not shared. The halo grows with the number of cuts through the box.
    """

    def cuts(ranks: int) -> float:
        return max(1, 3 * (np.cbrt(ranks) - 1))

    def unshared(alone: float, together: float) -> float:
        return float(np.clip((several.ranks * together - alone) / (several.ranks - 1), 0, alone))

    base = unshared(one.memory, several.memory)
    for name, ranks, size in [("strong", p, 1) for p in MODEL_RANKS] + [("weak", p, p) for p in MODEL_RANKS]:
        halo = several.halo_share * cuts(ranks) / cuts(several.ranks) / np.cbrt(size)
        share = size * (1 + halo) / ranks
        waiting = several.figures["linear_iterations"] * EXCHANGES * LATENCY * np.log2(ranks)
        low, high = (
            one.seconds - one.bulk_seconds + kept + (one.bulk_seconds - kept / size) * share + waiting
            for kept in (0, unshared(one.bulk_seconds, several.bulk_seconds))
        )
        memory = base + (one.memory - base) * share
        yield [
            name,
            ranks,
            f"{size * one.cells:.2g}",
            f"{halo:.0%}",
            f"{figure(low)} to {figure(high)} s",
            f"{memory:.2f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", default="2e6,1e7", help="increasing; weak scaling gives each rank the first")
    parser.add_argument("--quick", action="store_const", dest="cells", const="2e4,1.6e5", help="small meshes")
    parser.add_argument("--ranks", default="2", help="increasing, to compare with one")
    parser.add_argument("--launcher", default="mpirun -n", help="the command before the number of ranks")
    options = parser.parse_args()
    sizes, counts = list(map(float, options.cells.split(","))), list(map(int, options.ranks.split(",")))
    measured(options.launcher, counts[0], 1e4)  # fills the compile caches
    plan = [(ranks, cells) for cells in sizes for ranks in (1, *counts)] + [
        (ranks, ranks * sizes[0]) for ranks in counts
    ]
    header = ["Cells", "Ranks", "Time", "Peak GB of each rank", "Linear iterations a Newton step"]
    header += ["Largest halo (all, of the nodes)", "Most cells over the mean", "Time outside the bulk", "Status"]
    print_table(header, (described(measured(options.launcher, *entry)) for entry in dict.fromkeys(plan)))
    print("Outside the bulk, each task runs on one rank: start-up, the domain, the surface solves and the report.\n")
    strong = [[measured(options.launcher, ranks, cells) for ranks in (1, *counts)] for cells in sizes]
    weak = [measured(options.launcher, ranks, ranks * sizes[0]) for ranks in counts]
    print_table(["Ratio", "Runs", "Measured", "Aim"], ratios(strong, weak))
    print("**A model, not a measurement.** It leaves out the file system, and any growth of the contour.\n")
    header = ["Model", "Ranks", "Cells", "Halo, of the nodes", "Time", "GB a rank"]
    print_table(header, model(strong[-1][0], strong[-1][-1]))


if __name__ == "__main__":
    main()
