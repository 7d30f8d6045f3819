"""Measures lists that were published against what their users did next. Nothing is trained."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.evaluation.metrics import Evaluation, Tallies
from nearkin.formats.matching import keys_of, of_type
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import ABSENT, distinct, number, positions
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.units import counted

PUBLISHED = "published"
BYTES_PER_PAIR = 300
"""With the user's list."""


@dataclass(frozen=True)
class Published:
    batches: Callable[[], Iterable[pa.Table]]
    """Of ``user``, ``rank`` and ``item``, by user and then by rank."""
    user_type: pa.DataType
    top: int
    item_count: int
    description: str

    def measure(
        self, pairs: Callable[[], Iterable[tuple[pa.Array, pa.Array]]], split: str, passes: int
    ) -> Evaluation | None:
        """None if no user of the pairs has a list. Each pass holds a share of the users."""
        tallies, strangers = Tallies(), 0
        listed: list[pa.Array] = []
        for turn in range(passes):
            held = []
            for users, items in pairs():
                users, possible = of_type(users, self.user_type)
                users = _comparable(users)
                mine = to_arrow(hash_ids(users, 0) % np.uint64(passes) == turn)
                held.append((users.filter(mine), keys_of(items.filter(to_arrow(possible)).filter(mine))))
            if any(len(users) for users, _ in held):
                users, items = (pa.concat_arrays(list(column)) for column in zip(*held, strict=True))
                found, without = self._add(users, items, tallies)
                listed, strangers = [*listed, found], strangers + without
        if not tallies.users:
            return None
        coverage = len(distinct(pa.concat_arrays(listed))) / self.item_count
        return Evaluation(
            split=split,
            top=self.top,
            users=tallies.users,
            model=self.description,
            methods={PUBLISHED: tallies.metrics(PUBLISHED, coverage)},
            comparison=None,
            left_out=[f"Left out {counted(strangers, 'user')} with no published list."] * bool(strangers),
        )

    def _add(self, users: pa.Array, items: pa.Array, tallies: Tallies) -> tuple[pa.Array, int]:
        """Returns the items on their lists, and how many users have none."""
        (user_ids, owners), (item_ids, members) = number(users), number(items)
        cells = sorted_distinct(owners.astype(np.int64) << 32 | members)
        wanted = Rows.of_ones(offsets_of(np.bincount(cells >> 32)), cells.astype(np.uint32))
        rows: list[Array] = [np.empty(0, np.uint32)]
        offered = []
        for batch in self.batches():
            places = positions(_comparable(batch["user"].combine_chunks()), user_ids)
            chosen = (places != ABSENT) & (to_numpy(batch["rank"].combine_chunks()) <= self.top)
            rows.append(places[chosen])
            offered.append(keys_of(batch["item"].combine_chunks().filter(to_arrow(chosen))))
        listed, owners = pa.concat_arrays([item_ids[:0], *offered]), np.concatenate(rows)
        # An item that nobody wanted has the number after the last.
        columns = np.minimum(positions(listed, item_ids), len(item_ids))[np.argsort(owners, kind="stable")]
        lists = Rows.of_ones(offsets_of(np.bincount(owners, minlength=len(user_ids))), columns)
        served = np.flatnonzero(lists.lengths)
        tallies.add({PUBLISHED: lists.take(served)}, wanted.take(served), self.top, Accumulator(len(item_ids) + 1))
        return distinct(listed), len(user_ids) - len(served)


def _comparable(ids: pa.Array) -> pa.Array:
    return keys_of(ids) if ids.type == pa.string() else ids
