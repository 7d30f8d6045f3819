"""Only the goal's events are predicted, and only they make an item one that its user has."""

import json

import pytest

from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.ranker.shops import EVENTS, START
from tests.items.reference import both_tables, explained, list_of, write_rows

DAY = 86_400


@pytest.fixture
def run(nearkin, tmp_path):
    """Runs ``recommend`` on rows such as "1,A,view", a second apart, and returns each user's list."""

    def lists(text, *options):
        rows = [(*row.split(","), START + at) for at, row in enumerate(text.split())]
        source = write_rows(tmp_path / "in", rows, EVENTS)
        lists.said = nearkin("recommend", source, "--output", tmp_path / "out", *options).err
        found = both_tables(tmp_path / "out")[0]
        return {user: list_of(found, user) for user, *_ in found}

    return lists


def test_plain_events_are_read_right_and_a_view_never_takes_a_purchases_place(nearkin, run, tmp_path):
    log = "1,A,purchase 1,A,view 1,B,AddToCart 2,A,purchase 2,C,purchase"
    lists = run(log)
    assert "predict purchase" in run.said
    assert lists == {1: [("B", 5 + 3), ("C", 5)], 2: [("B", 5)]}
    assert all(item != other for item, _, other, _ in both_tables(tmp_path / "out")[1])
    assert lists == run(log, "--events", "view=1,addtocart=3,purchase=5", "--keep-work-hours", 0)
    assert explained(nearkin, tmp_path / "out", 1)[0] == lists[1]
    assert run(log, "--goal", "purchase,addtocart") == {1: [("C", 5)], 2: [("B", 5)]}


def test_an_event_of_negative_weight_is_no_liking_under_any_measure(run):
    log = "1,A,like 2,A,like 2,B,like 2,C,dislike 3,A,like 3,C,like 3,C,dislike"
    for options in (["--similarity", "rp3beta"], ["--weight", "binary"], ["--keep-owned", "--fallback"]):
        lists = run(log, "--events", "like=1,dislike=-1", *options)
        assert "B" in dict(lists[1])
        assert not any(score for items in lists.values() for item, score in items if item == "C")
        assert "C" not in dict(lists.get(2, []) + lists[3])


def test_ratings_that_sum_to_nothing_are_never_offered_again(recommend):
    rows = "1,a,2 1,a,-2 1,b,1 2,a,1 2,b,1"
    lists = both_tables(recommend(rows, keep_owned=True, repeats="sum", fallback=True))[0]
    assert [item for item, _ in list_of(lists, 1)] == ["b"]


def test_a_view_from_before_the_window_is_no_purchase_and_hindsight_counts_only_purchases(nearkin, tmp_path):
    rows = [(1, "A", "view", START), (1, "B", "purchase", START)]
    rows += [(user, item, "purchase", START + 5 * DAY) for user, items in ((1, "C"), (2, "ABCD")) for item in items]
    rows += [(1, "A", "view", START + 6 * DAY), (1, "D", "purchase", START + 6 * DAY)]
    source, output = write_rows(tmp_path / "in", rows, EVENTS), tmp_path / "out"
    for day in ("2023-11-20", "2023-11-21"):
        nearkin("recommend", source, "--output", output, "--day", day, "--window-days", 2)
    assert [item for item, _ in list_of(both_tables(output, "2023-11-20")[0], 1)] == ["A", "D"]
    measured = Result.open(locate(str(output))).manifest.stages["hindsight"].reported["methods"]["published"]
    assert measured["ndcg"] == pytest.approx(0.6309, abs=1e-4)
    test = write_rows(tmp_path / "test", rows[-2:], EVENTS)
    later = nearkin("evaluate", "--result", output, "--day", "2023-11-20", "--test", test, "--format", "json")
    assert json.loads(later.out)["methods"]["published"] == measured


def test_without_times_only_purchases_are_held_out_and_their_views_stay(nearkin, tmp_path):
    rows = [(user, user, event) for user in range(50) for event in ("view", "purchase")]
    report = json.loads(nearkin("evaluate", write_rows(tmp_path / "in", rows, EVENTS[:3]), "--format", "json").out)
    assert (report["users"], report["methods"]["model"]["ndcg"]) == (50, 1)


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        ("purchase refund", [], "--events purchase=5"),
        ("view cart", [], "--events cart=3,view=1"),
        ("like view", [], "isn't plain"),
        ("view buy", ["--goal", "purchase"], "Its events are buy, view"),
        ("view buy", ["--events", "view", "--goal", "buy"], "needs a weight above 0"),
    ],
)
def test_what_is_not_plain_is_refused(nearkin, tmp_path, events, options, cause):
    source = write_rows(tmp_path / "in", [(1, at, event) for at, event in enumerate(events.split())], EVENTS[:3])
    assert cause in nearkin.refuses("recommend", source, "--output", tmp_path / "out", *options)
