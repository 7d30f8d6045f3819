"""Profiles in; each user's id and scaled vector out, in id order, as work and as the table ``vectors``.

Map: parse, filter. Reduce, in one task: sort by id, merge repeated rows, scale, and find identical vectors.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import IdType
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows, within_limit
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.columns.profiles import ProfileFile, open_profiles
from nearkin.formats.conditions import parse_conditions
from nearkin.formats.ids import common_type, quote_id, type_named
from nearkin.formats.sources.detect import open_table
from nearkin.formats.sources.lakes import snapshot_of
from nearkin.formats.table import Span
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.ingest.bad_rows_table import report_bad_rows
from nearkin.ingest.dropping import check_dropped
from nearkin.ingest.profiles.scaling import rescale
from nearkin.ingest.profiles.settings import ProfileSettings, Scale
from nearkin.ingest.profiles.users import UNSCALED, USERS, Users
from nearkin.ingest.sources import database_table, report_uncut
from nearkin.units import counted

_WORKING_BYTES_PER_INPUT_BYTE = 4
# The reducer holds the rows, a sorted copy and a hash table of them.
_COPIES = 3
_GROUP_VALUES = 1 << 19

Portion = tuple[ProfileFile, Span]


@dataclass(frozen=True)
class PrepareVectors(Job[range]):
    portions: list[Portion]
    mappers: int
    features: list[str]
    scale: Scale
    id_type: IdType
    timezone: str
    dropped_users: Sequence[InputFile]
    max_bad_rows: int
    budget: Budget

    def splits(self) -> list[range]:
        count, mappers = len(self.portions), max(1, min(self.mappers, len(self.portions)))
        return [range(count * number // mappers, count * (number + 1) // mappers) for number in range(mappers)]

    def map(self, split: range, task: Task) -> Note:
        dropped = IdList(self.dropped_users)
        bad_rows = BadRows(self.max_bad_rows)
        marks, lookalikes = set[str](), list[tuple[str, str]]()
        # So that the reducer runs, and writes its empty table, even if there is no row.
        task.emit(0, Block(portion=np.empty(0, np.int64)))
        for number in split:
            table, span = self.portions[number]
            for kept in table.read(span, self.id_type, self.timezone, dropped, bad_rows):
                task.emit(
                    0, Block(ids=kept.ids, vectors=kept.vectors.ravel(), rows=kept.rows, portion=np.array([number]))
                )
                task.count("ROWS_READ", len(kept.ids) + kept.filtered_out + kept.dropped)
                task.count("ROWS_FILTERED_OUT", kept.filtered_out)
                task.count("ROWS_OF_DROPPED_USERS", kept.dropped)
                marks |= kept.marks
                lookalikes += dropped.lookalikes(kept.ids)
        return {"bad_rows": bad_rows.found_except(dropped.holds), "marks": sorted(marks), "lookalikes": lookalikes}

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        what = f"Holding all the profiles, of {counted(len(self.features), 'feature')} each,"
        held = self.budget.gather((block for block in blocks if "ids" in block), _COPIES, what)
        ids, vectors = self._distinct_users(held, task)
        if self.scale != "none":
            task.save(UNSCALED, Block(vectors=vectors.ravel()))
        rescale(vectors, self.scale)
        users = Users.of(ids, vectors)
        task.save(USERS, users.to_block())
        self._write_table(users, task)
        points = int(users.point_of.max()) + 1 if len(users) else 0
        task.count("USERS", len(users))
        task.count("DISTINCT_VECTORS", points)
        return {"users": len(users), "points": points, "id_type": str(ids.type), "id_bytes": ids.nbytes}

    def _distinct_users(self, blocks: list[Block], task: Task) -> tuple[pa.Array, Array]:
        if not blocks:
            return pa.nulls(0, pa.string() if self.id_type == "string" else pa.int64()), np.empty(
                (0, len(self.features) or 1)
            )
        kind = type_named(common_type(str(block.arrow("ids").type) for block in blocks))
        ids = pa.concat_arrays([block.arrow("ids").cast(kind) for block in blocks])
        vectors, rows = Block.concatenate(blocks, "vectors", "rows")
        portions = np.concatenate([block["portion"].astype(np.uint32).repeat(len(block["rows"])) for block in blocks])
        blocks.clear()
        order = to_numpy(pc.sort_indices(ids))
        ids, vectors = ids.take(to_arrow(order)), vectors.reshape(len(ids), len(self.features))[order]
        repeats = 1 + np.flatnonzero(to_numpy(pc.equal(ids[1:], ids[:-1])))
        for repeat in repeats[(vectors[repeats] != vectors[repeats - 1]).any(axis=1)][:1]:
            first, second = (self._place(portions[row], rows[row]) for row in order[repeat - 1 : repeat + 1])
            also = "" if first == second else f" than at {first}"
            raise InputError(
                f"{second}: the id {quote_id(ids[repeat].as_py())} is repeated with other features{also}. "
                "Remove one of the rows, or name another column with --id."
            )
        task.count("REPEATED_ROWS", len(repeats))
        kept = np.delete(np.arange(len(ids)), repeats)
        return (ids.take(to_arrow(kept)), vectors[kept]) if len(repeats) else (ids, vectors)

    def _place(self, portion: int, row: int) -> str:
        table, span = self.portions[portion]
        return table.place(span, int(row))

    def _write_table(self, users: Users, task: Task) -> None:
        schema = table_schema(**{"id": users.ids.type, **dict.fromkeys(self.features, pa.float64())})
        step = max(1, _GROUP_VALUES // users.vectors.shape[1])
        with task.create_part("vectors") as part, TableWriter(part, schema, keys=["id"]) as table:
            for first in range(0, len(users), step):
                table.write(users.ids[first : first + step], *map(to_arrow, users.vectors[first : first + step].T))


def run(context: Context[ProfileSettings]) -> Facts:
    settings = context.settings
    for counter in ("ROWS_READ", "ROWS_OF_DROPPED_USERS", "ROWS_FILTERED_OUT", "REPEATED_ROWS", "USERS"):
        context.count(counter, 0)
    if not settings.has_profiles:
        return {"users": 0, "points": 0, "features": []}
    files = context.files(settings.profiles_setting)
    database = database_table(settings, settings.profiles_setting)
    opened = [database] if database else [table for file in files if (table := open_table(file, profiles=True))]
    tables = open_profiles(
        opened, settings.header, settings.id, settings.feature_names, parse_conditions(settings.where)
    )
    for description in dict.fromkeys(table.describe() for table in tables):
        context.tell(f"Read the profiles' columns as {description}.")
    size = sum(file.size for file in files)
    mappers = context.budget.partitions_for(size * _WORKING_BYTES_PER_INPUT_BYTE)
    portions = [(table, span) for table in tables for span in table.columns.table.spans(size // mappers + 1)]
    features = _feature_names(tables[0]) if tables else []
    job = PrepareVectors(
        portions,
        mappers,
        features,
        settings.scale,
        settings.id_type,
        settings.timezone,
        context.files("drop_users"),
        settings.max_bad_rows,
        context.budget,
    )
    done = context.run(job, on_driver=bool(settings.table) or not portions or any(map(snapshot_of, files)))
    bad_rows = within_limit([note["bad_rows"] for note in done.mapped], settings.max_bad_rows)
    report_bad_rows(context, settings.profiles_setting, bad_rows)
    marks, lookalikes = ([one for note in done.mapped for one in note[name]] for name in ("marks", "lookalikes"))
    check_dropped(context, settings.profiles_setting, set(marks), lookalikes)
    if not context.counter("ROWS_READ"):
        name = settings.table or ", ".join(settings.paths(settings.profiles_setting))
        raise InputError(f"The input {name} is empty: it has no rows of profiles.")
    if settings.profiles_setting == "input" and settings.day and not any(file.day for file in files):
        report_uncut(context, "input", has_window=True)
    facts: Facts = done.reduced[0]
    if facts["users"] < context.counter("ROWS_READ"):
        context.tell(
            f"Kept {counted(facts['users'], 'user')} of {context.counter('ROWS_READ'):,} rows: "
            f"{context.counter('ROWS_FILTERED_OUT'):,} failed --where, {context.counter('REPEATED_ROWS'):,} were "
            f"repeats, and {context.counter('ROWS_OF_DROPPED_USERS'):,} were in --drop-users."
        )
    return facts | {"features": features, "report": {"features": features}}


def _feature_names(table: ProfileFile) -> list[str]:
    """As columns of ``vectors``, whose names must differ even to tools that ignore case."""
    taken, names = {"id": "id"}, table.columns.names
    for position in table.features:
        name = names[position] if table.columns.header and names[position] else f"column{position + 1}"
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())[1:]


def records(inspection: Inspection) -> Iterator[Record]:
    for file in inspection.works["preparevectors"].files(USERS):
        users = Users.from_bytes(file.view())
        for user, vector in zip(users.ids.to_pylist(), users.vectors, strict=True):
            if inspection.concerns(user):
                yield Record(user, vector.tolist())
