"""Decides which columns of a table of profiles are the id and the features."""

import re
import shlex
from collections.abc import Sequence

from nearkin.contract.settings import Header
from nearkin.errors import InputError
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.roles import LIKELY, USER, is_id, is_index, words_of
from nearkin.formats.sources.xml_rows import XmlRows
from nearkin.formats.table import InputTable
from nearkin.formats.values import MISSING, is_number

_STACK_EXCHANGE = ("Reputation", "UpVotes", "DownVotes", "Views")
# An amount such as $1,200.50 or 12 % makes its column a feature, so that it is refused and not silently left out.
_AMOUNT = re.compile(r"(?!\d\d?\.\d\d?\.\d+$)[-+−(]?[$€£]? ?[-−]?\d[\d.,'’\s]*[%$€£)]?")  # noqa: RUF001


def profile_columns(table: InputTable, header: Header, named: Sequence[str]) -> Columns:
    """``named`` are the columns that the user's settings mention."""
    return Columns(
        table, table.has_names or (_starts_with_header(table, named) if header == "auto" else header == "yes")
    )


def find_id(columns: Columns, chosen: str | None) -> int:
    """The column named id, or else like a user, or else the first that isn't a data frame's row number."""
    names = columns.names[: columns.width]
    if chosen or ("id",) in map(words_of, names):
        return columns.find(chosen or "id", "--id")
    distinct = (at for at, name in enumerate(names) if USER.strength(name) >= LIKELY)
    candidates = [at for at in distinct if at == 0 or not columns.evidence[at].repeats]
    if not candidates and len(names) > 2 and is_index(names[0]):
        first, second = columns.evidence[:2]
        if all(map(str.isdecimal, first.values)) and second.ids and not second.repeats and not names[1].isdecimal():
            candidates = [1] if is_id(names[1]) or not second.numbers else [1, 0]
    if len(candidates) > 1 and candidates[0] != 0:
        options = "\n".join(f"  --id {shlex.quote(columns.reference(at))}" for at in candidates[:4])
        raise InputError(
            f"{columns.table.file}: the id could be {' or '.join(map(columns.label, candidates[:4]))}. Its first rows "
            f"are:\n{columns.preview()}\nSay which:\n{options}"
        )
    return candidates[0] if candidates else 0


def default_features(columns: Columns, id_position: int) -> list[str]:
    if isinstance(columns.table, XmlRows) and _STACK_EXCHANGE[0] in columns.names:
        return list(_STACK_EXCHANGE)
    numeric = columns.table.numeric or [_mostly_numbers(columns.sample(at)) for at in range(columns.width)]
    return [
        name
        for at, (name, is_numeric) in enumerate(zip(columns.names, numeric, strict=False))
        if is_numeric
        and at != id_position
        and not (is_index(name) and (at == 0 or name != "index"))
        and not is_id(name)
    ]


def _mostly_numbers(values: list[str]) -> bool:
    filled = (value for value in values if value.lower() not in (*MISSING, "-", "?") or is_number(value))
    numeric = [is_number(value) or bool(_AMOUNT.fullmatch(value)) for value in filled]
    return bool(numeric) and 2 * sum(numeric) >= len(numeric)


def _starts_with_header(table: InputTable, named: Sequence[str]) -> bool:
    first, *rest = table.first_rows
    if not all(map(str.isdecimal, named)) or not any(map(is_number, first)):
        return True
    # Features may be named 0, 1, 2, after a data frame's unnamed index and the id.
    if words_of(label := next(filter(None, first))) == ("id",) or USER.strength(label) > LIKELY:
        return True
    if rest and not is_number(first[0]) and all(is_number(row[0]) for row in rest):
        raise InputError(
            f"{table.file} starts with {listed(first)}, which could be a header or a user. "
            "Say which with --header yes or --header no."
        )
    return False
