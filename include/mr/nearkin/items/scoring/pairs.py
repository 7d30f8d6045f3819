"""Brings pairs of a user and an item, such as exclusions or test ratings, to their users' partitions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from nearkin.arrays import offsets_of, sorted_distinct, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import as_text, spellings_of
from nearkin.items.model.products import places_in
from nearkin.items.model.vectors import INDEX, partition_key, vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.numbering import ABSENT, cut_points, distinct, number, positions
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_COPIES = 4
_REMEDY = "Raise --memory, or cut the users into more ranges with --partitions."


class PairSource(Protocol):
    """Anything that yields pairs of a user and an item, such as a file."""

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Batches of users and items, of any type: they are matched as every list of ids is."""


@dataclass(frozen=True)
class RoutePairs(Job[PairSource]):
    """Saves a file for each partition, with each user's distinct items.

    Items that the index lacks are numbered beyond it.
    """

    sources: Sequence[PairSource]
    index: Location
    partitions: int
    vectors: dict[int, Location]
    prefix: str
    budget: Budget
    with_strangers: bool
    """Whether users that the vectors lack are kept. The file then has all its ``users``."""
    dropped_users: Sequence[InputFile] | None
    """If given, the strangers that aren't kept are saved as ``users``. None of these is kept or saved."""

    @property
    def keys(self) -> int:
        return self.partitions

    def splits(self) -> Sequence[PairSource]:
        return self.sources

    def side_inputs(self) -> list[Location]:
        return [self.index]

    def map(self, split: PairSource, task: Task) -> Note:
        boundaries = Block.from_bytes(task.side_input(self.index)).arrow("boundaries")
        for listed, items in split.pairs():
            task.heartbeat()
            users, rows = spellings_of(listed, boundaries.type)
            if not len(users):
                continue
            ordered, numbers = number(users)
            order = np.argsort(numbers)
            users, items = users.take(to_arrow(order)), as_text(items).take(to_arrow(rows[order]))
            # Of an id's spellings, the one that was written comes first.
            written = (order < len(listed)).view(np.uint8)
            cuts = np.searchsorted(numbers[order], cut_points(ordered, boundaries)).tolist()
            for key, (a, b) in enumerate(pairwise(cuts)):
                if a < b:
                    task.emit(key, Block(users=users[a:b], items=items[a:b], written=written[a:b]))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        known = (index := Block.from_bytes(task.side_input(self.index))).arrow("items")
        received = self.budget.gather(blocks, _COPIES, "Holding the pairs of one range of users", _REMEDY)
        listed, ids = (pa.concat_arrays([block.arrow(name) for block in received]) for name in ("users", "items"))
        users = Block.read(self.vectors[key]).arrow("users") if key in self.vectors else listed[:0]
        rows = positions(listed, users) if len(users) else np.full(len(listed), ABSENT)
        items, ids = places_in(index, ids)
        matched = int(((rows != ABSENT) & (items != ABSENT)).sum())
        unknown_users = (rows == ABSENT) & Block.concatenate(received, "written")[0].view(np.bool_)
        strangers, are_saved = distinct(listed.filter(to_arrow(unknown_users))), False
        if self.dropped_users is not None and len(strangers):
            strangers = strangers.filter(to_arrow(~IdList(self.dropped_users).holds(strangers)))
            if are_saved := not (self.with_strangers and key in self.vectors):
                task.save(f"{self.prefix}strangers-{key:06d}", Block(users=strangers))
        if self.with_strangers:
            users = number(pa.concat_arrays([users, strangers]))[0]
            rows = positions(listed, users) if len(users) else rows
        if (unknown := items == ABSENT).any():
            items[unknown] = len(known) + number(ids.filter(to_arrow(unknown)))[1]
        cells = sorted_distinct((rows.astype(np.uint64) << np.uint64(32) | items)[rows != ABSENT])
        offsets = offsets_of(np.bincount((cells >> np.uint64(32)).astype(np.int64), minlength=len(users)))
        routed = Block(offsets=offsets, items=cells.astype(np.uint32), users=users if self.with_strangers else None)
        task.save(f"{self.prefix}{key:06d}", routed)
        return len(cells), matched, are_saved


class Routed(NamedTuple):
    """The files that ``route`` wrote, and how well the pairs matched the input."""

    files: dict[int, Location]
    """Of the partitions that got pairs, by key."""
    matched: int
    """How many pairs name both a known user and a known item."""
    strangers_files: list[Location]


def route(
    context: Context[RecommendSettings],
    sources: Sequence[PairSource],
    prefix: str,
    *,
    with_strangers: bool = False,
    works: str = "",
    dropped_users: Sequence[InputFile] | None = None,
) -> Routed:
    """Sort the sources' pairs into a file for each partition of users, whose names start with ``prefix``.

    ``works`` is the prefix of the twins whose users and items are meant.
    """
    index, vectors = context.work(f"{works}item_index"), vector_files(context.work(f"{works}user_vectors"))
    by_key = {partition_key(file): file for file in vectors}
    job = RoutePairs(
        sources,
        index.file(INDEX),
        index.facts["user_partitions"],
        by_key,
        prefix,
        context.budget,
        with_strangers,
        dropped_users,
    )
    notes = context.run(job).reduced
    return Routed(
        {key: context.file(f"{prefix}{key:06d}") for key, (pairs, *_) in notes.items() if pairs},
        sum(matched for _, matched, *_ in notes.values()),
        [context.file(f"{prefix}strangers-{key:06d}") for key, (*_, are_saved) in notes.items() if are_saved],
    )


def read_pairs(file: Location | None, user_count: int) -> Rows:
    """A routed file as a row of items for each of its partition's users. With no file, the rows are empty."""
    if file is None:
        return Rows.empty(user_count)
    block = Block.read(file)
    return Rows.of_ones(block["offsets"], block["items"])
