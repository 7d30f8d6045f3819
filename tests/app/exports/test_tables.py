import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest
from psycopg import sql

from nearkin.app.exports import export
from nearkin.results.result import Result
from nearkin.storage import locate

pytest_plugins = ["tests.postgres"]


def test_a_table_is_made_and_then_refilled_under_its_views(nearkin, postgres, recommended):
    said = nearkin("export", recommended, "--to", postgres.url).err
    assert said == "Exported 14 rows of recommendations to the table recommendations.\n"
    postgres("create view best as select * from recommendations where rank = 1; update recommendations set score = 0")
    nearkin("export", recommended, "--to", postgres.url)
    assert postgres('select * from best order by "user"')[:2] == [(1, 1, 104, 33.5), (2, 1, 106, 20.5)]
    assert postgres("select count(*) from recommendations") == [(14,)]


def test_readers_see_the_old_rows_until_the_end_and_after_a_failure(nearkin, postgres, distances_of, monkeypatch):
    nearkin("export", distances_of([1, 2]), "--to", postgres.url)
    result, real, seen = distances_of(range(300)), Result.batches, []

    def failing(*arguments):
        yield from real(*arguments)
        seen.extend(postgres("table distances"))
        raise OSError("The disk failed")

    monkeypatch.setattr(Result, "batches", failing)
    assert nearkin.attempt("export", result, "--to", postgres.url).code == 1
    assert seen == postgres("table distances") == [(1.0, 1, 2)]


def test_a_row_that_the_database_refuses_undoes_the_export(nearkin, postgres, distances_of):
    postgres("create table distances (distance float check (distance < 2), id1 int, id2 int)")
    postgres("insert into distances values (0, 8, 9)")
    assert "check constraint" in nearkin.refuses("export", distances_of([1, 2, 3]), "--to", postgres.url)
    assert postgres("table distances") == [(0.0, 8, 9)]


def test_exports_side_by_side_leave_each_row_once(postgres, distances_of):
    result = Result.open(locate(str(distances_of(range(200)))))
    export(result, postgres.url)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: export(result, postgres.url), range(3)))
    assert postgres("select count(*) from distances") == [(19_900,)]


@pytest.mark.parametrize("name", ['x"; drop table other; --', "100% %s :name", "Mixed Case", "select", "é'\\"])
def test_odd_names_and_ids_stay_text(nearkin, postgres, distances_of, name):
    postgres("create schema shop; create table other ()")
    result = distances_of(["'); drop table other; --", "\\N"])
    for _ in range(2):
        nearkin("export", result, "--to", postgres.url, "--into", f"shop.{name}")
    assert postgres(sql.SQL("table {}").format(sql.Identifier("shop", name))) == [
        (1.0, "'); drop table other; --", "\\N")
    ]
    assert postgres("table other") == []


def test_other_tables_and_the_input_are_left_alone(nearkin, postgres, distances_of, tmp_path):
    postgres(
        "create table users as select 1 as id, 0.0 as x union select 2, 1; create table orders as select 5 as total"
    )
    postgres("create table numbers (distance float, id1 int, id2 int)")
    nearkin("distances", postgres.url, "--table", "users", "--output", tmp_path / "sql")
    to = "--to", postgres.url, "--into"
    assert "computed from" in nearkin.refuses("export", tmp_path / "sql", "--table", "vectors", *to, "public.users")
    assert "left alone" in nearkin.refuses("export", tmp_path / "sql", *to, "orders")
    assert "63 bytes" in nearkin.refuses("export", tmp_path / "sql", *to, "é" * 40)
    assert "007" in nearkin.refuses("export", distances_of(["007", "7"]), *to, "numbers")
    assert postgres("table orders") == [(5,)]


def test_a_wrong_password_is_not_shown(nearkin, postgres, recommended):
    message = nearkin.refuses("export", recommended, "--to", postgres.url.replace(postgres.password, "wr0ng"))
    assert "authentication failed" in message
    assert "wr0ng" not in message


def test_sqlite(nearkin, recommended, tmp_path):
    for _ in range(2):
        nearkin("export", recommended, "--to", f"sqlite:///{tmp_path}/shop.db")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        assert database.execute("select count(*), max(score) from recommendations").fetchall() == [(14, 37.0)]


def sqlite(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    "users",
    [pa.array([5, 2**64 - 2, 2**64 - 1], pa.uint64()), pa.array([Decimal(10**30 + n) for n in range(3)])],
    ids=["uint64", "decimal"],
)
def test_ids_past_64_signed_bits_are_exact_or_refused(nearkin, postgres, recommended_to, tmp_path, users):
    result, file = recommended_to(users), tmp_path / "shop.db"
    for url in [postgres.url, f"sqlite:///{file}"] * 2:
        nearkin("export", result, "--to", url)
    for found in (postgres("table recommendations"), sqlite(file, "select * from recommendations")):
        assert [int(row[0]) for row in found] == users.to_pylist()
    sqlite(file, "create table numbers (user numeric(38, 0), rank int, item int, score double)")
    message = nearkin.refuses("export", result, "--to", f"sqlite:///{file}", "--into", "numbers")
    assert f"can't hold {users[2]} exactly" in message


def test_small_unsigned_ids_fit_a_sqlite_column_of_numbers(nearkin, recommended_to, tmp_path):
    sqlite(tmp_path / "shop.db", "create table recommendations (user numeric(38, 0), rank int, item int, score double)")
    nearkin("export", recommended_to(pa.array([1, 2**63 - 1], pa.uint64())), "--to", f"sqlite:///{tmp_path}/shop.db")
    assert sqlite(tmp_path / "shop.db", "select user from recommendations") == [(1,), (2**63 - 1,)]


@pytest.mark.parametrize(
    ("column", "ids", "cause"),
    [
        ("real", [2**24, 2**24 + 1], "can't hold 16777217 exactly"),
        ("inexact", [-(2**24) - 1, 1], "can't hold -16777217 exactly"),
        ("float", [2**53, 2**53 + 1], "exactly"),
        ("numeric(5, -1)", [11, 12], "exactly"),
        ("int", [1, 2**31], "out of range"),
        ("varchar(2)", [1, 100], "too long"),
        ("varchar(2)", ["a", "ab "], "spaces"),
        ("char(5)", ["a", "a "], "spaces"),
        ("date", [20260101, 20260102], "can't hold ids"),
        ("real", [1, 999_999], None),
        ("text", [1, 2**60], None),
    ],
)
def test_a_column_holds_every_id_exactly_or_is_refused(nearkin, postgres, recommended_to, column, ids, cause):
    postgres("create domain inexact as real")
    postgres(f'create table recommendations ("user" {column}, rank int, item int, score real)')
    command = "export", recommended_to(ids), "--to", postgres.url
    assert cause in nearkin.refuses(*command) if cause else nearkin(*command)
    assert [int(user) for user, *_ in postgres("table recommendations")] == ([] if cause else ids)


def test_a_new_table_has_an_index_for_its_look_up(nearkin, postgres, recommended):
    nearkin("export", recommended, "--to", postgres.url)
    postgres("alter table recommendations rename to earlier")
    for table in ("recommendations", "recommendations", "similar_items"):
        nearkin("export", recommended, "--to", postgres.url, "--table", table)
    found = postgres("select tablename, split_part(indexdef, 'btree ', 2) from pg_indexes where schemaname = 'public'")
    assert sorted(found) == [
        ("earlier", '("user", rank)'),
        ("recommendations", '("user", rank)'),
        ("similar_items", "(item, rank)"),
    ]


def test_every_table_is_refilled_under_a_publication(nearkin, postgres, worked_example, distances_of, tmp_path):
    postgres("create publication everything for all tables")
    nearkin("recommend", worked_example, "--output", tmp_path / "lists", "--fallback", "--min-prefs", 4)
    for result in (tmp_path / "lists", distances_of([1, 2, 3])):
        for table in [*Result.open(locate(str(result))).manifest.tables] * 2:
            nearkin("export", result, "--to", postgres.url, "--table", table)
    keyed = postgres("select conrelid::regclass::text from pg_constraint where contype = 'p' and oid > 16383")
    assert {"recommendations", "popular_items", "items", "distances", "vectors"} <= {name for (name,) in keyed}
    assert postgres("select relname from pg_class where relreplident = 'f'") == [("unserved",)]


def test_a_database_that_might_lose_the_rows_is_refused(nearkin, distances_of, tmp_path):
    result = distances_of([1, 2])
    for url, cause in [
        ("trino://127.0.0.1/shop", "transactions"),
        ("sqlite://", "in memory"),
        ("sqlite:///:memory:", "in memory"),
        ("sqlite:///file:shop?mode=memory&uri=true", "in memory"),
        (f"sqlite:///{result}/x.db", "Nearkin's results"),
        (f"sqlite:///file:{result}/x.db?uri=true", "Nearkin's results"),
        (f"sqlite:///{tmp_path}/in/x.db", "input"),
    ]:
        assert cause in nearkin.refuses("export", result, "--to", url)
    assert not list(tmp_path.rglob("*.db"))


def test_sqlite_takes_a_result_beside_its_input(nearkin, tmp_path):
    sqlite(file := tmp_path / "shop.db", "create table users as select 1 as id, 0.0 as x union select 2, 1")
    nearkin("distances", f"sqlite:///{file}", "--table", "users", "--output", tmp_path / "out")
    nearkin("export", tmp_path / "out", "--to", f"sqlite:///{file}")
    assert sqlite(file, "select * from distances") == [(1, 1, 2)]


def test_no_rows_replace_some_only_by_force(nearkin, postgres, no_pairs):
    for _ in range(2):
        nearkin("export", no_pairs, "--to", f"{postgres.url}?autocommit=true")
    postgres("insert into distances values (1, 2, 3)")
    assert "would empty the table distances" in nearkin.refuses("export", no_pairs, "--to", postgres.url)
    assert postgres("table distances") == [(1.0, 2, 3)]
    export(Result.open(locate(str(no_pairs))), postgres.url, force=True)
    assert postgres("table distances") == []
