"""Recognises Delta, Iceberg and Hudi tables, whose folders also hold rows that were deleted or never committed.

A table is listed as one ``InputFile``: its folder, with the snapshot as the version. So a run reads one snapshot.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.storage import Entry, Location

DELTA, ICEBERG = "Delta", "Iceberg"
_DELTA_LOG, _ICEBERG_LOG, _HUDI_LOG = _LOGS = "_delta_log", "metadata", ".hoodie"
_DELTA_COMMIT = re.compile(r"(\d{20})\.(json|checkpoint.*)")
_ICEBERG_COMMIT = re.compile(r"v?(\d+)(-[\w-]+)?(\.gz)?\.metadata\.json")


def snapshot_of(file: InputFile) -> tuple[str, str] | None:
    """If it is a table: the kind, and the snapshot's name."""
    kind, *rest = file.version.split(" ")
    return (kind, rest[0]) if kind in (DELTA, ICEBERG) else None


def table_in(folder: Location, entries: Sequence[Entry], day: str | None = None) -> InputFile | None:
    """The newest snapshot, if the folder with these entries is a table's."""
    kind = _kind(folder, [entry.name for entry in entries if entry.is_folder])
    if kind is None:
        return None
    if kind == ICEBERG:
        return table_of_metadata(folder / _ICEBERG_LOG / _iceberg_commit(folder), day)
    commits = [entry for entry in (folder / _DELTA_LOG).entries() if _DELTA_COMMIT.fullmatch(entry.name)]
    if not commits:
        raise InputError(f"{folder} is a Delta table with no commit yet. Wait for its writer.")
    last = max(commits, key=lambda entry: entry.name)
    return InputFile(folder, 0, f"{DELTA} {int(last.name[:20])} {last.version}", day)


def table_of_metadata(file: Location, day: str | None = None) -> InputFile | None:
    """The snapshot that this file describes, if it is an Iceberg table's metadata."""
    if not (file.parent.name == _ICEBERG_LOG and _ICEBERG_COMMIT.fullmatch(file.name)):
        return None
    if (entry := file.stat()) is None:
        raise InputError(f"{file} doesn't exist, though its Iceberg table names it.")
    return InputFile(file.parent.parent, 0, f"{ICEBERG} {file.name} {entry.version}", day)


def refuse_parts_of_tables(given: Sequence[Location]) -> None:
    """For the paths of an input that hold Parquet, such as a partition, or the files that a shell's ``*`` names."""
    seen = set[Location]()
    for folder in (place.resolved().parent for place in given):
        while folder not in seen:
            seen.add(folder)
            # A login may reach only the input's own folder.
            with suppress(PermissionError):
                if kind := _kind(folder, [name for name in _LOGS if (folder / name).is_folder()]):
                    raise InputError(
                        f"The input lies inside the {kind} table {folder}, whose files also hold deleted rows. Give "
                        "the table's own folder, and choose rows with --day or --where."
                    )
            folder = folder.parent


def _kind(folder: Location, subfolders: Collection[str]) -> str | None:
    if _HUDI_LOG in subfolders:
        raise InputError(
            f"{folder} is a Hudi table, whose files also hold deleted rows. Save a snapshot of it as Parquet, or as a "
            "Delta or Iceberg table."
        )
    if _DELTA_LOG in subfolders:
        return DELTA
    names = (entry.name for entry in (folder / _ICEBERG_LOG).entries()) if _ICEBERG_LOG in subfolders else ()
    return ICEBERG if any(map(_ICEBERG_COMMIT.fullmatch, names)) else None


def _iceberg_commit(folder: Location) -> str:
    """The name of the newest metadata. A catalog isn't asked, so the numbers must leave no doubt."""
    names = [entry.name for entry in (folder / _ICEBERG_LOG).entries()]
    numbers = {name: int(match[1]) for name in names if (match := _ICEBERG_COMMIT.fullmatch(name))}
    newest, firsts = ([name for name in numbers if numbers[name] == one] for one in (max(numbers.values()), 0))
    if len(newest) > 1 or len(firsts) > 1:
        raise InputError(
            f"The Iceberg table {folder} has metadata of a failed commit or of a dropped table, so its newest can't be "
            f"told. Give the file that its catalog names, as in {folder / _ICEBERG_LOG / newest[-1]}."
        )
    return newest[0]
