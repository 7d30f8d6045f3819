"""The layout of an output folder, and the right to write there. In a bucket, its index names the results."""

import json
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from nearkin.errors import InputError
from nearkin.results.index import INDEX, Index
from nearkin.storage import Location
from nearkin.storage.buckets.location import BucketLocation

FORMAT_VERSION = 3
SUCCESS = "_SUCCESS"
_DAYS_MANIFEST = re.compile(r"dt=(\d{4}-\d\d-\d\d)\.json")


@dataclass(frozen=True)
class Output:
    folder: Location

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def work_root(self) -> Location:
        return self.folder / "_work"

    @property
    def plans(self) -> Location:
        return self.work_root / "_runs"

    @property
    def in_transit(self) -> Location:
        """Tables on their way in or out. It is not under ``_work``, which anyone may clear at any time."""
        return self.folder / "_publishing"

    @property
    def journal(self) -> Location:
        """The next manifest. Once it exists, its swap will be completed. One with no tables withdraws its day."""
        return self.in_transit / "manifest.json"

    @property
    def arriving(self) -> Location:
        """The tables that a swap brings in, by key."""
        return self.in_transit / "new"

    @property
    def kept_tables(self) -> Location:
        """The tables of replaced and withdrawn results, by key."""
        return self.folder / "_kept/tables"

    @property
    def kept_manifests(self) -> Location:
        return self.folder / (index.kept.manifest if (index := self.index()) else "_kept/manifests.json")

    @property
    def erased(self) -> Location:
        """Digests of the ids that every run leaves out."""
        return self.folder / "_erased"

    @property
    def erasing(self) -> Location:
        """It exists while an erasure is under way, or was cut off."""
        return self.folder / "_erasing"

    @property
    def _marker(self) -> Location:
        return self.folder / "_NEARKIN"

    @property
    def _in_bucket(self) -> bool:
        return isinstance(self.folder, BucketLocation)

    @property
    def latest(self) -> Location:
        return self.folder / "_LATEST"

    def index(self) -> Index | None:
        """As it is now. Only an output in a bucket has one."""
        return Index.read(self.folder) if isinstance(self.folder, BucketLocation) else None

    def work(self, task: str, fingerprint: str) -> Location:
        return self.work_root / task / fingerprint

    def table(self, name: str, day: str | None) -> Location:
        return self.folder / (f"{name}/dt={day}" if day else name)

    def manifest(self, day: str | None) -> Location:
        if index := self.index():
            return self.folder / index.manifest(day)
        return self.folder / (f"_manifests/dt={day}.json" if day else "_manifest.json")

    def days(self) -> list[str]:
        """The published days, oldest first."""
        if index := self.index():
            return index.days
        names = (entry.name for entry in (self.folder / "_manifests").entries())
        return [match[1] for name in names if (match := _DAYS_MANIFEST.fullmatch(name))]

    def manifests(self) -> dict[str, Location]:
        """Of the published days, oldest first, from one look."""
        if index := self.index():
            return {day: self.folder / index.manifest(day) for day in index.days}
        return {day: self.manifest(day) for day in self.days()}

    def has_result(self) -> bool:
        if index := self.index():
            return bool(index.published)
        return bool(self.days()) or self.manifest(None).exists() or self.journal.exists()

    def lease(self) -> AbstractContextManager[None]:
        return (self.folder / (INDEX if self._in_bucket else "_lease")).lease()

    def kind(self) -> str | None:
        """The kind of pipeline that writes here: None if the folder isn't Nearkin's, and empty if nothing says."""
        if not self._marker.exists():
            return None
        if marked := _kind_in(self._marker):
            return marked
        manifests = (self.manifest(day) for day in [None, *reversed(self.days())])
        return next(filter(None, map(_kind_in, manifests)), "")

    def require_own(self) -> str:
        """The kind, for a command that makes no output of its own."""
        if (kind := self.kind()) is None:
            state = "isn't a folder that Nearkin wrote" if self.folder.exists() else "doesn't exist"
            raise InputError(f"{self} {state}. Name the --output of a run.")
        self._refuse_other_layout()
        return kind

    def _refuse_other_layout(self) -> None:
        """Or its results would be overlooked, by an erasure too."""
        with suppress(FileNotFoundError, ValueError, AttributeError):
            if json.loads(self._marker.read_bytes()).get("in_bucket", False) != self._in_bucket:
                made, now = ("a folder", "a bucket") if self._in_bucket else ("a bucket", "a folder")
                raise InputError(f"{self} is a copy of an output in {made}, and can't be used in {now}. Run anew.")

    def claim(self, kind: str, day: str | None, inputs: Iterable[Location]) -> None:
        """Make the folder Nearkin's, unless that could cost the user any data."""
        for source in inputs:
            if self.folder.holds(source):
                raise InputError(f"The output folder {self} holds the input {source}. Choose another --output.")
            if source.holds(self.folder):
                raise InputError(
                    f"The output folder {self} is inside the input {source}, so the next run would read the result "
                    "as input. Choose another --output."
                )
        entry = self.folder.stat()
        if entry and not entry.is_folder:
            raise InputError(f"The output {self} is a file. Name a new or empty folder with --output.")
        # Listed before the marker is read: a first run beside this one writes its marker before anything else.
        present = [entry.name for entry in self.folder.entries() if not entry.name.startswith(".")]
        owner = self.kind()
        if owner is None and present:
            raise InputError(
                f"{self} holds files that Nearkin didn't write, such as {present[0]}, and was left alone. "
                "Name a new or empty folder with --output."
            )
        if owner and owner != kind:
            raise InputError(f"{self} holds the results of {owner}. Give {kind} its own --output.")
        if _kind_in(self._marker) is None:
            marked = {"kind": kind} | ({"in_bucket": True} if self._in_bucket else {})
            self._marker.write_bytes(json.dumps(marked).encode(), durable=True)
        else:
            self._refuse_other_layout()
        self.check_dating(day)

    def check_dating(self, day: str | None) -> None:
        if day is None and self.days():
            raise InputError(f"{self} holds a result for each day. Give --day, or choose another --output.")
        if day is not None and self.manifest(None).exists():
            raise InputError(f"{self} holds a result with no day. Give runs with a day their own --output.")


def _kind_in(file: Location) -> str | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return str(json.loads(file.read_bytes())["kind"])
    return None
