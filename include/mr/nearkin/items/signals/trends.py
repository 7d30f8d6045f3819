"""How popular an item is, lately and over longer times."""

from functools import cached_property

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.preferences import DAY, decay
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.signal import ItemSignal, Tables, Training, looked_up, side_by_side
from nearkin.kernels.sparse import Rows
from nearkin.ranking.popular import by_popularity
from nearkin.ranking.signal import Reasons, Scores

_HALF_LIVES = (1, 4, 16, 64)
_RATIOS = (1, 4), (4, 16), (4, 64)
_OVER_TIME = *(f"{days} days" for days in _HALF_LIVES), *(f"{a} over {b} days" for a, b in _RATIOS), "age", "idle"
_POPULAR = 300
_FALLING = 1 / np.arange(1, _POPULAR + 1)
# A week's share of the users is this many times that of the last months.
_RISING = 1.5


class Trends(ItemSignal):
    """How many users a candidate has, and whether that is rising. It nominates the items popular lately."""

    name = "popularity"
    phrases = ("how popular it is", "popular", "rising this week")

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Each item's count of users and, with times, its decayed counts, their ratios, its age and its idle days."""
        now, count = training.traits.now, training.traits.item_count
        tables = {
            name: np.zeros(count) for name in ("users", *(f"{days} days" for days in _HALF_LIVES if now is not None))
        }
        first, last = np.full(count, np.inf), np.full(count, -np.inf)
        for queries in training.partitions():
            _, items, times = queries.times
            np.add.at(tables["users"], items, 1.0)
            if now is not None:
                for days in _HALF_LIVES:
                    np.add.at(tables[f"{days} days"], items, decay(times, now, days))
                np.minimum.at(first, items, times / DAY)
                np.maximum.at(last, items, times / DAY)
        lately = tables["users" if now is None else "4 days"]
        leaders = by_popularity(lately)
        if now is not None:
            sold = np.count_nonzero(tables["users"])
            shares = {days: tables[f"{days} days"] * sold / (tables[f"{days} days"].sum() or 1) for days in _HALF_LIVES}
            tables |= {f"{days} days": share for days, share in shares.items()}
            tables |= {f"{a} over {b} days": (shares[a] + 0.1) / (shares[b] + 0.1) for a, b in _RATIOS}
            tables |= {
                "age": np.nan_to_num(now / DAY - first, neginf=-1),
                "idle": np.nan_to_num(now / DAY - last, posinf=-1),
            }
        names = _names(training.traits)
        tables["size"] = np.log(np.maximum(tables["users"], 1))
        return {
            "items": side_by_side(tables[name] for name in names),
            "leaders": leaders[: np.count_nonzero(lately)][:_POPULAR],
        }

    def scores(self, queries: Queries) -> dict[str, Scores]:
        leaders = self.tables["leaders"]
        columns, values = (one[None].repeat(queries.count, 0).ravel() for one in (leaders, _FALLING[: len(leaders)]))
        rows = Rows(np.arange(queries.count + 1) * len(leaders), columns, values)
        return {"leading": Scores(rows, 10 if self.traits.now is None else self.nominees(30))}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        features, had = self._of(candidates), queries.items
        sizes = self.tables["items"][:: len(features)][had.columns]
        usual = had.with_values(sizes).sums() / np.maximum(had.lengths, 1)
        return features | {"over the user's usual": features["size"] - candidates.spread(usual)}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        popular = self._is_popular.take(listed.columns)
        rising = self.traits.now is not None and self._of(listed)["4 over 64 days"] >= _RISING
        return Reasons.plain(np.where(rising, 2, popular))

    @cached_property
    def _is_popular(self) -> Array:
        count = self.traits.item_count
        return np.bincount(self.tables["leaders"][: count // 10], minlength=count).astype(np.bool_)

    def _of(self, items: Rows) -> dict[str, Array]:
        return looked_up(self.tables["items"], _names(self.traits), items.columns)


def _names(traits: Traits) -> tuple[str, ...]:
    """Of the table's columns. The first is the logarithm of the count of users."""
    return ("size",) if traits.now is None else ("size", *_OVER_TIME)
