"""Queries whose answers are known: histories up to a cut, each with the goal's items that came after it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array
from nearkin.evaluation.metrics import wanted_rows
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.model.returned import undone
from nearkin.kernels.sparse import Accumulator, Rows


@dataclass(frozen=True)
class Outcomes:
    """A query is the first ``lengths`` entries of the history of one of the ``users``."""

    histories: Histories
    users: Array
    lengths: Array
    wanted: Rows

    @classmethod
    def of(
        cls,
        kept: Histories,
        held: Histories,
        traits: Traits,
        most_steps: int | None = None,
        values: Array | None = None,
    ) -> Self:
        """From the same users' rows on both sides of a cut.

        For the question ``days`` a user gives one query. For ``next`` each held step gives one, up to its last
        ``most_steps``, and that query's history runs up to the step. Given ``values`` of the held rows, a wanted item
        has the sum of its own.
        """
        entries = held.by_item(held.times)
        owners, is_first = entries.spread(np.arange(held.height)), entries.ranks == 1
        if traits.question == "next":
            is_first |= np.diff(held.times, prepend=0) != 0
        starts, numbers = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        users = owners[starts]
        before = starts - held.offsets[users]
        is_wanted = traits.events.is_goal[held.events] & (held.ratings > 0) & ~undone(held, traits.events)
        values = None if values is None else values[is_wanted]
        wanted = wanted_rows(numbers[is_wanted], len(starts), held.items[is_wanted], values)
        known = kept.by_item(kept.events < EARLIER).sums()[users] + before
        asked = np.flatnonzero((wanted.lengths > 0) & (known > 0))
        if most_steps:
            asked = asked[np.searchsorted(users[asked], users[asked], "right") - np.arange(len(asked)) <= most_steps]
        return cls(kept.followed_by(held), users[asked], (kept.lengths[users] + before)[asked], wanted.take(asked))

    def take(self, rows: Array) -> Self:
        return type(self)(self.histories, self.users[rows], self.lengths[rows], self.wanted.take(rows))

    def queries(self, traits: Traits) -> Queries:
        return Queries(self.histories.take(self.users, self.lengths), traits)

    def answerable(self, traits: Traits, accumulator: Accumulator) -> Self:
        """Without the wanted items that a query's own history rules out, and the queries that then want nothing."""
        known = self.wanted._replace(columns=np.minimum(self.wanted.columns, accumulator.width - 1))
        is_banned = accumulator.look_up(Rows.of_ones(*self.queries(traits).banned[:2]), known) > 0
        wanted = self.wanted.where(~is_banned | (self.wanted.columns >= accumulator.width))
        return type(self)(self.histories, self.users, self.lengths, wanted).take(np.flatnonzero(wanted.lengths))
