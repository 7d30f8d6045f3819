"""Finds users' ids in a message, or in the reason for setting a row aside."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

import pyarrow as pa

from nearkin.arrays import Array
from nearkin.formats.matching import text_array

Holds = Callable[[pa.Array], Array]
"""Tells which of some ids are listed. The list may be of digests, so it can be asked but not searched for."""

# Users' text stands in quotes, or after the word for it. Other numbers in a message are counts, not ids.
_NAMED = re.compile(r"""(?<!\w)(?=(['"])((?:\\.|[^\\])+?)\1(?!\w)|(?:user|id) (\S+?)[.,:;]?(?:\s|$))""")
_ESCAPE = re.compile(r"""\\(?:[\\'"trn]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})""")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_LONGEST_INNER_ID = 256
"""In characters. It bounds the number of stretches of a long value, and no e-mail address is longer."""


def names(text: str, holds: Holds) -> bool:
    """Whether a value that the text quotes is a listed id, whole."""
    return _any_held([form for value in _values(text) for form in _forms(value)], holds)


def mentions(text: str, holds: Holds) -> bool:
    """Whether a value that the text quotes is a listed id, or has one beside other text, as ``'17;book'`` has 17."""
    return any(_has_id(value, holds) for value in _values(text))


def withhold(text: str, holds: Holds) -> str:
    """The text with ``...`` in place of each value that has a listed id in it."""
    for value in [value for value in _values(text) if _has_id(value, holds)]:
        text = text.replace(value, "...")
    return text


def _values(text: str) -> list[str]:
    return [match[2] or match[3] for match in _NAMED.finditer(text)]


def _forms(value: str) -> set[str]:
    """A quoted value as it stands, and as it was before ``repr`` escaped it."""
    return {value, _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), value)}


def _has_id(value: str, holds: Holds) -> bool:
    return _any_held([part for form in _forms(value) for part in (form, *_stretches(form))], holds)


def _stretches(value: str) -> Iterator[str]:
    """Each part of a value that cuts through no word or number. So 17 is a part of ``id17,5``, but not of ``170``."""
    cuts = [0, *(token.end() for token in _TOKEN.finditer(value))]
    for place, start in enumerate(cuts):
        parts = (value[start:stop] for stop in islice(cuts, place + 1, None))
        yield from takewhile(lambda part: len(part) <= _LONGEST_INNER_ID, parts)


def _any_held(ids: list[str], holds: Holds) -> bool:
    return bool(ids and holds(text_array(ids)).any())
