"""The comparison of the methods' sets in 2D and 3D."""

from functools import partial

import numpy as np

from flows import parallel, risk
from flows.ledger import Ledger
from flows.methods.separation import hausdorff
from flows.methods.setting import Setting
from flows.results import Distance, Solution


def compare(setting: Setting, ledger: Ledger) -> list[Distance]:
    """Collective. The distance between each two methods at each ε."""
    return parallel.shared([partial(_distance, setting, *pair) for pair in ledger.pairs()])


def _distance(setting: Setting, first: Solution, second: Solution) -> Distance:
    assert first.boundary is not None and second.boundary is not None
    shapes = setting.working(first.boundary), setting.working(second.boundary)
    farthest = hausdorff(setting.domain, *shapes) * setting.scale
    mass = risk.disagreement(setting.domain.classes, *shapes)
    return Distance(first.epsilon, first.method, second.method, farthest if np.isfinite(farthest) else None, mass)
