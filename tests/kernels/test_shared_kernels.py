import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearkin.arrays import chunk_ranges, offsets_of, read_only
from nearkin.kernels import hashing
from nearkin.kernels.grouping import group_by, merge_runs, rows_and_ranks, transpose
from nearkin.kernels.numbering import ABSENT, cut_points, distinct, named, number, positions
from nearkin.kernels.selection import RANK_SORT_LIMIT, move_largest_to_front, rank_sort

KEYS = st.lists(st.integers(0, 9), max_size=50).map(lambda keys: np.array(keys, np.uint32))
ID_LISTS = st.one_of(
    st.tuples(*[st.lists(ids, min_size=1, max_size=30)] * 2)
    for ids in (
        st.integers(-20, 20),
        st.integers(-(2**63), 2**63 - 1),
        st.text("aZé\U0001f600\uffff", max_size=2),
        st.lists(st.sampled_from(["\0", "a", "customer", "é-0000"]), max_size=4).map("".join),
        st.lists(st.sampled_from([b"\0", b"\xff", bytes(7)]), max_size=4).map(lambda parts: b"id" + b"".join(parts)),
    )
)


@given(KEYS)
def test_group_by_is_a_stable_sort(keys):
    rows = np.arange(len(keys), dtype=np.uint32)
    offsets, first, second = group_by(keys, 10, rows, rows.astype(np.float32))
    assert first.tolist() == second.tolist() == np.argsort(keys, kind="stable").tolist()
    assert offsets.tolist() == offsets_of(np.bincount(keys, minlength=10)).tolist()
    assert rows_and_ranks(offsets)[0].tolist() == sorted(keys)


@given(KEYS)
def test_merge_runs_is_a_stable_sort(keys):
    lengths = (keys * 7 + np.arange(len(keys), dtype=np.uint32)) % 4
    offsets, merged = merge_runs(keys, lengths, 10, np.arange(lengths.sum(), dtype=np.uint32))
    assert merged.tolist() == np.argsort(keys.repeat(lengths), kind="stable").tolist()
    assert np.diff(offsets).tolist() == np.bincount(keys.repeat(lengths), minlength=10).tolist()


def test_transpose_equals_scipys():
    rows = sparse.random_array((40, 30), density=0.1, format="csr", rng=0)
    moved, columns = np.empty(rows.nnz), rows.tocsc()
    arrays = read_only(rows.indptr.astype(np.int64)), read_only(rows.indices.astype(np.uint32))
    offsets, indices = transpose(*arrays, 30, read_only(rows.data), moved)
    assert all(map(np.array_equal, (offsets, indices, moved), (columns.indptr, columns.indices, columns.data)))


@given(ID_LISTS)
def test_ids_are_numbered_in_their_order(lists):
    ids, others = lists
    ordered, numbers = number(pa.array([*others, *ids])[len(others) :])
    known = ordered.to_pylist()
    assert known == sorted(set(ids)) == sorted(distinct(pa.array(ids)).to_pylist())
    assert [known[position] for position in numbers] == ids
    assert positions(pa.array(others), ordered).tolist() == [known.index(x) if x in known else ABSENT for x in others]
    assert cut_points(ordered, pa.array([others[0]])) == [0, sum(x < others[0] for x in known), len(known)]
    assert named(numbers, ordered).to_pylist() == ids


def test_ids_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(hashing, "_hashes", lambda offsets, _: np.zeros(len(offsets) - 1, np.uint64))
    ids = pa.array(["customer-10", "customer-11", "customer-1", "customer-11"])
    assert hashing.first_rows(ids).tolist() == [0, 1, 2, 1]
    assert hashing.rows_among(pa.array(["customer-1", "customer-12"]), ids).tolist() == [2, ABSENT]


@given(st.lists(st.integers(0, 2**62), min_size=1, max_size=80, unique=True), st.integers(1, 80))
def test_selection(values, count):
    keys, count = np.array(values), min(count, len(values))
    expected = sorted(values, reverse=True)[:count]
    assert move_largest_to_front(keys, len(keys), count) == expected[-1]
    target = np.empty(count, np.int64)
    rank_sort(keys, np.uint64(count), target, np.empty((2, RANK_SORT_LIMIT), np.int64))
    assert target.tolist() == expected


def test_chunks_cover_every_row_once():
    assert chunk_ranges(np.array([0.5, 0.5, 3, 0, 0.25])) == [(0, 2), (2, 3), (3, 5)]
