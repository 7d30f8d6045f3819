"""Files or a table of ratings or events in; blocks of parsed rows out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.errors import BeforeInputError, InputError
from nearkin.formats.columns.ratings import Choices, RatingsFile
from nearkin.formats.conditions import parse_conditions
from nearkin.formats.sources.detect import open_table
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.reading import Reading, read_rows, row_records
from nearkin.ingest.events.settings import EventSettings, parse_columns, parse_events, parse_goal, parse_value

_CAUSES = {
    "ROWS_WITHOUT_ITEMS": "the column of items",
    "ROWS_FILTERED_OUT": "--where",
    "ROWS_OF_OTHER_EVENTS": "--events",
    "ROWS_OF_GUESTS": "the column of users",
    "ROWS_OF_DROPPED_USERS": "--drop-users",
    "ROWS_AFTER_DAY": "--day",
    "ROWS_BEFORE_WINDOW": "--window-days",
}


def _reading(settings: EventSettings) -> Reading:
    where, weights = parse_conditions(settings.where), parse_events(settings.events)
    columns, value = parse_columns(settings.columns), parse_value(settings.value)
    choices = Choices(columns=columns, header=settings.header, where=where, weights=weights, value=value)
    return Reading("input", choices, settings.max_bad_rows)


def open_files(
    files: Sequence[InputFile], settings: EventSettings, like: Sequence[InputFile] = ()
) -> list[RatingsFile]:
    """Those that start as the largest of ``like`` does are read as it is."""
    largest = sorted(like, key=lambda file: -file.size)[:1]
    return _reading(settings).open(files, list(filter(None, map(open_table, largest))))


def has_times(settings: EventSettings, files: Mapping[str, Sequence[InputFile]]) -> bool:
    return _reading(settings).has_times(settings, files["input"])


def run(context: Context[EventSettings]) -> Facts:
    settings = context.settings
    facts = read_rows(context, _reading(settings))
    if not context.counter("ROWS_READ"):
        name, until = settings.table or ", ".join(settings.input), f" up to {settings.day}" if settings.day else ""
        raise InputError(f"The input {name} is empty: it has no rows of ratings{until}.")
    if context.counter("ROWS_AFTER_DAY") == context.counter("ROWS_READ"):
        raise BeforeInputError(f"Every row of the input is later than {settings.day}. Check --day.")
    if not context.counter("ROWS_USED"):
        causes = " and ".join(cause for counter, cause in _CAUSES.items() if context.counter(counter))
        raise InputError(f"None of the input's {context.counter('ROWS_READ'):,} rows is left to use. Check {causes}.")
    return facts | _settle_events(context, facts["event_names"])


def _settle_events(context: Context[EventSettings], names: list[str]) -> Facts:
    given = parse_events(context.settings.events)
    events = EventKinds.settle(names, given, parse_goal(context.settings.goal))
    weighs_late = given is None and any(weight != 1 for weight in events.weights)
    if events.is_evidence.any():
        weighed = ",".join(f"{name}={weight:g}" for name, weight in zip(events.names, events.weights, strict=True))
        context.tell(
            f"The lists predict {' and '.join(events.goals)}, and take the other events as evidence."
            + f" They weigh as with --events {weighed}." * weighs_late
        )
    report = {"report": {"events": asdict(events)}} if names else {}
    return {"events": asdict(events), "weighs_late": weighs_late, **report}


def records(inspection: Inspection) -> Iterator[Record]:
    return row_records(Parsed.of(inspection.works["read_ratings"]), inspection)
