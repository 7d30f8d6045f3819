"""A pipeline's experiments. Each is a folder in one place, or a file there that names its output elsewhere."""

import hashlib
from dataclasses import dataclass

from nearkin.app.config import Config
from nearkin.errors import InputError
from nearkin.storage import Entry, Location


@dataclass(frozen=True)
class Experiments:
    config: Config
    pipeline: str

    @property
    def folder(self) -> Location:
        return self._place(f"experiments/{self.pipeline}")

    def name_of(self, output: Location) -> str:
        if output.parent == self.folder:
            return output.name
        return f"{output.name}-{hashlib.sha256(str(output).encode()).hexdigest()[:8]}"

    def add(self, output: Location) -> None:
        if (entry := self._entry(self.name_of(output))) != output:
            entry.write_bytes(str(output).encode())

    def output(self, name: str) -> Location:
        entry = self._entry(name)
        is_file = (found := entry.stat()) and not found.is_folder
        return self._place(entry.read_bytes().decode(errors="replace")) if is_file else entry

    def names(self) -> list[str]:
        """The newest first."""
        entries = sorted(self.folder.entries(), key=lambda entry: -self._modified(entry))
        return [
            entry.name for entry in entries if not entry.is_hidden and (entry.is_folder or self._leads_on(entry.name))
        ]

    def _modified(self, entry: Entry) -> float:
        """A folder in a bucket has no time, so its first file's stands in."""
        return entry.modified or ((self.folder / entry.name / "_NEARKIN").stat() or entry).modified

    def _leads_on(self, name: str) -> bool:
        try:
            return self.output(name).exists()
        except (InputError, OSError):
            return False

    def _entry(self, name: str) -> Location:
        return self._place(f"{self.folder}/{name}")

    def _place(self, path: str) -> Location:
        return self.config.locate(self.config.under_root(path))
