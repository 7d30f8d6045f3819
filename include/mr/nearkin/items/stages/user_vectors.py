"""Parsed rows in; each user's items and ratings out, in partitions that are ranges of user ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, narrow_floats, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.formats.ids import quote_id
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, is_timed
from nearkin.items.model.grouping import ByUser, Grouped
from nearkin.items.model.vectors import ABSENT_USERS, INDEX, item_ids, spread_out, vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.grouping import merge_runs
from nearkin.kernels.numbering import ABSENT, distinct, number, positions
from nearkin.kernels.repeats import NO_MARKS, merge_repeats, taken_back


@dataclass(frozen=True)
class MakeVectors(ByUser):
    """Groups the rows by user, merges repeats, and saves each partition's vectors."""

    item_count: int
    add_repeats: bool
    min_prefs: int
    max_prefs: int | None
    everyone: bool
    """Whether users with nothing for the model stay, with an empty vector, so that none is taken for a stranger."""

    def shrink(self, rows: Grouped, task: Task) -> Grouped:
        # A return that is still to come may fall between two purchases, so those must stay apart until all are here.
        return rows if self.parsed.events.returns and "ratings" in rows.columns else self._merge_repeats(rows, task)

    def _without_returned(self, current: Grouped, before: Grouped | None) -> Grouped:
        """Less the rows that returns undo. Those from before the window join the others, as the oldest."""
        return_mark = self.parsed.events.marks.max()
        if before:
            early = before.where(before.columns["marks"] >= return_mark)
            early = early.only(np.diff(early.offsets) > 0)
            filling = {"ratings": 0, "times": np.iinfo(np.int64).min, "marks": return_mark}
            count, own = len(early.columns["items"]), current.columns
            columns = {name: np.full(count, filling[name], own[name].dtype) for name in own.keys() & filling}
            early = Grouped(early.users, early.offsets, early.columns | columns)
            current = self._merged([rows.part(0, len(rows.users)) for rows in (early, current)]) if count else current
        items, times, marks = current.columns["items"], current.columns.get("times"), current.columns["marks"]
        return current.where(~taken_back(current.offsets, items, times, marks & 1 > 0, marks == return_mark))

    def _merge_repeats(self, rows: Grouped, task: Task) -> Grouped:
        """Merge the rows that repeat a user and an item."""
        offsets, columns = rows.offsets, dict(rows.columns)
        if "ratings" in columns and self.add_repeats:
            columns["ratings"] = columns["ratings"].astype(np.float64)
        items = columns["items"]
        ratings = columns["ratings"] if "ratings" in columns else np.empty(len(items), np.float32)
        times = columns.get("times", np.empty(0, np.int64))
        marks, add = columns.get("marks", NO_MARKS), self.add_repeats and "ratings" in columns
        kept = merge_repeats(offsets, items, ratings, times, marks, self.item_count, add)
        task.count("REPEATS", (len(items) - kept) * ("ratings" in columns))
        return Grouped(rows.users, offsets, {name: values[:kept] for name, values in columns.items()})

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        current, before = self.gathered(blocks, task)
        current = current or self._nobody()
        rejected = []
        if self.parsed.events.returns:
            current = self._merge_repeats(self._without_returned(current, before), task)
        if self.parsed.events.has_rejections:
            is_liked = current.columns["ratings"] > 0
            current, rejected = current.where(is_liked), [current.where(~is_liked)]
            # Whoever only rejected things isn't one with too few items, but one of whom the model knows nothing.
            current = current.only(np.diff(current.offsets) > 0)
        lengths = np.diff(current.offsets)
        few, many = lengths < self.min_prefs, lengths > (self.max_prefs or self.item_count)
        counted, others = current, [*([before] if before else []), *rejected]
        if few.any() or many.any():
            task.count("USERS_BELOW_MIN_PREFS", few.sum())
            task.count("USERS_ABOVE_MAX_PREFS", many.sum())
            counted, others = current.only(~(few | many)), [*others, _owned(current.only(few | many))]
        users, offsets = counted.users, counted.offsets
        if self.everyone and others:
            users = number(pa.concat_arrays([users, *(rows.users for rows in others)]))[0]
            offsets = spread_out(offsets, counted.users, users)
        elif others:
            absent = distinct(pa.concat_arrays([rows.users for rows in others]))
            absent = absent.filter(to_arrow(positions(absent, users) == ABSENT)) if len(users) else absent
            theirs = _items_by_user("earlier", others, absent) | _items_by_user("rejected", rejected, absent)
            task.save(f"{ABSENT_USERS}{key:06d}", Block(users=absent, **theirs))
        if not len(users):
            return None
        columns = counted.columns | {"ratings": narrow_floats(counted.columns["ratings"])}
        if (marks := columns.pop("marks", None)) is not None:
            columns["is_owned"] = (marks & 1).astype(np.uint8)
        columns |= _items_by_user("earlier", others, users) | _items_by_user("rejected", rejected, users)
        if self.everyone and len(counted.users) < len(current.users):
            left_out = np.zeros(len(users), np.uint8)
            left_out[positions(current.users, users)[few | many]] = 1
            columns["left_out"] = left_out
        task.save(f"vectors-{key:06d}", Block(users=users, offsets=offsets, **columns))
        task.count("USERS", len(counted.users))
        task.count("RATINGS", offsets[-1])
        lengths = np.diff(offsets)
        return {
            "users": len(users),
            "newest": int(columns["times"].max(initial=-(2**63))) if "times" in columns else None,
            "longest": (int(lengths.max()), quote_id(users[lengths.argmax()].as_py())),
            "pairs": int(np.square(lengths).sum()),
        }

    def _nobody(self) -> Grouped:
        """No rows, with the columns that this input's rows have."""
        columns = {"items": np.empty(0, np.uint32), "ratings": np.empty(0, np.float32)}
        times = {"times": np.empty(0, np.int64)} if is_timed(self.parsed) else {}
        marks = {"marks": NO_MARKS} if len(self.parsed.events.names) > 1 else {}
        return Grouped(pa.nulls(0, self.parsed.user_type), np.zeros(1, np.int64), columns | times | marks)


def _owned(rows: Grouped) -> Grouped:
    """Only the rows whose event makes their item one that the user has had."""
    return rows.where(rows.columns["marks"] & 1 > 0) if "marks" in rows.columns else rows


def _items_by_user(name: str, parts: list[Grouped], users: pa.Array) -> dict[str, Array]:
    """The parts' items as a row for each of these users, in two arrays whose names start so."""
    if not parts or not len(users):
        return {}
    # Those who aren't among the users come last, and are cut off.
    owners = np.concatenate([np.minimum(positions(rows.users, users), len(users)) for rows in parts])
    lengths = np.concatenate([np.diff(rows.offsets) for rows in parts]).astype(np.uint32)
    items = np.concatenate([rows.columns["items"] for rows in parts])
    offsets, items = merge_runs(owners, lengths, len(users) + 1, items)
    return {f"{name}_offsets": offsets[:-1], f"{name}_items": items[: offsets[-2]]}


def run(context: Context[RecommendSettings], may_be_empty: bool = False) -> Facts:
    rows, index, settings = context.work("read_ratings"), context.work("item_index"), context.settings
    parsed = Parsed.of(rows)
    job = MakeVectors(
        parsed=parsed,
        index=index.file(INDEX),
        partitions=index.facts["user_partitions"],
        mappers=context.budget.partitions_for(parsed.working_bytes),
        task_bytes=context.budget.task_bytes,
        item_count=index.facts["items"],
        add_repeats=settings.repeats == "sum",
        min_prefs=settings.min_prefs,
        max_prefs=settings.max_prefs,
        everyone=settings.fallback,
    )
    for counter in ("USERS", "RATINGS", "REPEATS"):
        context.count(counter, 0)
    notes = [note for note in context.run(job).reduced.values() if note]
    if not context.counter("USERS"):
        if may_be_empty:
            return {}
        if context.counter("USERS_ABOVE_MAX_PREFS"):
            raise InputError("Every user has fewer items than --min-prefs, or more than --max-prefs. Widen them.")
        raise InputError(f"No user has {settings.min_prefs:,} items. Lower --min-prefs.")
    now = max(note["newest"] for note in notes) if is_timed(parsed) else None
    # With later rows held out, ages are reckoned from the newest that is left.
    if now is not None and settings.day and not rows.facts.get("ends_early"):
        now = start_of_day(settings.day + timedelta(1), settings.timezone)
    return {
        "partition_users": [note["users"] for note in notes],
        "now": now,
        "longest": max((note["longest"] for note in notes), key=lambda longest: longest[0]),
        "pairs": sum(note["pairs"] for note in notes),
    }


def records(inspection: Inspection) -> Iterator[Record]:
    """Each user's rating of each item."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    for vectors in map(Block.read, vector_files(inspection.works["user_vectors"])):
        items, ratings = vectors["items"], vectors["ratings"]
        for user, (start, stop) in zip(vectors.arrow("users").to_pylist(), pairwise(vectors["offsets"]), strict=True):
            if inspection.concerns(user):
                entries = sorted(zip(items[start:stop].tolist(), ratings[start:stop].tolist(), strict=True))
                yield Record(user, {ids[item]: rating for item, rating in entries})
