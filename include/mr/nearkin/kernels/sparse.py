"""Weighted co-occurrence, as sparse rows: multiply them, add them, and keep each row's largest entries.

Every sum is in float64, in the order of the left row's entries, so it doesn't depend on how rows are cut into chunks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, chunk_ranges, offsets_of, read_only
from nearkin.kernels.compile import kernel_writing
from nearkin.kernels.grouping import interleaved, rows_and_ranks, transpose
from nearkin.kernels.intrinsics import prefetch
from nearkin.kernels.selection import (
    LANES_PER_KEPT,
    RANK_SORT_LIMIT,
    floor_of,
    list_reaching,
    outranks,
    rank_few,
    rank_sort,
    settle_ranks,
)
from nearkin.kernels.sieve import SIFTED_AT_ONCE, empty, fill, position, sieve_for, sift

ABOVE_ZERO = 5e-324
"""The least positive number."""

_ENTRIES_AT_ONCE = 1 << 17
_VISITS_AT_ONCE = 1 << 28
# A sum that nothing has reached is -0.0, which adding can't produce unless both terms are -0.0.
_UNTOUCHED = np.uint64(1 << 63)
# Rows are scattered, and waiting for them costs more than adding them: fetch this many ahead, and this much of each.
_AHEAD, _REACH = 4, 512
# Sorting this many entries more than are kept costs less than dropping them first.
_SPARE = 40
_flat = np.ascontiguousarray


class Rows(NamedTuple):
    """Row r is the entries from ``offsets[r]`` up to ``offsets[r + 1]``. The offsets start at 0."""

    offsets: Array
    columns: Array
    values: Array

    @classmethod
    def of_ones(cls, offsets: Array, columns: Array) -> "Rows":
        return cls(offsets, columns, np.ones(len(columns)))

    @classmethod
    def of_spans(cls, starts: Array, lengths: Array) -> "Rows":
        """Rows whose columns, and values, count up from each start."""
        offsets = offsets_of(lengths)
        entries = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return cls(offsets, entries, entries)

    @classmethod
    def empty(cls, height: int) -> "Rows":
        return cls.of_ones(np.zeros(height + 1, np.int64), np.empty(0, np.uint32))

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        lengths, columns, values = zip(*((part.lengths, part.columns, part.values) for part in parts), strict=True)
        return cls(offsets_of(np.concatenate(lengths)), np.concatenate(columns), np.concatenate(values))

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    @property
    def ranks(self) -> Array:
        """Each entry's position in its row, from 1."""
        return rows_and_ranks(self.offsets)[1]

    def spread(self, by_row: Array) -> Array:
        """A value for each row, as one for each entry."""
        return np.asarray(by_row).repeat(self.offsets[1:] - self.offsets[:-1])

    def sums(self) -> Array:
        offsets, _, values = _typed(self)
        return _sums(offsets, values)

    def extremes(self, extreme: np.ufunc) -> Array:
        """Given ``np.minimum`` or ``np.maximum``: that of each row's values, and 0 for an empty row."""
        return _extremes(_flat(self.offsets, np.int64), _flat(self.values), extreme is np.maximum)

    def as_shares(self) -> "Rows":
        """Of each row's sum."""
        return self.with_values(self.values / self.spread(self.sums()))

    def with_values(self, values: Array) -> "Rows":
        return Rows(self.offsets, self.columns, values)

    def part(self, first: int, last: int) -> "Rows":
        entries = slice(self.offsets[first], self.offsets[last])
        return Rows(self.offsets[first : last + 1] - entries.start, self.columns[entries], self.values[entries])

    def take(self, rows: Array) -> "Rows":
        offsets, entries, _ = Rows.of_spans(self.offsets[rows], self.offsets[1:][rows] - self.offsets[rows])
        return Rows(offsets, self.columns[entries], self.values[entries])

    def where(self, kept: Array) -> "Rows":
        """Only the entries marked so."""
        (entries,) = kept.nonzero()
        return Rows(entries.searchsorted(self.offsets), self.columns[entries], self.values[entries])

    def transposed(self, width: int) -> "Rows":
        """The result's rows are in ascending order of column."""
        offsets, columns, values = map(read_only, self)
        moved = np.empty_like(values)
        return Rows(*transpose(offsets, columns, width, values, moved), moved)


def beside(parts: Sequence[Rows]) -> Rows:
    """Each row's entries from all the parts, one part after another."""
    parts = [part for part in parts if len(part.columns)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    offsets, order = interleaved(np.array([part.offsets for part in parts], np.int64))
    _, columns, values = zip(*parts, strict=True)
    return Rows(offsets, np.concatenate(columns).take(order), np.concatenate(values).take(order))


def visits(left: Rows, right: Rows) -> Array:
    """How many terms each row of the product sums: its cost, and a bound on its length."""
    return _visits(*_typed(left)[:2], right.offsets)


def chunks(costs: Array, width: int) -> Iterator[tuple[int, int]]:
    """Given rows' ``visits``: ranges of rows whose product stays in the cache, and takes a moment at most."""
    if len(costs):
        yield from chunk_ranges(np.minimum(costs + 1, width) / _ENTRIES_AT_ONCE + costs / _VISITS_AT_ONCE)


class Accumulator:
    """Works on rows whose columns are below ``width``. It holds 9 bytes a column, and belongs to one thread."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._sums = np.full(width, -0.0)
        self._marks = np.zeros(width, np.bool_)

    def multiply(self, left: Rows, right: Rows, costs: Array | None = None) -> Rows:
        """An entry for every column that a row reaches, even where the sum is 0. Columns are in no stated order.

        ``right`` is never copied, so it may be memory-mapped, with narrower columns and values. If it has no
        values, they are all 1. ``costs`` are their ``visits``, if those are known.
        """
        typed = _typed(left)
        costs = _visits(*typed[:2], right.offsets) if costs is None else costs.astype(np.int64)
        return Rows(*_multiply(*typed, *right, costs, self._sums))

    def add(self, parts: Sequence[Rows], weights: Sequence[float] | None = None) -> Rows:
        """The weighted sum of parts of one height, added in their order. A column that repeats is summed too."""
        count, height = len(parts), parts[0].height
        picks = np.arange(count * height, dtype=np.uint32).reshape(count, height).T.reshape(-1)
        left = Rows(np.arange(height + 1) * count, picks, np.tile(weights or [1.0] * count, height))
        return self.multiply(left, Rows(*_typed(Rows.stack(parts))))

    def plus(self, rows: Rows, few: Rows) -> Rows:
        """The same sum of two parts, in which no column repeats. It is quicker if the second has few entries."""
        return Rows(*_plus(*_typed(rows), *_typed(few), self._sums))

    def look_up(self, rows: Rows, wanted: Rows) -> Array:
        """The value in ``rows`` at each entry of ``wanted``, or 0."""
        return _look_up(*_typed(rows), *_places(wanted))

    def union(self, parts: Sequence[Rows]) -> Rows:
        """A 1 for each column that any of the parts has in that row, in ascending order."""
        return Rows.of_ones(*_distinct(*_places(beside(parts)), self._marks))

    def largest(
        self, rows: Rows, keep: int, least: float = ABOVE_ZERO, without: Rows | None = None, *, ranked: bool = True
    ) -> Rows:
        """Each row's ``keep`` largest entries of at least ``least``, by rank. Ties go to the smaller column.

        NaN is never kept, nor is a column of the same row of ``without``. If they needn't be ``ranked``, only the last
        of a full row is in its place.
        """
        banned = _places(Rows.empty(rows.height) if without is None else without)
        return Rows(*_largest(*_typed(rows), *banned, min(keep, self.width), float(least), ranked, self._marks))


def uniform(rows: Rows) -> Rows:
    """One type for each array, so that a kernel compiles once."""
    return Rows(*map(read_only, _typed(rows)))


def _typed(rows: Rows) -> tuple[Array, Array, Array]:
    return _flat(rows[0], np.int64), _flat(rows[1], np.uint32), _flat(rows[2], np.float64)


def _places(rows: Rows) -> tuple[Array, Array]:
    return _flat(rows[0], np.int64), _flat(rows[1], np.uint32)


@kernel_writing()
def _extremes(offsets: Array, values: Array, largest: bool) -> Array:
    found = np.zeros(len(offsets) - 1, values.dtype)
    for row in range(len(found)):
        for entry in range(offsets[row], offsets[row + 1]):
            value = values[entry]
            # As in numpy, a NaN wins.
            if entry == offsets[row] or (value > found[row] if largest else value < found[row]) or value != value:
                found[row] = value
    return found


@kernel_writing()
def _sums(offsets: Array, values: Array) -> Array:
    totals = np.empty(len(offsets) - 1)
    for row in range(len(totals)):
        total = 0.0
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += values[entry]
        totals[row] = total
    return totals


@kernel_writing()
def _visits(offsets: Array, columns: Array, right_offsets: Array) -> Array:
    totals = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(totals)):
        for column in columns[offsets[row] : offsets[row + 1]]:
            totals[row] += right_offsets[np.int64(column) + 1] - right_offsets[column]
    return totals


@kernel_writing("sums")
def _multiply(
    offsets: Array,
    picks: Array,
    weights: Array,
    right_offsets: Array,
    right_columns: Array,
    right_values: Array,
    costs: Array,
    sums: Array,
) -> tuple[Array, Array, Array]:
    """``sums`` is all -0.0 before and after. A row that is cheaper than a scan lists the columns that it meets."""
    capacity, bits, last = 1, sums.view(np.uint64), len(picks) - 1
    for cost in costs:
        capacity += min(cost, len(sums))
    ends, columns, values = np.zeros(len(offsets), np.int64), np.empty(capacity, np.uint32), np.empty(capacity)
    size, weighted = np.uint64(0), len(right_values) > 0
    for row in range(len(costs)):
        start, listing = size, costs[row] < 2 * len(sums)
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(right_offsets, picks[min(entry + 4 * _AHEAD, last)])
            coming = np.int64(picks[min(entry + _AHEAD, last)])
            for line in range(
                right_offsets[coming], min(right_offsets[coming + 1], right_offsets[coming] + _REACH), 16
            ):
                prefetch(right_columns, line)
                prefetch(right_values, line if weighted else 0)
            pick, weight = np.int64(picks[entry]), weights[entry]
            terms = range(np.uint64(right_offsets[pick]), np.uint64(right_offsets[pick + 1]))
            if listing:
                for term in terms:
                    column = right_columns[term]
                    columns[size] = column
                    size += np.uint64(bits[column] == _UNTOUCHED)
                    sums[column] += (weight * right_values[term] if weighted else weight) + 0.0
            elif weighted:
                for term in terms:
                    sums[right_columns[term]] += weight * right_values[term] + 0.0
            else:
                for term in terms:
                    sums[right_columns[term]] += weight + 0.0
        if listing:
            for at in range(start, size):
                values[at], sums[columns[at]] = sums[columns[at]], -0.0
        else:
            for place in range(np.uint64(len(sums))):
                columns[size], values[size] = place, sums[place]
                size += np.uint64(bits[place] != _UNTOUCHED)
                sums[place] = -0.0
        ends[row + 1] = size
    return ends, columns[:size], values[:size]


@kernel_writing("sums")
def _plus(
    offsets: Array, columns: Array, values: Array, few_offsets: Array, few: Array, extras: Array, sums: Array
) -> tuple[Array, Array, Array]:
    ends, size, bits = np.zeros(len(offsets), np.int64), np.uint64(0), sums.view(np.uint64)
    all_columns, totals = np.empty(len(columns) + len(few), np.uint32), np.empty(len(columns) + len(few))
    for row in range(len(offsets) - 1):
        others = range(np.uint64(few_offsets[row]), np.uint64(few_offsets[row + 1]))
        for entry in others:
            sums[few[entry]] = extras[entry] + 0.0
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            column = columns[entry]
            all_columns[size], totals[size], sums[column] = column, values[entry] + 0.0 + sums[column], -0.0
            size += np.uint64(1)
        for entry in others:
            column = few[entry]
            all_columns[size], totals[size] = column, sums[column]
            size += np.uint64(bits[column] != _UNTOUCHED)
            sums[column] = -0.0
        ends[row + 1] = size
    return ends, all_columns[:size], totals[:size]


@kernel_writing()
def _look_up(offsets: Array, columns: Array, values: Array, wanted_offsets: Array, wanted: Array) -> Array:
    found, sieve = np.zeros(len(wanted)), sieve_for(wanted_offsets)
    for row in range(len(offsets) - 1):
        first, last = wanted_offsets[row], wanted_offsets[row + 1]
        fill(sieve, wanted, first, last)
        for start in range(offsets[row], offsets[row + 1], SIFTED_AT_ONCE):
            for hit in range(sift(sieve, columns, start, offsets[row + 1])):
                at = position(sieve, wanted, columns[sieve.passed[hit]])
                if at >= 0:
                    found[at] = values[sieve.passed[hit]] + 0.0
        for entry in range(first, last):
            # Only a column's last entry has its value yet.
            twin = sieve.earlier[entry + 1]
            if twin:
                found[twin - 1] = found[position(sieve, wanted, wanted[twin - 1])]
        empty(sieve, wanted, first, last)
    return found


@kernel_writing("marks")
def _distinct(offsets: Array, columns: Array, marks: Array) -> tuple[Array, Array]:
    """Each row's distinct columns, ascending. ``marks`` is all False before and after."""
    ends, united = np.zeros(len(offsets), np.int64), np.empty(len(columns), np.uint32)
    keys, scratch = np.empty(len(columns) + 1, np.int64), np.empty((2, RANK_SORT_LIMIT), np.int64)
    for row in range(len(ends) - 1):
        size = np.uint64(0)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            keys[size] = columns[entry]
            size += np.uint64(not marks[columns[entry]])
            marks[columns[entry]] = True
        if size <= RANK_SORT_LIMIT:
            rank_sort(keys, size, keys, scratch)
        else:
            keys[:size][::-1].sort()
        ends[row + 1] = ends[row] + np.int64(size)
        for place in range(np.int64(size)):
            united[ends[row + 1] - 1 - place], marks[keys[place]] = keys[place], False
    return ends, united[: ends[-1]]


@kernel_writing("marks")
def _largest(
    offsets: Array,
    columns: Array,
    values: Array,
    banned_offsets: Array,
    banned: Array,
    keep: int,
    least: float,
    ranked: bool,
    marks: Array,
) -> tuple[Array, Array, Array]:
    """``marks`` is all False before and after. Entries that reach a floor are held, and raise it when they are many."""
    ends, capacity = np.zeros(len(offsets), np.int64), min(len(columns), keep * (len(offsets) - 1))
    kept_columns, kept_values = np.empty(capacity, np.uint32), np.empty(capacity)
    most, one, batch = np.uint64(keep), np.uint64(1), np.uint64(min(keep // 64 * 64 + 64, 512))
    room, passing = min(2 * keep + 1024, len(columns) + 1), np.empty(batch, np.uint64)
    held_columns, held, stack = np.empty(room, np.uint32), np.empty(room), np.empty(room, np.uint64)
    keys, scratch, column_bits = np.empty(RANK_SORT_LIMIT, np.int64), np.empty((2, RANK_SORT_LIMIT), np.int64), 0
    lanes = np.empty(LANES_PER_KEPT * min(keep, RANK_SORT_LIMIT))
    while len(marks) >> column_bits:
        column_bits += 1
    for row in range(len(offsets) - 1 if keep else 0):
        for at in range(banned_offsets[row], banned_offsets[row + 1]):
            marks[banned[at]] = True
        size, floor, stop = np.uint64(0), least, np.uint64(offsets[row + 1])
        needed = keep + banned_offsets[row + 1] - banned_offsets[row]
        if 2 * needed < min(offsets[row + 1] - offsets[row], len(lanes)):
            floor = max(least, floor_of(values[offsets[row] : offsets[row + 1]], needed, lanes))
        for start in range(np.uint64(offsets[row]), stop, batch):
            for place in range(
                list_reaching(values, np.uint64(start), min(np.uint64(start) + batch, stop), floor, passing)
            ):
                held[size], held_columns[size] = values[passing[place]], columns[passing[place]]
                size += np.uint64(not marks[held_columns[size]])
            if size >= most + most + batch:
                settle_ranks(held, held_columns, size, most - one, most, stack)
                size, floor = most, held[most - one]
        run = one
        while run < size and outranks(held[run - one], held_columns[run - one], held[run], held_columns[run]):
            run += one
        if run < size and ranked and keep < RANK_SORT_LIMIT - _SPARE:
            if size > most + np.uint64(_SPARE):
                settle_ranks(held, held_columns, size, most - one, most, stack)
                size = most
            rank_few(held, held_columns, size, column_bits, keys, scratch)
        elif run < size and (ranked or size >= most):
            settle_ranks(held, held_columns, size, np.uint64(0) if ranked else most - one, min(size, most), stack)
        end = np.uint64(ends[row])
        for place in range(min(size, most)):
            kept_values[end + place], kept_columns[end + place] = held[place], held_columns[place]
        ends[row + 1] = end + min(size, most)
        for at in range(banned_offsets[row], banned_offsets[row + 1]):
            marks[banned[at]] = False
    return ends, kept_columns[: ends[-1]], kept_values[: ends[-1]]
