"""A network with its signals: the one path from users to their candidates and lists, for learning and for ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.task import Task
from nearkin.friends.matrix import INTERESTS
from nearkin.friends.ranker.signal import FriendQueries, FriendSignal
from nearkin.friends.ranker.signals import EVERY_PATH, SIGNALS
from nearkin.friends.scoring import HUB, Batch, Evidence, Scorer
from nearkin.friends.settings import FriendSettings
from nearkin.friends.times import Clock
from nearkin.kernels.sparse import Rows
from nearkin.ranking.candidates import Examination
from nearkin.ranking.learn_job import TREES
from nearkin.ranking.outside import with_outside
from nearkin.ranking.ranked import Limits, Ranked
from nearkin.ranking.trees import Trees
from nearkin.storage import Location

STANDING = "standing-"
_ENTRIES_AT_ONCE = 1 << 19
_ENTRIES_A_CANDIDATE = 16


@dataclass(frozen=True)
class Network:
    """The files of the whole network or of a fold, and of as much of the ranker as has been made."""

    evidence: Evidence
    outside: Sequence[str] = ()
    """The signals that ``--signal`` names."""
    candidates: int = 0
    """About how many a user gets."""
    clock: Clock | None = None
    standing: Location | None = None
    standing_names: Sequence[str] = ()
    trees: Location | None = None

    @classmethod
    def learned(cls, context: Context[FriendSettings]) -> Self:
        """The whole network, with the ranker if ``learn_ranker`` chose to use it."""
        if not (work := context.work("learn_ranker")).facts["used"]:
            return cls(Evidence.of(context))
        kept = work.facts["network"] | {"standing": work.file(f"{STANDING}whole"), "trees": work.file(TREES)}
        return cls(Evidence.of(context), **kept | {"clock": kept["clock"] and Clock(*kept["clock"])})

    @property
    def files(self) -> list[Location]:
        return [*self.evidence.files, self.evidence.index, *filter(None, [self.standing, self.trees])]


class Ranker:
    """A network, opened for one task."""

    def __init__(self, network: Network, task: Task) -> None:
        self.scorer = scorer = Scorer(network.evidence, task)
        self.user_ids = Block.from_bytes(task.side_input(network.evidence.index)).arrow("users")
        kinds = with_outside(SIGNALS, network.outside, FriendSignal)
        signals = (kind(self.user_ids, scorer, network.clock, scorer.accumulator) for kind in kinds)
        self.signals = [signal for signal in signals if signal.applies()]
        self.outside = [signal for signal in self.signals if type(signal) not in SIGNALS]
        fields = [(name, np.float32) for name in network.standing_names]
        self._standing = np.frombuffer(task.side_input(network.standing), fields) if network.standing else np.empty(0)
        self._trees = network.trees and Trees.from_block(Block.from_bytes(task.side_input(network.trees)))
        self._candidates, self._task = network.candidates, task

    def queries(self, batch: Batch, top: int) -> FriendQueries:
        """The batch as signals see it. Nearkin's sources share the candidates of a user equally."""
        scorer = self.scorer
        nominees = max(
            top, self._candidates // (1 + scorer.has_interests + scorer.matrix.directed + bool(scorer.forest))
        )
        rows = batch.friends, batch.interests, batch.excluded
        return FriendQueries(batch.users, *rows, top, nominees, scorer, self.signals, self._standing)

    def examinations(self, batch: Batch, top: int) -> Iterator[Examination[FriendQueries]]:
        """Examine as many users at a time as fit a few MiB, with all their features."""
        scorer = self.scorer
        tastes = batch.friends.with_values(np.minimum(scorer.matrix.counts(INTERESTS, batch.friends.columns), HUB))
        reached = np.minimum(scorer.costs(batch, EVERY_PATH), 2 * scorer.accumulator.width)
        sizes: Array = reached + tastes.sums() + _ENTRIES_A_CANDIDATE * max(self._candidates, 4 * top)
        for first, last in chunk_ranges(sizes / _ENTRIES_AT_ONCE):
            self._task.heartbeat()
            queries = self.queries(batch.take(np.arange(first, last)), top)
            yield Examination(self.signals, queries, queries.banned(), scorer.accumulator)

    def best(self, batch: Batch, top: int) -> Rows:
        """Each user's list by the trees: up to ``top`` people with their scores, the best first."""
        assert self._trees
        limits = Limits(top, self.scorer.accumulator.largest)
        return Rows.stack([Ranked(one, self._trees, limits).lists for one in self.examinations(batch, top)])
