"""Compares each of a user's items with each of its candidates."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.kernels.compile import kernel
from nearkin.kernels.intrinsics import prefetch
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sieve import SIFTED_AT_ONCE, empty, fill, position, sieve_for, sift
from nearkin.kernels.sparse import Rows, uniform


class Matches(NamedTuple):
    """For each candidate, a summary of its terms: weight × similarity, for each of the user's items."""

    sums: Array
    largest: Array
    items: Array
    """The item of the largest term, or ``ABSENT`` if none is above 0."""


def by_columns(had: Rows, columns: Rows, candidates: Rows) -> Matches:
    """Match by the similarities in the items' columns. Here ``sums`` counts the items that lead to a candidate."""
    return Matches(*_by_columns(*uniform(had), *Rows(*map(read_only, columns)), *uniform(candidates)[:2]))


def by_products(had: Rows, left: Rows, right: Rows, candidates: Rows, width: int) -> Matches:
    """Match by dot products: of the row of ``left`` for a user's item, and that of ``right`` for a candidate."""
    sides = (*uniform(left), *uniform(right))
    return Matches(*_by_products(*uniform(had), *sides, *uniform(candidates)[:2], np.zeros(width), left is right))


@kernel
def _by_columns(
    offsets: Array,
    items: Array,
    weights: Array,
    column_offsets: Array,
    neighbours: Array,
    similarities: Array,
    candidate_offsets: Array,
    candidates: Array,
) -> tuple[Array, Array, Array]:
    counts, largest = np.zeros(len(candidates)), np.zeros(len(candidates))
    causes, sieve = np.full(len(candidates), ABSENT, np.uint32), sieve_for(candidate_offsets)
    for user in range(len(offsets) - 1):
        fill(sieve, candidates, candidate_offsets[user], candidate_offsets[user + 1])
        for had in range(offsets[user], offsets[user + 1]):
            item, weight = np.int64(items[had]), weights[had]
            prefetch(column_offsets, items[min(had + 16, len(items) - 1)])
            coming = column_offsets[items[min(had + 4, len(items) - 1)]]
            for line in range(0, 112, 16):
                prefetch(neighbours, coming + line)
            for start in range(column_offsets[item], column_offsets[item + 1], SIFTED_AT_ONCE):
                for hit in range(sift(sieve, neighbours, start, column_offsets[item + 1])):
                    at = position(sieve, candidates, neighbours[sieve.passed[hit]])
                    if at >= 0:
                        value = weight * similarities[sieve.passed[hit]]
                        counts[at] += 1
                        if value > largest[at]:
                            largest[at], causes[at] = value, item
        empty(sieve, candidates, candidate_offsets[user], candidate_offsets[user + 1])
    return counts, largest, causes


@kernel
def _by_products(
    offsets: Array,
    items: Array,
    weights: Array,
    left_offsets: Array,
    left_columns: Array,
    left_values: Array,
    right_offsets: Array,
    right_columns: Array,
    right_values: Array,
    candidate_offsets: Array,
    candidates: Array,
    dense: Array,
    same_rows: bool,
) -> tuple[Array, Array, Array]:
    """The kernel of ``by_products``. ``dense`` is all 0 before and after.

    With ``same_rows``, an item is never its own closest match.
    """
    sums, largest, causes = (
        np.zeros(len(candidates)),
        np.zeros(len(candidates)),
        np.full(len(candidates), ABSENT, np.uint32),
    )
    for user in range(len(offsets) - 1):
        for had in range(offsets[user], offsets[user + 1]):
            item = np.int64(items[had])
            own = range(np.uint64(left_offsets[item]), np.uint64(left_offsets[item + 1]))
            for term in own:
                dense[left_columns[term]] = left_values[term] * weights[had]
            for entry in range(candidate_offsets[user], candidate_offsets[user + 1]):
                other, value = np.int64(candidates[entry]), 0.0
                for term in range(np.uint64(right_offsets[other]), np.uint64(right_offsets[other + 1])):
                    value += dense[right_columns[term]] * right_values[term]
                sums[entry] += value
                if value > largest[entry] and not (same_rows and other == item):
                    largest[entry], causes[entry] = value, item
            for term in own:
                dense[left_columns[term]] = 0.0
    return sums, largest, causes
