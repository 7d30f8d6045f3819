"""Gathers the candidates of a batch of queries from its signals, and describes them by features."""

from collections.abc import Collection, Sequence
from typing import Generic

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Batch, Scores, Signal

Features = dict[str, Array]
"""A value for each candidate, by a name of the form ``signal: feature``."""

_RANKS_KNOWN = 30
_TIE = 1e-9


def signal_of(feature: str) -> str:
    return feature.partition(": ")[0]


class Examination(Generic[Batch]):
    """What the signals say of one batch of queries.

    ``banned`` is what each query's own history rules out. Nothing else that limits an answer is known here, so no
    filter can change a feature, or who else is nominated.
    """

    def __init__(
        self, signals: Sequence[Signal[Batch]], queries: Batch, banned: Rows, accumulator: Accumulator
    ) -> None:
        self.signals, self.queries, self.banned, self.accumulator = signals, queries, banned, accumulator
        self._sources: dict[str, Scores] = {
            f"{signal.name}: {name}": source for signal in signals for name, source in signal.scores(queries).items()
        }
        self._leaders = {
            name: accumulator.largest(scores, max(nominees, _RANKS_KNOWN), without=banned)
            for name, (scores, nominees, *_) in self._sources.items()
        }

    def candidates(self, depth: int = 1, boosts: Array | None = None) -> Rows:
        """In id order: each source's best, ``depth`` times as many as it asks, and any that a boost lifts there."""
        accumulator, nominated = self.accumulator, [Rows.empty(self.banned.height)]
        for name, (scores, nominees, *_) in self._sources.items():
            if not (count := nominees * depth):
                continue
            best = self._leaders[name] if depth == 1 else accumulator.largest(scores, count, without=self.banned)
            nominated.append(best := best if count >= _RANKS_KNOWN else best.where(best.ranks <= count))
            if boosts is not None:
                factors = boosts.take(scores.columns)
                boosted = scores.with_values(scores.values * factors)
                lifted = (factors > 1) & (boosted.values > scores.spread(best.extremes(np.minimum)))
                nominated.append(accumulator.largest(boosted.where(lifted), count, without=self.banned))
        merged = accumulator.add(nominated)
        return accumulator.largest(merged.with_values(np.ones(len(merged.columns))), accumulator.width)

    def reaches_beyond(self, depth: int) -> Array:
        """For each query: whether a greater depth may nominate more."""
        sources = [source for source in self._sources.values() if source.nominees]
        reached = np.zeros(self.banned.height, np.bool_)
        for scores, nominees, *_ in sources:
            reached |= scores.lengths > nominees * depth
        return reached

    def tie_breaks(self, candidates: Rows) -> Array:
        """Factors just above 1, by which the first source's best lead among candidates that the trees score alike."""
        best = next(iter(self._leaders.values()))
        return 1 + self.accumulator.look_up(best.with_values(_TIE / best.ranks), candidates)

    def bonuses(self, candidates: Rows) -> Array:
        """What each signal adds to each candidate's score: (signals, candidates)."""
        names = [signal.name for signal in self.signals]
        found = np.zeros((len(names), len(candidates.columns)))
        for name, source in self._sources.items():
            if source.is_bonus:
                found[names.index(signal_of(name))] += self.accumulator.look_up(source.rows, candidates)
        return found

    def features(self, candidates: Rows, wanted: Collection[str] | None = None) -> Features:
        """All features, or at least the ``wanted`` ones."""
        found: Features = {}
        for name, (scores, _, is_feature, _) in self._sources.items():
            if not is_feature:
                continue
            best, share, rank = self._leaders[name], f"{name} share", f"{name} rank"
            if wanted is None or name in wanted or share in wanted:
                found[name], tops = self.accumulator.look_up(scores, candidates), best.extremes(np.maximum)
                found[share] = found[name] / candidates.spread(np.where(tops > 0, tops, np.inf))
            if wanted is None or rank in wanted:
                ranks = best.ranks
                found[rank] = self.accumulator.look_up(best.with_values((ranks <= _RANKS_KNOWN) / ranks), candidates)
        asked = None if wanted is None else {signal_of(name) for name in wanted if name not in found}
        for signal in self.signals:
            if asked is None or signal.name in asked:
                features = signal.features(self.queries, candidates)
                found |= {f"{signal.name}: {name}": values for name, values in features.items()}
        return found


def as_matrix(features: Features, names: Sequence[str], count: int) -> Array:
    """These features of ``count`` candidates as float32, with a row a feature."""
    matrix = np.empty((len(names), count), np.float32)
    with np.errstate(over="ignore"):
        for row, name in zip(matrix, names, strict=True):
            row[:] = features[name]
    return np.clip(matrix, -1e30, 1e30, out=matrix)
