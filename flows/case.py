"""A case: the problem, the budgets, the methods and the accuracy asked for."""

import json
import os
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flows.case_classes import digest, fitted_classes, input_file, resolved_classes
from flows.case_schema import MAX_CASE_BYTES, CaseFile, DataTable, Settings, StartTable, validated
from flows.densities.classes import Classes
from flows.densities.density import Density
from flows.densities.kde import KernelDensity
from flows.densities.mixture import normalised
from flows.errors import InputError, context
from flows.geometry.boundary import Boundary
from flows.geometry.stretch import Stretch
from flows.migration import current_record
from flows.samples import Samples

DEFAULT_METHODS = ("flow", "perimeter", "adversarial")


class _Unnamed(str):
    """A default that nobody asked for. It stays so through `dataclasses.replace` and pickling."""


DEFAULT_EXTENSION = _Unnamed("ratio")


@dataclass(frozen=True, init=False, eq=False)
class Case:
    """Everything that a run depends on, checked. Compare two cases by `describe()`."""

    classes: Classes | None  # None only with `start`: ρ is then constant
    epsilon: tuple[float, ...]  # sorted and distinct
    methods: tuple[str, ...]
    tolerance: float | None
    resolution: int | None
    start: Boundary | None
    samples: Samples | None  # the points that the classes were fitted to, in the same coordinates
    seed: int
    locate_jumps: bool
    extension: str  # how `flow` extends V₀ off the Bayes boundary
    gap: float | None  # the largest (value − lower bound) / value of a certified row; None for the default
    data_source: dict[str, Any] | None  # the resolved [data] table; with `standardize`, also centre and scale
    mesh_source: str | None  # the file that `start` came from

    def __init__(
        self,
        classes: Classes | None,
        epsilon: Iterable[float] | float,
        methods: Iterable[str] | None = None,
        tolerance: float | None = None,
        resolution: int | None = None,
        start: Boundary | None = None,
        samples: Samples | None = None,
        seed: int = 0,
        locate_jumps: bool = False,
        data_source: dict[str, Any] | None = None,
        mesh_source: str | None = None,
        extension: str = DEFAULT_EXTENSION,
        gap: float | None = None,
    ) -> None:
        given = {"epsilon": epsilon, "methods": methods, "tolerance": tolerance, "resolution": resolution}
        given |= {"seed": seed, "locate_jumps": locate_jumps, "extension": _named(extension), "gap": gap}
        settings = validated(Settings, given)
        default_methods = DEFAULT_METHODS if start is None else ("curvature",)
        vars(self).update(
            settings,
            classes=None if classes is None else _checked_classes(classes),
            epsilon=tuple(sorted({budget + 0.0 for budget in settings.epsilon})),
            methods=tuple(dict.fromkeys(settings.methods or default_methods)),
            extension=settings.extension or DEFAULT_EXTENSION,
            start=start,
            samples=samples,
            data_source=data_source,
            mesh_source=mesh_source,
        )
        self._check_start()

    @property
    def dimension(self) -> int:
        if self.start is not None:
            return self.start.dimension
        assert self.classes is not None
        return self.classes.dimension

    @property
    def stretch(self) -> Stretch:
        """From the coordinates of `classes`, `samples` and `start` to the table's; the identity unless standardized."""
        return Stretch.recorded(self.data_source, self.dimension)

    @property
    def names_extension(self) -> bool:
        """If not, a resumed run goes on with the extension that it was begun with."""
        return _named(self.extension) is not None

    def describe(self, folder: Path | None = None) -> dict[str, Any]:
        """The resolved case as plain data, which `load_case` reads back from the key "case" of a JSON file.

        Input files are named relative to `folder`, or else by their names alone.
        """

        def named(file: str) -> str:
            return Path(file).name if folder is None else os.path.relpath(file, folder.resolve())

        result: dict[str, Any] = {name: getattr(self, name) for name in Settings.model_fields}
        result |= {"epsilon": list(self.epsilon), "methods": list(self.methods), "extension": str(self.extension)}
        if self.classes is not None:
            for label, density in enumerate(self.classes.densities):
                result[f"class{label}"] = {"weight": self.classes.weights[label]} | self._recorded(density)
        if self.data_source is not None:
            result["data"] = self.data_source | {"file": named(self.data_source["file"])}
        if self.start is not None:
            mesh = self.mesh_source and named(self.mesh_source)
            result["start"] = {"mesh": mesh, "sha256": digest(self.start.points, self.start.cells)}
        return result

    def _recorded(self, density: Density) -> dict[str, object]:
        if isinstance(density, KernelDensity) and self.data_source is not None:
            return {"kde": {"cov": density.covariance.tolist()}}  # its points are the rows of the table
        return density.describe()

    def _check_start(self) -> None:
        if self.start is None:
            if self.classes is None:
                raise InputError("a case needs [class0] and [class1], or [data], or [start]")
            return
        if not isinstance(self.start, Boundary):
            raise InputError(f"start: must be a Boundary, not {type(self.start).__name__}")
        if self.start.is_empty or self.start.dimension == 1:
            raise InputError("start: must be a curve or a surface with at least one cell")
        for method in self.methods:
            if method not in ("flow", "curvature"):
                raise InputError(f'methods: "{method}" has no starting mesh; with [start], use "flow" or "curvature"')
        if self.classes is None and "flow" in self.methods:
            raise InputError('methods: "flow" needs two classes; with a mesh alone, use "curvature"')
        if self.classes is not None and self.classes.dimension != self.start.dimension:
            raise InputError(
                f"start: the mesh lies in {self.start.dimension} dimensions, the classes in {self.classes.dimension}"
            )


def load_case(path: str | Path) -> Case:
    """Read a TOML case file, or the run.json of an earlier run."""
    path = Path(path)
    with context(str(path)):
        return _resolved(validated(CaseFile, _parsed(path)), path.parent)


def case_from_table(
    path: str | Path,
    *,
    epsilon: Iterable[float] | float,
    label: str | int | None = None,
    features: Sequence[str | int] | None = None,
    classes: Sequence[str | int] | None = None,
    density: str = "mixture",
    standardize: bool = False,
    methods: Iterable[str] | None = None,
    tolerance: float | None = None,
    resolution: int | None = None,
    seed: int = 0,
    locate_jumps: bool = False,
    extension: str = DEFAULT_EXTENSION,
    gap: float | None = None,
) -> Case:
    """The case whose classes are fitted to a table. The arguments are the keys of a case file and of its [data]."""
    given = {"epsilon": epsilon, "methods": methods, "tolerance": tolerance, "resolution": resolution}
    given |= {"seed": seed, "locate_jumps": locate_jumps, "extension": _named(extension), "gap": gap}
    settings = validated(Settings, given)
    columns = {"file": str(path), "label": label, "features": features, "classes": classes}
    table = validated(DataTable, columns | {"density": density, "standardize": standardize})
    fitted, samples, source = fitted_classes(table, Path(), settings.seed)
    return Case(fitted, **dict(settings), samples=samples, data_source=source)


def _named(value: str) -> str | None:
    return None if isinstance(value, _Unnamed) else value


def _parsed(path: Path) -> object:
    is_record = path.suffix.lower() == ".json"
    try:
        if not is_record and path.stat().st_size > MAX_CASE_BYTES:
            raise InputError(f"a case file may have at most {MAX_CASE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if is_record else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except (json.JSONDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"is not valid {'JSON' if is_record else 'TOML'}: {error}") from None
    if is_record and not (isinstance(content, dict) and "case" in content):
        raise InputError('has no key "case", so it is not the run.json of a run')
    return current_record(content)["case"] if is_record else content


def _resolved(file: CaseFile, folder: Path) -> Case:
    classes, samples, data_source = resolved_classes(file, folder)
    start, mesh_source = (None, None) if file.start is None else _start(file.start, folder, data_source)
    settings = {name: getattr(file, name) for name in Settings.model_fields}
    return Case(classes, **settings, start=start, samples=samples, data_source=data_source, mesh_source=mesh_source)


def _start(table: StartTable, folder: Path, data_source: dict[str, Any] | None) -> tuple[Boundary, str]:
    """The file is in the table's own coordinates, like the frames of a run."""
    from flows.geometry.meshfile import read_boundary

    with context("start.mesh"):
        if table.mesh is None:
            raise InputError("the mesh was made in Python and has no file to read again")
        path = input_file(folder, table.mesh, table.sha256).resolve()
        start = read_boundary(path)
        stretch = Stretch.recorded(data_source, start.dimension)
        if len(stretch.scale) != start.dimension:
            raise InputError(f"the mesh lies in {start.dimension} dimensions, the classes in {len(stretch.scale)}")
        start = stretch.preimage(start)
        if table.sha256 not in (None, digest(start.points, start.cells)):
            raise InputError(f"{path} has changed since this run")
    return start, str(path)


def _checked_classes(classes: Classes) -> Classes:
    if not isinstance(classes, Classes) or len(classes.weights) != 2 or len(classes.densities) != 2:
        raise InputError("classes: must be Classes((weight0, weight1), (density0, density1))")
    first, second = (density.dimension for density in classes.densities)
    if first != second:
        raise InputError(f"class0 has dimension {first}, but class1 has dimension {second}")
    w0, w1 = normalised(classes.weights).tolist()
    return Classes((w0, w1), classes.densities)
