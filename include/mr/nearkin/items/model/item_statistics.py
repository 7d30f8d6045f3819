"""What measures need to know of each item. Sums run in user order, whatever the partitions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.contract.block import Block
from nearkin.items.model.definition import Model
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.preferences import Preferences
from nearkin.kernels.compile import kernel
from nearkin.ranking.popular import by_popularity

_USERS, _RECENT, _VISITS, _SUM, _SQUARES, _LEAST, _MOST = range(7)
BYTES_PER_ITEM = 200
POPULARITY = "popularity"
"""A block of each item's count of users, ``recent``, with each decayed by any half-life, and the items in descending
``order`` of that."""


@dataclass(frozen=True)
class ItemStatistics:
    """Totals over each item's weighted ratings. Every array has an entry an item."""

    users: Array
    """How many users have it."""
    recent: Array
    """The same, with each user counted by the decay of the rating."""
    visits: Array
    """The total length of its users' vectors: what finding its neighbours costs."""
    squares: Array
    """The sum of its ratings' squares."""
    means: Array
    """Its mean rating."""
    centred_squares: Array
    """The sum of the squares of its ratings less their mean, if a measure centres them. Otherwise ``squares``."""
    by_users: Array
    """The item numbers, the most used first. Sums are kept in this order, so that the busiest share the cache."""

    @classmethod
    def gather(cls, partitions: Callable[[], Iterable[Preferences]], item_count: int, model: Model) -> Self:
        """Total the ratings that ``partitions()`` yields. It is called again if a measure centres them."""
        raw = _totals(partitions(), np.zeros(item_count))
        # Held to the ratings' range, the mean of equal ratings is exactly that rating.
        means = np.minimum(np.maximum(raw[_SUM] / raw[_USERS].clip(1), raw[_LEAST]), raw[_MOST])
        centred = (
            _totals(partitions(), means) if any(MEASURES[name].terms == "centred" for name in model.measures) else raw
        )
        return cls(
            raw[_USERS], raw[_RECENT], raw[_VISITS], raw[_SQUARES], means, centred[_SQUARES], by_popularity(raw[_USERS])
        )

    @classmethod
    def from_block(cls, block: Block) -> Self:
        return cls(*(block[name] for name in cls.__dataclass_fields__))

    @cached_property
    def places(self) -> Array:
        """Each item's position in ``by_users``, in as few bytes as will do."""
        places = np.empty(len(self.users), np.uint16 if len(self.users) <= 1 << 16 else np.uint32)
        places[self.by_users] = np.arange(len(places))
        return places

    @cached_property
    def freshness(self) -> Array:
        """The mean decay of each item's ratings, from 0 to 1."""
        mean_decay: Array = self.recent / self.users.clip(1)
        return mean_decay


def _totals(partitions: Iterable[Preferences], centres: Array) -> Array:
    """A table of (7, items), with the rows ``_USERS`` to ``_MOST``, of the ratings less their item's ``centres``."""
    table = np.zeros((len(centres), _MOST + 1))
    table[:, _LEAST], table[:, _MOST] = np.inf, -np.inf
    for part in partitions:
        offsets, items, ratings = map(read_only, part.ratings)
        _add(offsets, items, ratings, np.empty(0) if part.decays is None else part.decays, centres, table)
    return np.ascontiguousarray(table.T)


@kernel
def _add(offsets: Array, items: Array, ratings: Array, decays: Array, centres: Array, table: Array) -> None:
    """Add one partition's ratings to ``table``, which is (items, 7). ``decays`` is empty if all are 1."""
    for user in range(len(offsets) - 1):
        for entry in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item = items[entry]
            rating = ratings[entry] - centres[item]
            table[item, _USERS] += 1
            table[item, _RECENT] += decays[entry] if len(decays) else 1.0
            table[item, _VISITS] += offsets[user + 1] - offsets[user]
            table[item, _SUM] += rating
            table[item, _SQUARES] += rating * rating
            table[item, _LEAST] = min(table[item, _LEAST], rating)
            table[item, _MOST] = max(table[item, _MOST], rating)
