"""Commits and finds a stage's work under ``OUTPUT/_work/TASK/FINGERPRINT``."""

import json
from dataclasses import replace
from functools import partial

from nearkin.contract.checksums import checksum
from nearkin.contract.work import Destination, Work
from nearkin.results.current import table_folder
from nearkin.results.manifest import table_key
from nearkin.results.output import SUCCESS, Output
from nearkin.results.verification import is_whole, mark_whole
from nearkin.results.work import WORK_MANIFEST, read_work
from nearkin.runs.work.commits import Commits
from nearkin.runs.work.in_bucket import BucketCommits
from nearkin.runs.work.in_folder import FolderCommits
from nearkin.storage import Location
from nearkin.storage.buckets.location import BucketLocation


def commits_of(output: Output) -> Commits:
    return BucketCommits(root) if isinstance(root := output.work_root, BucketLocation) else FolderCommits(output)


def whole_work(output: Output, task: str, fingerprint: str, day: str | None) -> Work | None:
    """A stage's committed work, or None if it or one of its tables is missing or damaged.

    The caller must see to it that no work or table moves meanwhile.
    """
    work = read_work(output, task, fingerprint, remember=True)
    if work is None or not all(find_table(output, work, table, day) for table in work.manifest.tables):
        return None
    return work


def find_table(output: Output, work: Work, table: str, day: str | None) -> Location | None:
    """The folder that holds a whole copy of a stage's table: in its work, published or kept. None if none does."""
    published = partial(table_folder, output, table_key(work.manifest.task, work.manifest.fingerprint, table), day)
    places = commits_of(output).table_places(work.file(table), published)
    return next((folder for folder in places if folder and is_whole(work, table, folder, remember=True)), None)


def reuse_work(output: Output, task: str, fingerprint: str, day: str | None) -> Work | None:
    """Find whole work, and restart the time for which it is kept."""
    if not output.work(task, fingerprint).is_folder():
        return None
    with commits_of(output).at_rest():
        work = whole_work(output, task, fingerprint, day)
        if work:
            marks = [output.work(task, name) / SUCCESS for name in (fingerprint, *work.manifest.pieces)]
            output.folder.each(lambda mark: mark.touch(), marks)
        return work


def commit_work(output: Output, draft: Work, plan: Location, day: str | None) -> Work:
    """Make a draft the work of its fingerprint. If another run got there first, its work stands."""
    draft = mark_whole(draft)
    manifest, saved = draft.manifest, json.dumps(vars(draft.manifest)).encode()
    with Destination(draft.folder, manifest.fingerprint, plan).writing(WORK_MANIFEST) as file:
        file.write(saved)
    theirs = partial(whole_work, output, manifest.task, manifest.fingerprint, day)
    return replace(commits_of(output).commit(draft, checksum(saved).encode(), theirs), reused=False)
