"""A signal from outside the package: the one that docs/signals.md shows, and one that nominates."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from nearkin.friends.ranker.jobs import NetworkJob
from nearkin.friends.stages import learn_ranker
from tests.friends.reference import friends_of, lists, write_rows

DOCUMENTED = re.search(r"(# club/signals.py.*?)```", (Path(__file__).parents[2] / "docs/signals.md").read_text(), re.S)[
    1
]
NOMINATING = """
from nearkin.signals import Rows, Scores

class Staff(Colleagues):
    def scores(self, queries):
        works_at = Rows.of_ones(np.arange(len(self.employers) + 1), self.employers.astype(np.uint32))
        staff = works_at.transposed(self.employers.max() + 1)
        return {"staff": Scores(self.accumulator.multiply(works_at.take(queries.users), staff), 20)}

class Anybody(Staff):
    def reasons(self, queries, listed):
        return FriendSignal.reasons(self, queries, listed)
"""
RANDOM = np.random.default_rng(0)
# Firms of ten. Two links in three stay within one.
FIRSTS = RANDOM.integers(400, size=900)
SECONDS = np.where(RANDOM.random(900) < 0.67, FIRSTS // 10 * 10 + RANDOM.integers(10, size=900), FIRSTS[::-1])
PAIRS = [tuple(f"u{user}@firm{user // 10}" for user in pair) for pair in zip(FIRSTS, SECONDS, strict=True)]


@pytest.fixture
def links(tmp_path, monkeypatch):
    """The file of links, with the package ``club`` made importable."""
    (tmp_path / "club").mkdir()
    (tmp_path / "club/__init__.py").touch()
    (tmp_path / "club/signals.py").write_text(DOCUMENTED + NOMINATING)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(learn_ranker, "_MOST_TREES", 30)
    yield write_rows(tmp_path / "links.csv", PAIRS, "user,friend")
    for name in ("club", "club.signals"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(("kind", "most"), [("Colleagues", None), ("Staff", 12)])
def test_it_is_learned_from_and_named_in_reasons(befriend, links, kind, most):
    output, manifest = befriend(links=links, ranker="trees", signal=[f"club.signals:{kind}"], max_lists=most)
    assert next(iter(manifest.stages["learn_ranker"].reported["signals"])) == "colleagues"
    friends = friends_of(pair for pair in PAIRS if pair[0] != pair[1])
    for user, entries in lists(output).items():
        for other, _, reason in entries:
            mutual = len(friends.get(user, set()) & friends.get(other, set()))
            facts = [f"{mutual} mutual friend{'s' * (mutual > 1)}"] * (mutual > 0)
            facts += ["same employer"] * (user.split("@")[1] == other.split("@")[1])
            assert reason == ", ".join(facts) != "" and other not in {user, *friends.get(user, ())}


def test_its_nominees_are_measured_and_have_a_reason(befriend, evaluate, links):
    plain, staff = (evaluate(links=links, ranker="trees", signal=one) for one in ([], ["club.signals:Staff"]))
    assert staff["methods"]["ranker"]["recall"] > 1.5 * plain["methods"]["ranker"]["recall"]
    output, _ = befriend(links=links, ranker="trees", signal=["club.signals:Anybody"])
    reasons = {reason for entries in lists(output).values() for *_, reason in entries}
    assert {reason for reason in reasons if not re.fullmatch(r"\d mutual friends?", reason)} == {
        "may know each other from work"
    }


def test_an_edit_makes_the_ranker_learn_again(nearkin, links, tmp_path):
    def signals():
        nearkin("friends", "--links", links, "--output", tmp_path / "out", "--ranker", "trees", "--signal", name)
        return nearkin("show", tmp_path / "out", "--stage", "learn_ranker").out.split()

    name = "club.signals:Colleagues"
    assert "colleagues" in signals()
    (tmp_path / "club/signals.py").write_text(DOCUMENTED.replace('"colleagues"', '"work"'))
    del sys.modules["club.signals"]
    assert "work" in signals()


def test_every_job_that_loads_it_ships_its_package(befriend, links, monkeypatch):
    shipped, opened = [], NetworkJob.open
    monkeypatch.setattr(NetworkJob, "open", lambda job, *rest: shipped.append(job.packages) or opened(job, *rest))
    befriend(links=links, ranker="trees", signal=["club.signals:Colleagues"])
    assert shipped and all(packages == ["club"] for packages in shipped)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["club.signals:Nobody"], "Can't load the signal club.signals:Nobody"),
        (["club.signals"], "as MODULE:CLASS"),
        (["clubs.signals:Staff"], "no package or module 'clubs'"),
        (["nearkin.signals:ItemSignal"], "subclass of nearkin.signals.FriendSignal"),
        (["club.signals:Staff", "--ranker", "none"], "--signal adds to the ranker"),
    ],
)
def test_refusals_name_the_cause(nearkin, links, tmp_path, options, cause):
    refusal = nearkin.refuses("friends", "--links", links, "--output", tmp_path / "out", "--signal", *options)
    assert cause in " ".join(refusal.split())


def test_a_run_too_small_for_the_ranker_says_that_it_is_not_used(befriend, links):
    _, manifest = befriend(links=links, signal=["club.signals:Staff"])
    assert "--signal is not used" in manifest.stages["learn_ranker"].messages[0]
