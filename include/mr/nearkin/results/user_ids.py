"""Where a result holds users' ids, and which of them are written almost like some others: ``Ann`` and ``ann``."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.contract.contents import Contents
from nearkin.formats.matching import keys_of, loose_keys
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import DamagedResultError, Result


def user_columns(result: Result, contents: Contents, table: str) -> list[str]:
    """The names of a table's columns that hold users' ids."""
    # A feature of the profiles may have any name, but no id is a double.
    columns = result.manifest.tables[table].columns
    return [name for name, kind in columns.items() if name in contents.user_columns and kind != "double"]


def near_matches(output: Output, contents: Contents, ids: pa.Array) -> set[tuple[str, str]]:
    """Pairs of one of ``ids`` and a user that it is like, from every published and kept result."""
    published = (Manifest.read(output.manifest(day)) for day in [None, *output.days()])
    tables = {
        key: (Result(output, manifest), table)
        for manifest in [*Kept.read(output).manifests, *filter(None, published)]
        for table, key in manifest.keys.items()
    }
    wanted = loose_keys(ids)
    alike = set[tuple[str, str]]()
    for result, table in tables.values():
        columns = user_columns(result, contents, table)
        with suppress(DamagedResultError):
            for rows in result.batches(table, columns) if columns else ():
                for column in rows.columns:
                    users = keys_of(column.unique())
                    users = users.filter(pc.is_in(loose_keys(users), wanted))
                    alike.update(zip(loose_keys(users).to_pylist(), users.to_pylist(), strict=True))
    given: dict[str, list[str]] = {}
    for form, one in zip(wanted.to_pylist(), ids.to_pylist(), strict=True):
        given.setdefault(form, []).append(one)
    return {(one, user) for form, user in alike for one in given[form]}
