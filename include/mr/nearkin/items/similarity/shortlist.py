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
from nearkin.kernels.selection import list_reaching
from nearkin.kernels.sparse import Rows, uniform

# Both are many times what rounding can do: as a share of a value, and to values near 0.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-13, 1e-290
_MOST_LOGARITHMS = 1 << 17
_LANES_PER_KEPT = 8


@dataclass(frozen=True)
class Shortlist:
    """Its arrays have an entry for each column of the sums."""

    factors: Array | None
    """None if all are 1."""
    user_count: int
    users: Array | None = None
    """For the log-likelihood ratio, as are the ``entropies``."""
    entropies: Array | None = None

    @classmethod
    def of(cls, measure: Measure, about: Array, scale: Array | None, user_count: int) -> Self | None:
        if measure.estimate == "proportional":
            ones = np.ones(len(about))
            return cls(measure.value(ones if scale is None else scale, ones, about, user_count), user_count)
        if measure.estimate == "entropy":
            counts = np.arange(min(user_count, 2 * about.max(), _MOST_LOGARITHMS) + 1.0)
            cells = np.stack([counts, user_count - counts])
            return cls(scale, user_count, about.astype(np.uint32), cells * np.log(cells.clip(1)))
        return None

    def __call__(self, sums: Rows, own: Array, keep: int) -> Rows:
        """``own`` has the number about each row's item."""
        sums = uniform(sums)
        estimates, error = sums.values, _ABSOLUTE_ERROR
        if self.users is not None and self.entropies is not None:
            estimates = _likelihoods(*sums, own.astype(np.uint64), self.users, self.user_count, self.entropies)
            error = _RELATIVE_ERROR * (1 + self.user_count * math.log(self.user_count))
        if self.factors is not None:
            estimates = _products(sums.columns, read_only(estimates), self.factors)
        return Rows(*_reaching(*sums, read_only(estimates), keep, error))


@kernel
def _products(columns: Array, sums: Array, factors: Array) -> Array:
    products = np.empty(len(sums))
    for entry in range(len(sums)):
        products[entry] = sums[entry] * factors[columns[entry]]
    return products


@inlined
def _entropy(count: np.uint64) -> float:
    return float(count * math.log(max(float(count), 1.0)))


@kernel
def _likelihoods(
    offsets: Array, columns: Array, shared: Array, own: Array, users: Array, total: int, entropies: Array
) -> Array:
    """The G-test as a sum of entropies, which cancel each other but come from tables: of counts, and of the rest."""
    estimates, others, n = np.empty(len(shared)), np.empty(len(shared), np.uint32), np.uint64(total)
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
def _floor(estimates: Array, keep: int, lanes: Array) -> float:
    """A value that at least ``keep`` of them reach, and few more. There are more than ``keep``.

    It is found among the maxima of disjoint lanes, by counting those that reach one of them: all of that vectorises.
    """
    lanes = lanes[: len(estimates)]
    lanes[:] = -np.inf
    for first in range(0, len(estimates), len(lanes)):
        some = estimates[first : first + len(lanes)]
        for lane in range(np.uint64(len(some))):
            # With no sum this becomes a masked store, which is several times slower.
            lanes[lane] = some[lane] if some[lane] > lanes[lane] else lanes[lane] + 0.0
    low, high = -np.inf, np.inf
    # Long steps come first, so that a sorted row doesn't take a count for each of its entries.
    for step in (64, 8, 1):
        for at in range(np.uint64(0), np.uint64(len(lanes)), np.uint64(step)):
            trial, reaching = lanes[at], 0
            if (low < trial) & (trial < high):
                for lane in range(np.uint64(len(lanes))):
                    reaching += lanes[lane] >= trial
                if keep <= reaching <= keep + keep // 16:
                    return float(trial)
                low, high = (trial, high) if reaching >= keep else (low, trial)
    return low


@kernel
def _reaching(
    offsets: Array, columns: Array, sums: Array, estimates: Array, keep: int, error: float
) -> tuple[Array, Array, Array]:
    ends, size, lanes = np.zeros(len(offsets), np.int64), np.uint64(0), np.empty(_LANES_PER_KEPT * keep)
    kept_columns, kept = np.empty(len(columns), np.uint32), np.empty(len(columns))
    passing = np.empty(len(columns), np.uint64)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        last = _floor(estimates[start:stop], keep, lanes) if stop - start > keep else -np.inf
        floor = last * (1 - math.copysign(_RELATIVE_ERROR, last)) - error
        for place in range(list_reaching(estimates, np.uint64(start), np.uint64(stop), floor, passing)):
            kept_columns[size], kept[size] = columns[passing[place]], sums[passing[place]]
            size += np.uint64(1)
        ends[row + 1] = size
    return ends, kept_columns[:size], kept[:size]
