"""Labelled points, from a table."""

from dataclasses import dataclass

from flows.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Samples:
    points: Floats  # (n, d)
    labels: Ints  # (n,), 0 or 1
    feature_names: tuple[str, ...]
    class_names: tuple[str, str]
    dropped: int = 0  # rows with a missing value in a used column
