"""Each item as a row of weighted tokens, whose dot products are cosines. The rarer a token, the more it weighs.

The catalogue is read three times, a part at a time: for its numbers, to count its tokens, and to keep each item's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, chunk_ranges, offsets_of, run_starts, sorted_distinct
from nearkin.errors import InputError
from nearkin.formats.ids import quote_id
from nearkin.formats.matching import text_array
from nearkin.formats.table import BadValueError
from nearkin.items.describing.descriptions import Descriptions, Part
from nearkin.items.describing.embeddings import Directions, vectors_in
from nearkin.items.describing.words import Tokens, folded, hashes_of, numbers_in, values_in, words_in
from nearkin.kernels.sparse import Accumulator, Rows

MOST_TOKENS = 64
"""Of one item: the rarest."""
_LEAST_TOKENS = 6
_TOKENS_IN_ALL = 6_000_000
_BYTES_PER_TOKEN = 28
_AT_ONCE = 1 << 19
_NUMBER_BINS = 10
_OF_A_VECTOR = np.uint64(1)
"""The last bit of a token's hash says whether it is a vector's."""


def tokens_an_item(item_count: int) -> int:
    return int(np.clip(_TOKENS_IN_ALL // max(item_count, 1), _LEAST_TOKENS, MOST_TOKENS))


def bytes_to_describe(item_count: int) -> int:
    return item_count * tokens_an_item(item_count) * _BYTES_PER_TOKEN


@dataclass(frozen=True)
class Described:
    rows: Rows
    """A row an item, of length 1 unless it is empty. Its columns are tokens."""
    width: int

    @classmethod
    def of(cls, descriptions: Descriptions, heartbeat: Callable[[], None]) -> Self:
        reader = _Reader(descriptions, heartbeat)
        count, most = reader.item_count, tokens_an_item(reader.item_count)
        vocabulary, counts = _shared_tokens(reader)
        weights, none = np.log(count / counts), len(vocabulary)
        # However many rare words an item has, its vector keeps its place.
        merits = weights + (weights > 0) * (vocabulary & _OF_A_VECTOR) * 100.0
        kept, accumulator = np.full((count, most), none, np.uint32), Accumulator(none + 1)
        for items, (rows, hashes) in reader if none else ():
            tokens = np.searchsorted(vocabulary, hashes).clip(max=none - 1)
            cells = np.sort((rows << 32 | tokens)[vocabulary[tokens] == hashes])
            tokens = cells.astype(np.uint32)
            found = Rows(offsets_of(np.bincount(cells >> 32, minlength=len(items))), tokens, merits[tokens])
            best = accumulator.largest(found, most)
            kept[best.spread(items), best.ranks - 1] = best.columns
        offsets, tokens = offsets_of((kept < none).sum(axis=1)), kept[kept < none]
        del kept
        described = cls(Rows(offsets, tokens, weights[tokens]), none + 1)
        for _, part in described.parts():
            part.values[:] /= part.spread(part.with_values(part.values**2).sums() ** 0.5)
        return described

    def parts(self) -> Iterator[tuple[int, Rows]]:
        """Views of a few MiB of the rows, each with its first item."""
        return ((first, self.rows.part(first, last)) for first, last in chunk_ranges(self.rows.lengths / _AT_ONCE))

    def holders(self, factors: Array, keep: int) -> Rows:
        """For each token: the ``keep`` items in which it weighs most, times the items' ``factors``, if above 0."""
        counts = sum(np.bincount(part.columns, minlength=self.width) for _, part in self.parts())
        accumulator, found = Accumulator(self.rows.height), []
        for first, last in chunk_ranges(np.asarray(counts) / _AT_ONCE):
            some = self.rows.where((self.rows.columns >= first) & (self.rows.columns < last))
            turned = some._replace(columns=some.columns - np.uint32(first)).transposed(last - first)
            best = accumulator.largest(turned.with_values(turned.values * factors[turned.columns]), keep)
            found.append(Rows(best.offsets, best.columns.copy(), best.values.astype(np.float32)))
        return Rows.stack(found)


class _Reader:
    """Yields some items at a time, with their distinct tokens in the order of their hashes."""

    def __init__(self, descriptions: Descriptions, heartbeat: Callable[[], None]) -> None:
        self._descriptions, self._heartbeat = descriptions, heartbeat
        self._chosen = descriptions.chosen()
        self.item_count = len(descriptions.item_ids())
        self._numbers: dict[str, Array] = {}
        """In order, of the columns that have many different ones."""
        self._directions: dict[str, Directions] = {}
        self._survey()

    def _parts(self) -> Iterator[Part]:
        for part in self._descriptions.parts(self._chosen):
            self._heartbeat()
            yield part

    def _survey(self) -> None:
        numbers = {name: [np.empty(0)] for name, length in self._chosen.items() if not length}
        sums = {name: np.zeros(length + 1) for name, length in self._chosen.items() if length}
        for items, cells in self._parts():
            for name, found in numbers.items():
                found.append(numbers_in(cells[name])[1])
            for name, total in sums.items():
                try:
                    vectors = vectors_in(cells[name], len(total) - 1)[1]
                except BadValueError as bad:
                    item = quote_id(self._descriptions.item_ids()[int(items[bad.row])].as_py())
                    remedy = "Mend or empty it, or leave the column out of --describe"
                    raise InputError(f"In the catalogue, the {name} of {item} {bad}. {remedy}.") from None
                total[:] += np.append(vectors.sum(axis=0), len(vectors))
        for name, found in numbers.items():
            if len(sorted_distinct(every := np.concatenate(found))) > 2 * _NUMBER_BINS:
                self._numbers[name] = np.sort(every)
        for name, total in sums.items():
            share = max(1, tokens_an_item(self.item_count) // 2 // len(sums))
            self._directions[name] = Directions(total[:-1] / max(total[-1], 1), self.item_count, share)

    def __iter__(self) -> Iterator[tuple[Array, Tokens]]:
        for part in self._parts():
            rows, hashes = map(np.concatenate, zip(*self._tokens(part), strict=True))
            order = np.lexsort((rows, hashes))
            rows, hashes = rows[order].astype(np.int64), hashes[order]
            is_first = run_starts(rows) | run_starts(hashes)
            yield part.items, Tokens(rows[is_first], hashes[is_first])

    def _tokens(self, part: Part) -> Iterator[Tokens]:
        yield Tokens(np.arange(0), np.empty(0, np.uint64))
        for name, column in part.cells.items():
            salt = hashes_of(text_array([name]))
            if name in self._directions:
                for rows, hashes in (one.of_column(salt) for one in self._directions[name].tokens(column)):
                    yield Tokens(rows, hashes | _OF_A_VECTOR)
                continue
            found = [values_in(text := folded(column)).of_column(salt), *words_in(text)]
            if (every := self._numbers.get(name)) is not None:
                rows, numbers = numbers_in(column)
                tenths = np.searchsorted(every, numbers) * _NUMBER_BINS // len(every)
                found.append(Tokens(rows, tenths.astype(np.uint64)).of_column(salt))
            yield from (Tokens(rows, hashes & ~_OF_A_VECTOR) for rows, hashes in found)


def _shared_tokens(reader: _Reader) -> tuple[Array, Array]:
    """The hashes, in order, that several items have, and how many do. A token of one item likens it to none."""
    held = [(np.empty(0, np.uint64), np.empty(0, np.uint32))]
    for _, (_, hashes) in reader:
        held.append(_summed([(hashes, np.ones(len(hashes), np.uint32))]))
        if sum(len(counts) for _, counts in held[1:]) > max(_AT_ONCE, len(held[0][1]) // 4):
            held = [_summed(held)]
    hashes, counts = _summed(held)
    return hashes[counts > 1], counts[counts > 1]


def _summed(counted: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Each hash once, in order, with the sum of its counts. It empties the list, to free what that holds."""
    hashes, counts = map(np.concatenate, zip(*counted, strict=True))
    counted.clear()
    counts = counts[np.argsort(hashes, kind="stable")]
    hashes.sort(kind="stable")
    starts = np.flatnonzero(run_starts(hashes))
    return hashes[starts], np.add.reduceat(counts, starts, dtype=np.uint32)
