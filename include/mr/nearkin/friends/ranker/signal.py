"""The base of every signal about people, and the queries that it answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array
from nearkin.friends.matrix import FRIENDS
from nearkin.friends.overlaps import Probe
from nearkin.friends.scoring import Batch, Scorer
from nearkin.friends.settings import Weights
from nearkin.friends.times import Clock
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.candidates import Features
from nearkin.ranking.signal import Signal

Probes = dict[int, dict[str, Probe]]
"""Features by name, under the kind of the candidates' rows that their probes are multiplied by."""


@dataclass(frozen=True)
class FriendQueries(Batch):
    """A batch of users who each need a list of ``top``, with what several signals share."""

    top: int
    nominees: int
    """How many candidates each source may nominate for a user."""
    scorer: Scorer
    signals: Sequence["FriendSignal"]
    standing: Array
    """A record for every user of the network, with a field ``signal: name`` for each number of ``standing``."""
    _measured: list[tuple[Rows, dict[str, Features]]] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.users)

    @cached_property
    def near(self) -> Rows:
        """Who is two links away: 1 / √(friend count), summed over the mutual friends who aren't hubs."""
        paths, matrix = self.scorer.factors(self, Weights(links=1.0))[0], self.scorer.matrix
        degrees = np.maximum(matrix.lengths(paths.columns), 2)
        # The logarithm undoes that of the matrix.
        return self.scorer.accumulator.multiply(paths.with_values(np.log(degrees) / np.sqrt(degrees)), matrix.rows)

    @cached_property
    def alike(self) -> Rows:
        """Who shares an interest, with the cosine over the items that aren't hubs."""
        paths = self.scorer.factors(self, Weights(interests=1.0))[0]
        return self.scorer.accumulator.multiply(paths, self.scorer.matrix.rows)

    def measured(self, candidates: Rows) -> dict[str, Features]:
        """By signal: its ``standing`` of both users, and its ``probes``. A candidate's row is read once for all."""
        if self._measured and self._measured[-1][0] is candidates:
            return self._measured[-1][1]
        found = defaultdict[str, Features](dict)
        for whose, users in (("own", candidates.spread(self.users)), ("their", candidates.columns)):
            records = self.standing.take(users)
            for signal, _, name in (column.partition(": ") for column in records.dtype.names or ()):
                found[signal][f"{name}, {whose}"] = records[f"{signal}: {name}"]
        by_kind = defaultdict[int, dict[tuple[str, str], Probe]](dict)
        for one in self.signals:
            for kind, probes in one.probes(self).items():
                by_kind[kind] |= {(one.name, name): probe for name, probe in probes.items()}
        for kind, asked in by_kind.items():
            sums = self.scorer.overlaps.sums(kind, candidates, [*asked.values()], self.signals[0].clock)
            for (signal, name), values in zip(asked, sums, strict=True):
                found[signal][name] = values
        self._measured.append((candidates, found))
        return found


@dataclass(frozen=True)
class FriendSignal(Signal[FriendQueries]):
    """One kind of evidence about the people whom a user might be offered. Each task has an instance of its own."""

    user_ids: pa.Array
    """The id of each user number."""
    scorer: Scorer
    """Holds the network. While the trees learn, that lacks the links to be predicted."""
    clock: Clock | None
    """None if links have no times."""
    accumulator: Accumulator
    """For sums and look-ups over rows whose columns are users."""

    def applies(self) -> bool:
        """Whether the input has what it needs."""
        return True

    def standing(self, queries: FriendQueries) -> Features:
        """By name, a number for each user alone. It is computed once for everybody, before any candidates are."""
        return {}

    def probes(self, queries: FriendQueries) -> Probes:
        """The features that are dot products of a user's vector with a candidate's row of the matrix."""
        return {}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        """By default its ``standing`` of the user and of the candidate, and its ``probes``."""
        return dict(queries.measured(candidates)[self.name])

    def links(self, users: Array, kind: int = FRIENDS) -> Rows:
        """A row of each user's friends or followed accounts. Each value is the link's freshness, or 1 with no times."""
        if self.clock is None:
            return Rows.of_ones(*self.scorer.matrix.of(kind, users)[:2])
        times = self.scorer.matrix.times_of(kind, users)
        return times.with_values(self.clock.freshness(times.values))
