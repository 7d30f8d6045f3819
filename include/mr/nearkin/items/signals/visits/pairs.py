"""Counts how often one item goes with another in the latest histories, for the signals that fit such a matrix."""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.queries import Queries
from nearkin.kernels.sparse import Accumulator, Rows, chunks, visits

NEIGHBOURS = 100
_MOST_REACH, _ENTRIES_AN_ITEM = 20, 1 << 17
_MOST_IN_STEP = 50
"""Of a larger basket only this many rows count, since its cost is the square of its size."""


def paired(holders: Rows, right: Rows, damping: float, reach: Callable[[Rows], Rows] | None = None) -> Rows:
    """For each item: the largest entries of its row of the product ``holders`` × ``right``, as shares of their sum.

    ``reach`` widens a part of the holders first. An item isn't paired with itself, and each entry is divided by the
    other item's total in ``right`` to the power ``damping``.
    """
    width = holders.height
    accumulator, parts = Accumulator(width), []
    # Rounded, since a power's last bit depends on the processor, and would decide ties.
    scales = (np.bincount(right.columns, right.values, width).clip(1e-9) ** -damping).astype(np.float32)
    for first, last in chunks(visits(holders, right) * (_MOST_REACH if reach else 1), _ENTRIES_AN_ITEM + width):
        some = holders.part(first, last)
        sums = accumulator.multiply(reach(some) if reach else some, right)
        itself = Rows.of_ones(np.arange(last - first + 1), np.arange(first, last))
        best = accumulator.largest(sums.with_values(sums.values * scales[sums.columns]), NEIGHBOURS, without=itself)
        parts.append(best.with_values(best.as_shares().values.astype(np.float32)))
    return Rows.stack(parts)


class Steps:
    """The steps of some histories, one history's after another's."""

    def __init__(self, queries: Queries) -> None:
        rows, owners = queries.rows, queries.rows.by_item(queries.rows.times).spread(np.arange(queries.count))
        starts = np.flatnonzero((np.diff(owners, prepend=-1) != 0) | (np.diff(queries.row_steps, prepend=-1) != 0))
        self._owners, steps = owners[starts], Rows.of_ones(np.append(starts, len(owners)), rows.items)
        is_counted = steps.ranks <= _MOST_IN_STEP
        self.items = steps.where(is_counted)
        """A row a step, with a 1 for each of its rows."""
        self.goals = steps.where(is_counted & queries.traits.events.is_goal[rows.events])
        """The same for the rows with a goal's event."""

    def around(self, weights: dict[int, float], steps: Array) -> Rows:
        """For each of these steps: a weight for each step of its history at these distances, later ones positive."""
        others = (steps[:, None] + np.array(list(weights))).ravel()
        owners = np.repeat(self._owners[steps], len(weights))
        is_within = (others >= 0) & (others < len(self._owners)) & (self._owners.take(others, mode="clip") == owners)
        values = np.tile(list(weights.values()), len(steps))
        return Rows(np.arange(len(steps) + 1) * len(weights), others, values).where(is_within)

    def neighbours(self, weights: dict[int, float], among: Rows, item_count: int, damping: float) -> Rows:
        """For each item: those of ``items`` or ``goals`` that lie most often at these distances from its steps."""

        def reach(holders: Rows) -> Rows:
            steps = self.around(weights, holders.columns.astype(np.int64))
            return steps._replace(offsets=steps.offsets[holders.offsets])

        return paired(self.items.transposed(item_count), among, damping, reach)
