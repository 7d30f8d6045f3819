"""Where a job's tasks write. Parsing a DAG imports this, so it imports nothing heavy."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO

from nearkin.errors import InputError
from nearkin.storage import Location


@dataclass(frozen=True)
class Destination:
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
