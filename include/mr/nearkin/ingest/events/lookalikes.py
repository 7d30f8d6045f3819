"""Searches the parsed rows for users whose ids are like those of ``--drop-users``."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from nearkin.contract.context import Context
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import JobSettings
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdList
from nearkin.ingest.events.parsed import StoredBlock, joined_ids, shares

_ROWS_A_TASK = 2_000_000


@dataclass(frozen=True)
class FindLookalikes(Job[list[StoredBlock]]):
    is_bookkeeping = True
    blocks: list[StoredBlock]
    columns: dict[str, pa.DataType]
    dropped_users: Sequence[InputFile]

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.blocks, 1 + sum(block.rows for block in self.blocks) // _ROWS_A_TASK)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        dropped = IdList(self.dropped_users)
        columns = (
            joined_ids([stored.read().arrow(name).unique() for stored in split], kind)
            for name, kind in self.columns.items()
        )
        return [pair for column in columns for pair in dropped.lookalikes(column)]


def find_lookalikes(
    context: Context[JobSettings], blocks: list[StoredBlock], columns: dict[str, pa.DataType]
) -> list[Sequence[str]]:
    """As ``IdList.lookalikes``, over the blocks' ``columns`` that hold users, which are given with their types."""
    lists = context.files("drop_users")
    if not blocks or not len(IdList(lists).ids):
        return []
    return [pair for note in context.run(FindLookalikes(blocks, columns, lists)).mapped for pair in note]
