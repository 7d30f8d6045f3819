"""Other ways to hold rows out, what is left out of a measurement, and lists that were really published."""

import json
from collections import Counter

import pytest

from tests.items.model.reference import DAY, tasteful
from tests.items.reference import both_tables, write_rows
from tests.items.tuning.test_evaluate import by_scikit_learn, ranked

NOVEMBER_15 = 1_700_006_400
TRAIN = [(1, 70, 5), (1, 71, 5), (2, 70, 5), (2, 71, 5), (2, 72, 5), (3, 71, 5), (3, 72, 5), (3, 73, 5)]


@pytest.fixture
def evaluate(nearkin, tmp_path):
    def run(rows, *options, test=None):
        source = [] if rows is None else [write_rows(tmp_path / "rows.csv", rows)]
        source += [] if test is None else ["--test", write_rows(tmp_path / "test.csv", test)]
        return json.loads(nearkin("evaluate", *source, "--format", "json", *options).out)

    return run


def test_each_cut_predicts_the_rows_up_to_the_next(evaluate):
    rows, starts = tasteful(20, days=20), [NOVEMBER_15 + days * DAY for days in (10, 15, 99)]
    found = evaluate(rows, "--cut", "2023-11-30", "--cut", "2023-11-25")
    for cut, start, stop in zip(found["cuts"], starts, starts[1:], strict=False):
        by_hand = evaluate(
            [row for row in rows if row[3] < start], test=[row for row in rows if start <= row[3] < stop]
        )
        assert cut["methods"] == by_hand["methods"]
    assert found["methods"]["model"]["ndcg"] == pytest.approx(
        sum(cut["methods"]["model"]["ndcg"] for cut in found["cuts"]) / 2
    )


def test_the_next_item_is_each_users_last(evaluate):
    rows = tasteful(21, days=20)
    last = {row[0]: row for row in sorted(rows, key=lambda row: row[3])}
    held = [row for row in last.values() if sum(other[0] == row[0] for other in rows) > 1]
    by_hand = evaluate([row for row in rows if row not in held], test=held)
    assert evaluate(rows, "--split", "next", "--partitions", 3)["methods"] == by_hand["methods"]


def test_buying_again_with_decay(evaluate):
    rows = tasteful(22, users=60, draws=40, days=300)
    train, test = rows[:2000], rows[2000:]
    now, merits = max(row[3] for row in train), Counter()
    for user, item, _, time in train:
        merits[user, item] += 2 ** ((time - now) / DAY / 60)
    expected = by_scikit_learn(ranked(train, lambda user, item: -merits[user, item], owned=True), train, test, True)
    assert evaluate(train, "--keep-owned", test=test)["methods"]["buy again, decayed"] == pytest.approx(expected)


def test_what_a_user_has_already_is_not_held_against_the_model(evaluate):
    found = evaluate(TRAIN, test=[*TRAIN, (1, 72, 5)])
    assert (found["users"], found["methods"]["model"]["ndcg"]) == (1, 1.0)
    assert found["left_out"] == ["Left out 8 items that their users had already. With --keep-owned they would count."]
    again = [(*row, "2024-01-01") for row in TRAIN] + [(*pair, 5, "2024-02-01") for pair in ((1, 72), (2, 70), (3, 71))]
    found = evaluate(again)
    assert found["methods"]["model"]["ndcg"] == 1.0
    assert "--keep-owned" in found["left_out"][0]


def test_strangers_and_dislikes_are_said(nearkin, evaluate, tmp_path):
    found = evaluate(TRAIN, test=[(1, 72, 5), (7, 70, 5), (8, 70, 5), (9, 71, 5)])
    assert (found["users"], found["new_users"]["users"]) == (1, 3)
    found = evaluate(TRAIN, "--min-prefs", 3, test=[(1, 72, 5), (2, 73, 5)])
    assert (found["left_out"], "new_users" in found) == (["Left out 1 user with no row to learn from."], False)
    message = nearkin.refuses(
        "evaluate", tmp_path / "rows.csv", "--test", write_rows(tmp_path / "no.csv", [(1, 72, -1)])
    )
    assert "nothing can be measured. Left out 1 row rated 0 or below." in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cut", "2024-01-01"], "--cut needs times"),
        (["--split", "next"], "--split next needs times"),
        (["--cut", "yesterday"], "cut"),
        (["--cut", "2024-01-01", "--split", "random"], "only one of"),
        (["--result", "out"], "Leave out INPUT"),
    ],
)
def test_refusals(nearkin, worked_example, options, cause):
    assert cause in nearkin.refuses("evaluate", worked_example, *options)


@pytest.mark.parametrize("name", [int, "u{}".format])
def test_published_lists_are_measured_as_they_are(nearkin, evaluate, recommend, name):
    rows = [(name(user), item, rating) for user, item, rating in tasteful(23)]
    train, test = rows[:2500], [*rows[2500:], (name(9999), 1, 1)]
    output = recommend(train, similarity="cosine", partitions=3)
    expected = by_scikit_learn(both_tables(output)[0], train, test, True)
    found = evaluate(None, "--result", output, test=test)
    assert found["methods"]["published"] == pytest.approx(
        {name: expected[name] for name in found["methods"]["published"]}
    )
    assert found["left_out"] == ["Left out 1 user with no published list."]
    assert "--test" in nearkin.refuses("evaluate", "--result", output)
    assert "Lower --top" in nearkin.refuses(
        "evaluate", "--result", output, "--test", output.parent / "ratings.csv", "--top", 11
    )


def test_each_day_records_how_the_day_before_did(nearkin, evaluate, tmp_path):
    rows, output = tasteful(24), tmp_path / "out"
    for day, theirs in ((1, rows[:2500]), (2, rows[2500:])):
        write_rows(tmp_path / f"in/dt=2026-03-0{day}/part", theirs)
        said = nearkin(
            "recommend", tmp_path / "in", "--output", output, "--day", f"2026-03-0{day}", "--ready", "exists"
        ).err
    report = json.loads((output / "_manifests/dt=2026-03-02.json").read_text())["stages"]["hindsight"]["reported"]
    assert report["methods"] == evaluate(None, "--result", output, "--day", "2026-03-01", test=rows[2500:])["methods"]
    assert f"The lists of 2026-03-01 reached an nDCG@10 of {report['methods']['published']['ndcg']:.4f}" in said
