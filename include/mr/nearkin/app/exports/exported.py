"""The table that an export copies, whatever its target."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from nearkin.app.printing import select
from nearkin.errors import InputError
from nearkin.items.tables import ITEMS
from nearkin.results.result import Result
from nearkin.results.selection import Selection


@dataclass(frozen=True)
class Exported:
    result: Result
    table: str | None
    """None is the result's main table."""
    force: bool

    @cached_property
    def name(self) -> str:
        return select(self.result, Selection(self.table, whole=True))[0]

    @cached_property
    def schema(self) -> pa.Schema:
        return self.result.schema(self.name)

    @property
    def key(self) -> str | None:
        """The column by which the rows are ordered and looked up. Pairs and popular items have none."""
        first: str = self.schema.names[0]
        return first if first in ("user", "item", "id") else None

    @property
    def primary_key(self) -> list[str]:
        """The columns that tell its rows apart, or none if there may be no such."""
        names: list[str] = self.schema.names
        if self.name == "nearest":
            return names[:2]
        if self.key == "id" or self.name in (ITEMS, "arms"):
            return names[:1]
        if "rank" in names:
            return names[: names.index("rank") + 1]
        return ["id1", "id2"] if "id2" in names else []

    def batches(self) -> Iterable[pa.Table]:
        return select(self.result, Selection(self.name, whole=True))[1]

    def check_may_replace_rows(self, target: str) -> None:
        """For a target that has some."""
        if not self.force and not any(map(len, self.batches())):
            raise InputError(f"{self.name} has no rows, and would empty {target}. Give --force to export it.")
