import csv
import json
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from datetime import date, timedelta
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from nearkin import api
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.serving import served

pytest_plugins = ["tests.buckets"]

FIRST, SINCE, DAYS = date(2026, 3, 1), "2026-03-11", ("2026-03-19", "2026-03-20")
RULES = "--catalogue", "catalogue.csv", "--only", "stock>0", "--at-most", "brand=2", "--top", 4
VALUE = "--since", SINCE, "--value", "quantity*price"


def arm_of(user, name="spring"):
    return "old" if int.from_bytes(sha256(f"{name}:{user}".encode()).digest()[:4]) % 100 < 50 else "new"


def rows(folder, table, day=None):
    return Result.open(locate(str(folder)), day).read(table).to_pylist()


def lists(folder):
    found = defaultdict(list)
    for row in rows(folder, "recommendations"):
        found[row["user"]].append(row["item"])
    return found


def report(folder):
    return Result.open(locate(str(folder))).manifest.stages["outcomes"].reported


def write(file, header, lines):
    with Path(file).open("w", newline="") as sink:
        csv.writer(sink).writerows([header.split(","), *lines])


@pytest.fixture(scope="module")
def orders():
    """Customers differ tenfold in how often they buy. In the test, the new arm's pay half as much again."""
    random, found = np.random.default_rng(0), []
    rates = random.uniform(0.05, 0.5, 800)
    for day in (str(FIRST + timedelta(step)) for step in range(20)):
        for user in np.flatnonzero(random.random(800) < rates).tolist():
            price = 6 if day >= SINCE and arm_of(user) == "new" else 4
            found.append([user, int(40 * random.random() ** 2), f"{day} 12:00:00", int(random.integers(1, 4)), price])
    return found


@pytest.fixture(scope="module")
def shop(tmp_path_factory, nearkin, orders):
    folder = tmp_path_factory.mktemp("split")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write("orders.csv", "user,item,time,quantity,price", orders)
        write("catalogue.csv", "item,title,brand,stock", [[n, f"Thing {n}", n // 4, n % 5] for n in range(40)])
        write("never.csv", "user,item", [[user, 1] for user in range(0, 800, 2)])
        for day in DAYS:
            common = "recommend", "orders.csv", "--columns", "user=user,item=item,time=time", "--day", day
            nearkin(*common, *RULES, "--exclude", "never.csv", "--output", "a")
            nearkin(*common, "--similarity", "cosine", "--top", 3, "--output", "b")
    return folder


@pytest.fixture
def split(shop, nearkin, tmp_path, monkeypatch):
    monkeypatch.chdir(shop)

    def run(*options, name="spring", arms=("old=a:50", "new=b:50"), way=nearkin):
        given = [word for arm in arms for word in ("--arm", arm)]
        return way("split", name, *given, "--output", tmp_path / "out", *options)

    run.output = tmp_path / "out"
    return run


def test_each_user_gets_the_list_of_the_arm_that_their_id_decides(split, nearkin, orders):
    split()
    own = {"old": lists("a"), "new": lists("b")}
    assert {row["arm"] == arm_of(row["user"]) for row in rows(split.output, "arms")} == {True}
    assert {row["arm"] == arm_of(row["user"]) for row in rows(split.output, "recommendations")} == {True}
    expected = {user: items for arm, theirs in own.items() for user, items in theirs.items() if arm_of(user) == arm}
    # Only the old arm knows those who have nothing but an exclusion, and it gives them no list.
    strangers = {user for user in range(0, 800, 2) if arm_of(user) == "new"} - {row[0] for row in orders}
    for_strangers = [row["item"] for row in rows(split.output, "popular_items") if row["arm"] == "new"]
    assert strangers
    assert lists(split.output) == expected | dict.fromkeys(strangers, for_strangers)
    for stranger in ("9000", "9001", "ann", "bob"):
        shown = nearkin("show", split.output, "--user", stranger, "--format", "json").out.splitlines()
        theirs = nearkin("show", "ab"[arm_of(stranger) == "new"], "--user", stranger, "--format", "json").out
        assert [*map(json.loads, shown)] == [
            json.loads(line) | {"fallback": True, "arm": arm_of(stranger)} for line in theirs.splitlines()
        ]
    assert "Thing" in nearkin("show", split.output, "--user", 7, "--format", "titles").out


def test_the_popular_arm_obeys_every_rule_of_the_first_folder(split, orders):
    split(arms=("old=popular:50", "new=a:50"))
    had, expected = defaultdict(set), {}
    for user, item, *_ in orders:
        had[user].add(item)
    shares = {row["item"]: row["share"] for row in rows("a", "items")}
    for user in (user for user in lists("a") if arm_of(user) == "old"):
        expected[user], brands = [], Counter()
        for item in sorted(shares, key=lambda item: (-shares[item], item)):
            if item % 5 and item not in had[user] and (item, user % 2) != (1, 0) and brands[item // 4] < 2:
                expected[user].append(item)
                brands[item // 4] += 1
    found = {user: items for user, items in lists(split.output).items() if arm_of(user) == "old"}
    assert found == {user: items[:4] for user, items in expected.items()}


@pytest.mark.parametrize("owning", [(), ("--keep-owned", "--max-repurchases", 0.25)])
def test_the_popular_arm_needs_only_the_model_of_a_folder_with_a_ranker(split, nearkin, tmp_path, monkeypatch, owning):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 5)
    never, found = shutil.copy("never.csv", tmp_path), []
    common = "recommend", "orders.csv", *RULES, *owning, "--exclude", never, "--fallback", "--window-days", 12
    for ranker in ("none", "trees"):
        nearkin(*common, "--day", DAYS[0], "--ranker", ranker, "--output", tmp_path / ranker)
        if ranker == "trees":
            shutil.rmtree(tmp_path / "trees/_work")
            Path(never).unlink()
        split(arms=("old=popular:50", f"new={tmp_path / ranker}:50"))
        found.append({user: items for user, items in lists(split.output).items() if arm_of(user) == "old"})
    assert found[0] == found[1] and len(set(map(tuple, found[0].values()))) > 20


def test_outcomes_count_everyone_and_find_the_lift(split, orders):
    said = split("--orders", "orders.csv", *VALUE).err
    spent = dict.fromkeys([*(row[0] for row in orders), *range(0, 800, 2)], 0)
    for user, _, time, quantity, price in orders:
        spent[user] += quantity * price * (time >= SINCE)
    found = {(row["arm"], row["measure"]): row for row in rows(split.output, "outcomes")}
    for arm in ("old", "new"):
        theirs = np.array([value for user, value in spent.items() if arm_of(user) == arm])
        assert found[arm, "value"]["users"] == len(theirs)
        assert [found[arm, name]["mean"] for name in ("buyers", "value")] == [(theirs > 0).mean(), theirs.mean()]
    assert found["old", "value"]["difference"] is None
    assert 0 < found["new", "value"]["low"] < found["old", "value"]["mean"] / 2 < found["new", "value"]["high"]
    assert found["new", "buyers"]["low"] < 0 < found["new", "buyers"]["high"]
    assert "After 10 days new wins" in said
    assert "Flagged" not in said


def test_earlier_orders_narrow_the_interval(split, orders, tmp_path):
    write(tmp_path / "late.csv", "user,item,time,quantity,price", [row for row in orders if row[2] >= SINCE])
    widths = []
    for file in ("orders.csv", tmp_path / "late.csv"):
        said = split("--orders", file, *VALUE).err
        widths.append(np.diff(report(split.output)["lifts"][-1]["new"][1:])[0])
    assert widths[0] < 0.7 * widths[1]
    assert "Earlier orders would narrow" in said


@pytest.mark.parametrize(
    ("sign", "options"),
    [
        (-1, [*VALUE, "--events", "purchase,refund"]),
        (1, [*VALUE, "--returns", "event=refund"]),
        (-1, ["--since", SINCE, "--returns", "quantity<0", "--where", "quantity>0"]),
    ],
)
def test_returns_count_against_an_arm(split, orders, tmp_path, sign, options):
    bought = [[*row, "purchase"] for row in orders]
    back = [
        [*row[:3], sign * row[3], row[4], "refund"] for row in orders if row[2] >= SINCE and arm_of(row[0]) == "new"
    ]
    only_returns = next(user for user in range(1000, 1100) if arm_of(user) == "old")
    write(tmp_path / "all.csv", "user,item,time,quantity,price,event", [*bought, *back, [only_returns, *back[0][1:]]])
    split("--orders", tmp_path / "all.csv", *options)
    assert {row["mean"] for row in rows(split.output, "outcomes") if row["arm"] == "new"} == {0}
    assert report(split.output)["winner"] == "old"
    assert {"user": only_returns, "arm": "old"} in rows(split.output, "arms")


def test_nights_agree_with_each_other_and_can_be_rolled_back_and_exported(split, nearkin, tmp_path):
    lifts = []
    for day in DAYS:
        split("--orders", "orders.csv", *VALUE, "--day", day, "--memory", "64M")
        lifts.append(report(split.output)["lifts"])
    assert (len(lifts[0]), len(lifts[1])) == (9, 10)
    assert lifts[0][-1]["new"] == pytest.approx(lifts[1][-2]["new"], abs=0.002)
    for table in ("recommendations", "arms", "outcomes"):
        nearkin("export", split.output, "--table", table, "--to", f"sqlite:///{tmp_path}/shop.db")
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            exported = database.execute(f"select * from {table}").fetchall()
        assert Counter(exported) == Counter(tuple(row.values()) for row in rows(split.output, table))
    nearkin("rollback", split.output)
    assert report(split.output)["lifts"] == lifts[0]
    assert "no result for 2026-03-21" in split("--day", "2026-03-21", way=nearkin.refuses)


def test_a_change_that_would_move_users_is_refused(split, nearkin):
    measured = "--orders", "orders.csv", "--since"
    split(*measured, SINCE, "--day", DAYS[0])
    later = "--day", DAYS[1], *measured
    for arms in (("old=a:60", "new=b:40"), ("new=b:50", "old=a:50")):
        assert "would move between arms" in split(*later, SINCE, arms=arms, way=nearkin.refuses)
    assert "deals all users anew" in split(*later, SINCE, name="sprang", way=nearkin.refuses)
    said = split(*later, "2026-03-25", name="summer", arms=("old=a:60", "new=b:40")).err
    assert "it starts on 2026-03-25" in said
    split(*later, "2026-03-25", name="summer")


def test_lost_orders_and_foreign_ids_are_flagged(split, orders, tmp_path):
    newcomers = [[user, 1, f"{SINCE} 12:00:00", 1, 4] for user in range(1000, 1600) if arm_of(user) == "old"]
    write(tmp_path / "lossy.csv", "user,item,time,quantity,price", orders + newcomers)
    assert "Flagged: The arms' sizes are off" in split("--orders", tmp_path / "lossy.csv", *VALUE).err
    write(tmp_path / "foreign.csv", "user,item,time,quantity,price", [[f"c{row[0]}", *row[1:]] for row in orders])
    assert "Flagged: The arms' results know only 0 of" in split("--orders", tmp_path / "foreign.csv", *VALUE).err


def test_someone_erased_from_the_test_or_from_an_arm_stays_out(split, nearkin, tmp_path):
    def is_in(user):
        tables = ("arms", "recommendations", "withheld")
        return [any(row["user"] == user for row in rows(split.output, table)) for table in tables]

    first, second = [user for user in lists("a") if arm_of(user) == "old"][:2]
    arms, own = ("old=popular:50", f"new={tmp_path}/own:50"), ("recommend", "orders.csv", "--output", tmp_path / "own")
    nearkin(*own)
    split("--orders", "orders.csv", *VALUE, arms=arms)
    assert is_in(first) + is_in(second) == [True] * 6
    for user, folder in ((first, split.output), (second, tmp_path / "own")):
        (tmp_path / "leavers").write_text(f"{user}\n")
        said = nearkin("erase", folder, "--users", tmp_path / "leavers").err
        assert is_in(user) == [False] * 3
    assert "out of reach" not in said
    nearkin(*own)
    split("--orders", "orders.csv", *VALUE, arms=arms)
    assert is_in(first) + is_in(second) == [False] * 6


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        (["old=a:50"], [], "at least twice"),
        (["old=a", "new=b"], [], "LABEL=DIR:PERCENT"),
        (["old=a:50", "new=b:40"], [], "add up to 100, not 90"),
        (["old=a:50", "old=b:50"], [], "a label of its own"),
        (["old=popular:50", "new=popular:50"], [], "a folder in at least one"),
        (["old=a:50", "new=c:50"], [], "doesn't exist"),
        (["old=a:50", "new=b:50"], ["--orders", "orders.csv"], "both --orders and --since"),
        (["old=a:50", "new=b:50"], ["--orders", "never.csv", "--since", SINCE], "nor a column of times"),
        (["old=a:50", "new=b:50"], ["--orders", "orders.csv", "--since", "2025-03-11"], "355 days after 2025-03-11"),
    ],
)
def test_mistakes_are_named(split, nearkin, arms, options, message):
    assert message in split(*options, arms=arms, way=nearkin.refuses)


def items_of(answer):
    return [entry["item"] for entry in answer["items"]]


@pytest.mark.parametrize("rules", [(), ("--keep-owned", "--max-repurchases", 0.25, "--boost", "brand=3:9")])
def test_live_answers_name_the_arm_and_agree_with_the_nights_lists(split, nearkin, tmp_path, rules):
    nearkin("recommend", "orders.csv", *RULES, *rules, "--exclude", "never.csv", "--output", tmp_path / "own")
    split(arms=(f"old={tmp_path}/own:50", "new=popular:50"))
    live, own, published = api.open(split.output), api.open(tmp_path / "own"), lists(split.output)
    answers = live.recommend_many([{"user": user} for user in range(800)])
    assert [answer["arm"] for answer in answers] == [arm_of(user) for user in range(800)]
    known = [row["user"] for row in rows(split.output, "arms")]
    assert [items_of(answers[user]) for user in known] == [published[user] for user in known]
    events, strangers = [{"item": 2}], {arm_of(f"v{number}"): f"v{number}" for number in range(9)}
    assert live.recommend(user=strangers["old"], events=events) == own.recommend(events=events) | {"arm": "old"}
    assert items_of(live.recommend(user=strangers["new"])) == items_of(own.recommend())
    assert live.recommend()["arm"] is None
    asked = {"user": strangers["new"], "among": [7, 5, 6, 1, 2, "nothing"], "exclude": [1], "events": events}
    assert items_of(live.recommend(**asked)) == [2] * bool(rules) + [6, 7]
    assert live.recommend(**asked)["unknown_items"] == ["nothing"]


def test_live_answers_follow_an_erasure_from_the_test_or_from_an_arm(split, nearkin, tmp_path):
    nearkin("recommend", "orders.csv", "--output", tmp_path / "own")
    split(arms=(f"old={tmp_path}/own:50", "new=b:50"))
    live, users = api.open(split.output), [user for user in lists("a") if arm_of(user) == "old"]
    for user, folder in zip(users, (split.output, tmp_path / "own"), strict=False):
        assert not live.refresh()
        assert not live.for_user(user)["fallback"]
        (tmp_path / "leavers").write_text(f"{user}\n")
        nearkin("erase", folder, "--users", tmp_path / "leavers")
        assert live.refresh()
        assert (live.for_user(user)["fallback"], live.for_user(user)["arm"]) == (True, "old")


def test_workers_serve_a_test_under_a_newer_catalogue(split, executable, tmp_path):
    split("--day", DAYS[0], arms=("old=popular:50", "new=a:50"))
    write(tmp_path / "now.csv", "item,title,brand,stock", [[n, "", n // 4, n % 5 * (n != 2)] for n in range(40)])
    assert {arm_of(user) for user, items in lists(split.output).items() if 2 in items} == {"old", "new"}
    cart = api.open(split.output).for_cart([3])
    assert (cart["arm"], cart["fallback"]) == (None, False)
    with served(executable, "serve", split.output, "--workers", 2, "--catalogue", tmp_path / "now.csv") as client:
        for user in range(60):
            answer = client.get("/recommendations", params={"user": user}).json()
            assert (answer["arm"], answer["day"], 2 in items_of(answer)) == (arm_of(user), DAYS[0], False)


def test_a_test_in_a_bucket_reads_arms_there_and_in_a_folder(split, nearkin, bucket):
    nearkin("recommend", "orders.csv", "--similarity", "cosine", "--top", 3, "--day", DAYS[1], "--output", bucket / "b")
    split("--day", DAYS[1])
    arms = "--arm", "old=a:50", "--arm", f"new={bucket}/b:50"
    nearkin("split", "spring", *arms, "--day", DAYS[1], "--output", bucket / "test")
    expected, live = lists(split.output), api.open(str(bucket / "test"))
    assert lists(bucket / "test") == expected
    assert [items_of(live.for_user(user)) for user in range(1, 9)] == [expected[user] for user in range(1, 9)]
