"""Items' nearest neighbours under any model, from arrays alone: the stage and ``auto`` share this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.items.model.definition import RP3BETA, Model
from nearkin.items.model.item_statistics import ItemStatistics
from nearkin.items.model.measures import MEASURES, MOST_STEPS
from nearkin.items.model.preferences import Preferences
from nearkin.items.similarity.columns import Columns
from nearkin.items.similarity.followers import followers
from nearkin.items.similarity.pair_values import pair_values
from nearkin.items.similarity.shortlist import Shortlist
from nearkin.kernels.sparse import ABOVE_ZERO, Accumulator, Rows, chunks, visits

HALVES = np.dtype(np.uint8)
"""Terms of this type count halves. Most ratings fit it, and the product waits for memory."""


def are_halves(terms: Array) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array_equal((2 * terms).astype(HALVES), 2 * terms)


def user_terms(name: str, preferences: Preferences, means: Array) -> Array:
    """For each rating: its factor in the measure's terms when its item is the other one. Empty if all are 1."""
    measure, ratings = MEASURES[name], preferences.ratings
    if measure.terms == "steps":
        assert preferences.steps is not None
        return preferences.steps
    decays = preferences.decays if measure.decays_by_term else None
    if measure.terms == "ones":
        return np.empty(0, np.float32) if decays is None else decays
    terms = ratings.values - means[ratings.columns] if measure.terms == "centred" else ratings.values
    return terms if decays is None else terms * decays


def least_similarity(model: Model) -> float:
    return ABOVE_ZERO if model.threshold is None else model.threshold


class Solved(NamedTuple):
    """What EASE found."""

    covered: Array
    columns: Rows
    """Ranked, for all items. Those that aren't covered are empty."""


@dataclass(frozen=True)
class Neighbours:
    model: Model
    statistics: ItemStatistics
    user_count: int
    accumulator: Accumulator
    heartbeat: Callable[[], None]
    _prepared: dict[str, tuple[Array, Array | None, Shortlist | None]] = field(default_factory=dict)

    def measured(self, name: str, first: int, raters: Rows, users: Rows) -> Rows:
        """Ranked neighbours of the items from ``first`` on, given their users' ratings and all users' terms.

        The columns of ``users`` are the items' ``places``.
        """
        measure, model, width = MEASURES[name], self.model, self.accumulator.width
        least, keep = ABOVE_ZERO if measure.sums_to_one else least_similarity(model), model.kept_of(width)
        left, parts = raters.with_values(self._own_terms(name, first, raters, users)), []
        places, costs = (one[first : first + raters.height] for one in (self.statistics.places, self.statistics.visits))
        # A measure that is undefined for a pair gives NaN, which is never kept.
        with np.errstate(all="ignore"):
            about, scale, shortlist = self._by_place(name)
            for start, stop in chunks(costs, width):
                self.heartbeat()
                if measure.terms == "steps":
                    sums = followers(places[start:stop], left.part(start, stop), users, MOST_STEPS, width)
                else:
                    sums = self.accumulator.multiply(left.part(start, stop), users, costs[start:stop])
                own = about[places[start:stop]]
                if shortlist and keep < width:
                    # One more, since an item is among its own pairs.
                    sums = shortlist(sums, own, keep + 1)
                pairs = pair_values(measure, sums, own, about, self.statistics.by_users, self.user_count)
                if scale is not None:
                    pairs = pairs.with_values(pairs.values * scale.take(sums.columns))
                parts.append(self.accumulator.largest(pairs, keep, least, diagonal(first + start, stop - start)))
        kept = Rows.stack(parts)
        return kept.as_shares() if measure.sums_to_one else kept

    def _by_place(self, name: str) -> tuple[Array, Array | None, Shortlist | None]:
        """The measure's number about each item, any factor for its age, and what drops hopeless pairs."""
        if name not in self._prepared:
            measure, order = MEASURES[name], self.statistics.by_users
            about = measure.about_item(self.statistics, self.model)[order]
            scale = None if measure.decays_by_term or self.model.half_life is None else self.statistics.freshness[order]
            self._prepared[name] = about, scale, Shortlist.of(measure, about, scale, self.user_count)
        return self._prepared[name]

    def _own_terms(self, name: str, first: int, raters: Rows, users: Rows) -> Array:
        measure = MEASURES[name]
        terms = np.ones(len(raters.values)) if measure.terms == "ones" else raters.values
        if measure.terms == "centred":
            terms = terms - raters.spread(self.statistics.means[first : first + raters.height])
        if measure.user_weight is not None:
            lengths = visits(Rows(np.arange(len(terms) + 1), raters.columns, terms), users)
            terms = terms * measure.user_weight(np.arange(1.0, lengths.max(initial=0) + 1), self.model)[lengths - 1]
        return terms / 2 if users.values.dtype == HALVES else terms

    def columns(
        self, first: int, last: int, measured: Callable[[str], Rows], solved: Callable[[], Solved], *, ranked: bool
    ) -> Columns:
        """These items' final columns, given their neighbours by each measure. Scores don't need them ``ranked``."""
        model, keep = self.model, self.model.kept_of(self.accumulator.width)
        shares = np.full(last - first, float(model.blend))
        if model.similarity == "ease":
            ease = solved()
            main = ease.columns.part(first, last)
            main = main.where(main.ranks <= keep)
            if model.half_life is not None:
                main = main.with_values(main.values * self.statistics.freshness[main.columns])
            shares += ~np.isin(np.arange(first, last), ease.covered)
        else:
            main = measured(model.similarity)
        if shares.any():
            extra = measured(RP3BETA)
            extra = extra.with_values(extra.values * extra.spread(shares)).where(extra.spread(shares) > 0)
            main = self.accumulator.add([main, extra])
        is_final = model.similarity != "ease" and not MEASURES[model.similarity].sums_to_one
        if shares.any() or (not is_final and (ranked or model.threshold is not None)):
            main = self.accumulator.largest(main, keep, least_similarity(model), ranked=ranked)
        return Columns(*main, model.own_similarities(self.statistics.recent[first:last]))


def diagonal(first: int, count: int) -> Rows:
    return Rows.of_ones(np.arange(count + 1), np.arange(first, first + count, dtype=np.uint32))
