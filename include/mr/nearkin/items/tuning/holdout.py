"""Which rows are held out to be predicted: the newest or, with no times, some of each user's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.items.model.grouping import ratings_of
from nearkin.kernels.chance import hash_ids, mixed
from nearkin.kernels.grouping import group_by
from nearkin.kernels.numbering import number

BY_TIME = "the last 10% of the rows by time"
BY_USER = "20% of each user's items, at random"
NEXT = "each user's last item"
LEAST_USERS = 20
"""Fewer can't tell one model from another."""
_TIME_SHARE = 0.1
_USER_SHARE = 0.2
_DIGIT_BITS = 16


@dataclass(frozen=True)
class LoadedRows:
    users: pa.Array
    items: pa.Array
    ratings: Array | None = None
    times: Array | None = None
    events: Array | None = None

    @classmethod
    def read(cls, parsed: Parsed, stored: StoredBlock) -> Self:
        block = stored.read()
        users, items = block.arrow("users").cast(parsed.user_type), block.arrow("items").cast(parsed.item_type)
        if stored.before_window:
            return cls(users, items)
        times = times_of(stored, block) if is_timed(parsed) else None
        return cls(users, items, ratings_of(stored, block), times, block.get("events"))

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> Self:
        users, items = (pa.concat_arrays([block.arrow(name) for block in blocks]) for name in ("users", "items"))
        names = ("ratings", "times", "events")
        return cls(users, items, *(Block.concatenate(blocks, name)[0] if name in blocks[0] else None for name in names))

    @property
    def block(self) -> Block:
        return Block(**vars(self))

    def liked(self) -> Self:
        """Nobody wants to be offered what they rate 0 or below."""
        return self if self.ratings is None else self.where(self.ratings > 0)

    def take(self, rows: Array) -> Self:
        places, numbers = to_arrow(rows), (self.ratings, self.times, self.events)
        return type(self)(
            self.users.take(places), self.items.take(places), *(None if one is None else one[rows] for one in numbers)
        )

    def where(self, kept: Array) -> Self:
        return self.take(np.flatnonzero(kept))


def first_held_time(read: Callable[[], Iterable[Array]]) -> int | None:
    """The time from which rows are held out, or None if all have one time. Rows of one time stay together.

    It is found a digit at a time, in a few passes that hold only a histogram.
    """
    rank, prefix = None, 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        counts = np.zeros(1 << _DIGIT_BITS, np.int64)
        for times in read():
            keys = (times.view(np.uint64) ^ np.uint64(1 << 63)) >> np.uint64(shift)
            digits = keys[keys >> np.uint64(_DIGIT_BITS) == prefix].astype(np.uint16)
            counts += np.bincount(digits, minlength=len(counts))
        if rank is None:
            rank = int(counts.sum()) - max(1, round(int(counts.sum()) * _TIME_SHARE))
        digit = int(np.searchsorted(np.cumsum(counts), rank, side="right"))
        rank, prefix = rank - int(counts[:digit].sum()), prefix << _DIGIT_BITS | digit
    cut = prefix - (1 << 63)
    if any((times < cut).any() for times in read()):
        return cut
    return min((int(later.min()) for times in read() if len(later := times[times > cut])), default=None)


def sorted_by(numbers: Array, order: Array) -> Array:
    """These positions, in the order of their small ``numbers``. Those with equal numbers stay as they are."""
    return group_by(numbers[order], int(numbers.max(initial=0)) + 1, order, order[:0])[1]


def _stable_order(draws: Array) -> Array:
    """Draws are seldom equal, and a sort that needn't be stable is several times as fast."""
    order = np.argsort(draws)
    return order if np.diff(draws[order]).all() else np.argsort(draws, kind="stable")


def held_by_user(rows: LoadedRows, seed: int, *, repeats_apart: bool) -> Array:
    """Marks a fifth of each user's items, at least one if it has two. The rows must hold all of their users' rows.

    With ``repeats_apart`` it draws rows instead, so that an item can be both had and wanted again.
    """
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
    wanted = np.where(counts > 1, np.maximum(1, np.rint(counts * _USER_SHARE)), 0)
    drawn, held = np.empty(len(owners), np.bool_), np.empty(len(order), np.bool_)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    drawn[sorted_by(owners, _stable_order(draws[starts]))] = places < wanted[owners]
    held[order] = drawn[np.cumsum(starts) - 1]
    return held


def held_last(rows: LoadedRows) -> Array:
    """Marks the rows of each user's latest time, if it has earlier ones. The rows must be all of their users'."""
    assert rows.times is not None
    ids, users = number(rows.users)
    first, last = np.full(len(ids), 2**63 - 1), np.full(len(ids), -(2**63))
    np.minimum.at(first, users, rows.times)
    np.maximum.at(last, users, rows.times)
    held: Array = (rows.times == last[users]) & (rows.times > first[users])
    return held
