"""Who must be withheld from a result that is still served because the newest can't be read."""

from dataclasses import dataclass

from nearkin.errors import InputError, NearkinError
from nearkin.formats.digests import Digests
from nearkin.formats.matching import text_array
from nearkin.storage import Location


class WithheldError(NearkinError):
    """Users were erased since the result was loaded, and there is no telling which."""


@dataclass(frozen=True)
class Erasures:
    """An output's list of erased users, as last seen."""

    file: Location | None
    """None in a worker, which is told."""
    version: str | None = None
    digests: Digests | None = None
    is_unreadable: bool = False

    def noted(self) -> "Erasures":
        """With the file's version, unread: a result that loads already lacks those whom it lists."""
        return Erasures(self.file, self._version_now())

    def read(self) -> "Erasures":
        """With the file's digests. If it has changed and can't be read, anybody may have been erased."""
        version = self._version_now()
        if version is None or (version == self.version and self.digests):
            return self
        try:
            digests = Digests.read(self.file) if self.file else None
        except (OSError, InputError):
            digests = None
        if digests is None:
            return Erasures(self.file, version, is_unreadable=self.is_unreadable or version != self.version)
        return Erasures(self.file, version, digests)

    def holds(self, user: str) -> bool:
        if self.is_unreadable:
            raise WithheldError("Users were erased, and this server can't read which. It serves no user until it can.")
        return self.digests is not None and bool(self.digests.holds(text_array([user, user.strip()])).any())

    def _version_now(self) -> str | None:
        try:
            entry = self.file and self.file.stat()
        except OSError:
            return self.version
        return entry.version if entry else None
