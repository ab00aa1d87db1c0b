"""Error against time for (R′) at ε = 0.1: flows beside a tuned grid solver and three libraries, and the speed targets.

    scripts/run python scripts/benchmark.py [--quick] [--problems ball2,mixture3-7] [--plot FILE] [--patience FACTOR]

Each solver runs on one thread in a process of its own. Times are CPU seconds from the densities to the boundary,
without imports and compilation; whole commands are timed on the clock. The error is the largest distance from 4,000
points of the true boundary. flows is only told the tolerance. The peers are given a box, the right grid and a stop at
the known answer, and their contouring is free. A peer's run is cut off at a cap, which --patience multiplies.
Libraries that are not installed are left out:  pip install 'adversarial-flows[benchmark]'.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measuring import ONE_THREAD, command_seconds, cpu_timed, figure, print_table
from peers import race
from peers.problems import EPSILON, Reference, case_file, classes_of, dimension_of

import flows

GRID, *LIBRARIES = race.PEERS
PROBLEMS = "ball2,bean2,mixture2-1000,ball3,peanut3,mixture3-1002"
# The seconds after which one run of a peer is cut off, in 2D and 3D.
CAPS = {GRID: (2, 45), "pyproximal": (2, 10), "CVXPY": (1.5, 1), "PyMaxflow": (0.3, 0.3)}


@dataclass(frozen=True)
class Time:
    seconds: float
    reached: bool  # otherwise it takes more

    def __str__(self) -> str:
        return f"{'' if self.reached else 'more than '}{figure(self.seconds)} s"


@dataclass(frozen=True)
class Trace:
    """What a solver reported, and the cap that cut it off, if one did."""

    records: list[dict]
    cap: float = 0.0

    def best(self, target: float) -> dict | None:
        """The quickest record that meets the target. One of flows must also have promised it."""
        met = (
            r
            for r in self.records
            if max(r["error"], r.get("tolerance", 0)) <= target and r.get("status", "ok") == "ok"
        )
        return min(met, key=lambda record: record["seconds"], default=None)

    def time_to(self, target: float) -> Time:
        if best := self.best(target):
            return Time(best["seconds"], True)
        return Time(max([self.cap, *(record["seconds"] for record in self.records)]), False)

    def front(self) -> np.ndarray:
        """The (seconds, error) that no quicker record matches."""
        pairs = np.array(sorted((record["seconds"], record["error"]) for record in self.records)).reshape(-1, 2)
        return pairs[np.isfinite(pairs[:, 1]) & (pairs[:, 1] <= np.minimum.accumulate(pairs[:, 1]))]


type Races = dict[str, dict[str, Trace]]  # by problem and solver


def targets_of(problem: str, quick: bool) -> list[float]:
    """A mixture's targets stay ten times above the tolerance of its reference."""
    d = dimension_of(problem)
    last = 3 if quick or problem.startswith("mixture3") else 6 if d == 2 else 5
    return [float(f"1e-{digits}") for digits in range(2, last + 1)]


def least_error(peer: str, problem: str) -> float:
    """The last target that a peer is set."""
    return 1e-4 if peer == GRID or dimension_of(problem) == 2 else 1e-3


def in_process(task: list, caches: str | None = None) -> tuple[list[dict], bool]:
    """The records of a task, and whether it was cut off."""
    folders = {} if caches is None else dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], caches)
    command = [sys.executable, __file__, "--task", json.dumps(task)]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | folders, text=True)
    if not (cut := done.returncode == -signal.SIGPROF):
        done.check_returncode()
    return [json.loads(line) for line in done.stdout.splitlines()], cut


def do_task(solver: str, problem: str, reference_file: str | None, targets: list[float], cap: float) -> None:
    classes = classes_of(problem)
    if reference_file is None:
        return race.report(start_up(solver, classes))
    reference = Reference(**np.load(reference_file))
    if solver == "flows":
        return race.race_flows(classes, reference, targets)
    return race.race_peer(solver, classes, reference, targets, cap)


def start_up(solver: str, classes: flows.Classes) -> dict:
    """The seconds by which the first solve of a process exceeds the second, once the modules are loaded."""
    __import__("flows.schedule" if solver == "flows" else race.PEERS[solver][1])
    moments = [time.perf_counter()]
    for _ in range(2):
        if solver == "flows":
            flows.solve(flows.Case(classes, EPSILON, ["perimeter"]))
        else:
            race.warm_up(solver, classes, np.array([[-4.0, 4.0]] * classes.dimension))
        moments.append(time.perf_counter())
    return {"seconds": -float(np.diff(moments, 2)[0])}


def run_race(problem: str, peers: list[str], quick: bool, patience: float, scratch: Path) -> dict[str, Trace]:
    is_mixture, targets = problem.startswith("mixture"), targets_of(problem, quick)
    reference = Reference.computed(problem) if is_mixture else Reference.tabulated(problem)
    np.savez(saved := scratch / "reference.npz", **vars(reference))
    traces = {"flows": Trace(in_process(["flows", problem, str(saved), targets, 0])[0])}
    for peer in peers:
        cap = patience * min(CAPS[peer][dimension_of(problem) - 2], 0.5 if quick else 10 if is_mixture else np.inf)
        least = least_error(peer, problem)
        records, cut = in_process([peer, problem, str(saved), [t for t in targets if t >= least], cap])
        traces[peer] = Trace(records, cap if cut else 0.0)
    return traces


def race_rows(problem: str, traces: dict[str, Trace], targets: list[float]) -> Iterator[list]:
    for target in targets[1:]:
        ours = traces["flows"].best(target)
        own = [f"{figure(ours['seconds'])} s", f"{figure(ours['bare'])} s", f"{ours['error']:.1e}"] if ours else []
        peers = [
            trace.time_to(target) if target >= least_error(name, problem) else ""
            for name, trace in traces.items()
            if name != "flows"
        ]
        yield [problem, f"1e{np.log10(target):.0f}", *(own or ["not reached", "", ""]), *peers]


def against(theirs: Time, ours: Time, wanted: float | None) -> list[str]:
    """The measured ratio and the verdict."""
    if not ours.reached:
        return ["not reached", "missed"]
    ratio = theirs.seconds / ours.seconds
    verdict = "" if wanted is None else "met" if ratio >= wanted else "missed" if theirs.reached else "not shown"
    return [f"{'' if theirs.reached else 'more than '}{figure(ratio)}×", verdict]


def at_most(value: float, limit: float, unit: str, reached: bool = True) -> list[str]:
    measured = f"{figure(value)}{unit}" if reached else "not reached"
    return [f"at most {limit:g}{unit}", measured, "met" if reached and value <= limit else "missed"]


def peer_targets(problem: str, traces: dict[str, Trace], targets: list[float], scratch: Path) -> Iterator[list]:
    d, ours = dimension_of(problem), traces["flows"]

    def best_of(names: list[str], target: float) -> Time:
        times = [traces[name].time_to(target) for name in names]
        # A peer that was cut off early says nothing against one that arrived.
        return min(
            (t for t in times if t.reached), key=lambda t: t.seconds, default=max(times, key=lambda t: t.seconds)
        )

    if 1e-4 in targets:
        wanted, rival = (5, "the best grid solver") if d == 2 else (20, "the Numba grid solver")
        theirs = best_of([name for name in traces if name != "flows"] if d == 2 else [GRID], 1e-4)
        yield ["(R′) to 1e-4", problem, f"{wanted}× {rival}", *against(theirs, ours.time_to(1e-4), wanted)]
        if d == 3:
            options = ["--methods", "perimeter", "--epsilon", EPSILON, "--tolerance", 1e-4, "--overwrite"]
            whole = command_seconds("flows", "run", case_file(problem), "-o", scratch / "out", *options, repeats=2)
            yield ["the whole command to 1e-4", problem, f"10× {rival}", *against(theirs, Time(whole, True), 10)]
    if libraries := [name for name in LIBRARIES if name in traces]:
        wanted, aim = (None, "beside the best library") if d == 2 else (2, "2× the best library")
        yield ["(R′) to 1e-3", problem, aim, *against(best_of(libraries, 1e-3), ours.time_to(1e-3), wanted)]
    yield [
        "(R′) to 1e-3",
        problem,
        "near the Numba grid solver",
        *against(best_of([GRID], 1e-3), ours.time_to(1e-3), None),
    ]
    tight, limit = (1e-6, 2) if d == 2 else (1e-5, 20)
    if tight in targets:
        taken = ours.time_to(tight)
        yield [f"(R′) to 1e{np.log10(tight):.0f}", problem, *at_most(taken.seconds, limit, " s", taken.reached)]


def own_targets(quick: bool) -> Iterator[list]:
    problem, tolerance = ("bean2" if quick else "peanut3"), 1e-4
    case = flows.Case(classes_of(problem), EPSILON, ["flow", "perimeter"], tolerance)
    flows.solve(replace(case, epsilon=0.01, tolerance=1e-2))
    result = flows.solve(case)
    error = Reference.tabulated(problem, "flow").boundary_error(result.solution("flow", EPSILON).boundary)
    ratio = result.seconds["flow"] / result.seconds["perimeter"]
    yield ["flow to 1e-4, over the (R′) surface solve", problem, *at_most(ratio, 5, "×", error <= tolerance)]
    for problem in ["bean2"] if quick else ["bean2", "peanut3"]:
        for method in ("perimeter", "flow"):
            one = replace(flows.load_case(case_file(problem)), epsilon=EPSILON, methods=[method])
            cases = [one, one, replace(one, epsilon=EPSILON * np.arange(1, 21) / 20)]
            *single, many = (cpu_timed(lambda case=case: flows.solve(case))[1] for case in cases)
            yield [f"20 values of ε over one, {method}", problem, *at_most(many / min(single), 6, "×")]
    yield ["`flows --help`", "", *at_most(command_seconds("flows", "--help", repeats=5), 0.3, " s")]


def start_up_rows(peers: list[str], quick: bool, scratch: Path) -> Iterator[list]:
    for solver in ["flows", *peers]:
        module = "flows.schedule" if solver == "flows" else race.PEERS[solver][1]
        loading = command_seconds(sys.executable, "-c", f"import {module}", repeats=2)
        cells = [solver, f"{figure(loading)} s", "", ""]
        if solver in ("flows", GRID):
            for column, caches in [(2, None)] + [(3, str(scratch / solver))] * (not quick):
                (record,), _ = in_process([solver, "ball2" if quick else "ball3", None, [], 0], caches)
                cells[column] = f"{figure(record['seconds'])} s"
        yield cells


def plot(races: Races, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = [group for d in (2, 3) if (group := [problem for problem in races if dimension_of(problem) == d])]
    columns = max(map(len, groups))
    picture = Figure(figsize=(3.2 * max(columns, 2), 2.9 * len(groups) + 0.4), layout="constrained")
    for row, group in enumerate(groups):
        for column, problem in enumerate(group):
            axes = picture.add_subplot(len(groups), columns, row * columns + column + 1)
            for solver, trace in races[problem].items():
                axes.loglog(*trace.front().T, "o-" if solver == "flows" else "-", label=solver)
            axes.set(title=problem, xlabel="CPU seconds", ylabel="" if column else "largest error")
            axes.grid(alpha=0.3)
    picture.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    picture.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="bean2 to 1e-3, with short caps")
    parser.add_argument("--problems", help=f"default: {PROBLEMS}; a mixture is named by its dimension and seed")
    parser.add_argument("--plot", type=Path, default=Path("benchmark.png"), metavar="FILE")
    parser.add_argument("--patience", type=float, default=1.0, metavar="FACTOR")
    parser.add_argument("--task", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task:
        return do_task(*json.loads(options.task))
    os.environ.update(ONE_THREAD)
    quick, races = options.quick, {}
    targets = {
        name: targets_of(name, quick) for name in (options.problems or ("bean2" if quick else PROBLEMS)).split(",")
    }
    peers = [name for name, (_, module) in race.PEERS.items() if find_spec(module)]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def rows() -> Iterator[list]:
            for problem in targets:
                try:
                    races[problem] = run_race(problem, peers, quick, options.patience, scratch)
                except flows.SolverError as error:
                    yield [problem, "", error]
                else:
                    yield from race_rows(problem, races[problem], targets[problem])

        print_table(
            ["Problem", "Error", "flows", "without Bayes row and certificate", "its true error", *peers], rows()
        )
        plot(races, options.plot)
        judged = [row for problem in races for row in peer_targets(problem, races[problem], targets[problem], scratch)]
        print_table(["Job", "Problem", "Target", "Measured", "Verdict"], [*sorted(judged), *own_targets(quick)])
        header = ["Solver", "Import", "Loading compiled code", "First compile"]
        print_table(header, start_up_rows(peers, quick, scratch))
    return None


if __name__ == "__main__":
    main()
