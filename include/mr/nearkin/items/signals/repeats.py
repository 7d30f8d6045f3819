"""What a user buys again, and in what rhythm."""

from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.preferences import DAY
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.signal import ItemSignal, Tables, Training, looked_up, side_by_side
from nearkin.kernels.compile import kernel_writing
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

_HABITS = "days", "gap", "idle", "due", "7 days", "visits by 0.7", "visits by 0.95", "share of visits", "120 days"
_DAYS, _GAP, _IDLE, _DUE, _WEEK, _LAST_VISITS, _VISITS, _SHARE, _SEASON = range(len(_HABITS))
"""The columns of a habit:

- on how many days the user had the item, the mean gap between those or 0, the days since the last from 1, and those
  over the gap;
- the sum over those days, when it halves in a week, falls by 0.7 or by 0.95 with each later visit, or halves in 120
  days; and their share of the user's visits since the first.
"""
_OF_ITEMS = "item's repeaters", "item's repeats", "item's gap"
_PRIOR_USERS = 3
# Of the usual gap: from here until long after it, an item is due.
_DUE_FROM, _DUE_UNTIL = 0.7, 3

_known: WeakKeyDictionary[Queries, Array] = WeakKeyDictionary()


def _habits(queries: Queries) -> Array:
    """A row of zeros, and then a habit for each entry of the queries' ``items``, from the rows with a goal's event."""
    if (habits := _known.get(queries)) is None:
        rows, traits = queries.rows, queries.traits
        habits = _known[queries] = np.zeros((len(queries.items.columns) + 1, len(_HABITS)), np.float32)
        is_goal, is_timed = traits.events.is_goal[rows.events], traits.now is not None
        _find_habits(rows.offsets, queries.entry_of_row, rows.times, is_goal, queries.moments, is_timed, habits[1:])
    return habits


@kernel_writing("habits")
def _find_habits(
    offsets: Array, entries: Array, times: Array, is_goal: Array, moments: Array, is_timed: bool, habits: Array
) -> None:
    """Goes back through each history. A *visit* is a day with such a row. Without times, each row counts as a day."""
    oldest = np.full(len(habits), -1)
    for query in range(len(moments)):
        visits, visit_age, fast, slow, week, season = 0, -1, 1 / 0.7, 1 / 0.95, 0.0, 0.0
        for row in range(offsets[query + 1] - 1, offsets[query] - 1, -1):
            entry, age = entries[row], (moments[query] - times[row]) // DAY
            if not is_goal[row] or (is_timed and age == oldest[entry]):
                continue
            if age != visit_age:
                visits, visit_age, fast, slow = visits + 1, age, fast * 0.7, slow * 0.95
                week, season = np.exp2(-age / 7), np.exp2(-age / 120)
            oldest[entry] = age
            habits[entry, _DAYS] += 1
            days = habits[entry, _DAYS]
            if days == 1:
                habits[entry, _IDLE] = age + 1
            else:
                habits[entry, _GAP] = (age + 1 - habits[entry, _IDLE]) / (days - 1)
                habits[entry, _DUE] = habits[entry, _IDLE] / max(habits[entry, _GAP], 1)
            habits[entry, _WEEK] += week
            habits[entry, _SEASON] += season
            habits[entry, _LAST_VISITS] += fast
            habits[entry, _VISITS] += slow
            habits[entry, _SHARE] = days / visits


class Repeats(ItemSignal):
    """How often and how lately the user had the candidate, and whether it is due again."""

    name = "repeats"
    phrases = ("whether the user has bought it", "bought before", "bought often", "due again")

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.keep_owned

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """For each item: the share of its buyers who came back, their repeats a buyer, and their mean gap in days."""
        buyers, again, repeats, gaps = totals = np.zeros((4, training.traits.item_count))
        for queries in training.partitions():
            days, gap = _habits(queries)[1:, [_DAYS, _GAP]].T
            for total, values in zip(totals, (days > 0, days > 1, (days - 1).clip(0), gap), strict=True):
                np.add.at(total, queries.items.columns, values.astype(np.float64))
        buyers += _PRIOR_USERS
        return {"items": side_by_side([again / buyers, repeats / buyers, gaps / again.clip(1)])}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        return {"habit": Scores(queries.items.with_values(_habits(queries)[1:, _SEASON]), 60)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        features = looked_up(self.tables["items"], _OF_ITEMS, candidates.columns)
        days = queries.items.with_values(_habits(queries)[1:, _DAYS])
        features["user's repeats"] = candidates.spread(days.sums() / np.maximum(queries.goals.lengths, 1))
        if self.traits.now is not None:
            features |= self._of(queries, candidates)
            # The source's own score.
            del features["120 days"]
            features["due for others"] = features["idle"] / np.maximum(features["item's gap"], 1)
        return features

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        habits = self._of(queries, listed)
        is_due = (habits["due"] >= _DUE_FROM) & (habits["due"] <= _DUE_UNTIL) & (habits["gap"] > 0)
        return Reasons.plain(np.where(is_due, 3, 1 * (habits["days"] > 0) + (habits["days"] > 2)))

    def _of(self, queries: Queries, items: Rows) -> dict[str, Array]:
        habits = _habits(queries)
        places = self.accumulator.look_up(queries.items.with_values(np.arange(1.0, len(habits))), items)
        return looked_up(habits, _HABITS, places.astype(np.intp))
