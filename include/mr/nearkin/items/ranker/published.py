"""Reads the ``model/`` of a result. It needs none of the run's work, input or catalogue."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.errors import InputError
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.history_job import HISTORIES
from nearkin.items.model.queries import Traits
from nearkin.items.tables import MODEL
from nearkin.results.result import Result

if TYPE_CHECKING:
    from nearkin.items.ranker.fitted import Fitted

FORMAT = 1
DESCRIPTION = "model.json"


class PublishedModel:
    """Each file is mapped into memory, and checked against its checksum, when it is first needed."""

    def __init__(self, result: Result) -> None:
        self._result: Result | None = result
        self._views: dict[str, memoryview] = {}
        self._blocks: dict[str, Block] = {}
        self._parts = sorted(result.manifest.tables[MODEL].parts)
        self.description: dict[str, Any] = json.loads(bytes(self._view(DESCRIPTION)))
        if self.description["format"] > FORMAT:
            raise InputError(f"The model in {result.output} was written by a later Nearkin. Upgrade to open it.")
        self.traits = Traits.of(self.description["traits"])

    @classmethod
    def of(cls, result: Result) -> "PublishedModel | None":
        """None if the result has no ranker, or is of a release that published none."""
        return cls(result) if MODEL in result.manifest.tables else None

    def map_all(self) -> None:
        """So that it goes on answering after its result is replaced and its files are gone."""
        for name in self._parts:
            self._view(name)
        self._result = None

    def _view(self, name: str) -> memoryview:
        if self._result and name not in self._views:
            self._views[name] = self._result.view(MODEL, name)
        return self._views[name]

    def _block(self, name: str) -> Block:
        if name not in self._blocks:
            self._blocks[name] = Block.from_bytes(self._view(name))
        return self._blocks[name]

    def refusal(self, signals: Sequence[str]) -> str | None:
        """Why it may not be opened, given the ``signals`` from outside that the operator allows to be imported."""
        if missing := [name for name in self.description["outside"] if name not in signals]:
            return (
                f"The model has the signal {missing[0]}, which is code from outside Nearkin. "
                "If you trust it, name it with --signal, or in Python with signals=."
            )
        return None

    def open(self, signals: Sequence[str] = ()) -> "Fitted":
        """The model for one thread."""
        from nearkin.items.ranker.fitted import Fitted

        if refusal := self.refusal(signals):
            raise InputError(refusal)
        return Fitted(self.description, self._view, self.description["outside"])

    @property
    def item_ids(self) -> pa.Array:
        return self._block("items").arrow("ids")

    @cached_property
    def _ranges(self) -> list[str]:
        return [name for name in self._parts if name.startswith(HISTORIES)]

    def histories(self) -> list[tuple[pa.Array, Histories]]:
        """For each range of users: their ids and their histories."""
        return [(block.arrow("users"), Histories.of(block)) for block in map(self._block, self._ranges)]

    def history(self, user: Any) -> Histories | None:
        """Of the user whose id is this value, of the type that the result's ids have. None for a stranger."""
        low, high = 0, len(self._ranges)
        while low < high:
            middle = (low + high) // 2
            # An erasure may have emptied a range.
            filled = next((at for at in range(middle, high) if len(self._users(at))), None)
            if filled is None or user < self._users(filled)[0].as_py():
                high = middle
            elif user > self._users(filled)[-1].as_py():
                low = filled + 1
            else:
                row = bisect_left(self._users(filled), user, key=lambda one: one.as_py())
                if self._users(filled)[row].as_py() != user:
                    return None
                return Histories.of(self._block(self._ranges[filled])).take(np.array([row]))
        return None

    def _users(self, place: int) -> pa.Array:
        return self._block(self._ranges[place]).arrow("users")

    def as_fitted(self, histories: Histories) -> Histories:
        """Histories as the run would have seen them: a row before its window says only what is had or returned."""
        if self.traits.now is None:
            return histories._replace(times=np.zeros(len(histories.items), np.int64))
        start = self.description["window_start"]
        if start is None or not (is_early := (histories.times < start) & (histories.events < EARLIER)).any():
            return histories
        is_early &= ~self.traits.events.is_return.take(histories.events, mode="clip")
        is_evidence = self.traits.events.is_evidence.take(histories.events, mode="clip")
        marked = histories._replace(events=np.where(is_early, np.uint16(EARLIER), histories.events))
        return marked.where(~(is_early & is_evidence))
