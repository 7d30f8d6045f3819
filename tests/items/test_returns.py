"""``--returns``: what was wholly returned is no purchase, and isn't offered to that customer again."""

import json

import numpy as np
import pyarrow as pa
import pytest

from nearkin import api
from nearkin.ingest.events.kinds import NO_EVENTS
from nearkin.ingest.events.returns import Ledger, are_whole
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.items.tuning.split_rows import HeldFile
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.ranker.shops import EVENTS, RANKING, START, chains
from tests.items.reference import both_tables, list_of, write_rows

DAY = 86_400
HEADER = "user", "item", "Quantity", "time"
RETURNS = "--returns", "Quantity<0"
OTHERS = "8,A,1 8,B,1 9,A,1 9,B,1 9,C,1"


def timed(text, start=START):
    return [(*row.split(","), start + at) for at, row in enumerate(text.split())]


@pytest.fixture
def run(nearkin, tmp_path):
    """Runs ``recommend`` on rows such as "1,A,-2", a second apart, and returns each user's scores."""

    def lists(rows, *options, header=HEADER, day=None):
        source = write_rows(tmp_path / "in", timed(rows) if isinstance(rows, str) else rows, header)
        options += ("--day", day) if day else ()
        lists.said = nearkin("recommend", source, "--output", tmp_path / "out", *options).err
        found, lists.similar = both_tables(tmp_path / "out", day)
        return {user: dict(list_of(found, user)) for user, *_ in found}

    return lists


@pytest.mark.parametrize("options", [(), ("--keep-owned",), ("--keep-owned", "--repeats", "sum", "--partitions", 3)])
def test_lists_are_those_without_the_returned_purchases_less_the_returned_items(run, options):
    whole, partial, again = "1,A,1 1,B,2 1,B,1 1,B,-3", "2,A,1 2,B,2 2,B,-1", "3,C,1 3,C,1 3,C,-2 3,C,1"
    lists = run(f"{OTHERS} {whole} {partial} {again}", *RETURNS, "--where", "Quantity>0", *options)
    assert "Found 3 returns, of which 2 left" in run.said
    assert "evidence" not in run.said
    similar, expected = run.similar, run(f"{OTHERS} 1,A,1 2,A,1 2,B,2 3,C,1", *options)
    del expected[1]["B"]
    assert (lists, similar) == (expected, run.similar)


def test_other_conditions_go_by_rows_and_a_later_view_changes_nothing(run):
    log = "9,A,buy 9,B,buy 1,A,buy 1,B,buy 1,B,refund 1,B,view 2,A,buy 2,B,buy 2,B,buy 2,B,refund"
    for options in ((), ("--events", "buy=5,view=1", "--repeats", "sum")):
        lists = run(log, "--returns", "event=refund", "--keep-owned", *options, header=EVENTS)
        assert (set(lists[1]), set(lists[2])) == ({"A"}, {"A", "B"})


def test_returns_from_before_the_window_hold_until_the_item_is_bought_again(run):
    early = timed("1,B,1 1,B,-1 2,B,1 2,B,-1 2,B,1 3,B,1 3,B,-1 4,B,2 5,B,2 6,B,1 6,B,-1")
    rows = early + timed(f"{OTHERS} 1,A,1 2,A,1 3,A,1 3,B,1 4,A,1 4,B,-1 5,A,1 5,B,-2", START + 9 * DAY)
    lists = run(rows, *RETURNS, "--keep-owned", "--fallback", "--window-days", 3, day="2023-11-24")
    assert {user for user in range(1, 7) if "B" in lists[user]} == {2, 3, 4}


def test_folders_of_days_and_input_without_times(nearkin, run, tmp_path):
    for day, text in (("01", f"{OTHERS} 1,A,1 1,B,1 2,B,1"), ("02", "1,B,-1 2,B,-1"), ("03", "2,B,1")):
        write_rows(tmp_path / f"days/dt=2024-01-{day}/rows.csv", [row.split(",") for row in text.split()], HEADER[:3])
        (tmp_path / f"days/dt=2024-01-{day}/_SUCCESS").touch()
    nearkin("recommend", tmp_path / "days", "--output", tmp_path / "o", *RETURNS, "--keep-owned", "--day", "2024-01-03")
    found = both_tables(tmp_path / "o", "2024-01-03")[0]
    assert ["B" in dict(list_of(found, user)) for user in (1, 2)] == [False, True]
    rows = [row.split(",") for row in f"{OTHERS} 1,B,-1 1,A,1 1,B,1".split()]
    assert set(run(rows, *RETURNS, "--keep-owned", header=HEADER[:3])[1]) == {"A", "C"}


def test_a_user_with_only_returns_gets_the_fallback_and_a_dropped_one_nothing(run, tmp_path):
    log = f"{OTHERS} 1,A,1 1,A,-1 2,B,-1 ,A,-1 2,,-1"
    lists = run(log, *RETURNS, "--fallback", "--keep-owned")
    assert (lists[1], lists[2]) == ({"B": 0, "C": 0}, {"A": 0, "C": 0})
    dropped = write_rows(tmp_path / "dropped", [[2]])
    assert set(run(log, *RETURNS, "--fallback", "--keep-owned", "--drop-users", dropped)) == {1, 8, 9}


def test_negative_quantities_are_pointed_out_and_mistakes_named(nearkin, run, tmp_path):
    run(f"{OTHERS} 1,A,-1 1,B,many")
    assert "1 row with a negative Quantity. If they are returns, give --returns 'Quantity<0'" in run.said
    run(OTHERS)
    assert "a negative" not in run.said
    run(OTHERS, *RETURNS)
    assert "No row of a user passes --returns" in run.said
    arguments = "recommend", tmp_path / "in", "--output", tmp_path / "out", "--returns"
    assert "no column 'Amount'" in nearkin.refuses(*arguments, "Amount<0")
    assert "write a column" in nearkin.refuses(*arguments, "Quantity")


def test_a_returned_purchase_is_no_label(nearkin, tmp_path):
    before, after = timed(f"{OTHERS} 1,A,1 2,A,1 3,A,1"), timed("1,B,1 2,B,2 3,B,2 2,B,-2 3,B,-1", START + 9 * DAY)
    files = [write_rows(tmp_path / str(at), rows, HEADER) for at, rows in enumerate([before, after, before + after])]
    for arguments in ((files[0], "--test", files[1]), (files[2], "--cut", "2023-11-20")):
        assert json.loads(nearkin("evaluate", *arguments, *RETURNS, "--format", "json").out)["users"] == 2


def test_the_ranker_and_live_answers_heed_returns_and_a_later_one_relearns_nothing(nearkin, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    rows = chains(200, 40)
    back = [(user, item, -1, time + 60) for user, item, _, time in rows[4::18]] + [(900, 3, -1, START - 99 * DAY)]
    options = *RETURNS, *RANKING, "--keep-owned", "--fallback", "--top", 40, "--window-days", 60

    def published(rows, day):
        source = write_rows(tmp_path / "in", rows, HEADER)
        said = nearkin("recommend", source, "--output", tmp_path / "out", *options, "--day", day).err
        assert "events (" not in said
        stages = Result.open(locate(str(tmp_path / "out")), day).manifest.stages
        return both_tables(tmp_path / "out", day)[0], stages["learn_ranker"].reported

    found, learned = published(rows + back, "2023-12-03")
    shop = api.open(tmp_path / "out")

    def live(**request):
        return [entry["item"] for entry in shop.recommend(top=40, **request)["items"]]

    for user, item, *_ in back:
        assert len(listed := dict(list_of(found, user))) == 39
        assert item not in [*listed, *live(user=user, reasons=True)]
        assert item in live(user=user, events=[{"item": item}])
    user, item, _, _ = rows[6]
    assert item in live(user=user)
    assert item not in live(user=user, events=[{"item": item, "event": "return", "rating": -1}])
    found, relearned = published([*rows, *back, (user, item, -1, START + 19 * DAY)], "2023-12-04")
    assert item not in dict(list_of(found, user))
    assert relearned == learned
    options = tuple(option for option in options if option != "--fallback")
    published(rows + back, "2023-12-05")
    shop.refresh()
    assert set(live(user=900, events=[{"item": 2}], among=[3, 4])) == {4}


def test_a_returned_purchase_leaves_its_basket_and_is_no_hit_in_hindsight(nearkin, tmp_path):
    bought = [(user, item, 1, START, user) for user in range(40) for item in ("AB", "CD", "EF", "GH")[user % 4]]
    later = [(0, "B", -1), (50, "B", 1), (51, "B", 1), (51, "B", -1)]
    rows = bought + [(user, "A", 1, START, user) for user in (50, 51)] + [(*row, START + DAY, 99) for row in later]
    source, output = write_rows(tmp_path / "in", rows, [*HEADER, "basket"]), tmp_path / "out"
    for day, baskets in (("2023-11-15", 10), ("2023-11-16", 9)):
        said = nearkin("recommend", source, *RETURNS, "--output", output, "--day", day, "--force").err
        assert Result.open(locate(str(output)), day).read("bought_together")["baskets"][0].as_py() == baskets
    assert "for 1 user." in said


def test_tuning_wants_no_returned_purchase(tmp_path):
    events = NO_EVENTS.with_returns()
    rows = LoadedRows(pa.array([1, 1, 1, 1]), pa.array([7, 8, 7, 7]), np.ones(4), np.arange(4), np.array([0, 0, 1, 0]))
    (tmp_path / "held").write_bytes(rows.block.to_bytes())
    ((_, items),) = HeldFile(locate(str(tmp_path / "held")), events).pairs()
    assert items.to_pylist() == [8, 7]


def test_netting_equals_a_running_balance():
    random = np.random.default_rng(0)
    bought, returned = (
        Ledger.of(random.integers(9, size=99).astype(np.uint64), times, random.integers(1, 4, 99) / 10)
        for times in random.integers(30, size=(2, 99))
    )
    rows = [
        (*row[:2], kind, at, row[2])
        for kind in (0, 1)
        for at, row in enumerate(zip(*(bought, returned)[kind], strict=True))
    ]
    balances, expected = [0] * 9, [False] * 99
    for pair, _, is_return, at, quantity in sorted(rows):
        balances[pair] = max(0, balances[pair] + round(quantity * 10) * (-1 if is_return else 1))
        expected[at] |= bool(is_return and not balances[pair])
    assert are_whole(returned, bought).tolist() == expected
