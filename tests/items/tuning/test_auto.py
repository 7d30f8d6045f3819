import json
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from nearkin.items.model.definition import Model
from nearkin.items.stages.trials import sample_users
from nearkin.items.tuning import search, tune_job
from nearkin.items.tuning.race import Race
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.items.model.reference import DAY, tasteful
from tests.items.reference import both_tables, explained, list_of, write_rows


def choice(output, day=None):
    return Result.open(locate(str(output)), day).manifest.stages["tune"].reported


def evaluated(nearkin, *arguments):
    return json.loads(nearkin("evaluate", *arguments, "--format", "json").out)


def test_its_choice_is_stated_and_gives_the_same_rows_as_options(nearkin, recommend, tmp_path):
    rows = tasteful(8, days=20)
    output = recommend(rows, similarity="auto", ranker="none")
    chosen = choice(output)
    assert chosen["options"] in recommend.messages
    source, options = output.parent / "ratings.csv", shlex.split(chosen["options"])
    nearkin("recommend", source, "--output", tmp_path / "by-hand", *options)
    assert both_tables(tmp_path / "by-hand") == both_tables(output)
    # The tuner's own reckoning in memory agrees with the stages' on the same split.
    assert evaluated(nearkin, source, *options)["methods"]["model"]["ndcg"] == pytest.approx(chosen["ndcg"], abs=1e-6)
    assert explained(nearkin, output, 1)[0] == list_of(both_tables(output)[0], 1) != []


def test_it_samples_large_input_alike_for_any_partitions(nearkin, recommend, monkeypatch):
    monkeypatch.setattr(sample_users, "MOST_ROWS", 1500)
    rows = tasteful(9)
    outputs = [recommend(rows, similarity="auto", neighbours=30, weight="log", partitions=count) for count in (1, 4)]
    assert choice(outputs[0]) == choice(outputs[1])
    assert {"neighbours": 30, "weight": "log"}.items() <= choice(outputs[0])["model"].items()
    assert 1200 < json.loads(nearkin("show", outputs[0], "--counters").out)["tune"]["ROWS_SAMPLED"] < 1800


def test_large_input_gets_fewer_neighbours_and_no_more_items_for_ease_than_sampled_users():
    most = [search.neighbour_counts({}, 10_000, rows)[-1] for rows in (search.LARGE_ROWS, 10**7, 10**9)]
    assert (most, search.neighbour_counts({"neighbours": 800}, 10_000, 10**9)) == ([800, 200, 100], [800])
    sample = SimpleNamespace(vectors={"offsets": np.arange(7) * 40, "items": np.tile(np.arange(40), 6)})
    cases = [({}, False), ({}, True), ({"ease_items": 30}, True)]
    assert [search.ease_size(sample, given, is_large=large) for given, large in cases] == [40, 6, 30]


def test_it_finds_that_fashions_pass(nearkin, tmp_path):
    random = np.random.default_rng(0)
    days = random.random(4000) * 40
    items = (days * 5 + random.exponential(6, len(days))).astype(int)
    rows = zip(
        random.integers(0, 700, len(days)), items, [1] * len(days), (1.7e9 + days * DAY).astype(int), strict=True
    )
    source = write_rows(tmp_path / "in.csv", rows)
    tuned, plain = evaluated(nearkin, source, "--similarity", "auto"), evaluated(nearkin, source)
    assert "--half-life" in tuned["model"]
    assert tuned["methods"]["model"]["ndcg"] > 2 * plain["methods"]["model"]["ndcg"]


def test_the_test_rows_play_no_part_in_its_choice(nearkin, recommend, tmp_path):
    rows = [row[:2] for row in tasteful(10, users=150)]
    output = recommend(rows[300:], similarity="auto")
    test = write_rows(tmp_path / "test.csv", rows[:300])
    found = evaluated(nearkin, output.parent / "ratings.csv", "--test", test, "--similarity", "auto")
    assert found["model"] == choice(output)["options"]


def test_too_little_data_gets_the_default(nearkin, worked_example, tmp_path):
    assert "Too few users" in nearkin("recommend", worked_example, "--output", tmp_path, "--similarity", "auto").err
    assert nearkin("show", tmp_path, "--user", 5).out == "5\t[107:11.5]\n"


def test_a_day_has_the_same_rows_whatever_was_published_before(nearkin, tmp_path):
    rows = [row[:2] for row in tasteful(11, users=80, items=40, draws=16)]
    for day in range(1, 7):
        write_rows(tmp_path / f"in/dt=2026-03-0{day}/part", rows[day - 1 :: 6])

    def run(day, output):
        dating = "--day", f"2026-03-0{day}", "--ready", "exists", "--retune-days", 2
        nearkin("recommend", tmp_path / "in", "--output", tmp_path / output, "--similarity", "auto", *dating)
        tune = Result.open(locate(str(tmp_path / output)), f"2026-03-0{day}").manifest.stages["tune"]
        return int(tune.reported["day"][-1]), "PIECES_MADE" in tune.engine_counters

    # The days of a period share one search.
    assert [run(day, "nightly") for day in (3, 4, 5, 6)] == [(3, True), (3, False), (5, True), (5, False)]
    assert [run(day, "backfilled") for day in (6, 4)] == [(5, True), (3, True)]
    for day in ("2026-03-04", "2026-03-06"):
        assert both_tables(tmp_path / "nightly", day) == both_tables(tmp_path / "backfilled", day)
    lists = both_tables(tmp_path / "nightly", "2026-03-04")[0]
    assert explained(nearkin, tmp_path / "nightly", 1, "--day", "2026-03-04")[0] == list_of(lists, 1) != []


def test_with_a_window_it_finds_what_evaluate_does(nearkin, recommend):
    dating = "--day", "2023-12-04", "--window-days", 8
    output = recommend(tasteful(14, draws=40, days=20), similarity="auto", day=dating[1], window_days=8, retune_days=1)
    chosen = choice(output)
    found = evaluated(nearkin, output.parent / "ratings.csv", *dating, *shlex.split(chosen["options"]))
    assert found["methods"]["model"]["ndcg"] == pytest.approx(chosen["ndcg"], abs=1e-6)


def test_a_value_that_equals_the_default_is_kept_too(nearkin, recommend):
    output = recommend(tasteful(8, items=400, draws=30), similarity="auto", neighbours=100, weight="rating")
    tried = nearkin("show", output, "--stage", "tune").out
    assert len(tried.splitlines()) > 20
    assert "--neighbours" not in tried
    assert "--weight" not in tried


def test_users_who_never_return_are_split_by_item(recommend):
    rows = [(user, item, 1, 1_700_000_000 + user * 3600) for user, item, _ in tasteful(13, users=80, items=40)]
    assert "each user's items" in choice(recommend(rows, similarity="auto"))["split"]


@pytest.mark.parametrize(("days", "measures"), [(20, {"rp3beta", "sequence"}), (None, {"rp3beta", "ease"})])
def test_before_a_ranker_it_tries_few_models_and_ease_only_without_order(recommend, monkeypatch, days, measures):
    monkeypatch.setattr(tune_job, "USERS_FOR_RANKER", 30)
    rows = tasteful(8, users=90, days=days)
    quick, thorough = (choice(recommend(rows, similarity="auto", ranker=ranker)) for ranker in ("auto", "none"))
    assert set(quick["best_by_measure"]) == measures
    assert set(thorough["best_by_measure"]) > measures | {"cosine", "ease"}


def test_a_clear_loser_is_dropped_on_a_few_users():
    noise, scored = np.random.default_rng(0).random((3, 4000)), [0, 0, 0]

    def ndcg(model, start, stop):
        scored[model.neighbours] += stop - start
        return noise[model.neighbours, start:stop] + [0, -0.1, 0.1][model.neighbours]

    race, (rival, worse, better) = Race(ndcg, 4000, lambda count: None), [Model.of({"neighbours": n}) for n in range(3)]
    race.allow(3)
    assert [race.beats(model, rival, 0.5) for model in (worse, better, worse)] == [False, True, False]
    assert scored == [4000, 500, 4000]
    assert race.means[worse] == pytest.approx(0.4, abs=0.03)


def test_it_chooses_among_what_fits_the_memory_and_says_so(nearkin, tmp_path, monkeypatch):
    monkeypatch.setattr(tune_job, "_BYTES_PER_KEPT_NEIGHBOUR", 50_000)
    source = write_rows(tmp_path / "in.csv", [row[:2] for row in tasteful(8, items=80)])

    def run(memory):
        options = "--similarity", "auto", "--ranker", "none", "--memory", memory
        said = nearkin("recommend", source, "--output", tmp_path / "out", *options).err
        return "To fit --memory, it tried no more than EASE over" in said, choice(tmp_path / "out")["limited_to"]

    # Neither run takes the other's choice, though they share the output.
    assert run("2G") == (False, [])
    assert run("256M") == (True, ["EASE over 63 items"])
    assert run("1G") == (False, [])
