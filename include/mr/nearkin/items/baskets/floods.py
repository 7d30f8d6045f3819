"""Leaves out floods: the baskets with which one user, such as a bot, would decide an item's companions alone.

A user floods an item if all of these hold, and then none of that user's baskets with the item count.

- The user has it in more than ``MOST_REPEATS`` baskets, and in more than all other buyers together.
- It is more than a tenth of what the user buys. A wholesaler's large, varied orders never come near that.
- That share is over three times its share of what the others buy. An id for all walk-in customers buys as they do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.matching import as_text
from nearkin.kernels.numbering import ABSENT, number, positions
from nearkin.storage import Location
from nearkin.units import counted

MOST_REPEATS = 500
"""More than a standing order makes in a year of days."""
_LEAST_SHARE = 0.1
_LEAST_EXCESS = 3
_MOST_NAMED = 5


@dataclass(frozen=True)
class DropFloods(Job[None]):
    """Notes the ``users`` who flood an item. If there are any, it saves each file again without their floods.

    The new files have ``.kept`` after their names, and the note's ``sizes`` are their numbers of baskets.
    """

    baskets: list[Location]
    """As ``GroupBaskets`` saves them."""
    item_count: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        frequent = self._frequent_users(task)
        floods = self._floods(frequent, task) if len(frequent) else np.empty(0, np.int64)
        if not len(floods):
            return {"users": []}
        sizes = []
        for file, block in zip(self.baskets, self._blocks(task), strict=True):
            lengths = np.diff(block["offsets"])
            kept = ~np.logical_or.reduceat(np.isin(_purchases(block, frequent), floods), block["offsets"][:-1])
            items = block["items"][np.repeat(kept, lengths)]
            task.save(f"{file.name}.kept", Block(offsets=offsets_of(lengths[kept]), items=items))
            sizes.append(int(kept.sum()))
        return {"users": as_text(frequent.take(to_arrow(np.unique(floods >> 32)))).to_pylist(), "sizes": sizes}

    def _blocks(self, task: Task) -> Iterator[Block]:
        for file in self.baskets:
            task.heartbeat()
            yield Block.read(file)

    def _frequent_users(self, task: Task) -> pa.Array:
        """The ids of all who may have more than ``MOST_REPEATS`` baskets: some file has its share of that many."""
        found = []
        for block in self._blocks(task):
            users = block.arrow("users")
            counts = np.bincount(block["owners"][block["owners"] != ABSENT], minlength=len(users))
            found.append(users.filter(to_arrow(counts * len(self.baskets) > MOST_REPEATS)))
        ids = pa.concat_arrays(found)
        return number(ids)[0] if len(ids) else ids

    def _floods(self, frequent: pa.Array, task: Task) -> Array:
        """Those of the frequent users' ``_purchases`` that are floods."""
        item_totals = np.zeros(self.item_count, np.int64)
        found = []
        for block in self._blocks(task):
            item_totals += np.bincount(block["items"], minlength=self.item_count)
            purchases = _purchases(block, frequent)
            found.append(np.unique(purchases[purchases >= 0], return_counts=True))
        purchases, places = np.unique(np.concatenate([some for some, _ in found]), return_inverse=True)
        own = np.bincount(places, np.concatenate([counts for _, counts in found]))
        own_total = np.bincount(purchases >> 32, own)[purchases >> 32]
        others = item_totals[purchases & 0xFFFFFFFF] - own
        others_total = item_totals.sum() - own_total
        dominates = (own > MOST_REPEATS) & (own > others)
        is_narrow = own > _LEAST_SHARE * own_total
        is_unusual = own * others_total > _LEAST_EXCESS * others * own_total
        return np.asarray(purchases[dominates & is_narrow & is_unusual])


def _purchases(block: Block, users: pa.Array) -> Array:
    """For each item of each basket, ``owner << 32 | item``, by the owner's place in ``users``. Negative for others."""
    owners = np.full(len(block["owners"]), ABSENT)
    if (is_owned := block["owners"] != ABSENT).any():
        owners[is_owned] = positions(block.arrow("users"), users)[block["owners"][is_owned]]
    return np.repeat(owners.astype(np.int64) << 32, np.diff(block["offsets"])) | block["items"]


def without_floods(context: Context[Any], files: dict[Location, int], item_count: int) -> dict[Location, int]:
    """Takes and returns files of baskets, with the number of baskets in each. It tells the user what it left out."""
    if sum(files.values()) <= MOST_REPEATS:
        return files
    (note,) = context.run(DropFloods([*files], item_count)).mapped
    if not (users := note["users"]):
        return files
    dropped = sum(files.values()) - sum(note["sizes"])
    context.count("BASKETS", -dropped)
    context.count("BASKETS_OF_FLOODS", dropped)
    named = ", ".join(map(repr, users[:_MOST_NAMED])) + " and others" * (len(users) > _MOST_NAMED)
    context.tell(
        f"Bought together leaves out {counted(dropped, 'basket')} of {counted(len(users), 'user')} who bought the "
        f"same few items more often than everybody else together: {named}."
    )
    return {context.file(f"{file.name}.kept"): size for file, size in zip(files, note["sizes"], strict=True) if size}
