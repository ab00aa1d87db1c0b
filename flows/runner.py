"""Solve a case: every method at every ε, their comparison, and the output folder."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from flows import parallel
from flows.case import Case
from flows.comparison import compare_intervals
from flows.ledger import Entry, Ledger, Progress
from flows.methods.setting import DEFAULT_TOLERANCE, frame
from flows.output import layout
from flows.results import Result
from flows.signals import handlers_kept


def solve(
    case: Case,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Solve `case`, and write the folder `output` if one is given.

    Under mpirun every rank calls this, and gets the result. `progress(done, total, label)` is called on rank 0.
    """
    parallel.abort_on_failure()
    if resume and output is not None and not case.names_extension:
        record = parallel.on_root(lambda: layout.read_current_record(Path(output)))
        case = case if record is None else replace(case, extension=record["case"].get("extension"))
    if case.dimension > 1:  # 1D needs no finite elements. The ranks import together, since PETSc starts collectively.
        with handlers_kept():  # PETSc would abort on a closed pipe
            from flows.schedule import Schedule
    # The arrays are too small for threads to pay, and ranks would oversubscribe the cores with them.
    with _thread_pools(case.dimension > 1).limit(limits=1), Ledger(case, output, overwrite, resume, progress) as ledger:
        return _solve_on_line(case, ledger) if case.dimension == 1 else Schedule(case, ledger).complete()


@cache
def _thread_pools(with_petsc: bool) -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small solve. PETSc loads more of them."""
    return ThreadpoolController()


def _solve_on_line(case: Case, ledger: Ledger) -> Result:
    from flows.endpoints import solve_line

    classes = case.classes
    assert classes is not None
    tolerance = case.tolerance or DEFAULT_TOLERANCE[1] * frame(classes)[1]
    ledger.open()

    def rows() -> list[Entry]:
        solutions, events = solve_line(
            classes, case.methods, case.epsilon, tolerance, case.stretch, case.extension, case.gap
        )
        return [ledger.store(row, events if row is solutions[-1] else ()) for row in solutions]

    with ledger.stage("endpoints"):
        ledger.add(parallel.on_root(rows))
    return ledger.close(compare_intervals(classes, ledger), tolerance)
