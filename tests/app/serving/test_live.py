"""Live answers: a user's history and a request's events, ranked together under its limits."""

import shutil
import time
from datetime import UTC, datetime

import psutil
import pytest
from starlette.testclient import TestClient

from nearkin import api
from nearkin.app.serving.following import Follower
from nearkin.app.serving.web import schemas
from nearkin.app.serving.web.routes import make_app
from tests.items.baskets.test_bought_together import HEADER, orders
from tests.items.ranker.shops import EVENTS, RANKING, shoppers, write_catalogue
from tests.items.reference import both_tables, list_of, write_rows
from tests.serving import served

DAY = "2023-12-08"
# What they buy is of the kind that they viewed, but not the item itself, so the ranker must learn their taste.
ROWS = [
    (user, (item + 5 * (time % 19) * (kind == "purchase")) % 100, kind, time) for user, item, kind, time in shoppers()
]
ROWS = [row for row in ROWS if row[2] != "cart"]
BARRED = [(1, 6), (1, 11), (1, 16)]


def scored(answer):
    return [(entry["item"], entry["score"]) for entry in answer["items"]]


def listed(answer):
    return [entry["item"] for entry in answer["items"]]


def events_of(user):
    return [{"item": item, "event": event, "time": time} for owner, item, event, time in ROWS if owner == user]


def bought(user):
    return {event["item"] for event in events_of(user) if event["event"] == "purchase"}


def stock(item):
    return item % 13


@pytest.fixture(scope="module")
def outputs(nearkin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    source = write_rows(folder / "in/rows", ROWS, EVENTS)
    options = "--catalogue", write_catalogue(folder / "in/items.csv", stock=stock), "--only", "stock>0", "--day", DAY
    options += "--exclude", write_rows(folder / "in/barred", BARRED, ["user", "item"]), "--partitions", 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearkin.ranking.learning.ROUNDS", 30)
        nearkin("recommend", source, "--output", folder / "ranked", *RANKING, *options, "--window-days", 20)
    nearkin("recommend", source, "--output", folder / "plain", "--similarity", "cosine", "--recency", 0.5, *options)
    write_catalogue(folder / "items.csv", stock=stock)
    for gone in ("in", "ranked/_work", "plain/_work"):
        shutil.rmtree(folder / gone)
    return folder


@pytest.fixture(scope="module")
def shop(outputs):
    return api.open(outputs / "ranked")


@pytest.fixture(scope="module")
def plain(outputs):
    return api.open(outputs / "plain")


@pytest.fixture(scope="module", params=["shop", "plain"])
def either(request):
    return request.getfixturevalue(request.param)


def client_of(shop):
    return TestClient(make_app(Follower(shop, print)), base_url="http://localhost")


@pytest.mark.parametrize("name", ["ranked", "plain"])
def test_a_stranger_who_brings_a_history_gets_its_users_list_to_the_last_digit(outputs, name):
    shop, lists, users = api.open(outputs / name), both_tables(outputs / name, DAY)[0], range(2, 300, 11)
    client = client_of(shop)
    for user, answer in zip(users, shop.recommend_many({"events": events_of(user)} for user in users), strict=True):
        assert scored(answer) == list_of(lists, user)
        assert client.post("/recommendations", json={"events": events_of(user)}).json() == answer


def test_fresh_events_follow_the_users_history(shop):
    first = listed(shop.recommend(user=2))[0]
    fresh = [{"item": 7, "event": "View"}, {"item": first}]
    answer = shop.recommend(user=2, events=fresh)
    assert first not in listed(answer)
    assert answer == shop.recommend(events=events_of(2) + fresh) != shop.recommend(events=fresh)
    assert answer == shop.recommend(user=2, events=events_of(2)[-4:] + fresh), "rows that the run had count once"
    assert shop.recommend(events=events_of(2)[::-1]) == shop.recommend(user=2)
    odd = shop.recommend(user=2, events=[*fresh, {"item": "new"}, {"item": 3, "event": "share"}])
    assert odd == answer | {"unknown_items": ["new"], "unknown_events": ["share"]}


def test_times_as_they_are_written(shop):
    for spell in (
        lambda time: time * 1000,
        lambda time: time + 0.0,
        lambda time: datetime.fromtimestamp(time, UTC),
        lambda time: datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z"),
        lambda time: str(datetime.fromtimestamp(time, UTC).replace(tzinfo=None)),
    ):
        events = [event | {"time": spell(event["time"])} for event in events_of(3)]
        assert shop.recommend(events=events) == shop.recommend(user=3)


def test_pages_join_up_and_keep_the_rules(shop):
    whole = shop.recommend(user=1, top=50)
    pages = shop.recommend_many({"user": 1, "top": 7, "offset": offset} for offset in range(0, 49, 7))
    assert [entry for page in pages for entry in page["items"]] == whole["items"][:49]
    assert len(set(listed(whole))) == 50
    assert all(stock(item) and (1, item) not in BARRED and item not in bought(1) for item in listed(whole))
    assert scored(shop.recommend(user=1, exclude=listed(whole)[:9:2]))[:4] == scored(whole)[1:9:2]


def test_all_given_items_that_the_rules_allow_come_back(either):
    page = [*range(30, 105), 31, "new"]
    answer = either.recommend(events=events_of(4), among=page, exclude=[32])
    assert sorted(listed(answer)) == [item for item in range(30, 105) if stock(item) and item not in {32, *bought(4)}]
    assert answer["unknown_items"] == ["new"]
    assert scored(answer) == sorted(scored(answer), key=lambda entry: -entry[1])
    assert {item % 5 for item in listed(answer)[:5]} == {4}
    assert (
        either.recommend(events=events_of(4), among=page, exclude=[32], top=5, offset=3)["items"]
        == answer["items"][3:8]
    )
    assert not set(listed(either.recommend(user=1, among=range(105)))) & {item for _, item in BARRED}
    assert listed(either.recommend(user=1, among=[])) == []
    assert len(listed(either.recommend(among=[1, 2, 3]))) == 3


def test_without_a_ranker_a_user_has_their_published_list_and_is_told_so(plain):
    own = listed(plain.recommend(user=2))
    assert "limited" not in plain.recommend(user=2, top=3, offset=2)
    assert scored(plain.recommend(user=2, exclude=own[:1], top=4)) == scored(plain.recommend(user=2))[1:5]
    for fields, items in (({"top": 50}, own), ({"events": [{"item": own[0]}]}, own[1:])):
        answer = plain.recommend(user=2, **fields)
        assert (sorted(listed(answer)), "--ranker trees" in answer["limited"]) == (sorted(items), True)


def test_a_cart_is_ranked_as_its_events_are(either):
    answer = either.for_cart([1, 6])
    assert answer == either.recommend(events=[{"item": 1}, {"item": 6}])
    assert client_of(either).get("/recommendations?item=1&item=6").json() == answer


def test_reasons_are_in_words_and_change_no_score(either):
    answer = either.recommend(events=events_of(5), reasons=True)
    assert scored(answer) == scored(either.recommend(events=events_of(5)))
    naming = [entry for entry in answer["items"] if "because" in entry]
    assert naming
    assert all(f"Thing {entry['because']} of" in entry["reason"] for entry in naming)
    assert {entry["because"] for entry in naming} <= {event["item"] for event in events_of(5)}
    assert schemas.Recommendations(**answer).model_dump(exclude_unset=True) == answer
    assert {entry["reason"] for entry in either.recommend(reasons=True)["items"]} == {"popular"}


def test_similar_items_of_several_under_limits(shop):
    each = [dict(scored(shop.similar(item, top=200))) for item in (1, 6)]
    sums = {item: each[0].get(item, 0) + each[1].get(item, 0) for item in {*each[0], *each[1]} - {1, 6, 11}}
    best = sorted(sums.items(), key=lambda entry: (-entry[1], entry[0]))
    assert scored(shop.similar([1, 6], exclude=[11], top=4, offset=2)) == best[2:6]
    assert sorted(listed(shop.similar(1, among=[16, 21, 26, 2]))) == [16, 21]
    client = client_of(shop)
    assert scored(client.get("/similar?item=1&item=6&exclude=11").json()) == best[:10]
    assert scored(client.post("/similar", json={"items": [1, 6], "exclude": [11]}).json()) == best[:10]


def test_an_erased_user_is_gone_from_live_answers(nearkin, outputs, tmp_path):
    shop, fresh = api.open(output := shutil.copytree(outputs / "ranked", tmp_path / "out")), [{"item": 7}]
    assert shop.recommend(user=2, events=fresh) != shop.recommend(events=fresh)
    nearkin("erase", output, "--users", write_rows(tmp_path / "gone.txt", [[2]]))
    part = next(output.glob("recommendations/*/*.parquet"))
    whole = part.read_bytes()
    part.write_bytes(whole[:-1])
    with pytest.raises(api.InputError):
        shop.refresh()
    assert shop.recommend(user=2, events=fresh) == shop.recommend(events=fresh)
    part.write_bytes(whole)
    assert shop.refresh()
    assert shop.recommend(user=2, events=fresh) == shop.recommend(events=fresh)


def test_a_bad_request_is_told_its_field(shop):
    client = client_of(shop)
    for body, message in [
        ({"usr": 1}, "no field 'usr'. There are: among"),
        ({"events": [{"item": 1, "type": "view"}]}, "no field 'events[0].type'. There are: item, event"),
        ({"events": [{"event": "view"}]}, "events[0].item: Field required"),
        ({"events": [1]}, "events[0]: "),
        ({"events": [{"item": 1, "time": "noon"}]}, "events[0].time: write a time"),
        ({"events": [{"item": 1}] * 20_001}, "events may have 20,000"),
        ({"among": [1] * 2001}, "among may have 2,000"),
        ({"exclude": "12"}, "exclude must be a list"),
        ({"only": ["a=1"] * 11}, "only may have 10"),
        ({"user": "u" * 1025}, "at most 1024 characters"),
        ({"top": 10_001}, "top may be at most 10,000"),
        ({"offset": -1}, "offset must be at least 0"),
    ]:
        answer = client.post("/recommendations", json=body)
        assert (answer.status_code, message in answer.json()["detail"]) == (400, True), answer.text
        with pytest.raises(api.InputError) as refused:
            shop.recommend(**body)
        assert message in str(refused.value)
    assert "Invalid JSON" in client.post("/recommendations", content="user=1").json()["detail"]
    for content in (b" " * (3 << 20), iter([b" " * (1 << 20)] * 3)):
        assert client.post("/recommendations", content=content).status_code == 413


@pytest.mark.parametrize("name", ["ranked", "plain"])
def test_lists_stay_full_under_a_narrow_condition(outputs, name):
    shop = api.open(outputs / name, catalogue=outputs / "items.csv")
    passing = {item for item in range(105) if 1 <= stock(item) <= 2} - bought(4)
    asked = {"events": events_of(4), "only": ["price<12"]}
    whole = shop.recommend(**asked, top=100)
    assert sorted(listed(whole)) == sorted(passing)
    assert shop.recommend(**asked, top=4, offset=8)["items"] == whole["items"][8:12]
    assert set() < set(listed(shop.similar(4, only=["price<12"]))) <= passing | bought(4)
    assert listed(shop.recommend(only=["title=Thing 7 of kind2"])) == [7]
    assert listed(shop.recommend(only=["title=.* OR 1"])) == []
    client = client_of(shop)
    for condition, message in [("colour=red", "no column 'colour'"), ("price", "write a column"), ("title>3", "title")]:
        answer = client.post("/recommendations", json={"only": [condition]})
        assert (answer.status_code, message in answer.json()["detail"]) == (400, True)
    with pytest.raises(api.InputError, match="give serve --catalogue"):
        api.open(outputs / name).recommend(**asked)


def test_a_sell_out_counts_with_no_run_and_a_broken_feed_is_not_taken(outputs, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.app.serving.feed._STILL_SECONDS", 0)
    feed = write_catalogue(tmp_path / "feed.csv", stock=stock)
    shop, plain = (api.open(outputs / name, catalogue=feed) for name in ("ranked", "plain"))
    follower = Follower(shop, print)
    client = TestClient(make_app(follower), base_url="http://localhost")
    before, gone = listed(shop.recommend(user=2, top=11)), listed(plain.recommend(user=2))[0]
    assert not shop.refresh()
    write_catalogue(feed, stock=lambda item: 0 if item in (before[0], gone) else stock(item))
    assert shop.refresh()
    assert plain.refresh()
    after = shop.recommend(user=2)
    assert len(listed(after)) == 10
    assert listed(after)[:9] == [item for item in before[1:] if item != gone][:9]
    assert gone not in listed(plain.recommend(user=2)) + listed(plain.similar(gone + 5, 100)) + listed(
        plain.for_cart([])
    )
    for damage, message in [
        (lambda: write_catalogue(feed, items=30), "has 30 items, and the last one had 105"),
        (lambda: write_catalogue(feed, stock=lambda item: int(item < 9)), "offers 9 items"),
        (lambda: write_rows(feed, [(item, "A") for item in range(105)], ["item", "title"]), "no column 'stock'"),
        (lambda: feed.write_bytes(b""), "empty"),
        (feed.unlink, "doesn't exist"),
    ]:
        damage()
        for _ in range(2):
            follower.look()
            health = client.get("/health")
            assert (health.status_code, message in health.json()["problem"]) == (503, True), health.text
        assert shop.recommend(user=2) == after
    with pytest.raises(api.InputError, match="has 30 of the result's items, and the run's catalogue had 105"):
        api.open(outputs / "plain", catalogue=write_catalogue(feed, items=30))
    write_catalogue(feed)
    follower.look()
    assert client.get("/health").json()["catalogue"]["items"] == 105
    assert client.get("/health").status_code == 200
    assert listed(shop.recommend(user=2, among=[13])) == [13], "back in stock"


def test_a_new_catalogue_brings_boosts_and_caps_but_no_item_that_the_run_never_names(publish, tmp_path):
    def write(brand):
        rows = [(item, f"Thing {item}", brand(item), 1) for item in range(120)]
        return write_rows(tmp_path / "items.csv", rows, ["item", "title", "brand", "stock"])

    rules = "--only", "stock>0", "--at-most", "brand=2", "--boost", "brand=b1:3", "--catalogue", tmp_path / "items.csv"
    rules += "--items", write_rows(tmp_path / "named.txt", [[item] for item in range(0, 120, 2)])
    write(lambda item: f"b{item % 7}")
    shop = api.open(output := publish(*rules), catalogue=tmp_path / "items.csv")
    before = scored(shop.for_cart([3, 4]))
    write(lambda item: f"b{item % 9}")
    shop.refresh()
    publish(*rules)
    assert before != scored(shop.for_cart([3, 4])) == scored(api.open(output).for_cart([3, 4]))


def test_workers_answer_alike_follow_the_catalogue_and_are_replaced(executable, outputs, shop, tmp_path):
    feed, asked = write_catalogue(tmp_path / "feed.csv", stock=stock), {"user": 2, "events": [{"item": 7}]}
    with served(executable, "serve", outputs / "ranked", "--workers", 2, "--catalogue", feed) as client:

        def answers():
            closing = {"Connection": "close"}
            return [client.post("/recommendations", json=asked, headers=closing).json() for _ in range(12)]

        expected = shop.recommend(**asked)
        assert answers() == [expected] * 12
        # A worker counts a request only after it has answered.
        deadline = time.monotonic() + 60
        while 'count{path="/recommendations",status="200"} 12.0' not in client.get("/metrics").text:
            assert time.monotonic() < deadline
        write_catalogue(feed, stock=lambda item: 0 if item == listed(expected)[0] else stock(item))
        (server,) = (one for one in psutil.Process().children() if str(feed) in one.cmdline())
        workers = [worker for starter in server.children() for worker in starter.children()]
        assert len(workers) == 2
        for worker in workers:
            worker.kill()
        psutil.wait_procs(workers, 30)
        deadline = time.monotonic() + 60
        while any(listed(answer)[:9] != listed(expected)[1:] for answer in answers()):
            assert time.monotonic() < deadline


def test_live_lists_are_the_published_ones_under_every_rule(publish, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    rules = "--catalogue", write_catalogue(tmp_path / "items.csv", stock=lambda item: item % 4), "--shelves", "stock"
    rules += "--at-most", "price=4", "--boost", "stock=1:2", "--keep-owned", "--max-repurchases", 0.2, "--fallback"
    shop = api.open(publish(*RANKING, *rules, "--min-prefs", 9, rows=ROWS, header=EVENTS))
    published = [{"user": user, "shelf": shelf} for user in range(0, 300, 3) for shelf in (None, "2")]
    lists = shop.recommend_many(published)
    assert {0, 10} <= {len(answer["items"]) for answer in lists}
    assert shop.recommend_many(asked | {"exclude": ["unknown"]} for asked in published) == lists


def test_bought_together_with_several_items(publish):
    shop = api.open(publish(rows=orders(400), header=HEADER))
    first, second = "gift", "tea"
    each = [entry for item in (first, second) for entry in shop.bought_together(item)["items"]]
    both = shop.bought_together([first, second])["items"]
    assert {entry["item"] for entry in both} == {entry["item"] for entry in each} - {first, second} != set()
    assert all(entry in each for entry in both)
    assert shop.bought_together([first, second], exclude=[both[0]["item"]])["items"] == both[1:]
    assert shop.bought_together([first, second], offset=1)["items"] == both[1:]
    assert shop.bought_together([first, second], among=[both[-1]["item"]])["items"] == both[-1:]
