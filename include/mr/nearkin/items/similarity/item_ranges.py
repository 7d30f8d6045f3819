"""The shuffle that ``cooccurrence`` starts with, whatever the model: user vectors become each item's users."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.items.model.vectors import vector_files
from nearkin.kernels.grouping import merge_runs, transpose
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

NumberedPartition = tuple[Location, int]
"""A file of user vectors, and the number of its first user."""
_MOST_RANGES_A_WORKER = 16


def range_count(budget: Budget, working_bytes: float) -> int:
    """Into how many ranges to cut the items, unless memory calls for more.

    Every mapper sends a block to every range, so the number is capped: both can't go on growing with the input.
    """
    count = budget.partitions_for(working_bytes)
    return count if budget.partitions else min(count, _MOST_RANGES_A_WORKER * budget.workers)


def numbered_partitions(vectors: Work) -> list[NumberedPartition]:
    """The files of user vectors, each with the number of its first user."""
    return list(zip(vector_files(vectors), accumulate(vectors.facts["partition_users"], initial=0), strict=False))


@dataclass(frozen=True)
class ByItemRange(Job[NumberedPartition]):
    """Turns users' items into items' users. Each reducer takes the items between two ``cuts``."""

    needs_ratings: ClassVar[bool]
    """Whether the ratings are shuffled along with the users."""
    vectors: list[NumberedPartition]
    cuts: list[int]
    """The first item of each range, and lastly the number of items."""

    @abstractmethod
    def take(self, first: int, raters: Rows, task: Task) -> Note:
        """Do one range's work. ``raters`` has a row for each item from ``first`` on: its users, in order.

        Its values are their ratings, or empty unless ``needs_ratings``.
        """

    @property
    def keys(self) -> int:
        return len(self.cuts) - 1

    def splits(self) -> list[NumberedPartition]:
        return self.vectors

    def map(self, split: NumberedPartition, task: Task) -> Note:
        file, first_user = split
        vectors = Block.read(file)
        given = vectors["ratings"] if self.needs_ratings else None
        ratings = None if given is None else np.empty_like(given)
        offsets, users = transpose(vectors["offsets"], vectors["items"], self.cuts[-1], given, ratings)
        users += np.uint32(first_user)
        for key, (first, last) in enumerate(pairwise(self.cuts)):
            lengths = np.diff(offsets[first : last + 1]).astype(np.uint32)
            entries = slice(offsets[first], offsets[last])
            present = np.flatnonzero(lengths).astype(np.uint32)
            # Every range must reach its reducer, even if none of its items has a user left.
            if len(present) or not task.number:
                theirs = None if ratings is None else ratings[entries]
                task.emit(key, Block(items=present, lengths=lengths[present], users=users[entries], ratings=theirs))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        first, last = self.cuts[key : key + 2]
        names = ("users", "ratings") if self.needs_ratings else ("users",)
        items, lengths, *runs = Block.concatenate(blocks, "items", "lengths", *names)
        offsets, users = merge_runs(items, lengths, last - first, runs[0])
        ratings = merge_runs(items, lengths, last - first, runs[1])[1] if self.needs_ratings else np.empty(0)
        del runs
        return self.take(first, Rows(offsets, users, ratings), task)
