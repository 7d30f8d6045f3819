"""Applies the comparisons of ``--where`` to columns."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.formats.conditions import Condition
from nearkin.formats.matching import matches, text_array
from nearkin.formats.table import BadValueError
from nearkin.formats.times import Times
from nearkin.formats.values import folded, is_missing, to_numbers, to_text

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def passes(
    column: pa.Array, condition: Condition, timezone: str, times: Times | None = None, *, are_ids: bool = False
) -> Array:
    """As in SQL, a missing value passes no comparison. Only ids are compared with their case and spelling.

    ``times`` is how the column writes times, if not as ISO does.
    """
    if condition.kind == "text":
        column = to_text(column)
    missing = to_numpy(pc.binary_length(column)) == 0 if condition.kind == "text" else is_missing(column)
    compare = partial(_compare, condition=condition, timezone=timezone, times=times or Times(), are_ids=are_ids)
    if not missing.any():
        return compare(column)
    rows, passed = np.flatnonzero(~missing), np.zeros(len(column), np.bool_)
    try:
        passed[rows] = compare(column.take(to_arrow(rows)))
    except BadValueError as bad:
        raise BadValueError(int(rows[bad.row]), str(bad)) from None
    return passed


def _compare(column: pa.Array, condition: Condition, timezone: str, times: Times, are_ids: bool) -> Array:
    compare, value = getattr(np, condition.function), text_array([condition.value])
    if condition.kind == "time":
        return np.asarray(compare(times.instants(column, timezone), Times().instants(value, timezone)))
    if condition.kind == "text":
        if are_ids:
            return np.asarray(compare(matches(column, value), True))
        encoded = column.dictionary_encode()
        equal = to_numpy(pc.equal(folded(encoded.dictionary), folded(value)[0]))
        return np.asarray(compare(equal, True)[to_numpy(encoded.indices)])
    if pa.types.is_integer(column.type) and condition.value.lstrip("+-").isdecimal():
        return np.asarray(compare(to_numpy(column), int(condition.value)))
    if condition.is_equality and pa.types.is_string(column.type):
        # Among codes such as 85123A a word simply differs, and long ones would be equal as floats.
        equal = np.array(matches(column, value))
        if len(condition.value) <= 15 and not are_ids:
            rows = np.flatnonzero(to_numpy(pc.match_substring_regex(column, _NUMBER)))
            equal[rows] = to_numpy(column.take(to_arrow(rows)).cast(pa.float64())) == float(condition.value)
        return np.asarray(compare(equal, True))
    return np.asarray(compare(to_numbers(column), float(condition.value)))
