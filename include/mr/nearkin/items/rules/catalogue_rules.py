"""Applies the rules' texts to a catalogue: in a run, and again in a server when the catalogue changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.conditions import parse_conditions
from nearkin.items.rule_texts import parse_boost, parse_cap
from nearkin.items.rules.rules import BOOST, CAP, OFFERED, SHELVES
from nearkin.items.rules.stored_catalogue import CatalogueColumns
from nearkin.items.settings import RecommendSettings

MOST_SHELVES = 100


class Ruled(NamedTuple):
    columns: dict[str, pa.Array]
    """For ``Rules.of``, with the rows of a catalogue's ``column``."""
    counts: dict[str, int]
    idle_boosts: list[str]
    """Those that no item passes."""


@dataclass(frozen=True)
class CatalogueRules:
    only: Sequence[str]
    at_most: Sequence[str]
    boost: Sequence[str]
    shelves: str | None
    notation: Notation
    timezone: str

    @classmethod
    def of(cls, settings: RecommendSettings) -> "CatalogueRules":
        notation = Notation(decimal=settings.decimal, time_format=settings.time_format)
        return cls(settings.only, settings.at_most, settings.boost, settings.shelves, notation, settings.timezone)

    def passing(self, catalogue: CatalogueColumns, texts: Sequence[str], option: str) -> Array:
        return catalogue.passing(parse_conditions(texts), option, self.notation, self.timezone)

    def applied_to(self, catalogue: CatalogueColumns) -> Ruled:
        columns, counts, idle = ruled = Ruled({}, {}, [])
        if self.only:
            offered = self.passing(catalogue, self.only, "--only")
            if not offered.any():
                raise InputError(f"No item of the catalogue passes --only {' and '.join(self.only)}.")
            columns[OFFERED], counts["ITEMS_OFFERED"] = to_arrow(offered), int(offered.sum())
        if self.boost:
            factors = np.ones(len(catalogue.ids()) + 1)
            for text in self.boost:
                conditions, factor = parse_boost(text)
                chosen = catalogue.passing(conditions, "--boost", self.notation, self.timezone)
                factors[chosen] *= factor
                idle += [] if chosen.any() else [text]
            columns[BOOST], counts["ITEMS_BOOSTED"] = to_arrow(factors), int((factors != 1).sum())
        for number, text in enumerate(self.at_most, 1):
            columns[f"{CAP}{number}"] = catalogue.cells(parse_cap(text)[0], "--at-most").as_text()
        if self.shelves:
            cells = catalogue.cells(self.shelves, "--shelves")
            if not 1 <= len(cells.values) <= MOST_SHELVES:
                raise InputError(
                    f"The catalogue's column {self.shelves!r} has {len(cells.values):,} values, and --shelves needs "
                    f"from 1 to {MOST_SHELVES}. Choose a column such as a department."
                )
            columns[SHELVES], counts["SHELVES"] = cells.as_text(), len(cells.values)
        return ruled
