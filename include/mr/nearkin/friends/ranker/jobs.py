"""The jobs that go through the users of networks: to measure their standing, and to turn folds into examples."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.friends.matrix import FRIENDS
from nearkin.friends.ranker.folds import Fold
from nearkin.friends.ranker.network import Network, Ranker
from nearkin.friends.ranker.signal import FriendQueries
from nearkin.friends.scoring import Evidence
from nearkin.friends.settings import Weights
from nearkin.kernels.chance import chance, mixed
from nearkin.kernels.sparse import Rows
from nearkin.packages import packages_of
from nearkin.ranking.examples import example_writer
from nearkin.ranking.learning import TOP
from nearkin.storage import Location

Split = tuple[int, int, int]
"""The position of a network, and a range of its users."""

_SEED = 2**63 + 2


@dataclass(frozen=True)
class NetworkJob(Job[Split]):
    """Has a mapper for each network and each range of users between two ``cuts``."""

    networks: list[Network]
    cuts: list[int]

    @property
    def packages(self) -> list[str]:
        return packages_of(self.networks[0].outside)

    def splits(self) -> list[Split]:
        return [(number, *users) for number in range(len(self.networks)) for users in pairwise(self.cuts)]

    def side_inputs(self) -> list[Location]:
        return list(dict.fromkeys(file for network in self.networks for file in network.files))

    def open(self, split: Split, task: Task) -> tuple[Ranker, Array]:
        """The split's network, and its users."""
        return Ranker(self.networks[split[0]], task), np.arange(*split[1:])


@dataclass(frozen=True)
class MeasureStanding(NetworkJob):
    """Saves what the signals know of each user alone, in one of ``files`` a network. Notes the columns' names."""

    files: list[str]

    @property
    def keys(self) -> int:
        return len(self.networks)

    def map(self, split: Split, task: Task) -> Note:
        ranker, users = self.open(split, task)
        found: dict[str, Array] = {}
        for batch in ranker.scorer.batches(users, 1):
            for queries in (ranker.queries(part, 1) for part in ranker.scorer.parts(batch, Weights(interests=1.0))):
                for signal in ranker.signals:
                    found |= {f"{signal.name}: {name}": values for name, values in signal.standing(queries).items()}
                task.emit(split[0], Block(rows=np.stack([*found.values()], axis=1, dtype=np.float32).ravel()))
        return list(found)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        with task.create(self.files[key]) as file:
            file.writelines(block["rows"].data for block in blocks)


@dataclass(frozen=True)
class MakeExamples(NetworkJob):
    """Examines a ``share`` of the users in each fold's network. What they want is the links that the fold lacks."""

    folds: list[Fold]
    whole: Evidence
    blend: Weights
    share: float

    def side_inputs(self) -> list[Location]:
        return [*self.whole.matrix, *super().side_inputs()]

    def map(self, split: Split, task: Task) -> Note:
        (ranker, users), fold, whole = self.open(split, task), self.folds[split[0]], self.whole.open_matrix(task)
        users = users[(chance(users, users, _SEED + fold.number) < self.share) & (whole.counts(FRIENDS, users) > 0)]
        with example_writer(task) as writer:
            for sampled in ranker.scorer.batches(users, TOP):
                labelled = np.flatnonzero(fold.labels(whole, sampled.users).lengths)
                for examination in ranker.examinations(sampled.take(labelled), TOP) if len(labelled) else ():
                    asking, blended = examination.queries.users, partial(self._blended, examination.queries)
                    writer.add(examination, fold.labels(whole, asking), mixed(asking.astype(np.uint64)), blended)
        return writer.note

    def _blended(self, queries: FriendQueries, rows: Array) -> Rows:
        return queries.scorer.best(queries.take(rows), self.blend, TOP)
