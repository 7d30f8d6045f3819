"""The one rule by which an id that somebody lists or types matches an id of the data, whatever their types.

Two ids match if they have the same *key*. An id's key is its text, except that a whole number loses a ``.0``, and a
UUID its dashes, braces and capitals. A binary id's is its hexadecimal. So ``007`` and ``7`` still differ.
"""

from binascii import hexlify
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy

PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,18})$"
_UUID = r"^\{?[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}\}?$"
_UUID_PARTS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_UUID_LENGTHS = np.array([32, 34, 36, 38])


def is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind))


def text_array(texts: Iterable[str]) -> pa.Array:
    """Unlike ``pa.array``, this doesn't import pandas."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = offsets_of(np.array(list(map(len, encoded)), np.int64)).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(encoded), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def as_text(ids: pa.Array) -> pa.Array:
    if not is_bytes(ids.type):
        return ids.cast(pa.string())
    if not len(ids):
        return pa.nulls(0, pa.string())
    _, offsets, data = (values := ids.cast(pa.binary())).buffers()
    starts = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * values.offset)
    digits = hexlify(memoryview(data or b"")[starts[0] : starts[-1]])
    return pa.Array.from_buffers(pa.string(), len(ids), [None, *map(pa.py_buffer, (2 * (starts - starts[0]), digits))])


def without_point_zero(text: pa.Array) -> pa.Array:
    """A data frame saves whole numbers so, once one of them is missing."""
    if not to_numpy(pc.match_substring(text, ".0").drop_null()).any():
        return text
    return pc.replace_substring_regex(text, r"^(0|-?[1-9][0-9]*)\.0+$", r"\1")


def keys_of(ids: pa.Array) -> pa.Array:
    text = as_text(ids)
    if is_bytes(ids.type) or pa.types.is_integer(ids.type):
        return text
    text = without_point_zero(text)
    if not np.isin(to_numpy(pc.binary_length(text)), _UUID_LENGTHS).any():
        return text
    bare = pc.ascii_lower(pc.replace_substring(pc.ascii_trim(text, "{}"), "-", ""))
    return pc.if_else(pc.match_substring_regex(text, _UUID), bare, text)


def loose_keys(ids: pa.Array) -> pa.Array:
    """Keys without what retyping or a spreadsheet changes: case, the coding of accents, spaces and leading zeros.

    They serve where a miss does more harm than a false match.
    """
    text = pc.utf8_lower(pc.utf8_normalize(keys_of(ids), "NFKC"))
    return pc.utf8_ltrim(pc.utf8_trim_whitespace(text), "'+0")


def matches(ids: pa.Array, others: pa.Array) -> Array:
    """Whether each id matches one of the others."""
    if pa.types.is_string(ids.type):
        return to_numpy(pc.is_in(keys_of(ids), keys_of(others)))
    return to_numpy(pc.is_in(ids, of_type(others, ids.type)[0]))


def match_places(ids: pa.Array, among: pa.Array) -> Array:
    """Each id's position among distinct ids as uint32, with all bits set if it has none. An equal text comes first."""
    places = pc.index_in(as_text(ids), as_text(among))
    if places.null_count:
        places = pc.coalesce(places, pc.index_in(keys_of(ids), keys_of(among)))
    found = np.full(len(ids), -1, np.int32)
    found[to_numpy(places.is_valid())] = to_numpy(places.drop_null())
    return found.view(np.uint32)


def spellings_of(ids: pa.Array, kind: pa.DataType) -> tuple[pa.Array, Array]:
    """The ids of that type which these may stand for, and the row that each comes from.

    It serves a search by equality or by order. Text has several for a number or a UUID: the ways of writing it.
    """
    if not pa.types.is_string(kind):
        typed, possible = of_type(ids, kind)
        return typed, np.flatnonzero(possible)
    text, keys = as_text(ids), keys_of(ids)
    rows = np.arange(len(ids))
    numbers, uuids = (rows[to_numpy(pc.match_substring_regex(keys, form))] for form in (PLAIN_INTEGER, _UUID))
    bare = keys.take(to_arrow(uuids))
    dashed = pc.replace_substring_regex(bare, _UUID_PARTS, r"\1-\2-\3-\4-\5")
    forms = [(keys, rows), (pc.replace_substring_regex(keys.take(to_arrow(numbers)), "^(.*)$", r"\1.0"), numbers)]
    for form in (dashed, pc.replace_substring_regex(dashed, "^(.*)$", r"{\1}")):
        forms += [(form, uuids), (pc.ascii_upper(form), uuids)]
    found, sources = [text], [rows]
    for form, source in [*forms, (pc.ascii_upper(bare), uuids)]:
        is_new = pc.not_equal(form, text.take(to_arrow(source)))
        found.append(form.filter(is_new))
        sources.append(source[to_numpy(is_new)])
    return pa.concat_arrays(found), np.concatenate(sources)


def typed_spellings(text: str, kind: pa.DataType) -> pa.Array:
    """The same for one id that somebody typed, with the spaces around it or without. As it was typed comes first."""
    return spellings_of(text_array(dict.fromkeys([text, text.strip()])), kind)[0]


def parse_id(text: str, kind: pa.DataType) -> pa.Scalar | None:
    """The likeliest of ``typed_spellings``, or None if there is none."""
    return next(iter(typed_spellings(text, kind)), None)


def of_type(ids: pa.Array, kind: pa.DataType) -> tuple[pa.Array, Array]:
    """The ids of that type which match these, and which of these have one. Text stays as it is written."""
    if ids.type == kind or pa.types.is_string(kind):
        return (ids if ids.type == kind else as_text(ids)), np.ones(len(ids), np.bool_)
    keys = keys_of(ids)
    if kind in (pa.int32(), pa.int64()):
        possible = to_numpy(pc.match_substring_regex(keys, PLAIN_INTEGER))
        numbers = keys.filter(to_arrow(possible))
        if to_numpy(pc.binary_length(numbers)).max(initial=0) < (19 if kind == pa.int64() else 10):
            return numbers.cast(kind), possible
    encoded = keys.dictionary_encode()
    parsed = [_value(key, kind) for key in encoded.dictionary.to_pylist()]
    typed = pa.array(parsed, kind).take(encoded.indices)
    return typed.drop_null(), to_numpy(typed.is_valid())


def _value(key: str, kind: pa.DataType) -> object:
    try:
        if is_bytes(kind):
            return pa.scalar(bytes.fromhex(key.replace("-", "")), kind).as_py()
        value = pa.scalar(key, pa.string()).cast(kind).as_py()
    except (ValueError, OverflowError):
        return None
    return value if str(value) == key else None
