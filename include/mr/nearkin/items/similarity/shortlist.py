"""Drops the pairs that can't be among an item's neighbours, so that a measure is computed for few more than it keeps.

A quick estimate orders the pairs as the measure does, but for rounding. Every pair that comes within that rounding of
the last place stays, so the neighbours are exactly those that all the pairs would give.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.items.model.measures import Measure
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.selection import LANES_PER_KEPT, floor_of, list_reaching
from nearkin.kernels.sparse import Rows, uniform

# Both are many times what rounding can do: as a share of a value, and to values near 0.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-13, 1e-290
_MOST_LOGARITHMS = 1 << 17


@dataclass(frozen=True)
class Shortlist:
    """One measure's quick estimate, and the filter that uses it. It is called on rows of pairs' sums."""

    factors: Array | None
    """For each column of the sums, what its estimates are multiplied by. None if all are 1."""
    user_count: int
    users: Array | None = None
    """For the log-likelihood ratio alone: each column's count of users."""
    entropies: Array | None = None
    """For the log-likelihood ratio alone, (2, counts): x ln x for each count x, and for ``user_count`` − x."""

    @classmethod
    def of(cls, measure: Measure, about: Array, scale: Array | None, user_count: int) -> Self | None:
        """The measure's shortlist, or None if it has no quick estimate.

        ``about`` has the measure's number about each column's item, and ``scale`` any factor for its age.
        """
        if measure.estimate == "proportional":
            ones = np.ones(len(about))
            return cls(measure.value(ones if scale is None else scale, ones, about, user_count), user_count)
        if measure.estimate == "entropy":
            counts = np.arange(min(user_count, 2 * about.max(), _MOST_LOGARITHMS) + 1.0)
            cells = np.stack([counts, user_count - counts])
            return cls(scale, user_count, about.astype(np.uint32), cells * np.log(cells.clip(1)))
        return None

    def __call__(self, sums: Rows, own: Array, keep: int) -> Rows:
        """The entries of ``sums`` that may be among their row's best ``keep``.

        ``own`` has the measure's number about each row's item.
        """
        sums = uniform(sums)
        estimates = sums.values
        error = _ABSOLUTE_ERROR
        if self.users is not None and self.entropies is not None:
            estimates = _likelihoods(*sums, own.astype(np.uint64), self.users, self.user_count, self.entropies)
            error = _RELATIVE_ERROR * (1 + self.user_count * math.log(self.user_count))
        if self.factors is not None:
            estimates = _products(sums.columns, read_only(estimates), self.factors)
        return Rows(*_reaching(*sums, read_only(estimates), keep, error))


@kernel
def _products(columns: Array, sums: Array, factors: Array) -> Array:
    """Each sum times the factor of its column."""
    products = np.empty(len(sums))
    for entry in range(len(sums)):
        products[entry] = sums[entry] * factors[columns[entry]]
    return products


@inlined
def _entropy(count: np.uint64) -> float:
    """x ln x, which is 0 for a count of 0."""
    return float(count * math.log(max(float(count), 1.0)))


@kernel
def _likelihoods(
    offsets: Array, columns: Array, shared: Array, own: Array, users: Array, total: int, entropies: Array
) -> Array:
    """An estimate of each pair's log-likelihood similarity, from its count of ``shared`` users.

    The G-test is taken as a sum of x ln x terms. That loses digits as they cancel, but they come from tables.
    """
    estimates = np.empty(len(shared))
    others = np.empty(len(shared), np.uint32)
    n = np.uint64(total)
    of_count, of_rest = entropies[0], entropies[1]
    for entry in range(len(others)):
        others[entry] = users[columns[entry]]
    for row in range(len(own)):
        a = own[row]
        constant = of_rest[0] - _entropy(a) - _entropy(n - a)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            b, c = np.uint64(others[entry]), np.uint64(np.int64(shared[entry]))
            if a + b - c < np.uint64(len(of_count)):
                cells = of_count[c] + of_count[a - c] + of_count[b - c] + of_rest[a + b - c]
                estimates[entry] = cells - of_count[b] - of_rest[b] + constant
            else:
                cells = _entropy(c) + _entropy(a - c) + _entropy(b - c) + _entropy(n + c - a - b)
                estimates[entry] = cells - _entropy(b) - _entropy(n - b) + constant
    for entry in range(len(estimates)):
        estimates[entry] /= 0.5 + estimates[entry]
    return estimates


@kernel
def _reaching(
    offsets: Array, columns: Array, sums: Array, estimates: Array, keep: int, error: float
) -> tuple[Array, Array, Array]:
    """The entries whose estimates come within rounding of their row's best ``keep``, as offsets, columns and sums."""
    ends = np.zeros(len(offsets), np.int64)
    size = np.uint64(0)
    lanes = np.empty(LANES_PER_KEPT * keep)
    kept_columns = np.empty(len(columns), np.uint32)
    kept = np.empty(len(columns))
    passing = np.empty(len(columns), np.uint64)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        last = floor_of(estimates[start:stop], keep, lanes) if stop - start > keep else -np.inf
        floor = last * (1 - math.copysign(_RELATIVE_ERROR, last)) - error
        for place in range(list_reaching(estimates, np.uint64(start), np.uint64(stop), floor, passing)):
            kept_columns[size], kept[size] = columns[passing[place]], sums[passing[place]]
            size += np.uint64(1)
        ends[row + 1] = size
    return ends, kept_columns[:size], kept[:size]
