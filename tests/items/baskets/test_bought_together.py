from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import pytest

from tests.items.reference import table_rows, write_rows

HEADER = ["order_id", "customer_id", "sku", "quantity"]


def orders(count=1500):
    """Milk is in half the baskets, and noise in all. Only tea and scones go together, and guests' gifts and wrap."""
    random, rows = np.random.default_rng(0), []
    for order in range(count):
        user = "" if order % 4 == 0 else order % 97
        items = [f"n{item}" for item in random.integers(60, size=4)] + ["milk"] * (random.random() < 0.5)
        if random.random() < 0.1:
            items += ["tea"] + ["scones"] * (random.random() < 0.4)
        items += ["gift", "wrap"] * (order % 100 == 0)
        rows += [(f"o{order}", user, item, 1) for item in items]
    return [rows[place] for place in random.permutation(len(rows))]


@pytest.fixture
def together(nearkin, tmp_path):
    def run(rows, *options, header=HEADER):
        source = write_rows(tmp_path / "orders.csv", rows, header)
        run.messages = nearkin("recommend", source, "--output", tmp_path / "out", *options).err
        return table_rows(tmp_path / "out/bought_together")

    return run


def test_counts_are_exact_and_only_true_pairs_lead(together):
    rows, baskets = orders(), defaultdict(set)
    for order, _, item, _ in rows:
        baskets[order].add(item)
    alone = Counter(item for items in baskets.values() for item in items)
    shared = Counter(pair for items in baskets.values() for pair in permutations(items, 2))
    found = together(rows)
    for item, _, other, count, confidence, lift in found:
        assert (count, confidence) == (shared[item, other], shared[item, other] / alone[item])
        assert lift == pytest.approx(confidence / (alone[other] / len(baskets)))
    leaders = {item: other for item, rank, other, *_ in found if rank == 1}
    assert shared["tea", "milk"] > shared["tea", "scones"]
    assert {"tea": "scones", "scones": "tea", "gift": "wrap", "wrap": "gift"}.items() <= leaders.items()
    assert len(leaders) < 4 + 0.2 * 60
    assert together(rows, "--partitions", 5) == found
    assert {row[0] for row in together(rows, "--min-baskets", 16)} == {"tea", "scones"}


def test_the_rules_hold_also_for_what_only_guests_bought(together, nearkin, tmp_path):
    items = [("wrap", "Wrap", 1), ("gift", "Gift", 0), ("tea", "Tea", 1)]
    catalogue = write_rows(tmp_path / "items.csv", items, ["sku", "title", "stock"])
    found = together(orders(), "--catalogue", catalogue, "--only", "stock>0")
    assert {row[2] for row in found} == {"wrap", "tea"}
    shown = nearkin("show", tmp_path / "out", "--table", "bought_together", "--item", "gift", "--format", "titles").out
    assert " ".join(shown.split()) == "Gift [gift] 1. Wrap [wrap] 15 baskets, confidence 100%, lift 100.0"


@pytest.mark.parametrize("partitions", [1, 7])
def test_one_user_cannot_take_an_item_over(together, partitions):
    sound = together(orders())
    bot = [(f"b{order}", "bot", item, 1) for order in range(2500) for item in ("tea", "n7", f"n{order % 200}")]
    assert together(orders() + bot, "--partitions", partitions) == sound
    assert "leaves out 2,500 baskets of 1 user" in together.messages
    assert "'bot'" in together.messages


@pytest.mark.parametrize("who", ["wholesaler", "walk-in", "standing order"])
def test_real_buyers_of_many_baskets_count_exactly(together, who):
    theirs = {
        "wholesaler": [(order, item) for order in range(600) for item in ["tea", "scones", *range(order, order + 20)]],
        "walk-in": [(order, item) for order, _, item, _ in orders(6000)],
        "standing order": [(order, item) for order in range(365) for item in ("tea", "scones")],
    }[who]
    rows = orders() + [(f"x{order}", who, item, 1) for order, item in theirs]
    tea, scones = ({order for order, _, item, _ in rows if item == wanted} for wanted in ("tea", "scones"))
    assert ("tea", 1, "scones", len(tea & scones)) in [row[:4] for row in together(rows)]


def test_what_makes_a_basket(together):
    rows = [(f"s{order}", order, f"n{order}", 1) for order in range(100)]
    # Each user's first order has the id 1. A visitor signs in halfway, another sends b back, and one buys everything.
    rows += [(1, user, item, 1) for user in range(4) for item in "aab"]
    rows += [(2, "", "a", 1), (2, 9, "b", 1), (3, 9, "a", 1), (3, 9, "b", -1), ("", 9, "a", 1)]
    rows += [(4, 8, item, 1) for item in "abcdef"]
    found = together(rows, "--max-basket", 5, "--columns", "user=2,item=3,rating=4,basket=1")
    assert [row[:5] for row in found] == [("a", 1, "b", 5, 5 / 6), ("b", 1, "a", 5, 1.0)]
    assert "leaves out 1 basket with more than 5 items, and counts 106" in together.messages


def test_what_was_only_viewed_was_not_bought(together):
    rows = [(order, order, f"n{order}", "purchase") for order in range(100)]
    events = ("a", "purchase"), ("b", "purchase"), ("c", "view")
    rows += [(order, order, *event) for order in range(100, 105) for event in events]
    found = together(rows, "--events", "view=1,purchase=5", header=["session_id", "user", "item", "event"])
    assert [row[:4] for row in found] == [("a", 1, "b", 5), ("b", 1, "a", 5)]
