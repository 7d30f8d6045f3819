"""Parsed rows in; the matrix of each user's friends, interests and blocks, and each item's users, out.

Map: send every row to both of its ends. Reduce: sort a range of the matrix's rows, and settle repeats. One more task
joins the ranges into the files that later stages map into memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.friends.inputs import Inputs, Stored, numbers_of
from nearkin.friends.matrix import (
    EXCLUDED,
    FOLLOWERS,
    FRIENDS,
    HELD_OUT,
    INDEX,
    INTERESTS,
    KINDS,
    MATRIX,
    Matrix,
    link_chance,
    write_matrix,
)
from nearkin.friends.settings import HELD_OUT_SHARE, FriendEvaluationSettings, FriendSettings
from nearkin.friends.snapshots import refuse_snapshots
from nearkin.friends.times import SAMPLED_TIMES, cut_before
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.kernels.grouping import group_by
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_RANGE = "range-"
_KIND_OF = {"links": FRIENDS, "exclude": EXCLUDED, "test": HELD_OUT}
# A few blocks may all be between people who have left. This many are written in another way than the inputs' ids.
_TOO_MANY_STRANGERS = 50
# Between these a weight's logarithm can be squared.
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-150, np.finfo(np.float64).max


@dataclass(frozen=True)
class FindCut(Job[None]):
    """Notes the time, in seconds, after which an evaluation holds links out, or None if all have one time."""

    links: list[StoredBlock]

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        firsts = offsets_of(np.array([stored.rows for stored in self.links]))
        step = firsts[-1] // SAMPLED_TIMES + 1
        blocks = zip(self.links, firsts, strict=False)
        samples = [_seconds(stored, stored.read())[-first % step :: step].copy() for stored, first in blocks]
        return cut_before(np.concatenate(samples), HELD_OUT_SHARE)


@dataclass(frozen=True)
class Connect(Job[list[Stored]]):
    """Builds the matrix in ranges of rows. Each reducer saves the range between two ``cuts``, not yet scaled."""

    shares: list[list[Stored]]
    index: Location
    users: int
    cuts: list[int]
    sum_repeats: bool
    directed: bool
    timed: tuple[str, ...]
    """The names of the inputs whose times go into the matrix."""
    held_out_seed: int | None
    """For an evaluation: chooses the links to hold out, unless they are held out by time."""
    held_out_after: float | None
    """For an evaluation by time: the second after which links are held out, and interests are left out."""

    @property
    def keys(self) -> int:
        return len(self.cuts) - 1

    def splits(self) -> list[list[Stored]]:
        return self.shares

    def side_inputs(self) -> list[Location]:
        return [self.index]

    def map(self, split: list[Stored], task: Task) -> Note:
        index = Block.from_bytes(task.side_input(self.index))
        for source, run in groupby(split, itemgetter(0)):
            stored = [block for _, block in run]
            blocks = [block.read() for block in stored]
            # A block that is missed does harm, and one too many does next to none.
            numbers = partial(_numbers, blocks, loosely=source == "exclude")
            rows = {"users": numbers("users", index.arrow("users"))}
            rows["others"] = numbers("items", index.arrow("items" if source == "interests" else "users"))
            if source in self.timed:
                rows["when"] = np.concatenate([*map(_seconds, stored, blocks)])
            if source == "interests":
                self._send_interests(task, rows, blocks)
            else:
                self._send_pairs(task, rows, source)

    def _send_interests(self, task: Task, rows: dict[str, Array], blocks: list[Block]) -> None:
        """Send each interest to its user's row and to its item's."""
        for name, stored_name in (("weights", "ratings"), ("times", "times")):
            if stored_name in blocks[0]:
                (rows[name],) = Block.concatenate(blocks, stored_name)
        if self.held_out_after is not None and "when" in rows:
            rows = _where(rows, rows["when"] <= self.held_out_after)
        users = rows.pop("users")
        items = rows.pop("others") + KINDS * self.users
        self._send(task, KINDS * users + INTERESTS, items, rows)
        self._send(task, items, users, rows)

    def _send_pairs(self, task: Task, rows: dict[str, Array], source: str) -> None:
        """Send each pair of users to the rows of both, under the kind that its source and any holding out give it."""
        known = (rows["users"] != ABSENT) & (rows["others"] != ABSENT)
        is_self = rows["users"] == rows["others"]
        task.count("EXCLUDED_ROWS_OF_UNKNOWN_USERS", (~known).sum())
        if source == "exclude":
            task.count("EXCLUDED_ROWS_WITH_A_USER", ((rows["users"] != ABSENT) | (rows["others"] != ABSENT)).sum())
        task.count("SELF_LINKS", is_self.sum() * (source == "links"))
        rows = _where(rows, known & ~is_self)
        users, others = rows.pop("users"), rows.pop("others")
        kinds = np.full(len(users), _KIND_OF[source], np.uint32)
        if source == "links" and self.held_out_after is not None:
            kinds[rows["when"] > self.held_out_after] = HELD_OUT
        elif source == "links" and self.held_out_seed is not None:
            kinds[link_chance(users, others, self.directed, self.held_out_seed) < HELD_OUT_SHARE] = HELD_OUT
        self._send(task, KINDS * users + kinds, others, rows)
        if not self.directed or source == "exclude":
            self._send(task, KINDS * others + kinds, users, rows)
        else:
            kept = kinds == FRIENDS
            self._send(task, KINDS * others[kept] + FOLLOWERS, users[kept], _where(rows, kept))

    def _send(self, task: Task, rows: Array, columns: Array, more: dict[str, Array]) -> None:
        """Send entries to the reducers of their rows. ``more`` has further arrays, with a value an entry."""
        keys = np.searchsorted(np.array(self.cuts[1:], np.uint32), rows, side="right").astype(np.uint32)
        given = {"rows": rows, "columns": columns, **more}
        offsets, order = _sorting(keys, self.keys)
        for key, (start, stop) in enumerate(pairwise(offsets)):
            if len(chosen := order[start:stop]):
                task.emit(key, Block(**{name: values[chosen] for name, values in given.items()}))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        first, last = self.cuts[key : key + 2]
        received = list(blocks)
        rows, columns = Block.concatenate(received, "rows", "columns")
        _, order = _sorting(columns, int(columns.max()) + 1)
        order = order[_sorting(rows[order] - np.uint32(first), last - first)[1]]
        rows, columns = rows[order], columns[order]
        starts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])))
        weights = self._merged_weights(received, order, starts)
        rows, columns = rows[starts], columns[starts]

        kinds = np.where(rows < KINDS * self.users, rows % KINDS, KINDS)
        weighed = (kinds == INTERESTS) | (kinds == KINDS)
        kept = weights >= _LEAST_WEIGHT
        values = np.where(weighed[kept], np.log1p(np.minimum(weights[kept], _MOST_WEIGHT)), 1.0)
        offsets = offsets_of(np.bincount(rows[kept] - np.uint32(first), minlength=last - first))
        when = np.minimum.reduceat(_filled(received, "when", -np.inf)[order], starts)[kept] if self.timed else None
        task.save(f"{_RANGE}{key:06d}", Block(offsets=offsets, columns=columns[kept], values=values, when=when))

        task.count("INTERESTS", (kinds[kept] == INTERESTS).sum())
        task.count("INTERESTS_WITHOUT_WEIGHT", (kinds[~kept] == INTERESTS).sum())
        for counter, kind in (("FRIENDSHIPS", FRIENDS), ("EXCLUDED_PAIRS", EXCLUDED), ("HELD_OUT", HELD_OUT)):
            is_one_way = self.directed and kind != EXCLUDED
            task.count(counter, ((kinds == kind) & ((rows // KINDS < columns) | is_one_way)).sum())

    def _merged_weights(self, blocks: list[Block], order: Array, starts: Array) -> Array:
        """One weight for each run of repeats: their sum, or the latest.

        ``order`` sorts the blocks' entries, keeping repeats in input order, and ``starts`` is where each run begins.
        """
        weights = _filled(blocks, "weights", 1.0)[order]
        if len(starts) == len(order):
            return weights
        if self.sum_repeats:
            with np.errstate(over="ignore"):
                return np.bincount(np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order))), weights)
        times = _filled(blocks, "times", 0)[order]
        latest = times == np.repeat(np.maximum.reduceat(times, starts), np.diff(starts, append=len(order)))
        return weights.take(np.maximum.reduceat(np.arange(len(order)) * latest, starts))


def _seconds(stored: StoredBlock, block: Block) -> Array:
    """Each row's time, in seconds since 1970."""
    return times_of(stored, block) / 1e9


def _where(rows: dict[str, Array], kept: Array) -> dict[str, Array]:
    return {name: values[kept] for name, values in rows.items()}


def _numbers(blocks: list[Block], name: str, among: pa.Array, *, loosely: bool) -> Array:
    """The position in ``among`` of each id in the blocks' column ``name``, or ``ABSENT``."""
    runs = groupby((block.arrow(name) for block in blocks), lambda ids: ids.type)
    return np.concatenate([numbers_of(pa.concat_arrays(list(run)), among, loosely=loosely) for _, run in runs])


def _sorting(keys: Array, key_count: int) -> tuple[Array, Array]:
    """A stable sort by key: where each key's entries start, and the order."""
    places = np.arange(len(keys), dtype=np.uint32)
    return group_by(keys.copy(), key_count, places, places[:0])[:2]


def _filled(blocks: list[Block], name: str, default: float) -> Array:
    """One array of all the blocks, with ``default`` for each entry of a block that lacks it."""
    columns = [block[name] if name in block else np.full(len(block["rows"]), default) for block in blocks]
    return np.concatenate(columns, dtype=type(default))


@dataclass(frozen=True)
class JoinRanges(Job[None]):
    """Joins the saved ranges into the matrix's files."""

    ranges: list[Location | int]
    """Each range's file or, for one that got no entry, its number of rows."""
    users: int
    timed: bool

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        write_matrix(map(self._read, self.ranges), self.users, task, timed=self.timed)

    def _read(self, part: Location | int) -> tuple[Rows, Array | None]:
        if isinstance(part, int):
            return Rows.empty(part), None
        block = Block.read(part)
        return Rows(block["offsets"], block["columns"], block["values"]), block.get("when")


def run(context: Context[FriendSettings]) -> Facts:
    settings = context.settings
    index = context.work("user_index")
    inputs = Inputs.of(context, [])
    users = index.counters["USERS"]
    cuts = index.facts["cuts"]
    for counter in ("FRIENDSHIPS", "INTERESTS", "EXCLUDED_PAIRS"):
        context.count(counter, 0)
    seed = settings.seed if isinstance(settings, FriendEvaluationSettings) and not settings.test else None
    shares = inputs.shares(context.budget)
    links, interests = (Parsed.of(context.work(f"read_{source}")) for source in ("links", "interests"))
    directed = context.work("read_links").facts["directed"]
    refuse_snapshots(context, links, "--follows" if directed else "--links")
    timed = ("links", *["interests"] * is_timed(interests)) if links.blocks and is_timed(links) else ()
    after = context.run(FindCut(links.blocks)).mapped[0] if timed and seed is not None else None
    sums = settings.repeats == "sum"
    filled = context.run(Connect(shares, index.file(INDEX), users, cuts, sums, directed, timed, seed, after)).reduced
    if filled:
        ranges = [
            context.file(f"{_RANGE}{key:06d}") if key in filled else last - first
            for key, (first, last) in enumerate(pairwise(cuts))
        ]
        context.run(JoinRanges(ranges, users, bool(timed)))
        context.discard(_RANGE)
    if unweighted := context.counter("INTERESTS_WITHOUT_WEIGHT"):
        context.tell(f"Left out the interests whose weight is 0 or below: {unweighted:,}.")
    if unknown := context.counter("EXCLUDED_ROWS_OF_UNKNOWN_USERS"):
        if not context.counter("EXCLUDED_ROWS_WITH_A_USER") and unknown >= _TOO_MANY_STRANGERS:
            raise InputError(
                f"None of the {unknown:,} rows of --exclude names any user of the inputs, so blocked people would be "
                "offered to each other. Write its ids as the inputs do, with the two users in its first two columns."
            )
        nobody = "" if context.counter("EXCLUDED_PAIRS") else " So --exclude matches nobody: check its ids."
        context.tell(f"Rows of --exclude that name a user whom no input has: {unknown:,}.{nobody}")
    return {"directed": directed, "held_out_after": after}


def records(inspection: Inspection) -> Iterator[Record]:
    index = Block.read(inspection.works["user_index"].file(INDEX))
    users = index.arrow("users").to_pylist()
    items = index.arrow("items").to_pylist()
    work = inspection.works["connections"]
    matrix = Matrix.open((file.view() for file in work.files(MATRIX)), len(users), work.facts["directed"])
    for number, user in enumerate(users):
        if inspection.concerns(user):
            friends, interests, excluded = (
                matrix.of(kind, np.array([number])) for kind in (FRIENDS, INTERESTS, EXCLUDED)
            )
            owned = [items[row - KINDS * len(users)] for row in interests.columns]
            value = {
                "friends": [users[other] for other in friends.columns],
                "interests": dict(zip(owned, interests.values.tolist(), strict=True)),
                "excluded": [users[other] for other in excluded.columns],
            }
            yield Record(user, value)
