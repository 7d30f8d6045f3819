"""What a swap does, whether or not folders can be moved."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace

from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.storage import Location


class Swaps(ABC):
    """The ways to change which results an output publishes and keeps. Each is all or nothing."""

    @abstractmethod
    def swap_in(self, manifest: Manifest, kept: Kept) -> None:
        """Makes ``manifest`` its day's result, and ``kept`` the kept results.

        Each of its tables must be published, kept, offered or written through ``new_table``.
        """

    def swap_out(self, manifest: Manifest, kept: Kept) -> None:
        """Leaves the manifest's day with no result, and makes ``kept`` the kept results."""
        self.swap_in(replace(manifest, tables={}), kept)

    @abstractmethod
    def keep(self, kept: Kept) -> None:
        """Changes only the kept results. The next ``recover`` deletes the tables of those that were dropped."""

    @abstractmethod
    def recover(self) -> None:
        """Finishes or undoes a swap that was cut off, and deletes what no result needs. It may be cut off itself."""

    @abstractmethod
    def offer(self, key: str, folder: Location) -> None:
        """Tells the next swap in which folder the table with this key lies whole."""

    @abstractmethod
    def new_table(self, key: str, day: str | None) -> AbstractContextManager[Location]:
        """A folder in which to write a table for the next swap."""

    @abstractmethod
    def refuse_foreign_files(self, manifest: Manifest) -> None:
        """Raises if a file that Nearkin didn't write lies where this result would replace or remove a table."""

    @abstractmethod
    def throw_away(self, folder: Location) -> None:
        """Takes a folder out of sight at once. Its files are deleted by the end of the swap."""
