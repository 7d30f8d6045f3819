"""The items' index and the users' vectors, as their stages leave them for later ones.

A partition of vectors is one block: ``users`` in id order, and by ``offsets`` their ``items``, ``ratings`` and any
``times``. What they have that the model doesn't count, such as rows before the window, is in ``earlier_items``, by
``earlier_offsets``. With a fallback, ``left_out`` marks the users with too few or too many items, who get no list.
With several kinds of event, ``is_owned`` marks the entries that have a goal's event, and ``rejected_items`` are those
that an event of negative weight took out.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.work import Work
from nearkin.kernels.grouping import order_within
from nearkin.kernels.numbering import positions
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

INDEX = "index"
"""The file of ``items``, all ids in order, and of ``boundaries``, the user ids that divide the partitions."""
ABSENT_USERS = "absent-"
"""Blocks of the input's ``users`` that the vectors lack, with their ``earlier_items``."""
CATALOGUE = "catalogue"
"""The file of the catalogue's ``ids``."""


def item_ids(work: Work) -> pa.Array:
    """All items' ids, by number, from the work of ``item_index``."""
    return Block.read(work.file(INDEX)).arrow("items")


def vector_files(work: Work) -> list[Location]:
    return work.files("vectors-")


def partition_key(file: Location) -> int:
    """The number of the range of users that a file of vectors holds. A range with no users has no file."""
    return int(file.name.rpartition("-")[2])


def rated(vectors: Block) -> Rows:
    """A partition's ratings: a row of items and ratings for each user."""
    return Rows(vectors["offsets"], vectors["items"], vectors["ratings"])


def earlier(vectors: Block) -> Rows:
    """A row for each user, of the items that the user has but the model doesn't count. The values mean nothing."""
    return _items_by_user(vectors, "earlier")


def rejected(vectors: Block) -> Rows:
    """A row for each user, of the items that they rejected or returned. The values mean nothing."""
    return _items_by_user(vectors, "rejected")


def _items_by_user(vectors: Block, name: str) -> Rows:
    if f"{name}_items" not in vectors:
        return Rows.empty(len(vectors.arrow("users")))
    return Rows(vectors[f"{name}_offsets"], vectors[f"{name}_items"], vectors[f"{name}_items"])


def owned(vectors: Block) -> list[Rows]:
    """What each user has, in the window and before it. An item that they only viewed isn't among them."""
    rows = rated(vectors)
    return [rows.where(vectors["is_owned"] > 0) if "is_owned" in vectors else rows, earlier(vectors)]


def never_again(vectors: Block, keep_owned: bool) -> list[Rows]:
    """What each user must not be offered: what they rejected or rate 0 or below, and what they have, unless kept."""
    rows = rated(vectors)
    unwanted = [rows.where(rows.values <= 0), rejected(vectors)]
    return unwanted if keep_owned else owned(vectors) + unwanted * ("is_owned" in vectors)


def in_item_order(vectors: Block) -> Array:
    """The order that sorts each user's entries by item, which is the order of every score's sum."""
    return order_within(vectors["offsets"], vectors["items"])


def spread_out(offsets: Array, users: pa.Array, among: pa.Array) -> Array:
    """Stretch the offsets of ``users`` over the larger set ``among``, in which the others get empty rows."""
    lengths = np.zeros(len(among), np.int64)
    lengths[positions(users, among)] = np.diff(offsets)
    return offsets_of(lengths)


def stacked(partitions: Sequence[Block]) -> Block:
    """Several partitions of vectors as one."""
    rows, before, unwanted = (Rows.stack(list(map(read, partitions))) for read in (rated, earlier, rejected))
    return Block(
        users=pa.concat_arrays([vectors.arrow("users") for vectors in partitions]),
        offsets=rows.offsets,
        items=rows.columns,
        ratings=rows.values,
        **{name: Block.concatenate(partitions, name)[0] for name in ("times", "is_owned") if name in partitions[0]},
        earlier_offsets=before.offsets,
        earlier_items=before.columns,
        rejected_offsets=unwanted.offsets,
        rejected_items=unwanted.columns,
    )
