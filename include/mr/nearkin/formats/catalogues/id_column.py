"""Finds a catalogue's column of ids: the one that holds the input's items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.catalogues.spool import Spool
from nearkin.formats.columns.roles import HINTED, ITEM, Names, is_id, letters_of
from nearkin.formats.ids import LONGEST_ID, are_integers, with_nulls
from nearkin.formats.matching import keys_of, text_array
from nearkin.formats.table import SAMPLE_ROWS, BadValueError
from nearkin.formats.values import is_filled

ID = Names("id")
_MOST_SOUGHT = 2000


class Sold(NamedTuple):
    """What the input says of its items."""

    ids: pa.Array
    """Distinct. They may be a sample."""
    name: str = "item"
    """Of their column."""


NOTHING_SOLD = Sold(text_array([]))


@dataclass(frozen=True)
class _Candidate:
    name: str
    found: int
    """How many of the ids that were sought it holds."""
    is_quoted: bool
    """Whether they follow an apostrophe, which keeps a number as text in a spreadsheet."""


def read_ids(spool: Spool, names: Sequence[str], sold: Sold) -> tuple[str, pa.Array]:
    """The column's name, and each row's id or a null."""
    sought = keys_of(sold.ids.take(to_arrow(np.arange(0, len(sold.ids), len(sold.ids) // _MOST_SOUGHT + 1))))
    candidates = [_candidate(spool, name, sought) for name in names]
    candidates = [one for one in candidates if one.name == names[0] or _could_be_id(spool, one, len(sought))]
    most = max(one.found for one in candidates)
    # Two columns of numbers may share many by chance, so names decide a close race.
    close = [one for one in candidates if 2 * one.found >= most]
    ranks = {one: (_is_named(one.name), letters_of(one.name) == letters_of(sold.name), one.found) for one in close}
    best = [one for one in close if ranks[one] == max(ranks.values())]
    if not _is_named(best[0].name):
        return best[0].name, _ids(spool, best[0])
    # An album's artist, or a variant's product, is named like an item too, but repeats.
    repeating = {one: len(ids := _ids(spool, one).drop_null()) > len(ids.unique()) for one in best if len(best) > 1}
    best = [one for one in best if not repeating.get(one)] or best
    chosen = max(best, key=lambda one: ITEM.strength(one.name))
    ids = _ids(spool, chosen)
    for other in best if most else ():
        if other != chosen and not _agree(ids, _ids(spool, other), sought):
            raise InputError(
                f"The catalogue's columns {chosen.name!r} and {other.name!r} both hold the input's items, in different "
                f"rows. Name the right one {sold.name!r}, or leave the other out."
            )
    return chosen.name, ids


def _is_named(name: str) -> bool:
    return ITEM.strength(name) > HINTED or is_id(name)


def _could_be_id(spool: Spool, candidate: _Candidate, sought: int) -> bool:
    """Without the name of an id it must hold most items. Numbers that repeat, as a stock's do, hold them by chance."""
    if _is_named(candidate.name):
        return True
    if not candidate.found or 2 * candidate.found < min(sought, sum(spool.lengths)):
        return False
    ids = _ids(spool, candidate).drop_null()
    return len(ids.unique()) == len(ids) or not are_integers(ids[:SAMPLE_ROWS].to_pylist())


def _candidate(spool: Spool, name: str, sought: pa.Array) -> _Candidate:
    found, is_quoted = np.zeros(len(sought), np.bool_), False
    for column in spool.batches(name) if len(sought) else ():
        column = column.filter(to_arrow(to_numpy(pc.binary_length(column)) <= LONGEST_ID))
        found[to_numpy(pc.index_in(keys_of(column), sought).drop_null())] = True
        if len(quoted := column.filter(pc.starts_with(column, "'"))):
            places = to_numpy(pc.index_in(keys_of(_unquoted(quoted)), sought).drop_null())
            found[places], is_quoted = True, is_quoted or bool(len(places))
    return _Candidate(name, int(found.sum()), is_quoted)


def _unquoted(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, "^'", "")


def _ids(spool: Spool, candidate: _Candidate) -> pa.Array:
    ids = pa.concat_arrays([text_array([]), *spool.batches(candidate.name)])
    ids = _unquoted(ids) if candidate.is_quoted else ids
    try:
        first = ids.take(to_arrow(np.flatnonzero(is_filled(ids))[:SAMPLE_ROWS])).to_pylist()
        return with_nulls(ids, among_integers=are_integers(first))
    except BadValueError as bad:
        raise InputError(f"In the catalogue's column {candidate.name!r}, the id {bad}") from None


def _agree(ids: pa.Array, others: pa.Array, sought: pa.Array) -> bool:
    """Whether both columns give each id the same first row."""
    rows = (pc.index_in(sought, keys_of(column.fill_null(text_array([""])[0]))) for column in (ids, others))
    return bool(next(rows).equals(next(rows)))
