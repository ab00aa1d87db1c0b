"""Kill `flows run` at random times, and check that each folder opens and that `--resume` finishes it.

    scripts/run python scripts/check_restarts.py [--quick] [--case CASE.toml] [--seed N]

Two runs at once on cold FFCx and Numba caches come first, and give the expected results. A fifth of the kills then
hit a second cold cache, one after another, and their folders are resumed with what they left of it. Half of the kills
are under mpirun. A warm run is killed between the making of its folder and its last write, since a kill during the
imports shows little. Every resume is on another number of ranks. The exit status is 1 if anything is wrong.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pyvista
from measuring import print_table
from sweep_mixtures import separation

import flows

VALUES = ("risk", "perimeter", "adversarial_risk")
MOST_SECONDS = 1200  # a run that takes longer counts as hung


@dataclass(frozen=True)
class Run:
    case: Path
    folder: Path
    ranks: int
    cache: Path | None  # None for the user's own

    def start(self, *options: str) -> subprocess.Popen:
        launcher = ["mpirun", "-n", str(self.ranks)] if self.ranks > 1 else []
        caches = {} if self.cache is None else dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(self.cache))
        with self.folder.with_suffix(".log").open("w") as log:
            command = [*launcher, "flows", "run", str(self.case), "-o", str(self.folder), *options]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | caches)

    def failure(self, process: subprocess.Popen) -> list[str]:
        """Wait for the run, and say how it failed, if it did."""
        if killed_after(process, MOST_SECONDS):
            return ["the run hung"]
        last_words = self.folder.with_suffix(".log").read_text().splitlines()[-1:]
        return [f"exit status {process.returncode}: {last_words}"] if process.returncode else []


def killed_after(process: subprocess.Popen, seconds: float) -> bool:
    """Send SIGKILL to the process and all that it started, unless it ends in time."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
        return False
    # Ranks have process groups of their own.
    parent = psutil.Process(process.pid)
    for member in [*parent.children(recursive=True), parent]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    return process.wait() != 0


def open_frames(folder: Path) -> tuple[int, list[str]]:
    """How many frames the series list, and the series that do not open."""
    count, faults = 0, []
    for series in sorted(folder.glob("*.pvd")):
        try:
            with pyvista.VtkErrorCatcher(raise_errors=True, send_to_logging=False):
                listed = [series.parent / entry.attrib["file"] for entry in ElementTree.parse(series).iter("DataSet")]
                pyvista.read(series)
                for frame in map(pyvista.read, listed):
                    if not np.isfinite(frame.points).all() or (frame.n_points and not frame.point_data):
                        faults.append(f"{series.name} lists an incomplete frame")
            count += len(listed)
        except Exception as error:
            faults.append(f"{series.name} does not open: {error}")
    return count, faults


def differences(run: Run, expected: Path) -> tuple[float, list[str]]:
    """The largest difference of a boundary or a value in tolerances, and what is wrong with a finished folder."""
    classes = flows.load_case(run.case).classes
    result, wanted = flows.load_result(run.folder), flows.load_result(expected)
    frames, faults = open_frames(run.folder)
    if frames != open_frames(expected)[0]:
        faults.append("frames are missing")
    if missing := {path.name for path in expected.iterdir()} - {path.name for path in run.folder.iterdir()}:
        faults.append(f"{sorted(missing)} are missing")

    def outline(of: flows.Result) -> tuple:
        rows = [(row.method, row.epsilon, row.status.split(":")[0], row.components) for row in of.solutions]
        return rows, [(event.method, event.kind) for event in of.events], len(of.distances)

    if outline(result) != outline(wanted):
        return np.inf, [*faults, "the rows, statuses or events differ"]
    worst = 0.0
    for row, other in zip(result.solutions, wanted.solutions, strict=True):
        if row.status == "ok":
            apart = [abs(getattr(row, name) - getattr(other, name)) for name in VALUES]
            worst = max(worst, *apart, separation(classes, row.boundary, other.boundary))
    return worst / wanted.tolerance, faults + ["the results differ"] * bool(worst > wanted.tolerance)


def timed(*runs: Run) -> float:
    """The seconds that these runs take side by side. They must succeed."""
    began = time.perf_counter()
    processes = [run.start() for run in runs]
    if faults := [fault for run, process in zip(runs, processes, strict=True) for fault in run.failure(process)]:
        raise SystemExit(f"{', '.join(run.folder.name for run in runs)}: {'; '.join(faults)}")
    return time.perf_counter() - began


def writing_seconds(run: Run) -> float:
    """How long an undisturbed run takes from its first file to its last."""
    timed(run)
    return float(np.ptp([path.stat().st_mtime for path in run.folder.rglob("*")]))


def kill(run: Run, latest: float, chance: random.Random, warm: bool) -> tuple[Run, float, int, list[str]]:
    """The run that was killed, when, and `open_frames` of what it left."""
    began, process = time.perf_counter(), run.start()
    while warm and not run.folder.exists() and process.poll() is None:
        time.sleep(0.002)
    if killed_after(process, delay := chance.uniform(0, latest)):
        return run, time.perf_counter() - began, *open_frames(run.folder)
    if failure := run.failure(process):
        return run, np.nan, 0, failure
    return kill(replace(run, folder=run.folder.with_name(f"{run.folder.name}-again")), delay, chance, warm)


def trials(case: Path, scratch: Path, kills: int, cold_kills: int, chance: random.Random) -> Iterator[list]:
    """Rows of the table; the last cell is the list of faults."""
    first = Run(case, scratch / "first", 1, scratch / "shared-cache" if cold_kills else None)
    second = replace(first, folder=scratch / "second")
    cold_seconds = timed(first, second)
    difference, faults = differences(second, first.folder)
    yield ["two runs at once", "cold" if cold_kills else "warm", "", "", "1, 1", f"{difference:.2g}", faults]
    seconds = {ranks: writing_seconds(Run(case, scratch / f"whole{ranks}", ranks, first.cache)) for ranks in (1, 2)}

    def resumed(number: int, run: Run, moment: float, frames: int, faults: list[str]) -> list:
        again = replace(run, ranks=chance.choice([ranks for ranks in (1, 2, 3) if ranks != run.ranks]))
        failure = again.failure(again.start("--resume"))
        difference, wrong = (np.nan, failure) if failure else differences(again, first.folder)
        cache, ranks = "warm" if run.cache == first.cache else "cold", f"{run.ranks}, then {again.ranks}"
        return [f"kill {number + 1}", cache, f"{moment:.1f} s", frames, ranks, f"{difference:.2g}", faults + wrong]

    runs = [Run(case, scratch / f"kill{number + 1}", 1 + number % 2, first.cache) for number in range(kills)]
    cold = [replace(run, cache=scratch / "cache") for run in runs[:cold_kills]]
    killed = [kill(run, cold_seconds / cold_kills, chance, warm=False) for run in cold]
    killed += [kill(run, seconds[run.ranks], chance, warm=True) for run in runs[cold_kills:]]
    for number, outcome in enumerate(killed):
        yield resumed(number, *outcome)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two kills, and warm caches only")
    parser.add_argument("--case", type=Path, default=Path(__file__).parent / "cases" / "ball2.toml")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kills = 2 if options.quick else 20
    found = []

    def rows(scratch: Path) -> Iterator[list]:
        for *cells, faults in trials(options.case, scratch, kills, kills // 5, random.Random(options.seed)):
            found.extend(faults)
            yield [*cells, "; ".join(faults) or "none"]

    header = ["Trial", "Caches", "Killed at", "Frames left", "Ranks", "Difference in tolerances", "Faults"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(Path(scratch)))
    return int(bool(found))


if __name__ == "__main__":
    raise SystemExit(main())
