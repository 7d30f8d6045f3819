"""What the people with each value of a profile choose more or less often than everyone does."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.items.newcomers.people import Column
from nearkin.kernels.sparse import Rows

MOST_ITEMS = 2000
"""The most popular. Only those are listed for a profile."""
REASON = "popular with people like the user"
_ROWS_AT_ONCE = 256
_DOUBT = 5.0
"""As many choices are added to those that were seen and to those that were expected."""


def lifts_of(counts: Array) -> Array:
    """Given users by (value, item), with everyone in the last row: the log of how far each count is above chance."""
    expected = counts[:-1].sum(axis=1, keepdims=True) * counts[-1] / max(counts[-1].sum(), 1)
    return np.asarray(np.log((counts[:-1] + _DOUBT) / (expected + _DOUBT)), np.float32)


@dataclass(frozen=True)
class Tastes:
    """It holds nothing of any one person."""

    columns: list[Column]
    items: Array
    shares: Array
    """Of each of the ``items``: its popularity."""
    lifts: Array
    """(values, ``items``)"""

    def scores(self, values: Rows) -> Rows:
        """For each row of values: the items' shares times their lifts. A row with no values gets no scores.

        Values say partly the same, as a town and its country do, so n of them count as √n.
        """
        lengths = values.lengths[rows := np.flatnonzero(values.lengths)]
        sums = np.zeros((len(rows), len(self.items)))
        for place in range(lengths.max(initial=0)):
            longer = np.flatnonzero(lengths > place)
            sums[longer] += self.lifts[values.columns[values.offsets[rows[longer]] + place]]
        scores = self.shares * np.exp(sums / np.sqrt(lengths)[:, None])
        offsets = np.append(0, np.cumsum(values.lengths > 0) * len(self.items))
        return Rows(offsets, np.tile(self.items, len(rows)), scores.reshape(-1))

    def lists(self, values: Rows, cut: Callable[[Rows], Rows]) -> Rows:
        """What ``cut`` makes of the ``scores``, which are held for a few rows at a time."""
        starts = range(0, values.height, _ROWS_AT_ONCE)
        parts = (cut(self.scores(values.part(at, min(at + _ROWS_AT_ONCE, values.height)))) for at in starts)
        return Rows.stack([Rows.empty(0), *parts])

    def to_block(self) -> Block:
        columns = np.frombuffer(json.dumps([asdict(column) for column in self.columns]).encode(), np.uint8)
        return Block(columns=columns, items=self.items, shares=self.shares, lifts=self.lifts.reshape(-1))

    @classmethod
    def of(cls, block: Block) -> Self:
        columns = [Column(**saved) for saved in json.loads(block["columns"].tobytes())]
        return cls(columns, block["items"], block["shares"], block["lifts"].reshape(-1, len(block["items"])))
