"""The classes that the tables of a case file describe."""

from collections.abc import Iterator
from contextlib import contextmanager

from flows.case_schema import Box, CaseFile, ClassTable
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.densities.mixture import GaussianMixture, checked_covariance
from flows.errors import InputError


@contextmanager
def context(place: str) -> Iterator[None]:
    """Put the file or key in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def classes_from_tables(file: CaseFile) -> Classes | None:
    """[class0] and [class1], if the file has them."""
    if file.box is not None and not any(table and table.formula is not None for table in (file.class0, file.class1)):
        raise InputError("box: only formulas have a box; remove it, and the domain is chosen from the densities")
    if file.class0 is None and file.class1 is None:
        return None
    if file.class0 is None or file.class1 is None:
        raise InputError(f"class{int(file.class1 is None)}: this table is missing; a case has two classes")
    densities = _density(file.class0, "class0", file.box), _density(file.class1, "class1", file.box)
    return Classes((file.class0.weight, file.class1.weight), densities)


def _density(table: ClassTable, key: str, box: Box | None) -> Density:
    if sum(kind is not None for kind in (table.gaussians, table.formula, table.kde)) != 1:
        raise InputError(f"{key}: give exactly one of gaussians and formula")
    if table.box is not None and table.formula is None:
        raise InputError(f"{key}.box: only formulas have a box")
    assert table.gaussians is not None
    dimension = len(table.gaussians[0].mean)
    for number, term in enumerate(table.gaussians, 1):
        if len(term.mean) != dimension:
            raise InputError(
                f"{key}.gaussians[{number}].mean: has length {len(term.mean)}, but the first has {dimension}"
            )
        with context(f"{key}.gaussians[{number}].cov"):
            checked_covariance(term.cov, dimension)
    return GaussianMixture(*zip(*((term.weight, term.mean, term.cov) for term in table.gaussians), strict=True))
