"""Flows of densities that may jump. Their speed is unbounded on a jump, so they end where they reach one."""

from collections.abc import Callable
from dataclasses import dataclass

from flows.arrays import Floats
from flows.errors import TooFineError
from flows.methods.discontinuities import jump_near, jump_passed
from flows.methods.trajectory import Trajectory


@dataclass(eq=False, kw_only=True)
class GuardedTrajectory(Trajectory):
    describe: Callable[[Floats], str]  # a place, for the user

    def _step(self, end: float) -> None:
        before, domain = self.boundary, self.first_domain
        super()._step(end)
        place = jump_passed(domain, before, self.boundary)
        if place is None:
            place = jump_near(domain, self.boundary, 3 * self.gauge.accuracy)
        if place is not None:
            raise TooFineError(f"the density jumps on the boundary near {self.describe(place)}")
