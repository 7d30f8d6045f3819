"""What can be asked of one published result, and the shape of the answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from nearkin.app.serving.requests import ItemRequest, Request
from nearkin.errors import InputError
from nearkin.results.result import Result

Answer = dict[str, Any]
"""Ready for JSON."""


class NotPublishedError(InputError):
    """The result holds nothing of the kind that was asked for."""


class Answers:
    """Never changes once it is made, so no answer can mix two results."""

    def __init__(self, result: Result) -> None:
        self.manifest = result.manifest
        self._stamp = {"day": self.manifest.day, "published": self.manifest.published}
        self._top: int = self.manifest.settings["top"]

    def recommend(self, requests: Sequence[Request]) -> list[Answer | InputError]:
        """A request that is refused has its error in its place, and spoils no other."""
        raise self._lacking("item recommendations")

    def similar(self, request: ItemRequest) -> Answer:
        raise self._lacking("similar items")

    def bought_together(self, request: ItemRequest) -> Answer:
        raise self._lacking("bought_together, which needs a column of baskets")

    def friends(self, user: str, top: int | None, is_erased: Callable[[str], bool]) -> Answer:
        raise self._lacking("friend lists")

    def _lacking(self, what: str) -> NotPublishedError:
        return NotPublishedError(f"This result of {self.manifest.kind} has no {what}.")


def batches_of(result: Result, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """At least one, so that even an empty table has its types."""
    empty = result.schema(table).empty_table()
    yield empty.select(columns) if columns else empty
    yield from result.batches(table, columns)
