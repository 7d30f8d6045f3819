"""The sample's vectors and held-out pairs in memory, on which ``auto`` scores one model after another."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Self, cast

import numpy as np

from nearkin.arrays import Array, chunk_ranges, even_cuts
from nearkin.contract.block import Block
from nearkin.evaluation.metrics import per_user
from nearkin.items.model.definition import Model
from nearkin.items.model.item_statistics import ItemStatistics
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.preferences import Preferences, for_scoring
from nearkin.items.model.vectors import in_item_order, never_again, rated, stacked
from nearkin.items.scoring.lists import Scorer
from nearkin.items.similarity import ease
from nearkin.items.similarity.columns import with_own
from nearkin.items.similarity.neighbours import Neighbours, Solved, user_terms
from nearkin.items.tuning.holdout import LEAST_USERS
from nearkin.items.tuning.wanted import HeldPartition
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Popular

TOP = 10
MOST_SCORED_USERS = 5000
MOST_SCORED_RATINGS = 150_000
_SEED = 2**41
_NEIGHBOURS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Validation:
    vectors: Block
    item_count: int
    now: int | None
    scored: Array
    """Users with rows on both sides, as rows of the vectors. Their order is random, so the first few are a sample."""
    wanted: Rows
    """A row of held-out items for each scored user."""
    eligible: int
    """How many users have rows on both sides, scored or not."""

    @classmethod
    def of(cls, partitions: Sequence[HeldPartition], item_count: int, now: int | None, keep_owned: bool) -> Self | None:
        """None if too few users have rows on both sides."""
        blocks = [Block.read(partition.vectors) for partition in partitions]
        wanted = Rows.stack(
            [one.wanted(block, item_count, keep_owned) for one, block in zip(partitions, blocks, strict=True)]
        )
        vectors, scored = stacked(blocks), np.flatnonzero(wanted.lengths)
        if (eligible := len(scored)) < LEAST_USERS:
            return None
        scored = scored[np.argsort(hash_ids(vectors.arrow("users"), _SEED)[scored], kind="stable")][:MOST_SCORED_USERS]
        within = int((np.cumsum(rated(vectors).lengths[scored]) <= MOST_SCORED_RATINGS).sum())
        scored = scored[: max(LEAST_USERS, within)]
        return cls(vectors, item_count, now, scored, wanted.take(scored), eligible)

    def most_pairs(self, neighbours: int) -> int:
        """A bound on all items' neighbours together. An item has no more of them than its users have items."""
        lengths = np.diff(self.vectors["offsets"])
        reach = np.bincount(self.vectors["items"], np.repeat(lengths, lengths))
        return int(np.minimum(reach, min(neighbours, self.item_count)).sum())


def _only_measure(model: Model, name: str) -> Model:
    """Without the settings that this measure doesn't read, so that models which differ in those share it."""
    weight = "binary" if MEASURES[name].terms in ("ones", "steps") else model.weight
    return model.but(similarity=name, weight=weight, ridge=0.0, ease_items=0)


class Trials:
    """Scores models with the stages' own code. It keeps its latest measures, which the next model mostly shares."""

    def __init__(
        self, validation: Validation, most_neighbours: int, threads: int, heartbeat: Callable[[], None]
    ) -> None:
        self._data = validation
        self._most_neighbours = most_neighbours
        self._heartbeat = heartbeat
        self._accumulators = [Accumulator(validation.item_count) for _ in range(threads)]
        order = in_item_order(validation.vectors)
        self._scored = lru_cache(4)(lambda model: for_scoring(validation.vectors, model, order).take(validation.scored))
        self._banned = lru_cache(1)(
            lambda keep_owned: [one.take(validation.scored) for one in never_again(validation.vectors, keep_owned)]
        )
        self._statistics = lru_cache(2)(lambda model: self._prepare(model)[1])
        self._columns = lru_cache(1)(self._find_columns)
        self._measured = lru_cache(2)(self._measure)
        self._solved = lru_cache(1)(self._solve)

    def ndcg(self, model: Model, start: int, stop: int) -> Array:
        """The model's nDCG for each of the scored users from ``start`` up to ``stop``."""
        rows, popular = self._columns(model.but(recency=None, popularity=0.0))
        ratings = self._scored(Model(weight=model.weight, recency=model.step_factor)).part(start, stop)
        banned = [one.part(start, stop) for one in self._banned(model.keep_owned)]
        wanted = self._data.wanted.part(start, stop)

        def lists(first: int, last: int, accumulator: Accumulator) -> Rows:
            theirs = [one.part(first, last) for one in banned]
            return Scorer(model, rows, popular, accumulator).lists(
                ratings.part(first, last), theirs, TOP, self._heartbeat
            )

        costs = Scorer(model, rows, popular, self._accumulators[0]).costs(ratings)
        return per_user(self._in_threads(lists, costs), wanted, TOP, self._accumulators[0])["ndcg"]

    def close(self) -> None:
        """The caches refer back to this, so nothing else would free them before the next stages need the room."""
        for kept in (self._scored, self._statistics, self._columns, self._measured, self._solved):
            kept.cache_clear()

    def _find_columns(self, model: Model) -> tuple[Rows, Popular]:
        statistics = self._statistics(Model(weight=model.weight, half_life=model.half_life))
        # What is applied after the measures is set aside, so that it doesn't spoil their reuse.
        bare = model.but(blend=0.0, repeat_weight=1.0)
        plain = bare.but(neighbours=self._most_neighbours, half_life=None, alpha=0.0, beta=0.0)
        solved = self._solved(plain) if model.similarity == "ease" else None
        found = {name: self._measured(_only_measure(bare, name)) for name in model.measures}

        lengths = next(iter(found.values())).lengths

        def chunk_of(first: int, last: int, accumulator: Accumulator) -> Rows:
            chunk = self._neighbours(model, statistics, accumulator).columns(
                first, last, lambda name: found[name].part(first, last), lambda: cast(Solved, solved), ranked=False
            )
            return (with_own(chunk, first) if model.holds_own else chunk).rows

        def columns(first: int, last: int, accumulator: Accumulator) -> Rows:
            # Blending makes several copies of what it is given.
            ranges = chunk_ranges(lengths[first:last] / _NEIGHBOURS_AT_ONCE)
            return Rows.stack([chunk_of(first + start, first + stop, accumulator) for start, stop in ranges])

        return self._in_threads(columns, lengths), Popular.of(statistics.recent)

    def _in_threads(self, compute: Callable[[int, int, Accumulator], Rows], costs: Array) -> Rows:
        ranges = [
            (first, last) for first, last in pairwise(even_cuts(costs + 1, len(self._accumulators))) if first < last
        ]
        with ThreadPoolExecutor(len(ranges)) as pool:
            return Rows.stack(list(pool.map(compute, *zip(*ranges, strict=True), self._accumulators)))

    def _prepare(self, model: Model) -> tuple[Preferences, ItemStatistics]:
        preferences = Preferences.of(self._data.vectors, model, self._data.now)
        return preferences, ItemStatistics.gather(lambda: [preferences], self._data.item_count, model)

    def _neighbours(self, model: Model, statistics: ItemStatistics, accumulator: Accumulator) -> Neighbours:
        users = int(np.count_nonzero(np.diff(self._data.vectors["offsets"])))
        return Neighbours(model, statistics, users, accumulator, self._heartbeat)

    def _measure(self, model: Model) -> Rows:
        preferences, statistics = self._prepare(model)
        raters = preferences.ratings.transposed(self._data.item_count)
        offsets, items, _ = preferences.ratings
        terms = Rows(offsets, statistics.places[items], user_terms(model.similarity, preferences, statistics.means))

        def measured(first: int, last: int, accumulator: Accumulator) -> Rows:
            neighbours = self._neighbours(model, statistics, accumulator)
            return neighbours.measured(model.similarity, first, raters.part(first, last), terms)

        return self._in_threads(measured, statistics.visits)

    def _solve(self, model: Model) -> Solved:
        for kept in (self._measured, self._columns, self._solved):
            kept.cache_clear()
        preferences, statistics = self._prepare(model)
        return ease.solve([preferences.ratings], statistics.users, model, self._heartbeat)
