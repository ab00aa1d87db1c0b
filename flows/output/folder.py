"""The output folder of a run. At every moment it opens in ParaView and can be resumed."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.arrays import Floats, Ints
from flows.errors import InputError, context
from flows.output import checkpoint, layout, vtk
from flows.output.atomic import write_json, write_text
from flows.output.backdrop import Backdrop
from flows.output.coordinates import in_data_coordinates
from flows.output.frames import write_frame
from flows.output.lock import locked
from flows.output.record import new_record, resumed_record
from flows.output.tables import write_tables
from flows.results import Event, Result, Solution

if TYPE_CHECKING:
    from flows.case import Case

BULK_CELL_TYPES = {2: vtk.LINE, 3: vtk.TRIANGLE, 4: vtk.TETRAHEDRON}


@dataclass(frozen=True)
class Folder:
    """No method communicates. `store` and `store_bulk` are for any rank; the others are for one."""

    path: Path
    case: "Case"
    record: dict[str, Any]  # the content of run.json

    @staticmethod
    def create(
        path: str | Path,
        case: "Case",
        *,
        overwrite: bool = False,
        resume: bool = False,
        mpi: str | None = None,
        hold: ExitStack | None = None,
    ) -> "Folder":
        """Begin a run in a new or empty folder; or replace, or go on with, the run that a folder holds.

        Other runs are kept out until `hold` is closed. `mpi` names the MPI library.
        """
        if overwrite and resume:
            raise InputError("--overwrite and --resume exclude each other; give one of them.")
        path = Path(path)
        try:
            if path.exists() and not path.is_dir():
                raise InputError(f"{path}: this is a file; the output needs a folder.")
            path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as briefly:
                (hold or briefly).enter_context(locked(path))
                return Folder(path, case, new_record(case, path, mpi))._prepared(overwrite, resume)
        except OSError as error:
            cause = error.strerror or getattr(error.__cause__, "strerror", str(error))
            raise InputError(f"{path}: cannot be used as the output folder: {cause}.") from error

    def _prepared(self, overwrite: bool, resume: bool) -> "Folder":
        partial, record = self._find(*layout.PARTIALS), self.record
        before = layout.read_current_record(self.path) if resume else layout.read_record(self.path)
        if before is not None and resume:
            with context(str(self.path / layout.RECORD)):
                record = resumed_record(before, record)
        elif overwrite:
            self._remove_products(before)
        elif before is not None:
            raise InputError(f"{self.path}: holds an earlier run. Use --resume, --overwrite or another folder.")
        elif set(self.path.iterdir()) - {*partial, self.path / layout.LOCK}:
            raise InputError(
                f"{self.path}: the folder is not empty, and holds no run. "
                "Use another folder, or --overwrite to write beside its files."
            )
        for file in partial:
            file.unlink()
        write_json(self.path / layout.RECORD, record)
        self._update_series(layout.METHODS)
        return replace(self, record=record)

    @property
    def _fingerprint(self) -> str:
        return self.record["fingerprint"]

    def _check_still_own(self) -> None:
        """The lock keeps no run out once the folder has been deleted and begun again, or where locks do not work."""
        if (record := layout.read_record(self.path)) and record.get("fingerprint") != self._fingerprint:
            raise InputError(f"{self.path}: a run of another case has taken over this folder. Use another folder.")

    def _find(self, *patterns: str) -> list[Path]:
        return [self.path / match.string for match in layout.find(self.path, *patterns)]

    def _remove_products(self, record: dict[str, Any] | None) -> None:
        products = self._find(*layout.PRODUCTS)
        if record is None and (foreign := products + self._find(layout.RECORD)):
            raise InputError(f"{foreign[0]}: is in the way, and is not from a run. Move it, or use another folder.")
        sources = (self.case.mesh_source, (self.case.data_source or {}).get("file"))
        inputs = {Path(name).resolve() for name in sources if name is not None}
        for file in products:
            if file.resolve() in inputs:
                raise InputError(f"{file}: is an input of this case; --overwrite would delete it. Use another folder.")
        for file in products:
            file.unlink()

    def store(self, solution: Solution, events: Iterable[Event] = ()) -> None:
        """Keep one finished row, with the events that led to it."""
        self._check_still_own()
        method, epsilon = solution.method, solution.epsilon
        write_frame(self.path / layout.frame(method, epsilon), solution, self.case)
        checkpoint.write_solution(self.path / layout.checkpoint(method, epsilon), solution, events, self._fingerprint)
        self._update_series([method, *self.case.methods] if method in layout.ORIGINS else [method])

    def _update_series(self, methods: Iterable[str]) -> None:
        # Ranks share no lock. Each looks again after it has written, so the last to write has missed no frame.
        for method in methods:
            written: dict[float, str] = {}
            while (frames := self._frames(method)) != written:
                vtk.write_series(self.path / f"{method}.pvd", frames)
                written = frames

    def _frames(self, method: str) -> dict[float, str]:
        sources = [method]
        if method in self.case.methods:
            # Later sources win at ε = 0: flows begin at the user's mesh, minimisers at the Bayes boundary.
            sources = ["bayes", "start", method] if method in ("flow", "curvature") else ["start", "bayes", method]
        found = layout.find(self.path, layout.FRAME)
        return {float(file["epsilon"]): file.string for name in sources for file in found if file["method"] == name}

    def store_bulk(self, epsilon: float, rank: int, ranks: int, points: Floats, cells: Ints, w: Floats) -> None:
        """Write this rank's simplices, which may be none, and w at their points."""
        self._check_still_own()
        path = self.path / layout.bulk_piece(epsilon, rank, ranks)
        points = self.case.stretch.points(points)
        vtk.write_grid(path, points, cells, BULK_CELL_TYPES[cells.shape[1]], {"w": w}, {}, raw=True)

    def commit_bulk(self, epsilon: float, ranks: int) -> None:
        """Add ε to bulk.pvd, once every rank has stored its piece."""
        pieces = [layout.bulk_piece(epsilon, rank, ranks) for rank in range(ranks)]
        vtk.write_pieces(self.path / layout.bulk(epsilon), [Path(piece).name for piece in pieces], "w")
        series = {float(file["epsilon"]): file.string for file in layout.find(self.path, layout.BULK)}
        vtk.write_series(self.path / layout.BULK_SERIES, series)
        for file in layout.find(self.path, layout.BULK_PIECE):
            if float(file["epsilon"]) == epsilon and file.string not in pieces:
                (self.path / file.string).unlink()

    def finished(self) -> tuple[list[Solution], list[Event]]:
        """The rows stored so far, by method and ε, and their events."""
        stored = [checkpoint.read_solution(file, self._fingerprint) for file in self._find(layout.CHECKPOINT)]
        stored.sort(key=lambda entry: (layout.METHODS.index(entry[0].method), entry[0].epsilon))
        return [solution for solution, _ in stored], [event for _, events in stored for event in events]

    def finish(self, result: Result, ranks: int) -> None:
        """Write the tables, the picture and the report, and complete run.json."""
        self._check_still_own()
        began = time.perf_counter()
        for solution in result.solutions:
            # A row may have been revised since it was stored.
            file = self.path / layout.checkpoint(solution.method, solution.epsilon)
            stored, events = checkpoint.read_solution(file, self._fingerprint) if file.exists() else (None, [])
            if stored is None or not checkpoint.same_solution(stored, solution):
                self.store(solution, events)
        write_tables(self.path, in_data_coordinates(result, self.case))
        backdrop = Backdrop.over_data(result.solutions, self.case)
        backdrop.save(self.path / layout.BACKDROP)
        checkpoint.write_result(self.path, result)
        self._illustrate(result, backdrop)
        seconds = result.seconds | {"report": time.perf_counter() - began}
        closing = {"ranks": ranks, "tolerance": result.tolerance, "seconds": seconds}
        write_json(self.path / layout.RECORD, self.record | closing)

    def _illustrate(self, result: Result, backdrop: Backdrop) -> None:
        # Imported here, since only one rank draws.
        from flows.output import picture, report

        write_text(self.path / layout.REPORT, report.page(result, backdrop))
        with picture.styled():
            picture.save(picture.overview(result, backdrop), self.path / layout.PICTURE, dpi=100)
