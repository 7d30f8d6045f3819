"""Items' columns of neighbours, as ``cooccurrence`` writes them: to its work, and to a table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.arrays import Array, narrow_floats
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity.similar_table import columns_table
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

COLUMNS = "columns-"
# In the work of this stage and the next, and in the table.
_DISK_BYTES_PER_NEIGHBOUR = 24
_GLANCE = 1000


@dataclass(frozen=True)
class Columns:
    """The neighbours of consecutive items. An item's *column* is its list of them, the most similar first.

    Item i's is ``neighbours[offsets[i]:offsets[i + 1]]``. It lacks the item itself, until ``with_own`` adds that.
    """

    offsets: Array
    neighbours: Array
    similarities: Array
    own: Array
    """Each item's similarity to itself."""

    @property
    def rows(self) -> Rows:
        return Rows(self.offsets, self.neighbours, self.similarities)


def with_own(chunk: Columns, first_item: int) -> Columns:
    """The same columns with each item first in its own, so that it can be recommended again."""
    starts = chunk.offsets[:-1]
    count = len(chunk.own)
    neighbours = np.insert(chunk.neighbours, starts, np.arange(first_item, first_item + count))
    similarities = np.insert(chunk.similarities, starts, chunk.own)
    return Columns(chunk.offsets + np.arange(count + 1), neighbours, similarities, chunk.own)


def require_disk(context: Context[RecommendSettings], pairs: int) -> None:
    """Refuse the run if the output lacks room for this many pairs of neighbours."""
    what = f"Up to {pairs:,} pairs of neighbours"
    context.require_disk(pairs * _DISK_BYTES_PER_NEIGHBOUR, what, "Lower --neighbours, or make room.")


@dataclass(frozen=True)
class Shown:
    """The table in which the columns are published."""

    table: str


def write_columns(
    chunks: Iterable[Columns], first_item: int, index: Location, holds_own: bool, shown: Shown | None, task: Task
) -> Note:
    """Write the columns of the items from ``first_item`` on to the task's work, and to the table if ``shown``.

    Returns the first item, and the name of the narrowest type that holds every similarity. With ``holds_own``, an item
    is its own neighbour of rank 0.
    """
    ids = Block.from_bytes(task.side_input(index)).arrow("items")
    number_type = np.dtype(np.uint16)
    start = first_item
    with task.create(f"{COLUMNS}{task.number:06d}") as work, ExitStack() as opened:
        table = shown and opened.enter_context(columns_table(shown.table, ids, task))
        for chunk in chunks:
            task.heartbeat()
            task.count("NEIGHBOURS", len(chunk.neighbours))
            task.count("ITEMS_WITHOUT_NEIGHBOURS", int((np.diff(chunk.offsets) == 0).sum()))
            if holds_own:
                chunk = with_own(chunk, first_item)
            stored = _narrowest(chunk.similarities)
            number_type = np.result_type(number_type, stored.dtype)
            Block(offsets=chunk.offsets, neighbours=chunk.neighbours, similarities=stored, own=chunk.own).write(work)
            if table:
                table.write(first_item, chunk.rows, np.full(len(chunk.own), holds_own))
            first_item += len(chunk.own)
    return start, number_type.name


def _narrowest(similarities: Array) -> Array:
    """The similarities in the smallest type that loses nothing. Most counts fit 16 bits, which spares the cache."""
    if len(similarities) > _GLANCE and _narrowest(similarities[:_GLANCE]).dtype == np.float64:
        return similarities
    with np.errstate(invalid="ignore"):
        counts = similarities.astype(np.uint16)
    return counts if np.array_equal(counts, similarities) else narrow_floats(similarities)


def read_columns(files: Iterable[Location]) -> Iterator[Columns]:
    """The chunks that ``write_columns`` stored in these files, in order."""
    for file in files:
        for block in Block.read_all(file.view()):
            yield Columns(block["offsets"], block["neighbours"], block["similarities"], block["own"])


def column_record(
    ids: Sequence[Any], item: int, own: float, neighbours: Array, similarities: Array
) -> dict[Any, float]:
    """A column for people to read: in id order, with the item itself, and with counts as whole numbers."""
    entries = sorted([(item, own), *zip(neighbours.tolist(), similarities.tolist(), strict=True)])
    return {ids[neighbour]: value if value % 1 else int(value) for neighbour, value in entries}
