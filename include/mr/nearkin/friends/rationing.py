"""``--max-lists``: shares each person out among the users who would be offered them.

All users' first choices are settled before any second choice. Where too many want one person, the higher score wins,
and then the smaller id.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

CHOICES = "choices-"
"""The prefix of files of blocks that each hold ``users`` and a row of each one's choices, the best first."""
GRANTED = "granted-"
"""The prefix of files with a block for each block of choices: a mask of the entries that are ``granted``."""

_BYTES_PER_USER = 96


def choices_for(top: int) -> int:
    """How far down a user's ranking a list may reach."""
    return max(5 * top, 50)


def bytes_needed(users: int, choices: int) -> int:
    """The memory that ``Ration`` holds, for this many users and choices in all."""
    return users * _BYTES_PER_USER + choices


def read_choices(file: Location) -> Iterator[tuple[Array, Rows]]:
    """Each block of a file of choices: its user numbers, and their rows of people and scores."""
    return ((block["users"], Rows(*(block[name] for name in Rows._fields))) for block in Block.read_all(file.view()))


@dataclass(frozen=True)
class Ration(Job[None]):
    """Decides which choices are granted, so that nobody is on more than ``max_lists`` lists. It is one task."""

    choices: list[Location]
    users: int
    top: int
    max_lists: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        files = [list(read_choices(file)) for file in self.choices]
        blocks = [block for file in files for block in file]
        starts = offsets_of(np.array([len(rows.columns) for _, rows in blocks]))
        granted = np.zeros(starts[-1], np.bool_)
        listed = np.zeros(self.users, np.int64)
        room = np.full(self.users, self.max_lists, np.int64)
        for rank in range(choices_for(self.top)):
            task.heartbeat()
            asked = []
            for (users, rows), start in zip(blocks, starts, strict=False):
                asking = np.flatnonzero((rows.lengths > rank) & (listed[users] < self.top))
                entries = rows.offsets[asking] + rank
                asked.append((users[asking], rows.columns[entries], rows.values[entries], start + entries))
            users, people, scores, entries = map(np.concatenate, zip(*asked, strict=True))
            if not len(users):
                break
            order = np.lexsort((-scores, people))
            won = order[np.arange(len(order)) - np.searchsorted(people[order], people[order]) < room[people[order]]]
            granted[entries[won]] = True
            listed[users[won]] += 1
            room -= np.bincount(people[won], minlength=self.users)
            task.count("PASSED_OVER_AS_FULL", len(users) - len(won))
        by_block = iter(np.split(granted, starts[1:-1]))
        for number, file in enumerate(files):
            with task.create(f"{GRANTED}{number:06d}") as sink:
                for _ in file:
                    Block(granted=next(by_block)).write(sink)
