"""Sets returns against purchases, to find the moments at which a user had given all of an item back.

Each such moment becomes a row of the event ``return``. No earlier row is removed, so the rows up to any day stay as
they were when a return comes in later. ``kernels.repeats.taken_back`` says what those rows undo.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, times_of
from nearkin.ingest.events.settings import RowSettings
from nearkin.kernels.chance import hash_ids, mixed
from nearkin.kernels.compile import kernel
from nearkin.kernels.numbering import number

# With its ids, and a few purchases of the same item.
_BYTES_PER_RETURN = 600
# Of a return's quantity: what 0.1 + 0.2 - 0.3 leaves is nothing.
_ROUNDING = 1e-9
_NEVER = np.iinfo(np.int64).min


def pair_keys(users: pa.Array, items: pa.Array) -> Array:
    """A 64-bit hash of each row's user and item."""
    return mixed(hash_ids(users, 0) + mixed(hash_ids(items, 0)))


class Ledger(NamedTuple):
    """Purchases or returns: each one's key of its user and item, its time and its quantity."""

    pairs: Array
    times: Array
    quantities: Array

    @classmethod
    def of(cls, pairs: Array, times: Array | None, quantities: Array | None) -> Self:
        """Without quantities, each row counts as 1."""
        times = np.zeros(len(pairs), np.int64) if times is None else times
        return cls(pairs, times, np.ones(len(pairs)) if quantities is None else np.abs(quantities, dtype=np.float64))

    @classmethod
    def joined(cls, parts: Iterable["Ledger"]) -> Self:
        return cls(*map(np.concatenate, zip(cls.of(np.empty(0, np.uint64), None, None), *parts, strict=True)))

    def where(self, kept: Array) -> Self:
        return type(self)(*(column[kept] for column in self))


class Latest:
    """The time of each pair's last row in a ledger."""

    def __init__(self, rows: Ledger) -> None:
        order = np.lexsort((rows.times, rows.pairs))
        self._pairs, self._times = np.append(np.uint64(0), rows.pairs[order]), np.append(_NEVER, rows.times[order])

    def of(self, pairs: Array) -> Array:
        """A pair with no row has the least of all times."""
        places = np.searchsorted(self._pairs, pairs, "right") - 1
        return np.where(self._pairs[places] == pairs, self._times[places], _NEVER)

    def follows(self, rows: Ledger) -> Array:
        """Given whole returns: for each of these purchases, whether it was sent back."""
        return self.of(rows.pairs) >= rows.times


def ledger_of(parsed: Parsed, stored: StoredBlock, block: Block) -> Ledger:
    """The rows of a block of users."""
    times = times_of(stored, block) if is_timed(parsed) else None
    return Ledger.of(pair_keys(*_ids(parsed, block)), times, block.get("quantities"))


def _ids(parsed: Parsed, block: Block) -> tuple[pa.Array, pa.Array]:
    return block.arrow("users").cast(parsed.user_type), block.arrow("items").cast(parsed.item_type)


def whole_returns(parsed: Parsed) -> Latest | None:
    """Those in the window, if there are any."""
    blocks = [stored for stored in parsed.whole_return_blocks if not stored.before_window]
    return Latest(Ledger.joined(ledger_of(parsed, stored, stored.read()) for stored in blocks)) if blocks else None


def are_whole(returns: Ledger, purchases: Ledger) -> Array:
    """For each return: whether it leaves its user none of the item. Of rows with one time, purchases come first."""
    both = Ledger.joined([purchases, returns])
    order = np.lexsort((both.times, both.pairs))
    is_whole = np.empty(len(order), np.bool_)
    is_whole[order] = _empties(both.pairs[order], both.quantities[order], order >= len(purchases.pairs))
    return is_whole[len(purchases.pairs) :]


@kernel
def _empties(pairs: Array, quantities: Array, is_return: Array) -> Array:
    """Marks the returns that bring a pair's balance to 0, below which it never falls."""
    empties, balance = np.zeros(len(pairs), np.bool_), 0.0
    for row in range(len(pairs)):
        if row and pairs[row] != pairs[row - 1]:
            balance = 0.0
        if not is_return[row]:
            balance += quantities[row]
        elif balance <= quantities[row] * (1 + _ROUNDING):
            empties[row], balance = True, 0.0
        else:
            balance -= quantities[row]
    return empties


@dataclass(frozen=True)
class SettleReturns(Job[int]):
    """A task takes a share of the returned pairs of user and item, and notes the blocks of their whole returns."""

    is_bookkeeping = True
    parsed: Parsed
    piece: str
    tasks: int
    has_values: bool

    def splits(self) -> list[int]:
        return list(range(self.tasks))

    def map(self, split: int, task: Task) -> Note:
        parsed, found, ids, sources = self.parsed, [], [], []
        days = sorted({(stored.before_window, stored.day_start) for stored in parsed.return_blocks}, key=str)
        for stored, block, rows in self._read(parsed.return_blocks, task):
            own = np.flatnonzero(rows.pairs % np.uint64(self.tasks) == split)
            found.append(rows.where(own))
            ids.append([column.take(to_arrow(own)) for column in _ids(parsed, block)])
            sources.append(np.full(len(own), days.index((stored.before_window, stored.day_start))))
        returns, source = Ledger.joined(found), np.concatenate(sources)
        if not len(source):
            return []
        users, items = map(pa.concat_arrays, zip(*ids, strict=True))
        earlier, later = self._purchases(np.unique(returns.pairs), task)
        is_whole = are_whole(returns, Ledger.joined([earlier, later]))
        task.count("WHOLE_RETURNS", is_whole.sum())
        # Rows from before the window lose their times, so there one that was bought again must say so itself.
        is_bought_again = Latest(earlier).of(returns.pairs) > returns.times
        codes, places = (parsed.events.is_goal.argmax(), parsed.events.is_return.argmax()), []
        order = np.lexsort((number(items)[1], number(users)[1], returns.times))
        with task.create(f"{self.piece}/rows-{split:06d}") as file:
            for day, (is_early, day_start) in enumerate(days):
                if len(chosen := order[(is_whole & (source == day))[order]]):
                    kinds = np.where(is_bought_again[chosen] & is_early, *codes)
                    start, nothing = file.tell(), np.zeros(len(chosen))
                    Block(
                        users=users.take(to_arrow(chosen)),
                        items=items.take(to_arrow(chosen)),
                        ratings=nothing.astype(np.float32),
                        times=returns.times[chosen] if parsed.has_times else None,
                        events=kinds.astype(np.uint16),
                        values=nothing if self.has_values else None,
                    ).write(file)
                    places.append((f"rows-{split:06d}", start, file.tell(), len(chosen), is_early, day_start))
        return places

    def _purchases(self, pairs: Array, task: Task) -> tuple[Ledger, Ledger]:
        """Those of these sorted pairs: before the window, and in it."""
        found: dict[bool, list[Ledger]] = {True: [], False: []}
        for stored, block, rows in self._read(self.parsed.blocks, task):
            is_returned = pairs.take(np.searchsorted(pairs, rows.pairs), mode="clip") == rows.pairs
            found[stored.before_window].append(rows.where(is_returned & self.parsed.events.is_goal[block["events"]]))
        return Ledger.joined(found[True]), Ledger.joined(found[False])

    def _read(self, blocks: Sequence[StoredBlock], task: Task) -> Iterator[tuple[StoredBlock, Block, Ledger]]:
        for stored in blocks:
            task.heartbeat()
            yield stored, (block := stored.read()), ledger_of(self.parsed, stored, block)


def with_whole_returns(context: Context[RowSettings], parsed: Parsed, facts: Facts) -> Facts:
    """The facts of ``parsed``, with blocks of its whole returns after all the others."""
    rows = sum(stored.rows for stored in parsed.return_blocks)
    if not rows:
        return facts
    tasks = context.budget.partitions_for(rows * _BYTES_PER_RETURN)
    piece = context.piece_key(facts, tasks)
    notes = context.run(SettleReturns(parsed, piece, tasks, context.settings.value is not None)).mapped
    context.commit_piece(piece, {})
    added = [(piece, *place) for note in notes for place in note]
    return facts | {"blocks": facts["blocks"] + added, "blocks_as_read": len(facts["blocks"])}
