"""How much a user has done, and how lately. It tells the trees how far to trust the other signals."""

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.preferences import DAY
from nearkin.items.model.queries import Queries
from nearkin.items.signals.signal import ItemSignal
from nearkin.kernels.sparse import Rows


class Activity(ItemSignal):
    """Features of the user alone, so the same for all of a query's candidates."""

    name = "activity"
    phrases = ("how active the user is",)

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        by_user = {"items": queries.items.lengths}
        if self.traits.now is not None:
            by_user["idle"] = (queries.moments - queries.times.extremes(np.maximum)) / DAY
            by_user["age"] = (queries.moments - queries.times.extremes(np.minimum)) / DAY
            by_user["steps"] = queries.steps.extremes(np.maximum)
        return {name: candidates.spread(values) for name, values in by_user.items()}
