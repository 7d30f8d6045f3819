"""The layout of the column store, and the two kernels that are compiled for it: one writes it, and one scores.

Scores are summed in *places*: the ``HEAD`` most popular items take the first ones, and item i otherwise has place
``HEAD + i``. Most of a score comes from the head, so each column lists its head entries first and records how
much any other entry can add. A column with many head entries also gets them as a dense row, which vectorises.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.similarity.columns import column_record
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.intrinsics import prefetch
from nearkin.kernels.selection import move_largest_to_front, offer

HEAD = 128
NO_ROW = -1
_LEAST_ENTRIES_FOR_A_ROW = 24
_AHEAD = 6
_LANES = 16
_LEAST_SCORE = 5e-324
# A user's tail terms add up to at most this in the sketch, which leaves room for each to be rounded up.
_SKETCH_TOTAL = 2.0**30
_TOP_CELL = 2**32 - 1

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
"""Where an item's column is in the store. ``tail_reach`` is the largest magnitude outside the head."""


class ColumnStore(NamedTuple):
    references: Array
    """By item."""
    own: Array
    head_items: Array
    places: Array
    similarities: Array
    dense: Array

    def items_at(self, places: Array) -> Array:
        return np.where(places < HEAD, self.head_items.take(places, mode="clip"), places - HEAD)

    def record(self, ids: Sequence[Any], item: int) -> dict[Any, float]:
        reference = self.references[item]
        entries = slice(reference["start"], reference["start"] + reference["length"])
        neighbours = self.items_at(self.places[entries])
        return column_record(ids, item, float(self.own[item]), neighbours, self.similarities[entries])


@kernel
def store_chunk(
    offsets: Array, neighbours: Array, similarities: Array, place_of: Array, references: Array
) -> tuple[Array, Array, Array]:
    """Places, similarities and dense rows of some columns. Fills their references, as if they began the store."""
    places, values = np.empty(len(neighbours), np.uint32), np.empty(len(neighbours), similarities.dtype)
    rows, one = 0, np.uint64(1)
    for column in range(len(offsets) - 1):
        start, stop = np.uint64(offsets[column]), np.uint64(offsets[column + 1])
        front, back, reach = start, stop, 0.0
        for entry in range(start, stop):
            place, value = place_of[neighbours[entry]], similarities[entry]
            in_head = place < HEAD
            back -= np.uint64(not in_head)
            target = front if in_head else back
            front += one if in_head else np.uint64(0)
            places[target], values[target] = place, value
            reach = max(reach, abs(value) * (not in_head))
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


class JoinedUsers(NamedTuple):
    """By ``offsets``, each user's ratings in item order, with the position of each item's reference."""

    offsets: Array
    keys: Array
    ratings: Array
    references: Array
    earlier_offsets: Array
    earlier_places: Array


@inlined
def _floor_of_head(head: Array, lanes: Array, top: int) -> float:
    """A score that at least ``top`` head items reach: the top-th largest of the maxima of disjoint lanes."""
    floor = _LEAST_SCORE
    if top <= _LANES:
        for lane in range(_LANES):
            most = head[lane]
            for row in range(1, HEAD // _LANES):
                most = max(most, head[row * _LANES + lane])
            lanes[lane] = most
        for lane in range(_LANES):
            reaching = 0
            for other in range(_LANES):
                reaching += lanes[other] >= lanes[lane]
            floor = max(floor, lanes[lane] * (reaching >= top))
    return floor


@inlined
def _power_of_two(least: int) -> int:
    power = 32
    while power < least:
        power *= 2
    return power


@inlined
def _tail_of(column: Any) -> range:
    return range(column.start + column.head_length, column.start + column.length)


@kernel
def _likely_floor(cells: Array, lanes: Array, keys: Array, top: int) -> int:
    """A value that somewhat more than ``top`` cells reach, found among the maxima of disjoint lanes."""
    lanes[:] = 0
    for first in range(np.uint64(0), np.uint64(len(cells)), np.uint64(len(lanes))):
        for lane in range(np.uint64(len(lanes))):
            lanes[lane] = max(lanes[lane], cells[first + lane])
    for place in range(len(lanes)):
        keys[place] = np.int64(lanes[place]) << 24 | place
    return move_largest_to_front(keys, len(keys), top + top // 4 + 2) >> 24


@kernel
def best_items(users: JoinedUsers, store: ColumnStore, first: int, last: int, top: int) -> tuple[Array, Array, Array]:
    """Offsets, items and scores of each user's ``top`` best items that it doesn't have, among those above 0.

    Every score is the float64 sum of rating × similarity in item order. The head is scored first. The rest is
    skipped when even the sum of each column's largest other entry falls short; rounding is monotonic, so that
    bound holds in floating point too. Otherwise the rest is sketched: many items share a cell of a table that fits
    the nearest cache, and only those whose cell could reach the list are summed exactly.
    """
    offsets, keys, ratings, references = users.offsets, users.keys, users.ratings, users.references
    places, similarities, dense, head_items = store.places, store.similarities, store.dense, store.head_items
    head, tail = np.zeros(HEAD + 1), np.zeros(HEAD + len(store.references))
    lanes, passing = np.empty(_LANES), np.empty(HEAD + 1, np.uint32)
    best_scores, best = np.empty(top), np.empty(top, np.uint32)
    kept_offsets = np.zeros(last - first + 1, np.int64)
    items, scores = np.empty((last - first) * top, np.uint32), np.empty((last - first) * top)
    cell_lanes = np.empty(_power_of_two(2 * top + 8), np.uint32)
    lane_keys = np.empty(len(cell_lanes), np.int64)
    sketch = np.empty(_power_of_two(max(len(tail), len(cell_lanes))), np.uint32)
    hits, met = np.empty(len(tail) + 1, np.uint64), np.empty(len(tail) + 1, np.uint32)
    # 0 for an item with no sum yet, 1 for one that is being summed, and 2 for one that the user has.
    states = np.zeros(len(tail), np.uint8)
    last_entry = np.uint64(len(keys) - 1)
    for user in range(first, last):
        entries = range(np.uint64(offsets[user]), np.uint64(offsets[user + 1]))
        earlier = range(users.earlier_offsets[user], users.earlier_offsets[user + 1])
        for place in range(HEAD):
            head[place] = 0.0
        bound, total, tail_length = 0.0, 0.0, np.int64(0)
        for entry in entries:
            prefetch(references, keys[min(entry + np.uint64(2 * _AHEAD), last_entry)])
            coming = references[keys[min(entry + np.uint64(_AHEAD), last_entry)]]
            prefetch(places, coming.start)
            prefetch(similarities, coming.start)
            column, rating = references[keys[entry]], np.float64(ratings[entry])
            bound += abs(rating) * column.tail_reach
            total += abs(rating) * column.tail_reach * (column.length - column.head_length)
            tail_length += np.int64(column.length - column.head_length)
            if column.dense_row != NO_ROW:
                row = np.uint64(column.dense_row)
                for place in range(HEAD):
                    head[place] += rating * dense[row, place]
            else:
                for at in range(column.start, column.start + column.head_length):
                    head[places[at]] += rating * similarities[at]
        for entry in entries:
            head[min(references[keys[entry]].place, HEAD)] = 0.0
        for at in earlier:
            head[min(users.earlier_places[at], HEAD)] = 0.0

        floor = _floor_of_head(head, lanes, top)
        passed = np.uint64(0)
        for place in range(HEAD):
            passing[passed] = place
            passed += np.uint64(head[place] >= floor)
        size = 0
        for at in range(passed):
            size = offer(best_scores, best, size, head[passing[at]], head_items[passing[at]])

        floor = best_scores[top - 1] if size == top else _LEAST_SCORE
        if bound >= floor:
            cells = sketch[: min(_power_of_two(max(2 * int(tail_length), len(cell_lanes))), len(sketch))]
            cells[:], mask = 0, np.uint32(len(cells) - 1)
            # With magnitudes beyond these, all cells stay 0 and all items are summed.
            scale = _SKETCH_TOTAL / total if 1e-200 < total < 1e200 and tail_length < _SKETCH_TOTAL else 0.0
            for entry in entries if scale else range(last_entry, last_entry):
                coming = references[keys[min(entry + np.uint64(2), last_entry)]]
                for at in range(coming.start, coming.start + min(coming.length, np.uint32(128)), np.uint64(8)):
                    prefetch(places, at)
                    prefetch(similarities, at)
                column, rating = references[keys[entry]], np.float64(ratings[entry])
                for at in _tail_of(column):
                    cells[places[at] & mask] += np.uint32(np.int64(abs(rating * similarities[at]) * scale) + 1)
            # What the user has often scores most, and would make the floor seem higher than it is.
            for entry in entries:
                cells[references[keys[entry]].place & mask] = 0
            low = _likely_floor(cells, cell_lanes, lane_keys, top) - (offsets[user + 1] - offsets[user])
            for entry in entries:
                own = references[keys[entry]].place
                cells[own & mask], states[own] = _TOP_CELL - 1, 2
            for at in earlier:
                states[users.earlier_places[at]] = 2
            # The cells from the likely floor up come first. If the list then ends below it, the others follow.
            high, needed = _TOP_CELL, int(min(floor * scale, _SKETCH_TOTAL)) if scale else 0
            low = max(low, needed)
            while low < high:
                found = np.uint64(0)
                for entry in entries:
                    column, rating, count = references[keys[entry]], np.float64(ratings[entry]), np.uint64(0)
                    for at in _tail_of(column):
                        hits[count] = at
                        count += np.uint64(np.uint64(np.int64(cells[places[at] & mask]) - low) < np.uint64(high - low))
                    for hit in range(count):
                        at = hits[hit]
                        state = states[places[at]]
                        met[found], states[places[at]] = places[at], max(state, np.uint8(1))
                        found += np.uint64(state == 0)
                        tail[places[at]] += rating * similarities[at]
                for hit in range(found):
                    score, tail[met[hit]], states[met[hit]] = tail[met[hit]], 0.0, 0
                    if score >= floor:
                        size = offer(best_scores, best, size, score, met[hit] - HEAD)
                        floor = best_scores[top - 1] if size == top else floor
                low, high = int(min(floor * scale, _SKETCH_TOTAL)) if scale else 0, low
            for entry in entries:
                own = references[keys[entry]].place
                tail[own], states[own] = 0.0, 0
            for at in earlier:
                tail[users.earlier_places[at]], states[users.earlier_places[at]] = 0.0, 0

        start = kept_offsets[user - first]
        for at in range(size):
            items[start + at], scores[start + at] = best[at], best_scores[at]
        kept_offsets[user - first + 1] = start + size
    return kept_offsets, items[: kept_offsets[-1]], scores[: kept_offsets[-1]]
