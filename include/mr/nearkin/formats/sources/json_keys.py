"""Finds the lines of JSON that give a value to a key which no earlier line did, without parsing the others."""

import numpy as np

from nearkin.arrays import Array
from nearkin.formats.nested import DEEPEST
from nearkin.kernels.compile import kernel

_QUOTE, _BACKSLASH, _COLON, _NEWLINE, _RETURN, _SPACE = b'"\\:\n\r '
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_ZERO, _NINE, _TRUE, _FALSE = b"09tf"
_SLOTS, _PROBES = 1 << 16, 8
_FNV_PRIME = 0x100000001B3


class KeyFinder:
    def __init__(self) -> None:
        self._known = np.zeros(_SLOTS, np.uint64)

    def next_line(self, data: bytes, start: int, *, nested: bool) -> tuple[int, int] | None:
        """Where the next such line starts and ends. Keys inside others count only if ``nested``."""
        first, stop = _scan(np.frombuffer(data, np.uint8), start, self._known, DEEPEST if nested else 1, False)
        return (first, stop) if first < stop else None

    def learn(self, line: bytes) -> None:
        _scan(np.frombuffer(line, np.uint8), 0, self._known, DEEPEST, True)


@kernel
def _scan(data: Array, at: int, known: Array, deepest: int, learns: bool) -> tuple[int, int]:
    """``known`` is a hash table of keys, each hashed with those above it. What a full one forgets is found again."""
    above, depth, key, line, is_new = np.ones(deepest + 1, np.uint64), 0, np.uint64(1), at, False
    while at < len(data):
        byte, is_value = data[at], False
        at += 1
        if byte == _QUOTE:
            name = above[min(depth, deepest)] * np.uint64(_FNV_PRIME)
            while at < len(data) and data[at] != _QUOTE and data[at] >= _SPACE:
                name = (name ^ np.uint64(data[at])) * np.uint64(_FNV_PRIME)
                at += 2 if data[at] == _BACKSLASH else 1
            if at < len(data) and data[at] == _QUOTE:
                at += 1
            while at < len(data) and data[at] == _SPACE:
                at += 1
            is_value = at >= len(data) or data[at] != _COLON
            if not is_value and depth <= deepest:
                key = name
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
            if depth <= deepest:
                above[depth] = key
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            if depth <= deepest:
                key = above[depth]
            depth = max(depth - 1, 0)
        elif byte in (_NEWLINE, _RETURN):
            if is_new:
                return line, at
            depth, key, line = 0, np.uint64(1), at
        elif _ZERO <= byte <= _NINE or byte in (_TRUE, _FALSE):
            is_value = True
            while at < len(data) and _ZERO <= data[at] <= _NINE:
                at += 1
        if is_value:
            slot = np.int64(key * np.uint64(_FNV_PRIME) >> np.uint64(32)) % (_SLOTS - _PROBES)
            last = slot + _PROBES
            while slot < last and known[slot] != key and known[slot]:
                slot += 1
            if learns:
                known[slot] = key
            is_new = is_new or known[slot] != key
    return line, len(data) if is_new else line
