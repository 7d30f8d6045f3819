"""A visit's own items: people often go back to what they have just looked at."""

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.queries import Queries, Traits, faded
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

_STEP_FACTOR = 0.8
_PRIOR_USERS = 5


def _counts(queries: Queries) -> Rows:
    """How many rows each item of a history has."""
    return queries.summed(np.ones(len(queries.rows.items)))


class Visit(ItemSignal):
    name = "visit"
    phrases = ("whether it was in this visit", "seen earlier in this visit", "seen again and again in this visit")

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.question == "next" and traits.offers_own

    @classmethod
    def fit(cls, training: Training) -> Tables:
        users, returns = np.zeros((2, training.traits.item_count))
        for counts in map(_counts, training.partitions()):
            np.add.at(users, counts.columns, 1.0)
            np.add.at(returns, counts.columns, 1.0 * (counts.values > 1))
        return {"returns": (returns + _PRIOR_USERS * returns.sum() / users.sum()) / (users + _PRIOR_USERS)}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        return {"own": Scores(queries.summed(faded(_STEP_FACTOR, queries.row_steps)), 30)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        rows, returns = queries.rows, self.tables["returns"]
        waits = np.diff(rows.times, append=rows.times[-1:]) * (queries.row_steps > 0) / 1e9
        own = {
            "steps back": queries.steps.with_values(queries.steps.values + 1),
            "count": _counts(queries),
            "seconds spent": queries.summed(waits),
        }
        last = queries.last.with_values(returns[queries.last.columns])
        return {name: self.accumulator.look_up(values, candidates) for name, values in own.items()} | {
            "item's returns": returns[candidates.columns],
            "last item's returns": candidates.spread(last.extremes(np.maximum)),
            "rows an item": candidates.spread(rows.lengths / queries.items.lengths.clip(1)),
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.plain(np.minimum(self.accumulator.look_up(_counts(queries), listed), 2))
