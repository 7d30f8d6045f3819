"""``python -m benchmarks.recommend_peers PEER SOURCE TARGET THREADS``: the job of ``nearkin recommend`` with a library.

The 10 best unseen items a user from clean rows, by 100 neighbours an item or the 10 best of all by ALS. The peers get
every advantage: float32, no checks, no repeats to settle, no order, and no table of similar items.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy.sparse import csr_matrix

# The libraries count an item as its own neighbour.
KEPT = 100 + 1
TOP = 10
ALS_WITH_REPEATS = "implicit's ALS, untuned"
IALS_TUNED, IALS_AGAIN = "irspack's iALS, with its tuning", "irspack's iALS, as tuned before"
"""These three may list what a user has already."""
_TUNED_SETTINGS = Path("var/bench/ials.json")
_USERS_AT_ONCE = 1024


def similaripy_lists(measure, rated, has, threads):
    import similaripy

    common = {"num_threads": threads, "verbose": False}
    kept = {"k": KEPT, "format_output": "csr", **common}
    if measure == "cosine":
        model = similaripy.cosine(rated.T.tocsr(), **kept)
    elif measure == "rp3beta":
        model = similaripy.rp3beta(has.T.tocsr(), alpha=1, beta=0.5, **kept)
    else:
        model = similaripy.dot_product(has.T.tocsr(), has, **kept)
    lists = similaripy.dot_product(rated, model, k=TOP, filter_cols=has, format_output="coo", **common)
    return lists.row, lists.col, lists.data


def implicit_lists(rated, has, threads):
    from implicit.nearest_neighbours import ItemItemRecommender

    recommender = ItemItemRecommender(KEPT, threads)
    recommender.fit(has.astype(float), show_progress=False)
    everyone = np.arange(has.shape[0])
    items, scores = recommender.recommend(everyone, rated.astype(float), TOP)
    return everyone.repeat(TOP), items.reshape(-1), scores.reshape(-1)


def als_lists(rated, has, threads):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    everyone = np.arange(has.shape[0])
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=threads, random_state=0)
        model.fit(rated, show_progress=False)
        items, scores = model.recommend(everyone, rated, N=TOP, filter_already_liked_items=False)
    return everyone.repeat(TOP), items.reshape(-1), scores.reshape(-1)


def _tune_ials(counts, threads):
    """irspack's own search, with its default 20 trials, in predicting a fifth of the purchases of 5,000 users."""
    from irspack import Evaluator, IALSRecommender

    random = np.random.default_rng(0)
    # irspack scores a range of rows, which is then a sample.
    counts = counts[random.permutation(counts.shape[0])]
    held, scored = counts.copy(), min(5000, counts.shape[0])
    held.data = random.binomial(held.data.astype(int), 0.2).astype(np.float32)
    held.data[held.indptr[scored] :] = 0
    held.eliminate_zeros()
    wanted = held[:scored].sign()
    evaluator = Evaluator(wanted, cutoff=TOP, masked_interactions=csr_matrix(wanted.shape), n_threads=threads)
    return IALSRecommender.tune(counts - held, evaluator, tuning_random_seed=0, n_threads=threads)[0]


def ials_lists(rated, has, threads, tune):
    from irspack import IALSRecommender

    if tune:
        _TUNED_SETTINGS.write_text(json.dumps(_tune_ials(rated, threads)))
    model = IALSRecommender(rated, **json.loads(_TUNED_SETTINGS.read_text()) | {"n_threads": threads}).learn()
    users, items, scores = has.shape[0], [], []
    for first in range(0, users, _USERS_AT_ONCE):
        block = model.get_score_block(first, min(users, first + _USERS_AT_ONCE))
        best = np.argpartition(block, -TOP)[:, -TOP:]
        items.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1)), 1))
        scores.append(np.take_along_axis(block, items[-1], 1))
    return np.arange(users).repeat(TOP), np.concatenate(items).reshape(-1), np.concatenate(scores).reshape(-1)


PEERS = {
    "similaripy": partial(similaripy_lists, "cooccurrence"),
    "similaripy's cosine": partial(similaripy_lists, "cosine"),
    "similaripy's rp3beta": partial(similaripy_lists, "rp3beta"),
    "implicit": implicit_lists,
    ALS_WITH_REPEATS: als_lists,
    IALS_TUNED: partial(ials_lists, tune=True),
    IALS_AGAIN: partial(ials_lists, tune=False),
}


def run(lists, source, target, threads):
    rows = csv.read_csv(source, csv.ReadOptions(autogenerate_column_names=True))
    users, items = (column.combine_chunks().dictionary_encode() for column in rows.columns[:2])
    cells = users.indices.to_numpy(), items.indices.to_numpy()
    rated = csr_matrix((rows.column(2).to_numpy().astype(np.float32), cells))
    has = csr_matrix((np.ones_like(rated.data), rated.indices, rated.indptr), rated.shape)
    user, item, score = lists(rated, has, threads)
    listed = score > 0
    columns = [users.dictionary.take(user[listed]), items.dictionary.take(item[listed]), score[listed]]
    pq.write_table(pa.table(columns, ["user", "item", "score"]), target)


if __name__ == "__main__":
    peer, source, target, threads = sys.argv[1:]
    run(PEERS[peer], source, target, int(threads))
