import json
import shutil
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import api
from nearkin.app.serving.lists import IdIndex, key_of
from nearkin.formats.matching import keys_of
from nearkin.kernels.numbering import ABSENT
from tests.items.model.reference import tasteful
from tests.items.reference import both_tables, list_of, table_rows, write_rows
from tests.results.make_released import FOLDER

SHOP = [(user, item) for user, items in enumerate(["abc", "ab", "abc", "z", "ab"], 1) for item in items]


def scored(answer):
    return [(entry["item"], entry["score"]) for entry in answer["items"]]


@pytest.mark.parametrize(
    "model", [(), ("--similarity", "sequence", "--popularity", 0.2, "--fallback")], ids=["plain", "sequence"]
)
def test_a_cart_gets_the_list_of_a_user_with_those_items(publish, tmp_path, model):
    rows = [(user, item, 1, 1_700_000_000 + step) for step, (user, item, *_) in enumerate(tasteful(0, days=20))]
    items = [(item, f"Thing {item}", f"b{item % 6}", item % 4) for item in range(120)]
    catalogue = write_rows(tmp_path / "items.csv", items, ["item", "title", "brand", "stock"])
    rules = "--only", "stock>0", "--at-most", "brand=2", "--boost", "brand=b1:2", "--shelves", "stock"
    output = publish(*model, "--catalogue", catalogue, *rules, "--partitions", 2, rows=rows)
    for gone in ("in.csv", "items.csv"):
        (tmp_path / gone).unlink()
    shutil.rmtree(output / "_work")
    shop, (lists, similar), shelves = api.open(output), both_tables(output), table_rows(output / "shelves")
    users = sorted({row[0] for row in rows})[::7]
    carts = [[item for owner, item, *_ in rows if owner == user] for user in users]
    for user, cart, together in zip(users, carts, shop.for_carts(carts), strict=True):
        assert scored(shop.for_user(user)) == scored(together) == list_of(lists, user)
        assert shop.for_cart(cart, top=3) == shop.for_user(user, top=3)
        on_shelf = [(item, score) for owner, shelf, _, item, score, *_ in shelves if (owner, shelf) == (user, "2")]
        assert scored(shop.for_user(user, shelf="2")) == on_shelf
        assert scored(shop.for_cart(cart, shelf="2")) == on_shelf or not on_shelf
    assert scored(shop.similar(5)) == list_of(similar, 5)[:10]
    stranger = shop.for_user("nobody")
    assert stranger == shop.for_cart([]) == {k: v for k, v in shop.for_cart(["x"]).items() if k != "unknown_items"}
    assert stranger["fallback"]
    assert len(stranger["items"]) == 10
    assert all(one["item"] % 4 and one["title"] == f"Thing {one['item']}" for one in stranger["items"])


@pytest.mark.parametrize("fallback", [(), ("--fallback",)])
def test_no_known_user_is_taken_for_a_stranger(nearkin, publish, tmp_path, fallback):
    pairs = write_rows(tmp_path / "never.csv", [(9, "a"), (2, "c"), (8, "a")])
    options = "--min-prefs", 2, "--exclude", pairs, *fallback
    output = publish(*options, rows=SHOP)
    shop = api.open(output)
    assert scored(shop.for_user(7)) == [("a", 0), ("b", 0), ("c", 0)]
    assert [scored(shop.for_user(user)) for user in (1, 2, 4)] == [[], [], []]
    assert scored(shop.for_user(9)) == ([("b", 0), ("c", 0)] if fallback else [])
    for user in range(1, 10):
        shown = nearkin("show", output, "--user", user, "--format", "json")
        assert scored({"items": map(json.loads, shown.out.splitlines())}) == scored(shop.for_user(user))
        assert ("doesn't know the user" in shown.err) == (user in (6, 7))

    nearkin("erase", output, "--users", write_rows(tmp_path / "gone.txt", [[8], [5], [4]]))
    assert not shop.for_user(5)["fallback"]
    assert shop.refresh()
    assert shop.for_user(5)["fallback"]
    assert not shop.refresh()
    publish(*options, rows=SHOP)
    assert not {4, 5, 8} & {row[0] for name in ("unserved", "recommendations") for row in table_rows(output / name)}


def test_with_chosen_users_nobody_else_is_served(publish, tmp_path):
    shop = api.open(publish("--users", write_rows(tmp_path / "users.txt", [[2]]), rows=SHOP))
    assert [scored(shop.for_user(user)) for user in (1, 2, 7)] == [[], [("c", 4.0)], []]


@pytest.mark.parametrize("spell", [lambda n: UUID(int=n * 2**100 + 171).bytes, lambda n: str(UUID(int=n + 171))])
def test_ids_as_they_are_typed(nearkin, tmp_path, spell):
    users, items = zip(*((spell(user), spell(ord(item))) for user, item in SHOP), strict=True)
    pq.write_table(pa.table({"user": users, "item": items}), tmp_path / "in.parquet")
    nearkin("recommend", tmp_path / "in.parquet", "--output", tmp_path / "out")
    shop, one = api.open(tmp_path / "out"), spell(2)
    typed = str(UUID(bytes=one) if isinstance(one, bytes) else one).upper()
    assert shop.for_user(one) == shop.for_user(f" {typed}") == shop.for_cart([spell(ord("a")), spell(ord("b"))])
    assert [UUID(item) for item, _ in scored(shop.for_user(one))] == [
        UUID(bytes=spell(99)) if isinstance(one, bytes) else UUID(spell(99))
    ]


@given(st.text("01.-{}aF ", max_size=6) | st.uuids().map(str) | st.uuids().map(lambda one: f"{{{one.hex.upper()}}}"))
def test_one_id_has_the_key_that_it_has_in_a_column(text):
    assert key_of(text) == keys_of(pa.array([text]))[0].as_py()


def test_ids_that_share_a_key_stay_apart():
    index = IdIndex(pa.array(["7.0", "b", "7", "8.0", "007"]))
    assert [index.find(text) for text in ("7", "7.0", "8", "007", "07", "", "c")] == [2, 0, 3, 4, None, None, None]


def test_many_ids_are_found_at_once_and_a_line_break_splits_none():
    uuid = "0123abcd-0123-4567-89ab-0123456789ab"
    index = IdIndex(pa.array(["a", "é", "7.0", uuid]))
    texts = ["é", "a\né", " a\n", "", "7", f"{{{uuid.upper()}}}", "\ud800"]
    assert index.find_all(texts).tolist() == [1, ABSENT, 0, ABSENT, 2, 3, ABSENT]
    assert IdIndex(pa.array([], pa.int64())).find_all(["1"]).tolist() == [ABSENT]


def test_every_id_is_found_and_no_other():
    index = IdIndex(pa.array(range(0, 600, 2)))
    assert [index.find(str(one)) for one in range(-1, 600)] == [None if one % 2 else one // 2 for one in range(-1, 600)]


def test_results_of_the_first_release(nearkin):
    for name in ("items", "auto"):
        shop = api.open(FOLDER / name)
        day = shop.about()["day"]
        lists = both_tables(FOLDER / name, day)[0]
        assert scored(shop.for_user(lists[0][0])) == list_of(lists, lists[0][0])
        assert shop.for_user("stranger")["fallback"] == (name == "auto")
        assert not shop.for_cart([lists[0][2]])["fallback"]
    rows = table_rows(FOLDER / "friends/friends/dt=2026-03-02")
    friends = api.open(FOLDER / "friends")
    assert [tuple(one.values()) for one in friends.friends(rows[-1][0])["friends"]] == [
        row[2:] for row in rows if row[0] == rows[-1][0]
    ]
    assert friends.friends("stranger")["friends"] == []
    with pytest.raises(api.InputError, match="has no item recommendations"):
        friends.for_user(1)
    with pytest.raises(api.InputError, match="Only recommendations and split tests can be served"):
        api.open(FOLDER / "groups")
