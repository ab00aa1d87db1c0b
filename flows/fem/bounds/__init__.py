"""Lower bounds from feasible dual fields."""

from flows.fem.bounds.certificate import Certificate
from flows.fem.bounds.transport import Transport

__all__ = ["Certificate", "Transport"]
