"""What a user buys again, and in what rhythm."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Array, offsets_of, run_starts
from nearkin.items.model.preferences import DAY, steps_back
from nearkin.items.model.queries import Queries, Traits, faded
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

_HALF_LIVES = (7, 30, 120)
_VISIT_FACTORS = (0.7, 0.95)
_PRIOR_USERS = 3
# Of the usual gap: from here until long after it, an item is due.
_DUE = (0.7, 3)


class _Habits(NamedTuple):
    """When users had their items. Each array has a value for each entry of ``items``."""

    items: Rows
    days: Array
    """On how many days the user had the item."""
    gaps: Array
    """The mean number of days between those, or 0."""
    idle: Array
    """The days since the last of them, from 1."""
    more: dict[str, Array]
    """Further features, by name."""


_known: WeakKeyDictionary[Queries, _Habits] = WeakKeyDictionary()


def _habits(queries: Queries) -> _Habits:
    """Each query's habits, from its rows with a goal's event. Without times, each row counts as a day of its own."""
    if (habits := _known.get(queries)) is None:
        habits = _known[queries] = _find_habits(queries)
    return habits


def _find_habits(queries: Queries) -> _Habits:
    """From the rows with a goal's event. Without times, each row counts as a day of its own."""
    now, rows = queries.traits.now, queries.rows.by_item(queries.rows.times)
    rows = rows.where(queries.traits.events.is_goal[queries.rows.events])
    owners = rows.spread(np.arange(rows.height))
    ages = np.zeros(len(owners), np.int64) if now is None else (queries.moments[owners] - rows.values) // DAY
    visits = steps_back(rows.offsets, -ages)
    order = np.lexsort((rows.columns, owners))
    owners, items, ages, visits = owners[order], rows.columns[order], ages[order], visits[order]
    is_first = run_starts(owners) | run_starts(items)
    counted = is_first | run_starts(ages) | (now is None)
    pairs, firsts = is_first.cumsum() - 1, is_first.nonzero()[0]
    lasts = run_starts(pairs[::-1])[::-1].nonzero()[0]

    def total(values: Array | float) -> Array:
        return np.bincount(pairs, counted * values, len(firsts))

    days, more = total(1.0), {}
    if now is not None:
        more = {f"{half_life} days": total(np.exp2(-ages / half_life)) for half_life in _HALF_LIVES}
        more |= {f"visits by {factor}": total(faded(factor, visits)) for factor in _VISIT_FACTORS}
        more |= {
            "visits since": visits[lasts] + 1,
            "share of visits": days / (visits[firsts] + 1),
            "age": ages[firsts] + 1,
        }
    had = Rows(offsets_of(np.bincount(owners[firsts], minlength=rows.height)), items[firsts], days)
    return _Habits(had, days, (ages[firsts] - ages[lasts]) / np.maximum(days - 1, 1), ages[lasts] + 1.0, more)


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
        buyers, again, days, gaps = np.zeros((4, training.traits.item_count))
        for queries in training.partitions():
            habits = _habits(queries)
            for table, values in (
                (buyers, 1.0),
                (again, 1.0 * (habits.days > 1)),
                (days, habits.days - 1),
                (gaps, habits.gaps),
            ):
                np.add.at(table, habits.items.columns, values)
        buyers += _PRIOR_USERS
        return {"repeaters": again / buyers, "repeats": days / buyers, "gap": gaps / again.clip(1)}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        habits = _habits(queries)
        return {"habit": Scores(habits.items.with_values(habits.more.get("120 days", habits.days)), 60)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        habits = _habits(queries)
        own = {"days": habits.days}
        if self.traits.now is not None:
            usual = self.tables["gap"][habits.items.columns]
            own |= habits.more | {"idle": habits.idle, "gap": habits.gaps}
            own |= {
                "due": habits.idle * (habits.gaps > 0) / np.maximum(habits.gaps, 1),
                "due for others": habits.idle / np.maximum(usual, 1),
            }
        # Column 0 is for the candidates that the user hasn't had.
        table = np.zeros((len(own), len(habits.days) + 1))
        table[:, 1:] = list(own.values())
        places = self.accumulator.look_up(habits.items.with_values(np.arange(1.0, table.shape[1])), candidates)
        features = dict(zip(own, table.take(places.astype(np.int64), axis=1), strict=True))
        features["amount"] = self.accumulator.look_up(queries.ratings, candidates)
        features["user's repeats"] = candidates.spread(habits.items.sums() / np.maximum(habits.items.lengths, 1))
        return features | {
            f"item's {name}": self.tables[name][candidates.columns] for name in ("repeaters", "repeats", "gap")
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        habits = _habits(queries)
        due = (habits.idle >= _DUE[0] * habits.gaps) & (habits.idle <= _DUE[1] * habits.gaps)
        phrases = np.where(due, 3, np.where(habits.days > 2, 2, 1))
        return Reasons.plain(self.accumulator.look_up(habits.items.with_values(phrases), listed))
