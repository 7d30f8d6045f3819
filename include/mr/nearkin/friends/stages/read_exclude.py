"""The pairs that must never be suggested in; blocks of parsed rows out."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.columns.roles import PAIRS
from nearkin.friends.inputs import pair_records
from nearkin.friends.settings import FriendSettings
from nearkin.ingest.events.reading import Reading, read_rows


def run(context: Context[FriendSettings]) -> Facts:
    """Parse ``--exclude``. Its first row is kept as a pair whatever ``--header`` says, so that no block is lost."""
    return read_rows(context, Reading("exclude", Choices(PAIRS, keeps_first_row=context.settings.id_type != "int")))


def records(inspection: Inspection) -> Iterator[Record]:
    return pair_records(inspection, "read_exclude")
