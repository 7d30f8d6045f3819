"""Likeness by the catalogue: the cosine of items' values and words, the rarer the weightier.

It needs no sale, so it is what lets a new item be recommended.
"""

from functools import cached_property

import numpy as np

from nearkin.arrays import Array
from nearkin.items.describing.described import MOST_TOKENS, Described
from nearkin.items.describing.launches import LATEST_SHARE, launch_chances
from nearkin.items.model.preferences import decay
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_products
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Reasons, Scores

_ITEMS_A_TOKEN = 30
_LATEST_ITEMS = 10
_NEW_USERS = 2
"""An item with no more users than this is new."""
_HALF_LIFE = 16
_TRIAL_ODDS, _MOST_TRIAL_ODDS = 3.0, 2.0
"""The factor on an unsold item's bonus, and its limit, which is about what a list's last places score."""
_MOST_ON_TRIAL = 100
_DOUBT = 2
"""A token is taken to have as many more items, which the user doesn't have."""


def _token_sums(described: Described, values: Array) -> Array:
    """Given a value for each item: the sum over each token's items."""
    totals = np.zeros(described.width)
    for first, part in described.parts():
        np.add.at(totals, part.columns, part.spread(values[first : first + part.height]))
    return totals


def _among_its_like(described: Described, values: Array, sizes: Array) -> Array:
    """For each item: the weighted mean, over its tokens, of their items' sum of ``values`` over the token's size."""
    usual = _token_sums(described, values) / sizes
    means = [part.with_values(part.values**2 * usual[part.columns]).sums() for _, part in described.parts()]
    return np.concatenate(means)


class Likeness(ItemSignal):
    """How alike the catalogue describes a candidate and the user's items."""

    name = "catalogue"
    phrases = ("how the catalogue describes it", "described like {}")

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return bool(traits.described_by)

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Each item's tokens, each token's best-known, new and unsold items, and how well items like each one sell."""
        described, now = training.described(), training.traits.now
        users, lately = np.zeros((2, described.rows.height))
        first_sales = np.full(len(users), np.inf)
        for queries in training.partitions():
            _, items, times = queries.times
            np.add.at(users, items, 1.0)
            np.add.at(lately, items, 1.0 if now is None else decay(times, now, _HALF_LIFE))
            np.minimum.at(first_sales, queries.rows.items, queries.rows.times.astype(np.float64))
        sizes = _token_sums(described, users > 0) + _DOUBT
        demand = _among_its_like(described, lately * np.count_nonzero(users) / (lately.sum() or 1), sizes)
        promise = demand * (users == 0) * (LATEST_SHARE if now is None else launch_chances(first_sales, now))
        return {
            "described": described.rows,
            "known": described.holders(np.log(2 + users), _ITEMS_A_TOKEN),
            "new": described.holders(users <= _NEW_USERS, _ITEMS_A_TOKEN),
            "unsold": described.holders(promise, _ITEMS_A_TOKEN),
            "sizes": sizes,
            "appeal": _among_its_like(described, np.log1p(users), _token_sums(described, users >= 0).clip(1)),
        }

    @cached_property
    def _by_token(self) -> Accumulator:
        return Accumulator(self.tables["known"].height)

    def _profiles(self, had: Rows) -> Rows:
        """For each query, the weighted sum of its items' tokens, scaled to length 1."""
        profiles = self._by_token.multiply(had, self.tables["described"])
        return profiles.with_values(
            profiles.values / profiles.spread(profiles.with_values(profiles.values**2).sums() ** 0.5)
        )

    def _kinds(self, queries: Queries) -> Rows:
        """For each query and token: the share of the token's sold items that the history has."""
        described = self.tables["described"]
        had = self._by_token.multiply(queries.items, described.with_values(described.values[:0]))
        return had.with_values(np.minimum(1, had.values / self.tables["sizes"][had.columns]))

    def _matched(self, tokens: Rows, candidates: Rows) -> Array:
        """The dot product of each query's ``tokens`` with each of its candidates'."""
        own = Rows.of_ones(np.arange(tokens.height + 1), np.arange(tokens.height))
        return by_products(own, tokens, self.tables["described"], candidates, self._by_token.width).sums

    def _latest(self, queries: Queries) -> Rows:
        return self.accumulator.largest(queries.recent, _LATEST_ITEMS)

    def scores(self, queries: Queries) -> dict[str, Scores]:
        profiles = self._by_token.largest(self._profiles(queries.recent), MOST_TOKENS // 2)
        known, new = (self.accumulator.multiply(profiles, self.tables[name]) for name in ("known", "new"))
        found = {"alike": Scores(known, 20), "new and alike": Scores(new, 10)}
        if len(self.tables["unsold"].columns):
            found["trial"] = Scores(self._trials(queries), 3, is_feature=False, is_bonus=True)
        return found

    def _trials(self, queries: Queries) -> Rows:
        """The bonuses of unsold items. One that is never shown never proves itself, so it is tried on its kind's fans.

        They fall with their rank, so that a list seldom tries more than one.
        """
        kinds = self._by_token.largest(self._kinds(queries), 4 * MOST_TOKENS)
        promising = self.accumulator.multiply(kinds, self.tables["unsold"])
        best = self.accumulator.largest(promising, _MOST_ON_TRIAL, without=queries.items)
        return best.with_values(np.minimum(_TRIAL_ODDS * best.values, _MOST_TRIAL_ODDS) / best.ranks)

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        described, width = self.tables["described"], self._by_token.width
        pasts = {"all": queries.items} | (
            {} if self.traits.now is None else {"recent": queries.recent, "last": queries.last}
        )
        features = {name: self._matched(self._profiles(past), candidates) for name, past in pasts.items()}
        return features | {
            "closest": by_products(self._latest(queries), described, described, candidates, width).largest,
            "had of its kind": self._matched(self._kinds(queries), candidates),
            "appeal": self.tables["appeal"][candidates.columns],
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        described = self.tables["described"]
        return Reasons.naming(
            by_products(self._latest(queries), described, described, listed, self._by_token.width).items
        )
