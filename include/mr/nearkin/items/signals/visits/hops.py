"""Where a visit goes on from its latest items: one, two and three hops over items that are seen close together."""

from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.items.signals.visits.pairs import Steps
from nearkin.items.signals.walks import hop
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

_CLOSE = {distance: 1 / max(1, abs(distance)) for distance in range(-3, 4)}
_WITHIN_TEN = {distance: max(1, abs(distance)) ** -0.5 for distance in range(-10, 11)}
_STARTS = 40


class Hops(ItemSignal):
    name = "hops"
    phrases = ("where visits go from the latest items", "often seen around {}")
    reads_latest = True

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.question == "next"

    @classmethod
    def fit(cls, training: Training) -> Tables:
        steps, count = Steps(training.latest()), training.traits.item_count
        return {
            "next": steps.neighbours({1: 1.0}, steps.goals, count, damping=0),
            "close": steps.neighbours(_CLOSE, steps.items, count, damping=0.25),
            "within ten": steps.neighbours(_WITHIN_TEN, steps.items, count, damping=0.5),
        }

    def scores(self, queries: Queries) -> dict[str, Scores]:
        close, accumulator = self.tables["close"], self.accumulator
        one = accumulator.multiply(queries.recent, close)
        two = hop(one, close, accumulator, _STARTS)
        return {
            "next": Scores(accumulator.multiply(queries.last, self.tables["next"]), 10),
            "close to the last": Scores(accumulator.multiply(queries.last, close), 10),
            "within ten": Scores(accumulator.multiply(queries.recent, self.tables["within ten"]), 20),
            "one": Scores(one, 30),
            "two": Scores(two, 40),
            "three": Scores(hop(two, close, accumulator, _STARTS), 40),
        }

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        return Reasons.naming(by_columns(queries.recent, self.tables["close"], listed).items)
