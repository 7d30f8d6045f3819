"""Work in a folder: one rename commits a draft, under the lease, since a publish moves tables out of work."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from uuid import uuid4

from nearkin.contract.work import Work
from nearkin.results.output import SUCCESS, Output
from nearkin.runs.swap import swaps_of
from nearkin.runs.work.commits import Commits, fingerprint_in
from nearkin.storage import Location


@dataclass(frozen=True)
class FolderCommits(Commits):
    output: Output

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        with self.output.lease():
            swaps_of(self.output).recover()
            yield

    def commit(self, draft: Work, success: bytes, find_whole: Callable[[], Work | None]) -> Work:
        draft.file(SUCCESS).write_bytes(success)
        folder = self.output.work(draft.manifest.task, draft.manifest.fingerprint)
        with self.at_rest():
            if folder.exists():
                if theirs := find_whole():
                    draft.folder.remove()
                    return theirs
                _discard(folder)
            draft.folder.rename(folder)
        return replace(draft, folder=folder)

    def abandon(self, draft: Location) -> None:
        draft.remove()

    def table_places(self, own: Location, published: Callable[[], Location | None]) -> Iterator[Location | None]:
        yield own if own.exists() else published()

    def clear(self, held: Mapping[str, set[str]], oldest: float) -> None:
        for task in self.output.work_root.entries():
            if task.is_hidden or not task.is_folder:
                continue
            for entry in (self.output.work_root / task.name).entries():
                folder = self.output.work(task.name, entry.name)
                if fingerprint_in(entry.name) in held.get(task.name, ()):
                    continue
                last_used = (folder / SUCCESS).stat() or entry
                if entry.is_hidden or last_used.modified < oldest:
                    (folder / SUCCESS).remove()
                    folder.remove()


def _discard(folder: Location) -> None:
    """Delete a folder so that nobody sees half of it."""
    doomed = folder.parent / f".{folder.name}.{uuid4().hex}.old"
    folder.rename(doomed)
    doomed.remove()
