"""Numbers ids in their order, so that kernels work on small integers and "the smaller id" is the smaller number.

Integers that lie close together are numbered through a table. All other ids are hashed.
"""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, read_only, to_arrow, to_numpy
from nearkin.kernels.compile import kernel
from nearkin.kernels.grouping import taken
from nearkin.kernels.hashing import ABSENT as ABSENT
from nearkin.kernels.hashing import first_rows, is_text, leading_words, rows_among


def distinct(ids: pa.Array) -> pa.Array:
    """In no particular order."""
    if span := _close_span(ids):
        return _present(ids, *span)[0]
    return ids.take(to_arrow(_own_rows(first_rows(ids))))


def number(ids: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct ids in order, and each id's position among them."""
    if span := _close_span(ids):
        ordered, places = _present(ids, *span)
        table = np.empty(span[1], np.uint32)
        table[places] = np.arange(len(places), dtype=np.uint32)
        return ordered, _look_up(to_numpy(ids), span[0], table)
    firsts = first_rows(ids)
    rows = _own_rows(firsts)
    rows = rows[_order(ids.take(to_arrow(rows)))]
    table = np.empty(len(ids), np.uint32)
    table[rows] = np.arange(len(rows), dtype=np.uint32)
    return ids.take(to_arrow(rows)), table.take(firsts)


def positions(ids: pa.Array, among: pa.Array) -> Array:
    """Each id's position among distinct ids, or ``ABSENT``. Integers may differ in width."""
    if _is_machine_integer(ids) and (span := _close_span(among, lookups=len(ids))):
        table = np.full(span[1], ABSENT)
        table[to_numpy(among).astype(np.int64) - span[0]] = np.arange(len(among), dtype=np.uint32)
        return _look_up(to_numpy(ids), span[0], table)
    return rows_among(ids.cast(among.type), among)


def named(numbers: Array, ids: pa.Array) -> pa.Array:
    """The ids at these positions, for a ``TableWriter``. Text stays a dictionary, so that no row's is copied."""
    if _is_machine_integer(ids):
        return to_arrow(taken(to_numpy(ids), read_only(numbers)))
    if ids.type != pa.string():
        return ids.take(to_arrow(numbers))
    used, indices = number(to_arrow(numbers.astype(np.int32)))
    return pa.DictionaryArray.from_arrays(to_arrow(indices.view(np.int32)), ids.take(used), safe=False)


def cut_points(ordered: pa.Array, boundaries: pa.Array) -> list[int]:
    """Where each range of ordered ids starts, and where the last ends. A boundary is its range's least id."""
    cuts = (bisect_left(ordered, boundary, key=lambda value: value.as_py()) for boundary in boundaries.to_pylist())
    return [0, *cuts, len(ordered)]


def _own_rows(firsts: Array) -> Array:
    return np.flatnonzero(firsts == np.arange(len(firsts), dtype=np.uint32))


def _order(ids: pa.Array) -> Array:
    """Sorting text is slow, so only the ids that their leading bytes don't tell apart are compared whole."""
    if not is_text(ids.type):
        return to_numpy(pc.sort_indices(ids))
    words = leading_words(ids)
    order = np.argsort(words)
    ties = np.diff(words[order]) == 0
    if ties.any():
        places = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        tied = order[places]
        order[places] = tied[to_numpy(pc.sort_indices(ids.take(to_arrow(tied))))]
    return order


def _is_machine_integer(ids: pa.Array) -> bool:
    return ids.type in (pa.int32(), pa.int64())


def _close_span(ids: pa.Array, lookups: int = 0) -> tuple[int, int] | None:
    """The least id and the size of a table from there, if such a table is not much larger than the data."""
    if not (_is_machine_integer(ids) and len(ids)):
        return None
    values = to_numpy(ids)
    least = int(values.min())
    size = int(values.max()) - least + 1
    return (least, size) if size <= 4 * max(len(ids), lookups) + 65_536 else None


def _present(ids: pa.Array, least: int, size: int) -> tuple[pa.Array, Array]:
    values = to_numpy(ids)
    places = np.flatnonzero(_mark(values, least, size))
    return to_arrow((places + least).astype(values.dtype)), places


@kernel
def _mark(ids: Array, least: int, size: int) -> Array:
    present = np.zeros(size, np.bool_)
    for value in ids:
        present[np.uint64(value - least)] = True
    return present


@kernel
def _look_up(ids: Array, least: int, table: Array) -> Array:
    found = np.empty(len(ids), np.uint32)
    for row in range(len(ids)):
        # Unsigned, so that an id below the least wraps past the table's end.
        place = np.uint64(np.int64(ids[row])) - np.uint64(least)
        found[row] = table[place] if place < np.uint64(len(table)) else ABSENT
    return found
