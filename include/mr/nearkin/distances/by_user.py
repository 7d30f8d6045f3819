"""The table ``nearest``: each user's first pairs again, in order of user, so that a look-up reads one row group."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.distances.pair_kernels import split_pairs
from nearkin.distances.searches import Nearest, measured
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.ingest.profiles.users import Users
from nearkin.kernels.grouping import group_by
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.kernels.tree import Tree
from nearkin.storage import Location

MOST_PER_USER = 50
BYTES_PER_ENTRY = 64
_GROUP_ROWS = 1 << 15
_TILE = 1 << 19


@dataclass(frozen=True)
class ListByUser(Job[Location | int]):
    """Sends each pair to both of its users. A reducer takes a range of users, and keeps the first pairs of each."""

    users: Location
    tree: Location
    saved: list[Location]
    """Files of all the result's pairs. Where those are too many, there are none, and ``search`` finds enough."""
    search: Nearest
    ranges: int

    def splits(self) -> list[Location] | range:
        return self.saved or range(self.ranges)

    def side_inputs(self) -> list[Location]:
        return [self.users] if self.saved else [self.users, self.tree]

    @property
    def keys(self) -> int:
        return self.ranges

    def map(self, split: Location | int, task: Task) -> Note:
        users = Users.from_bytes(task.side_input(self.users))
        for pairs in self._pairs(split, users, task):
            task.heartbeat()
            first, second = (half // self._range_size(users) for half in split_pairs(pairs))
            apart = first != second
            keys = np.append(first, second[apart]).astype(np.uint32)
            offsets, routed, _ = group_by(keys, self.ranges, np.append(pairs, pairs[apart]), pairs[:0])
            for key in np.flatnonzero(np.diff(offsets)).tolist():
                task.emit(key, Block(pairs=routed[offsets[key] : offsets[key + 1]]))

    def _pairs(self, split: Location | int, users: Users, task: Task) -> Iterator[Array]:
        if isinstance(split, Location):
            yield Block.read(split)["pairs"]
        else:
            tree = Tree.from_bytes(task.side_input(self.tree))
            yield from (pairs for _, pairs in self.search.tiles(users, tree, split, self.ranges, _TILE))

    def _range_size(self, users: Users) -> int:
        return -(-len(users) // self.ranges)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        users = Users.from_bytes(task.side_input(self.users))
        (pairs,) = Block.concatenate(blocks, "pairs")
        if not self.saved:
            # Two users who are among each other's nearest find their pair twice.
            pairs.sort()
            pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
        size, distances = self._range_size(users), measured(users, pairs)[0]
        first, second = (half.astype(np.uint32) for half in split_pairs(pairs))
        owners, others = np.append(first, second), np.append(second, first)
        here = owners // size == key
        closeness = -np.append(distances, distances)[here]
        theirs = Rows(*group_by(owners[here] % np.uint32(size), size, others[here], closeness))
        kept = Accumulator(len(users)).largest(theirs, MOST_PER_USER, -np.inf)
        owners = kept.spread(np.arange(key * size, (key + 1) * size, dtype=np.uint32))
        write_nearest(task, users.ids, owners, kept, kept.spread(theirs.lengths > MOST_PER_USER))


def write_nearest(task: Task, ids: pa.Array, owners: Array, kept: Rows, has_more: Array) -> None:
    """Writes a part. ``kept`` has the other users and their negated distances; the arrays have an entry for each."""
    schema = table_schema(id=ids.type, other=ids.type, distance=pa.float64(), has_more=pa.bool_())
    with task.create_part("nearest") as part, TableWriter(part, schema, keys=["id"], repeating=["id"]) as table:
        for first in range(0, len(owners), _GROUP_ROWS):
            task.heartbeat()
            rows = slice(first, first + _GROUP_ROWS)
            pair = named(owners[rows], ids), named(kept.columns[rows], ids)
            table.write(*pair, to_arrow(-kept.values[rows]), to_arrow(has_more[rows]))
