"""Scores visitors' carts as ``partial_multiply`` scores users, on the published neighbours."""

from collections.abc import Sequence
from threading import Lock

import numpy as np

from nearkin.app.serving.item_index import ItemIndex
from nearkin.app.serving.lists import Lists
from nearkin.arrays import offsets_of
from nearkin.contract.block import Block
from nearkin.items.model.definition import Model
from nearkin.items.model.preferences import for_scoring
from nearkin.items.rules.rules import Rules
from nearkin.items.scoring.lists import Scorer
from nearkin.kernels.numbering import positions
from nearkin.kernels.repeats import NO_MARKS, merge_repeats
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Popular
from nearkin.results.manifest import Manifest


class Carts:
    def __init__(self, manifest: Manifest, items: ItemIndex, neighbours: Lists) -> None:
        lengths = np.zeros(items.scored_count, np.int64)
        if len(neighbours.owners):
            lengths[positions(neighbours.owners, items.ids)] = np.diff(neighbours.offsets)
        columns = Rows(offsets_of(lengths), neighbours.columns["neighbour"], neighbours.columns["similarity"])
        model = Model.of(manifest.stages["tune"].reported.get("model", manifest.settings))
        self._scorer = Scorer(model, columns, items.popular, Accumulator(items.scored_count))
        self._top, self._fills = manifest.settings["top"], manifest.settings["fallback"]
        self._adds_repeats = manifest.settings["repeats"] == "sum"
        self._accumulating = Lock()

    def lists(self, carts: Sequence[Sequence[int]], rules: Rules, fillers: Popular) -> Rows:
        """Each cart has its oldest item first, rates each 1, and is never offered what it holds."""
        offsets = offsets_of(np.array([len(cart) for cart in carts], np.int64))
        # Numbered among themselves, so that the cost doesn't grow with the catalogue.
        present, items = np.unique(np.array([item for cart in carts for item in cart], np.uint32), return_inverse=True)
        items, ratings, times = items.astype(np.uint32), np.ones(len(items)), np.arange(len(items))
        kept = merge_repeats(offsets, items, ratings, times, NO_MARKS, len(present), self._adds_repeats)
        vectors = Block(offsets=offsets, items=items[:kept], ratings=ratings[:kept], times=times[:kept])
        weights = for_scoring(vectors, self._scorer.model)
        weights = weights._replace(columns=present[weights.columns])
        with self._accumulating:
            lists = self._scorer.lists(weights, [weights], self._top, lambda: None, rules)
        if not weights.lengths.all():
            # A model that adds popularity scores even an empty cart, which would hide that nothing is known.
            lists = lists.where(lists.spread(weights.lengths > 0))
        if not self._fills and lists.lengths.all():
            return lists
        filled = rules.filled(lists, fillers, self._top, self._scorer.accumulator.width, weights)
        return filled if self._fills else filled.where((filled.values > 0) | filled.spread(lists.lengths == 0))
