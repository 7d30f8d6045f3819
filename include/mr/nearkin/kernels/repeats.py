"""Settles repeated ratings, and what returns undo."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import kernel

NO_MARKS = np.empty(0, np.uint16)


@kernel
def merge_repeats(
    offsets: Array, items: Array, ratings: Array, times: Array, marks: Array, item_count: int, add: bool
) -> int:
    """Leave each user one entry an item, in place, and return how many entries remain.

    A user's entries come in input order. ``add`` sums their ratings in that order. Otherwise the strongest wins, and
    of equally strong ones the last with the greatest time. A mark is twice an entry's strength, plus a bit that the
    remaining entry keeps if any had it. ``times`` and ``marks`` may be empty. Entries of unknown items, from
    ``item_count`` on, are dropped.
    """
    timed, marked = len(times) > 0, len(marks) > 0
    # One past where each item was last kept: within the current user's entries only if that user has it.
    seen_until = np.zeros(item_count, np.uint32)
    kept = entry = np.uint64(0)
    for user in range(len(offsets) - 1):
        first = kept
        while entry < np.uint64(offsets[user + 1]):
            item = items[entry]
            if item >= item_count:
                pass
            elif seen_until[item] <= first:
                items[kept], ratings[kept] = item, ratings[entry]
                if timed:
                    times[kept] = times[entry]
                if marked:
                    marks[kept] = marks[entry]
                kept += np.uint64(1)
                seen_until[item] = kept
            else:
                at, lead = np.int64(seen_until[item]) - 1, np.int64(0)
                if marked:
                    lead = np.int64(marks[entry] >> 1) - np.int64(marks[at] >> 1)
                    marks[at] = max(marks[at], marks[entry]) | (marks[at] | marks[entry]) & 1
                if add:
                    ratings[at] += ratings[entry]
                    if timed:
                        times[at] = max(times[at], times[entry])
                elif lead > 0 or (lead == 0 and (not timed or times[entry] >= times[at])):
                    ratings[at] = ratings[entry]
                    if timed:
                        times[at] = times[entry]
            entry += np.uint64(1)
        offsets[user + 1] = kept
    return int(kept)


def taken_back(offsets: Array, items: Array, times: Array | None, is_goal: Array, is_return: Array) -> Array:
    """Marks the rows of some users that whole returns undo. Of rows with one time, the one that stands later is later.

    Of an item that was bought again after its last return, those are the returns and the purchases before it. Of any
    other returned item they are all the rows but that return, which then stands as a rejection.
    """
    is_undone = np.zeros(len(items), np.bool_)
    if not is_return.any():
        return is_undone
    cells = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) << 32 | items
    rows = np.flatnonzero(np.isin(cells, cells[is_return]))
    rows = rows if times is None else rows[np.argsort(times[rows], kind="stable")]
    pairs, places = np.unique(cells[rows], return_inverse=True)[1], np.arange(len(rows))
    last_goal, last_return = np.full((2, pairs.max() + 1), -1)
    np.maximum.at(last_goal, pairs[is_goal[rows]], places[is_goal[rows]])
    np.maximum.at(last_return, pairs[is_return[rows]], places[is_return[rows]])
    is_earlier_sale = (is_goal | is_return)[rows] & (places <= last_return[pairs])
    is_undone[rows] = np.where((last_goal > last_return)[pairs], is_earlier_sale, places != last_return[pairs])
    return is_undone
