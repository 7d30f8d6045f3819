"""How popular an item is, lately and over longer times."""

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.preferences import DAY, decay
from nearkin.items.model.queries import Queries
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.sparse import Rows
from nearkin.ranking.popular import by_popularity
from nearkin.ranking.signal import Reasons, Scores

_HALF_LIVES = (1, 4, 16, 64)
_POPULAR = 300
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
            tables |= {
                f"{a} over {b} days": (shares[a] + 0.1) / (shares[b] + 0.1) for a, b in ((1, 4), (4, 16), (4, 64))
            }
            tables |= {
                "age": np.nan_to_num(now / DAY - first, neginf=-1),
                "idle": np.nan_to_num(now / DAY - last, posinf=-1),
            }
        return tables | {"leaders": leaders[: np.count_nonzero(lately)]}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        leaders = self.tables["leaders"][:_POPULAR]
        offsets = np.arange(queries.count + 1) * len(leaders)
        values = np.tile(1 / np.arange(1, len(leaders) + 1), queries.count)
        return {
            "leading": Scores(
                Rows(offsets, np.tile(leaders, queries.count), values), 10 if self.traits.now is None else 30
            )
        }

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        names = ["users"]
        if self.traits.now is not None:
            names += [
                *(f"{days} days" for days in _HALF_LIVES),
                "1 over 4 days",
                "4 over 16 days",
                "4 over 64 days",
                "age",
                "idle",
            ]
        items = candidates.columns.astype(np.intp)
        features = {name: self.tables[name][items] for name in names}
        usual = queries.items.with_values(
            np.log(np.maximum(self.tables["users"][queries.items.columns], 1))
        ).sums() / np.maximum(queries.items.lengths, 1)
        # Rounded, since where the two cancel only the logarithms' last bits are left, which depend on the processor.
        return features | {"over the user's usual": np.round(np.log1p(features["users"]) - candidates.spread(usual), 6)}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        popular = np.isin(listed.columns, self.tables["leaders"][: min(_POPULAR, self.traits.item_count // 10)])
        rising = self.traits.now is not None and self.tables["4 over 64 days"][listed.columns] >= _RISING
        return Reasons.plain(np.where(rising, 2, popular))
