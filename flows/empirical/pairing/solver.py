"""The largest pairing between two weighted point sets, over increasing budgets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.empirical.pairing.flow import SINK, SOURCE, Flow, push, relabel, tidy
from flows.empirical.pairing.lanes import LANES
from flows.empirical.pairing.reach import Reach, working_coordinates
from flows.empirical.pairing.search import DEEPEST, NONE, UNREACHED, label_boxes
from flows.empirical.pairing.table import MOST_BYTES, table_bytes, tabulated_trees
from flows.empirical.pairing.tree import Tree, build_tree, merge_duplicates, sort_into_cells

# How far a source's label may rise before it waits for exact labels. Most mass that gets so far cannot be placed at
# all, and would only displace other mass over and over; with unequal masses that costs a factor of hundreds.
_MOST_RISE = 2
# For the same reason a round moves only the mass nearest to room: this many times what the round before it placed,
# and that of at least this share of the sources, to pay for the exact labels.
_HOPE = 3.0
_LEAST_SHARE = 1 / 32


@dataclass(frozen=True, eq=False)
class _Class:
    """The distinct points of one class, in the order of their tree."""

    points: Floats
    masses: Ints
    rows: Ints
    places: Ints  # of each of `rows` among the points

    @staticmethod
    def gather(points: Floats, masses: Ints, rows: Ints, in_cells: bool) -> "_Class":
        distinct, totals, places = merge_duplicates(points, masses, rows)
        if not in_cells:
            return _Class(distinct, totals, rows, places)
        order = sort_into_cells(distinct)
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        return _Class(distinct.take(order, axis=0), totals[order], rows, rank[places])


class PairingSolver:
    """Pairs finite points (n, d) with labels 0 and 1 and integer masses ≥ 0 whose sum is below 2⁶³.

    A cover holds one of every two rows that could be paired. Its mass bounds that of any pairing, so a cover with
    the mass of a pairing proves both optimal.
    """

    def __init__(self, points: np.ndarray, labels: np.ndarray, masses: Ints, norm: float = 2) -> None:
        working, self._ruler = working_coordinates(points, norm)
        self._masses = masses
        rows = [np.flatnonzero(labels == label) for label in (0, 1)]
        self._tabulated = prefers_table(points.shape[1], len(rows[0]), len(rows[1]))
        self._classes = [_Class.gather(working, masses, chosen, not self._tabulated) for chosen in rows]

    def sweep(self, epsilons: Sequence[float]) -> Iterator[int]:
        """The most mass that can be paired within 2ε, for each of the increasing budgets.

        Each starts from the pairing before it. The other methods describe the budget that was yielded last.
        """
        sources, sinks = self._classes
        reaches = [self._ruler.reach(epsilon) for epsilon in epsilons]
        forests = (
            tabulated_trees(sources.points, sinks.points, reaches)
            if self._tabulated
            else repeat((build_tree(sources.points), build_tree(sinks.points)))
        )
        self._flow = _empty_flow(sources.masses, sinks.masses)
        for reach, trees in zip(reaches, forests, strict=False):
            self._maximise(trees, reach)
            yield int(sinks.masses.sum() - self._flow.spare[SINK].sum())

    def _maximise(self, trees: tuple[Tree, Tree], reach: Reach) -> None:
        floors = np.zeros(len(trees[SOURCE].points), dtype=np.int32)
        labels = np.full((trees[SINK].blocks, LANES), UNREACHED, dtype=np.int32)
        sink_labels = labels.ravel()[: len(trees[SINK].points)]
        queue, pending = np.empty(len(floors), dtype=np.int64), np.empty(DEEPEST, dtype=np.int64)
        excess, before = self._flow.spare[SOURCE], np.inf
        while True:
            tidy(self._flow)
            relabel(self._flow, trees, reach, floors, sink_labels)
            active = np.flatnonzero((floors < UNREACHED) & (excess > 0))
            if len(active) == 0:
                self._steps = floors, sink_labels
                return
            left, steps = float(excess.sum()), floors[active]
            by_mass = np.searchsorted(np.bincount(steps, excess[active]).cumsum(), _HOPE * (before - left))
            by_count = np.searchsorted(np.bincount(steps).cumsum(), _LEAST_SHARE * len(floors))
            active, before = active[steps <= max(by_mass, by_count)], left
            self._flow = _with_room(self._flow, (len(floors) + len(sink_labels)) // 2 + 1)
            queue[: len(active)] = active
            label_boxes(trees[SINK], labels)
            push(self._flow, trees, reach, floors, floors + _MOST_RISE, labels, queue, len(active), pending)

    def cover(self) -> Mask:
        """The rows of a least cover: of all such, the one that spares most rows of class 0."""
        covered = np.zeros(len(self._masses), dtype=bool)
        for members, steps, covers_reached in zip(self._classes, self._steps, (True, False), strict=True):
            covered[members.rows] = (steps < UNREACHED)[members.places] == covers_reached
        return covered

    def unpaired(self) -> Ints:
        """For each row, the mass of its class that is left over at its point."""
        result = np.zeros_like(self._masses)
        for members, spare in zip(self._classes, self._flow.spare, strict=True):
            result[members.rows] = spare[members.places]
        return result

    def pairs(self) -> tuple[Ints, Ints]:
        """The pairs (m, 2) as a row of class 0 and a row of class 1, and the mass of each."""
        used = np.flatnonzero(self._flow.amounts)
        ends, amounts = self._flow.links[used, :2].astype(np.int64), self._flow.amounts[used]
        for label, members in enumerate(self._classes):
            ends, amounts = _share_out(ends, amounts, label, members, self._masses[members.rows])
        return ends, amounts


def prefers_table(dimension: int, sources: int, sinks: int) -> bool:
    """Whether comparing all pairs is quicker than searching trees, which need about 2ᵈ points to prune."""
    fewer = min(sources, sinks)
    return fewer > 0 and dimension > max(8, np.log2(fewer) - 4) and table_bytes(sources, sinks) <= MOST_BYTES


def _empty_flow(supplies: Ints, demands: Ints) -> Flow:
    first, heads, last = (np.full(len(masses), NONE, dtype=np.int32) for masses in (supplies, demands, demands))
    no_links, no_amounts = np.empty((0, 5), dtype=np.int32), np.empty(0, dtype=np.int64)
    return Flow((supplies.copy(), demands.copy()), (first, heads), last, no_links, no_amounts, np.array([NONE, 0]))


def _with_room(flow: Flow, rows: int) -> Flow:
    """The same flow, with that many rows never used."""
    used = flow.unused[1]
    if used + rows <= len(flow.amounts):
        return flow
    size = 2 * (used + rows) + 64
    links, amounts = np.empty((size, 5), dtype=np.int32), np.zeros(size, dtype=np.int64)
    links[:used], amounts[:used] = flow.links[:used], flow.amounts[:used]
    return flow._replace(links=links, amounts=amounts)


def _share_out(ends: Ints, amounts: Ints, label: int, members: _Class, row_masses: Ints) -> tuple[Ints, Ints]:
    """Replace one end of each pair by rows: a merged point's pairs fill its rows one after the other."""
    by_point = np.argsort(ends[:, label], kind="stable")
    ends, amounts = ends[by_point], amounts[by_point]
    # Lay all the class's mass on a line, point by point; rows and pairs are then intervals of it.
    rows = np.argsort(members.places, kind="stable")
    row_stops = np.cumsum(row_masses[rows])
    before = np.cumsum(amounts) - amounts
    points = ends[:, label]
    starts = (np.cumsum(members.masses) - members.masses)[points] + before - before[np.searchsorted(points, points)]
    stops = starts + amounts
    first, last = np.searchsorted(row_stops, starts, side="right"), np.searchsorted(row_stops, stops)
    counts = last - first + 1
    pair = np.repeat(np.arange(len(amounts)), counts)
    row = np.arange(len(pair)) + (first - np.cumsum(counts) + counts)[pair]
    shares = np.minimum(stops[pair], row_stops[row]) - np.maximum(starts[pair], (row_stops - row_masses[rows])[row])
    ends = ends[pair]
    ends[:, label] = members.rows[rows[row]]
    return ends[shares > 0], shares[shares > 0]
