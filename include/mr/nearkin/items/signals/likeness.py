"""Likeness by the catalogue: the cosine of items' values and words, the rarer the weightier.

It needs no sale, so it is what lets a new item be recommended.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_products
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.numbering import number
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.signal import Reasons, Scores

_ITEMS_A_TOKEN = 30
_MOST_TOKENS = 64
"""Of one item: the rarest."""
_NUMBER_BINS = 10
_LATEST_ITEMS = 10
_NEW_USERS = 2
"""An item with no more users than this is new."""


def _tokens(name: str, column: pa.Array) -> Iterator[tuple[Array, pa.Array]]:
    """Items, and a token of each: its values between bars, their words, and the tenth that a number lies in."""
    text = pc.utf8_lower(column)
    for prefix, lists in (
        (name, pc.split_pattern_regex(text, r"\s*\|\s*")),
        ("", pc.split_pattern_regex(text, r"[^\pL\pN]+")),
    ):
        values, items = pc.list_flatten(lists), to_numpy(pc.list_parent_indices(lists))
        kept = to_numpy(pc.binary_length(values)) > 0
        if not prefix:
            # A cell with no space is a code or a number, not prose.
            kept = kept & to_numpy(pc.match_substring(text, " "))[items]
        yield items[kept], pc.binary_join_element_wise(prefix, values.filter(to_arrow(kept)), "=")
    items = np.flatnonzero(to_numpy(pc.match_substring_regex(text, r"^-?[0-9]+(\.[0-9]+)?$")))
    numbers = to_numpy(text.take(to_arrow(items)).cast(pa.float64()))
    if len(np.unique(numbers)) > 2 * _NUMBER_BINS:
        tenths = np.searchsorted(np.sort(numbers), numbers) * _NUMBER_BINS // len(numbers)
        yield items, pc.binary_join_element_wise(name, to_arrow(tenths).cast(pa.string()), "~")


def _described(columns: Mapping[str, pa.Array], item_count: int) -> tuple[Rows, int]:
    """Each item's weighted tokens, as a row of length 1 unless it is empty, and the width of those rows."""
    items, texts = zip(
        *(found for name, column in columns.items() for found in _tokens(name or "-", column)), strict=True
    )
    names, tokens = number(pa.concat_arrays(texts))
    cells = sorted_distinct(np.concatenate(items).astype(np.int64) << 32 | tokens)
    rows = Rows.of_ones(offsets_of(np.bincount(cells >> 32, minlength=item_count)), cells.astype(np.uint32))
    counts = np.bincount(rows.columns, minlength=len(names))[rows.columns]
    # A token of one item likens it to none.
    rows = Accumulator(len(names) + 1).largest(
        rows.with_values(np.log(item_count / counts) * (counts > 1)), _MOST_TOKENS
    )
    return rows.with_values(rows.values / rows.spread(rows.with_values(rows.values**2).sums() ** 0.5)), len(names) + 1


class Likeness(ItemSignal):
    """How alike the catalogue describes a candidate and the user's items."""

    name = "catalogue"
    phrases = ("how the catalogue describes it", "described like {}")

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return bool(traits.described_by)

    @classmethod
    def fit(cls, training: Training) -> Tables:
        """Each item's tokens, each token's best-known and new items, and how well items like each one sell."""
        count = training.traits.item_count
        described, width = _described(training.catalogue(), count)
        users = np.zeros(count)
        for _, items in training.items_had():
            np.add.at(users, items, 1.0)
        holders, accumulator = described.transposed(width), Accumulator(count)
        theirs = users[holders.columns]
        matrices = {
            "described": described,
            "known": accumulator.largest(holders.with_values(holders.values * np.log(2 + theirs)), _ITEMS_A_TOKEN),
            "new": accumulator.largest(holders.where(theirs <= _NEW_USERS), _ITEMS_A_TOKEN),
        }
        usual = holders.with_values(np.log1p(theirs)).sums() / holders.lengths.clip(1)
        weights = described.values**2
        return matrices | {"appeal": described.with_values(weights * usual[described.columns]).sums()}

    @cached_property
    def _by_token(self) -> Accumulator:
        return Accumulator(self.tables["known"].height)

    def _profiles(self, had: Rows) -> Rows:
        """For each query, the weighted sum of its items' tokens, scaled to length 1."""
        profiles = self._by_token.multiply(had, self.tables["described"])
        return profiles.with_values(
            profiles.values / profiles.spread(profiles.with_values(profiles.values**2).sums() ** 0.5)
        )

    def _latest(self, queries: Queries) -> Rows:
        return self.accumulator.largest(queries.recent, _LATEST_ITEMS)

    def scores(self, queries: Queries) -> dict[str, Scores]:
        profiles = self._by_token.largest(self._profiles(queries.recent), _MOST_TOKENS // 2)
        known, new = (self.accumulator.multiply(profiles, self.tables[name]) for name in ("known", "new"))
        return {"alike": Scores(known, 20), "new and alike": Scores(new, 10)}

    def features(self, queries: Queries, candidates: Rows) -> dict[str, Array]:
        described, width, own = (
            self.tables["described"],
            self._by_token.width,
            Rows.of_ones(np.arange(queries.count + 1), np.arange(queries.count)),
        )
        pasts = {"all": queries.items} | (
            {} if self.traits.now is None else {"recent": queries.recent, "last": queries.last}
        )
        features = {
            name: by_products(own, self._profiles(past), described, candidates, width).sums
            for name, past in pasts.items()
        }
        closest = by_products(self._latest(queries), described, described, candidates, width).largest
        return features | {"closest": closest, "appeal": self.tables["appeal"][candidates.columns]}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        described = self.tables["described"]
        return Reasons.naming(
            by_products(self._latest(queries), described, described, listed, self._by_token.width).items
        )
