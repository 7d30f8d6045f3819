"""Exports to a database's table, in one transaction.

An existing table is emptied and refilled, not dropped: its grants, indexes and views stay, and readers see the old
rows until the commit.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import sqlalchemy as sa

from nearkin.app.exports.columns import SqlType, fitted, sql_type
from nearkin.app.exports.exported import Exported
from nearkin.app.exports.places import check_nothing_is_lost
from nearkin.errors import InputError
from nearkin.formats.sources.database import is_mysql, name_parts, parse_url, transaction, without_login
from nearkin.formats.writers.text import rows_of
from nearkin.results.export_log import log_export
from nearkin.storage.local import LocalLocation
from nearkin.units import counted

_ROWS_AT_ONCE = 16_384
# MySQL indexes only the start of a TEXT or a BLOB, and this many characters fit every row format.
_INDEXED_CHARACTERS = 191
# MySQL can't tell long text ids apart in a key, so there the key is a column that SELECT * doesn't show.
_ROW_KEY = "`nearkin_row` BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"
# SQLAlchemy doesn't say whether a dialect can roll back. Trino's, for one, commits each statement by default.
_WITH_TRANSACTIONS = (
    "postgresql", "mysql", "mariadb", "sqlite", "mssql", "oracle", "cockroachdb", "duckdb", "redshift", "snowflake"
)  # fmt: skip


def export_table(exported: Exported, url: str, into: str | None) -> str:
    into = into or exported.name
    schema, name = name_parts(into)
    source = exported.result.manifest.settings.get("table")
    if source and _may_be_same(name_parts(source), (schema, name)):
        raise InputError(f"This result was computed from the table {source}. Name another with --into.")
    with transaction(_checked(url, exported)) as connection:
        # PostgreSQL would cut a longer name short, and so fill another table.
        if len(name.encode()) > connection.dialect.max_identifier_length:
            raise InputError(f"The table's name is longer than {connection.dialect.max_identifier_length} bytes.")
        copy = _TableExport(exported, connection, into)
        if sa.inspect(connection).has_table(name, schema):
            rows = copy.refill(name, schema)
        else:
            rows = copy.create_on_mysql(name, schema) if is_mysql(connection.dialect) else copy.create(name, schema)
    log_export(exported.result.output, f"the table {into} in {without_login(url)}")
    return f"Exported {counted(rows, 'row')} of {exported.name} to the table {into}."


def _checked(url: str, exported: Exported) -> str:
    """The URL with no option that commits each statement. Refuses a database that might not keep the rows whole."""
    parsed = parse_url(url).difference_update_query(["autocommit"])
    if (kind := parsed.get_backend_name()) not in _WITH_TRANSACTIONS:
        raise InputError(
            f"{kind} isn't known to have transactions, so a failed export could leave its table empty. Export to a "
            f"file, or to one of {', '.join(_WITH_TRANSACTIONS)}."
        )
    if kind in ("sqlite", "duckdb"):
        path = parsed.database or ""
        path = unquote(urlsplit(path).path) if path.startswith("file:") and "uri" in parsed.query else path
        if not path or path.startswith(":memory:") or {"memory", "memdb"} & set(map(parsed.query.get, ("mode", "vfs"))):
            raise InputError(f"That database is in memory, and would vanish. Name a file, as in {kind}:///shop.db.")
        check_nothing_is_lost(exported.result, LocalLocation.of(path))
    return parsed.render_as_string(hide_password=False)


def _may_be_same(one: tuple[str | None, str], other: tuple[str | None, str]) -> bool:
    return one[1].casefold() == other[1].casefold() and (one[0] == other[0] or None in (one[0], other[0]))


@dataclass(frozen=True)
class _TableExport:
    exported: Exported
    connection: sa.Connection
    into: str

    def create(self, name: str, schema: str | None) -> int:
        table, key = self._table(name, schema), self.exported.primary_key
        if key:
            table.append_constraint(sa.PrimaryKeyConstraint(*key))
        table.create(self.connection)
        if not key and self.connection.dialect.name == "postgresql":
            # Or no row could be deleted while a publication covers the table.
            self.connection.exec_driver_sql(f"ALTER TABLE {self._quoted(table)} REPLICA IDENTITY FULL")
        rows = self._fill(table, {column.name: column.type for column in table.columns})
        if self.exported.key and not key:
            # A name of its own, because a table that the user renamed keeps its index's.
            sa.Index(f"nearkin_{uuid4().hex[:12]}", table.columns[self.exported.key]).create(self.connection)
        return rows

    def create_on_mysql(self, name: str, schema: str | None) -> int:
        """MySQL commits a CREATE TABLE at once, so the rows gather in a temporary table, which no failure outlives."""
        draft = self._table(f"nearkin_{uuid4().hex}", schema)
        source, dialect = self._quoted(draft), self.connection.dialect
        columns = ", ".join(str(sa.schema.CreateColumn(column).compile(dialect=dialect)) for column in draft.columns)
        self.connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {source} ({columns}, {_ROW_KEY})")
        rows = self._fill(draft, {column.name: column.type for column in draft.columns})
        index = ""
        if key := self.exported.key:
            is_long = isinstance(draft.columns[key].type, sa.Text | sa.LargeBinary)
            index = f", INDEX (`{key}`{f'({_INDEXED_CHARACTERS})' if is_long else ''})"
        table = self._quoted(self._table(name, schema))
        self.connection.exec_driver_sql(
            f"CREATE TABLE {table} ({_ROW_KEY}{index}) ENGINE=InnoDB SELECT * FROM {source} ORDER BY nearkin_row"
        )
        return rows

    def refill(self, name: str, schema: str | None) -> int:
        table, inspector, dialect = self._table(name, schema), sa.inspect(self.connection), self.connection.dialect
        types = {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}
        for hidden in self._hidden_keys(name, schema) if is_mysql(dialect) else ():
            types.pop(hidden, None)
        if types.keys() != set(table.columns.keys()) or name in inspector.get_view_names(schema):
            raise InputError(
                f"{self.into} exists, and isn't a table of the columns {', '.join(table.columns.keys())}, so it was "
                "left alone. Drop it, or name another with --into."
            )
        if dialect.name == "postgresql":
            # Readers go on, but another export waits: it would not see this one's rows, and would leave them in.
            self.connection.exec_driver_sql(f"LOCK TABLE {self._quoted(table)} IN EXCLUSIVE MODE")
        if is_mysql(dialect):
            self._check_can_roll_back(inspector.get_table_options(name, schema)[f"{dialect.name}_engine"])
        if self.connection.execute(table.delete()).rowcount:
            self.exported.check_may_replace_rows(f"the table {self.into}")
        rows = self._fill(table, types)
        if is_mysql(dialect):
            self._check_ids_stay_apart(table)
        return rows

    def _hidden_keys(self, name: str, schema: str | None) -> list[str]:
        """Nearkin's own, or the one that MySQL adds under ``sql_generate_invisible_primary_key``."""
        query = sa.text(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = COALESCE(:schema, DATABASE()) "
            "AND table_name = :name AND extra LIKE '%auto_increment%INVISIBLE%'"
        )
        return list(self.connection.scalars(query, {"schema": schema, "name": name}))

    def _check_can_roll_back(self, engine: str) -> None:
        query = sa.text("SELECT transactions FROM information_schema.engines WHERE engine = :engine")
        if self.connection.scalar(query, {"engine": engine}) != "YES":
            raise InputError(
                f"{self.into} is a {engine} table, which a failed export would leave empty. Make it InnoDB."
            )

    def _check_ids_stay_apart(self, table: sa.Table) -> None:
        for column in (
            column for column in table.columns if isinstance(column.type, sa.Text) and column.name != "reason"
        ):
            as_compared, as_bytes = (sa.func.count(ids.distinct()) for ids in (column, sa.cast(column, sa.BINARY)))
            if self.connection.scalar(sa.select(as_compared < as_bytes)):
                raise InputError(
                    f"The column {column.name} of {self.into} takes different ids for the same, since it ignores "
                    f"case, accents or trailing spaces. Make it {column.type.compile(self.connection.dialect)}."
                )

    def _table(self, name: str, schema: str | None) -> sa.Table:
        dialect, fields = self.connection.dialect, self.exported.schema
        columns = [
            sa.Column(field.name, sql_type(field.type, dialect), nullable=field.nullable, autoincrement=False)
            for field in fields
        ]
        return sa.Table(name, sa.MetaData(), *columns, schema=schema)

    def _quoted(self, table: sa.Table) -> str:
        return self.connection.dialect.identifier_preparer.format_table(table)

    def _fill(self, table: sa.Table, types: Mapping[str, SqlType]) -> int:
        dialect = self.connection.dialect
        batches = (fitted(batch, types, dialect, self.into) for batch in self.exported.batches())
        fill = _copy if dialect.driver == "psycopg" else _insert
        return fill(self.connection, table, rows_of(batches, table.columns.keys()))


def _insert(connection: sa.Connection, target: sa.Table, rows: Iterator[tuple[Any, ...]]) -> int:
    names, count = target.columns.keys(), 0
    while some := [dict(zip(names, row, strict=True)) for row in islice(rows, _ROWS_AT_ONCE)]:
        connection.execute(target.insert(), some)
        count += len(some)
    return count


def _copy(connection: sa.Connection, target: sa.Table, rows: Iterator[tuple[Any, ...]]) -> int:
    from psycopg import sql

    statement = sql.SQL("COPY {} ({}) FROM STDIN").format(
        sql.Identifier(*filter(None, (target.schema, target.name))),
        sql.SQL(", ").join(map(sql.Identifier, target.columns.keys())),
    )
    count = 0
    with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
        for row in rows:
            copy.write_row(row)
            count += 1
    return count
