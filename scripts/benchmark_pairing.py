"""Time `flows.bound` beside SciPy's best on the same samples.

    scripts/run python scripts/benchmark_pairing.py [--quick] [--only TEXT]

Each solver runs on one thread in a process of its own. The time is CPU time from the points to the pair counts,
without imports and compilation; the memory is the process's peak. SciPy gets each of its two solvers with the order
of points that suits it. One that passes the caps, or the time of the other, is stopped.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

MOST_SECONDS, MOST_BYTES = 30.0, 8 * 2**30
OUT_OF_MEMORY = 3  # an exit status
PEERS = ("dinic", "hopcroft-karp")


@dataclass(frozen=True)
class Job:
    dimension: int
    rows: int
    epsilon: float
    budgets: int = 1  # evenly spaced up to epsilon

    def __str__(self) -> str:
        budgets = f"ε = {self.epsilon:g}" if self.budgets == 1 else f"{self.budgets} budgets to {self.epsilon:g}"
        return f"{self.dimension}-D, n = {self.rows:,}, {budgets}"

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        labels = random.integers(2, size=self.rows)
        if self.dimension < 100:  # the cases ball2 and ball3
            return random.normal(size=(self.rows, self.dimension)) * (2 - labels)[:, None], labels
        # Like digits with pixels in [0, 1]: few strong directions, and distances of about 10.
        hidden = random.normal(size=(self.rows, 50)) / np.arange(1, 51) ** 0.4
        hidden[:, 0] += 2 * labels
        directions = np.linalg.qr(random.normal(size=(self.dimension, 50)))[0].T
        return 2.5 * hidden @ directions + 0.05 * random.normal(size=(self.rows, self.dimension)), labels


JOBS = [
    Job(2, 100_000, 0.1),
    Job(2, 300_000, 0.1),
    Job(2, 1_000_000, 0.1),
    Job(3, 100_000, 0.1),
    Job(3, 1_000_000, 0.1),
    Job(2, 50_000, 0.3, 20),
    Job(3, 100_000, 0.3, 20),
    Job(784, 10_000, 4.5, 20),
    # Sparse graphs, with about one edge a point or fewer.
    Job(2, 100_000, 0.005),
    Job(3, 1_000_000, 0.02),
    Job(8, 100_000, 0.4),
    Job(784, 10_000, 3.0),
]


def edge_lists(first: np.ndarray, second: np.ndarray, budgets: np.ndarray, in_tree_order: bool) -> Iterator[tuple]:
    """The edges within 2ε for each budget, from one search at the largest."""
    from scipy.spatial import cKDTree

    if first.shape[1] > 20:
        squares = first @ (-2 * second.T)
        squares += np.einsum("ij,ij->i", first, first)[:, None]
        squares += np.einsum("ij,ij->i", second, second)
        rows, columns = np.nonzero(squares <= (2 * budgets[-1]) ** 2)
        lengths = np.sqrt(np.maximum(squares[rows, columns], 0))
    else:
        trees = [cKDTree(points, balanced_tree=False) for points in (first, second)]
        if in_tree_order:
            trees = [cKDTree(tree.data[tree.indices], balanced_tree=False) for tree in trees]
        found = trees[0].sparse_distance_matrix(trees[1], 2 * budgets[-1], output_type="ndarray")
        rows, columns, lengths = found["i"], found["j"], found["v"]
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    for epsilon in budgets[:-1]:
        near = np.flatnonzero(lengths <= 2 * epsilon)
        yield rows[near], columns[near]
    yield rows, columns


def scipy_pairs(solver: str, points: np.ndarray, labels: np.ndarray, budgets: np.ndarray) -> list[int]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching, maximum_flow

    first, second = points[labels == 0], points[labels == 1]
    m, n = len(first), len(points)
    counts = []
    # Hopcroft–Karp can stall on sorted points, and Dinic gains from them.
    for rows, columns in edge_lists(first, second, budgets, in_tree_order=solver == "dinic"):
        if solver == "dinic":
            tails = np.concatenate([rows, np.full(m, n), np.arange(m, n)], dtype=np.int32)
            heads = np.concatenate([columns + m, np.arange(m), np.full(n - m, n + 1)], dtype=np.int32)
            graph = csr_array((np.ones(len(tails), dtype=np.int32), (tails, heads)), shape=(n + 2, n + 2))
            counts.append(int(maximum_flow(graph, n, n + 1, method="dinic").flow_value))
        else:
            graph = csr_array((np.ones(len(rows), dtype=np.int8), (rows, columns)), shape=(m, n - m))
            counts.append(int(np.count_nonzero(maximum_bipartite_matching(graph) >= 0)))
    return counts


def count_pairs(solver: str, job: Job, points: np.ndarray, labels: np.ndarray) -> list[int]:
    budgets = job.epsilon * np.arange(1, job.budgets + 1) / job.budgets
    if solver != "flows":
        return scipy_pairs(solver, points, labels, budgets)
    import flows

    return flows.bound(points, labels, budgets).pairs.tolist()


def measure_here(solver: str, job: Job, seconds: float) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    points, labels = job.sample()
    count_pairs(solver, job, points[:200], labels[:200])
    signal.setitimer(signal.ITIMER_PROF, seconds)  # ends the process, also inside compiled code
    start, times = time.thread_time(), []
    try:
        # Quick jobs run up to three times, and the best counts.
        while len(times) < 3 and sum(times) < min(0.5, seconds / 3):
            pairs = count_pairs(solver, job, points, labels)
            times.append(time.thread_time() - start - sum(times))
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"solver": solver, "seconds": min(times), "gigabytes": peak / 1e9, "pairs": pairs}))


def measure(solver: str, job: Job, seconds: float) -> dict | str:
    """The figures, or which cap was passed."""
    task = json.dumps([solver, vars(job), seconds])
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    done = subprocess.run([sys.executable, __file__, "--task", task], stdout=subprocess.PIPE, env=os.environ | threads)
    if done.returncode in (OUT_OF_MEMORY, -signal.SIGPROF):
        return "memory" if done.returncode == OUT_OF_MEMORY else "time"
    done.check_returncode()
    return json.loads(done.stdout)


def compare(job: Job) -> str:
    ours = measure("flows", job, MOST_SECONDS)
    if isinstance(ours, str):
        sys.exit(f"{job}: flows passed the cap on {ours}")
    best, caps = None, set()
    for solver in PEERS:
        peer = measure(solver, job, MOST_SECONDS if best is None else best["seconds"] + 0.5)
        if isinstance(peer, str):
            caps.add(peer)
        elif peer["pairs"] != ours["pairs"]:
            sys.exit(f"{job}: flows found {ours['pairs']} pairs and {solver} {peer['pairs']}")
        elif best is None or peer["seconds"] < best["seconds"]:
            best = peer
    if best is not None:
        theirs = f"{best['seconds']:.2f} s, {best['gigabytes']:.2f} GB ({best['solver']})"
        ratio = f"{best['seconds'] / ours['seconds']:.1f}×"
    elif "time" in caps:
        theirs, ratio = f"over {MOST_SECONDS:g} s", f"over {MOST_SECONDS / ours['seconds']:.0f}×"
    else:
        theirs, ratio = f"over {MOST_BYTES / 2**30:g} GiB", ""
    return f"| {job} | {ours['seconds']:.3f} s, {ours['gigabytes']:.2f} GB | {theirs} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    parser.add_argument("--only", default="", metavar="TEXT", help="the jobs whose names hold this text")
    parser.add_argument("--task", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.task:
        solver, job, seconds = json.loads(arguments.task)
        measure_here(solver, Job(**job), seconds)
        return
    print("| Job | flows | SciPy's best | Ratio |\n|---|---|---|---|")
    for job in JOBS:
        if arguments.only in str(job):
            print(compare(replace(job, rows=job.rows // 10) if arguments.quick else job), flush=True)


if __name__ == "__main__":
    main()
