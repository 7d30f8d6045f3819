import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, precision_score, recall_score

from nearkin.arrays import offsets_of
from nearkin.evaluation.metrics import Tallies
from nearkin.kernels.grouping import order_within
from nearkin.kernels.sparse import Accumulator, Rows, beside, chunks, visits

seeds = st.integers(0, 2**32)


def tally(lists, held_out, top, accumulator):
    tallies = Tallies()
    tallies.add({"model": lists}, held_out, top, accumulator)
    return tallies


def metrics(parts, coverage):
    return Tallies(parts).metrics("model", coverage)


def rows_of(values, present):
    return Rows(offsets_of(present.sum(1)), np.nonzero(present)[1].astype(np.uint32), values[present])


def drawn(random, height, width):
    present = random.random((height, width)) < random.random()
    return random.integers(-2, 4, (height, width)) * 1.0 * present, present


def dense(rows, width):
    values, present = np.zeros((rows.height, width)), np.zeros((rows.height, width), bool)
    at = rows.spread(np.arange(rows.height)), rows.columns
    values[at], present[at] = rows.values, True
    assert present.sum() == len(rows.columns)
    return values.tolist(), present.tolist()


@given(seeds)
def test_a_product_has_every_column_reached_even_if_its_sum_is_zero(seed):
    random = np.random.default_rng(seed)
    height, inner, width = random.integers(1, 12, 3)
    (a, in_a), (b, in_b) = drawn(random, height, inner), drawn(random, inner, width)
    left, right, accumulator = rows_of(a, in_a), rows_of(b, in_b), Accumulator(width)
    parts = [accumulator.multiply(left.part(*span), right) for span in chunks(visits(left, right), width)]
    assert dense(Rows.stack(parts), width) == ((a @ b).tolist(), (in_a @ in_b).tolist())
    assert dense(left.transposed(inner), height) == (a.T.tolist(), in_a.T.tolist())


@given(seeds)
def test_adding_and_looking_up(seed):
    random = np.random.default_rng(seed)
    (a, in_a), (b, in_b) = drawn(random, 6, 9), drawn(random, 6, 9)
    parts, accumulator = [rows_of(a, in_a), rows_of(b, in_b)], Accumulator(9)
    assert dense(accumulator.add(parts, [1, 0.5]), 9) == ((a + b / 2).tolist(), (in_a | in_b).tolist())
    assert dense(accumulator.plus(*parts), 9) == ((a + b).tolist(), (in_a | in_b).tolist())
    assert dense(accumulator.add([beside(parts)]), 9)[0] == (a + b).tolist()
    assert accumulator.look_up(*parts).tolist() == a[in_b].tolist()


def scattered(random, lengths, width, distinct=True):
    """Rows whose columns often share their low bits, so that they meet in a hash table."""
    pool = (np.arange(4096)[:, None] + np.arange(0, width, 8192)).ravel()
    columns = np.concatenate([random.choice(pool[: 3 * length + 1], length, not distinct) for length in lengths])
    return Rows(offsets_of(np.array(lengths)), columns, random.integers(1, 50, len(columns)) / 7)


def entries(rows, row):
    return list(zip(*(array.tolist() for array in rows.part(row, row + 1)[1:]), strict=True))


def test_wide_rows_give_what_dictionaries_do():
    random, width = np.random.default_rng(0), 1 << 17
    accumulator, lengths = Accumulator(width), [0, 1, 40, 300, 2500, 9000]
    rows, wanted = scattered(random, lengths, width), scattered(random, lengths[::-1], width, distinct=False)
    picks = Rows(np.array([0, 0, 3, 7, 10]), np.array([1, 2, 3, 4, 3, 2, 3, 5, 4, 1]), np.arange(1.0, 11))
    product, united = accumulator.multiply(picks, rows), accumulator.union([rows, wanted])
    for row in range(picks.height):
        sums = {}
        for pick, weight in entries(picks, row):
            for column, value in entries(rows, pick):
                sums[column] = sums.get(column, 0.0) + weight * value
        assert entries(product, row) == list(sums.items())
    found, best = wanted.with_values(accumulator.look_up(rows, wanted)), accumulator.largest(rows, 30, without=wanted)
    for row in range(rows.height):
        values, asked = dict(entries(rows, row)), [column for column, _ in entries(wanted, row)]
        assert entries(found, row) == [(column, values.get(column, 0)) for column in asked]
        assert entries(united, row) == [(column, 1) for column in sorted({*values, *asked})]
        allowed = sorted(values.keys() - asked, key=lambda column: (-values[column], column))
        assert entries(best, row) == [(column, values[column]) for column in allowed[:30]]


def test_each_row_is_ordered_stably():
    lengths = np.array([0, 1, 7, 200, 0, 201, 900])
    keys = np.random.default_rng(0).integers(-20, 20, lengths.sum())
    expected = np.lexsort((keys, np.arange(len(lengths)).repeat(lengths)))
    assert order_within(offsets_of(lengths), keys).tolist() == expected.tolist()


@given(seeds, st.integers(1, 45), st.sampled_from([-1.0, 0.5, 2.0]))
def test_the_largest_are_ranked_with_ties_to_the_smaller_column(seed, keep, least):
    random = np.random.default_rng(seed)
    (values, present), (_, banned) = drawn(random, 5, 40), drawn(random, 5, 40)
    values[:, 7] = np.nan
    forward = rows_of(values, present)
    backward = Rows(forward.offsets, *(column.copy() for column in forward[1:]))
    for row in range(5):
        for column in backward[1:]:
            column[forward.offsets[row] : forward.offsets[row + 1]] = column[slice(*forward.offsets[row:][:2])][::-1]
    for rows in (forward, backward):
        kept = Accumulator(40).largest(rows, keep, least, without=rows_of(values, banned))
        for row in range(5):
            allowed = np.flatnonzero(present[row] & ~banned[row] & (values[row] >= least))
            expected = sorted(allowed, key=lambda column: -values[row, column])[:keep]
            assert kept.part(row, row + 1).columns.tolist() == expected
            assert kept.part(row, row + 1).values.tolist() == values[row, expected].tolist()


@pytest.mark.parametrize("keep", [1, 7, 100, 900, 5000])
@pytest.mark.parametrize("distinct", [1, 20, 10**9])
def test_the_largest_of_long_rows(keep, distinct):
    random = np.random.default_rng(keep)
    columns, values = random.permutation(5000), random.integers(1, distinct + 1, 5000) * 1.0
    ranked = np.lexsort((columns, -values))
    order = np.concatenate([np.arange(5000), ranked, ranked[::-1]])
    rows, best = Rows(np.arange(4) * 5000, columns[order], values[order]), columns[ranked[:keep]].tolist()
    assert Accumulator(5000).largest(rows, keep).columns.tolist() == best * 3
    for row in Accumulator(5000).largest(rows, keep, ranked=False).columns.reshape(3, keep).tolist():
        assert (sorted(row), row[-1]) == (sorted(best), best[-1])


@given(seeds, st.sampled_from([3, 100, 215, 216]))
def test_values_that_differ_in_their_last_digits_are_ranked(seed, keep):
    random = np.random.default_rng(seed)
    size, width = int(random.integers(1, 300)), 1 << 21
    columns = random.choice(width, size, replace=False)
    values = random.choice([-1e300, -0.3, -0.0, 0.0, 1e-310, 0.3], size) * (1 + 2.0**-52 * random.integers(0, 4, size))
    kept = Accumulator(width).largest(Rows(np.array([0, size]), columns, values), keep, -np.inf)
    assert kept.columns.tolist() == columns[np.lexsort((columns, -values))[:keep]].tolist()


def test_products_that_underflow_reach_each_column_once():
    left = Rows(np.array([0, 3]), np.arange(3), np.full(3, -1e-200))
    right = Rows(np.arange(4) * 2, np.tile(np.arange(2), 3), np.full(6, 1e-200))
    assert Accumulator(4).multiply(left, right).columns.tolist() == [0, 1]


@pytest.mark.parametrize("top", [1, 5, 10])
def test_metrics_agree_with_scikit_learn(top):
    random = np.random.default_rng(top)
    scores, relevant = random.random((200, 40)), random.random((200, 40)) < random.random((200, 1)) / 2
    relevant[np.arange(200), random.integers(0, 40, 200)] = True
    # The last five items are unknown to training.
    scores[:, 35:] = 0
    accumulator = Accumulator(35)
    lists = accumulator.largest(rows_of(scores, scores > 0), top)
    held_out = rows_of(scores, relevant)
    parts = [tally(lists.part(*span), held_out.part(*span), top, accumulator) for span in ((0, 70), (70, 200))]
    found, listed = metrics(parts, 1.0), np.array(dense(lists, 40)[1])
    assert found == metrics([tally(lists, held_out, top, accumulator)], 1.0)
    assert found["ndcg"] == pytest.approx(ndcg_score(relevant, scores, k=top), abs=1e-9)
    assert found["recall"] == pytest.approx(recall_score(relevant, listed, average="samples"), abs=1e-9)
    assert found["precision"] == pytest.approx(precision_score(relevant, listed, average="samples"), abs=1e-9)


def test_a_user_with_no_list_scores_nothing():
    lists = Rows.of_ones(np.array([0, 1, 1]), np.array([3]))
    held_out = Rows.of_ones(np.array([0, 1, 2]), np.array([3, 3]))
    found = metrics([tally(lists, held_out, 10, Accumulator(4))], 0.25)
    assert found == pytest.approx({"ndcg": 0.5, "recall": 0.5, "precision": 0.05, "coverage": 0.25, "served": 0.5})
