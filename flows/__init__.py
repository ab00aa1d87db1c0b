"""The geometry of adversarial classification: Bayes boundaries, their flows, and certified optima."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flows.case import Case as Case
    from flows.case import load_case as load_case
    from flows.densities.classes import Classes as Classes
    from flows.densities.mixture import GaussianMixture as GaussianMixture
    from flows.endpoints import endpoint_branch as endpoint_branch
    from flows.errors import InputError as InputError
    from flows.errors import SolverError as SolverError
    from flows.geometry.meshfile import read_boundary as read_boundary
    from flows.output.checkpoint import load_result as load_result
    from flows.output.figures import write_animation as write_animation
    from flows.output.figures import write_figures as write_figures
    from flows.output.report import write_report as write_report

# Names load on first use, so that the command starts quickly and the sample-based tools need no DOLFINx.
_MODULES = {
    "Case": "case",
    "load_case": "case",
    "Classes": "densities.classes",
    "GaussianMixture": "densities.mixture",
    "endpoint_branch": "endpoints",
    "InputError": "errors",
    "SolverError": "errors",
    "load_result": "output.checkpoint",
    "write_report": "output.report",
    "write_figures": "output.figures",
    "write_animation": "output.figures",
    "read_boundary": "geometry.meshfile",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'flows' has no attribute {name!r}")
    return getattr(import_module(f"flows.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
