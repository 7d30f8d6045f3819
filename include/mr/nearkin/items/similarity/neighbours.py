"""Finds items' nearest neighbours under any model, from arrays alone. The stage and the tuner both use it."""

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
"""The type of terms that are stored doubled, in a byte each. Most ratings fit it, and less memory is read faster."""


def are_halves(terms: Array) -> bool:
    """Whether the terms can be stored as ``HALVES`` without loss."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array_equal((2 * terms).astype(HALVES), 2 * terms)


def user_terms(name: str, preferences: Preferences, means: Array) -> Array:
    """For each rating, its factor in the terms of the measure ``name`` when its item is the neighbour.

    The array is empty if all are 1. ``means`` has each item's mean rating.
    """
    measure = MEASURES[name]
    ratings = preferences.ratings
    if measure.terms == "steps":
        assert preferences.steps is not None
        return preferences.steps
    decays = preferences.decays if measure.decays_by_term else None
    if measure.terms == "ones":
        return np.empty(0, np.float32) if decays is None else decays
    terms = ratings.values - means[ratings.columns] if measure.terms == "centred" else ratings.values
    return terms if decays is None else terms * decays


def least_similarity(model: Model) -> float:
    """The smallest similarity that the model keeps."""
    return ABOVE_ZERO if model.threshold is None else model.threshold


class Solved(NamedTuple):
    """The similarities that EASE found."""

    covered: Array
    """The numbers of the items that it was solved for, ascending."""
    columns: Rows
    """A row of neighbours for every item, the best first. It is empty for an item that isn't covered."""


@dataclass(frozen=True)
class Neighbours:
    """Computes the neighbours of ranges of items, under one model.

    An item's *column* is its list of neighbours, with their similarities.
    """

    model: Model
    statistics: ItemStatistics
    user_count: int
    accumulator: Accumulator
    heartbeat: Callable[[], None]
    _prepared: dict[str, tuple[Array, Array | None, Shortlist | None]] = field(default_factory=dict)

    def measured(self, name: str, first: int, raters: Rows, users: Rows) -> Rows:
        """The neighbours by the measure ``name`` of the items from ``first`` on: a row each, the best first.

        ``raters`` has a row of users and ratings for each of those items. ``users`` has a row of ``user_terms`` for
        every user, whose columns are the items' ``places``.
        """
        measure = MEASURES[name]
        model = self.model
        width = self.accumulator.width
        least = ABOVE_ZERO if measure.sums_to_one else least_similarity(model)
        keep = model.kept_of(width)
        left = raters.with_values(self._own_terms(name, first, raters, users))
        parts = []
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
        """What a measure needs of all items, in the order of their ``places``, worked out once.

        That is its number about each item, each one's factor for age if there is one, and the shortlist if it has one.
        """
        if name not in self._prepared:
            measure = MEASURES[name]
            order = self.statistics.by_users
            about = measure.about_item(self.statistics, self.model)[order]
            scale = None if measure.decays_by_term or self.model.half_life is None else self.statistics.freshness[order]
            self._prepared[name] = about, scale, Shortlist.of(measure, about, scale, self.user_count)
        return self._prepared[name]

    def _own_terms(self, name: str, first: int, raters: Rows, users: Rows) -> Array:
        """For each entry of ``raters``, the factor that the row's own item brings to the measure's terms."""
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
        """The model's final columns of the items from ``first`` up to ``last``: blended, and cut to size.

        ``measured`` gives their neighbours by a measure's name. Unless ``ranked``, a column may be in any order, which
        is enough for scoring.
        """
        model = self.model
        keep = self.model.kept_of(self.accumulator.width)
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
    """``count`` rows that each hold only their own item, from ``first`` on: the entries that are no neighbours."""
    return Rows.of_ones(np.arange(count + 1), np.arange(first, first + count, dtype=np.uint32))
