"""What is published now and where its tables lie, also while a swap is under way or after one was cut off.

In a bucket the index says. In a folder, a swap counts from the moment that its journal exists. It moves a table only
from the kept ones to the arriving ones, from there to its published place, and from there to the kept ones. So a reader
looks in that order.
"""

from nearkin.errors import InputError
from nearkin.results.index import UNDATED, Index
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.storage import Location


def current_manifest(output: Output, day: str | None = None) -> Manifest:
    """Of that day, or else the newest."""
    manifest, days = _by_journal(output, day) if (index := output.index()) is None else _by_index(output, index, day)
    if manifest:
        return manifest
    if days:
        raise InputError(f"{output} has no result for {day}. Its days run from {days[0]} to {days[-1]}.")
    raise InputError(f"{output} has no result{f' for {day}' if day else ' yet'}.")


def _by_journal(output: Output, day: str | None) -> tuple[Manifest | None, list[str]]:
    while True:
        coming, days = Manifest.read(output.journal), output.days()
        if coming and coming.day:
            days = sorted({*days, coming.day} if coming.tables else {*days} - {coming.day})
        wanted = day or max(days, default=None)
        manifest = coming if coming and coming.day == wanted else Manifest.read(output.manifest(wanted))
        if manifest and manifest.tables:
            return manifest, days
        # Otherwise the day was withdrawn since it was listed.
        if wanted not in days:
            return None, days


def _by_index(output: Output, index: Index, day: str | None) -> tuple[Manifest | None, list[str]]:
    while stored := index.published.get(day or max(index.days, default=UNDATED)):
        if manifest := Manifest.read(output.folder / stored.manifest):
            return manifest, index.days
        before, index = index, output.index() or index
        if index == before:
            raise InputError(f"{output.folder / stored.manifest} is missing. Restore it, or run the job again.")
    return None, index.days


def table_folder(output: Output, key: str, day: str | None) -> Location | None:
    """None if the table is neither published, nor about to be, nor kept."""
    if index := output.index():
        return output.folder / path if (path := index.tables.get(key)) else None
    # Twice, since it may have left its published place between the first two looks.
    for _ in range(2):
        for folder in (output.kept_tables / key, output.arriving / key):
            if folder.exists():
                return folder
        for file in (output.journal, output.manifest(day)):
            manifest = Manifest.read(file)
            if manifest and key in manifest.keys.values():
                return output.table(key.rpartition(".")[2], day)
    return None
