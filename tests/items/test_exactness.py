import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.items.reference import both_tables, brute_force, by_sparse_algebra, long_tailed, write_rows

SPELLINGS = {
    "small": lambda number: number,
    "far apart": lambda number: (number - 5) * 10**17 + 1,
    "text": lambda number: f"{'éZa'[number % 3]}{number}",
}


@given(
    rows=st.lists(
        st.tuples(
            st.integers(0, 11), st.integers(0, 14), st.sampled_from([1, 1, 2, 0.1, 0.7, 0, -1]), st.integers(1, 3)
        ),
        min_size=1,
        max_size=120,
    ),
    spelling=st.sampled_from(list(SPELLINGS)),
    timed=st.booleans(),
    top=st.integers(1, 20),
    neighbours=st.sampled_from([1, 2, 5, "all"]),
    threads=st.integers(1, 3),
    partitions=st.integers(1, 6),
)
def test_equals_brute_force(nearkin, tmp_path_factory, rows, spelling, timed, top, neighbours, threads, partitions):
    folder, spell = tmp_path_factory.mktemp("generated"), SPELLINGS[spelling]
    rows = [(spell(user), spell(item), rating, time)[: 3 + timed] for user, item, rating, time in rows]
    options = ["--top", top, "--neighbours", neighbours, "--threads", threads, "--partitions", partitions]
    nearkin("recommend", write_rows(folder / "in.csv", rows), "--output", folder / "out", *options)
    assert both_tables(folder / "out") == brute_force(rows, top, neighbours)


@pytest.mark.parametrize(
    ("shape", "top", "neighbours"),
    [
        pytest.param({"users": 1500, "items": 2500, "draws": 50}, 10, 100, id="several stripes of bitsets"),
        pytest.param({"users": 1500, "items": 700, "draws": 40, "slope": 1.6}, 40, 7, id="counting stops early"),
        pytest.param({"users": 9000, "items": 6000, "draws": 2, "slope": 0.7}, 10, 100, id="lists only"),
        pytest.param({"users": 3000, "items": 90_000, "draws": 6, "slope": 0.3}, 10, 2, id="few items meet twice"),
        pytest.param({"users": 600, "items": 1500, "draws": 12}, 300, 5000, id="long rows"),
    ],
)
def test_every_tuned_path_equals_sparse_algebra(nearkin, tmp_path, shape, top, neighbours):
    users, items, ratings = long_tailed(1, **shape)
    pq.write_table(pa.table({"user": users, "item": items, "rating": ratings}), tmp_path / "in", row_group_size=9000)
    expected = by_sparse_algebra(users, items, ratings, top, neighbours)
    counters = []
    for number, resources in enumerate([["--threads", 1], ["--threads", 3, "--partitions", 7], ["--memory", "64M"]]):
        output = tmp_path / f"out{number}"
        nearkin("recommend", tmp_path / "in", "--output", output, "--top", top, "--neighbours", neighbours, *resources)
        assert both_tables(output) == expected
        counters.append(nearkin("show", output, "--counters").out)
    assert counters[0] == counters[1] == counters[2]


@pytest.mark.parametrize("size", [1e-250, 1.0, 1e99])
def test_scores_of_any_size_and_sign_beyond_the_popular_items(nearkin, tmp_path, size):
    users, items, ratings = long_tailed(2, users=700, items=900, draws=8, slope=0.3)
    ratings = (ratings.astype(np.float64) - 1.1) * size
    pq.write_table(pa.table({"user": users, "item": items, "rating": ratings}), tmp_path / "in")
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out")
    assert both_tables(tmp_path / "out") == by_sparse_algebra(users, items, ratings, 10, 100)


def test_spilling_changes_nothing(nearkin, tmp_path):
    random = np.random.default_rng(2)
    columns = {name: random.integers(size, size=2_500_000) for name, size in [("user", 9000), ("item", 300)]}
    pq.write_table(pa.table(columns | {"rating": random.random(2_500_000)}), tmp_path / "in")
    for memory in ("64M", "4G"):
        nearkin("recommend", tmp_path / "in", "--output", tmp_path / memory, "--memory", memory)
    spilled = {
        memory: json.loads((tmp_path / memory / "_manifest.json").read_text())["stages"]["user_vectors"]
        for memory in ("64M", "4G")
    }
    assert spilled["64M"]["engine_counters"]["SPILLED_BYTES"] > 0 == spilled["4G"]["engine_counters"]["SPILLED_BYTES"]
    assert both_tables(tmp_path / "64M") == both_tables(tmp_path / "4G")


def test_one_user_with_50_000_items(nearkin, tmp_path):
    rows = [(0, item, 1) for item in range(50_000)] + [(1, 40_000, 2), (1, 45_000, 1), (2, 40_000, 3)]
    nearkin(
        "recommend", write_rows(tmp_path / "in.csv", rows), "--output", tmp_path / "out", "--memory", "64M", "--top", 3
    )
    assert nearkin("show", tmp_path / "out").out == "1\t[0:3.0,1:3.0,2:3.0]\n2\t[45000:6.0,0:3.0,1:3.0]\n"


def movietweetings_reference(file):
    with gzip.open(file, "rt") as lines:
        users, items, ratings, _ = zip(*(line.split("::") for line in lines), strict=True)
    return by_sparse_algebra(np.array(users, int), np.array(items), np.array(ratings, float))


def test_movietweetings(nearkin, shared, tmp_path):
    file = shared / "data/movietweetings/ratings.dat.gz"
    nearkin("recommend", file, "--output", tmp_path / "out")
    recommendations, similar = both_tables(tmp_path / "out")
    assert (recommendations, similar) == movietweetings_reference(file)
    assert any(item.startswith("0") for _, _, item, _ in recommendations)


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        ("1,a 1,b 2,a 2,b 2,c", "1\t[c:2.0]\n"),
        ("1,1 1,10 2,1 2,101 3,101 3,10", "1\t[101:2.0]\n2\t[10:2.0]\n3\t[1:2.0]\n"),
        ("1,1,5 1,1,1 1,2,3 2,1,1 2,2,1 2,3,1", "1\t[3:4.0]\n"),
        ("1,a,0 1,b,1 2,a,1 2,b,1 2,c,1", "1\t[c:1.0]\n"),
        ("1,7 1,007 2,7", "2\t[007:1.0]\n"),
        ('1,x 1,"a,b]" 2,x', '2\t["a,b]":1.0]\n'),
    ],
)
def test_small_traps(nearkin, tmp_path, rows, shown):
    (tmp_path / "in.csv").write_text(rows.replace(" ", "\n"))
    nearkin("recommend", tmp_path / "in.csv", "--output", tmp_path / "out", "--top", 3)
    assert nearkin("show", tmp_path / "out").out == shown


def test_repeats_and_users_without_a_list_are_counted(nearkin, tmp_path):
    rows = [(1, 1, 5), (1, 1, 1), (1, 2, 3), (2, 1, 1), (2, 2, 1), (2, 3, 1)]
    nearkin("recommend", write_rows(tmp_path / "in.csv", rows), "--output", tmp_path / "out")
    counters = json.loads(nearkin("show", tmp_path / "out", "--counters").out)
    assert (counters["user_vectors"]["REPEATS"], counters["partial_multiply"]["USERS_WITHOUT_LIST"]) == (1, 1)
