"""Swaps in a bucket: tables and manifests get new names, and one conditional write of the index is the commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from nearkin.errors import InputError, NearkinError
from nearkin.results.index import INDEX, UNDATED, Index, Stored
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.runs.swap.swaps import Swaps
from nearkin.storage import Location
from nearkin.storage.buckets.lease import held_lease
from nearkin.storage.buckets.location import BucketLocation

_TABLES, _MANIFESTS = "tables", "_manifests"
# Only files with such names are Nearkin's, and may be deleted.
_OWN_FILE = re.compile(r"(_manifests/[^/]+\.[0-9a-f]{32}\.json)|(tables/\w+\.[0-9a-f]{32})/.+")


@dataclass(frozen=True)
class BucketSwaps(Swaps):
    output: Output
    folder: BucketLocation
    _offered: dict[str, str] = field(default_factory=dict)

    def swap_in(self, manifest: Manifest, kept: Kept) -> None:
        index, day = Index.read(self.folder), manifest.day or UNDATED
        published = {other: stored for other, stored in index.published.items() if other != day}
        try:
            if manifest.tables:
                self._copy_from_work(manifest)
                published[day] = self._store(day, manifest.to_bytes(), manifest)
            self._commit(replace(index, published=published), kept)
        except BaseException:
            with suppress(OSError, NearkinError):
                self.recover()
            raise
        self.recover()

    def keep(self, kept: Kept) -> None:
        self._commit(Index.read(self.folder), kept)

    def recover(self) -> None:
        names = [f"{top}/{name}" for top in (_TABLES, _MANIFESTS) for name in (self.folder / top).files()]
        owners = {name: match[1] or match[2] for name in names if (match := _OWN_FILE.fullmatch(name))}
        if not Index.read(self.folder).paths.issuperset(owners.values()):
            # This write proves that the lease is still held, so no listed file belongs to a later holder's swap.
            # Any of them that the index doesn't name is therefore left over.
            held_lease(self.folder / INDEX).commit()
            needed = Index.read(self.folder).paths
            self.folder.remove_files(name for name, owner in owners.items() if owner not in needed)

    def offer(self, key: str, folder: Location) -> None:
        self._offered[key] = str(folder).removeprefix(str(self.folder)).lstrip("/")

    @contextmanager
    def new_table(self, key: str, day: str | None) -> Iterator[BucketLocation]:
        folder = self.folder / _TABLES / f"{key.rpartition('.')[2]}.{uuid4().hex}"
        yield folder
        self.offer(key, folder)

    def refuse_foreign_files(self, manifest: Manifest) -> None:
        """Does nothing: every table in a bucket gets a new name, so no file is in its way."""

    def throw_away(self, folder: Location) -> None:
        folder.remove()

    def _copy_from_work(self, manifest: Manifest) -> None:
        """Copies each table that still lies in a stage's work to a folder of its own under ``tables/``."""
        copies = []
        for name, key in manifest.keys.items():
            if key in self._offered and self.output.work_root.holds(source := self.folder / self._offered[key]):
                with self.new_table(key, manifest.day) as target:
                    copies += [(source / part, target / part, n) for part, n in manifest.tables[name].parts.items()]
        self.folder.each(lambda copy: BucketLocation.copy(*copy), copies)

    def _store(self, name: str, saved: bytes, *manifests: Manifest) -> Stored:
        """Writes ``saved`` under a new name, and returns the index's entry for it and for these manifests' tables."""
        path, folders = f"{_MANIFESTS}/{name}.{uuid4().hex}.json", Index.read(self.folder).tables | self._offered
        (self.folder / path).write_bytes(saved)
        return Stored(path, {key: folders[key] for one in manifests for key in one.keys.values() if key in folders})

    def _commit(self, index: Index, kept: Kept) -> None:
        """Stores the kept results if they changed, and writes the index."""
        stored = index.kept
        if kept != Kept.read(self.output) or kept == Kept():
            stored = self._store("kept", kept.to_bytes(), *kept.manifests) if kept != Kept() else Stored()
        # A table that was made again, because it was damaged, replaces the damaged copy in the kept results too.
        stored = replace(stored, tables={key: self._offered.get(key, path) for key, path in stored.tables.items()})
        held_lease(self.folder / INDEX).commit(Index(index.published, stored, self._newest(index)).to_value())
        self._offered.clear()

    def _newest(self, index: Index) -> dict[str, Any] | None:
        """The newest result's day and files, which the index lists for other tools."""
        if (stored := index.published.get(max(index.days, default=UNDATED))) is None:
            return None
        with suppress(InputError):
            if manifest := Manifest.read(self.folder / stored.manifest):
                files = {
                    name: [f"{stored.tables[manifest.keys[name]]}/{part}" for part in table.parts]
                    for name, table in manifest.tables.items()
                }
                return {"day": manifest.day, "manifest": stored.manifest, "tables": files}
        return None
