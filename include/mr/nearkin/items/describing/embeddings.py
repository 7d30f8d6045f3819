"""A column of vectors, such as a shop's own embeddings, as tokens: the random directions that each is closest to.

The smaller the angle between two vectors, the more of those they share. Vectors are rounded to whole numbers, so every
sum is exact, in whatever order it is taken.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.formats.table import BadValueError
from nearkin.items.describing.words import Tokens

_BETWEEN = r"[\s,;|\[\](){}]"
_NUMBERS = rf"^{_BETWEEN}*([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?({_BETWEEN}+|$))+$"
_LEAST_LENGTH = 8
_SAMPLE = 100
_SCALE = 1024
_DIRECTIONS = 512, 2048
_ROWS_AT_ONCE = 512


def vector_length(column: pa.Array) -> int:
    """How many numbers the column's vectors have, judged by its first. It is 0 for any other column."""
    cells = column.take(to_arrow(_filled_rows(column)[:_SAMPLE]))
    vectors = cells.filter(pc.match_substring_regex(cells, _NUMBERS))
    # Whole numbers are the ids of tags.
    if not to_numpy(pc.match_substring_regex(vectors, r"\.[0-9]*[1-9]")).any():
        return 0
    lengths = _split(vectors)[0]
    length = int(np.bincount(lengths).argmax())
    return length if length >= _LEAST_LENGTH and np.count_nonzero(lengths % length == 0) >= 0.8 * len(cells) else 0


def vectors_in(column: pa.Array, length: int) -> tuple[Array, Array]:
    """The rows that have a vector, and those vectors, scaled to one size. Of an item's several, the first counts."""
    rows = _filled_rows(column)
    cells = column.take(to_arrow(rows))
    lengths, numbers = _split(cells)
    if (is_bad := ~to_numpy(pc.match_substring_regex(cells, _NUMBERS)) | (lengths % length > 0)).any():
        raise BadValueError(int(rows[is_bad][0]), f"is not {length} numbers, as the others are")
    vectors = to_numpy(numbers.cast(pa.float64())).reshape(-1, length)[(np.cumsum(lengths) - lengths) // length]
    with np.errstate(over="ignore"):
        sizes = np.sqrt((vectors**2).sum(axis=1))
    kept = (sizes > 0) & np.isfinite(sizes)
    return rows[kept], np.rint(vectors[kept] / sizes[kept, None] * _SCALE)


class Directions:
    """Turns vectors into ``count`` tokens each. Their ``centre``, which all have in common, says nothing."""

    def __init__(self, centre: Array, item_count: int, count: int) -> None:
        self._centre, self._count = np.rint(centre), count
        shape = len(centre), int(np.clip(item_count, *_DIRECTIONS))
        self._directions = np.random.default_rng(0).integers(-8, 9, shape, np.int8).astype(np.float32)

    def tokens(self, column: pa.Array) -> Iterator[Tokens]:
        rows, vectors = vectors_in(column, len(self._centre))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            closeness = (vectors[first : first + _ROWS_AT_ONCE] - self._centre).astype(np.float32) @ self._directions
            floors = np.partition(closeness, -self._count - 1, axis=1)[:, -self._count - 1]
            places, directions = np.nonzero(closeness > floors[:, None])
            yield Tokens(rows[first + places], directions.astype(np.uint64))


def _filled_rows(column: pa.Array) -> Array:
    """A cell with no digit, such as ``[]`` or ``null``, has no vector."""
    return np.flatnonzero(to_numpy(pc.match_substring_regex(column, "[0-9]")))


def _split(cells: pa.Array) -> tuple[Array, pa.Array]:
    """How many numbers each cell has, and the text of them all."""
    for mark in ",;|[](){}":
        cells = pc.replace_substring(cells, mark, " ")
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(cells))
    return to_numpy(pc.list_value_length(lists)), pc.list_flatten(lists)
