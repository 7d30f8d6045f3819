"""What can be asked of one published result, and the shape of the answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from nearkin.app.serving.feed import HeldCatalogue
from nearkin.app.serving.requests import ItemRequest, Request
from nearkin.errors import InputError
from nearkin.formats.catalogues.id_column import Sold
from nearkin.results.result import Result

Answer = dict[str, Any]
"""Ready for JSON."""


class NotPublishedError(InputError):
    """The result holds nothing of the kind that was asked for."""


class Answers:
    """Never changes once it is made, so no answer can mix two results. Workers get it as a pickle."""

    refusal: str | None = None
    """Why its ranker isn't used, if it has one."""

    def __init__(self, result: Result) -> None:
        self.manifest = result.manifest
        self._stamp = {"day": self.manifest.day, "published": self.manifest.published}
        self.settings = self.manifest.settings
        """Those by which its lists were made."""

    @property
    def _top(self) -> int:
        return int(self.settings["top"])

    def is_of(self, result: Result) -> bool:
        """Whether loading that result would give the same answers."""
        return result.manifest == self.manifest

    def sold(self) -> Sold:
        """Its items, by which a catalogue's column of ids is found."""
        raise self._lacking("items")

    def with_catalogue(self, catalogue: HeldCatalogue, *, is_outdated: bool = False) -> "Answers":
        """The same result, under the rules that follow from that catalogue. An outdated one serves only conditions."""
        raise self._lacking("items")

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
