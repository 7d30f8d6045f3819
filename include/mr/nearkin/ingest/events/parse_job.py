"""The jobs that write a day's blocks: from spans of users' files, or from the blocks that an earlier run left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, narrow_floats, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import IdType
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.columns.ratings import Events, RatingsFile
from nearkin.formats.table import Span
from nearkin.ingest.events.parsed import BLOCK_KINDS
from nearkin.storage import Location

MOST_EVENTS = 1000
_INT32 = np.iinfo(np.int32)
_LEAST_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Portion:
    """A span of a file, and the piece of work that its rows go to."""

    piece: str
    file: RatingsFile
    span: Span
    window: tuple[int, int] | None
    """For undated input: the instants at which the window starts and ends."""


@dataclass(frozen=True)
class Parse(Job[list[Portion]]):
    """For each piece, a task notes where its blocks of each kind lie, and what it found."""

    is_bookkeeping = True
    portions: list[list[Portion]]
    id_type: IdType
    timezone: str
    dropped_users: Sequence[InputFile]
    between_users: bool
    max_bad_rows: int | None

    def splits(self) -> list[list[Portion]]:
        return self.portions

    def map(self, split: list[Portion], task: Task) -> Note:
        dropped, notes = IdList(self.dropped_users), {}
        for piece, portions in groupby(split, lambda portion: portion.piece):
            with task.create(f"{piece}/rows-{task.number:06d}") as file:
                writer = _Writer(file, f"rows-{task.number:06d}", dropped, self.between_users)
                notes[piece] = self._parse(list(portions), writer, task)
        return notes

    def _parse(self, portions: list[Portion], writer: "_Writer", task: Task) -> Note:
        types, events, bad_rows = set(), Counter[str](), BadRows(self.max_bad_rows)
        for portion in portions:
            for batch in portion.file.read_sorted(portion.span, self.id_type, self.timezone, bad_rows):
                task.heartbeat()
                writer.counters.update(batch.counters)
                events.update(batch.events)
                if len(events) > MOST_EVENTS:
                    raise too_many_events(portion.file.table.file)
                for kind, rows in zip(BLOCK_KINDS, (batch.rows, batch.guests, batch.returns), strict=True):
                    if rows is None or not len(rows.items):
                        continue
                    ids = {"user": rows.users, "item": rows.items, "basket": rows.baskets}
                    types |= {
                        (role, str(one.type)) for role, one in ids.items() if one is not None and one.type != pa.null()
                    }
                    for is_early, kept in _cut(writer.without_dropped(rows), portion.window, writer.counters):
                        writer.add(kind, kept, is_early)
        found = bad_rows.found_except(writer.dropped.holds)
        return writer.finish() | {"types": sorted(types), "events": events, "bad_rows": found}


@dataclass(frozen=True)
class EarlierPiece:
    key: str
    """Of the piece to make."""
    folder: Location
    facts: dict[str, Any]


@dataclass(frozen=True)
class DropUsers(Job[list[EarlierPiece]]):
    """Copies each piece that holds a newly dropped user, without them. It notes nothing for the others."""

    pieces: list[list[EarlierPiece]]
    dropped_users: Sequence[InputFile]
    between_users: bool

    def splits(self) -> list[list[EarlierPiece]]:
        return self.pieces

    def map(self, split: list[EarlierPiece], task: Task) -> Note:
        dropped, notes = IdList(self.dropped_users), {}
        for piece in split:
            task.heartbeat()
            of_users = _stored(piece, "blocks", "return_blocks")
            if any(_unwanted(rows, dropped, self.between_users).any() for *_, rows in of_users):
                with task.create(f"{piece.key}/rows") as file:
                    writer = _Writer(file, "rows", dropped, self.between_users)
                    for kind, is_early, rows in _stored(piece, *BLOCK_KINDS):
                        task.heartbeat()
                        writer.add(kind, writer.without_dropped(rows), is_early)
                    notes[piece.key] = writer.finish()
        return notes


def too_many_events(file: object) -> InputError:
    return InputError(f"{file} has more than {MOST_EVENTS:,} kinds of event. Is that the right column? See --columns.")


class _Writer:
    """Writes rows as blocks, joining those of small files."""

    def __init__(self, file: BinaryIO, name: str, dropped: IdList, between_users: bool) -> None:
        self.counters = Counter[str]()
        self._file, self._name, self.dropped, self._between_users = file, name, dropped, between_users
        self._marks: set[str] = set()
        self._places: dict[str, list[Any]] = {kind: [] for kind in BLOCK_KINDS}
        self._waiting: dict[tuple[str, bool], list[Events]] = {}
        self._waiting_rows = Counter[tuple[str, bool]]()

    def without_dropped(self, rows: Events) -> Events:
        if _are_guests(rows) or not (unwanted := _unwanted(rows, self.dropped, self._between_users)).any():
            return rows
        gone = rows.where(unwanted)
        self.counters["ROWS_OF_DROPPED_USERS"] += len(gone.users)
        for ids in (gone.users, gone.items)[: 1 + self._between_users]:
            self._marks |= self.dropped.marks(ids)
        return rows.where(~unwanted)

    def add(self, kind: str, rows: Events, is_early: bool) -> None:
        if not len(rows.items):
            return
        key = kind, is_early
        if key in self._waiting and _types(self._waiting[key][0]) != _types(rows):
            self._write(key)
        self._waiting.setdefault(key, []).append(rows)
        self._waiting_rows[key] += len(rows.items)
        if self._waiting_rows[key] >= _LEAST_BLOCK_ROWS:
            self._write(key)

    def finish(self) -> dict[str, Any]:
        for key in list(self._waiting):
            self._write(key)
        return {**self._places, "counters": self.counters, "marks": sorted(self._marks)}

    def _write(self, key: tuple[str, bool]) -> None:
        start = self._file.tell()
        _block(_joined(self._waiting.pop(key))).write(self._file)
        self._places[key[0]].append((self._name, start, self._file.tell(), self._waiting_rows.pop(key), key[1]))


def _are_guests(rows: Events) -> bool:
    return bool(rows.users.type == pa.null())


def _unwanted(rows: Events, dropped: IdList, between_users: bool) -> Array:
    return dropped.holds(rows.users) | dropped.holds(rows.items) if between_users else dropped.holds(rows.users)


def _cut(rows: Events, window: tuple[int, int] | None, counters: Counter[str]) -> list[tuple[bool, Events]]:
    """The rows to keep, and whether they lie before the window."""
    if window is None or rows.times is None:
        return [(False, rows)]
    earlier, later = rows.times < window[0], rows.times >= window[1]
    counters["ROWS_AFTER_DAY"] += 0 if _are_guests(rows) else int(later.sum())
    return [(True, rows.where(earlier)), (False, rows.where(~earlier & ~later))]


def _types(rows: Events) -> list[object]:
    return [getattr(column, "type", column is None) for column in vars(rows).values()]


def _joined(parts: list[Events]) -> Events:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    joined: list[Any] = [
        None if one[0] is None else pa.concat_arrays(one) if isinstance(one[0], pa.Array) else np.concatenate(one)
        for one in columns
    ]
    return Events(*joined)


def _block(rows: Events) -> Block:
    """Its ``events`` count among its own ``event_names``, since a day's piece knows nothing of other days."""
    events = None if rows.events is None else rows.events.dictionary_encode()
    return Block(
        users=None if _are_guests(rows) else _compact(rows.users),
        items=_compact(rows.items),
        ratings=None if rows.ratings is None else narrow_floats(rows.ratings),
        times=rows.times,
        events=None if events is None else events.indices.cast(pa.uint16()),
        event_names=None if events is None else events.dictionary,
        baskets=rows.baskets,
        values=rows.values,
        quantities=None if rows.quantities is None else narrow_floats(rows.quantities),
    )


def _stored(piece: EarlierPiece, *kinds: str) -> Iterator[tuple[str, bool, Events]]:
    places = [(kind, place) for kind in kinds for place in piece.facts[kind]]
    for kind, (name, start, stop, rows, is_early) in places:
        block = Block.from_bytes((piece.folder / name).view(start, stop))
        users = block.arrow("users") if "users" in block else pa.nulls(rows)
        events = block.arrow("event_names").take(block.arrow("events")) if "events" in block else None
        baskets = block.arrow("baskets") if "baskets" in block else None
        ratings, times, *amounts = map(block.get, ("ratings", "times", "values", "quantities"))
        yield kind, is_early, Events(users, block.arrow("items"), ratings, times, events, baskets, *amounts)


def _compact(ids: pa.Array) -> pa.Array:
    """Half the bytes, where that loses nothing. The ids get their own type back in every result."""
    if ids.type != pa.int64():
        return ids
    values: Array = to_numpy(ids)
    return to_arrow(values.astype(np.int32)) if _INT32.min <= values.min() and values.max() <= _INT32.max else ids
