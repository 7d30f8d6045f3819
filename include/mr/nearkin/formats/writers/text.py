"""Results as text: Mahout's form, CSV and JSON Lines."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from nearkin.formats.ids import json_id, quote_id, spell_id
from nearkin.units import counted

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
# Semicolons and tabs too, since spreadsheets may split at them.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_JSON = json.JSONEncoder(default=json_id)
_ROWS_AT_ONCE = 16_384


def rows_of(batches: Iterable[pa.Table], columns: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    names = list(columns)
    for batch in batches:
        for first in range(0, len(batch), _ROWS_AT_ONCE):
            yield from zip(*(batch[name][first : first + _ROWS_AT_ONCE].to_pylist() for name in names), strict=True)


def ranked_lines(batches: Iterable[pa.Table], key: str, member: str, value: str) -> Iterator[str]:
    """Mahout's form: ``1<TAB>[104:33.5,106:18.0]``."""
    for owner, rows in groupby(rows_of(batches, (key, member, value)), itemgetter(0)):
        yield f"{quote_id(owner)}\t[{','.join(f'{quote_id(other)}:{number!r}' for _, other, number in rows)}]"


def tabbed_lines(batches: Iterable[pa.Table], columns: list[str]) -> Iterator[str]:
    for row in rows_of(batches, columns):
        yield "\t".join(map(plain, row))


def csv_lines(batches: Iterable[pa.Table], columns: list[str], tell: Callable[[str], None]) -> Iterator[str]:
    """A header and the rows. After the last, ``tell`` hears of any values that had to be changed."""
    yield csv_line(columns)
    changed = 0
    for batch in batches:
        changed += _formulas_in(batch)
        yield from map(csv_line, rows_of([batch], columns))
    if changed:
        tell(
            f"{counted(changed, 'value')} got an apostrophe in front, since a spreadsheet would run what starts with "
            "=, +, - or @. Such ids no longer match yours. JSON Lines (--format json) keeps them unchanged."
        )


def csv_line(values: Iterable[Any]) -> str:
    return ",".join(map(_csv_cell, values))


def _formulas_in(batch: pa.Table) -> int:
    """How many of its values ``csv_line`` puts an apostrophe before."""
    counts = (column.value_counts().flatten() for column in batch.columns if pa.types.is_string(column.type))
    pairs = (pair for values, times in counts for pair in zip(values.to_pylist(), times.to_pylist(), strict=True))
    return sum(times for value, times in pairs if value and _FORMULA.match(value))


def _csv_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return "" if value is None else spell_id(value)
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def json_lines(batches: Iterable[pa.Table], columns: list[str]) -> Iterator[str]:
    for row in rows_of(batches, columns):
        yield _JSON.encode(dict(zip(columns, row, strict=True)))


def json_line(value: Any) -> str:
    return _JSON.encode(_with_text_keys(value))


def plain(value: Any) -> str:
    """Ids and numbers in lists and dicts, as in ``{101:5,102:3}``."""
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{plain(key)}:{plain(member)}' for key, member in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(plain, value))}]"
    return repr(value) if isinstance(value, float) else quote_id(value)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {spell_id(key): _with_text_keys(member) for key, member in value.items()}
    return value
