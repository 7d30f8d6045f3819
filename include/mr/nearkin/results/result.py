"""Reads a published result. It writes nothing and waits for nobody, whatever is being published meanwhile."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.contract.checksums import checksum
from nearkin.contract.context import Inspection
from nearkin.errors import InputError, NearkinError
from nearkin.formats.ids import spell_id
from nearkin.formats.matching import keys_of, text_array, typed_spellings
from nearkin.results.current import current_manifest, table_folder
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.work import read_work
from nearkin.storage import Location

Found = TypeVar("Found")
_Span = tuple[Any, Any] | None
"""The least and the greatest value of a row group's column, if its part says."""


class DamagedResultError(InputError):
    def __init__(self, part: Location, how: str) -> None:
        super().__init__(f"{part} {how}. Run the job again to rebuild the result.")


@dataclass(frozen=True)
class Result:
    """It goes on giving the same rows after it is replaced, for as long as it is kept."""

    output: Output
    manifest: Manifest
    unpublished: Mapping[str, Location] = field(default_factory=dict)
    """Where its tables are, if it has yet to be published."""

    @classmethod
    def open(cls, folder: Location, day: str | None = None) -> Self:
        """The result of that day, or else the newest."""
        output = Output(folder)
        output.require_own()
        return cls(output, current_manifest(output, day))

    def parts(self, table: str) -> list[Location]:
        """A table's files in row order, after checking that every one is there and whole. A publish may move them."""
        return list(self._versions(table))

    def check(self) -> None:
        """That every part is there and has its size and its footer. No rows are read."""
        for table, listed in self.manifest.tables.items():
            for part, version in self._versions(table).items():
                if listed.columns:
                    self._spans(table, part, version, 0)

    @contextmanager
    def open_part(self, table: str, name: str) -> Iterator[BinaryIO]:
        with ExitStack() as files:

            def attempt(folder: Location) -> BinaryIO | None:
                try:
                    return files.enter_context((folder / name).open())
                except FileNotFoundError:
                    return None

            folder, file = self._in_folder(table, attempt)
            if file is None:
                raise DamagedResultError(folder / name, "is missing")
            try:
                yield file
            except (pa.ArrowInvalid, OSError) as error:
                # Arrow reports bad metadata as an OSError with no number.
                if getattr(error, "errno", None):
                    raise
                raise DamagedResultError(folder / name, f"is damaged ({str(error).strip()})") from error

    def view(self, table: str, name: str) -> memoryview:
        """A part's bytes, mapped into memory where the file system can, and checked against its checksum."""

        def attempt(folder: Location) -> memoryview | None:
            try:
                return (folder / name).view()
            except FileNotFoundError:
                return None

        folder, data = self._in_folder(table, attempt)
        if data is None or checksum(data) != self.manifest.tables[table].checksums[name]:
            raise DamagedResultError(folder / name, "is missing" if data is None else "is damaged")
        return data

    def batches(
        self, table: str, columns: list[str] | None = None, wanted: Callable[[Any], bool] | None = None
    ) -> Iterator[pa.Table]:
        """The rows in order, a row group at a time: all, or those whose Parquet metadata is ``wanted``."""
        parts = self.parts(table)

        def read() -> Iterator[pa.Table]:
            for part in parts:
                with self.open_part(table, part.name) as file:
                    reader = pq.ParquetFile(file)
                    for group in range(reader.num_row_groups):
                        if wanted is None or wanted(reader.metadata.row_group(group)):
                            yield reader.read_row_group(group, columns)

        return read()

    def schema(self, table: str) -> pa.Schema:
        with self.open_part(table, self.parts(table)[0].name) as file:
            return pq.ParquetFile(file).schema_arrow

    def read(self, table: str) -> pa.Table:
        return pa.concat_tables([_no_rows(self.schema(table)), *self.batches(table)])

    def look_up(self, table: str, column: str, id_text: str) -> pa.Table:
        """The rows with this id. Of several ways to write it, the one that was typed comes first."""
        schema = self.schema(table)
        spellings = typed_spellings(id_text, schema.field(column).type)
        rows = pa.concat_tables([_no_rows(schema), *self.rows_with(table, column, spellings)])
        return next(filter(len, (rows.filter(pc.equal(rows[column], one)) for one in spellings)), rows)

    def rows_with(self, table: str, column: str, ids: pa.Array, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Only row groups whose statistics allow for one of the ids are read."""
        place, values = list(self.manifest.tables[table].columns).index(column), ids.to_pylist()
        for part, version in self._versions(table).items() if values else ():
            groups = [
                group
                for group, span in enumerate(self._spans(table, part, version, place))
                if span is None or any(span[0] <= value <= span[1] for value in values)
            ]
            if groups:
                with self.open_part(table, part.name) as file:
                    reader = pq.ParquetFile(file)
                    for group in groups:
                        rows = reader.read_row_group(group, columns)
                        yield rows.filter(pc.is_in(rows[column], ids))

    def inspection(self, stages: list[str], user: str | None = None) -> Inspection:
        """The work behind this result, while it is still kept."""
        works = {}
        for name in stages:
            stage = self.manifest.stages.get(name)
            work = read_work(self.output, name, stage.fingerprint) if stage else None
            if work is None:
                raise InputError(f"The work of {name} has been cleared from {self.output}. Run the job again.")
            works[name] = work
        if user is None:
            return Inspection(works, self.manifest.settings, lambda _: True)
        typed = text_array([user, user.strip()])
        spellings = {*keys_of(typed).to_pylist(), *typed_spellings(user, pa.string()).to_pylist()}
        return Inspection(works, self.manifest.settings, lambda other: spell_id(other) in spellings)

    def _versions(self, table: str) -> dict[Location, str]:
        if table not in self.manifest.tables:
            raise InputError(f"{self.output} has no table {table}. It has {', '.join(self.manifest.tables)}.")
        folder, entries = self._in_folder(table, lambda folder: {entry.name: entry for entry in folder.entries()})
        parts = self.manifest.tables[table].parts
        for name, size in parts.items():
            if name not in entries or entries[name].size != size:
                raise DamagedResultError(folder / name, "is missing or has the wrong size")
        return {folder / name: entries[name].version for name in parts}

    def _spans(self, table: str, part: Location, version: str, place: int) -> list[_Span]:
        known = _known_spans(part, version)
        if place not in known:
            with self.open_part(table, part.name) as file:
                footer = pq.ParquetFile(file).metadata
            found = (footer.row_group(group).column(place).statistics for group in range(footer.num_row_groups))
            known[place] = [(one.min, one.max) if one and one.has_min_max else None for one in found]
        return known[place]

    def _in_folder(self, table: str, look: Callable[[Location], Found]) -> tuple[Location, Found]:
        """What is seen in a table's folder counts only if the table was there both before and after."""
        folder = self._folder(table)
        while True:
            found = look(folder)
            if (after := self._folder(table)) == folder:
                return folder, found
            folder = after

    def _folder(self, table: str) -> Location:
        folder = self.unpublished.get(table) or table_folder(self.output, self.manifest.keys[table], self.manifest.day)
        if folder is None:
            raise NearkinError(f"The result in {self.output} was replaced while it was being read. Try again.")
        return folder


def _no_rows(schema: pa.Schema) -> pa.Table:
    """As ``Schema.empty_table``, which imports pandas if that is installed."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


@lru_cache(maxsize=4096)
def _known_spans(part: Location, version: str) -> dict[int, list[_Span]]:
    """By column. So a process that looks up again opens only the parts that can hold the id."""
    return {}
