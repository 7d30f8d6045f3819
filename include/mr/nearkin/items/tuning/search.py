"""Looks for the best model, one setting at a time. Every ladder is a plain series, the same for all data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from nearkin.items.model.definition import RP3BETA, Model
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.preferences import DAY, weighted
from nearkin.items.tuning.race import Race
from nearkin.items.tuning.validation import Validation

_LADDERS: dict[str, Sequence[float]] = {
    "alpha": [step / 4 for step in range(7)],
    "beta": [step / 8 for step in range(9)],
    "blend": [0.0, *(2.0**power for power in range(-3, 4))],
    "popularity": [0.0, *(2.0**power for power in range(-3, 6))],
    "recency": [0.25, 0.5, 0.7, 0.85, 0.95, 1.0],
    "repeat_weight": [4.0**power for power in range(-3, 4)],
}
_NEIGHBOURS = [25 * 2**power for power in range(6)]
USUAL_NEIGHBOURS = 100
"""Where a search starts."""
_MOST_PAIRS = 10_000_000
"""Of neighbours, over the whole catalogue: beyond this ``auto`` asks for no more than the default."""
_MOST_TERMS = 2_000_000_000
"""The same, of ratings times neighbours, which is what scoring every user costs."""
LARGE_ROWS = 2_500_000
"""An input with more is far larger than its sample."""
_ROUNDS = 3
_MANY_VISITS = 50_000_000
"""Of the sum of the squares of users' counts of items."""
MOST_MODELS = 150
"""With the limits of the sample, this bounds the work. The last third is kept for EASE."""
# EASE can learn little of an item with fewer users, and its cost is the cube of its items.
_LEAST_USERS_FOR_EASE = 5
# With this many, a search still fits a Hadoop container of the default size.
_MOST_EASE_ITEMS = 7000
_ITEMS_FOR_RIDGE = 2500
# A change must gain this many standard errors of the users' differences, so that noise moves little.
_LEAST_GAIN = 0.5


def neighbour_counts(given: Mapping[str, Any], item_count: int, rows: int) -> list[int]:
    """The numbers of neighbours that are worth trying on input of this size, ascending."""
    asked = Model.of(given)
    if "neighbours" in given:
        return [asked.kept_of(item_count)]
    most = max(asked.kept_of(_MOST_PAIRS), min(_MOST_PAIRS // item_count, _MOST_TERMS // rows))
    return [count for count in _NEIGHBOURS if count <= most]


def ease_size(validation: Validation, given: Mapping[str, Any], *, is_large: bool) -> int:
    """How many items EASE is to cover.

    A sample's matrix has no higher rank than it has users, so on large input it judges no more items than that.
    """
    users = int(np.count_nonzero(np.diff(validation.vectors["offsets"])))
    limit = given.get("ease_items", min(users, _MOST_EASE_ITEMS) if is_large else _MOST_EASE_ITEMS)
    return min(int(limit), int((np.bincount(validation.vectors["items"]) >= _LEAST_USERS_FOR_EASE).sum()))


class Tuner:
    """Searches for a model. Settings that the user gave stay as they are."""

    def __init__(
        self, validation: Validation, given: Mapping[str, Any], counts: list[int], ease_items: int, race: Race
    ) -> None:
        """``counts`` are the numbers of neighbours to try. With ``ease_items`` below 2, EASE isn't tried."""
        self._validation = validation
        self._asked = asked = Model.of(given)
        self._fixed = given.keys() - {"similarity", "ease_items"}
        self._counts = counts
        self._ease_items = ease_items
        self._race = race
        ratings = validation.vectors["ratings"]
        self._weights = ["binary", "log", "rating"] if (ratings != 1).any() else [asked.weight]
        self._is_timed = validation.now is not None
        self._start = self._with(
            asked,
            similarity=RP3BETA,
            weight=self._weights[0],
            recency=1.0 if self._is_timed else None,
            neighbours=min(counts[-1], USUAL_NEIGHBOURS),
        )

    def thorough(self) -> Model:
        """The best of every measure, each with all its settings tuned: for lists that no ranker will improve."""
        self._race.allow(MOST_MODELS * 2 // 3)
        measures = [name for name, measure in MEASURES.items() if self._is_timed or measure.terms != "steps"]
        walks = self._until_stable(self._start, self._tune_measure)
        other = self._scan(walks, "similarity", measures)
        # Settings that suit one measure can hide another, so the default gets a fresh start too.
        plain = self._scan(self._start.but(similarity="cooccurrence"), "similarity", measures)
        finalists = [walks, *(self._until_stable(model, self._tune_measure) for model in dict.fromkeys([other, plain]))]
        self._race.allow(MOST_MODELS // 3)
        if self._ease_items > 1:
            finalists.append(self._until_stable(self._ease_like(walks), self._tune_ease))
        return self._tidied(max(finalists, key=lambda model: self._race.mean(self._tidied(model))))

    def quick(self) -> Model:
        """A sound model from one pass over a few values of each setting: for a ranker, which makes up the rest."""
        self._race.allow(MOST_MODELS)
        model = self._start
        if model.holds_own:
            model = self._climb(model, "repeat_weight")
        if self._is_timed:
            model = self._scan(model, "recency", [0.5, 0.85])
        model = self._scan(model, "popularity", [0.25, 2.0])
        # Each of these values needs all neighbours anew, and with times the ranker's signals say the same.
        is_costly = self._is_timed and (np.diff(self._validation.vectors["offsets"]) ** 2).sum() > _MANY_VISITS
        model = model if is_costly else self._scan(model, "weight", self._weights)
        if self._is_timed and not is_costly:
            model = self._scan(model, "half_life", self._half_lives()[-3::-3])
        # Not 0, which would make bestsellers of every item's similar items.
        model = self._climb(model, "beta", [0.25, 0.5, 0.75])
        # With repeats, a model of walks spares the ranker a signal, and its own of sequences makes up for that.
        if self._is_timed and not model.keep_owned:
            model = self._scan(model, "similarity", ["sequence"])
        if self._ease_items > 1:
            model = self._climb(model, "alpha", _LADDERS["alpha"][::2])
            solved = self._ease_like(model)
            model = solved if self._beats(solved, model) else model
        return self._tidied(model)

    def _tune_measure(self, model: Model) -> Model:
        model = self._tune_scores(model)
        if model.similarity == RP3BETA:
            model = self._climb(self._climb(model, "beta"), "alpha")
        return self._climb(self._scan(model, "weight", self._weights), "neighbours", self._counts)

    def _tune_scores(self, model: Model) -> Model:
        """Tunes how ages, repeats and popularity count."""
        if self._is_timed:
            halves = self._half_lives()
            if model.half_life is None:
                model = self._scan(model, "half_life", halves[::-2])
            model = self._climb(self._climb(model, "half_life", [*halves, None]), "recency")
        if model.holds_own:
            model = self._climb(model, "repeat_weight")
        if not model.popularity:
            model = self._scan(model, "popularity", _LADDERS["popularity"][2::3])
        return self._climb(model, "popularity")

    def _half_lives(self) -> list[float]:
        """Powers of two, in days, up to the age of the oldest row."""
        days = (cast(int, self._validation.now) - int(self._validation.vectors["times"].min())) / DAY
        return [2.0**power for power in range(-2, 13) if 2.0**power <= days]

    def _ease_like(self, walks: Model) -> Model:
        """EASE with the settings of a tuned ``rp3beta``, and its own ridge and blend.

        A solution costs the cube of its items, so the ridge is found on the most popular few.
        """
        # The ridge is in the units of a squared rating.
        unit = float(np.mean(weighted(self._validation.vectors["ratings"], walks.weight) ** 2.0)) or 1.0
        ridges = [float(f"{unit * 3.0**power:.2g}") for power in range(1, 10)]
        model = self._with(walks, similarity="ease", ridge=ridges[4], neighbours=self._counts[-1], popularity=0.0)
        model = self._climb(model.but(ease_items=min(self._ease_items, _ITEMS_FOR_RIDGE)), "ridge", ridges)
        return self._climb(model.but(ease_items=self._ease_items), "blend")

    def _tune_ease(self, model: Model) -> Model:
        model = self._climb(self._tune_scores(model), "blend")
        if model.blend:
            model = self._climb(self._climb(model, "beta"), "alpha")
        return self._climb(model, "neighbours", self._counts)

    def _until_stable(self, model: Model, step: Callable[[Model], Model]) -> Model:
        for _ in range(_ROUNDS):
            model, before = step(model), model
            if model == before:
                break
        return model

    def _scan(self, model: Model, name: str, values: Iterable[Any]) -> Model:
        """The model with the best of these values, if that gains enough."""
        best = model
        for value in values:
            if self._beats(other := self._with(model, **{name: value}), best, least_gain=0):
                best = other
        return best if self._beats(best, model) else model

    def _climb(self, model: Model, name: str, ladder: Sequence[Any] | None = None) -> Model:
        """Step down the ladder while that gains, or else up."""
        ladder = ladder or _LADDERS[name]
        if name in self._fixed:
            return model
        at = ladder.index(getattr(model, name))
        for steps in (reversed(ladder[:at]), ladder[at + 1 :]):
            reached = model
            for value in steps:
                if not self._beats(other := self._with(model, **{name: value}), reached):
                    break
                reached = other
            if reached != model:
                return reached
        return model

    def _with(self, model: Model, **changes: Any) -> Model:
        return model.but(**{name: value for name, value in changes.items() if name not in self._fixed})

    def _beats(self, model: Model, other: Model, least_gain: float = _LEAST_GAIN) -> bool:
        return self._race.beats(self._tidied(model), self._tidied(other), least_gain)

    def _tidied(self, model: Model) -> Model:
        """The model without changes to settings that have no effect on it."""
        asked = self._asked
        if model.step_factor == model.but(recency=None).step_factor:
            model = model.but(recency=asked.recency)
        return model if RP3BETA in model.measures else model.but(alpha=asked.alpha, beta=asked.beta)
