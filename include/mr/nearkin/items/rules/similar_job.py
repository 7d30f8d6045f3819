"""The table ``similar_items`` under rules. It is made apart from the model, so that a changed rule reuses that."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import offsets_of
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.rules.variant_tables import create_part
from nearkin.items.similarity.columns import read_columns
from nearkin.items.similarity.similar_table import columns_in
from nearkin.items.tables import SIMILAR_ITEMS
from nearkin.kernels.sparse import Accumulator, Rows, beside
from nearkin.storage import Location


@dataclass(frozen=True)
class RuleSimilarItems(Job[tuple[Location, int]]):
    """A boost moves a neighbour, and leaves its similarity as it is."""

    columns: list[tuple[Location, int]]
    """Each file, with its first item."""
    index: Location
    rules: RuleFiles
    holds_own: bool

    def splits(self) -> list[tuple[Location, int]]:
        return self.columns

    def side_inputs(self) -> list[Location]:
        return [self.index, *self.rules.all]

    def map(self, split: tuple[Location, int], task: Task) -> Note:
        (file, first), ids = split, Block.from_bytes(task.side_input(self.index)).arrow("items")
        rules, accumulator = self.rules.open(ids, task), Accumulator(len(ids))
        with create_part(SIMILAR_ITEMS, self.rules, task) as part, columns_in(part, ids, rules.shown_ids(ids)) as table:
            for chunk in read_columns([file]):
                task.heartbeat()
                items = np.arange(first, first + len(chunk.own), dtype=np.uint32)
                itself = Rows.of_ones(np.arange(len(items) + 1), items)
                best = rules.best(chunk.rows, int(chunk.rows.lengths.max()) or 1, accumulator, itself, least=-np.inf)
                own = np.full(len(items), self.holds_own) & (True if rules.allowed is None else rules.allowed[items])
                listed = beside([Rows.of_ones(offsets_of(own), items[own]), best])
                table.write(first, listed.with_values(accumulator.look_up(chunk.rows, listed)), own)
                first += len(items)
