"""Work in a bucket: a draft stays where it is, and a conditional write of the ``_SUCCESS`` that names it is the commit.

It takes no lease. Nothing moves, and the run's plan holds its work against clearing.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass

from nearkin.contract.work import Work
from nearkin.results.output import SUCCESS
from nearkin.results.work import WORK_MANIFEST
from nearkin.runs.work.commits import Commits, fingerprint_in
from nearkin.storage import Location
from nearkin.storage.buckets.location import BucketLocation


@dataclass(frozen=True)
class BucketCommits(Commits):
    work_root: BucketLocation

    def at_rest(self) -> AbstractContextManager[None]:
        return nullcontext()

    def commit(self, draft: Work, success: bytes, find_whole: Callable[[], Work | None]) -> Work:
        task = self.work_root / draft.manifest.task
        mark, path = task / draft.manifest.fingerprint / SUCCESS, str(draft.folder).removeprefix(f"{task}/")
        damaged = None
        while not mark.write_if(success + f" {path}".encode(), damaged):
            damaged = None
            with suppress(FileNotFoundError):
                _, damaged = mark.read_version()
            if theirs := find_whole():
                (task / path).remove_files([*draft.manifest.parts, WORK_MANIFEST])
                return theirs
        return draft

    def abandon(self, draft: Location) -> None:
        """Leaves the draft for ``clear``: its pieces lie inside it, and a commit may have got through unseen."""

    def table_places(self, own: Location, published: Callable[[], Location | None]) -> Iterator[Location | None]:
        yield published()
        yield own

    def clear(self, held: Mapping[str, set[str]], oldest: float) -> None:
        files = {tuple(path.split("/")): entry for path, entry in self.work_root.files().items()}
        files = {path: entry for path, entry in files.items() if len(path) > 2 and not path[0].startswith("_")}
        needed = {(task, fingerprint) for task, fingerprints in held.items() for fingerprint in fingerprints}
        needed |= {(path[0], path[1]) for path, at in files.items() if path[2] == SUCCESS and at.modified >= oldest}
        # A piece lies in a folder of its own name, inside the draft of the stage that made it.
        doomed = [path for path in files if needed.isdisjoint({(path[0], fingerprint_in(path[1])), (path[0], path[2])})]
        for marks in (True, False):
            self.work_root.remove_files("/".join(path) for path in doomed if (path[2] == SUCCESS) == marks)
