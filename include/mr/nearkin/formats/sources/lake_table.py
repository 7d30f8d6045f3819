"""Reads one snapshot of a Delta or an Iceberg table through its library, which skips the files outside a period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from nearkin.contract.inputs import Notation
from nearkin.formats.nested import Path, column_at, leaves
from nearkin.formats.sources.parquet import TypedTable, are_numbers, plain, sample_of
from nearkin.formats.sources.periods import stored_ends
from nearkin.formats.table import SAMPLE_ROWS, Batch, Kind, Period, Reject, Span, refuse
from nearkin.storage import Location

_EARLIER, _REST = (0, 1), (1, 2)


class Between(NamedTuple):
    """The rows whose column is from ``start``, if there is one, to before ``stop``."""

    column: str
    start: Any
    stop: Any
    or_null: bool


class Snapshot(Protocol):
    def scan(
        self, columns: Sequence[str] | None, rows: Between | None, most: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """All columns or these, always in one order. It may stop after ``most`` rows."""


@dataclass(frozen=True)
class LakeTable(TypedTable):
    snapshot: Snapshot
    examples: dict[int, list[Any]] = field(repr=False)
    """The first values of each column that could be the time."""
    period: Period | None = None

    @classmethod
    def open(cls, folder: Location, snapshot: Snapshot, notation: Notation) -> Self | None:
        """None if it has no rows."""
        if (rows := next(filter(len, snapshot.scan(None, None, SAMPLE_ROWS)), None)) is None:
            return None
        columns = dict(leaves(rows.schema))
        first = _columns(rows[:SAMPLE_ROWS], list(columns))
        examples = {at: _examples(first[at]) for at, path in enumerate(columns) if len(path) == 1}
        return cls(folder, sample_of(columns, first), notation, list(columns), are_numbers(columns), snapshot, examples)

    def within(self, period: Period) -> Self:
        return replace(self, period=period) if self._ends(period) else self

    def spans(self, span_bytes: int) -> list[Span]:
        return [_EARLIER, _REST] if self.period and self.period.start else [_REST]

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        positions, wanted, first = list(kinds), None, 0
        if self.period and (ends := self._ends(self.period)):
            # A row with no time is a bad row here as in a file.
            wanted = Between(self.first_rows[0][self.period.column], *ends, or_null=True)
            if span == _EARLIER:
                positions = list(dict.fromkeys([*self.period.wanted_earlier, self.period.column]))
                wanted = Between(wanted.column, None, wanted.start, or_null=False)
        paths = [self.paths[at] for at in positions]
        for rows in filter(len, self.snapshot.scan(list(dict.fromkeys(str(path[0]) for path in paths)), wanted)):
            yield Batch(dict(zip(positions, _columns(rows, paths), strict=True)), partial(self._place, first))
            first += len(rows)

    def _ends(self, period: Period) -> tuple[Any, Any] | None:
        return stored_ends(period, self.examples.get(period.column, []), self.notation.time_format)

    def _place(self, first: int, row: int) -> str:
        return f"{self.file}, row {first + row + 1} of those read"


def _columns(rows: pa.RecordBatch, paths: Sequence[Path]) -> list[pa.Array]:
    return [plain(column_at(rows.column(path[0]), path[1:])) for path in paths]


def _examples(column: pa.Array) -> list[Any]:
    """Python has no nanoseconds."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return list(column.drop_null().to_pylist())
