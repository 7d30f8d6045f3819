"""Finds equal ids of any type. A hash only says where to look: ids are equal when their bytes are.

Arrow's own table waits for one cache miss after another, which made text ids cost more than all the counting.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, read_only
from nearkin.kernels.compile import inlined, kernel, kernel_writing
from nearkin.kernels.intrinsics import load_word, prefetch

ABSENT = np.uint32(2**32 - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LOW, _HALF, _ONE = np.uint64(2**32 - 1), np.uint64(32), np.uint64(1)
_AHEAD = 16
_LINE_FEED, _END = 10, 255
"""No UTF-8 holds the second of these bytes."""


def first_rows(ids: pa.Array) -> Array:
    """For each id, the row where it first occurs."""
    return _table_of(_as_bytes(ids))[1]


def rows_among(ids: pa.Array, among: pa.Array) -> Array:
    """For each id, its first row among others of the same type, or ``ABSENT``."""
    known, wanted = _as_bytes(among), _as_bytes(ids)
    return _find(_table_of(known)[0], *known, *wanted, _hashes(*wanted), None)


class TextTable:
    """Texts in flat arrays, for a server: few are found or read at a time, and its processes share the arrays."""

    def __init__(self, texts: pa.Array, *, searched: bool = True) -> None:
        self._spelled = _as_bytes(texts)
        self._slots = _table_of(self._spelled if searched else _as_bytes(texts[:0]))[0]

    def find(self, texts: Sequence[str]) -> Array:
        """Each text's first row, or ``ABSENT``. A text with a line break is never found."""
        if (lines := "\n".join([*texts, ""])).count("\n") > len(texts):
            return self.find([text.replace("\n", "\r") for text in texts])
        return _find_lines(self._slots, *self._spelled, np.frombuffer(lines.encode(errors="replace"), np.uint8))

    def take(self, rows: Array) -> list[str]:
        return list(map(bytes.decode, _gathered(*self._spelled, rows).tobytes().split(bytes([_END]))[:-1]))


def leading_words(texts: pa.Array) -> Array:
    """Numbers that order as the texts do, but may tie: the eight bytes after those that all the texts start with."""
    return _leading_words(*_as_bytes(texts))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.binary())


def _as_bytes(ids: pa.Array) -> tuple[Array, Array]:
    """Offsets, and the bytes that they point into."""
    *_, before_last, last = ids.buffers()
    if is_text(ids.type) and len(ids):
        offsets = np.frombuffer(before_last, np.int32, len(ids) + 1, 4 * ids.offset).astype(np.uint64)
    else:
        width = ids.type.byte_width if len(ids) else 0
        offsets = np.arange(ids.offset, ids.offset + len(ids) + 1, dtype=np.uint64) * np.uint64(width)
    return offsets, read_only(np.frombuffer(last or b"", np.uint8))


def _table_of(ids: tuple[Array, Array]) -> tuple[Array, Array]:
    """The slots, and each id's first row. A slot holds the upper half of an id's hash, and below it its row plus 1."""
    rows = len(ids[0]) - 1
    slots = np.zeros(1 << (rows + rows // 2).bit_length(), np.uint64)
    return slots, _find(slots, *ids, *ids, _hashes(*ids), slots)


@inlined
def _word(data: Array, start: np.uint64, stop: np.uint64) -> np.uint64:
    """The first eight bytes from ``start``, the first of them lowest, with zeros from ``stop`` on."""
    length = min(stop - start, np.uint64(8))
    if length and start + np.uint64(8) <= np.uint64(len(data)):
        return np.uint64(load_word(data, start) & (~np.uint64(0) >> (np.uint64(64) - np.uint64(8) * length)))
    word = np.uint64(0)
    for place in range(length):
        word |= np.uint64(data[start + place]) << (np.uint64(8) * place)
    return word


@kernel
def _hashes(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        at, stop = offsets[row], offsets[row + 1]
        mixed = stop - at
        while at < stop:
            mixed = (mixed ^ _word(data, at, stop)) * _MIXER
            mixed ^= mixed >> _HALF
            at += np.uint64(8)
        mixed *= _MIXER
        hashes[row] = mixed ^ (mixed >> _HALF)
    return hashes


@kernel
def _find(
    slots: Array, known_offsets: Array, known: Array, offsets: Array, data: Array, hashes: Array, added: Array | None
) -> Array:
    """Each id's row among the known ones. If they are those ids, each new one takes a slot: ``added`` is the slots."""
    found, mask, last = np.full(len(hashes), ABSENT), np.uint64(len(slots) - 1), len(hashes) - 1
    for row in range(len(hashes)):
        # A look-up reads a slot, then an offset, then bytes. Each is fetched for a row further ahead than the next.
        prefetch(slots, hashes[min(row + 3 * _AHEAD, last)] & mask)
        prefetch(known_offsets, slots[hashes[min(row + 2 * _AHEAD, last)] & mask] & _LOW)
        prefetch(known, known_offsets[max(slots[hashes[min(row + _AHEAD, last)] & mask] & _LOW, _ONE) - _ONE])
        place, tag = hashes[row] & mask, hashes[row] & ~_LOW
        while slots[place]:
            if slots[place] & ~_LOW == tag:
                other = (slots[place] & _LOW) - _ONE
                at, stop = offsets[row], offsets[row + 1]
                theirs, their_stop = known_offsets[other], known_offsets[other + _ONE]
                same = stop - at == their_stop - theirs
                while same and at < stop:
                    same = _word(data, at, stop) == _word(known, theirs, their_stop)
                    at, theirs = at + np.uint64(8), theirs + np.uint64(8)
                if same:
                    found[row] = other
                    break
            place = (place + _ONE) & mask
        if added is not None and not slots[place]:
            added[place], found[row] = tag | np.uint64(row + 1), row
    return found


@kernel_writing()
def _find_lines(slots: Array, known_offsets: Array, known: Array, lines: Array) -> Array:
    offsets, data = np.zeros(len(lines) + 1, np.uint64), np.empty(len(lines) + 8, np.uint8)
    count = size = 0
    for byte in lines:
        data[size] = byte
        count, size = count + (byte == _LINE_FEED), size + (byte != _LINE_FEED)
        offsets[count] = size if byte == _LINE_FEED else offsets[count]
    offsets = offsets[: count + 1]
    hashes = _hashes(offsets, data)
    # _find fetches ahead only from its first rows on.
    for one in hashes[: 3 * _AHEAD]:
        prefetch(slots, one & np.uint64(len(slots) - 1))
    return _find(slots, known_offsets, known, offsets, data, hashes, None)


@kernel_writing()
def _gathered(offsets: Array, data: Array, rows: Array) -> Array:
    """These rows' bytes, with ``_END`` after each row's."""
    size = len(rows)
    for row in rows:
        size += int(np.int64(offsets[np.int64(row) + 1] - offsets[row]))
        prefetch(data, offsets[row])
    joined, size = np.full(size, _END, np.uint8), 0
    for row in rows:
        for at in range(offsets[row], offsets[np.int64(row) + 1]):
            joined[size] = data[at]
            size += 1
        size += 1
    return joined


@kernel
def _leading_words(offsets: Array, data: Array) -> Array:
    words = np.empty(len(offsets) - 1, np.uint64)
    shared = offsets[min(1, len(words))] - offsets[0]
    for row in range(len(words)):
        most, shared = min(shared, offsets[row + 1] - offsets[row]), np.uint64(0)
        while shared < most and data[offsets[row] + shared] == data[offsets[0] + shared]:
            shared += _ONE
    for row in range(len(words)):
        word, turned = _word(data, offsets[row] + shared, offsets[row + 1]), np.uint64(0)
        for place in range(8):
            turned = (turned << np.uint64(8)) | ((word >> np.uint64(8 * place)) & np.uint64(255))
        words[row] = turned
    return words
