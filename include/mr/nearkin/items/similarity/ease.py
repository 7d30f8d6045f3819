"""EASE (Steck, 2019): with P = (XᵀX + ridge × I)⁻¹, similarity(i, j) = −P(i, j) / P(j, j)."""

from collections.abc import Callable, Iterable

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.errors import InputError
from nearkin.items.model.definition import Model
from nearkin.items.similarity.neighbours import Solved, diagonal, least_similarity
from nearkin.kernels.compile import kernel
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import by_popularity

# LAPACK's last digits vary with the processor and its threads. Rounded to this grid, weights that are equal in theory
# come out equal, and their ties go to the smaller id.
_GRID = 2.0**-24
_ROWS_AT_ONCE = 128
_BYTES_PER_NEIGHBOUR = 24


def bytes_needed(count: int, keep: int) -> int:
    """The most memory that ``solve`` holds for ``count`` items with ``keep`` neighbours each."""
    return count * (count * 8 + min(keep, count) * _BYTES_PER_NEIGHBOUR + _ROWS_AT_ONCE * 40)


def solve(partitions: Iterable[Rows], users: Array, model: Model, heartbeat: Callable[[], None]) -> Solved:
    """Fit EASE to the model's ``ease_items`` most popular items, and keep each one's largest similarities.

    ``partitions`` have a row of weighted ratings for each user. ``users`` has each item's count of users.
    """
    covered = np.sort(by_popularity(users)[: min(model.ease_items, np.count_nonzero(users))])
    item_count = len(users)
    inverse = _inverse(_gram(partitions, covered, item_count, heartbeat), model.ridge)
    count = len(covered)
    accumulator = Accumulator(len(covered))
    parts = []
    places = np.tile(np.arange(count, dtype=np.uint32), _ROWS_AT_ONCE)
    own = inverse.diagonal().copy()
    for first in range(0, count, _ROWS_AT_ONCE):
        heartbeat()
        last = min(first + _ROWS_AT_ONCE, count)
        below = np.arange(count) < np.arange(first, last)[:, None]
        weights = np.rint(np.where(below, inverse[:, first:last].T, inverse[first:last]) / (-_GRID * own)) * _GRID
        rows = Rows(np.arange(last - first + 1) * count, places[: weights.size], weights.reshape(-1))
        parts.append(
            accumulator.largest(rows, model.kept_of(count), least_similarity(model), diagonal(first, last - first))
        )
    del inverse
    kept = Rows.stack(parts)
    lengths = np.zeros(item_count, np.int64)
    lengths[covered] = kept.lengths
    return Solved(covered, Rows(offsets_of(lengths), covered[kept.columns], kept.values))


def _gram(partitions: Iterable[Rows], covered: Array, item_count: int, heartbeat: Callable[[], None]) -> Array:
    """XᵀX of the ``covered`` items, (covered, covered). Only its upper triangle is filled."""
    gram: Array = np.zeros((len(covered), len(covered)))
    place_of = np.full(item_count, len(covered), np.uint32)
    place_of[covered] = np.arange(len(covered))
    for ratings in partitions:
        heartbeat()
        places = place_of[ratings.columns]
        users = Rows(ratings.offsets, places, ratings.values.astype(np.float64)).where(places < len(covered))
        items = users.transposed(len(covered))
        _add_products(*items, *items.transposed(users.height), gram)
    return gram


@kernel
def _add_products(
    item_offsets: Array, users: Array, ratings: Array, offsets: Array, items: Array, values: Array, gram: Array
) -> None:
    """Add one partition's products of ratings to the upper triangle of ``gram``.

    The ratings come twice: by item, and by user with items ascending. Each cell is added to in user order, so its sum
    doesn't depend on the partitions.
    """
    starts = offsets[:-1].copy()
    for item in range(len(gram)):
        row = gram[item]
        for entry in range(item_offsets[item], item_offsets[item + 1]):
            user = np.int64(users[entry])
            rating = ratings[entry]
            for term in range(np.uint64(starts[user]), np.uint64(offsets[user + 1])):
                row[items[term]] += rating * values[term]
            starts[user] += 1


def _inverse(gram: Array, ridge: float) -> Array:
    """The upper triangle of (gram + ridge × I)⁻¹, by Cholesky's method. It overwrites ``gram``."""
    # SciPy takes half a second to load, which a run that only reuses a tuned model mustn't pay.
    from scipy.linalg import lapack

    gram.reshape(-1)[:: len(gram) + 1] += ridge
    factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True, clean=False)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise InputError(f"Beside ratings this large, --ridge {ridge:g} is too small. Raise it, or give --weight log.")
    inverse: Array = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    return inverse
