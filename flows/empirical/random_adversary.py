"""The random adversary on a sample: nature proposes a nearby point, which is kept only if it raises the loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array
from sklearn.neighbors import NearestNeighbors

from flows.arrays import Floats, Ints
from flows.empirical.pairing.reach import working_coordinates
from flows.errors import InputError
from flows.parameters import checked_array, checked_number, checked_positive

type Kernel = Callable[[Floats], ArrayLike]

UNLABELLED = -1
MAX_NEIGHBOUR_PAIRS = 50_000_000


@dataclass(frozen=True, eq=False)
class RandomAdversary:
    """The problem min E|u − y| + εT(u) on the distinct points of a sample."""

    masses: Floats  # (2, nodes): f₀ and f₁, with sum 1
    arcs: csr_array  # εT(u) = Σ arcsᵢⱼ (uᵢ − uⱼ)₊

    @staticmethod
    def build(weights: csr_array, nodes: Ints, labels: Ints | None) -> "RandomAdversary":
        """From η(|xᵢ − xⱼ|/ε) between the nodes, and each row's node and label. No labels means f₀ = f₁ = ρ/2."""
        counts = np.bincount(nodes).astype(float)
        masses = np.array([counts if labels is None else np.bincount(nodes, labels == label) for label in (0, 1)])
        masses /= masses.sum()
        # Pᵢⱼ = ηᵢⱼ ρⱼ / Σₖ ηᵢₖ ρₖ,   arcsᵢⱼ = f₁(i) Pᵢⱼ + f₀(j) Pⱼᵢ
        degrees = weights @ counts
        proposals = diags_array(1 / np.where(degrees > 0, degrees, 1)) @ weights @ diags_array(counts)
        arcs = diags_array(masses[1]) @ proposals + (diags_array(masses[0]) @ proposals).T
        return RandomAdversary(masses, csr_array(arcs))

    def risk(self, u: Floats) -> float:
        """E|u − y|, for u in [0, 1]."""
        return float(self.masses[0] @ u + self.masses[1] @ (1 - u))

    def gain(self, u: Floats) -> float:
        """εT(u): what the adversary adds to the risk."""
        arcs = self.arcs.tocoo()
        return float(arcs.data @ np.maximum(u[arcs.row] - u[arcs.col], 0))


def graph_total_variation(
    values: ArrayLike,
    points: ArrayLike,
    labels: ArrayLike | None,
    epsilon: float,
    kernel: Kernel | None = None,
    cutoff: float | None = None,
) -> float:
    """T(u) for the `values` of u at `points` (n, d), whose `labels` are 0, 1 or −1 (unlabelled).

    With `labels=None`, f₀ = f₁ = ρ/2: the total variation of graph-based learning. `kernel` is η, a function of an
    array of distances in units of ε; the default is the indicator of [0, 1]. η counts as zero beyond `cutoff`.
    """
    epsilon, points = checked_positive(epsilon, "epsilon"), checked_array(points, "points")
    if points.ndim != 2 or points.size == 0:
        raise InputError(f"points must have the shape (n, d), not {points.shape}")
    values = checked_array(values, "values", (len(points),))
    if labels is not None:
        labels = checked_array(labels, "labels", (len(points),))
        if not np.isin(labels, [UNLABELLED, 0, 1]).all() or (labels == UNLABELLED).all():
            raise InputError("labels must be 0, 1 or −1 (unlabelled), and not all −1")
    rows, nodes = np.unique(np.column_stack([points, values]), axis=0, return_inverse=True)
    weights = kernel_weights(rows[:, :-1], epsilon, kernel, cutoff)
    adversary = RandomAdversary.build(weights, nodes, None if labels is None else labels.astype(np.int64))
    return adversary.gain(rows[:, -1]) / epsilon


def kernel_weights(points: Floats, epsilon: float, kernel: Kernel | None, cutoff: float | None) -> csr_array:
    """η(|xᵢ − xⱼ|/ε), the diagonal included."""
    if kernel is not None and not callable(kernel):
        raise InputError(f"kernel must be a function of distance/epsilon, or None for the indicator, not {kernel!r}")
    cutoff = np.inf if cutoff is None else checked_number(cutoff, "cutoff", infinite=True)
    if kernel is None:
        cutoff = min(cutoff, 1)
    weights = _neighbours(points, epsilon * cutoff if epsilon else 0)
    if kernel is not None and epsilon > 0:
        distances = np.minimum(np.sqrt(_squared_gaps(points, weights)) / epsilon, cutoff)
        distances[np.abs(distances - 1) < 1e-9] = 1  # points ε apart as typed are not beyond a kernel's edge
        weights.data = checked_array(kernel(distances), "the kernel's result", distances.shape)
        if (weights.data < 0).any():
            raise InputError("the kernel must not be negative")
    return weights


def _neighbours(points: Floats, radius: float) -> csr_array:
    """Ones for the pairs within `radius`. Points that are exactly so far apart as the user typed them count."""
    working, ruler = working_coordinates(points, 2)
    limit = ruler.reach(min(radius, 2 * float(np.ptp(points, axis=0).sum())) / 2).possibly
    # In high dimension the search expands the square, and loses digits. So search wider, and measure again.
    centred = working - working.mean(axis=0)
    search = NearestNeighbors(radius=np.sqrt(limit + 1e-13 * (limit + np.square(centred).sum(axis=1).max()) + 1e-300))
    probes = np.random.default_rng(0).choice(centred, min(len(centred), 200), replace=False)
    expected = search.fit(centred).radius_neighbors_graph(probes).nnz * len(centred) // len(probes)
    if expected > MAX_NEIGHBOUR_PAIRS:
        raise InputError(
            f"the graph would have about {expected:,} pairs of neighbours, and the limit is {MAX_NEIGHBOUR_PAIRS:,}: "
            "lower epsilon, or give a kernel a cutoff"
        )
    graph = csr_array(search.radius_neighbors_graph(centred))
    graph.data[_squared_gaps(working, graph) > limit] = 0
    graph.eliminate_zeros()
    return graph


def _squared_gaps(points: Floats, graph: csr_array) -> Floats:
    counts = np.diff(graph.indptr)
    gaps = np.zeros(graph.nnz)
    for column in np.array(points.T, dtype=float, order="C"):
        gaps += np.square(np.repeat(column, counts) - column[graph.indices])
    return gaps
