"""The format of an output folder, and how what an earlier format holds is read. Nothing here writes.

Format 1 (release 0.1.0) had only the literal flow, certified rows by an absolute gap, and gave no errors of distances.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from flows.errors import InputError
from flows.orders import observed_orders, with_errors
from flows.results import DEFAULT_GAP, MINIMISERS, Result, Solution, is_certified

FORMAT = 2


def check_format(version: object) -> None:
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"written in format {version!r}, but this version reads formats 1 to {FORMAT}. Update it, or run anew."
        )


def current_record(record: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json."""
    check_format(version := record.get("format", FORMAT))
    if version == FORMAT or not isinstance(record["case"], dict):
        return record
    return record | {"format": FORMAT, "case": {"extension": "literal"} | record["case"]}


def current_row(row: Solution, version: int) -> Solution:
    """The status stays as it was given; `certified` is judged by today's default gap."""
    if version == FORMAT or row.method not in MINIMISERS:
        return row
    value = row.objective if row.method == "perimeter" else row.adversarial_risk
    if value is None or row.lower_bound is None or row.boundary is None:
        return replace(row, certified=False)
    return replace(row, certified=is_certified(value, row.lower_bound, DEFAULT_GAP[row.boundary.dimension]))


def current_result(result: Result, version: int) -> Result:
    """The check of V₀ needs the densities, so only a resumed run gains it."""
    if version == FORMAT:
        return result
    distances = [
        with_errors(apart, *(result.solution(method, apart.epsilon) for method in (apart.first, apart.second)))
        for apart in result.distances
    ]
    result = replace(result, distances=distances)
    return replace(result, orders=observed_orders(result))


def repaired_name(name: str) -> str:
    """Release 0.1.0 could take a table's UTF-8 for Windows-1252, and recorded its names so."""
    with suppress(UnicodeError):
        return name.encode("cp1252").decode()
    return name
