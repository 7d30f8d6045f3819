"""``python -m benchmarks.recommend_peers PEER SOURCE TARGET THREADS``: the job of ``nearkin recommend`` with a library.

The 10 best unseen items a user from clean rows, by 100 neighbours an item or by ALS with its defaults. The peers get
every advantage: float32, no checks, no repeats to settle, no order, and no table of similar items.
"""

import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy.sparse import csr_matrix

# The libraries count an item as its own neighbour.
KEPT = 100 + 1
TOP = 10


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
        items, scores = model.recommend(everyone, rated, N=TOP)
    return everyone.repeat(TOP), items.reshape(-1), scores.reshape(-1)


PEERS = {
    "similaripy": partial(similaripy_lists, "cooccurrence"),
    "similaripy's cosine": partial(similaripy_lists, "cosine"),
    "similaripy's rp3beta": partial(similaripy_lists, "rp3beta"),
    "implicit": implicit_lists,
    "implicit's ALS": als_lists,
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
