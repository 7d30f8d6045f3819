"""The period's rows in; all the rows of users drawn at random out: everyone, if that is within ``auto``'s limits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed, StoredBlock
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.items.tuning.split_rows import Part, parsed_facts, write_parts
from nearkin.kernels.chance import hash_ids

MOST_ROWS = 500_000
MOST_VISITS = 100_000_000
"""The sum of the squares of users' counts of items, which is what a model costs."""
# Not the default seed of `evaluate`, whose held-out rows these must have nothing to do with.
_SEED = 2**40


@dataclass(frozen=True)
class SampleUsers(Job[None]):
    parsed: Parsed
    piece: str
    most_rows: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        current = [stored for stored in self.parsed.blocks if not stored.before_window]
        drawn = self._draw(current, self.most_rows / sum(stored.rows for stored in current), task)
        task.count("USERS_SAMPLED", len(drawn))
        return write_parts(self._parts(drawn, task), self.parsed.events, self.piece, "all", task)

    def _draw(self, blocks: list[StoredBlock], share: float, task: Task) -> Array:
        """The hashes of about that share of the users, less those whose items would cost too much."""
        owners, pairs = np.empty((2, 0), np.uint64)
        for stored in blocks:
            task.heartbeat()
            rows = LoadedRows.read(self.parsed, stored)
            users = hash_ids(rows.users, _SEED)
            if (chosen := users <= share * 2.0**64).any():
                theirs = users[chosen] + hash_ids(rows.where(chosen).items, 0)
                theirs, firsts = np.unique(theirs, return_index=True)
                owners, pairs = np.append(owners, users[chosen][firsts]), np.append(pairs, theirs)
        drawn, lengths = np.unique(owners[np.unique(pairs, return_index=True)[1]], return_counts=True)
        costs = lengths**2.0
        kept = costs <= MOST_VISITS / 10
        return np.asarray(drawn[kept & (np.cumsum(costs * kept) <= MOST_VISITS)])

    def _parts(self, drawn: Array, task: Task) -> Iterator[Part]:
        for stored in self.parsed.blocks:
            rows = LoadedRows.read(self.parsed, stored)
            users = hash_ids(rows.users, _SEED)
            chosen = users <= drawn.max(initial=0)
            chosen[chosen] = np.isin(users[chosen], drawn)
            task.count("ROWS_SAMPLED", chosen.sum() * (not stored.before_window))
            yield rows.where(chosen), None if stored.before_window else LoadedRows(rows.users[:0], rows.items[:0])


def run(context: Context[RecommendSettings]) -> Facts:
    rows = context.work("read_ratings")
    piece = context.piece_key(rows.manifest.fingerprint)
    return parsed_facts(context, piece, context.run(SampleUsers(Parsed.of(rows), piece, MOST_ROWS)).mapped)
