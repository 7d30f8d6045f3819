"""New items and new users, which are reported apart, and what the wanted rows were worth."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.stats import binomtest

from nearkin.evaluation.metrics import Tallies, UserSums
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.model.reference import DAY
from tests.items.ranker.shops import RANKING, START, chains, write_catalogue
from tests.items.reference import both_tables, write_rows

ORDERS = "customer_id", "product_id", "date", "quantity", "price"


def orders(seed=0):
    """Two days. The second has customers and products that the first lacks."""
    random = np.random.default_rng(seed)
    return [
        (
            user,
            user % 4 * 10 + int(random.integers(10 + 2 * day)),
            START + day * DAY,
            int(random.integers(1, 4)),
            2.5 + user,
        )
        for day in (0, 1)
        for user in range(60 + 15 * day)
        for _ in range(4)
    ]


def value_held(lists, rows):
    listed = {(user, item) for user, _, item, *_ in lists}
    values = [(quantity * price, (user, item) in listed) for user, item, _, quantity, price in rows]
    return sum(value for value, is_hit in values if is_hit), sum(value for value, _ in values)


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_the_interval_of_a_recall_is_wilsons(hits):
    sums, found = UserSums(40), np.arange(40) < hits
    sums.add("model", np.arange(40), {"ndcg": found, "recall": found, "wanted": np.ones(40)})
    apart = Tallies().add_users(sums).apart()
    expected = binomtest(hits, 40).proportion_ci(method="wilson")
    assert (apart["low"], apart["high"]) == pytest.approx(expected, abs=0.003)


def test_new_users_get_what_a_stranger_gets_and_values_are_summed(nearkin, tmp_path):
    rows = orders()
    train, test = [row for row in rows if row[2] == START], [row for row in rows if row[2] > START]
    options = "--columns", "user=1,item=2,time=3", "--value", "quantity*price", "--keep-owned", "--top", 5
    source = write_rows(tmp_path / "all.csv", rows, ORDERS)
    found = json.loads(nearkin("evaluate", source, *options, "--cut", "2023-11-16", "--format", "json").out)

    buyers, wanted = Counter(item for _, item in {row[:2] for row in train}), defaultdict(set)
    popular = set(sorted(buyers, key=lambda item: (-buyers[item], item))[:5])
    for user, item, *_ in test:
        wanted[user].add(item)
    recalls = [len(items & popular) / len(items) for user, items in wanted.items() if user >= 60]
    assert (found["new_users"]["users"], found["new_users"]["recall"]) == (15, pytest.approx(np.mean(recalls)))
    new = [items - buyers.keys() for user, items in wanted.items() if user < 60]
    assert (found["new_items"]["wanted"], found["new_items"]["recall"]) == (sum(map(len, new)), 0)
    assert found["new_items"]["high"] > 0

    nearkin("recommend", write_rows(tmp_path / "train.csv", train, ORDERS), *options, "--output", tmp_path / "out")
    held, total = value_held(both_tables(tmp_path / "out")[0], [row for row in test if row[0] < 60])
    assert (found["methods"]["model"]["value"], found["value"]["total"]) == pytest.approx((held / total, total))
    later = "--test", write_rows(tmp_path / "test.csv", test, ORDERS)
    said = nearkin("evaluate", tmp_path / "train.csv", *options, *later, "--predict", "next").out
    assert all(words in said for words in ("value@5", f"worth {total:,.2f}, by quantity*price", "New users' first"))
    assert "new_items" not in nearkin("evaluate", source, *options, "--split", "random", "--format", "json").out


def test_a_ranker_finds_new_items_of_the_catalogue(nearkin, recommend, tmp_path):
    train = chains(items=40)
    test = [(user, 40 + user % 3, 1, START + 30 * DAY) for user in range(90)]
    catalogue = write_catalogue(tmp_path / "items.csv", 43)
    options = *RANKING, "--catalogue", catalogue, "--top", 35, "--predict", "days"
    source = write_rows(tmp_path / "train.csv", train)
    nearkin("recommend", source, *options, "--output", tmp_path / "out")
    listed = {(user, item) for user, _, item, *_ in both_tables(tmp_path / "out")[0]}
    later = "--test", write_rows(tmp_path / "test.csv", test), "--format", "json"
    found = json.loads(nearkin("evaluate", source, *options, *later).out)["new_items"]
    assert found["recall"] == pytest.approx(np.mean([row[:2] in listed for row in test]))
    assert 0 < found["low"] < found["recall"] < found["high"]


def test_hindsight_gives_users_a_baseline_an_interval_and_the_value(nearkin, tmp_path):
    rows, output = orders(1), tmp_path / "out"
    options = "--columns", "user=1,item=2,time=3", "--value", "quantity * price", "--keep-owned", "--output", output
    for day in ("2023-11-15", "2023-11-16"):
        said = nearkin("recommend", write_rows(tmp_path / "in.csv", rows, ORDERS), *options, "--day", day).err
    report = Result.open(locate(str(output))).manifest.stages["hindsight"].reported
    test = [row for row in rows if row[2] > START and row[0] < 60]
    held, total = value_held(both_tables(output, "2023-11-15")[0], test)
    buyers = Counter(item for _, item in {row[:2] for row in rows if row[2] == START})
    popular = sorted(buyers, key=lambda item: (-buyers[item], item))[:10]
    by_popular = value_held([(user, 0, item) for user in range(60) for item in popular], test)[0]
    values = [report["methods"][method]["value"] * total for method in ("published", "popular")]
    assert values == pytest.approx([held, by_popular])
    low, high = report["comparison"]["low"], report["comparison"]["high"]
    for words in ("for 60 users", "The popular items reached", f"from {low:+.4f} to {high:+.4f}", f"{total:,.2f}"):
        assert words in said
    later = "--day", "2023-11-15", "--test", write_rows(tmp_path / "test.csv", test, ORDERS), "--format", "json"
    assert json.loads(nearkin("evaluate", "--result", output, *later).out)["methods"] == report["methods"]


@pytest.mark.parametrize(
    ("row", "value", "cause"),
    [
        ((1, 2, START, 1, 2), "cost", "no column 'cost'"),
        ((1, 2, START, 1, "free"), "price", "the value of 'price' 'free' is not a number"),
        ((1, 2, START, 1, 2), "quantity*price*2", "COLUMN*COLUMN"),
        ((1, "2|3", START, 1, 2), "price", "several items"),
    ],
)
def test_a_value_that_can_not_be_read_is_refused(nearkin, tmp_path, row, value, cause):
    source = write_rows(tmp_path / "in.csv", [row], ("user", "items", *ORDERS[2:]))
    assert cause in nearkin.refuses("evaluate", source, "--columns", "user=1,item=2,time=3", "--value", value)


def test_each_item_of_a_nested_order_has_its_own_value(nearkin, tmp_path):
    lines = [
        {
            "customer_id": user,
            "date": f"2024-03-0{day}",
            "total": 7,
            "items": [{"sku": "a", "price": 5}, {"sku": "b", "price": 2}],
        }
        for day in (1, 2)
        for user in (11, 12, 15)
    ]
    (source := tmp_path / "orders.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "worth 21.00" in nearkin("evaluate", source, "--keep-owned", "--value", "items.price").out
    assert "several items" in nearkin.refuses("evaluate", source, "--keep-owned", "--value", "total")
