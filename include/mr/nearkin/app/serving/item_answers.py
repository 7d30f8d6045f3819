"""Answers from a result of item recommendations."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.app.serving.answers import Answer, Answers, NotPublishedError, batches_of
from nearkin.app.serving.carts import Carts
from nearkin.app.serving.item_index import ItemIndex
from nearkin.app.serving.lists import IdIndex, Lists
from nearkin.arrays import Array, to_numpy
from nearkin.formats.matching import text_array
from nearkin.items.rules.rules import Rules
from nearkin.items.strangers import serves_strangers
from nearkin.items.tables import BOUGHT_TOGETHER, NEIGHBOURS, SHELF_LISTS, SIMILAR_ITEMS, UNSERVED
from nearkin.ranking.popular import Popular
from nearkin.results.result import Result

_NOTHING = slice(0, 0)


class _Shelf(NamedTuple):
    number: int
    rules: Rules
    fillers: Popular
    for_strangers: list[int]


class ItemAnswers(Answers):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        tables = self.manifest.tables
        self._items = items = ItemIndex(result)
        self._shelves: dict[str | None, _Shelf] = {}
        for number, (name, rules) in enumerate([*items.rules.shelves.items(), (None, items.rules)]):
            fillers = rules.fillers(items.popular)
            leading = rules.for_strangers(fillers, items.scored_count, self._top).columns.tolist()
            self._shelves[name] = _Shelf(number, rules, fillers, leading)
        self._lists = self._read(result, "recommendations", "user", "item", "score")
        self._shelved = (
            self._read(result, SHELF_LISTS, "user", "item", "score", "shelf") if items.rules.shelves else None
        )
        self._similar = self._read(result, SIMILAR_ITEMS, "item", "neighbour", "similarity")
        self._together = None
        if BOUGHT_TOGETHER in tables:
            self._together = self._read(result, BOUGHT_TOGETHER, "item", "neighbour", "baskets", "confidence", "lift")
        neighbours = self._read(result, NEIGHBOURS, "item", "neighbour", "similarity") if NEIGHBOURS in tables else None
        self._carts = Carts(self.manifest, items, neighbours or self._similar)
        self._unserved = IdIndex(
            result.read(UNSERVED)["user"].combine_chunks() if UNSERVED in tables else text_array([])
        )
        self._serves_strangers = serves_strangers(self.manifest)
        # So that no request waits for a kernel to load.
        self._carts.lists([[0] * bool(items.scored_count), []], *self._shelves[None][1:3])

    def _read(self, result: Result, table: str, owner: str, member: str, *values: str) -> Lists:
        shelves = text_array(self._items.rules.shelves)

        def convert(batch: pa.Table) -> dict[str, Array]:
            columns = {name: batch[name].combine_chunks() for name in values}
            if "shelf" in columns:
                columns["shelf"] = pc.index_in(columns["shelf"], shelves).cast(pa.uint8())
            return {member: self._items.numbers(batch[member])} | {name: to_numpy(one) for name, one in columns.items()}

        return Lists(batches_of(result, table, [owner, member, *values]), owner, convert)

    def for_user(self, user: str | None, top: int | None, shelf: str | None) -> Answer:
        chosen, span = self._shelf(shelf), None if user is None else self._lists.span(user)
        if user is None or span is None:
            is_stranger = self._serves_strangers and (user is None or self._unserved.find(user) is None)
            items = chosen.for_strangers[:top] if is_stranger else []
            return self._recommended(items, [0.0] * len(items))
        columns, rows = self._lists.columns, span
        if shelf is not None and self._shelved:
            columns, span = self._shelved.columns, self._shelved.span(user) or _NOTHING
            first, last = span.start + np.searchsorted(columns["shelf"][span], [chosen.number, chosen.number + 1])
            rows = slice(first, last)
        return self._recommended(columns["item"][rows].tolist()[:top], columns["score"][rows].tolist()[:top])

    def for_carts(self, carts: Sequence[Sequence[str]], shelf: str | None) -> list[Answer]:
        chosen, numbered = self._shelf(shelf), list(map(self._items.find_all, carts))
        known = [[item for item in cart if item is not None] for cart in numbered]
        offsets, items, scores = (array.tolist() for array in self._carts.lists(known, chosen.rules, chosen.fillers))
        answers = [self._recommended(items[start:stop], scores[start:stop]) for start, stop in pairwise(offsets)]
        for answer, cart, numbers in zip(answers, carts, numbered, strict=True):
            if None in numbers:
                answer["unknown_items"] = [text for text, item in zip(cart, numbers, strict=True) if item is None]
        return answers

    def similar(self, item: str, top: int | None) -> Answer:
        span, columns = self._similar.span(item) or _NOTHING, self._similar.columns
        others = columns["neighbour"][span] != self._items.find(item)
        items, scores = (columns[name][span][others][: top or self._top].tolist() for name in columns)
        return {**self._stamp, "items": self._items.entries(items, scores)}

    def bought_together(self, item: str, top: int | None) -> Answer:
        if self._together is None:
            return super().bought_together(item, top)
        span = self._together.span(item) or _NOTHING
        items, baskets, *ratios = (column[span][:top].tolist() for column in self._together.columns.values())
        entries = self._items.entries(items, baskets, "baskets")
        for entry, confidence, lift in zip(entries, *ratios, strict=True):
            entry.update(confidence=confidence, lift=lift)
        return {**self._stamp, "items": entries}

    def _shelf(self, name: str | None) -> _Shelf:
        if name not in self._shelves:
            names = ", ".join(self._items.rules.shelves) or "none: see --shelves"
            raise NotPublishedError(f"There is no shelf {name!r}. This result has {names}.")
        return self._shelves[name]

    def _recommended(self, items: list[int], scores: list[float]) -> Answer:
        entries = self._items.entries(items, scores)
        if scores and not scores[-1]:
            for entry in entries[scores.index(0) :]:
                entry["fallback"] = True
        return {**self._stamp, "fallback": bool(scores) and not scores[0], "items": entries}
