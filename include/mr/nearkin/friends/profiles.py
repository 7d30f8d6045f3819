"""Each user's nearest profiles, one's own group first, by tree search."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Array, offsets_of, read_only
from nearkin.contract.block import Block
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows
from nearkin.kernels.tree import Tree, distance_between

_FOUND_AT_ONCE = 1 << 19


class Profiles(NamedTuple):
    """The distinct profiles, numbered in the order of their first users."""

    vectors: Array
    """(profiles, features), after scaling."""
    groups: Array
    """Each profile's group, from 1. Without groups, all are in the first."""
    offsets: Array
    members: Array
    """User numbers. Profile p's are ``members[offsets[p]:offsets[p + 1]]``, ascending."""
    profile_of: Array
    """Each user's profile, or ``ABSENT`` for a user who has none."""
    places: Array
    """Each profile's position among the leaves of its group's tree."""

    @classmethod
    def from_bytes(cls, data: memoryview) -> Self:
        block = Block.from_bytes(data)
        return cls(block["vectors"].reshape(len(block["groups"]), -1), *(block[name] for name in cls._fields[1:]))

    def to_block(self) -> Block:
        return Block(**{name: values.ravel() for name, values in self._asdict().items()})


@dataclass(frozen=True)
class Forest:
    """The profiles, with the search trees over them."""

    profiles: Profiles
    trees: list[Tree]
    """The tree of all profiles and then, if there are several groups, one for each. Their members are profiles."""

    @property
    def grouped(self) -> bool:
        return len(self.trees) > 1

    def closeness(self, users: Array, people: Rows) -> Array:
        """How close each person's profile is to its user's. ``people`` has a row for each of the ``users``.

        It is 1 / (1 + distance), or 0 if either has no profile. With groups it is halved, and a half is added within
        one.
        """
        offsets = read_only(people.offsets)
        columns = read_only(people.columns)
        return _closeness(self.profiles, self.grouped, read_only(users), offsets, columns)

    def nearest(self, users: Array, banned: Rows, count: int) -> Rows:
        """For each user, a row of up to ``count`` others, the closest first, with their closeness.

        ``banned`` has an ascending row for each user, of those who must not be listed.
        """
        lists = np.empty((len(users), count), np.uint32)
        sizes = np.zeros(len(users), np.int64)
        own = self.profiles.profile_of[users]
        rows = np.flatnonzero(own != ABSENT)
        groups = self.profiles.groups[own[rows]].astype(np.int64)
        # In this order neighbouring queries walk the same part of the same tree.
        order = np.argsort(groups << 32 | self.profiles.places[own[rows]])
        rows = rows[order]
        groups = groups[order]
        if self.grouped:
            for group, start, size in zip(*np.unique(groups, return_index=True, return_counts=True), strict=True):
                self._extend(group, rows[start : start + size], users, banned, lists, sizes)
        self._extend(0, rows[sizes[rows] < count], users, banned, lists, sizes)
        found = Rows.of_ones(offsets_of(sizes), lists[np.arange(count) < sizes[:, None]])
        return found.with_values(self.closeness(users, found))

    def _extend(self, number: int, rows: Array, users: Array, banned: Rows, lists: Array, sizes: Array) -> None:
        """Fill these ``rows`` of ``lists``, (users, count), from the tree ``number``. ``sizes`` has the lists' lengths.

        Those left short by their bans search again, four times as wide.
        """
        tree = self.trees[number]
        before = sizes.copy()
        width = lists.shape[1] + 1
        others_only = self.grouped and number == 0
        bans = read_only(banned.offsets), read_only(banned.columns)
        while len(rows):
            width, sizes[rows] = min(width, len(tree.vectors)), before[rows]
            for batch in np.array_split(rows, min(len(rows), len(rows) * width // _FOUND_AT_ONCE + 1)):
                own = self.profiles.profile_of[users[batch]]
                is_new = np.append(True, own[1:] != own[:-1])
                _, found = tree.nearest(self.profiles.vectors[own[is_new]], width)
                queries = np.cumsum(is_new) - 1
                _fill(self.profiles, batch, queries, found, read_only(users), *bans, others_only, lists, sizes)
            rows = rows[(sizes[rows] < lists.shape[1]) & (width < len(tree.vectors))]
            width *= 4


@inlined
def _first_above(values: Array, start: int, stop: int, value: int) -> int:
    """The position of the first of ``values[start:stop]``, which ascend, that is above ``value``; else ``stop``."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (start, middle) if values[middle] > value else (middle + 1, stop)
    return start


@kernel
def _fill(
    profiles: Profiles,
    rows: Array,
    queries: Array,
    found: Array,
    users: Array,
    ban_offsets: Array,
    bans: Array,
    other_groups_only: bool,
    lists: Array,
    sizes: Array,
) -> None:
    """Append to each row's list the users of the profiles ``found`` for its query, except those who are banned.

    A profile's users start after the row's own user and go round, so that equal profiles get different lists.
    """
    _, groups, offsets, members, profile_of, _ = profiles
    for at, row in enumerate(rows):
        user = users[row]
        size = sizes[row]
        for profile in found[queries[at]]:
            if other_groups_only and groups[profile] == groups[profile_of[user]]:
                continue
            start, stop = offsets[profile], offsets[np.int64(profile) + 1]
            place = _first_above(members, start, stop, user)
            for _ in range(stop - start):
                if size == lists.shape[1]:
                    break
                place = place if place < stop else start
                other = members[place]
                after = _first_above(bans, ban_offsets[row], ban_offsets[row + 1], other)
                if other != user and not (after > ban_offsets[row] and bans[after - 1] == other):
                    lists[row, size] = other
                    size += 1
                place += 1
        sizes[row] = size


@kernel
def _closeness(profiles: Profiles, grouped: bool, users: Array, offsets: Array, columns: Array) -> Array:
    """The kernel of ``Forest.closeness``."""
    vectors, groups, _, _, profile_of, _ = profiles
    values = np.zeros(len(columns))
    for row in range(len(users)):
        own = profile_of[users[row]]
        for entry in range(offsets[row], offsets[row + 1]):
            other = profile_of[columns[entry]]
            if own != ABSENT and other != ABSENT:
                near = 1 / (1 + distance_between(vectors, own, vectors, other))
                values[entry] = (near + (groups[own] == groups[other])) / 2 if grouped else near
    return values


FOREST = "forest"
"""The file of a forest: its trees, as blocks that the fact ``ends`` divides, and then the profiles."""


def open_forest(data: memoryview, ends: list[int]) -> Forest:
    trees = [Tree.from_bytes(data[start:stop]) for start, stop in pairwise(ends)]
    return Forest(Profiles.from_bytes(data[ends[-1] :]), trees)
