"""Sets bad rows aside, up to the number that the user allows."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import InputError
from nearkin.formats.mentions import Holds, names, withhold
from nearkin.formats.table import BadRowError, Batch

Converted = TypeVar("Converted")

# A conversion names only its first bad row, so the search restarts after each. Short slices keep that cheap.
_SLICE_ROWS = 2048


class BadRows:
    """Those of one task, as (place, reason). The driver checks the total.

    ``allowed`` is None for a file that ``--max-bad-rows`` doesn't apply to.
    """

    def __init__(self, allowed: int | None) -> None:
        self.allowed = allowed
        self.found: list[tuple[str, str]] = []

    def add(self, error: BadRowError) -> None:
        if self.allowed is None:
            raise error
        if len(self.found) == self.allowed:
            raise _too_many(self.allowed, error.place, error.reason)
        self.found.append((error.place, error.reason))

    def found_except(self, is_dropped: Holds) -> list[tuple[str, str]]:
        """The rows found, less those of dropped users. A value that has such an id beside other text isn't quoted."""
        return [(place, withhold(reason, is_dropped)) for place, reason in self.found if not names(reason, is_dropped)]

    def sift(self, batch: Batch, convert: Callable[[Batch], Converted]) -> tuple[Converted, Array] | None:
        """The conversion of the sound rows, and their positions; None if there are none."""
        rows = np.arange(len(batch))
        try:
            return convert(batch), rows
        except BadRowError as error:
            if not self.allowed:
                self.add(error)
        sound = np.ones(len(batch), np.bool_)
        waiting = [rows[start : start + _SLICE_ROWS] for start in range(0, len(batch), _SLICE_ROWS)][::-1]
        while waiting:
            if len(some := waiting.pop()):
                try:
                    convert(batch.take(some))
                except BadRowError as error:
                    self.add(error)
                    sound[some[error.row]] = False
                    waiting += [some[error.row + 1 :], some[: error.row]]
        return (convert(batch.take(rows[sound])), rows[sound]) if sound.any() else None


def within_limit(found_by_task: Iterable[list[list[str]]], allowed: int) -> list[list[str]]:
    found = [row for rows in found_by_task for row in rows]
    if len(found) > allowed:
        raise _too_many(allowed, *found[allowed])
    return found


def _too_many(allowed: int, place: str, reason: str) -> InputError:
    if not allowed:
        return InputError(f"{place}: {reason} To set such rows aside, give --max-bad-rows.")
    return InputError(f"More rows are bad than --max-bad-rows {allowed} allows. One is {place}: {reason}")
