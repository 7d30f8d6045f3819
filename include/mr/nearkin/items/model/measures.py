"""How two items compare. To add a measure, add it to ``MEASURES``: the options, the form and ``auto`` follow.

A measure sums a term over the users that two items share, and turns that sum into a similarity with one number
about each item. Its functions take whole arrays. This module is read for ``--help``, so it imports nothing heavy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from nearkin.arrays import Array

# Centred ratings that cancel leave rounding errors far below this, which must not make two items neighbours.
_LEAST_CORRELATION = 1e-12
MOST_STEPS = 10
"""How many steps later an item may come and still count as following another."""


@dataclass(frozen=True)
class Measure:
    """One way to compare two items."""

    value: Callable[[Array, Array, Array, int], Array]
    """Gives pairs' similarities, from their sums, the numbers about their two items, and the count of all users."""
    about_item: Callable[[Any, Any], Array] = lambda items, model: items.users
    """Gives the number about each item, from the ``ItemStatistics`` and the ``Model``."""
    terms: Literal["ones", "ratings", "centred", "steps"] = "ones"
    """What is multiplied for each shared user: 1, the two ratings, or those less their items' means.

    With ``steps``, the term is 1 / n if the user had the other item n steps later, up to ``MOST_STEPS``.
    """
    user_weight: Callable[[Array, Any], Array] | None = None
    """Gives a factor on each user's terms, from the users' counts of items and the ``Model``."""
    decays_by_term: bool = True
    """Whether a half-life can shrink each term. If not, it scales the similarity by the other item's freshness."""
    sums_to_one: bool = False
    """Whether the similarities of each item's kept neighbours are scaled to add up to 1."""
    estimate: Literal["proportional", "entropy"] | None = None
    """The quick estimate by which ``Shortlist`` drops pairs that can't be kept, if there is one.

    It is ``proportional`` if the value is the sum times a positive factor for each of the two items, and ``entropy``
    for the log-likelihood ratio.
    """


def log_likelihood_ratio(both: Array, own: Array, other: Array, users: int) -> Array:
    """The G-test statistic of pairs of items, from the counts of users who have both, the one and the other.

    Each cell is divided by its expectation, so independent items give exactly 0.
    """
    import numpy as np

    def cell(count: Array, row: Array, column: Array) -> Array:
        terms: Array = count * np.log(np.maximum(count, 1) * users / np.maximum(row * column, 1))
        return terms

    not_own, not_other = users - own, users - other
    agreeing = cell(both, own, other) + cell(not_own - other + both, not_own, not_other)
    differing = cell(own - both, own, not_other) + cell(other - both, not_own, other)
    ratio: Array = (2 * (agreeing + differing)).clip(0)
    return ratio


def _pearson(dot: Array, own: Array, other: Array, users: int) -> Array:
    """Correlations, from the dot products and the norms of centred ratings. Those within rounding of 0 are 0."""
    correlation = dot / (own * other)
    beyond_rounding: Array = correlation * (abs(correlation) >= _LEAST_CORRELATION)
    return beyond_rounding


MEASURES = {
    "cooccurrence": Measure(lambda c, a, b, n: c, estimate="proportional"),
    "loglikelihood": Measure(
        lambda c, a, b, n: 1 - 1 / (1 + log_likelihood_ratio(c, a, b, n)), decays_by_term=False, estimate="entropy"
    ),
    "tanimoto": Measure(lambda c, a, b, n: c / (a + b - c), decays_by_term=False),
    "cityblock": Measure(lambda c, a, b, n: 1 / (1 + a + b - 2 * c), decays_by_term=False),
    "cosine": Measure(
        lambda dot, a, b, n: dot / (a * b),
        lambda items, model: items.squares**0.5,
        terms="ratings",
        estimate="proportional",
    ),
    "pearson": Measure(_pearson, lambda items, model: items.centred_squares**0.5, terms="centred"),
    "euclidean": Measure(
        lambda dot, a, b, n: 1 / (1 + (a + b - 2 * dot).clip(0) ** 0.5),
        lambda items, model: items.squares,
        terms="ratings",
        decays_by_term=False,
    ),
    # The own item's n^-alpha is common to its whole column, and cancels when the column is scaled.
    "rp3beta": Measure(
        lambda walks, a, b, n: walks * b,
        lambda items, model: items.users**-model.beta,
        user_weight=lambda items, model: items**-model.alpha,
        sums_to_one=True,
        estimate="proportional",
    ),
    "sequence": Measure(
        lambda after, a, b, n: after / (a * b**0.5) ** 0.5, terms="steps", decays_by_term=False, estimate="proportional"
    ),
}
