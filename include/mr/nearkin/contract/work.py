"""A stage's output: where it is written, and how later stages see it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from nearkin.contract.checksums import checksum
from nearkin.errors import InputError
from nearkin.storage import Location


@dataclass(frozen=True)
class Destination:
    """Where a job's tasks write."""

    folder: Location
    """Private to this try of the stage. It becomes the stage's work when the stage commits."""
    fingerprint: str
    plan: Location | None = None
    """The run's. An erasure deletes it and then all work, so nothing that is written while it exists outlasts one."""

    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        return (self.folder / name).writing_checked(self._require_plan)

    def _require_plan(self) -> None:
        if self.plan and not self.plan.exists():
            raise InputError("This run's work has been cleared, by hand or by an erasure. Run it again from its start.")


@dataclass(frozen=True)
class WorkManifest:
    task: str
    fingerprint: str
    parts: dict[str, int]
    """Each file's size, by its name in the work's folder."""
    facts: dict[str, Any]
    """What the stage found or decided, for later stages."""
    counters: dict[str, int] = field(default_factory=dict)
    engine_counters: dict[str, int] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    pieces: dict[str, str] = field(default_factory=dict)
    """Other work of this task that belongs to this one, and that other runs may share: each one's ``checksum``, by its
    fingerprint. A piece that is made again may be cut into other files, which this work's facts don't describe."""
    is_piece: bool = False
    seconds: float = 0.0
    checksums: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, float] = field(default_factory=dict)
    """Those of its files as they were written, which spare the first readers a check of the checksums."""

    @property
    def checksum(self) -> str:
        return checksum(repr(sorted(self.checksums.items())).encode())

    def table_parts(self, table: str) -> dict[str, int]:
        prefix = f"{table}/"
        return {name.removeprefix(prefix): size for name, size in sorted(self.parts.items()) if name.startswith(prefix)}


@dataclass(frozen=True)
class Work:
    folder: Location
    manifest: WorkManifest
    reused: bool = False
    piece_folders: dict[str, Location] = field(default_factory=dict)

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest.facts

    @property
    def counters(self) -> dict[str, int]:
        return self.manifest.counters

    def file(self, name: str) -> Location:
        return self.folder / name

    def files(self, prefix: str) -> list[Location]:
        """The files whose names start so, in name order."""
        return [self.file(name) for name in sorted(self.manifest.parts) if name.startswith(prefix)]

    def piece(self, fingerprint: str) -> Location:
        return self.piece_folders[fingerprint]
