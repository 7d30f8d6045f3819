"""Which rows are held out to be predicted: the newest or, with no times, some of each user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.items.model.grouping import ratings_of
from nearkin.items.model.queries import Question
from nearkin.kernels.chance import hash_ids, mixed
from nearkin.kernels.grouping import group_by
from nearkin.kernels.numbering import number

BY_TIME = "the last 10% of the rows by time"
BY_USER = "20% of each user's items, at random"
NEXT = "each user's last item"
LAST_STEPS = "each user's last steps"
LEAST_USERS = 20
"""Fewer can't tell one model from another."""
TIME_SHARE = 0.1
_USER_SHARE = 0.2
_LAST_STEPS = (3, 10)
_RETURNING_SHARE, _MANY_STEPS = 0.2, 10
_LEAST_USERS_AFTER_CUT, _LEAST_STEPPING = 200, 1000


@dataclass(frozen=True)
class LoadedRows:
    """Parsed rows in memory. Those from before the window have no ratings, times or values."""

    users: pa.Array
    items: pa.Array
    ratings: Array | None = None
    times: Array | None = None
    events: Array | None = None
    values: Array | None = None

    @classmethod
    def read(cls, parsed: Parsed, stored: StoredBlock) -> Self:
        block = stored.read()
        users, items = block.arrow("users").cast(parsed.user_type), block.arrow("items").cast(parsed.item_type)
        if stored.before_window:
            return cls(users, items, events=block.get("events")).as_earlier(parsed.events)
        times = times_of(stored, block) if is_timed(parsed) else None
        return cls(users, items, ratings_of(stored, block), times, block.get("events"), block.get("values"))

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> Self:
        users, items = (pa.concat_arrays([block.arrow(name) for block in blocks]) for name in ("users", "items"))
        names = ("ratings", "times", "events", "values")
        return cls(users, items, *(Block.concatenate(blocks, name)[0] if name in blocks[0] else None for name in names))

    @property
    def block(self) -> Block:
        return Block(**vars(self))

    def liked(self) -> Self:
        """Only the rows rated above 0, since nobody wants to be offered the others' items."""
        return self if self.ratings is None else self.where(self.ratings > 0)

    def as_earlier(self, events: EventKinds) -> Self:
        """As rows from before the window, which say only who has what, and who returned what."""
        rows = type(self)(self.users, self.items, events=self.events if events.returns else None)
        return rows if self.events is None else rows.where(~events.is_evidence[self.events])

    def is_goal(self, events: EventKinds) -> Array:
        """For each row: whether its event is one that lists are to predict."""
        return np.ones(len(self.users), np.bool_) if self.events is None else events.is_goal[self.events]

    def take(self, rows: Array) -> Self:
        places, numbers = to_arrow(rows), (self.ratings, self.times, self.events, self.values)
        return type(self)(
            self.users.take(places), self.items.take(places), *(None if one is None else one[rows] for one in numbers)
        )

    def where(self, kept: Array) -> Self:
        return self.take(np.flatnonzero(kept))


def sorted_by(numbers: Array, order: Array) -> Array:
    """These positions, in the order of their small ``numbers``. Those with equal numbers stay as they are."""
    return group_by(numbers[order], int(numbers.max(initial=0)) + 1, order, order[:0])[1]


def _stable_order(draws: Array) -> Array:
    """Draws are seldom equal, and a sort that needn't be stable is several times as fast."""
    order = np.argsort(draws)
    return order if np.diff(draws[order]).all() else np.argsort(draws, kind="stable")


def held_at_random(rows: LoadedRows, is_goal: Array, seed: int, *, repeats_apart: bool) -> Array:
    """Marks a fifth of each user's items with a goal's event, and at least one if the user has any other row.

    The rows must be all of their users'. An item's other events, such as its views, aren't held out with it. With
    ``repeats_apart`` it draws rows instead of items, so that an item can be both had and wanted again.
    """
    if is_goal.all():
        return _drawn(rows, np.zeros(len(is_goal), np.bool_), seed, repeats_apart)
    users, held = number(rows.users)[1], np.zeros(len(is_goal), np.bool_)
    if is_goal.any():
        has_evidence = (np.bincount(users, ~is_goal) > 0)[users]
        held[is_goal] = _drawn(rows.where(is_goal), has_evidence[is_goal], seed, repeats_apart)
    return held


def _drawn(rows: LoadedRows, can_spare_all: Array, seed: int, repeats_apart: bool) -> Array:
    users, items = number(rows.users)[1], number(rows.items)[1]
    order = sorted_by(users, sorted_by(items, np.arange(len(items))))
    draws = mixed(hash_ids(rows.users, seed) + mixed(hash_ids(rows.items, seed)))[order]
    users, items = users[order], items[order]
    starts = np.append(True, (users[1:] != users[:-1]) | (items[1:] != items[:-1]))
    if repeats_apart:
        occurrence = np.arange(len(order)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
        draws, starts = mixed(draws + occurrence.astype(np.uint64)), np.ones(len(order), np.bool_)
    owners = users[starts]
    counts = np.bincount(owners)
    wanted = np.where(
        counts + np.bincount(owners, can_spare_all[order][starts]) > 1, np.maximum(1, np.rint(counts * _USER_SHARE)), 0
    )
    drawn, held = np.empty(len(owners), np.bool_), np.empty(len(order), np.bool_)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    drawn[sorted_by(owners, _stable_order(draws[starts]))] = places < wanted[owners]
    held[order] = drawn[np.cumsum(starts) - 1]
    return held


def held_last(rows: LoadedRows, is_goal: Array, fold: int | None = None) -> tuple[Array, Array]:
    """Marks the rows to keep and those to hold out: each user's from its last step with a goal's event on.

    A user's first step is always kept. With a ``fold``, a tenth of those steps are held: from 3 to 10, but no more
    than a third. Each further fold holds the ones before. The rows must be all of their users'.
    """
    assert rows.times is not None
    ids, users = number(rows.users)
    first = np.full(len(ids), 2**63 - 1)
    np.minimum.at(first, users, rows.times)
    goals = np.flatnonzero(is_goal & (rows.times > first[users]))
    goals = goals[np.lexsort((rows.times[goals], users[goals]))]
    owners, times = users[goals].astype(np.int64), rows.times[goals]
    is_new = (np.diff(owners, prepend=-1) != 0) | (np.diff(times, prepend=0) != 0)
    steps, times = np.bincount(owners[is_new], minlength=len(ids)), np.append(times[is_new], 2**63 - 1)
    share = np.minimum(np.rint(steps * TIME_SHARE).astype(np.int64).clip(*_LAST_STEPS), steps // 3)
    size = 1 if fold is None else share.clip(1)

    def start_of_last(count: Array | int) -> Array:
        starts: Array = np.where(np.minimum(count, steps) > 0, np.cumsum(steps) - np.minimum(count, steps), -1)
        return times[starts][users]

    start, stop = start_of_last(size * ((fold or 0) + 1)), start_of_last(size * (fold or 0))
    return rows.times < start, (rows.times >= start) & (rows.times < stop)


class Turnout(NamedTuple):
    """How many users have a goal's event after a cut by time."""

    returning: int
    """Those who have rows before the cut too."""
    stepping: int
    """Those who have any row before that event."""
    steps: int
    """How many steps with such an event they all take after the cut."""

    @property
    def has_steps(self) -> bool:
        """Whether enough users take a second step. None does where each order has a customer of its own."""
        return self.stepping >= LEAST_USERS

    @property
    def is_of_visits(self) -> bool:
        """Whether the input is made of short visits, whose users never come back."""
        return self.returning < _RETURNING_SHARE * self.stepping

    def question(self, asked: str) -> Question:
        """What ``--predict`` comes to. ``auto`` takes ``next`` for visits, and for a few users with very many steps."""
        is_of_few = self.returning < min(2 * _LEAST_USERS_AFTER_CUT, self.steps / _MANY_STEPS)
        is_next = asked == "next" or (asked == "auto" and (self.is_of_visits or is_of_few))
        return "next" if is_next and self.has_steps else "days"

    def suits_learning(self, asked: str) -> bool:
        """Whether the cut leaves enough users to learn from."""
        if self.question(asked) == "days":
            return self.returning >= _LEAST_USERS_AFTER_CUT
        # A few long histories would give many steps, but of too few tastes.
        return self.stepping >= (_LEAST_USERS_AFTER_CUT if self.is_of_visits else _LEAST_STEPPING)

    def suits_tuning(self, asked: str) -> bool:
        """Whether the users who span the cut can stand for those that the lists are for."""
        return self.returning >= LEAST_USERS and self.question(asked) == "days"
