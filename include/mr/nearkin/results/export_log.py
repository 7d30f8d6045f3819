"""Where results have been exported to: copies that a rollback or an erasure can't reach."""

import hashlib
from contextlib import suppress

from nearkin.results.output import Output

_FOLDER = "_exports"
COPIED_INTO = "the results in "
"""Begins a target that is another output, such as a split test. An erasure does reach that one."""


def log_export(output: Output, target: str) -> None:
    """``target`` is a path, or words for a database's table with no password. An exporter may only be able to read."""
    text = target.encode(errors="replace")
    with suppress(OSError):
        (output.folder / _FOLDER / hashlib.sha256(text).hexdigest()[:16]).write_bytes(text)


def logged_exports(output: Output) -> list[str]:
    folder = output.folder / _FOLDER
    names = (entry.name for entry in folder.entries() if not entry.is_hidden)
    return sorted((folder / name).read_bytes().decode(errors="replace") for name in names)
