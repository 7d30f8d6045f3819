"""How well an item is rated."""

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.queries import Queries
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons

_PRIOR_RATINGS = 5


def above_usual(queries: Queries) -> Rows:
    """How far each rating lies above its user's mean, on a scale that tames huge ones."""
    ratings = queries.ratings.with_values(np.arcsinh(queries.ratings.values, dtype=np.float64))
    return ratings.with_values(ratings.values - ratings.spread(ratings.sums() / np.maximum(ratings.lengths, 1)))


class Liking(ItemSignal):
    """How far above their usual people rated the candidate."""

    name = "ratings"
    phrases = ("how much people liked it", "a favourite of those who had it")

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Each item's mean rating above its users' usual, shrunk toward 0."""
        sums, counts = np.zeros(training.traits.item_count), np.full(training.traits.item_count, float(_PRIOR_RATINGS))
        for ratings in map(above_usual, training.partitions()):
            np.add.at(sums, ratings.columns, ratings.values)
            np.add.at(counts, ratings.columns, 1.0)
        return {"liked": (sums / counts).astype(np.float32)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        return {"liked": self.tables["liked"].take(candidates.columns)}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.plain(self.tables["liked"][listed.columns] > 0)
