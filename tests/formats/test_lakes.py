"""Delta and Iceberg tables, as their own libraries write them, are read at one snapshot and never as plain files."""

import json
import shutil
import sys
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from nearkin.formats.sources.detect import open_table
from nearkin.formats.table import WHOLE
from nearkin.items.settings import RecommendSettings
from nearkin.runs.days import awaited, list_source
from nearkin.storage import locate
from tests.formats.expected import ONES, ROWS, written

pytest_plugins = ["tests.buckets"]

LEAVER = 9
TIMES = {
    "instants": lambda day: datetime(2024, 1, day, 23, 30, tzinfo=UTC),
    "clock times": lambda day: datetime(2024, 1, day, 23, 30),
    "dates": lambda day: date(2024, 1, day),
    "text": lambda day: f"2024-01-{day:02}",
    "epochs": lambda day: 1704067200 + 86400 * day - 1800,
}


def orders(rows, time=TIMES["instants"]):
    """Of (user, item, day)."""
    return pa.Table.from_pylist(
        [{"user": u, "item": i, "Created At": time(day), "dt": "2024-01-01"} for u, i, day in rows]
    )


class Delta:
    def __init__(self, folder, rows):
        self.folder = folder
        write_deltalake(folder, rows, partition_by=["dt"] if "dt" in rows.column_names else None)

    def append(self, rows):
        write_deltalake(self.folder, rows, mode="append")

    def delete(self, user):
        DeltaTable(self.folder).delete(f'"user" = {user}')


class Iceberg:
    def __init__(self, folder, rows):
        catalog = SqlCatalog("shop", uri="sqlite://", warehouse=folder.parent.as_uri())
        catalog.create_namespace("shop")
        self.folder, self.table = folder, catalog.create_table("shop.orders", rows.schema, folder.as_uri())
        self.append(rows)

    def append(self, rows):
        self.table.append(rows)

    def delete(self, user):
        self.table.delete(f"user = {user}")


@pytest.fixture(params=[Delta, Iceberg])
def kind(request):
    return request.param


@pytest.fixture
def table(kind, tmp_path):
    """It has deleted a user."""
    table = kind(tmp_path / "lake/orders", orders([*((u, i, 1) for u, i, _ in ROWS), (LEAVER, 71, 1)]))
    table.delete(LEAVER)
    return table


def test_deleted_rows_are_not_read_from_the_table_from_above_or_from_a_copy(run, table, tmp_path):
    assert run("recommend", table.folder) == run("recommend", table.folder.parent) == ONES
    shutil.move(table.folder, tmp_path / "moved")
    assert run("recommend", tmp_path / "moved") == ONES
    settings = RecommendSettings(input=str(tmp_path / "moved"), output="out", day="2024-01-05")
    assert awaited(settings, locate) == []


def test_a_part_of_a_table_is_refused(run, table, tmp_path):
    files = list(table.folder.rglob("*.parquet"))
    (tmp_path / "link").symlink_to(files[0].parent)
    for part in ([files[0].parent], files, [tmp_path / "link"]):
        assert f"inside the {type(table).__name__} table {table.folder}," in run.refused("recommend", *part)


def test_a_run_keeps_the_snapshot_that_it_listed_and_the_next_takes_the_new_one(nearkin, table, tmp_path):
    run = "recommend", table.folder, "--output", tmp_path / "out"
    nearkin(*run)
    (listed,) = list_source(RecommendSettings(input=str(table.folder), output="out"), "input", locate).files
    assert "read_ratings: reused" in nearkin(*run).err
    table.append(orders([(4, 74, 2)]))
    opened = open_table(listed)
    assert sum(len(rows) for span in opened.spans(WHOLE) for rows in opened.read(span, {0: "id"}, header=True)) == 7
    assert "from 8 ratings" in nearkin(*run).err


@pytest.mark.parametrize("time", TIMES)
def test_the_day_and_the_window_are_pushed_down(run, kind, tmp_path, time):
    days = [[(1, 73, 1)], [(u, i, 10) for u, i, _ in ROWS], [(5, 71, 11)], [(6, 71, 20)] * 50]
    table = kind(tmp_path / "orders", orders(days[0], TIMES[time]).drop(["dt"]))
    for rows in days[1:]:
        table.append(orders(rows, TIMES[time]).drop(["dt"]))
    shown = run("recommend", table.folder, "--day", "2024-01-10", "--window-days", 2, "--timezone", "America/New_York")
    assert shown == ONES.replace("73:2.0,", "", 1)
    counters = json.loads((run.output / "_manifests/dt=2024-01-10.json").read_text())["stages"]["read_ratings"][
        "counters"
    ]
    assert counters["ROWS_READ"] == 8 + (time == "text")


def test_nested_items_catalogues_and_profiles(run, kind, tmp_path):
    rows = [{"user": user, "items": [{"sku": i} for u, i, _ in ROWS if u == user]} for user in (1, 2, 3)]
    items = kind(tmp_path / "a/items", pa.table({"sku": [71, 72, 73, 74], "stock": [1, 1, 0, 1]})).folder
    rules = "--catalogue", items, "--only", "stock>0"
    shown = run("recommend", kind(tmp_path / "b/orders", pa.Table.from_pylist(rows)).folder, *rules)
    assert shown == ONES.replace("73:2.0,", "", 1)
    assert run("distances", kind(tmp_path / "c/users", pa.table({"id": [1, 2], "x": [0, 3]})).folder) == "3.0\t1\t2\n"


def test_a_table_in_a_bucket(run, table, bucket):
    for file in filter(lambda file: file.is_file(), table.folder.rglob("*")):
        (bucket / "orders" / str(file.relative_to(table.folder))).write_bytes(file.read_bytes())
    assert run("recommend", str(bucket / "orders")) == ONES


def test_a_lost_file_and_a_missing_library_are_named(run, table, monkeypatch):
    for file in table.folder.rglob("*.parquet"):
        file.unlink()
    assert "can't be read" in run.refused("recommend", table.folder)
    extra = type(table).__name__.lower()
    monkeypatch.delitem(sys.modules, f"nearkin.formats.sources.{extra}")
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[extra], None)
    assert f"with its {extra} extra" in run.refused("recommend", table.folder)


def test_icebergs_metadata_of_a_failed_commit_is_not_taken_for_the_newest(run, tmp_path):
    table = Iceberg(tmp_path / "orders", orders([(u, i, 1) for u, i, _ in ROWS]))
    newest = max(table.folder.glob("metadata/*.json"))
    newest.with_name("00001-failed.metadata.json").write_text("{}")
    assert "that its catalog names" in run.refused("recommend", table.folder)
    assert run("recommend", newest) == ONES


def test_a_hudi_table_is_refused_from_above_and_below(run, tmp_path):
    (tmp_path / "lake/orders/.hoodie").mkdir(parents=True)
    (part := tmp_path / "lake/orders/dt=2024-01-01").mkdir()
    pq.write_table(orders([(1, 2, 3)]), part / "a_0-1-0_20240101.parquet")
    for source in (part, part.parent, part.parent.parent):
        assert "is a Hudi table" in run.refused("recommend", source)


def test_a_file_that_is_still_being_copied_is_left_out(run, tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "a.csv").write_text(written("user,item", "{u},{i}"))
    (source / "b.csv._COPYING_").write_text("user,item\n1,7")
    for given in ([source], sorted(source.iterdir())):
        assert run("recommend", *given) == ONES
        assert "b.csv._COPYING_: by its name, it is still being written" in run.said
