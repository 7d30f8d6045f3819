"""Notices days of links that repeat each other, as daily copies of a whole graph do."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median_low

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.friends.settings import FriendSettings
from nearkin.ingest.events.parsed import Parsed, StoredBlock
from nearkin.kernels.chance import hash_ids, mixed

DayAndNext = tuple[list[StoredBlock], list[StoredBlock]]

# Several, so that one file that was delivered twice stops no run.
_DAYS_COMPARED = 6
_SAMPLED_LINKS = 1 << 16


@dataclass(frozen=True)
class MeasureRepeats(Job[DayAndNext]):
    """Notes, for each day, the share of its first links that the next day lists again."""

    links: Parsed
    days: list[DayAndNext]

    def splits(self) -> list[DayAndNext]:
        return self.days

    def map(self, split: DayAndNext, task: Task) -> Note:
        day, next_day = split
        sample = np.unique(self._hashes(day[0])[:_SAMPLED_LINKS])
        repeated = np.zeros(len(sample), np.bool_)
        for stored in next_day:
            task.heartbeat()
            repeated |= np.isin(sample, self._hashes(stored))
        return float(repeated.mean())

    def _hashes(self, stored: StoredBlock) -> Array:
        """A uint64 for each row of the block, which is the same for the same link on any day."""
        block = stored.read()
        users = hash_ids(block.arrow("users").cast(self.links.user_type), 0)
        others = hash_ids(block.arrow("items").cast(self.links.item_type), 0)
        return np.asarray(mixed(users) ^ others)


def refuse_snapshots(context: Context[FriendSettings], links: Parsed, option: str) -> None:
    """Refuse days that mostly repeat the day before: added up, they would keep every link that has ended.

    Taking the newest day alone would be a guess too, since exports of the last month's new links look the same.
    """
    days = [list(blocks) for _, blocks in groupby(links.blocks, lambda stored: stored.day_start)]
    if context.settings.links_add_up or len(days) < 2:
        return
    job = MeasureRepeats(links, list(pairwise(days[-_DAYS_COMPARED:])))
    if (repeated := median_low(context.run(job, on_driver=True).mapped)) > 0.5:
        raise InputError(
            f"The days of {option} repeat {repeated:.0%} of the links of the day before. If each day holds the whole "
            f"graph, name one day's folder, as in {option} 'links/dt={{day}}', so that links which have ended are "
            "gone. If every day's links still count, give --links-add-up."
        )
