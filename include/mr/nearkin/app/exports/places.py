"""Keeps an export from overwriting a result or its input."""

from collections.abc import Iterator
from datetime import date
from pathlib import PurePosixPath

from nearkin.app.pipelines import PIPELINES
from nearkin.errors import InputError
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.days import fill_day
from nearkin.storage import Location, is_url
from nearkin.storage.buckets.location import BucketLocation
from nearkin.storage.local import LocalLocation


def check_nothing_is_lost(result: Result, target: Location) -> None:
    """Refuses a target that is no plain file, or lies in an output or among the result's inputs."""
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
