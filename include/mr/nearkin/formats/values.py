"""Turns a column into finite numbers or into text, or names the first row that can't be. Also the bounds of days."""

import json
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_numpy
from nearkin.contract.settings import JobSettings
from nearkin.formats.matching import as_text, is_bytes, text_array
from nearkin.formats.table import BadValueError

LARGEST_NUMBER = 1e100
"""Sums of such numbers' squares and products stay finite."""

MISSING = ("", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "\\n")
"""What tools write for a missing number, in lower case."""


def is_number(value: str) -> bool:
    try:
        float(value.replace(",", "."))
    except ValueError:
        return False
    return True


def to_numbers(column: pa.Array) -> Array:
    """Finite float64."""
    refuse_nulls(column)
    problem = "is not a number. Mend the row, or see --decimal."
    numbers = to_numpy(converted(column, lambda values: values.cast(pa.float64(), safe=False), problem))
    if not -LARGEST_NUMBER <= numbers.min(initial=0) <= numbers.max(initial=0) <= LARGEST_NUMBER:
        row = int((np.abs(numbers) <= LARGEST_NUMBER).argmin())
        limit = f"beyond ±{LARGEST_NUMBER}" if np.isfinite(numbers[row]) else "not a finite number"
        raise BadValueError(row, f"is {str(numbers[row]).replace('nan', 'NaN')}, {limit}. Mend or remove the row.")
    return numbers


def to_text(column: pa.Array) -> pa.Array:
    """Any column. A missing value is empty, and a list has its values between bars."""
    if is_bytes(column.type):
        column = as_text(column)
    if pa.types.is_list(column.type):
        lists = pa.ListArray.from_arrays(column.offsets, to_text(column.values))
        return pc.binary_join(lists, text_array(["|"])[0])
    try:
        text = column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return text_array(map(value_text, column.to_pylist()))
    return text.fill_null(text_array([""])[0]) if text.null_count else text


def value_text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(value_text, value))
    if isinstance(value, dict | bool):
        return json.dumps(value, default=str)
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)


def is_filled(text: pa.Array) -> Array:
    return to_numpy(pc.binary_length(text)) > 0


def folded(text: pa.Array) -> pa.Array:
    """Equal for texts that differ only in case, in spaces and underscores, or in how Unicode composes letters."""
    spaced = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKD"), r"[\s_]+", " ")
    return pc.utf8_lower(pc.utf8_upper(pc.utf8_trim_whitespace(spaced)))


def is_missing(column: pa.Array) -> Array:
    """In a column of numbers or times, whatever its type."""
    if pa.types.is_string(column.type):
        return to_numpy(pc.is_in(pc.ascii_lower(to_text(column)), text_array(MISSING)))
    return to_numpy(column.is_null(nan_is_null=True))


def start_of_day(day: date, timezone: str) -> int:
    """As nanoseconds since the epoch, held to the range of times that can be read."""
    since_epoch = datetime.combine(day, time(), ZoneInfo(timezone)) - datetime(1970, 1, 1, tzinfo=UTC)
    return max(-(2**63), min(2**63 - 1, since_epoch // timedelta(seconds=1) * 10**9))


def window_of(settings: JobSettings) -> tuple[int, int] | None:
    """The instants at which a dated run's window starts and ends."""
    if settings.day is None:
        return None
    start = start_of_day(settings.first_day, settings.timezone) if settings.first_day else -(2**63)
    return start, start_of_day(settings.day + timedelta(1), settings.timezone)


def refuse_nulls(column: pa.Array) -> None:
    if column.null_count:
        raise BadValueError(int(to_numpy(column.is_null()).argmax()), "is missing. Fill it in, or remove the row.")


def converted(column: pa.Array, convert: Callable[[pa.Array], pa.Array], problem: str) -> pa.Array:
    """Arrow doesn't say which row failed, so a failure is narrowed down by halves."""

    def attempt(values: pa.Array) -> pa.Array | None:
        try:
            return convert(values)
        except (ValueError, pa.ArrowNotImplementedError):
            return None

    if (whole := attempt(column)) is not None:
        return whole
    good, bad = 0, len(column)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if attempt(column[good:middle]) is None else (middle, bad)
    value = to_text(column[good : good + 1])[0].as_py()
    raise BadValueError(good, f"{value[:80]!r} {problem}" if value else "is empty. Fill it in, or remove the row.")
