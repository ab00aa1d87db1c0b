"""The classes that the tables of a case file describe."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from flows.case_schema import Box, CaseFile, ClassTable, DataTable
from flows.densities.boxed import checked_box
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.densities.fitting import fit_classes
from flows.densities.formula import Formula
from flows.densities.kde import KernelDensity
from flows.densities.mixture import GaussianMixture, checked_covariance
from flows.errors import InputError, context
from flows.migration import repaired_name
from flows.samples import Samples, read_samples


def digest(*arrays: np.ndarray) -> str:
    """A hash of what was read from a file, so that saving it in another form is no change."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array, dtype="<f8").tobytes())
    return hashed.hexdigest()


def input_file(folder: Path, name: str, sha256: str | None) -> Path:
    """The file that a case names. A record's hash vouches for the content, so its file may also lie beside it."""
    path = folder / Path(name).expanduser()
    if sha256 is None or path.exists():
        return path
    if not (beside := folder / path.name).exists():
        raise InputError(f"this run needs {path.resolve()}, which is missing. Put a copy at {beside}")
    return beside


def resolved_classes(file: CaseFile, folder: Path) -> tuple[Classes | None, Samples | None, dict[str, Any] | None]:
    """The classes, and for [data] also the samples and the resolved table."""
    if file.box is not None and not any(table and table.formula is not None for table in (file.class0, file.class1)):
        raise InputError("box: only formulas have a box; remove it, and the domain is chosen from the densities")
    if file.data is None:
        return _given_classes(file), None, None
    if file.data.sha256 is None and (file.class0 or file.class1):
        raise InputError("data: give either [data] or [class0] and [class1], not both")
    if file.data.sha256 is None or file.data.density == "kde":
        with context("data"):
            return fitted_classes(file.data, folder, file.seed)
    # The record of a run holds its mixtures; without the table, only the pictures lack their points.
    classes = _given_classes(file)
    try:
        return classes, *_samples(file.data, folder)
    except InputError:
        lengths = {len(values or ()) for values in (file.data.centre, file.data.scale)}
        if classes is not None and file.data.standardize and lengths != {classes.dimension}:
            raise InputError("data: centre and scale must each have one number for each feature") from None
        return classes, None, file.data.model_dump() | {"file": str((folder / file.data.file).resolve())}


def fitted_classes(table: DataTable, folder: Path, seed: int) -> tuple[Classes, Samples, dict[str, Any]]:
    samples, source = _samples(table, folder)
    with context(table.file):
        names = samples.feature_names, samples.class_names
        return fit_classes(samples.points, samples.labels, table.density, seed, *names), samples, source


def _samples(table: DataTable, folder: Path) -> tuple[Samples, dict[str, Any]]:
    path = input_file(folder, table.file, table.sha256)
    samples = _read(path, table)
    rows = np.column_stack([samples.points + 0.0, samples.labels])
    source = table.model_dump() | {
        "file": str(path.resolve()),
        "label": samples.label_name,
        "features": list(samples.feature_names),
        "classes": list(samples.class_names),
        "sha256": digest(rows[np.lexsort(rows.T)]),
    }
    if table.sha256 not in (None, source["sha256"]):
        raise InputError(f"{path} has changed since this run")
    if not table.standardize:
        return samples, source
    centre, scale = samples.centre_and_scale()
    return samples.standardized(), source | {"centre": centre.tolist(), "scale": scale.tolist()}


def _read(path: Path, table: DataTable) -> Samples:
    try:
        return read_samples(path, table.label, table.features, table.classes, max_features=3)
    except InputError:
        if table.sha256 is None or table.label is None or table.features is None or table.classes is None:
            raise
    # The hash vouches for the repair.
    features, classes = (list(map(repaired_name, names)) for names in (table.features, table.classes))
    return read_samples(path, repaired_name(table.label), features, classes, max_features=3)


def _given_classes(file: CaseFile) -> Classes | None:
    if file.class0 is None and file.class1 is None:
        return None
    if file.class0 is None or file.class1 is None:
        raise InputError(f"class{int(file.class1 is None)}: this table is missing; a case has two classes")
    densities = _density(file.class0, "class0", file.box), _density(file.class1, "class1", file.box)
    return Classes((file.class0.weight, file.class1.weight), densities)


def _density(table: ClassTable, key: str, box: Box | None) -> Density:
    if table.callable is not None:
        raise InputError(f"{key}: this density was a Python function, so only its script can repeat the run")
    if sum(kind is not None for kind in (table.gaussians, table.formula, table.kde)) != 1:
        raise InputError(f"{key}: give exactly one of gaussians and formula")
    if table.formula is not None:
        if (support := table.box or box) is None:
            raise InputError(f"box: this key is missing; {key}.formula needs it, such as box = [[-1, 1], [-1, 1]]")
        with context(f"{key}.box" if table.box else "box"):
            walls = checked_box(support)
        with context(f"{key}.formula"):
            return Formula(table.formula, walls)
    if table.box is not None:
        raise InputError(f"{key}.box: only formulas have a box")
    if table.kde is not None:
        with context(f"{key}.kde"):
            return KernelDensity(table.kde.points, table.kde.cov, table.kde.weights)
    terms = table.gaussians or []
    dimension = len(terms[0].mean)
    for number, term in enumerate(terms, 1):
        if len(term.mean) != dimension:
            raise InputError(f"{key}.gaussians[{number}].mean: has length {len(term.mean)}, the first has {dimension}")
        with context(f"{key}.gaussians[{number}].cov"):
            checked_covariance(term.cov, dimension)
    return GaussianMixture([t.weight for t in terms], [t.mean for t in terms], [t.cov for t in terms])
