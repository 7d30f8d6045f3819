"""Files or a table of ratings or events in; blocks of parsed rows out."""

from collections.abc import Iterator, Mapping, Sequence

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.formats.columns.ratings import RatingsFile
from nearkin.formats.sources.detect import open_table
from nearkin.ingest.events.events import read_events, reading_of
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.reading import row_records
from nearkin.ingest.events.settings import EventSettings


def open_files(
    files: Sequence[InputFile], settings: EventSettings, like: Sequence[InputFile] = ()
) -> list[RatingsFile]:
    """Open files of ratings. One that starts as the largest of ``like`` does is read with the same columns."""
    largest = sorted(like, key=lambda file: -file.size)[:1]
    return reading_of(settings).open(files, list(filter(None, map(open_table, largest))))


def has_times(settings: EventSettings, files: Mapping[str, Sequence[InputFile]]) -> bool:
    """Whether the input's rows have times, so that a run's day may cut them."""
    return reading_of(settings).has_times(settings, files["input"])


def run(context: Context[EventSettings]) -> Facts:
    return read_events(context)


def records(inspection: Inspection) -> Iterator[Record]:
    return row_records(Parsed.of(inspection.works["read_ratings"]), inspection)
