"""Files of user, item and weight in; blocks of parsed rows out."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.columns.roles import INTERESTS
from nearkin.formats.conditions import parse_conditions
from nearkin.friends.settings import INTEREST_ROLES, FriendSettings
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.reading import Reading, read_rows, row_records
from nearkin.ingest.events.settings import parse_roles


def reading(settings: FriendSettings) -> Reading:
    """How the settings say to read the interests."""
    chosen = parse_roles(settings.interest_columns, *INTEREST_ROLES)
    where = parse_conditions(settings.interest_where)
    return Reading(
        "interests", Choices(INTERESTS, chosen, settings.header, where, "--interest-where"), settings.max_bad_rows
    )


def run(context: Context[FriendSettings]) -> Facts:
    facts = read_rows(context, reading(context.settings))
    if context.settings.has_interests and not context.counter("ROWS_USED"):
        context.tell("--interests has no rows to use.")
    return facts


def records(inspection: Inspection) -> Iterator[Record]:
    return row_records(Parsed.of(inspection.works["read_interests"]), inspection)
