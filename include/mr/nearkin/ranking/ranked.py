"""The one path from a batch of queries to their lists: nominate, describe, apply the trees, and cut to the limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.errors import InputError
from nearkin.kernels.compile import kernel
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows, beside
from nearkin.ranking.candidates import Examination, Features, as_matrix
from nearkin.ranking.signal import Batch
from nearkin.ranking.trees import Trees

_DEEPER = 4


@dataclass(frozen=True)
class Limits:
    """What the lists of a batch must keep to. Arrays have a value for each item or person."""

    top: int
    cut: Callable[[Rows, int], Rows]
    """Makes lists of at most that length from scored candidates, under any rules."""
    usual_top: int | None = None
    """The length of the night's lists. Any ``top`` gives the start of one and the same order, so pages join up."""
    excluded: Rows | None = None
    allowed: Array | None = None
    boosts: Array | None = None
    """Factors that ``cut`` will apply."""
    among: Rows | None = None
    """Each query's candidates, in place of the nominated ones. None repeats."""
    is_blank: Array | None = None
    """Marks the queries of which nothing is known, and for which nothing is nominated."""
    depth: int = 1
    """How many times its usual number each source nominates at first."""


class Causes(NamedTuple):
    """A row for each entry of the lists and each signal that moved its score."""

    entries: Array
    """Positions among all the lists' entries."""
    signals: Array
    amounts: Array
    phrases: Array
    """Positions among the phrases of all signals, one signal's after another's."""
    named: Array


class _Round(NamedTuple):
    """The candidates of one depth."""

    scored: Rows
    features: Array
    factors: Array
    """On the trees' scores."""
    bonuses: Features


class Ranked(Generic[Batch]):
    """The ``lists`` of a batch. ``priors`` are factors on the trees' scores, one for each item or person.

    A query whose list stays short looks deeper, until the list is full or its sources have no more. So leaving out
    something that a list doesn't hold never changes that list.
    """

    def __init__(
        self, examination: Examination[Batch], trees: Trees, limits: Limits, priors: Array | None = None
    ) -> None:
        self._examination, self._trees, self._limits, self._priors = examination, trees, limits, priors
        self._rounds: list[_Round] = []
        depth, usual_top = limits.depth, limits.usual_top or limits.top
        self._length = max(limits.top, usual_top) if limits.among is None else limits.top
        if limits.among is not None:
            self.lists = self._add(limits.among)
            return
        is_known = np.ones(examination.banned.height, np.bool_) if limits.is_blank is None else ~limits.is_blank
        nominated = examination.candidates(depth, limits.boosts)
        self.lists = self._add(nominated if is_known.all() else nominated.where(nominated.spread(is_known)))
        while (short := is_known & (self.lists.lengths < self._length)).any():
            if not (short := short & examination.reaches_beyond(depth)).any():
                break
            depth *= _DEEPER
            nominated = examination.candidates(depth, limits.boosts)
            is_new = examination.accumulator.look_up(Rows.of_ones(*self._scored[:2]), nominated) == 0
            ceilings = np.where(self.lists.lengths >= usual_top, self.lists.extremes(np.minimum), np.inf)
            self.lists = self._add(nominated.where(is_new & nominated.spread(short)), ceilings)
        if usual_top > limits.top:
            self.lists = self.lists.where(self.lists.ranks <= limits.top)

    @property
    def candidate_count(self) -> int:
        return sum(len(scored.columns) for scored, *_ in self._rounds)

    def causes(self) -> Causes:
        """What each signal added to each listed score. A phrase and what it names are given where the score rose."""
        examination, signals = self._examination, self._examination.signals
        firsts = offsets_of(np.array([len(one.factors) for one in self._rounds]))
        places = [rows.with_values(np.arange(*firsts[at : at + 2])) for at, (rows, *_) in enumerate(self._rounds)]
        listed = examination.accumulator.look_up(beside(places), self.lists).astype(np.int64)
        features = _joined([one.features for one in self._rounds]).take(listed, axis=1)
        factors = _joined([one.factors for one in self._rounds])[listed]
        names, amounts = [signal.name for signal in signals], np.zeros((len(signals), len(listed)), np.float32)
        amounts[list(map(names.index, self._trees.signals))] = self._trees.contributions(features).T * factors
        for name in self._rounds[0].bonuses:
            amounts[names.index(name)] += _joined([one.bonuses[name] for one in self._rounds])[listed]
        reasons = [signal.reasons(examination.queries, self.lists) for signal in signals]
        phrases, named = (np.array(parts, np.uint32) for parts in zip(*reasons, strict=True))
        first_phrases = offsets_of(np.array([len(signal.phrases) for signal in signals]))
        return Causes(*_moving(amounts, phrases, named, first_phrases))

    @property
    def _scored(self) -> Rows:
        return beside([scored for scored, *_ in self._rounds])

    def _add(self, candidates: Rows, ceilings: Array | None = None) -> Rows:
        """Scores more candidates, each query's below its ceiling, and returns the lists of all so far."""
        examination, limits, names = self._examination, self._limits, self._trees.names
        if limits.allowed is not None:
            candidates = candidates.where(limits.allowed.take(candidates.columns))
        if limits.excluded is not None and len(limits.excluded.columns):
            excluded = Rows.of_ones(*limits.excluded[:2])
            candidates = candidates.where(examination.accumulator.look_up(excluded, candidates) == 0)
        found = examination.features(candidates, frozenset(names))
        if missing := [name for name in names if name not in found]:
            raise InputError(
                f"The ranker learned from the feature {missing[0]!r}, which no signal gives now. Run anew."
            )
        features = as_matrix(found, names, len(candidates.columns))
        factors = np.ones(len(candidates.columns)) if self._priors is None else self._priors.take(candidates.columns)
        bonuses = examination.bonuses(candidates)
        scores = self._trees.scores(features) * factors + sum(bonuses.values())
        if ceilings is not None:
            boosted = scores * (1 if limits.boosts is None else limits.boosts.take(candidates.columns))
            highest = candidates.with_values(boosted).extremes(np.maximum)
            lowered = candidates.spread(np.minimum(1, 0.99 * ceilings / np.where(highest > 0, highest, 1)))
            scores, factors, bonuses = (
                scores * lowered,
                factors * lowered,
                {name: one * lowered for name, one in bonuses.items()},
            )
        self._rounds.append(_Round(candidates.with_values(scores), features, factors, bonuses))
        return limits.cut(self._scored, self._length)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


@kernel
def _moving(
    amounts: Array, phrases: Array, named: Array, first_phrases: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The columns of ``Causes``, from arrays with a row a signal and a column an entry."""
    numbers, moves, size = np.empty((4, amounts.size), np.uint32), np.empty(amounts.size, np.float32), 0
    for entry in range(amounts.shape[1]):
        for signal in range(len(amounts)):
            phrase = phrases[signal, entry] * (amounts[signal, entry] > 0)
            numbers[0, size], numbers[1, size], numbers[2, size] = entry, signal, first_phrases[signal] + phrase
            numbers[3, size], moves[size] = named[signal, entry] if phrase else ABSENT, amounts[signal, entry]
            size += amounts[signal, entry] != 0
    return numbers[0, :size], numbers[1, :size], moves[:size], numbers[2, :size], numbers[3, :size]
