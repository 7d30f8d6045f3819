"""Rewrites numbers, as a file writes them, into the one form that ``values`` converts.

The decimal mark and the currency are settled once a file, from its first rows or the user's settings, never guessed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.contract.inputs import Notation
from nearkin.errors import InputError

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"  # noqa: RUF001
_EITHER_WAY = re.compile(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
_CURRENCY = r"[A-Z]{0,2}[$¢-¥₠-⃀]|[A-Z]{3}|kr\.?|zł|Kč|Ft|lei|Rs\.?"
_PRICE = re.compile(rf"[-+]?({_CURRENCY})?\s?[-+]?\d[\d.,{_SPACES}]*?\s?({_CURRENCY})?")
_SAME_CURRENCY = ({"$", "US$", "USD"}, {"€", "EUR"}, {"£", "GBP"})


@dataclass(frozen=True)
class Numbers:
    file: object
    """What a message calls the numbers' source."""
    decimal_mark: str
    is_certain: bool
    """Whether 1,200 and 1.200 can be told apart."""
    doubts_points: bool = False
    """Files with semicolons mostly come from places where a point groups thousands."""
    currency: str | None = None
    """A pattern of the signs that amounts may have. One in another currency stays text, and so is refused."""

    @classmethod
    def of(cls, file: object, sample: Sequence[str], notation: Notation, *, semicolons: bool) -> Self:
        prices = [set(filter(None, price.groups())) for price in map(_PRICE.fullmatch, sample) if price]
        if not (signs := Counter(sign for price in prices for sign in sorted(price))):
            return cls._of_plain(file, sample, notation, semicolons)
        sign = signs.most_common(1)[0][0]
        same = {sign}.union(*(one for one in (*_SAME_CURRENCY, *prices) if sign in one))
        currency = f"[{_SPACES}]?(?:{'|'.join(map(re.escape, sorted(same, reverse=True)))})[{_SPACES}]?"
        plain = [re.sub(currency, "", value) for value in sample]
        return replace(cls._of_plain(file, plain, notation, semicolons), currency=currency)

    @classmethod
    def _of_plain(cls, file: object, sample: Sequence[str], notation: Notation, semicolons: bool) -> Self:
        if notation.decimal != "auto":
            return cls(file, "," if notation.decimal == "comma" else ".", is_certain=True)
        clear = [value for value in sample if not _EITHER_WAY.match(value)]
        for mark in ".,":
            fraction = re.compile(rf"[-+]?[\d{_OTHER_MARK[mark]}{_SPACES}]*[{mark}]\d+")
            if any(map(fraction.fullmatch, clear)):
                return cls(file, mark, is_certain=True)
        numbers = cls(file, ".", is_certain=False, doubts_points=semicolons)
        for value in sample:
            if _EITHER_WAY.match(value) and (semicolons or "," in value):
                numbers._refuse(value)
        return numbers

    def standardised(self, column: pa.Array) -> pa.Array:
        """What doesn't fit is left as written, or spoiled if it would convert to the wrong number."""
        if self.currency:
            bare = pc.replace_substring_regex(column, self.currency, "")
            column = pc.if_else(pc.match_substring_regex(bare, r"^[-+]?\d"), bare, column)
        if self.doubts_points and len(doubted := column.filter(pc.match_substring_regex(column, _EITHER_WAY.pattern))):
            self._refuse(doubted[0].as_py())
        column, other = pc.replace_substring(column, "\u2212", "-"), _OTHER_MARK[self.decimal_mark]
        groupers = f"[{_SPACES}{other if self.is_certain else ''}]"
        grouped = pc.match_substring_regex(
            column, rf"^[-+]?[1-9]\d{{0,2}}({groupers}\d{{3}})+([{self.decimal_mark}]\d*)?$"
        )
        column = pc.if_else(grouped, pc.replace_substring_regex(column, groupers, ""), column)
        if self.decimal_mark == ",":
            column = pc.replace_substring_regex(column, r"^(.*\..*)$", r"\1 (among decimal commas)")
            column = pc.replace_substring_regex(column, r"^([-+]?\d*),(\d*(?:[eE][-+]?\d+)?)$", r"\1.\2")
        return column

    def _refuse(self, value: str) -> NoReturn:
        raise InputError(
            f"{self.file}: is {value} a fraction, or over a thousand? Say with --decimal point or --decimal comma."
        )
