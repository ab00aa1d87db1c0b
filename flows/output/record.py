"""run.json: the case of a run, and the software that solved it."""

import hashlib
import json
import os
import platform
import subprocess
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flows.errors import InputError
from flows.migration import FORMAT
from flows.output import layout

if TYPE_CHECKING:
    from flows.case import Case

LIBRARIES = ("fenics-dolfinx", "petsc4py", "mpi4py", "mmgpy", "numpy", "scipy", "numba", "scikit-learn")
SOFTWARE = ("versions", "commit", "modified", "mpi")
# What is computed from a table, and may differ by this share on another processor.
FITTED, REFIT_SHARE = ("class0", "class1", "data"), 1e-9


def new_record(case: "Case", folder: Path, mpi: str | None) -> dict[str, Any]:
    versions = {
        name: found.version for name in (layout.PROGRAM, *LIBRARIES) for found in metadata.distributions(name=name)
    }
    commit, modified = source_commit(Path(__file__).resolve().parents[1])
    described = case.describe(folder)
    return {
        "program": layout.PROGRAM,
        "format": FORMAT,
        "versions": versions | {"python": platform.python_version()},
        "commit": commit,
        "modified": modified,
        "mpi": mpi,
        "seed": case.seed,
        "case": described,
        "fingerprint": hashlib.sha256(json.dumps(_without_names(described), sort_keys=True).encode()).hexdigest(),
    }


def resumed_record(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """The record of a run that goes on. It keeps the name that its checkpoints bear, and the software of its rows."""
    _check_unchanged(_without_names(before["case"]), _without_names(now["case"]))
    record = before | now | {"fingerprint": before.get("fingerprint", now["fingerprint"])}
    if any(before.get(key) != now[key] for key in SOFTWARE):
        record["earlier"] = [*before.get("earlier", []), {key: before.get(key) for key in SOFTWARE}]
    return record


def _check_unchanged(before: dict[str, Any], now: dict[str, Any]) -> None:
    fitted = FITTED if "data" in now else ()
    changed = sorted(
        key
        for key in before | now
        if before.get(key) != now.get(key) and not (key in fitted and _alike(before.get(key), now.get(key)))
    )
    if changed == ["extension"]:
        raise InputError(
            f'cannot resume with extension "{now["extension"]}", because the run was begun with '
            f'"{before.get("extension")}". Name no extension to finish it so, or use --overwrite or another folder.'
        )
    if changed:
        raise InputError(
            f"cannot resume, because the case has changed in {', '.join(changed)}. Use --overwrite or another folder."
        )


def _alike(first: Any, second: Any) -> bool:
    """Equal but for rounding."""
    match first, second:
        case dict(), dict():
            return all(_alike(first.get(key), second.get(key)) for key in first | second)
        case [dict(), *_], list():
            return len(first) == len(second) and all(map(_alike, first, second))
        case (float(), float()) | ([float() | list(), *_], [float() | list(), *_]):
            slack = REFIT_SHARE * np.abs(first).max()
            return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=0, atol=slack)
    return first == second


def _without_names(described: dict[str, Any]) -> dict[str, Any]:
    """A case as JSON gives it back. Hashes stand for its input files, which may have moved or be spelt otherwise."""
    case = json.loads(json.dumps(described))
    for name in ("file", "label", "features", "classes"):
        case.get("data", {}).pop(name, None)
    case.get("start", {}).pop("mesh", None)
    return case


@cache
def source_commit(package: Path) -> tuple[str | None, bool | None]:
    """The commit of the package in that folder, and whether its files differ from it; None for what is not known."""
    root = package.parent
    for installed in metadata.distributions(name=layout.PROGRAM, path=[str(root)]):
        # pip notes the commit of a package that it took from a git address.
        if commit := json.loads(installed.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id"):
            return commit, None
    # Git is told the repository. Left to search, it would find any that lies around the environment.
    command = ["git", "--no-optional-locks", "--git-dir=.git", "status", "--porcelain=v2", "--branch", package.name]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        if tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["name"] != layout.PROGRAM:
            return None, None
        status = subprocess.run(command, cwd=root, env=environment, capture_output=True, check=True, timeout=30)
    except (OSError, ValueError, KeyError, subprocess.SubprocessError):
        return None, None
    lines = status.stdout.splitlines()
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    return (None, None) if commit == "(initial)" else (commit, not lines[-1].startswith(b"#"))
