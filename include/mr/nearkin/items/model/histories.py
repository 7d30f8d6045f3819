"""Histories: users' rows in time order, repeats and events included. They are what a query holds of a user."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, narrow_floats
from nearkin.contract.block import Block
from nearkin.kernels.grouping import interleaved
from nearkin.kernels.numbering import ABSENT, positions
from nearkin.kernels.sparse import Rows

EARLIER, EXCLUDED = 65_534, 65_535
"""In place of an event, for entries that are no evidence: an item that the user has from before the window, and one
that they must not be offered. Such entries may stand anywhere in a history."""


class Histories(NamedTuple):
    """History h is the entries from ``offsets[h]`` up to ``offsets[h + 1]``, the oldest first."""

    offsets: Array
    items: Array
    ratings: Array
    """With the event's weight in them."""
    times: Array
    """In nanoseconds since 1970. All 0 if the input has no times."""
    events: Array
    """Positions among the input's kinds of event. All 0 if it has none."""

    @classmethod
    def of(cls, block: Block) -> "Histories":
        return cls(*(block[name] for name in cls._fields))

    @classmethod
    def marking(cls, items: Rows, event: int) -> "Histories":
        """Histories that hold only these items, as ``EARLIER`` or ``EXCLUDED``."""
        count = len(items.columns)
        values = np.zeros(count, np.float32), np.zeros(count, np.int64), np.full(count, event, np.uint16)
        return cls(items.offsets, items.columns.astype(np.uint32, copy=False), *values)

    @classmethod
    def empty(cls, count: int) -> "Histories":
        return cls.marking(Rows.empty(count), EARLIER)

    @classmethod
    def stack(cls, parts: Sequence["Histories"]) -> "Histories":
        """The histories of one part after those of another."""
        offsets = Rows.stack([part.by_item(part.items) for part in parts]).offsets
        return cls(offsets, *(np.concatenate(arrays) for arrays in zip(*(part[1:] for part in parts), strict=True)))

    def to_block(self, users: pa.Array) -> Block:
        """With their users' ids, by which an erasure finds them."""
        return Block(users=users, **self._replace(ratings=narrow_floats(self.ratings))._asdict())

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return self.by_item(self.items).lengths

    def by_item(self, values: Array) -> Rows:
        """A value for each entry, as rows whose columns are the items. A column may repeat."""
        return Rows(self.offsets, self.items, values)

    def where(self, kept: Array) -> "Histories":
        """Only the entries marked so."""
        return self._picked(self._places.where(kept))

    def take(self, rows: Array, lengths: Array | None = None) -> "Histories":
        """These histories, or of each only its first ``lengths`` entries."""
        lengths = self.offsets[1:][rows] - self.offsets[rows] if lengths is None else lengths
        return self._picked(Rows.of_spans(self.offsets[rows], lengths))

    def followed_by(self, *others: "Histories") -> "Histories":
        """Each history with the entries of the same row of the others after its own."""
        parts = [self, *(other for other in others if len(other.items))]
        if len(parts) == 1:
            return self
        offsets, order = interleaved(np.array([part.offsets for part in parts], np.int64))
        columns = zip(*(part[1:] for part in parts), strict=True)
        return Histories(offsets, *(np.concatenate(arrays).take(order) for arrays in columns))

    def for_users(self, own: pa.Array, wanted: pa.Array) -> "Histories":
        """Given the ids of its ``own`` users: a history for each of the ``wanted``, which is empty for a stranger."""
        if not len(own) or not len(wanted):
            return Histories.empty(len(wanted))
        rows = positions(wanted, own)
        is_known = rows != ABSENT
        rows = np.where(is_known, rows, 0)
        return self.take(rows, (self.offsets[1:][rows] - self.offsets[rows]) * is_known)

    @property
    def _places(self) -> Rows:
        places = np.arange(len(self.items))
        return Rows(self.offsets, places, places)

    def _picked(self, places: Rows) -> "Histories":
        return Histories(places.offsets, *(values[places.columns] for values in self[1:]))
