"""A published result's lists, ready to be measured against later rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.evaluation.published import BYTES_PER_PAIR, Published
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.results.result import Result


def published_lists(result: Result, top: int | None = None) -> Published:
    manifest = result.manifest
    if "recommendations" not in manifest.tables:
        raise InputError(f"{result.output} holds {manifest.kind}. Only item recommendations can be measured so.")
    if top and top > manifest.settings["top"]:
        raise InputError(f"The lists in {result.output} have at most {manifest.settings['top']} items. Lower --top.")
    return Published(
        lambda: result.batches("recommendations", ["user", "rank", "item"]),
        result.schema("recommendations").field("user").type,
        top or manifest.settings["top"],
        manifest.counters["item_index"]["ITEMS"],
        f"the lists published for {manifest.day}" if manifest.day else "the published lists",
    )


@dataclass(frozen=True)
class LookBack(Job[None]):
    parsed: Parsed
    day_start: int
    earlier: Result
    task_bytes: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        blocks = [
            one for one in self.parsed.blocks if not one.before_window and one.day_start in (None, self.day_start)
        ]

        def pairs() -> Iterator[tuple[pa.Array, pa.Array]]:
            for stored in blocks:
                task.heartbeat()
                rows = LoadedRows.read(self.parsed, stored)
                rows = rows.where(rows.is_goal(self.parsed.events)).liked()
                if stored.day_start is None and rows.times is not None:
                    rows = rows.where(rows.times >= self.day_start)
                yield rows.users, rows.items

        passes = sum(len(users) for users, _ in pairs()) * BYTES_PER_PAIR // self.task_bytes + 1
        return published_lists(self.earlier).measure(pairs, "the next day's rows", passes)
