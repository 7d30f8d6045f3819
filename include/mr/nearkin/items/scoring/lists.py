"""Users' lists under any model and filters, from arrays alone: stage, server, ``auto`` and ``explain`` share it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.definition import Model
from nearkin.items.rules.rules import NO_RULES, Rules
from nearkin.kernels.compile import kernel
from nearkin.kernels.sparse import Accumulator, Rows, chunks, visits
from nearkin.ranking.popular import Banned, Popular, banned_in

BOOSTED = 200
"""How many of the most popular items ``popularity`` adds to."""


class Parts(NamedTuple):
    """A score is its sum over its divisor, plus its boost."""

    sums: Rows
    divisors: Array | float
    boosts: Rows | None


@dataclass(frozen=True)
class Scorer:
    """Scores items for users under one model: their ratings times the items' columns of similarities."""

    model: Model
    columns: Rows
    """A row an item."""
    popular: Popular
    accumulator: Accumulator
    item_at: Array | None = None
    """The items that the columns' numbers stand for, where those are places."""
    place_of: Array | None = None

    def places_of(self, items: Array) -> Array:
        """The numbers by which ``columns`` knows these items."""
        return items if self.place_of is None else self.place_of[items]

    def costs(self, ratings: Rows) -> Array:
        """How many terms each user's scores sum."""
        return visits(ratings, self.columns) + (BOOSTED if self.model.popularity else 0)

    def scores(self, ratings: Rows) -> Rows:
        """A row for each user, with the score of every item that the user's ratings reach.

        The ratings come in item order, which is then the order of every sum.
        """
        sums, divisors, boosts = self.parts(ratings)
        scores = self._divided(sums, divisors)
        return scores if boosts is None else self.accumulator.plus(scores, boosts)

    def _divided(self, sums: Rows, divisors: Array | float) -> Rows:
        return sums.with_values(sums.values / divisors) if self.model.scoring == "average" else sums

    def parts(self, ratings: Rows) -> Parts:
        """The scores before they are put together, which is what an explanation needs."""
        sums, divisors, boosts = self.accumulator.multiply(ratings, self.columns), 1.0, None
        if self.model.scoring == "average":
            divisors = _divisors(*ratings[:2], *self.columns, *sums[:2], self.accumulator.width)  # type: ignore[assignment]
        if self.item_at is not None:
            sums = Rows(sums.offsets, self.item_at.take(sums.columns), sums.values)
        if self.model.popularity:
            best, scales = self.accumulator.largest(self._divided(sums, divisors), 1), np.ones(sums.height)
            scales[best.lengths > 0] = best.values
            boosts = self.popular.leading(np.full(sums.height, BOOSTED))
            boosts = boosts.with_values(boosts.spread(scales * self.model.popularity) * boosts.values)
        return Parts(sums, divisors, boosts)

    def lists(
        self,
        ratings: Rows,
        banned: Banned,
        top: int,
        heartbeat: Callable[[], None],
        rules: Rules = NO_RULES,
        had: Banned = (),
    ) -> Rows:
        """Each user's ``top`` items under the rules. ``had`` is what counts as a repurchase."""
        parts = [Rows.empty(0)]
        for first, last in chunks(self.costs(ratings), self.accumulator.width):
            heartbeat()
            scores = self.scores(ratings.part(first, last))
            kept_out, owned = banned_in(banned, first, last), banned_in(had, first, last)
            parts.append(rules.best(scores, top, self.accumulator, kept_out, owned))
        return parts[1] if len(parts) == 2 else Rows.stack(parts)


@kernel
def _divisors(
    offsets: Array,
    items: Array,
    column_offsets: Array,
    neighbours: Array,
    similarities: Array,
    scored_offsets: Array,
    scored: Array,
    width: int,
) -> Array:
    """For each scored item: the sum of its contributors' magnitudes, or infinity if it has only one or that is 0."""
    totals, counts, divisors = np.zeros(width), np.zeros(width, np.uint32), np.empty(len(scored))
    for user in range(len(offsets) - 1):
        for item in items[offsets[user] : offsets[user + 1]]:
            for entry in range(column_offsets[item], column_offsets[np.int64(item) + 1]):
                totals[neighbours[entry]] += abs(similarities[entry])
                counts[neighbours[entry]] += 1
        for entry in range(scored_offsets[user], scored_offsets[user + 1]):
            place = scored[entry]
            divisors[entry] = totals[place] if counts[place] > 1 and totals[place] > 0 else np.inf
            totals[place], counts[place] = 0.0, 0
    return divisors
