"""A user's file or database table as rows and columns, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NoReturn, Self, TypeVar

import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.storage import Location

Converted = TypeVar("Converted")

Kind = Literal["id", "number", "time", "text"]
"""What a column should hold. A reader may use this to parse it straight into the right type."""

Span = tuple[int, int]
"""A part of a file that one task can read by itself: a range of bytes, or of row groups."""

SAMPLE_ROWS = 200
MOST_FEATURES = 4096
MOST_COLUMNS = 10_000
"""Of a file whose rows name their own."""
WHOLE = 1 << 62
"""As a span's size: don't divide the file."""


class BadValueError(Exception):
    """Raised by a conversion of a column, which knows the row but not the file."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class BadRowError(InputError):
    """A fault of one row alone, so that the row could be set aside."""

    def __init__(self, place: str, reason: str, row: int = 0) -> None:
        super().__init__(f"{place}: {reason}")
        self.place, self.reason, self.row = place, reason, row


Reject = Callable[[BadRowError], None]
"""Takes a row that can't be cut into its columns. It raises unless the reader may go on without the row."""


def refuse(error: BadRowError) -> NoReturn:
    raise error


def too_many_columns(file: object) -> InputError:
    return InputError(f"{file} has more than {MOST_COLUMNS:,} different keys. Save it with the same few in each row.")


def overlook(error: BadRowError) -> None:
    """For a look at rows that are read properly at another time."""


@dataclass(frozen=True)
class Batch:
    columns: dict[int, pa.Array]
    """By position in the file."""
    place: Callable[[int], str]
    """Names a row of this batch for a message, as in ``ratings.csv, line 7``. It may be slow."""
    rows: Array | None = None
    """If it was narrowed from a batch: the rows of that one which it holds."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Array) -> "Batch":
        """A batch in its own right, whose errors count its own rows."""
        columns = {position: column.take(to_arrow(rows)) for position, column in self.columns.items()}
        return Batch(columns, lambda row: self.place(int(rows[row])))

    def narrowed(self, kept: Array) -> "Batch":
        """The rows that a mask keeps. Its errors still count the rows of the batch that was read."""
        if kept.all():
            return self
        rows = kept.nonzero()[0]
        return replace(self.take(rows), rows=rows if self.rows is None else self.rows[rows])

    def convert(self, position: int, label: str, conversion: Callable[[pa.Array], Converted]) -> Converted:
        try:
            return conversion(self.columns[position])
        except BadValueError as bad:
            row = bad.row if self.rows is None else int(self.rows[bad.row])
            raise BadRowError(self.place(bad.row), f"the {label} {bad}", row) from None


@dataclass(frozen=True)
class Period:
    """The rows that a dated run wants, for a source that can skip the others."""

    column: int
    """Of the times."""
    start: datetime | None
    stop: datetime
    digits: int | None
    """Of times that are numbers such as 20240131."""
    wanted_earlier: Collection[int]
    """The columns whose distinct values are all that is needed of the rows before the start."""


@dataclass(frozen=True)
class InputTable(ABC):
    """It is small and picklable: a driver opens it, and tasks read their spans of it."""

    file: Location
    first_rows: list[list[str]]
    """Its start as text, up to about ``SAMPLE_ROWS``. The first row is the header, if there is one."""
    notation: Notation

    @property
    def has_names(self) -> bool:
        """Whether the first row is known to be the columns' names. In text, the reader must judge."""
        return True

    @property
    def numeric(self) -> list[bool] | None:
        """Which columns are numbers, if the format declares its columns' types. Ids then keep theirs."""
        return None

    @property
    def arrays(self) -> Mapping[int, str]:
        """For each column that lies in an array, that array's name. Its sample has each list's first value."""
        return {}

    @property
    def may_be_lists(self) -> bool:
        """Whether a row could be a user and several items, as lines with spaces between their values often are."""
        return False

    @property
    def has_semicolons(self) -> bool:
        """Whether they separate the values, as they mostly do where a point groups thousands."""
        return False

    def spans(self, span_bytes: int) -> list[Span]:
        return [(0, 1)]

    @abstractmethod
    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        """The span's rows, in batches of a few MiB. ``header`` says that the first of ``first_rows`` isn't data."""

    def settled(self, kinds: Mapping[int, Kind], *, header: bool) -> Self:
        """With all decided that reading these columns takes, and so without the sample, which is most of its size."""
        return replace(self, first_rows=self.first_rows[:1])

    def within(self, period: Period) -> Self:
        """A table that may leave out rows which the period doesn't want."""
        return self
