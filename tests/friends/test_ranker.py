"""The learned ranker, follows, time, hubs and --max-lists."""

from collections import Counter
from math import log, sqrt

import numpy as np
import pytest

from benchmarks.networks import growing, saved
from nearkin.friends import scoring
from nearkin.friends.stages import learn_ranker
from nearkin.ranking.candidates import Examination
from tests.friends import reference
from tests.friends.reference import friends_of, friends_only, lists, table, write_profiles, write_rows

USERS = 300
RANDOM = np.random.default_rng(0)
INTERESTS = {user: {int(item): 1 + int(item) % 3 for item in RANDOM.integers(80, size=3)} for user in range(USERS)}
BLOCKS = RANDOM.integers(USERS, size=(3000, 2)).tolist()


@pytest.fixture(autouse=True)
def quick_learning(monkeypatch):
    monkeypatch.setattr(learn_ranker, "_MOST_TREES", 30)
    monkeypatch.setattr(learn_ranker, "_MOST_USERS", 500)


@pytest.fixture
def examined(monkeypatch):
    """For each task in turn, the features of each user and candidate."""
    seen, describe = {}, Examination.features

    def watch(self, candidates, wanted=None):
        found = describe(self, candidates)
        pairs = zip(candidates.spread(self.queries.users).tolist(), candidates.columns.tolist(), strict=True)
        rows = (dict(zip(found, row, strict=True)) for row in np.stack([*found.values()]).T.tolist())
        seen.setdefault(self.accumulator, {}).update(zip(pairs, rows, strict=True))
        return found

    monkeypatch.setattr(Examination, "features", watch)
    return seen


def pairs_of(network):
    return list(zip(*(column.tolist() for column in list(network.values())[:2]), strict=True))


def untimed(network):
    return {name: column for name, column in network.items() if name != "time"}


def interests_file(folder, interests=INTERESTS):
    rows = [(user, *entry) for user, own in interests.items() for entry in own.items()]
    return write_rows(folder / "i.csv", rows, "user,item,plays")


def test_features_and_reasons_are_exact_beside_hubs_and_blocks(befriend, tmp_path, examined, monkeypatch):
    monkeypatch.setattr(scoring, "HUB", 100)
    pairs = pairs_of(growing(USERS, 1500)) + [(0, user) for user in range(0, USERS, 2)]
    interests = {user: own | ({99: 2} if user % 3 else {}) for user, own in INTERESTS.items()}
    output, _ = befriend(
        links=write_rows(tmp_path / "l.csv", pairs),
        interests=interests_file(tmp_path, interests),
        exclude=write_rows(tmp_path / "x.csv", BLOCKS),
        ranker="trees",
    )
    friends, blocked, features = friends_of(pairs), friends_of(BLOCKS), [*examined.values()][-1]
    for (user, other), found in [*features.items()][::7]:
        own, theirs = friends.get(user, set()), friends.get(other, set())
        steps = [(a, b) for a in own if len(friends[a]) <= 100 for b in friends[a] & theirs]
        expected = {
            "mutual friends: count": len(own & theirs),
            "mutual friends: Adamic-Adar": reference.adamic_adar(friends, user, other),
            "longer paths: three steps": sum(1 / sqrt(max(2, len(friends[a])) * len(friends[b])) for a, b in steps),
            "degrees: links, own": len(own),
            "degrees: links, their": len(theirs),
            "interests: cosine": reference.cosine(interests, user, other),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert len(lists(output)) == USERS
    for user, entries in lists(output).items():
        assert [score for _, score, _ in entries] == sorted((score for _, score, _ in entries), reverse=True)
        for other, score, reason in entries:
            assert score > 0 and other not in {user, *friends.get(user, ()), *blocked.get(user, ())}
            counts = (
                len(friends.get(user, set()) & friends.get(other, set())),
                len(interests[user].keys() & interests[other]),
            )
            assert [int(part.split()[0]) for part in reason.split(", ")] == [count for count in counts if count]


@pytest.mark.parametrize("option", ["links", "follows"])
@pytest.mark.parametrize("timed", [False, True])
def test_no_label_reaches_a_feature(befriend, tmp_path, examined, monkeypatch, option, timed):
    """A fold's features are those of a run that never saw its labels, nor anything later."""
    labels, of_fold = {}, learn_ranker.Fold.labels

    def watch(self, matrix, users):
        found = of_fold(self, matrix, users)
        pairs = zip(found.spread(users).tolist(), found.columns.tolist(), strict=True)
        labels.setdefault(self.number, set()).update(pairs)
        return found

    monkeypatch.setattr(learn_ranker.Fold, "labels", watch)
    network = growing(USERS, 1500, follows=option == "follows")
    network = network if timed else untimed(network)
    settings = {"interests": interests_file(tmp_path), "ranker": "trees", "threads": 1}
    befriend(**{option: saved(tmp_path / "all.csv", **network)}, **settings)
    in_fold, kept = next(iter(examined.values())), np.array([pair not in labels[0] for pair in pairs_of(network)])
    assert 100 < (~kept).sum() < 200
    assert not timed or network["time"][kept].max() < network["time"][~kept].min()
    befriend(**{option: saved(tmp_path / "rest.csv", **{name: one[kept] for name, one in network.items()})}, **settings)
    without = [*examined.values()][-1]
    assert len(in_fold.keys() & labels[0]) > 30
    # Candidates that tie may differ by a rounding error, and the clock's span comes from a sample.
    both = sorted(in_fold.keys() & without.keys())
    assert len(both) > 0.99 * len(in_fold)
    first, second = ([[*features[pair].values()] for pair in both] for features in (in_fold, without))
    np.testing.assert_allclose(first, second, rtol=1e-2 if timed else 1e-5)


def test_ranked_rows_do_not_depend_on_how_the_work_is_cut(befriend, tmp_path):
    settings = {
        "follows": saved(tmp_path / "f.csv", **growing(USERS, 1500, follows=True)),
        "interests": interests_file(tmp_path),
        "profiles": write_profiles(tmp_path / "p.csv", RANDOM.normal(size=(USERS, 2)), range(USERS)),
        "ranker": "trees",
        "max_lists": 12,
    }
    runs = [befriend(**settings, threads=1), befriend(**settings, threads=2, partitions=5, memory="128M")]
    first, second = [(table(output, "friends"), manifest.counters) for output, manifest in runs]
    assert first == second
    assert first[1]["friend_lists"]["MOST_SUGGESTED"] == 12


def test_a_growing_network_is_evaluated_by_time_and_the_ranker_wins(evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr(learn_ranker, "_MOST_USERS", 2000)
    network = growing(1500, 10_000)
    report = evaluate(links=saved(tmp_path / "l.csv", **network))
    assert report["split"].startswith("the last links by time")
    assert report["methods"]["ranker"]["ndcg"] > 1.2 * report["methods"]["links"]["ndcg"]
    before, after = ({name: one[rows] for name, one in network.items()} for rows in (slice(8000), slice(8000, None)))
    by_hand = evaluate(links=saved(tmp_path / "before.csv", **before), test=saved(tmp_path / "after.csv", **after))
    assert by_hand["methods"] == report["methods"]


def test_links_of_one_time_are_held_out_at_random(evaluate, tmp_path):
    network = growing(USERS, 1500) | {"time": np.full(1500, 1_700_000_000)}
    assert evaluate(links=saved(tmp_path / "l.csv", **network))["split"].startswith("a random 20%")


def test_auto_keeps_the_blend_with_few_links_or_given_weights(befriend, tmp_path):
    few, many = (saved(tmp_path / f"{count}.csv", **growing(USERS, count)) for count in (1500, 3000))
    for settings in ({"links": few}, {"links": many, "weights": "links=1"}):
        output, manifest = befriend(**settings)
        assert not manifest.counters["learn_ranker"]
        assert lists(output) == lists(befriend(links=settings["links"], ranker="none")[0])


FOLLOWS = [("ann", "bo"), ("ann", "cy"), ("bo", "di"), ("cy", "di"), ("bo", "ann"), ("ed", "ann"), ("di", "ann")]


@pytest.mark.parametrize(
    ("header", "step"), [(None, 1), ("follower,followee", 1), ("user,follows", 1), ("user_id,follower_id", -1)]
)
def test_follows_are_one_way(befriend, tmp_path, header, step):
    output, _ = befriend(follows=write_rows(tmp_path / "f.csv", [pair[::step] for pair in FOLLOWS], header))
    found = {user: [(other, reason) for other, _, reason in entries] for user, entries in lists(output).items()}
    assert found["ann"] == [("di", "follows you, followed by 2 people you follow"), ("ed", "follows you")]
    assert found["ed"] == [("bo", "followed by 1 person you follow"), ("cy", "followed by 1 person you follow")]


def test_a_block_holds_against_a_follower(befriend, tmp_path):
    blocks = write_rows(tmp_path / "x.csv", [("ed", "ann"), ("ann", "di")])
    assert "ann" not in lists(befriend(follows=write_rows(tmp_path / "f.csv", FOLLOWS), exclude=blocks)[0])


@pytest.mark.parametrize("ranker", ["none", "trees"])
def test_followers_come_first_only_where_they_are_followed_back(befriend, tmp_path, ranker):
    def share_of_followers(network):
        output, _ = befriend(follows=write_rows(tmp_path / "f.csv", network), ranker=ranker, top=1)
        return np.mean([reason.startswith("follows you") for reason in table(output, "friends")["reason"]])

    one_way = pairs_of(growing(USERS, 2000))
    assert share_of_followers(one_way) < 0.3
    assert share_of_followers(one_way + [pair[::-1] for at, pair in enumerate(one_way) if at % 3]) > 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--links"], "Give it as --follows"),
        (["--links", "x", "--follows"], "either --links or --follows"),
        (["--ranker", "trees", "--weights", "links=1", "--follows"], "takes no --weights"),
        (["--ranker", "trees", "--follows"], "Leave out --ranker trees"),
        (["--weights", "followers=1", "--links"], "there is no --follows"),
    ],
)
def test_refusals_name_the_cause(nearkin, tmp_path, options, cause):
    follows = write_rows(tmp_path / "f.csv", FOLLOWS, "follower_id,followed_id")
    assert cause in " ".join(nearkin.refuses("friends", "--output", tmp_path / "out", *options, follows).split())


def test_the_blend_passes_hubs_by_and_scores_exactly(befriend, tmp_path):
    pairs = [(0, user) for user in range(1, 3000)] + [(1, 2), (2, 3)]
    interests = {user: {7: 1 + user % 3, 1000 + user // 2: 2} for user in range(2500)}
    links = write_rows(tmp_path / "l.csv", pairs)
    output, manifest = befriend(links=links, interests=interests_file(tmp_path, interests), ranker="none", top=3)
    assert "1 user and 1 item" in manifest.stages["blend"].messages[0]
    weight, friends, found = (
        float(manifest.stages["blend"].reported["weights"].split("=")[-1]),
        friends_of(pairs),
        lists(output),
    )
    for user in (1, 3, 10, 2400, 2999):
        expected = [
            reference.adamic_adar(friends, user, other) + weight * reference.cosine(interests, user, other)
            for other, *_ in found[user]
        ]
        assert len(expected) == 3 and [score for _, score, _ in found[user]] == pytest.approx(expected)
    assert (
        3,
        pytest.approx(1 / log(3) + 1 / log(2999) + weight * reference.cosine(interests, 1, 3)),
        "2 mutual friends, 1 shared interest",
    ) in found[1]
    assert manifest.counters["friend_lists"]["MOST_SUGGESTED"] < 30


@pytest.mark.parametrize("most", [1, 4, 1000])
def test_max_lists_settles_first_choices_first(befriend, tmp_path, most):
    links = saved(tmp_path / "l.csv", **growing(USERS, 1500))
    choices, expected, times = lists(befriend(links=links, top=50)[0]), {}, Counter()
    asked = sorted((rank, -entry[1], user, entry) for user, own in choices.items() for rank, entry in enumerate(own))
    for *_, user, entry in asked:
        if len(expected.get(user, ())) < 3 and times[entry[0]] < most:
            expected.setdefault(user, []).append(entry)
            times[entry[0]] += 1
    output, _ = befriend(links=links, top=3, max_lists=most, partitions=3)
    assert lists(output) == expected
    assert max(Counter(other for own in friends_only(output).values() for other in own).values()) <= most
