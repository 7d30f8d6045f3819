"""Ranking metrics with binary relevance, for lists of items or of friends."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NotRequired, Self, TypedDict, cast

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.kernels.grouping import rows_and_ranks
from nearkin.kernels.sparse import Accumulator, Rows

# Users' values are summed as whole multiples of this, so that no total depends on how users are partitioned.
_UNIT = 2.0**-32
# Of the normal distribution, for an interval of 95%.
_STANDARD_ERRORS = 1.959964
_MEANS = ("ndcg", "recall", "precision", "hit_rate", "mrr", "served")
_SHARES = {"value": "wanted_value", "bestsellers": "entries", "repurchases": "entries"}
"""Each with the total that it is a share of."""


class Metrics(TypedDict):
    ndcg: float
    recall: float
    precision: float
    hit_rate: NotRequired[float]
    """The share of the lists that hold a wanted item."""
    mrr: NotRequired[float]
    """The mean of 1 / the rank of a list's first wanted item, which is 0 if it has none."""
    value: NotRequired[float]
    """The share of the wanted items' value that the lists hold."""
    coverage: float
    """The share of the catalogue that is in some list."""
    served: float
    """The share of the lists that aren't empty."""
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


class Apart(TypedDict):
    """The model's recall of some of the held-out rows, with its interval of 95%."""

    users: int
    wanted: int
    """How many items those users' lists should have held."""
    recall: float
    low: float
    high: float


class Value(TypedDict):
    of: str
    """The columns that give a row's value."""
    total: float
    """Of the wanted items."""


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
    question: NotRequired[str]
    """``days`` or ``next``, as in ``--predict``."""
    goal: NotRequired[list[str]]
    """The events that were wanted, if the input has events."""
    steps: NotRequired[int]
    """For ``next``: how many steps were asked. The means are over these."""
    value: NotRequired[Value]
    new_items: NotRequired[Apart]
    """The items that had no row to learn from. They count in the means too."""
    new_users: NotRequired[Apart]
    """What users wanted when nothing was known of them. The means leave it out."""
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


def wanted_rows(owners: Array, count: int, items: Array, values: Array | None = None) -> Rows:
    """From pairs of one of ``count`` owners and an item: each owner's distinct items, in order.

    An item's value is the sum of its pairs' ``values``, and at least 0. Without values it is 1.
    """
    cells, entries = np.unique(owners.astype(np.int64) << 32 | items, return_inverse=True)
    rows = Rows.of_ones(offsets_of(np.bincount(cells >> 32, minlength=count)), cells.astype(np.uint32))
    return rows if values is None else rows.with_values(np.bincount(entries, values, len(cells)).clip(0) + 0.0)


def in_detail(lists: Rows, wanted: Rows, top: int, accumulator: Accumulator, *, valued: bool) -> dict[str, Array]:
    """``per_user``, with the metrics that only lists of items have. If ``valued``, ``wanted`` holds values."""
    hit = hits_among(lists, wanted, accumulator)
    reciprocals = lists.with_values(hit / lists.ranks).extremes(np.maximum)
    found = per_user(lists, wanted, top, accumulator)
    found |= {"hit_rate": reciprocals > 0, "mrr": reciprocals, "entries": lists.lengths, "wanted": wanted.lengths}
    if valued:
        values = accumulator.look_up(wanted.where(wanted.columns < accumulator.width), lists)
        found |= {"value": lists.with_values(values).sums(), "wanted_value": wanted.sums()}
    return found


class UserSums(defaultdict[str, defaultdict[str, Array]]):
    """By method and metric, a sum for each user, who may have several lists. The model is the first method."""

    def __init__(self, users: int) -> None:
        super().__init__(lambda: defaultdict(lambda: np.zeros(users)))

    def add(self, method: str, owners: Array, found: Mapping[str, Array]) -> None:
        """Adds the metrics of some lists, given the user of each."""
        for name, values in {"lists": np.ones(len(owners)), **found}.items():
            np.add.at(self[method][name], owners, values.astype(np.float64))


class Tallies(defaultdict[str, Counter[str]]):
    """Totals by method, in whole numbers: they are JSON for a task's note, and add up across tasks."""

    def __init__(self, notes: Iterable[Mapping[str, Mapping[str, int]]] = ()) -> None:
        super().__init__(Counter)
        for method, totals in (pair for note in notes for pair in note.items()):
            self[method].update(totals)

    def add(self, methods: Mapping[str, Rows], held_out: Rows, top: int, accumulator: Accumulator) -> None:
        """One list for each of the same users by each method, the model first."""
        sums = UserSums(held_out.height)
        for method, lists in methods.items():
            sums.add(method, np.arange(held_out.height), per_user(lists, held_out, top, accumulator))
        self.add_users(sums)

    def add_users(self, sums: UserSums) -> Self:
        """Adds users that no other call or task adds, with the products that an interval needs."""
        for method, theirs in sums.items():
            lists = theirs["lists"]
            totals = {**theirs, "gain": next(iter(sums.values()))["ndcg"] - theirs["ndcg"], "users": lists > 0}
            for name in ("gain", "recall", "lists"):
                totals |= {f"{name} squared": totals[name] ** 2, f"{name} by lists": totals[name] * lists}
            self[method].update({name: _in_units(values) for name, values in totals.items()})
        return self

    def total(self, name: str) -> float:
        """The model's."""
        return next(iter(self.values()))[name] * _UNIT if self else 0

    @property
    def users(self) -> int:
        return round(self.total("users"))

    def metrics(self, method: str, coverage: float) -> Metrics:
        totals = self[method]
        means = {name: totals[name] / totals["lists"] for name in _MEANS if name in totals}
        shares = {name: totals[name] / max(1, totals[whole]) for name, whole in _SHARES.items() if name in totals}
        return cast(Metrics, means | {"coverage": coverage} | shares)

    def comparison(self) -> Comparison | None:
        baselines = list(self)[1:]
        if not baselines or self.users < 2:
            return None
        best = max(baselines, key=lambda method: self[method]["ndcg"])
        gain, error = self._estimate(best, "gain")
        return Comparison(
            baseline=best, gain=gain, low=gain - _STANDARD_ERRORS * error, high=gain + _STANDARD_ERRORS * error
        )

    def apart(self) -> Apart:
        """The interval is Wilson's, at the sample size that the standard error implies. So it holds with no hit too."""
        recall, error = self._estimate(next(iter(self)), "recall")
        spread = recall * (1 - recall)
        ratio = _STANDARD_ERRORS**2 * (error**2 / spread if error and spread else 1 / self.users)
        middle, reach = recall + ratio / 2, (ratio * spread + ratio**2 / 4) ** 0.5
        low, high = max(0.0, (middle - reach) / (1 + ratio)), min(1.0, (middle + reach) / (1 + ratio))
        return Apart(users=self.users, wanted=round(self.total("wanted")), recall=recall, low=low, high=high)

    def _estimate(self, method: str, name: str) -> tuple[float, float]:
        """The mean over lists, and its standard error if users are independent but one user's lists are not."""
        totals, users = self[method], self.users
        mean = totals[name] / totals["lists"]
        squares = totals[f"{name} squared"] - 2 * mean * totals[f"{name} by lists"] + mean**2 * totals["lists squared"]
        variance = max(0.0, squares * _UNIT) * users / (users - 1) if users > 1 else 0
        return mean, variance**0.5 / (totals["lists"] * _UNIT)


def _in_units(values: Array) -> int:
    """Their sum, exact at any size."""
    units = np.rint(values / _UNIT)
    return int(units.astype(np.int64).sum()) if np.abs(units).sum() < 2**62 else sum(map(int, units))


def with_goal_and_value(report: Evaluation, tallies: Tallies, goal: Sequence[str], value: str | None) -> Evaluation:
    """Adds the events that were wanted and what they were worth, where the input tells."""
    if goal:
        report["goal"] = list(goal)
    if value:
        report["value"] = Value(of=value, total=tallies.total("wanted_value"))
    return report


def mean_of(cuts: Sequence[Evaluation]) -> Evaluation:
    """The cuts share users, so their mean has no interval of its own."""
    methods = {
        method: cast(
            Metrics, {name: fmean(cast(Any, cut["methods"][method])[name] for cut in cuts) for name in metrics}
        )
        for method, metrics in cuts[0]["methods"].items()
    }
    mean = Evaluation(
        split=f"the rows after each of {len(cuts)} cuts, on average",
        top=cuts[0]["top"],
        users=round(fmean(cut["users"] for cut in cuts)),
        model=cuts[0]["model"] if len({cut["model"] for cut in cuts}) == 1 else "as auto chose for each cut",
        methods=methods,
        comparison=None,
        left_out=[],
        cuts=list(cuts),
    )
    asked = {name: value for name, value in cuts[0].items() if name in ("question", "goal")}
    steps = {"steps": round(fmean(cut["steps"] for cut in cuts))} if "steps" in cuts[0] else {}
    return cast(Evaluation, {**mean, **asked, **steps})
