"""A result's items in id order, with their titles, popularity and rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.app.serving.answers import batches_of
from nearkin.app.serving.lists import IdIndex
from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.formats.ids import spell_id
from nearkin.formats.matching import text_array
from nearkin.items.model.products import PRODUCT, SALES, Products, Variants
from nearkin.items.tables import BOUGHT_TOGETHER, ITEMS, POPULAR_ITEMS, SIMILAR_ITEMS, TITLE
from nearkin.kernels.hashing import TextTable
from nearkin.kernels.numbering import ABSENT, distinct, number, positions
from nearkin.results.result import Result


class ItemIndex:
    """The first ``scored_count`` are scored. With ``--product`` they are products, and their other variants follow."""

    def __init__(self, result: Result) -> None:
        tables = result.manifest.tables
        if ITEMS in tables:
            rows = result.read(ITEMS)
            columns = {name: rows[name].combine_chunks() for name in rows.column_names}
        else:
            columns = _as_first_released(result)
        self.variants: Variants | None = None
        if PRODUCT in columns:
            products = Products.of_table(rows)
            self.variants = products.among(number(products.leads)[0])
            order = to_arrow(positions(self.variants.ids, products.variants))
            columns = {name: one.take(order) for name, one in columns.items() if name not in (PRODUCT, SALES)}
        self.ids, self.shares = columns["item"], to_numpy(columns["share"])
        self.ruled_count = len(self.ids)
        """How many have a row in the ``rule_columns``."""
        if self.variants:
            self.shares = np.bincount(self.variants.products, self.shares)
        self.scored_count = len(self.shares)
        self.rule_columns = {name: one for name, one in columns.items() if name not in ("item", "share", TITLE)}
        if BOUGHT_TOGETHER in tables:
            # Those that only guests bought come last, and are never scored.
            bought = _distinct_in(result, BOUGHT_TOGETHER, "neighbour")
            self.ids = pa.concat_arrays([self.ids, bought.filter(to_arrow(positions(bought, self.ids) == ABSENT))])
        self._index = IdIndex(self.ids)
        self._names = to_numpy(self.ids) if pa.types.is_integer(self.ids.type) else _names_of(self.ids)
        self._has_huge_ids = pa.types.is_decimal(self.ids.type)
        self._titles = None
        if TITLE in columns:
            titles = pa.concat_arrays([columns[TITLE], text_array([""] * (len(self.ids) - self.ruled_count))])
            self._titles = TextTable(titles, searched=False)

    def variants_of(self, texts: Sequence[str]) -> Array:
        """Each id's own number, even for a variant. It is ``ruled_count`` or more for one that can't be scored."""
        return self._index.find_all(texts)

    def find_all(self, texts: Sequence[str]) -> Array:
        """The number of each item or, for a variant, of its product. It is ``ruled_count`` or more for any other."""
        return self.as_products(self._index.find_all(texts))

    def leads_of(self, texts: Sequence[str]) -> list[str]:
        """The ids under which the model knows these items."""
        return list(map(str, self.names(self.known_or_guests(texts))))

    def known(self, texts: Sequence[str]) -> Array:
        items = self.find_all(texts)
        return items[items < self.ruled_count]

    def known_or_guests(self, texts: Sequence[str]) -> Array:
        """Also those that only guests bought."""
        items = self.find_all(texts)
        return items.compress(items != ABSENT)

    def names(self, items: Sequence[int] | Array) -> list[Any]:
        """Their ids, as JSON has them."""
        rows = np.asarray(items, np.uint32)
        if not isinstance(self._names, TextTable):
            return list(self._names.take(rows).tolist())
        return list(map(int, self._names.take(rows))) if self._has_huge_ids else self._names.take(rows)

    def in_words(self, phrase: str, item: int) -> dict[str, Any]:
        """An entry's ``reason``, and as ``because`` the item that it names."""
        if item == ABSENT:
            return {"reason": phrase}
        (entry,) = self.entries([item], [None])
        return {"reason": phrase.replace("{}", entry.get("title") or str(entry["item"])), "because": entry["item"]}

    def numbers(self, column: pa.ChunkedArray) -> Array:
        return self.as_products(positions(column.combine_chunks(), self.ids)) if len(column) else np.empty(0, np.uint32)

    def as_products(self, items: Array) -> Array:
        """These numbers, with each variant's replaced by its product's."""
        if self.variants is None:
            return items
        return np.where(items < self.ruled_count, self.variants.products.take(items, mode="clip"), items).astype(
            np.uint32
        )

    def entries(self, items: Sequence[int] | Array, values: list[Any], name: str = "score") -> list[dict[str, Any]]:
        names = self.names(items)
        if self._titles is None:
            return [{"item": item, name: value} for item, value in zip(names, values, strict=True)]
        titled = zip(names, self._titles.take(np.asarray(items, np.uint32)), values, strict=True)
        return [{"item": item, "title": title or None, name: value} for item, title, value in titled]


def _names_of(ids: pa.Array) -> TextTable:
    return TextTable(ids if ids.type == pa.string() else text_array(map(spell_id, ids.to_pylist())), searched=False)


def _distinct_in(result: Result, table: str, *columns: str) -> pa.Array:
    batches = batches_of(result, table, list(columns))
    return distinct(pa.concat_arrays([distinct(one.combine_chunks()) for batch in batches for one in batch.columns]))


def _as_first_released(result: Result) -> dict[str, pa.Array]:
    """Such a result has no table of items, and popular ones only with a fallback or a model that uses them."""
    found = [_distinct_in(result, SIMILAR_ITEMS, "item", "neighbour"), _distinct_in(result, "recommendations", "item")]
    popular = result.read(POPULAR_ITEMS) if POPULAR_ITEMS in result.manifest.tables else None
    leading = popular["item"].combine_chunks() if popular else found[0][:0]
    ids = number(pa.concat_arrays([*found, leading]))[0]
    shares = np.zeros(len(ids))
    if popular:
        shares[positions(leading, ids)] = to_numpy(popular["share"].combine_chunks())
    return {"item": ids, "share": to_arrow(shares)}
