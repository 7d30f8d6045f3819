"""What may be offered now: the run's rules, narrowed to a shelf or to a request's conditions."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa

from nearkin.app.serving.answers import NotPublishedError
from nearkin.arrays import Array
from nearkin.items.rule_texts import most_repurchases, parse_cap
from nearkin.items.rules.rules import Rules
from nearkin.ranking.popular import Popular


class Selection:
    """One set of rules, with the popular items that fill lists under it."""

    def __init__(self, rules: Rules, popular: Popular, width: int, top: int) -> None:
        self.rules, self._popular, self._width, self._top = rules, popular, width, top

    @cached_property
    def fillers(self) -> Popular:
        return self.rules.fillers(self._popular)

    @cached_property
    def for_strangers(self) -> list[int]:
        return list(self.rules.for_strangers(self.fillers, self._width, self._top).columns.tolist())


class Offer:
    """``columns`` are those of the table ``items`` from which rules are made, and ``shares`` its popularity."""

    def __init__(self, columns: Mapping[str, pa.Array], shares: Array, settings: Mapping[str, Any]) -> None:
        self._shares, self._top = shares, settings["top"]
        limits = [parse_cap(text)[1] for text in settings.get("at_most", ())]
        self.rules = Rules.of(columns, limits, most_repurchases(settings.get("max_repurchases"), self._top))
        self.popular = Popular.of(shares, self.rules.allowed)
        self._shelves = {
            name: Selection(rules, self.popular, len(shares), self._top)
            for name, rules in [*self.rules.shelves.items(), (None, self.rules)]
        }
        self.is_as_published = True

    def selection(self, shelf: str | None, only: tuple[str, ...] = ()) -> Selection:
        if shelf not in self._shelves:
            names = ", ".join(self.rules.shelves) or "none: see --shelves"
            raise NotPublishedError(f"There is no shelf {shelf!r}. This result has {names}.")
        if only:
            raise NotPublishedError("only needs a catalogue.")
        return self._shelves[shelf]
