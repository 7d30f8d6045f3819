"""Parsed rows in; those that all the days of the run's period share out, with a digest of them.

The model is tuned and the ranker learned on these. So both stay the same through a period, which is fixed by the
calendar, and a backfill gives what the nightly run gave.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.ingest.events.returns import pair_keys
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.items.tuning.split_rows import Part, parsed_facts, write_parts
from nearkin.kernels.chance import mixed

_ALWAYS = (-(2**63), 2**63 - 1)
_PERIODS_A_WINDOW = 4


@dataclass(frozen=True)
class CutToPeriod(Job[None]):
    """Notes the blocks, a digest of their rows, and whether they are the period's rather than all."""

    is_bookkeeping = True
    parsed: Parsed
    piece: str
    shared: tuple[int, int]
    """When the period's rows start and end."""

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        current, span = [stored for stored in self.parsed.blocks if not stored.before_window], _ALWAYS
        if self.shared != _ALWAYS:
            in_period = sum(int((_side(stored, self.shared) == 0).sum()) for stored in current)
            # In a shop's first days, the start of the period says too little.
            span = self.shared if 2 * in_period >= sum(stored.rows for stored in current) else span
        digest = _Digest()
        note = write_parts(map(digest.add, self._parts(span)), self.parsed.events, self.piece, "all", task)
        return note | {"digest": [digest.rows, digest.total], "by_period": span != _ALWAYS}

    def _parts(self, span: tuple[int, int]) -> Iterator[Part]:
        """Earlier rows lose their events: which of their returns stand depends on where the day's window starts."""
        for stored in self.parsed.blocks:
            rows = LoadedRows.read(self.parsed, stored)
            if stored.before_window:
                yield replace(rows, events=None), None
                continue
            if ((side := _side(stored, span)) < 0).any():
                yield replace(rows.where(side < 0).as_earlier(self.parsed.events), events=None), None
            yield rows.where(side == 0) if side.any() else rows, LoadedRows(rows.users[:0], rows.items[:0])


def _side(stored: StoredBlock, span: tuple[int, int]) -> Array:
    """For each row: -1 before the span, 0 in it, and 1 after it."""
    if span == _ALWAYS:
        return np.zeros(stored.rows, np.int8)
    times = times_of(stored, stored.read()) if stored.day_start is None else np.full(stored.rows, stored.day_start)
    return np.searchsorted(span, times, side="right") - 1


@dataclass
class _Digest:
    """A sum over rows, which doesn't depend on how they are cut into blocks. Order counts only within the period."""

    rows: int = 0
    total: int = 0

    def add(self, part: Part) -> Part:
        rows, held = part
        if not len(rows.users):
            return part
        hashes = pair_keys(rows.users, rows.items)
        if held is not None:
            ratings = None if rows.ratings is None else rows.ratings.astype(np.float64).view(np.uint64)
            for column in (ratings, rows.times, rows.events, np.arange(self.rows, self.rows + len(hashes))):
                hashes = hashes if column is None else mixed(hashes + column.astype(np.uint64))
            self.rows += len(hashes)
        self.total = (self.total + int(hashes.sum())) % 2**64
        return part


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
    (note,) = context.run(CutToPeriod(parsed, piece, shared)).mapped
    day = first if note["by_period"] else day
    return parsed_facts(context, piece, [note]) | {"day": day and day.isoformat(), "digest": note["digest"]}
