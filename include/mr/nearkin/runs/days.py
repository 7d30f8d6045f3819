"""Finds a run's input files, and the days among them."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from nearkin.contract.inputs import InputFile
from nearkin.contract.settings import JobSettings, Source
from nearkin.errors import BeforeInputError, InputError, NearkinError
from nearkin.formats.sources.lakes import refuse_parts_of_tables, table_in, table_of_metadata
from nearkin.results.current import current_manifest
from nearkin.results.output import SUCCESS, Output
from nearkin.runs.pipes import as_file, is_pipe
from nearkin.runs.retention import today
from nearkin.storage import Locate, Location

DAY_PLACEHOLDER = "{day}"
# A copy of a whole folder may write its mark a little before its files.
_COPYING_SECONDS = 60
_MOST_NAMED_DAYS = 10
# Hadoop's shell, Flume, browsers and others give a file such a name until it is whole.
_BEING_COPIED = "._COPYING_"
_UNFINISHED = (_BEING_COPIED, ".tmp", ".inprogress", ".partial", ".filepart", ".crdownload")
_FIELDS = {"%Y": r"(?P<year>\d{4})", "%m": r"(?P<month>\d\d?)", "%d": r"(?P<day>\d\d?)"}


@dataclass
class Listing:
    """The files of one path setting, with what their listing found amiss."""

    files: list[InputFile] = field(default_factory=list)
    absent_days: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    follows_day: bool = False
    """Whether the day chose the files."""


def fill_day(path: str, day: date | None) -> str:
    """The path with the run's day in place of ``{day}``."""
    if DAY_PLACEHOLDER not in path:
        return path
    if day is None:
        raise InputError(f"{path} holds {DAY_PLACEHOLDER}, but the run has no day. Give --day.")
    return path.replace(DAY_PLACEHOLDER, day.isoformat())


def list_source(settings: JobSettings, name: str, locate: Locate) -> Listing:
    """The files of one path setting, by day and then by name. A file named twice is read once."""
    source = settings.sources()[name]
    if source.results:
        return Listing([_manifest_of(locate(path), settings.day) for path in settings.paths(name)], follows_day=True)
    listing, of_parquet = Listing(), []
    for path in settings.paths(name):
        location = locate(fill_day(path, settings.day))
        if not location.exists():
            raise InputError(f"{location} doesn't exist.")
        listed = len(listing.files)
        days, strays = _day_folders(location, settings.day_pattern) if source.days else ({}, [])
        listing.follows_day |= bool(days) or DAY_PLACEHOLDER in path
        if days:
            listing.warnings += [f"Left out {stray}: it isn't named like {settings.day_pattern}." for stray in strays]
            _list_days(listing, location, days, source, settings)
        else:
            _list_files(listing, as_file(location, in_process=settings.in_process))
        if any(file.location.name.endswith(".parquet") for file in listing.files[listed:]):
            of_parquet.append(location)
    refuse_parts_of_tables(of_parquet)
    distinct = {str(file.location.resolved()): replace(file, notation=settings.notation) for file in listing.files}
    listing.files = sorted(distinct.values(), key=lambda file: (file.day or "", str(file.location)))
    return listing


def awaited(settings: JobSettings, locate: Locate) -> list[Location]:
    """The paths that must still appear before the run can start.

    A run with no day waits for nothing. Nor does one for a day after today, which its plan will refuse.
    """
    if settings.day is None or settings.day > today(settings.timezone):
        return []
    missing = []
    for name, source in settings.sources().items():
        for path in settings.paths(name):
            location = locate(fill_day(path, settings.day))
            if source.results:
                output = Output(location)
                location = output.manifest(_day_to_read(output, settings.day))
            elif source.days and DAY_PLACEHOLDER not in path:
                location = _sign_of_day(location, settings.day, settings)
            elif DAY_PLACEHOLDER not in path:
                continue
            elif settings.ready == "success" and (entry := location.stat()) and entry.is_folder:
                location = location if table_in(location, location.entries()) else location / SUCCESS
            if not location.exists():
                _refuse_before_first(path, settings.day, _days_named_by(path, locate))
                missing.append(location)
    return missing


def _day_to_read(output: Output, day: date | None) -> str | None:
    """Which of another output's results a run reads. One that has no day serves every day."""
    return day.isoformat() if day and not output.manifest(None).exists() else None


def _manifest_of(folder: Location, day: date | None) -> InputFile:
    """Of another output's result for the day, or with no day its newest."""
    output = Output(folder)
    output.require_own()
    file = output.manifest(current_manifest(output, _day_to_read(output, day)).day)
    if (entry := file.stat()) is None:
        raise NearkinError(f"{output} is being published. Try again.")
    return InputFile(file, entry.size, entry.version)


def _days_named_by(path: str, locate: Locate) -> list[date]:
    """The days that have a file or folder where the path has its placeholder."""
    before, has_day, after = path.partition(DAY_PLACEHOLDER)
    folder, _, start = before.rpartition("/")
    if not (has_day and folder):
        return []
    name = re.compile(re.escape(start) + r"(\d{4}-\d\d-\d\d)" + re.escape(after.partition("/")[0]))
    days = []
    for match in filter(None, (name.fullmatch(entry.name) for entry in locate(folder).entries())):
        with suppress(ValueError):
            days.append(date.fromisoformat(match[1]))
    return days


def _refuse_before_first(source: str, day: date, days: Collection[date]) -> None:
    if days and day < min(days):
        raise BeforeInputError(f"{source} has no input for {day}. Its days run from {min(days)} to {max(days)}.")


def _sign_of_day(location: Location, day: date, settings: JobSettings) -> Location:
    """The path whose existence shows that this day's input is complete."""
    days, strays = _day_folders(location, settings.day_pattern)
    _refuse_before_first(str(location), day, days)
    entry = location.stat()
    if not days and (strays or (entry and not entry.is_folder)):
        return location
    folder = days.get(day) or location / day.strftime(settings.day_pattern)
    if settings.ready == "exists" or (day in days and _is_complete(folder, location)):
        return folder
    return folder / SUCCESS


def _is_complete(folder: Location, root: Location) -> bool:
    """Whether a day's folder has a ``_SUCCESS``, or was written before the one that Spark puts in the root."""
    if (folder / SUCCESS).exists():
        return True
    if (mark := (root / SUCCESS).stat()) is None:
        return False
    entries = folder.entries()
    is_being_written = any(entry.name.endswith(("_temporary", _BEING_COPIED)) for entry in entries) or not entries
    return not is_being_written and all(entry.modified <= mark.modified + _COPYING_SECONDS for entry in entries)


def _list_days(
    listing: Listing, location: Location, days: dict[date, Location], source: Source, settings: JobSettings
) -> None:
    """Adds the files of the days up to the run's to the listing, and notes the days that its window lacks."""
    last = settings.day or max(days)
    if last not in days:
        raise InputError(f"{location / last.strftime(settings.day_pattern)} doesn't exist: {last} has no input yet.")
    if source.days == "snapshot":
        days, first = {last: days[last]}, last
    else:
        first = settings.first_day or min(days)
    for day, folder in sorted(days.items()):
        if day > last:
            break
        if day >= first and settings.ready == "success" and not _is_complete(folder, location):
            raise InputError(
                f"{folder} is incomplete: it has no {SUCCESS}. Wait for its writer, or give --ready exists if "
                "your days never get that file."
            )
        _list_files(listing, folder, day.isoformat())
    window = (first + timedelta(step) for step in range((last - first).days))
    if absent := [day.isoformat() for day in window if day not in days]:
        listing.absent_days += absent
        named = (
            ", ".join(absent) if len(absent) <= _MOST_NAMED_DAYS else f"the first is {absent[0]}, the last {absent[-1]}"
        )
        listing.warnings.append(
            f"{location} lacks {len(absent):,} of the {(last - first).days + 1:,} days up to {last}: {named}."
        )


def _day_folders(location: Location, pattern: str) -> tuple[dict[date, Location], list[Location]]:
    """The folders that the pattern names, and whatever lies beside them."""
    days: dict[date, Location] = {}
    strays: list[Location] = []

    def walk(folder: Location, levels: list[str], found: dict[str, int]) -> None:
        if not levels:
            try:
                day = date(**found)
            except ValueError:
                strays.append(folder)
                return
            if days.setdefault(day, folder) != folder:
                raise InputError(f"{days[day]} and {folder} both name {day}. Merge them, or remove one.")
            return
        name = re.compile("".join(_FIELDS.get(part, re.escape(part)) for part in re.split("(%.)", levels[0])))
        for entry in folder.entries():
            if entry.is_folder and (match := name.fullmatch(entry.name)):
                walk(folder / entry.name, levels[1:], found | {key: int(n) for key, n in match.groupdict().items()})
            elif not entry.is_hidden:
                strays.append(folder / entry.name)

    if (top := location.stat()) and top.is_folder:
        if table_in(location, location.entries()):
            return {}, [location]
        walk(location, pattern.split("/"), {})
    return days, strays


def _list_files(listing: Listing, location: Location, day: str | None = None) -> None:
    """A file, a table, or all that lies below a folder."""
    top = location.stat()
    if top and not top.is_folder:
        if location.name.endswith(_BEING_COPIED):
            listing.warnings.append(f"Left out {location}: by its name, it is still being written.")
        else:
            listing.files.append(table_of_metadata(location) or InputFile(location, top.size, top.version, day))
        return
    if table := table_in(location, entries := location.entries(), day):
        listing.files.append(table)
        return
    # Excel keeps a file named ~$NAME beside a workbook that is open.
    for entry in (entry for entry in entries if not (entry.is_hidden or entry.name.startswith("~$"))):
        if not entry.size and is_pipe(location / entry.name):
            raise InputError(f"{location / entry.name} is a pipe. Name it by itself, or remove it from its folder.")
        if entry.name.endswith(_UNFINISHED):
            listing.warnings.append(f"Left out {location / entry.name}: by its name, it is still being written.")
        elif entry.is_folder:
            _list_files(listing, location / entry.name, day)
        else:
            listing.files.append(InputFile(location / entry.name, entry.size, entry.version, day))
