"""Writes a sample's files. One that exists stays as it is, so a sample can be extended by a day."""

import csv
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

from nearkin.results.output import SUCCESS


def write_day(table: Path, day: date, names: list[str], rows: Iterable[Sequence[object]]) -> None:
    folder = table / f"dt={day}"
    if not (folder / SUCCESS).exists():
        (folder / "part-0.csv").unlink(missing_ok=True)
        write_file(folder / "part-0.csv", names, rows)
        (folder / SUCCESS).touch()


def write_file(file: Path, names: list[str], rows: Iterable[Sequence[object]]) -> None:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows([names, *rows])
