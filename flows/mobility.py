"""What tells the flows apart. Each moves a boundary with the outward speed V, where  μV = −(H + ∇log ρ·n)."""

from enum import Enum, auto

import numpy as np

from flows.arrays import Floats
from flows.densities.classes import Sample
from flows.geometry.boundary import dot, length

FLOWS = ("flow", "curvature")


class Mobility(Enum):
    """The factor μ. On the Bayes boundary the first two are equal, and make V the velocity V₀."""

    RATIO = auto()
    LITERAL = auto()
    UNIT = auto()

    @staticmethod
    def of(method: str, extension: str) -> "Mobility":
        return Mobility[extension.upper()] if method == "flow" else Mobility.UNIT

    @property
    def method(self) -> str:
        return "curvature" if self is Mobility.UNIT else "flow"

    def at(self, sample: Sample, normals: Floats) -> Floats:
        match self:
            case Mobility.RATIO:  # ½|∇log(f₁/f₀)|
                return length(sample.grad_log_ratio) / 2
            case Mobility.LITERAL:  # −∇g·n/ρ; the flow is ill-posed from where this reaches 0
                return -dot(sample.grad_g, normals)
            case Mobility.UNIT:
                return np.ones(len(normals))
