"""The shuffle that brings each user's held-out rows together, beside the partition of vectors that may know them."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import JobSettings
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import wanted_rows
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import as_text, keys_of, match_places, of_type, spellings_of
from nearkin.ingest.events.kinds import EventKinds
from nearkin.items.model.histories import Histories
from nearkin.items.model.products import places_in
from nearkin.items.model.returned import undone
from nearkin.items.model.vectors import rated
from nearkin.items.tuning.holdout import LoadedRows, sorted_by
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import ABSENT, cut_points, distinct, number, positions
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_BYTES_PER_ROW = 600
"""With its share of a user's lists and sums."""
_COPIES = 8


class RowSource(Protocol):
    def rows(self) -> Iterator[LoadedRows]:
        """Batches of rows, with ids of any type. Their events are positions among the input's."""


@dataclass(frozen=True)
class Later:
    """Some users with their held-out rows. Items that the index lacks are numbered from its end up to ``width``."""

    users: pa.Array
    rows: Histories
    values: Array | None
    is_wanted: Array
    """For each row: whether it has a goal's event and a rating above 0, and wasn't returned."""
    width: int
    vectors: Block | None
    places: Array
    """For each user: their row in the vectors, or ``ABSENT`` if the model learned nothing from them."""
    is_new: Array
    """For each user: whether the rows that were learned from never name them."""

    @property
    def owners(self) -> Array:
        """For each row, its user."""
        return np.repeat(np.arange(len(self.users)), self.rows.lengths)

    @property
    def steps(self) -> Array:
        """For each row: how many earlier times its user has among these rows."""
        numbers = np.cumsum(np.diff(self.rows.times, prepend=0) != 0)
        steps: Array = numbers - numbers[self.rows.offsets[self.owners]]
        return steps

    def wanted(self, among: Array) -> Rows:
        """Each user's wanted items among the marked rows, with their values."""
        chosen = among & self.is_wanted
        values = None if self.values is None else self.values[chosen]
        return wanted_rows(self.owners[chosen], len(self.users), self.rows.items[chosen], values)


def _by_range(rows: LoadedRows, boundaries: pa.Array) -> Iterator[tuple[LoadedRows, Array]]:
    """The rows, with the range of each one's user. Ids that no known user could have get a range after the last."""
    users, possible = of_type(rows.users, boundaries.type)
    if not possible.all():
        others = rows.where(~possible)
        yield replace(others, users=keys_of(others.users)), np.full(len(others.users), len(boundaries) + 1)
    if len(users):
        ordered, numbers = number(users)
        ranges = np.searchsorted(cut_points(ordered, boundaries)[1:-1], numbers, side="right")
        yield replace(rows.where(possible), users=users), ranges


@dataclass(frozen=True)
class _CountRows(Job[RowSource]):
    """Notes how many rows each range of users has."""

    is_bookkeeping = True
    sources: Sequence[RowSource]
    index: Location

    def splits(self) -> Sequence[RowSource]:
        return self.sources

    def map(self, split: RowSource, task: Task) -> Note:
        boundaries = Block.read(self.index).arrow("boundaries")
        counts = np.zeros(len(boundaries) + 2, np.int64)
        for rows in split.rows():
            task.heartbeat()
            for _, ranges in _by_range(rows, boundaries):
                counts += np.bincount(ranges, minlength=len(counts))
        return counts.tolist()


def reducers_for(context: Context[JobSettings], sources: Sequence[RowSource], index: Location) -> list[int]:
    """How many reducers each range of users needs. Later visits often all lie in one, since their ids count up."""
    counts = np.sum(context.run(_CountRows(sources, index)).mapped, axis=0).reshape(-1).tolist()
    budget = replace(context.budget, partitions=None)
    return [budget.partitions_for(rows * _BYTES_PER_ROW) for rows in counts]


@dataclass(frozen=True)
class ByLaterUser(Job[RowSource]):
    """A reducer gets all the held-out rows of some users of one range, and hands them to ``measure``."""

    sources: Sequence[RowSource]
    are_foreign: bool
    """Whether the sources may spell an id in another way than the input does."""
    index: Location
    reducers: list[int]
    vectors: dict[int, Location]
    absent: dict[int, Location]
    """Of the users that the input names and the vectors lack."""
    dropped_users: Sequence[InputFile]
    events: EventKinds
    budget: Budget

    @abstractmethod
    def measure(self, later: Later, partition: int, key: int, task: Task) -> Note: ...

    @property
    def keys(self) -> int:
        return sum(self.reducers)

    def splits(self) -> Sequence[RowSource]:
        return self.sources

    def side_inputs(self) -> list[Location]:
        return [self.index]

    def map(self, split: RowSource, task: Task) -> Note:
        boundaries = Block.from_bytes(task.side_input(self.index)).arrow("boundaries")
        dropped, reducers = IdList(self.dropped_users), np.array(self.reducers, np.uint64)
        spellings = self._spellings(split, task) if self.are_foreign and boundaries.type == pa.string() else None
        for batch in split.rows():
            task.heartbeat()
            batch = batch.where(~dropped.holds(batch.users))
            if spellings:
                places = match_places(batch.users, spellings)
                known = spellings.take(pa.array(places, mask=places == ABSENT))
                batch = replace(batch, users=pc.coalesce(known, as_text(batch.users)))
            for rows, ranges in _by_range(batch, boundaries):
                keys = offsets_of(reducers)[ranges] + (hash_ids(rows.users, 0) % reducers[ranges]).astype(np.int64)
                order = sorted_by(keys.astype(np.uint32), np.arange(len(keys)))
                for key, theirs in enumerate(np.split(order, np.cumsum(np.bincount(keys))[:-1])):
                    if len(theirs):
                        task.emit(key, _uniform(rows.take(theirs)))

    def _spellings(self, source: RowSource, task: Task) -> pa.Array:
        """Those known users whose id the source may have written in another way."""
        others = [pa.nulls(0, pa.string())]
        for rows in source.rows():
            task.heartbeat()
            ids = distinct(rows.users)
            others = [distinct(pa.concat_arrays([*others, forms]))] if len(forms := _forms(ids)) else others
        known = (Block.read(file).arrow("users") for file in self.vectors.values() if len(others[0]))
        return pa.concat_arrays([others[0][:0], *(users.filter(pc.is_in(users, others[0])) for users in known)])

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        partition = int(np.searchsorted(np.cumsum(self.reducers), key, side="right"))
        rows = LoadedRows.joined(self.budget.gather(blocks, _COPIES, "Holding the held-out rows of some users"))
        assert rows.times is not None
        users, owners = number(rows.users)
        rows = rows.take(np.lexsort((rows.times, owners)))
        assert rows.ratings is not None and rows.times is not None and rows.events is not None

        index = Block.from_bytes(task.side_input(self.index))
        (items, ids), width = places_in(index, rows.items), len(index.arrow("items"))
        if (is_unknown := items == ABSENT).any():
            unknown, numbers = number(keys_of(ids.filter(to_arrow(is_unknown))))
            items[is_unknown], width = width + numbers, width + len(unknown)
        histories = Histories(offsets_of(np.bincount(owners)), items, rows.ratings, rows.times, rows.events)
        is_goal = rows.is_goal(self.events) & ~undone(histories, self.events)
        task.count("ROWS_DISLIKED", (is_goal & (rows.ratings <= 0)).sum())

        vectors, absent = (Block.read(files[partition]) if partition in files else None for files in self._known)
        places = _places(users, vectors)
        is_new = (places == ABSENT) & (_places(users, absent) == ABSENT)
        if vectors is not None:
            places = np.where(rated(vectors).lengths.take(places, mode="clip") > 0, places, ABSENT)
        later = Later(users, histories, rows.values, is_goal & (rows.ratings > 0), width, vectors, places, is_new)
        return self.measure(later, partition, key, task)

    @property
    def _known(self) -> tuple[dict[int, Location], ...]:
        return self.vectors, self.absent


def _forms(ids: pa.Array) -> pa.Array:
    """All the ways of writing these ids, or none if each has only one."""
    forms = spellings_of(ids, pa.string())[0]
    return forms if len(forms) > len(ids) else forms[:0]


def _uniform(rows: LoadedRows) -> Block:
    """With the same columns and types whatever the source."""
    count = len(rows.users)
    return Block(
        users=rows.users,
        items=as_text(rows.items),
        ratings=np.ones(count) if rows.ratings is None else rows.ratings.astype(np.float64),
        times=np.zeros(count, np.int64) if rows.times is None else rows.times,
        events=np.zeros(count, np.uint16) if rows.events is None else rows.events.astype(np.uint16),
        values=rows.values,
    )


def _places(users: pa.Array, block: Block | None) -> Array:
    """Each one's position among the block's ``users``, or ``ABSENT``."""
    if block is None or not len(block.arrow("users")):
        return np.full(len(users), ABSENT, np.uint32)
    return positions(users, block.arrow("users"))
