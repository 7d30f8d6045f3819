"""Every next step of the held-out rows, against a reference that builds each list by brute force."""

import json
from collections import Counter, defaultdict
from itertools import groupby

import numpy as np
import pytest
from scipy.stats import norm

from nearkin import api
from tests.items.ranker.shops import EVENTS, RANKING, START, shoppers, write_catalogue
from tests.items.reference import write_rows

CLICKS = "user", "item", "time"


def visits(count=400, seed=0):
    """Visits one after another, whose clicks wander along the ids. Some come in pairs, and the last meet new items."""
    random, rows = np.random.default_rng(seed), []
    for visit in range(count):
        item, time = int(random.integers(60)), START + visit * 3600
        for _ in range(random.integers(1, 8)):
            item, time = (item + int(random.integers(-1, 4))) % 60, time + int(random.random() < 0.9)
            rows.append((visit, item + 100 * (visit > 0.93 * count and random.random() < 0.2), time))
    return rows


@pytest.fixture
def evaluate(nearkin, tmp_path):
    def run(rows, *options, test=None, header=CLICKS):
        held = [] if test is None else ["--test", write_rows(tmp_path / "test.csv", test, header)]
        source = write_rows(tmp_path / "in.csv", rows, header)
        return json.loads(nearkin("evaluate", source, *held, "--format", "json", *options).out)

    return run


def by_brute_force(train, test, keep_owned, top=5):
    """By method, a row for each step: its user, nDCG, recall, whether it has a hit, and its reciprocal rank."""
    owners, histories = defaultdict(set), defaultdict(dict)
    for user, item, time in sorted(train, key=lambda row: row[2]):
        owners[item].add(user)
        histories[user][item] = time
    found = defaultdict(list)
    for (user, time), step in groupby(sorted(test, key=lambda row: (row[0], row[2])), lambda row: (row[0], row[2])):
        items, history = {row[1] for row in step}, histories[user]
        wanted = items if keep_owned else items - history.keys()
        known = [item for item in history if item in owners]
        popular = {item: len(users) for item, users in owners.items()}
        shared = {item: sum(len(owners[item] & owners[own]) for own in known) for item in owners}
        merits = {"model": shared if known else popular, "popular": popular}
        if keep_owned:
            merits["latest items"] = {item: history[item] + popular[item] / 1000 for item in known}
        for method, merit in merits.items() if history and wanted else ():
            offered = [item for item in merit if merit[item] and (keep_owned or item not in history)]
            listed = sorted(offered, key=lambda item: (-merit[item], item))[:top]
            ranks = [rank for rank, item in enumerate(listed, 1) if item in wanted]
            gain, ideal = (sum(1 / np.log2(1 + rank) for rank in some) for some in (ranks, range(1, len(wanted) + 1)))
            found[method].append(
                (user, gain / ideal, len(ranks) / len(wanted), bool(ranks), 1 / min(ranks, default=np.inf))
            )
        history |= dict.fromkeys(items, time)
    return {method: np.array(rows) for method, rows in found.items()}


def check(report, expected):
    for method, rows in expected.items():
        measured = [report["methods"][method][name] for name in ("ndcg", "recall", "hit_rate", "mrr")]
        assert measured == pytest.approx(rows[:, 1:].mean(0).tolist(), abs=1e-9), method
    assert (report["question"], report["steps"], report["users"]) == ("next", len(rows), len(set(rows[:, 0])))


@pytest.mark.parametrize("keep_owned", [False, True])
def test_short_visits_are_asked_every_next_step(evaluate, keep_owned):
    rows, options = visits(), ["--top", 5, *["--keep-owned"] * keep_owned]
    cut = sorted(row[2] for row in rows)[-round(len(rows) / 10)]
    train, test = [row for row in rows if row[2] < cut], [row for row in rows if row[2] >= cut]
    found, expected = evaluate(rows, *options), by_brute_force(train, test, keep_owned)
    check(found, expected)
    assert found == evaluate(rows, *options, "--partitions", 3, "--threads", 2)
    assert found["methods"] == evaluate(train, *options, test=test)["methods"]

    if (best := found["comparison"]["baseline"]) in expected:
        users, gains = expected["model"][:, 0].astype(int), expected["model"][:, 1] - expected[best][:, 1]
        residuals, count = np.bincount(users, gains - gains.mean()), len(set(users))
        error = np.sqrt((residuals**2).sum() * count / (count - 1)) / len(gains)
        interval = found["comparison"]["low"], found["comparison"]["high"]
        assert interval == pytest.approx(norm.interval(0.95, gains.mean(), error), abs=1e-7)
    else:
        assert not keep_owned


def test_known_users_and_strangers_with_ids_of_another_kind(evaluate):
    train, later = visits(200), visits(60, seed=1)
    test = [(user * 5, item, time + 10**7) for user, item, time in later]
    expected = by_brute_force(train, test, False)
    renamed = [(user if user < 200 else f"guest-{user}", *rest) for user, *rest in test]
    check(evaluate(train, "--predict", "next", "--top", 5, "--partitions", 3, test=renamed[::-1]), expected)
    assert evaluate(train, "--predict", "days", test=test)["question"] == "days"


def test_a_test_file_may_spell_a_uuid_otherwise(evaluate):
    train, test = visits(100), [(user, item, time + 10**7) for user, item, time in visits(100, seed=2)]
    lower, upper = (
        [(case(f"{user * 2**121:032x}"), *rest) for user, *rest in rows]
        for case, rows in ((str.lower, train), (str.upper, test))
    )
    check(
        evaluate(lower, "--predict", "next", "--top", 5, "--partitions", 4, test=upper),
        by_brute_force(train, test, False),
    )


def test_a_robots_steps_are_bounded_and_said(evaluate):
    robot = [(9999, step % 60, START + 10**7 + step) for step in range(1200)]
    found = evaluate(visits(100), "--predict", "next", "--keep-owned", test=robot)
    assert (found["steps"], found["left_out"]) == (
        999,
        ["Left out 200 rows after a user's first 1,000 held-out steps."],
    )


def test_only_the_goal_is_asked_and_the_report_says_so(nearkin, evaluate, tmp_path):
    rows = shoppers(60)
    train, test = [row for row in rows if row[0] < 40], [row for row in rows if row[0] >= 40]
    bought = Counter((user, item) for user, item, event, _ in test if event == "purchase")
    found = evaluate(train, "--predict", "next", test=test, header=EVENTS)
    assert (found["goal"], found["steps"]) == (["purchase"], len(bought))
    # Each purchase follows the cart that holds it.
    assert found["methods"]["latest items"]["mrr"] == 1
    said = nearkin("evaluate", tmp_path / "in.csv", "--test", tmp_path / "test.csv", "--predict", "next").out
    assert said.startswith(f"Predicting each next purchase among the test rows, for {len(bought)} steps of ")
    assert "(--predict next --goal purchase)." in said
    found = evaluate(rows, "--cut", "2023-12-05", header=EVENTS)
    cut, pairs = START + 20 * 86_400, [(row[:2], row[3]) for row in rows if row[2] == "purchase"]
    wanted = {pair for pair, time in pairs if time >= cut} - {pair for pair, time in pairs if time < cut}
    assert (found["question"], found["users"]) == ("days", len({user for user, _ in wanted}))


@pytest.mark.parametrize(("question", "words"), [("days", "each purchase among"), ("next", "each next purchase among")])
def test_the_gate_asks_what_evaluate_asks_and_counts_only_the_goal(nearkin, evaluate, tmp_path, question, words):
    rows, options = shoppers(60), ("--predict", question, "--fallback", "--keep-owned")
    expected = evaluate(rows, *options, header=EVENTS)
    assert (
        words in nearkin("recommend", tmp_path / "in.csv", *options, "--output", tmp_path / "out", "--min-ndcg", 0).err
    )
    report = json.loads(next((tmp_path / "out").glob("_manifest*.json")).read_text())["stages"]["quality_gate"][
        "reported"
    ]
    assert report == expected
    cut = sorted(row[3] for row in rows)[-round(len(rows) / 10)]
    buyers = [user for user, _, event, time in rows if event == "purchase" and time >= cut]
    assert report["users"] == len(set(buyers)) < len({row[0] for row in rows if row[3] >= cut})
    assert report.get("steps") == (len(buyers) if question == "next" else None)


def test_the_ranker_is_measured_as_live_answers_rank_and_under_the_rules(nearkin, evaluate, tmp_path):
    catalogue = write_catalogue(tmp_path / "items.csv", 60, stock=lambda item: item % 2)
    options = *RANKING, "--keep-owned", "--top", 3, "--catalogue", catalogue, "--only", "stock>0"
    later = [(user + 1000, item, START + 10**7 + at) for at, (user, item, _) in enumerate(visits(60, seed=3))]
    found = evaluate(visits(), *options, "--partitions", 2, test=later)["methods"]
    assert found["model"]["mrr"] > found["model with rules"]["mrr"] > found["popular"]["mrr"]

    nearkin("recommend", tmp_path / "in.csv", *options, "--output", tmp_path / "out")
    requests, wanted = [], []
    for _, rows in groupby(later, lambda row: row[0]):
        events = [{"item": item, "time": time} for _, item, time in rows]
        requests += [{"events": events[:length]} for length in range(1, len(events))]
        wanted += [event["item"] for event in events[1:]]
    answers = zip(api.open(tmp_path / "out").recommend_many(requests), wanted, strict=True)
    hits = [1 / rank for answer, item in answers for rank, one in enumerate(answer["items"], 1) if one["item"] == item]
    assert found["model with rules"]["mrr"] == pytest.approx(sum(hits) / len(wanted))
