import numpy as np

from nearkin.results.result import Result
from tests.distances.reference import assert_same_pairs, expected_pairs, write_users

RANDOM = np.random.default_rng(0)
IDS = [f"u{user}" for user in RANDOM.permutation(600)]
VECTORS = RANDOM.lognormal(size=(600, 4)) * (RANDOM.random((600, 1)) < 0.5)


def test_all_pairs_and_then_the_nearest_are_scipys(on_both_engines, nearkin, tmp_path):
    file = write_users(tmp_path / "users.csv", IDS, VECTORS)
    local, yarn = on_both_engines("distances", file, "--partitions", 2, in_containers=True)
    assert yarn.manifest.stages["pairwise_distance"].engine_counters["LAUNCHED_REDUCE_TASKS"] >= 2
    assert_same_pairs(yarn.read("distances"), expected_pairs(IDS, VECTORS))
    assert len(yarn.parts("distances")) == 2
    assert yarn.manifest.stages["pairwise_distance"].reported == local.manifest.stages["pairwise_distance"].reported

    same = *yarn.manifest.settings["input"], "--output", yarn.output, "--engine", "hadoop", "--threads", 2
    nearkin("distances", *same, "--partitions", 2, "--nearest", 3)
    nearest = Result.open(yarn.output.folder)
    assert nearest.manifest.stages["preparevectors"].reused
    assert_same_pairs(nearest.read("distances"), expected_pairs(IDS, VECTORS, nearest=3))
