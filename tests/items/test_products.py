"""``--product``: variants are learned as one product, which lists name by a variant that is on offer."""

import json
from collections import Counter
from functools import cache

import numpy as np
import pytest

from nearkin import api
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.ranker.shops import RANKING, START, chains
from tests.items.reference import both_tables, explained, list_of, write_rows

DAY = 86_400
COUNT = 20
HEADER = "user", "item", "time", "basket"
_SIZES = iter(np.random.default_rng(0).choice(list("SML"), 9999, p=[0.2, 0.5, 0.3]).tolist())
ROWS = [(user, f"p{item:02}-{next(_SIZES)}", time, user) for user, item, _, time in chains(200, COUNT)]
SALES = Counter(item for _, item, *_ in ROWS)
VARIANTS = [f"p{item:02}-{size}" for item in range(COUNT) for size in ("L", "M", "S", "XL")]


def product(item):
    return item.partition("-")[0]


@cache
def best(item, *gone):
    """The product's best seller on offer. A tie goes to the variant that sold first, and then by id."""
    first = min((time, one) for _, one, time, _ in ROWS if product(one) == product(item))[1]
    offered = (one for one in VARIANTS if product(one) == product(item) and one not in gone)
    return max(offered, key=lambda one: (SALES[one], one == first))


def catalogue(file, gone=(), more=()):
    rows = [(item, f"Shirt {item}", product(item), item[4:], int(item not in gone)) for item in [*VARIANTS, *more]]
    return write_rows(file, rows, ["sku", "title", "style", "size", "stock"])


def table(output, name):
    return [tuple(row.values()) for row in Result.open(locate(str(output)), None).read(name).to_pylist()]


def items(answer):
    return [entry["item"] for entry in answer["items"]]


@pytest.fixture
def run(nearkin, tmp_path):
    def run(*options, rows=ROWS, gone=(), more=(), header=HEADER, command="recommend"):
        arguments = write_rows(tmp_path / "in", rows, header), "--catalogue", catalogue(tmp_path / "c", gone, more)
        output = ("--output", tmp_path / "out") if command == "recommend" else ("--format", "json")
        run.outcome = nearkin(command, *arguments, "--product", "style", *output, *options)
        return tmp_path / "out"

    return run


@pytest.fixture
def merged(tmp_path):
    """The same rows, with each product under one id."""
    return write_rows(tmp_path / "merged", [(user, product(item), *rest) for user, item, *rest in ROWS], HEADER)


@pytest.mark.parametrize("options", [(), ("--keep-owned", "--fallback", "--partitions", 3)])
def test_tables_are_those_of_the_products_named_by_their_best_sellers(nearkin, run, merged, tmp_path, options):
    options += "--similarity", "cosine"
    output = run(*options)
    assert "80 items to be the variants of 20 products" in run.outcome.err
    nearkin("recommend", merged, "--output", tmp_path / "plain", *options)
    plain = table(tmp_path / "plain", "recommendations")
    assert table(output, "recommendations") == [(user, rank, best(item), *rest) for user, rank, item, *rest in plain]
    for name in ("similar_items", "bought_together"):
        rows = table(tmp_path / "plain", name)
        assert rows
        assert table(output, name) == [
            (variant, rank, best(other), *figures)
            for variant in VARIANTS
            for item, rank, other, *figures in rows
            if item == product(variant) and rank
        ]
    assert explained(nearkin, output, 1)[0] == list_of(both_tables(output)[0], 1)


def test_filters_and_shelves_name_variants(nearkin, run, tmp_path):
    first, second, third = (item for item, _ in list_of(both_tables(run())[0], 1)[:3])
    named = write_rows(tmp_path / "named", [[item] for item in VARIANTS if item != second])
    barred = write_rows(tmp_path / "barred", [(1, f"{product(third)}-XL")], HEADER[:2])
    options = "--only", "stock>0", "--items", named, "--exclude", barred, "--shelves", "size"
    output = run(*options, "--fallback", "--keep-work-hours", 0, gone=[first])
    listed = list_of(both_tables(output)[0], 1)
    assert [item for item, _ in listed[:2]] == [best(first, first), best(second, second)]
    assert product(third) not in {product(item) for item, _ in listed}
    for name, column in (("similar_items", 2), ("bought_together", 2), ("popular_items", 1), ("shelves", 3)):
        assert not {first, second} & {row[column] for row in table(output, name)}
    assert all(item.endswith(f"-{shelf}") for _, shelf, _, item, *_ in table(output, "shelves"))
    assert explained(nearkin, output, 1)[0] == listed


def test_one_of_two_sizes_sent_back_leaves_the_product(run):
    log = "1,p01-S,1 1,p01-M,1 1,p01-S,-1 2,p01-S,1 2,p01-S,-1 1,other,1 2,other,1"
    rows = [(*row.split(","), START + at) for at, row in enumerate(log.split())]
    output = run("--returns", "qty<0", "--keep-owned", rows=rows, header=["user", "item", "qty", "time"])
    lists = both_tables(output)[0]
    assert [{product(item) for item, _ in list_of(lists, user)} for user in (1, 2)] == [{"other", "p01"}, {"other"}]


def test_any_variant_of_a_listed_product_is_a_hit(nearkin, run, merged, tmp_path):
    def figures(outcome):
        return json.loads(outcome.out)["methods"]

    run(command="evaluate")
    assert figures(run.outcome) == figures(nearkin("evaluate", merged, "--format", "json"))
    listed = list_of(both_tables(output := run())[0], 1)[0][0]
    later = write_rows(tmp_path / "later", [(1, f"{product(listed)}-XL", START + 99 * DAY, 0)], HEADER)
    published = nearkin("evaluate", "--result", output, "--test", later, "--format", "json")
    run("--test", later, command="evaluate")
    assert figures(published)["published"]["ndcg"] == figures(run.outcome)["model"]["ndcg"] == 1


@pytest.mark.parametrize("options", [(), RANKING])
def test_live_answers_take_and_give_variants(run, tmp_path, monkeypatch, options):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    output = run("--only", "stock>0", *options)
    listed, shop = [item for item, _ in list_of(both_tables(output)[0], 1)], api.open(output)
    assert items(shop.recommend(user=1)) == items(shop.recommend(user=1, reasons=True)) == listed
    first, second = listed[:2]
    unsold = f"{product(first)}-XL"
    for request in ({"events": [{"item": unsold}]}, {"exclude": [unsold]}):
        assert product(first) not in map(product, items(shop.recommend(user=1, **request)))
    assert items(shop.recommend(user=1, among=[second, unsold, f"{product(second)}-XL"])) == [unsold, second]
    for related in (shop.similar, shop.bought_together):
        assert related([unsold]) == related([first]) == related([first, unsold])
        assert product(first) not in map(product, found := items(related([unsold])))
        assert found == list(map(best, found)) != []

    gone = [first, *(item for item in VARIANTS if product(item) == product(second))]
    shop = api.open(output, catalogue=catalogue(tmp_path / "now", gone))
    now = items(shop.recommend(user=1))
    assert now[0] == best(first, *gone)
    assert not {*gone} & {*now, *items(shop.recommend()), *items(shop.similar([listed[2]]))}
    assert items(shop.recommend(user=1, among=[first])) == []
    assert items(shop.recommend(user=1, only=["size=XL"]))[0] == unsold


def test_stock_and_a_new_size_relearn_nothing(run, monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    before = table(run("--only", "stock>0", *RANKING), "recommendations")
    monkeypatch.setattr("nearkin.items.stages.learn_ranker._learn", None)
    gone = [before[0][2]]
    output = run("--only", "stock>0", *RANKING, gone=gone, more=["p00-3XL"])
    after = table(output, "recommendations")
    assert after == [(user, rank, best(item, *gone), score) for user, rank, item, score in before]
    assert {row[:2] for row in table(output, "reasons")} == {(user, item) for user, _, item, _ in after}


def test_mistakes_are_named(nearkin, tmp_path):
    arguments = "recommend", write_rows(tmp_path / "in", ROWS, HEADER), "--output", tmp_path / "out", "--product"
    assert "give --catalogue" in nearkin.refuses(*arguments, "style")
    arguments += "model", "--catalogue", catalogue(tmp_path / "c")
    assert "--product" in nearkin.refuses(*arguments)


def test_the_popular_arm_of_a_split_offers_no_product_that_the_user_has(nearkin, run, tmp_path):
    output, test = run(), tmp_path / "test"
    nearkin("split", "sizes", "--arm", f"own={output}:1", "--arm", "best=popular:99", "--output", test)
    lists, live = table(test, "recommendations"), api.open(test)
    assert not {(user, product(item)) for user, _, item, *_ in lists} & {(row[0], product(row[1])) for row in ROWS}
    for user in range(5):
        listed = [item for owner, _, item, *_ in lists if owner == user]
        assert items(live.recommend(user=user, reasons=True)) == listed == list(map(best, listed)) != []
