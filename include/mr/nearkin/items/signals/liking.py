"""How well an item is rated, and how well a user rated the items near it."""

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.items.signals.signal import Everyone, Reasons, Signal, Users
from nearkin.items.signals.walks import WALKS
from nearkin.kernels.sparse import Rows

_PRIOR_RATINGS = 5


def _above_usual(users: Users) -> Rows:
    ratings = users.ratings.with_values(np.arcsinh(users.ratings.values, dtype=np.float64))
    return ratings.with_values(ratings.values - ratings.spread(ratings.sums() / ratings.lengths.clip(1)))


class Liking(Signal):
    name = "ratings"
    phrases = ("how much people liked it, and items like it", "a favourite of those who had it")
    matrices = WALKS

    @classmethod
    def summarise(cls, everyone: Everyone) -> Block:
        sums, counts = np.zeros(everyone.about.item_count), np.full(everyone.about.item_count, float(_PRIOR_RATINGS))
        for ratings in map(_above_usual, everyone.partitions()):
            np.add.at(sums, ratings.columns, ratings.values)
            np.add.at(counts, ratings.columns, 1.0)
        return Block(liked=sums / counts)

    def features(self, users: Users, candidates: Rows) -> dict[str, Array]:
        if not self.tables["liked"].any():
            return dict.fromkeys(("liked", "near liked"), np.zeros(len(candidates.columns)))
        near = self.accumulator.multiply(_above_usual(users), self.columns["walks"])
        return {
            "liked": self.tables["liked"][candidates.columns],
            "near liked": self.accumulator.look_up(near, candidates),
        }

    def reasons(self, users: Users, listed: Rows) -> Reasons:
        return Reasons.plain(self.tables["liked"][listed.columns] > 0)
