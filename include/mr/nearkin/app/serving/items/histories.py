"""Makes each request's history: its user's published rows, then its events, with its exclusions marked."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence, Sized
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.app.serving.lists import IdIndex
from nearkin.app.serving.requests import NOBODY, Request, nanoseconds
from nearkin.arrays import Array, offsets_of
from nearkin.items.model.histories import EXCLUDED, Histories
from nearkin.items.model.queries import Traits
from nearkin.kernels.grouping import order_within
from nearkin.kernels.sparse import Rows

Entries = Sequence[Any]
"""The items, ratings, times and events of one history, as four arrays or lists."""

_Row = tuple[int, float, int, int]
_TYPES = np.uint32, np.float64, np.int64, np.uint16
_NOTHING = [np.empty(0, kind) for kind in _TYPES]


class KnownUsers:
    """The histories of a published model, by their users' ids as typed."""

    def __init__(self, ranges: Sequence[tuple[pa.Array, Histories]]) -> None:
        self._ranges = [histories for _, histories in ranges]
        self._firsts: list[int] = offsets_of(np.array([len(users) for users, _ in ranges], np.int64)).tolist()
        self._index = IdIndex(pa.concat_arrays([users for users, _ in ranges])) if ranges else None

    def find_all(self, users: Sequence[str | None]) -> list[Entries | None]:
        if self._index is None or not any(users):
            return [None] * len(users)
        rows = self._index.find_all([user or NOBODY for user in users]).tolist()
        return [self._entries(row) if row < self._firsts[-1] else None for row in rows]

    def _entries(self, row: int) -> Entries:
        place = bisect_right(self._firsts, row) - 1
        offsets, items, ratings, times, events = self._ranges[place]
        row -= self._firsts[place]
        entries = slice(*offsets[row : row + 2].tolist())
        return items[entries], ratings[entries], times[entries], events[entries]


class Unknown(NamedTuple):
    """What a request names that the result doesn't know, and which is skipped."""

    items: list[str]
    events: list[str]

    def named(self) -> dict[str, list[str]]:
        """As the fields of an answer, which has them only if there are any."""
        fields = {"unknown_items": self.items, "unknown_events": list(dict.fromkeys(self.events))}
        return {name: texts for name, texts in fields.items() if texts}


class HistoryMaker:
    def __init__(self, items: ItemIndex, traits: Traits, timezone: str) -> None:
        self._items, self._now, self._zone = items, traits.now or 0, ZoneInfo(timezone)
        kinds = traits.events
        self._kinds = {name: (code, kinds.weights[code]) for code, name in enumerate(kinds.names)}
        self._goal = max((self._kinds[name] for name in kinds.goals), key=lambda kind: kind[1], default=(0, 1.0))

    def batch(self, requests: Sequence[Request], owns: Sequence[Entries | None]) -> tuple[Histories, list[Unknown]]:
        """``owns`` are the published rows of their users."""
        found = iter(self._items.find_all([event["item"] for one in requests for event in one.events]).tolist())
        unknowns = [Unknown([], []) for _ in requests]
        fresh = [self._rows(*asked, found) for asked in zip(requests, owns, unknowns, strict=True)]
        histories = _joined(fresh, list(zip(*chain(*fresh), strict=True)) or _NOTHING)
        if any(owns):
            parts = [own or _NOTHING for own in owns]
            published = _joined([part[0] for part in parts], list(map(np.concatenate, zip(*parts, strict=True))))
            histories = published.followed_by(histories)
        if any("time" in event for request in requests for event in request.events):
            order = order_within(histories.offsets, histories.times)
            histories = Histories(histories.offsets, *(column[order] for column in histories[1:]))
        if any(request.exclude for request in requests):
            excluded = [self._items.known(request.exclude) for request in requests]
            rows = Rows.of_ones(_offsets(excluded), np.concatenate(excluded))
            histories = histories.followed_by(Histories.marking(rows, EXCLUDED))
        return histories, unknowns

    def _rows(self, request: Request, own: Entries | None, unknown: Unknown, items: Iterator[int]) -> list[_Row]:
        """Of the request's events. It takes the number of each one's item from ``items``."""
        published = latest = int(own[2].max(initial=0)) if own and request.events else -1
        rows = []
        for event, item in zip(request.events, items, strict=False):
            is_unknown, name, time = item >= self._items.ruled_count, event.get("event"), event.get("time")
            # An input with no column of events has one kind, whatever it is called.
            kind = self._kinds.get(name.strip().lower()) if name and self._kinds else self._goal
            if is_unknown or kind is None:
                unknown.items.extend([event["item"]] * is_unknown)
                unknown.events.extend([str(name)] * (kind is None))
                continue
            if time is None:
                time = max(latest, self._now) + 1
            elif isinstance(time, datetime):
                time = nanoseconds(time.replace(tzinfo=self._zone))
            # A shop can't know just where the run's input ended, so it may send a row that the run had.
            if own and time <= published and ((own[2] == time) & (own[0] == item) & (own[3] == kind[0])).any():
                continue
            latest, rating = max(latest, time), event.get("rating")
            rows.append((item, kind[1] * (1 if rating is None else rating), time, kind[0]))
        return rows


def _offsets(lists: Sequence[Sized]) -> Array:
    return offsets_of(np.array([len(one) for one in lists]))


def _joined(lists: Sequence[Sized], columns: Entries) -> Histories:
    """A history as long as each of the lists, from the four columns of them all."""
    return Histories(_offsets(lists), *map(np.asarray, columns, _TYPES))
