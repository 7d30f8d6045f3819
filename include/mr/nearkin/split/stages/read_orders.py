"""Files or a table of orders in; blocks of parsed rows out. With no orders there are no blocks."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.ingest.events.events import read_events, reading_of
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.reading import read_rows, row_records
from nearkin.split.settings import SplitSettings


def run(context: Context[SplitSettings]) -> Facts:
    if context.settings.has_orders:
        return read_events(context, "orders")
    return read_rows(context, reading_of(context.settings, "orders"))


def records(inspection: Inspection) -> Iterator[Record]:
    return row_records(Parsed.of(inspection.works["read_orders"]), inspection)
