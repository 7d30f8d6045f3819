"""The base of every signal about items: what it is fitted from, and what it has at hand when it is asked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array
from nearkin.items.describing.described import Described
from nearkin.items.model.definition import Model
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.scoring.lists import Scorer
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Signal

Tables = Mapping[str, Any]
"""What a signal has fitted, by name: flat numeric arrays, and ``Rows``."""


def side_by_side(columns: Iterable[Array]) -> Array:
    """Several numbers about each item as one table, so that a candidate's are read from one place in memory."""
    return np.stack(list(columns), axis=1, dtype=np.float32).ravel()


def looked_up(table: Array, names: Sequence[str], rows: Array) -> dict[str, Array]:
    """Each column of a table that is ``side_by_side``, at these rows."""
    return dict(zip(names, table.reshape(-1, len(names)).take(rows, axis=0).T, strict=True))


@dataclass(frozen=True)
class Training:
    """All that a signal may be fitted from. It holds nothing that came after ``traits.now``."""

    traits: Traits
    item_ids: pa.Array
    """The id of each item number."""
    partitions: Callable[[], Iterator[Queries]]
    """Every user's history, in user order, a part at a time."""
    items_had: Callable[[int], Iterator[tuple[Array, Array]]]
    """The offsets and the columns of each part's ``items``: of a sample of users, if they have more than so many."""
    latest: Callable[[], Queries]
    """A bounded number of the latest histories, the latest first. Only for a signal that ``reads_latest``."""
    catalogue: Callable[[], Mapping[str, pa.Array]]
    """Each column that describes the items, as text with a row an item. An item that it lacks has empty text."""
    described: Callable[[], Described]
    """The same as weighted tokens. Unlike the text, they take a bounded amount of memory."""
    threads: Callable[[], int]
    """How many threads the signal may keep busy now."""


@dataclass(frozen=True)
class ItemSignal(Signal[Queries]):
    """One kind of evidence about the items that a query might be offered. Each thread has an instance of its own."""

    matrices: ClassVar[Mapping[str, Model]] = {}
    """The models whose neighbours it needs, by a name that other signals may share."""
    reads_latest: ClassVar[bool] = False

    traits: Traits
    tables: Tables
    """What ``fit`` returned."""
    neighbours: Mapping[str, Rows]
    """For each of all signals' ``matrices``: a row an item."""
    latest: Callable[[], Queries]
    """As in ``Training``, less the users who have been erased since."""
    scorer: Scorer
    """The run's own model."""
    accumulator: Accumulator
    """For sums and look-ups over rows whose columns are items."""

    def nominees(self, usual: int) -> int:
        """How many a source is to nominate: its ``usual`` number, or two thirds of that where fewer do as well."""
        return usual * 2 // 3 if self.traits.follows_days else usual

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        """Whether the input has what it needs."""
        return True

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Whatever it needs to know of the items. It is published, so it must hold nothing of any one person."""
        return {}
