"""Ranking metrics with binary relevance, for lists of items or of friends."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.grouping import rows_and_ranks
from nearkin.kernels.sparse import Accumulator, Rows

# Users' values are summed as whole multiples of this, so that no total depends on how users are partitioned.
_UNIT = 2.0**-32


# Of the normal distribution, for an interval of 95%.
_STANDARD_ERRORS = 1.959964


class Metrics(TypedDict):
    ndcg: float
    recall: float
    precision: float
    coverage: float
    """The share of the catalogue that is in some list."""
    served: float
    """The share of users with a list."""
    bestsellers: NotRequired[float]
    """The share of the lists' entries that are among the most popular."""
    repurchases: NotRequired[float]
    """The share of them that their user has already."""


class Comparison(TypedDict):
    """The model's mean gain in nDCG over the best baseline, user by user, with its interval of 95%."""

    baseline: str
    gain: float
    low: float
    high: float


class Evaluation(TypedDict):
    """The ``report`` of a stage that evaluates, which ``nearkin evaluate`` prints and plots."""

    split: str
    """What was held out, as in "the last 10% of the rows by time"."""
    top: int
    users: int
    """How many users the means are over."""
    model: str
    """The options of the model, with whatever was chosen for it."""
    methods: dict[str, Metrics]
    """The model first, then the baselines."""
    comparison: Comparison | None
    left_out: list[str]
    """A sentence for each kind of held-out row that isn't measured."""
    cuts: NotRequired[list["Evaluation"]]
    """Those of which this is the mean."""


def hits_among(lists: Rows, held_out: Rows, accumulator: Accumulator) -> Array:
    """1 or 0 for each entry. Held-out columns at or beyond the accumulator's width are unknown to training."""
    return accumulator.look_up(Rows.of_ones(*held_out[:2]).where(held_out.columns < accumulator.width), lists)


def per_user(lists: Rows, held_out: Rows, top: int, accumulator: Accumulator) -> dict[str, Array]:
    """``lists`` are by rank, with at most ``top`` entries. A row of ``held_out`` has distinct columns, one or more."""
    hit = hits_among(lists, held_out, accumulator)
    ranks = rows_and_ranks(lists.offsets)[1]
    discounts = 1 / np.log2(np.arange(2, top + 2))
    hits = lists.with_values(hit).sums()
    ideal = np.cumsum(discounts)[np.minimum(held_out.lengths, top) - 1]
    return {
        "ndcg": lists.with_values(hit * discounts[ranks - 1]).sums() / ideal,
        "recall": hits / held_out.lengths,
        "precision": hits / top,
        "served": lists.lengths > 0,
    }


class Tallies(defaultdict[str, Counter[str]]):
    """Totals by method, in whole numbers: they are JSON for a task's note, and add up across tasks."""

    def __init__(self, notes: Iterable[Mapping[str, Mapping[str, int]]] = ()) -> None:
        super().__init__(Counter)
        for method, totals in (pair for note in notes for pair in note.items()):
            self[method].update(totals)

    def add(self, methods: Mapping[str, Rows], held_out: Rows, top: int, accumulator: Accumulator) -> None:
        """The same users' lists by each method, the model first."""
        found = {method: per_user(lists, held_out, top, accumulator) for method, lists in methods.items()}
        for method, values in found.items():
            gaps = (next(iter(found.values()))["ndcg"] - values["ndcg"]) ** 2
            totals = {
                name: int(np.rint(one / _UNIT).astype(np.int64).sum())
                for name, one in (values | {"gaps": gaps}).items()
            }
            self[method].update(totals, users=held_out.height, entries=len(methods[method].columns))

    @property
    def users(self) -> int:
        return next(iter(self.values()))["users"] if self else 0

    def metrics(self, method: str, coverage: float) -> Metrics:
        """Totals named ``bestsellers`` and ``repurchases`` are counts of entries."""
        totals = self[method]
        means = {name: totals[name] * _UNIT / self.users for name in ("ndcg", "recall", "precision", "served")}
        shares = {
            name: totals[name] / max(1, totals["entries"]) for name in ("bestsellers", "repurchases") if name in totals
        }
        return cast(Metrics, means | {"coverage": coverage} | shares)

    def comparison(self) -> Comparison | None:
        model, *baselines = self
        if not baselines or self.users < 2:
            return None
        best = max(baselines, key=lambda method: self[method]["ndcg"])
        gain = (self[model]["ndcg"] - self[best]["ndcg"]) * _UNIT / self.users
        error = (max(0.0, self[best]["gaps"] * _UNIT / self.users - gain**2) / (self.users - 1)) ** 0.5
        return Comparison(
            baseline=best, gain=gain, low=gain - _STANDARD_ERRORS * error, high=gain + _STANDARD_ERRORS * error
        )


def mean_of(cuts: Sequence[Evaluation]) -> Evaluation:
    """The cuts share users, so their mean has no interval of its own."""
    methods = {
        method: cast(
            Metrics, {name: fmean(cast(Any, cut["methods"][method])[name] for cut in cuts) for name in metrics}
        )
        for method, metrics in cuts[0]["methods"].items()
    }
    return Evaluation(
        split=f"the rows after each of {len(cuts)} cuts, on average",
        top=cuts[0]["top"],
        users=round(fmean(cut["users"] for cut in cuts)),
        model=cuts[0]["model"] if len({cut["model"] for cut in cuts}) == 1 else "as auto chose for each cut",
        methods=methods,
        comparison=None,
        left_out=[],
        cuts=list(cuts),
    )
