"""Reads a source of ratings or events as ``RowSettings`` describe it, and settles what its events mean."""

from dataclasses import asdict

from nearkin.contract.context import Context, Facts
from nearkin.errors import BeforeInputError, InputError
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.conditions import parse_conditions
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.reading import Reading, read_rows
from nearkin.ingest.events.returns import with_whole_returns
from nearkin.ingest.events.settings import RowSettings, parse_columns, parse_events, parse_goal, parse_value
from nearkin.ingest.settings import option
from nearkin.units import counted

_CAUSES = {
    "ROWS_WITHOUT_ITEMS": "the column of items",
    "ROWS_OF_RETURNS": "--returns",
    "ROWS_FILTERED_OUT": "--where",
    "ROWS_OF_OTHER_EVENTS": "--events",
    "ROWS_OF_GUESTS": "the column of users",
    "ROWS_OF_DROPPED_USERS": "--drop-users",
    "ROWS_AFTER_DAY": "--day",
    "ROWS_BEFORE_WINDOW": "--window-days",
}


def reading_of(settings: RowSettings, source: str = "input") -> Reading:
    where, weights = parse_conditions(settings.where), parse_events(settings.events)
    columns, value = parse_columns(settings.columns), parse_value(settings.value)
    choices = Choices(
        columns=columns,
        header=settings.header,
        where=where,
        weights=weights,
        value=value,
        returns=parse_conditions([settings.returns or ""]),
        splits_lists=settings.id_type != "string",
    )
    return Reading(source, choices, settings.max_bad_rows)


def read_events(context: Context[RowSettings], source: str = "input") -> Facts:
    """The facts that ``Parsed`` takes. A source with no row to use is refused."""
    settings = context.settings
    facts = read_rows(context, reading_of(settings, source))
    if not context.counter("ROWS_READ"):
        name, until = (
            settings.table or ", ".join(settings.paths(source)),
            f" up to {settings.day}" if settings.day else "",
        )
        raise InputError(f"The input {name} is empty: it has no rows of ratings{until}.")
    if context.counter("ROWS_AFTER_DAY") == context.counter("ROWS_READ"):
        raise BeforeInputError(f"Every row of {option(source)} is later than {settings.day}. Check --day.")
    if not context.counter("ROWS_USED"):
        causes = " and ".join(cause for counter, cause in _CAUSES.items() if context.counter(counter))
        raise InputError(f"None of the input's {context.counter('ROWS_READ'):,} rows is left to use. Check {causes}.")
    facts |= _settle_events(context, facts["event_names"])
    if not settings.returns:
        return facts
    facts["has_ratings"] = True
    pieces = {key: context.find_piece(key) for key in {key for key, *_ in facts["blocks"] + facts["return_blocks"]}}
    folders = {key: piece.folder for key, piece in pieces.items() if piece}
    parsed = Parsed.in_pieces(facts | {"guest_blocks": []}, folders.__getitem__)
    facts = with_whole_returns(context, parsed, facts)
    if rows := sum(stored.rows for stored in parsed.return_blocks):
        whole = context.counter("WHOLE_RETURNS")
        context.tell(f"Found {counted(rows, 'return')}, of which {whole:,} left the user none of the item.")
    else:
        context.tell(f"No row of a user passes --returns {settings.returns}.")
    return facts


def _settle_events(context: Context[RowSettings], names: list[str]) -> Facts:
    given = parse_events(context.settings.events)
    events = EventKinds.settle(names, given, parse_goal(context.settings.goal))
    weighs_late = given is None and any(weight != 1 for weight in events.weights)
    if events.is_evidence.any():
        weighed = ",".join(f"{name}={weight:g}" for name, weight in zip(events.names, events.weights, strict=True))
        context.tell(
            f"The lists predict {' and '.join(events.goals)}, and take the other events as evidence."
            + f" They weigh as with --events {weighed}." * weighs_late
        )
    events = events.with_returns() if context.settings.returns else events
    report = {"report": {"events": asdict(events)}} if events.names else {}
    return {"events": asdict(events), "weighs_late": weighs_late, **report}
