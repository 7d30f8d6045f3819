"""What may be offered now: the run's rules, on the newest catalogue, and narrowed to a shelf or to conditions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from nearkin.app.serving.answers import NotPublishedError
from nearkin.app.serving.feed import HeldCatalogue, require_half
from nearkin.app.serving.items.item_index import ItemIndex
from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.matching import match_places
from nearkin.items.rule_texts import most_repurchases, parse_cap
from nearkin.items.rules.catalogue_rules import CatalogueRules
from nearkin.items.rules.rules import NAMED, OFFERED, Rules
from nearkin.items.settings import RecommendSettings
from nearkin.ranking.popular import Popular, by_popularity
from nearkin.results.manifest import Manifest

_SELECTIONS_KEPT = 64


class Selection:
    """One set of rules, with the popular items that fill lists under it."""

    def __init__(self, by_variant: Rules, popular: Popular, items: ItemIndex, top: int) -> None:
        self.by_variant, self.rules = by_variant, replace(by_variant, shelves={}).by_product(items.variants)
        self._popular, self._items, self._top = popular, items, top

    def offered_among(self, texts: Sequence[str]) -> dict[int, int]:
        """With ``--product``: for each product, the best seller among those of these variants that are offered."""
        variants, allowed = self._items.variants, self.by_variant.allowed
        assert variants is not None
        found = self._items.variants_of(texts).tolist()
        given = {one for one in found if one < self._items.ruled_count and (allowed is None or allowed[one])}
        return {int(variants.products[one]): one for one in sorted(given, key=lambda one: (variants.sales[one], -one))}

    def shown(self, items: list[int] | Array, among: Sequence[str] | None = None) -> list[int] | Array:
        """The variants by which these products are named: of those ``among`` the given ids, if any are given."""
        if (shown := self.rules.shown) is None:
            return items
        given = self.offered_among(among or ())
        return [given.get(item, int(shown[item]) if item < len(shown) else item) for item in items]

    @cached_property
    def fillers(self) -> Popular:
        return self.rules.fillers(self._popular)

    @cached_property
    def for_strangers(self) -> list[int]:
        return list(self.rules.for_strangers(self.fillers, self._items.scored_count, self._top).columns.tolist())


class Offer:
    """Conditions are put to the ``catalogue``. The run's rules are too, unless it ``is_outdated``."""

    def __init__(
        self, manifest: Manifest, items: ItemIndex, catalogue: HeldCatalogue | None = None, *, is_outdated: bool = False
    ) -> None:
        self._items, self._catalogue = items, catalogue
        self._settings = settings = RecommendSettings.model_construct(**manifest.settings)
        self._texts, columns = CatalogueRules.of(settings), items.rule_columns
        if catalogue:
            self._rows = np.minimum(match_places(items.ids[: items.ruled_count], catalogue.ids()), len(catalogue.ids()))
            if not is_outdated:
                columns = self._columns_from(catalogue, manifest)
        self.is_as_published = all(column.equals(items.rule_columns.get(name)) for name, column in columns.items())
        limits = [parse_cap(text)[1] for text in settings.at_most]
        self.rules = Rules.of(columns, limits, most_repurchases(settings.max_repurchases, settings.top))
        self.popular = Popular.of(items.shares, Rules(self.rules.allowed).by_product(items.variants).allowed)
        self._shelves = {
            name: Selection(rules, self.popular, items, settings.top)
            for name, rules in [*self.rules.shelves.items(), (None, self.rules)]
        }
        self._narrowed = lru_cache(_SELECTIONS_KEPT)(self._narrow)

    def selection(self, shelf: str | None, only: tuple[str, ...] = ()) -> Selection:
        if shelf not in self._shelves:
            names = ", ".join(self.rules.shelves) or "none: see --shelves"
            raise NotPublishedError(f"There is no shelf {shelf!r}. This result has {names}.")
        return self._narrowed(shelf, only) if any(map(str.strip, only)) else self._shelves[shelf]

    def _narrow(self, shelf: str | None, only: tuple[str, ...]) -> Selection:
        if self._catalogue is None:
            raise NotPublishedError(
                "only needs a catalogue, and none has been taken: give serve --catalogue, or in Python catalogue=."
            )
        try:
            allowed = self._texts.passing(self._catalogue, only, "only")[self._rows]
        except ValueError as error:
            raise InputError(f"only: {error}.") from None
        rules = self._shelves[shelf].by_variant
        rules = replace(rules, allowed=allowed if rules.allowed is None else allowed & rules.allowed)
        return Selection(rules, self._every_item, self._items, self._settings.top)

    @cached_property
    def _every_item(self) -> Popular:
        """Those that nobody has yet too, or a narrow condition would leave lists short."""
        order = by_popularity(self._items.shares)
        return Popular(order, self._items.shares[order])

    def _columns_from(self, catalogue: HeldCatalogue, manifest: Manifest) -> dict[str, pa.Array]:
        published, rows = self._items.rule_columns, to_arrow(self._rows)
        held = int(np.count_nonzero(self._rows < len(catalogue.ids())))
        had = min(manifest.counters.get("read_catalogue", {}).get("ITEMS", 0), len(rows))
        require_half(held, had, "has {} of the result's items, and the run's catalogue had {}")
        columns = published | {name: one.take(rows) for name, one in self._texts.applied_to(catalogue).columns.items()}
        if self._settings.only:
            offered = to_numpy(columns[OFFERED])
            if self._settings.items is not None:
                # A result of an earlier release doesn't say which of its two filters left an item out.
                offered = offered & to_numpy(published.get(NAMED, published[OFFERED]))
            require_half(offered.sum(), to_numpy(published[OFFERED]).sum(), "offers {} items, and the run offered {}")
            columns[OFFERED] = to_arrow(offered)
        return columns
