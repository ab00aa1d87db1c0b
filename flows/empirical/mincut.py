"""A minimum cut for real capacities, from SciPy's maximum flow for 32-bit integers."""

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from flows.arrays import Floats, Mask
from flows.errors import SolverError

# Two opposite arcs of this many units still fit in 32 bits together.
MOST_UNITS = 2**29
# The cut exceeds the flow by at most this share of the capacity at the terminals.
GAP = 1e-14


def minimum_cut(arcs: csr_array, from_source: Floats, to_sink: Floats) -> Mask:
    """The u in {0, 1}ⁿ with the least  Σ from_sourceᵢ (1 − uᵢ) + Σ to_sinkᵢ uᵢ + Σ arcsᵢⱼ (uᵢ − uⱼ)₊.

    Each round rounds the residual capacities down to whole units and sends a maximum flow. What still crosses its
    cut bounds both the cut's excess and all the flow to come, so the next round can use a far smaller unit.
    """
    source, sink = len(from_source), len(from_source) + 1
    column, row, nothing = csr_array(to_sink[:, None]), csr_array(from_source[None]), csr_array((1, 1))
    residual = block_array([[arcs, None, column], [row, nothing, None], [None, nothing, None]], format="csr")
    largest, allowed = residual.max(), GAP * (from_source.sum() + to_sink.sum())
    for _ in range(20):
        unit = 2.0 ** np.ceil(np.log2(largest / MOST_UNITS))  # a power of two, so that no arithmetic below rounds
        units = residual.copy()
        units.data = np.clip(units.data / unit, 0, MOST_UNITS).astype(np.int32)
        flow = maximum_flow(units, source, sink).flow
        reached = np.zeros(sink + 1, dtype=bool)
        reached[breadth_first_order(units - flow > 0, source, return_predecessors=False)] = True
        residual = residual - unit * flow
        gap = reached @ (residual @ ~reached)
        if gap <= allowed:
            return reached[:source]
        largest = 2 * gap
    raise SolverError(f"the minimum cut still exceeds the maximum flow by {gap:.1e}")
