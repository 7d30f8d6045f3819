"""User vectors in; the same ratings keyed by (user partition, item) out.

A partition is one block: its ``items`` ascending, and by ``offsets`` their ``users`` and ``ratings``. Users are
positions in that partition of the user vectors.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.items.model.vectors import item_ids, vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.grouping import transpose
from nearkin.storage import Location


@dataclass(frozen=True)
class KeyByItem(Job[Location]):
    """Transposes each partition, from a row a user to a row an item."""

    is_quick = True
    vectors: list[Location]
    item_count: int

    def splits(self) -> list[Location]:
        return self.vectors

    def map(self, split: Location, task: Task) -> Note:
        vectors = Block.read(split)
        ratings = np.empty_like(vectors["ratings"])
        offsets, users = transpose(vectors["offsets"], vectors["items"], self.item_count, vectors["ratings"], ratings)
        items = np.flatnonzero(offsets[1:] > offsets[:-1])
        preferences = Block(
            items=items.astype(np.uint32), offsets=np.append(offsets[items], len(users)), users=users, ratings=ratings
        )
        task.save(f"preferences-{task.number:06d}", preferences)
        task.count("PREFERENCES", len(users))


def run(context: Context[RecommendSettings]) -> None:
    vectors = vector_files(context.work("user_vectors"))
    context.run(KeyByItem(vectors, context.work("item_index").facts["items"]))


def partitions(work: Work) -> list[Location]:
    """The stage's file for each partition, in user order."""
    return work.files("preferences-")


def preferences_by_item(inspection: Inspection) -> Iterator[tuple[int, Mapping[str, list[Any]]]]:
    """Each item's users and ratings, across the partitions."""
    users = [Block.read(file).arrow("users") for file in vector_files(inspection.works["user_vectors"])]
    blocks = map(Block.read, partitions(inspection.works["split_preferences"]))
    parts = [(block["items"], block["offsets"], block.arrow("users"), block["ratings"]) for block in blocks]
    for item in range(inspection.works["item_index"].facts["items"]):
        entries: list[tuple[Any, float]] = []
        for ids, (items, offsets, numbers, ratings) in zip(users, parts, strict=True):
            start, stop = offsets[np.searchsorted(items, np.array([item, item + 1], items.dtype))].tolist()
            entries += zip(ids.take(numbers[start:stop]).to_pylist(), ratings[start:stop].tolist(), strict=True)
        if wanted := [entry for entry in entries if inspection.concerns(entry[0])]:
            yield item, {"users": [user for user, _ in wanted], "ratings": [rating for _, rating in wanted]}


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's users, and their ratings."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    for item, preferences in preferences_by_item(inspection):
        yield Record(ids[item], preferences)
