"""``_results.json``: which results an output in a bucket has, and where they lie.

Nothing can be moved in a bucket, so every table and manifest is written once, under a name that is never used again.
It counts from when this one file names it. The file is also the output's lease, so only the holder can change it.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from nearkin.errors import InputError
from nearkin.storage.buckets.lease import read_value
from nearkin.storage.buckets.location import BucketLocation

INDEX = "_results.json"
UNDATED = "undated"
_VERSION = 1


@dataclass(frozen=True)
class Stored:
    """All paths start from the output, so that a copy of it is whole."""

    manifest: str = "_manifests/none"
    tables: dict[str, str] = field(default_factory=dict)
    """Each one's folder, by its key."""


@dataclass(frozen=True)
class Index:
    published: dict[str, Stored]
    """By day, or ``UNDATED``."""
    kept: Stored
    newest: dict[str, Any] | None = None
    """For other tools: the newest result's day, and the files of each of its tables."""

    @classmethod
    def read(cls, output: BucketLocation) -> Self:
        if not (saved := read_value(output / INDEX)):
            return cls({}, Stored())
        try:
            if saved["version"] > _VERSION:
                raise InputError(f"{output / INDEX} was written by a later Nearkin. Upgrade to open it.")
            stored = {day: Stored(one["manifest"], one["tables"]) for day, one in saved["published"].items()}
            return cls(stored, Stored(saved["kept"]["manifest"], saved["kept"]["tables"]), saved["newest"])
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{output / INDEX} is damaged. Restore it, or run into a new --output.") from None

    def to_value(self) -> dict[str, Any]:
        return {"version": _VERSION, **asdict(self)}

    @property
    def days(self) -> list[str]:
        return sorted(self.published.keys() - {UNDATED})

    @property
    def tables(self) -> dict[str, str]:
        return {key: path for one in (*self.published.values(), self.kept) for key, path in one.tables.items()}

    @property
    def paths(self) -> set[str]:
        return {path for one in (*self.published.values(), self.kept) for path in (one.manifest, *one.tables.values())}

    def manifest(self, day: str | None) -> str:
        """For a day with no result, a file that never exists."""
        return self.published.get(day or UNDATED, Stored()).manifest
