"""Which of a user's items gave a recommendation its score.

The stage's own scorer runs again, on the published similarities. Its parts must add up to the published score.
A ranker's reasons were published with its lists.
"""

from collections.abc import Callable
from functools import partial
from math import isclose
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from nearkin.arrays import offsets_of, to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.ids import quote_id
from nearkin.formats.matching import matches, text_array
from nearkin.items.history import History, cannot_explain, history_of
from nearkin.items.model.definition import Model
from nearkin.items.model.preferences import for_scoring
from nearkin.items.rules.published import published_products
from nearkin.items.rules.rules import BOOST, OFFERED
from nearkin.items.scoring.lists import BOOSTED, Scorer
from nearkin.items.tables import ITEMS, NEIGHBOURS, POPULAR_ITEMS, REASONS, SIMILAR_ITEMS
from nearkin.items.view import list_of
from nearkin.kernels.numbering import number, positions
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Popular, by_popularity
from nearkin.results.result import Result
from nearkin.storage import Locate, locate


class Contribution(TypedDict):
    """One part of a score: from one of the user's items or, with a ranker, from a signal.

    A boost counts as a signal.
    """

    item: Any
    """The user's item. A signal may name none."""
    rating: float | None
    """As the model weighs it."""
    similarity: float | None
    contribution: float
    signal: str | None
    reason: str | None
    """In words, with ``{}`` for the item."""


def in_words(part: Contribution, name: Callable[[Any], str] = quote_id) -> str:
    """Where a part of a score comes from, as a phrase. ``name`` spells an item."""
    if part["reason"] is not None:
        return part["reason"] if part["item"] is None else part["reason"].replace("{}", name(part["item"]))
    return f"from {name(part['item'])} (rating {part['rating']:.6g}, similarity {part['similarity']:.6g})"


class Explanation(TypedDict):
    """One entry of a user's list, with the parts of its score."""

    item: Any
    rank: int
    score: float
    """The sum of the contributions and ``popularity``."""
    fallback: bool
    popularity: float
    contributions: list[Contribution]
    """The largest first."""


def explain(result: Result, user: str, item: str | None = None, locate: Locate = locate) -> list[Explanation]:
    """Explain the user's whole list, or one item of it. ``locate`` finds the input, should the work be gone."""
    manifest = result.manifest
    if "similar_items" not in manifest.tables:
        raise InputError(f"{result.output} holds {manifest.kind}. Only item recommendations can be explained.")
    rows = list_of(result, user)
    if not len(rows):
        raise InputError(f"The user {quote_id(user)} has no recommendations in {result.output}.")
    listed = rows["item"].combine_chunks()
    chosen = np.arange(len(rows)) if item is None else np.flatnonzero(matches(listed, text_array([item])))
    if not len(chosen):
        raise InputError(f"The item {quote_id(item)} is not in the list of the user {quote_id(user)}.")
    rows = rows.take(chosen)
    needs_history = REASONS not in manifest.tables and any(rows["score"].to_pylist())
    return explain_rows(result, rows, history_of(result, rows["user"][0], locate) if needs_history else None)


def explain_rows(result: Result, rows: pa.Table, history: History | None) -> list[Explanation]:
    """Explain some rows of one user's list. Only a model's scores need the user's history."""
    found, listed, explanations = rows.to_pylist(), rows["item"].combine_chunks(), []
    scored: _Scored | _Ranked | None = None
    if REASONS in result.manifest.tables and any(row["score"] for row in found):
        scored = _Ranked(result, rows["user"][:1].combine_chunks())
    elif history and any(row["score"] for row in found):
        scored = _Scored(result, history, listed)
    factors = _factors(result, listed)
    for row in found:
        fallback, factor = row.get("fallback", False), factors.get(row["item"], 1.0)
        unboosted = row["score"] / factor
        contributions, popularity = scored.parts(row["item"], unboosted) if scored and not fallback else ([], 0.0)
        if factor != 1 and not fallback:
            added, reason = row["score"] - unboosted, f"from a boost of {factor:g}"
            contributions.append(_unweighed(item=None, contribution=added, signal=BOOST, reason=reason))
        explanations.append(
            Explanation(
                item=row["item"],
                rank=row["rank"],
                score=row["score"],
                fallback=fallback,
                popularity=popularity,
                contributions=sorted(contributions, key=lambda part: -part["contribution"]),
            )
        )
    return explanations


_unweighed = partial(Contribution, rating=None, similarity=None)


def _factors(result: Result, items: pa.Array) -> dict[Any, float]:
    """The factor by which ``--boost`` multiplied the score of each of these items."""
    if not result.manifest.settings.get("boost"):
        return {}
    batches = result.rows_with(ITEMS, "item", items, ["item", BOOST])
    return {row["item"]: row[BOOST] for batch in batches for row in batch.to_pylist()}


def _most_popular(result: Result) -> pa.Table:
    """The items that ``popularity`` adds to, with their shares. No cap or boost changes which they are."""
    if ITEMS not in result.manifest.tables:
        return result.read(POPULAR_ITEMS)
    columns = [name for name in ("item", "share", OFFERED) if name in result.manifest.tables[ITEMS].columns]
    # The leaders of all are among the leaders of their row groups.
    return _leaders(pa.concat_tables(map(_leaders, result.batches(ITEMS, columns))))


def _leaders(rows: pa.Table) -> pa.Table:
    """The ``BOOSTED`` most popular of these items that are offered, the most popular first."""
    shares = to_numpy(rows["share"].combine_chunks())
    if OFFERED in rows.column_names:
        shares = shares * to_numpy(rows[OFFERED].combine_chunks())
    least = np.partition(shares, -BOOSTED)[-BOOSTED] if len(shares) > BOOSTED else 0
    places = np.flatnonzero((shares >= least) & (shares > 0))
    return rows.take(to_arrow(places[by_popularity(shares[places])[:BOOSTED]]))


class _Ranked:
    """The reasons that a ranker published for one user."""

    def __init__(self, result: Result, user: pa.Array) -> None:
        self._rows = [row for rows in result.rows_with(REASONS, "user", user) for row in rows.to_pylist()]

    def parts(self, item: Any, score: float) -> tuple[list[Contribution], float]:
        """What each signal added to the item's score, then the rest of it. Popularity is a signal here, so 0."""
        parts = [
            _unweighed(
                item=row["because"], contribution=row["contribution"], signal=row["signal"], reason=row["reason"]
            )
            for row in self._rows
            if row["item"] == item
        ]
        rest = score - sum(part["contribution"] for part in parts)
        return [
            *parts,
            _unweighed(item=None, contribution=rest, signal="base", reason="what any candidate starts with"),
        ], 0.0


class _Scored:
    """Computes one user's scores again, over just the items that they involve."""

    def __init__(self, result: Result, history: History, listed: pa.Array) -> None:
        manifest = result.manifest
        model = Model.of(manifest.stages["tune"].reported.get("model", manifest.settings))
        had, vector = history
        batches = result.rows_with(NEIGHBOURS if NEIGHBOURS in manifest.tables else SIMILAR_ITEMS, "item", had)
        similar = pa.concat_tables([result.schema("similar_items").empty_table(), *batches])
        popular = _most_popular(result) if model.popularity else pa.table({"item": had[:0], "share": np.empty(0)})
        neighbours, leading = similar["neighbour"].combine_chunks(), popular["item"].combine_chunks()
        names = listed.to_pylist()
        if products := published_products(result):
            leading, listed = products.leads_of(leading), products.leads_of(listed)
        ids = number(pa.concat_arrays([neighbours, leading, listed]))[0]
        offsets = offsets_of(np.bincount(positions(similar["item"].combine_chunks(), had), minlength=len(had)))
        self._columns = Rows(offsets, positions(neighbours, ids), similar["similarity"].to_numpy())
        self._ratings = for_scoring(vector, model)
        leaders = Popular(positions(leading, ids), popular["share"].to_numpy())
        self._parts = Scorer(model, self._columns, leaders, Accumulator(len(ids))).parts(self._ratings)
        self._result, self._had = result, had.to_pylist()
        self._places = dict(zip(names, positions(listed, ids).tolist(), strict=True))

    def parts(self, item: Any, score: float) -> tuple[list[Contribution], float]:
        """What each of the user's items added to the item's score, and what popularity did."""
        column, (sums, divisors, boosts) = self._places[item], self._parts
        divisor = float(np.broadcast_to(divisors, len(sums.columns))[sums.columns == column].sum())
        leads = self._columns.where(self._columns.columns == column)
        contributions = [
            Contribution(
                item=self._had[row],
                rating=rating,
                similarity=value,
                contribution=rating * value / divisor,
                signal=None,
                reason=None,
            )
            for row, value in zip(np.flatnonzero(leads.lengths), leads.values.tolist(), strict=True)
            for rating in [float(self._ratings.values[row])]
        ]
        amounts = [part["contribution"] for part in contributions]
        popularity = 0.0 if boosts is None else float(boosts.values[boosts.columns == column].sum())
        # It follows the user's best score, which may be that of an item that the first release left out of its tables.
        if popularity and self._result.manifest.settings["items"] and NEIGHBOURS not in self._result.manifest.tables:
            popularity = score - sum(amounts)
        if not isclose(sum(amounts) + popularity, score, abs_tol=1e-9 * sum(map(abs, [popularity, *amounts]))):
            raise cannot_explain(self._result, "the input's ratings no longer give the published scores")
        return contributions, popularity
