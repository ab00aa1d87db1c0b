"""Solutions and results on disk, exactly as they were computed."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from flows import migration
from flows.errors import InputError, context
from flows.geometry.boundary import Boundary
from flows.output import layout
from flows.output.atomic import replacing, write_json
from flows.results import Distance, Event, Order, Result, Solution, VelocityCheck

NUMBERS = ("epsilon", "risk", "perimeter", "adversarial_risk", "lower_bound", "error_estimate")


def _describe_event(event: Event) -> dict[str, object]:
    place = None if event.place is None else np.asarray(event.place, dtype=float).tolist()
    return {"method": event.method, "epsilon": float(event.epsilon), "kind": event.kind, "place": place}


def _event(entry: dict[str, Any]) -> Event:
    place = None if entry["place"] is None else np.array(entry["place"])
    return Event(entry["method"], entry["epsilon"], entry["kind"], place)


def _arrays(solution: Solution) -> dict[str, Any]:
    row = {name: None if (value := getattr(solution, name)) is None else float(value) for name in NUMBERS}
    certified = None if solution.certified is None else bool(solution.certified)
    words = {"method": solution.method, "status": solution.status, "certified": certified}
    arrays: dict[str, Any] = {"row": json.dumps(words | row)}
    if solution.speed is not None:
        arrays["speed"] = solution.speed
    if (boundary := solution.boundary) is not None:
        arrays |= {name: getattr(boundary, name) for name in ("points", "cells", "box", "corner_inside")}
    return arrays


def same_solution(first: Solution, second: Solution) -> bool:
    one, other = _arrays(first), _arrays(second)
    return one.keys() == other.keys() and all(
        np.asarray(one[name]).tobytes() == np.asarray(other[name]).tobytes() for name in one
    )


def write_solution(path: Path, solution: Solution, events: Iterable[Event], fingerprint: str) -> None:
    """The fingerprint names the case of the row."""
    described = json.dumps([_describe_event(event) for event in events])
    with replacing(path) as stream:
        np.savez(stream, format=migration.FORMAT, fingerprint=fingerprint, events=described, **_arrays(solution))


def read_solution(path: Path, fingerprint: str | None = None) -> tuple[Solution, list[Event]]:
    """With a fingerprint, a row that names another case is refused."""
    try:
        with path.open("rb") as stream:
            saved = dict(np.load(stream))
        version, row, events = int(saved["format"]), json.loads(str(saved["row"])), json.loads(str(saved["events"]))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{path}: this checkpoint is missing or damaged. Delete it and run with --resume.") from error
    with context(str(path)):
        migration.check_format(version)
    if fingerprint is not None and str(saved.get("fingerprint", fingerprint)) != fingerprint:
        raise InputError(
            f"{path}: this checkpoint is of another case than its run.json. Delete it and run with --resume."
        )
    boundary = None
    if "points" in saved:
        boundary = Boundary(saved["points"], saved["cells"], saved["box"], bool(saved["corner_inside"]))
    solution = Solution(boundary=boundary, speed=saved.get("speed"), **row)
    return migration.current_row(solution, version), [_event(entry) for entry in events]


def write_result(folder: Path, result: Result) -> None:
    """What a result holds beyond its solutions, which have checkpoints of their own."""
    write_json(
        folder / layout.RESULT,
        {
            "format": migration.FORMAT,
            "rows": [(solution.method, float(solution.epsilon)) for solution in result.solutions],
            "distances": [asdict(distance) for distance in result.distances],
            "velocities": [asdict(check) for check in result.velocities],
            "orders": [asdict(order) for order in result.orders],
            "events": [_describe_event(event) for event in result.events],
            "tolerance": result.tolerance,
            "seconds": result.seconds,
        },
    )


def load_result(path: str | Path) -> Result:
    """The result of the finished run in an output folder."""
    folder = Path(path)
    record = layout.read_current_record(folder)
    if record is None:
        raise InputError(f"{folder}: this is not an output folder; it has no {layout.RECORD} written by flows run.")
    try:
        saved = json.loads((folder / layout.RESULT).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: the run has not finished. Run it again with --resume.") from error
    fingerprint = record.get("fingerprint")
    result = Result(
        solutions=[read_solution(folder / layout.checkpoint(*row), fingerprint)[0] for row in saved["rows"]],
        distances=[Distance(**entry) for entry in saved["distances"]],
        events=[_event(entry) for entry in saved["events"]],
        tolerance=saved["tolerance"],
        seconds=saved["seconds"],
        velocities=[VelocityCheck(**entry) for entry in saved.get("velocities", ())],
        orders=[Order(**entry) for entry in saved.get("orders", ())],
    )
    return migration.current_result(result, saved.get("format", 1))
