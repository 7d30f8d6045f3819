"""What a swap does, whether or not folders can be moved."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace

from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.storage import Location


class Swaps(ABC):
    @abstractmethod
    def swap_in(self, manifest: Manifest, kept: Kept) -> None:
        """Make this its day's result, and those the kept ones. Its tables are published, kept, offered or new."""

    def swap_out(self, manifest: Manifest, kept: Kept) -> None:
        """Leave its day with no result."""
        self.swap_in(replace(manifest, tables={}), kept)

    @abstractmethod
    def keep(self, kept: Kept) -> None:
        """Change only the kept results. ``recover`` then deletes all that is left of the others."""

    @abstractmethod
    def recover(self) -> None:
        """Finish or undo a swap that was cut off, and delete what no result needs. It may be cut off itself."""

    @abstractmethod
    def offer(self, key: str, folder: Location) -> None:
        """Say where ``find_table`` found a table whole, for the next swap."""

    @abstractmethod
    def new_table(self, key: str, day: str | None) -> AbstractContextManager[Location]:
        """A folder in which to write a table for the next swap."""

    @abstractmethod
    def refuse_foreign_files(self, manifest: Manifest) -> None:
        """In the places that this result's tables would take, or clear."""

    @abstractmethod
    def throw_away(self, folder: Location) -> None:
        """It is gone at once, and deleted by the end of the swap."""
