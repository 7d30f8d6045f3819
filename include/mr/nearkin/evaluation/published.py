"""Measures lists that were published against what their users did next. Nothing is trained."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy
from nearkin.evaluation.metrics import Evaluation, Tallies, UserSums, in_detail, wanted_rows, with_goal_and_value
from nearkin.formats.matching import keys_of, of_type
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import ABSENT, distinct, number, positions
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.units import counted

PUBLISHED, POPULAR = "published", "popular"
_BYTES_PER_PAIR = 400
"""With the user's lists."""

Pairs = tuple[pa.Array, pa.Array, Array | None]
"""Users, the items that they wanted, and any values of those rows."""


@dataclass(frozen=True)
class Published:
    batches: Callable[[], Iterable[pa.Table]]
    """Of ``user``, ``rank`` and ``item``, by user and then by rank."""
    user_type: pa.DataType
    top: int
    item_count: int
    description: str
    popular: pa.Array | None
    """The baseline: the list that the result gives a stranger."""
    as_listed: Callable[[pa.Array], pa.Array]
    """From wanted items to the ids that the lists would have them under."""

    def measure(
        self, pairs: Callable[[], Iterable[Pairs]], split: str, task_bytes: int, goal: Sequence[str], value: str | None
    ) -> Evaluation | None:
        """None if no user of the pairs has a list. Each pass holds as many of the users as fit ``task_bytes``."""
        passes = sum(len(users) for users, *_ in pairs()) * _BYTES_PER_PAIR // task_bytes + 1
        tallies, strangers = Tallies(), 0
        listed: list[pa.Array] = []
        for turn in range(passes):
            held = []
            for users, items, values in pairs():
                users, possible = of_type(users, self.user_type)
                users = _comparable(users)
                is_mine = hash_ids(users, 0) % np.uint64(passes) == turn
                rows = np.flatnonzero(possible)[is_mine]
                values = np.ones(len(rows)) if values is None else values[rows]
                held.append(
                    (
                        users.filter(to_arrow(is_mine)),
                        keys_of(self.as_listed(items.take(to_arrow(rows)))),
                        to_arrow(values),
                    )
                )
            if any(len(users) for users, *_ in held):
                users, items, worth = (pa.concat_arrays(list(column)) for column in zip(*held, strict=True))
                found, without = self._add(users, items, to_numpy(worth) if value else None, tallies)
                listed, strangers = [*listed, found], strangers + without
        if not tallies.users:
            return None
        counts = {PUBLISHED: len(distinct(pa.concat_arrays(listed))), POPULAR: len(self.popular or ())}
        report = Evaluation(
            split=split,
            top=self.top,
            users=tallies.users,
            model=self.description,
            methods={method: tallies.metrics(method, counts[method] / self.item_count) for method in tallies},
            comparison=tallies.comparison(),
            left_out=[f"Left out {counted(strangers, 'user')} with no published list."] * bool(strangers),
        )
        return with_goal_and_value(report, tallies, goal, value)

    def _add(self, users: pa.Array, items: pa.Array, values: Array | None, tallies: Tallies) -> tuple[pa.Array, int]:
        """Returns the items on their lists, and how many users have none."""
        (user_ids, owners), (item_ids, members) = number(users), number(items)
        wanted = wanted_rows(owners, len(user_ids), members, values)

        def columns(keys: pa.Array) -> Array:
            """An item that nobody wanted has the number after the last."""
            numbers: Array = np.minimum(positions(keys, item_ids), len(item_ids))
            return numbers

        rows: list[Array] = [np.empty(0, np.uint32)]
        offered = []
        for batch in self.batches():
            places = positions(_comparable(batch["user"].combine_chunks()), user_ids)
            chosen = (places != ABSENT) & (to_numpy(batch["rank"].combine_chunks()) <= self.top)
            rows.append(places[chosen])
            offered.append(keys_of(batch["item"].combine_chunks().filter(to_arrow(chosen))))
        listed, owners = pa.concat_arrays([item_ids[:0], *offered]), np.concatenate(rows)
        lengths = np.bincount(owners, minlength=len(user_ids))
        served = np.flatnonzero(lengths)
        ordered = columns(listed)[np.argsort(owners, kind="stable")]
        methods = {PUBLISHED: Rows.of_ones(offsets_of(lengths[served]), ordered)}
        if self.popular:
            popular = columns(keys_of(self.popular))
            methods[POPULAR] = Rows.of_ones(np.arange(len(served) + 1) * len(popular), np.tile(popular, len(served)))
        sums, accumulator = UserSums(len(user_ids)), Accumulator(len(item_ids) + 1)
        for method, lists in methods.items():
            found = in_detail(lists, wanted.take(served), self.top, accumulator, valued=values is not None)
            sums.add(method, served, found)
        tallies.add_users(sums)
        return distinct(listed), len(user_ids) - len(served)


def _comparable(ids: pa.Array) -> pa.Array:
    return keys_of(ids) if ids.type == pa.string() else ids
