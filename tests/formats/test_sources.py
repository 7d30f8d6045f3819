"""Every source gives the rows that the clean CSV file does, and any other format is named."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import tarfile
import threading
import zipfile
from datetime import UTC, datetime
from uuid import UUID

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.catalogues.catalogue import Catalogue
from nearkin.formats.text import lines, workbook
from nearkin.storage import locate
from tests.formats.expected import CHAIN, ONES, RATED, ROWS, pairs, written
from tests.formats.test_ratings import read

COLUMNS = dict(zip(("user", "item", "rating"), map(list, zip(*ROWS, strict=True)), strict=True))


def saved(write):
    write(sink := io.BytesIO())
    return sink.getvalue()


def as_workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in formats:
            sheet[cell].number_format = formats[cell]
    return saved(book.save)


def as_text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows).encode()


SAVE = {
    "zstd": lambda rows: b"".join(pa.compress(as_text(some), "zstd", asbytes=True) for some in (rows[:2], rows[2:])),
    "bzip2": lambda rows: bz2.compress(as_text(rows[:2])) + bz2.compress(as_text(rows[2:])),
    "xz": lambda rows: lzma.compress(as_text(rows)),
    "spaces": lambda rows: b"# made up\n" + as_text(rows[:2], "  ") + b"% more\n\n" + as_text(rows[2:], " "),
    "json": lambda rows: "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]).encode(),
    "json array": lambda rows: b"[" + SAVE["json"](rows).replace(b"\n", b",").replace(b":", b":\n") + b"]",
    "xml": lambda rows: (
        pd.DataFrame(rows[1:], columns=rows[0], dtype=object).to_xml(index=False, parser="etree").encode()
    ),
    "json, gzipped": lambda rows: gzip.compress(SAVE["json"](rows)),
    "xlsx": lambda rows: as_workbook(Notes=[["Exported today"]], Rows=[["A title"], [], *rows], Empty=[]),
}


@pytest.mark.parametrize("source", SAVE)
def test_every_reader_takes_every_source(run, tmp_path, source):
    save = SAVE[source]
    assert run("recommend", save([list(COLUMNS), *ROWS])) == RATED
    files = {
        "--links": [("user", "friend"), (1, 2), (2, 3), (3, 4)],
        "--interests": [("user", "item"), (1, 5), (2, 5), (3, 6)],
        "--profiles": [("id", "x"), (1, 0), (2, 1.5), (3, 2), (4, 3)],
    }
    options = (part for option, rows in files.items() for part in (option, save(rows)))
    assert pairs(run("friends", *options, "--weights", "links=1", "--groups", "none")) == CHAIN
    (tmp_path / "items").write_bytes(save([("name", "sku", "price"), ("Tea", "007", 1.5), ("Jam", 8, 2)]))
    catalogue = Catalogue.read([InputFile(locate(str(tmp_path / "items")), 0, "")])
    assert (catalogue.ids.to_pylist(), catalogue.title_name) == (["007", "8"], "name")
    assert catalogue.column("price").to_pylist() == ["1.5", "2"]


@pytest.mark.parametrize("source", ["zstd", "bzip2", "xz", "xlsx"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, source):
    with pytest.raises(InputError, match="whole"):
        read(tmp_path, SAVE[source]([list(COLUMNS), *ROWS * 50])[:-9])


@pytest.mark.parametrize(
    ("text", "ids", "columns"),
    [
        ("1::Heat (1995)::Crime|Drama\n2::Up::\n", ["1", "2"], {"2": ["Heat (1995)", "Up"], "3": ["Crime|Drama", ""]}),
        ("item,name,tags\n1,A,a|b\n2,B,c|d\n1,C,e|f\n", ["1", "2"], {"name": ["A", "B"], "tags": ["a|b|e|f", "c|d"]}),
        (",artist,id\n0,x,5.0\n1,x,6.0\n2,y,\n", ["5", "6"], {"artist": ["x", "x"]}),
        ('{"id":1,"tags":["a","b"],"new":true}\n{"id":2}', ["1", "2"], {"tags": ["a|b", ""], "new": ["true", ""]}),
    ],
)
def test_catalogues(tmp_path, text, ids, columns):
    (tmp_path / "items").write_text(text)
    catalogue = Catalogue.read([InputFile(locate(str(tmp_path / "items")), 0, "")])
    assert catalogue.ids.to_pylist() == ids
    assert {name: catalogue.column(name).to_pylist() for name in catalogue.names} == columns


@pytest.mark.parametrize("chunk_bytes", [40, 1 << 20])
def test_json_lines_may_nest_and_change_types_and_have_bad_lines(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", chunk_bytes)
    start = "\ufeff" + '{"user": {"id": 1}, "props": {"sku": 2}, "stars": 3}\r\n' * 1001
    late = [
        *('{"user": {"id": "2"}, "props": {"sku": 5.0}, "stars": "4.5"}', "", "null", "[1]", '{"user": '),
        *('{"user": null, "props": {"sku": 2}}', '{"user": {"id": 3}, "props": {"sku": 2}}', "[" * 100_000),
    ]
    bad_rows = BadRows(9)
    rows = read(tmp_path, start + "\n".join(late), bad_rows=bad_rows, span_bytes=30_000)
    assert rows == [(1, 2, 3.0)] * 1001 + [(2, 5, 4.5)]
    assert sorted(int(place.split()[-1]) for place, _ in bad_rows.found) == [1004, 1005, 1006, 1008, 1009]
    with pytest.raises(InputError, match="line 2: 'user' holds several values"):
        read(tmp_path, '{"user": 1, "item": 2}\n{"user": [1, 2], "item": 2}\n')
    assert read(tmp_path, f'{{"user": {2**70}, "item": 1e3}}\n') == [(str(2**70), "1e3")]


def test_a_workbooks_dates_sheets_rows_and_limit(tmp_path, monkeypatch):
    moment = datetime(2024, 2, 1, 9, 30)
    rows = [("user", "item", "rating", "when"), (1.0, "007", 1.125, moment), (2, 8, 2, moment.date())]
    first, second = moment.replace(tzinfo=UTC), datetime(2024, 2, 1, tzinfo=UTC)
    assert read(tmp_path, as_workbook(A=rows), decimal="comma") == [(1, "007", 1.125, first), (2, "8", 2, second)]
    with pytest.raises(InputError, match="--sheet 'A' or --sheet 'B'"):
        read(tmp_path, as_workbook(A=rows, B=ROWS))
    assert read(tmp_path, as_workbook(A=rows, B=ROWS), sheet="B") == ROWS
    with pytest.raises(InputError, match="line 5: the rating '#N/A'"):
        read(tmp_path, as_workbook(A=[*rows, (), (1, 2, "#N/A", moment)]))
    with pytest.raises(InputError, match="rounded by a spreadsheet"):
        read(tmp_path, as_workbook(A=[(1, 2), (1234567890123456e3, 2)]))
    monkeypatch.setattr(workbook, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="too large a workbook"):
        read(tmp_path, as_workbook(A=rows))


def test_delimiter_settles_what_is_left(run):
    assert "--delimiter" in run.refused("recommend", written("", "{u}<>{i}<>{r}"))
    assert run("recommend", written("", "{u}<>{i}<>{r}"), "--delimiter", "<>") == RATED
    assert run("recommend", written("", "{u}|a,{i}"), "--delimiter", "|").startswith('1\t["a,73"')
    assert run("recommend", written("", "{u}\t{i}"), "--delimiter", "tab") == ONES


def test_files_that_were_joined_repeat_their_header(tmp_path):
    assert read(tmp_path, "\ufeffuser,item\r\n1,2\r\n\ufeffuser,item\r\n3,4\r\n") == [(1, 2), (3, 4)]


def test_parquet_in_folders_of_partitions(run, tmp_path):
    frame = pd.DataFrame(COLUMNS | {"day": [f"2024-01-0{user}" for user in COLUMNS["user"]]})
    duckdb.from_df(frame).write_parquet(str(tmp_path / "duckdb"), partition_by=["rating", "day"])
    pl.from_pandas(frame).write_parquet(tmp_path / "polars", partition_by=["user", "rating"])
    pq.write_to_dataset(pa.table(frame), tmp_path / "hive", ["item", "rating"])
    for writer in ("duckdb", "polars", "hive"):
        assert run("recommend", tmp_path / writer) == RATED
    assert run("recommend", tmp_path / "duckdb", "--day", "2024-01-02", "--where", "rating>1") == "1\t[73:5.0]\n"


def test_a_timestamp_of_any_name_is_the_time_and_sparks_are_in_utc(run, tmp_path):
    moments = pa.array([datetime(2024, 1, 1, 23, 30) if user < 3 else datetime(2024, 1, 1) for user, *_ in ROWS])
    pq.write_table(pa.table(COLUMNS | {"w": moments}), tmp_path / "local")
    pq.write_table(pa.table(COLUMNS | {"w": moments}), tmp_path / "spark", flavor="spark", store_schema=False)
    day = "--day", "2024-01-01", "--timezone", "Europe/Berlin"
    assert run("recommend", tmp_path / "local", *day) == RATED
    run("recommend", tmp_path / "spark", *day)
    assert "from 3 ratings" in run.said


def test_uuids_binary_ids_and_whole_floats(run, nearkin, tmp_path):
    frame = pd.DataFrame(COLUMNS | {"user": [str(UUID(int=user)) for user in COLUMNS["user"]]})
    duckdb.from_df(frame).select("user::uuid as user, item, rating").write_parquet(str(tmp_path / "uuids"))
    shown = run("recommend", tmp_path / "uuids")
    assert shown == "".join(f"{UUID(int=int(line[0]))}{line[1:]}\n" for line in RATED.splitlines())
    nearkin("export", run.output, "--to", tmp_path / "lists.csv")
    assert f"\n{UUID(int=3)},1,71," in (tmp_path / "lists.csv").read_text()
    pl.DataFrame(COLUMNS | {"user": [bytes([user]) for user in COLUMNS["user"]]}).write_parquet(tmp_path / "bytes")
    assert run("recommend", tmp_path / "bytes") == "0" + RATED.replace("\n", "\n0")[:-1]
    assert read(tmp_path, pa.table({"user": [1.0, np.nan, None], "item": [2, 3, 4]})) == [(1, 2)]
    with pytest.raises(InputError, match="may be rounded"):
        read(tmp_path, pa.table({"user": pa.array([2.0**24], pa.float32()), "item": [2]}))


def test_a_pipe_is_read(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[gzip.compress(as_text(ROWS))], daemon=True)
    writer.start()
    assert run("recommend", tmp_path / "pipe", "--partitions", 2) == RATED
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "folder/pipe")
    assert "is a pipe" in run.refused("recommend", tmp_path / "folder")


def _archive(sink):
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("ratings.csv", "1,2\n")


def _tar(sink):
    with tarfile.open(fileobj=sink, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("ratings.csv"))


OTHERS = {
    "zip archive": _archive,
    "tar archive": _tar,
    "ORC": pd.DataFrame(COLUMNS).to_orc,
    "Feather": pd.DataFrame(COLUMNS).to_feather,
    "Avro": pl.DataFrame(COLUMNS).write_avro,
    "pickle": lambda sink: pickle.dump(ROWS, sink),
    "NumPy": lambda sink: np.save(sink, ROWS),
    "JSON array": lambda sink: pd.DataFrame(COLUMNS).to_json(sink, orient="values"),
    "not an object on each line": lambda sink: sink.write(json.dumps(COLUMNS, indent=1).encode()),
    "web page": lambda sink: sink.write(b"<!DOCTYPE html>\n<p>Not found, sorry</p>"),
    "sqlite:///": lambda sink: sink.write(b"SQLite format 3\0" + bytes(99)),
}


@pytest.mark.parametrize("named", OTHERS)
def test_another_format_is_named(tmp_path, named):
    with pytest.raises(InputError, match=named) as refusal:
        read(tmp_path, saved(OTHERS[named]))
    assert "comma" not in str(refusal.value).removeprefix(str(tmp_path))
