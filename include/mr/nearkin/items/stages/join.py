"""Preferences and columns in; for each (user partition, item), its column beside its users and ratings out.

A partition is one block of ``references`` into the column store, a reference for each item of that partition
of the preferences. Neither side is copied: the columns in every partition would cost gigabytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.items.model.vectors import item_ids
from nearkin.items.scoring.column_store import StoreFiles
from nearkin.items.scoring.column_store_kernels import REFERENCE
from nearkin.items.settings import RecommendSettings
from nearkin.items.stages import split_preferences
from nearkin.storage import Location


@dataclass(frozen=True)
class JoinColumns(Job[Location]):
    """Looks up, for each item of a partition's preferences, where its column lies in the store."""

    is_quick = True
    preferences: list[Location]
    directory: Location
    holds_own: bool

    def splits(self) -> list[Location]:
        return self.preferences

    def side_inputs(self) -> list[Location]:
        return [self.directory]

    def map(self, split: Location, task: Task) -> Note:
        preferences = Block.read(split)
        directory = Block.from_bytes(task.side_input(self.directory))["references"].view(REFERENCE)
        references = directory.take(preferences["items"])
        task.save(f"joined-{task.number:06d}", Block(references=references.view(np.uint64)))
        users = np.diff(preferences["offsets"])
        task.count("PREFERENCES", users.sum())
        task.count("PARTIAL_PRODUCTS", (users * (references["length"] + (not self.holds_own))).sum())


def run(context: Context[RecommendSettings]) -> None:
    preferences = split_preferences.partitions(context.work("split_preferences"))
    store = context.work("wrap_columns")
    context.run(JoinColumns(preferences, StoreFiles.of(store).directory, store.facts["holds_own"]))


def partitions(work: Work) -> list[Location]:
    """The stage's file for each partition, in user order."""
    return work.files("joined-")


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's column, beside its users and their ratings."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    store = StoreFiles.of(inspection.works["wrap_columns"]).open()
    joined = np.zeros(len(ids), REFERENCE)
    keys = split_preferences.partitions(inspection.works["split_preferences"])
    for preferences, references in zip(keys, partitions(inspection.works["join"]), strict=True):
        joined[Block.read(preferences)["items"]] = Block.read(references)["references"].view(REFERENCE)
    store = store._replace(references=joined)
    for item, preferences_of_item in split_preferences.preferences_by_item(inspection):
        yield Record(ids[item], {"column": store.record(ids, item), **preferences_of_item})
