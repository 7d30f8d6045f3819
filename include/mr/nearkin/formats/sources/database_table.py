"""Streams a database's table or view. The only SQL is a SELECT of quoted columns, with a period as its parameters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.ids import quote_id
from nearkin.formats.sources.database import is_mysql, name_parts, transaction
from nearkin.formats.sources.periods import stored_ends
from nearkin.formats.table import SAMPLE_ROWS, Batch, InputTable, Kind, Period, Reject, Span, refuse
from nearkin.formats.values import value_text

_BATCH_VALUES = 1 << 17
_EARLIER, _REST = (0, 1), (1, 2)
_IN_UTC = "SET time_zone = '+00:00'"


@dataclass(frozen=True)
class DatabaseTable(InputTable):
    """It holds the password, so a job that reads it must run on the driver."""

    name: str
    numbers: list[bool]
    key: list[str]
    """The columns of its primary key."""
    examples: list[list[Any]] = field(repr=False)
    """Each column's first values, as the driver gives them."""
    url: str = field(repr=False)
    instants: frozenset[int] = frozenset()
    """The columns of MySQL's type TIMESTAMP: moments that the server gives in the session's zone, without naming it."""
    period: Period | None = None

    @classmethod
    def open(cls, url: str, name: str, notation: Notation) -> Self:
        schema, bare = name_parts(name)
        with transaction(url) as connection:
            inspector = sa.inspect(connection)
            try:
                columns = inspector.get_columns(bare, schema)
            except sa.exc.NoSuchTableError:
                raise InputError(
                    f"The database has no table {name!r}. Check --table, and its upper and lower case."
                ) from None
            names, key = [column["name"] for column in columns], inspector.get_pk_constraint(bare, schema)
            query = sa.select(sa.table(bare, *map(sa.column, names), schema=schema)).limit(SAMPLE_ROWS)
            stamped = (at for at, column in enumerate(columns) if isinstance(column["type"], sa.TIMESTAMP))
            instants = frozenset(stamped if is_mysql(connection.dialect) else ())
            if instants:
                connection.exec_driver_sql(_IN_UTC)
            found = connection.execute(query).all()
        rows = [[_in_utc(value) if at in instants else value for at, value in enumerate(row)] for row in found]
        # Readers use a table's file only to name it in messages.
        label: Any = f"The table {name}"
        examples = [[row[at] for row in rows if row[at] is not None] for at in range(len(names))]
        numbers = [_holds_numbers(column["type"], values) for column, values in zip(columns, examples, strict=True)]
        first_rows = [names, *(list(map(value_text, row)) for row in rows)]
        return cls(label, first_rows, notation, name, numbers, key["constrained_columns"], examples, url, instants)

    @property
    def numeric(self) -> list[bool]:
        return self.numbers

    def within(self, period: Period) -> Self:
        return replace(self, period=period) if self._ends(period) else self

    def spans(self, span_bytes: int) -> list[Span]:
        return [_EARLIER, _REST] if self.period and self.period.start else [_REST]

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        positions, query = self._query(span, kinds)
        naming = next((at for at in positions if kinds[at] == "id"), positions[0])
        with transaction(self.url) as connection:
            # Only where it is needed, since a view may work out its dates in the server's zone.
            if self.instants & {*positions, self.period and self.period.column}:
                connection.exec_driver_sql(_IN_UTC)
            rows = connection.execute(query, execution_options={"yield_per": _BATCH_VALUES // len(positions)})
            for batch in rows.partitions():
                values = dict(zip(positions, zip(*batch, strict=True), strict=True))
                values |= {at: tuple(map(_in_utc, values[at])) for at in self.instants & values.keys()}
                yield Batch(
                    {at: _array(values[at], kinds[at]) for at in positions}, partial(self._place, values[naming])
                )

    def _query(self, span: Span, kinds: Mapping[int, Kind]) -> tuple[list[int], sa.Select[Any]]:
        schema, bare = name_parts(self.name)
        table = sa.table(bare, *map(sa.column, self.first_rows[0]), schema=schema)
        columns, period = list(table.columns), self.period
        ids = [columns[at] for at, kind in kinds.items() if kind == "id"]
        # Ordered, so that the later of two repeats is the same in every run, and a profile is found again by its place.
        order = ids if len(ids) == 1 else [table.columns[name] for name in self.key]
        query = sa.select(*(columns[at] for at in kinds)).order_by(*order)
        if period is None or (ends := self._ends(period)) is None:
            return list(kinds), query
        time, (start, stop) = columns[period.column], ends
        wanted = time < stop
        if period.start:
            wanted &= time >= start
            if span == _EARLIER:
                distinct = list(period.wanted_earlier)
                newest = [] if period.column in distinct else [sa.func.max(time)]
                query = sa.select(*(columns[at] for at in distinct), *newest).where(time < start)
                return distinct + [period.column] * len(newest), query.group_by(*(columns[at] for at in distinct))
        # A row with no time is a bad row here as in a file.
        return list(kinds), query.where(wanted | time.is_(None))

    def _ends(self, period: Period) -> tuple[Any, Any] | None:
        return stored_ends(period, self.examples[period.column], self.notation.time_format)

    def _place(self, ids: Sequence[Any], row: int) -> str:
        return f"{self.file}, {'a row with no id' if ids[row] is None else f'row with the id {quote_id(ids[row])}'}"


def _in_utc(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


def _holds_numbers(declared: Any, examples: list[Any]) -> bool:
    """SQLite declares no type for a view's expressions."""
    if isinstance(declared, sa.types.NullType):
        return bool(examples) and all(isinstance(value, int | float) for value in examples)
    return isinstance(declared, sa.Integer | sa.Numeric | sa.Float)


def _is_whole(value: Any) -> bool:
    return value is None or (isinstance(value, Decimal) and value.as_tuple().exponent == 0 and abs(value) < 10**38)


def _array(values: Sequence[Any], kind: Kind) -> pa.Array:
    first = next((value for value in values if value is not None), None)
    if kind == "id" and isinstance(first, Decimal) and all(map(_is_whole, values)):
        return pa.array(values, pa.decimal128(38))
    if isinstance(first, int | float | str | bytes | date) or (kind == "id" and isinstance(first, list | dict)):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    # Text loses nothing, and its conversion names the row that isn't what it should be.
    return pa.array([None if value is None else value_text(value) for value in values], pa.string())
