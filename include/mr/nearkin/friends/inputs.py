"""The parsed rows of all the inputs, as the readers leave them for later stages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, chunk_ranges, to_arrow
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Inspection, Record
from nearkin.formats.ids import common_type, type_named
from nearkin.formats.matching import as_text, loose_keys, match_places
from nearkin.friends.settings import FriendEvaluationSettings, FriendSettings
from nearkin.ingest.events.parsed import Parsed, StoredBlock
from nearkin.kernels.numbering import ABSENT, positions

Stored = tuple[str, StoredBlock]
"""A block, and the path setting that it came from."""

# Every row is held from both its ends, with a weight and a time, and is sorted.
_WORKING_BYTES_PER_ROW = 200


@dataclass(frozen=True)
class Inputs:
    """The blocks of links, interests and excluded pairs that a run uses, and the types that their ids share."""

    blocks: list[Stored]
    """One input after another, each in the order of its rows."""
    user_type: pa.DataType
    item_type: pa.DataType

    @classmethod
    def of(cls, context: Context[FriendSettings], user_types: Sequence[str]) -> Self:
        """Gather the readers' work. ``user_types`` are the types that users' ids have elsewhere, as in the profiles.

        Excluded pairs add no user, so their ids have no say in the type.
        """
        sources = ["interests", "links", "exclude"] + ["test"] * isinstance(context.settings, FriendEvaluationSettings)
        blocks = []
        types = list(user_types)
        item_type = pa.int64()
        for source in sources:
            parsed = Parsed.of(context.work(f"read_{source}"))
            used = [block for block in parsed.blocks if not (source == "interests" and block.before_window)]
            blocks += [(source, block) for block in used]
            if used and source == "interests":
                types = [*types, str(parsed.user_type)]
                item_type = parsed.item_type
            elif used and source != "exclude":
                types += [str(parsed.user_type), str(parsed.item_type)]
        return cls(blocks, type_named(common_type(types or ["int64"])), item_type)

    @property
    def working_bytes(self) -> int:
        """The memory that one task would need to build the whole matrix."""
        return sum(block.rows for _, block in self.blocks) * _WORKING_BYTES_PER_ROW

    def shares(self, budget: Budget) -> list[list[Stored]]:
        """The blocks, in a run for each mapper. Each looks all its ids up at once, so large runs are cheaper."""
        rows = np.array([block.rows for _, block in self.blocks])
        count = budget.partitions_for(self.working_bytes / 2)
        return [self.blocks[first:last] for first, last in chunk_ranges(rows * count / max(1, rows.sum()))]


def numbers_of(ids: pa.Array, among: pa.Array, *, loosely: bool = False) -> Array:
    """For each id, the position in ``among`` of the id that it matches, or ``ABSENT``.

    With ``loosely``, one that matches none takes an id that differs only in case, leading zeros or the like.
    """
    if all(column.type in (pa.int32(), pa.int64()) for column in (ids, among)):
        return positions(ids, among.cast(pa.int64()) if ids.type == pa.int64() else among)
    numbers = positions(ids, among) if ids.type == among.type else positions(as_text(ids), as_text(among))
    if len(others := np.flatnonzero(numbers == ABSENT)):
        numbers[others] = match_places(ids.take(to_arrow(others)), among)
    if loosely and len(others := np.flatnonzero(numbers == ABSENT)):
        numbers[others] = match_places(loose_keys(ids.take(to_arrow(others))), loose_keys(among))
    return numbers


def pair_records(inspection: Inspection, stage: str) -> Iterator[Record]:
    """A reader's rows of two users, for ``show --stage``."""
    for block in (stored.read() for stored in Parsed.of(inspection.works[stage]).blocks):
        for user, other in zip(block.arrow("users").to_pylist(), block.arrow("items").to_pylist(), strict=True):
            if inspection.concerns(user) or inspection.concerns(other):
                yield Record(user, other)
