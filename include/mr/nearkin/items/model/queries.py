"""Queries: a batch of histories, in the forms that signals read. They needn't be among the rows that were fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.ingest.events.kinds import EventKinds
from nearkin.items.model.histories import EARLIER, EXCLUDED, Histories
from nearkin.items.model.preferences import steps_after
from nearkin.items.model.returned import without_returned
from nearkin.kernels.compile import kernel_writing
from nearkin.kernels.grouping import order_within
from nearkin.kernels.repeats import NO_MARKS, merge_repeats
from nearkin.kernels.sparse import Rows, beside

Question = Literal["days", "next"]
"""What is predicted: what a user does in the coming days, or at their very next step."""


def faded(factor: float, steps: Array) -> Array:
    """``factor`` to the power of each step. Products are the same on every processor, as numpy's powers aren't."""
    powers: Array = np.append(1.0, np.cumprod(np.full(int(steps.max(initial=0)), factor)))[steps.astype(np.int64)]
    return powers


_RECENCY = np.append(faded(0.7, np.arange(10)), 0)


@dataclass(frozen=True)
class Traits:
    """What a model's input is like, and what is asked of it."""

    item_count: int
    now: int | None
    """The instant at which the input ends, in nanoseconds since 1970. None if it has no times."""
    question: Question
    keep_owned: bool
    adds_repeats: bool
    events: EventKinds
    described_by: tuple[str, ...]
    """The catalogue's columns that are evidence."""
    model_walks: bool = False
    """Whether the run's own model holds ``rp3beta``."""

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        """From its fields as JSON."""
        return replace(cls(**saved), events=EventKinds.of(saved["events"]), described_by=tuple(saved["described_by"]))

    @property
    def follows_days(self) -> bool:
        """Whether it has times, and asks for the coming days. Then trends and order say so much that fewer signals
        and fewer candidates do as well."""
        return self.now is not None and self.question == "days"

    @property
    def offers_own(self) -> bool:
        """Whether an item of a history may be offered: because owned items are kept, or it was only viewed."""
        return self.keep_owned or bool(self.events.is_evidence.any())


class Queries:
    """Each ``Rows`` here has a row a query, and items as its columns. A history may be empty.

    A *step* is all of a history's rows with one time. Without times, a history is one step.
    """

    def __init__(self, histories: Histories, traits: Traits) -> None:
        self.traits = traits
        self.histories = histories
        self.count = histories.height
        is_evidence = histories.events < EARLIER
        self.rows = histories if is_evidence.all() else histories.where(is_evidence)
        """Every row that is evidence, repeats too, the oldest first."""
        if traits.events.returns:
            self.rows = without_returned(self.rows, traits.events)
        self._rejected = Rows.empty(self.count)
        self._merge()
        if traits.events.has_rejections:
            is_liked = self.ratings.values > 0
            self._rejected = self.ratings.where(~is_liked)
            self.rows = self.rows.where(is_liked[self.entry_of_row])
            self._merge()

    def _merge(self) -> None:
        rows = self.rows
        events = self.traits.events
        order = order_within(rows.offsets, rows.items)
        entries, entry_of_row, self._last_rows = _numbered(rows.offsets, rows.items, order)
        self.entry_of_row = entry_of_row
        """For each of ``rows``: its item's entry in ``items``."""
        offsets = rows.offsets.copy()
        ratings = rows.ratings[order].astype(np.float64)
        marks = events.marks[rows.events[order]] if len(events.names) > 1 else NO_MARKS
        times = rows.times[order]
        kept = merge_repeats(offsets, entries, ratings, times, marks, len(order), self.traits.adds_repeats)
        self.ratings = Rows(offsets, rows.items[self._last_rows], ratings[:kept])
        """Each item once, in item order, with its rating after repeats are settled."""
        self.rating_times = times[:kept]
        """For each of ``ratings``: the time of the row that gave it, as in a user's vector."""
        self._is_owned = marks[:kept] & 1 > 0 if len(marks) else np.ones(kept, np.bool_)

    @cached_property
    def row_steps(self) -> Array:
        """For each of ``rows``: how many steps the history has after it."""
        return steps_after(self.rows.offsets, self.rows.times)

    @cached_property
    def items(self) -> Rows:
        """A 1 for each item of the history, whatever its event."""
        return Rows.of_ones(*self.ratings[:2])

    @cached_property
    def times(self) -> Rows:
        """For each of ``items``: the time of its latest row."""
        return self.ratings.with_values(self.rows.times[self._last_rows])

    @cached_property
    def steps(self) -> Rows:
        """For each of ``items``: how many steps the history has after its latest row."""
        return self.ratings.with_values(self.row_steps[self._last_rows])

    def summed(self, by_row: Array) -> Rows:
        """Given a value for each of ``rows``: for each of ``items``, the sum over its rows."""
        return self.ratings.with_values(np.bincount(self.entry_of_row, by_row, len(self._last_rows)))

    @cached_property
    def recency(self) -> Array:
        """For each of ``items``: 1 in the last step, 0.7 times as much with each step back, and 0 from the tenth."""
        weights: Array = _RECENCY.take(self.steps.values.astype(np.intp), mode="clip")
        return weights

    @cached_property
    def recent(self) -> Rows:
        """The items of the last ten steps, with their ``recency``."""
        return self.steps.with_values(self.recency).where(self.recency > 0)

    @cached_property
    def last(self) -> Rows:
        """A 1 for each item of the last step."""
        return self.items.where(self.steps.values == 0)

    @cached_property
    def goals(self) -> Rows:
        """A 1 for each item that has a goal's event."""
        return self.items.where(self._is_owned)

    @cached_property
    def moments(self) -> Array:
        """When each query is asked: at the end of the model's input, or at its own last row if that is later."""
        moments: Array = np.maximum(self.times.extremes(np.maximum), self.traits.now or 0)
        return moments

    @cached_property
    def had(self) -> Rows:
        """What each user has, from before the window too. A column may repeat."""
        return beside([self.goals, self._rejected, self._marked(EARLIER)])

    @cached_property
    def banned(self) -> Rows:
        """What each history itself rules out. A column may repeat."""
        disliked = self.ratings.where(self.ratings.values <= 0)
        return beside([self._rejected if self.traits.keep_owned else self.had, disliked])

    @cached_property
    def excluded(self) -> Rows:
        """What a filter keeps from each user."""
        return self._marked(EXCLUDED)

    def _marked(self, event: int) -> Rows:
        if self.rows is self.histories:
            return Rows.empty(self.count)
        kept = self.histories.events == event
        return Rows.of_ones(offsets_of(kept)[self.histories.offsets], self.histories.items[kept])


@kernel_writing()
def _numbered(offsets: Array, items: Array, order: Array) -> tuple[Array, Array, Array]:
    """Numbers each history's distinct items, given the ``order`` of its rows by item.

    Returns each row's number, in that order and in the rows' own, and each number's last row.
    """
    in_order, by_row, last_rows = np.empty(len(order), np.uint32), np.empty_like(order), np.empty_like(order)
    number = -1
    for history in range(len(offsets) - 1):
        item = -1
        for place in range(offsets[history], offsets[history + 1]):
            row = order[place]
            number += items[row] != item
            in_order[place], by_row[row], last_rows[number], item = number, number, row, items[row]
    return in_order, by_row, last_rows[: number + 1]
