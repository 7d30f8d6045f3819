"""Ratings, interests and links from a database's table or view."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from tests.items.reference import both_tables, brute_force

pytest_plugins = ["tests.postgres", "tests.servers"]

BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2026, 3, 1, tzinfo=BERLIN)
ROWS = [(n % 7, n * n % 31, 1 + n % 5, (START + timedelta(hours=4 * n))) for n in range(150)]
DAY = "--day", "2026-03-12", "--window-days", 3, "--timezone", "Europe/Berlin"
WINDOW = [row for row in ROWS if 10 <= row[3].day <= 12]
EARLIER = [row for row in ROWS if row[3].day < 10]
STORED = {
    "timestamptz": lambda time: time,
    "timestamp": lambda time: time.replace(tzinfo=None),
    "date": lambda time: time.date(),
    "text": lambda time: time.astimezone(UTC).isoformat(),
    "bigint": lambda time: int(time.timestamp()) * 1000,
    "int": lambda time: int(f"{time:%Y%m%d}"),
}


def sqlite(tmp_path, script, rows=()):
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.executescript(script)
        for row in rows:
            database.execute("insert into log values (?, ?, ?, ?)", row)
    return f"sqlite:///{tmp_path}/db"


@pytest.mark.parametrize("kind", [*STORED, "sqlite text", "sqlite bigint"])
def test_the_day_and_the_window_are_in_the_query(nearkin, request, tmp_path, kind):
    rows = [(*row[:3], STORED[kind.split()[-1]](row[3])) for row in ROWS]
    script = f"create table log (customer_id int, sku int, stars real, made {kind.split()[-1]});"
    script += "create view recent as select customer_id, sku, stars, made as created_at from log"
    if kind.startswith("sqlite"):
        url = sqlite(tmp_path, script, rows)
    else:
        (postgres := request.getfixturevalue("postgres"))(script)
        with postgres.connect() as connection:
            connection.cursor().executemany("insert into log values (%s, %s, %s, %s)", rows)
        url = postgres.url
    nearkin("recommend", url, "--table", "recent", "--output", tmp_path / "out", *DAY)
    assert both_tables(tmp_path / "out", "2026-03-12") == brute_force(WINDOW, earlier=EARLIER) != brute_force(WINDOW)
    counters = json.loads(nearkin("show", tmp_path / "out", "--counters").out)["read_ratings"]
    assert counters["ROWS_AFTER_DAY"] <= (13 if "text" in kind else 0)
    assert counters["ROWS_USED"] == len(WINDOW)


@pytest.mark.parametrize(("kind", "zone"), [("timestamp", UTC), ("datetime", BERLIN)])
def test_mysqls_times_are_cut_into_the_shops_days(nearkin, either_mysql, tmp_path, kind, zone):
    either_mysql(f"create table log (id serial primary key, customer_id int, sku int, stars real, created_at {kind})")
    values = ", ".join(str((*row[:3], f"{row[3].astimezone(zone):%F %T}")) for row in ROWS)
    either_mysql("set global time_zone = '+00:00'")
    either_mysql(f"insert into log (customer_id, sku, stars, created_at) values {values}")
    either_mysql("set global time_zone = '-07:00'")
    nearkin("recommend", either_mysql.url, "--table", "log", "--output", tmp_path, *DAY)
    assert both_tables(tmp_path, "2026-03-12") == brute_force(WINDOW, earlier=EARLIER)
    counters = json.loads(nearkin("show", tmp_path, "--counters").out)["read_ratings"]
    assert (counters["ROWS_USED"], counters["ROWS_AFTER_DAY"]) == (len(WINDOW), 0)


def test_events_guests_and_a_changed_table(nearkin, postgres, tmp_path):
    ann, bo = UUID(int=1), UUID(int=2)
    postgres("create table log (id serial primary key, user_id uuid, item_id numeric, event text, qty int, at date)")
    rows = [(ann, 1, "view", 1, 9), (ann, 2, "buy", 1, 9), (None, 3, "buy", 1, 9), (bo, 1, "buy", 1, 9)]
    for *row, day in [*rows, (bo, 2, "buy", -1, 1), (bo, 2, "return", 1, 1)]:
        postgres("insert into log values (default, %s, %s, %s, %s, %s)", [*row, f"2026-03-0{day}"])
    run = "recommend", postgres.url, "--table", "log", "--output", tmp_path, "--events", "view=1,buy=5"
    run += "--where", "qty>0", "--day", "2026-03-09", "--window-days", 2
    said = nearkin(*run).err
    assert nearkin("show", tmp_path).out == f"{ann}\t[1:7.0]\n{bo}\t[2:5.0]\n"
    postgres("update log set event = 'view' where event = 'buy'")
    nearkin(*run)
    assert nearkin("show", tmp_path).out == f"{bo}\t[2:1.0]\n"
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert postgres.password not in said + kept.decode("latin-1")
    postgres("update log set at = null where id = 1")
    assert f"row with the id {ann}: the time is missing" in nearkin.refuses(*run)


def test_friends_from_tables(nearkin, tmp_path):
    url = sqlite(
        tmp_path,
        """create table links (user_id, friend_id); insert into links values (1, 2), (2, 3);
        create table plays (user_id, artist_id, plays); insert into plays values (1, 9, 4), (4, 9, 2)""",
    )

    def suggested(*options):
        nearkin("friends", "--output", tmp_path / "out", *options)
        return sorted(line[:3] for line in nearkin("show", tmp_path / "out").out.splitlines())

    assert suggested("--links", url, "--table", "links") == ["1\t3", "3\t1"]
    assert suggested("--follows", url, "--follow-table", "links") == ["1\t3", "2\t1", "3\t2"]
    both = "--links", url, "--link-table", "links", "--interests", url
    assert "--interest-table" in nearkin.refuses("friends", "--output", tmp_path / "out", *both)
    assert suggested(*both, "--interest-table", "plays") == ["1\t3", "1\t4", "3\t1", "4\t1"]
