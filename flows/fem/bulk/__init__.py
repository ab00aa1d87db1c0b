"""The coarse global solver of (R′): the topology of the minimiser, a start for the surface solver, and lower bounds."""

from flows.fem.bulk.solver import Bulk, BulkSolution, Sketch
from flows.fem.bulk.start import estimate_memory

__all__ = ["Bulk", "BulkSolution", "Sketch", "estimate_memory"]
