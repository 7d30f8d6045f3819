"""What the ranker may know, and when it learns anew."""

import json

import numpy as np
import pytest

from nearkin.ranking import learn_job
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.model.reference import DAY
from tests.items.ranker.shops import EVENTS, RANKING, START, shoppers, write_catalogue
from tests.items.reference import both_tables, write_rows

SUNDAY, TUESDAY = "2023-12-03", "2023-12-05"
END_OF_SUNDAY = START + 19 * DAY


@pytest.fixture
def learnings(monkeypatch):
    """A list that grows whenever trees are learned."""
    calls, learn = [], learn_job.Learn.map
    monkeypatch.setattr(learn_job.Learn, "map", lambda *given: calls.append(1) or learn(*given))
    return calls


def lists_of(output, day=None):
    lists = {}
    for user, _, item, score in both_tables(output, day)[0]:
        lists.setdefault(user, []).append((item, score))
    return lists


@pytest.mark.parametrize("predict", ["days", "next"])
def test_neither_the_future_nor_a_label_reaches_the_model(nearkin, tmp_path, monkeypatch, predict):
    monkeypatch.setattr("nearkin.items.tuning.holdout._LEAST_USERS_AFTER_CUT", 10)
    monkeypatch.setattr("nearkin.items.tuning.holdout._LEAST_STEPPING", 10)

    def run(name, changed_from, later_kind=lambda item: item % 5):
        rows = [
            (user, (item * 7 + 3) % 100, "view", time) if time >= changed_from else (user, item, event, time)
            for user, item, event, time in shoppers()
        ]
        folder = tmp_path / name
        write_catalogue(folder / f"items/dt={SUNDAY}/part")
        write_catalogue(folder / "items/dt=2023-12-04/part", kind=later_kind)
        options = "--catalogue", folder / "items", "--ready", "exists", "--predict", predict, "--day", SUNDAY
        nearkin("recommend", write_rows(folder / "in", rows, EVENTS), "--output", folder / "out", *RANKING, *options)
        found = (folder.glob(files) for files in ("out/model/*/*", "out/_work/fold1_signals/*/[hlmt]*"))
        return both_tables(folder / "out", SUNDAY), *({file.name: file.read_bytes() for file in one} for one in found)

    tables, model, signals = run("whole", 2**62)
    assert {"histories-000000", "matrix-sequence-values", "matrix-walks-values", "tables-8"} <= signals.keys()
    assert run("future", END_OF_SUNDAY, lambda item: item % 3) == (tables, model, signals)
    _, other, same_signals = run("labels", END_OF_SUNDAY - DAY)
    assert (same_signals == signals, other["trees"] == model["trees"]) == (True, False)


def test_it_learns_once_a_period_and_a_backfill_equals_the_night(nearkin, tmp_path, learnings):
    source = write_rows(tmp_path / "in", shoppers(), EVENTS)

    def run(output, day, items):
        options = "--catalogue", write_catalogue(tmp_path / "items.csv", items), "--window-days", 28, "--day", day
        nearkin("recommend", source, "--output", tmp_path / output, *RANKING, *options)
        return both_tables(tmp_path / output, day)

    run("nightly", SUNDAY, 105)
    # New products come every day.
    night = run("nightly", TUESDAY, 108)
    assert len(learnings) == 1
    manifest = Result.open(locate(str(tmp_path / "nightly"))).manifest
    assert manifest.stages["learn_ranker"].reported["day"] == SUNDAY
    assert manifest.counters["learn_ranker"]["TREES"] == 40
    assert run("backfill", TUESDAY, 108) == night
    run("nightly", "2023-12-10", 108)
    assert len(learnings) == 3


def test_stock_and_prices_relearn_nothing_and_move_only_the_lists_that_held_the_item(nearkin, tmp_path, learnings):
    source, output = write_rows(tmp_path / "in", shoppers(), EVENTS), tmp_path / "out"

    def run(stock, *options):
        catalogue = write_catalogue(tmp_path / "items.csv", stock=stock)
        rules = "--catalogue", catalogue, "--only", "stock>0"
        return nearkin("recommend", source, "--output", output, *RANKING, *rules, *options).err

    assert "reads the catalogue's 'title', and leaves out 'stock', 'price'" in run(lambda item: 5 * (item % 3 > 0))
    before = lists_of(output)
    run(lambda item: 0 if item in (7, 11) else item * (item % 3 > 0))
    after = lists_of(output)
    moved = {user for user in before if before[user] != after[user]}
    assert moved == {user for user, items in before.items() if {7, 11} & dict(items).keys()} != set()
    assert len(learnings) == 1

    run(lambda item: 5, "--describe", "title,price")
    assert len(learnings) == 2
    assert json.loads((output / "model/model.json").read_text())["traits"]["described_by"] == ["title", "price"]
    options = "--catalogue", tmp_path / "items.csv", "--describe", "colour"
    assert "no column 'colour'" in nearkin.refuses("recommend", source, "--output", output, *RANKING, *options)


def test_auto_takes_the_next_step_for_visits_and_counts_them_all(nearkin, tmp_path):
    """A visit walks along the ids, and now and then goes back to its first item."""
    random, rows = np.random.default_rng(4), []
    for visit, start in enumerate(random.integers(200, size=3200).tolist()):
        items = [(start + step) % 200 for step in range(3)] + [start] * (visit % 2)
        rows += [(visit, item, START + visit * 600 + step) for step, item in enumerate(items)]
    source = write_rows(tmp_path / "in", rows, ["user", "item", "time"])
    said = nearkin("recommend", source, "--output", tmp_path / "out", *RANKING, "--keep-owned").err
    assert "In predicting the next step" in said
    report = Result.open(locate(str(tmp_path / "out"))).manifest.stages["learn_ranker"].reported
    assert report["predict"] == "next"
    assert report["ndcg"] > 0.95 > report["model_ndcg"]
    assert {"visit", "similar visits", "hops", "linear"} <= report["signals"].keys()


def test_the_next_step_needs_times(nearkin, worked_example, tmp_path):
    said = nearkin.refuses("recommend", worked_example, "--output", tmp_path, "--predict", "next")
    assert "--predict next needs times" in said
