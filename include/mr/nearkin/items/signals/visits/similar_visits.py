"""What was chosen in the past visits that are most like this one. Without times, a whole history is one visit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.signal import ItemSignal
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Reasons, Scores

_VISITS_AN_ITEM = 300
_ITEMS_A_QUERY = 100
_ITEMS_A_VISIT = 200
_NEAREST = 100


class _Index(NamedTuple):
    """Past visits, numbered from the latest."""

    chosen: Rows
    """A row a visit: its items with a goal's event."""
    visits: Rows
    """A row an item: the latest visits that hold it, the shorter and later the weightier."""
    rarity: Array
    accumulator: Accumulator


class SimilarVisits(ItemSignal):
    name = "similar visits"
    phrases = (
        "what those with a like history chose",
        "chosen in visits like this one",
        "chosen by the most similar users",
    )
    reads_latest = True

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.question == "next" or traits.now is None

    @cached_property
    def _index(self) -> _Index:
        """It is made when the model is opened, and not stored, so that an erased user's visits are in no file."""
        past = self.latest()
        seen = self.accumulator.largest(past.steps.with_values(1 / (1 + past.steps.values)), _ITEMS_A_VISIT)
        chosen = seen.where(self.accumulator.look_up(past.goals, seen) > 0)
        weights = np.exp2(-np.arange(past.count) / max(1, past.count)) / np.sqrt(seen.lengths.clip(1))
        visits = seen.with_values(seen.spread(weights.astype(np.float32))).transposed(self.traits.item_count)
        rarity = np.log(1 + past.count / visits.lengths.clip(1)).astype(np.float32)
        chosen = chosen.with_values(np.empty(0, np.float32))
        return _Index(chosen, visits.where(visits.ranks <= _VISITS_AN_ITEM), rarity, Accumulator(past.count + 1))

    def scores(self, queries: Queries) -> dict[str, Scores]:
        index, latest = self._index, self.accumulator.largest(queries.recent, _ITEMS_A_QUERY)
        latest = latest.with_values(latest.values * index.rarity[latest.columns])
        lengths = latest.with_values(latest.values**2).sums() ** 0.5
        alike = index.accumulator.multiply(latest.with_values(latest.values / latest.spread(lengths)), index.visits)
        nearest = index.accumulator.largest(alike, _NEAREST)
        return {
            "nearest": Scores(
                self.accumulator.multiply(nearest.with_values(nearest.values**2 * nearest.values), index.chosen), 50
            ),
            "near": Scores(self.accumulator.multiply(nearest, index.chosen), 20),
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.plain(np.full(len(listed.columns), 2 if self.traits.now is None else 1))
