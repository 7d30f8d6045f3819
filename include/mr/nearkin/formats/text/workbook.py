"""Streams a sheet of an .xlsx workbook as the CSV file that it would be saved as, a line for each of its rows."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time
from functools import lru_cache
from itertools import chain, islice
from typing import Any, BinaryIO

from nearkin.errors import InputError
from nearkin.formats.table import SAMPLE_ROWS
from nearkin.storage import Location
from nearkin.units import format_bytes

MOST_ROWS = 1 << 20
MOST_UNPACKED_BYTES = 512 << 20
MOST_HELD_BYTES = 32 << 20
"""All but the sheets is held in memory, and that is chiefly the distinct texts."""
_CODE_PART = re.compile(r"""[0 ()/-]|"[^"]*"|\\.""")


def is_workbook(stream: BinaryIO) -> bool:
    try:
        return "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()
    except zipfile.BadZipFile:
        return False


def sheet_lines(file: Location, stream: BinaryIO, sheet: str | None) -> Iterator[bytes]:
    try:
        rows = _rows(_chosen_sheet(file, stream, sheet))
        first = list(islice(rows, SAMPLE_ROWS))
        width, rows, count = max(map(len, first), default=0), chain(first, rows), 0
        while some := list(islice(rows, SAMPLE_ROWS)):
            if (count := count + len(some)) > MOST_ROWS:
                raise InputError(f"{file} has more than {MOST_ROWS:,} rows. Save it as CSV.")
            text = io.StringIO()
            # A cell beyond the width is in no column, but only a note in the margin.
            csv.writer(text, lineterminator="\n").writerows((row + [""] * width)[:width] for row in some)
            yield text.getvalue().encode()
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        IndexError,
        TypeError,
        ValueError,
        SyntaxError,
    ) as error:
        raise InputError(f"{file} is not a whole .xlsx workbook ({error}). Save it again.") from error


def _chosen_sheet(file: Location, stream: BinaryIO, name: str | None) -> Any:
    # It takes longer to import than a small run takes to read its input.
    import openpyxl

    parts = [part for part in zipfile.ZipFile(stream).infolist() if part.filename.endswith((".xml", ".rels"))]
    held = sum(part.file_size for part in parts if not part.filename.startswith(("xl/worksheets/", "xl/calcChain")))
    if held > MOST_HELD_BYTES or sum(part.file_size for part in parts) > MOST_UNPACKED_BYTES:
        raise InputError(
            f"{file} is too large a workbook: unpacked, the limit is {format_bytes(MOST_UNPACKED_BYTES)}, with "
            f"{format_bytes(MOST_HELD_BYTES)} of distinct texts. Save it as CSV."
        )
    # They are about styles and extensions that it doesn't keep, and only values are read.
    warnings.filterwarnings("ignore", module="openpyxl")
    sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets
    for sheet in sheets:
        # Some programs state a wrong size, and the rows beyond it would be lost.
        sheet.reset_dimensions()
    if named := [sheet for sheet in sheets if sheet.title == name]:
        return named[0]
    starts = {sheet: list(islice(_rows(sheet), 50)) for sheet in sheets if sheet.sheet_state == "visible"}
    filled = [sheet for sheet, rows in starts.items() if any(rows)]
    tables = [sheet for sheet in filled if sum(len(row) > 1 for row in starts[sheet]) > 1] or filled
    if len(tables) > 1:
        choices = " or ".join(f"--sheet {sheet.title!r}" for sheet in tables)
        raise InputError(f"{file} has rows on {len(tables)} sheets. Say which to read, with {choices}.")
    return (tables or sheets)[0]


def _rows(sheet: Any) -> Iterator[list[str]]:
    for cells in sheet.iter_rows():
        row = [_as_shown(cell) or _text(cell.value) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield row


def _as_shown(cell: Any) -> str | None:
    """A whole number in a format that pads it, such as ``00000`` or ``"SKU-"000``, is a code."""
    if type(cell.value) is not int or cell.value < 0 or not (around := _around_zeros(cell.number_format)):
        return None
    digits = str(cell.value).zfill(len(around) - 1)
    extra = len(digits) - len(around) + 2
    return "".join(chain(*zip(around, [digits[:extra], *digits[extra:], ""], strict=True)))


@lru_cache(256)
def _around_zeros(number_format: str | None) -> list[str] | None:
    """The texts before, between and after the zeros of a format that has nothing else, and several of them."""
    parts, texts = _CODE_PART.findall(code := (number_format or "").partition(";")[0]), [""]
    for part in parts:
        if part == "0":
            texts.append("")
        else:
            texts[-1] += part.strip('"').removeprefix("\\")
    return texts if "".join(parts) == code and len(texts) > 2 else None


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, date | time):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return "" if cell is None else str(cell)
