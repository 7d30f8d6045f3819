"""A snapshot of a Delta table, read by ``deltalake``."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from nearkin.errors import InputError, NearkinError
from nearkin.formats.sources.lake_table import Between
from nearkin.storage import Location

# Several streams would be interleaved by chance, and the order decides which of two repeats is the later.
_ONE_STREAM = {"datafusion.execution.target_partitions": "1", "datafusion.execution.batch_size": "65536"}


@dataclass(frozen=True)
class DeltaSnapshot:
    folder: Location
    version: int

    def scan(
        self, columns: Sequence[str] | None, rows: Between | None, most: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        try:
            table = DeltaTable(str(self.folder), self.version, self.folder.store_options() or None)
            names = None if columns is None else list(columns)
            yield from pa.RecordBatchReader.from_stream(table.scan(names, rows and _predicate(rows), _ONE_STREAM))
        except (DeltaError, pa.ArrowInvalid, OSError) as error:
            # Its later lines hold the store's own answer, which may quote the key.
            cause = str(error).partition("\n")[0].partition("<?xml")[0][:300]
            may_pass = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
            raise (NearkinError if may_pass else InputError)(
                f"The Delta table {self.folder} can't be read at version {self.version}: {cause}"
            ) from None


def _predicate(rows: Between) -> str:
    """The ends are numbers or times that the run made, and never a user's text."""
    column = '"' + rows.column.replace('"', '""') + '"'
    ends = [(sign, end) for sign, end in ((">=", rows.start), ("<", rows.stop)) if end is not None]
    texts = [(sign, repr(end.isoformat() if isinstance(end, date) else end)) for sign, end in ends]
    return (
        f"({' AND '.join(f'{column} {sign} {text}' for sign, text in texts)})" + f" OR {column} IS NULL" * rows.or_null
    )
