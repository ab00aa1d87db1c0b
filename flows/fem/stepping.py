"""One step of a flow  μV = −(H + ∇log ρ̃·n),  by Alexander's L-stable diagonally implicit method of order 3."""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats
from flows.fem.laws import Law
from flows.fem.motion import Motion
from flows.geometry.boundary import Boundary

GAMMA = 0.43586652150845899942  # the root of 6γ³ − 18γ² + 9γ − 1 that gives L-stability
TABLEAU = np.array(
    [
        [GAMMA, 0, 0],
        [(1 - GAMMA) / 2, GAMMA, 0],
        [-(6 * GAMMA**2 - 16 * GAMMA + 1) / 4, (6 * GAMMA**2 - 20 * GAMMA + 5) / 4, GAMMA],
    ]
)
SECOND_ORDER_WEIGHTS = np.array([GAMMA, 1 - 2 * GAMMA, 0]) / (1 - GAMMA)


@dataclass(frozen=True)
class Step:
    boundary: Boundary
    speed: Floats  # at the end of the step
    error: Floats  # the difference from a step of order 2


def take_step(
    motion: Motion, mobility: Law, span: float, speed: Floats, precision: Floats, limit: Floats
) -> Step | None:
    """Advance by `span` from a guess of the nodal `speed`. None if a stage does not converge within `limit`."""
    implicit = GAMMA * span
    speed = np.where(motion.pinned, 0, np.clip(speed, -0.8 * limit / span, 0.8 * limit / span))
    # One Jacobian, taken in the middle of the step, serves all stages.
    middle = motion.boundary(0.6 * span * speed)
    at = motion.contact(middle)
    drag, velocity = mobility(at) / implicit, motion.normal_part(at, speed)
    stiffening = motion.stiffening(at, lambda there: -mobility(there) * velocity)
    motion.linearise(middle, at, np.maximum(drag + stiffening, drag / 2))
    speeds = np.zeros((3, len(speed)))
    for stage in range(3):
        known = span * TABLEAU[stage] @ speeds

        def correction(displacement: Floats, known: Floats = known) -> Floats:
            boundary = motion.boundary(displacement)
            here = motion.contact(boundary)
            return motion.correction(
                boundary, here, -mobility(here) * motion.normal_part(here, displacement - known) / implicit
            )

        if stage == 2:
            speed = 2 * speeds[1] - speeds[0]  # the stage times γ, (1 + γ)/2 and 1 are evenly spaced
        displacement, converged = motion.fixed_point(
            correction, np.clip(known + implicit * speed, -limit, limit), precision, limit, 10
        )
        if not converged:
            return None
        speed = speeds[stage] = (displacement - known) / implicit
    # Passing the difference through the Jacobian removes the stiff part, which the method damps anyway.
    difference = span * (TABLEAU[2] - SECOND_ORDER_WEIGHTS) @ speeds
    return Step(
        motion.boundary(displacement),
        speed,
        np.abs(motion.response(middle, at, drag * motion.normal_part(at, difference))),
    )
