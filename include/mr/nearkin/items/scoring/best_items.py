"""Makes users' lists from the column store, where scores are plain sums.

Every score is the float64 sum of rating × similarity in item order. The *head*, the most popular items, is scored
first. The columns' other entries, their *tails*, are skipped when even the sum of their largest entries falls short;
rounding is monotonic, so that bound is exact. Otherwise only the items that several tails share are summed. Of the
others, the best are at the ends of the tails.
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
    """A partition's ratings, joined to the columns of the items rated."""

    offsets: Array
    """(users + 1,). User u's ratings are the entries from ``offsets[u]`` up to ``offsets[u + 1]``, in item order."""
    keys: Array
    """For each rating, the position of its item in ``references``."""
    ratings: Array
    references: Array
    """A ``REFERENCE`` into the store for each item that the partition has."""
    earlier_offsets: Array
    """(users + 1,). It cuts ``earlier_places``: the places of further items that a user must not be offered."""
    earlier_places: Array


class _Tails(NamedTuple):
    """Scratch arrays for finding the items that several of a user's tails share.

    A *stamp* names one entry of a tail: its rating's number, shifted left, plus its position in the column. A *cell* is
    the low bits of an item's place, so two entries for one item always meet in one cell.
    """

    stamps: Array
    """For each cell, the stamp of the last entry there. Stamps only ascend, so none need be cleared."""
    shift: np.uint64
    """How many bits of a stamp hold the position in the column."""
    origin: np.uint64
    """The index of the rating before the first. Stamps count ratings from there, so that 0 is no stamp."""
    found_stamps: Array
    """For each entry seen since the last summing, the stamp that was in its cell."""
    own_stamps: Array
    """For the same entries, their own stamps."""
    raters: Array
    """For each entry that met another in a cell, the index of its rating."""
    entries: Array
    """For the same entries, their positions in the store."""
    states: Array
    """For each place: ``_UNMET``, ``_SUMMED`` or ``_OWNED``."""
    sums: Array
    """For each place that is ``_SUMMED``, its score so far."""
    summed: Array
    """The list of those places."""


def best_items(users: JoinedUsers, store: ColumnStore, first: int, last: int, top: int) -> Rows:
    """The lists of the users from ``first`` up to ``last``: a row each, of item numbers and scores.

    A list has the ``top`` best items that score above 0 and that the user doesn't have, the best first.
    """
    longest = int(users.references["length"].max(initial=0))
    width = len(store.item_at)
    start = int(users.offsets[first])
    shift = longest.bit_length()
    room = _ENTRIES_AT_ONCE + longest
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
    """Fill ``head``, by place, with the scores that the ratings from ``start`` up to ``stop`` give the head's items."""
    keys = users.keys
    ratings = users.ratings
    references = users.references
    dense = store.dense
    for place in range(HEAD):
        head[place] = 0.0
    entry = start
    two, three, four = np.uint64(2), np.uint64(3), np.uint64(4)
    while entry < stop:
        column = references[keys[entry]]
        rating = np.float64(ratings[entry])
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
    """Put the head's items that reach ``floor`` in ``items`` and ``scores``, the best first. Returns their number.

    A rank is the count of those ahead. The head is in item order, so a tie goes to the smaller item.
    """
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
    """Add to ``tails.sums`` the entries that met in a cell, among the ``seen`` that are waiting.

    A stamp from ``least`` on is this user's. Returns the new length of ``tails.summed``, which was ``summed``.
    """
    met = list_reaching(tails.found_stamps, _ZERO, seen, least, tails.raters)
    within = (_ONE << tails.shift) - _ONE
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
    """Score the tail items of one user that share a cell with another entry. Returns how many they are.

    The user's ratings are those from ``start`` up to ``stop``. The items' places are left in ``tails.summed``.
    """
    keys = users.keys
    references = users.references
    places = store.places
    stamps = tails.stamps
    length = 0
    cells = 1
    for entry in range(start, stop):
        length += references[keys[entry]].length
    while cells < min(_CELLS_PER_ENTRY * length, len(stamps)):
        cells *= 2
    seen = _ZERO
    summed = _ZERO
    mask = np.uint32(cells - 1)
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
    """Set the state of every item that the user has, or must not be offered."""
    for entry in range(users.offsets[user], users.offsets[user + 1]):
        tails.states[users.references[users.keys[entry]].place] = state
    for entry in range(users.earlier_offsets[user], users.earlier_offsets[user + 1]):
        tails.states[users.earlier_places[entry]] = state


@kernel
def _best_items(
    users: JoinedUsers, store: ColumnStore, tails: _Tails, first: int, last: int, top: int
) -> tuple[Array, Array, Array]:
    """The kernel of ``best_items``. Returns the lists as offsets, items and scores."""
    offsets = users.offsets
    keys = users.keys
    ratings = users.ratings
    references = users.references
    places = store.places
    similarities = store.similarities
    dense = store.dense.reshape(-1)
    per_line = 64 // store.dense.itemsize
    head = np.zeros(HEAD + 1)
    lanes = np.empty(LANES)
    held = np.empty(HEAD + LANES)
    held_places = np.empty(HEAD, np.uint32)
    ranked = np.empty(max(top, HEAD))
    ranked_items = np.empty(max(top, HEAD), np.uint32)
    best_scores = ranked[:top]
    best = ranked_items[:top]
    kept_offsets = np.zeros(last - first + 1, np.int64)
    items = np.empty((last - first) * top, np.uint32)
    scores = np.empty((last - first) * top)
    last_entry = np.uint64(len(keys) - 1)
    for user in range(first, last):
        start, stop = np.uint64(offsets[user]), np.uint64(offsets[user + 1])
        bound = 0.0
        farthest = 0.0
        leading = start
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
            leading = np.uint64(entry) if reach > farthest else leading
            farthest = max(reach, farthest)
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
                column = references[keys[chosen]]
                rating = np.float64(ratings[chosen])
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
