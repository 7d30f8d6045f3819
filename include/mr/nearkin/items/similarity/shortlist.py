"""Drops the pairs that can't be among an item's neighbours, so that a measure is computed for few more than it keeps.

A quick estimate orders the pairs as the measure does, but for rounding. Every pair that comes within that rounding of
the last place stays, so the neighbours are exactly those that all the pairs would give.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.measures import Measure
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.sparse import Accumulator, Rows, uniform

# Both are many times what rounding can do: as a share of a value, and to values near 0.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-13, 1e-290
_MOST_LOGARITHMS = 1 << 17


@dataclass(frozen=True)
class Shortlist:
    """Its arrays have an entry for each column of the sums."""

    factors: Array
    user_count: int
    users: Array | None = None
    """For the log-likelihood ratio, as are the ``entropies``."""
    entropies: Array | None = None

    @classmethod
    def of(cls, measure: Measure, about: Array, scale: Array, user_count: int) -> Self | None:
        if measure.estimate == "proportional":
            ones = np.ones(len(about))
            return cls(measure.value(ones, ones, about, user_count) * scale, user_count)
        if measure.estimate == "entropy":
            counts = np.arange(min(user_count, 2 * about.max(), _MOST_LOGARITHMS) + 1.0)
            cells = np.stack([counts, user_count - counts])
            return cls(scale, user_count, about.astype(np.uint32), cells * np.log(cells.clip(1)))
        return None

    def __call__(self, sums: Rows, own: Array, keep: int, accumulator: Accumulator) -> Rows:
        """``own`` has the number about each row's item."""
        sums, error = uniform(sums), _ABSOLUTE_ERROR
        if self.users is None or self.entropies is None:
            estimates = _products(sums.columns, sums.values, self.factors)
        else:
            estimates = _likelihoods(
                *sums, own.astype(np.uint64), self.users, self.user_count, self.entropies, self.factors
            )
            error = _RELATIVE_ERROR * (1 + self.user_count * math.log(self.user_count))
        best = accumulator.largest(sums.with_values(estimates), keep, -np.inf, ranked=False)
        floors, full = np.full(sums.height, -np.inf), best.lengths == keep
        last = best.values[best.offsets[1:][full] - 1]
        floors[full] = last * (1 - np.copysign(_RELATIVE_ERROR, last)) - error
        return Rows(*_reaching(*sums, estimates, floors))


@kernel
def _products(columns: Array, sums: Array, factors: Array) -> Array:
    products = np.empty(len(sums))
    for entry in range(len(sums)):
        products[entry] = sums[entry] * factors[columns[entry]]
    return products


@inlined
def _entropy(table: Array, index: np.uint64, count: np.uint64) -> float:
    """count × ln(count), which the table has at ``index`` if it is that long."""
    return float(table[index] if index < np.uint64(len(table)) else count * math.log(max(float(count), 1.0)))


@kernel
def _likelihoods(
    offsets: Array,
    columns: Array,
    shared: Array,
    own: Array,
    users: Array,
    total: int,
    entropies: Array,
    factors: Array,
) -> Array:
    """The G-test as a sum of entropies, which cancel each other but come from tables: of counts, and of the rest."""
    estimates, of_count, of_rest, n = np.empty(len(shared)), entropies[0], entropies[1], np.uint64(total)
    for row in range(len(own)):
        a = own[row]
        constant = of_rest[0] - _entropy(of_count, a, a) - _entropy(of_rest, a, n - a)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            b, c = np.uint64(users[columns[entry]]), np.uint64(np.int64(shared[entry]))
            cells = _entropy(of_count, c, c) + _entropy(of_count, a - c, a - c) + _entropy(of_count, b - c, b - c)
            neither = _entropy(of_rest, a + b - c, n + c - a - b)
            half = cells + neither - _entropy(of_count, b, b) - _entropy(of_rest, b, n - b) + constant
            estimates[entry] = factors[columns[entry]] * half / (0.5 + half)
    return estimates


@kernel
def _reaching(
    offsets: Array, columns: Array, sums: Array, estimates: Array, floors: Array
) -> tuple[Array, Array, Array]:
    ends, size = np.zeros(len(offsets), np.int64), np.uint64(0)
    kept_columns, kept = np.empty(len(columns), np.uint32), np.empty(len(columns))
    for row in range(len(floors)):
        floor = floors[row]
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            kept_columns[size], kept[size] = columns[entry], sums[entry]
            size += np.uint64(estimates[entry] >= floor)
        ends[row + 1] = size
    return ends, kept_columns[:size], kept[:size]
