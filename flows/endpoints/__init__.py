"""Every method in one dimension, where a set is a union of intervals and needs no finite elements."""

from flows.endpoints.branch import Branch, endpoint_branch
from flows.endpoints.intervals import compare_on_line, measure_on_line
from flows.endpoints.solve import solve_line

__all__ = ["Branch", "compare_on_line", "endpoint_branch", "measure_on_line", "solve_line"]
