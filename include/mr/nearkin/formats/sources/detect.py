"""Tells a file's format from its first bytes, never from its name."""

import re
from dataclasses import replace

from nearkin.contract.inputs import InputFile, Notation
from nearkin.errors import InputError
from nearkin.extras import needing
from nearkin.formats.sources.java_system import VectorsFile
from nearkin.formats.sources.json_lines import JsonLines
from nearkin.formats.sources.lakes import DELTA, snapshot_of
from nearkin.formats.sources.parquet import ParquetTable
from nearkin.formats.sources.sequence_file import is_sequence_file
from nearkin.formats.sources.xml_rows import XmlRows, looks_like_xml
from nearkin.formats.table import InputTable
from nearkin.formats.text.delimited import open_delimited
from nearkin.formats.text.json_array import is_json_array
from nearkin.formats.text.lines import WORKBOOK, TextFile
from nearkin.formats.text.workbook import is_workbook

_PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ",
}
_UNPACK, _CONVERT = "Unpack it", "Save it as CSV, JSON Lines or Parquet"
_OTHER_FORMATS = {
    rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis": "an OpenDocument spreadsheet. Save it as .xlsx or CSV",
    rb"PK\x03\x04": f"a zip archive, or a spreadsheet that is no whole .xlsx. {_UNPACK}, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet in the old .xls format, or one with a password. Save it as .xlsx or CSV",
    rb".{257}ustar(  )?\x00": f"a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": f"a 7z or RAR archive. {_UNPACK}",
    rb"\x04\x22\x4d\x18|\xff\x06\x00\x00sNaPpY|\x89LZO": f"compressed with LZ4, Snappy or LZO. {_UNPACK}",
    rb"PAR1|" + rb"|".join(_PACKINGS.values()): f"compressed twice over. {_UNPACK} once",
    rb"SQLite format 3\x00": "a SQLite database. Give it as sqlite:///PATH, with --table",
    rb".{8}DUCK[\x00-\x7f]\x00": f"a DuckDB database. {_CONVERT}",
    rb"PGDMP|--\s+(-- )?(PostgreSQL|MySQL|MariaDB) (database )?dump": "a database's dump. Load it, and give its URL",
    rb"ORC.{0,64}[\x00-\x08]": f"an ORC file. {_CONVERT}",
    rb"Obj\x01": f"an Avro file. {_CONVERT}",
    rb"ARROW1\x00|FEA1\x00|\xff\xff\xff\xff": f"an Arrow or Feather file. {_CONVERT}",
    rb"SEQ[\x01-\x06]": f"a SequenceFile, which is read only as profiles. {_CONVERT}",
    rb"\x89HDF|MATLAB \S+ MAT-file": f"an HDF5 or MATLAB file. {_CONVERT}",
    rb"\x93NUMPY": f"a NumPy array. {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle. {_CONVERT}",
    rb"%PDF-": f"a PDF document. {_CONVERT}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
    rb"%%MatrixMarket matrix array": "a dense matrix. Save a row for each of its values",
    rb"\s*<(?i:!doctype html|html)": "a web page. Did its download fail?",
    rb"(\xef\xbb\xbf)?\s*\[\s*\[": "a JSON array of arrays. Save it with an object for each row",
    rb"\s*\{u?'": "Python's dictionaries, not JSON. Save it as JSON Lines",
}
_ANY_OTHER = b"|".join(_OTHER_FORMATS)
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?(?:(?:#|//|```).*\n)*+\s*\{\s*["}]')


def open_table(source: InputFile, *, profiles: bool = False) -> InputTable | None:
    """None if the file holds nothing at all. Some formats hold only ``profiles``."""
    file, notation = source.location, source.notation
    if snapshot := snapshot_of(source):
        return _open_lake(source, *snapshot)
    with file.open() as stream:
        start = stream.read(1024)
        if start.startswith(b"PK\x03\x04") and is_workbook(stream):
            saved = Notation(time_format=notation.time_format, delimiter=",")
            return _open_text(TextFile(file, source.size, WORKBOOK, sheet=notation.sheet), saved)
    if start.startswith(b"PAR1"):
        return ParquetTable.open(file, notation)
    text = TextFile(
        file, source.size, next((name for name, magic in _PACKINGS.items() if re.match(magic, start)), None)
    )
    if text.packing:
        with text.open() as stream:
            start = stream.read(1024)
    if profiles and is_sequence_file(start):
        return VectorsFile.open(file)
    if re.match(_ANY_OTHER, start, re.DOTALL):
        what = next(what for magic, what in _OTHER_FORMATS.items() if re.match(magic, start, re.DOTALL))
        raise InputError(f"{file} is {what}{'.' * (what[-1] != '?')}")
    if looks_like_xml(start):
        return XmlRows.open(text, notation)
    return _open_text(text.in_encoding(notation.encoding), notation)


def _open_text(text: TextFile, notation: Notation) -> InputTable | None:
    text, sample, ended = text.sampled()
    if is_json_array(sample, ended=ended):
        text, sample, ended = replace(text, is_array=True).sampled()
    if b"\0" in sample:
        raise InputError(f"{text.file} holds NUL bytes: it is binary, or not {notation.encoding}. See --encoding.")
    lines = sample if ended else sample[: sample.rfind(text.line_end) + 1]
    if _JSON_OBJECT.match(lines):
        return JsonLines.open(text, lines, notation, has_more=not ended)
    table = open_delimited(text, lines, notation)
    if table is None and not ended:
        raise InputError(f"{text.file} has no row of at most 1 MiB near its start. Is this a file of rows?")
    return table


def _open_lake(source: InputFile, kind: str, name: str) -> InputTable | None:
    from nearkin.formats.sources.lake_table import LakeTable

    with needing(f"The {kind} table {source.location}", kind.lower()):
        if kind == DELTA:
            from nearkin.formats.sources.delta import DeltaSnapshot

            return LakeTable.open(source.location, DeltaSnapshot(source.location, int(name)), source.notation)
        from nearkin.formats.sources.iceberg import IcebergSnapshot

        return LakeTable.open(source.location, IcebergSnapshot(source.location, name), source.notation)


def open_database(url: str, name: str, notation: Notation) -> InputTable:
    # SQLAlchemy takes longer to import than a small run takes in all.
    from nearkin.formats.sources.database_table import DatabaseTable

    return DatabaseTable.open(url, name, notation)
