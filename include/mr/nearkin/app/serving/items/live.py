"""Scores histories when they are asked about: by the published ranker, or without one by the published neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.app.serving.items.offer import Offer
from nearkin.app.serving.lists import Lists
from nearkin.arrays import Array, offsets_of
from nearkin.ingest.events.kinds import NO_EVENTS, EventKinds
from nearkin.ingest.events.settings import parse_events
from nearkin.items.model.definition import Model
from nearkin.items.model.histories import Histories
from nearkin.items.model.preferences import scoring_weights, steps_back
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.ranker.published import PublishedModel
from nearkin.items.rules.rules import Rules
from nearkin.items.scoring.lists import Scorer
from nearkin.items.signals.matches import by_columns
from nearkin.items.tables import REASONS
from nearkin.kernels.numbering import ABSENT, positions
from nearkin.kernels.sparse import Accumulator, Rows, beside, chunks
from nearkin.ranking.ranked import Causes
from nearkin.results.manifest import Manifest

Reason = tuple[str, int] | None
"""A phrase, and the item for its ``{}`` or ``ABSENT``."""

# Below any real score. Multiples of it put given items that have no score in order of popularity.
_UNSCORED = 1e-290


class Listed(NamedTuple):
    lists: Rows
    reasons: list[Reason]
    """For each entry, if they were asked for."""

    @classmethod
    def stack(cls, parts: Sequence["Listed"]) -> "Listed":
        if len(parts) == 1:
            return parts[0]
        return cls(Rows.stack([part.lists for part in parts]), [one for part in parts for one in part.reasons])


class ByRanker:
    """It belongs to one thread at a time."""

    def __init__(self, model: PublishedModel, signals: Sequence[str], usual_top: int) -> None:
        self._model, self._fitted, self._usual_top = model, model.open(signals), usual_top
        self._is_general = np.array([not at for one in self._fitted.signals for at in range(len(one.phrases))])

    def lists(self, histories: Histories, rules: Rules, top: int, among: Rows | None, *, explain: bool) -> Listed:
        histories, parts = self._model.as_fitted(histories), []
        for rows in self._fitted.chunks(histories.lengths, top) if histories.height > 1 else [np.arange(1)]:
            is_all = len(rows) == histories.height
            given = among if is_all or among is None else among.take(rows)
            ranked = self._fitted.rank(
                histories if is_all else histories.take(rows), rules, top, self._usual_top, given
            )
            parts.append(Listed(ranked.lists, self._reasons(ranked.causes(), ranked.lists) if explain else []))
        return Listed.stack(parts)

    def _reasons(self, causes: Causes, lists: Rows) -> list[Reason]:
        """Of the signal that raised each score most. One that says more than its general phrase comes first."""
        reasons: list[Reason] = [None] * len(lists.columns)
        phrases = self._fitted.phrases
        for at in np.lexsort((causes.amounts, ~self._is_general[causes.phrases])).tolist():
            if causes.amounts[at] > 0:
                reasons[causes.entries[at]] = phrases[causes.phrases[at]], int(causes.named[at])
        return reasons


class ByNeighbours:
    """Scores as ``partial_multiply`` does. It belongs to one thread at a time."""

    def __init__(self, manifest: Manifest, items: ItemIndex, columns: Rows, offer: Offer) -> None:
        self._items, self._traits = items, traits_of(manifest, items.scored_count)
        self.accumulator = Accumulator(items.scored_count)
        self._scorer = Scorer(_model_of(manifest), columns, offer.popular, self.accumulator)
        self._adds_up = self._scorer.model.scoring == "sum" and REASONS not in manifest.tables

    def lists(
        self,
        histories: Histories,
        rules: Rules,
        top: int,
        among: Rows | None,
        published: Rows | None = None,
        *,
        explain: bool,
    ) -> Listed:
        """``published`` are users' own lists, to whose scores the histories add. They come with ``among``."""
        queries, scorer, parts = Queries(histories, self._traits), self._scorer, []
        ratings, accumulator = queries.ratings, scorer.accumulator
        weights = ratings.with_values(
            scoring_weights(ratings.values, lambda: steps_back(ratings.offsets, queries.rating_times), scorer.model)
        )
        banned = beside([queries.banned, queries.excluded])
        for first, last in chunks(scorer.costs(weights), accumulator.width):
            scores = scorer.scores(some := weights.part(first, last))
            if not some.lengths.all():
                # A model that adds popularity scores even an empty history, which would hide that nothing is known.
                scores = scores.where(scores.spread(some.lengths > 0))
            if among is not None:
                own = None if published is None else published.part(first, last)
                scores = self._of_given(among.part(first, last), scores, own, rules.boosts)
            had = None if rules.most_repurchases is None else queries.had.part(first, last)
            cutting = rules if among is None else replace(rules, boosts=None)
            parts.append(cutting.best(scores, top, accumulator, banned.part(first, last), had))
        lists = parts[0] if len(parts) == 1 else Rows.stack(parts)
        if among is not None:
            lists = lists.with_values(np.where(lists.values > _UNSCORED, lists.values, 0.0))
        if not explain:
            return Listed(lists, [])
        causes = by_columns(weights, scorer.columns, lists).items.tolist()
        pairs = zip(causes, lists.columns.tolist(), strict=True)
        return Listed(lists, [None if cause in (ABSENT, item) else ("goes with {}", cause) for cause, item in pairs])

    def _of_given(self, given: Rows, scores: Rows, published: Rows | None, boosts: Array | None) -> Rows:
        """Boosted, and above 0 for each."""
        look_up, factors = self._scorer.accumulator.look_up, 1.0 if boosts is None else boosts[given.columns]
        values = look_up(scores, given) * factors
        if published is not None:
            values = look_up(published, given) + values * self._adds_up
        popularity = (self._items.shares[given.columns] * factors + 1e-12) * (_UNSCORED * 1e-12)
        return given.with_values(np.where(values > _UNSCORED, values, popularity))


def columns_of(neighbours: Lists, items: ItemIndex) -> Rows:
    """A table of neighbours, with a row for each item."""
    lengths = np.zeros(items.scored_count, np.int64)
    if len(neighbours.owners):
        lengths[positions(neighbours.owners, items.ids)] = np.diff(neighbours.offsets)
    return Rows(offsets_of(lengths), neighbours.columns["neighbour"], neighbours.columns["similarity"])


def traits_of(manifest: Manifest, item_count: int) -> Traits:
    """Of a result that has no published model to say them."""
    settings, events = manifest.settings, NO_EVENTS
    if reported := manifest.stages["read_ratings"].reported.get("events"):
        events = EventKinds.of(reported)
    elif "goal" not in settings and (weights := parse_events(settings.get("events"))):
        # Before there were goals, every event made its item one that the user had.
        events = EventKinds.settle(sorted(weights), weights, sorted(weights))
    # With no moment of its own, an event that names no time must still come after those that do.
    return Traits(item_count, 0, "days", _model_of(manifest).keep_owned, settings["repeats"] == "sum", events, ())


def _model_of(manifest: Manifest) -> Model:
    return Model.of(manifest.stages["tune"].reported.get("model", manifest.settings))
