"""The keys of a case file, their types and their limits."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from flows.errors import InputError

MAX_BUDGETS = 1000
MAX_RESOLUTION = 10_000
MAX_GAUSSIANS = 1000
MAX_CASE_BYTES = 2_000_000


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _listed(value: object) -> object:
    """A single value stands for a list of one."""
    value = _plain(value)
    return [_plain(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _text(value: object) -> object:
    """Columns and classes may be named by numbers."""
    return str(value) if isinstance(value, int | float | np.number) else value


type Many[T] = Annotated[list[T], BeforeValidator(_listed), Field(min_length=1)]
type Positive = Annotated[float, BeforeValidator(_plain), Field(gt=0)]
type Name = Annotated[str, BeforeValidator(_text)]
type Box = Annotated[list[Annotated[list[float], Field(min_length=2, max_length=2)]], Field(min_length=1, max_length=3)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class Settings(Table):
    epsilon: Annotated[Many[Annotated[float, Field(ge=0)]], Field(max_length=MAX_BUDGETS)]
    methods: Many[Literal["flow", "perimeter", "adversarial", "curvature"]] | None = None
    tolerance: Positive | None = None
    resolution: Annotated[int, Field(ge=1, le=MAX_RESOLUTION), BeforeValidator(_plain)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_plain)] = 0
    locate_jumps: bool = False
    extension: Literal["ratio", "literal"] | None = None
    gap: Annotated[float, BeforeValidator(_plain), Field(gt=0, lt=1)] | None = None


class Gaussian(Table):
    weight: Positive = 1.0
    mean: Annotated[list[float], Field(min_length=1, max_length=3)]
    cov: list[list[float]]


class Kernels(Table):
    points: list[list[float]] = []
    weights: list[float] | None = None
    cov: list[list[float]]


class ClassTable(Table):
    weight: Positive
    gaussians: Annotated[list[Gaussian], Field(min_length=1, max_length=MAX_GAUSSIANS)] | None = None
    formula: str | None = None
    box: Box | None = None
    kde: Kernels | None = None
    callable: str | None = None  # in run.json


class DataTable(Table):
    file: str
    label: Name | None = None
    features: Many[Name] | None = None
    classes: Many[Name] | None = None
    density: Literal["mixture", "kde"] = "mixture"
    standardize: bool = False
    # In run.json: a hash of the rows used, and the mean and deviation that standardized them.
    sha256: str | None = None
    centre: list[float] | None = None
    scale: list[Positive] | None = None


class StartTable(Table):
    mesh: str | None
    sha256: str | None = None  # in run.json


class CaseFile(Settings):
    box: Box | None = None
    class0: ClassTable | None = None
    class1: ClassTable | None = None
    data: DataTable | None = None
    start: StartTable | None = None


RECORD_KEYS = ("sha256", "centre", "scale", "callable", "kde")
TABLES: dict[str, type[Table]] = {
    "class0": ClassTable,
    "class1": ClassTable,
    "gaussians": Gaussian,
    "kde": Kernels,
    "data": DataTable,
    "start": StartTable,
}


def validated[T: Table](model: type[T], content: Any) -> T:
    """The content as that model, or an InputError about its first fault."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        raise InputError(f"{key[1:] or 'the case'}: {_cause(fault, model)}") from None


def _cause(fault: ErrorDetails, model: type[Table]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            *parents, key = (part for part in fault["loc"] if isinstance(part, str))
            fields = (TABLES[parents[-1]] if parents else model).model_fields
            known = [name for name in fields if name not in RECORD_KEYS]
            if close := get_close_matches(key.lower(), known, 1, 0.7):
                return f"unknown key; did you mean {close[0]}?"
            if parents and key in CaseFile.model_fields:
                return "this key belongs at the top of the file, above the first [table]"
            return f"unknown key; the keys here are {', '.join(known)}"
        case "missing":
            return "this key is missing"
        case "model_type":
            return "must be a table of keys and values"
        case "too_long":
            return f"has {fault['ctx']['actual_length']} entries; the limit is {fault['ctx']['max_length']}"
        case "too_short":
            return f"has {fault['ctx']['actual_length']} entries, but needs at least {fault['ctx']['min_length']}"
    return f"{fault['msg'].replace('Input should', 'must')}, not {repr(fault['input'])[:60]}"
