"""The items that go with given ones, as similar or as bought together, under a request's limits."""

from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.app.serving.items.offer import Selection
from nearkin.app.serving.lists import Lists
from nearkin.app.serving.requests import ItemRequest
from nearkin.arrays import Array
from nearkin.items.rules.rules import Rules
from nearkin.kernels.sparse import Accumulator, Rows


class Related:
    def __init__(self, items: ItemIndex, top: int) -> None:
        self._items, self._top = items, top
        self._accumulator, self._accumulating = Accumulator(items.scored_count), Lock()

    def similar(self, request: ItemRequest, neighbours: Lists, selection: Selection) -> list[dict[str, Any]]:
        """By the sum of their similarities to the given items. A boost moves an item, and leaves that sum as it is."""
        rows = self._rows(request, neighbours)
        items, places = np.unique(neighbours.columns["neighbour"][rows], return_inverse=True)
        sums = np.bincount(places, neighbours.columns["similarity"][rows], len(items))
        listed = self._page(request, items, sums, selection, selection.rules)
        return self._items.entries(selection.shown(items[listed].tolist(), request.among), sums[listed].tolist())

    def bought_together(self, request: ItemRequest, pairs: Lists, selection: Selection) -> list[dict[str, Any]]:
        """By the sum of 1 / rank in the given items' lists, with the figures of the pair that is most confident."""
        rows = self._rows(request, pairs)
        rows = rows[np.argsort(-pairs.columns["confidence"][rows], kind="stable")]
        items, firsts, places = np.unique(pairs.columns["neighbour"][rows], return_index=True, return_inverse=True)
        ranks = rows - pairs.offsets[np.searchsorted(pairs.offsets, rows, "right") - 1] + 1
        # The published ranks hold the boosts already.
        rules = replace(selection.rules, boosts=None)
        listed = self._page(request, items, np.bincount(places, 1 / ranks, len(items)), selection, rules)
        chosen, baskets, *ratios = (column[rows[firsts[listed]]].tolist() for column in pairs.columns.values())
        entries = self._items.entries(selection.shown(chosen, request.among), baskets, "baskets")
        for entry, confidence, lift in zip(entries, *ratios, strict=True):
            entry.update(confidence=confidence, lift=lift)
        return entries

    def _rows(self, request: ItemRequest, table: Lists) -> Array:
        spans = {span.start: span.stop for span in map(table.span, self._items.leads_of(request.items)) if span}
        return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in spans.items())])

    def _page(self, request: ItemRequest, items: Array, scores: Array, selection: Selection, rules: Rules) -> Array:
        """Positions among the ``items``, which are in order."""
        is_wanted = ~np.isin(items, self._items.known_or_guests(request.items + request.exclude))
        if request.among is not None:
            given = self._items.known_or_guests(request.among).tolist()
            if self._items.variants:
                given = [
                    *selection.offered_among(request.among),
                    *(one for one in given if one >= self._items.ruled_count),
                ]
            is_wanted &= np.isin(items, given)
        # An item that only guests bought is in no catalogue: it passes no condition, and counts toward no cap.
        is_ruled, end = items < self._items.scored_count, request.end(self._top)
        ruled = Rows(np.array([0, len(items)]), items, scores).where(is_wanted & is_ruled)
        with self._accumulating:
            best = rules.best(ruled, end, self._accumulator, least=-np.inf)
        listed = np.searchsorted(items, best.columns)
        if not (is_ruled.all() or request.only or request.shelf):
            listed = np.union1d(listed, np.flatnonzero(is_wanted & ~is_ruled))
            listed = listed[np.argsort(-scores[listed], kind="stable")]
        return listed[request.offset : end]
