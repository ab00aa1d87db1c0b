"""Lower bounds from a feasible dual field of the Huber problem."""

from flows.fem.bounds.certificate import Certificate

__all__ = ["Certificate"]
