"""Connections to databases by SQLAlchemy URL. No message that leaves here holds a password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import sqlalchemy as sa
from sqlalchemy import exc

from nearkin.errors import InputError, NearkinError
from nearkin.formats.sources.mysql_tls import with_tls_options

_CONNECT_SECONDS = 30
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_QUALIFIED = re.compile(rf"(?:({_QUOTED.pattern}|[^.\"]+)\.)?({_QUOTED.pattern}|[^.]+)")
_SECRET_OPTION = re.compile("pass|pwd|secret|token|odbc_connect", re.IGNORECASE)
_REFUSALS = ("authentication", "access denied", "does not exist", "no password", "no such", "unable to open")
# MySQL's drivers call most errors operational. Only these pass: a full disk, too many connections, a shutdown, a lock,
# a read-only server, a killed query and a lost connection.
_PASSING_ON_MYSQL = {1021, 1114, 1040, 1203, 1226, 1053, 1205, 1213, 1290, 1317, 1927, 2002, 2003, 2006, 2013, 2055}
# What Nearkin's extras install. SQLAlchemy's own choices are other packages.
_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql"}


def name_parts(table: str) -> tuple[str | None, str]:
    """The schema and the name of ``NAME`` or ``SCHEMA.NAME``. Double quotes keep a dot inside either."""
    match = _QUALIFIED.fullmatch(table)
    if match is None or "\0" in table:
        raise InputError(
            f'Can\'t read {table!r} as a table. Write NAME or SCHEMA.NAME, and "a.b" for a name with a dot.'
        )
    schema, name = (
        part[1:-1].replace('""', '"') if part and _QUOTED.fullmatch(part) else part for part in match.groups()
    )
    return schema, name


@contextmanager
def transaction(url: str) -> Iterator[sa.Connection]:
    """Commits if its block succeeds. A failure that a retry may mend is not an ``InputError``."""
    parsed = parse_url(url)
    try:
        engine = sa.create_engine(parsed, poolclass=sa.NullPool, hide_parameters=True)
    except (ImportError, exc.ArgumentError, ValueError, TypeError) as error:
        raise InputError(
            f"Can't open a {parsed.drivername} database: {masked(error, parsed)}. Check the URL, and install its "
            "driver (for PostgreSQL: pip install 'psycopg[binary]'; for MySQL: pip install pymysql)."
        ) from None
    if engine.dialect.name == "sqlite":
        # Python's driver starts no transaction for DROP or CREATE by itself.
        sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    try:
        with _connect(engine) as connection, connection.begin():
            if is_mysql(engine.dialect):
                # Otherwise a server may cut a value down to what its column holds, and only warn.
                connection.exec_driver_sql("SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')")
            yield connection
    except (exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        cause = getattr(error, "orig", None) or error
        reason = masked(cause, parsed)
        passing = isinstance(cause, engine.dialect.loaded_dbapi.OperationalError)
        passing = passing and not any(refusal in reason.lower() for refusal in _REFUSALS)
        if is_mysql(engine.dialect):
            passing = next(iter(cause.args), None) in _PASSING_ON_MYSQL and "CERTIFICATE_VERIFY" not in reason
        raise (NearkinError if passing else InputError)(f"The database says: {reason}") from None
    finally:
        engine.dispose()


def _connect(engine: sa.Engine) -> sa.Connection:
    try:
        return engine.connect()
    # A driver raises these for an option that it doesn't know, and for a certificate's file that it can't read.
    except (TypeError, ValueError, OSError) as error:
        if isinstance(error, ConnectionError | TimeoutError):
            raise
        raise InputError(
            f"Can't open the database: {masked(error, engine.url)}. Check its options, and any files that they name."
        ) from None


def is_mysql(dialect: sa.Dialect) -> bool:
    return dialect.name in ("mysql", "mariadb")


def parse_url(url: str) -> sa.URL:
    unreadable = InputError(
        "The database's URL can't be read. Write it like postgresql://USER:PASSWORD@HOST/DATABASE, with any @ in the "
        "password as %40."
    )
    try:
        parsed = sa.make_url(url.strip())
    except (exc.ArgumentError, ValueError):
        raise unreadable from None
    # The rest of such a password would be taken for the host or the database, and named in messages.
    if parsed.host and "@" in f"{parsed.host}{parsed.database}":
        raise unreadable
    if parsed.drivername == "postgres":
        parsed = parsed.set(drivername="postgresql")
    if (driver := _DRIVERS.get(parsed.drivername)) and find_spec(driver):
        parsed = parsed.set(drivername=f"{parsed.drivername}+{driver}")
    if parsed.drivername.endswith("+pymysql"):
        parsed = with_tls_options(parsed)
    if parsed.drivername in ("postgresql", "postgresql+psycopg", "postgresql+psycopg2"):
        parsed = parsed.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **parsed.query})
    return parsed


def without_login(url: str) -> str:
    """Where a database is, with none of the options, which may hold secrets too."""
    parsed = parse_url(url)
    return str(sa.URL.create(parsed.get_backend_name(), host=parsed.host, port=parsed.port, database=parsed.database))


def masked(error: BaseException, url: sa.URL) -> str:
    text = str(error).strip()
    options = (value for key, values in url.normalized_query.items() if _SECRET_OPTION.search(key) for value in values)
    for secret in filter(None, (url.password, *options)):
        text = text.replace(secret, "***")
    return " ".join(text.split())[:500]
