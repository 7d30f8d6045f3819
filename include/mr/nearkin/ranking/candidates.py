"""Gathers the candidates of a batch of queries from its signals, and describes them by features."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Generic

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import kernel_writing
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Batch, Scores, Signal

Features = dict[str, Array]
"""A value for each candidate, by a name of the form ``signal: feature``."""


@cache
def signal_of(feature: str) -> str:
    return feature.partition(": ")[0]


class Examination(Generic[Batch]):
    """What the signals say of one batch of queries.

    ``banned`` is what each query's own history rules out. Nothing else that limits an answer is known here, so no
    filter can change a feature, or who else is nominated. A rank among a source's best ``ranks_known`` is a feature.
    """

    def __init__(
        self,
        signals: Sequence[Signal[Batch]],
        queries: Batch,
        banned: Rows,
        accumulator: Accumulator,
        ranks_known: int = 0,
    ) -> None:
        self.signals, self.queries, self.banned, self.accumulator = signals, queries, banned, accumulator
        self._ranks_known = ranks_known
        self._sources: dict[str, Scores] = {
            f"{signal.name}: {name}": source for signal in signals for name, source in signal.scores(queries).items()
        }
        self._leaders = {name: self._best(source.rows, source.nominees or 1) for name, source in self._sources.items()}

    def _best(self, scores: Rows, count: int) -> Rows:
        return self.accumulator.largest(scores, count, without=self.banned, ranked=False)

    def candidates(self, depth: int = 1, boosts: Array | None = None) -> Rows:
        """In id order: each source's best, ``depth`` times as many as it asks, and any that a boost lifts there."""
        nominated = []
        for name, (scores, nominees, *_) in self._sources.items():
            if not (count := nominees * depth):
                continue
            nominated.append(best := self._leaders[name] if depth == 1 else self._best(scores, count))
            if boosts is not None:
                factors = boosts.take(scores.columns)
                boosted = scores.with_values(scores.values * factors)
                lifted = (factors > 1) & (boosted.values > scores.spread(best.extremes(np.minimum)))
                nominated.append(self._best(boosted.where(lifted), count))
        return self.accumulator.union(nominated) if nominated else Rows.empty(self.banned.height)

    def reaches_beyond(self, depth: int) -> Array:
        """For each query: whether a greater depth may nominate more."""
        sources = [source for source in self._sources.values() if source.nominees]
        reached = np.zeros(self.banned.height, np.bool_)
        for scores, nominees, *_ in sources:
            reached |= scores.lengths > nominees * depth
        return reached

    def bonuses(self, candidates: Rows) -> Features:
        """By the name of each signal that has any: what it adds to each candidate's score."""
        found: Features = {}
        for name, source in self._sources.items():
            if source.is_bonus:
                bonuses = self.accumulator.look_up(source.rows, candidates)
                found[signal_of(name)] = found.get(signal_of(name), 0) + bonuses
        return found

    def features(self, candidates: Rows, wanted: Collection[str] | None = None) -> Features:
        """All features, or at least the ``wanted`` ones."""
        found: Features = {}
        for name, (scores, _, is_feature, _) in self._sources.items():
            if not is_feature:
                continue
            if wanted is None or name in wanted or f"{name} share" in wanted:
                found[name] = self.accumulator.look_up(scores, candidates)
                found[f"{name} share"] = _over_largest(candidates.offsets, found[name], *self._leaders[name][::2])
            if self._ranks_known and (wanted is None or f"{name} rank" in wanted):
                best = self.accumulator.largest(scores, self._ranks_known, without=self.banned)
                found[f"{name} rank"] = self.accumulator.look_up(best.with_values(1 / best.ranks), candidates)
        asked = None if wanted is None else {signal_of(name) for name in wanted if name not in found}
        for signal in self.signals:
            if asked is None or signal.name in asked:
                features = signal.features(self.queries, candidates)
                found |= {f"{signal.name}: {name}": values for name, values in features.items()}
        return found


def as_matrix(features: Features, names: Sequence[str], count: int) -> Array:
    """These features of ``count`` candidates as float32, with a row a feature."""
    with np.errstate(over="ignore"):
        matrix = np.concatenate([features[name] for name in names], dtype=np.float32, casting="unsafe")
    return matrix.reshape(len(names), count)


@kernel_writing()
def _over_largest(offsets: Array, values: Array, other_offsets: Array, others: Array) -> Array:
    """Each value over the largest of the same row of the ``others``, which are above 0. It is 0 if there are none."""
    shares = np.empty(len(values), np.float32)
    for row in range(len(offsets) - 1):
        largest = 0.0
        for entry in range(other_offsets[row], other_offsets[row + 1]):
            largest = max(largest, others[entry])
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            shares[entry] = values[entry] / (largest or np.inf)
    return shares
