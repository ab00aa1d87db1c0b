"""The geometry of adversarial classification: Bayes boundaries, their flows, and certified optima."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flows.requirements import require_solvers

if TYPE_CHECKING:
    from flows.auditing.auditor import Auditor as Auditor
    from flows.auditing.auditor import audit as audit
    from flows.auditing.findings import Audit as Audit
    from flows.case import Case as Case
    from flows.case import case_from_table as case_from_table
    from flows.case import load_case as load_case
    from flows.classifier import RobustBoundaryClassifier as RobustBoundaryClassifier
    from flows.densities.classes import Classes as Classes
    from flows.densities.density import Density as Density
    from flows.densities.fitting import fit_classes as fit_classes
    from flows.densities.formula import Formula as Formula
    from flows.densities.function import CallableDensity as CallableDensity
    from flows.densities.kde import KernelDensity as KernelDensity
    from flows.densities.mixture import GaussianMixture as GaussianMixture
    from flows.empirical.bound import bound as bound
    from flows.empirical.graph_tv import GraphTVClassifier as GraphTVClassifier
    from flows.empirical.random_adversary import graph_total_variation as graph_total_variation
    from flows.empirical.regression import RobustLinearRegression as RobustLinearRegression
    from flows.empirical.relaxation import Relaxation as Relaxation
    from flows.empirical.relaxation import solve_relaxation as solve_relaxation
    from flows.endpoints import endpoint_branch as endpoint_branch
    from flows.errors import InputError as InputError
    from flows.errors import SolverError as SolverError
    from flows.geometry.boundary import Boundary as Boundary
    from flows.geometry.meshfile import read_boundary as read_boundary
    from flows.nonlocal_tv import GridClasses as GridClasses
    from flows.output.checkpoint import load_result as load_result
    from flows.output.coordinates import in_data_coordinates as in_data_coordinates
    from flows.output.figures import write_animation as write_animation
    from flows.output.figures import write_figures as write_figures
    from flows.output.report import write_report as write_report
    from flows.results import Result as Result
    from flows.results import Solution as Solution
    from flows.runner import solve as solve
    from flows.samples import Samples as Samples
    from flows.samples import read_samples as read_samples

# Names load on first use, so that the command starts quickly and the sample-based tools need no DOLFINx.
_MODULES = {
    "Case": "case",
    "load_case": "case",
    "Classes": "densities.classes",
    "GaussianMixture": "densities.mixture",
    "case_from_table": "case",
    "fit_classes": "densities.fitting",
    "Formula": "densities.formula",
    "CallableDensity": "densities.function",
    "KernelDensity": "densities.kde",
    "Density": "densities.density",
    "Samples": "samples",
    "read_samples": "samples",
    "endpoint_branch": "endpoints",
    "bound": "empirical.bound",
    "InputError": "errors",
    "SolverError": "errors",
    "solve": "runner",
    "Boundary": "geometry.boundary",
    "Result": "results",
    "Solution": "results",
    "in_data_coordinates": "output.coordinates",
    "load_result": "output.checkpoint",
    "write_report": "output.report",
    "write_figures": "output.figures",
    "write_animation": "output.figures",
    "read_boundary": "geometry.meshfile",
    "GridClasses": "nonlocal_tv",
    "solve_relaxation": "empirical.relaxation",
    "Relaxation": "empirical.relaxation",
    "GraphTVClassifier": "empirical.graph_tv",
    "graph_total_variation": "empirical.random_adversary",
    "RobustLinearRegression": "empirical.regression",
    "RobustBoundaryClassifier": "classifier",
    "audit": "auditing.auditor",
    "Auditor": "auditing.auditor",
    "Audit": "auditing.findings",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'flows' has no attribute {name!r}")
    if name == "solve":
        require_solvers()
    return getattr(import_module(f"flows.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
