"""What a stage's ``run`` function can do. It drives jobs; the data stays with their tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from nearkin.contract.budget import Budget
from nearkin.contract.engine import JobResult
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Work
from nearkin.storage import Location

Settings = TypeVar("Settings", bound=JobSettings, covariant=True)

Facts = dict[str, Any]
"""What ``run`` returns: JSON that later stages read as ``Work.facts``. Settings decided at run time travel so.

Three facts have a meaning of their own: ``report`` is kept in the result's manifest and pushed to XCom, ``veto``
is a reason not to publish, and ``recent_days`` goes to the guards. A report's ``flags`` become the result's.
"""


class Context(ABC, Generic[Settings]):
    @property
    @abstractmethod
    def settings(self) -> Settings:
        """Holds only the settings that the stage declares."""

    @property
    @abstractmethod
    def budget(self) -> Budget: ...

    @property
    @abstractmethod
    def output(self) -> Location:
        """Where earlier results are. No fingerprint covers them, so a stage that reads one must be volatile."""

    @abstractmethod
    def locate(self, path: str) -> Location:
        """A path with the run's logins. No fingerprint covers what is read there."""

    @abstractmethod
    def files(self, source: str) -> Sequence[InputFile]:
        """The files of a declared path setting, in input order."""

    @abstractmethod
    def work(self, stage: str) -> Work:
        """The work of a stage that this one needs."""

    @abstractmethod
    def run(self, job: Job[Any], *, on_driver: bool = False) -> JobResult:
        """Run a job. Its tasks' files and counters become the stage's.

        ``on_driver`` keeps it in this process on any engine, for a job that holds a secret or draws a picture.
        """

    @abstractmethod
    def file(self, name: str) -> Location:
        """A file that an earlier job of this stage wrote, for a later one."""

    @abstractmethod
    def discard(self, prefix: str) -> None:
        """Delete the files whose names start so: only this stage's own jobs needed them."""

    @abstractmethod
    def count(self, counter: str, amount: int) -> None: ...

    @abstractmethod
    def counter(self, counter: str) -> int:
        """A counter's value so far."""

    @abstractmethod
    def tell(self, message: str) -> None:
        """Tell the user now, and again whenever this work is reused."""

    @abstractmethod
    def require_disk(self, needed_bytes: float, what: str, remedy: str) -> None:
        """Refuse work that the output's file system has no room for."""

    @abstractmethod
    def piece_key(self, *depends_on: object) -> str:
        """Name a piece: work that runs with different fingerprints can share, such as one day's parsed files."""

    @abstractmethod
    def find_piece(self, key: str) -> Work | None:
        """Make an existing piece part of this stage's work."""

    @abstractmethod
    def pieces_like(self, prefix: str) -> list[Work]:
        """This stage's whole pieces whose keys start so. They don't become part of its work."""

    @abstractmethod
    def commit_piece(self, key: str, facts: Facts) -> Work:
        """Turn the files that tasks wrote under ``KEY/`` into a piece of this stage's work."""


@dataclass(frozen=True)
class Inspection:
    """What a stage's ``records`` function gets, to rebuild the stage's logical records from the work on disk."""

    works: Mapping[str, Work]
    settings: Mapping[str, Any]
    concerns: Callable[[Any], bool]
    """Whether records about this user are wanted."""


@dataclass(frozen=True)
class Record:
    key: Any
    value: Any
    """Ids and numbers, in lists and dicts."""
