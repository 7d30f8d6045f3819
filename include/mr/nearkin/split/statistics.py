"""Differences between arms, with intervals that may be read every day. Stage and simulation share these functions."""

from dataclasses import dataclass
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array

RISK = 0.05
"""The chance that a test of equal arms ever claims a winner."""
LONGEST_DAYS = 365
"""A wait beyond this many more days is not estimated."""
_RECENT_DAYS = 28
_BUYERS_PER_CAPPED = 100
# With this prior weight, in days, intervals are narrowest relative to a single look's at four weeks.
_PRIOR_DAYS = 3.5


class Past:
    """What each user did before the test. No arm can have changed that, so it may explain their outcomes away."""

    def __init__(self, users: int) -> None:
        self._spent, self._recent, self._rows, self._recent_rows = np.zeros((4, users))

    def add(self, users: Array, ages: Array, values: Array) -> None:
        """Count rows, given their users' numbers, how many days before the test they were, and their values."""
        weights = 0.5 ** (ages / _RECENT_DAYS)
        np.add.at(self._spent, users, values)
        np.add.at(self._recent, users, weights * values)
        np.add.at(self._rows, users, 1.0)
        np.add.at(self._recent_rows, users, weights)

    def predictor(self) -> "Predictor":
        known = np.flatnonzero(self._rows)
        spending = [capped(one[known]) for one in (self._spent, self._recent)]
        rows = [np.log1p(one[known]) for one in (self._rows, self._recent_rows)]
        basis: list[Array] = []
        for feature in (np.ones(len(known)), *spending, *rows):
            rest = _unexplained(feature, basis)
            if (size := np.square(rest).sum()) > 1e-12 * np.square(feature).sum():
                basis.append(rest / sqrt(size))
        return Predictor(known, basis)


@dataclass(frozen=True)
class Predictor:
    """Least squares from the past to an outcome, fitted to all arms at once, and so blind to who is in which."""

    known: Array
    """The numbers of the users with a past."""
    basis: list[Array]
    """Orthonormal, with an entry for each of those."""

    def surprises(self, outcomes: Array) -> Array:
        """Each user's outcome less its prediction.

        Nothing is predicted for a newcomer. Those who never buy are never seen, so only then do the seen ones add up
        to the same as all would, and an arm that wins more newcomers is credited with them.
        """
        surprises = outcomes.astype(np.float64)
        surprises[self.known] = _unexplained(surprises[self.known], self.basis)
        return surprises


def _unexplained(values: Array, basis: list[Array]) -> Array:
    for direction in basis:
        values = values - (values * direction).sum() * direction
    return values


def capped(values: Array) -> Array:
    """The values, with the highest hundredth of the positive ones lowered to the next, and returns limited alike."""
    positive = values[values > 0]
    if not (above := len(positive) // _BUYERS_PER_CAPPED):
        return values
    cap = np.partition(positive, -above - 1)[-above - 1]
    clipped: Array = values.clip(-cap, cap)
    return clipped


class Sums(NamedTuple):
    """Over one arm's users. The simulation gives arrays, with an entry for each test and day."""

    share: float
    """The chance that a user is in the arm."""
    surprises: Array
    squares: Array


def difference(arm: Sums, first: Sums, users: int | Array) -> tuple[Array, Array]:
    """By how much ``arm`` beats ``first`` per user of the whole test, and the standard error of that."""
    own = arm.squares / arm.share**2 + first.squares / first.share**2
    # A small arm may by chance have none of the huge customers, and then its own variance is far too low.
    pooled = (arm.squares + first.squares) / (arm.share * first.share)
    return (arm.surprises / arm.share - first.surprises / first.share) / users, np.sqrt(np.maximum(own, pooled)) / users


def reach(days: int, comparisons: int) -> float:
    """How many standard errors an interval reaches each way: Robbins's normal-mixture boundary, with days as time."""
    return sqrt((1 + _PRIOR_DAYS / days) * (2 * log(comparisons / RISK) + log(1 + days / _PRIOR_DAYS)))


def more_days(found: float, half_width: float, days: int, comparisons: int) -> int | None:
    """How much longer until an interval leaves out 0, if the lift holds and its error shrinks as the root of time."""
    error = half_width / reach(days, comparisons)
    later = range(days + 1, days + LONGEST_DAYS + 1)
    return next((one - days for one in later if reach(one, comparisons) * error * sqrt(days / one) < abs(found)), None)


def are_sizes_off(sizes: list[int], shares: list[float]) -> bool:
    """Whether chance would give an arm a size so far from its share less than about once in 10,000 looks."""
    users = sum(sizes)
    return any(
        abs(size - share * users) > 4 * sqrt(users * share * (1 - share)) + 1
        for size, share in zip(sizes, shares, strict=True)
    )
