"""Settles how a column writes its times, once a file, and turns them into instants.

Where the file allows two readings it is refused, and a value that doesn't fit the one reading is a bad row.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.matching import text_array
from nearkin.formats.table import SAMPLE_ROWS
from nearkin.formats.values import converted, refuse_nulls

_DATES = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = (" %H:%M:%S", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")
_FAMILIES = [
    *(tuple(date + clock for clock in _CLOCKS) for date in (*_DATES, *_NAMED_MONTHS)),
    ("%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z"),
]
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE]\+?\d+)?")
_ISO = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([ T]\d\d[^APMapm]*(?:(?<=[-+]\d{4}) [A-Z]{3,5})?)?")
_DATE_SHAPE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2}|[A-Za-z]{3,9},? .*\d{4}")
_COMPACT = re.compile(r"((?:19[7-9]\d|20\d\d)(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[0-5]\d){0,3})(?:\.0)?")
_DAY_COUNT = re.compile(r"\d{5}([.,]\d+)?")
_ZONED = r"\d:\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AP])M)?", re.IGNORECASE)
# An epoch time below this is in seconds, and so on up to nanoseconds: 9e9 seconds is the year 2255.
_EPOCH_LIMITS = np.array([9 * 10**9, 9 * 10**12, 9 * 10**15])
_NANOSECONDS = np.array([10**9, 10**6, 10**3, 1])


@dataclass(frozen=True)
class Times:
    form: Literal["iso", "epoch", "compact", "spreadsheet", "layouts"] = "iso"
    layouts: tuple[str, ...] = ()
    """For ``strptime``, which is a hundred times slower than the other forms."""
    digits: int | None = None
    """Of the compact form: 8 for 20240131, and up to 14 with the time of day."""

    @classmethod
    def of(cls, file: object, sample: Sequence[str], chosen: str | None, rest: Iterable[Sequence[str]] = ()) -> Self:
        """``rest`` is the whole column in batches. It is read only as far as the sample leaves the form open.

        A run has one ``chosen`` form for all its files, so that settles only the doubts that it speaks of.
        """
        batches = ([value for value in batch if any(map(str.isdigit, value))] for batch in chain([sample], rest))
        filled = next(filter(None, batches), [])
        if chosen and "%" in chosen and (not filled or any(_parsed(value, [chosen]) for value in filled[:SAMPLE_ROWS])):
            return cls("layouts", (chosen, *next((family for family in _FAMILIES if chosen in family), ())))
        numbers = list(filter(_NUMBER.fullmatch, filled))
        if numbers and 2 * len(numbers) >= len(filled):
            if chosen in ("epoch", "spreadsheet"):
                return cls("epoch" if chosen == "epoch" else "spreadsheet")
            return cls._of_numbers(file, numbers)
        unusual, ruled_out = _unusual(filled), {"%d": "%m", "%m": "%d"}.get((chosen or "")[:2])
        likely = [family for family in _FAMILIES if any(_parsed(value, family) for value in unusual[:3])]
        likely = [family for family in likely if family[0][:2] != ruled_out]
        for values in chain([unusual], map(_unusual, batches)):
            # The time of day says nothing of the date's order.
            dates = list({value.split()[0]: value for value in values}.values())
            fits = [sum(bool(_parsed(value, family)) for value in dates) for family in likely]
            likely = [family for family, count in zip(likely, fits, strict=True) if count == max(fits)]
            if len({family[0][:2] for family in likely}) < 2:
                return cls("layouts", tuple(chain(*likely))) if likely else cls()
        layouts = (
            next(one for one in family if _parsed(unusual[0], [one]))
            for family in likely
            if _parsed(unusual[0], family)
        )
        raise InputError(
            f"{file}: is the day or the month first in {unusual[0]!r}? Say with "
            f"{' or '.join(f'--time-format {layout!r}' for layout in layouts) or '--time-format'}."
        )

    @classmethod
    def _of_numbers(cls, file: object, numbers: list[str]) -> Self:
        day_counts = list(filter(_from_spreadsheet, numbers))
        if 2 * len(day_counts) > len(numbers) and len(numbers) - len(day_counts) <= 1 + len(numbers) // 20:
            raise InputError(
                f"{file}: is the time {day_counts[0]} a spreadsheet's count of days, or seconds? "
                "Say with --time-format spreadsheet or --time-format epoch."
            )
        lengths = sorted(len(match[1]) for match in map(_COMPACT.fullmatch, numbers) if match)
        return cls("compact", digits=lengths[len(lengths) // 2]) if 2 * len(lengths) >= len(numbers) else cls("epoch")

    def instants(self, column: pa.Array, timezone: str) -> Array:
        """Nanoseconds since the epoch. Times that name no zone are in ``timezone``."""
        refuse_nulls(column)
        problem = "is not a time as the file's others are written. Mend it, or see --time-format."
        return to_numpy(converted(column, lambda values: self._convert(values, timezone), problem))

    def _convert(self, column: pa.Array, timezone: str) -> pa.Array:
        if pa.types.is_temporal(column.type):
            return _of_stamps(column, timezone)
        if self.form == "epoch":
            return _of_epochs(_as_numbers(column))
        if self.digits:
            return _of_stamps(_compact_stamps(to_numpy(_as_numbers(column).cast(pa.int64())), self.digits), timezone)
        text = column.cast(pa.string())
        if self.form == "iso":
            return _of_iso(text, timezone)
        encoded = text.dictionary_encode()
        return _of_iso(text_array(map(self._as_iso, encoded.dictionary.to_pylist())), timezone).take(encoded.indices)

    def _as_iso(self, value: str) -> str:
        return (_from_spreadsheet(value) if self.form == "spreadsheet" else _parsed(value, self.layouts)) or value


def is_date(value: str) -> bool:
    """With a time of day or without, in any layout that is known, but not as a number."""
    if _ISO.fullmatch(value):
        return True
    return bool(_DATE_SHAPE.match(value)) and any(_parsed(value, family) for family in _FAMILIES)


def is_time_number(value: str, now: float) -> bool:
    """Whether it is a likely time: 20240131, a spreadsheet's count of days, or an epoch time since 1989."""
    if not _NUMBER.fullmatch(value):
        return False
    seconds = (number := float(value.replace(",", "."))) / epochs_a_second(number)
    return 6e8 <= seconds <= now + 2 * 86_400 or bool(_COMPACT.fullmatch(value) or _from_spreadsheet(value))


def epochs_a_second(number: float) -> int:
    return int(1000 ** np.searchsorted(_EPOCH_LIMITS, abs(number), "right"))


def is_clock(value: str) -> bool:
    return _CLOCK.fullmatch(value) is not None


def with_clocks(days: Array, clocks: pa.Array, timezone: str) -> Array:
    """The instants of these times of day, on the days that start at these instants."""
    refuse_nulls(clocks)
    lengths = converted(clocks, _clock_lengths, "is not a time of day such as 17:05:00. Mend or remove the row.")
    midnights = pc.local_timestamp(to_arrow(days).cast(pa.timestamp("ns", timezone))).cast(pa.int64())
    return to_numpy(_of_stamps(pc.add(midnights, lengths).cast(pa.timestamp("ns")), timezone))


def _clock_lengths(clocks: pa.Array) -> pa.Array:
    def seconds(text: str) -> float:
        if not (clock := _CLOCK.fullmatch(text)):
            raise ValueError(text)
        hour = int(clock[1]) % 12 + 12 * (clock[4] in "Pp") if clock[4] else int(clock[1])
        return 3600 * hour + 60 * int(clock[2]) + float(clock[3] or 0)

    encoded = clocks.cast(pa.string()).dictionary_encode()
    lengths = np.array([round(seconds(text) * 1e9) for text in encoded.dictionary.to_pylist()], np.int64)
    return to_arrow(lengths).take(encoded.indices)


def _unusual(values: Sequence[str]) -> list[str]:
    return [value for value in dict.fromkeys(values) if not (_ISO.fullmatch(value) or _NUMBER.fullmatch(value))]


def _parsed(value: str, layouts: Sequence[str]) -> str | None:
    # Arrow's strptime is quicker, but reads 31 February as a day in March.
    for layout in layouts:
        with suppress(ValueError, re.error):
            return datetime.strptime(value, layout).isoformat()
    return None


def _from_spreadsheet(value: str) -> str | None:
    """None unless the value is such a count of days, from 1970 to 2099."""
    if not _DAY_COUNT.fullmatch(value):
        return None
    moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(value.replace(",", ".")) * 86_400))
    return moment.isoformat() if 1970 <= moment.year < 2100 else None


def _as_numbers(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type):
        if not to_numpy(pc.match_substring_regex(column, "[.,eE]")).any():
            return column.cast(pa.int64())
        return pc.replace_substring(column, ",", ".").cast(pa.float64())
    return column.cast(pa.int64() if pa.types.is_integer(column.type) else pa.float64())


def _of_epochs(column: pa.Array) -> pa.Array:
    numbers = to_numpy(column)
    unit = _NANOSECONDS[np.searchsorted(_EPOCH_LIMITS, np.abs(numbers), "right")]
    if numbers.dtype == np.int64:
        return to_arrow(numbers * unit)
    whole = to_numpy(to_arrow(np.floor(numbers)).cast(pa.int64()))
    return to_arrow(whole * unit + np.round((numbers - whole) * unit).astype(np.int64))


def _compact_stamps(numbers: Array, digits: int) -> pa.Array:
    if not (
        1970 * 10 ** (digits - 4) <= numbers.min(initial=2**62) and numbers.max(initial=0) < 2101 * 10 ** (digits - 4)
    ):
        raise ValueError("out of range")
    full = numbers * 10 ** (14 - digits)
    month, day, hour, minute, second = (full // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((full // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    if (
        (month < 1)
        | (month > 12)
        | (days.astype("datetime64[M]") != months)
        | (hour > 23)
        | (minute > 59)
        | (second > 59)
    ).any():
        raise ValueError("no such time")
    return to_arrow(((days.view(np.int64) * 24 + hour) * 60 + minute) * 60 + second).cast(pa.timestamp("s"))


def _of_stamps(column: pa.Array, timezone: str) -> pa.Array:
    zone = column.type.tz if pa.types.is_timestamp(column.type) else None
    stamps = column.cast(pa.timestamp("ns", zone))
    if zone is None and timezone != "UTC":
        stamps = pc.assume_timezone(stamps, timezone, ambiguous="earliest", nonexistent="latest")
    return stamps.cast(pa.int64())


def _of_iso(column: pa.Array, timezone: str) -> pa.Array:
    for plain in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            # The first value nearly always tells, where a failing cast of every row would be slow.
            column[:1].cast(plain)
            return _of_stamps(column.cast(plain), timezone)
    iso = pc.replace_substring_regex(column, r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3")
    # Go writes the zone's name after its offset.
    iso = pc.replace_substring_regex(iso, r"([-+]\d{4}) (?:[A-Z]{3,5}|[-+]\d+)$", r"\1")
    zoned = to_numpy(pc.match_substring_regex(iso, _ZONED))
    instants = np.empty(len(column), np.int64)
    instants[~zoned] = to_numpy(_of_stamps(iso.filter(to_arrow(~zoned)).cast(pa.timestamp("ns")), timezone))
    with_zone = pc.replace_substring_regex(iso.filter(to_arrow(zoned)), r" ?(?:Z|UTC)$", "Z")
    with_zone = pc.replace_substring_regex(with_zone, r" ([-+]\d\d)", r"\1")
    instants[zoned] = to_numpy(with_zone.cast(pa.timestamp("ns", "UTC")).cast(pa.int64()))
    return to_arrow(instants)
