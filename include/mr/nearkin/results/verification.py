"""Checks work's files against their checksums, and remembers the check so that a run reads no file twice for it.

A check is remembered by a *stamp*, which changes with any write to the files and with a restart of the machine: work
isn't synced, so a power cut may leave a file of the right size and time without its bytes.
"""

import json
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from uuid import uuid4

from nearkin.contract.checksums import checksum, file_checksum
from nearkin.contract.work import Work
from nearkin.storage import Entry, Location
from nearkin.storage.local import LocalLocation

_VERIFIED = "_verified.json"
# Longer than a night's run and shorter than a day, so that a disk that rots in silence is caught the next night.
_TRUSTED_SECONDS = 12 * 3600


def is_whole(work: Work, table: str | None = None, folder: Location | None = None, *, remember: bool = False) -> bool:
    """Whether the work's own files, or those of a table that now lies in ``folder``, are as they were written."""
    files = _files(work, table, folder)
    if not files:
        return True
    stamp = _stamp(work, files)
    if stamp is None:
        return False
    if stamp in _recent(work, work.manifest.stamps) or stamp in _stamps(work):
        return True
    try:
        whole = all(file_checksum(file) == work.manifest.checksums.get(name) for name, file in files.items())
    except FileNotFoundError:
        return False
    if whole and remember:
        _remember(work, stamp)
    return whole


def mark_whole(work: Work) -> Work:
    """For a draft that was just written."""
    stamps = (_stamp(work, _files(work, table)) for table in (None, *work.manifest.tables))
    return replace(work, manifest=replace(work.manifest, stamps=dict.fromkeys(filter(None, stamps), time.time())))


def _files(work: Work, table: str | None, folder: Location | None = None) -> dict[str, Location]:
    manifest = work.manifest
    if table is None:
        return {name: work.file(name) for name in manifest.parts if name.partition("/")[0] not in manifest.tables}
    return {f"{table}/{part}": (folder or work.file(table)) / part for part in manifest.table_parts(table)}


def _stamp(work: Work, files: dict[str, Location]) -> str | None:
    """None if a file is missing or has another size."""
    listings: dict[Location, dict[str, Entry]] = {}
    versions = []
    for name, file in files.items():
        if file.parent not in listings:
            listings[file.parent] = {entry.name: entry for entry in file.parent.entries()}
        entry = listings[file.parent].get(file.name)
        if entry is None or entry.size != work.manifest.parts[name]:
            return None
        versions.append((name, entry.version, work.manifest.checksums.get(name)))
    return checksum(json.dumps([_boot() if _is_local(work) else None, versions]).encode())


def _is_local(work: Work) -> bool:
    """HDFS and object stores check the bytes that they serve, so there only a write can change what a file reads as."""
    return isinstance(work.folder, LocalLocation)


@cache
def _boot() -> str:
    """Where the system doesn't name its boot, each process checks for itself."""
    file = Path("/proc/sys/kernel/random/boot_id")
    return file.read_text() if file.exists() else uuid4().hex


def _stamps(work: Work) -> dict[str, float]:
    try:
        return _recent(work, json.loads(work.file(_VERIFIED).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}


def _recent(work: Work, stamps: dict[str, float]) -> dict[str, float]:
    """When each check that still counts was made."""
    oldest = time.time() - _TRUSTED_SECONDS if _is_local(work) else 0
    return {stamp: made for stamp, made in stamps.items() if made > oldest}


def _remember(work: Work, stamp: str) -> None:
    # A check that isn't remembered is only made again.
    with suppress(OSError):
        work.file(_VERIFIED).write_bytes(json.dumps(_stamps(work) | {stamp: time.time()}).encode())
