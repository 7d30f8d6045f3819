"""What others had next, after a user's latest items."""

from typing import ClassVar

from nearkin.items.model.definition import Model
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal
from nearkin.items.signals.walks import hop
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores


class Sequence(ItemSignal):
    name = "sequence"
    phrases = ("what follows the user's latest items", "bought after {}")
    matrices: ClassVar = {"sequence": Model(similarity="sequence", weight="binary")}

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.now is not None

    def scores(self, queries: Queries) -> dict[str, Scores]:
        after = self.neighbours["sequence"]
        following = self.accumulator.multiply(queries.recent, after)
        starts = 10 if self.traits.follows_days else 20
        return {
            "after": Scores(following, self.nominees(40)),
            "after the last": Scores(self.accumulator.multiply(queries.last, after), 10),
            "later still": Scores(hop(following, after, self.accumulator, starts), self.nominees(20)),
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.naming(by_columns(queries.recent, self.neighbours["sequence"], listed).items)
