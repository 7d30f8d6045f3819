"""Similar items that lean on the catalogue, as far as an item's sales are too few to trust.

An item with n users trusts the model by t = n / (n + 20). Its similarity to another is t × the model's, as a share of
its largest, + (1 − t) × the cosine of their descriptions. The model's own columns, which score lists, stay as they are.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import chunk_ranges, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.describing.described import Described, bytes_to_describe
from nearkin.items.describing.descriptions import Descriptions
from nearkin.items.model.definition import Model
from nearkin.items.model.vectors import vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.items.signals.matches import by_products
from nearkin.items.similarity.columns import read_columns
from nearkin.items.similarity.similar_table import columns_table
from nearkin.items.tables import LIKENED
from nearkin.kernels.sparse import Accumulator, Rows, beside, visits
from nearkin.storage import Location

LIKENING = "likening-"
_TOKENS = f"{LIKENING}tokens"
_HALF_TRUSTED_USERS = 20
_BY_DESCRIPTION = 20
"""The most neighbours that an item gets by its description alone."""
_VISITS_IN_ALL = 200_000_000
_ITEMS_A_TOKEN = 30, 1000
_ENTRIES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Describe(Job[None]):
    """Saves each item's tokens and number of users, and each token's items."""

    descriptions: Descriptions
    vectors: list[Location]

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        described = Described.of(self.descriptions, task.heartbeat)
        users = np.zeros(described.rows.height)
        for file in self.vectors:
            np.add.at(users, Block.read(file)["items"], 1.0)
        keep = int(np.clip(_VISITS_IN_ALL // (len(described.rows.columns) + 1), *_ITEMS_A_TOKEN))
        # Among the many items of a common token, those that sell come first.
        holders = described.holders(1 + np.log1p(users) / 100, keep)
        with task.create(_TOKENS) as saved:
            for block in (Block(**described.rows._asdict()), Block(**holders._asdict()), Block(users=users)):
                block.write(saved)


@dataclass(frozen=True)
class Liken(Job[tuple[Location, int]]):
    """Rewrites each file of the model's columns, given with its first item."""

    columns: list[tuple[Location, int]]
    index: Location
    tokens: Location
    model: Model
    is_shown: bool
    """Whether they are published as they are too, since rules will change them."""

    def splits(self) -> list[tuple[Location, int]]:
        return self.columns

    def side_inputs(self) -> list[Location]:
        return [self.index, self.tokens]

    def map(self, split: tuple[Location, int], task: Task) -> Note:
        ids = Block.from_bytes(task.side_input(self.index)).arrow("items")
        with (
            task.create(name := f"{LIKENING}{task.number:06d}") as file,
            columns_table(LIKENED, ids, task) if self.is_shown else nullcontext() as table,
        ):
            for first, rows in self._likened(*split, task):
                own = np.ones(rows.height)
                Block(offsets=rows.offsets, neighbours=rows.columns, similarities=rows.values, own=own).write(file)
                if table:
                    table.write(first, rows, own * self.model.keep_owned > 0)
        return name

    def _likened(self, file: Location, first: int, task: Task) -> Iterator[tuple[int, Rows]]:
        *matrices, counts = Block.read_all(task.side_input(self.tokens))
        described, holders = (Rows(*(block[name] for name in Rows._fields)) for block in matrices)
        accumulator, keep = Accumulator(described.height), self.model.kept_of(described.height)
        for chunk in read_columns([file]):
            costs = visits(described.part(first, first + len(chunk.own)), holders).clip(max=described.height)
            for start, stop in chunk_ranges((costs + chunk.rows.lengths + 1) / _ENTRIES_AT_ONCE):
                task.heartbeat()
                items = np.arange(first + start, first + stop, dtype=np.uint32)
                itself = Rows.of_ones(np.arange(len(items) + 1), items)
                sold = accumulator.largest(chunk.rows.part(start, stop), keep, without=itself)
                sold = sold.with_values(sold.values / sold.spread(sold.extremes(np.maximum)))
                near = accumulator.multiply(described.take(items), holders)
                both = accumulator.add([sold, accumulator.largest(near, _BY_DESCRIPTION, without=itself)])
                cosines = by_products(itself, described, described, both, holders.height).sums
                users = counts["users"][items]
                trust = both.spread(users / (users + _HALF_TRUSTED_USERS))
                mixed = trust * accumulator.look_up(sold, both) + (1 - trust) * cosines.clip(max=1)
                best = accumulator.largest(both.with_values(mixed), keep)
                task.count("ITEMS_LIKENED", int(np.count_nonzero(best.lengths)))
                is_own = np.full(len(items), self.model.keep_owned)
                yield first + start, beside([Rows.of_ones(offsets_of(is_own), items[is_own]), best])
            first += len(chunk.own)


def likened(context: Context[RecommendSettings], columns: list[tuple[Location, int]]) -> list[tuple[Location, int]]:
    """The model's files of ``columns``, each with its first item, as files whose names start with ``LIKENING``."""
    descriptions, items = Descriptions.of(context), context.work("item_index").facts["items"]
    if descriptions is None or not descriptions.chosen():
        return columns
    context.budget.require(bytes_to_describe(items), f"Comparing the descriptions of {items:,} items")
    context.run(Describe(descriptions, vector_files(context.work("user_vectors"))))
    model, is_shown = Model.decided_by(context.work("tune")), context.settings.has_rules
    names = context.run(Liken(columns, descriptions.index, context.file(_TOKENS), model, is_shown)).mapped
    return [(context.file(name), first) for name, (_, first) in zip(names, columns, strict=True)]
