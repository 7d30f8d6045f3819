"""The layout of the column store, and the kernel that writes it.

Scores are summed in *places*: the ``HEAD`` most popular items take the first ones, in item order, and the rest follow
by popularity. Most of a score comes from the head, so each column lists its head entries first and records how
much any other entry can add. A column with many head entries also gets them as a dense row, which vectorises.
The other entries, its *tail*, stay in order of rank.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.similarity.columns import column_record
from nearkin.kernels.compile import kernel

HEAD = 128
NO_ROW = -1
"""The ``dense_row`` of a column that has none."""
_LEAST_ENTRIES_FOR_A_ROW = 24

REFERENCE = np.dtype(
    [
        ("start", np.uint64),
        ("head_length", np.uint32),
        ("length", np.uint32),
        ("dense_row", np.int32),
        ("place", np.uint32),
        ("tail_reach", np.float64),
    ],
    align=True,
)
"""Where an item's column is in the store.

It has ``length`` entries from ``start`` on, of which the first ``head_length`` are in the head. ``place`` is the item's
own, and ``tail_reach`` the largest magnitude among the similarities of its tail.
"""


class ColumnStore(NamedTuple):
    """Every item's neighbours and their similarities, laid out for scoring."""

    references: Array
    """A ``REFERENCE`` for each item, by item number."""
    own: Array
    """Each item's similarity to itself, by item number."""
    item_at: Array
    """The item number at each place."""
    places: Array
    """For each entry of all columns, the place of its neighbour."""
    similarities: Array
    """For the same entries, the similarities."""
    dense: Array
    """(dense rows, ``HEAD``). The head entries of some columns again, by place, with 0 for an absent one."""

    def record(self, ids: Sequence[Any], item: int) -> dict[Any, float]:
        """One item's column for people to read, by the neighbours' ids."""
        reference = self.references[item]
        entries = slice(reference["start"], reference["start"] + reference["length"])
        neighbours = self.item_at[self.places[entries]]
        return column_record(ids, item, float(self.own[item]), neighbours, self.similarities[entries])


@kernel
def store_chunk(
    offsets: Array, neighbours: Array, similarities: Array, place_of: Array, references: Array
) -> tuple[Array, Array, Array]:
    """Lay out some columns for the store. Returns their entries' places and similarities, and their dense rows.

    It fills their ``references`` as if they began the store. The columns come by rank, so a tail's largest magnitude is
    at one of its ends.
    """
    places = np.empty(len(neighbours), np.uint32)
    values = np.empty(len(neighbours), similarities.dtype)
    for entry in range(len(places)):
        places[entry] = place_of[neighbours[entry]]
    rows = 0
    one = np.uint64(1)
    waiting = np.empty(len(place_of) + 1, np.uint32)
    for column in range(len(offsets) - 1):
        start, stop = np.uint64(offsets[column]), np.uint64(offsets[column + 1])
        front, back = start, start
        for entry in range(start, stop):
            waiting[entry - start] = places[entry]
            back += np.uint64(places[entry] < HEAD)
        for entry in range(start, stop):
            place = waiting[entry - start]
            in_head = np.uint64(place < HEAD)
            target = front if in_head else back
            front, back = front + in_head, back + (one - in_head)
            places[target], values[target] = place, similarities[entry]
        reach = max(abs(values[front]), abs(values[stop - one])) if front < stop else 0
        reference = references[column]
        reference.start, reference.head_length, reference.length = start, front - start, stop - start
        reference.tail_reach = reach
        reference.dense_row = rows if front - start >= _LEAST_ENTRIES_FOR_A_ROW else NO_ROW
        rows += reference.dense_row != NO_ROW
    dense = np.zeros((rows, HEAD), similarities.dtype)
    for reference in references:
        if reference.dense_row != NO_ROW:
            for entry in range(reference.start, reference.start + reference.head_length):
                dense[reference.dense_row, places[entry]] = values[entry]
    return places, values, dense
