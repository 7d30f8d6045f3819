"""The matrix, with its held-out links, and the weights in; the metrics of the lists and of baselines out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.evaluation.metrics import Evaluation, Tallies
from nearkin.friends.matrix import FOLLOWERS, FRIENDS, HELD_OUT, INTERESTS
from nearkin.friends.ranker.jobs import NetworkJob, Split
from nearkin.friends.ranker.network import Network
from nearkin.friends.settings import HELD_OUT_SHARE, FriendEvaluationSettings, Weights
from nearkin.kernels.numbering import ABSENT
from nearkin.ranking.popular import Popular

_RANKER = "ranker"


@dataclass(frozen=True)
class MeasureLists(NetworkJob):
    """Mappers note how each method's lists did. The reducer notes the share of the users whom each one suggests."""

    top: int
    methods: dict[str, Weights]

    @property
    def popular(self) -> str:
        return "most followed" if self.networks[0].evidence.directed else "most friends"

    def map(self, split: Split, task: Task) -> Note:
        ranker, users = self.open(split, task)
        scorer, matrix, accumulator = ranker.scorer, ranker.scorer.matrix, ranker.scorer.accumulator
        known = np.any([matrix.counts(kind, users) for kind in (FRIENDS, INTERESTS, FOLLOWERS)], axis=0)
        if scorer.forest:
            known |= scorer.forest.profiles.profile_of[users] != ABSENT
        popular, tallies = Popular.of(matrix.counts(matrix.toward, np.arange(accumulator.width))), Tallies()
        listed = defaultdict[str, Array](lambda: np.zeros(accumulator.width, np.bool_))
        for whole in scorer.batches(users[known & (matrix.counts(HELD_OUT, users) > 0)], self.top):
            held_out = matrix.of(HELD_OUT, whole.users)
            # A test link that the training links have too is nothing to predict.
            held_out = held_out.where(accumulator.look_up(whole.friends, held_out) == 0)
            if not len(rows := np.flatnonzero(held_out.lengths)):
                continue
            batch, held_out = whole.take(rows), held_out.take(rows)
            lists = {_RANKER: ranker.best(batch, self.top)} if self.networks[0].trees else {}
            lists |= {name: scorer.best(batch, weights, self.top) for name, weights in self.methods.items()}
            if len(popular.items):
                lists[self.popular] = popular.lists(len(rows), [batch.banned()], self.top, accumulator)
            tallies.add(lists, held_out, self.top, accumulator)
            for name, found in lists.items():
                listed[name][found.columns] = True
        task.emit(0, Block(**listed))
        return tallies

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        users = self.networks[0].evidence.users
        listed = {name: np.zeros(users, np.bool_) for name in (_RANKER, *self.methods, self.popular)}
        for block in blocks:
            for name in listed:
                listed[name] |= name in block and block[name]
        return {name: float(marks.mean()) for name, marks in listed.items()}


def run(context: Context[FriendEvaluationSettings]) -> Facts:
    settings, network, blend = context.settings, Network.learned(context), context.work("blend").facts
    weights = Weights(*blend["weights"])
    alone = {name: Weights(**{name: 1.0}) for name, weight in weights._asdict().items() if weight}
    methods = {"blend": weights} | {f"{name} alone": only for name, only in alone.items()} if len(alone) > 1 else alone
    result = context.run(MeasureLists([network], blend["cuts"], settings.top, methods))
    tallies = Tallies(result.mapped)
    if not tallies.users:
        raise InputError("No user is in both the training data and the held-out links, so there is nothing to measure.")
    report = Evaluation(
        split=_split(settings, context.work("connections").facts["held_out_after"]),
        top=settings.top,
        users=tallies.users,
        model=f"--ranker trees, beside the blend {weights}" if network.trees else f"--weights {weights}",
        methods={name: tallies.metrics(name, result.reduced[0][name]) for name in tallies},
        comparison=tallies.comparison(),
        left_out=[],
    )
    return {"report": report}


def _split(settings: FriendEvaluationSettings, held_out_after: float | None) -> str:
    """Which links were held out, in words."""
    if settings.test:
        return "the links of --test"
    if held_out_after is None:
        return f"a random {HELD_OUT_SHARE:.0%} of the links, seed {settings.seed}"
    return f"the last links by time, those after {datetime.fromtimestamp(held_out_after, UTC):%Y-%m-%d %H:%M:%S} UTC"
