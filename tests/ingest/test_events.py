"""Events, baskets, guests and filters, from the file to the blocks that later stages read."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.ingest.events.parsed import Parsed, joined_ids
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.reference import both_tables, brute_force, by_sparse_algebra, write_rows

HEADER = "user", "item", "event", "order_id", "country"
LOG = [
    (1, 71, "View", "", "DE"),
    (1, 72, "purchase", "A1", "DE"),
    (2, 71, "cart", "", "FR"),
    (2, 73, "view", "", "FR"),
    (2, 74, "return", "C1", "FR"),
    ("", 71, "purchase", "A2", "DE"),
    ("", 75, "purchase", "A2", ""),
    ("", "", "view", "", ""),
    (3, 72, "purchase", "A3", ""),
]


def parsed_in(output):
    return Parsed.of(Result.open(locate(str(output))).inspection(["read_ratings"]).works["read_ratings"])


def column(parsed, blocks, name):
    arrays = [stored.read().arrow(name) for stored in blocks]
    values = joined_ids(arrays, parsed.basket_type if name == "baskets" else arrays[0].type).to_pylist()
    return [parsed.events.names[code] for code in values] if name == "events" else values


def test_events_that_are_not_plain_must_be_weighed(nearkin, tmp_path):
    run = "recommend", write_rows(tmp_path / "log", LOG, HEADER), "--output", tmp_path / "out"
    said = nearkin.refuses(*run)
    assert "Found the events purchase (4), view (3), cart (1), return (1)." in said
    assert "--events cart=3,purchase=5,view=1" in said
    nearkin(*run, "--events", "view,cart,purchase,return")
    assert both_tables(tmp_path / "out") == brute_force([(*row[:2], 1) for row in LOG if row[0]])

    said = nearkin(*run, "--events", "view=1,Cart=3,purchase=5,wish=2").err
    assert "No row has wish" in said
    assert "Left out 1 row whose event isn't in --events" in said
    assert "Left out 3 rows of guests" in said
    lists, similar = both_tables(tmp_path / "out")
    assert similar == brute_force([(1, 71, 1), (1, 72, 5), (2, 71, 3), (2, 73, 1), (3, 72, 5)])[1]
    # What was only viewed or put in a cart is offered, and is its own neighbour for each of its users.
    assert [row[::2] for row in lists] == [(1, 71), (1, 73), (2, 71), (2, 73), (2, 72), (3, 71)]
    assert [row[3] for row in lists] == [1 * 2 + 5, 1, 3 * 2 + 1, 3 + 1, 3, 5]
    parsed = parsed_in(tmp_path / "out")
    assert column(parsed, parsed.blocks, "events") == ["view", "purchase", "cart", "view", "purchase"]
    assert column(parsed, parsed.blocks, "baskets") == [None, "A1", None, None, "A3"]
    guests = [column(parsed, parsed.guest_blocks, name) for name in ("items", "baskets", "events", "ratings")]
    assert guests == [[71, 75], ["A2", "A2"], ["purchase"] * 2, [5, 5]]


def test_days_agree_on_the_codes_of_events_and_a_weight_multiplies_the_rating(nearkin, tmp_path):
    for day, rows in {1: [(1, 2, "view", 3, 7)], 2: [(1, 3, "buy", 2, "x"), (2, 2, "view", 1, "")]}.items():
        write_rows(tmp_path / f"in/dt=2026-03-0{day}/rows", rows, ("user", "item", "action", "rating", "basket"))
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out", "--ready", "exists", "--events", "view,buy=5")
    parsed = parsed_in(tmp_path / "out")
    found = [column(parsed, parsed.blocks, name) for name in ("events", "ratings", "baskets")]
    assert found == [["view", "buy", "view"], [3, 10, 1], ["7", "x", None]]


ORDERS = {
    "user": [1, 1, 2, 2, 3],
    "sku": ["7", "8A", "7", "9", "7"],
    "qty": [1, -2, None, 3, 2],
    "day": ["13.01.2024", "14.01.2024", "15.01.2024", "16.01.2024", "17.01.2024"],
    "paid": [True, False, True, True, None],
}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("qty>0", [0, 3, 4]),
        ("QTY != 1 and user<3", [1, 3]),
        ("sku!=7", [1, 3]),
        ("sku=8A", [1]),
        ("day>=2024-01-16", [3, 4]),
        ("paid=true", [0, 2, 3]),
    ],
)
def test_where_takes_any_column(nearkin, tmp_path, where, kept):
    pd.DataFrame(ORDERS).to_csv(tmp_path / "text", index=False)
    pq.write_table(pa.table(ORDERS), tmp_path / "parquet")
    for name in ("text", "parquet"):
        output = tmp_path / f"{name}.out"
        nearkin("recommend", tmp_path / name, "--output", output, "--where", where, "--id-type", "string")
        parsed = parsed_in(output)
        rows = zip(*(column(parsed, parsed.blocks, name) for name in ("users", "items")), strict=True)
        assert list(rows) == [(str(ORDERS["user"][row]), ORDERS["sku"][row]) for row in kept]


def test_only_the_rows_that_pass_need_be_sound_and_the_right_one_is_set_aside(nearkin, tmp_path):
    rows = [(1, "", "x", 0), (1, 7, 1, 1), ("", 7, "x", 1), (2, 7, "x", 1), (2, 8, 2, 1)]
    file = write_rows(tmp_path / "in", rows, ("user", "item", "rating", "ok"))
    nearkin("recommend", file, "--output", tmp_path / "out", "--where", "ok=1", "--max-bad-rows", 1)
    assert both_tables(tmp_path / "out") == brute_force([(1, 7, 1), (2, 8, 2)])
    assert ",5," in (tmp_path / "out/bad_rows/rows.csv").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--events", "view=x"], "view=1,cart=3"),
        (["--events", "view=1,VIEW=2"], "name each event once"),
        (["--events", "click"], "Check --events"),
        (["--events", "view", "--columns", "user=1,item=2"], "event= in --columns"),
        (["--where", "town=Bonn"], "no column 'town'"),
        (["--where", "country=IT"], "Check --where"),
        (["--where", "country>1"], "line 2: the value of 'country' 'DE' is not a number"),
    ],
)
def test_refusals(nearkin, tmp_path, options, cause):
    file = write_rows(tmp_path / "log", LOG, HEADER)
    assert cause in nearkin.refuses("recommend", file, "--output", tmp_path / "out", *options)


def test_small_files_are_read_as_the_largest_is_and_joined_into_one_block(nearkin, tmp_path):
    rows = [(f"r{number}", number % 7, number % 11) for number in range(300)]
    for start, stop in [(0, 20), *((number, number + 1) for number in range(20, 300))]:
        write_rows(tmp_path / f"in/{start:03}", rows[start:stop], ("ref", "kunde", "artikel"))
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out")
    assert [stored.rows for stored in parsed_in(tmp_path / "out").blocks] == [300]
    assert both_tables(tmp_path / "out") == brute_force([(user, item, 1) for _, user, item in rows])


def test_a_shops_order_lines_equal_a_pandas_reference(nearkin, shared, tmp_path):
    file = shared / "data/retail/orders.csv.gz"
    said = nearkin("recommend", file, "--where", "Quantity>0", "--output", tmp_path).err
    lines = pd.read_csv(file, dtype={"StockCode": str, "InvoiceNo": str}).query("Quantity > 0")
    bought = lines.dropna(subset="CustomerID").drop_duplicates(["CustomerID", "StockCode"])
    users, items = bought["CustomerID"].to_numpy(int), bought["StockCode"].to_numpy(str)
    assert both_tables(tmp_path) == by_sparse_algebra(users, items, [1] * len(users))
    guests = lines["CustomerID"].isna()
    assert f"Left out {guests.sum():,} rows of guests" in said
    parsed = parsed_in(tmp_path)
    assert column(parsed, parsed.guest_blocks, "baskets") == lines["InvoiceNo"][guests].tolist()
