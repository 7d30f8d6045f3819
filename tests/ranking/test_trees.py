import lightgbm
import numpy as np

from nearkin.ranking.trees import Trees


def test_scores_and_their_parts_are_lightgbms():
    random = np.random.default_rng(0)
    rows = np.round(random.normal(size=(3000, 5)), 1).astype(np.float32)
    target = rows[:, 0] * rows[:, 1] + np.sin(3 * rows[:, 2])
    recipe = {"num_leaves": 32, "min_data_in_leaf": 5, "use_missing": False, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(recipe, lightgbm.Dataset(rows, target), 20)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    names = ["a: 0", "a: 1", "b: 2", "c: 3", "c: 4"]
    trees = Trees.from_block(Trees.of([*roots, {"leaf_value": 0.5}], names).to_block())
    assert (trees.names, trees.signals) == (names, ["a", "b", "c"])
    # Beside the training rows, the very thresholds and their neighbours.
    edges = np.resize(trees.thresholds, (700, 5))
    rows = np.concatenate([rows, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    # LightGBM takes the very smallest numbers for 0.
    rows[abs(rows) < 1e-30] = 0
    scores = trees.scores(rows.T)
    np.testing.assert_allclose(scores, np.exp(booster.predict(rows) + 0.5), rtol=1e-12)

    parts = trees.contributions(rows.T)
    assert np.ptp(scores - parts.sum(axis=1)) < 1e-4
    assert np.abs(parts[:, 2]).mean() < np.abs(parts[:, 1]).mean() / 20
