"""Where short walks lead, from a user's items through other users to theirs."""

from typing import ClassVar

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.definition import RP3BETA, Model
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.liking import above_usual
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Reasons, Scores

WALKS = {"walks": Model(similarity=RP3BETA, weight="binary", alpha=0.75, beta=0.5)}
_SECOND_STARTS = 20


def hop(scores: Rows, neighbours: Rows, accumulator: Accumulator, starts: int = _SECOND_STARTS) -> Rows:
    """One more step of a walk: the neighbours of each row's best ``starts`` items, weighted by their scores."""
    return accumulator.multiply(accumulator.largest(scores, starts), neighbours)


class Walks(ItemSignal):
    """Scores candidates by random walks from the user's items."""

    name = "neighbours"
    phrases = ("what people with the same items chose", "chosen by people who had {}")
    matrices = WALKS

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        """Beside a model of walks, trends and repeats, it has nothing to add."""
        return not (traits.follows_days and traits.model_walks and traits.keep_owned)

    def scores(self, queries: Queries) -> dict[str, Scores]:
        near = self.accumulator.multiply(queries.items, self.neighbours["walks"])
        scores = {"walks": Scores(near, self.nominees(30))}
        if not self.traits.follows_days:
            scores["longer walks"] = Scores(hop(near, self.neighbours["walks"], self.accumulator), 10)
        if self.traits.question == "next":
            scores["recent walks"] = Scores(self.accumulator.multiply(queries.recent, self.neighbours["walks"]), 20)
        return scores

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        if self.traits.follows_days:
            return {}
        liked = above_usual(queries)
        near = self.accumulator.multiply(liked.where(liked.values != 0), self.neighbours["walks"])
        return {"near liked": self.accumulator.look_up(near, candidates)}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.naming(by_columns(queries.items, self.neighbours["walks"], listed).items)


class Overlaps(ItemSignal):
    """How many users a candidate shares with each of the user's items, as a cosine."""

    name = "overlaps"
    phrases = ("how often it goes with the user's items", "often had with {}")
    matrices: ClassVar = {"cosine": Model(similarity="cosine", weight="binary")}

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return not traits.follows_days

    def scores(self, queries: Queries) -> dict[str, Scores]:
        return {"cosine": Scores(self.accumulator.multiply(queries.items, self.neighbours["cosine"]), 10)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        matches = by_columns(queries.items, self.neighbours["cosine"], candidates)
        return {
            "closest": matches.largest,
            "leads": matches.sums,
            "leads share": matches.sums / candidates.spread(np.maximum(queries.items.lengths, 1)),
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.naming(by_columns(queries.items, self.neighbours["cosine"], listed).items)
