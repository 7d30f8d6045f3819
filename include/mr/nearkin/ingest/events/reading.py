"""Users' files or a database's table in; blocks of parsed rows out, with a report of how they were read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from itertools import chain, groupby
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from nearkin.contract.contents import RECENT_DAYS
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.columns.columns import partitions_of
from nearkin.formats.columns.opening import open_ratings
from nearkin.formats.columns.ratings import Choices, RatingsFile
from nearkin.formats.ids import common_type, type_named
from nearkin.formats.sources.detect import open_table
from nearkin.formats.sources.lakes import snapshot_of
from nearkin.formats.table import InputTable
from nearkin.formats.values import start_of_day
from nearkin.ingest.dropping import check_dropped
from nearkin.ingest.events.lookalikes import find_lookalikes
from nearkin.ingest.events.parse_job import MOST_EVENTS, too_many_events
from nearkin.ingest.events.parsed import BLOCK_KINDS, Parsed, StoredBlock
from nearkin.ingest.events.pieces import Day, Days, pieces_of
from nearkin.ingest.events.recent_days import recent_days
from nearkin.ingest.events.report import report
from nearkin.ingest.settings import ReaderSettings, option
from nearkin.ingest.sources import database_table, report_uncut


@dataclass(frozen=True)
class Reading:
    """What to read: ratings, or anything else whose rows are a user and a second id."""

    source: str
    """The path setting."""
    choices: Choices
    max_bad_rows: int | None = None
    """For each day. Lists of who must not meet allow none: a lost row would do harm."""

    def open(self, files: Sequence[InputFile], guides: Sequence[InputTable] = ()) -> list[RatingsFile]:
        """In the files' order, without the empty ones. Those that start as one of the ``guides`` are read as it is."""
        partitions = {pair for file in files for pair in partitions_of(file.location).items()}
        same_in_all = [key for key, count in Counter(key for key, _ in partitions).items() if count == 1]
        tables = chain(guides, filter(None, map(open_table, sorted(files, key=lambda file: -file.size))))
        opened = {file.table.file: file for file in open_ratings(tables, self.choices, same_in_all)}
        return [opened[file.location] for file in files if file.location in opened]

    def has_times(self, settings: ReaderSettings, files: Sequence[InputFile]) -> bool:
        """Whether a day may cut undated input. A database is taken to have times, since asking needs its password."""
        largest = sorted(files, key=lambda file: -file.size)[:10]
        return bool(settings.table_of(self.source)) or any("time" in file.positions for file in self.open(largest))


def read_rows(context: Context[ReaderSettings], reading: Reading) -> Facts:
    """The facts that ``Parsed`` takes. With no rows there are no blocks."""
    settings, choices = context.settings, reading.choices
    works = pieces_of(context, _days(context, reading))
    first_day = settings.first_day.isoformat() if settings.first_day else ""
    places: dict[str, list[Any]] = {kind: [] for kind in BLOCK_KINDS}
    for day, work in works.items():
        day_start = start_of_day(date.fromisoformat(day), settings.timezone) if day else None
        for kind, found in places.items():
            key, is_early = work.manifest.fingerprint, bool(day and day < first_day)
            found += [(key, *place, early or is_early, day_start) for *place, early in work.facts[kind]]

    pieces = [work.facts for work in works.values()]
    # Days before the window only say who had what, so they may have had other columns.
    current = [work.facts for day, work in works.items() if not day or day >= first_day]
    roles = _common_roles(
        [one | {"description": text} for piece in current for text, one in piece["readings"].items()], reading
    )
    report(context, reading.source, choices, current, pieces, places["blocks"])
    if settings.day and list(works) == [None] and "time" in choices.roles.words.keys() - roles and places["blocks"]:
        report_uncut(context, reading.source, has_window=not choices.roles.between_users)

    types = {
        role: {kind for piece in pieces for one, kind in piece["types"] if one == role}
        for role in ("user", "item", "basket")
    }
    item_columns = (one["names"][one["roles"]["item"]] for piece in current for one in piece["readings"].values())
    events = {name for piece in pieces for name in piece["events"] if not choices.weights or name in choices.weights}
    if len(events) > MOST_EVENTS:
        raise too_many_events(option(reading.source).capitalize())
    facts: Facts = {
        "blocks": places["blocks"],
        "guest_blocks": places["guest_blocks"] if "basket" in roles else [],
        "return_blocks": places["return_blocks"],
        "user_type": common_type(types["user"] or ["int64"]),
        "item_type": common_type(types["item"] or ["int64"]),
        "basket_type": common_type(types["basket"] or ["int64"]) if "basket" in roles else None,
        "event_names": sorted(events) if "event" in roles else [],
        "item_column": next((name for name in item_columns if not name.isdecimal()), "item"),
        "has_times": "time" in roles,
        "has_ratings": bool(choices.weights) or ("rating" in roles and not choices.roles.between_users),
    }
    folders = {work.manifest.fingerprint: work.folder for work in works.values()}
    blocks = [StoredBlock(folders[piece] / name, *rest) for piece, name, *rest in places["blocks"]]
    kinds = type_named(facts["user_type"]), type_named(facts["item_type"])
    if pieces and choices.roles.option:
        of_users = {"users": kinds[0]} | ({"items": kinds[1]} if choices.roles.between_users else {})
        marks = {mark for piece in pieces for mark in piece["marks"]}
        check_dropped(context, reading.source, marks, find_lookalikes(context, blocks, of_users))
    if settings.day and settings.sources()[reading.source].days and (None not in works or "time" in roles):
        names = ("user", "second user" if choices.roles.between_users else "item")
        facts[RECENT_DAYS] = asdict(recent_days(context, reading.source, settings.day, blocks, kinds, names))
    return facts


def _days(context: Context[ReaderSettings], reading: Reading) -> Days:
    settings, choices = context.settings, reading.choices
    table = database_table(settings, reading.source)
    files: dict[Day, list[InputFile]] = {None: []} if table else {}
    files |= {day: list(some) for day, some in groupby(context.files(reading.source), lambda file: file.day)}

    # A thin day shows too little of what its columns hold, so the window's largest file speaks for it.
    first_day = settings.first_day.isoformat() if settings.first_day else ""
    dated = [file for file in context.files(reading.source) if file.day and file.day >= first_day]
    largest = [max(dated, key=lambda file: file.size)] if dated else []
    guides = list(filter(None, map(open_table, largest)))
    guidance = [(file.columns.names, file.describe(), file.columns.times) for file in reading.open(largest)]

    def midnight(day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(settings.timezone))

    def open_day(some: Sequence[InputFile]) -> list[RatingsFile]:
        opened = list(open_ratings([table], choices)) if table else reading.open(some, guides)
        if settings.day is None or (some and some[0].day):
            return opened
        # A return is set against the purchases from before the window too, so those need their times and repeats.
        needs_all = choices.roles.between_users or choices.returns
        start = midnight(settings.first_day) if settings.first_day and not needs_all else None
        return [file.within(start, midnight(settings.day + timedelta(1))) for file in opened]

    # A table has no fingerprint, so no run may reuse its rows.
    how = choices, guidance, reading.max_bad_rows, settings.id_type, settings.timezone, table and uuid4()
    on_driver = table is not None or any(map(snapshot_of, context.files(reading.source)))
    return Days(files, open_day, how, choices.roles.between_users, reading.max_bad_rows, on_driver)


def _common_roles(readings: list[dict[str, Any]], reading: Reading) -> set[str]:
    """Those that every file has. Files may differ only in what changes no score."""
    choices, examples = reading.choices, dict[object, tuple[dict[str, Any], object]]()
    scoring = ("user", "item", "time") if choices.roles.between_users else ("user", "item", "rating", "time")
    for one in readings:
        roles = {role: at for role, at in one["roles"].items() if role in scoring}
        for alike, found in ((None, sorted(roles)), (tuple(one["names"]), roles)):
            first, expected = examples.setdefault(alike, (one, found))
            if found != expected:
                has = (f"{other['file']} has {other['description']}" for other in (first, one))
                raise InputError(
                    f"The files of {option(reading.source)} disagree: {', but '.join(has)}. Name the columns that all "
                    f"have with {choices.roles.option or '--columns'}."
                )
    return set.intersection(*(set(one["roles"]) for one in readings)) if readings else set()


def row_records(parsed: Parsed, inspection: Inspection) -> Iterator[Record]:
    for block in (stored.read() for stored in parsed.blocks if not stored.before_window):
        users = block.arrow("users").cast(parsed.user_type).to_pylist()
        items = block.arrow("items").cast(parsed.item_type).to_pylist()
        ratings = block["ratings"].tolist() if "ratings" in block else [1.0] * len(users)
        for user, item, rating in zip(users, items, ratings, strict=True):
            if inspection.concerns(user):
                yield Record(user, {item: rating})
