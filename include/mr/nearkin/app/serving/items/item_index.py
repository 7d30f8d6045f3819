"""A result's items in id order, with their titles, popularity and rules."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.app.serving.answers import batches_of
from nearkin.app.serving.lists import key_of
from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.formats.ids import json_id
from nearkin.formats.matching import as_text, keys_of
from nearkin.items.model.products import PRODUCT, SALES, Products, Variants
from nearkin.items.tables import BOUGHT_TOGETHER, ITEMS, POPULAR_ITEMS, SIMILAR_ITEMS, TITLE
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
        self._titles = columns.get(TITLE)
        if BOUGHT_TOGETHER in tables:
            # Those that only guests bought come last, and are never scored.
            bought = _distinct_in(result, BOUGHT_TOGETHER, "neighbour")
            self.ids = pa.concat_arrays([self.ids, bought.filter(to_arrow(positions(bought, self.ids) == ABSENT))])

    def __getstate__(self) -> dict[str, Any]:
        """Without its Python objects, which another process can't share and makes for itself."""
        return {name: value for name, value in vars(self).items() if not hasattr(ItemIndex, name)}

    @cached_property
    def _names(self) -> list[Any]:
        return [json_id(one) if isinstance(one, bytes | Decimal) else one for one in self.ids.to_pylist()]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        ids = self.ids[: self.ruled_count]
        keys, texts = keys_of(ids), as_text(ids)
        numbers = {} if keys.equals(texts) else dict(zip(keys.to_pylist(), range(len(ids)), strict=True))
        numbers.update(zip(map(str, self._names), range(len(ids)), strict=False))
        return numbers

    @cached_property
    def _guests_numbers(self) -> dict[str, int]:
        keys = keys_of(self.ids[self.ruled_count :]).to_pylist()
        return {key: item for item, key in enumerate(keys, self.ruled_count)}

    @cached_property
    def _title_texts(self) -> list[str] | None:
        return None if self._titles is None else self._titles.to_pylist() + [""] * (len(self.ids) - len(self._titles))

    def find(self, text: str) -> int | None:
        """The number of the item or, for a variant, of its product."""
        found = self.find_variant(text)
        return found if found is None or self.variants is None else int(self.variants.products[found])

    def find_variant(self, text: str) -> int | None:
        found = self._numbers.get(text)
        return self._numbers.get(key_of(text.strip())) if found is None else found

    def find_all(self, texts: Sequence[str]) -> list[int | None]:
        found = list(map(self._numbers.get, texts))
        return list(map(self.find, texts)) if self.variants or None in found else found

    def lead_of(self, text: str) -> str:
        """The id under which the model knows this item."""
        return text if self.variants is None or (item := self.find(text)) is None else str(self._names[item])

    def known(self, texts: Sequence[str]) -> list[int]:
        return [item for item in self.find_all(texts) if item is not None]

    def known_or_guests(self, texts: Sequence[str]) -> list[int]:
        """Also those that only guests bought."""
        guests = (self._guests_numbers.get(key_of(text.strip())) for text in texts if self._guests_numbers)
        return self.known(texts) + [item for item in guests if item is not None]

    def names(self, items: Sequence[int]) -> list[Any]:
        return [self._names[item] for item in items]

    def in_words(self, phrase: str, item: int) -> dict[str, Any]:
        """An entry's ``reason``, and as ``because`` the item that it names."""
        if item == ABSENT:
            return {"reason": phrase}
        name, titles = self._names[item], self._title_texts
        return {"reason": phrase.replace("{}", (titles and titles[item]) or str(name)), "because": name}

    def numbers(self, column: pa.ChunkedArray) -> Array:
        return self.as_products(positions(column.combine_chunks(), self.ids)) if len(column) else np.empty(0, np.uint32)

    def as_products(self, items: Array) -> Array:
        """These numbers, with each variant's replaced by its product's."""
        if self.variants is None:
            return items
        return np.where(items < self.ruled_count, self.variants.products.take(items, mode="clip"), items).astype(
            np.uint32
        )

    def entries(self, items: list[int], values: list[Any], name: str = "score") -> list[dict[str, Any]]:
        names, titles = self._names, self._title_texts
        if titles:
            return [
                {"item": names[item], "title": titles[item] or None, name: value}
                for item, value in zip(items, values, strict=True)
            ]
        return [{"item": names[item], name: value} for item, value in zip(items, values, strict=True)]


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
