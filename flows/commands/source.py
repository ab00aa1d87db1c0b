"""The case that a command is given: a case file, a run.json or a table, with the options that change it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from flows.case import Case, case_from_table, load_case
from flows.errors import InputError

CASE_SUFFIXES = (".toml", ".json")


def read_case(source: Path, settings: dict[str, Any], table: dict[str, Any]) -> Case:
    """`settings` are keys of a case file and `table` keys of its [data]. None and False stand for no option."""
    settings, table = _given(settings), _given(table)
    if source.suffix.lower() in CASE_SUFFIXES:
        if table:
            raise InputError(f"{source}: --{next(iter(table))} is for tables; in a case file, set it under [data].")
        return _overridden(load_case(source), settings)
    if not source.is_file():
        raise InputError(f"{source}: there is no such file.")
    if "epsilon" not in settings:
        raise InputError(f"{source}: a table needs --epsilon, such as --epsilon 0.1,0.2.")
    return case_from_table(source, **settings, **table)


def _overridden(loaded: Case, settings: dict[str, Any]) -> Case:
    case = replace(loaded, **settings)
    if case.seed == loaded.seed or (data := case.data_source) is None:
        return case
    # Another seed gives another fit.
    table = {key: data[key] for key in ("label", "features", "classes", "density", "standardize")}
    refitted = case_from_table(data["file"], epsilon=case.epsilon, seed=case.seed, **table)
    return replace(case, classes=refitted.classes, samples=refitted.samples, data_source=refitted.data_source)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
