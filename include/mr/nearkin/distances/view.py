"""How distances are looked up and printed."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.writers.text import tabbed_lines
from nearkin.results.result import Result
from nearkin.results.selection import Selected, Selection

SHOWN = 20
"""Of millions of pairs, ``show`` prints the nearest few unless it is given a limit."""


def select(result: Result, selection: Selection) -> Selected:
    table = selection.table or "distances"
    if selection.item is not None:
        raise InputError("Distances are between users, and have no items. Look one up with --user.")
    if table != "distances":
        return table, result.batches(table) if selection.user is None else [result.look_up(table, "id", selection.user)]
    if selection.user is not None:
        listed = _listed_pairs(result, selection.user, selection.limit)
        return table, _first_rows(_pairs_of(result, selection.user) if listed is None else [listed], selection.limit)
    return table, _first_rows(result.batches(table), selection.limit or (None if selection.whole else SHOWN))


def text_lines(table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    for batch in batches:
        yield from tabbed_lines([batch], batch.column_names)


def _first_rows(batches: Iterable[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for batch in batches:
        yield batch[:limit]
        if limit is not None and (limit := limit - len(batch)) <= 0:
            return


def _listed_pairs(result: Result, user: str, limit: int | None) -> pa.Table | None:
    """The user's first pairs, from the table ``nearest``. None if that may not hold all that are asked for."""
    if "nearest" not in result.manifest.tables:
        return None
    rows = result.look_up("nearest", "id", user)
    # An erasure may have taken all of a user's listed pairs, and left later ones.
    has_more = rows["has_more"][0].as_py() if len(rows) else result.manifest.erased_users
    if has_more and not (limit and limit <= len(rows)):
        return None
    is_first = pc.less(rows["id"], rows["other"])
    ids = pc.if_else(is_first, rows["id"], rows["other"]), pc.if_else(is_first, rows["other"], rows["id"])
    return pa.table([rows["distance"], *ids], schema=result.schema("distances"))


def _pairs_of(result: Result, user: str) -> Iterator[pa.Table]:
    """The table is ordered by distance, so the user's vector tells which row groups can hold its pairs."""
    own = result.look_up("vectors", "id", user)
    if not len(own):
        return
    wanted = own["id"][0]
    distances, first_ids = _possible_pairs(result, own)
    for rows in result.batches("distances", wanted=lambda group: _may_hold(group, distances, first_ids)):
        yield rows.filter(pc.or_(pc.equal(rows["id1"], wanted), pc.equal(rows["id2"], wanted)))


def _possible_pairs(result: Result, own: pa.Table) -> tuple[Array, pa.ChunkedArray]:
    """The distance and id1 of the user's pair with every other, by distance. These are the kernels' own steps."""
    wanted, distances, first_ids = own["id"][0], [], []
    for batch in result.batches("vectors"):
        others = batch.filter(pc.not_equal(batch["id"], wanted))
        squares = np.zeros(len(others))
        for name in own.column_names[1:]:
            squares += np.square(to_numpy(others[name].combine_chunks()) - own[name][0].as_py())
        distances.append(np.sqrt(squares))
        first_ids += pc.if_else(pc.less(others["id"], wanted), others["id"], wanted).chunks
    joined = np.concatenate(distances)
    order = np.argsort(joined, kind="stable")
    return joined[order], pa.chunked_array(first_ids, wanted.type).take(to_arrow(order))


def _may_hold(group: Any, distances: Array, first_ids: pa.ChunkedArray) -> bool:
    span, ids = group.column(0).statistics, group.column(1).statistics
    start, stop = np.searchsorted(distances, span.min), np.searchsorted(distances, span.max, "right")
    if start == stop or span.min < span.max or not (ids and ids.has_min_max):
        return bool(start < stop)
    # A group of one tied distance is ordered by id1, and so are the user's pairs at that distance.
    place = bisect_left(first_ids, ids.min, int(start), int(stop), key=lambda value: value.as_py())
    return bool(place < stop and first_ids[place].as_py() <= ids.max)
