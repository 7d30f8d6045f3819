"""Each signal finds a pattern that the model alone can't, and says so in words."""

import json

import numpy as np

from nearkin.ranking import learning
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.model.reference import DAY, tasteful
from tests.items.ranker.shops import RANKED, START, chains
from tests.items.reference import both_tables, explained, list_of, table_rows, write_rows


def reasons(nearkin, output, user):
    """Those that raised the score of the user's first item."""
    lines = nearkin("explain", output, "--user", user, "--format", "json").out.splitlines()
    return {part["reason"]: part["item"] for part in json.loads(lines[0])["contributions"] if part["contribution"] > 0}


def firsts(output):
    return {user: item for user, rank, item, *_ in both_tables(output)[0] if rank == 1}


def report(output, day=None):
    return Result.open(locate(str(output)), day).manifest.stages["learn_ranker"].reported


def test_it_learns_what_comes_next_alike_however_it_is_run(nearkin, recommend):
    rows = chains()
    output, last = recommend(rows, **RANKED), {user: item for user, item, *_ in rows}
    assert np.mean([item == (last[user] + 1) % 150 for user, item in firsts(output).items()]) > 0.95
    assert report(output)["ndcg"] > report(output)["model_ndcg"] + 0.1
    assert reasons(nearkin, output, 7)["bought after {}"] == last[7]
    assert f"bought after {last[7]}" in nearkin("explain", output, "--user", 7).out
    lists = both_tables(output)[0]
    assert explained(nearkin, output, 7)[0] == list_of(lists, 7)
    assert not {row[:2] for row in rows} & {(user, item) for user, _, item, _ in lists}
    # What is left for the base is the same for every item, so the signals account for the rest.
    moved = {}
    for user, item, _, amount, *_ in table_rows(output / "reasons"):
        moved[user, item] = moved.get((user, item), 0) + amount
    assert np.ptp([score - moved.get((user, item), 0) for user, _, item, score in lists]) < 1e-3

    cut = recommend(rows, partitions=5, threads=1, memory="64M", **RANKED)
    assert (both_tables(cut), table_rows(cut / "reasons")) == (both_tables(output), table_rows(output / "reasons"))


def test_filters_hold_and_change_no_score(recommend):
    rows, stock = chains(), list(range(0, 150, 2))
    whole = both_tables(recommend(rows, top=30, **RANKED))[0]
    pairs = [(user, item) for user, rank, item, _ in whole if rank < 4]
    filtered = both_tables(recommend(rows, items=stock, exclude=pairs, users=list(range(50)), **RANKED))[0]
    assert [row[0] for row in filtered] == [user for user in range(50) for _ in range(10)]
    assert all(item in stock and (user, item) not in pairs for user, _, item, _ in filtered)
    scores = {(user, item): score for user, _, item, score in whole}
    shared = [(score, scores[user, item]) for user, _, item, score in filtered if (user, item) in scores]
    assert len(shared) > 200
    assert all(one == other for one, other in shared)


def test_it_knows_what_is_due_again(nearkin, recommend):
    random, rows, due = np.random.default_rng(1), [], {}
    for user in range(300):
        for phase, item in enumerate(random.choice(60, 5, replace=False).tolist()):
            rows += [(user, item, 1, START + day * DAY) for day in range(phase * 4, 40, 20)]
            rows += [(user, item, 1, START - 20 * DAY + phase * 4 * DAY)]
            due.setdefault(user, item)
    output = recommend(rows, keep_owned=True, repeats="sum", **RANKED)
    leading = {(user, item) for user, rank, item, _ in both_tables(output)[0] if rank <= 2}
    assert np.mean([pair in leading for pair in due.items()]) > 0.9
    assert "due again" in nearkin("explain", output, "--user", 3, "--item", due[3]).out


def test_the_catalogue_lets_an_unsold_item_be_recommended(nearkin, recommend, tmp_path):
    """Each day brings a new issue of every series, which its readers buy."""
    issues = [
        (f"{series}-{day}", f"The tales of hero{series}, part {day}") for series in range(30) for day in range(11)
    ]
    rows = [(user, f"{user % 30}-{day}", 1, START + day * DAY) for user in range(240) for day in range(10)]
    catalogue = write_rows(
        tmp_path / "catalogue.csv", [(item, f'"{title}"') for item, title in issues], ["item", "title"]
    )
    output = recommend(rows, catalogue=catalogue, **RANKED)
    assert firsts(output) == {user: f"{user % 30}-10" for user in range(240)}
    assert reasons(nearkin, output, 5)["described like {}"].startswith("5-")


def test_it_learns_that_a_cart_says_more_than_a_view(nearkin, tmp_path):
    random, rows, carted = np.random.default_rng(3), [], {}
    for user in range(300):
        fresh = iter(random.choice(80, (5, 3), replace=False).tolist())
        for day in range(5):
            items = next(fresh)
            rows += [
                (user, item, event, START + day * DAY)
                for item, event in zip(items, ("view", "view", "cart"), strict=True)
            ]
            rows += [(user, carted[user], "purchase", START + day * DAY)] if day else []
            carted[user] = items[2]
    source = write_rows(tmp_path / "in.csv", rows, ["user", "item", "event", "time"])
    nearkin("recommend", source, "--output", tmp_path / "out", "--ranker", "trees")
    assert np.mean([item == carted[user] for user, item in firsts(tmp_path / "out").items()]) > 0.9
    assert next(iter(report(tmp_path / "out")["signals"])) in ("events", "model")
    assert "the user came close to buying it" in reasons(nearkin, tmp_path / "out", 3)


def test_without_times_it_uses_no_signal_of_time(recommend):
    output = recommend(tasteful(4), **RANKED)
    assert set(report(output)["signals"]) == {
        "model",
        "neighbours",
        "overlaps",
        "taste",
        "popularity",
        "ratings",
        "activity",
        "similar visits",
    }
    assert np.mean([item % 6 == user % 6 for user, item in firsts(output).items()]) > 0.9


def test_held_out_items_bound_the_learning(nearkin, recommend, monkeypatch):
    monkeypatch.setattr("nearkin.items.stages.learn_ranker.MOST_WANTED", 200)
    counters = json.loads(nearkin("show", recommend(tasteful(4), **RANKED), "--counters").out)["learn_ranker"]
    assert counters["FOLDS"] == 1
    assert 150 < counters["ITEMS_WANTED"] < 250


def test_it_sees_what_is_rising(nearkin, recommend):
    random = np.random.default_rng(2)
    days = random.random(5000) * 60
    items = (days * 3 + random.exponential(5, len(days))).astype(int)
    rows = zip(
        random.integers(0, 600, len(days)), items, [1] * len(days), (START + days * DAY).astype(int), strict=True
    )
    output = recommend(rows, **RANKED)
    assert min(firsts(output).values()) > 170
    assert "rising this week" in reasons(nearkin, output, 3)


def test_auto_uses_it_only_where_it_wins(nearkin, recommend, monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learn_job.LEAST_QUERIES_FOR_AUTO", 50)
    monkeypatch.setattr("nearkin.items.tuning.search.MOST_MODELS", 9)
    rows = chains()
    assert report(recommend(rows, similarity="auto", recency=1, half_life=1000))["used"]
    assert not (recommend(rows, similarity="auto", ranker="none") / "reasons").exists()
    monkeypatch.setitem(learning._RECIPE, "min_gain_to_split", 1e9)
    output = recommend(tasteful(3, users=500), similarity="auto")
    assert "So it is not used" in recommend.messages
    assert not (output / "reasons").exists()


def test_too_little_to_learn_from_is_refused(nearkin, worked_example, tmp_path):
    assert "needs 20 users" in nearkin.refuses("recommend", worked_example, "--output", tmp_path, "--ranker", "trees")


def test_the_gate_measures_a_ranker_of_its_own_with_the_catalogue(nearkin, recommend, tmp_path):
    catalogue = write_rows(
        tmp_path / "catalogue.csv", [(item, f"t{item // 5}") for item in range(150)], ["item", "tag"]
    )
    output = recommend(chains(), catalogue=catalogue, min_ndcg=0.5, **RANKED)
    options = "--similarity", "cosine", "--ranker", "trees", "--catalogue", catalogue, "--format", "json"
    found = json.loads(nearkin("evaluate", output.parent / "ratings.csv", *options).out)
    assert Result.open(locate(str(output))).manifest.stages["quality_gate"].reported == found
    assert found["model"] == "--similarity cosine --ranker trees"
