"""The signal for items that docs/signals.md shows, from a package outside the checkout."""

import re
import sys

import numpy as np
import pytest

from nearkin import api
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.conftest import PROJECT
from tests.items.ranker.shops import DAY, RANKING, START
from tests.items.reference import write_rows

DOCUMENTED = re.search(r"(# shop/signals.py.*?)```", (PROJECT / "docs/signals.md").read_text(), re.S)[1]
USELESS = """
class Constant(SameSeries):
    def features(self, queries, candidates):
        return {"had": np.ones(len(candidates.columns))}
"""
NAME, PHRASE = "shop.signals:SameSeries", "of a series that the user collects"


def collectors():
    """Each user buys from nine series at random, and last of all from one of those again. No earlier row shows that."""
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        picks = zip(random.choice(100, 9, replace=False), random.choice(["A", "B"], 9), strict=True)
        items = [f"{100 + series}{letter}" for series, letter in picks]
        items.append(items[random.integers(9)].translate(str.maketrans("AB", "BA")))
        rows += [(user, item, START + day * DAY) for day, item in enumerate(items)]
    return rows


@pytest.fixture
def learn(nearkin, tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/signals.py").write_text(DOCUMENTED + USELESS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 30)
    source = write_rows(tmp_path / "in", collectors(), ["user", "item", "time"])
    yield lambda name: nearkin("recommend", source, "--output", tmp_path / "out", *RANKING, "--signal", name).err
    for name in ("shop", "shop.signals"):
        sys.modules.pop(name, None)


def test_it_is_learned_from_and_gives_true_reasons_at_night_and_live(learn, nearkin, tmp_path):
    assert "It leans on these signals: series" in learn(NAME)
    output, had = tmp_path / "out", {(user, item[:-1]) for user, item, _ in collectors()}
    told = [row for row in Result.open(locate(str(output))).read("reasons").to_pylist() if row["reason"] == PHRASE]
    assert len(told) > 1000 and all((row["user"], row["item"][:-1]) in had for row in told)
    assert PHRASE in nearkin("explain", output, "--user", told[0]["user"], "--item", told[0]["item"]).out
    answer = api.open(output, signals=[NAME]).recommend(events=[{"item": "142A"}], among=["150B", "142B"], reasons=True)
    assert (answer["items"][0]["item"], answer["items"][0]["reason"]) == ("142B", PHRASE)


def test_a_run_says_so_when_no_tree_uses_it(learn):
    assert re.search(r"No tree uses [\w, ]*series", learn("shop.signals:Constant"))
