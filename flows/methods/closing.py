"""Close a gap that the bulk solver has left open, from both sides: with better bounds and with better sets."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.geometry.boundary import Boundary
from flows.methods.answer import value
from flows.methods.proposals import BayesSet
from flows.methods.ray_bound import best_along_rays, gain_over_bayes
from flows.methods.rivals import without_specks
from flows.methods.search import Search
from flows.methods.stationary import AT_REST
from flows.results import DEFAULT_GAP, Solution, is_certified

# By dimension, the points of the first lattice. Each effort triples them.
LATTICE_POINTS = {2: 40_000, 3: 200_000}
# The roughness of a contour of the bulk mesh may cost it this many default gaps.
ROUGH_GAPS = 15
# The share of a certified gap that the allowance of the rays may take, and the share for the lattice's tails.
RAY_SHARE, LATTICE_SHARE = 0.25, 0.05


@dataclass
class Closing:
    search: Search
    bayes: BayesSet | None
    bound: float
    rayed: float | None  # the value of the last set whose normals were tried

    @property
    def _least(self) -> float:
        return self.search.pool.best().value

    @property
    def _allowed(self) -> float:
        return self.search.setting.allowed_gap(self._least)

    @property
    def _is_open(self) -> bool:
        return not is_certified(self._least, self.bound, self.search.setting.gap)

    def pursue(
        self, rivals: Sequence[Boundary], amendments: Sequence[Boundary], contours: Sequence[Boundary], effort: int
    ) -> None:
        """Try one thing after another while the gap is open, the cheapest first."""
        search = self.search
        for rival in rivals:
            if self._is_open:
                search.try_rival(rival)
        if self._is_open:
            self._consult_rays()
        if self._is_open and search.attacked and (effort or search.pool.best().answer.status != AT_REST):
            self._consult_lattice(effort)
        for contour in amendments:
            if self._is_open:
                search.try_if_promising(without_specks(search.setting, contour), ROUGH_GAPS)
        for contour in contours:
            if self._is_open:
                search.try_unsolved(contour)
        if self._is_open:
            search.try_pinning()
        if self._is_open:
            self._consult_rays()

    def bound_for(self, row: Solution) -> float:
        """For a gap below the default, the normals of the refined boundary may be needed."""
        setting = self.search.setting
        narrow = setting.gap < DEFAULT_GAP[setting.domain.dimension]
        if narrow and row.boundary is not None and not is_certified(value(row), self.bound, setting.gap):
            self._try_normals(setting.working(row.boundary))
        return self.bound

    def _consult_rays(self) -> None:
        """The normals of the best boundary, or else of the Bayes boundary, give a bound, and their optima a start."""
        search, setting = self.search, self.search.setting
        if self.bayes is None or (self.rayed is not None and self._least > self.rayed - self._allowed / 10):
            return
        self.rayed, shape, floor = self._least, search.pool.best().boundary, self.bound
        for boundary in self._with_densest_component(self.bayes.boundary if shape.is_empty else shape):
            # If no other bound is better, the rays may have the right set.
            if self._try_normals(boundary) > floor - self._allowed and self._is_open and setting.grid is not None:
                start = best_along_rays(setting.domain, setting.grid, boundary, *search.terms, self._allowed)
                search.try_if_promising(without_specks(setting, start), 0.0)
            if not self._is_open:
                return

    def _try_normals(self, boundary: Boundary) -> float:
        if self.bayes is None or boundary.is_empty:
            return 0.0
        needed, aim = self._least - self._allowed - self.bayes.least, RAY_SHARE * self._allowed
        bound = self.bayes.least + gain_over_bayes(
            self.search.setting.domain, boundary, *self.search.terms, needed, aim
        )
        self.bound = max(self.bound, bound)
        return bound

    def _with_densest_component(self, boundary: Boundary | None) -> list[Boundary]:
        """The rays of one component run on through the others."""
        if boundary is None or boundary.component_count < 2:
            return [] if boundary is None or boundary.is_empty else [boundary]
        labels = boundary.node_components
        densest = labels[self.search.setting.domain.classes.log_rho(boundary.points).argmax()]
        return [boundary, boundary.restricted(labels[boundary.cells[:, 0]] == densest)]

    def _consult_lattice(self, effort: int) -> None:
        """Pairing the classes on a lattice gives a bound and a start."""
        from flows.empirical.lattice import pair_on_lattice

        search, domain = self.search, self.search.setting.domain
        points = LATTICE_POINTS[domain.dimension] * 3**effort
        if (lattice := pair_on_lattice(domain, search.terms[0], points, LATTICE_SHARE * self._allowed)) is not None:
            self.bound = max(self.bound, lattice.lower_bound)
            search.try_start(without_specks(search.setting, lattice.boundary))
            search.try_unsolved(lattice.boundary)
