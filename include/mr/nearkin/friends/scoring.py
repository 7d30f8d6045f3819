"""Scores by the blend: score(u, v) = links × Adamic-Adar + interests × cosine + profiles × closeness.

The first two are one sparse product. Anybody whom that doesn't reach scores by closeness alone, and so can't beat the
user's nearest profiles: those are the only others who are scored.

A hub is a friend or an item that very many share. Unless the weights were given, the product leaves hubs out, since
each would cost the square of its users. Its terms are added for the people who were found in other ways.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, chunk_ranges, offsets_of
from nearkin.contract.context import Context
from nearkin.contract.task import Task
from nearkin.friends.matrix import EXCLUDED, FOLLOWERS, FRIENDS, INDEX, INTERESTS, KINDS, MATRIX, Matrix
from nearkin.friends.overlaps import Factor, Overlaps, Probe
from nearkin.friends.profiles import FOREST, open_forest
from nearkin.friends.settings import FriendSettings, Weights
from nearkin.kernels.chance import mixed
from nearkin.kernels.sparse import Accumulator, Rows, beside, chunks, visits
from nearkin.storage import Location

HUB = 2000
"""More users than this make a hub."""

_ENTRIES_AT_ONCE = 1 << 18
_SHORTLIST = 10


@dataclass(frozen=True)
class Evidence:
    """The files of the matrix and of the forest, with what a task must know to open them."""

    index: Location
    """The users' ids. It is not among the ``files``, since the blend needs only numbers."""
    matrix: list[Location]
    forest: list[Location]
    tree_ends: list[int]
    """The byte at which each of the forest's trees starts, and lastly where the profiles do."""
    users: int
    """How many there are."""
    max_shared: int | None
    skips_hubs: bool
    directed: bool
    has_interests: bool

    @classmethod
    def of(cls, context: Context[FriendSettings]) -> Self:
        connections = context.work("connections")
        trees = context.work("profile_trees")
        settings = context.settings
        return cls(
            context.work("user_index").file(INDEX),
            connections.files(MATRIX),
            trees.files(FOREST),
            trees.facts["ends"],
            context.work("user_index").counters["USERS"],
            settings.max_shared,
            skips_hubs=not settings.weights,
            directed=connections.facts["directed"],
            has_interests=connections.counters["INTERESTS"] > 0,
        )

    def open_matrix(self, task: Task) -> Matrix:
        return Matrix.open(map(task.side_input, self.matrix), self.users, self.directed)

    @property
    def files(self) -> list[Location]:
        return [*self.matrix, *self.forest]


@dataclass(frozen=True)
class Batch:
    """Some users, by number, with a row of the matrix for each in ``friends``, ``interests`` and ``excluded``."""

    users: Array
    friends: Rows
    """The friends that the scores may know of. To test a blend, some are left out."""
    interests: Rows
    excluded: Rows

    def take(self, rows: Array) -> "Batch":
        return Batch(self.users[rows], self.friends.take(rows), self.interests.take(rows), self.excluded.take(rows))

    def banned(self) -> Rows:
        """For each user, an ascending row of those who can't be offered: the user, the friends and the excluded."""
        rows = beside([Rows.of_ones(np.arange(len(self.users) + 1), self.users), self.friends, self.excluded])
        keys = np.sort(rows.spread(np.arange(rows.height)) << 32 | rows.columns)
        return Rows(rows.offsets, keys.astype(np.uint32), rows.values)


class Scorer:
    """Computes the blend's scores and lists. It has scratch space, so each task needs its own."""

    def __init__(self, evidence: Evidence, task: Task) -> None:
        self.matrix = evidence.open_matrix(task)
        self.forest = next((open_forest(task.side_input(file), evidence.tree_ends) for file in evidence.forest), None)
        self.accumulator = Accumulator(evidence.users)
        self.overlaps = Overlaps(self.matrix)
        self.has_interests = evidence.has_interests
        self.max_shared = evidence.max_shared or evidence.users
        self._most_visited = HUB if evidence.skips_hubs else evidence.users
        self._task = task

    def batches(self, users: Array, top: int) -> Iterator[Batch]:
        """Cut the users into batches whose rows, and lists of ``top``, fit a few MiB."""
        entries = sum((self.matrix.counts(kind, users) for kind in range(KINDS)), np.full(len(users), top))
        for first, last in chunk_ranges(entries / _ENTRIES_AT_ONCE):
            self._task.heartbeat()
            yield self.batch(users[first:last])

    def batch(self, users: Array) -> Batch:
        """These users, with their rows of the matrix."""
        return Batch(users.astype(np.uint32), *(self.matrix.of(kind, users) for kind in (FRIENDS, INTERESTS, EXCLUDED)))

    def costs(self, batch: Batch, weights: Weights) -> Array:
        """How many terms each user's scores sum."""
        return visits(self.factors(batch, weights)[0], self.matrix.rows)

    def parts(self, batch: Batch, weights: Weights) -> Iterator[Batch]:
        """Cut a batch further, so that the scores of everybody whom its users reach fit a few MiB."""
        for first, last in chunks(self.costs(batch, weights), self.accumulator.width):
            self._task.heartbeat()
            yield batch.take(np.arange(first, last))

    def scores(self, batch: Batch, weights: Weights, banned: Rows, top: int) -> Rows:
        """A row of scores for each user: of everybody who could be among the ``top``, and of some who are banned."""
        paths, hubs = self.factors(batch, weights)
        scores = self.accumulator.multiply(paths, self.matrix.rows)
        if self.forest and weights.profiles:
            scores = self.accumulator.add([scores, self.forest.nearest(batch.users, banned, top)], [1.0, 0.0])
        if len(hubs.columns):
            # Each person now costs a search, so only the most promising stay. They hold a hubless user's list.
            closer = scores.with_values(scores.values + self._closeness(batch, weights, scores))
            best = self.accumulator.largest(closer, _SHORTLIST * top, without=banned)
            best = best.with_values(self.accumulator.look_up(scores, best))
            scores = self.accumulator.add([best, self.through(hubs, batch.users, top)], [1.0, 0.0])
            scores = scores.with_values(scores.values + self._hub_terms(hubs, scores))
        return scores.with_values(scores.values + self._closeness(batch, weights, scores))

    def scores_of(self, people: Rows, batch: Batch, weights: Weights) -> Array:
        """The score of each entry of ``people``, which has a row for each of the batch's users."""
        paths, hubs = self.factors(batch, weights)
        scores: Array = self.accumulator.look_up(self.accumulator.multiply(paths, self.matrix.rows), people)
        return np.asarray(scores + self._hub_terms(hubs, people) + self._closeness(batch, weights, people))

    def best(self, batch: Batch, weights: Weights, top: int) -> Rows:
        """Each user's list of up to ``top`` people with their scores, the best first."""
        if self.forest and weights.profiles and not weights.uses_matrix:
            nearest = self.forest.nearest(batch.users, batch.banned(), top)
            return nearest.with_values(weights.profiles * nearest.values)
        lists = []
        for part in self.parts(batch, weights):
            banned = part.banned()
            lists.append(self.accumulator.largest(self.scores(part, weights, banned, top), top, without=banned))
        return Rows.stack(lists)

    def factors(self, batch: Batch, weights: Weights) -> tuple[Rows, Rows]:
        """The rows of the matrix that each user's scores sum, with the factor of each.

        They come in two sets: the rows to visit, and those of hubs.
        """
        offsets, friends, _ = batch.friends
        through_friends = Rows(offsets, KINDS * friends + FRIENDS, np.full(len(friends), weights.links))
        factors = beside([through_friends, batch.interests.with_values(weights.interests * batch.interests.values)])
        lengths = self.matrix.lengths(factors.columns)
        counted = (factors.values > 0) & (lengths <= self.max_shared)
        is_hub = lengths > self._most_visited
        paths = factors.where(counted & ~is_hub)
        if weights.followers:
            followers = Rows.of_ones(np.arange(len(batch.users) + 1), KINDS * batch.users + FOLLOWERS)
            paths = beside([paths, followers.with_values(weights.followers * followers.values)])
        return paths, factors.where(counted & is_hub)

    def through(self, hubs: Rows, users: Array, top: int) -> Rows:
        """For each user, about 2 × ``top`` of the people behind that user's ``hubs``, in case there is nobody else.

        Each user gets different ones, so that nobody is flooded.
        """
        each = hubs.spread(-(-2 * top // np.maximum(hubs.lengths, 1)))
        ends = offsets_of(each)
        lengths = self.matrix.lengths(hubs.columns)
        starts = (mixed(hubs.spread(users).astype(np.uint64)) >> 2).astype(np.int64) - ends[:-1]
        places = (starts.repeat(each) + np.arange(ends[-1])) % lengths.repeat(each)
        columns = self.matrix.rows.columns[self.matrix.rows.offsets[hubs.columns].repeat(each) + places]
        return self.accumulator.add([Rows.of_ones(ends[hubs.offsets], columns)])

    def _hub_terms(self, hubs: Rows, people: Rows) -> Array:
        """What the hubs add to the score of each entry of ``people``."""
        terms = np.zeros(len(people.columns))
        is_item = hubs.columns >= KINDS * self.accumulator.width
        if is_item.any():
            terms += self.overlaps.sums(INTERESTS, people, [Probe(hubs.where(is_item), Factor.VALUE)])[0]
        if not is_item.all():
            offsets, rows, weights = hubs.where(~is_item)
            friends = Rows(offsets, rows // KINDS, weights / np.log(self.matrix.lengths(rows)))
            terms += self.overlaps.sums(self.matrix.toward, people, [Probe(friends)])[0]
        return terms

    def _closeness(self, batch: Batch, weights: Weights, people: Rows) -> Array | float:
        """What profiles add to the score of each entry of ``people``, or just 0 if they don't count."""
        if not (self.forest and weights.profiles):
            return 0.0
        return weights.profiles * self.forest.closeness(batch.users, people)
