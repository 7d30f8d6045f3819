import numpy as np
import pytest

from nearkin.ranking.learning import ROUNDS, Examples, learn

NAMES = ["a: telling", "b: noise"]


def examples(seed, queries):
    """The candidate with the greatest first feature is wanted, which a few trees learn."""
    features = np.random.default_rng(seed).random((2, queries, 8), np.float32)
    hits = (features[0] == features[0].max(axis=1, keepdims=True)).astype(np.uint8)
    return Examples(np.full(queries, 8), hits.ravel(), features.reshape(2, -1), np.ones(queries), np.zeros(queries))


@pytest.mark.parametrize(("checked", "stops"), [(3000, True), (500, False)])
def test_it_stops_when_it_stops_gaining_unless_too_few_are_checked(checked, stops):
    check, begun = examples(1, checked), []
    learned = learn([examples(0, 1500)], NAMES, 1, begun.append, checks=[check]).trees
    assert (len(begun) < ROUNDS) == stops
    assert check.ndcg(check.scores(learned, NAMES)).mean() > 0.95


def test_ndcg_counts_the_first_ten_places_and_ties_go_to_the_first():
    hits, scores = np.zeros(15, np.uint8), np.append(np.arange(12.0, 0, -1), [1, 1, 1])
    hits[[1, 10, 14]] = 1
    part = Examples(np.array([12, 3]), hits, np.empty((0, 15)), np.array([2, 1]), np.zeros(2))
    assert part.ndcg(scores) == pytest.approx([(1 / np.log2(3)) / (1 + 1 / np.log2(3)), 0.5])
