"""The parsed ratings, as ``read_ratings`` leaves them for later stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, narrow_floats
from nearkin.contract.block import Block
from nearkin.contract.context import Facts
from nearkin.contract.work import Work
from nearkin.formats.ids import type_named
from nearkin.ingest.events.kinds import NO_EVENTS, EventKinds
from nearkin.storage import Location

BLOCK_KINDS = ("blocks", "guest_blocks", "return_blocks")
"""The facts that list where blocks lie."""
_LEAST_MAPPED_BYTES = 1 << 20


@dataclass(frozen=True)
class Arrays:
    """Those that the blocks of an input have, whatever columns their own days had."""

    has_ratings: bool
    has_times: bool
    events: EventKinds
    basket_type: pa.DataType | None
    applies_weights: bool
    """Whether the events' weights were settled only after parsing, and so aren't in the stored ratings."""


@dataclass(frozen=True)
class StoredBlock:
    """Rows in input order: ``users``, ``items``, and the input's ``ratings``, ``times``, ``events`` and ``baskets``.

    Events are positions in ``Parsed.events``. Baskets may hold nulls. With ``--value`` there are ``values`` too,
    and with ``--returns`` there may be ``quantities``. Guests' blocks have neither those nor ``users``.
    """

    file: Location
    start: int
    stop: int
    rows: int
    before_window: bool
    day_start: int | None = None
    """The instant at which the day of its folder starts, if the input is dated."""
    arrays: Arrays | None = None

    def read(self) -> Block:
        data = self.file.view(self.start, self.stop)
        # A mapping holds a file open, and a year of small days has more blocks than a process may open files.
        block, wanted = Block.from_bytes(bytes(data) if len(data) < _LEAST_MAPPED_BYTES else data), self.arrays
        if wanted is None:
            return block
        arrays = {name: block.arrow(name) for name in ("users", "items") if name in block}
        arrays |= {name: block[name] for name in ("values", "quantities") if name in block}
        if wanted.has_ratings:
            arrays["ratings"] = block["ratings"] if "ratings" in block else np.ones(self.rows, np.float32)
        if wanted.has_times:
            arrays["times"] = times_of(self, block)
        if names := wanted.events.names:
            # A day from before the window may have had no such column.
            events = block["events"] if "events" in block else np.full(self.rows, wanted.events.is_goal.argmax())
            if "event_names" in block:
                events = np.array([names.index(name) for name in block.arrow("event_names").to_pylist()])[events]
            arrays["events"] = events.astype(np.uint16, copy=False)
        if wanted.applies_weights:
            weights = np.array(wanted.events.weights)[arrays["events"]]
            arrays["ratings"] = narrow_floats(weights * arrays.get("ratings", 1.0))
        if wanted.basket_type is not None:
            arrays["baskets"] = (
                block.arrow("baskets") if "baskets" in block else pa.nulls(self.rows, wanted.basket_type)
            )
        return Block(**arrays)


@dataclass(frozen=True)
class Parsed:
    blocks: list[StoredBlock]
    user_type: pa.DataType
    item_type: pa.DataType
    has_times: bool = False
    events: EventKinds = NO_EVENTS
    basket_type: pa.DataType | None = None
    guest_blocks: Sequence[StoredBlock] = ()
    """The rows that have a basket but no user."""
    return_blocks: Sequence[StoredBlock] = ()
    """The rows that pass ``--returns``, with their ``values`` as written."""
    whole_return_blocks: Sequence[StoredBlock] = ()
    """The last of the ``blocks``: a row for each return that left its user none of the item."""

    @classmethod
    def of(cls, work: Work) -> Self:
        return cls.in_pieces(work.facts, work.piece)

    @classmethod
    def in_pieces(cls, facts: Facts, folder_of: Callable[[str], Location]) -> Self:
        basket_type = facts["basket_type"] and type_named(facts["basket_type"])
        events = EventKinds.of(facts.get("events", {}))
        arrays = Arrays(facts["has_ratings"], facts["has_times"], events, basket_type, facts.get("weighs_late", False))
        blocks, guest_blocks, return_blocks = (
            [replace(StoredBlock(folder_of(piece) / name, *rest), arrays=arrays) for piece, name, *rest in facts[kind]]
            for kind in BLOCK_KINDS
        )
        types = type_named(facts["user_type"]), type_named(facts["item_type"])
        whole = blocks[facts.get("blocks_as_read", len(blocks)) :]
        return cls(blocks, *types, arrays.has_times, events, basket_type, guest_blocks, return_blocks, whole)

    @property
    def working_bytes(self) -> int:
        """What grouping all the rows at once would hold: the rows, their numbers, and sorted copies."""
        return sum(2 * (block.stop - block.start) + 24 * block.rows for block in self.blocks)


def shares(blocks: Sequence[StoredBlock], count: int) -> list[list[StoredBlock]]:
    """Up to ``count`` runs of consecutive blocks, with about as many rows each."""
    total, seen = sum(block.rows for block in blocks), 0
    runs: dict[int, list[StoredBlock]] = {}
    for block in blocks:
        runs.setdefault((seen + block.rows // 2) * count // total, []).append(block)
        seen += block.rows
    return list(runs.values())


def joined_ids(columns: Sequence[pa.Array], kind: pa.DataType) -> pa.Array:
    """Blocks' ids as one column of the input's type. Integers that are all stored in 32 bits stay so."""
    if kind == pa.int64() and all(column.type == pa.int32() for column in columns):
        kind = pa.int32()
    typed = [column if column.type == kind else column.cast(kind) for column in columns]
    return typed[0] if len(typed) == 1 else pa.concat_arrays(typed)


def is_timed(parsed: Parsed) -> bool:
    return parsed.has_times or all(stored.day_start is not None for stored in parsed.blocks)


def times_of(stored: StoredBlock, block: Block) -> Array:
    """A row with no time of its own has that of its day's folder."""
    return block["times"] if "times" in block else np.full(stored.rows, stored.day_start, np.int64)
