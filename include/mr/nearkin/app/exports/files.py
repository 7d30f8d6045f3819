"""Exports to a file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

from nearkin.app.exports.exported import Exported
from nearkin.app.exports.places import check_nothing_is_lost
from nearkin.app.printing import result_lines
from nearkin.errors import InputError
from nearkin.formats.sources import java_system
from nearkin.results.export_log import log_export
from nearkin.results.selection import Selection
from nearkin.storage import Location

_TEXT_FORMS = {"csv": "csv", "jsonl": "json", "json": "json", "mahout": "text", "text": "text"}
_JAVA_FORMS = {
    "preparevectors": ("vectors", java_system.write_vectors),
    "caldistance": ("distances", java_system.write_distances),
}
_ENDINGS = {"csv": "csv", "jsonl": "jsonl", "json": "jsonl", "ndjson": "jsonl", "txt": "mahout"}
_CHOICES = "csv, jsonl, mahout, preparevectors or caldistance"
_PACKAGE = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,99}")
_LINES_AT_ONCE = 16_384


def export_file(exported: Exported, target: Location, form: str | None, java_package: str) -> str:
    result, table = exported.result, exported.table
    form = form or _form_by_name(target, table)
    check_nothing_is_lost(result, target)
    remarks: list[str] = []
    if form in _JAVA_FORMS:
        name, write = _JAVA_FORMS[form]
        if name not in result.manifest.tables or table not in (None, name):
            raise InputError(f"The format {form} holds the table {name} of nearkin distances, and no other.")
        if not _PACKAGE.fullmatch(java_package):
            raise InputError("--java-package must be a Java package's name, such as com.fz.filter.keytype.")
        with _writing(replace(exported, table=name), target) as sink:
            write(sink, result.batches(name), java_package)
    elif form in _TEXT_FORMS:
        name = exported.name
        lines = result_lines(result, Selection(name, whole=True, tell=remarks.append), _TEXT_FORMS[form])
        with _writing(exported, target) as sink:
            while some := list(islice(lines, _LINES_AT_ONCE)):
                sink.write(("\n".join(some) + "\n").encode())
    else:
        raise InputError(f"There is no format {form!r}. Give {_CHOICES}.")
    log_export(result.output, str(target))
    return " ".join([f"Exported {name} to {target} as {form}.", *remarks])


@contextmanager
def _writing(exported: Exported, target: Location) -> Iterator[BinaryIO]:
    # A link stays, and the file that it leads to is replaced.
    with target.resolved().writing(durable=True) as sink:
        yield sink
        # If the table has no rows, a bare header was written, and a file of any other size holds something else.
        if (old := target.stat()) and old.size not in (0, sink.tell()):
            exported.check_may_replace_rows(str(target))


def _form_by_name(target: Location, table: str | None) -> str:
    stem, _, ending = target.name.lower().rpartition(".")
    if ending in _JAVA_FORMS or (ending == "seq" and stem in _JAVA_FORMS):
        return ending if ending in _JAVA_FORMS else stem
    if ending == "seq":
        return "preparevectors" if table == "vectors" else "caldistance"
    if not stem or ending not in _ENDINGS:
        raise InputError(f"The name of {target} doesn't tell its format. Give --format {_CHOICES}.")
    return _ENDINGS[ending]
