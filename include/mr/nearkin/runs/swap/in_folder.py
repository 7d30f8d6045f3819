"""Swaps in a folder, on this machine or on HDFS.

New tables first gather in ``_publishing``. Writing the journal there is the commit. ``recover`` then does the rest:
with a journal it completes the swap, and without one it undoes the gathering.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from uuid import uuid4

from nearkin.errors import InputError
from nearkin.results.current import table_folder
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest, TableManifest
from nearkin.results.output import Output
from nearkin.runs.interruptions import uninterrupted
from nearkin.runs.swap.swaps import Swaps
from nearkin.storage import Location

_NEXT_KEPT = "kept.json"


@dataclass(frozen=True)
class FolderSwaps(Swaps):
    output: Output

    def swap_in(self, manifest: Manifest, kept: Kept) -> None:
        output = self.output
        with uninterrupted():
            try:
                _gather_from_work(output, manifest)
                if kept != Kept.read(output):
                    (output.in_transit / _NEXT_KEPT).write_bytes(kept.to_bytes(), durable=True)
                output.journal.write_bytes(manifest.to_bytes(), durable=True)
                output.in_transit.sync()
            finally:
                self.recover()

    def keep(self, kept: Kept) -> None:
        output = self.output
        # With something in transit, recovery deletes every kept table that the list no longer needs.
        (output.in_transit / "keeping").write_bytes(b"")
        _put(output.kept_manifests, kept.to_bytes())
        # A writer of a manifest that was killed leaves its temporary file.
        for folder in (output.folder, output.manifest("any").parent, output.kept_manifests.parent):
            for entry in folder.entries():
                if entry.name.startswith((".dt=", "._manifest.", ".manifests.")) and entry.name.endswith(".tmp"):
                    (folder / entry.name).remove()

    def recover(self) -> None:
        output = self.output
        if not output.in_transit.exists():
            return
        with uninterrupted():
            if manifest := Manifest.read(output.journal):
                old = Manifest.read(output.manifest(manifest.day))
                _move_tables(output, old, manifest)
                _record(output, manifest)
            _return_unneeded_tables_to_work(output)
            output.in_transit.remove()

    def offer(self, key: str, folder: Location) -> None:
        """Does nothing: in a folder, a table's key already says where it lies."""

    @contextmanager
    def new_table(self, key: str, day: str | None) -> Iterator[Location]:
        draft = self.output.in_transit / "drafts" / key
        yield draft
        # An erasure that was cut off may have published it already, for another result that shares it.
        if table_folder(self.output, key, day) is None:
            draft.rename(self.output.kept_tables / key)

    def refuse_foreign_files(self, manifest: Manifest) -> None:
        old = Manifest.read(self.output.manifest(manifest.day))
        old_tables = old.tables if old else {}
        for name in manifest.tables.keys() | old_tables.keys():
            place = self.output.table(name, manifest.day)
            foreign = _foreign(place, old_tables[name]) if name in old_tables else [e.name for e in place.entries()]
            if foreign:
                raise InputError(
                    f"{place / foreign[0]} wasn't written by Nearkin, and is in the way of the table {name}. "
                    "Move it away and run again."
                )

    def throw_away(self, folder: Location) -> None:
        _throw_away(self.output, folder)


def _throw_away(output: Output, folder: Location) -> None:
    folder.rename(output.in_transit / "waste" / uuid4().hex)


def _gather_from_work(output: Output, manifest: Manifest) -> None:
    """Syncs the result's tables that lie in stages' work, and moves them to ``_publishing``."""
    for name, table in manifest.tables.items():
        source = output.work(table.task, table.fingerprint) / name
        if source.exists():
            for part in table.parts:
                (source / part).sync()
            source.sync()
            source.rename(output.arriving / manifest.keys[name])


def _move_tables(output: Output, old: Manifest | None, new: Manifest) -> None:
    """Moves the old result's tables to the kept ones, and the new one's into their places. It can be repeated."""
    old_keys = old.keys if old else {}
    for key in new.keys.values():
        if (kept := output.kept_tables / key).exists():
            # The same table was made again, so the kept copy is either damaged or redundant.
            if (output.arriving / key).exists():
                _throw_away(output, kept)
            else:
                kept.rename(output.arriving / key)
    arriving = {name: folder for name, key in new.keys.items() if (folder := output.arriving / key).exists()}
    # All old tables leave before any new one arrives, so that two tables never belong to different results.
    for name, key in old_keys.items():
        place, kept = output.table(name, new.day), output.kept_tables / key
        if (name in arriving or name not in new.tables) and place.exists() and not kept.exists():
            if name in arriving:
                _hand_on_access(place, arriving[name])
            if new.keys.get(name) == key:
                _throw_away(output, place)
            else:
                _keep(place, kept, dated=bool(new.day))
    for name, folder in arriving.items():
        place = output.table(name, new.day)
        folder.rename(place)
        place.parent.sync()
    for name, table in old.tables.items() if old else ():
        kept = output.kept_tables / old_keys[name]
        for foreign in _foreign(kept, table):
            (kept / foreign).rename(output.table(name, new.day) / foreign)


def _hand_on_access(old: Location, new: Location) -> None:
    """Gives a new table, and its files, the mode and group of the table that it replaces."""
    first = next((entry.name for entry in old.entries() if not entry.is_hidden), None)
    if access := first and (old / first).access():
        for entry in new.entries():
            (new / entry.name).set_access(access)
    if access := old.access():
        new.set_access(access)


def _keep(place: Location, kept: Location, *, dated: bool) -> None:
    """Moves a published table to the kept ones, where it is no more readable than it was."""
    # A day's folder may owe its privacy to the table's folder above it.
    if dated and (own := place.access()) and (above := place.parent.access()):
        shut_out = sum(rights for rights in (0o070, 0o007) if not above.mode & rights & 0o011)
        place.set_access(replace(own, mode=own.mode & ~shut_out))
    place.rename(kept)
    kept.parent.sync()


def _foreign(folder: Location, table: TableManifest) -> list[str]:
    """The names of the files in a table's folder that Nearkin didn't write."""
    return [e.name for e in folder.entries() if e.name not in table.parts and not e.name.startswith(".")]


def _record(output: Output, manifest: Manifest) -> None:
    """Ends a swap: writes the list of kept results, ``_LATEST`` and the manifest, and removes the journal."""
    if (next_kept := output.in_transit / _NEXT_KEPT).exists():
        _put(output.kept_manifests, next_kept.read_bytes())
    if manifest.day:
        days = {*output.days(), manifest.day} if manifest.tables else {*output.days()} - {manifest.day}
        _put(output.latest, f"{max(days)}\n".encode() if days else None)
    _put(output.manifest(manifest.day), manifest.to_bytes() if manifest.tables else None)
    output.journal.remove()


def _put(file: Location, content: bytes | None) -> None:
    """Writes a file durably, or with no content removes it."""
    if content is None:
        file.remove()
    else:
        file.write_bytes(content, durable=True)
    file.parent.sync()


def _return_unneeded_tables_to_work(output: Output) -> None:
    """Moves each table that is neither published nor kept back to its work, where another run may need it.

    If that work has gone, the table is thrown away.
    """
    needed = {key for manifest in Kept.read(output).manifests for key in manifest.keys.values()}
    for folder in (output.arriving, output.kept_tables):
        for key in [entry.name for entry in folder.entries() if entry.is_folder and entry.name.count(".") == 2]:
            if folder == output.arriving or key not in needed:
                task, fingerprint, name = key.split(".")
                work = output.work(task, fingerprint)
                if work.exists() and not (work / name).exists():
                    (folder / key).rename(work / name)
                else:
                    _throw_away(output, folder / key)
