"""What a column's first values say of its role."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from nearkin.formats.matching import text_array, without_point_zero
from nearkin.formats.times import is_clock, is_date, is_time_number
from nearkin.formats.values import MISSING, is_number

_EVENT_WORD = re.compile(
    r"(page|product|item|detail)?[ _-]?(view(ed)?|pv|click(ed)?|impression|read|like|fav(ou?rite)?|play|watch|share"
    r"|rate|(add|remove)[a-z_ -]*|cart|wish(list)?|buy|purchased?|order(ed)?|checkout|transaction|return|refund)",
    re.IGNORECASE,
)
RATING_EVENT = r"(^|[^a-z])(rat(e|ed|ing)|review(ed)?)($|[^a-z])"
"""Finds, in lower case, the name of an event whose value is a rating."""
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_MOST_EVENTS = 32


@dataclass(frozen=True)
class Evidence:
    """Each judgement goes by most of the values, so that a bad row doesn't sway it."""

    values: list[str]

    @cached_property
    def filled(self) -> list[str]:
        return [value for value in self.values if value.lower() not in MISSING]

    @cached_property
    def numbers(self) -> bool:
        return self._mostly(is_number)

    @cached_property
    def fractions(self) -> bool:
        return self.numbers and any(map(_FRACTION.fullmatch, self.filled))

    @cached_property
    def dates(self) -> bool:
        return self._mostly(is_date)

    @cached_property
    def times(self) -> bool:
        """Dates, or numbers that could be."""
        return self.dates or self._mostly(lambda value: is_time_number(value, time.time()))

    @cached_property
    def clocks(self) -> bool:
        return self._mostly(is_clock)

    @cached_property
    def emails(self) -> bool:
        return self._mostly(_EMAIL.fullmatch)

    @cached_property
    def events(self) -> bool:
        return self.few and self._mostly(_EVENT_WORD.fullmatch)

    @property
    def few(self) -> bool:
        return len(set(self.filled)) <= _MOST_EVENTS and not (self.dates or self.fractions)

    @property
    def ids(self) -> bool:
        return not (self.dates or self.clocks or self.fractions)

    @property
    def constant(self) -> bool:
        return len(self.values) > 2 and len(set(self.values)) == 1

    @property
    def repeats(self) -> bool:
        return len(set(self.filled)) < len(self.filled)

    @cached_property
    def keys(self) -> list[str]:
        """The values, with whole numbers that a data frame wrote as ``7.0`` as ``7``."""
        return list(without_point_zero(text_array(self.values)).to_pylist())

    @property
    def counts_rows(self) -> bool:
        return bool(self._counts) and all(second == first + 1 for first, second in pairwise(self._counts))

    @property
    def counts_lines(self) -> bool:
        """Whether it counts up and starts again, as the lines of each order do."""
        counts = self._counts
        return bool(counts) and counts[0] < 2 and all(then in (counts[0], last + 1) for last, then in pairwise(counts))

    @property
    def _counts(self) -> list[int]:
        """The values, if they are several and all whole numbers."""
        numbers = [int(key) for key in self.keys if key.isdecimal() and len(key) < 20]
        return numbers if len(numbers) == len(self.values) > 2 else []

    def shares_values(self, other: "Evidence") -> bool:
        return not set(self.filled).isdisjoint(other.filled)

    def _mostly(self, test: Callable[[str], object]) -> bool:
        some = self.filled[:: len(self.filled) // 16 + 1]
        return bool(some) and 2 * sum(bool(test(value)) for value in some) >= len(some)
