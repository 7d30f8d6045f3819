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
from nearkin.items.model.products import PRODUCT, SALES, Products
from nearkin.items.model.vectors import INDEX
from nearkin.items.rules.rules import BOOST, NAMED, OFFERED, Rules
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
    index: Location | None = None
    """With ``--product``: the index, for its ``Products``."""

    @classmethod
    def of(cls, context: Context[RecommendSettings], most_repurchases: int | None = None) -> Self:
        work, listed = context.work("rules"), None if context.settings.items is None else context.files("items")
        ruled = work.file(RULED) if work.facts["columns"] else None
        index = context.work("item_index").file(INDEX) if context.settings.product else None
        return cls(ruled, work.facts["columns"], work.facts["limits"], listed, most_repurchases, index)

    @property
    def all(self) -> list[Location]:
        return [self.ruled] if self.ruled else []

    @property
    def filters(self) -> bool:
        return OFFERED in self.columns or self.allowed_items is not None

    @property
    def change_lists(self) -> bool:
        """Whether there is any rule, besides that which chooses a product's variant."""
        return bool(self.filters or self.limits or BOOST in self.columns or self.most_repurchases is not None)

    def open(self, items: pa.Array, task: Task) -> Rules:
        variants = products.among(items) if (products := self._products()) else None
        columns = self._columns_for(variants.ids if variants else items, task)
        return Rules.of(columns, self.limits, self.most_repurchases).by_product(variants)

    def _products(self) -> Products | None:
        return Products.of(Block.read(self.index)) if self.index else None

    def write_items(self, items: pa.Array, recent: Array, rules: Rules, task: Task) -> None:
        """The items of the index, with their counts of users, and the catalogue's others.

        A product's share goes to the variant that it is shown by.
        """
        ids, shares = items, recent / (recent.max() or 1)
        products = self._products()
        if self.ruled:
            known = pa.concat_arrays([items, products.variants]) if products else items
            listed = Block.from_bytes(task.side_input(self.ruled)).arrow("ids")
            others = of_type(listed.filter(to_arrow(~matches(listed, known))), items.type)[0]
            ids = number(pa.concat_arrays([known, others]))[0]
            shares = np.bincount(positions(rules.shown_ids(items), ids), shares, len(ids))
        columns = {"item": ids, "share": to_arrow(shares), **self._columns_for(ids, task)}
        if products:
            columns |= {PRODUCT: products.leads_of(ids), SALES: to_arrow(products.sales_of(ids))}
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
