"""A snapshot of an Iceberg table, read by ``pyiceberg`` through Nearkin's own storage."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NoReturn

import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan

from nearkin.errors import InputError
from nearkin.formats.sources.lake_table import Between
from nearkin.storage import Location

_SCHEME = re.compile(r"^[\w+]+:/*")


@dataclass(frozen=True)
class IcebergSnapshot:
    folder: Location
    metadata: str
    """The name of its file."""

    def scan(
        self, columns: Sequence[str] | None, rows: Between | None, most: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        try:
            metadata = FromInputFile.table_metadata(_File(self.folder / "metadata" / self.metadata))
            files, wanted = _Files(self.folder, metadata.location), _expression(rows)
            scan = DataScan(metadata, files, wanted, tuple(columns or ("*",)))
            reader = ArrowScan(metadata, files, scan.projection(), wanted, limit=most)
            # The newest files come first, and those of one call are all held at once.
            for task in reversed(list(scan.plan_files())):
                yield from reader.to_record_batches([task])
        except (ValueError, ValidationError, ResolveError, NotImplementedError, FileNotFoundError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise InputError(f"The Iceberg table {self.folder} can't be read at {self.metadata}: {cause}") from None


def _expression(rows: Between | None) -> Any:
    if rows is None:
        return expressions.AlwaysTrue()
    build: Any = expressions
    start, stop = (end.isoformat() if isinstance(end, date) else end for end in (rows.start, rows.stop))
    wanted = build.LessThan(rows.column, stop)
    if start is not None:
        wanted &= build.GreaterThanOrEqual(rows.column, start)
    return wanted | build.IsNull(rows.column) if rows.or_null else wanted


class _File(InputFile):
    def __init__(self, file: Location) -> None:
        super().__init__(str(file))
        self._file = file

    def __len__(self) -> int:
        return entry.size if (entry := self._file.stat()) else 0

    def exists(self) -> bool:
        return self._file.exists()

    def open(self, seekable: bool = True) -> Any:
        return self._file.open()


class _Files(FileIO):
    """Metadata names files by where the table was written. They are sought in its folder, wherever that is now."""

    def __init__(self, folder: Location, written_at: str) -> None:
        super().__init__()
        self._folder, self._prefix = folder, _bare(written_at) + "/"

    def new_input(self, location: str) -> InputFile:
        path = _bare(location)
        if not path.startswith(self._prefix) or ".." in path.split("/"):
            raise InputError(
                f"The Iceberg table {self._folder} has a file outside its folder, {location}. Rewrite its data files."
            )
        return _File(self._folder / path.removeprefix(self._prefix))

    def new_output(self, location: object) -> NoReturn:
        raise PermissionError(f"{self._folder} is only read.")

    delete = new_output


def _bare(url: str) -> str:
    return _SCHEME.sub("", url).strip("/")
