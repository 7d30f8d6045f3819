"""What is recorded of a published result. Every later release reads this format."""

import json
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, Self

from nearkin.errors import InputError
from nearkin.results.output import FORMAT_VERSION
from nearkin.storage import Location

DAMAGE = (ValueError, KeyError, TypeError, AttributeError)
"""What reading JSON of the wrong shape raises."""


@dataclass(frozen=True)
class TableManifest:
    task: str
    fingerprint: str
    columns: dict[str, str]
    parts: dict[str, int]
    checksums: dict[str, str] = field(default_factory=dict)
    """Of the parts, if they are arrays that a reader maps into memory, and that can't show damage by themselves."""


def table_key(task: str, fingerprint: str, name: str) -> str:
    """Names a table's rows, wherever they lie. Results that differ only in other tables share it."""
    return f"{task}.{fingerprint}.{name}"


@dataclass(frozen=True)
class StageManifest:
    fingerprint: str
    reused: bool
    seconds: float
    counters: dict[str, int]
    engine_counters: dict[str, int]
    messages: list[str]
    reported: dict[str, Any]
    """The stage's ``report`` fact: what it chose or measured, kept after its work is cleared."""


@dataclass(frozen=True)
class Manifest:
    kind: str
    day: str | None
    published: str
    nearkin_version: str
    settings: dict[str, Any]
    inputs: dict[str, list[dict[str, Any]]]
    """By path setting: the files of the window."""
    absent_days: list[str]
    tables: dict[str, TableManifest]
    stages: dict[str, StageManifest]
    inputs_before_window: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By path setting: how many other files were read, their size, and their first and last day."""
    requested: str | None = None
    """When its run was asked for. Format 1 doesn't say."""
    changes: dict[str, Any] | None = None
    """How it differs from the result before it. Format 1 has none."""
    flags: list[str] = field(default_factory=list)
    """Sentences on what the guards found odd, or couldn't judge, though the result was published. None names a user."""
    nights: list[dict[str, Any]] = field(default_factory=list)
    """What the guards measured of this result, and of the recent ones before it."""
    erased_users: int = 0
    erased_unserved: int = 0
    """How many of those were only in other tables than the main one, and so never counted as served."""
    erased_rows: dict[str, int] = field(default_factory=dict)
    """By table: what erasures have removed since the stages counted."""
    format_version: int = FORMAT_VERSION

    @property
    def keys(self) -> dict[str, str]:
        return {name: table_key(table.task, table.fingerprint, name) for name, table in self.tables.items()}

    @property
    def title(self) -> str:
        return f"the result{f' of {self.day}' if self.day else ''} published at {self.published}"

    @property
    def counters(self) -> dict[str, dict[str, int]]:
        return {name: stage.counters for name, stage in self.stages.items()}

    def to_bytes(self) -> bytes:
        return json.dumps(self, default=vars, indent=1).encode()

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        """A later release may add fields without raising the format's version."""
        tables = {name: TableManifest(**_known(TableManifest, table)) for name, table in saved["tables"].items()}
        stages = {name: StageManifest(**_known(StageManifest, stage)) for name, stage in saved["stages"].items()}
        return cls(**_known(cls, {**saved, "tables": tables, "stages": stages}))

    @staticmethod
    def read(file: Location) -> "Manifest | None":
        try:
            return _parsed(file, file.read_bytes())
        except FileNotFoundError:
            return None
        except DAMAGE as error:
            raise InputError(f"{file} is damaged ({error}). Restore it, or run into a new --output.") from error


def _known(kind: type, saved: dict[str, Any]) -> dict[str, Any]:
    return {one.name: saved[one.name] for one in fields(kind) if one.name in saved}


@lru_cache(maxsize=4)
def _parsed(file: Location, text: bytes) -> Manifest:
    """A reader checks the manifest around each file that it opens, and a manifest may list thousands of inputs."""
    saved = json.loads(text)
    if saved["format_version"] > FORMAT_VERSION:
        raise InputError(f"{file} was written by Nearkin {saved['nearkin_version']}. Upgrade to open it.")
    return Manifest.of(saved)
