"""Profiles and parsed rows in; all their users, and the items, in id order out. Also cuts the matrix into ranges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.errors import InputError
from nearkin.formats.matching import as_text
from nearkin.friends.inputs import Inputs, Stored, numbers_of
from nearkin.friends.matrix import INDEX, KINDS
from nearkin.friends.settings import FriendSettings
from nearkin.ingest.events.parsed import joined_ids
from nearkin.ingest.profiles.users import USERS, Users
from nearkin.kernels.numbering import ABSENT, number
from nearkin.storage import Location

_MERGE_BYTES = 8 << 20
# One user's scores may reach everybody, and are held in several arrays.
_BYTES_PER_USER = 112
_BYTES_PER_ITEM = 24


@dataclass(frozen=True)
class IndexUsers(Job[list[Stored]]):
    """Gathers the distinct ids of all inputs, saves the index, and notes ranges of the matrix of about equal size.

    Mappers send blocks of ids under ``users``, ``items`` or ``excluded``, with how many ``rows`` name each.
    """

    inputs: Inputs
    shares: list[list[Stored]]
    profiles: list[Location]
    partitions: int

    def splits(self) -> list[list[Stored]]:
        return self.shares or [[]]

    def map(self, split: list[Stored], task: Task) -> Note:
        for file in self.profiles if task.number == 0 else ():
            ids = Users.from_bytes(file.view()).ids
            task.emit(0, Block(users=ids, rows=np.zeros(len(ids))))
        for source, stored in split:
            block = stored.read()
            first = "excluded" if source == "exclude" else "users"
            for name, column in ((first, "users"), ("items" if source == "interests" else first, "items")):
                ids, numbers = number(block.arrow(column))
                task.emit(0, Block(**{name: as_text(ids) if source == "exclude" else ids}, rows=np.bincount(numbers)))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        waiting = defaultdict[str, list[Block]](list)
        room = defaultdict[str, int](lambda: _MERGE_BYTES)
        for block in blocks:
            name = next(name for name in ("users", "items", "excluded") if name in block)
            held = waiting[name]
            held.append(block)
            room[name] -= block.nbytes
            if room[name] < 0:
                ids, rows = self._merged(name, held)
                held[:] = [Block(**{name: ids}, rows=rows)]
                room[name] = max(_MERGE_BYTES, held[0].nbytes)
        (users, user_rows), (items, item_rows) = (self._merged(name, waiting[name]) for name in ("users", "items"))
        task.count("USERS_WITH_ROWS", int(np.count_nonzero(user_rows)))
        if waiting["excluded"] and len(users):
            excluded, rows = self._merged("excluded", waiting["excluded"])
            places = numbers_of(excluded, users)
            user_rows[places[places != ABSENT]] += rows[places != ABSENT]
        task.save(INDEX, Block(users=users, items=items))
        task.count("USERS", len(users))
        task.count("ITEMS", len(items))
        rows = np.concatenate([user_rows, item_rows])
        starts = [start for start, _ in chunk_ranges(rows * self.partitions / (rows.sum() + 1))]
        cuts = [start + (KINDS - 1) * min(start, len(users)) for start in [*starts, len(rows)]]
        return {"cuts": cuts, "id_type": str(users.type), "id_bytes": users.nbytes + items.nbytes}

    def _merged(self, name: str, blocks: list[Block]) -> tuple[pa.Array, Array]:
        """The blocks' distinct ids under ``name``, in order, and how many rows name each."""
        kind = {"users": self.inputs.user_type, "items": self.inputs.item_type, "excluded": pa.string()}[name]
        if not blocks:
            return pa.nulls(0, kind), np.zeros(0)
        ids, numbers = number(joined_ids([block.arrow(name) for block in blocks], kind))
        return ids.cast(kind), np.bincount(numbers, Block.concatenate(blocks, "rows")[0]).astype(np.float64)


def run(context: Context[FriendSettings]) -> Facts:
    vectors = context.work("preparevectors")
    profiles = vectors.files(USERS) if vectors.facts["users"] else []
    inputs = Inputs.of(context, [vectors.facts["id_type"]] if profiles else [])
    if not profiles and all(source == "exclude" for source, _ in inputs.blocks):
        raise InputError("The input has no users. Check its paths, and --day, --window-days, --where and --drop-users.")
    job = IndexUsers(
        inputs, inputs.shares(context.budget), profiles, context.budget.partitions_for(inputs.working_bytes)
    )
    facts: Facts = context.run(job).reduced[0]
    users = context.counter("USERS")
    items = context.counter("ITEMS")
    needed = users * _BYTES_PER_USER + items * _BYTES_PER_ITEM + facts["id_bytes"]
    context.budget.require(needed, f"Holding {users:,} users and {items:,} items")
    return facts


def user_ids(work: Work) -> pa.Array:
    """All users' ids, by number, from this stage's work."""
    return Block.read(work.file(INDEX)).arrow("users")


def records(inspection: Inspection) -> Iterator[Record]:
    for position, user in enumerate(user_ids(inspection.works["user_index"]).to_pylist()):
        if inspection.concerns(user):
            yield Record(user, position)
