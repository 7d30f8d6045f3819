"""The scores of the run's own model, as given or as tuned."""

import numpy as np

from nearkin.items.model.definition import Model
from nearkin.items.model.preferences import scoring_weights
from nearkin.items.model.queries import Queries
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores


def model_weights(queries: Queries, model: Model) -> Rows:
    """What each item of a history counts for under the model."""
    return queries.ratings.with_values(scoring_weights(queries.ratings.values, lambda: queries.steps.values, model))


class Tuned(ItemSignal):
    """The score that the lists would have without a ranker. Its reason names the item that added most."""

    name = "model"
    phrases = ("how it goes with the user's items", "goes with {}")

    def _weights(self, queries: Queries) -> Rows:
        return model_weights(queries, self.scorer.model)

    def scores(self, queries: Queries) -> dict[str, Scores]:
        return {"score": Scores(self.scorer.scores(self._weights(queries)), self.nominees(60))}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        places = listed._replace(columns=self.scorer.places_of(listed.columns))
        causes = by_columns(self._weights(queries), self.scorer.columns, places).items
        return Reasons.naming(np.where(causes == listed.columns, ABSENT, causes))
