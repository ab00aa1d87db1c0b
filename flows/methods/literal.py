"""The V₀ flow with the `literal` extension, which is ill-posed from where ∇g·n reaches 0."""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Mask
from flows.fem.laws import Contact
from flows.fem.stepping import Step
from flows.geometry.boundary import Boundary
from flows.geometry.element import CHILDREN, EDGES
from flows.geometry.locator import nearest
from flows.methods.trajectory import Trajectory
from flows.results import Event

# The crossing counts as lost where −∇g·n/ρ is below this share of its mean on the component.
DEGENERATE = 2e-3
PATIENCE = 15  # tiny steps in a row
ILL_POSED = "∇g·n reaches 0"


@dataclass(eq=False)
class LiteralTrajectory(Trajectory):
    """Components on which the flow has become ill-posed stand still."""

    crawling: int = 0  # tiny steps in a row

    def __post_init__(self) -> None:
        super().__post_init__()
        self._stop_where_degenerate(self._margins(self.boundary), None, 0.0)

    def stopped(self, boundary: Boundary) -> Mask:
        if boundary.is_empty or not self.stops:
            return super().stopped(boundary)
        nodes = nearest(boundary, np.array([stop.place for stop in self.stops])).nodes[:, 0]
        return np.isin(boundary.node_components, boundary.node_components[nodes])

    def _halts(self, end: float) -> bool:
        """The speed has no bound as the crossing is lost, which may be between the nodes at the edge of the promise."""
        self.crawling = self.crawling + 1 if self.span < 1e-3 * np.cbrt(self.gauge.accuracy) * end else 0
        if self.crawling <= PATIENCE:
            return False
        # The longer the steps stay tiny, the further outside the promised part the cause may lie.
        beyond, least = min(self.crawling / 2000, 0.5), 0.02 if self.crawling < 12 * PATIENCE else 0.05
        margins = np.where(self.stopped(self.boundary), 1, self._margins(self.boundary, beyond))
        if margins.min() > least:
            return False
        self._stop_where_degenerate(margins - margins.min(), None, 0.0)
        self.span, self.crawling = np.inf, 0
        return True

    def _move(self, step: Step, span: float) -> None:
        before = self._margins(self.boundary)
        super()._move(step, span)
        self._stop_where_degenerate(self._margins(self.boundary), before, span)

    def _margins(self, boundary: Boundary, beyond: float = 0.0) -> Floats:
        """How far each node is from losing the strict crossing: 1 is usual, and 0 is lost."""
        if boundary.is_empty:
            return np.ones(len(boundary.points))
        at = Contact(self.gauge.domain, boundary.points, boundary.normals)
        strength, log_rho = self.mobility.at(at.sample, at.normals), at.sample.log_rho
        weights = np.exp(at.log_weight - at.log_weight.max()) * boundary.node_means(boundary.cell_sizes) ** (
            boundary.dimension - 1
        )
        components = boundary.node_components
        usual = (np.bincount(components, weights * np.abs(strength)) / np.bincount(components, weights))[components]
        heights = log_rho - self.gauge.domain.log_promised + beyond
        return _within_promise(boundary, strength / (usual + 1e-300) - DEGENERATE, heights)

    def _stop_where_degenerate(self, margins: Floats, before: Floats | None, span: float) -> None:
        for node in np.argsort(margins)[: np.count_nonzero(margins <= 0)]:
            if not self.stopped(self.boundary)[node]:
                overshoot = 0.0 if before is None else margins[node] / (margins[node] - max(before[node], 1e-300))
                stop = Event(self.mobility.method, self.time - span * overshoot, ILL_POSED, self.boundary.points[node])
                self.stops.append(stop)
                self.events.append(stop)


def _within_promise(boundary: Boundary, margins: Floats, heights: Floats) -> Floats:
    """1 where the height is negative. The last node within takes the margin at height 0, if that is less.

    Otherwise a finer mesh would find a loss of the crossing that a coarser one steps over.
    """
    result = np.where(heights >= 0, margins, 1.0)
    within = (heights >= 0)[boundary.cells]
    cells = boundary.cells[within.any(axis=1) & ~within.all(axis=1)]
    k = boundary.dimension - 1
    ends = cells[:, CHILDREN[k][:, EDGES[k]]].reshape(-1, 2)
    first, second = ends[(heights[ends[:, 0]] >= 0) != (heights[ends[:, 1]] >= 0)].T
    share = heights[first] / (heights[first] - heights[second])
    at_edge = margins[first] + share * (margins[second] - margins[first])
    np.minimum.at(result, np.where(heights[first] >= 0, first, second), at_edge)
    return result
