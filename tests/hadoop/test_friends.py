import numpy as np

from tests.friends.reference import write_profiles, write_rows


def test_groups_and_friends_on_yarn(on_both_engines, each_job_once, tmp_path):
    random, users = np.random.default_rng(0), np.repeat(np.arange(600), 4)
    vectors = (random.normal(size=(600, 3)) + 7 * random.integers(3, size=(600, 1))).round(1)
    links = np.column_stack([users, users // 20 * 20 + random.integers(20, size=len(users))])
    local, _ = on_both_engines(
        "friends",
        *("--profiles", write_profiles(tmp_path / "profiles.csv", vectors, range(600))),
        *("--links", write_rows(tmp_path / "links.csv", links)),
        *("--scale", "none", "--partitions", 2, "--ranker", "trees", "--max-lists", 25),
    )
    assert local.manifest.counters["groups"]["GROUPS"] == 3
    assert local.manifest.stages["learn_ranker"].reported["used"]
    assert local.manifest.counters["friend_lists"]["SUGGESTIONS"] == 6000
    assert local.manifest.counters["friend_lists"]["MOST_SUGGESTED"] <= 25
    assert local.manifest.stages["blend"].reported["tested_users"] > 100
