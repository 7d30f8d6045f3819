"""Tells cells that list several values, such as ``adult, sale``, from text with a comma, such as ``Heat, The``."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_arrow, to_numpy
from nearkin.formats.columns.roles import words_of
from nearkin.formats.nested import as_lists
from nearkin.formats.values import is_filled, to_text

_BRACKETED = re.compile(r"\[[^\[\]{}]*\]|\{[^\[\]{}:]*\}")
_JSON = re.compile(r'\[?\s*\{\s*"')
_COUNTED = re.compile(r"\d+ ?[x×] .*|.* [x×] ?\d+")
"""With a quantity, as in ``2 x Tea``, which can't be told from a part of the title."""
_AROUND_IDS = " []{}'\""


def lists_values(name: str, cells: Iterable[str], separator: str) -> bool:
    """In a column that describes items."""
    return is_plural(name) or _parts_move([_parts(cell, separator) for cell in cells])


def separator_of_ids(name: str, cells: Collection[str]) -> str | None:
    """What separates the ids in these distinct cells of a column of items, if they surely list several."""
    if cells and all(map(_BRACKETED.fullmatch, cells)) and any({*",'\""} & {*cell} for cell in cells):
        return ","
    if hold_json(cells) or 2 * sum(bool(_COUNTED.fullmatch(cell)) for cell in cells) > len(cells):
        return None
    for separator in ",;| ":
        split = [_parts(cell, separator) for cell in cells]
        # Ids with a separator inside, such as 12|red, have one or two numbers of parts.
        is_ragged = len({*map(len, split)}) > 2
        if is_ragged and len({_shape(part) for parts in split for part in parts}) == 1:
            return separator
        if separator != " " and _are_often_several(split) and (is_plural(name) or (is_ragged and _parts_move(split))):
            return separator
    return None


def may_list_ids(cells: Collection[str]) -> bool:
    """For cells that have no sure separator."""
    splits = ([_parts(cell, separator) for cell in cells] for separator in ",;|")
    return any(_are_often_several(one) and (len({*map(len, one)}) > 2 or _parts_move(one)) for one in splits)


def hold_json(cells: Iterable[str]) -> bool:
    return any(map(_JSON.match, cells))


def split_ids(cells: pa.Array, separator: str) -> pa.Array:
    lists = pc.split_pattern(to_text(cells), separator)
    ids = pc.utf8_trim(lists.flatten(), _AROUND_IDS)
    rows = to_numpy(pc.list_parent_indices(lists))[kept := is_filled(ids)]
    return as_lists(ids.filter(to_arrow(kept)), np.bincount(rows, minlength=len(cells)))


def _are_often_several(cells: list[list[str]]) -> bool:
    return 2 * sum(len(parts) > 1 for parts in cells) > len(cells) or _parts_stand_alone(cells)


def _parts_stand_alone(cells: list[list[str]]) -> bool:
    alone, later = {parts[0] for parts in cells if len(parts) == 1}, {part for parts in cells for part in parts[1:]}
    return 2 * len(later & alone) > len(later)


def _shape(code: str) -> str:
    """The same for codes of one kind, such as ``N7`` and ``B512``, and for few titles' words."""
    return re.sub(r"[^\W\d]", "a", re.sub(r"\d+", "9", code))


def _parts(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in cell.split(separator)]


def is_plural(name: str) -> bool:
    return any(re.search("[^su]s$|list$", word) for word in words_of(name)[-1:])


def _parts_move(cells: list[list[str]]) -> bool:
    """Whether many parts that follow a separator come first in another cell. ``Inc.`` and ``The`` never do."""
    firsts, later = {parts[0] for parts in cells}, {part for parts in cells for part in parts[1:]}
    return bool(later) and 3 * len(later & firsts) >= len(later)
