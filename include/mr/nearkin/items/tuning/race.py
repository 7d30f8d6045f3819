"""Compares models user by user, and stops scoring one as soon as it is clearly behind."""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.definition import Model

_HEATS = (1 / 8, 1 / 3)
"""The shares of the users after which a model may be dropped."""
_LEAST_USERS_IN_HEAT = 250
_CLEARLY_BEHIND = 1.0
"""In standard errors of the users' differences."""


class Race:
    """``ndcg(model, start, stop)`` scores a range of the ``users``, who must be in random order."""

    def __init__(self, ndcg: Callable[[Model, int, int], Array], users: int, on_entry: Callable[[int], None]) -> None:
        """``on_entry`` is given the number of models so far, whenever one more is tried."""
        self.means: dict[Model, float] = {}
        """Each model's mean nDCG. That of a dropped one is an estimate: its rival's, less what it was behind."""
        self._ndcg = ndcg
        self._users = users
        self._on_entry = on_entry
        self._heats = [int(users * share) for share in _HEATS if users * share >= _LEAST_USERS_IN_HEAT]
        self._scores: dict[Model, Array] = {}
        self._most_models = 0

    def allow(self, more: int) -> None:
        """Let this many more models in. Any after those lose without being scored."""
        self._most_models = len(self._scores) + more

    def mean(self, model: Model) -> float:
        """The model's mean nDCG over all the users."""
        return float(self._scored(model, self._users).mean())

    def beats(self, model: Model, rival: Model, least_gain: float) -> bool:
        """Whether the model is ahead of its rival on all the users, by more than ``least_gain`` standard errors."""
        theirs = self._scored(rival, self._users)
        for users in self._heats:
            gains = self._scored(model, users) - theirs[:users]
            if gains.mean() < -_CLEARLY_BEHIND * _standard_error(gains):
                if model in self._scores:
                    self.means.setdefault(model, float(theirs.mean() + gains.mean()))
                return False
        gains = self._scored(model, self._users) - theirs
        return bool(gains.mean() > least_gain * _standard_error(gains))

    def _scored(self, model: Model, users: int) -> Array:
        """The nDCG of each of the first ``users``. No user is scored twice."""
        if model not in self._scores:
            if len(self._scores) >= self._most_models:
                return np.full(users, -1.0)
            self._scores[model] = np.empty(0)
            self._on_entry(len(self._scores))
        if (done := len(self._scores[model])) < users:
            self._scores[model] = np.append(self._scores[model], self._ndcg(model, done, users))
            if users == self._users:
                self.means[model] = float(self._scores[model].mean())
        return self._scores[model][:users]


def _standard_error(gains: Array) -> float:
    return float(gains.std() / len(gains) ** 0.5)
