"""Users' ratings as a model sees them: weighted, and aged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.contract.block import Block
from nearkin.items.model.definition import Model
from nearkin.items.model.vectors import in_item_order
from nearkin.kernels.compile import kernel_writing
from nearkin.kernels.grouping import order_within
from nearkin.kernels.sparse import Rows

DAY = 86_400 * 10**9
"""In nanoseconds, as all times here are."""


def weighted(ratings: Array, weight: str) -> Array:
    """What each rating counts as under the setting ``weight``: itself, its signed ln(1 + |rating|), or 1."""
    if weight == "binary":
        return np.ones(len(ratings), np.float32)
    if weight == "log":
        logarithms: Array = np.copysign(np.log1p(np.abs(ratings, dtype=np.float64)), ratings)
        return logarithms
    return ratings


def decay(times: Array, now: int, half_life: float) -> Array:
    """The factor for each time's age, which halves every ``half_life`` days.

    A time after ``now``, which a day's folder may hold, counts as now.
    """
    ages = (np.float64(now) - times).clip(0) / DAY
    factors: Array = np.exp2(-ages / half_life)
    return factors


def steps_back(offsets: Array, times: Array) -> Array:
    """For each of users' entries, the number of distinct later times at which its user has entries.

    So rows of one time have no order among them.
    """
    order, steps = order_within(offsets, times), np.empty(len(times), np.float32)
    steps[order] = steps_after(offsets, times[order])
    return steps


@kernel_writing()
def steps_after(offsets: Array, times: Array) -> Array:
    """What ``steps_back`` gives, for entries that are in time order."""
    steps = np.zeros(len(times), np.float32)
    for user in range(len(offsets) - 1):
        for entry in range(offsets[user + 1] - 2, offsets[user] - 1, -1):
            steps[entry] = steps[entry + 1] + (times[entry] != times[entry + 1])
    return steps


def scoring_weights(ratings: Array, steps: Callable[[], Array], model: Model) -> Array:
    """What each rating counts for in its user's scores, given how many steps back it lies."""
    weights = weighted(ratings, model.weight)
    return weights if model.step_factor == 1 else weights * np.float64(model.step_factor) ** steps()


def for_scoring(vectors: Block, model: Model, order: Array | None = None) -> Rows:
    """The ``scoring_weights`` of a partition, in item order, which is then the order of every sum."""
    order = in_item_order(vectors) if order is None else order
    weights = scoring_weights(vectors["ratings"], lambda: steps_back(vectors["offsets"], vectors["times"]), model)
    return Rows(vectors["offsets"], vectors["items"][order], weights[order])


@dataclass(frozen=True)
class Preferences:
    """One partition's weighted ratings, with what a model needs of their times."""

    ratings: Rows
    """A row of items and weighted ratings for each user."""
    decays: Array | None
    """Each rating's ``decay``, if the model has a half-life."""
    steps: Array | None
    """Each rating's ``steps_back``, if the model follows their order."""

    @classmethod
    def of(cls, vectors: Block, model: Model, now: int | None) -> Self:
        ratings = Rows(vectors["offsets"], vectors["items"], read_only(weighted(vectors["ratings"], model.weight)))
        decays = None if model.half_life is None or now is None else decay(vectors["times"], now, model.half_life)
        return cls(ratings, decays, steps_back(vectors["offsets"], vectors["times"]) if model.follows_order else None)
