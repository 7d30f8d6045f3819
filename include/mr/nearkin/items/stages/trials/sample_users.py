"""Parsed rows in; all the rows of users drawn at random out: everyone, if that is within the limits of ``auto``.

A dated run draws from the rows that all the days of its period share, so that they all choose the same model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.items.tuning.split_rows import Part, parsed_facts, write_parts
from nearkin.kernels.chance import hash_ids

MOST_ROWS = 500_000
MOST_VISITS = 100_000_000
"""The sum of the squares of users' counts of items, which is what a model costs."""
# Not the default seed of `evaluate`, whose held-out rows these must have nothing to do with.
_SEED = 2**40
_ALWAYS = (-(2**63), 2**63 - 1)
_PERIODS_A_WINDOW = 4


@dataclass(frozen=True)
class SampleUsers(Job[None]):
    parsed: Parsed
    piece: str
    shared: tuple[int, int]
    """When the period's rows start and end."""
    most_rows: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        current = [stored for stored in self.parsed.blocks if not stored.before_window]
        span, count = _ALWAYS, sum(stored.rows for stored in current)
        if self.shared != _ALWAYS:
            in_period = sum(int((self._side(stored, self.shared) == 0).sum()) for stored in current)
            # In a shop's first days, the start of the period says too little.
            span, count = (self.shared, in_period) if 2 * in_period >= count else (span, count)
        drawn = self._draw(current, span, self.most_rows / count, task)
        task.count("USERS_SAMPLED", len(drawn))
        return write_parts(self._parts(drawn, span, task), self.piece, "all", task), span != _ALWAYS

    def _side(self, stored: StoredBlock, span: tuple[int, int]) -> Array:
        """For each row: -1 before the span, 0 in it, and 1 after it."""
        if stored.before_window or span == _ALWAYS:
            return np.full(stored.rows, -stored.before_window)
        times = times_of(stored, stored.read()) if stored.day_start is None else np.full(stored.rows, stored.day_start)
        return np.searchsorted(span, times, side="right") - 1

    def _draw(self, blocks: list[StoredBlock], span: tuple[int, int], share: float, task: Task) -> Array:
        """The hashes of the users."""
        owners, pairs = np.empty((2, 0), np.uint64)
        for stored in blocks:
            task.heartbeat()
            rows = LoadedRows.read(self.parsed, stored)
            users = hash_ids(rows.users, _SEED)
            if (chosen := (self._side(stored, span) == 0) & (users <= share * 2.0**64)).any():
                theirs = users[chosen] + hash_ids(rows.where(chosen).items, 0)
                theirs, firsts = np.unique(theirs, return_index=True)
                owners, pairs = np.append(owners, users[chosen][firsts]), np.append(pairs, theirs)
        drawn, lengths = np.unique(owners[np.unique(pairs, return_index=True)[1]], return_counts=True)
        costs = lengths**2.0
        kept = costs <= MOST_VISITS / 10
        return np.asarray(drawn[kept & (np.cumsum(costs * kept) <= MOST_VISITS)])

    def _parts(self, drawn: Array, span: tuple[int, int], task: Task) -> Iterator[Part]:
        for stored in self.parsed.blocks:
            rows, side = LoadedRows.read(self.parsed, stored), self._side(stored, span)
            users = hash_ids(rows.users, _SEED)
            chosen = users <= drawn.max(initial=0)
            chosen[chosen] = np.isin(users[chosen], drawn)
            task.count("ROWS_SAMPLED", (chosen & (side == 0)).sum())
            yield rows.where(chosen & (side < 0)), None
            yield rows.where(chosen & (side == 0)), LoadedRows(rows.users[:0], rows.items[:0])


def run(context: Context[RecommendSettings]) -> Facts:
    rows, settings = context.work("read_ratings"), context.settings
    parsed, day, shared = Parsed.of(rows), settings.day, _ALWAYS
    period = min(settings.retune_days, (settings.window_days or 2**31) // _PERIODS_A_WINDOW)
    first = day
    if day and period > 1 and is_timed(parsed):
        first = date.fromordinal(max(1, day.toordinal() - day.toordinal() % period))
        start = first + timedelta(period - settings.window_days) if settings.window_days else date.min
        shared = start_of_day(start, settings.timezone), start_of_day(first + timedelta(1), settings.timezone)
    piece = context.piece_key(rows.manifest.fingerprint, shared)
    ((blocks, by_period),) = context.run(SampleUsers(parsed, piece, shared, MOST_ROWS)).mapped
    day = first if by_period else day
    return parsed_facts(context, piece, [blocks]) | {"day": day and day.isoformat()}
