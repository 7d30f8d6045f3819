"""The published model: it ranks any history as the night did, with no work, input or catalogue at hand."""

import shutil

import numpy as np
import pytest

from nearkin import api
from nearkin.errors import InputError
from nearkin.items.contents import CONTENTS
from nearkin.items.model.histories import Histories
from nearkin.items.ranker.published import PublishedModel
from nearkin.items.rules.rules import NO_RULES, Rules
from nearkin.items.signals.registry import SIGNALS
from nearkin.results.changes import figures_of
from nearkin.results.result import DamagedResultError, Result
from nearkin.storage import locate
from tests.items.ranker.shops import EVENTS, RANKED, RANKING, START, chains, shoppers, write_catalogue
from tests.items.reference import both_tables, list_of, write_rows

DAY = "2023-12-08"
ROWS = shoppers()
WEIGHTS = {"cart": 3, "purchase": 5, "view": 1}


@pytest.fixture(scope="module")
def published(nearkin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    source, catalogue = write_rows(folder / "in/rows", ROWS, EVENTS), write_catalogue(folder / "in/items.csv")
    options = "--catalogue", catalogue, "--predict", "next", "--keep-owned", "--day", DAY, "--window-days", 16
    barred = "--exclude", write_rows(folder / "in/barred", [(1, 66), (1, 96), (777, 3)], ["user", "item"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearkin.ranking.learning.ROUNDS", 40)
        nearkin("recommend", source, "--output", folder / "out", *RANKING, *options, *barred, "--partitions", 3)
    shutil.rmtree(folder / "in")
    shutil.rmtree(folder / "out/_work")
    return folder / "out"


def model_in(output):
    return PublishedModel.of(Result.open(locate(str(output))))


def brought_by(user):
    _, items, events, times = zip(*(row for row in ROWS if row[0] == user), strict=True)
    ratings, codes = [WEIGHTS[event] for event in events], [list(WEIGHTS).index(event) for event in events]
    arrays = np.uint32(items), np.float64(ratings), np.int64(times) * 10**9, np.uint16(codes)
    return Histories(np.array([0, len(items)]), *arrays)


def ranked(fitted, history, top=10, rules=NO_RULES):
    _, items, scores = fitted.rank(history, rules, top, 10).lists
    return list(zip(items.tolist(), scores.tolist(), strict=True))


def test_a_stranger_who_brings_a_history_gets_its_users_list_to_the_last_digit(published):
    model, lists = model_in(published), both_tables(published, DAY)[0]
    fitted = model.open()
    assert [signal.name for signal in fitted.signals] == [signal.name for signal in SIGNALS]
    for user in range(2, 300, 7):
        assert ranked(fitted, model.as_fitted(brought_by(user))) == list_of(lists, user)
        assert ranked(fitted, model.history(user)) == list_of(lists, user)
    assert ranked(fitted, model.history(1)) == list_of(lists, 1) != ranked(fitted, model.as_fitted(brought_by(1)))
    assert (model.history(777).items.tolist(), model.history(778), model.history(-1)) == ([3], None, None)


def test_every_length_of_list_is_the_start_of_one_order_even_under_a_narrow_filter(published):
    fitted, history = model_in(published).open(), brought_by(9)
    for rules, least in ((NO_RULES, 90), (Rules(allowed=np.arange(105) % 7 == 0), 14)):
        whole = ranked(fitted, history, 200, rules)
        assert len(whole) >= least
        assert whole == sorted(whole, key=lambda entry: -entry[1])
        assert all(ranked(fitted, history, top, rules) == whole[:top] for top in (3, 10, 12, 40))


def test_an_erased_user_is_in_none_of_its_files(nearkin, published, tmp_path):
    output = shutil.copytree(published, tmp_path / "out")
    before = model_in(output).open().signals[0].latest().count
    nearkin("erase", output, "--users", write_rows(tmp_path / "users", [[9], [777]]))
    model = model_in(output)
    assert (model.history(9), model.history(777)) == (None, None)
    assert np.array_equal(model.history(10).items, model_in(published).history(10).items)
    manifest = Result.open(locate(str(output))).manifest
    assert figures_of(CONTENTS, manifest).users == len({row[0] for row in both_tables(output, DAY)[0]})
    after = model.open()
    assert before - after.signals[0].latest().count == 1
    assert len(ranked(after, brought_by(9))) == 10


def test_damage_is_found_before_it_is_mapped(published, tmp_path):
    output = shutil.copytree(published, tmp_path / "out")
    (file,) = output.glob("model/*/matrix-walks-columns")
    file.write_bytes(b"\xff" * 4 + file.read_bytes()[4:])
    with pytest.raises(DamagedResultError, match="matrix-walks-columns is damaged"):
        model_in(output).open()


SIGNAL = """
import numpy as np
from nearkin.signals import ItemSignal, Reasons, Rows, Scores

class Successor(ItemSignal):
    name = "successor"
    phrases = ("its place in the series", "the sequel to {}")

    @classmethod
    def fit(cls, training):
        ids = training.item_ids.to_pylist()
        return {"next": np.uint32([ids.index(item + STEP) if item + STEP in ids else 0 for item in ids])}

    def scores(self, queries):
        last = queries.last
        return {"next": Scores(Rows(last.offsets, self.tables["next"][last.columns], last.values), 5)}

    def reasons(self, queries, listed):
        return Reasons.naming(listed.spread(queries.last.with_values(queries.last.columns).extremes(np.maximum)))

class Stray(Successor):
    def scores(self, queries):
        return {"next": Scores(queries.last._replace(columns=queries.last.columns + 10**6), 5)}

class Short(Successor):
    def features(self, queries, candidates):
        return {"one": np.ones(1)}

STEP = 1
"""


def test_a_signal_from_outside_is_learned_explained_and_never_imported_unasked(nearkin, tmp_path, monkeypatch):
    (tmp_path / "shop_signals.py").write_text(SIGNAL)
    monkeypatch.syspath_prepend(tmp_path)
    random = np.random.default_rng(0)
    starts = random.integers(5000, size=400).tolist()
    rows = [(user, item + n, 1_700_000_000 + n * 86_400) for user, item in enumerate(starts) for n in range(4)]
    rows += [(1000 + item // 2, item, 1_600_000_000) for item in random.permutation(5010).tolist()]
    source, output = write_rows(tmp_path / "in", rows, ["user", "item", "time"]), tmp_path / "out"
    run = "recommend", source, "--output", output, *RANKING, "--signal"
    assert "successor" in nearkin(*run, "shop_signals:Successor").err
    assert f"the sequel to {starts[5] + 3}" in nearkin("explain", output, "--user", 5, "--item", starts[5] + 4).out

    with pytest.raises(InputError, match="name it with --signal"):
        model_in(output).open()
    model = model_in(output)
    assert ranked(model.open(["shop_signals:Successor"]), model.history(5))[0][0] == starts[5] + 4
    unasked, allowed = api.open(output), api.open(output, signals=["shop_signals:Successor"])
    assert unasked.recommend(user=5) == allowed.recommend(user=5) == allowed.recommend(user=5, exclude=["other"])
    assert "name it with --signal" in unasked.recommend(user=5, top=20)["limited"]
    assert allowed.for_cart([starts[9]])["items"][0]["item"] == starts[9] + 1
    with pytest.raises(InputError, match="name it with --signal"):
        unasked.for_cart([starts[9]])

    def reused():
        nearkin(*run, "shop_signals:Successor")
        stages = Result.open(locate(str(output))).manifest.stages
        return [stages[name].reused for name in ("cooccurrence", "learn_ranker", "signals")]

    assert reused() == [True, True, True]
    (tmp_path / "shop_signals.py").write_text(SIGNAL + "# edited")
    assert reused() == [True, False, False]
    for name, cause in {
        "shop_signals": "as MODULE:CLASS",
        "no_such_package:Signal": "no package or module 'no_such_package'",
        "shop_signals:Other": "Can't load the signal",
        "shop_signals:Stray": "scores only for numbers that exist",
        "shop_signals:Short": "a value for each candidate",
        "shop_signals:Rows": "must be a subclass of nearkin.signals.ItemSignal",
    }.items():
        assert cause in nearkin.refuses(*run, name)


def test_a_user_who_gets_no_list_is_still_never_offered_what_they_disliked(recommend):
    rows = [*chains(), (900, 20, -1, START), (900, 21, 1, START)]
    output = recommend(rows, keep_owned=True, users=[0], **RANKED)
    answer = api.open(output).recommend(user=900, events=[{"item": 19}], among=[20, 21, 22])
    assert {entry["item"] for entry in answer["items"]} == {21, 22}
