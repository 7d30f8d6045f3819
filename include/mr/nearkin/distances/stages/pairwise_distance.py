"""Users' vectors in; the table ``distances`` out, in ascending order of (distance, id1, id2) across its parts.

Map: find tiles of pairs, and send each pair to the range that holds it. Reduce: sort a range and write it.
A second job writes the table ``nearest``, for look-ups.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.effort import require_time
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.distances import by_user, direct_parquet, histogram
from nearkin.distances.pair_kernels import pair_type, sort_pairs, split_pairs
from nearkin.distances.ranges import Ranges, Sizes
from nearkin.distances.searches import AllPairs, Nearest, PairSearch, Within, all_pairs, measured, search_seconds
from nearkin.distances.settings import DistanceSettings
from nearkin.formats.ids import type_named
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.ingest.profiles.users import USERS, Users
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Rows
from nearkin.kernels.tree import Tree
from nearkin.storage import Location
from nearkin.units import counted, format_bytes

_TREE, _PAIRS = "tree", "pairs-"
_GROUP_ROWS = 1 << 19
# Searching a tree for one user takes about as long as sorting this many pairs.
_PAIRS_PER_SEARCH = 64
_WAYS_OUT = "Keep fewer pairs with --nearest K or --max-distance D, or fewer users with --where; or make room."


@dataclass(frozen=True)
class PlanRanges(Job[None]):
    """One task builds the tree, and samples the pairs."""

    users: Location
    search: PairSearch
    sizes: Sizes

    def splits(self) -> list[None]:
        return [None]

    def side_inputs(self) -> list[Location]:
        return [self.users]

    def map(self, split: None, task: Task) -> Note:
        users = Users.from_bytes(task.side_input(self.users))
        points = users.points()
        tree = Tree.build(points.vectors, points.offsets, points.members)
        task.save(_TREE, tree.to_block())
        seconds = search_seconds(self.search, tree) if isinstance(self.search, Within | Nearest) else 0.0
        sample, pairs = self.search.sample(users, tree, self.sizes.sampling_rate)
        ranges = Ranges.of_sample(*measured(users, sample), self.sizes.ranges(pairs))
        return pairs, seconds, ranges.distances, ranges.pairs


@dataclass(frozen=True)
class SortPairs(Job[int]):
    users: Location
    tree: Location | None
    search: PairSearch
    ranges: Ranges
    mappers: int
    tile: int
    saves_pairs: bool

    def splits(self) -> range:
        return range(self.mappers)

    def side_inputs(self) -> list[Location]:
        return [self.users, self.tree] if self.tree else [self.users]

    @property
    def keys(self) -> int:
        return len(self.ranges)

    def map(self, split: int, task: Task) -> Note:
        users = Users.from_bytes(task.side_input(self.users))
        tree = Tree.from_bytes(task.side_input(self.tree)) if self.tree else None
        for distances, pairs in self.search.tiles(users, tree, split, self.mappers, self.tile):
            task.heartbeat()
            task.count("MAP_OUT_COUNTER", len(pairs))
            for key, routed in enumerate(self.ranges.divide(distances, pairs) if len(pairs) else ()):
                if len(routed):
                    task.emit(key, Block(pairs=routed))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        users = Users.from_bytes(task.side_input(self.users))
        (pairs,) = Block.concatenate(blocks, "pairs")
        if not self.search.in_order:
            pairs.sort()
            pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
        distances, pairs = measured(users, pairs)
        sort_pairs(distances.view(np.uint64), pairs, np.empty(len(pairs), np.uint64), np.empty_like(pairs))
        _write(task, users.ids, distances, pairs)
        if self.saves_pairs:
            task.save(f"{_PAIRS}{key:06d}", Block(pairs=pairs))
        task.count("REDUCE_COUNTER", len(pairs))
        return histogram.count_sorted(distances)


@dataclass(frozen=True)
class WriteNoPairs(Job[None]):
    """Empty tables still have their columns."""

    id_type: pa.DataType

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        ids, nobody = pa.nulls(0, self.id_type), np.empty(0, np.uint32)
        _write(task, ids, np.empty(0), nobody)
        by_user.write_nearest(task, ids, nobody, Rows.empty(0), np.empty(0, np.bool_))


def _write(task: Task, ids: pa.Array, distances: Array, pairs: Array) -> None:
    groups = [slice(first, first + _GROUP_ROWS) for first in range(0, len(pairs), _GROUP_ROWS)]
    with task.create_part("distances") as part:
        if len(pairs) and direct_parquet.suits(ids, min(len(pairs), _GROUP_ROWS)):
            with direct_parquet.DirectWriter(part, ids) as direct:
                for rows in groups:
                    task.heartbeat()
                    direct.write(distances[rows], pairs[rows])
            return
        schema = table_schema(distance=pa.float64(), id1=ids.type, id2=ids.type)
        with TableWriter(part, schema, keys=["distance", "id1"]) as table:
            for rows in groups:
                task.heartbeat()
                table.write(to_arrow(distances[rows]), *(named(half, ids) for half in split_pairs(pairs[rows])))


def run(context: Context[DistanceSettings]) -> Facts:
    prepared = context.work("preparevectors").facts
    users = prepared["users"]
    context.count("MAP_COUNTER", users)
    context.count("MAP_OUT_COUNTER", 0)
    context.count("REDUCE_COUNTER", 0)
    counts = _sort_pairs(context, prepared) if users > 1 else []
    if not counts:
        context.run(WriteNoPairs(type_named(prepared["id_type"])), on_driver=True)
        cause = (
            "no two users are within --max-distance"
            if users > 1
            else f"a pair needs two users, and there {'is one' if users else 'are none'}"
        )
        context.tell(f"The result is empty: {cause}.")
    if context.settings.nearest:
        # A pair that both of its users found is still one pair.
        mutual = context.counter("MAP_OUT_COUNTER") - context.counter("REDUCE_COUNTER")
        context.count("MUTUAL_PAIRS", mutual)
        context.count("MAP_OUT_COUNTER", -mutual)
    return {"report": {"histogram": histogram.merge(counts)}}


def _sort_pairs(context: Context[DistanceSettings], prepared: Facts) -> list[histogram.Counts]:
    users, budget = prepared["users"], context.budget
    search, sizes = _search(context.settings.nearest, context.settings.max_distance, users), Sizes(budget, users)
    file = context.work("preparevectors").file(USERS)
    needs_tree = not isinstance(search, AllPairs)
    if isinstance(search, Nearest):
        _announce(context, prepared, "up to ", min(users * search.count, all_pairs(users)))
    elif not needs_tree:
        _announce(context, prepared, "", all_pairs(users))
    # Sampling all pairs touches a few thousand rows, which isn't worth a job on a cluster.
    ((pairs, seconds, *starts),) = context.run(PlanRanges(file, search, sizes), on_driver=not needs_tree).mapped
    if isinstance(search, Within):
        _announce(context, prepared, "an estimated ", pairs)
    require_time(context, seconds, "Searching for near users", "A tree search wants fewer --features.")
    ranges = Ranges(*starts)
    mappers = sizes.mappers(pairs + _PAIRS_PER_SEARCH * users * needs_tree)
    # Of more pairs than this, the first of each user are found sooner by a search of their own.
    tree, are_few = context.file(_TREE), pairs <= users * by_user.MOST_PER_USER
    job = SortPairs(file, tree if needs_tree else None, search, ranges, mappers, sizes.tile(len(ranges)), are_few)
    counts = context.run(job).reduced
    if counts:
        saved = [context.file(f"{_PAIRS}{key:06d}") for key in counts] * are_few
        first = Nearest(min(by_user.MOST_PER_USER + 1, users - 1), getattr(search, "radius", np.inf))
        entries = 2 * min(pairs, users * first.count)
        tasks = min(users, budget.partitions_for(entries * by_user.BYTES_PER_ENTRY))
        context.run(by_user.ListByUser(file, tree, saved, first, tasks))
    context.discard(_TREE)
    context.discard(_PAIRS)
    return list(counts.values())


def _search(nearest: int | None, max_distance: float | None, users: int) -> PairSearch:
    if nearest:
        return Nearest(min(nearest, users - 1), np.inf if max_distance is None else max_distance)
    return AllPairs() if max_distance is None else Within(max_distance)


def _announce(context: Context[DistanceSettings], prepared: Facts, roughly: str, pairs: int) -> None:
    """State the work's size, and refuse it if the table and the shuffle can't both fit on disk."""
    users = prepared["users"]
    id_bytes = 2 if users <= 1 << 16 else prepared["id_bytes"] / users
    size = pairs * (8 + 2 * id_bytes + pair_type(users).itemsize)
    what = f"{roughly}{counted(pairs, 'pair')} of {users:,} users"
    context.require_disk(size, f"Sorting {what}", _WAYS_OUT)
    context.tell(f"Sorting {what} needs about {format_bytes(size)} of disk.")


def records(inspection: Inspection) -> Iterator[Record]:
    """What the mappers find: each pair under its distance, before any sorting."""
    users = Users.from_bytes(inspection.works["preparevectors"].file(USERS).view())
    if len(users) < 2:
        return
    ids, points = users.ids.to_pylist(), users.points()
    tree = Tree.build(points.vectors, points.offsets, points.members)
    search = _search(inspection.settings["nearest"], inspection.settings["max_distance"], len(users))
    for distances, pairs in search.tiles(users, tree, 0, 1, _GROUP_ROWS):
        for distance, *pair in zip(distances.tolist(), *(half.tolist() for half in split_pairs(pairs)), strict=True):
            if any(inspection.concerns(ids[user]) for user in pair):
                yield Record(distance, [ids[user] for user in pair])
