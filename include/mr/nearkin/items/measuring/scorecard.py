"""What a task has found of each method's lists, overall and for new items and new users apart."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import Tallies, UserSums, in_detail
from nearkin.items.model.preferences import decay
from nearkin.items.scoring import bestsellers
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Banned, Popular, by_popularity
from nearkin.storage import Location

MODEL, RULED = "model", "model with rules"
OVERALL, NEW_ITEMS, NEW_USERS = "overall", "new_items", "new_users"
COUNTS = "baseline-counts"
_POPULAR, _RECENT = "popular", "recently popular"
_RECENT_HALF_LIFE = 7.0


@dataclass(frozen=True)
class CountUsers(Job[None]):
    """Saves each item's count of users as ``COUNTS``, plain and decayed. Notes how many items have any."""

    vectors: list[Location]
    item_count: int
    now: int | None

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        users, recent = np.zeros((2, self.item_count))
        for vectors in map(Block.read, self.vectors):
            task.heartbeat()
            np.add.at(users, vectors["items"], 1.0)
            if self.now is not None:
                np.add.at(recent, vectors["items"], decay(vectors["times"], self.now, _RECENT_HALF_LIFE))
        task.save(COUNTS, Block(**{_POPULAR: users, _RECENT: None if self.now is None else recent}))
        return int(np.count_nonzero(users))


class Scorecard:
    """For some ``users``, whose wanted items are numbered below ``width``. It makes the baselines' lists too."""

    def __init__(self, counts: Block, users: int, width: int, top: int, *, valued: bool) -> None:
        self.top = top
        self.accumulator = Accumulator(width)
        self._counts = counts
        self._valued = valued
        self._is_new = np.append(counts[_POPULAR] == 0, np.ones(width - len(counts[_POPULAR]), np.bool_))
        self._bestsellers = bestsellers.among(by_popularity(counts[_POPULAR]), top)
        self._sums = {part: UserSums(users) for part in (OVERALL, NEW_ITEMS, NEW_USERS)}
        self._listed = defaultdict[str, Array](lambda: np.zeros(len(counts[_POPULAR]), np.bool_))

    @cached_property
    def _popular(self) -> dict[str, Popular]:
        return {method: Popular.of(self._counts[method]) for method in (_POPULAR, _RECENT) if method in self._counts}

    def popular_lists(self, count: int, banned: Banned) -> dict[str, Rows]:
        """By method: that many lists."""
        return {method: one.lists(count, banned, self.top, self.accumulator) for method, one in self._popular.items()}

    def own_lists(self, own: Rows, ties: Sequence[Array] = (), banned: Rows | None = None) -> Rows:
        """Each row's items by their values, then by the ``ties``, and then by popularity."""
        keys = (-own.columns.astype(np.int64), self._counts[_POPULAR][own.columns], *ties, own.values)
        merits = np.empty(len(own.columns))
        merits[np.lexsort(keys)] = np.arange(1, len(merits) + 1)
        return self.accumulator.largest(own.with_values(merits), self.top, without=banned)

    def add(self, owners: Array, methods: Mapping[str, Rows], wanted: Rows, had: Rows | None) -> None:
        """A batch of lists by each method, the model first, with the user of each and what they have, if it is kept."""
        for method, lists in methods.items():
            found = self._measured(lists, wanted)
            found["bestsellers"] = lists.with_values(np.isin(lists.columns, self._bestsellers)).sums()
            if had is not None:
                is_had = self.accumulator.look_up(Rows.of_ones(*had[:2]), lists) > 0
                found["repurchases"] = lists.with_values(is_had).sums()
            self._sums[OVERALL].add(method, owners, found)
            self._listed[method][lists.columns] = True
        new = wanted.where(self._is_new[wanted.columns])
        rows = np.flatnonzero(new.lengths)
        self._sums[NEW_ITEMS].add(MODEL, owners[rows], self._measured(methods[MODEL].take(rows), new.take(rows)))

    def add_strangers(self, wanted: Rows, lists_of: Callable[[Array], Rows]) -> None:
        """Given what each user wanted while nothing was known of them, and a way to get some users' lists."""
        users = np.flatnonzero(wanted.lengths)
        self._sums[NEW_USERS].add(MODEL, users, self._measured(lists_of(users), wanted.take(users)))

    def _measured(self, lists: Rows, wanted: Rows) -> dict[str, Array]:
        return in_detail(lists, wanted, self.top, self.accumulator, valued=self._valued)

    @property
    def tallies(self) -> dict[str, Tallies]:
        return {part: Tallies().add_users(sums) for part, sums in self._sums.items()}

    @property
    def listed(self) -> Block:
        """For each method, a bitmap of the items with any user that it listed."""
        has_users = self._counts[_POPULAR] > 0
        return Block(**{method: np.packbits(listed & has_users) for method, listed in self._listed.items()})
