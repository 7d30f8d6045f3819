"""``--profiles``: what someone with no history is offered."""

import json

import numpy as np
import pytest

from nearkin import api
from nearkin.errors import InputError
from tests.items.reference import table_rows, write_rows

COUNTRIES = "fr", "de", "in"


def orders(users):
    """Each country buys its own ten items, and the old buy the last five of those."""
    random = np.random.default_rng(0)
    return [
        (user, user % 3 * 10 + 5 * (age(user) >= 50) + item)
        for user in users
        for item in random.choice(5, 3, replace=False).tolist()
    ]


def age(user):
    return 20 + user // 3 % 60


def files(folder, country=lambda user: COUNTRIES[user % 3], age=age):
    rows = [(f"person{user}@example.com", user, country(user), age(user)) for user in range(900)]
    profiles = write_rows(folder / "people.csv", rows, ["email", "Customer ID", "Country", "age"])
    return write_rows(folder / "orders.csv", orders(range(720))), "--profiles", profiles


@pytest.fixture
def shop(nearkin, tmp_path):
    barred = "--exclude", write_rows(tmp_path / "barred", [(724, 10)], ["user", "item"])
    offered = "--items", write_rows(tmp_path / "offered", [[item] for item in range(1, 30)])
    said = nearkin("recommend", *files(tmp_path), "--output", tmp_path / "out", "--top", 4, *barred, *offered).err
    assert "New users get what people like them chose" in said and "by 'Country', 'age' have" in said
    return tmp_path / "out"


def items(answer):
    return [entry["item"] for entry in answer["items"]]


def test_a_new_user_gets_what_people_like_them_chose(nearkin, shop):
    lists, live = {}, api.open(shop)
    for user, _, item, _ in table_rows(shop / "newcomers"):
        lists.setdefault(int(user), []).append(item)
    assert lists.keys() == set(range(720, 900)) - {724}
    assert set(lists[720]) == {1, 2, 3, 4} and set(lists[899]) < set(range(25, 30))
    assert all(items(live.for_user(user)) == theirs for user, theirs in lists.items())
    assert str(lists[899][0]) in nearkin("show", shop, "--user", 899).out

    profile = {"country": " IN", "Age": 79.0}
    answer = live.recommend(profile=profile, reasons=True)
    assert items(answer) == lists[899] and not answer["fallback"] and "people like" in answer["items"][0]["reason"]
    assert items(live.recommend(profile=profile, exclude=lists[899][:1], offset=1, top=2)) == lists[899][2:]
    assert items(live.recommend(profile=profile, among=[0, 1, 21, 26])) == [26, 21, 1]
    for known in (3, 724):
        assert live.recommend(user=known, profile=profile) == live.for_user(known)
    assert live.recommend(profile={"country": "nowhere"}) == live.recommend()
    with pytest.raises(InputError, match="no column 'town'"):
        live.recommend(profile={"town": "Lyon"})
    with pytest.raises(InputError, match=r"profile\.age: give text"):
        live.recommend(profile={"age": {"years": 3}})


def test_nothing_of_one_person_is_fitted_and_erasure_removes_a_profile(nearkin, shop, tmp_path):
    assert b"example.com" not in (shop / "profiles/tastes").read_bytes()
    nearkin("erase", shop, "--users", write_rows(tmp_path / "gone", [[899]]))
    for _ in range(2):
        assert b"899" not in (shop / "profiles/people").read_bytes().split(b"898")[1][:3]
        assert {"898", "899"} & {user for user, *_ in table_rows(shop / "newcomers")} == {"898"}
        assert [api.open(shop).for_user(user)["fallback"] for user in (898, 899)] == [False, True]
        nearkin("recommend", *files(tmp_path), "--output", shop, "--top", 4)


def test_profiles_that_say_nothing_are_not_used(nearkin, tmp_path):
    random = np.random.default_rng(1)
    given = files(tmp_path, lambda user: random.choice(COUNTRIES), lambda user: random.integers(20, 80))
    assert "get the bestsellers, since" in nearkin("recommend", *given, "--output", tmp_path / "out").err
    assert api.open(tmp_path / "out").recommend(user=800, profile={"country": "fr"})["fallback"]
    assert not table_rows(tmp_path / "out/newcomers")


def test_evaluate_gives_new_users_those_lists(nearkin, tmp_path):
    test = "--test", write_rows(tmp_path / "later.csv", [(1, 29), *orders(range(720, 900))]), "--format", "json"
    source, *profiles = files(tmp_path)
    plain, informed = (json.loads(nearkin("evaluate", source, *test, *more).out) for more in ([], profiles))
    assert plain["new_users"]["recall"] < 0.4 and informed["new_users"]["recall"] > 0.95


@pytest.mark.parametrize(
    ("text", "problem"), [("1,fr\n2,de\n", "need a header"), ("user,country\nx,fr\n", "none of the input's users")]
)
def test_unfit_profiles_are_refused(nearkin, tmp_path, text, problem):
    given = files(tmp_path)
    given[2].write_text(text)
    assert problem in nearkin.refuses("recommend", *given, "--output", tmp_path / "out")
