"""How the rules reach a task, and the table ``items``, which brings them and the titles to a result's readers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.inputs import InputFile
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import match_places, matches, of_type
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.rules.rules import NAMED, OFFERED, Rules
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import ITEMS
from nearkin.kernels.numbering import number, positions
from nearkin.storage import Location

RULED = "ruled"
"""A block of the catalogue's ``ids``, and of columns with one more row: that of an item which the catalogue lacks."""
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class RuleFiles:
    ruled: Location | None = None
    columns: Sequence[str] = field(default_factory=list)
    limits: Sequence[int] = field(default_factory=list)
    allowed_items: Sequence[InputFile] | None = None
    most_repurchases: int | None = None

    @classmethod
    def of(cls, context: Context[RecommendSettings], most_repurchases: int | None = None) -> Self:
        work, listed = context.work("rules"), None if context.settings.items is None else context.files("items")
        ruled = work.file(RULED) if work.facts["columns"] else None
        return cls(ruled, work.facts["columns"], work.facts["limits"], listed, most_repurchases)

    @property
    def all(self) -> list[Location]:
        return [self.ruled] if self.ruled else []

    @property
    def filters(self) -> bool:
        return OFFERED in self.columns or self.allowed_items is not None

    def open(self, items: pa.Array, task: Task) -> Rules:
        return Rules.of(self._columns_for(items, task), self.limits, self.most_repurchases)

    def write_items(self, items: pa.Array, recent: Array, task: Task) -> None:
        """The items of the index, with their counts of users, and the catalogue's others."""
        ids, shares = items, recent / (recent.max() or 1)
        if self.ruled:
            listed = Block.from_bytes(task.side_input(self.ruled)).arrow("ids")
            others = of_type(listed.filter(to_arrow(~matches(listed, items))), items.type)[0]
            ids = number(pa.concat_arrays([items, others]))[0]
            shares = np.bincount(positions(items, ids), shares, len(ids))
        columns = {"item": ids, "share": to_arrow(shares), **self._columns_for(ids, task)}
        schema = table_schema(**{name: column.type for name, column in columns.items()})
        with task.create_part(ITEMS) as part, TableWriter(part, schema, keys=["item"]) as table:
            for first in range(0, len(ids), _ROWS_AT_ONCE):
                table.write(*(column[first : first + _ROWS_AT_ONCE] for column in columns.values()))

    def _columns_for(self, items: pa.Array, task: Task) -> dict[str, pa.Array]:
        columns = {}
        if self.ruled:
            block = Block.from_bytes(task.side_input(self.ruled))
            places = to_arrow(np.minimum(match_places(items, block.arrow("ids")), len(block.arrow("ids"))))
            columns = {name: block.arrow(name).take(places) for name in self.columns}
        if self.allowed_items is not None:
            offered = IdList(self.allowed_items).holds(items)
            if OFFERED in columns:
                columns[NAMED], offered = to_arrow(offered), offered & to_numpy(columns[OFFERED])
            columns[OFFERED] = to_arrow(offered)
        return columns
