"""Exports to a file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO

from nearkin.app.exports.exported import Exported
from nearkin.app.pipelines import PIPELINES
from nearkin.app.printing import result_lines
from nearkin.errors import InputError
from nearkin.formats.sources import java_system
from nearkin.results.export_log import log_export
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.results.selection import Selection
from nearkin.runs.days import fill_day
from nearkin.storage import Location, is_url
from nearkin.storage.buckets.location import BucketLocation
from nearkin.storage.local import LocalLocation

_TEXT_FORMS = {"csv": "csv", "jsonl": "json", "json": "json", "mahout": "text", "text": "text"}
_JAVA_FORMS = {
    "preparevectors": ("vectors", java_system.write_vectors),
    "caldistance": ("distances", java_system.write_distances),
}
_ENDINGS = {"csv": "csv", "jsonl": "jsonl", "json": "jsonl", "ndjson": "jsonl", "txt": "mahout"}
_CHOICES = "csv, jsonl, mahout, preparevectors or caldistance"
_PACKAGE = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,99}")
_LINES_AT_ONCE = 16_384


def export_file(exported: Exported, target: Location, form: str | None, java_package: str) -> str:
    result, table = exported.result, exported.table
    form = form or _form_by_name(target, table)
    _check_nothing_is_lost(result, target)
    if form in _JAVA_FORMS:
        name, write = _JAVA_FORMS[form]
        if name not in result.manifest.tables or table not in (None, name):
            raise InputError(f"The format {form} holds the table {name} of nearkin distances, and no other.")
        if not _PACKAGE.fullmatch(java_package):
            raise InputError("--java-package must be a Java package's name, such as com.fz.filter.keytype.")
        with _writing(replace(exported, table=name), target) as sink:
            write(sink, result.batches(name), java_package)
    elif form in _TEXT_FORMS:
        name = exported.name
        lines = result_lines(result, Selection(name, whole=True), _TEXT_FORMS[form])
        with _writing(exported, target) as sink:
            while some := list(islice(lines, _LINES_AT_ONCE)):
                sink.write(("\n".join(some) + "\n").encode())
    else:
        raise InputError(f"There is no format {form!r}. Give {_CHOICES}.")
    log_export(result.output, str(target))
    return f"Exported {name} to {target} as {form}."


@contextmanager
def _writing(exported: Exported, target: Location) -> Iterator[BinaryIO]:
    with target.writing(durable=True) as sink:
        yield sink
        # If the table has no rows, a bare header was written, and a file of any other size holds something else.
        if (old := target.stat()) and old.size not in (0, sink.tell()):
            exported.check_may_replace_rows(str(target))


def _form_by_name(target: Location, table: str | None) -> str:
    stem, _, ending = target.name.lower().rpartition(".")
    if ending in _JAVA_FORMS or (ending == "seq" and stem in _JAVA_FORMS):
        return ending if ending in _JAVA_FORMS else stem
    if ending == "seq":
        return "preparevectors" if table == "vectors" else "caldistance"
    if not stem or ending not in _ENDINGS:
        raise InputError(f"The name of {target} doesn't tell its format. Give --format {_CHOICES}.")
    return _ENDINGS[ending]


def _check_nothing_is_lost(result: Result, target: Location) -> None:
    entry = target.stat()
    if entry and (entry.is_folder or (isinstance(target, LocalLocation) and not target.path.is_file())):
        raise InputError(f"{target} is a folder or a device. Name a file with --to, or print with nearkin show.")
    # A link counts both where it lies and where it leads.
    for place in {target.resolved(), target.parent.resolved() / target.name}:
        for folder in _ancestors(place):
            if _is_output(folder):
                raise InputError(f"{target} is inside {folder}, which holds Nearkin's results. Export somewhere else.")
    for source in _inputs(result):
        if f"{target.resolved()}/".startswith(f"{source}/"):
            raise InputError(f"{target} is, or is inside, this result's input {source}. Export somewhere else.")


def _is_output(folder: Location) -> bool:
    try:
        return Output(folder).kind() is not None
    except PermissionError:
        # Rights in a bucket often start below its top.
        if isinstance(folder, BucketLocation):
            return False
        raise


def _ancestors(place: Location) -> Iterator[Location]:
    while place != place.parent:
        place = place.parent
        yield place


def _inputs(result: Result) -> set[str]:
    """The files that the run read, and the folders that it was given, wherever it was started from."""
    manifest, found = result.manifest, set[str]()
    day = date.fromisoformat(manifest.day) if manifest.day else None
    for name in PIPELINES[manifest.kind].settings.sources():
        given = manifest.settings.get(name) or []
        endings = [f"/{PurePosixPath(fill_day(path, day))}" for path in ([given] if isinstance(given, str) else given)]
        for file in manifest.inputs.get(name, []):
            found.add(file["path"])
            found.update(_given_folders(file["path"], endings))
    return {path if is_url(path) else str(LocalLocation.of(path).resolved()) for path in found}


def _given_folders(file: str, endings: list[str]) -> Iterator[str]:
    folder = file
    while folder := folder.rpartition("/")[0]:
        if any(f"/{PurePosixPath(folder)}".endswith(ending.replace("/~/", "/", 1)) for ending in endings):
            yield folder
            return
