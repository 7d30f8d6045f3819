"""Makes users' lists from the column store, where scores are plain sums.

Every score is the float64 sum of rating × similarity in item order. The head is scored first. The tails are skipped
when even the sum of their largest entries falls short; rounding is monotonic, so that bound is exact. Otherwise only
the items that several tails share are summed. Of the others, the best are at the ends of the tails.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.scoring.column_store_kernels import HEAD, NO_ROW, ColumnStore
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.intrinsics import LANES, compare, count_bits, prefetch
from nearkin.kernels.selection import list_reaching, offer
from nearkin.kernels.sparse import ABOVE_ZERO, Rows

_AHEAD = np.uint64(8)
_ENTRIES_AT_ONCE = 2048
_CELLS_PER_ENTRY = 64
_NARROW_STAMPS = 2**32
_UNMET, _SUMMED, _OWNED = 0, 1, 2
_ZERO, _ONE = np.uint64(0), np.uint64(1)


class JoinedUsers(NamedTuple):
    """By ``offsets``, each user's ratings in item order, with the position of each item's reference."""

    offsets: Array
    keys: Array
    ratings: Array
    references: Array
    earlier_offsets: Array
    earlier_places: Array


class _Tails(NamedTuple):
    """Room to find what a user's tails share. A *stamp* is a rating's number, shifted, plus a place in its column."""

    stamps: Array
    """By cell, which is some bits of a place: that of the last entry there. They ascend, so none need be cleared."""
    shift: np.uint64
    origin: np.uint64
    """Ratings are numbered from the one after this."""
    found_stamps: Array
    own_stamps: Array
    raters: Array
    entries: Array
    states: Array
    """By place, as are the sums."""
    sums: Array
    summed: Array


def best_items(users: JoinedUsers, store: ColumnStore, first: int, last: int, top: int) -> Rows:
    """Each user's ``top`` best items that it doesn't have, among those above 0."""
    longest, width = int(users.references["length"].max(initial=0)), len(store.item_at)
    start, shift, room = int(users.offsets[first]), longest.bit_length(), _ENTRIES_AT_ONCE + longest
    kind = np.uint32 if int(users.offsets[last]) - start + 1 << shift < _NARROW_STAMPS else np.uint64
    tails = _Tails(
        stamps=np.zeros(1 << width.bit_length(), kind),
        shift=np.uint64(shift),
        origin=np.uint64((start - 1) % 2**64),
        found_stamps=np.empty(room, kind),
        own_stamps=np.empty(room, kind),
        raters=np.empty(2 * room, np.uint64),
        entries=np.empty(2 * room, np.uint64),
        states=np.zeros(width, np.uint8),
        sums=np.zeros(width),
        summed=np.empty(width + 1, np.uint32),
    )
    return Rows(*_best_items(users, store, tails, first, last, top))


@inlined
def _sum_heads(users: JoinedUsers, store: ColumnStore, start: np.uint64, stop: np.uint64, head: Array) -> None:
    keys, ratings, references, dense = users.keys, users.ratings, users.references, store.dense
    for place in range(HEAD):
        head[place] = 0.0
    entry, two, three, four = start, np.uint64(2), np.uint64(3), np.uint64(4)
    while entry < stop:
        column, rating = references[keys[entry]], np.float64(ratings[entry])
        a = column.dense_row
        # Four rows at a time load and store the sums once, and add in the same order.
        if entry + four <= stop:
            b, c = references[keys[entry + _ONE]].dense_row, references[keys[entry + two]].dense_row
            d = references[keys[entry + three]].dense_row
            if min(a, b, c, d) != NO_ROW:
                second, third = np.float64(ratings[entry + _ONE]), np.float64(ratings[entry + two])
                fourth = np.float64(ratings[entry + three])
                for place in range(HEAD):
                    half = head[place] + rating * dense[np.uint64(a), place] + second * dense[np.uint64(b), place]
                    head[place] = half + third * dense[np.uint64(c), place] + fourth * dense[np.uint64(d), place]
                entry += four
                continue
        if a != NO_ROW:
            for place in range(HEAD):
                head[place] += rating * dense[np.uint64(a), place]
        else:
            for at in range(column.start, column.start + column.head_length):
                head[store.places[at]] += rating * store.similarities[at]
        entry += _ONE


@inlined
def _floor_of_head(head: Array, lanes: Array, top: int) -> float:
    """A score that at least ``top`` head items reach: the top-th largest of the maxima of disjoint lanes."""
    for lane in range(LANES):
        most = head[lane]
        for row in range(1, HEAD // LANES):
            most = max(most, head[row * LANES + lane])
        lanes[lane] = most
    floor = ABOVE_ZERO
    for lane in range(LANES):
        floor = max(floor, lanes[lane] * (np.int64(count_bits(compare(lanes, 0, lanes[lane])[1])) >= top))
    return floor


@inlined
def _rank_head(
    head: Array, floor: float, item_at: Array, held: Array, places: Array, scores: Array, items: Array
) -> int:
    """Sort the scores that reach the floor, by counting those ahead of each. The head is in item order."""
    size = list_reaching(head, _ZERO, np.uint64(HEAD), floor, places)
    for one in range(size):
        held[one] = head[places[one]]
    for lane in range(LANES):
        held[size + np.uint64(lane)] = 0.0
    for one in range(size):
        rank = _ZERO
        for some in range(_ZERO, size, np.uint64(LANES)):
            above, reaching = compare(held, some, held[one])
            before = (_ONE << np.uint64(min(max(int(np.int64(one - some)), 0), LANES))) - _ONE
            rank += count_bits(above | reaching & before)
        scores[rank], items[rank] = held[one], item_at[places[one]]
    return int(np.int64(size))


@inlined
def _sum_meetings(
    users: JoinedUsers, store: ColumnStore, tails: _Tails, seen: np.uint64, least: np.uint64, summed: np.uint64
) -> np.uint64:
    """Sum the entries that found a stamp from ``least`` on in their cell, each after the entry that left that."""
    met, within = list_reaching(tails.found_stamps, _ZERO, seen, least, tails.raters), (_ONE << tails.shift) - _ONE
    for one in range(met):
        tails.entries[one + one] = tails.found_stamps[tails.raters[one]]
        tails.entries[one + one + _ONE] = tails.own_stamps[tails.raters[one]]
    count = met + met
    for side in range(count):
        rater = (tails.entries[side] >> tails.shift) + tails.origin
        at = users.references[users.keys[rater]].start + (tails.entries[side] & within)
        tails.raters[side], tails.entries[side] = rater, at
        prefetch(store.similarities, at)
        prefetch(tails.sums, store.places[at])
        prefetch(tails.states, store.places[at])
    size = summed
    for side in range(count):
        place = store.places[tails.entries[side]]
        state = tails.states[place]
        tails.summed[size], tails.states[place] = place, max(state, np.uint8(_SUMMED))
        size += np.uint64(state == _UNMET)
        term = np.float64(users.ratings[tails.raters[side]]) * store.similarities[tails.entries[side]]
        # The earlier of two is already in its sum, unless it was the first in its cell. Owned items get none.
        tails.sums[place] += term if np.uint64(state) <= side & _ONE else 0.0
    return size


@inlined
def _sum_shared(users: JoinedUsers, store: ColumnStore, tails: _Tails, start: np.uint64, stop: np.uint64) -> np.uint64:
    """Sum every item that shares its cell with another entry, and return how many such there are."""
    keys, references, places, stamps = users.keys, users.references, store.places, tails.stamps
    length, cells = 0, 1
    for entry in range(start, stop):
        length += references[keys[entry]].length
    while cells < min(_CELLS_PER_ENTRY * length, len(stamps)):
        cells *= 2
    seen, summed, mask = _ZERO, _ZERO, np.uint32(cells - 1)
    for entry in range(start, stop):
        coming = references[keys[min(entry + np.uint64(3), np.uint64(len(keys) - 1))]]
        for line in range(8):
            prefetch(places, coming.start + coming.head_length + np.uint64(16 * line))
        column = references[keys[entry]]
        prefetch(store.similarities, column.start + column.head_length)
        stamp = (entry - tails.origin << tails.shift) - column.start
        for at in range(column.start + column.head_length, column.start + column.length):
            cell = places[at] & mask
            tails.found_stamps[seen], tails.own_stamps[seen], stamps[cell] = stamps[cell], stamp + at, stamp + at
            seen += _ONE
        if seen >= _ENTRIES_AT_ONCE or entry + _ONE == stop:
            seen, summed = _ZERO, _sum_meetings(users, store, tails, seen, start - tails.origin << tails.shift, summed)
    return summed


@inlined
def _mark_owned(users: JoinedUsers, tails: _Tails, user: int, state: int) -> None:
    for entry in range(users.offsets[user], users.offsets[user + 1]):
        tails.states[users.references[users.keys[entry]].place] = state
    for entry in range(users.earlier_offsets[user], users.earlier_offsets[user + 1]):
        tails.states[users.earlier_places[entry]] = state


@kernel
def _best_items(
    users: JoinedUsers, store: ColumnStore, tails: _Tails, first: int, last: int, top: int
) -> tuple[Array, Array, Array]:
    offsets, keys, ratings, references = users.offsets, users.keys, users.ratings, users.references
    places, similarities = store.places, store.similarities
    dense, per_line = store.dense.reshape(-1), 64 // store.dense.itemsize
    head, lanes = np.zeros(HEAD + 1), np.empty(LANES)
    held, held_places = np.empty(HEAD + LANES), np.empty(HEAD, np.uint32)
    ranked, ranked_items = np.empty(max(top, HEAD)), np.empty(max(top, HEAD), np.uint32)
    best_scores, best = ranked[:top], ranked_items[:top]
    kept_offsets = np.zeros(last - first + 1, np.int64)
    items, scores = np.empty((last - first) * top, np.uint32), np.empty((last - first) * top)
    last_entry = np.uint64(len(keys) - 1)
    for user in range(first, last):
        start, stop = np.uint64(offsets[user]), np.uint64(offsets[user + 1])
        bound, farthest, leading = 0.0, 0.0, start
        for entry in range(start, stop):
            prefetch(references, keys[min(entry + _AHEAD + _AHEAD + _AHEAD, last_entry)])
            coming = references[keys[min(entry + _AHEAD, last_entry)]]
            for line in range(4):
                prefetch(dense, max(coming.dense_row, 0) * HEAD + line * per_line)
            listed = coming.start * np.uint64(coming.dense_row == NO_ROW)
            prefetch(places, listed)
            prefetch(similarities, listed)
            reach = abs(np.float64(ratings[entry])) * references[keys[entry]].tail_reach
            bound += reach
            leading, farthest = np.uint64(entry) if reach > farthest else leading, max(reach, farthest)
        _sum_heads(users, store, start, stop, head)
        for entry in range(start, stop):
            head[min(references[keys[entry]].place, HEAD)] = 0.0
        for at in range(users.earlier_offsets[user], users.earlier_offsets[user + 1]):
            head[min(users.earlier_places[at], HEAD)] = 0.0
        floor = _floor_of_head(head, lanes, top)
        size = min(_rank_head(head, floor, store.item_at, held, held_places, ranked, ranked_items), top)

        floor = best_scores[top - 1] if size == top else ABOVE_ZERO
        if bound >= floor:
            _mark_owned(users, tails, user, _OWNED)
            summed = _sum_shared(users, store, tails, start, stop)
            # The tail that reaches farthest comes first, and raises the floor for the others.
            for turn in range(start, stop):
                chosen = leading if turn == start else start if turn == leading else turn
                column, rating = references[keys[chosen]], np.float64(ratings[chosen])
                if abs(rating) * column.tail_reach < floor:
                    continue
                for step in range(np.uint64(column.length - column.head_length)):
                    at = column.start + (column.head_length + step if rating > 0 else column.length - _ONE - step)
                    score = rating * similarities[at]
                    if score < floor:
                        break
                    if tails.states[places[at]] == _UNMET:
                        size = offer(best_scores, best, size, score, store.item_at[places[at]])
                        floor = best_scores[top - 1] if size == top else floor
            for hit in range(summed):
                place = tails.summed[hit]
                score, tails.sums[place], tails.states[place] = tails.sums[place], 0.0, _UNMET
                if score >= floor:
                    size = offer(best_scores, best, size, score, store.item_at[place])
                    floor = best_scores[top - 1] if size == top else floor
            _mark_owned(users, tails, user, _UNMET)

        end = kept_offsets[user - first]
        for at in range(size):
            items[end + at], scores[end + at] = best[at], best_scores[at]
        kept_offsets[user - first + 1] = end + size
    return kept_offsets, items[: kept_offsets[-1]], scores[: kept_offsets[-1]]
