"""A file as people save it gives the clean file's rows, or a message that names the cause."""

import gzip
import re
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.contract.inputs import InputFile, Notation
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.columns.opening import open_ratings
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.sources.detect import open_table
from nearkin.formats.text import lines
from nearkin.storage import locate
from tests.items.reference import both_tables, brute_force, write_rows

CLEAN = "user,item,rating,time\nzoë,101,1200.5,2024-01-31 17:05:00\nbo,7,3,2024-02-01 09:00:00\n"
FIRST, SECOND = (datetime(2024, *moment, tzinfo=UTC) for moment in [(1, 31, 17, 5), (2, 1, 9)])
ROWS = [("zoë", 101, 1200.5, FIRST), ("bo", 7, 3.0, SECOND)]


def read(folder, content, columns=None, span_bytes=1 << 30, id_type="auto", bad_rows=None, **notation):
    file = folder / "ratings"
    if isinstance(content, pa.Table):
        pq.write_table(content, file)
    else:
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    table = open_table(InputFile(locate(str(file)), file.stat().st_size, "", notation=Notation(**notation)))
    if table is None:
        return []
    ratings, rows = next(open_ratings([table], Choices(columns=columns)), None), []
    if ratings is None:
        return []
    for batch in (one for span in table.spans(span_bytes) for one in ratings.read(span, id_type, "UTC", bad_rows)):
        found = [batch.users.to_pylist(), batch.items.to_pylist()]
        if batch.ratings is not None:
            found.append(batch.ratings.tolist())
        if batch.times is not None:
            found.append([datetime.fromtimestamp(time // 10**9, UTC) for time in batch.times.tolist()])
        rows += zip(*found, strict=True)
    return rows


def with_times(first, second):
    return CLEAN.replace("2024-01-31 17:05:00", first).replace("2024-02-01 09:00:00", second)


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "no header": CLEAN.partition("\n")[2],
    "tabs": CLEAN.replace(",", "\t"),
    "double colons": CLEAN.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace("1200.5", "1.200,5"),
    "thousands spaces": CLEAN.replace(",", "\t").replace("1200.5", "1\u00a0200,5"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Ratings for January,,,\n\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "hint with no header": "sep=,\n" + CLEAN.partition("\n")[2],
    "empty rows": CLEAN.replace("\nbo", "\n\n,,,\n  \nbo") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "header spellings": CLEAN.replace("user,item,rating,time", "User ID,movieId, Stars ,TIMESTAMP"),
    "reordered and extra": ",note,time,item,rating,user\n"
    '0,"a,\nb",2024-01-31T17:05Z,101,1200.5,zoë\n'
    "1,,2024-02-01T10:00:00+01:00,7,3,bo\n",
    "epoch seconds": with_times("1706720700", "1706778000"),
    "epoch milliseconds": with_times("1706720700000", "1706778000000"),
    "epoch with fractions": with_times("1706720700.25", "1706778000.0"),
    "compact times": with_times("20240131170500", "20240201090000"),
    "UTC suffix": with_times("2024-01-31 17:05:00 UTC", "2024/02/01 09:00:00"),
    "day first": with_times("31/01/2024 17:05", "01/02/2024 09:00"),
    "month first": with_times("1/31/2024 5:05 PM", "2/1/2024 9:00 AM"),
    "dots": with_times("31.01.2024 17:05:00", "01.02.2024 09:00:00"),
    "month names": with_times("31 Jan 2024 17:05", "1 Feb 2024 09:00"),
}


@pytest.mark.parametrize("span_bytes", [7, 1 << 30])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_as_people_save_it(tmp_path, content, span_bytes):
    assert read(tmp_path, content, span_bytes=span_bytes) == ROWS


@pytest.mark.parametrize(
    ("content", "option", "settled"),
    [
        (CLEAN.encode("cp1252"), "line 2: not UTF-8.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-be"), "--encoding", {"encoding": "utf-16-be"}),
        (gzip.compress(CLEAN.encode("utf-16-le")), "--encoding", {"encoding": "utf-16-le"}),
    ],
)
def test_another_encoding_is_named_not_guessed(tmp_path, content, option, settled):
    with pytest.raises(InputError, match=option):
        read(tmp_path, content)
    assert read(tmp_path, content, **settled) == ROWS


def test_ambiguous_numbers_and_dates_need_an_option(tmp_path):
    with pytest.raises(InputError, match="--decimal"):
        read(tmp_path, "1;2;1.200\n")
    assert [read(tmp_path, "1;2;1.200\n", decimal=mark)[0][2] for mark in ("point", "comma")] == [1.2, 1200]
    with pytest.raises(InputError, match="--time-format"):
        read(tmp_path, "1,2,3,01/02/2024\n")
    assert read(tmp_path, "1,2,3,01/02/2024\n", time_format="%m/%d/%Y")[0][3].month == 1


def test_a_spreadsheets_days_are_not_taken_for_seconds(tmp_path):
    with pytest.raises(InputError, match="--time-format spreadsheet"):
        read(tmp_path, "1,2,3,45304.4166666667\n")
    clean = read(tmp_path, "1,2,3,2024-01-13 10:00\n1,3,3,2024-01-14\n")
    assert read(tmp_path, "1;2;3;45304,4166666667\n1;3;3;45305\n", time_format="spreadsheet") == clean
    assert read(tmp_path, "1,2,3,45304\n", time_format="epoch") == read(tmp_path, "1,2,3,1970-01-01 12:35:04\n")
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, "1,2,3,45304\n1,3,3,1700000000\n", time_format="spreadsheet")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,2,3\n\n4,5\n", "line 3: the row has 2 values"),
        ("1,2,3\r\n4,5,good\r\n", "line 2: the rating 'good' is not a number"),
        ("1,2,3\n4,5,\n", "line 2: the rating is empty"),
        ("1,2,3\n5,,1\n", "line 2: the item is missing"),
        ("1,2,3\n4,5,1e999\n", "line 2: the rating is inf"),
        ("1;2;3,5\n" * 300 + "4;5;2.5\n", "line 301: the rating .*decimal"),
        ("1,2,3,31.01.2024\n1,2,3,31.02.2024\n", "line 2: the time '31.02.2024' is not a time"),
        ('1,2,3\n4,"5,1\n6,7,8\n', "line 2: a quote is never closed"),
        ('1,2\n4,"5\n6,7"\n', "line 2: the item holds a line break"),
        ("1,2,1706720700\n", "looks like times"),
        ("1~2~3\n", "one column.*--delimiter"),
        ("user,customer,item\n1,2,3\n", "the user could be"),
        ("1," + "x" * 2000, "longer than 1024 bytes"),
        ("1,2\n" * 20_000 + "x" * 6_000_000, "longer than 1 MiB"),
        (gzip.compress(b"1,2\n" * 100, mtime=0)[:-9], "not a whole gzip file"),
        (b"PAR1 cut short", "not a whole Parquet file"),
        (b"PK\x03\x04", "spreadsheet"),
        (pa.table({"user": [1.5], "item": [2]}), "row 1: the user 1.5 is a float"),
        (pa.table({"user": [1, 2], "item": [2, None]}), "row 2: the item is missing"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_place_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("odd", ["007", "+7", "-0", "0x7", "7.5", "1e3", "2024-01-31", str(2**63)])
def test_an_id_is_kept_as_written(tmp_path, odd):
    assert read(tmp_path, "1,7\n" * 300 + f"1,{odd}\n")[-2:] == [(1, "7"), (1, odd)]


def test_a_named_time_is_no_rating_and_unknown_names_are_ids(tmp_path):
    assert read(tmp_path, "user,item,timestamp\n1,2,1706720700\n") == [(1, 2, FIRST)]
    assert read(tmp_path, "who,what,price\n1,2,9.99\n") == [(1, 2)]
    assert read(tmp_path, "who,what,price\n1,2,9.99\n", {"user": "what", "item": "1", "rating": "Price"}) == [
        (2, 1, 9.99)
    ]


def test_ids_of_files_agree_when_the_first_text_id_comes_late(nearkin, tmp_path):
    write_rows(tmp_path / "in/a.csv", [(1, 10), (1, 9), (2, 10)])
    pq.write_table(pa.table({"user": pa.array([3, 3], pa.int32()), "item": ["10", "010"]}), tmp_path / "in/b.parquet")
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out")
    rows = [(1, "10", 1), (1, "9", 1), (2, "10", 1), (3, "10", 1), (3, "010", 1)]
    assert both_tables(tmp_path / "out") == brute_force(rows)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([1, 2], pa.int16()),
        pa.array([1, 2**64 - 1], pa.uint64()),
        pa.array(["1", "2"]).dictionary_encode(),
        pa.array([b"a" * 16, b"b" * 16], pa.binary(16)),
        pa.array([1, 2], pa.decimal128(20)),
    ],
    ids=lambda ids: str(ids.type),
)
def test_parquet_ids_keep_their_type(nearkin, tmp_path, ids):
    pq.write_table(pa.table({"user": ids.take([0, 0, 1]), "item": ids.take([0, 1, 0])}), tmp_path / "in")
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out", "--partitions", 2)
    table = pq.read_table(tmp_path / "out/recommendations")
    assert table["user"].type == table["item"].type == getattr(ids.type, "value_type", ids.type)
    assert table["user"].to_pylist() == table["item"].to_pylist() == ids.to_pylist()[1:]
    shown = nearkin("show", tmp_path / "out").out
    assert nearkin("show", tmp_path / "out", "--user", shown.partition("\t")[0]).out == shown


@pytest.mark.parametrize("partitions", [1, 5])
def test_bad_rows_are_set_aside_with_line_and_reason(nearkin, tmp_path, monkeypatch, partitions):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 64)
    good = [(user, item, 2) for user in range(9) for item in range(user, user + 4)]
    rows = [*good[:3], (1, 2), *good[3:20], (1, 99, "=1+1"), (), *good[20:], ("text", "", 1), (1, 2, 3, 4)]
    run = ["recommend", write_rows(tmp_path / "in.csv", rows), "--output", tmp_path / "out", "--partitions", partitions]
    assert "in.csv, line 4: the row has 2 values" in nearkin.refuses(*run)
    assert "More rows are bad than --max-bad-rows 3" in nearkin.refuses(*run, "--max-bad-rows", 3)
    assert "Set 4 bad rows aside" in nearkin(*run, "--max-bad-rows", 4).err
    assert both_tables(tmp_path / "out") == brute_force(good)
    listed = [line.split(",", 2) for line in (tmp_path / "out/bad_rows/rows.csv").read_text().splitlines()[1:]]
    assert [int(line) for _, line, _ in listed] == [4, 22, 40, 41]
    assert "the item is missing" in listed[2][2]
    assert '"BAD_ROWS": 4' in nearkin("show", tmp_path / "out", "--counters").out
    nearkin("recommend", write_rows(tmp_path / "in.csv", good), "--output", tmp_path / "out")
    assert not (tmp_path / "out/bad_rows").exists()


PIECES = [b"1", b"07", b"a", b"2.5", b",", b",", b"\n", b"\n", b"\r", b'"', b" ", b";", b"::", b"\t", b"\xff", b"user"]


@given(st.lists(st.sampled_from(PIECES), max_size=40), st.booleans(), st.sampled_from([0, 5]))
@pytest.mark.parametrize("start", [b"", b"1,2\n3,4\n", b"user;item;rating\n", b"1,2,3,4\n"])
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, start, pieces, divided, allowed):
    folder, content = tmp_path_factory.mktemp("fuzz"), start + b"".join(pieces)
    try:
        rows = read(folder, content, span_bytes=5 if divided else 1000, id_type="string", bad_rows=BadRows(allowed))
    except InputError as error:
        assert str(folder) in str(error)
    else:
        assert rows == read(folder, content, id_type="string", bad_rows=BadRows(allowed))


@pytest.mark.parametrize("blank", ["", "n/a", "0"])
def test_a_blank_among_a_spreadsheets_days_hides_nothing(tmp_path, blank):
    text = f"1,2,3,45304.5\n1,3,3,{blank}\n1,4,3,45305\n1,5,3,45306\n"
    with pytest.raises(InputError, match="--time-format spreadsheet"):
        read(tmp_path, text, bad_rows=BadRows(5))
    rows = read(tmp_path, text, bad_rows=BadRows(5), time_format="spreadsheet")
    assert [row[3].isoformat()[:13] for row in rows] == ["2024-01-13T12", "2024-01-14T00", "2024-01-15T00"]


def test_a_late_number_that_could_be_either_is_refused_as_an_early_one(tmp_path):
    with pytest.raises(InputError, match=r"is 1\.200 a fraction.*--decimal"):
        read(tmp_path, "1;2;3\n" * 300 + "1;2;1.200\n", bad_rows=BadRows(5))
    assert read(tmp_path, "1;2;3\n" * 300 + "1;2;2.5\n")[-1] == (1, 2, 2.5)


@pytest.mark.parametrize("misfit", ["99991231", "20240231", "1706720700", "2024-01-31"])
@pytest.mark.parametrize("span_bytes", [20, 1 << 30])
def test_a_file_has_one_way_of_writing_times(tmp_path, misfit, span_bytes):
    bad_rows = BadRows(5)
    rows = read(
        tmp_path, f"1,2,3,20240131\n1,2,3,{misfit}\n" + "1,2,3,20240131\n" * 3, None, span_bytes, "auto", bad_rows
    )
    assert [row[3] for row in rows] == [datetime(2024, 1, 31, tzinfo=UTC)] * 4
    assert [place[-6:] for place, _ in bad_rows.found] == ["line 2"]


def test_both_formats_that_are_offered_for_a_date_work(tmp_path):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "1,2,3,3/1/2024 8:00\n")
    offered = re.findall(r"--time-format '(.*?)'", str(refusal.value))
    assert [read(tmp_path, "1,2,3,3/1/2024 8:00\n", time_format=one)[0][3].month for one in offered] == [1, 3]


def test_a_time_of_day_in_a_column_of_its_own(tmp_path):
    text = "user,item,rating,date,time\nzoë,101,1200.5,31/01/2024,5:05 PM\nbo,7,3,01/02/2024,09:00:00\n"
    assert read(tmp_path, text) == ROWS


@pytest.mark.parametrize("missing", ["NA", "NULL", r"\N", "nan"])
def test_a_missing_value_is_a_guest_unless_ids_are_kept_as_written(tmp_path, missing):
    assert read(tmp_path, "1.0,7\n" * 300 + f"{missing},7\n2,7.0\n")[-2:] == [(1, 7), (2, 7)]
    assert read(tmp_path, f"1,7\n{missing},7\n", id_type="string")[-1] == (missing, "7")
    assert read(tmp_path, f"user,item\nDE,1.0\n{missing},1.5\n") == [("DE", "1.0")]
    with pytest.raises(InputError, match="line 2: the item is missing"):
        read(tmp_path, f"1,7\n1,{missing}\n")


def test_whole_numbers_with_exponents_and_a_title_above_numbers(tmp_path):
    assert read(tmp_path, "1.000000e+00 1e+05 -2\n2E+00 1.2e+07 \u22123\n") == [(1, 100_000, -2), (2, 12_000_000, -3)]
    with pytest.raises(InputError, match=r"line 2: the item '1\.23457E\+11' was rounded"):
        read(tmp_path, "1,2\n1,1.23457E+11\n")
    assert read(tmp_path, "A report,\n,\n1,2\n") == [(1, 2)]
