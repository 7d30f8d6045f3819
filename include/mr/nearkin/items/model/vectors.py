"""The items' index and the users' vectors, as their stages leave them for later ones.

A partition of vectors is one block: ``users`` in id order, and by ``offsets`` their ``items``, ``ratings`` and any
``times``. What they have that the model doesn't count, such as rows before the window, is in ``earlier_items``, by
``earlier_offsets``. With a fallback, ``left_out`` marks the users with too few or too many items, who get no list.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, read_only
from nearkin.contract.block import Block
from nearkin.contract.work import Work
from nearkin.kernels.grouping import transpose
from nearkin.kernels.numbering import positions
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

INDEX = "index"
"""A block of ``items`` and ``boundaries``."""
CATALOGUE = "catalogue"
"""A block of ``ids``, and of each column as text under its number."""


def item_ids(work: Work) -> pa.Array:
    return Block.read(work.file(INDEX)).arrow("items")


def vector_files(work: Work) -> list[Location]:
    return work.files("vectors-")


def partition_key(file: Location) -> int:
    """The number of its range of users. A range with no users has no file."""
    return int(file.name.rpartition("-")[2])


def rated(vectors: Block) -> Rows:
    return Rows(vectors["offsets"], vectors["items"], vectors["ratings"])


def earlier(vectors: Block) -> Rows:
    if "earlier_items" not in vectors:
        return Rows.empty(len(vectors["offsets"]) - 1)
    return Rows(vectors["earlier_offsets"], vectors["earlier_items"], vectors["earlier_items"])


def never_again(vectors: Block, keep_owned: bool) -> list[Rows]:
    """What a partition's users have, in the window and before it, unless that may be recommended."""
    return [] if keep_owned else [rated(vectors), earlier(vectors)]


def in_item_order(vectors: Block) -> Array:
    """The order that sorts each user's entries by item, which is the order of every score's sum."""
    entries = rated(vectors).with_values(np.arange(len(vectors["items"]), dtype=np.uint32))
    return entries.transposed(int(entries.columns.max(initial=0)) + 1).transposed(entries.height).values


def had_in_order(vectors: Block) -> tuple[Array, Array]:
    """Offsets, and each user's items in item order."""
    items, users = vectors["items"], len(vectors["offsets"]) - 1
    offsets, owners = transpose(vectors["offsets"], items, int(items.max(initial=0)) + 1, None, None)
    return transpose(read_only(offsets), read_only(owners), users, None, None)


def spread_out(offsets: Array, users: pa.Array, among: pa.Array) -> Array:
    """The same rows as those of more users, of whom the others have empty ones."""
    lengths = np.zeros(len(among), np.int64)
    lengths[positions(users, among)] = np.diff(offsets)
    return offsets_of(lengths)


def stacked(partitions: Sequence[Block]) -> Block:
    """Several partitions as one."""
    rows, before = (Rows.stack([read(vectors) for vectors in partitions]) for read in (rated, earlier))
    return Block(
        users=pa.concat_arrays([vectors.arrow("users") for vectors in partitions]),
        offsets=rows.offsets,
        items=rows.columns,
        ratings=rows.values,
        times=Block.concatenate(partitions, "times")[0] if "times" in partitions[0] else None,
        earlier_offsets=before.offsets,
        earlier_items=before.columns,
    )
