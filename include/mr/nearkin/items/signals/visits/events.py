"""Each kind of event apart, and how often it leads to the goal: a cart says more of a purchase than a view does."""

from collections import defaultdict

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.preferences import DAY, decay
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.items.signals.visits.pairs import paired
from nearkin.items.signals.walks import WALKS, hop
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

MOST_EVENTS = 12
"""The heaviest count apart. Any more are left to the other signals."""
_PRIOR_USERS = 10
_HALF_LIFE = 14


def _by_kind(queries: Queries) -> dict[str, Rows]:
    """For each kind of event: a sum over each item's rows of that kind, in which later rows count more."""
    events = queries.traits.events
    codes = sorted(range(len(events.names) - len(events.returns)), key=lambda code: -events.weights[code])[:MOST_EVENTS]
    weights = 1 / (1.0 + queries.row_steps)
    return {events.names[code]: queries.summed(weights * (queries.rows.events == code)) for code in codes}


def _present(rows: Rows) -> Rows:
    return rows.where(rows.values > 0)


def _has_kinds(traits: Traits) -> bool:
    return len(traits.events.names) - len(traits.events.returns) > 1


class Events(ItemSignal):
    """What the user did with an item and with its like."""

    name = "events"
    phrases = ("what the user did with it and its like", "the user looked at it", "the user came close to buying it")
    matrices = WALKS

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return _has_kinds(traits)

    def scores(self, queries: Queries) -> dict[str, Scores]:
        scores = {}
        for name, rows in _by_kind(queries).items():
            is_offered = self.traits.keep_owned or name not in self.traits.events.goals
            scores[f"own {name}"] = Scores(rows := _present(rows), 40 * is_offered)
            scores[f"near {name}"] = Scores(self.accumulator.multiply(rows, self.neighbours["walks"]), 10)
        return scores

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        kinds = _by_kind(queries)
        features = {f"user's {name}": candidates.spread(_present(rows).lengths) for name, rows in kinds.items()}
        if self.traits.now is not None:
            days = (queries.times.spread(queries.moments) - queries.times.values) / DAY
            features["days since"] = self.accumulator.look_up(queries.times.with_values(1 / (days + 0.01)), candidates)
        return features

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        events, rows = self.traits.events, queries.rows
        weights = np.array(events.weights)
        lightest = weights[events.is_evidence].min(initial=np.inf)
        seen, carted = (
            self.accumulator.look_up(queries.summed(1.0 * (events.is_evidence & kinds)[rows.events]), listed) > 0
            for kinds in (True, weights > lightest)
        )
        return Reasons.plain(1 * seen + carted)


class Conversion(ItemSignal):
    """How often each kind of event ends in the goal, and which goals follow from a history's items."""

    name = "conversion"
    phrases = ("how often interest in it ends in a purchase", "bought by people who looked at {}")
    reads_latest = True

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return _has_kinds(traits) and bool(traits.events.is_evidence.any())

    @classmethod
    def fit(cls, training: Training) -> Tables:
        count, now, events = training.traits.item_count, training.traits.now, training.traits.events
        users, converted = (
            defaultdict[str, Array](lambda: np.zeros(count)),
            defaultdict[str, Array](lambda: np.zeros(count)),
        )
        lately = np.zeros(count)
        for queries in training.partitions():
            is_goal = queries.summed(1.0 * events.is_goal[queries.rows.events]).values > 0
            for name, rows in _by_kind(queries).items():
                np.add.at(users[name], rows.columns, 1.0 * (rows.values > 0))
                np.add.at(converted[name], rows.columns, 1.0 * ((rows.values > 0) & is_goal))
            _, items, times = queries.times.where(is_goal)
            np.add.at(lately, items, 1.0 if now is None else decay(times, now, _HALF_LIFE))
        tables = {f"{name} users": counts for name, counts in users.items()} | {"goals lately": lately}
        buyers = sum(users[name] for name in users if name in events.goals)
        for name in (name for name in users if name not in events.goals):
            usual = converted[name].sum() / max(1, users[name].sum())
            tables[f"{name} converted"] = (converted[name] + _PRIOR_USERS * usual) / (users[name] + _PRIOR_USERS)
            tables[f"goals a {name}"] = buyers / (users[name] + _PRIOR_USERS)
        latest = training.latest()
        seen = latest.items.with_values(latest.items.spread(1 / np.sqrt(latest.items.lengths.clip(1))))
        return tables | {"leads": paired(seen.transposed(count), latest.goals, damping=0.4)}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        leads, multiply = self.tables["leads"], self.accumulator.multiply
        from_all = multiply(queries.items, leads)
        scores = {
            "from all": Scores(from_all, 30),
            "from goals": Scores(multiply(queries.goals, leads), 10),
            "further": Scores(hop(from_all, leads, self.accumulator), 10),
        }
        return scores | (
            {} if self.traits.now is None else {"from recent": Scores(multiply(queries.recent, leads), 20)}
        )

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        return {name: values[candidates.columns] for name, values in self.tables.items() if name != "leads"}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.naming(by_columns(queries.items, self.tables["leads"], listed).items)
