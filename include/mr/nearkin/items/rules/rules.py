"""Cuts scores to lists under the rules. Every list that a customer sees goes through this, in a stage or a server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, read_only, to_arrow, to_numpy
from nearkin.contract.settings import MOST_TOP
from nearkin.items.model.products import Variants
from nearkin.items.rules.cells import Cells
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.sparse import ABOVE_ZERO, Accumulator, Rows, beside, uniform
from nearkin.ranking.popular import Popular

OFFERED, BOOST, CAP, SHELVES = "offered", "boost", "cap_", "shelves"
"""The columns, with a row an item, from which rules are made. ``cap_1`` holds the cells of the first ``--at-most``."""
NAMED = "named"
"""Whether ``--items`` names an item, where ``offered`` also depends on the catalogue, which may change."""

# Most lists fill up from this many times their length, and only the others' scores are sorted whole.
_FIRST_DEPTH = 4
# Of a capped group's popular items, how many beyond its limit may stand in for those that a user can't be offered.
_SPARES = 1000
_NO_LIMIT = 2**31
_BANNED, _HAD = 1, 2


class Caps(NamedTuple):
    """The limits of ``--at-most``: how many items of one group, such as a brand, a list may hold."""

    groups: Rows
    """For each item, the groups that it counts toward."""
    limits: Array
    """For each group."""


_NO_CAPS = Caps(uniform(Rows.empty(0)), np.empty(0, np.int64))


@dataclass(frozen=True)
class Rules:
    """What a list must keep to. Arrays have a value an item, and None means no such rule."""

    allowed: Array | None = None
    boosts: Array | None = None
    """A factor on each item's score."""
    caps: Caps | None = None
    most_repurchases: int | None = None
    shelves: Mapping[str, "Rules"] = field(default_factory=dict)
    """The rules of each shelf's lists."""
    variants: Variants | None = None
    shown: Array | None = None
    """With ``variants``, the items are products, and a list names each by the variant at this position."""

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array], limits: Sequence[int], most_repurchases: int | None = None) -> Self:
        """From the items' ``OFFERED``, ``BOOST``, ``CAP`` and ``SHELVES`` columns, and the limit of each cap."""
        allowed, boosts = (to_numpy(columns[name]) if name in columns else None for name in (OFFERED, BOOST))
        capped = [(columns[f"{CAP}{number}"], limit) for number, limit in enumerate(limits, 1)]
        rules = cls(allowed, boosts, _caps(capped), most_repurchases)
        if SHELVES not in columns:
            return rules
        # A cap on the shelves' own column would leave each of them nearly empty.
        caps = _caps([(column, limit) for column, limit in capped if not column.equals(columns[SHELVES])])
        cells, shelves = Cells.of(columns[SHELVES]), {}
        for place, name in enumerate(cells.values.to_pylist()):
            on_it = cells.holding(np.arange(len(cells.values)) == place)
            shelves[name] = replace(rules, allowed=on_it if allowed is None else on_it & allowed, caps=caps)
        return replace(rules, shelves=shelves)

    def by_product(self, variants: Variants | None) -> Self:
        """From rules over the variants. What holds for a product is what holds for the variant that it is shown by."""
        if variants is None:
            return self
        shown = variants.best(self.allowed)
        allowed, boosts = (None if column is None else column[shown] for column in (self.allowed, self.boosts))
        caps = self.caps and self.caps._replace(groups=uniform(self.caps.groups.take(shown)))
        shelves = {name: rules.by_product(variants) for name, rules in self.shelves.items()}
        return type(self)(allowed, boosts, caps, self.most_repurchases, shelves, variants, shown)

    def shown_ids(self, items: pa.Array) -> pa.Array:
        """Given all the items' ids: those by which lists name them."""
        return items if self.variants is None or self.shown is None else self.variants.ids.take(to_arrow(self.shown))

    @property
    def reach_deeper(self) -> bool:
        """Whether a list may hold an item that is far from the best of those allowed."""
        return self.boosts is not None or self.caps is not None or self.most_repurchases is not None

    def best(
        self,
        scores: Rows,
        top: int,
        accumulator: Accumulator,
        banned: Rows | None = None,
        had: Rows | None = None,
        least: float = ABOVE_ZERO,
    ) -> Rows:
        """Each row's list, with boosted scores: going down from the best, every item that breaks no rule."""
        if self.boosts is not None:
            scores = scores.with_values(scores.values * self.boosts.take(scores.columns))
        if self.allowed is not None:
            scores = scores.with_values(np.where(self.allowed.take(scores.columns), scores.values, np.nan))
        if self.caps is None and (self.most_repurchases is None or had is None):
            return accumulator.largest(scores, top, least, banned)
        leading = accumulator.largest(scores, _FIRST_DEPTH * top, least, banned)
        lists = self._capped(leading, top, accumulator.width, had)
        is_short = (lists.lengths < top) & (leading.lengths == _FIRST_DEPTH * top)
        if not is_short.any():
            return lists
        everything = accumulator.largest(scores.where(scores.spread(is_short)), accumulator.width, least, banned)
        return beside([lists.where(lists.spread(~is_short)), self._capped(everything, top, accumulator.width, had)])

    def fillers(self, popular: Popular) -> Popular:
        """The popular items in the order in which they fill lists."""
        places = np.arange(len(popular.items)) if self.allowed is None else np.flatnonzero(self.allowed[popular.items])
        if self.boosts is not None:
            places = places[np.argsort(-(popular.shares * self.boosts[popular.items])[places], kind="stable")]
        if self.caps is not None:
            # Otherwise every list that the caps keep short would be held against the whole catalogue.
            looser = Rules(caps=self.caps._replace(limits=self.caps.limits + _SPARES))
            row = Rows(np.array([0, len(places)]), popular.items[places], places)
            places = looser._capped(row, len(places), self.caps.groups.height, None).values
        return Popular(popular.items[places], popular.shares[places])

    def filled(
        self, lists: Rows, fillers: Popular, top: int, width: int, banned: Rows | None = None, had: Rows | None = None
    ) -> Rows:
        """The lists, with the short ones made up by popular items, whose score is 0."""
        if lists.lengths.min(initial=top) >= top:
            return lists
        spans = np.zeros(lists.height, np.int64), np.full(lists.height, len(fillers.items))
        offsets, entries = self._walk(*spans, fillers.items, top, width, lists, banned, had)
        return beside([lists, Rows(offsets, fillers.items[entries], np.zeros(len(entries)))])

    def for_strangers(self, fillers: Popular, width: int, top: int = MOST_TOP) -> Rows:
        """The list for a user of whom nothing is known: one row of popular items, with their shares."""
        spans = np.zeros(1, np.int64), np.full(1, len(fillers.items))
        offsets, entries = self._walk(*spans, fillers.items, top, width, None, None, None)
        return Rows(offsets, fillers.items[entries], fillers.shares[entries])

    def _capped(self, ranked: Rows, top: int, width: int, had: Rows | None) -> Rows:
        """The first ``top`` entries of each ranked row that the caps and the limit on repurchases allow."""
        spans = ranked.offsets[:-1], ranked.offsets[1:]
        offsets, entries = self._walk(*spans, ranked.columns, top, width, None, None, had)
        return Rows(offsets, ranked.columns[entries], ranked.values[entries])

    def _walk(
        self, starts: Array, stops: Array, items: Array, top: int, width: int, *known: Rows | None
    ) -> tuple[Array, Array]:
        """Call the kernel on a span of ``items`` for each row. ``known`` is what is listed, banned and had."""
        nothing, caps = uniform(Rows.empty(len(starts))), self.caps or _NO_CAPS
        listed, banned, had = ((nothing if rows is None else uniform(rows))[:2] for rows in known)
        candidates = read_only(starts), read_only(stops), read_only(items.astype(np.uint32, copy=False))
        most = _NO_LIMIT if self.most_repurchases is None else self.most_repurchases
        return _walk(*candidates, *listed, *banned, *had, *caps.groups[:2], caps.limits, most, top, width)


NO_RULES = Rules()


def _caps(capped: Sequence[tuple[pa.Array, int]]) -> Caps | None:
    """The caps of several columns, each with its limit, as one numbering of groups."""
    if not capped:
        return None
    cells = [Cells.of(column) for column, _ in capped]
    sizes = np.array([len(one.values) for one in cells])
    firsts = offsets_of(sizes)[:-1]
    groups = [one.rows._replace(columns=one.rows.columns + first) for one, first in zip(cells, firsts, strict=True)]
    return Caps(uniform(beside(groups)), np.repeat([limit for _, limit in capped], sizes))


@inlined
def _count(item: np.int64, step: int, group_offsets: Array, groups: Array, counts: Array) -> None:
    """Add ``step`` to the count of each group that the item belongs to."""
    if len(counts):
        for at in range(group_offsets[item], group_offsets[item + 1]):
            counts[groups[at]] += step


@kernel
def _walk(
    starts: Array,
    stops: Array,
    items: Array,
    listed_offsets: Array,
    listed: Array,
    banned_offsets: Array,
    banned: Array,
    had_offsets: Array,
    had: Array,
    group_offsets: Array,
    groups: Array,
    limits: Array,
    most_repurchases: int,
    top: int,
    width: int,
) -> tuple[Array, Array]:
    """Offsets and entries of the items that each row takes from its span, after those that it has listed already."""
    marks, counts = np.zeros(width, np.uint8), np.zeros(len(limits), np.int64)
    capacity = 0
    for row in range(len(starts)):
        capacity += min(stops[row] - starts[row], top)
    ends, taken, size = np.zeros(len(starts) + 1, np.int64), np.empty(capacity, np.int64), 0
    for row in range(len(starts)):
        owned, kept_out = (
            had[had_offsets[row] : had_offsets[row + 1]],
            banned[banned_offsets[row] : banned_offsets[row + 1]],
        )
        before = listed[listed_offsets[row] : listed_offsets[row + 1]]
        for item in owned:
            marks[item] = _HAD
        repurchases = 0
        for item in before:
            repurchases += marks[item] == _HAD
            marks[item] = _BANNED
            _count(np.int64(item), 1, group_offsets, groups, counts)
        for item in kept_out:
            marks[item] = _BANNED
        for entry in range(starts[row], stops[row]):
            if len(before) + size - ends[row] >= top:
                break
            candidate = np.int64(items[entry])
            fits = marks[candidate] == 0 or (marks[candidate] == _HAD and repurchases < most_repurchases)
            if fits and len(counts):
                for at in range(group_offsets[candidate], group_offsets[candidate + 1]):
                    fits = fits and counts[groups[at]] < limits[groups[at]]
            if fits:
                repurchases += marks[candidate] == _HAD
                _count(candidate, 1, group_offsets, groups, counts)
                taken[size] = entry
                size += 1
        ends[row + 1] = size
        for at in range(ends[row], size):
            _count(np.int64(items[taken[at]]), -1, group_offsets, groups, counts)
        for item in before:
            marks[item] = 0
            _count(np.int64(item), -1, group_offsets, groups, counts)
        for item in owned:
            marks[item] = 0
        for item in kept_out:
            marks[item] = 0
    return ends, taken[:size]
