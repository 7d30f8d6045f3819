"""Ids are opaque: they keep their type and text, and are never hashed, narrowed or rounded."""

import json
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_arrow, to_numpy
from nearkin.contract.settings import IdType
from nearkin.errors import InputError
from nearkin.formats.matching import PLAIN_INTEGER, is_bytes, of_type, text_array, without_point_zero
from nearkin.formats.table import BadValueError
from nearkin.formats.values import MISSING, is_missing, refuse_nulls, to_text

LONGEST_ID = 1024
_EXPONENTIAL = r"^(\d(?:[.,]\d+)?)([eE])\+(\d\d)$"
_WHOLE_NUMBER = re.compile(rf"-?\d+(\.0+)?|{_EXPONENTIAL}")
_NEEDS_NO_QUOTES = re.compile(r"[^\s,:\[\]{}\"\\\x00-\x1f\x7f-\x9f]+")
_SIZED = re.compile(r"(fixed_size_binary|decimal128)[\[(](\d+).*")


def to_ids(column: pa.Array, id_type: IdType, *, from_text: bool) -> pa.Array:
    """Text becomes int64 only if that can be undone, so a later text id can still turn the column into strings."""
    refuse_nulls(column)
    kind = column.type
    if pa.types.is_string(kind):
        _check_text(column)
        wants_integers = id_type == "int" or (id_type == "auto" and from_text)
        return _as_integers(column, required=id_type == "int") if wants_integers else column
    whole_decimal = pa.types.is_decimal128(kind) and kind.scale == 0
    if pa.types.is_integer(kind) or whole_decimal:
        if id_type == "auto":
            return column
        return (
            column.cast(pa.string()) if id_type == "string" else _as_integers(column.cast(pa.string()), required=True)
        )
    if id_type == "auto" and is_bytes(kind):
        return column
    raise BadValueError(0, f"has the type {kind}. Store ids as integers or as text.")


def are_integers(sample: Iterable[str]) -> bool:
    """Whether the ids that a column of text starts with are all whole numbers, as far as it has any."""
    return all(_WHOLE_NUMBER.fullmatch(value) or value.lower() in MISSING for value in sample)


def with_nulls(column: pa.Array, *, among_integers: bool) -> pa.Array:
    """The ids with a null for each that is missing. Among integers ``NA`` is missing too, and ``501.0`` is 501."""
    if pa.types.is_floating(column.type):
        return _whole_floats(column)
    if not pa.types.is_string(column.type):
        return column
    if not among_integers:
        missing = to_numpy(pc.binary_length(to_text(column))) == 0
    elif not column.null_count and to_numpy(pc.ascii_is_decimal(column)).all():
        return column
    else:
        missing, column = is_missing(column), _without_exponents(without_point_zero(column))
    return pc.if_else(to_arrow(missing), pa.nulls(len(column), pa.string()), column) if missing.any() else column


def without(ids: pa.Array, blanks: Collection[str]) -> pa.Array:
    """The ids with a null for each that is one of these."""
    if not (blanks and (pa.types.is_string(ids.type) or pa.types.is_integer(ids.type))):
        return ids
    typed = of_type(text_array(blanks), ids.type)[0]
    is_blank = pc.is_in(ids, typed) if len(typed) else None
    return pc.if_else(is_blank, pa.nulls(len(ids), ids.type), ids) if is_blank and is_blank.true_count else ids


def _without_exponents(column: pa.Array) -> pa.Array:
    """R writes 100000 as 1e+05, and NumPy every number so. A spreadsheet's 1.23457E+11 has lost digits."""
    if not to_numpy(pc.match_substring(to_text(column), "+")).any():
        return column
    encoded = to_text(column).dictionary_encode()
    values = encoded.dictionary.to_pylist()
    for place, value in enumerate(values):
        if parts := re.match(_EXPONENTIAL, value):
            number, digits, exponent = Decimal(value.replace(",", ".")), max(1, len(parts[1]) - 1), int(parts[3])
            if exponent >= 15 or (parts[2] == "E" and digits <= exponent and (digits > 1 or exponent > 10)):
                row = int((to_numpy(encoded.indices) == place).argmax())
                raise BadValueError(row, f"{value!r} was rounded by a spreadsheet. Save the ids as text.")
            values[place] = str(int(number)) if number == int(number) else value
    return text_array(values).take(encoded.indices)


def _whole_floats(column: pa.Array) -> pa.Array:
    """A data frame stores integers so, once one of them is missing."""
    missing = is_missing(column)
    numbers = np.zeros(len(column))
    numbers[~missing] = to_numpy(column.filter(to_arrow(~missing)).cast(pa.float64()))
    exact = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2 ** {16: 11, 32: 24, 64: 53}[column.type.bit_width])
    if not exact.all():
        row = int(exact.argmin())
        raise BadValueError(row, f"{numbers[row]} is a float that may be rounded. Store ids as integers or as text.")
    return pc.if_else(to_arrow(missing), pa.nulls(len(column), pa.int64()), to_arrow(numbers.astype(np.int64)))


def common_type(names: Iterable[str]) -> str:
    """The one type for a column whose batches have these types, by name."""
    distinct = sorted(set(names))
    if len(distinct) == 1:
        return distinct[0]
    types = [type_named(name) for name in distinct]
    if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in types):
        return "int64"
    if all(pa.types.is_integer(kind) or pa.types.is_string(kind) for kind in types):
        return "string"
    raise InputError(f"The input's files store ids as different types: {', '.join(distinct)}. Make them agree.")


def type_named(name: str) -> pa.DataType:
    if sized := _SIZED.fullmatch(name):
        return pa.binary(int(sized[2])) if sized[1] == "fixed_size_binary" else pa.decimal128(int(sized[2]))
    return pa.type_for_alias(name)


def spell_id(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def quote_id(value: Any) -> str:
    """For Mahout's text form and for terminals: an id that would break either is written as a JSON string."""
    text = spell_id(value)
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())


def json_id(value: bytes | Decimal) -> str | int:
    """For ``json.dumps(default=...)``: the ids that JSON has no type for."""
    return int(value) if isinstance(value, Decimal) else spell_id(value)


def _check_text(column: pa.Array) -> None:
    lengths = to_numpy(pc.binary_length(column))
    if not lengths.all():
        raise BadValueError(int(lengths.argmin()), "is empty. Fill it in, or remove the row.")
    if lengths.max(initial=0) > LONGEST_ID:
        raise BadValueError(int(lengths.argmax()), f"is longer than {LONGEST_ID} bytes. Is this the right column?")
    characters = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if characters.min(initial=255) <= ord("\r"):
        broken = to_numpy(pc.match_substring_regex(column, r"[\r\n]"))
        if broken.any():
            raise BadValueError(int(broken.argmax()), "holds a line break. Is a closing quote missing?")


def _as_integers(column: pa.Array, *, required: bool) -> pa.Array:
    try:
        # The first few settle it for nearly all text, where a failing cast of every row would be slow.
        if to_numpy(pc.match_substring_regex(column[:64], PLAIN_INTEGER)).all():
            integers = column.cast(pa.int64())
            if integers.cast(pa.string()).equals(column):
                return integers
    except pa.ArrowInvalid:
        pass
    if not required:
        return column
    for row, text in enumerate(column.to_pylist()):
        if not (re.match(PLAIN_INTEGER, text) and -(2**63) <= int(text) < 2**63):
            raise BadValueError(row, f"{text!r} is not a plain 64-bit integer. Mend it, or give --id-type string.")
    return column.cast(pa.int64())
