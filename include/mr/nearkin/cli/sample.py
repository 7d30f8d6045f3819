"""``nearkin sample``."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli.terminal import tell
from nearkin.errors import InputError


class Kind(StrEnum):
    GROCER = "grocer"
    READERS = "readers"


def sample(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    kind: Annotated[
        Kind,
        typer.Option(
            metavar="NAME",
            help="grocer gives a catalogue and orders. readers gives books, ratings, profiles and friendships.",
        ),
    ] = Kind.GROCER,
    users: Annotated[int, typer.Option(min=10, max=100_000, metavar="N", help="How many people there are.")] = 1500,
) -> None:
    """Write invented data to try Nearkin on, dated up to yesterday."""
    from nearkin.app.samples.grocer import write_grocer
    from nearkin.app.samples.readers import write_readers

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder.")
    (write_grocer if kind == Kind.GROCER else write_readers)(folder, datetime.now(UTC).date() - timedelta(1), users)
    tell(f"Wrote {', '.join(str(path) for path in sorted(folder.glob('[!_]*')))}.")
