"""Broad tastes: the leading singular vectors of who has what, with busy users and popular items discounted.

They reach items that share no user with one's own.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from nearkin.arrays import Array, read_only, to_arrow
from nearkin.items.model.queries import Queries
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.chance import hash_ids, mixed
from nearkin.kernels.compile import inlined, kernel, kernel_writing
from nearkin.kernels.intrinsics import dot, prefetch
from nearkin.kernels.sparse import Rows
from nearkin.ranking.popular import by_popularity

DIMENSIONS = 128
"""As many as ``dot`` takes."""
_MOST_ITEMS = 50_000
_MOST_RATINGS = 10_000_000
"""Of more, the tastes are found from a sample of the users, so that this one task takes a bounded time."""
_LEAST_ITEMS, _LEAST_USERS = 10_000, 3
"""Beyond that many items, one with fewer users gets no vector: it would only repeat theirs."""
_AHEAD = 6
_ROUNDS = 8
# Axes don't mix in a product, so threads can share them out and change no digit.
_AXES_AT_ONCE = 64


def bytes_needed(items: int, ratings: int) -> int:
    """To fit it."""
    return min(items, _MOST_ITEMS) * DIMENSIONS * 16 + min(ratings, _MOST_RATINGS) * 6


class Taste(ItemSignal):
    """How well a candidate's vector of tastes agrees with those of the user's items. It nominates nothing."""

    name = "taste"
    phrases = ("how it suits the user's taste",)

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Find a vector for each of the most popular items by subspace iteration. All others share a zero vector."""
        counts, parts = np.zeros(training.traits.item_count), list(training.items_had(_MOST_RATINGS))
        for _, items in parts:
            np.add.at(counts, items, 1.0)
        known = max(_LEAST_ITEMS, np.count_nonzero(counts >= _LEAST_USERS))
        covered = by_popularity(counts)[: min(_MOST_ITEMS, known, np.count_nonzero(counts))]
        places = np.full(len(counts), len(covered), np.uint32)
        places[covered] = np.arange(len(covered))
        scales = np.append(1 / np.sqrt(counts[covered]), 0).astype(np.float32)[:, None]
        vectors = _random_start(np.append(hash_ids(training.item_ids.take(to_arrow(covered)), 0), np.uint64(0)))
        for number in range(_ROUNDS):
            vectors *= scales
            vectors = _shared_by_users(parts, places, vectors, training.threads())
            vectors *= scales
            # Two rounds shrink no axis beyond the digits of a float32, and until the last any basis will do.
            if number % 2:
                vectors = _turned(
                    vectors, _to_orthonormal(vectors[: None if number == _ROUNDS - 1 else _LEAST_ITEMS // 2])
                )
        lengths = np.linalg.norm(vectors, axis=1)
        directions = vectors / lengths.clip(1e-20)[:, None]
        return {"places": places, "directions": directions.ravel(), "lengths": lengths, "scales": scales.ravel()}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        places, lengths, scales = self.tables["places"], self.tables["lengths"], self.tables["scales"]
        had, wanted = places.take(queries.items.columns), places.take(candidates.columns)
        pasts = {"smoothed": lengths[had] * scales[had], "all": queries.items.values}
        if self.traits.now is not None:
            pasts |= {"recent": queries.recency, "last": queries.steps.values == 0}
        weights = np.array(list(pasts.values()), np.float32)
        products = _along(queries.items.offsets, had, weights, self.tables["directions"], candidates.offsets, wanted)
        length = lengths.take(wanted)
        products[0] *= length / np.maximum(scales.take(wanted), 1e-20)
        return dict(zip(pasts, products, strict=True), length=length)


def _random_start(hashes: Array) -> Array:
    """A vector of random signs for each item. It follows from the id alone, so tastes change only as the rows do."""
    words = np.stack([mixed(hashes + np.uint64(word)) for word in range(DIMENSIONS // 64)], axis=1)
    return np.unpackbits(words.view(np.uint8), axis=1) * np.float32(2) - np.float32(1)


def _shared_by_users(parts: list[tuple[Array, Array]], places: Array, vectors: Array, threads: int) -> Array:
    """For each item, the sum over its users of their items' mean vector."""
    products, firsts = np.zeros_like(vectors), range(0, DIMENSIONS, _AXES_AT_ONCE)
    for offsets, items in parts:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(_add_products, read_only(offsets), places.take(items), vectors, products), firsts))
    return products


def _to_orthonormal(vectors: Array) -> Array:
    """The matrix that turns these columns into orthonormal ones, by Gram-Schmidt with the longest column first.

    BLAS rounds differently on each kind of processor, and a last digit is enough to give other trees.
    """
    products, rest = _column_products(vectors), np.eye(DIMENSIONS)
    turn, least = np.zeros((DIMENSIONS, DIMENSIONS), np.float32), 1e-10 * products.trace()
    for axis in range(DIMENSIONS):
        longest = products.diagonal().argmax()
        # Small data has fewer directions than this.
        if products[longest, longest] <= least:
            break
        length = np.sqrt(products[longest, longest])
        direction, overlaps = rest[:, longest] / length, products[longest] / length
        turn[:, axis] = direction
        rest -= np.outer(direction, overlaps)
        products -= np.outer(overlaps, overlaps)
    return turn


@kernel
def _column_products(vectors: Array) -> Array:
    """The dot product of every column with every other: (dimensions, dimensions)."""
    products = np.zeros((DIMENSIONS, DIMENSIONS))
    for row in range(len(vectors)):
        values = vectors[row].astype(np.float64)
        for one in range(DIMENSIONS):
            value = values[one]
            for axis in range(DIMENSIONS):
                products[one, axis] += value * values[axis]
    return products


@kernel
def _turned(vectors: Array, turn: Array) -> Array:
    """The matrix product of ``vectors`` and ``turn``, summed in a fixed order."""
    turned = np.zeros_like(vectors)
    for row in range(len(vectors)):
        for one in range(DIMENSIONS):
            value = vectors[row, one]
            for axis in range(DIMENSIONS):
                turned[row, axis] += value * turn[one, axis]
    return turned


@kernel
def _add_products(offsets: Array, items: Array, vectors: Array, products: Array, first: int) -> None:
    """For some axes from the ``first``: add each user's mean of ``vectors`` to the products of that user's items."""
    total, vectors, products = np.empty(_AXES_AT_ONCE, np.float32), vectors.reshape(-1), products.reshape(-1)
    for user in range(len(offsets) - 1):
        entries = range(offsets[user], offsets[user + 1])
        count = np.float32(max(1, offsets[user + 1] - offsets[user]))
        for axis in range(_AXES_AT_ONCE):
            total[axis] = 0
        for entry in entries:
            coming = np.int64(items[min(entry + _AHEAD, len(items) - 1)]) * DIMENSIONS + first
            for line in range(0, _AXES_AT_ONCE, 16):
                prefetch(vectors, coming + line)
                prefetch(products, coming + line)
            start = np.uint64(np.int64(items[entry]) * DIMENSIONS + first)
            for axis in range(_AXES_AT_ONCE):
                total[axis] += vectors[start + np.uint64(axis)]
        for axis in range(_AXES_AT_ONCE):
            total[axis] /= count
        for entry in entries:
            start = np.uint64(np.int64(items[entry]) * DIMENSIONS + first)
            for axis in range(_AXES_AT_ONCE):
                products[start + np.uint64(axis)] += total[axis]


@kernel_writing()
def _along(
    offsets: Array, items: Array, weights: Array, vectors: Array, candidate_offsets: Array, candidates: Array
) -> Array:
    """For each row of ``weights``: each candidate's product with the sum of its user's vectors, weighted so.

    Each sum but the first is scaled to length 1.
    """
    products, totals = (
        np.empty((len(weights), len(candidates)), np.float32),
        np.empty((len(weights), DIMENSIONS), np.float32),
    )
    rows = vectors.reshape(-1, DIMENSIONS)
    for user in range(len(offsets) - 1):
        for entry in range(offsets[user], offsets[user + 1]):
            _fetch(vectors, items[entry])
        for past in range(len(weights)):
            for axis in range(DIMENSIONS):
                totals[past, axis] = 0
            for entry in range(offsets[user], offsets[user + 1]):
                item, weight = items[entry], weights[past, entry]
                for axis in range(DIMENSIONS if weight else 0):
                    totals[past, axis] += weight * rows[item, axis]
            length = max(np.sqrt(dot(totals, past * DIMENSIONS, totals, past * DIMENSIONS)), np.float32(1e-20))
            for axis in range(DIMENSIONS if past else 0):
                totals[past, axis] /= length
        for entry in range(candidate_offsets[user], candidate_offsets[user + 1]):
            _fetch(vectors, candidates[min(entry + _AHEAD, len(candidates) - 1)])
            for past in range(len(weights)):
                products[past, entry] = dot(
                    totals, past * DIMENSIONS, vectors, np.int64(candidates[entry]) * DIMENSIONS
                )
    return products


@inlined
def _fetch(vectors: Array, row: int) -> None:
    """The vectors are scattered, and waiting for one costs more than its product."""
    for line in range(0, DIMENSIONS, 16):
        prefetch(vectors, np.int64(row) * DIMENSIONS + line)
