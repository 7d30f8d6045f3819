"""What becomes of a stage's draft, whether or not folders can be moved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

from nearkin.contract.work import Work
from nearkin.storage import Location


class Commits(ABC):
    """The ways to commit, abandon and clear the work of an output's stages."""

    @abstractmethod
    def at_rest(self) -> AbstractContextManager[None]:
        """A block in which no other process moves any work or table."""

    @abstractmethod
    def commit(self, draft: Work, success: bytes, find_whole: Callable[[], Work | None]) -> Work:
        """Make a draft the work of its fingerprint, in one step. Whole work that is there already stands instead.

        ``success`` is the content of its ``_SUCCESS``.
        """

    @abstractmethod
    def abandon(self, draft: Location) -> None:
        """Gives up the draft of a stage that has failed. The pieces that it committed stay."""

    @abstractmethod
    def table_places(self, own: Location, published: Callable[[], Location | None]) -> Iterator[Location | None]:
        """Where a publish would take a table from, the best first: its work's ``own`` folder, or a result's."""

    @abstractmethod
    def clear(self, held: Mapping[str, set[str]], oldest: float) -> None:
        """Delete drafts, and work last used before ``oldest``, but none that is held. It needs the lease."""


def fingerprint_in(name: str) -> str:
    """The fingerprint in the name of a folder of work, or of a draft, which is ``.FINGERPRINT.RANDOM``."""
    return name.lstrip(".").partition(".")[0]
