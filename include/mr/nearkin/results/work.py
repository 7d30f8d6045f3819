"""Reads a stage's work under ``OUTPUT/_work/TASK/FINGERPRINT``."""

import json
import re
from functools import partial

from nearkin.contract.checksums import checksum
from nearkin.contract.work import Work, WorkManifest
from nearkin.results.output import SUCCESS, Output
from nearkin.results.verification import is_whole

WORK_MANIFEST = "_manifest.json"
_DRAFT = re.compile(r"\.\w+\.\w+(/[\w-]+)?")


def read_work(output: Output, task: str, fingerprint: str, *, remember: bool = False) -> Work | None:
    """Committed work whose files are all whole, tables aside. Later stages need no more.

    With ``remember``, which writes to the work's folder, the next reader needn't read the files to check them.
    """
    work = read_unchecked_work(output, task, fingerprint)
    if work is None:
        return None
    expected = work.manifest.pieces
    pieces = output.folder.each(partial(read_work, output, task, remember=remember), expected) if expected else []
    for key, piece in zip(expected, pieces, strict=True):
        if piece is None or piece.manifest.checksum != expected[key]:
            return None
        work.piece_folders[key] = piece.folder
    return work if is_whole(work, remember=remember) else None


def read_unchecked_work(output: Output, task: str, fingerprint: str) -> Work | None:
    """``_SUCCESS`` holds the manifest's checksum. In a bucket it goes on to name the draft in which the files lie."""
    folder = output.work(task, fingerprint)
    try:
        expected, _, draft = (folder / SUCCESS).read_bytes().decode().partition(" ")
        if _DRAFT.fullmatch(draft):
            folder = folder.parent / draft
        saved = (folder / WORK_MANIFEST).read_bytes()
        manifest = WorkManifest(**json.loads(saved)) if checksum(saved) == expected else None
    except (FileNotFoundError, NotADirectoryError, TypeError, UnicodeError):
        return None
    return Work(folder, manifest, reused=True) if manifest and manifest.fingerprint == fingerprint else None
