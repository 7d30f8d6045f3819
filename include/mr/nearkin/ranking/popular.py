"""Lists of the most popular, less what each user must not be offered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.kernels.grouping import rows_and_ranks
from nearkin.kernels.sparse import Accumulator, Rows, beside, chunks


def by_popularity(counts: Array) -> Array:
    """The positions of the counts, the largest count first. Ties go to the smaller position."""
    return np.argsort(-counts, kind="stable").astype(np.uint32)


Banned = Sequence[Rows]
"""What each user must not be offered, from several causes. Only the columns matter."""


def banned_in(banned: Banned, first: int, last: int) -> Rows | None:
    """All that is banned for a range of users, a row each, or None if nothing is."""
    parts = [rows.part(first, last) for rows in banned if len(rows.columns)]
    return beside(parts) if parts else None


@dataclass(frozen=True)
class Popular:
    """The items that may be recommended, the most popular first."""

    items: Array
    shares: Array
    """Each one's decayed count of users, as a share of the largest of any item."""

    @classmethod
    def of(cls, recent: Array, allowed: Array | None = None) -> "Popular":
        """From each item's decayed count of users. Items that have none, or aren't ``allowed``, are left out."""
        items = by_popularity(recent)
        items = items[(recent[items] > 0) & (True if allowed is None else allowed[items])]
        return cls(items, recent[items] / recent.max())

    def leading(self, lengths: Array) -> Rows:
        """A row for each of ``lengths``, with that many of the most popular items and their shares."""
        offsets = offsets_of(np.minimum(lengths, len(self.items)))
        places = rows_and_ranks(offsets)[1] - 1
        return Rows(offsets, self.items[places], self.shares[places])

    def lists(self, users: int, banned: Banned, top: int, accumulator: Accumulator) -> Rows:
        """For each of that many users, the ``top`` most popular items that aren't banned."""
        costs = sum((rows.lengths for rows in banned), np.full(users, top))
        return Rows.stack(
            [Rows.empty(0)]
            + [
                accumulator.largest(self.leading(costs[first:last]), top, without=banned_in(banned, first, last))
                for first, last in chunks(costs, accumulator.width)
            ]
        )
