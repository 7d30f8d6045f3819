"""Products with few sales or none: their similar items, their place in lists, and how descriptions are read."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import api
from nearkin.items.describing.embeddings import vector_length
from nearkin.items.describing.launches import launch_chances
from nearkin.items.describing.words import folded, words_in
from tests.items.model.reference import DAY
from tests.items.ranker.shops import RANKED, RANKING, START
from tests.items.reference import both_tables, table_rows, write_rows

KINDS = "gnome", "kettle", "candle", "scarf", "puzzle", "teapot"
TITLES = {item: f"{KINDS[item % 6]} model{item}" for item in range(132)}
"""The item 114 has sold once, and those after it never."""


def fans():
    """Each user buys eight items of one kind. The seventh was launched on that day."""
    random = np.random.default_rng(0)
    rows = [
        (user, (17 + item % 2 if day == 6 else item) * 6 + user % 6, 1, START + day * DAY + user)
        for user in range(240)
        for day, item in enumerate(random.choice(17, 8, replace=False).tolist())
    ]
    return [*rows, (1, 114, 1, START)]


def neighbours(output, table="similar_items"):
    found = {}
    for item, _, neighbour, similarity in table_rows(output / table):
        found.setdefault(item, {})[neighbour] = similarity
    return found


@pytest.fixture(scope="module")
def shop(nearkin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    rows = [(item, title, int(item != 6)) for item, title in TITLES.items()]
    catalogue = write_rows(folder / "items.csv", rows, ["item", "title", "stock"])
    options = "--catalogue", catalogue, "--only", "stock>0", *RANKING
    nearkin("recommend", write_rows(folder / "orders.csv", fans()), "--output", folder / "out", *options)
    return folder / "out"


def test_similar_items_lean_on_titles_as_far_as_sales_are_few(shop):
    similar, model = neighbours(shop), neighbours(shop, "neighbours")
    assert similar.keys() == TITLES.keys() and 120 not in model
    assert {other % 6 for other in similar[120]} == {0}
    # The one buyer of this gnome otherwise has kettles.
    assert {other % 6 for other in model[114]} == {1}
    assert {other % 6 for other in list(similar[114])[:10]} == {0}
    users = sum(item == 0 for _, item, *_ in fans())
    trust, best = users / (users + 20), max(model[0].values())
    for other in model[0].keys() - {6}:
        assert similar[0][other] == pytest.approx(trust * model[0][other] / best + (1 - trust))
    assert not any(6 in others for others in similar.values()) and 6 in neighbours(shop, "likened")[0]
    assert {one["item"]: one["score"] for one in api.open(shop).similar(120, top=100)["items"]} == similar[120]


def test_a_cart_of_new_products_gets_their_kind(shop):
    answer = api.open(shop).for_cart([121, 127], top=5)
    assert not answer["fallback"] and [entry["item"] % 6 for entry in answer["items"]] == [1] * 5


def test_a_new_product_is_tried_on_those_who_like_its_kind(shop, monkeypatch):
    def scores():
        answer = api.open(shop).recommend(user=8, among=[116, 122, 123], reasons=True)["items"]
        return {entry["item"]: entry["score"] for entry in answer}, answer[0]["reason"]

    (tried, reason), listed = scores(), api.open(shop).for_user(8, top=12)["items"]
    assert reason.startswith("described like candle") and 116 in [entry["item"] for entry in listed]
    monkeypatch.setattr("nearkin.items.signals.likeness._TRIAL_ODDS", 0)
    first, second, of_another_kind = (tried[item] - scores()[0][item] for item in (116, 122, 123))
    assert 0.1 < first < tried[116] and second == pytest.approx(first / 2) and of_another_kind == 0


def test_an_unsold_item_among_launches_is_likelier_to_sell_than_one_among_old_stock():
    first_sales = np.array([*[0] * 15, np.inf, *[0] * 30, *[90] * 20, np.inf])
    assert launch_chances(first_sales, 100)[[15, -1]] == pytest.approx([0.25 / 21, 10.25 / 11])


def words(text):
    return {word for found in words_in(folded(pa.array([text]))) for word in found.hashes.tolist()}


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ("लाल किताब", "नीली किताब", 1),
        ("लाल किताब", "नीली कुतुब", 0),
        ("红色茶壶", "蓝茶壶", 3),
        ("茶壶", "壶茶", 2),
        ("ｶﾞﾗｽの瓶", "ガラス", 5),
        ("แก้วน้ำ", "แก้ว", 5),
        ("CAFÉ mugs", "cafe\u0301 mug", 2),
        ("AB-12", "AB-13", 0),
    ],
)
def test_words_are_found_in_any_script(one, other, shared):
    assert len(words(one) & words(other)) == shared


@pytest.mark.parametrize(
    ("cell", "length"),
    [
        ("|".join(["0.5", "-1e-3"] * 4), 8),
        (json.dumps([0.25] * 9), 9),
        ("[ 1.  -0.5\n" + " .5" * 8 + "]", 10),
        ("|".join(map(str, range(12))), 0),
        ("51.5,-0.12", 0),
        ("a mug of 0.5 l", 0),
    ],
)
def test_a_column_of_vectors_is_recognised(cell, length):
    assert vector_length(pa.array(["", cell, "[]", cell])) == length


def test_vectors_count_with_no_ranker_too_and_a_broken_one_is_named(nearkin, tmp_path):
    random = np.random.default_rng(1)
    vectors = (5 + random.normal(size=(6, 200))[np.arange(60) % 6] + 0.5 * random.normal(size=(60, 200))).tolist()
    source, catalogue = write_rows(tmp_path / "in.csv", [(1, 0), (1, 1), (2, 1), (2, 2)]), tmp_path / "items.parquet"
    command = "recommend", source, "--output", tmp_path / "out", "--catalogue", catalogue, "--similarity", "auto"

    def save():
        titles = [f"model{item}" for item in range(60)]
        pq.write_table(pa.table({"item": range(60), "title": titles, "image_embedding": vectors}), catalogue)

    save()
    nearkin(*command)
    similar = neighbours(tmp_path / "out")
    assert all({other % 6 for other in list(similar[item])[:9]} == {item % 6} for item in range(60))
    assert {entry["item"] % 6 for entry in api.open(tmp_path / "out").for_cart([33, 39], top=5)["items"]} == {3}
    vectors[7].pop()
    save()
    assert "the image_embedding of '7' is not 200 numbers".replace("'", "") in nearkin.refuses(*command).replace(
        "'", ""
    )
    assert neighbours(tmp_path / "out") == similar


def test_how_the_catalogue_is_cut_or_ordered_changes_nothing(recommend, tmp_path, monkeypatch):
    def run(order):
        rows = [(item, f"{TITLES[item]} in colour{item % 7}", item // 2) for item in order]
        catalogue = write_rows(tmp_path / "items.csv", rows, ["item", "title", "year"])
        return both_tables(recommend(fans(), catalogue=catalogue, **RANKED))

    whole = run(TITLES)
    monkeypatch.setattr("nearkin.formats.catalogues.catalogue._BLOCK_BYTES", 2000)
    monkeypatch.setattr("nearkin.items.describing.descriptions._BYTES_AT_ONCE", 1500)
    monkeypatch.setattr("nearkin.items.describing.described._AT_ONCE", 50)
    monkeypatch.setattr("nearkin.items.ranker.likening._ENTRIES_AT_ONCE", 500)
    assert run(reversed(TITLES)) == whole
