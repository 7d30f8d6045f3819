"""Folds: copies of the matrix that each lack a tenth of the links. Features come from a copy, and labels from the rest.

Where links have times, a fold lacks all that came after its cut, so the ranker learns to foresee.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import ceil

import numpy as np

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.friends.matrix import FOLLOWERS, FRIENDS, HELD_OUT, KINDS, Matrix, link_chance, write_matrix
from nearkin.friends.scoring import Evidence
from nearkin.friends.times import SAMPLED_TIMES, Clock, cut_before
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

FOLD = "fold-"
_SHARE = 0.1
# Going further back, the network is no longer like today's.
_MOST_RANDOM, _MOST_BY_TIME = 10, 5
_SEED = 2**63 + 1
_ENTRIES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Fold:
    """Which links one copy of the matrix lacks: a random tenth, or all those after the time ``cut``."""

    number: int
    cut: float | None = None
    until: float | None = None
    """By time, the links after the cut and up to this are the labels."""

    @property
    def prefix(self) -> str:
        return f"{FOLD}{self.number}-"

    def labels(self, matrix: Matrix, users: Array) -> Rows:
        """A row for each user, of the links to predict. ``matrix`` is the whole one."""
        friends = matrix.of(FRIENDS, users)
        if self.cut is None:
            return friends.where(self._is_drawn(friends.spread(users), friends.columns, matrix.directed))
        times = matrix.times_of(FRIENDS, users).values
        return friends.where((times > self.cut) & (times <= self.until))

    def remainder(self, matrix: Matrix, users: int) -> Iterator[tuple[Rows, Array | None]]:
        """The rows that the fold keeps, in parts for ``write_matrix``. What an evaluation holds out is left out too."""
        bounds = np.append(np.arange(users) * KINDS, np.arange(KINDS * users, matrix.rows.height + 1))
        for first, last in chunk_ranges((np.diff(matrix.rows.offsets[bounds]) + KINDS) / _ENTRIES_AT_ONCE):
            part = matrix.rows.part(bounds[first], bounds[last])
            times = matrix.times
            if times is not None:
                times = times[matrix.rows.offsets[bounds[first]] : matrix.rows.offsets[bounds[last]]]
            rows = np.arange(bounds[first], bounds[last])
            kinds = part.spread(np.where(rows < KINDS * users, rows % KINDS, KINDS))
            kept = kinds != HELD_OUT
            if times is not None and self.cut is not None:
                kept &= times <= self.cut
            else:
                owners, outwards, inwards = part.spread(rows // KINDS), kinds == FRIENDS, kinds == FOLLOWERS
                kept[outwards] = ~self._is_drawn(owners[outwards], part.columns[outwards], matrix.directed)
                kept[inwards] = ~self._is_drawn(part.columns[inwards], owners[inwards], matrix.directed)
            left = part.with_values(np.where(kinds == FRIENDS, 1.0, part.values)).where(kept)
            yield left, None if times is None else times[kept]

    def _is_drawn(self, users: Array, others: Array, directed: bool) -> Array:
        drawn: Array = (link_chance(users, others, directed, _SEED) / _SHARE).astype(np.int64) == self.number
        return drawn


@dataclass(frozen=True)
class MakeFolds(Job[None]):
    """Writes folds until about ``wanted_users`` have a label. Notes them, those users' count, and all the clocks."""

    evidence: Evidence
    wanted_users: int

    def splits(self) -> list[None]:
        return [None]

    def side_inputs(self) -> list[Location]:
        return self.evidence.matrix

    def map(self, split: None, task: Task) -> Note:
        matrix, count = self.evidence.open_matrix(task), self.evidence.users
        degrees = matrix.counts(FRIENDS, np.arange(count))
        ranges = [np.arange(*bounds) for bounds in chunk_ranges((degrees + 1) / _ENTRIES_AT_ONCE)]
        times, now = _sampled_times(matrix, ranges, ceil(degrees.sum() / SAMPLED_TIMES))
        folds, clocks, users = [], [], 0
        for fold in _folds(times, now):
            users += sum(int(np.count_nonzero(fold.labels(matrix, some).lengths)) for some in ranges)
            write_matrix(fold.remainder(matrix, count), count, task, timed=bool(len(times)), prefix=fold.prefix)
            clock = Clock(now, 1.0) if fold.cut is None else Clock.of(fold.cut, times[times <= fold.cut])
            folds.append(asdict(fold))
            clocks.append(clock if len(times) else None)
            # A fold costs a copy of the matrix, which a few more users don't repay.
            if users >= 0.8 * self.wanted_users:
                break
        return {"folds": folds, "clocks": clocks, "users": users, "clock": Clock.of(now, times) if len(times) else None}


def _sampled_times(matrix: Matrix, ranges: list[Array], step: int) -> tuple[Array, float]:
    """Every ``step``-th time of a link, and the latest time of all, which also ends the sample."""
    if matrix.times is None:
        return np.empty(0), 0.0
    samples, now = [], -np.inf
    for users in ranges:
        times = matrix.times_of(FRIENDS, users).values
        samples.append(times[::step].copy())
        now = max(now, float(times.max(initial=now)))
    return np.concatenate([*samples, [now]]), now


def _folds(times: Array, until: float) -> list[Fold]:
    """Folds by time, the latest first, or random ones if the times can't be cut."""
    folds: list[Fold] = []
    while len(folds) < _MOST_BY_TIME and (cut := cut_before(times[times <= until], _SHARE)) is not None:
        folds.append(Fold(len(folds), cut, until))
        until = cut
    return folds or [Fold(number) for number in range(_MOST_RANDOM)]
