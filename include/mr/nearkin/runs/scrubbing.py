"""Finds erased users in a result's tables and manifest, and writes those again without them."""

import csv
import io
import shutil
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.contents import Contents
from nearkin.formats.digests import Digests
from nearkin.formats.matching import keys_of, text_array
from nearkin.formats.mentions import mentions
from nearkin.formats.writers.parquet import TableWriter
from nearkin.formats.writers.text import csv_line
from nearkin.results.manifest import StageManifest
from nearkin.results.result import Result
from nearkin.results.user_ids import user_columns
from nearkin.storage import Location

_BY_USER = ("users", "offsets")


@dataclass
class Traces:
    """What one table holds of erased users."""

    users: set[str] = field(default_factory=set)
    """The keys of the ids that were found."""
    rows: int = 0
    """How many rows name one of them."""
    parts: set[str] = field(default_factory=set)
    """The names of the files that those rows are in."""


class _Ranks:
    """Closes the gaps in lists, which may run on from one row group into the next."""

    def __init__(self) -> None:
        self._lost_by_open_list = 0

    def closed_up(self, ranks: Array, gone: Array) -> Array:
        """The next row group's ranks, each less the rows above it in its list that the mask ``gone`` removes."""
        so_far = np.cumsum(gone) + self._lost_by_open_list
        lost = so_far - np.maximum.accumulate(np.where(ranks == 1, so_far - gone, 0))
        self._lost_by_open_list = int(lost[-1])
        return np.asarray(ranks - lost, ranks.dtype)


@dataclass(frozen=True)
class Scrubber:
    """Removes the users whom ``digests`` lists, from the places where ``contents`` says that a result names users."""

    contents: Contents
    digests: Digests

    def stage(self, stage: StageManifest) -> StageManifest:
        """A stage's record without the messages and reported values that name an erased user."""
        named = [key for key in self.contents.user_reports if stage.reported.get(key) is not None]
        gone = {key: None for key in named if self.digests.holds(text_array([str(stage.reported[key])]))[0]}
        messages = [message for message in stage.messages if not mentions(message, self.digests.holds)]
        return replace(stage, messages=messages, reported=stage.reported | gone)

    def traces(self, result: Result, table: str) -> Traces:
        """Search a table for erased users: in its columns of ids, its blocks of users, or its set-aside rows."""
        found = Traces()
        columns = user_columns(result, self.contents, table)
        is_text = all(name.endswith(".csv") for name in result.manifest.tables[table].parts)
        blocks = [name for name in result.manifest.tables[table].parts if name.startswith(self.contents.user_blocks)]
        for part in result.parts(table) if columns or is_text or blocks else ():
            rows = 0
            if part.name in blocks:
                rows = int(self._erased_in(Block.from_bytes(result.view(table, part.name)), found.users).sum())
            elif not blocks:
                with result.open_part(table, part.name) as file:
                    rows = self._sift_bad_rows(file)[1] if is_text else self._count(file, columns, found.users)
            if rows:
                found.rows += rows
                found.parts.add(part.name)
        return found

    def rewrite(self, result: Result, table: str, traces: Traces, folder: Location) -> dict[str, int]:
        """Copy a table into ``folder`` without the erased users, and return each part's size in bytes, by name.

        Parts keep their names and their permissions. Those with no traces are copied byte for byte.
        """
        sizes = {}
        columns = user_columns(result, self.contents, table)
        is_ranked = table == self.contents.main_table and self.contents.shape == "lists"
        for part in result.parts(table):
            with result.open_part(table, part.name) as source, (folder / part.name).create() as sink:
                if access := part.access():
                    (folder / part.name).set_access(access)
                if part.name not in traces.parts:
                    shutil.copyfileobj(source, sink)
                elif part.name.startswith(self.contents.user_blocks):
                    self._block_without(Block.from_bytes(result.view(table, part.name))).write(sink)
                elif columns:
                    self._write_without(pq.ParquetFile(source), sink, columns, _Ranks() if is_ranked else None)
                else:
                    sink.writelines(f"{csv_line(row)}\n".encode() for row in self._sift_bad_rows(source)[0])
                sizes[part.name] = sink.tell()
            (folder / part.name).sync()
        if access := part.parent.access():
            folder.set_access(access)
        folder.sync()
        return sizes

    def _erased_in(self, block: Block, users: set[str]) -> Array:
        """A mask of the block's erased users. They are added to ``users``."""
        ids = block.arrow("users")
        erased = self.digests.holds(ids) if len(ids) else np.zeros(0, np.bool_)
        users.update(keys_of(ids.filter(to_arrow(erased))).to_pylist())
        return erased

    def _block_without(self, block: Block) -> Block:
        """The same block without the erased users, and without their entries."""
        stays, lengths = ~self._erased_in(block, set()), np.diff(block["offsets"])
        entries = {name: block[name][np.repeat(stays, lengths)] for name in block.names if name not in _BY_USER}
        return Block(users=block.arrow("users").filter(to_arrow(stays)), offsets=offsets_of(lengths[stays]), **entries)

    def _count(self, file: BinaryIO, columns: list[str], users: set[str]) -> int:
        """How many rows of a Parquet file name an erased user. Those users are added to ``users``."""
        reader = pq.ParquetFile(file)
        count = 0
        for group in range(reader.num_row_groups):
            count += int(self._rows_naming(reader.read_row_group(group, columns), columns, users).sum())
        return count

    def _rows_naming(self, rows: pa.Table, columns: list[str], users: set[str]) -> Array:
        """A mask of the rows with an erased user in any of the columns. Those users are added to ``users``."""
        named = np.zeros(len(rows), np.bool_)
        for name in columns:
            encoded = rows[name].combine_chunks().dictionary_encode()
            erased = self.digests.holds(encoded.dictionary)
            users.update(keys_of(encoded.dictionary.filter(to_arrow(erased))).to_pylist())
            named |= erased[to_numpy(encoded.indices)]
        return named

    def _write_without(self, reader: pq.ParquetFile, sink: BinaryIO, columns: list[str], ranks: _Ranks | None) -> None:
        """Copy a Parquet file without the rows that name an erased user. The same columns get statistics."""
        schema = reader.schema_arrow
        first = reader.metadata.row_group(0)
        keys = [name for place, name in enumerate(schema.names) if first.column(place).is_stats_set]
        with TableWriter(sink, schema, keys=keys) as writer:
            for group in range(reader.num_row_groups):
                rows = reader.read_row_group(group)
                gone = self._rows_naming(rows, columns, set())
                values = {name: rows[name].combine_chunks() for name in schema.names}
                if ranks:
                    values["rank"] = to_arrow(ranks.closed_up(to_numpy(values["rank"]), gone))
                writer.write(*(column.filter(to_arrow(~gone)) for column in values.values()))

    def _sift_bad_rows(self, file: BinaryIO) -> tuple[list[list[str]], int]:
        """The header and the set-aside rows whose reason mentions no erased user, and how many others there are."""
        header, *rows = csv.reader(io.StringIO(file.read().decode(errors="replace"), newline=""))
        left = [row for row in rows if not mentions(row[-1], self.digests.holds)]
        return [header, *left], len(rows) - len(left)
