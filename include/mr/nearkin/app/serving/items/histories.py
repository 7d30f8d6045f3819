"""Makes each request's history: its user's published rows, then its events, with its exclusions marked."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.app.serving.lists import IdIndex
from nearkin.app.serving.requests import Request, nanoseconds
from nearkin.arrays import offsets_of
from nearkin.items.model.histories import EXCLUDED, Histories
from nearkin.items.model.queries import Traits

Entries = Sequence[Any]
"""The items, ratings, times and events of one history, as four arrays or lists."""

_TYPES = np.uint32, np.float64, np.int64, np.uint16


class KnownUsers:
    """The histories of a published model, by their users' ids as typed."""

    def __init__(self, ranges: Sequence[tuple[pa.Array, Histories]]) -> None:
        self._ranges = [histories for _, histories in ranges]
        self._firsts: list[int] = offsets_of(np.array([len(users) for users, _ in ranges], np.int64)).tolist()
        self._index = IdIndex(pa.concat_arrays([users for users, _ in ranges])) if ranges else None

    def find(self, user: str) -> Entries | None:
        if self._index is None or (row := self._index.find(user)) is None:
            return None
        place = bisect_right(self._firsts, row) - 1
        offsets, *columns = self._ranges[place]
        row -= self._firsts[place]
        start, stop = offsets[row : row + 2].tolist()
        return [column[start:stop] for column in columns]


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
        pieces: list[Entries] = []
        lengths, unknowns = [], []
        for request, own in zip(requests, owns, strict=True):
            unknowns.append(unknown := Unknown([], []))
            parts = self._with_events(own, request, unknown)
            if request.exclude:
                items = self._items.known(request.exclude)
                parts.append((items, *([value] * len(items) for value in (0, 0, EXCLUDED))))
            pieces += parts
            lengths.append(sum(len(part[0]) for part in parts))
        columns = (
            np.concatenate([(), *(piece[at] for piece in pieces)], dtype=kind, casting="unsafe")
            for at, kind in enumerate(_TYPES)
        )
        return Histories(offsets_of(np.array(lengths)), *columns), unknowns

    def _with_events(self, own: Entries | None, request: Request, unknown: Unknown) -> list[Entries]:
        parts = [] if own is None else [own]
        if not request.events:
            return parts
        published = latest = int(own[2].max(initial=0)) if own else -1
        rows, is_in_order = [], True
        for event in request.events:
            item, name, time = self._items.find(event["item"]), event.get("event"), event.get("time")
            # An input with no column of events has one kind, whatever it is called.
            kind = self._kinds.get(name.strip().lower()) if name and self._kinds else self._goal
            if item is None or kind is None:
                unknown.items.extend([event["item"]] * (item is None))
                unknown.events.extend([str(name)] * (kind is None))
                continue
            if time is None:
                time = max(latest, self._now) + 1
            elif isinstance(time, datetime):
                time = nanoseconds(time.replace(tzinfo=self._zone))
            # A shop can't know just where the run's input ended, so it may send a row that the run had.
            if own and time <= published and ((own[2] == time) & (own[0] == item) & (own[3] == kind[0])).any():
                continue
            is_in_order &= time >= latest
            latest, rating = max(latest, time), event.get("rating")
            rows.append((item, kind[1] * (1 if rating is None else rating), time, kind[0]))
        if rows:
            parts.append(tuple(zip(*rows, strict=True)))
        if is_in_order:
            return parts
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[2], kind="stable")
        return [[column[order] for column in columns]]
