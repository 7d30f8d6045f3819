"""A ridge regression from the items of the last steps to the item of the next, among the most popular items."""

import numpy as np

from nearkin.arrays import offsets_of
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.matches import by_columns
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.items.signals.visits.pairs import Steps
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import by_popularity
from nearkin.ranking.signal import Reasons, Scores

MOST_ITEMS = 2000
BYTES_PER_PAIR = 20
_BEFORE = {-back: 0.75 ** (back - 1) for back in range(1, 11)}
_RIDGE = 500.0
_WEIGHTS_AN_ITEM = 300
_STEPS_AT_ONCE = 2048
# LAPACK's last digits vary with the processor. Rounded to this grid, they seldom reach a feature.
_GRID = 2.0**-20


class Linear(ItemSignal):
    name = "linear"
    phrases = ("how the latest items together lead to it", "a likely next step after {}")
    reads_latest = True

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.question == "next"

    @classmethod
    def fit(cls, training: Training) -> Tables:
        from scipy import linalg, sparse

        steps, count = Steps(training.latest()), training.traits.item_count
        rows = np.bincount(steps.items.columns, minlength=count)
        covered = np.sort(by_popularity(rows)[: min(MOST_ITEMS, np.count_nonzero(rows))])
        size, places = len(covered), np.full(count, len(covered), np.uint32)
        places[covered] = np.arange(size)
        seen, wanted = (one._replace(columns=places[one.columns]) for one in (steps.items, steps.goals))
        seen, wanted = seen.where(seen.columns < size), wanted.where(wanted.columns < size)
        gram, products = np.zeros((size, size), order="F"), np.zeros((size, size), order="F")
        taught, accumulator = np.flatnonzero(wanted.lengths), Accumulator(size)
        for first in range(0, len(taught), _STEPS_AT_ONCE):
            some = taught[first : first + _STEPS_AT_ONCE]
            before, after = (
                sparse.csr_array(one[::-1], shape=(len(some), size))
                for one in (accumulator.multiply(steps.around(_BEFORE, some), seen), wanted.take(some))
            )
            for total, right in ((gram, before), (products, after)):
                part = (before.T @ right).tocoo()
                total[part.coords] += part.data
        gram[np.diag_indices(size)] += _RIDGE
        weights = linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), products, overwrite_b=True)
        del gram
        kept = []
        for row in weights:
            row = np.rint(row / _GRID) * _GRID
            largest = np.sort(np.argsort(-np.abs(row), kind="stable")[: min(_WEIGHTS_AN_ITEM, np.count_nonzero(row))])
            kept.append((covered[largest], row[largest].astype(np.float32)))
        lengths = np.zeros(count, np.int64)
        lengths[covered] = [len(columns) for columns, _ in kept]
        return {"weights": Rows(offsets_of(lengths), *map(np.concatenate, zip(*kept, strict=True)))}

    def scores(self, queries: Queries) -> dict[str, Scores]:
        return {"next": Scores(self.accumulator.multiply(self._before(queries), self.tables["weights"]), 40)}

    def reasons(self, queries: Queries, listed: Rows) -> Reasons:
        found = by_columns(self._before(queries), self.tables["weights"], listed)
        return Reasons.naming(found.items)

    def _before(self, queries: Queries) -> Rows:
        weights = np.append(list(_BEFORE.values()), 0)[np.minimum(queries.row_steps, len(_BEFORE)).astype(np.int64)]
        summed = queries.summed(weights)
        return summed.where(summed.values > 0)
