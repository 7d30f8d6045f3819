"""Answers from a result of item recommendations: the published list where that is the answer, or else a live one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.app.serving.answers import Answer, Answers, NotPublishedError, batches_of
from nearkin.app.serving.feed import HeldCatalogue
from nearkin.app.serving.items.histories import Entries, HistoryMaker, KnownUsers, Unknown
from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.app.serving.items.live import ByNeighbours, ByRanker, Listed, Reason, columns_of, traits_of
from nearkin.app.serving.items.newcomers import Newcomers
from nearkin.app.serving.items.offer import Offer, Selection
from nearkin.app.serving.items.related import Related
from nearkin.app.serving.lists import IdIndex, Lists
from nearkin.app.serving.requests import ItemRequest, Request
from nearkin.arrays import Array, offsets_of, sorted_distinct, to_numpy
from nearkin.errors import InputError
from nearkin.formats.catalogues.id_column import Sold
from nearkin.formats.matching import match_places, text_array
from nearkin.items.model.histories import Histories
from nearkin.items.model.queries import Queries
from nearkin.items.newcomers.tastes import REASON
from nearkin.items.ranker.published import PublishedModel
from nearkin.items.strangers import serves_strangers
from nearkin.items.tables import (
    BOUGHT_TOGETHER,
    LIKENED,
    MODEL,
    NEIGHBOURS,
    PROFILES,
    SHELF_LISTS,
    SIMILAR_ITEMS,
    UNSERVED,
)
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows, beside
from nearkin.ranking.popular import Popular, by_popularity
from nearkin.results.result import Result

_REQUESTS_AT_ONCE = 256
_NO_HISTORIES = (
    "This result has no ranker, and so holds no histories: only the user's published list is known. "
    "Run with --ranker trees."
)
_UNSHARED = ("_offer", "_scoring", "_related", "_histories", "_by_neighbours", "_by_ranker")

_List = tuple[list[int], list[float]]
"""Items and their scores."""


class _Kind(NamedTuple):
    """Requests of one kind are ranked together."""

    selection: Selection
    length: int
    """Of the lists, or 0 for all of the items that are given."""
    has_given_items: bool
    from_published: bool
    """Whether they start from their users' published lists, for want of their histories."""
    explains: bool


class ItemAnswers(Answers):
    def __init__(self, result: Result, signals: Sequence[str] = (), *, with_lists: bool = True) -> None:
        """Without its lists it loads far less, and answers only visits: requests for ``reasons`` go live."""
        super().__init__(result)
        tables = self.manifest.tables
        self._skipped = set() if with_lists else {"recommendations", SHELF_LISTS, BOUGHT_TOGETHER}
        if MODEL in tables and not with_lists:
            self._skipped |= {NEIGHBOURS, SIMILAR_ITEMS, LIKENED}
        self._items = items = ItemIndex(result)
        self._offer = Offer(self.manifest, items)
        self._shelf_numbers = {name: number for number, name in enumerate(self._offer.rules.shelves)}
        self._lists = self._read(result, "recommendations", "user", "item", "score")
        self._shelved = None
        if self._shelf_numbers:
            self._shelved = self._read(result, SHELF_LISTS, "user", "item", "score", "shelf")
        own = NEIGHBOURS if NEIGHBOURS in tables else SIMILAR_ITEMS
        self._neighbours = self._read(result, own, "item", "neighbour", "similarity")
        self._columns = columns_of(self._neighbours, items)
        settings = self.manifest.settings
        if LIKENED in tables or (settings.get("likens") and not settings["has_rules"]):
            shown = LIKENED if LIKENED in tables else SIMILAR_ITEMS
            self._neighbours = self._read(result, shown, "item", "neighbour", "similarity")
            # An item that nobody has is in no user's history, and only its description can answer a cart of it.
            likened = columns_of(self._neighbours, items)
            is_unsold = items.shares[: items.scored_count] == 0
            self._columns = beside([self._columns, likened.where(likened.spread(is_unsold & (MODEL not in tables)))])
        self._newcomers = Newcomers(result) if PROFILES in tables else None
        self._together = None
        if BOUGHT_TOGETHER in tables:
            self._together = self._read(result, BOUGHT_TOGETHER, "item", "neighbour", "baskets", "confidence", "lift")
        unserved = result.read(UNSERVED)["user"].combine_chunks() if UNSERVED in tables else text_array([])
        self._unserved = IdIndex(unserved)
        self._serves_strangers = serves_strangers(self.manifest)
        self._model, self._signals = PublishedModel.of(result), signals
        self.refusal = self._model.refusal(signals) if self._model else None
        if self._model and not self.refusal:
            self._model.map_all()
            self._users, self.traits = KnownUsers(self._model.histories()), self._model.traits
        else:
            self._model = None
            self._users, self.traits = KnownUsers([]), traits_of(self.manifest, items.scored_count)
        self._start()

    def _read(self, result: Result, table: str, owner: str, member: str, *values: str) -> Lists:
        shelves = text_array(self._shelf_numbers)

        def convert(batch: pa.Table) -> dict[str, Array]:
            columns = {name: batch[name].combine_chunks() for name in values}
            if "shelf" in columns:
                columns["shelf"] = pc.index_in(columns["shelf"], shelves).cast(pa.uint8())
            return {member: self._items.numbers(batch[member])} | {name: to_numpy(one) for name, one in columns.items()}

        batches = batches_of(result, table, [owner, member, *values])
        return Lists([next(batches)] if table in self._skipped else batches, owner, convert)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNSHARED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._offer = Offer(self.manifest, self._items)
        self._start()

    def has_history(self, user: str) -> bool:
        return self._users.find_all([user])[0] is not None

    def sold(self) -> Sold:
        return Sold(self._items.ids[: self._items.ruled_count])

    def places(self, ids: pa.Array) -> Array:
        """The positions of these items, or of their products, among those that are scored."""
        return self._items.as_products(match_places(ids, self._items.ids[: self._items.ruled_count]))

    def with_catalogue(self, catalogue: HeldCatalogue, *, is_outdated: bool = False) -> "ItemAnswers":
        other = object.__new__(ItemAnswers)
        vars(other).update(vars(self), _offer=Offer(self.manifest, self._items, catalogue, is_outdated=is_outdated))
        return other

    def _start(self) -> None:
        """Makes what belongs to one process, and tries it, so that no request waits for a kernel to load."""
        items, top = self._items, min(self._top, self._items.scored_count)
        self._scoring, self._related = Lock(), Related(items, self._top)
        self._histories = HistoryMaker(items, self.traits, self.manifest.settings["timezone"])
        self._by_neighbours = ByNeighbours(self.manifest, items, self._columns, self._offer)
        self._by_ranker = ByRanker(self._model, self._signals, top) if self._model else None
        some = items.names(self._offer.popular.items[:3])
        cart = Request.of({"events": [{"item": item} for item in some], "reasons": True})
        self.recommend([cart, cart.model_copy(update={"among": [str(item) for item in some]}), Request()])

    def recommend(self, requests: Sequence[Request]) -> list[Answer | InputError]:
        answers: dict[int, Answer | InputError] = {}
        waiting: dict[_Kind, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            try:
                found = self._answer_or_kind(request)
            except InputError as error:
                answers[place] = error
                continue
            if isinstance(found, _Kind):
                waiting[found].append(place)
            else:
                answers[place] = found
        for kind, places in waiting.items():
            for first in range(0, len(places), _REQUESTS_AT_ONCE):
                some = places[first : first + _REQUESTS_AT_ONCE]
                answers.update(zip(some, self._live([requests[place] for place in some], kind), strict=True))
        return [answers[place] for place in range(len(requests))]

    def bestsellers(self, request: Request, banned: Array, had: Array, scores: Rows | None = None) -> Answer:
        """Popular items under the rules, after any with ``scores``.

        The arrays are the user's items, as ``places`` numbers them.
        """
        selection, end, user = self._offer.selection(request.shelf, request.only), request.end(self._top), request.user
        is_listless = user is not None and self._lists.span(user) is None
        if is_listless and (not self._serves_strangers or self._unserved.find(str(user)) is not None):
            return self._answer([], [])
        histories, unknowns = self._histories.batch([request], [None])
        queries, fillers = Queries(histories, self.traits), selection.fillers
        if request.among is not None:
            given = np.sort(self._given([request], unknowns, None, selection).columns)
            given = given[by_popularity(self._items.shares[given])]
            fillers = selection.rules.fillers(Popular(given, self._items.shares[given]))
            scores = None if scores is None else scores.where(np.isin(scores.columns, given))
        own_banned, own_had = (Rows.of_ones(np.array([0, len(items)]), items) for items in (banned, had))
        kept_out, owned = beside([own_banned, queries.banned, queries.excluded]), beside([own_had, queries.had])
        listed = Rows.empty(1)
        if scores is not None:
            with self._scoring:
                listed = selection.rules.best(scores, end, self._by_neighbours.accumulator, kept_out)
        listed = selection.rules.filled(listed, fillers, end, self._items.scored_count, kept_out, owned)
        items, values = listed.columns[request.offset :].tolist(), listed.values[request.offset :].tolist()
        answer = self._answer(selection.shown(items, request.among), values)
        if request.reasons:
            self._explain(answer, [(REASON, int(ABSENT)) if value else None for value in values])
        return answer | unknowns[0].named()

    def similar(self, request: ItemRequest) -> Answer:
        selection = self._offer.selection(request.shelf, request.only)
        return {**self._stamp, "items": self._related.similar(request, self._neighbours, selection)}

    def bought_together(self, request: ItemRequest) -> Answer:
        if self._together is None:
            return super().bought_together(request)
        selection = self._offer.selection(request.shelf, request.only)
        return {**self._stamp, "items": self._related.bought_together(request, self._together, selection)}

    def _answer_or_kind(self, request: Request) -> Answer | _Kind:
        """The answer if it needs no scoring."""
        selection, end = self._offer.selection(request.shelf, request.only), request.end(self._top)
        newcomers = None if request.events else self._newcomers
        if newcomers and (scores := newcomers.scores(request)) is not None and self._is_stranger(request.user):
            return self.bestsellers(request, np.empty(0, np.uint32), np.empty(0, np.uint32), scores)
        is_given = request.among is not None
        brings_more = is_given or bool(request.events)
        if brings_more and self.refusal:
            raise NotPublishedError(self.refusal)
        user, published, is_known = request.user, None, False
        if user is not None and not (brings_more and self._by_ranker):
            published = self._published(user, request.shelf)
            is_known = published is not None or not self._serves_strangers or self._unserved.find(user) is not None
        if not brings_more:
            if is_known and published is None:
                return self._answer([], [])
            is_usual = end <= self._top and not (request.exclude or request.only or request.reasons)
            if is_usual and published is None:
                items = selection.for_strangers[request.offset : end]
                return self._answer(selection.shown(items), [0.0] * len(items))
            if is_usual and published and self._offer.is_as_published:
                page = slice(request.offset, end)
                return self._answer(selection.shown(published[0][page]), published[1][page])
        from_published = is_known and self._by_ranker is None
        length = 0 if is_given or from_published else max(end, self._top)
        return _Kind(selection, length, is_given or from_published, from_published, request.reasons)

    def _is_stranger(self, user: str | None) -> bool:
        if user is None:
            return True
        is_known = self._lists.span(user) is not None or self._unserved.find(user) is not None or self.has_history(user)
        return self._serves_strangers and not is_known

    def _published(self, user: str, shelf: str | None) -> _List | None:
        """None if the user has no list at all."""
        columns, rows = self._lists.columns, self._lists.span(user)
        if rows is None:
            return None
        if shelf is not None and self._shelved:
            # A newer catalogue may have a shelf that the run had not.
            number = self._shelf_numbers.get(shelf, len(self._shelf_numbers))
            columns, span = self._shelved.columns, self._shelved.span(user) or slice(0, 0)
            rows = slice(*span.start + np.searchsorted(columns["shelf"][span], [number, number + 1]))
        return columns["item"][rows].tolist(), columns["score"][rows].tolist()

    def _live(self, requests: list[Request], kind: _Kind) -> list[Answer]:
        owns = self._users.find_all([request.user for request in requests])
        histories, unknowns = self._histories.batch(requests, owns)
        published = among = None
        if kind.from_published:
            published = _as_rows([self._published(str(one.user), one.shelf) or ([], []) for one in requests])
        if kind.has_given_items:
            among = self._given(requests, unknowns, published, kind.selection)
        rules, length = kind.selection.rules, kind.length or max(1, *(one.end(self._top) for one in requests))
        with self._scoring:
            if self._by_ranker:
                listed = self._by_ranker.lists(histories, rules, length, among, explain=kind.explains)
            else:
                listed = self._by_neighbours.lists(histories, rules, length, among, published, explain=kind.explains)
        if among is None and listed.lists.lengths.min() < length:
            listed = self._filled(listed, kind, histories, owns, is_narrowed=bool(requests[0].only))
        (offsets, items, scores), answers = listed.lists, []
        for request, unknown, (start, stop) in zip(requests, unknowns, pairwise(offsets.tolist()), strict=True):
            end = request.end(self._top)
            page = slice(start + request.offset, min(stop, start + end))
            shown = kind.selection.shown(items[page], request.among)
            answers.append(answer := self._answer(shown, scores[page].tolist()))
            if kind.explains:
                self._explain(answer, listed.reasons[page])
            answer.update(unknown.named())
            if published and (request.events or request.among or request.reasons or stop - start < end):
                answer["limited"] = self.refusal or _NO_HISTORIES
        return answers

    def _given(
        self, requests: list[Request], unknowns: list[Unknown], published: Rows | None, selection: Selection
    ) -> Rows:
        """Each request's items to order. With no history to say what is excluded, only a published item is safe."""
        lists = []
        for row, (request, unknown) in enumerate(zip(requests, unknowns, strict=True)):
            found = self._items.find_all(texts := request.among or [])
            if (is_unknown := found >= self._items.ruled_count).any():
                unknown.items.extend(compress(texts, is_unknown))
                found = found[~is_unknown]
            if self._items.variants:
                found = np.fromiter(selection.offered_among(texts), np.uint32)
            if published and (request.among is None or self.manifest.settings["exclude"]):
                own = published.part(row, row + 1).columns
                found = own if request.among is None else own[np.isin(own, found)]
            lists.append(sorted_distinct(found))
        return Rows.of_ones(offsets_of(np.array([len(items) for items in lists])), np.concatenate(lists))

    def _filled(
        self, listed: Listed, kind: _Kind, histories: Histories, owns: list[Entries | None], *, is_narrowed: bool
    ) -> Listed:
        """Popular items fill every list of a run with ``--fallback`` or of a request with ``only``, and else only a
        stranger's empty one."""
        lists, selection = listed.lists, kind.selection
        is_filled = (lists.lengths == 0) & np.array([own is None for own in owns])
        is_filled |= is_narrowed or self.manifest.settings["fallback"]
        if not is_filled.any():
            return listed
        queries = Queries(histories, self.traits)
        banned, width = beside([queries.banned, queries.excluded]), self._items.scored_count
        lists = selection.rules.filled(lists, selection.fillers, kind.length, width, banned, queries.had)
        lists = lists.where((lists.values > 0) | lists.spread(is_filled))
        reasons = iter(listed.reasons)
        return Listed(lists, [next(reasons) if score else None for score in lists.values] if kind.explains else [])

    def _explain(self, answer: Answer, reasons: list[Reason]) -> None:
        for entry, reason in zip(answer["items"], reasons, strict=True):
            if reason is None:
                entry["reason"] = None if entry["score"] else "popular"
            else:
                entry.update(self._items.in_words(*reason))

    def _answer(self, items: list[int] | Array, scores: list[float]) -> Answer:
        entries = self._items.entries(items, scores)
        if scores and not scores[-1]:
            for entry in entries[scores.index(0) :]:
                entry["fallback"] = True
        return {**self._stamp, "fallback": bool(scores) and not scores[0], "items": entries}


def _as_rows(lists: Sequence[_List]) -> Rows:
    items = np.array([item for items, _ in lists for item in items], np.uint32)
    scores = np.array([score for _, scores in lists for score in scores], np.float64)
    return Rows(offsets_of(np.array([len(items) for items, _ in lists])), items, scores)
