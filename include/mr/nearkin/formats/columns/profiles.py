"""Reads users' ids and features from any table, keeping the rows that pass ``--where``."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.settings import Header, IdType
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.columns.profile_columns import default_features, find_id, profile_columns
from nearkin.formats.conditions import Condition
from nearkin.formats.table import MOST_FEATURES, BadValueError, Batch, InputTable, Kind, Span, overlook
from nearkin.formats.values import to_numbers

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Profiles:
    """The rows that a batch keeps."""

    ids: pa.Array
    vectors: Array
    rows: Array
    """Their positions in their span."""
    filtered_out: int
    dropped: int
    marks: set[str]
    """Those of the dropped, as ``IdList.marks`` gives them."""


@dataclass(frozen=True)
class ProfileFile:
    columns: Columns
    id: int
    features: list[int]
    conditions: list[tuple[int, Condition]]

    def describe(self) -> str:
        names, used = self.columns.names, {self.id, *self.features}
        unused = [name for position, name in enumerate(names[: self.columns.width]) if name and position not in used]
        features = listed([names[position] for position in self.features])
        left_out = f"; left out: {listed(unused)}" if unused else ""
        return f"id = {names[self.id]}; features = {features}{left_out}{'' if self.columns.header else ' (no header)'}"

    @property
    def kinds(self) -> dict[int, Kind]:
        kinds: dict[int, Kind] = {at: test.kind for at, test in self.conditions}
        kinds |= dict.fromkeys(self.features, "number")
        kinds[self.id] = "id"
        return kinds

    def read(
        self, span: Span, id_type: IdType, timezone: str, dropped: IdList, bad_rows: BadRows
    ) -> Iterator[Profiles]:
        first = 0
        for batch in self.columns.batches(span, self.kinds, bad_rows.add):
            if sifted := bad_rows.sift(batch, lambda rows: self._convert(rows, id_type, timezone, dropped)):
                profiles, sound = sifted
                yield replace(profiles, rows=first + sound[profiles.rows])
            first += len(batch)

    def _convert(self, batch: Batch, id_type: IdType, timezone: str, dropped: IdList) -> Profiles:
        columns, names = self.columns, self.columns.names
        ids = batch.convert(self.id, "id", partial(columns.to_ids, self.id, id_type))
        if id_type == "auto" and columns.table.numeric is None:
            batch.convert(self.id, "id", _refuse_total)
        is_dropped = dropped.holds(ids)
        wanted = batch.narrowed(~is_dropped)
        kept = columns.passing(wanted, self.conditions, timezone)
        vectors = np.empty((len(kept), len(self.features)))
        for place, at in enumerate(self.features):
            label = f"value of {names[at]!r}" if columns.header else f"value in column {at + 1}"
            vectors[:, place] = kept.convert(at, label, to_numbers)
        rows = np.arange(len(ids)) if kept.rows is None else kept.rows
        counts = len(wanted) - len(kept), len(ids) - len(wanted)
        return Profiles(
            ids.take(to_arrow(rows)), vectors, rows, *counts, dropped.marks(ids.filter(to_arrow(is_dropped)))
        )

    def place(self, span: Span, row: int) -> str:
        for batch in self.columns.batches(span, self.kinds, overlook):
            if row < len(batch):
                return batch.place(row)
            row -= len(batch)
        return str(self.columns.table.file)


def open_profiles(
    tables: Sequence[InputTable],
    header: Header,
    id_column: str | None,
    features: list[str] | None,
    where: list[Condition],
) -> list[ProfileFile]:
    """All the tables of an input get the same features, by name: a column that is numeric in one is so in all."""
    named = [*filter(None, [id_column]), *(features or ()), *(condition.column for condition in where)]
    opened = [profile_columns(table, header, named) for table in tables]
    # Tables that start alike have the id that the longest of them shows.
    longest = {tuple(one.names): one for one in sorted(opened, key=lambda one: len(one.table.first_rows))}
    ids = {names: find_id(columns, id_column) for names, columns in longest.items()}
    chosen = features or list(
        dict.fromkeys(name for one in opened for name in default_features(one, ids[tuple(one.names)]))
    )
    if len(chosen) > MOST_FEATURES:
        raise InputError(
            f"{tables[0].file} has {len(chosen):,} features, and the limit is {MOST_FEATURES:,}. See --features."
        )
    files: list[ProfileFile] = []
    for columns in opened:
        positions = list(dict.fromkeys(columns.find(name, "--features") for name in chosen))
        conditions = [(columns.find(condition.column, "--where"), condition) for condition in where]
        file = ProfileFile(columns, ids[tuple(columns.names)], positions, conditions)
        _check(file, files[0] if files else file)
        files.append(replace(file, columns=columns.settled(file.kinds)))
    return files


def _check(profiles: ProfileFile, first: ProfileFile) -> None:
    columns, table = profiles.columns, profiles.columns.table
    if not profiles.features and (table.numeric or len(table.first_rows) > columns.header):
        raise InputError(
            f"{table.file} has no numeric column besides its id, {columns.names[profiles.id]!r}. Its first row is: "
            f"{listed(table.first_rows[0])}. A row needs an id and at least one number; see --id and --features."
        )
    if len(profiles.features) != len(first.features):
        raise InputError(
            f"{table.file} and {first.columns.table.file} have different features. Choose with --features."
        )


def _refuse_total(ids: pa.Array) -> None:
    """A spreadsheet's last row would become a user, and turn the other ids into text."""
    last = ids[-1].as_py() if len(ids) > 1 else None
    if isinstance(last, str) and _TOTAL.fullmatch(last) and to_numpy(pc.utf8_is_decimal(ids[:-1])).all():
        raise BadValueError(len(ids) - 1, f"{last!r} looks like a row of totals. Remove it, or give --id-type string.")
