import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import norm, sem
from sklearn.metrics import ndcg_score, recall_score

from nearkin.items.tuning.holdout import LoadedRows, held_at_random
from nearkin.items.tuning.time_cuts import first_held_time
from tests.items.model.reference import tasteful
from tests.items.reference import both_tables, write_rows


@pytest.fixture
def evaluate(nearkin, tmp_path):
    def run(rows, *options):
        source = write_rows(tmp_path / "evaluated.csv", rows)
        return json.loads(nearkin("evaluate", source, "--format", "json", *options).out)

    return run


def by_scikit_learn(lists, train, test, keep_owned=False, each=False):
    """Unlisted places are filled from ten columns that nobody wants."""
    had = set() if keep_owned else {row[:2] for row in train}
    test = [row for row in test if row[:2] not in had]
    users = sorted({row[0] for row in train} & {row[0] for row in test})
    wanted, scores = np.zeros((2, len(users), 1010))
    scores[:, -10:] = 0.5
    for user, item, *_ in (row for row in test if row[0] in users):
        wanted[users.index(user), item] = 1
    for user, rank, item, *_ in (row for row in lists if row[0] in users):
        scores[users.index(user), item] = 11 - rank
    if each:
        return [ndcg_score([one], [other], k=10) for one, other in zip(wanted, scores, strict=True)]
    pairs, listed = {row[:2] for row in train}, [(row[0], row[2]) for row in lists if row[0] in users]
    buyers = Counter(item for _, item in pairs)
    leading = sorted(buyers, key=lambda item: (-buyers[item], item))[:30]
    repurchases = {"repurchases": np.mean([pair in pairs for pair in listed])} if keep_owned else {}
    return repurchases | {
        "bestsellers": np.mean([item in leading for _, item in listed]),
        "ndcg": ndcg_score(wanted, scores, k=10),
        "recall": recall_score(wanted, scores >= 1, average="samples"),
        "precision": (wanted * (scores >= 1)).sum() / 10 / len(users),
        "hit_rate": (wanted * (scores >= 1)).any(1).mean(),
        "mrr": np.where(wanted * scores >= 1, 1 / (11 - scores), 0).max(1).mean(),
        "coverage": (scores >= 1).any(0).sum() / len({row[1] for row in train}),
        "served": (scores >= 1).any(1).mean(),
    }


def ranked(train, merit, *, owned):
    items, had = sorted({row[1] for row in train}), {row[:2] for row in train}
    lists = []
    for user in {row[0] for row in train}:
        offered = sorted((item for item in items if ((user, item) in had) == owned), key=lambda item: merit(user, item))
        lists += [(user, rank, item) for rank, item in enumerate(offered[:10], 1)]
    return lists


def test_a_split_by_time_measures_the_lists_that_recommend_gives(evaluate, recommend):
    rows = [
        *tasteful(3, days=30),
        (0, 999, 5, 1_710_000_000),
        (5000, 1, 5, 1_710_000_000),
        (5000, 998, 5, 1_700_000_000),
    ]
    ordered = sorted(rows, key=lambda row: row[3])
    train, test = ordered[: -round(len(rows) / 10)], ordered[-round(len(rows) / 10) :]
    found = evaluate(rows, "--similarity", "cosine", "--half-life", 9)
    new_pairs = {row[:2] for row in test} - {row[:2] for row in train}
    assert found["users"] == len({row[0] for row in train} & {user for user, _ in new_pairs})
    assert found == evaluate(rows, "--similarity", "cosine", "--half-life", 9, "--partitions", 4, "--threads", 2)

    counts, recent = Counter(), Counter()
    for (_, item), time in {row[:2]: row[3] for row in train}.items():
        counts[item] += 1
        recent[item] += 2 ** ((time - train[-1][3]) / 86_400 / 7)
    expected = {
        "model": both_tables(recommend(train, similarity="cosine", half_life=9))[0],
        "popular": ranked(train, lambda user, item: -counts[item], owned=False),
        "recently popular": ranked(train, lambda user, item: -recent[item], owned=False),
    }
    assert found["methods"] == {
        method: pytest.approx(by_scikit_learn(lists, train, test), abs=1e-9) for method, lists in expected.items()
    }
    best = max(("popular", "recently popular"), key=lambda method: found["methods"][method]["ndcg"])
    gains = np.subtract(*(by_scikit_learn(expected[method], train, test, each=True) for method in ("model", best)))
    low, high = norm.interval(0.95, gains.mean(), sem(gains))
    assert found["comparison"] == pytest.approx({"baseline": best, "gain": gains.mean(), "low": low, "high": high})


def test_a_test_file_and_buying_again(evaluate, recommend, tmp_path):
    rows = [(user, item) for user, item, _ in tasteful(4, draws=25)]
    train, test = rows[:6000], [*rows[6000:], (1, 997), (1, 998), (7777, 1)]
    options = "--repeats", "sum", "--keep-owned", "--test", write_rows(tmp_path / "test.csv", test)
    found = evaluate(train, *options, "--partitions", 3)["methods"]
    bought, buyers = Counter(train), Counter(item for _, item in set(train))
    again = ranked(train, lambda user, item: (-bought[user, item], -buyers[item]), owned=True)
    assert found["buy again"] == pytest.approx(by_scikit_learn(again, train, test, True), abs=1e-9)
    lists = both_tables(recommend(train, repeats="sum", keep_owned=True))[0]
    assert found["model"] == pytest.approx(by_scikit_learn(lists, train, test, True), abs=1e-9)


def test_a_split_by_user_depends_on_the_seed_alone(evaluate):
    rows = [(f"u{user}", item) for user, item, _ in tasteful(5)]
    found = evaluate(rows)
    assert "at random" in found["split"]
    assert list(found["methods"]) == ["model", "popular"]
    assert found == evaluate(rows[::-1], "--partitions", 5) != evaluate(rows, "--seed", 1)
    assert found["methods"]["model"]["ndcg"] > 2 * found["methods"]["popular"]["ndcg"]


def test_a_fifth_of_each_users_items_is_held_out_with_all_their_repeats():
    pairs = [(count, item) for count in range(1, 30) for item in range(count)] * 2
    rows = LoadedRows(*map(pa.array, zip(*pairs, strict=True)), None, None)
    held = held_at_random(rows, np.ones(len(pairs), bool), 0, repeats_apart=False)
    assert held[: len(pairs) // 2].tolist() == held[len(pairs) // 2 :].tolist()
    expected = {count: 2 * max(1, round(count / 5)) for count in range(2, 30)}
    assert Counter(rows.where(held).users.to_pylist()) == expected
    apart = held_at_random(rows, np.ones(len(pairs), bool), 0, repeats_apart=True)
    assert (apart[: len(pairs) // 2] != apart[len(pairs) // 2 :]).any()


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2), min_size=1, max_size=40))
def test_the_cut_by_time_leaves_rows_on_both_sides(times):
    cut = sorted(times)[-max(1, round(len(times) * 0.1))]
    expected = min((time for time in times if time >= cut and time > min(times)), default=None)
    assert first_held_time(*np.unique(np.array(times, np.int64), return_counts=True)) == expected


def test_a_sample_finds_nearly_the_same_cut_however_the_work_is_divided(nearkin, tmp_path, monkeypatch):
    rows = [(row % 300, row % 41, 1, 1_700_000_000 + 60 * row) for row in range(6000)]
    source = write_rows(tmp_path / "in.csv", rows)

    def report(*options):
        return json.loads(nearkin("evaluate", source, "--keep-owned", "--format", "json", *options).out)

    exact = report()
    monkeypatch.setattr("nearkin.items.tuning.time_cuts._MOST_ROWS", 2000)
    sampled = report()
    assert sampled["methods"] == report("--partitions", 3)["methods"] != exact["methods"]
    assert sampled["methods"]["popular"]["recall"] == pytest.approx(exact["methods"]["popular"]["recall"], rel=0.2)


def test_the_table_and_the_plot(nearkin, tmp_path):
    source = write_rows(tmp_path / "in.csv", tasteful(6, days=9))
    lines = nearkin("evaluate", source, "--top", 5, "--plot", tmp_path / "plot.png").out.splitlines()
    assert (
        " ".join(lines[3].split()) == "nDCG@5 recall@5 precision@5 hit rate@5 MRR@5 coverage users served bestsellers"
    )
    assert [line.split("  ")[0] for line in lines[4:7]] == ["model", "popular", "recently popular"]
    assert lines[8].startswith("The model is better than the best baseline")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "ending in .png" in nearkin.refuses("evaluate", source, "--plot", tmp_path / "plot.txt")


def test_refusals(nearkin, tmp_path):
    source = write_rows(tmp_path / "in.csv", [(1, 1), (2, 2)])
    assert "nothing can be measured" in nearkin.refuses("evaluate", source)
    assert "is empty" in nearkin.refuses("evaluate", source, "--test", write_rows(tmp_path / "test.csv", []))
    assert "not friend lists" in nearkin.refuses("evaluate", "--links", source, "--similarity", "ease")
    assert "not ratings" in nearkin.refuses("evaluate", source, "--max-shared", 5)


def test_the_gate_keeps_a_poor_result_from_being_published(nearkin, evaluate, tmp_path):
    rows, output = tasteful(7, days=30), tmp_path / "out"
    expected = evaluate(rows)
    reached = expected["methods"]["model"]["ndcg"]
    arguments = "recommend", tmp_path / "evaluated.csv", "--output", output, "--min-ndcg"
    nearkin(*arguments, reached - 0.001, "--items", write_rows(tmp_path / "stock", [[1]]))
    published = both_tables(output)
    manifest = json.loads(next(output.glob("_manifest*.json")).read_text())
    assert manifest["stages"]["quality_gate"]["reported"] == expected
    assert "below the --min-ndcg" in nearkin.refuses(*arguments, reached + 0.001)
    assert both_tables(output) == published


def test_public_figures_are_those_of_dense_algebra(nearkin, shared):
    source = shared / "data/movietweetings/ratings.dat.gz"
    options = "--weight", "binary", "--half-life", 7, "--neighbours", "all", "--format", "json"
    found = json.loads(nearkin("evaluate", source, *options).out)
    rows = pd.read_csv(source, sep="::", names=["user", "item", "rating", "time"], engine="python")
    users, items = (pd.factorize(rows[name], sort=True)[0] for name in ("user", "item"))
    times = rows["time"].to_numpy()
    past = times < np.sort(times)[-len(rows) // 10]

    def matrix(chosen, values):
        return csr_array((values[chosen], (users[chosen], items[chosen])), (users.max() + 1, items.max() + 1))

    had, wanted = matrix(past, np.ones(len(rows))), matrix(~past & (rows["rating"] > 0), np.ones(len(rows)))
    decayed = matrix(past, 2 ** ((times - times[past].max()) / 86_400 / 7))
    measured = np.flatnonzero((had.sum(1) > 0) & (wanted.sum(1) > 0))
    merits = {"model": (had[measured] @ (had.T @ decayed)).toarray(), "recently popular": decayed.sum(0)}
    assert found["users"] == len(measured)
    for method, merit in merits.items():
        scores = merit * (had[measured].toarray() == 0)
        hits = np.take_along_axis(
            wanted[measured].toarray() * (scores > 0), np.argsort(-scores, kind="stable")[:, :10], 1
        )
        discounts = 1 / np.log2(np.arange(2, 12))
        ideal = np.cumsum(discounts)[wanted[measured].sum(1).clip(max=10).astype(int) - 1]
        assert found["methods"][method]["ndcg"] == pytest.approx((hits @ discounts / ideal).mean(), abs=1e-4)


def test_a_pipelines_settings_are_evaluated_and_nothing_is_left(nearkin, evaluate, tmp_path):
    expected = evaluate(tasteful(12), "--similarity", "tanimoto")
    (tmp_path / "nearkin.toml").write_text(
        'root = "."\n[pipelines.shop]\nkind = "item_recommendations"\n'
        'settings = { input = "evaluated.csv", similarity = "tanimoto", items = "stock-{day}", min_ndcg = 1 }'
    )
    options = "--config", tmp_path / "nearkin.toml", "--pipeline", "shop", "--work", tmp_path, "--format", "json"
    assert json.loads(nearkin("evaluate", *options).out) == expected
    assert {path.name for path in tmp_path.iterdir()} == {"evaluated.csv", "nearkin.toml"}


def test_friend_lists_are_evaluated_too(nearkin, tmp_path):
    links = [(a, b) for a in range(60) for b in range(a) if a // 10 == b // 10]
    found = json.loads(
        nearkin("evaluate", "--links", write_rows(tmp_path / "links.csv", links), "--format", "json").out
    )
    assert next(iter(found["methods"].values()))["recall"] == 1
