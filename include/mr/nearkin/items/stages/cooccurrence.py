"""User vectors in; for each item, its most similar items out: by default, those that share the most users.

Mappers turn user vectors into each item's users. A reducer takes a range of items and sums their users' rows,
which it reads from one memory-mapped side input: shuffling the pairs themselves would move billions.
Plain counts have kernels of their own; every other model goes through ``weighted_sums``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.effort import require_time
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.items.model.definition import Model
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.vectors import INDEX, item_ids, vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity.columns import (
    COLUMNS,
    Columns,
    Shown,
    column_record,
    read_columns,
    require_disk,
    write_columns,
)
from nearkin.items.similarity.cooccurrence_kernels import decode, largest_counts
from nearkin.items.similarity.item_ranges import ByItemRange, numbered_partitions, range_count
from nearkin.items.similarity.packed_users import PACKED, PackedFiles, PackUsers
from nearkin.items.tables import NEIGHBOURS, SIMILAR_ITEMS
from nearkin.kernels.selection import RANK_SORT_LIMIT
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_BYTES_PER_RATING = 32
_NEIGHBOURS_AT_ONCE = 1 << 18
_VISITS_AT_ONCE = 1 << 30
# Of one core: for each user that two items share, and for each pair of items that share any.
_COUNTING_SECONDS, _WEIGHING_SECONDS = (0.3e-9, 3e-9), (1e-9, 30e-9)


@dataclass(frozen=True)
class CountShared(ByItemRange):
    """Counts the users that each item shares with every other, and keeps its largest counts."""

    is_quick = True
    needs_ratings = False
    index: Location
    model: Model
    shown: Shown | None
    packed: PackedFiles

    def side_inputs(self) -> list[Location]:
        return [self.index, *self.packed.all]

    def take(self, first: int, raters: Rows, task: Task) -> Note:
        chunks = self._columns(first, raters.offsets, raters.columns, task)
        return write_columns(chunks, first, self.index, self.model.holds_own, self.shown, task)

    def _columns(self, first: int, offsets: Array, users: Array, task: Task) -> Iterator[Columns]:
        """The columns of the items from ``first`` on, in chunks, given each one's ``users`` by ``offsets``."""
        packed = self.packed.open(task)
        keep = self.model.kept_of(self.cuts[-1])
        visits = packed.tail_visits[first : first + len(offsets) - 1]
        most_kept = np.minimum(visits + len(packed.head_items), keep)
        # A chunk is bounded in time as well as in memory, so that its task shows life and can be stopped.
        for start, stop in chunk_ranges(most_kept / _NEIGHBOURS_AT_ONCE + visits / _VISITS_AT_ONCE):
            chunk = offsets[start : stop + 1]
            capacity = int(most_kept[start:stop].sum())
            kept_offsets, keys = largest_counts(packed, first + start, chunk, users, keep, capacity)
            for row in np.flatnonzero(np.diff(kept_offsets) > RANK_SORT_LIMIT):
                keys[kept_offsets[row] : kept_offsets[row + 1]][::-1].sort()
            yield Columns(
                kept_offsets, *decode(keys), own=self.model.own_similarities(np.diff(chunk).astype(np.float64))
            )


def run(context: Context[RecommendSettings], on_trial: bool = False) -> Facts:
    """A run ``on_trial``, as in an evaluation, publishes no table of similar items."""
    model = Model.decided_by(context.work("tune"))
    as_they_are = not (context.settings.has_rules or context.settings.likens) and model.holds_own == model.keep_owned
    shown = None if on_trial else Shown(SIMILAR_ITEMS if as_they_are else NEIGHBOURS)
    _require_time(context, model)
    if model.only_counts:
        notes = _count_shared(context, model, shown)
    else:
        from nearkin.items.similarity.weighted_sums import run_jobs

        notes = run_jobs(context, model, shown)
    context.discard(PACKED)
    if not context.counter("NEIGHBOURS") and not model.holds_own:
        context.tell(_why_no_neighbours(model))
    first_items, number_types = zip(*notes, strict=True)
    return {
        "number_type": np.result_type(*set(number_types)).name,
        "holds_own": model.holds_own,
        "first_items": sorted(first_items),
    }


def _require_time(context: Context[RecommendSettings], model: Model) -> None:
    """Refuse a run that would exceed ``--max-hours``.

    A user costs the square of its items, so one robot can cost more than all the people.
    """
    facts, items = context.work("user_vectors").facts, context.work("item_index").facts["items"]
    visit, pair = _COUNTING_SECONDS if model.only_counts else _WEIGHING_SECONDS
    seconds = (facts["pairs"] * visit + min(facts["pairs"], items**2) * pair) * len(model.measures)
    length, user = facts["longest"]
    remedy = f"The user {user} has the most items, {length:,}: --max-prefs leaves such users out."
    require_time(context, seconds, "Comparing the items", remedy)


def _count_shared(context: Context[RecommendSettings], model: Model, shown: Shown | None) -> list[Note]:
    """Run the jobs for plain counts. Returns each range's first item and the number type of its counts."""
    index, vectors, budget = context.work("item_index"), context.work("user_vectors"), context.budget
    pack = PackUsers(
        vectors=vector_files(vectors),
        user_count=sum(vectors.facts["partition_users"]),
        item_count=index.facts["items"],
        keep=model.kept_of(index.facts["items"]),
        # Twice as many as their size asks for: their costs are estimates, and the last one runs alone.
        partitions=range_count(budget, 2 * vectors.counters["RATINGS"] * _BYTES_PER_RATING),
        most_ratings_per_partition=budget.task_bytes // _BYTES_PER_RATING,
    )
    (packed,) = context.run(pack).mapped
    require_disk(context, packed["most_neighbours"])
    files = PackedFiles.at(context.file)
    count = CountShared(numbered_partitions(vectors), packed["cuts"], index.file(INDEX), model, shown, files)
    return list(context.run(count).reduced.values())


def _why_no_neighbours(model: Model) -> str:
    if model.only_counts:
        return "No two items share a user, so there is nothing to recommend."
    floor = "above 0" if model.threshold is None else f"of at least {model.threshold:g}"
    message = f"No two items that share a user have a {model.similarity} similarity {floor}, so there are no lists."
    if model.similarity in MEASURES and MEASURES[model.similarity].terms == "centred":
        message += " This measure needs an item's ratings to vary; where they are all equal, use cosine."
    return message


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's column of similarities."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    item = 0
    for chunk in read_columns(inspection.works["cooccurrence"].files(COLUMNS)):
        for own, (start, stop) in zip(chunk.own.tolist(), pairwise(chunk.offsets), strict=True):
            yield Record(
                ids[item], column_record(ids, item, own, chunk.neighbours[start:stop], chunk.similarities[start:stop])
            )
            item += 1
