"""What the benchmarks share: clocks, processes on one thread, and Markdown tables."""

import subprocess
import time
from collections.abc import Callable, Iterable

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def cpu_timed[T](job: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return job(), time.process_time() - began


def command_seconds(*command: object, repeats: int = 1) -> float:
    """The least time on the clock from the start of a process to its end. It must succeed."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), capture_output=True, check=True)
        times.append(time.perf_counter() - began)
    return min(times)


def figure(value: float) -> str:
    """Two significant digits, with no exponent."""
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}".rstrip(".") if value >= 1e-3 else f"{value:.4f}"


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Each row is printed as soon as it is known."""
    header = list(header)
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
